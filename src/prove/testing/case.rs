//! Writing a counterexample as a golden case.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::comparison::spell;
use super::search::Counterexample;
use crate::dim::{Dim, Symbol};
use crate::ir::{AttrValue, DeclaredDim, DimSize, GraphId, Header, Model, NodeId, ValueId, ValueInfo, ValueList};
use crate::ops::Fact;
use crate::prove::Proposal;
use crate::prove::region::Region;
use crate::support::printable::Line;
use crate::target::Target;
use crate::text::{PrintOptions, print_with};

/// Larger inputs are given by their range, and larger weights are left to be seeded.
const SPELLED_INPUT: usize = 1 << 10;
const SPELLED_WEIGHT: usize = 1 << 16;

/// No engine should be asked for a longer axis. The proof of the case finds such a size by itself.
const LONGEST_AXIS: i64 = 1 << 20;

/// A region as a model of its own, and as the text of a case. `None` if it calls a local function.
pub(super) fn write(proposal: &Proposal, region: &Region, found: &Counterexample) -> Option<(Model, String)> {
    let Proposal { model, facts, contract, .. } = *proposal;
    let header =
        Header { ir_version: model.header.ir_version.max(4), opsets: model.header.opsets.clone(), ..Header::default() };
    let mut copier = Copier { proposal, part: Model::new(header), copies: FxHashMap::default() };
    let main = copier.part.main();
    copier.part[main].name = "refuted".into();

    let (mut sizes, mut feeds) = (IndexMap::new(), Vec::new());
    for (position, (value, given)) in found.operands.iter().enumerate() {
        let input = copier.define(main, *value, format!("x{position}"));
        copier.part.add_input(input, declare(facts.get(*value), given, &mut sizes)?);
        feeds.extend(feed(&copier.part[input].name, given));
    }
    region.nodes.iter().try_for_each(|&node| copier.node(main, node))?;
    for (position, (value, result)) in found.results.iter().enumerate() {
        let output = copier.value(*value)?;
        copier.part[output].name = format!("y{position}");
        copier.part.add_output(main, output, ValueInfo::of_tensor(result.dtype?, None));
    }
    let mut part = copier.part;
    part.make_names_unique();

    let mut lines = vec![
        "golden: 1".to_owned(),
        format!("Refuted: {}.", Line(&found.difference)),
        format!("passes: {}", proposal.pass),
    ];
    lines.extend(contract.may_refuse_empty.then(|| "level: extended".into()));
    lines.extend((proposal.target != Target::Any).then(|| format!("target: {}", proposal.target)));
    lines.extend(contract.binary_masks.then(|| "options: binary-masks".into()));
    lines.extend(contract.nonempty_inputs.then(|| "options: nonempty-inputs".into()));
    if sizes.values().all(|&(_, size)| size <= LONGEST_AXIS) {
        lines.extend(sizes.values().map(|(name, size)| format!("dims: {name}={size}")).chain(feeds));
    } else {
        lines.extend(sizes.values().map(|(name, size)| format!("It takes {name} = {size}.")));
    }
    let is_large = |value: ValueId| part[value].constant().is_some_and(|tensor| tensor.len() > SPELLED_WEIGHT);
    let graph = print_with(&part, &PrintOptions::default().without_value_info().elide_if(is_large));
    let text = lines.iter().map(|line| format!("# {line}\n")).chain([graph]).collect();
    Some((part, text))
}

/// Sizes that were open stay open, since rules treat them otherwise than numbers. `sizes` gets their names and values.
fn declare(known: &Fact, given: &Fact, sizes: &mut IndexMap<Dim, (String, i64)>) -> Option<ValueInfo> {
    let mut axis = |(dim, size): (&Dim, &Dim)| {
        let (size, number) = (size.as_int()?, sizes.len());
        let is_word = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let name = match dim.as_symbol() {
            _ if dim.as_int().is_some() => return Some(DeclaredDim::from(DimSize::Value(size))),
            Some(Symbol::Named(name)) if is_word(name) => name.to_string(),
            _ => format!("_{number}"),
        };
        Some(DimSize::Param(sizes.entry(dim.clone()).or_insert((name, size)).0.clone()).into())
    };
    let given_shape = given.shape.as_ref()?;
    let shape = known.shape.as_ref().unwrap_or(given_shape).iter().zip(given_shape).map(&mut axis);
    Some(ValueInfo::of_tensor(given.dtype?, Some(shape.collect::<Option<_>>()?)))
}

/// The directive that gives an input its elements.
fn feed(name: &str, given: &Fact) -> Option<String> {
    let tensor = given.constant().filter(|tensor| !tensor.is_empty())?;
    let (numbers, text) = (tensor.to_f64s().ok()?, |number: f64| spell(tensor.dtype(), number));
    if numbers.len() <= SPELLED_INPUT {
        return Some(format!("input: {name} = {}", numbers.into_iter().map(text).collect::<Vec<_>>().join(", ")));
    }
    let finite = || numbers.iter().copied().filter(|number| number.is_finite());
    Some(format!("range: {name} = {}..{}", text(finite().reduce(f64::min)?), text(finite().reduce(f64::max)?)))
}

/// Copies nodes from any graph of the model into a new one.
struct Copier<'a> {
    proposal: &'a Proposal<'a>,
    part: Model,
    copies: FxHashMap<ValueId, ValueId>,
}

impl Copier<'_> {
    fn define(&mut self, graph: GraphId, value: ValueId, name: String) -> ValueId {
        let copy = self.part.add_value(graph, name);
        self.copies.insert(value, copy);
        copy
    }

    /// A value that has no copy yet must be a constant.
    fn value(&mut self, value: ValueId) -> Option<ValueId> {
        let Proposal { model, facts, .. } = *self.proposal;
        self.copies.get(&value).copied().or_else(|| {
            let tensor = model[value].constant().or(facts.get(value).constant())?;
            let copy = self.define(self.part.main(), value, model[value].name.clone());
            self.part.set_initializer(copy, tensor.clone());
            Some(copy)
        })
    }

    fn node(&mut self, graph: GraphId, node: NodeId) -> Option<()> {
        let model = self.proposal.model;
        let mut op = Some(model[node].op().clone()).filter(|op| model.function(op).is_none())?;
        let inputs =
            model[node].inputs().iter().map(|input| input.map_or(Some(None), |input| self.value(input).map(Some)));
        let inputs: ValueList = inputs.collect::<Option<_>>()?;
        for (name, attribute) in model[node].op().attributes.iter() {
            match attribute.value {
                AttrValue::Graph(body) => op.attributes.set(name, self.body(body)?),
                AttrValue::Graphs(_) => return None,
                _ => {}
            }
        }
        let outputs = model[node]
            .outputs()
            .iter()
            .map(|output| output.map(|value| self.define(graph, value, model[value].name.clone())));
        let outputs = outputs.collect();
        self.part.append_node(graph, op, inputs, outputs);
        Some(())
    }

    fn body(&mut self, body: GraphId) -> Option<GraphId> {
        let (model, copy) = (self.proposal.model, self.part.add_graph());
        self.part[copy].name = model[body].name.clone();
        for port in model[body].inputs() {
            let input = self.define(copy, port.value(), model[port.value()].name.clone());
            self.part.add_input(input, port.info.clone());
        }
        model.nodes(body).try_for_each(|node| self.node(copy, node))?;
        for port in model[body].outputs() {
            let output = self.value(port.value())?;
            self.part.add_output(copy, output, port.info.clone());
        }
        Some(copy)
    }
}
