//! The keys and values that a decoder carries from one run to the next.

use super::axes::CacheAxes;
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
    was_lent_room: bool,
    lent_shape: Shape,
    /// The axis that grows, once it has been seen to.
    axis: Option<usize>,
    /// Whether the model may still turn out to append in place. If it does not, spare room would cost another copy.
    offers_room: bool,
}

impl Cache {
    pub fn new(datum: Datum) -> Cache {
        Cache { datum: Some(datum), was_lent_room: false, lent_shape: Shape::new(), axis: None, offers_room: true }
    }

    /// Hands the cache to a run that adds this many tokens. If it has room, nothing else holds its memory then.
    pub fn lend(&mut self, tokens: usize) -> Result<Datum> {
        let datum = self.datum.take().expect("a cache is put back after each run");
        self.lent_shape = datum.shape().into();
        let axis = self.axis.filter(|_| self.offers_room && datum.dtype().size().is_some());
        self.was_lent_room = axis.is_some();
        let Some(axis) = axis else { return Ok(self.datum.insert(datum).clone()) };
        let needed = datum.shape()[axis] + tokens;
        if datum.room().is_some_and(|room| room.capacity >= needed) {
            return Ok(datum);
        }
        // Growing by a share keeps the copying linear in the number of tokens.
        self.datum.insert(datum).with_room(Room { axis, capacity: needed + (needed / 2).max(MIN_SPARE) })
    }

    /// Takes what the run made of the cache.
    pub fn replace(&mut self, present: Datum) {
        let (before, after) = (&self.lent_shape, present.shape());
        self.offers_room &= !self.was_lent_room || present.room().is_some();
        // A branch for later tokens returns nothing for the encoder's keys and values, which stay as they are.
        if after.contains(&0) && self.datum.is_some() {
            return;
        }
        self.axis = (0..after.len()).rfind(|&axis| before.len() == after.len() && after[axis] > before[axis]);
        self.datum = Some(present);
    }
}

/// How many tokens a given `past` input holds. Most have them along their last axis but one.
pub(super) fn length(axes: Option<&CacheAxes>, shape: &[usize]) -> usize {
    let usual = shape.len().checked_sub(2).filter(|&axis| axis > 0);
    axes.map_or(usual, |axes| axes.tokens).map_or(0, |axis| shape[axis])
}

/// A `past` input without tokens.
pub(super) fn empty(input: &Input, axes: &CacheAxes, batch: usize) -> Option<Tensor> {
    let declared = input.declared.as_ref()?;
    let size = |(axis, size): (usize, &DimSize)| match *size {
        DimSize::Value(size @ 0..) => size as usize,
        _ if axes.batch == Some(axis) => batch,
        _ => 0,
    };
    let shape: Shape = declared.shape.iter().flatten().map(|dim| &dim.size).enumerate().map(size).collect();
    let len = declared.dtype.byte_len(element_count(&shape).ok()?)?;
    Tensor::from_bytes(declared.dtype, &shape, Block::new(len).ok()?.share(0..len)).ok()
}
