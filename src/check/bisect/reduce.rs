//! Cutting a fault down to a golden case.
//!
//! It starts with the nodes that the rewrite removed. While those do not show the fault, as when the rule relied on a
//! fact about its inputs, their neighbours are added. Then every node that is not needed is taken out again. Each
//! candidate is judged by reading its text back as a golden case, so the case that is offered does fail.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};

use super::probe::Probe;
use super::{Fault, Suspect};
use crate::check::golden::Case;
use crate::check::{Baseline, VerifyOptions};
use crate::dim::Symbol;
use crate::error::Result;
use crate::infer::Facts;
use crate::inputs::Sizes;
use crate::ir::{DeclaredDim, DimSize, Model, NodeId, ValueId, ValueInfo};
use crate::passes;
use crate::passes::Level;
use crate::target::Target;
use crate::tensor::Tensor;
use crate::text::{PrintOptions, print_with};

/// A larger piece is no help to a reader, and slow to reduce.
const MOST_NODES: usize = 128;

/// Inputs up to this size get their real elements, and larger ones their real range.
const SPELLED_INPUT: usize = 32;

/// The sizes above which weights are seeded rather than spelled out, tried in turn.
const SPELLED_WEIGHTS: [usize; 3] = [16, 1 << 12, 1 << 18];

type Nodes = BTreeSet<NodeId>;

pub(super) struct Reducer<'a> {
    pub suspect: &'a Suspect<'a>,
    pub probe: &'a Probe<'a>,
    pub options: &'a passes::Options,
}

/// What is known about the values around some nodes.
struct Surroundings {
    facts: Facts,
    tensors: IndexMap<ValueId, Tensor>,
}

impl Reducer<'_> {
    pub fn smallest_case(&self) -> Result<Option<String>> {
        let Suspect { before, rewrite, .. } = *self.suspect;
        // A value that stands in for a replaced one is part of the pattern, though it stays.
        let stand_ins =
            rewrite.replaced.iter().map(|&(_, new)| new).filter(|new| new.index() < before.value_capacity());
        let constants = rewrite.replaced.iter().filter(|_| rewrite.root.is_none()).flat_map(|&(old, new)| [old, new]);
        let readers =
            constants.filter(|value| value.index() < before.value_capacity()).flat_map(|v| before[v].readers());
        let involved = rewrite.removed.iter().copied().chain(stand_ins.filter_map(|new| before[new].producer()));
        let mut nodes: Nodes = involved.chain(readers).filter_map(|node| self.suspect.outermost(node)).collect();

        let mut rings = 1;
        let (mut case, known) = loop {
            let known = self.surroundings(&nodes);
            if let Some(case) = self.failing_case(&nodes, &known)? {
                break (case, known);
            }
            let wider = (0..rings).fold(nodes.clone(), |nodes, _| with_neighbours(before, &nodes));
            if wider.len() == nodes.len() || wider.len() > MOST_NODES {
                return Ok(None);
            }
            (nodes, rings) = (wider, 2 * rings);
        };
        let in_order: Vec<NodeId> = before.nodes(before.main()).filter(|node| nodes.contains(node)).collect();
        for node in in_order.iter().chain(in_order.iter().rev()).take(2 * MOST_NODES) {
            let mut fewer = nodes.clone();
            if fewer.remove(node)
                && let Some(smaller) = self.failing_case(&fewer, &known)?
            {
                (nodes, case) = (fewer, smaller);
            }
        }
        Ok(Some(case))
    }

    fn surroundings(&self, nodes: &Nodes) -> Surroundings {
        let model = self.suspect.before;
        let around = |&node: &NodeId| model.dependencies(node).chain(model[node].outputs().iter().flatten().copied());
        let values: IndexSet<ValueId> = nodes.iter().flat_map(around).collect();
        let values: Vec<ValueId> = values.into_iter().filter(|&value| model[value].initializer().is_none()).collect();
        let tensors = values.iter().zip(self.probe.read(model, &values));
        let tensors = tensors.filter_map(|(&value, tensor)| Some((value, tensor?))).collect();
        Surroundings { facts: Facts::of(model), tensors }
    }

    /// The text of a case made of these nodes, if it shows the fault.
    fn failing_case(&self, nodes: &Nodes, known: &Surroundings) -> Result<Option<String>> {
        let Some((part, directives)) = self.cut(nodes, known) else { return Ok(None) };
        let texts = SPELLED_WEIGHTS.iter().map(|&most| {
            let is_large = |value: ValueId| part[value].constant().is_some_and(|tensor| tensor.len() > most);
            directives.clone() + &print_with(&part, &PrintOptions::default().without_value_info().elide_if(is_large))
        });
        let mut tried = IndexSet::new();
        for text in texts.filter(|text| tried.insert(text.clone())) {
            match self.fails(&text) {
                Ok(true) => return Ok(Some(text)),
                Err(error) if error.ends_the_work() => return Err(error),
                Ok(false) | Err(_) => {}
            }
        }
        Ok(None)
    }

    fn fails(&self, text: &str) -> Result<bool> {
        let case = Case::parse_with(text, None, &self.options.custom)?;
        let options = VerifyOptions { engine: Some(self.probe.baseline.engine), ..case.verify_options() };
        let mut optimized = case.model().clone();
        passes::optimize(&mut optimized, &passes::Options { block_size: None, ..case.options().clone() })?;
        Ok(Fault::of(&mut Baseline::new(case.model(), &options)?, &optimized).is_some())
    }

    /// The nodes as a model of their own, and the directives that feed it as the whole model did.
    fn cut(&self, nodes: &Nodes, known: &Surroundings) -> Option<(Model, String)> {
        let model = self.suspect.before;
        let is_inside = |node: Option<NodeId>| node.is_some_and(|node| nodes.contains(&node));
        let read: IndexSet<ValueId> = nodes.iter().flat_map(|&node| model.dependencies(node)).collect();
        let inputs = read.iter().filter(|&&value| model[value].initializer().is_none());
        let inputs: Vec<ValueId> = inputs.copied().filter(|&value| !is_inside(model[value].producer())).collect();
        let leaves = |&value: &ValueId| {
            model[value].is_output() || model[value].readers().any(|node| !is_inside(self.suspect.outermost(node)))
        };
        let outputs: Vec<ValueId> =
            nodes.iter().flat_map(|&node| model[node].outputs()).flatten().copied().filter(leaves).collect();
        if outputs.is_empty() {
            return None;
        }

        let mut sizes = Sizes::new();
        let declared = inputs.iter().map(|&value| Some((value, known.declare_input(value, &mut sizes)?)));
        let declared = declared.collect::<Option<Vec<_>>>()?;
        let returned =
            outputs.iter().map(|&value| Some((value, ValueInfo::of_tensor(known.tensors.get(&value)?.dtype(), None))));
        let nodes: Vec<NodeId> = nodes.iter().copied().collect();
        let mut part = model.extract(&nodes, declared, returned.collect::<Option<_>>()?);
        part.drop_labels();
        part.header.ir_version = part.header.ir_version.max(4);
        for (prefix, values) in [("x", &inputs), ("y", &outputs)] {
            values.iter().enumerate().for_each(|(position, &value)| part[value].name = format!("{prefix}{position}"));
        }
        part.make_names_unique();

        let mut lines = self.directives();
        lines.extend(sizes.iter().map(|(name, size)| format!("dims: {name}={size}")));
        lines.extend(inputs.iter().filter_map(|value| feed(&part[*value].name, &known.tensors[value])));
        Some((part, lines.iter().map(|line| format!("# {line}\n")).collect()))
    }

    fn directives(&self) -> Vec<String> {
        let mut lines = vec!["golden: 1".to_owned(), format!("passes: {}", self.suspect.rewrite.pass)];
        // Above `basic`, a pass of that level may do more.
        lines.extend((self.options.level > Level::Basic).then(|| format!("level: {}", self.options.level)));
        lines.extend((self.options.target != Target::Any).then(|| format!("target: {}", self.options.target)));
        lines.extend(self.options.binary_masks.then(|| "options: binary-masks".into()));
        lines.extend(self.options.nonempty_inputs.then(|| "options: nonempty-inputs".into()));
        lines.extend(self.options.growth_budget.map(|bytes| format!("options: growth-budget={bytes}")));
        lines.extend(self.probe.baseline.options.tolerance.map(|limit| format!("tolerance: {limit:e}")));
        lines
    }
}

impl Surroundings {
    /// Sizes that were open stay open, since rules treat them otherwise than numbers. `sizes` gets their real values.
    fn declare_input(&self, value: ValueId, sizes: &mut Sizes) -> Option<ValueInfo> {
        let (tensor, symbolic) = (self.tensors.get(&value)?, self.facts.get(value).shape.as_ref());
        let mut declare = |(axis, &size): (usize, &usize)| {
            let dim = symbolic.and_then(|shape| shape.get(axis));
            let name = match dim.map(|dim| (dim.as_int(), dim.as_symbol())) {
                Some((Some(number), _)) => return DeclaredDim::from(DimSize::Value(number)),
                Some((_, Some(Symbol::Named(name)))) => name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"),
                _ => format!("size_{size}"),
            };
            sizes.insert(name.clone(), size);
            DimSize::Param(name).into()
        };
        Some(ValueInfo::of_tensor(tensor.dtype(), Some(tensor.shape().iter().enumerate().map(&mut declare).collect())))
    }
}

/// The directive that gives an input elements like the real ones.
fn feed(name: &str, tensor: &Tensor) -> Option<String> {
    let values = tensor.to_f64s().ok()?;
    let is_single = tensor.dtype() == crate::tensor::DType::F32;
    let text = |&value: &f64| if is_single { (value as f32).to_string() } else { value.to_string() };
    if (1..=SPELLED_INPUT).contains(&values.len()) {
        return Some(format!("input: {name} = {}", values.iter().map(text).collect::<Vec<_>>().join(", ")));
    }
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    Some(format!("range: {name} = {}..{}", text(&finite().reduce(f64::min)?), text(&finite().reduce(f64::max)?)))
}

fn with_neighbours(model: &Model, nodes: &Nodes) -> Nodes {
    let producers = nodes.iter().flat_map(|&node| model.dependencies(node)).filter_map(|value| model[value].producer());
    let outputs = nodes.iter().flat_map(|&node| model[node].outputs()).flatten();
    let readers = outputs.flat_map(|&output| model[output].readers());
    let outermost = readers.filter_map(|reader| model.enclosing_node(reader, model.main()));
    producers.chain(outermost).chain(nodes.iter().copied()).collect()
}
