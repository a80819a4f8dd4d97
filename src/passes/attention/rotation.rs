//! Matching the rotation of heads by their positions, which [`rotary`](super::rotary) and
//! [`standard_rotary`](super::standard_rotary) then write as one operator each.

use super::operand::{Form, Heads, SWAP_HEADS, Source, Trace};
use super::product::Factor;
use super::sizes::Sizes;
use super::strides::Layout;
use crate::dim::Dim;
use crate::ops::{Class, Concat, Gather, Slice, Transpose};
use crate::passes::guards::check_float_kernel;
use crate::passes::scaling::scaling;
use crate::rewrite::{Match, Node, OrMiss, Value, decline, matching, require};

/// How many nodes the proof of equal halves looks through.
const MAX_STEPS: usize = 12;

/// `x`, split into heads, turned by the angles of its positions.
pub(super) struct Rotation<'a> {
    pub x: Value<'a>,
    pub heads: Heads,
    /// The cosines and the sines.
    pub angles: [Value<'a>; 2],
    /// Whether each row of the batch has angles of its own.
    pub per_row: bool,
    pub nodes: [Node<'a>; 3],
}

impl<'a> Rotation<'a> {
    pub fn of(add: Node<'a>) -> Match<Rotation<'a>> {
        add.either(|straight, crossed| {
            let (straight, crossed) = (straight.made_by("Mul")?, crossed.made_by("Mul")?);
            let ((x, swap), sin) = crossed.either(|swapped, sin| Ok((swapped_halves(swapped)?, sin)))?;
            let cos = straight.other(x)?;
            check_float_kernel("RotaryEmbedding", x)?;
            let heads = Heads::of(x.shape()?).ok_or_else(|| decline!("{x} is not split into heads of a fixed size"))?;
            let per_row = check_angles(cos, &heads)?;
            require!(check_angles(sin, &heads)? == per_row, "{cos} and {sin} differ in shape");
            Ok(Rotation { x, heads, angles: [cos, sin], per_row, nodes: [straight, crossed, swap] })
        })
    }

    /// Where `x` is found before its split into heads.
    pub fn rows(&self) -> Option<Source<'a>> {
        let mut sources = Trace::of(Factor::plain(self.x), &Sizes::default()).sources(&self.heads).into_iter();
        let is_by_position = |form: &Form| *form < Form::Heads || *form == Form::TurnedHeads(SWAP_HEADS.into());
        sources.find(|rows| is_by_position(&rows.form) && rows.scale == 1.0 && rows.heads == self.heads)
    }
}

/// Reads `Concat(-x₂, x₁)`, and gives `x` and the Concat.
fn swapped_halves(swapped: Value) -> Match<(Value, Node)> {
    let concat = swapped.made_by("Concat")?;
    let [negated, first] = concat.operands()?;
    let negation = negated.producer().or_miss()?;
    let second = match scaling(negation) {
        Some((second, -1.0)) => second,
        _ => negated.made_by("Neg")?.input(0)?,
    };
    let x = first.producer().or_miss()?.input(0)?;
    let shape = x.fact().shape.as_deref().filter(|shape| shape.len() == 4).or_miss()?;
    let (whole, half) = (Layout::dense(shape), shape[3].exact_div(&2.into()).or_miss()?);
    for (part, start) in [(first, &Dim::ZERO), (second, &half)] {
        let cut = part.producer().filter(|cut| cut.optional(0) == Some(x)).or_miss()?;
        matching!(whole.after(cut, part, &Sizes::default()).or_miss()? == whole.narrowed(3, start, &half).or_miss()?);
    }
    matching!(Concat::of(&concat.call()?)?.axis == 3);
    Ok((x, concat))
}

/// Whether each row of the batch has angles of its own.
fn check_angles(table: Value, heads: &Heads) -> Match<bool> {
    let shape = table.shape()?;
    let (leading, last) = shape.split_at(shape.len().saturating_sub(2));
    let per_row = leading.iter().any(|size| *size != 1);
    let fits =
        last == &heads.shape()[2..] && leading.len() <= 2 && (!per_row || leading == [heads.batch.clone(), Dim::ONE]);
    require!(fits, "{table}, a {}, does not have one row for each token", table.fact());
    let repeats = has_equal_halves(table, shape.len() - 1, MAX_STEPS);
    require!(repeats == Some(true), "the two halves of {table} may differ");
    Ok(per_row)
}

/// Whether the second half of `axis` repeats the first. `None` if `steps` nodes back do not show it.
fn has_equal_halves(value: Value, axis: usize, steps: usize) -> Option<bool> {
    let shape = value.fact().shape.as_deref()?;
    if let Some(tensor) = value.fact().constant() {
        let half = tensor.dtype().size()? * tensor.shape()[axis..].iter().product::<usize>() / 2;
        return Some(half > 0 && tensor.bytes().chunks(2 * half).all(|row| row[..half] == row[half..]));
    }
    let node = value.producer()?;
    let (call, source) = (node.call().ok()?, scaling(node).map(|(source, _)| source).or(node.optional(0))?);
    let before = source.fact().shape.as_deref()?;
    // The axis in the source, for operators that leave it and all later ones alone.
    let kept = before.ends_with(&shape[axis..]).then(|| before.len() + axis - shape.len());
    let axis = match node.op().op_type.as_str() {
        "Concat" => return Some(Concat::of(&call).ok()?.axis == axis && node.inputs().eq([source; 2])),
        "Transpose" => Transpose::of(&call).ok()?.perm[axis],
        "Gather" => kept.filter(|&kept| Gather::of(&call).is_ok_and(|gather| gather.axis < kept))?,
        "Slice" => Slice::of(&call).ok()?.ranges.iter().all(|range| range.axis != axis).then_some(axis)?,
        "Cast" | "Expand" => kept?,
        _ if scaling(node).is_some() || matches!(node.class(), Class::Unary | Class::Reshaping) => kept?,
        _ => return None,
    };
    has_equal_halves(source, axis, steps.checked_sub(1).filter(|_| node.is_pure())?)
}
