//! Runs of element-wise tasks as one formula, which reads each operand and writes its result once.
//!
//! A formula from one tensor of 8-bit levels to another has only 256 cases, so it becomes a table.

mod terms;

use super::elementwise::layout_like;
use super::*;
use graphwright_kernels::{Formula, FormulaWalk, Stored, Term, Workspace, look_up};
use terms::Draft;

pub(super) const RULES: Rules = &[("*", formula)];

/// A value with more readers ends a formula.
const MAX_READERS: usize = 4;

fn formula<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let mut draft = Draft::new(task.only_output()?.shape());
    draft.add(task, lowering)?;
    // Its readers look through a DequantizeLinear themselves. In `float16`, each result has to be rounded.
    if !task.is("DequantizeLinear") && !task.is_widened() {
        draft = longest(draft, lowering);
    }
    // These have a kernel that needs no registers in memory.
    let operations: Vec<_> =
        draft.terms.iter().filter(|term| !matches!(term, Term::Source(_) | Term::Number(_))).collect();
    let is_simple = matches!(
        operations[..],
        [Term::Arithmetic(..)] | [Term::Activation(..)] | [Term::Arithmetic(..), Term::Activation(..)]
    ) && draft.tasks.iter().all(|(task, _)| super::elementwise::has_own_kernel(*task))
        && draft.sources.iter().all(|source| source.stored == Stored::Floats);
    require!(!is_simple);
    emit(draft, lowering)
}

/// Adds the readers of the draft's values in the program's order, and keeps the most that leave one result.
fn longest<'a>(mut draft: Draft<'a>, lowering: &Lowering<'a>) -> Draft<'a> {
    let (mut best, mut waiting) = (draft.clone(), Vec::<Task>::new());
    loop {
        let last = draft.result();
        let Some(readers) = last.readers().filter(|readers| (1..=MAX_READERS).contains(&readers.len())) else {
            return best;
        };
        waiting.extend(readers);
        let Some(next) = waiting.iter().copied().min_by_key(|task| task.index) else { return best };
        waiting.retain(|task| task.index != next.index);
        if !lowering.may_absorb(next) || !is_ordinary(next) || draft.add(next, lowering).is_none() {
            return best;
        }
        // Ending there would hide the levels from an integer kernel.
        if waiting.is_empty() && !next.is("DequantizeLinear") {
            // What follows a result of levels may be a table of its own, which is faster than any formula.
            if !matches!(best.result().dtype(), DType::U8 | DType::I8) || draft.maps_levels() {
                best = draft.clone();
            }
        }
    }
}

fn emit<'a>(draft: Draft<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (y, (terms, result)) = (draft.result(), draft.finished_terms());
    let formula = Formula { sources: draft.sources.iter().map(|source| source.stored).collect(), terms, result };
    draft.tasks[1..].iter().for_each(|&(task, _)| lowering.absorb(task));
    let operands: Vec<_> = draft.sources.iter().map(|source| lowering.operand(source.value)).collect();
    let layout = layout_like(y.shape(), &operands);
    let mut views = Vec::new();
    for (source, operand) in draft.sources.iter().zip(operands) {
        let operand = super::elementwise::fit_to(lowering, source.value, operand, &layout);
        views.push(
            source
                .shape
                .as_ref()
                .map_or(Some(operand.clone()), |shape| operand.reshaped(shape))?
                .broadcast(y.shape())?,
        );
    }

    if draft.maps_levels() && views.iter().all(|view| view.matches(&layout)) && y.len() > 256 {
        let (table, mut step) = (table_of(&formula, lowering), Step::new("lookup"));
        let (x, y) = (step.read(&views[0]), step.write(&lowering.output_in(y, layout)));
        lowering.emit(step, move |io| {
            let (x, y) = (io.read::<u8>(&x), io.write::<u8>(y));
            in_parallel(io.workspace, y, 1, 1, |start, y, workspace| look_up(&table, &x[start..], y, workspace.isa()));
            Ok(())
        });
        return Some(());
    }

    let walk = walk_of(&layout, &views.iter().map(|view| &view.layout).collect::<Vec<_>>());
    let mut step = Step::new("formula").flops(y.len() * draft.tasks.len());
    let sources: Vec<_> = views.iter().map(|view| step.read(view)).collect();
    let y = step.write(&lowering.output_in(y, layout));
    lowering.emit(step, move |io| {
        let sources: [&[u8]; Formula::MAX_SOURCES] =
            std::array::from_fn(|index| sources.get(index).map_or(&[][..], |source| io.read(source)));
        formula.run(&walk, io.write(y), &sources, io.workspace);
        Ok(())
    });
    Some(())
}

fn walk_of(target: &Layout, sources: &[&Layout]) -> FormulaWalk {
    let unused = vec![0; target.rank()];
    let strides = std::array::from_fn(|operand| match operand.checked_sub(1) {
        None => &target.strides[..],
        Some(source) => sources.get(source).map_or(&unused[..], |source| &source.strides),
    });
    FormulaWalk::new(&target.shape, strides)
}

/// The result for each byte, when all sources are that byte.
fn table_of(formula: &Formula, lowering: &Lowering) -> [u8; 256] {
    let (bytes, mut table): ([u8; 256], _) = (std::array::from_fn(|byte| byte as u8), [0; 256]);
    let (layout, count) = (Layout::dense(&[256]), formula.sources.len());
    let mut workspace = Workspace::new().with_isa(lowering.settings.isa);
    formula.run(&walk_of(&layout, &vec![&layout; count]), &mut table, &vec![&bytes[..]; count], &mut workspace);
    table
}
