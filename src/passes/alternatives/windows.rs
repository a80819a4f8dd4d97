//! The channels-last layout, in which one Gather copies every window of an image, a row of channels at a time.

use super::sizes::{Size, list, reshape_entries};
use crate::ir::{Operator, ValueId};
use crate::rewrite::Patch;

pub(super) fn to_channels_last(patch: &mut Patch, data: ValueId, rank: usize) -> ValueId {
    patch.transpose(data, &[0].into_iter().chain(2..rank).chain([1]).collect::<Vec<_>>())
}

pub(super) fn to_channels_first(patch: &mut Patch, data: ValueId, rank: usize) -> ValueId {
    patch.transpose(data, &[0, rank - 1].into_iter().chain(1..rank - 1).collect::<Vec<_>>())
}

/// How windows lie along one spatial axis.
pub(super) struct Sweep {
    /// The size of the axis, without its padding.
    pub size: Size,
    pub pads: [Size; 2],
    pub taps: usize,
    pub dilation: usize,
    pub stride: usize,
    pub windows: Size,
}

/// Which comes first among the axes of the gathered windows.
#[derive(Clone, Copy)]
pub(super) enum Order {
    /// `[batch, windows..., taps..., channels]`
    WindowsFirst,
    /// `[batch, taps..., windows..., channels]`
    TapsFirst,
}

/// Copies the windows of an image of shape `[batch, spatial..., channels]`.
pub(super) fn gather(patch: &mut Patch, image: ValueId, channels: usize, sweeps: &[Sweep], order: Order) -> ValueId {
    let side = |side: usize| [0.into()].into_iter().chain(sweeps.iter().map(move |s| s.pads[side])).chain([0.into()]);
    let pads = list(patch, &side(0).chain(side(1)).collect::<Vec<Size>>());
    let padded = patch.node("Pad", [image, pads]);

    let sizes: Vec<Size> = sweeps.iter().map(|s| s.size.plus(patch, s.pads[0]).plus(patch, s.pads[1])).collect();
    let (mut starts, mut offsets) = (Vec::new(), Vec::new());
    for (axis, sweep) in sweeps.iter().enumerate() {
        let pitch = Size::product(patch, &sizes[axis + 1..]);
        let [stride, dilation] = [sweep.stride, sweep.dilation].map(|step| pitch.times(patch, step));
        starts.push(sweep.windows.ramp(patch, stride));
        offsets.push(Size::from(sweep.taps).ramp(patch, dilation));
    }
    let terms = match order {
        Order::WindowsFirst => [starts, offsets].concat(),
        Order::TapsFirst => [offsets, starts].concat(),
    };
    let positions = Size::product(patch, &sizes);
    let rows = reshape_entries(patch, padded, &[positions, channels.into()]);
    gather_rows(patch, rows, &terms)
}

/// Picks rows of `[batch, rows, channels]`. The result has an axis for each vector, whose elements add up to a row.
pub(super) fn gather_rows(patch: &mut Patch, rows: ValueId, terms: &[ValueId]) -> ValueId {
    let mut indices = terms[0];
    for (rank, &term) in terms.iter().enumerate().skip(1) {
        let column = patch.unsqueeze(indices, [rank as i64]);
        indices = patch.node("Add", [column, term]);
    }
    patch.node(Operator::new("Gather").with("axis", 1), [rows, indices])
}
