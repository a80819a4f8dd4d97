//! Where tiles, panels, blocks and the threads' shares begin and end.

use std::ops::Range;

use super::simd::{IntegerKernel, Integers, Isa, Kernel, Vector};

/// The size of a full tile, in elements.
#[derive(Clone, Copy, Debug)]
pub(super) struct TileShape {
    pub rows: usize,
    pub columns: usize,
    pub lanes: usize,
}

impl TileShape {
    #[inline(always)]
    pub fn new<V: Vector>() -> TileShape {
        TileShape { rows: V::TILE_ROWS, columns: V::TILE_VECTORS * V::LANES, lanes: V::LANES }
    }

    pub fn of(isa: Isa) -> TileShape {
        struct Ask;
        impl Kernel for Ask {
            type Output = TileShape;

            #[inline(always)]
            fn run<V: Vector>(self) -> TileShape {
                TileShape::new::<V>()
            }
        }
        isa.dispatch(Ask)
    }

    pub fn of_integers(isa: Isa) -> TileShape {
        struct Ask;
        impl IntegerKernel for Ask {
            type Output = TileShape;

            #[inline(always)]
            fn run<I: Integers>(self) -> TileShape {
                TileShape { rows: I::TILE_ROWS, columns: I::TILE_VECTORS * I::LANES, lanes: I::LANES }
            }
        }
        isa.dispatch_integers(Ask)
    }
}

/// The division of `B`'s columns into panels. All are as wide as a tile, except perhaps the last two.
#[derive(Clone, Copy)]
pub(super) struct Panels {
    columns: usize,
    width: usize,
    count: usize,
    last_start: usize,
}

impl Panels {
    #[inline]
    pub fn new(columns: usize, tile: TileShape) -> Panels {
        let count = columns.div_ceil(tile.columns);
        let mut last_start = count.saturating_sub(1) * tile.columns;
        // A panel of one vector needs a load for every multiply-add, so it borrows a second from its neighbour.
        if count > 1 && columns - last_start <= tile.lanes && tile.columns > 2 * tile.lanes {
            last_start -= tile.lanes;
        }
        Panels { columns, width: tile.columns, count, last_start }
    }

    #[inline]
    pub fn count(self) -> usize {
        self.count
    }

    /// The columns that a run of panels covers.
    #[inline]
    pub fn columns(self, panels: Range<usize>) -> Range<usize> {
        let start =
            |panel: usize| if panel < self.count { self.last_start.min(panel * self.width) } else { self.columns };
        start(panels.start)..start(panels.end)
    }
}

/// Among how many threads to divide some work, if less than `least` of it is not worth handing to another.
#[inline]
pub(super) fn task_count(work: usize, least: usize, threads: usize) -> usize {
    // Miri can afford only tiny operands, and it has to see the threads write side by side.
    let least = if cfg!(miri) { 1 } else { least };
    (work / least).clamp(1, threads)
}

/// One of `parts` nearly equal pieces of `0..len`. No piece is larger than the first.
#[inline]
pub(super) fn share(len: usize, part: usize, parts: usize) -> Range<usize> {
    let start = |part: usize| len / parts * part + part.min(len % parts);
    start(part)..start(part + 1)
}

/// A multiple of `unit` that cuts `len` into the fewest pieces of about `limit` or less, all of similar size.
#[inline]
pub(super) fn even_step(len: usize, limit: usize, unit: usize) -> usize {
    let step = if len <= limit { len.max(1) } else { len.div_ceil(len.div_ceil(limit)) };
    step.next_multiple_of(unit)
}

/// Consecutive pieces of length `step`; the last may be shorter.
#[inline]
pub(super) fn pieces(mut range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let piece = range.start..range.end.min(range.start + step);
        range.start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}
