//! Taking every node of a model from opset to opset, one step at a time.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use super::adapters::{self, Direction};
use super::draft::{Draft, need};
use super::history::{self, Kind};
use super::types::Types;
use super::{OLDEST_OPSET, OpsetChange, ir_version};
use crate::error::{Result, unsupported};
use crate::infer::Facts;
use crate::ir::{GraphId, MAX_RANK, Model, NodeId, Opsets, Use, ValueId, canonical_domain};
use crate::ops::{self, Call, Fact, NEWEST_OPSET};
use crate::target::Target;

/// A function's constants are written as Constant nodes, which hold only floats before this opset.
const OLDEST_FUNCTION_OPSET: i64 = 9;

/// In this opset alone, ONNX's inference says that a slice of a dynamic axis is as long as the axis. ONNX Runtime then
/// reuses a buffer of the wrong size.
const SLICE_KEEPS_NAMES: i64 = 10;

/// One attempt at a conversion. It goes on after a refusal, so as to find all of them.
pub(super) struct Walk {
    pub model: Model,
    facts: Facts,
    target: i64,
    /// For each new node, the original that it stems from.
    origins: BTreeMap<NodeId, NodeId>,
    /// The reason for each original node that cannot be converted.
    pub refusals: BTreeMap<NodeId, String>,
    /// The inputs of local functions that some call leaves out.
    omitted: FxHashSet<ValueId>,
    pub change: OpsetChange,
    /// The adapters that were asked, by name.
    pub applied: BTreeSet<(&'static str, Direction)>,
}

impl Walk {
    pub fn run(model: Model, target: i64) -> Walk {
        let mut walk = Walk {
            facts: Facts::of(&model),
            omitted: omitted_inputs(&model),
            change: OpsetChange::default(),
            model,
            target,
            origins: BTreeMap::new(),
            refusals: BTreeMap::new(),
            applied: BTreeSet::new(),
        };
        let bodies = walk.model.functions.iter().map(|function| (function.body, function.opsets.version("")));
        let roots = bodies.chain([(walk.model.main(), walk.model.header.opsets.version(""))]);
        let roots: Vec<_> = roots.filter_map(|(root, source)| Some((root, source?))).collect();
        roots.iter().for_each(|&(root, source)| walk.convert(root, source));

        set_version(&mut walk.model.header.opsets, target);
        walk.model.header.opsets.import("", target);
        walk.model.functions.iter_mut().for_each(|function| set_version(&mut function.opsets, target));
        walk.check_types(&roots);
        walk
    }

    fn convert(&mut self, root: GraphId, source: i64) {
        if source == self.target {
            return;
        }
        for node in self.standard_nodes(root) {
            let checked = self.check_source(node, root, source);
            self.note(node, checked);
        }
        let mut opset = source.clamp(OLDEST_OPSET, NEWEST_OPSET);
        while opset != self.target {
            let next = opset + (self.target - opset).signum();
            for node in self.standard_nodes(root) {
                let stepped = self.step(node, opset, next);
                self.note(node, stepped);
            }
            opset = next;
        }
        if self.target == SLICE_KEEPS_NAMES {
            for node in self.standard_nodes(root) {
                let checked = self.check_slice(node);
                self.note(node, checked);
            }
        }
    }

    /// The nodes of the default domain that have not been refused.
    fn standard_nodes(&self, root: GraphId) -> Vec<NodeId> {
        let mut nodes = self.model.nested_nodes(root);
        nodes.retain(|&node| {
            let op = self.model[node].op();
            op.domain().is_empty()
                && self.model.function(op).is_none()
                && !self.refusals.contains_key(&self.origin(node))
        });
        nodes
    }

    fn origin(&self, node: NodeId) -> NodeId {
        self.origins.get(&node).copied().unwrap_or(node)
    }

    fn note(&mut self, node: NodeId, outcome: Result<()>) {
        if let Err(error) = outcome {
            let reason = self.reason(node, &error);
            self.refusals.entry(self.origin(node)).or_insert(reason);
        }
    }

    fn reason(&self, node: NodeId, error: &crate::Error) -> String {
        match &self.model[node].op().op_type {
            same if *same == self.model[self.origin(node)].op().op_type => error.to_string(),
            other => format!("it needs {other}, and {error}"),
        }
    }

    fn check_source(&self, node: NodeId, root: GraphId, source: i64) -> Result<()> {
        need!((OLDEST_OPSET..=NEWEST_OPSET).contains(&source), "its function is written in opset {source}");
        need!(
            root == self.model.main() || self.target >= OLDEST_FUNCTION_OPSET,
            "it is in a local function, which needs opset {OLDEST_FUNCTION_OPSET}"
        );
        let first = history::versions(&self.model[node].op().op_type).first();
        need!(
            first.is_some_and(|first| first.opset <= source),
            "it is not a standard operator in opset {source}; try `graphwright portable --fix` first"
        );
        Ok(())
    }

    fn check_slice(&self, node: NodeId) -> Result<()> {
        let (node, fact) = (&self.model[node], |slot| Some(self.facts.get(self.model[node].input(slot)?)));
        let leading = || Some((0..fact(1)?.element_count()?.as_int()?.min(MAX_RANK as i64)).collect());
        let cuts_fixed_axes = || {
            let (shape, axes) = (fact(0)?.shape.as_ref()?, fact(3).map_or_else(leading, Fact::ints)?);
            let is_fixed = |axis| ops::normalize_axis(axis, shape.len()).is_ok_and(|at| shape[at].as_int().is_some());
            Some(axes.into_iter().all(is_fixed))
        };
        need!(
            !node.op().is("Slice") || cuts_fixed_axes() == Some(true),
            "opset {SLICE_KEEPS_NAMES} infers a wrong size for a slice of a dynamic axis; use opset 9 or 11"
        );
        Ok(())
    }

    /// Carries a node from `opset` into `next`, which is one above or below.
    fn step(&mut self, node: NodeId, opset: i64, next: i64) -> Result<()> {
        let (direction, crossed) = if next > opset { (Direction::Up, next) } else { (Direction::Down, opset) };
        let op = self.model[node].op();
        if direction == Direction::Up && Target::OrtCpu.last_opset_of(op) == Some(opset) {
            // Written out, it goes on running. One that cannot be is still valid, and earns a warning at the end.
            if self.rewrite(node, opset, next, |draft| draft.expand()).is_ok() {
                return Ok(());
            }
        }

        let op_type = &self.model[node].op().op_type;
        let version = history::versions(op_type).iter().find(|version| version.opset == crossed);
        match (version.map_or(Kind::Same, |version| version.kind), adapters::find(op_type, crossed)) {
            (Kind::Same, _) => Ok(()),
            (_, Some(adapter)) => {
                let Some(adapt) = adapter.going(direction) else { return Ok(()) };
                self.applied.insert((adapter.name, direction));
                self.rewrite(node, opset, next, adapt)
            }
            (Kind::New, None) => self.rewrite(node, opset, next, |draft| {
                need!(draft.call.op.can_expand(), "it is new in opset {crossed}, and has no expansion");
                draft.expand()
            }),
            (Kind::Adapted, None) => {
                Err(unsupported!("it changed in opset {crossed}, and there is no adapter for that"))
            }
        }
    }

    /// Lets `edit` work on a draft of the node, and puts the result in its place. On failure nothing has changed.
    fn rewrite(&mut self, node: NodeId, opset: i64, next: i64, edit: impl Fn(&mut Draft) -> Result<()>) -> Result<()> {
        let (old, facts, origin) = (&self.model[node], &self.facts, self.origin(node));
        let may_lack_operand = old.inputs().iter().flatten().any(|input| self.omitted.contains(input));
        need!(!may_lack_operand, "a call of its function leaves out one of its inputs");
        let inputs = old.inputs().iter().map(|input| input.map(|value| facts.get(value)));
        let call = Call::new(old.op(), opset, inputs, old.outputs().len(), facts.symbols());
        let call = call.ok_or_else(|| unsupported!("its meaning in opset {opset} is unknown"))?;
        let mut draft = Draft::new(&self.model, facts, node, call, next, self.target);
        edit(&mut draft)?;
        let Some(replacement) = draft.finish()? else { return Ok(()) };

        if origin == node {
            *self.change.adapted.entry(old.op().op_type.clone()).or_default() += 1;
        }
        for new in replacement.install(&mut self.model, &mut self.facts, node, next) {
            self.origins.insert(new, origin);
            let first = history::versions(&self.model[new].op().op_type).first().map_or(0, |first| first.opset);
            if first > next {
                self.note(new, Err(unsupported!("that is new in opset {first}")));
            }
        }
        Ok(())
    }

    fn check_types(&mut self, roots: &[(GraphId, i64)]) {
        let types = Types::of(&self.model, &self.facts);
        let mut faults = Vec::new();
        for &(root, source) in roots {
            for node in self.standard_nodes(root) {
                // An operator that an adapter brought in was never checked in any opset.
                let is_foreign = self.model[node].op().op_type != self.model[self.origin(node)].op().op_type;
                let checked = types.check(node, if is_foreign { NEWEST_OPSET } else { source }, self.target);
                faults.extend(checked.err().map(|error| (node, error)));
            }
        }
        self.model.header.ir_version = ir_version::needed(&self.model, &types);
        faults.into_iter().for_each(|(node, error)| self.note(node, Err(error)));
    }
}

/// An adapter cannot tell from a function's body whether an optional operand is there.
fn omitted_inputs(model: &Model) -> FxHashSet<ValueId> {
    let formals = |node: NodeId| model.function(model[node].op()).map_or(&[][..], |found| model[found.body].inputs());
    let mut pending = Vec::new();
    for node in model.all_nodes() {
        let missing = formals(node).iter().enumerate().filter(|&(slot, _)| model[node].input(slot).is_none());
        pending.extend(missing.map(|(_, port)| port.value()));
    }
    let mut omitted = FxHashSet::default();
    while let Some(value) = pending.pop() {
        if omitted.insert(value) {
            pending.extend(model[value].uses().iter().filter_map(|reader| match *reader {
                Use::Node(node, slot) => Some(formals(node).get(slot as usize)?.value()),
                Use::Output(..) => None,
            }));
        }
    }
    omitted
}

fn set_version(opsets: &mut Opsets, target: i64) {
    for (domain, version) in &mut opsets.entries {
        if canonical_domain(domain.as_deref().unwrap_or("")).is_empty() {
            *version = target;
        }
    }
}
