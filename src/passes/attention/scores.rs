//! Reading attention's scores: a product of queries and keys, then scales and masks.

use super::product::{Factor, Product, follows_product, is_product};
use super::uniform::uniform;
use crate::ops::Class;
use crate::passes::near_miss::{stop_unless, stopped};
use crate::passes::scaling::scaling;
use crate::rewrite::{Match, Miss, Node, Value, matching};
use crate::tensor::DType;

/// How many nodes may stand between the product and the Softmax.
const MAX_STEPS: usize = 10;

/// Adding a number this low leaves it as it is in float, for any score below 10²².
const ABSORBING: f64 = -1e30;

/// One step of masking. A relative position bias is a mask like any other.
#[derive(Clone, Copy)]
pub enum Mask<'a> {
    Added(Value<'a>),
    Subtracted(Value<'a>),
    /// The scores are replaced by `fill` wherever `condition` equals `hides`.
    Filled {
        condition: Value<'a>,
        hides: bool,
        fill: f64,
    },
    /// The masks so far are multiplied by this number, along with the scores.
    Scaled(f64),
}

pub struct Scores<'a> {
    pub product: Node<'a>,
    pub query: Factor<'a>,
    /// With one key in each row, like the query.
    pub key: Factor<'a>,
    pub scale: f64,
    /// The masks in the order in which they apply, each with its node and the scores that it applies to.
    pub masks: Vec<(Mask<'a>, Node<'a>, Value<'a>)>,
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
    pub fn before(softmax: Node<'a>) -> Match<Scores<'a>> {
        Scores::within(softmax.input(0)?, softmax, MAX_STEPS)
    }

    fn within(value: Value<'a>, reader: Node<'a>, steps: usize) -> Match<Scores<'a>> {
        let node = value.producer().filter(|_| steps > 0);
        let node = node.ok_or_else(|| stopped(reader, "the product of the queries and the keys"))?;
        let earlier = |value| Scores::within(value, node, steps - 1);
        let masked = |before, mask: Mask<'a>| {
            matching!(follows_product(before));
            let mut scores = earlier(before)?;
            if !(mask.does_nothing() && value.has_shape_of(before)) {
                scores.masks.push((mask, node, before));
            }
            Ok(scores)
        };
        let scores = if let Some(source) = unchanged_from(value) {
            earlier(source)
        } else if let Some((source, factor)) = scaling(node) {
            earlier(source).map(|scores| scores.scaled(factor, node, source))
        } else if node.is("Add") {
            node.either(|before, mask| masked(before, Mask::Added(mask)))
        } else if node.is("Sub") {
            masked(node.input(0)?, Mask::Subtracted(node.input(1)?))
        } else if node.is("Where") {
            filled(node).and_then(|(before, mask)| masked(before, mask))
        } else if is_product(node) {
            Scores::product(node)
        } else {
            Err(Miss::NoMatch)
        };
        let mut scores = scores.map_err(|miss| miss.or(unexpected(node, value)))?;
        scores.nodes.push(node);
        Ok(scores)
    }

    fn product(node: Node<'a>) -> Match<Scores<'a>> {
        let Product { factors: [query, key], scale, order, .. } = Product::of(node)?;
        stop_unless!(order.is_sorted(), node, "scores with the queries and the keys as their last two axes");
        Ok(Scores { product: node, query, key: key.transposed(), scale, masks: Vec::new(), nodes: Vec::new() })
    }

    fn scaled(mut self, factor: f64, node: Node<'a>, before: Value<'a>) -> Scores<'a> {
        self.scale *= factor;
        if !self.masks.is_empty() {
            self.masks.push((Mask::Scaled(factor), node, before));
        }
        self
    }
}

impl Mask<'_> {
    fn does_nothing(self) -> bool {
        match self {
            Mask::Added(mask) | Mask::Subtracted(mask) => uniform(mask) == Some(0.0),
            Mask::Filled { condition, hides, .. } => uniform(condition) == Some(f64::from(!hides)),
            Mask::Scaled(_) => false,
        }
    }
}

/// The scores that a Where reads, and what it does to them.
fn filled(choice: Node) -> Match<(Value, Mask)> {
    let [condition, then, otherwise] = choice.operands()?;
    let hides = then.scalar().is_some();
    let (fill, before) = if hides { (then, otherwise) } else { (otherwise, then) };
    match fill.scalar() {
        Some(fill) if fill <= ABSORBING => Ok((before, Mask::Filled { condition, hides, fill })),
        Some(fill) => Err(stopped(
            choice,
            format_args!("a fill of {ABSORBING:e} or less; it sets scores to {fill}, which adding a mask cannot do"),
        )),
        None => Err(stopped(choice, "one constant number for the hidden scores")),
    }
}

fn unexpected(node: Node, value: Value) -> Miss {
    match node.optional(0).filter(|_| node.class() == Class::Reshaping) {
        Some(source) => stopped(
            node,
            format_args!("the last two axes to stay as they are, but {} becomes {}", source.fact(), value.fact()),
        ),
        None => stopped(node, "a scale by one constant number, a mask, or the product of the queries and the keys"),
    }
}
