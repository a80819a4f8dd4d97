//! The text of `inspect --plan`.

use std::fmt;

use super::table::Table;
use super::words::{clipped, tail};
use super::{byte_size, counted};
use crate::exec::{OperandPlan, StagePlan};

/// How many characters of a step's name and of its operators are shown. JSON has them whole.
const SHOWN_WIDTH: usize = 40;
/// How many of a step's operands are shown.
const SHOWN_OPERANDS: usize = 6;

pub(super) fn write_plan(f: &mut fmt::Formatter<'_>, stages: &[StagePlan]) -> fmt::Result {
    for (number, StagePlan { buffers, steps, .. }) in (1..).zip(stages) {
        let (count, bytes) =
            (counted(buffers.len(), "buffer", "buffers"), byte_size(buffers.iter().sum::<usize>() as u64));
        writeln!(f, "Stage {number}: {}, {count}, {bytes}", counted(steps.len(), "step", "steps"))?;
        let mut table = Table::new(["node", "operators", "kernel", "writes", "reads"]);
        for step in steps {
            let (node, op) = (tail(&step.node, SHOWN_WIDTH), clipped(&step.op, SHOWN_WIDTH));
            table.row([node, op, step.kernel.to_owned(), operands(&step.writes), operands(&step.reads)]);
        }
        writeln!(f, "{table}")?;
    }
    writeln!(f, "#N is a buffer of the stage. Strides follow a slash, unless an operand is row-major without gaps.")
}

fn operands(operands: &[OperandPlan]) -> String {
    let list = |sizes: &[usize]| sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
    let spell = |OperandPlan { dtype, shape, strides, memory, buffer, .. }: &OperandPlan| {
        let place = buffer.map_or_else(|| (*memory).to_owned(), |buffer| format!("#{buffer}"));
        let strides = strides.as_ref().map(|strides| format!("/{}", list(strides))).unwrap_or_default();
        format!("{place} {dtype}[{}{strides}]", list(shape))
    };
    let rest = operands.len().checked_sub(SHOWN_OPERANDS).filter(|&rest| rest > 0).map(|rest| format!("{rest} more"));
    operands.iter().take(SHOWN_OPERANDS).map(spell).chain(rest).collect::<Vec<_>>().join(", ")
}
