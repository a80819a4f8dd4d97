//! Reading a Where that keeps a value above a threshold, and takes another below it.

use super::decomposition::Decomposition;
use super::polynomial::Polynomial;
use crate::rewrite::{Match, Node, OrMiss, Value, matching};

/// The choice as a function of the value that it keeps, the value that it takes otherwise, and the threshold.
pub fn by_sign(choice: Node) -> Match<(Decomposition, Value, f64)> {
    let [condition, then, otherwise] = choice.operands()?;
    let test = condition.producer().or_miss()?;
    let is_greater = test.is("Greater") || test.is("GreaterOrEqual");
    matching!(is_greater || test.is("Less") || test.is("LessOrEqual"));
    let [left, right] = test.operands()?;
    let (x, threshold) = if right.scalar().is_some() { (left, right) } else { (right, left) };
    let (kept, below) = if is_greater == (x == left) { (then, otherwise) } else { (otherwise, then) };
    matching!(kept == x);
    let number = Polynomial::over(threshold, &[]).or_miss()?;
    Ok((Decomposition::new(x, choice.output()?, [choice, test]).with(&number), below, threshold.scalar().or_miss()?))
}
