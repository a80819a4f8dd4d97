//! Writes ONNX Runtime's operators on quantized tensors in the Q/DQ form, so that one set of steps serves both.

use rustc_hash::FxHashMap;

use super::program::{Node, Program, Slot};
use crate::ir::{Step, ValueId, ValueList};
use crate::ops::{Builder, Fact, Symbols};
use crate::tensor::Tensor;

/// An opset in which every expansion can be written.
const OPSET: i64 = 21;

/// The nodes that stand for a node, if it is one of those operators and its constants say enough about it.
pub(super) fn expansion(node: &Node, program: &mut Program) -> Option<Vec<Node>> {
    let is_quantized = node.op.op_type.starts_with("QLinear") || node.op.op_type == "QGemm";
    let &[Some(output)] = &node.outputs[..] else { return None };
    if !is_quantized || node.op.domain() != "com.microsoft" {
        return None;
    }
    let (mut builder, mut slots) = (Builder::new(OPSET), FxHashMap::<ValueId, Slot>::default());
    let mut stand_in = |slot: Slot| {
        let id = builder.constant(Tensor::scalar(0f32));
        slots.insert(id, slot);
        id
    };
    let operands: ValueList = node.inputs.iter().map(|input| input.map(&mut stand_in)).collect();
    let fact = |slot: Slot| program.constants[slot].clone().map(Fact::from).unwrap_or_default();
    let (facts, symbols): (Vec<_>, _) = (node.inputs.iter().map(|input| input.map(fact)).collect(), Symbols::default());
    let results = node.call(facts.iter().map(Option::as_ref), &symbols).ok()?.expand(&operands, &mut builder).ok()?;
    slots.insert((*results.first()?)?, output);

    let mut nodes = Vec::new();
    for step in builder.finish().steps() {
        let mut slot_of = |id: ValueId, constant: Option<&Tensor>| {
            *slots.entry(id).or_insert_with(|| program.add_slot(constant.cloned()))
        };
        match step {
            Step::Constant { tensor, output } => drop(slot_of(*output, Some(tensor))),
            Step::Node { op, inputs, outputs } => {
                let [inputs, outputs] =
                    [inputs, outputs].map(|ids| ids.iter().map(|id| Some(slot_of((*id)?, None))).collect());
                let (label, op) = (node.label.clone(), op.clone());
                nodes.push(Node { label, op, opset: OPSET, inputs, outputs, bodies: Vec::new(), prepared: None });
            }
            Step::Inline { .. } => return None,
        }
    }
    Some(nodes)
}
