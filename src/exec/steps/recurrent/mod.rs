//! RNN, GRU, LSTM and DynamicQuantizeLSTM.
//!
//! For each direction, one product projects the whole input onto the gates. Each step in time is then a product with
//! the hidden state, and one pass over the gates.

mod sweep;
mod weights;

use super::*;
use crate::ops::{CellKind, Recurrence};
use sweep::{Direction, Sweep};
use weights::Factor;

pub(super) const RULES: Rules =
    &[("RNN", recurrent), ("GRU", recurrent), ("LSTM", recurrent), ("com.microsoft.DynamicQuantizeLSTM", recurrent)];

fn recurrent<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let view = Recurrence::of(&task.call()).ok()?;
    // Every operand is brought into the order in which time, then the direction, comes before the batch.
    let order: &[usize] = if view.batch_first { &[1, 0, 2] } else { &[0, 1, 2] };
    let (x, recurrence) = (task.input(0)?.float().filter(|x| x.rank() == 3)?, task.input(2).filter(|r| r.rank() == 3)?);
    let [steps, batch, width] = [0, 1, 2].map(|axis| x.shape()[order[axis]]);
    let (count, hidden) = (view.directions.len(), recurrence.shape()[if view.is_quantized { 1 } else { 2 }]);
    let (columns, state_shape) = (view.gates * hidden, [0, 1, 2].map(|axis| [count, batch, hidden][order[axis]]));

    let mut optional = |position: usize, dtype: DType, layout: Layout| match task.input(position) {
        Some(value) => {
            (value.dtype() == dtype && *value.shape() == *layout.shape).then(|| Some(lowering.arranged(value, layout)))
        }
        None => Some(None),
    };
    let bias = optional(3, DType::F32, Layout::dense(&[count, 2 * columns]))?;
    let lengths = optional(4, DType::I32, Layout::dense(&[batch]))?;
    let state_layout = Layout::ordered(&state_shape, order);
    let initial = [optional(5, DType::F32, state_layout.clone())?, optional(6, DType::F32, state_layout.clone())?];
    let peepholes = optional(7, DType::F32, Layout::dense(&[count, 3 * hidden]))?;

    let name = match view.kind {
        CellKind::Lstm { .. } if view.is_quantized => "int8 lstm",
        CellKind::Lstm { .. } => "lstm",
        CellKind::Gru { .. } => "gru",
        CellKind::Plain => "rnn",
    };
    let mut step = Step::new(name).flops(2 * count * steps * batch * columns * (width + hidden));
    // Such a GRU needs its reset gate before it can multiply the state for its last gate.
    let first_part = if view.kind == (CellKind::Gru { linear_before_reset: false }) { 2 * hidden } else { columns };
    let mut directions = Vec::new();
    for (index, &(is_backward, activations)) in view.directions.iter().enumerate() {
        let mut factor = |position, depth, part| {
            Factor::of(task, lowering, &mut step, (position, [count, depth, columns]), (index, part), view.is_quantized)
        };
        let (input, state) = (factor(1, width, 0..columns)?, factor(2, hidden, 0..first_part)?);
        let kept = if first_part < columns { Some(factor(2, hidden, first_part..columns)?) } else { None };
        directions.push(Direction { is_backward, activations, input, state, kept });
    }

    let all_layout = match view.batch_first {
        true => Layout::ordered(&[batch, steps, count, hidden], &[1, 2, 0, 3]),
        false => Layout::dense(&[steps, count, batch, hidden]),
    };
    let results = [all_layout, state_layout.clone(), state_layout].map(|layout| lowering.allocate(DType::F32, layout));
    let sweep = Sweep {
        x: step.read(&lowering.arranged(x, Layout::ordered(x.shape(), order))),
        bias: step.read_optional(&bias),
        lengths: step.read_optional(&lengths),
        initial: initial.map(|state| step.read_optional(&state)),
        peepholes: step.read_optional(&peepholes),
        results: results.each_ref().map(|result| step.write(result)),
        scratch: step.write(&lowering.allocate_floats(&[(steps + 1) * batch * columns + batch * hidden])),
        sizes: [steps, batch, hidden, columns],
        kind: view.kind,
        clip: view.clip,
        directions,
    };
    define_all(task, lowering, &results)?;
    lowering.emit(step, move |io| sweep.run(io));
    Some(())
}
