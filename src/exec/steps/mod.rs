//! The rules that choose a kernel for a task, one file for each family of operators.
//!
//! A rule sees a task whose shapes are all known and none of whose outputs is empty. It checks what its kernel
//! needs, and returns `None` to leave the task to the next rule and finally to the evaluator, which also words the
//! errors. Otherwise it asks for its operands, defines its outputs, and emits steps. It must not define anything
//! before it is sure. A `float16` task that no rule takes is offered again, disguised as `float`.
//! `elementwise::activation` is the shortest example, and `docs/internals/engine.md` walks through it.

/// Declines the task unless the condition holds.
macro_rules! require {
    ($condition:expr) => {
        let holds: bool = $condition;
        if !holds {
            return None;
        }
    };
}

mod attention;
mod conv;
mod elementwise;
mod embedding;
mod epilogue;
mod fallback;
mod float16;
mod formula;
mod gather;
mod group_norm;
mod integer;
mod movement;
mod non_finite;
mod normalize;
mod pool;
mod product;
mod random;
mod recurrent;
mod reduce;
mod signal;
mod spatial;
mod volume;

pub(super) use fallback::evaluate;
pub(super) use float16::change_width;
pub(super) use movement::copy;
pub(super) use random::draws;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::layout::Layout;
use super::lower::Lowering;
use super::step::{Operand, Source, Step};
use super::trace::{Task, Value};
use crate::ir::Operator;
use crate::tensor::{DType, Shape};
use graphwright_kernels::Workspace;

/// Lowers a task, or declines.
pub(super) type Rule = for<'a> fn(Task<'a>, &mut Lowering<'a>) -> Option<()>;

/// Rules by operator name. `*` offers a rule every task.
type Rules = &'static [(&'static str, Rule)];

/// Every family. Earlier rules are asked first.
const FAMILIES: &[Rules] = &[
    // Views come first, since they cost nothing.
    movement::RULES,
    gather::RULES,
    attention::RULES,
    integer::RULES,
    product::RULES,
    spatial::RULES,
    pool::RULES,
    embedding::RULES,
    recurrent::RULES,
    signal::RULES,
    normalize::RULES,
    group_norm::RULES,
    reduce::RULES,
    random::RULES,
    formula::RULES,
    elementwise::RULES,
];

/// The operators whose rules cope with empty inputs, or with elements of under a byte.
const TAKE_ANY_INPUTS: &[&str] = &[
    "Concat",
    "Resize",
    "Attention",
    "com.microsoft.Attention",
    "com.microsoft.MultiHeadAttention",
    "com.microsoft.GroupQueryAttention",
    "com.microsoft.GatherBlockQuantized",
];

/// The rules for each operator that has any of its own, in the order in which they are asked, and those for `*`.
static RULES: LazyLock<FxHashMap<&str, Vec<Rule>>> = LazyLock::new(|| {
    let all = || FAMILIES.iter().copied().flatten();
    let rules_of = |name: &str| all().filter(|(own, _)| *own == name || *own == "*").map(|&(_, rule)| rule).collect();
    all().map(|&(name, _)| (name, rules_of(name))).collect()
});

pub(super) fn rules_for(task: Task) -> &'static [Rule] {
    let own = crate::ops::lookup(&task.node().op, task.node().opset).and_then(|entry| RULES.get(entry.name));
    if is_ordinary(task) { own.unwrap_or(&RULES["*"]) } else { &[] }
}

/// Whether a rule may assume that no operand is empty, and that each has a place in memory.
fn is_ordinary(task: Task) -> bool {
    let is_plain = |input: Value| input.len() > 0 && input.dtype().size().is_some();
    task.outputs().all(|output| !output.is_constant())
        && (task.inputs().all(is_plain) || TAKE_ANY_INPUTS.iter().any(|name| task.is(name)))
}

/// Whether an operator's second input may be weights that stay quantized.
pub(super) fn takes_weights(op: &Operator) -> bool {
    let names =
        ["MatMul", "Gemm", "Conv", "com.microsoft.FusedMatMul", "com.microsoft.FusedGemm", "com.microsoft.FusedConv"];
    names.iter().any(|name| op.is(name))
}

/// Defines each output that the task has, if all have the shapes of their operands.
fn define_all(task: Task, lowering: &mut Lowering, operands: &[Operand]) -> Option<()> {
    let outputs =
        || operands.iter().enumerate().filter_map(|(position, operand)| Some((task.output(position)?, operand)));
    require!(outputs().count() == task.outputs().count());
    require!(outputs().all(|(output, operand)| *output.shape() == *operand.shape && output.dtype() == operand.dtype));
    outputs().for_each(|(output, operand)| lowering.define(output, operand.clone()));
    Some(())
}

/// The work, in elements touched, below which handing it to another thread costs more than it saves.
const MIN_TASK_WORK: usize = 16 * 1024;

/// Divides `output` among the threads in whole items, and calls `body(first item, part, workspace)` for each part.
fn in_parallel<T: Send>(
    workspace: &mut Workspace,
    output: &mut [T],
    item_len: usize,
    work_per_item: usize,
    body: impl Fn(usize, &mut [T], &mut Workspace) + Sync,
) {
    let items = output.len() / item_len;
    let tasks = (items.saturating_mul(work_per_item) / MIN_TASK_WORK).clamp(1, workspace.threads());
    let per_task = items.div_ceil(tasks);
    workspace
        .for_each_chunk(output, per_task * item_len, |task, part, workspace| body(task * per_task, part, workspace));
}
