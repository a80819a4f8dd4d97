//! ```text
//! y = Mul(Div(x, a), b)            =>   y = Mul(x, b / a)
//! y = Add(Sub(x, s), t)            =>   y = Add(x, t - s)
//! y = Mul(Add(Mul(x, a), t), b)    =>   y = Add(Mul(x, a * b), t * b)
//! y = Add(Mul(Add(x, s), a), t)    =>   y = Mul(Add(x, s + t / a), a)
//! ```
//!
//! Scales and shifts by constants compose into one of each, as where an image is divided by 255 and then normalized.
//! Each rewrite saves a node, so a chain of any length ends as two.
//!
//! A large first shift stays, since it may be there to cancel an offset of the data, and rounding it together with the
//! next one would lose that one's digits. Extreme factors stay, since only their order may keep the values in range,
//! and so does anything in float16. A factor that may end a decomposed activation stays for runtimes to fuse.

use super::finite_tensor;
use super::step::Step;
use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Rule, matching, require};
use crate::tensor::DType;

pub const PASS: Pass = Pass::rounding(
    "scale-shift-chains",
    "Merges a chain of constant scales and shifts into one of each",
    &[Rule::on(&["Mul", "Div", "Add", "Sub"], merge)],
);

/// Larger constants are masks and position tables, which are not worth reading.
const MAX_ELEMENTS: usize = 1 << 16;

/// The factors that are merged lie between this and its reciprocal.
const MAX_FACTOR: f64 = 1e8;

fn merge(node: Node) -> Answer {
    let steps = chain(node)?;
    let (first, dtype) = (&steps[0], steps[0].tensor.dtype());
    matching!(dtype.is_float() && steps.iter().all(|step| (1..=MAX_ELEMENTS).contains(&step.tensor.len())));
    require!(matches!(dtype, DType::F32 | DType::F64), "{dtype} is too coarse for merged constants");
    if first.scales {
        first.check_stands_alone()?
    } else {
        first.check_small()?
    }

    let numbers = steps.iter().map(Numbers::of).collect::<Match<Vec<_>>>()?;
    let merged = match (&numbers[..], first.scales) {
        ([a, b], true) => vec![("Mul", a.zip(b, |a, b| a * b)?)],
        ([s, t], false) => vec![("Add", s.zip(t, |s, t| s + t)?)],
        ([a, t, b], true) => vec![("Mul", a.zip(b, |a, b| a * b)?), ("Add", t.zip(b, |t, b| t * b)?)],
        ([s, a, t], _) => vec![("Add", s.zip(&t.zip(a, |t, a| t / a)?, |s, t| s + t)?), ("Mul", a.clone())],
        _ => unreachable!("a chain has two or three steps"),
    };
    let (mut patch, mut y) = (node.patch(), first.x.id);
    for (op, Numbers { shape, values }) in merged {
        let constant = patch.constant(finite_tensor(dtype, &shape, &values)?);
        y = patch.node(op, [y, constant]);
    }
    patch.absorb(steps[..steps.len() - 1].iter().map(|step| step.node));
    patch.finish(y)
}

/// The shortest chain that ends at `last` and starts with a step of the same kind, in the order in which it runs.
fn chain(last: Node) -> Match<Vec<Step>> {
    let scales = |node: Node| node.is("Mul") || node.is("Div");
    let earlier = |node: Node<'_>| {
        node.inputs().filter_map(|x| x.producer()).find(|&source| Step::is_like(source)).map(|it| it.id)
    };
    matching!(Step::is_like(last));
    let mut nodes = vec![last.node(earlier(last).or_miss()?), last];
    if scales(nodes[0]) != scales(last) {
        nodes.insert(0, last.node(earlier(nodes[0]).or_miss()?));
        matching!(scales(nodes[0]) == scales(last));
    }
    nodes.into_iter().map(Step::of).collect()
}

/// The elements of a constant, without its leading axes of size 1.
#[derive(Clone)]
struct Numbers {
    shape: Vec<usize>,
    values: Vec<f64>,
}

impl Numbers {
    fn of(step: &Step) -> Match<Numbers> {
        let values = step.numbers()?;
        let is_tame = |factor: &f64| (MAX_FACTOR.recip()..=MAX_FACTOR).contains(&factor.abs());
        require!(!step.scales || values.iter().all(is_tame), "{} holds an extreme factor", step.constant);
        Ok(Numbers { shape: step.tensor.shape().iter().copied().skip_while(|&size| size == 1).collect(), values })
    }

    /// Combines two constants of one shape, or a constant with a single number.
    fn zip(&self, other: &Numbers, combine: fn(f64, f64) -> f64) -> Match<Numbers> {
        let (larger, smaller) = if self.values.len() < other.values.len() { (other, self) } else { (self, other) };
        require!(smaller.shape.is_empty() || smaller.shape == larger.shape, "the constants vary along different axes");
        let pairs = self.values.iter().cycle().zip(other.values.iter().cycle()).take(larger.values.len());
        Ok(Numbers { shape: larger.shape.clone(), values: pairs.map(|(&a, &b)| combine(a, b)).collect() })
    }
}
