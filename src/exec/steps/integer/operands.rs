//! Finding the levels, scales and zero points of a task's operands.

use super::*;
use crate::exec::step::Io;
use crate::ops::Granularity;

/// 8-bit levels in any layout, with dense scales and zero points: one of each, or one for each position of an axis.
#[derive(Clone)]
pub(in crate::exec::steps) struct Quantized {
    pub levels: Operand,
    pub scales: Option<Operand>,
    pub zeros: Option<Operand>,
}

fn is_levels(dtype: DType) -> bool {
    matches!(dtype, DType::U8 | DType::I8)
}

impl Quantized {
    /// The inputs of a task at these positions. `count` is how many scales there may be, if more than one.
    pub fn of_inputs<'a>(
        task: Task<'a>,
        lowering: &mut Lowering<'a>,
        (levels, scales, zeros): (usize, Option<usize>, usize),
        count: usize,
    ) -> Option<Quantized> {
        let levels = lowering.operand(task.input(levels).filter(|levels| is_levels(levels.dtype()))?);
        let mut parameter =
            |position: Option<usize>, dtype: DType| match position.and_then(|position| task.input(position)) {
                Some(value) if value.dtype() != dtype => None,
                Some(value) if value.len() == 1 || value.shape() == [count] => Some(Some(lowering.dense(value))),
                Some(_) => None,
                None => Some(None),
            };
        let [scales, zeros] = [parameter(scales, DType::F32)?, parameter(Some(zeros), levels.dtype)?];
        Some(Quantized { levels, scales, zeros })
    }

    /// What a DequantizeLinear made a value from, with one scale or with one for each position of `axis`.
    /// An infinite scale would give an infinity after the sums, where the nodes give NaN.
    pub fn behind<'a>(value: Value<'a>, lowering: &mut Lowering<'a>, axis: Option<usize>) -> Option<Quantized> {
        require!(lowering.settings.fuse && value.stored_dtype() == DType::F32);
        let fits = |granularity| granularity == Granularity::Tensor || Some(granularity) == axis.map(Granularity::Axis);
        if let Some(weights) = value.quantized() {
            require!(is_levels(weights.levels.dtype()) && fits(weights.granularity) && weights.scales.is_finite());
            let (scales, zeros) =
                (Some(Operand::constant(weights.scales.clone())), weights.zeros.clone().map(Operand::constant));
            return Some(Quantized { levels: Operand::constant(weights.levels.clone()), scales, zeros });
        }
        let task = value.producer().filter(|task| task.is("DequantizeLinear"))?;
        require!(
            fits(Granularity::of(&task.call()).ok()?)
                && task.input(1)?.constant().is_none_or(|scales| scales.is_finite())
        );
        Quantized::of_inputs(task, lowering, (0, Some(1), 2), axis.map_or(1, |axis| value.shape()[axis]))
    }

    pub fn is_signed(&self) -> bool {
        self.levels.dtype == DType::I8
    }
}

/// The one scale and zero point of some levels, as a running step finds them.
pub(in crate::exec::steps) struct Parameters {
    scale: Option<Source>,
    zero: Option<Source>,
    signed: bool,
}

impl Parameters {
    pub fn declare(step: &mut Step, quantized: &Quantized) -> Parameters {
        Parameters {
            scale: step.read_optional(&quantized.scales),
            zero: step.read_optional(&quantized.zeros),
            signed: quantized.is_signed(),
        }
    }

    pub fn get(&self, io: &Io) -> Quantization {
        let scale = io.read_optional(&self.scale).first().copied().unwrap_or(1.0);
        let zero = io.read_optional::<u8>(&self.zero).first().copied().unwrap_or(0);
        Quantization {
            scale,
            zero: if self.signed { zero.cast_signed().into() } else { zero.into() },
            signed: self.signed,
        }
    }
}

/// The settings of a QuantizeLinear from `float` to 8 bits with one constant scale and zero point.
pub(in crate::exec::steps) fn fixed_quantizer(task: Task) -> Option<Quantization> {
    require!(task.is("QuantizeLinear") && task.input(0)?.float().is_some() && divides_in_float(task));
    fixed(task, task.output(0)?.dtype())
}

/// The same for a DequantizeLinear to `float`.
pub(in crate::exec::steps) fn fixed_dequantizer(task: Task) -> Option<Quantization> {
    require!(task.is("DequantizeLinear") && task.output(0)?.float().is_some());
    fixed(task, task.input(0)?.dtype())
}

/// Whether a QuantizeLinear leaves the precision of its division to its operands.
pub(in crate::exec::steps) fn divides_in_float(task: Task) -> bool {
    task.call().int("precision").is_ok_and(|code| code == 0 || DType::from_code(code as i32) == DType::F32)
}

fn fixed(task: Task, dtype: DType) -> Option<Quantization> {
    let zero = match task.input(2) {
        Some(zero) => zero
            .constant()
            .filter(|zero| zero.len() == 1 && zero.dtype() == dtype && is_levels(dtype))?
            .to_i64s()
            .ok()?[0],
        None => 0,
    };
    is_levels(dtype).then_some(Quantization {
        scale: task.input(1)?.scalar()?,
        zero: zero as i32,
        signed: dtype == DType::I8,
    })
}
