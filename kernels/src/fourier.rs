//! Discrete Fourier transforms of any length, with one signal in each lane.
//!
//! Stockham's form of the fast transform takes one prime factor in each pass and needs no reordering. A length with
//! a large prime factor becomes a convolution of a length that has none, by Bluestein's method.

use std::f64::consts::{PI, TAU};

use super::simd::{Kernel, Vector, inlined};
use super::tiling::TileShape;
use super::{Isa, Workspace};

/// The largest factor that a pass takes. Its work grows with the square of that.
const MAX_RADIX: usize = 31;

/// A real and an imaginary part.
type Complex<T = f32> = [T; 2];

/// The tables for transforms of one length.
#[derive(Debug)]
pub struct Fourier {
    len: usize,
    /// The powers of the root of unity, for `len` or for the length of the convolution.
    roots: Vec<Complex>,
    radices: Vec<usize>,
    /// Bluestein's chirp and the spectrum of its conjugate, or nothing.
    chirp: Vec<Complex>,
    response: Vec<Complex>,
}

/// Signals that lie anywhere in one slice. One that is shorter than the transform goes on with zeros.
#[derive(Clone, Copy)]
pub struct Signals<'a> {
    pub values: &'a [f32],
    /// Where each signal starts.
    pub start: &'a (dyn Fn(usize) -> usize + Sync),
    pub len: usize,
    /// The distance between samples.
    pub stride: usize,
    /// The distance from a real part to its imaginary part, if there is one.
    pub imaginary: Option<usize>,
    /// Whether the second half is the mirrored conjugate of the first, as in the spectrum of a real signal.
    pub is_mirrored: bool,
    /// A weight for each sample, or nothing.
    pub window: &'a [f32],
}

impl Fourier {
    /// Panics if the length is 0.
    pub fn new(len: usize) -> Fourier {
        assert!(len > 0, "a transform needs a positive length");
        let turn = |angle: f64| [angle.cos() as f32, angle.sin() as f32];
        let (mut rest, mut radices) = (len, Vec::new());
        while let Some(radix) = [4].into_iter().chain(2..=MAX_RADIX).find(|&radix| rest.is_multiple_of(radix)) {
            radices.push(radix);
            rest /= radix;
        }
        if rest == 1 {
            let roots = (0..len).map(|k| turn(-TAU * k as f64 / len as f64)).collect();
            return Fourier { len, roots, radices, chirp: Vec::new(), response: Vec::new() };
        }
        let padded = Fourier::new((2 * len - 1).next_power_of_two());
        let square = |k: usize| (k as u128 * k as u128 % (2 * len as u128)) as f64;
        let chirp: Vec<Complex> = (0..len).map(|k| turn(-PI * square(k) / len as f64)).collect();
        let tap = |k: usize| chirp.get(k.min(padded.len - k)).map_or([0.0; 2], |&[re, im]| [re, -im]);
        let (filter, mut response): (Vec<Complex>, _) =
            ((0..padded.len).map(tap).collect(), vec![[0.0; 2]; padded.len]);
        let (values, start) = (filter.as_flattened(), &|_| 0);
        let signal =
            Signals { values, start, len: padded.len, stride: 2, imaginary: Some(1), is_mirrored: false, window: &[] };
        let mut workspace = Workspace::new().with_isa(Isa::PORTABLE);
        padded.run(signal, false, response.as_flattened_mut(), padded.len, &mut workspace);
        Fourier { len, chirp, response, ..padded }
    }

    /// Writes the first `bins` complex results of one signal after the other, until `y` is full.
    pub fn run(&self, signals: Signals<'_>, inverse: bool, y: &mut [f32], bins: usize, workspace: &mut Workspace) {
        assert!(bins <= self.len && y.len().is_multiple_of(2 * bins), "the result of a transform has another size");
        let (isa, lanes) = (workspace.isa(), TileShape::of(workspace.isa()).lanes);
        workspace.for_each_chunk(y, 2 * bins * lanes, |batch, y, workspace| {
            let scratch = workspace.scratch(4 * self.roots.len() * lanes);
            isa.dispatch(Batch { fourier: self, signals, first: batch * lanes, inverse, y, bins, scratch });
        });
    }

    /// Transforms `points[0]`, and leaves the result there.
    #[inline(always)]
    fn transform<V: Vector>(&self, points: &mut [Points; 2]) {
        let (len, mut span) = (self.roots.len(), 1);
        for &radix in &self.radices {
            let ([from, to], part) = (&mut *points, len / radix);
            for group in 0..part / span {
                for offset in 0..span {
                    let input = inlined!(|j: usize| from.get::<V>(group * span + offset + j * part));
                    let mut output = inlined!(|k: usize, value: Complex<V>| {
                        to.set((radix * group + k) * span + offset, times(value, self.roots[group * k * span]));
                    });
                    if radix == 4 {
                        let ([a, b], [c, d]) = (butterfly(input(0), input(2)), butterfly(input(1), input(3)));
                        let ([first, third], [second, fourth]) =
                            (butterfly(a, c), butterfly(b, [d[1], V::splat(0.0) - d[0]]));
                        for (k, value) in [first, second, third, fourth].into_iter().enumerate() {
                            output(k, value);
                        }
                        continue;
                    }
                    for k in 0..radix {
                        let (mut sum, mut power) = (input(0), 0);
                        for j in 1..radix {
                            power = if power + k >= radix { power + k - radix } else { power + k };
                            sum = butterfly(sum, times(input(j), self.roots[power * part]))[0];
                        }
                        output(k, sum);
                    }
                }
            }
            points.swap(0, 1);
            span *= radix;
        }
    }
}

/// A vector of real parts and one of imaginary parts for each point.
struct Points<'a>(&'a mut [f32]);

impl Points<'_> {
    #[inline(always)]
    fn get<V: Vector>(&self, point: usize) -> Complex<V> {
        let parts = &self.0[2 * point * V::LANES..][..2 * V::LANES];
        [V::load(parts), V::load(&parts[V::LANES..])]
    }

    #[inline(always)]
    fn set<V: Vector>(&mut self, point: usize, [re, im]: Complex<V>) {
        let parts = &mut self.0[2 * point * V::LANES..][..2 * V::LANES];
        re.store(parts);
        im.store(&mut parts[V::LANES..]);
    }

    /// Multiplies the first points by a factor each, and perhaps conjugates them before or after that.
    #[inline(always)]
    fn modulate<V: Vector>(&mut self, factors: &[Complex], [before, after]: [f32; 2]) {
        for (point, &factor) in factors.iter().enumerate() {
            let [re, im] = self.get::<V>(point);
            let [re, im] = times([re, im * V::splat(before)], factor);
            self.set(point, [re, im * V::splat(after)]);
        }
    }
}

#[inline(always)]
fn times<V: Vector>([re, im]: Complex<V>, [cos, sin]: Complex) -> Complex<V> {
    [re.mul_add(V::splat(cos), im * V::splat(-sin)), re.mul_add(V::splat(sin), im * V::splat(cos))]
}

/// The sum and the difference.
#[inline(always)]
fn butterfly<V: Vector>(a: Complex<V>, b: Complex<V>) -> [Complex<V>; 2] {
    [[a[0] + b[0], a[1] + b[1]], [a[0] - b[0], a[1] - b[1]]]
}

/// As many signals as a vector has lanes, or the last few.
struct Batch<'a> {
    fourier: &'a Fourier,
    signals: Signals<'a>,
    first: usize,
    inverse: bool,
    y: &'a mut [f32],
    bins: usize,
    scratch: &'a mut [f32],
}

impl Kernel for Batch<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let Batch { fourier, signals, first, inverse, y, bins, scratch } = self;
        let (one, other) = scratch.split_at_mut(scratch.len() / 2);
        // The inverse is the transform of the conjugate, conjugated.
        let (len, sign) = (fourier.len, if inverse { -1.0 } else { 1.0 });
        one.fill(0.0);
        for lane in 0..y.len() / (2 * bins) {
            let values = &signals.values[(signals.start)(first + lane)..];
            for (sample, parts) in one.chunks_exact_mut(2 * V::LANES).take(len.min(signals.len)).enumerate() {
                let (at, weight) = (sample * signals.stride, signals.window.get(sample).map_or(1.0, |&weight| weight));
                parts[lane] = values[at] * weight;
                if let Some(distance) = signals.imaginary {
                    parts[V::LANES + lane] = values[at + distance] * weight * sign;
                }
            }
        }
        let mut points = [Points(one), Points(other)];
        for point in (len / 2 + 1..len).filter(|_| signals.is_mirrored) {
            let [re, im] = points[0].get::<V>(len - point);
            points[0].set(point, [re, V::splat(0.0) - im]);
        }

        let is_convolution = !fourier.chirp.is_empty();
        points[0].modulate::<V>(&fourier.chirp, [1.0, 1.0]);
        for round in 0..1 + usize::from(is_convolution) {
            fourier.transform::<V>(&mut points);
            let (factors, signs) =
                if round == 0 { (&fourier.response, [1.0, -1.0]) } else { (&fourier.chirp, [-1.0, 1.0]) };
            points[0].modulate::<V>(factors, signs);
        }

        let divisor =
            if inverse { len as f64 } else { 1.0 } * if is_convolution { fourier.roots.len() as f64 } else { 1.0 };
        let factor = divisor.recip() as f32;
        for (lane, y) in y.chunks_exact_mut(2 * bins).enumerate() {
            for (bin, parts) in y.as_chunks_mut::<2>().0.iter_mut().zip(points[0].0.chunks_exact(2 * V::LANES)) {
                *bin = [parts[lane] * factor, parts[V::LANES + lane] * factor * sign];
            }
        }
    }
}
