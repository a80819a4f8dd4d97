//! Softmax and layer normalization, each over the rows of a slice.

use super::math::exp_non_positive;
use super::rows::{Row, Rows};
use super::simd::{Isa, Kernel, Vector, inlined};
use super::{Quantization, Workspace};

/// A function of a whole row. Each `scale` and `bias` is as long as a row.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's formula defines its fields")]
pub enum Normalization<'a> {
    /// `exp(x) / sum(exp(x))`. As in ONNX Runtime, a row with a NaN or `+inf`, or with only `-inf`, becomes NaN.
    Softmax,
    /// `ln(Softmax(x))`
    LogSoftmax,
    /// `(x - mean) / sqrt(variance + epsilon) * scale + bias`
    Layer { scale: &'a [f32], bias: Option<&'a [f32]>, epsilon: f32 },
    /// `x / sqrt(mean(x²) + epsilon) * scale`
    RootMeanSquare { scale: &'a [f32], epsilon: f32 },
}

impl Normalization<'_> {
    /// Writes the function of each row of `input` to `output`. Panics if any lengths disagree.
    pub fn apply(self, input: &[f32], output: &mut [f32], row_len: usize, isa: Isa) {
        isa.dispatch((self, Rows::new(input, output, row_len)));
    }

    /// Replaces each row with its function. Panics if any lengths disagree.
    pub fn apply_in_place(self, values: &mut [f32], row_len: usize, isa: Isa) {
        isa.dispatch((self, Rows::in_place(values, row_len)));
    }
}

/// Dequantizes rows, applies a function and quantizes them, a few at a time, until `output` is full.
pub fn normalize_levels(
    function: Normalization<'_>,
    (input, from): (&[u8], Quantization),
    (output, to): (&mut [u8], Quantization),
    row_len: usize,
    workspace: &mut Workspace,
) {
    let (isa, piece) = (workspace.isa(), 2048usize.next_multiple_of(row_len));
    for (input, output) in input.chunks(piece).zip(output.chunks_mut(piece)) {
        let values = workspace.scratch(output.len());
        from.dequantize(input, values, isa);
        function.apply_in_place(values, row_len, isa);
        to.quantize(values, output, isa);
    }
}

impl Kernel for (Normalization<'_>, Rows<'_>) {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let (normalization, rows) = self;
        for row in rows {
            match normalization {
                Normalization::Softmax => softmax::<V>(row),
                Normalization::LogSoftmax => log_softmax::<V>(row),
                Normalization::Layer { scale, bias, epsilon } => standardize(row, mean::<V>(row), scale, bias, epsilon),
                Normalization::RootMeanSquare { scale, epsilon } => {
                    standardize(row, V::splat(0.0), scale, None, epsilon)
                }
            }
        }
    }
}

#[inline(always)]
fn softmax<V: Vector>(row: Row<'_>) {
    let max = row.input().max::<V>();
    row.map(inlined!(|x: V, _| exp_non_positive(x - max)));
    let factor = V::splat(1.0) / row.output().input().sum(std::convert::identity);
    row.output().map(inlined!(|x: V, _| x * factor));
}

#[inline(always)]
fn log_softmax<V: Vector>(row: Row<'_>) {
    let max = row.input().max::<V>();
    // The largest element's 1 is kept out of the sum, where it would round a confident prediction's loss to zero.
    let smaller = row.input().sum(inlined!(|x: V| V::select(x.less_than(max), exp_non_positive(x - max), x - max)));
    let ties = row.input().sum(inlined!(|x: V| V::select(x.less_than(max), V::splat(0.0), V::splat(1.0))));
    let logarithm = V::splat((smaller + (ties - V::splat(1.0))).to_array()[0].ln_1p());
    row.map(inlined!(|x: V, _| x - max - logarithm));
}

#[inline(always)]
fn mean<V: Vector>(row: Row<'_>) -> V {
    row.input().sum::<V>(std::convert::identity) / V::splat(row.len() as f32)
}

/// Takes the variance about the centre, since `mean(x²) - mean²` cancels when the mean is large.
#[inline(always)]
fn standardize<V: Vector>(row: Row<'_>, centre: V, scale: &[f32], bias: Option<&[f32]>, epsilon: f32) {
    assert!(
        scale.len() == row.len() && bias.is_none_or(|bias| bias.len() == row.len()),
        "a scale or bias is not a row long"
    );
    let squares = row.input().sum(inlined!(|x: V| (x - centre) * (x - centre))).to_array()[0];
    let factor = V::splat(1.0 / (squares / row.len() as f32 + epsilon).sqrt());
    match bias {
        Some(bias) => row.map(inlined!(|x: V, at: usize| {
            ((x - centre) * factor).mul_add(V::load(&scale[at..]), V::load(&bias[at..]))
        })),
        None => row.map(inlined!(|x: V, at: usize| (x - centre) * factor * V::load(&scale[at..]))),
    }
}
