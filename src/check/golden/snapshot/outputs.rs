//! A few numbers that stand for a model's outputs, and comparing them with a tolerance.
//!
//! An output's `scale` is what errors are measured against. Its `samples` are evenly spaced elements. Each of its
//! `sums` adds all elements with pseudo-random signs and divides by the root of their number, so it moves by about
//! the typical error of an element, wherever that error is.

use rand::{RngCore, SeedableRng};
use rand_pcg::Pcg64;

use super::entries;
use super::structure::checksum;
use crate::check::Baseline;
use crate::check::verify::compare::{LEAST_SCALE, is_byte, scale_of};
use crate::check::verify::tolerance::Precision;
use crate::error::Result;
use crate::tensor::Tensor;

const TRIALS: usize = 2;
const SAMPLES: usize = 6;
const SUMS: usize = 4;

/// Seven digits are stored, so no finer comparison would mean anything.
const LEAST_TOLERANCE: f64 = 2e-6;

/// How far another CPU may move the outputs of a model that magnifies rounding.
const MOST_TOLERANCE: f64 = 0.25;

/// The lines of one output in one trial.
struct Digest {
    trial: usize,
    name: String,
    /// What each line's key starts with.
    subject: String,
    scale: f64,
    limit: f64,
    lines: Vec<(&'static str, String)>,
}

fn digests(baseline: &Baseline) -> Vec<Digest> {
    let precision = Precision::of(&baseline.model);
    let mut digests = Vec::new();
    for (trial, sample) in baseline.samples.iter().take(TRIALS).enumerate() {
        for (name, tensor) in &sample.outputs {
            let usual = precision.tolerance(tensor.dtype()).limit;
            let mut digest = Digest {
                trial,
                name: name.clone(),
                subject: format!("trial {} {name:?}", trial + 1),
                scale: 0.0,
                limit: baseline.options.tolerance.unwrap_or(usual).max(LEAST_TOLERANCE),
                lines: vec![("type", format!("{}{:?}", tensor.dtype(), tensor.shape()))],
            };
            match tensor.to_f64s() {
                _ if sample.varying.contains(name) => digest.lines = vec![("type", "varies between runs".into())],
                Ok(values) if usual > 0.0 => digest.add_numbers(tensor, &values),
                _ => digest.lines.push(("elements", format!("crc32:{:08x}", checksum(tensor)))),
            }
            digests.push(digest);
        }
    }
    digests
}

impl Digest {
    fn add_numbers(&mut self, tensor: &Tensor, values: &[f64]) {
        self.scale = if is_byte(tensor.dtype()) { 128.0 } else { scale_of(values).max(LEAST_SCALE) };
        let (mut sums, mut signs) = ([0.0; SUMS], Pcg64::seed_from_u64(0));
        for &value in values {
            // A mask's fillers and infinities would drown the rest.
            let (value, bits) = (value.clamp(-2.0 * self.scale, 2.0 * self.scale), signs.next_u64());
            for (position, sum) in sums.iter_mut().enumerate().filter(|_| !value.is_nan()) {
                *sum += if bits >> position & 1 == 1 { value } else { -value };
            }
        }
        let text = |numbers: &[f64]| numbers.iter().map(|number| format!("{number:.6e}")).collect::<Vec<_>>().join(" ");
        let samples: Vec<f64> = values.iter().copied().step_by(values.len().div_ceil(SAMPLES).max(1)).collect();
        self.lines.push(("scale", text(&[self.scale])));
        self.lines.push(("samples", text(&samples)));
        self.lines.push(("sums", text(&sums.map(|sum| sum / (values.len().max(1) as f64).sqrt()))));
        let not_finite = values.iter().filter(|value| !value.is_finite()).count();
        self.lines.extend((not_finite > 0).then(|| ("not finite", format!("count:{not_finite}"))));
    }

    /// The greatest relative error between two lines. It is infinite if they differ in more than numbers.
    fn error(&self, stored: &str, found: &str) -> f64 {
        let (stored, found): (Vec<_>, Vec<_>) = (stored.split(' ').collect(), found.split(' ').collect());
        let error = |(was, is): (&&str, &&str)| match (was.parse::<f64>(), is.parse::<f64>()) {
            _ if was == is => 0.0,
            (Ok(was), Ok(is)) if (was - is).is_finite() => (was - is).abs() / self.scale.max(was.abs()),
            _ => f64::INFINITY,
        };
        if stored.len() == found.len() {
            stored.iter().zip(&found).map(error).fold(0.0, f64::max)
        } else {
            f64::INFINITY
        }
    }
}

pub(super) fn digest(baseline: &Baseline) -> String {
    let lines = |digest: Digest| {
        digest.lines.into_iter().map(move |(kind, text)| format!("{} {kind} = {text}\n", digest.subject))
    };
    digests(baseline).into_iter().flat_map(lines).collect()
}

/// One line for each output that has moved by more than rounding can explain.
pub(super) fn changes(stored: &str, baseline: &mut Baseline) -> Result<Vec<String>> {
    let (mut stored, mut changes) = (entries(stored), Vec::new());
    for digest in digests(baseline) {
        let mut worst = (0.0, String::new());
        for (kind, found) in &digest.lines {
            let was = stored.shift_remove(format!("{} {kind}", digest.subject).as_str());
            let was = was.map_or("none".into(), |values| values.join(" "));
            let error = digest.error(&was, found);
            if error > worst.0 {
                worst = (error, format!("{kind} {was} became {found}"));
            }
        }
        let (error, detail) = worst;
        let mut limit = digest.limit;
        if error > limit && error <= MOST_TOLERANCE && baseline.options.tolerance.is_none() {
            let noise = baseline.full_noise(digest.trial, &digest.name)?;
            limit = limit.max(if noise.is_finite() { 3.0 * noise } else { 0.0 });
        }
        if error.is_infinite() {
            changes.push(format!("{}: {detail}", digest.subject));
        } else if error > limit {
            changes.push(format!("{} moved by {error:.1e}, beyond {limit:.1e}", digest.subject));
        }
    }
    changes.extend(stored.keys().map(|key| format!("{key} is gone")));
    Ok(changes)
}
