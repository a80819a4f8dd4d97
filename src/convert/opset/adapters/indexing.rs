//! Changes to the operators that read or produce indices. Those may count from the end since opset 11.

use super::axes::count_from_front;
use super::{Adapter, Draft, need};
use crate::error::Result;
use crate::ir::{Operator, ValueId};
use crate::tensor::{DType, Tensor};

pub(super) const ADAPTERS: &[Adapter] = &[
    Adapter::new("negative-indices", &[("Gather", 11)]).down(wrap_indices),
    Adapter::new("scatter", &[("Scatter", 11), ("ScatterElements", 11)]).up(scatter_up).down(scatter_down),
    Adapter::new("one-hot-indices", &[("OneHot", 11)]).down(one_hot),
    Adapter::new("top-k-count", &[("TopK", 10)]).up(top_k_up).down(top_k_down),
    Adapter::new("top-k-order", &[("TopK", 11)]).down(top_k_order),
];

fn is_non_negative(d: &Draft, slot: usize) -> Result<bool> {
    let (fact, producer) = (d.call.input(slot)?, d.model[d.input(slot)?].producer());
    let finds_positions = |name| producer.is_some_and(|node| d.model[node].op().is(name));
    Ok(match (fact.constant(), fact.known_elements()) {
        _ if fact.dtype.and_then(DType::integer_range).is_some_and(|(least, _)| least == 0) => true,
        (Some(tensor), _) => tensor.to_f64s()?.iter().all(|&index| index >= 0.0),
        (_, Some(elements)) => elements.iter().all(|index| index.is_non_negative()),
        _ => ["ArgMax", "ArgMin", "NonZero"].into_iter().any(finds_positions),
    })
}

/// Adds the length of the axis to each negative index, in operators that opset 7 has for integers.
fn wrap_indices(d: &mut Draft) -> Result<()> {
    count_from_front(d)?;
    if is_non_negative(d, 1)? {
        return Ok(());
    }
    let (indices, dtype) = (d.input(1)?, d.dtype(1)?);
    let axis = d.op.attributes.int("axis")?.unwrap_or(0) as usize;
    let size = d.shape(0).ok().and_then(|shape| shape.get(axis)?.as_int());
    if let Some((given, size)) = d.call.input(1)?.constant().zip(size) {
        let wrap = |index: f64| if index < 0.0 { index + size as f64 } else { index };
        let wrapped: Vec<f64> = given.to_f64s()?.into_iter().map(wrap).collect();
        d.set_constant(1, Tensor::from_f64s(dtype, given.shape(), &wrapped)?);
        return Ok(());
    }
    let length = d.length(axis)?;
    let length = d.squeeze(length, [0]);
    let length = if dtype == DType::I64 { length } else { d.cast(length, dtype) };
    d.inputs[1] = Some(add_if_negative(d, indices, length, dtype));
    Ok(())
}

fn add_if_negative(d: &mut Draft, indices: ValueId, addend: ValueId, dtype: DType) -> ValueId {
    let compared = [d.cast(indices, DType::F32), d.constant(Tensor::scalar(0f32))];
    let is_negative = d.node("Less", compared);
    let is_negative = d.cast(is_negative, dtype);
    let offset = d.node("Mul", [is_negative, addend]);
    d.node("Add", [indices, offset])
}

fn scatter_up(d: &mut Draft) -> Result<()> {
    d.op.op_type = "ScatterElements".into();
    Ok(())
}

fn scatter_down(d: &mut Draft) -> Result<()> {
    d.op = Operator::new("Scatter").with("axis", d.call.int("axis")?);
    wrap_indices(d)
}

/// Before opset 11 no index may be negative. One from the end is wrapped, and one beyond that goes past the depth.
fn one_hot(d: &mut Draft) -> Result<()> {
    count_from_front(d)?;
    if is_non_negative(d, 0)? {
        return Ok(());
    }
    let [given, depth] = [d.input(0)?, d.input(1)?].map(|value| d.cast(value, DType::I64));
    let depth = d.reshape(depth, []);
    let wrapped = add_if_negative(d, given, depth, DType::I64);
    let excess = d.node("Sub", [depth, wrapped]);
    let indices = add_if_negative(d, wrapped, excess, DType::I64);
    // ONNX Runtime has kernels for only some combinations of types, so the indices keep theirs.
    let dtype = d.dtype(0)?;
    d.inputs[0] = Some(if dtype == DType::I64 { indices } else { d.cast(indices, dtype) });
    Ok(())
}

fn top_k_up(d: &mut Draft) -> Result<()> {
    let count = d.call.int("k")?;
    d.remove("k");
    d.set_constant(1, Tensor::vector([count]));
    Ok(())
}

fn top_k_down(d: &mut Draft) -> Result<()> {
    if let Some(count) = d.take_number(1, "K")? {
        need!(count > 0.0, "before opset 10 `K` must be positive");
        d.set("k", count as i64);
    }
    Ok(())
}

/// A result that need not be sorted may be.
fn top_k_order(d: &mut Draft) -> Result<()> {
    d.remove("sorted");
    d.remove_default("largest", 1)?;
    count_from_front(d)
}
