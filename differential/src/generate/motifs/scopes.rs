//! What crosses the border of a branch or a function other than as a plain tensor that fits.

use graphwright::tensor::Tensor;

use super::control::{condition, strict, subgraph};
use super::prelude::*;
use crate::generate::text::declare_rank;

pub const MOTIFS: &[Motif] =
    &[sequence_through_branch, sequence_through_loop, optional_through_branch, misfit_branch, omitted_operand];

/// Declares a sequence or an optional of tensors with the type and rank of `item`.
fn declare_container(kind: &str, item: Value, container: Value) -> String {
    let declared = declare_rank(item);
    format!("{kind}({}) {container}", declared.rsplit_once(' ').map_or("", |(item, _)| item))
}

/// An If that gives a container of tensors like `item`, which `build` makes for each branch.
fn choose_container(
    g: &Graph,
    kind: &str,
    item: Value,
    condition: Value,
    build: impl Fn(usize) -> Value,
) -> Option<Value> {
    let branch = |side| {
        let (scope, result) = g.nested(false, || Some(build(side)))?;
        Some(format!("body {}", scope.text(&[], &[declare_container(kind, item, result)])))
    };
    let node = g.op("If", &[condition]).with_text("then_branch", &branch(0)?).with_text("else_branch", &branch(1)?);
    Some(Value { dtype: item.dtype, ..node.sequence() })
}

/// A branch makes the same sequence as the graph around it, which Identity passes on only from opset 14.
fn sequence_through_branch(g: &Graph) -> Option<Value> {
    let (x, (condition, holds)) = (g.filled_data(g.float, 1..=2), condition(g)?);
    let (outer, lengths) = (g.op("SequenceConstruct", &[x]).sequence(), g.shuffled([1, g.range(1..=2)]));
    let chosen = choose_container(g, "seq", x, condition, |side| match lengths[side] {
        1 if g.opset >= 14 && g.coin() => g.op("Identity", &[outer]).sequence(),
        1 => g.op("SequenceConstruct", &[x]).sequence(),
        _ => g.op("SequenceInsert", &[outer, x]).sequence(),
    })?;
    if g.depth() == 0 && g.percent(30) {
        let outputs = [outer, chosen].map(|sequence| declare_container("seq", x, sequence));
        g.state.borrow_mut().containers.extend(outputs);
    }
    let joined = |sequence, length: Size| {
        g.op("ConcatFromSequence", &[sequence]).with("axis", 0).gives(&x.shape.with(0, x.shape[0] * length))
    };
    joined(outer, Size::ONE);
    Some(joined(chosen, Size(holds.map(|holds| lengths[usize::from(!holds)]))))
}

fn sequence_through_loop(g: &Graph) -> Option<Value> {
    let (x, trips) = (g.filled_data(g.float, 1..=2), g.range(0..=2));
    let start = g.op("SequenceConstruct", &[x]).sequence();
    let [iteration, proceeds, items] = [I64, Bool, x.dtype].map(|dtype| g.local(dtype, &[], true));
    let (scope, (again, longer)) = g.nested(false, || {
        Some((g.unary("Identity", proceeds), g.op("SequenceInsert", &[items, g.activation(x)]).sequence()))
    })?;
    let inputs = [declare_rank(iteration), declare_rank(proceeds), declare_container("seq", x, items)];
    let body = scope.text(&inputs, &[declare_rank(again), declare_container("seq", x, longer)]);
    let node = g.op("Loop", &[g.scalar(I64, trips as f64), g.scalar(Bool, 1.0), start]);
    let all = Value { dtype: x.dtype, ..node.with_text("body", &format!("body {body}")).sequence() };
    g.require(g.opset >= 13);
    Some(g.op("ConcatFromSequence", &[all]).with("axis", 0).gives(&x.shape.with(0, x.shape[0] * (trips + 1))))
}

fn optional_through_branch(g: &Graph) -> Option<Value> {
    let x = g.floats(0..=2);
    let wrap = |x| g.op("Optional", &[x]).sequence();
    let (outer, is_outer) = (wrap(x), g.coin());
    let inner = match g.opset {
        // Neither If nor Identity takes an optional yet.
        15 => wrap(x),
        _ => choose_container(g, "optional", x, condition(g)?.0, |side| match side {
            0 if is_outer => g.op("Identity", &[outer]).sequence(),
            0 => wrap(x),
            _ => wrap(g.activation(x)),
        })?,
    };
    let [first, second] =
        [outer, inner].map(|optional| g.op("OptionalGetElement", &[optional]).of_container().typed(x.dtype, &x.shape));
    Some(g.binary("Add", first, second))
}

/// A branch that never runs, and fits only another shape than the one that a computed target hides.
fn misfit_branch(g: &Graph) -> Option<Value> {
    let x = g.input(g.float, &sizes![g.range(1..=2), 2, g.range(2..=3)]);
    let target = g.hidden(|| g.concat(&[g.length(x, 0), g.ints(&[-1])], 0));
    let flat = g.op("Reshape", &[x, target]).gives(&[x.shape[0], count(&x.shape[1..])]);
    let misread = Value { shape: flat.shape.with(1, flat.last() + 1), ..flat };
    let branch = |x| Some(subgraph(g, &[], || Some(vec![g.reduce("ReduceSum", strict(g, x), &[0, 1], false)]))?.0);
    let side = g.coin();
    let [then, otherwise] = if side { [flat, misread] } else { [misread, flat] };
    let node = g.op("If", &[g.fed([side; 2].map(Tensor::scalar))]).with_text("then_branch", &branch(then)?);
    Some(node.with_text("else_branch", &branch(otherwise)?).typed(x.dtype, &[]))
}

/// A function that hands on an operand which some of its calls leave out.
fn omitted_operand(g: &Graph) -> Option<Value> {
    let x = g.input(F32, &sizes![4, 1, g.extent() + 1]);
    // The opsets that take the body, the body, its operand, and the result's shapes with and without that.
    let (opsets, body, operand, shapes) = match g.range(0..=4) {
        0 => (13..=17, "y, rest = Split(x, a)", g.ints(&[1, 3]), [1, 2].map(|rows| x.shape.with(0, rows).to_vec())),
        1 => (11..=28, "y = Clip(x, a)", g.scalar(F32, 0.0), [(); 2].map(|()| x.shape.to_vec())),
        2 => (13..=28, "y = ReduceSum(x, a)", g.ints(&[0]), [x.shape.with(0, 1).to_vec(), sizes![1, 1, 1]]),
        3 => (18..=28, "y = ReduceMean(x, a)", g.ints(&[0]), [x.shape.with(0, 1).to_vec(), sizes![1, 1, 1]]),
        _ => (13..=28, "y = Squeeze(x, a)", g.ints(&[1]), [(); 2].map(|()| sizes![4, x.last()])),
    };
    g.require(g.ir_version >= 8 && opsets.contains(&g.opset));
    let name = format!("F{}", g.state.borrow().functions.len());
    let text = format!("<domain: \"local\", {}>\n{name} (x, a) => (y) {{ {body} }}", g.imports(body));
    g.state.borrow_mut().functions.push(text);
    let op = format!("local.{name}");
    if g.coin() {
        g.op(&op, &[x, operand]).gives(&shapes[0]);
    }
    Some(g.op(&op, &[x, Value::ABSENT]).gives(&shapes[1]))
}
