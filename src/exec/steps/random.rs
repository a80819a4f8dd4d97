//! Operators that draw random numbers. The evaluator leaves them out, so that nothing can fold them.

use std::sync::PoisonError;

use rand::Rng;
use rand_pcg::Pcg64;

use super::*;
use crate::ir::Operator;
use crate::tensor::{Element, with_element};

pub(super) const RULES: Rules = &[
    ("RandomNormal", normal),
    ("RandomNormalLike", normal),
    ("RandomUniform", uniform),
    ("RandomUniformLike", uniform),
];

/// Whether a rule here runs the operator.
pub(in crate::exec) fn draws(op: &Operator) -> bool {
    RULES.iter().any(|(name, _)| op.is(name))
}

fn normal<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let [mean, scale] = parameters(task, ["mean", "scale"])?;
    draw(task, lowering, move |generator| {
        // The Box-Muller transform.
        let radius = (-2.0 * (1.0 - generator.random::<f64>()).ln()).sqrt();
        mean + scale * radius * (std::f64::consts::TAU * generator.random::<f64>()).cos()
    })
}

fn uniform<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let [low, high] = parameters(task, ["low", "high"])?;
    draw(task, lowering, move |generator| low + (high - low) * generator.random::<f64>())
}

fn parameters(task: Task, [first, second]: [&str; 2]) -> Option<[f64; 2]> {
    Some([task.call().float(first).ok()?.into(), task.call().float(second).ok()?.into()])
}

/// A `seed` attribute makes the sequence of runs with one set of input shapes repeatable.
fn draw<'a>(
    task: Task<'a>,
    lowering: &mut Lowering<'a>,
    sample: impl Fn(&mut Pcg64) -> f64 + Send + Sync + 'static,
) -> Option<()> {
    fn store<T: Element>(value: f64, element: &mut [u8]) {
        element.copy_from_slice(bytemuck::bytes_of(&T::from_f64(value)));
    }
    let (y, generator) = (task.output(0)?, crate::ops::generator(&task.call()).ok()?);
    let (store, size): (fn(f64, &mut [u8]), _) =
        with_element!(y.dtype(), T => (store::<T>, size_of::<T>()), _ => return None);
    let mut step = Step::new("random");
    let y = step.write(&lowering.output(y));
    lowering.emit(step, move |io| {
        let mut generator = generator.lock().unwrap_or_else(PoisonError::into_inner);
        io.write(y).chunks_exact_mut(size).for_each(|element| store(sample(&mut generator), element));
        Ok(())
    });
    Some(())
}
