//! Branches, loops, local functions and sequences. Their bodies hold other motifs, and read outer values.

use graphwright::tensor::Tensor;

use super::grow;
use super::prelude::*;
use crate::generate::graph::Name;
use crate::generate::text::{declare_rank, list};

pub const MOTIFS: &[Motif] = &[branch, branch, guarded_branch, repeat, repeat, guarded_loop, scan, call, sequence];

const MAX_DEPTH: usize = 2;

/// A subgraph with these inputs, and the values that it returns.
pub fn subgraph(
    g: &Graph,
    inputs: &[Value],
    build: impl FnOnce() -> Option<Vec<Value>>,
) -> Option<(String, Vec<Value>)> {
    if g.depth() >= MAX_DEPTH {
        return None;
    }
    let first = g.state.borrow().locals;
    let (scope, outputs) = g.nested(false, || {
        let mut outputs: Vec<Value> = Vec::new();
        for value in build()? {
            // ONNX Runtime wants each output to come from a node of its own in the subgraph.
            let is_own = matches!(value.name, Name::Local(number) if number > first) && !outputs.contains(&value);
            outputs.push(if is_own { value } else { g.unary("Identity", value) });
        }
        Some(outputs)
    })?;
    let declare = |values: &[Value]| values.iter().map(|&value| declare_rank(value)).collect::<Vec<_>>();
    Some((format!("body {}", scope.text(&declare(inputs), &declare(&outputs))), outputs))
}

/// A condition that is constant, fed, or follows from a size, and its value in each run.
pub fn condition(g: &Graph) -> Option<(Value, [bool; 2])> {
    let holds = [g.coin(), g.coin()];
    Some(match g.range(0..=3) {
        0 => (g.full(Bool, &g.mostly(sizes![], &[sizes![1]]), f64::from(holds[0])), [holds[0]; 2]),
        1 => (g.fed(holds.map(Tensor::scalar)), holds),
        _ => {
            let x = g.data_for("Shape", 1..=4);
            let (axis, limit) = (g.axis_of(x)?, g.range(0..=3));
            let (op, holds) = match g.coin() {
                true => ("Greater", x.shape[axis].0.map(|length| length > limit)),
                false => ("Equal", x.shape[axis].0.map(|length| length == limit)),
            };
            (g.hidden(|| g.binary(op, g.length(x, axis), g.ints(&[limit]))), holds)
        }
    })
}

/// A value with a dynamic axis, that axis, and the value as it is in one run alone.
///
/// What is built on the last is valid in that run only, as is a Squeeze that an If guards.
fn in_one_run(g: &Graph, run: usize) -> Option<(Value, usize, Value)> {
    let is_dynamic = |size: &Size| size.fixed().is_none();
    let x = g.data_or(g.float, &g.shape(1..=3), |x| x.shape.iter().any(is_dynamic));
    let axis = x.shape.iter().position(is_dynamic)?;
    Some((x, axis, Value { shape: x.shape.with(axis, x.shape[axis].0[run]), ..x }))
}

/// A node that fails unless `x` has just this shape.
pub fn strict(g: &Graph, x: Value) -> Value {
    let lengths: Vec<i64> = x.shape.iter().map(|size| size.fixed().filter(|&length| length > 0).unwrap_or(0)).collect();
    match g.range(0..=3) {
        0 => g.op("Reshape", &[x, g.ints(&lengths)]).alike(),
        1 => g.dense(x, 2),
        2 => g.concat(&[x, g.weights(x.dtype, &x.shape)], x.rank() - 1),
        _ => g.commuted("Add", x, g.weights(x.dtype, &x.shape)),
    }
}

fn branch(g: &Graph) -> Option<Value> {
    let (condition, holds) = condition(g)?;
    choose(g, condition, holds, g.coin(), || (0..g.pick(&[1, 1, 2])).map(|_| grow(g)).collect())
}

/// What the branch proves about a size holds only inside it.
fn guarded_branch(g: &Graph) -> Option<Value> {
    let run = g.range(0..=1);
    let (x, axis, assumed) = in_one_run(g, run)?;
    let condition = g.hidden(|| g.binary("Equal", g.length(x, axis), g.ints(&[assumed.shape[axis].least()])));
    choose(g, condition, [run == 0, run == 1], true, || vec![strict(g, assumed)])?;
    Some(g.reshape(g.activation(x), &super::shapes::regrouped(g, &x.shape)))
}

/// An If with what `build` gives in the branch for `side`, and other values of the same ranks in the other.
fn choose(
    g: &Graph,
    condition: Value,
    holds: [bool; 2],
    side: bool,
    build: impl FnOnce() -> Vec<Value>,
) -> Option<Value> {
    let first_name = g.state.borrow().locals;
    let (mut one, taken) = subgraph(g, &[], || Some(build()))?;
    let last_name = std::mem::replace(&mut g.state.borrow_mut().locals, first_name);
    let counterpart = |like: &Value| {
        let x = if g.percent(70) {
            g.shaped(like.dtype, &like.shape)
        } else {
            g.data(like.dtype, like.rank()..=like.rank())
        };
        if g.coin() { g.activation(x) } else { g.unary("Identity", x) }
    };
    let (mut other, skipped) = subgraph(g, &[], || Some(taken.iter().map(counterpart).collect()))?;
    let names = last_name.max(g.state.borrow().locals);
    g.state.borrow_mut().locals = names;
    let mut results = [taken, skipped];
    if !side {
        std::mem::swap(&mut one, &mut other);
        results.reverse();
    }
    let shape = |slot: usize| {
        let size = |axis: usize| Size([0, 1].map(|run| results[usize::from(!holds[run])][slot].shape[axis].0[run]));
        (0..results[0][slot].rank()).map(size).collect::<Vec<_>>()
    };
    let shapes: Vec<Vec<Size>> = (0..results[0].len()).map(shape).collect();
    let types: Vec<_> = results[0].iter().zip(&shapes).map(|(result, shape)| (result.dtype, &shape[..])).collect();
    Some(g.op("If", &[condition]).with_text("then_branch", &one).with_text("else_branch", &other).outputs(&types)[0])
}

/// The next state of a loop, partly made of what is the same in every iteration.
fn updated(g: &Graph, state: Value) -> Value {
    let invariant = g.activation(g.shaped(state.dtype, &state.shape));
    g.commuted(g.pick(&["Add", "Sub", "Max"]), g.activation(state), invariant)
}

fn repeat(g: &Graph) -> Option<Value> {
    let x = g.filled_data(g.dtype_for("Add"), 0..=3);
    let limit = if g.percent(70) { Size::from(g.pick(&[0, 1, 1, 2, 3])) } else { Size([g.range(0..=2), 3]) };
    let (starts, stops_after) = (g.percent(90), g.percent(20).then(|| g.range(1..=2)));
    let has_condition = !starts || stops_after.is_some() || g.percent(70);
    let trips = limit.map(|limit| if starts { limit.min(stops_after.unwrap_or(limit)) } else { 0 });
    let grows = x.rank() > 0 && g.percent(15);
    let inputs = [g.local(I64, &[], true), g.local(Bool, &[], true), g.local(x.dtype, &x.shape, !x.dtype.is_float())];
    let [iteration, proceeds, state] = inputs;
    let (body, results) = subgraph(g, &inputs, || {
        let proceeds = g.hidden(|| {
            stops_after.map_or(proceeds, |last| g.binary("Less", iteration, g.scalar(I64, (last - 1) as f64)))
        });
        let next = if grows { g.hidden(|| g.concat(&[state, x], 0)) } else { updated(g, g.offer(state)) };
        let scanned = |_| if g.percent(25) { g.cast(iteration, F32) } else { grow(g) };
        // The shape of a scan output without iterations is the runtime's choice.
        Some([proceeds, next].into_iter().chain((0..trips.least().min(g.range(0..=1))).map(scanned)).collect())
    })?;
    let limit = match limit.fixed() {
        _ if stops_after.is_some_and(|last| last <= limit.least()) && g.coin() => Value::ABSENT,
        Some(limit) => g.scalar(I64, limit as f64),
        None => g.fed(limit.0.map(Tensor::scalar)),
    };
    let condition = if has_condition { g.scalar(Bool, f64::from(starts)) } else { Value::ABSENT };
    let last = if grows { x.shape.with(0, x.shape[0] * (trips + 1)) } else { x.shape };
    let stacked: Vec<_> =
        results[2..].iter().map(|result| (result.dtype, [&[trips], &*result.shape].concat())).collect();
    let types: Vec<_> =
        [(x.dtype, &*last)].into_iter().chain(stacked.iter().map(|(dtype, shape)| (*dtype, &shape[..]))).collect();
    Some(g.op("Loop", &[limit, condition, x]).with_text("body", &body).outputs(&types)[0])
}

/// A loop that does not start in the run in which its body would fail.
fn guarded_loop(g: &Graph) -> Option<Value> {
    let run = g.range(0..=1);
    let (_, _, assumed) = in_one_run(g, run)?;
    let inputs = [g.local(I64, &[], true), g.local(Bool, &[], true), g.local(assumed.dtype, &[], false)];
    let (body, _) = subgraph(g, &inputs, || {
        let y = strict(g, assumed);
        Some(vec![
            inputs[1],
            g.binary("Add", inputs[2], g.reduce("ReduceSum", y, &(0..y.rank()).collect::<Vec<_>>(), false)),
        ])
    })?;
    let trips = g.fed([0, 1].map(|other| Tensor::scalar(if other == run { 2i64 } else { 0 })));
    let node = g.op("Loop", &[trips, g.optional(50, || g.scalar(Bool, 1.0)), g.scalar(assumed.dtype, 1.0)]);
    Some(node.with_text("body", &body).typed(assumed.dtype, &[]))
}

fn scan(g: &Graph) -> Option<Value> {
    let x = g.filled_data(g.float, 1..=3);
    let axis = g.axis_of(x)?;
    let row = [&x.shape[..axis], &x.shape[axis + 1..]].concat();
    let inputs = [(); 2].map(|()| g.local(x.dtype, &row, false));
    let (body, results) = subgraph(g, &inputs, || {
        let next = g.binary("Add", updated(g, inputs[0]), g.offer(inputs[1]));
        Some(vec![next, if g.coin() { grow(g) } else { next }])
    })?;
    g.require(g.opset >= 9);
    let (mut stacked, stack_axis) = (results[1].shape.to_vec(), g.range(0..=results[1].rank()));
    stacked.insert(stack_axis, x.shape[axis]);
    let node = g.op("Scan", &[g.shaped(x.dtype, &row), x]).with_text("body", &body).with("num_scan_inputs", 1);
    let node = node
        .unless("scan_input_axes", [g.axis(axis, x.rank())], [0])
        .unless("scan_output_axes", [g.axis(stack_axis, stacked.len())], [0])
        .unless("scan_input_directions", [g.range(0..=1)], [0])
        .unless("scan_output_directions", [g.range(0..=1)], [0]);
    Some(node.outputs(&[(x.dtype, &row), (results[1].dtype, &stacked)])[1])
}

/// A function whose parameters are all the outer values that a motif reads. It is called once or twice.
fn call(g: &Graph) -> Option<Value> {
    if g.ir_version < 8 || g.depth() >= MAX_DEPTH {
        return None;
    }
    let first = g.state.borrow().locals;
    let (scope, result) = g.nested(true, || {
        let y = grow(g);
        Some(if g.runs("LeakyRelu", y.dtype) {
            g.op("LeakyRelu", &[y]).with_text("alpha: float", "@slope").alike()
        } else {
            g.unary("Identity", y)
        })
    })?;
    let mut parameters: Vec<Value> = Vec::new();
    for &read in &scope.reads {
        let is_outer =
            matches!(read.name, Name::Global(_)) || matches!(read.name, Name::Local(number) if number <= first);
        parameters.extend(Some(read).filter(|read| is_outer && parameters.iter().all(|known| known.name != read.name)));
    }
    let name = format!("F{}", g.state.borrow().functions.len());
    let slope = if g.ir_version >= 9 && g.coin() { "slope: float = 0.3" } else { "slope" };
    let body = scope.text(&[list(&parameters)], &[result.to_string()]);
    g.state.borrow_mut().functions.push(format!("<domain: \"local\", {}>\n{name}<{slope}> {body}", g.imports(&body)));
    let op = format!("local.{name}");
    let call = |_| {
        g.op(&op, &parameters).with_if(g.percent(70), "slope", g.pick(&[0.2, 0.5])).typed(result.dtype, &result.shape)
    };
    g.any((0..g.range(1..=2)).map(call))
}

fn sequence(g: &Graph) -> Option<Value> {
    let x = g.filled_data(g.dtype_for("SplitToSequence"), 1..=3);
    let axis = g.axis_of(x)?;
    let (items, item, length) = if g.coin() {
        let node = g.op("SplitToSequence", &[x]).unless("axis", g.axis(axis, x.rank()), 0);
        (node.sequence(), x.shape.with(axis, 1), x.shape[axis])
    } else {
        let pair = g.op("SequenceConstruct", &[x, g.shaped(x.dtype, &x.shape)]).sequence();
        (
            g.op("SequenceInsert", &[pair, g.activation(x), g.optional(50, || g.indices(I64, &[], 2.into()))])
                .sequence(),
            x.shape,
            3.into(),
        )
    };
    Some(match g.range(0..=3) {
        0 => g.op("SequenceLength", &[items]).typed(I64, &[]),
        1 => g.op("ConcatFromSequence", &[items]).with("axis", axis).gives(&item.with(axis, item[axis] * length)),
        2 => g
            .op("ConcatFromSequence", &[items])
            .with("axis", 0)
            .with("new_axis", 1)
            .gives(&[&[length], &*item].concat()),
        _ => g.op("SequenceAt", &[items, g.indices(I64, &[], length)]).gives(&item),
    })
}
