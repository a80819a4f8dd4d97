//! A convolution whose weights can be rearranged ahead of time.

use super::check_float32;
use crate::ir::ValueId;
use crate::ops::{AutoPad, Conv, Window};
use crate::rewrite::{Match, Node, Patch, Value, matching, require};
use crate::tensor::Tensor;

/// A Conv or ConvTranspose in float32 with one or two spatial axes, one group, constant weights and listed pads.
pub(super) struct Convolution<'a> {
    pub input: Value<'a>,
    pub weights: &'a Tensor,
    pub bias: Option<Value<'a>>,
    pub window: Window,
}

impl<'a> Convolution<'a> {
    pub fn of(node: Node<'a>) -> Match<Convolution<'a>> {
        let Conv { window, group } = Conv::of(&node.call()?)?;
        let (input, weights) = (node.input(0)?, node.input(1)?);
        matching!(group == 1 && window.rank() <= 2);
        check_float32(input)?;
        require!(
            matches!(window.auto_pad, AutoPad::NotSet | AutoPad::Valid),
            "its padding depends on the input's size"
        );
        let (rank, stored) = (window.rank() + 2, weights.constant()?);
        matching!(input.rank()? == rank && stored.rank() == rank && !stored.is_empty());
        Ok(Convolution { input, weights: stored, bias: node.optional(2), window })
    }

    /// The rank of the input and of the output.
    pub fn rank(&self) -> usize {
        self.weights.rank()
    }

    /// The input channels of a Conv.
    pub fn channels(&self) -> usize {
        self.weights.shape()[1]
    }

    /// The output channels of a Conv.
    pub fn features(&self) -> usize {
        self.weights.shape()[0]
    }

    /// The padding before and after a spatial axis.
    pub fn pads(&self, axis: usize) -> [usize; 2] {
        [self.window.pads[axis], self.window.pads[axis + self.window.rank()]]
    }

    /// A Conv's weights as `[taps..., channels, features]`.
    pub fn weights_by_tap(&self) -> Match<Tensor> {
        Ok(crate::ops::transpose(self.weights, &(2..self.rank()).chain([1, 0]).collect::<Vec<_>>())?)
    }

    /// Adds the bias to a value whose last axis holds the features.
    pub fn add_bias(&self, patch: &mut Patch, value: ValueId) -> ValueId {
        self.bias.map_or(value, |bias| patch.node("Add", [value, bias.id]))
    }
}
