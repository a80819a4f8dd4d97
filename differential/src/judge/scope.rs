//! Which checks one sample gets. A long run spreads the slow ones over its seeds.

use graphwright::passes::{self, Level};
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::loaders::Sizes;
use super::{DECOMPOSE, OPSETS, Subject};

/// The share of seeds for which a built-in pass is also checked alone. The levels check it for all.
const ALONE_SHARE: f64 = 0.25;
const HALF_SHARE: f64 = 0.15;
const EXTERNAL_SHARE: f64 = 0.03;

/// The share of seeds for which tract runs single passes and conversions too, and not just level `basic`.
const TRACT_SHARE: f64 = 0.02;

/// The alternatives, each in the forms that differ in their code. A seed checks each as often as a pass alone.
const FORMS: &[(&str, &str)] = &[
    ("affine-as-conv", "conv"),
    ("bound-as-clip", "clip"),
    ("conv-as-matmul", "matmul"),
    ("conv-as-row", "row"),
    ("conv-integer-as-float", "float"),
    ("conv-transpose-as-conv", "conv"),
    ("float-softmax", "float"),
    ("fourier-as-product", "conv"),
    ("fourier-as-product", "matmul"),
    ("matmul-as-conv", "conv"),
    ("mean-as-pool", "pool"),
    ("pad-channels", "8"),
    ("row-blocks", "256"),
    ("short-sum", "slices"),
    ("square-as-product", "product"),
    ("widen-float16", "float32"),
    ("winograd", "banded-2"),
    ("winograd", "banded-5"),
    ("winograd", "gathered-4"),
    ("winograd", "split-3"),
];

pub(super) struct Scope {
    /// Whether inference and single passes are checked at all.
    pub checks_passes: bool,
    /// The passes that are not checked alone.
    pub skipped: Vec<String>,
    /// The subjects beside inference and single passes.
    pub subjects: Vec<Subject>,
    pub tract_sizes: Vec<Sizes>,
    pub tract_runs_all: bool,
}

impl Scope {
    /// Every check, for a sample of this opset.
    pub fn full(own: i64) -> Scope {
        let native = [Level::Extended, Level::All].map(Subject::Native);
        let conversions = other_opsets(own).chain([Subject::Half, Subject::External]);
        Scope {
            checks_passes: true,
            skipped: Vec::new(),
            subjects: always().chain(native).chain(conversions).chain(forms()).chain([decomposing()]).collect(),
            tract_sizes: vec![Sizes::Declared, Sizes::Fixed],
            tract_runs_all: true,
        }
    }

    /// The native engine alone, on the graph as it is and optimized.
    pub fn native(seed: u64) -> Scope {
        let optimized = if seed.is_multiple_of(3) { Level::Extended } else { Level::All };
        Scope {
            checks_passes: false,
            skipped: Vec::new(),
            subjects: [Level::Disable, optimized].map(Subject::Native).into(),
            tract_sizes: Vec::new(),
            tract_runs_all: false,
        }
    }

    pub fn of_seed(seed: u64, own: i64) -> Scope {
        // The sample was drawn from the same seed, and these choices must not follow its own.
        let random = &mut Pcg64::seed_from_u64(seed.rotate_left(32) ^ 1);
        let mut subjects: Vec<Subject> = always().collect();
        subjects.extend([Level::Extended, Level::All].choose(random).copied().map(Subject::Native));
        subjects.extend(other_opsets(own).choose(random));
        subjects.extend(random.random_bool(HALF_SHARE).then_some(Subject::Half));
        subjects.extend(random.random_bool(EXTERNAL_SHARE).then_some(Subject::External));
        subjects.extend(forms().filter(|_| random.random_bool(ALONE_SHARE)));
        subjects.extend(seed.is_multiple_of(4).then(decomposing));
        Scope {
            checks_passes: true,
            subjects,
            tract_sizes: vec![if random.random() { Sizes::Declared } else { Sizes::Fixed }],
            tract_runs_all: random.random_bool(TRACT_SHARE),
            skipped: passes::all()
                .filter(|_| !random.random_bool(ALONE_SHARE))
                .map(|pass| pass.name().into())
                .collect(),
        }
    }
}

fn always() -> impl Iterator<Item = Subject> {
    let levels = Level::ALL[1..].iter().copied().map(Subject::Level);
    [Subject::Exact].into_iter().chain(levels).chain([Subject::Standard, Subject::Native(Level::Disable)])
}

fn other_opsets(own: i64) -> impl Iterator<Item = Subject> {
    OPSETS.filter(move |&opset| OPSETS.contains(&own) && opset != own).map(Subject::Opset)
}

/// No level runs this pass without a target.
fn decomposing() -> Subject {
    Subject::Pass(DECOMPOSE.into())
}

fn forms() -> impl Iterator<Item = Subject> {
    FORMS.iter().map(|&(pass, form)| Subject::Form(pass, form))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pass_of_alternatives_has_a_form_here() {
        let alternatives = passes::all().filter(|pass| pass.is_alternative()).map(|pass| pass.name());
        let missing: Vec<&str> = alternatives.filter(|name| FORMS.iter().all(|(pass, _)| pass != name)).collect();
        assert!(missing.is_empty(), "{missing:?}");
    }
}
