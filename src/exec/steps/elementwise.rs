//! Operators that work element by element. A result takes the layout of its operands, so channels-last stays so.

use std::num::Wrapping;
use std::ops::{Add, Mul, Sub};

use bytemuck::Pod;

use super::epilogue::EpilogueMatcher;
use super::*;
use crate::ops::{activation_of, biased_activation_of};
use graphwright_kernels::{Activation, Arithmetic, Walk};

pub(super) const RULES: Rules = &[
    ("Add", |task, lowering| arithmetic(task, lowering, Arithmetic::Add)),
    ("Sum", |task, lowering| arithmetic(task, lowering, Arithmetic::Add)),
    ("Sub", |task, lowering| arithmetic(task, lowering, Arithmetic::Sub)),
    ("Mul", |task, lowering| arithmetic(task, lowering, Arithmetic::Mul)),
    ("Div", |task, lowering| arithmetic(task, lowering, Arithmetic::Div)),
    ("Sum", long_sum),
    ("*", |task, lowering| integers::<i64>(task, lowering, DType::I64)),
    ("*", |task, lowering| integers::<i32>(task, lowering, DType::I32)),
    ("And", |task, lowering| zip(task, lowering, DType::Bool, |a: u8, b| u8::from(a != 0 && b != 0))),
    ("Or", |task, lowering| zip(task, lowering, DType::Bool, |a: u8, b| u8::from(a != 0 || b != 0))),
    ("Not", |task, lowering| map(task, lowering, DType::Bool, |x: u8| u8::from(x == 0))),
    ("Cast", cast),
    ("Where", choose),
    ("*", biased_activation),
    ("*", activation),
];

fn biased_activation<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    biased_activation_of(&task.call())?;
    arithmetic(task, lowering, Arithmetic::Add)
}

fn activation<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (function, y) = (activation_of(&task.call())?, task.output(0)?.float()?);
    let (x, layout) = without_gaps(lowering, task.input(0)?);
    let mut step = Step::new("activation").flops(y.len());
    let (x, y) = (step.read(&x), step.write(&lowering.output_in(y, layout)));
    lowering.emit(step, move |io| {
        let (x, y) = (io.read::<f32>(&x), io.write::<f32>(y));
        in_parallel(io.workspace, y, 1, 1, |start, y, workspace| {
            function.apply(&x[start..][..y.len()], y, workspace.isa())
        });
        Ok(())
    });
    Some(())
}

/// A value with its axes stored in whatever order they are, and that layout for a result.
pub(super) fn without_gaps<'a>(lowering: &mut Lowering<'a>, value: Value<'a>) -> (Operand, Layout) {
    let layout = layout_like(value.shape(), &[lowering.operand(value)]);
    (lowering.arranged(value, layout.clone()), layout)
}

/// The order of axes of the first operand that has an element of its own for each of the result's.
pub(super) fn layout_like(shape: &[usize], operands: &[Operand]) -> Layout {
    let model = operands.iter().find(|operand| *operand.shape == *shape && !operand.repeats());
    model.map_or_else(|| Layout::dense(shape), |model| Layout::ordered(shape, &model.order()))
}

/// The first `N` inputs, broadcast to the output's shape, and a layout for the output.
fn broadcast<'a, const N: usize>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<([Operand; N], Layout)> {
    // Before opset 7, operators broadcast by other rules.
    let is_legacy = task.node().op.attributes.get("broadcast").is_some();
    require!(N == 1 || (task.inputs().count() == N && !is_legacy));
    let shape = task.only_output()?.shape();
    let operands: Vec<_> = task.inputs().take(N).map(|input| lowering.operand(input)).collect();
    let layout = layout_like(shape, &operands);
    let views =
        task.inputs().zip(operands).map(|(input, operand)| fit_to(lowering, input, operand, &layout).broadcast(shape));
    Some((views.collect::<Option<Vec<_>>>()?.try_into().ok()?, layout))
}

/// A value's operand, or a copy in the result's layout: a transpose and a contiguous pass are faster than a strided one.
pub(super) fn fit_to<'a>(lowering: &mut Lowering<'a>, value: Value<'a>, operand: Operand, layout: &Layout) -> Operand {
    let innermost = layout.order().into_iter().rfind(|&axis| layout.shape[axis] > 1);
    let is_strided = operand.shape == layout.shape && innermost.is_some_and(|axis| operand.strides[axis] > 1);
    if is_strided { lowering.arranged(value, layout.clone()) } else { operand }
}

/// Whether `arithmetic` or `activation` takes a task of floats that is a single operation.
pub(super) fn has_own_kernel(task: Task) -> bool {
    let is_arithmetic =
        ["Add", "Sum", "Sub", "Mul", "Div"].iter().any(|name| task.is(name)) && task.inputs().count() == 2;
    is_arithmetic || activation_of(&task.call()).or_else(|| biased_activation_of(&task.call())).is_some()
}

fn arithmetic<'a>(task: Task<'a>, lowering: &mut Lowering<'a>, op: Arithmetic) -> Option<()> {
    require!(task.inputs().all(|input| input.float().is_some()));
    let mut matcher = EpilogueMatcher::new(task.output(0)?);
    let ([a, b], layout) = broadcast(task, lowering)?;
    let activation = biased_activation_of(&task.call()).unwrap_or_else(|| matcher.activation(lowering));
    let y = lowering.output_in(matcher.value, layout);
    combine(lowering, &y, [&a, &b], (op, activation));
    Some(())
}

/// Emits `a + b` into new, dense memory, if `b` broadcasts to `a`.
pub(super) fn add(lowering: &mut Lowering, a: &Operand, b: &Operand) -> Option<Operand> {
    let (b, sum) = (b.broadcast(&a.shape)?, lowering.allocate_floats(&a.shape));
    combine(lowering, &sum, [a, &b], (Arithmetic::Add, Activation::Identity));
    Some(sum)
}

/// Emits `y = activation(a op b)`, for `f32` operands of one shape.
pub(super) fn combine(lowering: &mut Lowering, y: &Operand, [a, b]: [&Operand; 2], function: (Arithmetic, Activation)) {
    let walk = Walk::new(&y.shape, [&y.strides, &a.strides, &b.strides]);
    let mut step = Step::new("arithmetic").flops(y.len());
    let (y, a, b) = (step.write(y), step.read(a), step.read(b));
    lowering.emit(step, move |io| {
        walk.arithmetic(io.write(y), [io.read(&a), io.read(&b)], function, io.workspace);
        Ok(())
    });
}

/// The Rust types that steps read and write elements as; `bool` goes as `u8`.
pub(super) trait Plain: Pod + Send + Sync {}

impl<T: Pod + Send + Sync> Plain for T {}

/// Applies a function to the first input, if that has this type.
fn map<'a, A: Plain, T: Plain>(
    task: Task<'a>,
    lowering: &mut Lowering<'a>,
    dtype: DType,
    function: impl Fn(A) -> T + Send + Sync + 'static,
) -> Option<()> {
    require!(task.input(0)?.dtype() == dtype);
    let ([x], layout) = broadcast(task, lowering)?;
    let y = lowering.output_in(task.output(0)?, layout);
    convert(lowering, &y, &x, function);
    Some(())
}

/// Emits `y = function(x)`, for operands of one shape.
pub(super) fn convert<A: Plain, T: Plain>(
    lowering: &mut Lowering,
    y: &Operand,
    x: &Operand,
    function: impl Fn(A) -> T + Send + Sync + 'static,
) {
    let walk = Walk::new(&y.shape, [&y.strides, &x.strides]);
    let mut step = Step::new("map");
    let (y, x) = (step.write(y), step.read(x));
    lowering.emit(step, move |io| {
        walk.map(io.write(y), io.read(&x), io.workspace, &function);
        Ok(())
    });
}

/// Applies a function to both inputs, if they have this type.
fn zip<'a, A: Plain, T: Plain>(
    task: Task<'a>,
    lowering: &mut Lowering<'a>,
    dtype: DType,
    function: impl Fn(A, A) -> T + Send + Sync + 'static,
) -> Option<()> {
    require!(task.inputs().all(|input| input.dtype() == dtype));
    let ([a, b], layout) = broadcast(task, lowering)?;
    let y = lowering.output_in(task.output(0)?, layout);
    pair(lowering, &y, [&a, &b], function);
    Some(())
}

/// Emits `y = function(a, b)`, for operands of one shape.
pub(super) fn pair<A: Plain, B: Plain, T: Plain>(
    lowering: &mut Lowering,
    y: &Operand,
    [a, b]: [&Operand; 2],
    function: impl Fn(A, B) -> T + Send + Sync + 'static,
) {
    let walk = Walk::new(&y.shape, [&y.strides, &a.strides, &b.strides]);
    let mut step = Step::new("map");
    let (y, a, b) = (step.write(y), step.read(a), step.read(b));
    lowering.emit(step, move |io| {
        walk.zip(io.write(y), io.read(&a), io.read(&b), io.workspace, &function);
        Ok(())
    });
}

/// Arithmetic and comparisons on inputs of this type.
fn integers<'a, T: Plain + Ord>(task: Task<'a>, lowering: &mut Lowering<'a>, dtype: DType) -> Option<()>
where
    Wrapping<T>: Add<Output = Wrapping<T>> + Sub<Output = Wrapping<T>> + Mul<Output = Wrapping<T>>,
{
    require!(task.input(0)?.dtype() == dtype && task.node().op.domain().is_empty());
    match task.node().op.op_type.as_str() {
        "Add" => zip(task, lowering, dtype, |a: T, b| (Wrapping(a) + Wrapping(b)).0),
        "Sub" => zip(task, lowering, dtype, |a: T, b| (Wrapping(a) - Wrapping(b)).0),
        "Mul" => zip(task, lowering, dtype, |a: T, b| (Wrapping(a) * Wrapping(b)).0),
        "Equal" => zip(task, lowering, dtype, |a: T, b| u8::from(a == b)),
        name @ ("Less" | "GreaterOrEqual") => {
            let negates = name != "Less";
            zip(task, lowering, dtype, move |a: T, b| u8::from((a < b) != negates))
        }
        name @ ("Greater" | "LessOrEqual") => {
            let negates = name != "Greater";
            zip(task, lowering, dtype, move |a: T, b| u8::from((a > b) != negates))
        }
        _ => None,
    }
}

/// A Sum of more operands than a formula takes.
fn long_sum<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    require!(task.inputs().all(|input| input.float().is_some()));
    let y = task.output(0)?;
    let mut sum = lowering.operand(task.input(0)?).broadcast(y.shape())?;
    for addend in task.inputs().skip(1) {
        let addend = lowering.operand(addend);
        sum = add(lowering, &sum, &addend)?;
    }
    lowering.define(y, sum);
    Some(())
}

/// A float beyond the range of an integer type saturates, and NaN becomes 0. ONNX leaves both open.
fn cast<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    use DType::{Bool, F16, F32, F64, I32, I64};
    match (task.input(0)?.dtype(), task.output(0)?.dtype()) {
        (I64, F32) => map(task, lowering, I64, |x: i64| x as f32),
        (I64, I32) => map(task, lowering, I64, |x: i64| x as i32),
        (I64, Bool) => map(task, lowering, I64, |x: i64| u8::from(x != 0)),
        (I32, F32) => map(task, lowering, I32, |x: i32| x as f32),
        (I32, I64) => map(task, lowering, I32, |x: i32| i64::from(x)),
        (Bool, I64) => map(task, lowering, Bool, |x: u8| i64::from(x != 0)),
        (F32, I64) => map(task, lowering, F32, |x: f32| x as i64),
        (F32, I32) => map(task, lowering, F32, |x: f32| x as i32),
        (F64, I64) => map(task, lowering, F64, |x: f64| x as i64),
        (F64, I32) => map(task, lowering, F64, |x: f64| x as i32),
        (F32, F16) | (F16, F32) => {
            let x = lowering.operand(task.input(0)?);
            let y = change_width(lowering, &x);
            lowering.define(task.output(0)?, y);
            Some(())
        }
        _ => None,
    }
}

fn choose<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    fn choose_as<'a, T: Plain>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
        let ([condition, a, b], layout) = broadcast(task, lowering)?;
        require!(condition.dtype == DType::Bool && a.dtype == b.dtype);
        let walk = Walk::new(&layout.shape, [&layout.strides, &condition.strides, &a.strides, &b.strides]);
        let mut step = Step::new("map");
        let y = step.write(&lowering.output_in(task.output(0)?, layout));
        let (condition, a, b) = (step.read(&condition), step.read(&a), step.read(&b));
        lowering.emit(step, move |io| {
            let pick = |condition: u8, a: T, b: T| if condition != 0 { a } else { b };
            walk.zip3(io.write(y), io.read(&condition), io.read(&a), io.read(&b), io.workspace, pick);
            Ok(())
        });
        Some(())
    }
    match task.output(0)?.dtype().size()? {
        1 => choose_as::<u8>(task, lowering),
        2 => choose_as::<u16>(task, lowering),
        4 => choose_as::<u32>(task, lowering),
        8 => choose_as::<[u8; 8]>(task, lowering),
        _ => None,
    }
}
