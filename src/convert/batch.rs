//! Freeing the batch of a model that was exported at one batch size.
//!
//! The inputs get a symbolic batch, and inference follows it through the graph. Wherever it meets the old size in a
//! constant, that constant is repaired: a target shape gets the new size, and an operand that was repeated for the
//! old batch is repeated for the new one. Each repair is written plainly and left for the passes to tidy.
//!
//! A graph does not say which of its numbers once meant the batch, so the result is a well-founded guess. It must be
//! checked against the original, as [`verify_batch`](crate::check::verify_batch) does.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::ports::{dims_mut, input_dims};
use crate::dim::Dim;
use crate::error::{Error, Result};
use crate::infer::Facts;
use crate::ir::{DeclaredDim, DimSize, Model, NodeId, TiedAxes, Use, ValueId};
use crate::ops::{self, Builder, Call, Class, Fact};

/// Gives the batch axis of the inputs this name, and repairs the constants that held its size.
///
/// The batch axis is the one denoted `DATA_BATCH`, or else the first. Its size is that of the first input, and every
/// input with that size there takes part.
///
/// # Errors
/// The first input has no batch axis of a fixed size, or the name is in use or a placeholder.
pub fn free_batch(model: &mut Model, name: &str) -> Result<()> {
    let (size, inputs) = batch_axes(model, name)?;
    let (main, fixed) = (model.main(), Facts::of(model));
    for &(input, axis) in &inputs {
        if let Some(info) = model[main].input_infos_mut().nth(input) {
            dims_mut(info)[axis].size = DimSize::Param(name.to_owned());
        }
    }
    let source = (model[main].inputs()[inputs[0].0].value(), inputs[0].1);
    let mut walk =
        Walk { free: Facts::of(model), fixed, batch: Dim::named(name), size, source, outside: FxHashMap::default() };
    for node in model.nodes(main).collect::<Vec<_>>() {
        walk.visit(model, node);
    }

    walk.redeclare_outputs(model, name);
    model.nested_graphs(main).into_iter().for_each(|graph| model[graph].value_info.clear());
    model.make_names_unique();
    Ok(())
}

/// The old batch size, and `(input, axis)` wherever it stands.
fn batch_axes(model: &Model, name: &str) -> Result<(i64, Vec<(usize, usize)>)> {
    let is_required = |input: usize| model[model[model.main()].inputs()[input].value()].initializer().is_none();
    let is_denoted = |dim: &DeclaredDim| dim.denotation.as_deref() == Some("DATA_BATCH");
    let candidates: Vec<(usize, usize, &DimSize)> = input_dims(model)
        .filter(|&(input, _)| is_required(input))
        .filter_map(|(input, dims)| {
            let axis = dims.iter().position(is_denoted).unwrap_or(0);
            Some((input, axis, &dims.get(axis)?.size))
        })
        .collect();
    let Some(&(.., &DimSize::Value(size @ 1..))) = candidates.first() else {
        return Err(Error::Usage("the batch of the first input is not fixed, so it is dynamic already".into()));
    };
    if input_dims(model).flat_map(|(_, dims)| dims).any(|dim| dim.size == DimSize::Param(name.to_owned())) {
        return Err(Error::Usage(format!("the model already has a dimension `{name}`")));
    }
    if TiedAxes::of(model).name(&DimSize::Param(name.to_owned())).is_none() {
        return Err(Error::Usage(format!("`{name}` stands for any size, so it cannot name the batch")));
    }
    let batched = candidates.into_iter().filter(|(.., found)| **found == DimSize::Value(size));
    Ok((size, batched.map(|(input, axis, _)| (input, axis)).collect()))
}

/// Visits the nodes in order, and mends each before inference passes through it.
struct Walk {
    /// The facts at the old batch size.
    fixed: Facts,
    /// The facts with a symbolic batch, right up to the node being visited.
    free: Facts,
    batch: Dim,
    size: i64,
    /// An input and its batch axis.
    source: (ValueId, usize),
    /// For an axis that merges the batch with others, such as `length * batch`, the part that comes before it.
    outside: FxHashMap<Dim, Dim>,
}

/// How to mend one operand.
enum Repair {
    /// It is a target shape, whose entry at this position should be this many times the batch.
    Entry(usize, Dim),
    /// It repeats itself along this axis, and should be cut to size 1 there.
    Shrink(usize),
    /// As `Shrink`, and then be repeated for the batch.
    Repeat(usize),
}

/// Looks for the old size in the operands of a node, where they line up with the batch axis of one of them.
struct Stale<'a, 'call> {
    call: &'a Call<'call>,
    /// The batch axis of that one operand, and its rank.
    axis: usize,
    rank: usize,
    /// The size that the axis had at the old batch size.
    size: Dim,
}

impl Stale<'_, '_> {
    /// The axis that lines up with the batch in an operand of this rank, counting from the end as broadcasting does.
    fn aligned(&self, rank: usize) -> Option<usize> {
        (self.axis + rank).checked_sub(self.rank)
    }

    /// The position of the old size in an operand that is a target shape.
    fn entry(&self, slot: usize) -> Option<usize> {
        let entries = self.call.optional(slot)?.elements()?;
        self.aligned(entries.len()).filter(|&position| entries[position].as_ref() == Some(&self.size))
    }

    /// A mend for each of these operands that has an axis of the old size.
    fn operands(&self, slots: Range<usize>, repair: fn(usize) -> Repair) -> Vec<(usize, Repair)> {
        let stale_axis = |slot| {
            let shape = self.call.optional(slot)?.shape.as_ref()?;
            self.aligned(shape.len()).filter(|&axis| shape[axis] == self.size)
        };
        slots.filter_map(|slot| Some((slot, repair(stale_axis(slot)?)))).collect()
    }
}

impl Walk {
    fn visit(&mut self, model: &mut Model, node: NodeId) {
        for (slot, repair) in self.repairs(model, node).unwrap_or_default() {
            self.apply(model, node, slot, &repair);
        }
        model[node].outputs().iter().flatten().for_each(|&output| self.free.set(output, Fact::default()));
        self.free.update(model, node);
    }

    /// Names the batch in the outputs' declarations, and withdraws the sizes that depend on it or may do so.
    fn redeclare_outputs(&self, model: &mut Model, name: &str) {
        let main = model.main();
        let outputs: Vec<ValueId> = model[main].outputs().iter().map(|port| port.value()).collect();
        for (info, output) in model[main].output_infos_mut().zip(outputs) {
            let (fact, before) = (self.free.get(output), self.fixed.get(output).shape.as_ref());
            let was_fixed = |axis: usize| before.and_then(|shape| shape.get(axis)?.as_int()).is_some();
            for (axis, declared) in dims_mut(info).iter_mut().enumerate() {
                match fact.shape.as_ref().and_then(|shape| shape.get(axis)) {
                    Some(found) if *found == self.batch => declared.size = DimSize::Param(name.to_owned()),
                    Some(found) if found.exact_div(&self.batch).is_some() => declared.size = DimSize::Unknown,
                    found if was_fixed(axis) && found.and_then(Dim::as_int).is_none() => {
                        declared.size = DimSize::Unknown
                    }
                    None if declared.size == DimSize::Value(self.size) => declared.size = DimSize::Unknown,
                    _ => {}
                }
            }
        }
    }

    /// The axis of a value that grows with the batch, and its size per batch entry.
    fn batch_axis(&self, value: ValueId) -> Option<(usize, Dim)> {
        let sizes = self.free.get(value).shape.iter().flatten().enumerate();
        sizes
            .filter(|(_, size)| size.as_int().is_none())
            .find_map(|(axis, size)| Some((axis, size.exact_div(&self.batch)?)))
    }

    /// The operands of a node that still hold the old size, by slot, with the mend for each.
    fn repairs(&mut self, model: &Model, node: NodeId) -> Option<Vec<(usize, Repair)>> {
        let slots = model[node].inputs();
        let (carrier, (axis, factor)) =
            slots.iter().flatten().find_map(|&input| Some((input, self.batch_axis(input)?)))?;
        if model[node].op().is("Reshape") {
            return self.reshape_repair(model, node, axis).map(|repair| vec![(1, repair)]);
        }
        let (call, rank) = (self.free.call(model, node)?, self.free.get(carrier).rank()?);
        let stale = Stale { call: &call, axis, rank, size: &factor * self.size };
        let entry = |slot| Some(vec![(slot, Repair::Entry(stale.entry(slot)?, factor.clone()))]);
        match call.op.name {
            "Expand" => entry(1),
            "Resize" => entry(3),
            "Concat" if factor == 1 && ops::Concat::of(&call).ok()?.axis != axis => {
                Some(stale.operands(0..slots.len(), Repair::Repeat))
            }
            // The initial states have the input's rank, and their batch where it has its own.
            "RNN" | "GRU" | "LSTM" if factor == 1 => Some(stale.operands(5..7, Repair::Repeat)),
            // The operators below broadcast a size of 1 by themselves.
            _ if stale.size == 1 => None,
            "MatMul" if axis + 2 < rank => Some(stale.operands(0..2, Repair::Shrink)),
            "Gemm" if call.int("transA").ok()? == 0 && axis == 0 => Some(stale.operands(2..3, Repair::Shrink)),
            _ if call.op.class == Class::Broadcasting => Some(stale.operands(0..slots.len(), Repair::Shrink)),
            _ => None,
        }
    }

    /// A reshape keeps the order of elements, so the batch lands where as many elements lie outside it as before.
    fn reshape_repair(&mut self, model: &Model, node: NodeId, axis: usize) -> Option<Repair> {
        let from = self.free.get(model[node].input(0)?).shape.as_ref()?;
        let to = self.fixed.get(model[node].output(0)?).shape.as_ref()?;
        let merged = self.outside.get(&from[axis]).cloned().unwrap_or(Dim::ONE);
        let outside = from[..axis].iter().cloned().product::<Dim>() * merged;
        let landing = |position: usize| {
            let before = outside.exact_div(&to[..position].iter().cloned().product())?;
            let factor = to[position].exact_div(&self.size.into())?;
            factor.exact_div(&before).map(|_| (position, before, factor))
        };
        // A batch of 1 fits on both sides of a boundary. It is an axis of 1 if there is one, and never the features.
        let is_features = |position: usize| position > 0 && position + 1 == to.len() && to.last() == from.last();
        let preference =
            |(position, before, factor): &(usize, Dim, Dim)| (*factor != 1, is_features(*position), *before != 1);
        let (position, before, factor) = (0..to.len()).filter_map(landing).min_by_key(preference)?;

        let entry = self.free.get(model[node].input(1)?).elements()?.into_iter().nth(position)??;
        self.outside.insert(&factor * &self.batch, before);
        // An entry of -1 is inferred, and one of 0 copies the size of the input's axis.
        let follows_batch =
            if entry == 0 { position == axis } else { entry == -1 || entry.exact_div(&self.batch).is_some() };
        (!follows_batch).then_some(Repair::Entry(position, factor))
    }

    fn apply(&mut self, model: &mut Model, node: NodeId, slot: usize, repair: &Repair) -> Option<()> {
        let operand = model[node].input(slot)?;
        let (fact, mut builder) = (self.free.get(operand), Builder::new(model.opset()));
        let repaired = match *repair {
            Repair::Entry(position, ref factor) => {
                let length = fact.element_count()?.as_usize()?;
                let entry = match factor.as_int() {
                    Some(factor) => self.batch_times(&mut builder, factor),
                    None => builder.ints([-1]),
                };
                let before = builder.slice(operand, &[[0, 0, position as i64]]);
                let after = builder.slice(operand, &[[0, position as i64 + 1, length as i64]]);
                builder.concat([before, entry, after], 0)
            }
            Repair::Shrink(axis) => builder.slice(operand, &[[axis as i64, 0, 1]]),
            Repair::Repeat(axis) => {
                let (before, after) = (builder.ints(vec![1; axis]), builder.ints(vec![1; fact.rank()? - axis - 1]));
                let (one, batch) = (builder.slice(operand, &[[axis as i64, 0, 1]]), self.batch_times(&mut builder, 1));
                let repeats = builder.concat([before, batch, after], 0);
                builder.node(if builder.opset() < 8 { "Tile" } else { "Expand" }, [one, repeats])
            }
        };
        let stem = format!("{}_batch", model[operand].name);
        let spliced = model.splice(builder.finish(), node, &stem);
        for &constant in &spliced.constants {
            self.free.set(constant, model[constant].constant()?.clone().into());
        }
        for &added in &spliced.nodes {
            self.free.update(model, added);
        }
        model.redirect(Use::Node(node, slot as u32), spliced.resolve(repaired)?);
        Some(())
    }

    /// The batch size of a run times a factor, as a vector of one element.
    fn batch_times(&self, builder: &mut Builder, factor: i64) -> ValueId {
        let (shape, axis) = (builder.node("Shape", [self.source.0]), builder.ints([self.source.1 as i64]));
        let (batch, factor) = (builder.node("Gather", [shape, axis]), builder.ints([factor]));
        builder.node("Mul", [batch, factor])
    }
}
