//! Finding the node that keeps a decomposed activation or normalization from matching.
//!
//! Each function here looks at a root at which a rule has found nothing. It gives `None` unless the nodes around that
//! root resemble the rule's function.

use super::polynomial::{Polynomial, is_arithmetic};
use super::statistics::Statistics;
use crate::ops::Class;
use crate::passes::near_miss::{downstream, stopped, upstream};
use crate::rewrite::{Answer, Miss, Node, OVERRIDABLE, Value};

/// How many values back a part of a function may lie from where it belongs.
const NEARBY: usize = 4;

/// Gives a rule that has found nothing a reason, if there is one.
pub fn or_obstacle(answer: Answer, obstacle: impl FnOnce() -> Option<Miss>) -> Answer {
    answer.map_err(|miss| if miss == Miss::NoMatch { obstacle().unwrap_or(miss) } else { miss })
}

/// For `x` times a gate of `x`. The gate's operand may have terms with these powers of `x`.
pub fn in_gated(gate: Node, powers: [&[i32]; 2], formula: &str) -> Option<Miss> {
    let (x, product) = gating(gate, is_step)?;
    let operand = gate.optional(0)?;
    let at_gate = || {
        let polynomial = Polynomial::over(operand, &[x])?;
        let fits = polynomial.coefficients(powers).is_some();
        let is_shared = |node: &&Node| node.outputs().any(|value| value.sole_reader().is_none());
        match polynomial.nodes.iter().find(is_shared) {
            Some(&shared) if fits => Some(stopped(shared, format_args!("no reader but {gate}"))),
            _ => (!fits).then(|| stopped(gate, format_args!("the operand that it has in {formula}, for x = {x}"))),
        }
    };
    in_arithmetic(operand, &[x]).or_else(at_gate).or_else(|| after_gate(gate, x, product, formula))
}

pub fn in_mish(tanh: Node) -> Option<Miss> {
    let is_elementwise = |node: Node| node.call().is_ok_and(|call| call.is_elementwise());
    let operand = tanh.optional(0)?;
    let mut before = upstream(operand, is_elementwise).into_iter().take(NEARBY).filter_map(Value::producer);
    before.find(|node| node.is("Softplus") || node.is("Log"))?;
    let ((x, product), inner) = (gating(tanh, is_elementwise)?, operand.producer()?);
    if inner.is("Softplus") && inner.optional(0) == Some(x) {
        return after_gate(tanh, x, product, "x·Tanh(Softplus(x))");
    }
    Some(stopped(inner, format_args!("a Softplus of {x}")))
}

pub fn in_sigmoid(exp: Node) -> Option<Miss> {
    let add = exp.output_at(0)?.readers().find(|node| node.is("Add") && node.inputs().any(Value::is_stored))?;
    let sum = add.output_at(0)?;
    let division = divided_by(sum)?;
    let is_negated = exp.optional(0)?.producer().is_some_and(|node| node.is("Neg"));
    in_arithmetic(sum, &[exp.output_at(0)?])
        .or_else(|| Some(stopped(if is_negated { division } else { exp }, "1 / (1 + Exp(-x))")))
}

pub fn in_leaky_relu(max: Node) -> Option<Miss> {
    let [a, b] = max.operands().ok()?;
    let is_multiple =
        |&(x, scaled): &(Value, Value)| scaled.made_by("Mul").is_ok_and(|mul| mul.inputs().any(|y| y == x));
    let (x, scaled) = [(a, b), (b, a)].into_iter().find(is_multiple)?;
    in_arithmetic(scaled, &[x])
}

/// For the Exp of a value's negative part, which a Where or a sum then joins with its positive part.
pub fn in_elu(exp: Node) -> Option<Miss> {
    let (operand, power) = (exp.optional(0)?, exp.output_at(0)?);
    let lowers = |node: Node| (node.is("Sub") || node.is("Add")) && node.inputs().any(Value::is_stored);
    let below = downstream(power, is_arithmetic);
    below.iter().take(NEARBY).filter_map(|value| value.producer()).find(|&node| lowers(node))?;
    let sources = upstream(operand, |node| is_step(node) || node.is("Where"));
    let is_source = |value: &Value| sources.iter().take(NEARBY).any(|source| source == value);
    let is_positive_part = |node: Node| ["Relu", "Max", "Clip"].iter().any(|name| node.is(name));
    let joins = |node: &Node| match node.op().op_type.as_str() {
        "Where" => node.inputs().skip(1).any(|other| is_source(&other)),
        "Add" => node
            .inputs()
            .filter_map(Value::producer)
            .any(|part| is_positive_part(part) && part.inputs().any(|x| is_source(&x))),
        _ => false,
    };
    let join = downstream(power, is_step).into_iter().take(2 * NEARBY).filter_map(Value::sole_reader).find(joins)?;
    let odd = if join.is("Where") && join.inputs().all(|x| x != operand) { exp } else { join };
    Some(stopped(odd, "Where(x > 0, x, a·(Exp(x) - 1))"))
}

pub fn in_softplus(log: Node) -> Option<Miss> {
    let sum = log.optional(0)?;
    let nearby = || upstream(sum, is_step).into_iter().take(NEARBY).filter_map(Value::producer);
    nearby().find(|node| node.is("Add") && node.inputs().any(Value::is_stored))?;
    let exp = nearby().find(|node| node.is("Exp"))?;
    in_arithmetic(sum, &[exp.output_at(0)?]).or_else(|| Some(stopped(log, "Log(1 + Exp(x))")))
}

pub fn in_softsign(abs: Node) -> Option<Miss> {
    let (x, magnitude) = (abs.optional(0)?, abs.output_at(0)?);
    let add = magnitude.readers().find(|node| node.is("Add") && node.inputs().any(Value::is_stored))?;
    let (.., division) = meeting(x, magnitude, is_step).filter(|(.., division)| division.is("Div"))?;
    let is_sum_wrong = Polynomial::over(add.output_at(0)?, &[magnitude]).and_then(|sum| sum.coefficients([&[], &[1]]))
        != Some([1.0; 2]);
    Some(stopped(if is_sum_wrong { add } else { division }, "x / (1 + Abs(x))"))
}

pub fn in_softmax(sum: Node) -> Option<Miss> {
    let (terms, total) = (sum.optional(0)?, sum.output_at(0)?);
    let exp = upstream(terms, is_step).into_iter().take(NEARBY).find_map(|value| value.made_by("Exp").ok())?;
    downstream(total, is_step).into_iter().take(NEARBY).find_map(divided_by)?;
    if exp.output_at(0) != Some(terms) {
        return Some(stopped(terms.producer()?, format_args!("{exp} to be summed as it is")));
    }
    Some(stopped(total.readers().next()?, format_args!("{terms} to be divided by its sum as it is")))
}

/// For a layer normalization if `centered`, and otherwise for an RMS normalization.
pub fn in_normalization(root: Node, centered: bool) -> Option<Miss> {
    let (operand, deviation) = (root.optional(0)?, root.output_at(0)?);
    (root.is("Sqrt") || root.optional(1)?.scalar()?.abs() == 0.5).then_some(())?;
    let mut reductions = upstream(operand, is_step).into_iter().filter_map(Value::producer);
    let (variance, base) = reductions.find_map(|node| Some((node, summed_square(node)?)))?;
    let (_, dividend, division) = meeting(base, deviation, is_step)?;
    // The variance may also be the mean of the squares, less the square of the mean.
    let under_root = || upstream(operand, is_step).into_iter().find_map(centering);
    let centering = centering(base).or_else(|| centering(dividend)).or_else(under_root);
    (centering.is_some() == centered).then_some(())?;

    let after_variance = in_arithmetic(operand, &[variance.output_at(0)?]);
    if let Some(miss) = after_variance.or_else(|| in_arithmetic(variance.optional(0)?, &[base])) {
        return Some(miss);
    }
    if variance.is("GlobalAveragePool") {
        return Some(stopped(variance, "a ReduceMean over the last axes; an instance normalization is not fused"));
    }
    if Statistics::of(root, false).is_err() {
        return Some(stopped(
            variance,
            "the mean of the squares under the root, not their sum or an unbiased variance",
        ));
    }
    if let Some(sub) = centering.filter(|_| Statistics::of(root, true).is_err()) {
        return Some(stopped(sub, format_args!("a tensor minus its ReduceMean over the axes of {variance}")));
    }
    let stays_plain = |reader: &Node| ["Div", "Mul", "Reciprocal"].iter().any(|name| reader.is(name));
    Some(match deviation.readers().find(|reader| !stays_plain(reader)) {
        Some(reader) => stopped(reader, "a division by the root itself, with any epsilon under the root"),
        None => stopped(division, format_args!("{base} divided by the root, in its own shape and type")),
    })
}

/// For a tensor that is divided by its Euclidean norm.
pub fn in_euclidean(norm: Node) -> Option<Miss> {
    meeting(norm.optional(0)?, norm.output_at(0)?, is_step).filter(|(.., division)| division.is("Div"))?;
    Some(stopped(norm, "a Sqrt of the mean of the squares, with any epsilon under the root"))
}

/// Whether a model may have this node inside a function, and still mean that function.
fn is_step(node: Node) -> bool {
    is_arithmetic(node)
        || node.class() == Class::Reshaping
        || ["Cast", "Expand", "Clip", "Max", "Min", "Sum"].iter().any(|name| node.is(name))
}

/// The first node that keeps `value` from being a polynomial in the variables.
fn in_arithmetic<'a>(value: Value<'a>, variables: &[Value<'a>]) -> Option<Miss> {
    let is_odd = |value: &Value<'a>| Polynomial::over(*value, variables).is_none();
    let mut node = Some(value).filter(is_odd)?.producer()?;
    // Each round goes back to a value that a bounded search finds a variable from.
    loop {
        let Some(odd) = node.inputs().find(is_odd).filter(|_| is_arithmetic(node)) else {
            return Some(stopped(node, "a sum, a product or a small power"));
        };
        if odd.is_overridable() {
            return Some(stopped(node, format_args!("a constant, as with --freeze-initializers; {odd} {OVERRIDABLE}")));
        }
        if !upstream(odd, is_step).iter().any(|source| variables.contains(source)) {
            return Some(stopped(node, format_args!("one constant number in place of {odd}, a {}", odd.fact())));
        }
        node = odd.producer()?;
    }
}

fn after_gate<'a>(gate: Node<'a>, x: Value<'a>, product: Node<'a>, formula: &str) -> Option<Miss> {
    let in_product = in_arithmetic(product.output_at(0)?, &[x, gate.output_at(0)?]);
    in_product.or_else(|| Some(stopped(product, format_args!("{formula}, for x = {x}"))))
}

/// The value that a gate is computed from and then multiplies, and that product.
fn gating(gate: Node, pass: fn(Node) -> bool) -> Option<(Value, Node)> {
    meeting(gate.optional(0)?, gate.output_at(0)?, pass).map(|(x, _, product)| (x, product))
}

/// Finds where `factor` multiplies or divides a value that has a source in common with `relative`. Gives that source,
/// that value and the node.
fn meeting<'a>(
    relative: Value<'a>,
    factor: Value<'a>,
    pass: fn(Node) -> bool,
) -> Option<(Value<'a>, Value<'a>, Node<'a>)> {
    let (sources, factors) = (upstream(relative, pass), downstream(factor, is_step));
    let products = factors.iter().skip(1).take(2 * NEARBY).filter_map(|value| value.producer());
    products.filter(|node| node.is("Mul") || node.is("Div")).find_map(|product| {
        let other = product.inputs().find(|other| !other.is_stored() && !factors.contains(other))?;
        let source = upstream(other, is_step).into_iter().take(NEARBY).find(|source| sources.contains(source))?;
        Some((source, other, product))
    })
}

fn divided_by(divisor: Value) -> Option<Node> {
    divisor.readers().find(|node| node.is("Reciprocal") || (node.is("Div") && node.optional(1) == Some(divisor)))
}

/// The value whose squares a node sums or averages.
fn summed_square(reduction: Node) -> Option<Value> {
    if reduction.is("ReduceSumSquare") {
        return reduction.optional(0);
    }
    let terms = reduction.optional(0).filter(|_| is_sum(reduction))?;
    let squares = |node: &Node| node.is("Pow") || (node.is("Mul") && node.optional(0) == node.optional(1));
    upstream(terms, is_step).into_iter().take(NEARBY).filter_map(Value::producer).find(squares)?.optional(0)
}

/// The Sub that takes a mean off a value.
fn centering(value: Value) -> Option<Node> {
    let nearby = |value| upstream(value, is_step).into_iter().take(NEARBY).filter_map(Value::producer);
    nearby(value).find(|node| node.is("Sub") && node.optional(1).is_some_and(|mean| nearby(mean).any(is_sum)))
}

fn is_sum(node: Node) -> bool {
    ["ReduceMean", "ReduceSum", "GlobalAveragePool"].iter().any(|name| node.is(name))
}
