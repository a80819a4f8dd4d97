//! Building blocks of inference.

use super::{broadcast_to, from_floats, is_integral};
use crate::dim::Dim;
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ops::{Call, Content, Dims, Fact, broadcast_shapes};
use crate::tensor::{DType, Shape, Tensor};

/// Infers one output with the type and shape of input 0.
pub fn like_input(call: &Call) -> Result<Vec<Fact>> {
    Ok(vec![call.input(0)?.without_content()])
}

/// The element type that the given inputs share.
pub fn shared_dtype(call: &Call, slots: impl IntoIterator<Item = usize>) -> Result<Option<DType>> {
    let mut dtypes = slots.into_iter().filter_map(|slot| call.optional(slot)?.dtype);
    let Some(first) = dtypes.next() else { return Ok(None) };
    match dtypes.find(|&dtype| dtype != first) {
        Some(other) => Err(invalid!("its inputs mix {first} and {other}")),
        None => Ok(Some(first)),
    }
}

/// The element type that an attribute names. An absent attribute and 0 name none.
pub fn dtype_attribute(call: &Call, name: &str) -> Result<Option<DType>> {
    if call.attributes.get(name).is_none() && call.op.default_of(name).is_none() {
        return Ok(None);
    }
    let code = i32::try_from(call.int(name)?).map_err(|_| invalid!("attribute `{name}` is not an element type"))?;
    Ok((code != 0).then(|| DType::from_code(code)))
}

/// An integer attribute or its default, which must be above zero.
pub fn positive_attribute(call: &Call, name: &str) -> Result<usize> {
    let value = call.int(name)?;
    ensure!((1..=i64::from(i32::MAX)).contains(&value), "attribute `{name}` must be positive and small, not {value}");
    Ok(value as usize)
}

/// The shape that all inputs broadcast to.
pub fn broadcast_inputs(call: &Call) -> Result<Option<Dims>> {
    let mut shape = Dims::new();
    for slot in 0..call.inputs.len() {
        let Some(own) = &call.input(slot)?.shape else { return Ok(None) };
        shape = broadcast_shapes(&shape, own)?;
    }
    Ok(Some(shape))
}

/// The sizes of an input that must have `N` axes. They are fresh symbols if its shape is unknown.
pub fn dims_of<const N: usize>(call: &Call, slot: usize) -> Result<[Dim; N]> {
    let Some(shape) = &call.input(slot)?.shape else { return Ok(std::array::from_fn(|_| call.fresh())) };
    ensure!(shape.len() == N, "input {slot} must have {N} axes, but has {}", shape.len());
    Ok(std::array::from_fn(|axis| shape[axis].clone()))
}

/// The sizes of a tensor that must have `N` axes.
pub fn sizes_of<const N: usize>(tensor: &Tensor) -> Result<[usize; N]> {
    tensor.shape().try_into().map_err(|_| invalid!("expected {N} axes, found shape {:?}", tensor.shape()))
}

/// The more telling of two sizes that must be equal.
pub fn same_size(a: &Dim, b: &Dim) -> Result<Dim> {
    ensure!(a.known_eq(b) != Some(false), "sizes {a} and {b} must be equal");
    Ok(if b.as_int().is_some() { b } else { a }.clone())
}

/// A tensor whose rank is known.
pub fn shaped(dtype: Option<DType>, shape: impl IntoIterator<Item = Dim>) -> Fact {
    Fact::new(dtype, Some(shape.into_iter().collect()))
}

/// Gives `output` the elements that `rule` derives from the inputs' broadcast elements, where they are small integers.
pub fn with_symbolic_elements(call: &Call, output: Fact, rule: impl Fn(&[Option<Dim>]) -> Option<Dim>) -> Fact {
    let elements = symbolic_operands(call, &output).map(|(count, operands)| {
        let element = |i: usize| rule(&operands.iter().map(|operand| operand[i].clone()).collect::<Vec<_>>());
        (0..count).map(element).collect()
    });
    match elements {
        Some(elements) => with_safe_elements(call, output, elements),
        None => output,
    }
}

/// The number of elements in the output, and those of each input after broadcasting.
fn symbolic_operands(call: &Call, output: &Fact) -> Option<(usize, Vec<Vec<Option<Dim>>>)> {
    let all_unknown = call.inputs.iter().flatten().all(|input| input.content == Content::Unknown);
    if all_unknown || !output.dtype.is_some_and(is_integral) {
        return None;
    }
    let (count, shape) = (output.elements()?.len(), output.static_shape()?);
    let spread = |input: &Fact| broadcast_to(&input.elements()?, &input.static_shape()?, &shape).ok();
    let operands = call.inputs.iter().map(|input| input.and_then(spread).unwrap_or_else(|| vec![None; count]));
    Some((count, operands.collect()))
}

/// Adds computed elements, except expressions that could wrap around in the element type.
pub fn with_safe_elements(call: &Call, output: Fact, elements: Vec<Option<Dim>>) -> Fact {
    let range = output.dtype.and_then(DType::integer_range);
    let is_safe = |dim: &Dim| dim.as_int().is_some() || range.is_some_and(|range| call.limits().fits(dim, range));
    output.with_elements(elements.into_iter().map(|dim| dim.filter(is_safe)))
}

/// The sizes that a vector of integers lists, if its length is known. Unknown ones are fresh symbols.
pub fn sizes_in(call: &Call, slot: usize) -> Result<Option<Dims>> {
    let Some(elements) = call.input(slot)?.elements() else { return Ok(None) };
    let sizes: Dims = elements.into_iter().map(|size| size.unwrap_or_else(|| call.fresh())).collect();
    ensure!(sizes.iter().all(|size| size.known_lt(&Dim::ZERO) != Some(true)), "input {slot} holds a negative size");
    Ok(Some(sizes))
}

/// The size that a scalar input holds, or a fresh symbol.
pub fn size_in(call: &Call, slot: usize) -> Result<Dim> {
    Ok(sizes_in(call, slot)?.and_then(|sizes| sizes.into_iter().next()).unwrap_or_else(|| call.fresh()))
}

/// Declines a call with an empty input, for operators whose loops take their sizes to be positive.
pub fn require_elements(call: &Call, slots: impl IntoIterator<Item = usize>) -> Result<()> {
    match slots.into_iter().find(|&slot| call.optional(slot).is_some_and(|x| x.element_count() == Some(Dim::ZERO))) {
        Some(slot) => Err(unsupported!("the evaluator needs input {slot} to have elements")),
        None => Ok(()),
    }
}

/// Rounds the values of each wanted output to the type and shape that inference gives it.
pub fn float_outputs(call: &Call, outputs: impl IntoIterator<Item = Vec<f64>>) -> Result<Vec<Tensor>> {
    let finish =
        |(slot, values)| call.output_layout(slot).and_then(|(dtype, shape)| from_floats(dtype, &shape, values));
    (0..call.outputs).zip(outputs).map(finish).collect()
}

/// The shapes of the first `N` outputs, whether or not the node asks for them.
pub fn static_shapes<const N: usize>(outputs: Vec<Fact>) -> Result<[Shape; N]> {
    let shapes: Vec<Shape> = outputs.iter().take(N).map_while(Fact::static_shape).collect();
    shapes.try_into().map_err(|_| invalid!("the shapes of its outputs cannot be determined"))
}

/// The sizes that the attribute `shape` lists.
pub fn shape_attribute(call: &Call) -> Result<Dims> {
    let shape = call.attributes.ints("shape")?.ok_or_else(|| invalid!("attribute `shape` is missing"))?;
    ensure!(shape.iter().all(|&size| size >= 0), "shape {shape:?} has a negative size");
    Ok(shape.iter().map(|&size| size.into()).collect())
}
