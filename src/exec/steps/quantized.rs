//! Eight-bit quantization. Levels less their zero points are small whole numbers, which the `f32` product
//! multiplies exactly, so a quantized model runs at the speed of a float one, and not faster.

use super::elementwise::{Plain, combine, convert, pair};
use super::epilogue::EpilogueMatcher;
use super::product::Product;
use super::*;
use crate::tensor::Tensor;
use graphwright_kernels::{Activation, Arithmetic, quantize_to_range};

pub(super) const RULES: Rules = &[
    ("DynamicQuantizeLinear", dynamic_quantize),
    ("MatMulInteger", integer_product),
    ("com.microsoft.MatMulIntegerToFloat", integer_to_float),
    ("com.microsoft.DynamicQuantizeMatMul", dynamic_product),
];

/// This many products of two differences of levels add up to less than 2^24, so their sum is exact in `f32`.
const EXACT_DEPTH: usize = 256;

/// Levels and their zero point.
struct Quantized {
    levels: Operand,
    zero: Option<Operand>,
}

impl Quantized {
    /// A left factor with one zero point, as a single matrix.
    fn left<'a>(lowering: &mut Lowering<'a>, levels: Value<'a>, zero: Option<Value<'a>>) -> Option<Quantized> {
        let levels = lowering.reshaped(levels, &matrix_shape(levels)?)?;
        let zero = if let Some(zero) = zero { Some(lowering.reshaped(zero, &[])?) } else { None };
        Some(Quantized { levels, zero })
    }

    /// A right factor that is one matrix, with one zero point or one for each column.
    fn right<'a>(lowering: &mut Lowering<'a>, levels: Value<'a>, zero: Option<Value<'a>>) -> Option<Quantized> {
        let is_simple = levels.rank() == 2 && zero.is_none_or(|zero| zero.rank() <= 1);
        is_simple.then(|| Quantized { levels: lowering.dense(levels), zero: zero.map(|zero| lowering.dense(zero)) })
    }

    /// The levels less the zero point, in `f32`.
    fn centred(&self, lowering: &mut Lowering) -> Option<Operand> {
        match self.levels.dtype {
            DType::U8 => self.centred_as::<u8>(lowering),
            DType::I8 => self.centred_as::<i8>(lowering),
            _ => None,
        }
    }

    fn centred_as<T: Plain + Into<f32>>(&self, lowering: &mut Lowering) -> Option<Operand> {
        let levels = &self.levels;
        let no_zero = || Tensor::from_f64s(levels.dtype, &[], &[0.0]).ok().map(Operand::constant);
        let zero = self.zero.clone().or_else(no_zero).filter(|zero| zero.dtype == levels.dtype)?;
        let spread = zero.broadcast(&levels.shape)?;
        let difference = |x: T, zero: T| x.into() - zero.into();
        if let Some((weights, zeros)) = levels.whole_constant().zip(zero.whole_constant()) {
            let variant: Vec<_> = zeros.bytes().iter().map(|&byte| byte.into()).collect();
            let [values, zeros] = [weights, zeros].map(|tensor| bytemuck::cast_slice::<u8, T>(tensor.bytes()));
            let centre =
                || Some(values.iter().zip(zeros.iter().cycle()).map(|(&x, &zero)| difference(x, zero)).collect());
            return Some(lowering.float_form(weights, &variant, centre)?.view(levels.layout.clone()));
        }
        let y = lowering.allocate_floats(&levels.shape);
        pair(lowering, &y, [levels, &spread], difference);
        Some(y)
    }
}

/// All axes but the last as rows.
fn matrix_shape(x: Value) -> Option<[usize; 2]> {
    x.shape().last().map(|&depth| [x.len() / depth, depth])
}

fn dynamic_quantize<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let x = lowering.dense(task.input(0)?.float()?);
    for (position, operand) in quantize(lowering, &x).into_iter().enumerate() {
        task.output(position).into_iter().for_each(|output| lowering.define(output, operand.clone()));
    }
    Some(())
}

/// The levels, the scale and the zero point that cover a dense operand's range, and zero.
fn quantize(lowering: &mut Lowering, x: &Operand) -> [Operand; 3] {
    let layouts = [(DType::U8, &x.shape[..]), (DType::F32, &[]), (DType::U8, &[])];
    let results = layouts.map(|(dtype, shape)| lowering.allocate(dtype, Layout::dense(shape)));
    let mut step = Step::new("quantize");
    let (x, [levels_at, scale_at, zero_at]) = (step.read(x), results.each_ref().map(|result| step.write(result)));
    lowering.emit(step, move |io| {
        (io.write(scale_at)[0], io.write(zero_at)[0]) = quantize_to_range(io.read_all(&x), io.write(levels_at));
        Ok(())
    });
    results
}

fn integer_product<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let a = Quantized::left(lowering, task.input(0)?, task.input(2))?.centred(lowering)?;
    let b = Quantized::right(lowering, task.input(1)?, task.input(3))?.centred(lowering)?;
    require!(a.shape[1] == b.shape[0]);
    let (depth, layout) = (a.shape[1], Layout::dense(&[a.shape[0], b.shape[1]]));
    let mut total: Option<Operand> = None;
    for start in (0..depth).step_by(EXACT_DEPTH) {
        let len = EXACT_DEPTH.min(depth - start);
        let [part, sum] = [DType::F32, DType::I32].map(|dtype| lowering.allocate(dtype, layout.clone()));
        Product::new(a.sliced(1, start, len, 1), b.sliced(0, start, len, 1)).emit(lowering, &part);
        match total.replace(sum.clone()) {
            Some(before) => pair(lowering, &sum, [&before, &part], |before: i32, x: f32| before.wrapping_add(x as i32)),
            None => convert(lowering, &sum, &part, |x: f32| x as i32),
        }
    }
    let (total, y) = (total?, task.output(0)?);
    lowering.define(y, total.reshaped(y.shape())?);
    Some(())
}

fn integer_to_float<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let a = Quantized::left(lowering, task.input(0)?, task.input(4))?;
    let a_scale = lowering.reshaped(task.input(2)?.float()?, &[])?;
    scaled_product(task, lowering, (a, a_scale), [3, 5, 6])
}

fn dynamic_product<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let x = task.input(0)?.float()?;
    let rows = lowering.dense(x);
    let [levels, a_scale, zero] = quantize(lowering, &rows.reshaped(&matrix_shape(x)?)?);
    scaled_product(task, lowering, (Quantized { levels, zero: Some(zero) }, a_scale), [2, 3, 4])
}

/// The right factor is input 1, and the positions are those of its scale, its zero point and the bias.
fn scaled_product<'a>(
    task: Task<'a>,
    lowering: &mut Lowering<'a>,
    (a, a_scale): (Quantized, Operand),
    [scale, zero, bias]: [usize; 3],
) -> Option<()> {
    let a = a.centred(lowering)?;
    let b = Quantized::right(lowering, task.input(1)?, task.input(zero))?.centred(lowering)?;
    require!(a.shape[1] == b.shape[0]);
    let mut matcher = EpilogueMatcher::new(task.output(0)?.float()?);
    let (shape, columns) = (matcher.value.shape(), [b.shape[1]]);
    let a_scale = a_scale.broadcast(&columns)?;
    let b_scale = lowering.operand(task.input(scale)?.float()?).broadcast(&columns)?;
    let scales = lowering.allocate_floats(&columns);
    let mut after_product = vec![(Arithmetic::Mul, scales.broadcast(shape)?)];
    if let Some(bias) = task.input(bias) {
        after_product.push((Arithmetic::Add, lowering.operand(bias.float()?).broadcast(shape)?));
    }

    combine(lowering, &scales, [&a_scale, &b_scale], (Arithmetic::Mul, Activation::Identity));
    let mut y = lowering.allocate_floats(shape);
    Product::new(a, b).emit(lowering, &y);
    for (index, (op, operand)) in after_product.iter().enumerate() {
        let is_last = index + 1 == after_product.len();
        let activation = if is_last { matcher.activation(lowering) } else { Activation::Identity };
        let next = lowering.allocate_floats(shape);
        combine(lowering, &next, [&y, operand], (*op, activation));
        y = next;
    }
    lowering.define(matcher.value, y);
    Some(())
}
