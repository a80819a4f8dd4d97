//! Inference through If, Loop, Scan, SequenceMap and calls of local functions.

use rustc_hash::FxHashMap;

use super::hazards::{Hazard, shapes_clash};
use super::lattice::map_dims;
use super::walk::{Runs, Scope, Walk, declared};
use crate::dim::{Atom, Dim, Symbol};
use crate::ir::{GraphId, NodeId, Operator, Port, TiedAxes};
use crate::ops::{Content, Dims, Fact, lookup, normalize_axis};
use crate::tensor::{DType, Tensor};

/// After this many rounds without a fixed point, only the element types of carried values are kept.
const MAX_ROUNDS: usize = 6;

impl Walk<'_> {
    pub(super) fn control_flow(&mut self, node: NodeId, op: &Operator, opset: i64, scope: Scope) -> Option<Vec<Fact>> {
        let inputs = self.input_facts(node);
        let graph = |name| op.attributes.graph(name).ok().flatten();
        match lookup(op, opset).map(|entry| entry.name) {
            Some("If") => {
                self.branches(node, opset, inputs.first()?, [graph("then_branch")?, graph("else_branch")?], scope)
            }
            Some("Loop") => self.repetition(node, &inputs, graph("body")?, scope),
            Some("Scan") if opset >= 9 => self.scan(op, &inputs, graph("body")?, scope),
            Some("Scan") => self.batched_scan(op, inputs.get(1..)?, graph("body")?, scope),
            Some("SequenceMap") => self.sequence_map(&inputs, graph("body")?, scope),
            _ => {
                for body in op.attributes.graphs() {
                    self.body(body, &[], scope);
                }
                None
            }
        }
    }

    /// Walks the body with this call's inputs, and then forgets them: other calls share the body.
    pub(super) fn function_call(&mut self, node: NodeId, op: &Operator, outer: Scope) -> Option<Vec<Fact>> {
        let function = self.model.function(op)?;
        let mut bindings = function.signature.attributes.clone();
        for (name, attribute) in op.attributes.iter() {
            bindings.set(name, attribute.value.clone());
        }
        let checkpoint = self.checkpoint();
        let caller = outer.caller.or(Some(node));
        let scope = Scope { opsets: &function.opsets, bindings: Some(&bindings), caller, runs: outer.runs };
        let outputs = self.body(function.body, &self.input_facts(node), scope);
        self.roll_back(checkpoint);
        // The body ran once, so its own sizes live on under new symbols.
        let mut renamed = FxHashMap::default();
        let mut rename = |dim: &Dim| {
            dim.any_atom(&mut |atom| {
                if let Atom::Symbol(symbol) = atom
                    && self.is_local(symbol, function.body)
                {
                    renamed.entry(symbol.clone()).or_insert_with(|| self.facts.symbols.fresh());
                }
                false
            });
            Some(dim.substitute(&|symbol| renamed.get(symbol).cloned()))
        };
        Some(outputs?.iter().map(|output| map_dims(output, &mut rename)).collect())
    }

    fn branches(
        &mut self,
        node: NodeId,
        opset: i64,
        condition: &Fact,
        bodies: [GraphId; 2],
        scope: Scope,
    ) -> Option<Vec<Fact>> {
        let taken = truth(condition);
        let [when_true, when_false] = [(bodies[0], true), (bodies[1], false)].map(|(body, chosen_by)| {
            let scope = if taken == Some(!chosen_by) { scope.at_most(Runs::Never) } else { scope };
            let outputs = self.body(body, &[], scope)?;
            Some(outputs.iter().map(|output| self.outside(output, body)).collect::<Vec<_>>())
        });
        let mut pairs = when_true.iter().flatten().zip(when_false.iter().flatten());
        if opset < 11 && pairs.any(|(a, b)| shapes_clash(a, b)) {
            self.note(
                Hazard::BranchesDiffer { is_optional: taken.is_none() && scope.runs != Runs::Never },
                node,
                scope,
            );
        }
        match taken {
            Some(true) => when_true,
            Some(false) => when_false,
            None => Some(when_true?.iter().zip(&when_false?).map(|(a, b)| a.join(b)).collect()),
        }
    }

    fn repetition(&mut self, node: NodeId, inputs: &[Fact], body: GraphId, scope: Scope) -> Option<Vec<Fact>> {
        let [counter, condition, ..] = self.model[body].inputs() else { return None };
        let starts = self.model[node].input(1).is_none() || inputs.get(1).and_then(truth) == Some(true);
        let mut going_on = single_element(condition, DType::Bool);
        if let Some(shape) = going_on.static_shape().filter(|_| starts) {
            going_on = Tensor::new(&shape, vec![true]).ok()?.into();
        }
        let carried = [&[going_on], inputs.get(2..).unwrap_or_default()].concat();
        let counter = [single_element(counter, DType::I64)];
        let (carried, outputs) = self.fixed_point(body, &counter, carried, &[], scope)?;

        let never_breaks = starts && truth(&outputs[0]) == Some(true);
        let limit = inputs.first().and_then(Fact::known_elements).and_then(|limit| limit.first().cloned());
        let runs =
            starts && (self.model[node].input(0).is_none() || limit.as_ref().and_then(Dim::lower_bound) >= Some(1));
        let trips = match limit.filter(|_| never_breaks) {
            Some(limit) => limit.max_with(&Dim::ZERO),
            None => self.facts.symbols.fresh(),
        };
        let stack = |output: &Fact| {
            // With no iteration to look at, a runtime makes up the sizes that are not constants.
            let output = map_dims(output, &mut |size| (runs || size.as_int().is_some()).then(|| size.clone()));
            with_axis(&output, 0, &trips)
        };
        Some(carried[1..].iter().cloned().chain(outputs[carried.len()..].iter().map(stack)).collect())
    }

    fn scan(&mut self, op: &Operator, inputs: &[Fact], body: GraphId, scope: Scope) -> Option<Vec<Fact>> {
        let (states, scanned) = split_scan_inputs(op, inputs)?;
        let input_axes = op.attributes.ints("scan_input_axes").ok()?.unwrap_or_default();
        let output_axes = op.attributes.ints("scan_output_axes").ok()?.unwrap_or_default();
        let axis = |axes: &[i64], index: usize| axes.get(index).copied().unwrap_or(0);
        let (slices, lengths): (Vec<_>, Vec<_>) =
            scanned.iter().enumerate().map(|(index, input)| without_axis(input, axis(input_axes, index))).unzip();
        let length = lengths.into_iter().flatten().min().unwrap_or_else(|| self.facts.symbols.fresh());
        let (mut results, outputs) = self.fixed_point(body, &[], states.to_vec(), &slices, scope)?;
        let stacked = outputs[states.len()..].iter().enumerate();
        results.extend(stacked.map(|(index, output)| with_axis(output, axis(output_axes, index), &length)));
        Some(results)
    }

    /// Before opset 9, every operand of Scan has a leading batch axis.
    fn batched_scan(&mut self, op: &Operator, inputs: &[Fact], body: GraphId, scope: Scope) -> Option<Vec<Fact>> {
        let (samples, batches): (Vec<_>, Vec<_>) = inputs.iter().map(|input| without_axis(input, 0)).unzip();
        let batch = batches.into_iter().flatten().min().unwrap_or_else(|| self.facts.symbols.fresh());
        Some(self.scan(op, &samples, body, scope)?.iter().map(|output| with_axis(output, 0, &batch)).collect())
    }

    fn sequence_map(&mut self, inputs: &[Fact], body: GraphId, scope: Scope) -> Option<Vec<Fact>> {
        let items: Vec<Fact> = inputs.iter().map(|input| input.item().unwrap_or_else(|| input.clone())).collect();
        let outputs = self.body(body, &items, scope)?;
        Some(outputs.iter().map(|item| Content::SequenceOf(self.outside(item, body).into()).into()).collect())
    }

    /// Finds what holds for the `carried` values in every iteration, by assuming all that holds at the start and
    /// giving up what the body does not preserve. The body takes `before`, `carried` and `after`, and returns the
    /// carried values first. The result is their facts and those of all the body's outputs, as seen from outside.
    fn fixed_point(
        &mut self,
        body: GraphId,
        before: &[Fact],
        mut carried: Vec<Fact>,
        after: &[Fact],
        scope: Scope,
    ) -> Option<(Vec<Fact>, Vec<Fact>)> {
        let checkpoint = self.checkpoint();
        for round in 1.. {
            let outputs = self.body(body, &[before, &carried, after].concat(), scope);
            let Some(outputs) = outputs.filter(|outputs| outputs.len() >= carried.len()) else { break };
            let outputs: Vec<Fact> = outputs.iter().map(|output| self.outside(output, body)).collect();
            let widened: Vec<Fact> = carried.iter().zip(&outputs).map(|(held, next)| held.join(next)).collect();
            if widened == carried || round > MAX_ROUNDS {
                return Some((carried, outputs));
            }
            self.roll_back(checkpoint);
            carried = widened;
            if round == MAX_ROUNDS {
                carried.iter_mut().for_each(|fact| *fact = Fact::new(fact.dtype, None));
            }
        }
        self.roll_back(checkpoint);
        None
    }

    /// A fact from inside a body, less the sizes that differ from one run of the body to the next.
    fn outside(&self, fact: &Fact, body: GraphId) -> Fact {
        let mut is_local = |atom: &Atom| matches!(atom, Atom::Symbol(symbol) if self.is_local(symbol, body));
        map_dims(fact, &mut |dim| (!dim.any_atom(&mut is_local)).then(|| dim.clone()))
    }

    fn is_local(&self, symbol: &Symbol, body: GraphId) -> bool {
        let Symbol::Fresh(id) = *symbol else { return false };
        let origin = self.facts.origins.get(id as usize).copied().flatten();
        origin.is_none_or(|value| self.model.scopes(self.model[value].graph()).any(|graph| graph == body))
    }

    fn input_facts(&self, node: NodeId) -> Vec<Fact> {
        let fact = |input: &Option<_>| input.map(|value| self.facts.get(value).clone()).unwrap_or_default();
        self.model[node].inputs().iter().map(fact).collect()
    }
}

fn truth(condition: &Fact) -> Option<bool> {
    match condition.known_elements()?.as_slice() {
        [element] => Some(element.as_int()? != 0),
        _ => None,
    }
}

/// A loop's counter or condition. Runtimes pass it as a scalar or a vector of one, whichever the body declares.
fn single_element(port: &Port, dtype: DType) -> Fact {
    let shape = declared(&port.info, &TiedAxes::default()).shape.filter(|shape| shape.iter().all(|size| *size == 1));
    Fact::new(Some(dtype), shape)
}

fn split_scan_inputs<'a>(op: &Operator, inputs: &'a [Fact]) -> Option<(&'a [Fact], &'a [Fact])> {
    let scanned = usize::try_from(op.attributes.int("num_scan_inputs").ok()??).ok()?;
    inputs.split_at_checked(inputs.len().checked_sub(scanned)?)
}

/// One slice of a tensor along an axis, and the number of such slices.
fn without_axis(fact: &Fact, axis: i64) -> (Fact, Option<Dim>) {
    let split = fact.shape.clone().and_then(|mut shape| {
        let length = shape.remove(normalize_axis(axis, shape.len()).ok()?);
        Some((shape, length))
    });
    let (shape, length) = split.unzip();
    (Fact::new(fact.dtype, shape), length)
}

fn with_axis(fact: &Fact, axis: i64, length: &Dim) -> Fact {
    let insert = |mut shape: Dims| {
        shape.insert(normalize_axis(axis, shape.len() + 1).ok()?, length.clone());
        Some(shape)
    };
    Fact::new(fact.dtype, fact.shape.clone().and_then(insert))
}
