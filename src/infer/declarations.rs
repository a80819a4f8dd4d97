//! Keeping what a file declares about its values true after the graph has changed.
//!
//! Runtimes hold declarations against their own inference, and refuse a model where the two clash. tract even takes two
//! names for two sizes. So a size that the original did not declare is declared only where a runtime would fail
//! without it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Facts;
use crate::dim::{Dim, Symbol};
use crate::ir::{DeclaredDim, DimSize, GraphId, Model, NodeId, Port, Use, ValueId, ValueInfo};
use crate::ops::Fact;

/// Corrects or removes each declaration that the facts contradict, and drops the `value_info` of values that are gone.
///
/// Entries are matched by name, so names must be final.
pub(crate) fn mend_declarations(model: &mut Model, facts: &Facts) {
    let graphs: Vec<GraphId> = model.roots().flat_map(|root| model.nested_graphs(root)).collect();
    let input_shapes = model[model.main()].inputs().iter().filter_map(|port| facts.get(port.value()).shape.as_ref());
    let input_sizes: FxHashSet<Symbol> = input_shapes.flatten().flat_map(Dim::symbols).collect();
    let may_state_numbers = !facts.has_disputed_size();
    for graph in graphs {
        mend_value_info(model, graph, facts);
        let facts_of = |ports: &[Port]| ports.iter().map(|port| facts.get(port.value())).collect::<Vec<_>>();
        let (inputs, outputs) = (facts_of(model[graph].inputs()), facts_of(model[graph].outputs()));
        let mend = |(info, fact): (&mut ValueInfo, &Fact)| mend_port(info, fact, may_state_numbers, &input_sizes);
        model[graph].output_infos_mut().zip(outputs).for_each(mend);
        if graph != model.main() {
            model[graph].input_infos_mut().zip(inputs).for_each(mend);
        }
        declare_stored_outputs(model, graph);
    }
}

/// Declares the sizes of each output that is an initializer which nodes read. For those nodes, ONNX's inference takes
/// the declaration instead of the tensor's own shape, and may fail on a size that it then does not know.
fn declare_stored_outputs(model: &mut Model, graph: GraphId) {
    let stored_shape = |port: &Port| {
        let value = &model[port.value()];
        let is_read = value.uses().iter().any(|reader| matches!(reader, Use::Node(..)));
        value.constant().filter(|_| is_read).map(|tensor| tensor.shape().to_vec())
    };
    let shapes: Vec<_> = model[graph].outputs().iter().map(stored_shape).collect();
    for (info, shape) in model[graph].output_infos_mut().zip(shapes) {
        let Some((tensor, shape)) = info.tensor_mut().zip(shape) else { continue };
        let declared = tensor.shape.get_or_insert_default();
        declared.resize_with(shape.len(), DeclaredDim::default);
        declared.iter_mut().zip(shape).for_each(|(dim, size)| dim.size = DimSize::Value(size as i64));
    }
}

/// Declares the last size of each operand for which ONNX's inference takes an unknown size to be 0, and then fails. A
/// rewrite may have taken away what showed it.
pub(crate) fn declare_needed_sizes(model: &mut Model, facts: &Facts) {
    let needed = |node: NodeId| {
        let (slot, rank) =
            [("Resize", (3, 1)), ("Attention", (2, 3))].into_iter().find(|(name, _)| model[node].op().is(name))?.1;
        let value =
            model[node].input(slot).filter(|&value| model[value].producer().is_some() && !model[value].is_output())?;
        let fact = facts.get(value);
        let last = fact.shape.as_ref().filter(|shape| shape.len() == rank)?.last()?.as_int()?;
        let mut shape = vec![DeclaredDim::default(); rank - 1];
        shape.push(DimSize::Value(last).into());
        Some((value, ValueInfo::of_tensor(fact.dtype?, Some(shape))))
    };
    let mut entries: Vec<_> = model.nested_nodes(model.main()).into_iter().filter_map(needed).collect();
    if entries.is_empty() {
        return;
    }
    let mut declared = declared_values(model);
    entries.retain(|(value, _)| declared.insert(*value));
    for (value, info) in entries {
        let (graph, name) = (model[value].graph(), model[value].name.clone());
        model[graph].value_info.push((name, info));
    }
}

/// The values that have an entry in their graph's `value_info`.
pub(crate) fn declared_values(model: &Model) -> FxHashSet<ValueId> {
    let declared_in = |graph: GraphId| {
        let names: FxHashSet<&str> = model[graph].value_info.iter().map(|(name, _)| name.as_str()).collect();
        model.values(graph).filter(move |&value| names.contains(model[value].name.as_str()))
    };
    model.nested_graphs(model.main()).into_iter().flat_map(declared_in).collect()
}

/// Declares each size of the main graph's outputs that is a number, for a user who has fixed sizes of the inputs.
pub(crate) fn declare_fixed_outputs(model: &mut Model, facts: &Facts) {
    mend_declarations(model, facts);
    if facts.has_disputed_size() {
        return;
    }
    let main = model.main();
    let outputs: Vec<&Fact> = model[main].outputs().iter().map(|port| facts.get(port.value())).collect();
    for (info, fact) in model[main].output_infos_mut().zip(outputs) {
        let Some((tensor, shape)) = info.tensor_mut().zip(fact.shape.as_ref()) else { continue };
        let declared = tensor.shape.get_or_insert_with(|| vec![DeclaredDim::default(); shape.len()]);
        for (dim, number) in declared.iter_mut().zip(shape).filter_map(|(dim, size)| Some((dim, size.as_int()?))) {
            dim.size = DimSize::Value(number);
        }
    }
}

/// The outputs of some nodes, and all that is computed from them.
pub(super) fn computed_from(model: &Model, mut pending: Vec<NodeId>) -> FxHashSet<ValueId> {
    let mut affected: FxHashSet<ValueId> = FxHashSet::default();
    while let Some(node) = pending.pop() {
        for &output in model[node].outputs().iter().flatten().filter(|&&output| affected.insert(output)) {
            pending.extend(model[output].uses().iter().filter_map(|&reader| match reader {
                Use::Node(reader, _) => Some(reader),
                Use::Output(graph, _) => model[graph].parent(),
            }));
        }
    }
    affected
}

/// Leaves open the sizes that are declared after a node whose size ONNX's inference gets wrong. The checker lets them
/// pass while a model has an operator that it does not know, and refuses them once that is gone.
pub(crate) fn withdraw_disputed_sizes(model: &mut Model, facts: &Facts) {
    let affected = computed_from(model, facts.disputed_nodes().collect());
    let names: FxHashSet<String> = affected.iter().map(|&value| model[value].name.clone()).collect();
    let open = |info: &mut ValueInfo| {
        let sizes = info.tensor_mut().and_then(|tensor| tensor.shape.as_mut()).into_iter().flatten();
        sizes.filter(|dim| matches!(dim.size, DimSize::Value(_))).for_each(|dim| dim.size = DimSize::Unknown);
    };
    for graph in model.nested_graphs(model.main()) {
        let ports: Vec<bool> = model[graph].outputs().iter().map(|port| affected.contains(&port.value())).collect();
        model[graph]
            .output_infos_mut()
            .zip(ports)
            .filter(|(_, is_affected)| *is_affected)
            .for_each(|(info, _)| open(info));
        model[graph].value_info.iter_mut().filter(|(name, _)| names.contains(name)).for_each(|(_, info)| open(info));
    }
}

fn mend_value_info(model: &mut Model, graph: GraphId, facts: &Facts) {
    let mut entries = std::mem::take(&mut model[graph].value_info);
    if entries.is_empty() {
        return;
    }
    let values: FxHashMap<&str, _> = model.values(graph).map(|value| (model[value].name.as_str(), value)).collect();
    entries.retain_mut(|(name, info)| {
        let Some(&value) = values.get(name.as_str()) else { return false };
        // A Resize's sizes are as many in every run, and ONNX's inference may fail unless it is told how many.
        let reads_as_sizes = |reader: &Use| matches!(*reader, Use::Node(node, 3) if model[node].op().is("Resize"));
        if !model[value].uses().iter().any(reads_as_sizes) {
            mend_entry(info, facts.get(value), facts);
        }
        model[value].producer().is_some() || model[value].initializer().is_none() || !info.notes.is_empty()
    });
    model[graph].value_info = entries;
}

/// An entry keeps the sizes that inference confirms, and those that it has nothing to set against.
fn mend_entry(info: &mut ValueInfo, fact: &Fact, facts: &Facts) {
    let Some(tensor) = info.tensor_mut() else { return };
    tensor.dtype = fact.dtype.unwrap_or(tensor.dtype);
    let Some((declared, shape)) = tensor.shape.as_mut().zip(fact.shape.as_ref()) else { return };
    if declared.len() != shape.len() {
        tensor.shape = None;
        return;
    }
    for (dim, size) in declared.iter_mut().zip(shape) {
        let stays = match &dim.size {
            DimSize::Value(number) => *size == *number || (*number >= 0 && !facts.comes_from_input_shapes(size)),
            DimSize::Param(name) => {
                let is_own = matches!(size.as_symbol(), Some(Symbol::Named(own)) if **own == **name);
                is_own || !facts.comes_from_input_shapes(size)
            }
            DimSize::Unknown => true,
        };
        if !stays {
            dim.size = DimSize::Unknown;
        }
    }
}

/// A port is part of an interface, so it changes only where it is false, or ties an axis to an input that it need not
/// follow.
fn mend_port(info: &mut ValueInfo, fact: &Fact, may_state_numbers: bool, input_sizes: &FxHashSet<Symbol>) {
    let declared = info.tensor_mut().and_then(|tensor| tensor.shape.as_mut());
    let Some((declared, shape)) = declared.zip(fact.shape.as_ref()) else { return };
    let truth = |size: &Dim| size.as_int().filter(|_| may_state_numbers).map_or(DimSize::Unknown, DimSize::Value);
    if declared.len() != shape.len() {
        *declared = shape.iter().map(|size| truth(size).into()).collect();
    }
    for (dim, size) in declared.iter_mut().zip(shape) {
        let is_false = match &dim.size {
            &DimSize::Value(number @ 0..) => size.known_eq(&number.into()) == Some(false),
            // ONNX's own inference takes a negative size literally.
            DimSize::Value(_) => size.as_int().is_some(),
            // ONNX Runtime reuses buffers on the strength of an input's name, also where it stands for another axis.
            DimSize::Param(name) => Dim::named(name).as_symbol().is_some_and(|own| {
                let is_other_axis = |symbol: &Symbol| symbol != own && matches!(symbol, Symbol::Named(_));
                input_sizes.contains(own) && size.as_symbol().is_some_and(is_other_axis)
            }),
            DimSize::Unknown => false,
        };
        if is_false {
            dim.size = truth(size);
        }
    }
}
