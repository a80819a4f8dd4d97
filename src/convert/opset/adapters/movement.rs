//! Changes to the operators that cut, pad and reshape.

use super::{Adapter, Draft, need};
use crate::dim::Dim;
use crate::error::{Result, ensure, invalid};
use crate::tensor::Tensor;

pub(super) const ADAPTERS: &[Adapter] = &[
    Adapter::new("slice-operands", &[("Slice", 10)]).up(slice_up).down(slice_down),
    Adapter::new("pad-operands", &[("Pad", 11)]).up(pad_up).down(pad_down),
    Adapter::new("pad-axes", &[("Pad", 18)]).down(pad_axes),
    Adapter::new("split-sizes", &[("Split", 13)]).up(|d| d.ints_to_input("split", 1)).down(split_sizes),
    Adapter::new("split-count", &[("Split", 18)]).up(split_up).down(split_down),
    Adapter::new("reshape-zeros", &[("Reshape", 14)]).down(reshape_zeros),
    Adapter::new("shape-range", &[("Shape", 15)]).down(shape_range),
];

const SLICE_OPERANDS: [(usize, &str); 3] = [(1, "starts"), (2, "ends"), (3, "axes")];

fn slice_up(d: &mut Draft) -> Result<()> {
    SLICE_OPERANDS.into_iter().try_for_each(|(slot, name)| d.ints_to_input(name, slot))
}

fn slice_down(d: &mut Draft) -> Result<()> {
    let steps = d.take_ints(4, "steps")?.unwrap_or_default();
    need!(steps.iter().all(|&step| step == 1), "`steps` is new in opset 10");
    SLICE_OPERANDS.into_iter().try_for_each(|(slot, name)| d.input_to_ints(slot, name))
}

fn pad_up(d: &mut Draft) -> Result<()> {
    d.ints_to_input("pads", 1)?;
    if let Some(value) = d.call.attributes.float("value")? {
        let value = Tensor::from_f64s(d.dtype(0)?, &[], &[value.into()])?;
        d.remove("value");
        d.set_constant(2, value);
    }
    Ok(())
}

fn pad_down(d: &mut Draft) -> Result<()> {
    d.input_to_ints(1, "pads")?;
    d.input_to_float(2, "value")
}

fn pad_axes(d: &mut Draft) -> Result<()> {
    let Some(axes) = d.take_ints(3, "axes")? else { return Ok(()) };
    // Each place in the full list reads one of the given amounts, or a zero that is put behind them.
    let (rank, count) = (d.rank()?, axes.len());
    let mut places = vec![2 * count as i64; 2 * rank];
    for (position, &axis) in axes.iter().enumerate() {
        let axis = d.axis(axis)?;
        (places[axis], places[rank + axis]) = (position as i64, (count + position) as i64);
    }
    if let Some(given) = d.call.input(1)?.ints() {
        ensure!(given.len() == 2 * count, "{} amounts do not fit {count} axes", given.len());
        let amounts: Vec<i64> = places.iter().map(|&place| given.get(place as usize).copied().unwrap_or(0)).collect();
        d.set_constant(1, Tensor::vector(amounts));
    } else {
        let parts = [d.input(1)?, d.ints([0])];
        let inputs = [d.concat(parts, 0), d.ints(places)];
        d.inputs[1] = Some(d.node("Gather", inputs));
    }
    Ok(())
}

/// An empty list of sizes is as good as none.
fn split_sizes(d: &mut Draft) -> Result<()> {
    if d.is_empty(1) {
        d.inputs.truncate(1);
        return Ok(());
    }
    d.input_to_ints(1, "split")
}

fn split_up(d: &mut Draft) -> Result<()> {
    if d.call.optional(1).is_none() || d.is_empty(1) {
        d.inputs.truncate(1);
        d.set("num_outputs", d.call.outputs as i64);
    }
    Ok(())
}

/// From opset 18 on, the last of equal parts may be shorter.
fn split_down(d: &mut Draft) -> Result<()> {
    let Some(count) = d.call.attributes.int("num_outputs")? else { return Ok(()) };
    ensure!(count > 0 && count == d.call.outputs as i64, "`num_outputs` is not the number of outputs");
    d.remove("num_outputs");
    let axis = d.axis(d.call.int("axis")?)?;
    let size = &d.shape(0)?[axis];
    if size.exact_div(&count.into()).is_some() {
        return Ok(());
    }
    let full_parts = count as usize - 1;
    if let Some(size) = size.as_usize() {
        let part = size.div_ceil(count as usize);
        let last = size.checked_sub(part * full_parts).ok_or_else(|| invalid!("{size} does not make {count} parts"))?;
        let sizes: Vec<i64> = std::iter::repeat_n(part as i64, full_parts).chain([last as i64]).collect();
        d.set_constant(1, Tensor::vector(sizes));
        return Ok(());
    }
    let (size, others, count) = (d.length(axis)?, d.ints([count - 1]), d.ints([count]));
    let rounded = d.node("Add", [size, others]);
    let part = d.node("Div", [rounded, count]);
    let taken = d.node("Mul", [part, others]);
    let last = d.node("Sub", [size, taken]);
    d.inputs.truncate(1);
    let sizes = d.concat(std::iter::repeat_n(part, full_parts).chain([last]), 0);
    d.set_input(1, sizes);
    Ok(())
}

/// Before opset 14, a zero in the target always copies the input's size.
fn reshape_zeros(d: &mut Draft) -> Result<()> {
    let allows_zero = d.call.flag("allowzero")?;
    d.remove("allowzero");
    let (x, target) = (d.call.input(0)?, d.call.input(1)?.known_elements());
    let is_filled = x.element_count().is_some_and(|count| count.known_eq(&0.into()) == Some(false));
    let is_safe = |(axis, size): (usize, &Dim)| {
        size.known_eq(&0.into()) == Some(false) || x.shape.as_ref().is_some_and(|shape| shape.get(axis) == Some(size))
    };
    // ONNX forbids a 0 beside a -1 if it is taken literally.
    let infers_size = d.call.input(1)?.elements().is_some_and(|sizes| sizes.contains(&Some((-1).into())));
    if !allows_zero || is_filled || infers_size || target.is_some_and(|target| target.iter().enumerate().all(is_safe)) {
        return Ok(());
    }
    let (x, target) = (d.input(0)?, d.input(1)?);
    let result = d.reshape_exactly(x, target);
    d.replace_by(result)
}

fn shape_range(d: &mut Draft) -> Result<()> {
    let (start, end) = (d.call.attributes.int("start")?.unwrap_or(0), d.call.attributes.int("end")?);
    d.remove("start");
    d.remove("end");
    if start == 0 && end.is_none() {
        return Ok(());
    }
    let whole = d.emit_on(d.input(0)?);
    let part = match d.shape(0).map(|shape| shape.len() as i64) {
        // An older opset may hide the rank from ONNX's inference. The length of a Gather shows all the same,
        // and ONNX Runtime refuses a Resize whose sizes have no known length.
        Ok(rank) => {
            let axis = |bound: i64| if bound < 0 { bound + rank } else { bound }.clamp(0, rank);
            let axes = d.ints((axis(start)..axis(end.unwrap_or(rank))).collect::<Vec<_>>());
            d.node("Gather", [whole, axes])
        }
        Err(_) => d.slice(whole, &[[0, start, end.unwrap_or(i64::MAX)]]),
    };
    d.replace_by(part)
}
