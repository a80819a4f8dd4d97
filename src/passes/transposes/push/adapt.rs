//! What each operator needs in order to run on transposed data.

use crate::ir::{Operator, ValueId, ValueList};
use crate::ops::{Call, Class, Concat, Pad, Reduce, Slice, Softmax, Split, normalize_axis};
use crate::passes::transposes::Permutation;
use crate::rewrite::{Match, Miss, Node, OrMiss, Patch, Value, matching};
use crate::tensor::{DType, Tensor};

/// A node as it would be if its data were transposed by some permutation.
pub struct Adapted<'a> {
    pub node: Node<'a>,
    /// How its outputs are then transposed.
    pub output_perm: Permutation,
    /// Whether it sums along an axis.
    pub reduces: bool,
    /// Whether a runtime would now transpose inside the operator, as for a Softmax off the last axis.
    pub hides_transpose: bool,
    op: Operator,
    /// The leading inputs that hold data. The others are parameters.
    data_slots: usize,
    /// Parameters that change; `None` omits one.
    parameters: Vec<(usize, Option<Tensor>)>,
}

impl<'a> Adapted<'a> {
    pub fn of(node: Node<'a>, perm: &Permutation) -> Match<Adapted<'a>> {
        let (entry, rank) = (node.entry().or_miss()?, Some(perm.len()));
        let mut adapted = Adapted {
            node,
            output_perm: perm.clone(),
            reduces: false,
            hides_transpose: false,
            op: Operator::default(),
            data_slots: 1,
            parameters: Vec::new(),
        };
        let widest = if entry.class == Class::Broadcasting { node.output()? } else { node.input(0)? };
        matching!(widest.fact().rank() == rank && node.op().attributes.graphs().next().is_none());
        adapted.op = node.op().clone();
        match entry.class {
            Class::Unary => {}
            Class::Broadcasting => adapted.data_slots = node.input_slots().len(),
            _ => adapted.renumber(&node.call()?, perm)?,
        }
        Ok(adapted)
    }

    /// The inputs that must be transposed.
    pub fn data(&self) -> impl Iterator<Item = Value<'a>> + use<'a> {
        let node = self.node;
        (0..self.data_slots).filter_map(move |slot| node.optional(slot))
    }

    /// The inputs that are read as they are.
    pub fn kept_parameters(&self) -> impl Iterator<Item = Value<'a>> {
        let slots = self.data_slots..self.node.input_slots().len();
        let is_kept = |slot: &usize| self.parameters.iter().all(|(changed, _)| changed != slot);
        slots.filter(is_kept).filter_map(|slot| self.node.optional(slot))
    }

    /// Writes the node, given its transposed data, and returns its outputs.
    pub fn write(&self, patch: &mut Patch, data: Vec<ValueId>) -> ValueList {
        let mut inputs = self.node.input_slots().to_vec();
        inputs.iter_mut().zip(data).for_each(|(input, data)| *input = Some(data));
        for (slot, parameter) in &self.parameters {
            inputs.resize(inputs.len().max(slot + 1), None);
            inputs[*slot] = parameter.clone().map(|tensor| patch.constant(tensor));
        }
        let wanted: Vec<bool> = self.node.model()[self.node.id].outputs().iter().map(Option::is_some).collect();
        patch.node_with_slots(self.op.clone(), inputs, &wanted)
    }

    fn renumber(&mut self, call: &Call, perm: &Permutation) -> Match<()> {
        let inverse = perm.inverse();
        let moved = |axis: usize| inverse[axis] as i64;
        match call.op.name {
            "Concat" => {
                self.data_slots = call.inputs.len();
                self.op.attributes.set("axis", moved(Concat::of(call)?.axis));
            }
            "Split" => self.op.attributes.set("axis", moved(Split::of(call)?.axis)),
            "Slice" => {
                let axes = Slice::of(call)?.ranges.iter().map(|range| moved(range.axis)).collect();
                // The axes must have the type of the starts.
                let dtype = if call.opset < 10 { DType::I64 } else { self.node.input(1)?.dtype()? };
                self.set_list("axes", (call.opset >= 10).then_some(3), dtype, axes)?;
            }
            "Pad" => {
                let (before, after): (Vec<_>, Vec<_>) =
                    perm.apply(&Pad::of(call)?.constant_amounts().or_miss()?).into_iter().unzip();
                self.set_list("pads", (call.opset >= 11).then_some(1), DType::I64, [before, after].concat())?;
                self.parameters.push((3, None));
            }
            "Tile" => {
                let repeats = call.input(1)?.ints().filter(|repeats| repeats.len() == perm.len()).or_miss()?;
                self.set_list("repeats", Some(1), DType::I64, perm.apply(&repeats))?;
            }
            "QuantizeLinear" | "DequantizeLinear" => {
                matching!(call.int("block_size")? == 0);
                if call.input(1)?.element_count().or_miss()? != 1 {
                    self.op.attributes.set("axis", moved(normalize_axis(call.int("axis")?, perm.len())?));
                }
            }
            "Softmax" | "LogSoftmax" => {
                let spanned = Softmax::of(call)?.axes;
                let first = spanned.clone().map(|axis| inverse[axis]).min().or_miss()?;
                matching!(call.opset >= 13 || first == spanned.start);
                self.op.attributes.set("axis", first as i64);
                self.hides_transpose = spanned.end == perm.len() && first + spanned.len() < perm.len();
                self.reduces = true;
            }
            name if name.starts_with("Reduce") || matches!(name, "ArgMax" | "ArgMin") => {
                let view = Reduce::of(call)?;
                let mut axes: Vec<i64> = view.axes.iter().map(|&axis| moved(axis)).collect();
                axes.sort_unstable();
                match *axes {
                    [] => {}
                    [axis] if name.starts_with("Arg") => self.op.attributes.set("axis", axis),
                    _ => self.set_list("axes", (call.op.max_inputs > 1).then_some(1), DType::I64, axes)?,
                }
                if !view.keep_dims {
                    self.output_perm = perm.without(&view.axes);
                }
                self.reduces = true;
            }
            _ => return Err(Miss::NoMatch),
        }
        Ok(())
    }

    /// Sets a list of integers that is an input if it has a slot, and else an attribute.
    fn set_list(&mut self, name: &str, slot: Option<usize>, dtype: DType, list: Vec<i64>) -> Match<()> {
        match slot {
            None => self.op.attributes.set(name, list),
            Some(slot) if dtype == DType::I64 => self.parameters.push((slot, Some(Tensor::vector(list)))),
            Some(slot) => {
                let numbers: Vec<f64> = list.iter().map(|&number| number as f64).collect();
                self.parameters.push((slot, Some(Tensor::from_f64s(dtype, &[list.len()], &numbers)?)));
            }
        }
        Ok(())
    }
}
