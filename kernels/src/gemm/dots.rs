//! Skinny products as dot products, where `A`'s rows and `B`'s columns are both contiguous.
//!
//! Transposing such a `B` into panels for a row or two costs more than the product, and a panel with a column or
//! two leaves most lanes idle.

use std::ops::Range;

use crate::Matrix;
use crate::simd::{Vector, lane_sum};
use crate::tiling::pieces;

/// The dot products that run side by side, sharing the loads of one operand.
const GROUP: usize = 4;

/// Whether dot products beat tiles on these operands.
pub(super) fn pay_off<V: Vector>(a: Matrix<'_>, b: Matrix<'_>) -> bool {
    let skinny = a.rows <= 3 || b.columns <= V::LANES / 4;
    skinny && a.column_stride == 1 && b.row_stride == 1 && a.columns >= 2 * V::LANES
}

/// Calls `store(row, column, sum)` for each element of a rectangle of `A·B`. The operands must [`pay_off`].
#[inline(always)]
pub(super) fn multiply<V: Vector>(
    [a, b]: [Matrix<'_>; 2],
    [rows, columns]: [Range<usize>; 2],
    mut store: impl FnMut(usize, usize, f32),
) {
    let wide = columns.len() >= rows.len();
    let ((short, few), (long, many)) =
        if wide { ((a, rows), (b.transposed(), columns)) } else { ((b.transposed(), columns), (a, rows)) };
    for group in pieces(many, GROUP) {
        // A short group repeats its last line.
        let lines = std::array::from_fn(|member| long.row((group.start + member).min(group.end - 1)));
        for shared in few.clone() {
            for (member, sum) in group.clone().zip(dots::<V>(short.row(shared), lines)) {
                if wide { store(shared, member, sum) } else { store(member, shared, sum) }
            }
        }
    }
}

#[inline(always)]
fn dots<V: Vector>(shared: &[f32], lines: [&[f32]; GROUP]) -> [f32; GROUP] {
    assert!(lines.iter().all(|line| line.len() == shared.len()));
    let whole = shared.len() / V::LANES * V::LANES;
    let mut sums = [V::splat(0.0); GROUP];
    for at in (0..whole).step_by(V::LANES) {
        // SAFETY: all lines have a whole vector at this offset.
        unsafe {
            let factor = V::read(shared.as_ptr().add(at));
            for member in 0..GROUP {
                sums[member] = factor.mul_add(V::read(lines[member].as_ptr().add(at)), sums[member]);
            }
        }
    }
    let mut totals = [0.0; GROUP];
    for member in 0..GROUP {
        if whole < shared.len() {
            sums[member] = V::load(&shared[whole..]).mul_add(V::load(&lines[member][whole..]), sums[member]);
        }
        totals[member] = lane_sum(sums[member]);
    }
    totals
}
