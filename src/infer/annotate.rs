//! Writing inferred types and shapes back into the model, for viewers.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Facts;
use crate::dim::{Atom, Dim, Symbol};
use crate::ir::{DeclaredDim, Def, DimSize, GraphId, Model, TensorType, Type, TypeKind, Use, ValueInfo};
use crate::ops::Fact;

/// Rewrites each graph's `value_info` from the facts, and sharpens the main graph's declared outputs.
/// Optimizing does not do this, since tract refuses many models that declare so much.
///
/// Entries are matched by name, so names must be final. An entry keeps its doc string, metadata and denotations; it is
/// kept whole where inference knows no shape, and dropped if its value is gone.
pub fn annotate(model: &mut Model, facts: &Facts) {
    super::mend_declarations(model, facts);
    let nothing = Facts::default();
    let facts = if facts.has_disputed_size() { &nothing } else { facts };
    let graphs: Vec<GraphId> = model.roots().flat_map(|root| model.nested_graphs(root)).collect();
    let mut names = SizeNames::default();
    for &graph in &graphs {
        let ports = model[graph].inputs().iter().chain(model[graph].outputs());
        ports.for_each(|port| names.reserve(&port.info));
    }
    let hints: Vec<_> = graphs.iter().map(|&graph| surviving_hints(model, graph, facts, &mut names)).collect();
    for (graph, mut hints) in graphs.into_iter().zip(hints) {
        // A function's entries would have to hold for every call, so it gets no new ones.
        let is_in_function = model.scopes(graph).last() != Some(model.main());
        let mut entries = Vec::new();
        for id in model.values(graph) {
            let (value, fact) = (&model[id], facts.get(id));
            let hint = hints.remove(&value.name);
            let is_port = value.def() == Def::Input
                || value.uses().iter().any(|reader| matches!(reader, Use::Output(of, _) if *of == graph));
            let info = match hint {
                Some(hint) if is_in_function || keeps_hint(&hint, fact) => Some(hint),
                None if is_in_function || is_port || value.producer().is_none() => None,
                Some(hint) if is_port && hint.notes.is_empty() => None,
                hint => describe(hint.unwrap_or_default(), fact, &mut names),
            };
            entries.extend(info.map(|info| (value.name.clone(), info)));
        }
        model[graph].value_info = entries;
    }
    let main = model.main();
    let outputs: Vec<&Fact> = model[main].outputs().iter().map(|port| facts.get(port.value())).collect();
    model[main].output_infos_mut().zip(outputs).for_each(|(info, fact)| sharpen(info, fact));
}

/// Takes a graph's entries, and reserves the size names of those that will be kept as they are.
fn surviving_hints(
    model: &mut Model,
    graph: GraphId,
    facts: &Facts,
    names: &mut SizeNames,
) -> FxHashMap<String, ValueInfo> {
    let hints: FxHashMap<_, _> = std::mem::take(&mut model[graph].value_info).into_iter().collect();
    for value in model.values(graph) {
        if let Some(hint) = hints.get(&model[value].name).filter(|hint| keeps_hint(hint, facts.get(value))) {
            names.reserve(hint);
        }
    }
    hints
}

fn keeps_hint(hint: &ValueInfo, fact: &Fact) -> bool {
    match fact.dtype {
        None => true,
        Some(dtype) => fact.shape.is_none() && hint.tensor().is_some_and(|tensor| tensor.dtype == dtype),
    }
}

fn describe(mut info: ValueInfo, fact: &Fact, names: &mut SizeNames) -> Option<ValueInfo> {
    let old_shape = info.tensor().and_then(|tensor| tensor.shape.as_ref()).filter(|old| Some(old.len()) == fact.rank());
    let declare = |(axis, size): (usize, &Dim)| {
        let old = old_shape.map(|old| old[axis].clone()).unwrap_or_default();
        match old.size {
            // Inference has nothing to set against it, and a runtime may need it to load the model.
            DimSize::Value(0..) if has_unnamed(size) => old,
            _ => DeclaredDim { size: names.declare(size), ..old },
        }
    };
    let shape = fact.shape.as_ref().map(|shape| shape.iter().enumerate().map(declare).collect());
    info.ty.get_or_insert_default().kind = TypeKind::Tensor(TensorType { dtype: fact.dtype?, shape });
    Some(info)
}

fn has_unnamed(size: &Dim) -> bool {
    size.any_atom(&mut |atom| matches!(atom, Atom::Symbol(Symbol::Fresh(_))))
}

/// Fills in the sizes that an output leaves unknown, and replaces names that turn out to be constants.
fn sharpen(info: &mut ValueInfo, fact: &Fact) {
    let (Some(Type { kind: TypeKind::Tensor(tensor), .. }), Some(shape)) = (&mut info.ty, &fact.shape) else { return };
    let declared = tensor.shape.get_or_insert_with(|| vec![DeclaredDim::default(); shape.len()]);
    if declared.len() != shape.len() {
        return;
    }
    for (declared, size) in declared.iter_mut().map(|dim| &mut dim.size).zip(shape) {
        match (&*declared, size.as_int(), size.as_symbol()) {
            // ONNX's own inference takes a negative size literally, so one must stay as it is.
            (DimSize::Value(_), ..) => {}
            (_, Some(number), _) => *declared = DimSize::Value(number),
            (DimSize::Unknown, _, Some(Symbol::Named(name))) => *declared = DimSize::Param(name.to_string()),
            _ => {}
        }
    }
}

/// Gives each expression a name of its own, since a runtime takes equal names for equal sizes.
#[derive(Default)]
struct SizeNames {
    taken: FxHashSet<String>,
    given: FxHashMap<Dim, String>,
}

impl SizeNames {
    /// Formulas longer than this help no reader.
    const MAX_FORMULA: usize = 48;

    fn reserve(&mut self, info: &ValueInfo) {
        for dim in info.tensor().into_iter().flat_map(|tensor| tensor.shape.iter().flatten()) {
            if let DimSize::Param(name) = &dim.size {
                self.taken.insert(name.clone());
            }
        }
    }

    fn declare(&mut self, size: &Dim) -> DimSize {
        if let Some(number) = size.as_int() {
            return DimSize::Value(number);
        }
        if let Some(Symbol::Named(name)) = size.as_symbol() {
            return DimSize::Param(name.to_string());
        }
        if let Some(name) = self.given.get(size) {
            return DimSize::Param(name.clone());
        }
        let formula = Some(size.to_string()).filter(|formula| !has_unnamed(size) && formula.len() <= Self::MAX_FORMULA);
        let mut name = formula.unwrap_or_else(|| format!("size_{}", self.given.len()));
        while !self.taken.insert(name.clone()) {
            name.push('_');
        }
        self.given.insert(size.clone(), name.clone());
        DimSize::Param(name)
    }
}
