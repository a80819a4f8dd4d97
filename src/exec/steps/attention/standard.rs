//! ONNX's own `Attention`, without soft caps, windows, key counts or the output of the scores.

use super::*;
use crate::exec::steps::elementwise::convert;

pub(super) fn attention<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let call = task.call();
    let is_plain = call.float("softcap").ok()? == 0.0
        && call.int("left_window_size").ok()? < 0
        && call.int("right_window_size").ok()? < 0
        && task.input(6).is_none()
        && task.output(3).is_none();
    require!(is_plain && task.inputs().take(3).all(|input| input.len() > 0));

    let mut by_head = |position: usize| {
        let mut x = lowering.operand(task.input(position)?.float()?);
        if x.rank() == 3 {
            let heads = call.int(if position == 0 { "q_num_heads" } else { "kv_num_heads" }).ok()?;
            x = split_heads(&x, usize::try_from(heads).ok()?)?;
        }
        match task.input(3 + position).filter(|_| position > 0) {
            Some(past) => after_cache(lowering, past, x),
            None => Some(x).filter(|x| x.rank() == 4),
        }
    };
    let (query, key, value) = (by_head(0)?, by_head(1)?, by_head(2)?);
    let mut masks = Vec::new();
    if let Some(mask) = task.input(3) {
        // A mask that is too short does not broadcast: it hides the remaining keys.
        require!(mask.shape().last() == Some(&key.shape[2]));
        masks.push(additive(lowering, mask)?);
    }
    let scale = call.attributes.float("scale").ok()?.unwrap_or((query.shape[3] as f32).sqrt().recip());
    let causal = call.flag("is_causal").ok()?.then(|| task.input(4).map_or(0, |past| past.shape()[2]));
    let heads = Heads::new([query, key.clone(), value.clone()], scale);
    let result = Heads { masks, causal, blind_queries_get_zeros: true, ..heads }.emit(lowering)?;
    let y = match task.output(0)?.shape() {
        shape @ [_, _, _] => join_heads(&result, shape)?,
        _ => result,
    };
    define_all(task, lowering, &[y, key, value])
}

fn additive<'a>(lowering: &mut Lowering<'a>, mask: Value<'a>) -> Option<Operand> {
    let marks = lowering.operand(mask);
    if marks.dtype != DType::Bool {
        return mask.float().map(|_| marks);
    }
    let addends = lowering.allocate_floats(mask.shape());
    convert(lowering, &addends, &marks, |is_visible: u8| if is_visible != 0 { 0.0 } else { f32::NEG_INFINITY });
    Some(addends)
}
