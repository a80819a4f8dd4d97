//! Reading the first half of a normalization: the mean, the variance and its root.

use super::decomposition::{Decomposition, affine_source};
use super::polynomial::Polynomial;
use crate::ops::Reduce;
use crate::rewrite::{Match, Miss, Node, OrMiss, Value, matching};
use crate::tensor::DType;

/// A normalization, read as far as the root of its variance.
pub(super) struct Statistics<'a> {
    pub decomposition: Decomposition<'a>,
    pub mean: Option<Value<'a>>,
    /// The power of the root that divides by the deviation: -1, or 1 if the root is an inverse one.
    pub power: i32,
    pub epsilon: f64,
    /// The reduction of the squares.
    pub variance: Node<'a>,
}

impl<'a> Statistics<'a> {
    /// Reads `Sqrt(ReduceMean(d²) + ε)` back from its root. With `centered`, `d` must be `x - ReduceMean(x)`.
    pub fn of(root: Node<'a>, centered: bool) -> Match<Statistics<'a>> {
        let power = match root.optional(1).map(Value::scalar) {
            None | Some(Some(0.5)) => -1,
            Some(Some(-0.5)) => 1,
            _ => return Err(Miss::NoMatch),
        };
        let sources = std::iter::successors(root.optional(0), |value| affine_source(value.producer()?));
        let total = sources.take(4).last().or_miss()?;
        let variance = total.made_by("ReduceMean").or(total.made_by("ReduceSum"))?;
        let padded = Polynomial::over(root.input(0)?, &[total]).or_miss()?;
        let [factor, epsilon] = padded.coefficients([&[1], &[]]).or_miss()?;

        let deviation = variance.input(0)?.producer().or_miss()?.input(0)?;
        let square = Polynomial::over(variance.input(0)?, &[deviation]).or_miss()?;
        matching!(square.coefficients([&[2]]) == Some([1.0]));
        let mut nodes = vec![root, variance];
        let (mut x, mut mean) = (deviation, None);
        if centered {
            let (uncentered, subtracted, steps) = centering(deviation, variance)?;
            (x, mean) = (uncentered, Some(subtracted));
            nodes.extend(steps);
        }
        let mut decomposition = Decomposition::new(x, root.output()?, nodes).with(&padded).with(&square);
        if let Some(exponent) = root.optional(1) {
            decomposition = decomposition.with(&Polynomial::over(exponent, &[]).or_miss()?);
        }
        // A sum is a mean only once it is divided by the count.
        let count = if variance.is("ReduceSum") { reduced_count(variance).or_miss()? } else { 1.0 };
        matching!(decomposition.is_close(factor * count, 1.0));
        Ok(Statistics { decomposition, mean, power, epsilon, variance })
    }
}

/// The source of a Cast from a 16-bit type to float.
pub(super) fn widened_from(value: Value) -> Option<Value> {
    let source = value.made_by("Cast").ok()?.optional(0)?;
    let is_narrow = matches!(source.fact().dtype?, DType::F16 | DType::BF16);
    (is_narrow && value.fact().dtype == Some(DType::F32)).then_some(source)
}

/// Reads `x - ReduceMean(x)`, reduced as the variance is. Gives `x`, the mean, and the nodes on the way.
fn centering<'a>(deviation: Value<'a>, variance: Node) -> Match<(Value<'a>, Value<'a>, Vec<Node<'a>>)> {
    let narrow = widened_from(deviation);
    let sub = narrow.unwrap_or(deviation).made_by("Sub")?;
    let [x, mean] = sub.operands()?;
    let reduction = mean.made_by("ReduceMean")?;
    matching!(reduction.input(0)? == x && Reduce::of(&reduction.call()?)? == Reduce::of(&variance.call()?)?);
    Ok((x, mean, [sub, reduction].into_iter().chain(narrow.and(deviation.producer())).collect()))
}

fn reduced_count(reduction: Node) -> Option<f64> {
    let (axes, shape) = (Reduce::of(&reduction.call().ok()?).ok()?.axes, reduction.optional(0)?.shape().ok()?);
    axes.iter().map(|&axis| Some(shape[axis].as_int()? as f64)).product()
}
