//! Conversions between `float16` and `float`, which let every `f32` kernel serve both.

use super::elementwise::Plain;
use super::*;
use graphwright_kernels::{narrow_to_halves, widen_halves};

/// Converts a `float16` operand to `float`, or the other way. The order of its axes in memory stays.
pub(in crate::exec) fn change_width(lowering: &mut Lowering, x: &Operand) -> Operand {
    match x.dtype {
        DType::F16 => convert(lowering, x, DType::F32, widen_halves),
        _ => convert(lowering, x, DType::F16, narrow_to_halves),
    }
}

fn convert<A: Plain, T: Plain>(
    lowering: &mut Lowering,
    x: &Operand,
    to: DType,
    function: fn(&[A], &mut [T]),
) -> Operand {
    let layout = if x.repeats() { Layout::dense(&x.shape) } else { Layout::ordered(&x.shape, &x.order()) };
    let x = if x.matches(&layout) { x.clone() } else { copy(lowering, x, layout.clone()) };
    let result = lowering.allocate(to, layout);
    let mut step = Step::new("half");
    let (x, y) = (step.read(&x), step.write(&result));
    lowering.emit(step, move |io| {
        let (x, y) = (io.read::<A>(&x), io.write::<T>(y));
        in_parallel(io.workspace, y, 1, 1, |start, y, _| function(&x[start..][..y.len()], y));
        Ok(())
    });
    result
}
