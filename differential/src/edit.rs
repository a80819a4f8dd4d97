//! Graph edits that mutation, shrinking and the judge have in common.

use graphwright::infer::Facts;
use graphwright::ir::{DeclaredDim, DimSize, Model, NodeId, Operator, ValueId, ValueInfo, ValueList};

/// Gives a node without subgraphs another operator or other inputs. It keeps its place and its outputs.
pub fn replace(model: &mut Model, node: NodeId, op: Operator, inputs: ValueList) {
    let (graph, next, outputs) = (model[node].graph(), model.next_node(node), model[node].outputs().into());
    model.remove_node(node);
    match next {
        Some(next) => model.insert_node(next, op, inputs, outputs),
        None => model.append_node(graph, op, inputs, outputs),
    };
}

/// Adds a node with one output just before another node, and returns that output.
pub fn insert_before(model: &mut Model, next: NodeId, op: Operator, inputs: &[ValueId]) -> ValueId {
    let output = model.add_value(model[next].graph(), format!("t{}", model.value_capacity()));
    model.insert_node(next, op, inputs.iter().copied().map(Some).collect(), [Some(output)].into_iter().collect());
    output
}

/// Puts new nodes between a computed value and its readers. `build` gets the node to insert them before and the
/// value, and returns what the readers are to see. That takes over the value's name.
pub fn interpose(model: &mut Model, value: ValueId, build: impl FnOnce(&mut Model, NodeId, ValueId) -> ValueId) {
    let Some(producer) = model[value].producer() else { return };
    let (graph, readers) = (model[value].graph(), model[value].uses().to_vec());
    let (marker, no_values) = (Operator::new("Identity"), ValueList::new);
    let place = match model.next_node(producer) {
        Some(next) => model.insert_node(next, marker, no_values(), no_values()),
        None => model.append_node(graph, marker, no_values(), no_values()),
    };
    let result = build(model, place, value);
    model.remove_node(place);
    readers.into_iter().for_each(|reader| model.redirect(reader, result));
    let name = std::mem::take(&mut model[value].name);
    model[value].name = std::mem::replace(&mut model[result].name, name);
}

/// Forgets the declared shapes that an edit may have made wrong: all but those of the inputs.
pub fn forget_shapes(model: &mut Model) {
    let graphs: Vec<_> = model.roots().flat_map(|root| model.nested_graphs(root)).collect();
    for graph in graphs {
        model[graph].value_info.clear();
        model[graph].output_infos_mut().filter_map(ValueInfo::tensor_mut).for_each(|tensor| tensor.shape = None);
    }
}

/// Declares the rank of each output that has none, without which ONNX's checker refuses a model.
pub fn declare_ranks(model: &mut Model) {
    let (facts, main) = (Facts::of(model), model.main());
    let ranks: Vec<_> = model[main].outputs().iter().map(|port| facts.get(port.value()).rank()).collect();
    for (info, rank) in model[main].output_infos_mut().zip(ranks) {
        if let Some(tensor) = info.tensor_mut().filter(|tensor| tensor.shape.is_none()) {
            tensor.shape = rank.map(|rank| vec![DeclaredDim::default(); rank]);
        }
    }
}

/// The values that the nodes of the main graph compute.
pub fn computed_values(model: &Model) -> Vec<ValueId> {
    model.nodes(model.main()).flat_map(|node| model[node].outputs()).flatten().copied().collect()
}

/// The declared sizes of a tensor, or none if its rank is not declared.
pub fn declared_sizes(info: &ValueInfo) -> impl Iterator<Item = &DimSize> {
    info.tensor().and_then(|tensor| tensor.shape.as_ref()).into_iter().flatten().map(|dim| &dim.size)
}

/// Whether a node holds a subgraph.
pub fn has_subgraph(model: &Model, node: NodeId) -> bool {
    model[node].op().attributes.graphs().next().is_some()
}
