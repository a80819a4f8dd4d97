//! ```text
//! q, k, v = Split<axis = 2>(x)
//! Reshape(q, [0, 0, 12, 64]), Reshape(k, ...), ...   =>   Split<axis = 2>(Reshape(x, [0, 0, 36, 64]))
//! Transpose<perm = p>(q), Transpose<perm = p>(k), ... =>   Split<axis = p.index(2)>(Transpose<perm = p>(x))
//! ```
//!
//! What is done to every part of a Split can be done once to the whole, and the Split moved to the axis
//! where the parts then lie. This is how queries, keys and values are cut into heads.
//!
//! Each part must have no other reader. The Reshapes must differ along one axis only, with as many elements
//! ahead of it as ahead of the cut. One part may be transposed further, if that only swaps the last two
//! axes for a MatMul, which runtimes do for free.

use crate::dim::Dim;
use crate::ir::ValueId;
use crate::ops::{Reshape, Split, Transpose};
use crate::passes::transposes::Permutation;
use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Patch, Rule, Value, decline, matching, require};
use crate::target::Pitfall;

pub const PASS: Pass = Pass::exact(
    "hoist-over-split",
    "Does the Reshapes and Transposes of all parts of a Split once, before it",
    &[Rule::on(&["Split"], hoist_reshapes), Rule::on(&["Split"], hoist_transposes)],
);

/// The only reader of each part, if all are the named operator.
fn readers<'a>(split: Node<'a>, name: &str) -> Match<Vec<Node<'a>>> {
    matching!(split.outputs().count() == split.call()?.outputs && split.outputs().count() > 1);
    let reader = |part: Value<'a>| part.sole_reader().filter(|node| node.is(name) && node.optional(0) == Some(part));
    split.outputs().map(|part| reader(part).filter(|node| node.shares_graph(split)).or_miss()).collect()
}

fn hoist_reshapes(split: Node) -> Answer {
    let reshapes = readers(split, "Reshape")?;
    let (x, cut) = (split.input(0)?, Split::of(&split.call()?)?.axis);
    let (axis, sizes) = reshaped_cut(split, &reshapes, cut)?;
    if x.shape()?.get(cut).is_none_or(|size| size.as_int().is_none()) {
        split.settings().avoid(Pitfall::ReshapeOfOpenSize)?;
    }

    let model = split.model();
    let earliest = reshapes.iter().copied().reduce(|a, b| if model.precedes(a.id, b.id) { a } else { b }).or_miss()?;
    let view = Reshape::of(&earliest.call()?)?;
    let may_be_zero =
        |entry: &Option<Dim>| !entry.as_ref().is_some_and(|size| *size == -1 || split.is_never_zero(size));
    let copies_cut = axis != cut && !view.allow_zero && view.target.get(cut).is_some_and(may_be_zero);
    require!(!copies_cut, "{earliest} copies the size of the axis that is cut");
    let mut patch = split.patch();
    let target = with_entry(&mut patch, earliest.input(1)?, axis, sizes.iter().sum())?;
    let whole = patch.copy_first(earliest, &[(0, x.id), (1, target)])?;
    for (reshape, part) in reshapes.iter().zip(patch.split(whole, axis as i64, sizes)) {
        patch.absorb([*reshape]).replace(reshape.output()?, part);
    }
    Ok(patch)
}

/// The axis along which the parts lie side by side after their Reshapes, and the size of each there.
fn reshaped_cut(split: Node, reshapes: &[Node], cut: usize) -> Match<(usize, Vec<i64>)> {
    let shapes = reshapes.iter().map(|reshape| reshape.output()?.shape()).collect::<Match<Vec<_>>>()?;
    let count = |dims: &[Dim]| dims.iter().cloned().product::<Dim>();
    let (ahead, first) = (count(&split.input(0)?.shape()?[..cut]), shapes[0]);
    let agree_beside = |axis: usize| {
        let agrees =
            |shape: &&[Dim]| shape.get(..axis) == first.get(..axis) && shape.get(axis + 1..) == first.get(axis + 1..);
        count(&first[..axis]) == ahead && shapes.iter().all(agrees)
    };
    let axis = (0..first.len()).rfind(|&axis| agree_beside(axis));
    let axis = axis.ok_or_else(|| decline!("the parts are not reshaped alike"))?;
    let mut sizes = Vec::new();
    for (part, shape) in split.outputs().zip(&shapes) {
        let keeps_rows = part.shape()?.get(cut..).map(count) == Some(count(&shape[axis..]));
        let size = shape[axis].as_int().filter(|&size| size > 0 && keeps_rows);
        sizes.push(size.ok_or_else(|| decline!("the size of {part} along the cut is not known"))?);
    }
    Ok((axis, sizes))
}

/// A Reshape's target with one element changed, which must be a known number.
fn with_entry(patch: &mut Patch, target: Value, position: usize, size: i64) -> Match<ValueId> {
    if let Some(mut sizes) = target.fact().ints() {
        *sizes.get_mut(position).or_miss()? = size;
        return Ok(patch.ints(sizes));
    }
    let elements = target.fact().elements().unwrap_or_default();
    let old = elements.get(position).and_then(|element| element.as_ref()?.as_int());
    let old = old.ok_or_else(|| decline!("the size in {target} is not a constant"))?;
    let mut increase = vec![0; elements.len()];
    increase[position] = size - old;
    let increase = patch.ints(increase);
    Ok(patch.node("Add", [target.id, increase]))
}

fn hoist_transposes(split: Node) -> Answer {
    let transposes = readers(split, "Transpose")?;
    let perms = transposes.iter().map(|node| Ok(Permutation::from(Transpose::of(&node.call()?)?.perm)));
    let perms = perms.collect::<Match<Vec<_>>>()?;
    let differing = |common: &Permutation| perms.iter().filter(|&perm| perm != common).count();
    let common = perms.iter().take(2).min_by_key(|&perm| differing(perm)).or_miss()?;
    require!(differing(common) <= 1 && perms.len() - differing(common) > 1, "the parts are not transposed alike");

    let mut patch = split.patch();
    let whole = patch.transpose(split.input(0)?.id, common);
    let axis = common.inverse()[Split::of(&split.call()?)?.axis];
    let inputs = [Some(whole), split.optional(1).map(|sizes| sizes.id)];
    let parts = patch.node_with_outputs(split.op().clone().with("axis", axis as i64), inputs, perms.len());
    for ((transpose, perm), mut part) in transposes.iter().zip(&perms).zip(parts) {
        let rest = common.inverse().then(perm);
        if !rest.is_identity() {
            let feeds_matmul = transpose.output()?.sole_reader().is_some_and(|reader| reader.is("MatMul"));
            require!(feeds_matmul && rest.swaps_last_two(), "the part that {transpose} reads would be moved twice");
            part = patch.transpose(part, &rest);
        }
        patch.absorb([*transpose]).replace(transpose.output()?, part);
    }
    Ok(patch)
}
