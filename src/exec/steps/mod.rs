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
mod movement;
mod non_finite;
mod normalize;
mod pool;
mod product;
mod quantized;
mod random;
mod reduce;
mod spatial;

pub(super) use fallback::evaluate;
pub(super) use float16::change_width;
pub(super) use movement::copy;
pub(super) use random::draws;

use super::layout::Layout;
use super::lower::Lowering;
use super::step::{Operand, Source, Step};
use super::trace::{Task, Value};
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
    attention::RULES,
    product::RULES,
    spatial::RULES,
    embedding::RULES,
    quantized::RULES,
    normalize::RULES,
    reduce::RULES,
    random::RULES,
    elementwise::RULES,
];

/// The operators whose rules cope with empty inputs. With any other, an empty input means the evaluator.
const TAKE_EMPTY_INPUTS: &[&str] =
    &["Concat", "Attention", "com.microsoft.Attention", "com.microsoft.MultiHeadAttention"];

pub(super) fn rules_for(task: Task) -> impl Iterator<Item = Rule> {
    let is_ordinary = task.outputs().all(|output| output.constant().is_none())
        && task.inputs().all(|input| input.dtype().size().is_some())
        && (task.inputs().all(|input| input.len() > 0) || TAKE_EMPTY_INPUTS.iter().any(|name| task.is(name)));
    let rules = FAMILIES.iter().copied().flatten();
    rules.filter(move |(name, _)| is_ordinary && (*name == "*" || task.is(name))).map(|&(_, rule)| rule)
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
