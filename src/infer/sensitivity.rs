//! Which floats must keep their bits, because a last bit could become a whole step further on.
//!
//! The analysis starts at each operand at which a result [jumps](Jump), and walks back through the floats that lead
//! to it. It stops where the model itself no longer fixes the bits: a sum of products comes out differently in every
//! runtime, so whatever follows one is *noisy*.
//!
//! | Jump | At | Reaches back |
//! |---|---|---|
//! | Step | Floor, a Cast to integers, a Resize's scales, `(x + large) - large` | To the last sum of products |
//! | Tie | Comparisons, ArgMax, TopK, quantization | Through values that are not noisy |
//! | Edge | Log, Sqrt, Acos, a divisor | Through values that are not noisy, to a clamp or an epsilon |
//! | ZeroSign | A divisor | To the last sum of products, or to a value that cannot be -0 |

use rustc_hash::FxHashMap;

use super::Facts;
use crate::ir::{Def, GraphId, Model, NodeId, Port, ValueId};
use crate::ops::{Call, Jump, Role, Trait};

/// How many nodes may stand between adding a large number and taking it away again.
const MAX_TRICK_STEPS: usize = 8;

#[derive(Clone, Copy, Default)]
struct Mark {
    is_noisy: bool,
    /// For each [`Jump`], a node at which the value leads to one.
    jumps: [Option<NodeId>; Jump::ALL.len()],
}

/// The jumps that each value of one model leads to.
#[derive(Default)]
pub(crate) struct Sensitivity {
    marks: Vec<Mark>,
    /// The calls of each local function, by its body.
    callers: FxHashMap<GraphId, Vec<NodeId>>,
}

impl Sensitivity {
    pub fn of(model: &Model, facts: &Facts) -> Sensitivity {
        let mut sensitivity = Sensitivity::default();
        sensitivity.update(model, facts, &model.all_nodes(), &[]);
        sensitivity
    }

    /// A node at which the value leads to such a jump.
    pub fn leads_to(&self, value: ValueId, jump: Jump) -> Option<NodeId> {
        self.marks.get(value.index())?.jumps[jump as usize]
    }

    /// Takes in new nodes, each listed after those that it reads, and values that stand in for old ones. It forgets
    /// nothing, so it errs towards keeping bits.
    pub fn update(&mut self, model: &Model, facts: &Facts, added: &[NodeId], replaced: &[(ValueId, ValueId)]) {
        self.marks.resize(model.value_capacity(), Mark::default());
        let mut pending = Vec::new();
        for &node in added {
            self.spread_noise(model, facts, node);
            self.find_jumps(model, facts, node, &mut pending);
        }
        for &(old, new) in replaced {
            pending.extend(self.jumps_of(old).map(|(jump, cause)| (new, jump, cause)));
        }
        while let Some((value, jump, cause)) = pending.pop() {
            if self.mark(model, facts, value, jump, cause) {
                pending.extend(self.sources(model, facts, value, jump).into_iter().map(|source| (source, jump, cause)));
            }
        }
    }

    fn jumps_of(&self, value: ValueId) -> impl Iterator<Item = (Jump, NodeId)> {
        Jump::ALL.into_iter().filter_map(move |jump| Some((jump, self.leads_to(value, jump)?)))
    }

    fn is_noisy(&self, value: ValueId) -> bool {
        self.marks[value.index()].is_noisy
    }

    fn spread_noise(&mut self, model: &Model, facts: &Facts, node: NodeId) {
        let reads_noise = model.dependencies(node).any(|value| self.is_noisy(value));
        let is_noisy = match facts.call(model, node) {
            Some(call) if call.op.has(Trait::Noisy) => true,
            // Sizes, indices and truth values are exact again. Quantized numbers stand for the noisy ones.
            Some(call) if matches!(call.op.role(0), Role::Measured) => false,
            Some(call) if matches!(call.jump(0), Some(Jump::Step | Jump::Tie)) => {
                reads_noise && call.op.has(Trait::Quantizes)
            }
            _ => reads_noise && model[node].op().attributes.graphs().next().is_none(),
        };
        for output in model[node].outputs().iter().flatten() {
            self.marks[output.index()].is_noisy = is_noisy;
        }
    }

    fn find_jumps(&mut self, model: &Model, facts: &Facts, node: NodeId, found: &mut Vec<(ValueId, Jump, NodeId)>) {
        let inputs = model[node].inputs().iter().enumerate().filter_map(|(slot, input)| Some((slot, (*input)?)));
        if let Some(function) = model.function(model[node].op()) {
            self.callers.entry(function.body).or_default().push(node);
            for (slot, input) in inputs {
                let parameter = model[function.body].inputs().get(slot).map(Port::value);
                found
                    .extend(parameter.into_iter().flat_map(|it| self.jumps_of(it)).map(|(jump, at)| (input, jump, at)));
            }
        } else if let Some(call) = facts.call(model, node) {
            for (input, jump) in inputs.filter_map(|(slot, input)| Some((input, call.jump(slot)?))) {
                found.push((input, jump, node));
                found.extend((jump == Jump::ZeroSign).then_some((input, Jump::Edge, node)));
            }
            found.extend(rounded_by_cancelling(model, facts, node).map(|sum| (sum, Jump::Step, node)));
        }
    }

    /// Records that a value leads to a jump, and tells whether that is news for its sources.
    fn mark(&mut self, model: &Model, facts: &Facts, value: ValueId, jump: Jump, cause: NodeId) -> bool {
        let is_moot = self.leads_to(value, jump).is_some()
            || facts.get(value).dtype.is_some_and(|dtype| !dtype.is_float())
            || (matches!(jump, Jump::Tie | Jump::Edge) && self.is_noisy(value))
            || (jump == Jump::Edge && keeps_clear_of_edges(model, facts, value))
            || (jump == Jump::ZeroSign && never_gives_minus_zero(model, facts, value));
        if !is_moot {
            self.marks[value.index()].jumps[jump as usize] = Some(cause);
        }
        !is_moot
    }

    /// The values whose bits decide those of `value`.
    fn sources(&self, model: &Model, facts: &Facts, value: ValueId, jump: Jump) -> Vec<ValueId> {
        let (node, slot) = match model[value].def() {
            Def::Node(node, slot) => (node, slot as usize),
            Def::Input => return self.arguments(model, value),
            _ => return Vec::new(),
        };
        let op = model[node].op();
        if let Some(function) = model.function(op) {
            return model[function.body].outputs().get(slot).map(Port::value).into_iter().collect();
        }
        if op.attributes.graphs().next().is_some() {
            return op.attributes.graphs().flat_map(|body| carried(model, node, body, slot)).collect();
        }
        let inputs = model[node].inputs().iter().flatten().copied();
        match facts.call(model, node) {
            // A scale that is taken from noisy numbers is no more exact than a sum of them.
            Some(call) if call.op.has(Trait::Noisy) || call.op.name == "DynamicQuantizeLinear" => {
                inputs.filter(|&input| jump == Jump::Step && !self.is_noisy(input)).collect()
            }
            Some(call) if matches!(call.op.role(1), Role::Typed) => inputs.take(1).collect(),
            _ => inputs.collect(),
        }
    }

    /// What a body's input may be bound to.
    fn arguments(&self, model: &Model, input: ValueId) -> Vec<ValueId> {
        let body = model[input].graph();
        let Some(parent) = model[body].parent() else {
            let Some(callers) = self.callers.get(&body) else { return Vec::new() };
            let slot = model[body].inputs().iter().position(|port| port.value() == input);
            return callers.iter().filter_map(|&call| model[call].input(slot?)).collect();
        };
        let ports = model[body].inputs();
        let Some(slot) = ports.iter().position(|port| port.value() == input) else { return Vec::new() };
        let first = (slot + model[parent].inputs().len()).checked_sub(ports.len());
        let later = slot.checked_sub(leading_ports(model, parent).0).map(|place| carried(model, parent, body, place));
        first.and_then(|slot| model[parent].input(slot)).into_iter().chain(later.into_iter().flatten()).collect()
    }
}

/// The inputs and the outputs of a body that come before the carried values: a Loop's counter and condition.
fn leading_ports(model: &Model, node: NodeId) -> (usize, usize) {
    if model[node].op().is("Loop") { (2, 1) } else { (0, 0) }
}

/// The input and the output of a body that stand for an output of its node.
fn carried(model: &Model, node: NodeId, body: GraphId, place: usize) -> impl Iterator<Item = ValueId> {
    let (inputs, outputs) = leading_ports(model, node);
    let ports = [model[body].inputs().get(place + inputs), model[body].outputs().get(place + outputs)];
    ports.into_iter().flatten().map(Port::value)
}

fn all_elements(call: &Call, slot: usize, test: impl Fn(f64) -> bool) -> bool {
    const MAX_ELEMENTS: usize = 1 << 16;
    let tensor = call.optional(slot).and_then(|fact| fact.constant()).filter(|tensor| tensor.len() <= MAX_ELEMENTS);
    tensor.and_then(|tensor| tensor.to_f64s().ok()).is_some_and(|all| all.into_iter().all(test))
}

fn never_gives_minus_zero(model: &Model, facts: &Facts, value: ValueId) -> bool {
    let Some((node, call)) = model[value].producer().and_then(|node| Some((node, facts.call(model, node)?))) else {
        return false;
    };
    let either = |test: fn(f64) -> bool| (0..2).any(|slot| all_elements(&call, slot, test));
    match call.op.name {
        _ if call.op.has(Trait::Unsigned) => true,
        "Add" | "Sub" => either(|number| number != 0.0),
        "Max" => either(|number| number > 0.0),
        "Clip" => crate::ops::Clip::of(&call).is_ok_and(|clip| clip.min.is_some_and(|min| min > 0.0)),
        "Mul" => model[node].input(0) == model[node].input(1),
        "Pow" => all_elements(&call, 1, |exponent| exponent.abs() % 2.0 != 1.0),
        _ => false,
    }
}

/// Whether the model takes care that a value stays inside a domain: by a clamp, an epsilon, or an exponential.
fn keeps_clear_of_edges(model: &Model, facts: &Facts, value: ValueId) -> bool {
    let Some(call) = model[value].producer().and_then(|node| facts.call(model, node)) else { return false };
    let either = |test: fn(f64) -> bool| (0..2).any(|slot| all_elements(&call, slot, test));
    match call.op.name {
        "Clip" => crate::ops::Clip::of(&call).is_ok_and(|clip| clip.min.is_some_and(|min| min != 0.0)),
        "Exp" | "Softplus" => true,
        "Max" => either(|number| number > 0.0),
        "Add" => either(|number| number > 0.0 && number < 0.1),
        _ => false,
    }
}

/// The sum that `node` undoes in `(x + large) - large`, which leaves `x` rounded to the last place of `large`.
fn rounded_by_cancelling(model: &Model, facts: &Facts, node: NodeId) -> Option<ValueId> {
    let op = model[node].op();
    let operands = [model[node].input(0)?, model[node].input(1)?];
    if !(op.is("Add") || op.is("Sub") || op.is("Sum")) {
        return None;
    }
    let adds_again = |sum: NodeId| model[sum].op().is("Add") && model[sum].inputs().contains(&Some(operands[1]));
    if op.is("Sub") && model[operands[0]].producer().is_some_and(adds_again) {
        return Some(operands[0]);
    }
    let is_computed = |value: &ValueId| facts.get(*value).constant().is_none();
    let earlier = |value: &ValueId| {
        let step = model[*value].producer()?;
        let is_noisy = facts.call(model, step)?.op.has(Trait::Noisy);
        model[step].inputs().iter().flatten().copied().find(is_computed).filter(|_| !is_noisy)
    };
    let start = operands.into_iter().find(is_computed).filter(|_| adds_large_number(model, facts, node))?;
    let mut way = std::iter::successors(Some(start), earlier).take(MAX_TRICK_STEPS);
    way.find(|&value| model[value].producer().is_some_and(|step| adds_large_number(model, facts, step)))
}

/// Whether a node adds a constant beside which a number near 1 loses two fifths of its bits.
fn adds_large_number(model: &Model, facts: &Facts, node: NodeId) -> bool {
    let Some(call) = facts.call(model, node) else { return false };
    let mut addends = match call.op.name {
        "Add" | "Sub" | "Sum" => 0..call.inputs.len(),
        _ if call.op.has(Trait::Noisy) => 2..3,
        _ => return false,
    };
    addends.any(|slot| {
        let bits = call.optional(slot).and_then(|fact| fact.dtype?.significand_bits());
        bits.is_some_and(|bits| all_elements(&call, slot, |number| number.abs() >= 2f64.powi(2 * bits / 5)))
    })
}
