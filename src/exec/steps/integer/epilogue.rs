//! What an integer product or convolution does with its sums, which includes the tasks after it that it takes over.

use super::*;
use crate::exec::step::{Io, Target};
use crate::exec::steps::epilogue::{EpilogueMatcher, is_addition};
use crate::tensor::Tensor;
use graphwright_kernels::{Activation, Rescaling, Results};

/// The operands of a [`Rescaling`], all dense, and the value that results.
pub(super) struct IntegerEpilogue<'a> {
    pub addends: Option<Operand>,
    pub factor: f32,
    pub column_scales: Option<Operand>,
    row_scales: Option<Operand>,
    pub bias: Option<Operand>,
    residual: Option<Operand>,
    pub activation: Activation,
    /// The scale and the zero point of a result of levels.
    pub requantization: Option<[Option<Operand>; 2]>,
    pub value: Value<'a>,
    /// Whether the result is images, whose channels are the columns. Otherwise the last axis is.
    is_images: bool,
}

impl<'a> IntegerEpilogue<'a> {
    pub fn new(value: Value<'a>, is_images: bool) -> Self {
        IntegerEpilogue {
            addends: None,
            factor: 1.0,
            column_scales: None,
            row_scales: None,
            bias: None,
            residual: None,
            activation: Activation::Identity,
            requantization: None,
            value,
            is_images,
        }
    }

    /// Reads the scale and the zero point of the result from two inputs of the task, starting at this position.
    pub fn requantize_by(&mut self, task: Task<'a>, lowering: &mut Lowering<'a>, position: usize) -> Option<()> {
        let (scale, zero) = (task.input(position)?.float()?, task.input(position + 1)?);
        require!(matches!(zero.dtype(), DType::U8 | DType::I8));
        self.requantization = Some([Some(lowering.reshaped(scale, &[])?), Some(lowering.reshaped(zero, &[])?)]);
        Some(())
    }

    fn layout(&self) -> Layout {
        if self.is_images { Layout::channels_last(self.value.shape()) } else { Layout::dense(self.value.shape()) }
    }

    /// Takes over as much as the kernel can do of what follows the result. Call it last.
    pub fn absorb_followers(&mut self, lowering: &mut Lowering<'a>) {
        let (shape, rank) = (self.value.shape(), self.value.rank());
        let axis = if self.is_images { 1 } else { rank - 1 };
        let is_per_column = |other: Value| {
            other.len() == 1
                || (other.len() == shape[axis] && other.shape().iter().nth_back(rank - 1 - axis) == Some(&shape[axis]))
        };
        let is_per_row = |other: Value| axis + 1 == rank && other.shape().split_last() == Some((&1, &shape[..axis]));
        let is_product = |task: Task| task.is("Mul") && task.node().opset >= 7;
        if self.value.dtype() == DType::I32 {
            self.addends = self.take(lowering, is_addition, is_per_column);
            let Some(cast) = lowering.follower(self.value).filter(|task| task.is("Cast")) else { return };
            let Some(floats) = cast.output(0).filter(|y| y.stored_dtype() == DType::F32) else { return };
            lowering.absorb(cast);
            self.value = floats;
            self.column_scales = self.take(lowering, is_product, is_per_column);
        }
        if self.value.dtype() != DType::F32 {
            return;
        }
        if self.bias.is_none() && self.activation == Activation::Identity {
            self.row_scales = self.take(lowering, is_product, is_per_row);
            self.bias = self.take(lowering, is_addition, is_per_column);
        }
        let mut matcher = EpilogueMatcher::new(self.value);
        if !self.is_images {
            matcher = matcher.across_reshapes();
        }
        if self.activation == Activation::Identity {
            if self.bias.is_none() && !self.is_images {
                self.bias = matcher.bias(lowering, shape[axis]).map(|bias| lowering.dense(bias));
            }
            let residual = matcher.residual(lowering);
            self.value = matcher.value;
            self.residual = residual.map(|residual| lowering.arranged(residual, self.layout()));
            self.activation = matcher.activation(lowering);
            self.value = matcher.value;
        }
        let quantizer = lowering.follower(self.value).filter(|task| task.reads_first(self.value) && !task.is_widened());
        if let Some((task, Quantization { scale, zero, .. })) =
            quantizer.and_then(|task| Some((task, fixed_quantizer(task)?)))
            && let Some(levels) = task.output(0)
        {
            lowering.absorb(task);
            self.value = levels;
            self.requantization =
                Some([Tensor::scalar(scale), Tensor::scalar(zero as u8)].map(|tensor| Some(Operand::constant(tensor))));
        }
    }

    /// Takes over a binary task that keeps the shape, and returns its other operand. That is small, so it is computed
    /// first if the graph has it later.
    fn take(
        &mut self,
        lowering: &mut Lowering<'a>,
        is_wanted: impl Fn(Task) -> bool,
        fits: impl Fn(Value) -> bool,
    ) -> Option<Operand> {
        let task = lowering.follower(self.value).filter(|&task| is_wanted(task))?;
        let (other, y) = (task.other_input(self.value)?, task.output(0)?);
        require!(y.shape() == self.value.shape() && other.dtype() == self.value.dtype() && fits(other));
        lowering.absorb(task);
        self.value = y;
        Some(lowering.dense(other))
    }

    /// Defines the result, and declares all that the step reads and writes for it.
    pub fn declare(self, step: &mut Step, lowering: &mut Lowering<'a>) -> EpilogueSources {
        let y = lowering.output_in(self.value, self.layout());
        let requantization = self.requantization.map(|[scales, zeros]| Quantized { levels: y.clone(), scales, zeros });
        EpilogueSources {
            addends: step.read_optional(&self.addends),
            floats: [self.column_scales, self.row_scales, self.bias, self.residual]
                .map(|operand| step.read_optional(&operand)),
            factor: self.factor,
            activation: self.activation,
            requantization: requantization.map(|quantized| Parameters::declare(step, &quantized)),
            dtype: y.dtype,
            y: step.write(&y),
        }
    }
}

/// An epilogue, as a running step finds it.
pub(super) struct EpilogueSources {
    addends: Option<Source>,
    /// The scales of the columns and of the rows, the bias and the residual.
    floats: [Option<Source>; 4],
    factor: f32,
    activation: Activation,
    requantization: Option<Parameters>,
    dtype: DType,
    y: Target,
}

impl EpilogueSources {
    /// `scale` is that of the left operand.
    pub fn get<'a>(&self, io: &mut Io<'a>, scale: f32) -> (Rescaling<'a>, Results<'a>) {
        let [column_scales, row_scales, bias, residual] = self.floats.each_ref().map(|source| io.read_optional(source));
        let (addends, scale, activation) = (io.read_optional(&self.addends), scale * self.factor, self.activation);
        let results = match (&self.requantization, self.dtype) {
            (Some(parameters), _) => Results::Levels(io.write(self.y), parameters.get(io)),
            (None, DType::I32) => Results::Sums(io.write(self.y)),
            (None, _) => Results::Floats(io.write(self.y)),
        };
        (Rescaling { addends, scale, column_scales, row_scales, bias, residual, activation }, results)
    }
}
