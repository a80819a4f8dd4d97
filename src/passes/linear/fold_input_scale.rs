//! ```text
//! y = Conv(Mul(x, s), w, b)                      =>   y = Conv(x, w * s, b)
//! y = Conv(Add(x, t), w, b)                      =>   y = Conv(x, w, b + w·t)
//! y = Conv<pads = 1>(Add(Mul(x, s), t), w, b)    =>   y = Conv<pads = 1>(Add(x, t / s), w * s, b)
//! ```
//!
//! A convolution is linear in its input, so a factor for each channel can go into the weights that read that channel.
//! A shift goes into the bias only if there is no padding, whose zeros are not shifted, and only if it is small, since
//! the sum would otherwise have to cancel it again. The mean of 8-bit pixels counts as small. A Transpose may stand
//! just before the Conv.
//!
//! A factor stays if it may be the last step of a decomposed GELU, hard swish or normalization, which runtimes fuse
//! whole. So does any in float16, where the weights have too little range.

use super::affine::{MAX_CHANNELS, Rescaling};
use super::conv_input::ConvInput;
use super::step::Step;
use super::{bias_of, finite_tensor, may_pad, own_weights};
use crate::ops::Conv;
use crate::passes::scaling::Term;
use crate::rewrite::{Answer, Match, Miss, Node, OrMiss, Pass, Rule, decline, matching, require};
use crate::tensor::{DType, Tensor};

pub const PASS: Pass = Pass::rounding(
    "fold-input-scale",
    "Folds a constant factor or shift before a Conv into its weights and bias",
    &[Rule::on(&["Conv"], fold)],
);

/// The largest shift that dividing by a factor may leave. It is as accurate as the old one, but must not overflow.
const MAX_EARLY_SHIFT: f64 = 1e6;

/// A Conv, whose weights hold one kernel for each pair of an output channel and an input channel of its group.
struct Layer<'a> {
    node: Node<'a>,
    input: ConvInput<'a>,
    weights: &'a Tensor,
    /// The input channel that each kernel reads.
    channels: Vec<usize>,
    is_padded: bool,
}

fn fold(conv: Node) -> Answer {
    let input = ConvInput::of(conv)?;
    let (step, axis) = (Step::before(input.value, input.reader)?, input.axis);
    let layer = Layer::of(conv, input, per_channel(&step, axis)?.len())?;
    if step.scales {
        step.check_stands_alone()?;
        return layer.take_factor(&step, None);
    }
    let factor =
        Step::before(step.x, step.node).ok().filter(|earlier| earlier.scales && per_channel(earlier, axis).is_ok());
    factor.as_ref().map_or(Ok(()), Step::check_stands_alone)?;
    if !layer.is_padded && (factor.is_none() || step.check_small().is_ok()) {
        return layer.take_shift(&step);
    }
    layer.take_factor(&factor.ok_or_else(|| decline!("{} does not shift the padding", step.node))?, Some(&step))
}

/// The step's factor or shift for each channel, of which there is one at each position along `axis`.
fn per_channel(step: &Step, axis: usize) -> Match<Vec<f64>> {
    let (shape, tensor) = (step.x.shape()?, step.tensor);
    let channels = shape.get(axis).and_then(|size| size.as_usize()).filter(|&size| size <= MAX_CHANNELS).or_miss()?;
    let along_channels = tensor.shape().iter().rev().nth(shape.len() - 1 - axis).copied().unwrap_or(1);
    require!(tensor.len() == along_channels, "{} does not have one number per channel", step.constant);
    Ok(step.numbers()?.into_iter().cycle().take(channels).collect())
}

impl<'a> Layer<'a> {
    fn of(node: Node<'a>, input: ConvInput<'a>, read: usize) -> Match<Layer<'a>> {
        let (Conv { window, group }, weights) = (Conv::of(&node.call()?)?, own_weights(node.input(1)?, node)?);
        let dtype = weights.dtype();
        require!(matches!(dtype, DType::F32 | DType::F64), "the weights have too little range in {dtype}");
        let &[outputs, inputs, _, ..] = weights.shape() else { return Err(Miss::NoMatch) };
        matching!(input.axis < weights.rank());
        matching!(!weights.is_empty() && outputs % group == 0 && inputs.checked_mul(group) == Some(read));
        let channel = |kernel: usize| kernel / inputs / (outputs / group) * inputs + kernel % inputs;
        Ok(Layer {
            node,
            input,
            weights,
            channels: (0..outputs * inputs).map(channel).collect(),
            is_padded: may_pad(&window),
        })
    }

    fn taps(&self) -> usize {
        self.weights.len() / self.channels.len()
    }

    fn take_shift(&self, shift: &Step) -> Answer {
        shift.check_small()?;
        let amounts = per_channel(shift, self.input.axis)?;
        let (outputs, inputs) = (self.weights.shape()[0], self.weights.shape()[1]);
        let mut bias = bias_of(self.node, outputs)?;
        for (index, (kernel, &channel)) in self.weights.to_f64s()?.chunks(self.taps()).zip(&self.channels).enumerate() {
            bias[index / inputs] += kernel.iter().sum::<f64>() * amounts[channel];
        }
        let mut patch = self.node.patch();
        let bias = patch.constant(finite_tensor(self.weights.dtype(), &[outputs], &bias)?);
        let x = self.input.replaced_by(shift.x.id, &mut patch)?;
        let result = patch.absorb([shift.node]).copy_first(self.node, &[(0, x), (2, bias)])?;
        patch.finish(result)
    }

    /// A shift between the factor and the Conv stays, divided by the factor.
    fn take_factor(&self, factor: &Step, shift: Option<&Step>) -> Answer {
        let (mut patch, mut x, factors) = (self.node.patch(), factor.x.id, per_channel(factor, self.input.axis)?);
        if let Some(shift) = shift {
            let mut early: Vec<f64> =
                per_channel(shift, self.input.axis)?.iter().zip(&factors).map(|(t, s)| t / s).collect();
            let is_tame = early.iter().all(|shift| shift.abs() <= MAX_EARLY_SHIFT);
            require!(is_tame, "{} shifts by too much to come before {}", shift.node, factor.node);
            let mut shape = [vec![early.len()], vec![1; self.weights.rank() - 1 - self.input.axis]].concat();
            if early.iter().all(|&number| number == early[0]) {
                (shape, early) = (Vec::new(), vec![early[0]]);
            }
            let addend = patch.constant(Tensor::from_f64s(self.weights.dtype(), &shape, &early)?);
            x = patch.absorb([shift.node]).node("Add", [x, addend]);
        }
        let terms: Vec<Term> = self.channels.iter().map(|&channel| Term::scaling(factors[channel])).collect();
        let weights = patch.constant(Rescaling::weights(self.weights, &terms, self.taps()).compute()?);
        let x = self.input.replaced_by(x, &mut patch)?;
        let result = patch.absorb([factor.node]).copy_first(self.node, &[(0, x), (1, weights)])?;
        patch.finish(result)
    }
}
