//! A convolution of volumes as one of images: the slices that meet in a slice of the result become further channels.

use super::movement::fill;
use super::*;
use crate::tensor::Tensor;
use graphwright_kernels::{Axis, Storage};

/// Each tap takes another copy of the input.
const MAX_TAPS: usize = 16;

/// The first spatial axis of a convolution that has three.
#[derive(Clone, Copy)]
pub(super) struct Depth {
    pub axis: Axis,
    pub groups: usize,
    pub is_transposed: bool,
}

impl Depth {
    /// Whether the stacked input is in proportion to the operands.
    pub fn is_modest(&self) -> bool {
        self.axis.taps <= MAX_TAPS && self.axis.output <= MAX_TAPS * self.axis.input
    }

    /// One image for each slice of the result. Its channels are ordered by group, tap and channel of the input.
    pub fn stack(&self, lowering: &mut Lowering, x: &Operand, storage: Storage) -> Option<Operand> {
        let (&[batch, channels, slices, height, width], Axis { output, taps, stride, .. }) = (&*x.shape, self.axis)
        else {
            return None;
        };
        let size = channels / self.groups;
        let x = x.reshaped(&[batch, self.groups, 1, size, slices, height, width])?;
        let order = if storage == Storage::Planar { [0, 4, 1, 2, 3, 5, 6] } else { [0, 4, 5, 6, 1, 2, 3] };
        let shape = [batch, self.groups, taps, size, output, height, width];
        let stack = lowering.allocate(DType::F32, Layout::ordered(&shape, &order));

        // A transposed convolution has a window for each slice of its input, which slides over the result.
        let (windows, slid_over) = if self.is_transposed { (slices, output) } else { (output, slices) };
        let mut parts = Vec::new();
        for tap in 0..taps {
            let position = |window: usize| (window * stride + tap * self.axis.dilation) as isize - self.axis.pad;
            let mut inside = (0..windows).filter(|&window| (0..slid_over as isize).contains(&position(window)));
            let Some(first) = inside.next() else { continue };
            let (count, near, far) = (1 + inside.count(), (first, 1), (position(first) as usize, stride));
            let (from, to) = if self.is_transposed { (near, far) } else { (far, near) };
            let place = stack.layout.sliced(2, tap, 1, 1).sliced(4, to.0, count, to.1);
            parts.push((x.sliced(4, from.0, count, from.1), place));
        }
        if parts.iter().map(|(part, _)| part.len()).sum::<usize>() < stack.len() {
            parts.insert(0, (Operand::constant(Tensor::scalar(0f32)).broadcast(&shape)?, stack.layout.clone()));
        }
        fill(lowering, &stack, &parts);
        Some(stack)
    }

    /// The weights with their channels in the order of [`stack`](Self::stack).
    pub fn weights(&self, lowering: &mut Lowering, weights: &Tensor) -> Option<Operand> {
        let &[first, second, taps, height, width] = weights.shape() else { return None };
        // The taps move ahead of the channels of a group, and of all else that lies between the two.
        let between = if self.is_transposed { first / self.groups * second } else { second };
        let window = height * width;
        lowering.float_form(weights, &[between, taps, window], || {
            let (values, mut moved) = (weights.values::<f32>().ok()?, Vec::with_capacity(weights.len()));
            for block in values.chunks_exact(between * taps * window) {
                for tap in 0..taps {
                    moved.extend(block.chunks_exact(window).skip(tap).step_by(taps).flatten());
                }
            }
            Some(moved)
        })
    }
}
