//! ```text
//! y = Conv(Conv<pads = 1>(x, w3x3, b), w1x1, c)   =>   y = Conv<pads = 1>(x, w1x1·w3x3, w1x1·b + c)
//! y = Conv(Conv(x, w1x1, b), w3x3, c)             =>   y = Conv(x, w3x3·w1x1, w3x3·b + c)
//! ```
//!
//! A 1×1 Conv only mixes channels, so with no activation in between it can be multiplied into the weights of the Conv
//! next to it. If it comes first and has a bias, the second must have no padding, which would not hold that bias.
//!
//! Neither may have groups. A bottleneck stays as it is: the pass declines unless one Conv costs less than the two.

use ndarray::{Array1, Array2, Array3, Axis};

use super::{bias_of, check_mergeable, finite_tensor, may_pad, own_weights};
use crate::ops::{Conv, Window};
use crate::rewrite::{Answer, Match, Miss, Node, OrMiss, Pass, Rule, matching, require};
use crate::tensor::Tensor;

pub const PASS: Pass = Pass::rounding(
    "chained-convs",
    "Merges a 1x1 Conv with the Conv before or after it, where one costs less than two",
    &[Rule::on(&["Conv"], merge)],
);

struct Layer<'a> {
    node: Node<'a>,
    window: Window,
    weights: &'a Tensor,
    /// The output channels, the input channels and the taps.
    sizes: [usize; 3],
}

fn merge(root: Node) -> Answer {
    let between = root.input(0)?;
    let (first, second) = (Layer::of(between.made_by("Conv")?)?, Layer::of(root)?);
    let ([middle, inputs, _], [outputs, read, _]) = (first.sizes, second.sizes);
    matching!(middle == read && (first.only_mixes_channels() || second.only_mixes_channels()));
    between.private_to(root)?;
    let wide = if second.only_mixes_channels() { &first } else { &second };
    let shifts_padding = wide.node == root && first.node.optional(2).is_some() && may_pad(&second.window);
    require!(!shifts_padding, "the padding of {root} does not hold the bias of {}", first.node);
    let taps = wide.sizes[2];
    check_mergeable(&[first.weights, second.weights], [outputs, inputs, taps], middle)?;

    let (inner, outer) = (first.kernels()?, second.kernels()?);
    let mut merged = Array3::zeros((outputs, inputs, taps));
    for (tap, mut matrix) in merged.axis_iter_mut(Axis(2)).enumerate() {
        let at =
            |kernels: &Array3<f64>| -> Array2<f64> { kernels.index_axis(Axis(2), tap % kernels.dim().2).to_owned() };
        matrix.assign(&at(&outer).dot(&at(&inner)));
    }
    let (dtype, shape) = (wide.weights.dtype(), [&[outputs, inputs], &wide.weights.shape()[2..]].concat());
    let mut patch = root.patch();
    let weights = patch.constant(finite_tensor(dtype, &shape, merged.as_slice().or_miss()?)?);
    let mut bias = root.optional(2).map(|bias| bias.id);
    if first.node.optional(2).is_some() {
        let passed = outer.sum_axis(Axis(2)).dot(&Array1::from(bias_of(first.node, middle)?));
        let sums = passed + Array1::from(bias_of(root, outputs)?);
        bias = Some(patch.constant(finite_tensor(dtype, &[outputs], &sums.to_vec())?));
    }
    let operands = [Some(first.node.input(0)?.id), Some(weights), bias];
    let result = patch.absorb([first.node]).node(wide.node.op().clone(), operands);
    let patch = patch.finish(result)?;
    root.check_costs_less(&patch)?;
    Ok(patch)
}

impl<'a> Layer<'a> {
    fn of(node: Node<'a>) -> Match<Layer<'a>> {
        let Conv { window, group } = Conv::of(&node.call()?)?;
        matching!(group == 1 && node.input(1)?.is_stored());
        let weights = own_weights(node.input(1)?, node)?;
        let &[outputs, inputs, ref kernel @ ..] = weights.shape() else { return Err(Miss::NoMatch) };
        matching!(!weights.is_empty());
        Ok(Layer { node, window, weights, sizes: [outputs, inputs, kernel.iter().product()] })
    }

    fn only_mixes_channels(&self) -> bool {
        self.sizes[2] == 1 && !may_pad(&self.window) && self.window.strides.iter().all(|&stride| stride == 1)
    }

    fn kernels(&self) -> Match<Array3<f64>> {
        Array3::from_shape_vec(self.sizes, self.weights.to_f64s()?).ok().or_miss()
    }
}
