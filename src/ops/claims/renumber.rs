//! Running an operator on transposed data, by renumbering the axes that its attributes and operands name.

use crate::error::{Result, unsupported};
use crate::ir::Attributes;
use crate::ops::{Call, Class, Concat, Op, Pad, Reduce, Slice, Softmax, Split, normalize_axis};
use crate::tensor::{DType, Tensor};

/// A call as it would be if its data were transposed. Its results are then transposed alike.
#[derive(Clone, Debug, Default)]
pub(crate) struct Renumbered {
    pub attributes: Attributes,
    /// The leading inputs that hold data. The others are parameters.
    pub data_slots: usize,
    /// Parameters that change; `None` omits one.
    pub parameters: Vec<(usize, Option<Tensor>)>,
    /// The axes of the data, as they were numbered, that the results lack.
    pub dropped: Vec<usize>,
    /// Whether it sums along an axis, which may then happen in another order.
    pub reduces: bool,
    /// Whether a runtime would now transpose inside the operator, as for a Softmax off the last axis.
    pub hides_transpose: bool,
}

/// Edits a call for data whose axis `i` has moved to `places[i]`.
pub(in crate::ops) type Renumber = fn(&Call, &[usize], &mut Renumbered) -> Result<()>;

impl Op {
    pub(in crate::ops) const fn renumber(self, renumber: Renumber) -> Op {
        Op { renumber: Some(renumber), ..self }
    }
}

impl Call<'_> {
    /// The call for data whose axis `i` has moved to `places[i]`, or `None` if the operator has no such form. The data
    /// must have that many axes; an operand that is broadcast must first be given them.
    pub(crate) fn renumbered(&self, places: &[usize]) -> Option<Renumbered> {
        let data_slots = match self.op.class {
            Class::Broadcasting => self.inputs.len(),
            _ => (0..self.inputs.len()).take_while(|&slot| self.op.moves(slot)).count().max(1),
        };
        let unchanged = || Renumbered { attributes: self.attributes.clone(), data_slots, ..Renumbered::default() };
        match self.op.renumber {
            Some(renumber) => {
                let mut new = unchanged();
                renumber(self, places, &mut new).ok().map(|()| new)
            }
            None => matches!(self.op.class, Class::Unary | Class::Broadcasting).then(unchanged),
        }
    }
}

impl Renumbered {
    fn set_axis(&mut self, axis: usize) -> Result<()> {
        self.attributes.set("axis", axis as i64);
        Ok(())
    }

    /// Sets a list of integers that is an input if it has a slot, and else an attribute.
    fn set_list(&mut self, name: &str, slot: Option<usize>, dtype: DType, list: Vec<i64>) -> Result<()> {
        match slot {
            None => self.attributes.set(name, list),
            Some(slot) if dtype == DType::I64 => self.parameters.push((slot, Some(Tensor::vector(list)))),
            Some(slot) => {
                let numbers: Vec<f64> = list.iter().map(|&number| number as f64).collect();
                self.parameters.push((slot, Some(Tensor::from_f64s(dtype, &[list.len()], &numbers)?)));
            }
        }
        Ok(())
    }
}

/// One item for each axis, in the new order.
fn reordered<T: Copy>(items: Option<Vec<T>>, places: &[usize]) -> Result<Vec<T>> {
    let items = items.filter(|items| items.len() == places.len()).ok_or_else(|| unsupported!("a list is unknown"))?;
    let mut moved = items.clone();
    places.iter().zip(items).for_each(|(&place, item)| moved[place] = item);
    Ok(moved)
}

pub(in crate::ops) fn concat(call: &Call, places: &[usize], new: &mut Renumbered) -> Result<()> {
    new.set_axis(places[Concat::of(call)?.axis])
}

pub(in crate::ops) fn split(call: &Call, places: &[usize], new: &mut Renumbered) -> Result<()> {
    new.set_axis(places[Split::of(call)?.axis])
}

pub(in crate::ops) fn slice(call: &Call, places: &[usize], new: &mut Renumbered) -> Result<()> {
    let axes = Slice::of(call)?.ranges.iter().map(|range| places[range.axis] as i64).collect();
    // The axes must have the type of the starts.
    let dtype = if call.opset < 10 { Some(DType::I64) } else { call.input(1)?.dtype };
    let dtype = dtype.ok_or_else(|| unsupported!("the type of the starts is unknown"))?;
    new.set_list("axes", (call.opset >= 10).then_some(3), dtype, axes)
}

pub(in crate::ops) fn pad(call: &Call, places: &[usize], new: &mut Renumbered) -> Result<()> {
    let (before, after): (Vec<_>, Vec<_>) = reordered(Pad::of(call)?.constant_amounts(), places)?.into_iter().unzip();
    new.set_list("pads", (call.opset >= 11).then_some(1), DType::I64, [before, after].concat())?;
    new.parameters.push((3, None));
    Ok(())
}

pub(in crate::ops) fn tile(call: &Call, places: &[usize], new: &mut Renumbered) -> Result<()> {
    new.set_list("repeats", Some(1), DType::I64, reordered(call.input(1)?.ints(), places)?)
}

pub(in crate::ops) fn quantizer(call: &Call, places: &[usize], new: &mut Renumbered) -> Result<()> {
    match (call.int("block_size")?, call.input(1)?.element_count()) {
        (0, Some(scales)) if scales == 1 => Ok(()),
        (0, Some(_)) => new.set_axis(places[normalize_axis(call.int("axis")?, places.len())?]),
        _ => Err(unsupported!("its scales may have several axes")),
    }
}

pub(in crate::ops) fn softmax(call: &Call, places: &[usize], new: &mut Renumbered) -> Result<()> {
    let spanned = Softmax::of(call)?.axes;
    let first = spanned.clone().map(|axis| places[axis]).min().filter(|&at| call.opset >= 13 || at == spanned.start);
    let first = first.ok_or_else(|| unsupported!("its axes would no longer be the last ones"))?;
    new.hides_transpose = spanned.end == places.len() && first + spanned.len() < places.len();
    new.reduces = true;
    new.set_axis(first)
}

pub(in crate::ops) fn reduction(call: &Call, places: &[usize], new: &mut Renumbered) -> Result<()> {
    let view = Reduce::of(call)?;
    let mut axes: Vec<i64> = view.axes.iter().map(|&axis| places[axis] as i64).collect();
    axes.sort_unstable();
    new.reduces = true;
    if !view.keep_dims {
        new.dropped = view.axes;
    }
    match *axes {
        [] => Ok(()),
        [axis] if call.op.default_of("axis").is_some() => new.set_axis(axis as usize),
        _ => new.set_list("axes", (call.op.max_inputs > 1).then_some(1), DType::I64, axes),
    }
}
