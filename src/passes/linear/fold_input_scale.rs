//! ```text
//! y = Conv(Mul(x, s), w, b)                      =>   y = Conv(x, w * s, b)
//! y = Conv(Add(x, t), w, b)                      =>   y = Conv(x, w, b + w·t)
//! y = Conv<pads = 1>(Add(Mul(x, s), t), w, b)    =>   y = Conv<pads = 1>(Add(x, t / s), w * s, b)
//! ```
//!
//! A convolution is linear in its input, so a factor for each channel can go into the weights that read that channel.
//! A shift goes into the bias only if there is no padding, whose zeros are not shifted, and only if it is small, since
//! the sum would otherwise have to cancel it again.
//!
//! A factor stays if it may be the last step of a decomposed GELU, hard swish or normalization, which runtimes fuse
//! whole. So does any in float16, where the weights have too little range.

use super::affine::{MAX_CHANNELS, Rescaling};
use super::{bias_of, finite_tensor, may_pad, own_weights};
use crate::ops::{Conv, Trait};
use crate::passes::guards::check_no_broadcast;
use crate::passes::scaling::Term;
use crate::rewrite::{Answer, Match, Miss, Node, OrMiss, Pass, Rule, Value, decline, matching, require};
use crate::tensor::{DType, Tensor};

pub const PASS: Pass = Pass::rounding(
    "fold-input-scale",
    "Folds a constant factor or shift before a Conv into its weights and bias",
    &[Rule::on(&["Conv"], fold)],
);

/// The largest shift that is folded, or divided by a factor.
const MAX_SHIFT: f64 = 8.0;

/// A node that scales or shifts each channel of `x` by a constant.
struct Step<'a> {
    node: Node<'a>,
    x: Value<'a>,
    /// One for each channel.
    numbers: Vec<f64>,
    scales: bool,
}

/// A Conv, whose weights hold one kernel for each pair of an output channel and an input channel of its group.
struct Layer<'a> {
    node: Node<'a>,
    weights: &'a Tensor,
    /// The input channel that each kernel reads.
    channels: Vec<usize>,
    is_padded: bool,
}

fn fold(conv: Node) -> Answer {
    let step = Step::before(conv.input(0)?, conv)?;
    let layer = Layer::of(conv, step.numbers.len())?;
    if step.scales {
        step.check_stands_alone()?;
        return layer.take_factor(&step, None);
    }
    let factor = Step::before(step.x, step.node).ok().filter(|earlier| earlier.scales);
    factor.as_ref().map_or(Ok(()), Step::check_stands_alone)?;
    if !layer.is_padded {
        return layer.take_shift(&step);
    }
    layer.take_factor(&factor.ok_or_else(|| decline!("{} does not shift the padding", step.node))?, Some(&step))
}

impl<'a> Step<'a> {
    fn before(y: Value<'a>, reader: Node) -> Match<Step<'a>> {
        let node = y.producer().or_miss()?;
        let (scales, read): (bool, fn(f64) -> f64) = match node.entry().or_miss()?.name {
            "Mul" => (true, |factor| factor),
            "Div" => (true, f64::recip),
            "Add" => (false, |shift| shift),
            "Sub" => (false, |shift| -shift),
            _ => return Err(Miss::NoMatch),
        };
        let (x, constant) = node.either(|x, constant| {
            matching!(constant.is_stored() && !x.is_stored());
            Ok((x, constant))
        })?;
        let (tensor, shape) = (constant.constant()?, x.shape()?);
        check_no_broadcast(x, constant)?;
        y.private_to(reader)?;
        require!(!x.producer().is_some_and(|source| source.has(Trait::Dequantizes)), "{x} is quantized");
        let channels = shape.get(1).and_then(|size| size.as_usize()).filter(|&size| size <= MAX_CHANNELS).or_miss()?;
        let along_channels = tensor.shape().iter().rev().nth(shape.len() - 2).copied().unwrap_or(1);
        require!(tensor.len() == along_channels, "{constant} does not have one number per channel");
        let numbers = tensor.to_f64s()?.into_iter().map(read).cycle().take(channels).collect();
        Ok(Step { node, x, numbers, scales })
    }

    /// Declines if this factor follows a product or quotient of computed values, and so may complete a formula such as
    /// `x * (1 + erf(..)) * 0.5`. A product with a gate such as Sigmoid is complete already.
    fn check_stands_alone(&self) -> Match<()> {
        let Some(source) = self.x.producer().filter(|node| node.is("Mul") || node.is("Div")) else { return Ok(()) };
        let is_gate = |operand: Value| operand.producer().and_then(Node::entry).is_some_and(|op| op.range.is_some());
        let is_complete = source.inputs().any(|operand| operand.is_stored() || is_gate(operand));
        require!(is_complete, "{} may end an activation or a normalization that runtimes fuse", self.node);
        Ok(())
    }
}

impl<'a> Layer<'a> {
    fn of(node: Node<'a>, read: usize) -> Match<Layer<'a>> {
        let (Conv { window, group }, weights) = (Conv::of(&node.call()?)?, own_weights(node.input(1)?, node)?);
        let dtype = weights.dtype();
        require!(matches!(dtype, DType::F32 | DType::F64), "the weights have too little range in {dtype}");
        let &[outputs, inputs, _, ..] = weights.shape() else { return Err(Miss::NoMatch) };
        matching!(!weights.is_empty() && outputs % group == 0 && inputs.checked_mul(group) == Some(read));
        let channel = |kernel: usize| kernel / inputs / (outputs / group) * inputs + kernel % inputs;
        Ok(Layer { node, weights, channels: (0..outputs * inputs).map(channel).collect(), is_padded: may_pad(&window) })
    }

    fn taps(&self) -> usize {
        self.weights.len() / self.channels.len()
    }

    fn take_shift(&self, shift: &Step) -> Answer {
        require!(is_small(&shift.numbers), "{} shifts by so much that the sum would lose digits", shift.node);
        let (outputs, inputs) = (self.weights.shape()[0], self.weights.shape()[1]);
        let mut bias = bias_of(self.node, outputs)?;
        for (index, (kernel, &channel)) in self.weights.to_f64s()?.chunks(self.taps()).zip(&self.channels).enumerate() {
            bias[index / inputs] += kernel.iter().sum::<f64>() * shift.numbers[channel];
        }
        let mut patch = self.node.patch();
        let bias = patch.constant(finite_tensor(self.weights.dtype(), &[outputs], &bias)?);
        let result = patch.absorb([shift.node]).copy_first(self.node, &[(0, shift.x.id), (2, bias)])?;
        patch.finish(result)
    }

    /// A shift between the factor and the Conv stays, divided by the factor.
    fn take_factor(&self, factor: &Step, shift: Option<&Step>) -> Answer {
        let (mut patch, mut x) = (self.node.patch(), factor.x.id);
        if let Some(shift) = shift {
            let mut early: Vec<f64> = shift.numbers.iter().zip(&factor.numbers).map(|(t, s)| t / s).collect();
            require!(is_small(&early), "{} shifts by too much to come before {}", shift.node, factor.node);
            let mut shape = [vec![early.len()], vec![1; self.weights.rank() - 2]].concat();
            if early.iter().all(|&number| number == early[0]) {
                (shape, early) = (Vec::new(), vec![early[0]]);
            }
            let addend = patch.constant(Tensor::from_f64s(self.weights.dtype(), &shape, &early)?);
            x = patch.absorb([shift.node]).node("Add", [x, addend]);
        }
        let terms: Vec<Term> = self.channels.iter().map(|&channel| Term::scaling(factor.numbers[channel])).collect();
        let weights = patch.constant(Rescaling::weights(self.weights, &terms, self.taps()).compute()?);
        let result = patch.absorb([factor.node]).copy_first(self.node, &[(0, x), (1, weights)])?;
        patch.finish(result)
    }
}

fn is_small(shifts: &[f64]) -> bool {
    shifts.iter().all(|shift| shift.abs() <= MAX_SHIFT)
}
