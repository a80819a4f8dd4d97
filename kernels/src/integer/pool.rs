//! MaxPool on levels, whose order is that of the values they stand for.

use bytemuck::cast_slice_mut;

use crate::simd::inlined;
use crate::window::inside;
use crate::{Pooling, Workspace};

impl Pooling {
    /// Writes the greatest level in each window of channels-last images, whatever [`pool`](Self::pool) says.
    pub fn max_of_levels(&self, x: &[u8], signed: bool, y: &mut [u8], workspace: &mut Workspace) {
        let Pooling { channels, axes: [rows, columns], .. } = *self;
        let (line_len, flip, isa) = (columns.input * channels, if signed { 0x80 } else { 0 }, workspace.isa());
        let starts = (columns.output - 1) * columns.stride + 1;
        workspace.for_each_chunk(y, columns.output * channels, |line, y, workspace| {
            let (image, window_row) = (line / rows.output, line % rows.output);
            let scratch = cast_slice_mut::<f32, u8>(workspace.scratch((line_len + starts * channels).div_ceil(4)));
            let (tallest, widest) = scratch.split_at_mut(line_len);
            // Both passes run along whole lines, so the second also finds the windows that the stride skips.
            isa.vectorized(inlined!(|| {
                tallest.fill(flip);
                for tap in rows.taps_inside(window_row) {
                    keep_greater(
                        tallest,
                        &x[(image * rows.input + rows.position(window_row, tap) as usize) * line_len..],
                        flip,
                    );
                }
                widest.fill(flip);
                for first in (0..columns.taps).map(|tap| columns.position(0, tap)) {
                    let present = inside(first, 1, starts, columns.input);
                    let source = tallest
                        .get(present.start.wrapping_add_signed(first).saturating_mul(channels)..)
                        .unwrap_or_default();
                    keep_greater(&mut widest[present.start * channels..present.end * channels], source, flip);
                }
            }));
            for (y, greatest) in y.chunks_exact_mut(channels).zip(widest.chunks(columns.stride.min(starts) * channels))
            {
                y.copy_from_slice(&greatest[..channels]);
            }
        });
    }
}

/// `flip` makes a level unsigned, and is itself the least level.
#[inline(always)]
fn keep_greater(kept: &mut [u8], new: &[u8], flip: u8) {
    for (kept, &new) in kept.iter_mut().zip(new) {
        *kept = (*kept ^ flip).max(new ^ flip) ^ flip;
    }
}
