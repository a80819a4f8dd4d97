//! Reading attention's scores: a product of queries and keys, then a scale, then masks.

use crate::ops::{Class, FusedMatMul, MatMulLayout};
use crate::passes::scaling::scaling;
use crate::rewrite::{Match, Node, OrMiss, Value, matching, require};
use crate::tensor::DType;

/// How many nodes may stand between the product and the Softmax.
const MAX_STEPS: usize = 8;

/// Adding a number this low leaves it as it is in float, for any score below 10²².
const ABSORBING: f64 = -1e30;

/// One step of masking.
#[derive(Clone, Copy)]
pub enum Mask<'a> {
    /// This value is added.
    Added(Value<'a>),
    /// The scores are replaced by `fill` wherever `condition` equals `hides`.
    Filled { condition: Value<'a>, hides: bool, fill: Value<'a> },
}

pub struct Scores<'a> {
    pub query: Value<'a>,
    pub key: Value<'a>,
    /// Whether the key has its last two axes swapped, as MatMul needs it.
    pub key_is_transposed: bool,
    pub scale: f64,
    /// The masks in the order in which they apply, each with the scores that it applies to.
    pub masks: Vec<(Mask<'a>, Value<'a>)>,
    pub nodes: Vec<Node<'a>>,
}

/// The operand of a node that changes neither the rows of the scores nor, rounding aside, their values.
pub fn unchanged_from(value: Value) -> Option<Value> {
    let node = value.producer()?;
    let source = node.optional(0)?;
    let (before, after) = (source.fact().shape.as_deref()?, value.fact().shape.as_deref()?);
    let is_single = |value: Value| matches!(value.fact().dtype, Some(DType::F16 | DType::F32));
    let keeps_rows = before.len() >= 2 && after.ends_with(&before[before.len() - 2..]);
    let converts = node.is("Cast") && is_single(source) && is_single(value);
    (converts || (node.class() == Class::Reshaping && keeps_rows)).then_some(source)
}

impl<'a> Scores<'a> {
    pub fn of(value: Value<'a>) -> Match<Scores<'a>> {
        Scores::within(value, MAX_STEPS)
    }

    fn within(value: Value<'a>, steps: usize) -> Match<Scores<'a>> {
        let node = value.producer().or_miss()?;
        let earlier = |value| Scores::within(value, steps.checked_sub(1).or_miss()?);
        let masked = |before, mask| {
            let mut scores = earlier(before)?;
            scores.masks.push((mask, before));
            Ok(scores)
        };
        let mut scores = if let Some(source) = unchanged_from(value) {
            earlier(source)?
        } else if let Some((source, factor)) = scaling(node) {
            let scores = earlier(source)?;
            require!(scores.masks.is_empty(), "{node} scales the mask along with the scores");
            Scores { scale: scores.scale * factor, ..scores }
        } else if node.is("Add") {
            node.either(|before, mask| masked(before, Mask::Added(mask)))?
        } else if node.is("Where") {
            let [condition, then, otherwise] = node.operands()?;
            let hides = then.scalar().is_some();
            let (fill, before) = if hides { (then, otherwise) } else { (otherwise, then) };
            let scores = masked(before, Mask::Filled { condition, hides, fill })?;
            let number = fill.scalar().or_miss()?;
            require!(number <= ABSORBING, "{node} sets scores to {number}, which adding a mask cannot do");
            scores
        } else {
            Scores::product(node)?
        };
        scores.nodes.push(node);
        Ok(scores)
    }

    fn product(node: Node<'a>) -> Match<Scores<'a>> {
        matching!(node.is("MatMul") || node.is("com.microsoft.FusedMatMul"));
        let ([query, key], FusedMatMul { alpha, layouts: [left, right] }) =
            (node.operands()?, FusedMatMul::of(&node.call()?)?);
        matching!(left == MatMulLayout::default() && !right.rows_first);
        let (key_is_transposed, scale) = (!right.transposed, alpha.into());
        Ok(Scores { query, key, key_is_transposed, scale, masks: Vec::new(), nodes: Vec::new() })
    }
}
