//! Softmax, and batch and layer normalization.

use std::ops::Range;

use super::elementwise::{add, combine, without_gaps};
use super::epilogue::EpilogueMatcher;
use super::integer::{fixed_dequantizer, fixed_quantizer};
use super::*;
use crate::ops;
use crate::tensor::Tensor;
use graphwright_kernels::{Activation, Arithmetic, Normalization, normalize_levels};

const SKIP: &str = "com.microsoft.SkipLayerNormalization";
const SKIP_SIMPLIFIED: &str = "com.microsoft.SkipSimplifiedLayerNormalization";

pub(super) const RULES: Rules = &[
    ("Softmax", |task, lowering| softmax(task, lowering, Normalization::Softmax)),
    ("LogSoftmax", |task, lowering| softmax(task, lowering, Normalization::LogSoftmax)),
    ("LayerNormalization", |task, lowering| layer(task, lowering, true)),
    ("RMSNormalization", |task, lowering| layer(task, lowering, false)),
    ("SimplifiedLayerNormalization", |task, lowering| layer(task, lowering, false)),
    (SKIP, skip),
    (SKIP_SIMPLIFIED, skip),
    ("BatchNormalization", batch),
];

/// A layout in which the given axes are the innermost, so that they form rows.
fn as_rows(shape: &[usize], axes: Range<usize>) -> Layout {
    let order: Shape = (0..axes.start).chain(axes.end..shape.len()).chain(axes).collect();
    Layout::ordered(shape, &order)
}

fn softmax<'a>(task: Task<'a>, lowering: &mut Lowering<'a>, function: Normalization<'static>) -> Option<()> {
    let (x, y) = (task.input(0)?.float()?, task.output(0)?);
    let axes = ops::Softmax::of(&task.call()).ok()?.axes;
    let (row_len, layout) = (x.shape()[axes.clone()].iter().product(), as_rows(x.shape(), axes));
    let mut step = Step::new("softmax").flops(4 * x.len());
    // Between quantizers, the floats need not go through memory.
    let before =
        x.producer().filter(|_| !task.is_widened()).and_then(|task| Some((task.input(0)?, fixed_dequantizer(task)?)));
    let after =
        lowering.follower(y).filter(|task| task.reads_first(y)).and_then(|task| Some((task, fixed_quantizer(task)?)));
    if let Some(((x, from), (quantizer, to))) = before.zip(after) {
        lowering.absorb(quantizer);
        let (x, y) = (
            step.read(&lowering.arranged(x, layout.clone())),
            step.write(&lowering.output_in(quantizer.output(0)?, layout)),
        );
        lowering.emit(step, move |io| {
            let (x, y) = (io.read::<u8>(&x), io.write::<u8>(y));
            in_parallel(io.workspace, y, row_len, 4 * row_len, |row, y, workspace| {
                normalize_levels(function, (&x[row * row_len..], from), (y, to), row_len, workspace);
            });
            Ok(())
        });
        return Some(());
    }
    let (x, y) = (step.read(&lowering.arranged(x, layout.clone())), step.write(&lowering.output_in(y, layout)));
    lowering.emit(step, move |io| {
        let (x, y) = (io.read::<f32>(&x), io.write::<f32>(y));
        in_parallel(io.workspace, y, row_len, 4 * row_len, |row, y, workspace| {
            function.apply(&x[row * row_len..][..y.len()], y, row_len, workspace.isa());
        });
        Ok(())
    });
    Some(())
}

/// With constant parameters, it is a product and a sum for each channel.
fn batch<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let view = ops::BatchNormalization::of(&task.call()).ok().filter(|view| view.spatial && !view.training)?;
    let (input, mut matcher) = (task.input(0)?.float()?, EpilogueMatcher::new(task.only_output()?));
    let (shape, channels) = (input.shape(), *input.shape().get(1)?);
    let parameter =
        |position| task.input(position)?.constant().filter(|tensor| tensor.len() == channels)?.to_f64s().ok();
    let (scale, bias, mean, variance) = (parameter(1)?, parameter(2)?, parameter(3)?, parameter(4)?);
    let factor = |channel: usize| scale[channel] / (variance[channel] + f64::from(view.epsilon)).sqrt();
    let per_channel = |of: &dyn Fn(usize) -> f64| {
        let values =
            Operand::constant(Tensor::vector((0..channels).map(|channel| of(channel) as f32).collect::<Vec<_>>()));
        let strides = (0..shape.len()).map(|axis| usize::from(axis == 1)).collect();
        values.view(Layout { shape: shape.into(), strides, offset: 0 })
    };
    let (factors, shifts) =
        (per_channel(&factor), per_channel(&|channel| bias[channel] - mean[channel] * factor(channel)));
    let ((x, layout), activation) = (without_gaps(lowering, input), matcher.activation(lowering));
    let (scaled, y) = (lowering.allocate(DType::F32, layout.clone()), lowering.output_in(matcher.value, layout));
    combine(lowering, &scaled, [&x, &factors], (Arithmetic::Mul, Activation::Identity));
    combine(lowering, &y, [&scaled, &shifts], (Arithmetic::Add, activation));
    Some(())
}

fn layer<'a>(task: Task<'a>, lowering: &mut Lowering<'a>, centres: bool) -> Option<()> {
    let (x, y) = (task.input(0)?.float()?, task.only_output()?.float()?);
    let view = ops::LayerNormalization::of(&task.call()).ok()?;
    let row = &x.shape()[view.axis..];
    let norm = Norm::new(lowering, row, [task.input(1), task.input(2)], view.epsilon, centres)?;
    let (x, y) = (lowering.dense(x), lowering.output(y));
    norm.emit(lowering, &y, &x);
    Some(())
}

/// The sum is a step of its own, unless the product before it has taken that over.
fn skip<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let skip = Skip::of(task, lowering)?;
    let mut sum = lowering.dense(task.input(0)?);
    for addend in skip.bias.into_iter().chain(task.input(1)) {
        let addend = lowering.operand(addend);
        sum = add(lowering, &sum, &addend)?;
    }
    skip.finish(lowering, sum);
    Some(())
}

/// A SkipLayerNormalization whose statistics nothing needs.
pub(super) struct Skip<'a> {
    task: Task<'a>,
    pub bias: Option<Value<'a>>,
    norm: Norm,
}

impl<'a> Skip<'a> {
    pub fn of(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<Skip<'a>> {
        require!(task.is(SKIP) || task.is(SKIP_SIMPLIFIED));
        let view = ops::SkipLayerNormalization::of(&task.call()).ok()?;
        let wants_statistics = [1, 2].iter().any(|&position| task.output(position).is_some_and(Value::is_needed));
        require!(!wants_statistics && task.inputs().all(|input| input.float().is_some()));
        let [shift, bias] = [view.shift, view.bias].map(|position| task.input(position?));
        let row = *task.output(0)?.shape().last()?;
        let norm = Norm::new(lowering, &[row], [task.input(2), shift], view.epsilon, view.centered)?;
        bias.is_none_or(|bias| bias.shape() == [row]).then_some(Skip { task, bias, norm })
    }

    /// Defines the outputs, given the dense sum.
    pub fn finish(self, lowering: &mut Lowering<'a>, sum: Operand) {
        if let Some(y) = self.task.output(0) {
            let y = lowering.output(y);
            self.norm.emit(lowering, &y, &sum);
        }
        if let Some(output) = self.task.output(3) {
            lowering.define(output, sum);
        }
    }
}

/// A layer normalization with a scale, and perhaps a bias, for each element of a row.
pub(super) struct Norm {
    scale: Operand,
    bias: Option<Operand>,
    epsilon: f32,
    /// Whether the mean is taken out, as it is not in a root-mean-square normalization.
    centres: bool,
}

impl Norm {
    pub fn new<'a>(
        lowering: &mut Lowering<'a>,
        row: &[usize],
        [scale, bias]: [Option<Value<'a>>; 2],
        epsilon: f32,
        centres: bool,
    ) -> Option<Norm> {
        require!(centres || bias.is_none());
        let mut parameter = |value: Value<'a>| {
            let is_row = value.shape().ends_with(row) && value.len() == row.iter().product::<usize>();
            value.float().filter(|_| is_row).map(|value| lowering.dense(value))
        };
        let bias = if let Some(bias) = bias { Some(parameter(bias)?) } else { None };
        Some(Norm { scale: parameter(scale?)?, bias, epsilon, centres })
    }

    /// Emits the step from a dense `x` to a dense `y`.
    pub fn emit(self, lowering: &mut Lowering, y: &Operand, x: &Operand) {
        let Norm { scale, bias, epsilon, centres } = self;
        let mut step = Step::new("layer norm").flops(7 * y.len());
        let (y, x, scale, bias) = (step.write(y), step.read(x), step.read(&scale), bias.map(|bias| step.read(&bias)));
        lowering.emit(step, move |io| {
            let (x, y, scale) = (io.read::<f32>(&x), io.write::<f32>(y), io.read_all::<f32>(&scale));
            let function = match centres {
                true => Normalization::Layer { scale, bias: bias.as_ref().map(|bias| io.read_all(bias)), epsilon },
                false => Normalization::RootMeanSquare { scale, epsilon },
            };
            in_parallel(io.workspace, y, scale.len(), 2 * scale.len(), |row, y, workspace| {
                function.apply(&x[row * scale.len()..][..y.len()], y, scale.len(), workspace.isa());
            });
            Ok(())
        });
    }
}
