//! The keys and values that a decoder carries from one run to the next.

use crate::error::Result;
use crate::exec::memory::{Block, Datum, Room};
use crate::exec::signature::Input;
use crate::ir::DimSize;
use crate::tensor::{Shape, Tensor, element_count};

/// The fewest tokens for which a cache gets spare room.
const MIN_SPARE: usize = 64;

/// One `past` input.
#[derive(Clone, Debug)]
pub(super) struct Cache {
    /// `None` while a run may write to it.
    datum: Option<Datum>,
    lent_shape: Shape,
    /// The axis that grows, once it has been seen to.
    axis: Option<usize>,
    /// Whether the model may still turn out to append in place. If it does not, spare room would cost another copy.
    offers_room: bool,
}

impl Cache {
    pub fn new(datum: Datum) -> Cache {
        Cache { datum: Some(datum), lent_shape: Shape::new(), axis: None, offers_room: true }
    }

    /// Hands the cache to a run that adds this many tokens. If it has room, nothing else holds its memory then.
    pub fn lend(&mut self, tokens: usize) -> Result<Datum> {
        let datum = self.datum.take().expect("a cache is put back after each run");
        self.lent_shape = datum.shape().into();
        let Some(axis) = self.axis.filter(|_| self.offers_room && datum.dtype().size().is_some()) else {
            return Ok(self.datum.insert(datum).clone());
        };
        let needed = datum.shape()[axis] + tokens;
        if datum.room().is_some_and(|room| room.capacity >= needed) {
            return Ok(datum);
        }
        // Growing by a share keeps the copying linear in the number of tokens.
        datum.with_room(Room { axis, capacity: needed + (needed / 2).max(MIN_SPARE) })
    }

    /// Takes what the run made of the cache.
    pub fn replace(&mut self, present: Datum) {
        let (before, after) = (&self.lent_shape, present.shape());
        // A branch for later tokens returns nothing for the encoder's keys and values, which stay as they are.
        if after.contains(&0) && self.datum.is_some() {
            return;
        }
        self.offers_room &= self.datum.is_some() || present.room().is_some();
        self.axis = (0..after.len()).rfind(|&axis| before.len() == after.len() && after[axis] > before[axis]);
        self.datum = Some(present);
    }
}

/// The dynamic axes of a `past` input: the batch's, if there are two, and that of the tokens.
fn dynamic_axes(input: &Input) -> Option<Shape> {
    let dims = input.declared.as_ref()?.shape.as_ref()?;
    Some((0..dims.len()).filter(|&axis| !matches!(dims[axis].size, DimSize::Value(0..))).collect())
}

/// How many tokens a given `past` input holds.
pub(super) fn length(input: &Input, shape: &[usize]) -> usize {
    let usual = shape.len().saturating_sub(2);
    let axis =
        dynamic_axes(input).map_or(Some(usual), |axes| axes.contains(&usual).then_some(usual).or(axes.last().copied()));
    axis.filter(|&axis| axis > 0).map_or(0, |axis| shape[axis])
}

/// A `past` input without tokens, if its declaration says enough.
pub(super) fn empty(input: &Input, batch: usize) -> Option<Tensor> {
    let (declared, dynamic) = (input.declared.as_ref()?, dynamic_axes(input).filter(|axes| axes.len() <= 2)?);
    let size = |(axis, size): (usize, &DimSize)| match *size {
        DimSize::Value(size @ 0..) => size as usize,
        _ if axis > 0 && dynamic.last() == Some(&axis) => 0,
        _ => batch,
    };
    let shape: Shape = declared.shape.iter().flatten().map(|dim| &dim.size).enumerate().map(size).collect();
    let len = declared.dtype.byte_len(element_count(&shape).ok()?)?;
    Tensor::from_bytes(declared.dtype, &shape, Block::new(len).ok()?.share(0..len)).ok()
}
