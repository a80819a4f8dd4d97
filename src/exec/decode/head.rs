//! The product onto the vocabulary. A prompt needs it for one token of each row, and it is a model's largest.

use crate::exec::program::{Node, Program, Slot};

/// How many nodes may follow the product, as a bias or a soft cap does.
const MAX_TAIL: usize = 6;

/// The node from which on the logits of each token follow from that token's row of one value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Head {
    pub position: usize,
    /// Nothing else reads it from there on.
    pub hidden: Slot,
}

impl Head {
    pub fn of(program: &Program, logits: Slot) -> Option<Head> {
        let readers = |slot| {
            let reads = program.nodes.iter().flat_map(Node::reads).chain(program.outputs.iter().copied());
            reads.filter(|&read| read == slot).count()
        };
        let mut value = logits;
        for _ in 0..=MAX_TAIL {
            let position = program.nodes.iter().rposition(|node| node.outputs == [Some(value)])?;
            let node = Some(&program.nodes[position]).filter(|_| readers(value) == 1)?;
            let mut varying = node.reads().filter(|&slot| program.constants[slot].is_none());
            value = varying.next().filter(|_| varying.next().is_none())?;
            if node.inputs[0] == Some(value) && multiplies_rows(program, node) {
                return (program.lifetimes[value] == position + 1).then_some(Head { position, hidden: value });
            }
            let is_elementwise = ["Add", "Sub", "Mul", "Div", "Tanh", "Cast"].iter().any(|name| node.op.is(name));
            let mut constants = node.reads().filter_map(|slot| program.constants[slot].as_ref());
            if !is_elementwise || node.opset < 7 || constants.any(|constant| constant.rank() > 1) {
                return None;
            }
        }
        None
    }
}

/// Whether a node multiplies each row of its first input by one matrix.
fn multiplies_rows(program: &Program, node: &Node) -> bool {
    let weights = node.inputs.get(1).and_then(|&slot| program.constants[slot?].as_ref());
    let is_off = |flag| matches!(node.op.attributes.int(flag), Ok(None | Some(0)));
    let is_product = node.op.is("MatMul") || node.op.is("com.microsoft.FusedMatMul");
    node.op.is("com.microsoft.MatMulNBits")
        || (is_product && is_off("transA") && is_off("transBatchA") && weights.is_some_and(|matrix| matrix.rank() == 2))
}
