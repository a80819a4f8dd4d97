//! ```text
//! y = MatMul(f(MatMul(x, u)), v)   =>   y = Concat(MatMul(f(MatMul(part, u)), v) for part in Split(x))
//! ```
//!
//! A feed-forward block treats each row by itself, so it can take the rows a block at a time. Its wide middle then
//! stays in the cache, where the whole of it would not.
//!
//! The number of rows must be fixed, and `f` may read only constants that are the same for every row.

use crate::ops::Class;
use crate::rewrite::{Answer, Form, Match, Miss, Node, OrMiss, Pass, Rule, Value, decline, matching, require};

pub const PASS: Pass = Pass::rounding(
    "row-blocks",
    "Computes a feed-forward block on a few hundred rows at a time",
    &[Rule::on(&["MatMul"], rewrite)],
)
.offering_alternatives();

/// The rows of a block.
const SIZES: [usize; 2] = [256, 512];

/// A runtime may pack the weights again for each block.
const MOST_BLOCKS: usize = 16;

/// A middle of fewer elements stays in the cache anyway.
const LARGE_MIDDLE: usize = 1 << 19;

fn rewrite(last: Node) -> Answer {
    let (chain, middle) = (chain_before(last)?, last.input(0)?);
    let x = chain[0].input(0)?;
    let [.., rows, width] = middle.shape()? else { return Err(Miss::NoMatch) };
    let rows = rows.as_usize().ok_or_else(|| decline!("the number of rows is not fixed"))?;
    let is_promising = width.as_usize().is_some_and(|width| rows.saturating_mul(width) >= LARGE_MIDDLE);
    let sizes: Vec<usize> =
        SIZES.into_iter().filter(|&size| (2..=MOST_BLOCKS).contains(&rows.div_ceil(size))).collect();
    require!(!sizes.is_empty(), "its {rows} rows make too few blocks, or too many");
    let count = rows.div_ceil(last.choose(&PASS, sizes.into_iter().map(|form| Form { form, is_promising }))?);

    let (mut patch, axis) = (last.patch(), x.rank()? as i64 - 2);
    let sizes: Vec<i64> = (0..count).map(|block| ((rows + block) / count) as i64).collect();
    let mut blocks = patch.absorb(chain.iter().copied()).split(x.id, axis, sizes);
    for block in &mut blocks {
        for &node in chain.iter().chain([&last]) {
            *block = patch.copy_first(node, &[(slot_of_rows(node)?, *block)])?;
        }
    }
    let result = patch.concat(blocks, axis);
    patch.finish(result)
}

/// The first MatMul, and the elementwise nodes between it and the last.
fn chain_before(last: Node<'_>) -> Match<Vec<Node<'_>>> {
    let (mut chain, mut reader) = (Vec::new(), last);
    loop {
        let value = reader.input(slot_of_rows(reader)?)?;
        let node = value.producer().filter(|_| value.sole_reader().is_some()).or_miss()?;
        slot_of_rows(node)?;
        chain.push(node);
        if node.is("MatMul") {
            chain.reverse();
            return Ok(chain);
        }
        reader = node;
    }
}

/// The one operand that has rows, of a node that treats each row by itself.
fn slot_of_rows(node: Node) -> Match<usize> {
    let is_constant_of = |value: Value, rank: usize| value.is_constant() && value.fact().rank() <= Some(rank);
    if node.is("MatMul") {
        let [x, weights] = node.operands()?;
        matching!(x.fact().rank() >= Some(2) && is_constant_of(weights, 2) && weights.rank()? == 2);
        return Ok(0);
    }
    matching!(matches!(node.class(), Class::Unary | Class::Broadcasting) && node.is_pure());
    let mut slots = (0..node.input_slots().len())
        .filter(|&slot| node.optional(slot).is_some_and(|value| !is_constant_of(value, 1)));
    slots.next().filter(|_| slots.next().is_none()).or_miss()
}
