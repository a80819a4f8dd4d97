//! Would a caller of one model have to change anything to call another?

use indexmap::IndexMap;

use crate::check::VerifyOptions;
use crate::inputs::fixed_axes;
use crate::ir::{DimSize, Model, Port};
use crate::runtimes::Tensors;

/// How the interface of a model under test is unlike the reference's.
#[derive(Default)]
pub(super) struct Changes {
    /// Those that break a caller.
    pub(super) breaking: Vec<String>,
    pub(super) harmless: Vec<String>,
}

type Ports<'a> = IndexMap<&'a str, &'a Port>;

fn by_name<'a>(model: &'a Model, ports: &'a [Port]) -> Ports<'a> {
    ports.iter().map(|port| (model[port.value()].name.as_str(), port)).collect()
}

/// The inputs that a caller can set. Before IR version 4, every weight had to be listed as an input.
fn inputs(model: &Model) -> Ports<'_> {
    let mut ports = by_name(model, model[model.main()].inputs());
    ports.retain(|_, port| model.header.ir_version >= 4 || model[port.value()].initializer().is_none());
    ports
}

fn outputs(model: &Model) -> Ports<'_> {
    by_name(model, model[model.main()].outputs())
}

impl Changes {
    /// Missing outputs and new required inputs are left to the trials, which cannot pass with them.
    pub(super) fn between(reference: &Model, candidate: &Model, options: &VerifyOptions) -> Changes {
        let mut changes = Changes::default();
        changes.compare_inputs(reference, candidate);
        let (ours, theirs) = (outputs(reference), outputs(candidate));
        changes.compare_order("output", &Vec::from_iter(ours.keys().copied()), &Vec::from_iter(theirs.keys().copied()));
        let added = theirs.keys().filter(|name| !ours.contains_key(*name));
        changes.harmless.extend(added.map(|name| format!("only the model under test has the output `{name}`")));

        for (input, axis, size) in fixed_axes(reference, candidate) {
            let chosen = &options.generated;
            let is_meant =
                !options.given.is_empty() || chosen.dims.contains_key(&axis) || chosen.shapes.contains_key(input);
            let list = if is_meant { &mut changes.harmless } else { &mut changes.breaking };
            list.push(format!("the model under test fixes the axis `{axis}` of the input `{input}` at {size}"));
        }
        changes
    }

    fn compare_inputs(&mut self, reference: &Model, candidate: &Model) {
        let (ours, theirs) = (inputs(reference), inputs(candidate));
        let mut lost = Vec::new();
        for (name, port) in &ours {
            let Some(twin) = theirs.get(name) else {
                lost.push(name);
                continue;
            };
            let [old, new] = [&reference[port.value()], &candidate[twin.value()]].map(|value| value.initializer());
            match (old.map(|old| old.dense()), new.map(|new| new.dense())) {
                (Some(_), None) => self.breaking.push(format!("the input `{name}` has lost its default")),
                (Some(Some(old)), Some(Some(new))) if old.dtype() == new.dtype() && old != new => {
                    self.breaking.push(format!("the input `{name}` has another default"));
                }
                _ => {}
            }
        }
        if let Some((name, others)) = lost.split_first() {
            let others = if others.is_empty() { String::new() } else { format!(", nor {} more", others.len()) };
            self.breaking.push(format!("the model under test does not take the input `{name}`{others}"));
        }
        let required = |model| Model::required_inputs(model).map(|port| model[port.value()].name.as_str()).collect();
        let (ours, theirs): (Vec<_>, Vec<_>) = (required(reference), required(candidate));
        self.compare_order("input", &ours, &theirs);
    }

    /// Callers that go by position need every port in its place. One that is missing is reported elsewhere.
    fn compare_order(&mut self, kind: &str, ours: &[&str], theirs: &[&str]) {
        let places: indexmap::IndexSet<_> = theirs.iter().collect();
        let mut kept = ours.iter().filter(|name| places.contains(name)).zip(theirs);
        if let Some((old, new)) = kept.find(|(old, new)| old != new).filter(|_| theirs.len() >= ours.len()) {
            self.breaking.push(format!("the {kind}s are in another order: `{new}` stands where `{old}` stood"));
        }
    }
}

/// The outputs whose declared sizes are not those of these answers.
pub(super) fn misdeclared<'a>(model: &'a Model, results: &Tensors) -> Vec<&'a str> {
    let is_false = |name: &str, port: &Port| {
        let Some((dims, result)) = port.info.tensor().and_then(|tensor| tensor.shape.as_ref()).zip(results.get(name))
        else {
            return false;
        };
        let differs = |size: &DimSize, real: usize| matches!(*size, DimSize::Value(n) if n >= 0 && n as usize != real);
        dims.len() != result.rank() || dims.iter().zip(result.shape()).any(|(dim, &real)| differs(&dim.size, real))
    };
    outputs(model).into_iter().filter(|(name, port)| is_false(name, port)).map(|(name, _)| name).collect()
}
