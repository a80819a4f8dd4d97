//! The edits that a fold needs, and carrying them out.

use half::f16;

use crate::ir::{Operator, ValueId};
use crate::passes::scaling::Term;
use crate::rewrite::{Match, Miss, Node, OrMiss, Patch, Value, require};
use crate::tensor::{DType, Element, Tensor, with_element};

/// Below this, float16 weights that are a sixteenth of their channel's largest are subnormal and lose bits.
const LEAST_HALF_PEAK: f64 = 16.0 * f16::MIN_POSITIVE.to_f64_const();

/// A larger factor, taken before a sum instead of after it, could make terms of plausible size overflow.
const MAX_FACTOR: f64 = 1e8;

/// A node, and what must change for its output to come out scaled and shifted.
pub struct Plan<'a> {
    pub(super) node: Node<'a>,
    pub(super) op: Operator,
    pub(super) operands: Vec<(usize, Operand<'a>)>,
    /// For a MatMul, which has no slot for a bias.
    pub(super) then_add: Option<Rescaling>,
    /// The output that the search came through.
    pub(super) output: Value<'a>,
}

pub(super) enum Operand<'a> {
    Folded(Plan<'a>),
    Constant(Rescaling),
}

impl<'a> Plan<'a> {
    pub(super) fn of(node: Node<'a>, output: Value<'a>) -> Plan<'a> {
        Plan { node, op: node.op().clone(), operands: Vec::new(), then_add: None, output }
    }

    pub(super) fn with(mut self, slot: usize, operand: Operand<'a>) -> Plan<'a> {
        self.operands.push((slot, operand));
        self
    }

    /// Whether the path crosses a Split, whose other readers keep it from being written anew.
    pub(super) fn crosses_split(&self) -> bool {
        self.node.is("Split") || self.inner().any(Plan::crosses_split)
    }

    fn inner(&self) -> impl Iterator<Item = &Plan<'a>> {
        self.operands.iter().filter_map(|(_, operand)| match operand {
            Operand::Folded(plan) => Some(plan),
            Operand::Constant(_) => None,
        })
    }

    /// Adds the edits to a patch, and returns the value that holds the scaled and shifted output.
    pub fn write(&self, patch: &mut Patch) -> Match<ValueId> {
        if self.crosses_split() {
            // The nodes from the Split on stay as they are, and pass on what they are given.
            let inner = self.inner().next().or_miss()?;
            let folded = inner.write(patch)?;
            if folded != inner.output.id {
                patch.replace(inner.output, folded);
            }
            return Ok(self.output.id);
        }
        let mut inputs = self.node.input_slots().to_vec();
        for (slot, operand) in &self.operands {
            inputs.resize(inputs.len().max(slot + 1), None);
            inputs[*slot] = Some(match operand {
                Operand::Folded(plan) => plan.write(patch)?,
                Operand::Constant(rescaling) => patch.constant(rescaling.compute()?),
            });
        }
        let result = patch.absorb([self.node]).node(self.op.clone(), inputs);
        let Some(bias) = &self.then_add else { return Ok(result) };
        let bias = patch.constant(bias.compute()?);
        Ok(patch.node("Add", [result, bias]))
    }
}

/// A constant with `terms[i / run % terms.len()]` applied to element `i`, not yet computed.
pub struct Rescaling {
    tensor: Tensor,
    terms: Vec<Term>,
    run: usize,
    /// Weights multiply, so their relative precision matters. A bias may round to nothing.
    are_weights: bool,
}

impl Rescaling {
    /// Weights take the scales only.
    pub fn weights(tensor: &Tensor, terms: &[Term], run: usize) -> Rescaling {
        let run = if terms.len() == 1 { tensor.len() } else { run };
        let terms = terms.iter().map(|term| Term::scaling(term.scale)).collect();
        Rescaling { tensor: tensor.clone(), terms, run: run.max(1), are_weights: true }
    }

    /// A bias whose last axis has `width` channels, or broadcasts to them.
    pub fn bias(tensor: &Tensor, terms: &[Term], width: usize) -> Match<Rescaling> {
        let mut tensor = tensor.clone();
        if terms.len() > 1 && tensor.shape().last() != Some(&width) {
            let rows = &tensor.shape()[..tensor.rank().saturating_sub(1)];
            require!(tensor.len() == 1, "the bias does not have one number per channel");
            tensor = Tensor::from_f64s(tensor.dtype(), &[rows, &[width]].concat(), &tensor.to_f64s()?.repeat(width))?;
        }
        Ok(Rescaling { tensor, terms: terms.to_vec(), run: 1, are_weights: false })
    }

    /// A bias where there was none.
    pub fn new_bias(dtype: DType, terms: &[Term], width: usize) -> Match<Rescaling> {
        Rescaling::bias(&Tensor::from_f64s(dtype, &[width], &vec![0.0; width])?, terms, width)
    }

    pub fn compute(&self) -> Match<Tensor> {
        with_element!(self.tensor.dtype(), T => self.compute_as::<T>(), _ => Err(Miss::NoMatch))
    }

    fn compute_as<T: Element>(&self) -> Match<Tensor> {
        let mut values = self.tensor.values::<T>()?.into_owned();
        if self.are_weights && T::DTYPE == DType::F16 {
            self.check_underflow(&values)?;
        }
        let least = least_positive(T::DTYPE);
        let apply = |value: &mut T, term: &Term| {
            let exact = value.to_f64() * term.scale + term.shift;
            // A weight that rounded to 0 would turn an infinite input into NaN.
            let vanishes = self.are_weights && exact != 0.0 && exact.abs() < least;
            *value = T::from_f64(if vanishes { least.copysign(exact) } else { exact });
        };
        for period in values.chunks_mut(self.run * self.terms.len()) {
            match self.run {
                1 => period.iter_mut().zip(&self.terms).for_each(|(value, term)| apply(value, term)),
                run => {
                    for (channel, term) in period.chunks_mut(run).zip(&self.terms) {
                        channel.iter_mut().for_each(|value| apply(value, term));
                    }
                }
            }
        }
        // Without an early exit, the loop is vectorized.
        let finite = values.iter().fold(true, |finite, value| finite & value.to_f64().is_finite());
        require!(finite, "the folded constants would not be finite in {}", T::DTYPE);
        let is_tame = !self.are_weights || self.terms.iter().all(|term| term.scale.abs() <= MAX_FACTOR);
        require!(is_tame, "a factor above {MAX_FACTOR:e} could make a sum overflow that does not now");
        Ok(Tensor::new(self.tensor.shape(), values)?)
    }

    fn check_underflow<T: Element>(&self, values: &[T]) -> Match<()> {
        let mut peaks = vec![0f64; self.terms.len()];
        for (index, value) in values.iter().enumerate() {
            let peak = &mut peaks[index / self.run % self.terms.len()];
            *peak = peak.max(value.to_f64().abs());
        }
        let underflows = |(peak, term): (&f64, &Term)| {
            let scaled = peak * term.scale.abs();
            scaled > 0.0 && scaled < peak.min(LEAST_HALF_PEAK)
        };
        require!(!peaks.iter().zip(&self.terms).any(underflows), "the folded weights would underflow in float16");
        Ok(())
    }
}

fn least_positive(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => f16::from_bits(1).to_f64(),
        DType::BF16 => half::bf16::from_bits(1).to_f64(),
        DType::F32 => f32::from_bits(1).into(),
        _ => 0.0,
    }
}
