//! The values whose dynamic sizes are written without names.
//!
//! ONNX Runtime fuses a residual sum into the normalization after it whenever the addends' sizes have equal names,
//! and its CPU kernel for that is several times slower than the separate ones. Names that are meant for viewers must
//! not slow a model down, so along a post-norm residual stream the runtime is left to infer what it can by itself.

use rustc_hash::FxHashSet;

use super::Facts;
use crate::ir::{GraphId, Model, NodeId, ValueId};
use crate::ops::Class;

/// Each sum of rank 3 that is only normalized, and the values from there to the next matrix product.
pub(super) fn residual_stream(model: &Model, graph: GraphId, facts: &Facts) -> FxHashSet<ValueId> {
    let normalizes = |node: NodeId| ["LayerNormalization", "ReduceMean"].iter().any(|name| model[node].op().is(name));
    let mut stream = FxHashSet::default();
    for node in model.nodes(graph) {
        let Some(output) = model[node].output(0).filter(|&output| facts.get(output).rank() == Some(3)) else {
            continue;
        };
        let starts = model[node].op().is("Add")
            && model[output].readers().any(normalizes)
            && model[output].readers().all(|reader| normalizes(reader) || model[reader].op().is("Sub"));
        let is_elementwise =
            || facts.call(model, node).is_some_and(|call| matches!(call.op.class, Class::Unary | Class::Broadcasting));
        let continues = model[node].inputs().iter().flatten().any(|input| stream.contains(input))
            && (normalizes(node) || is_elementwise());
        if starts || continues {
            stream.insert(output);
        }
    }
    stream
}
