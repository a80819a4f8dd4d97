//! Following a value back to weights that can take over a scale and a shift.

use std::cell::Cell;

use super::Affine;
use super::plan::{Operand, Plan, Rescaling};
use super::weights::{convolution, embedding, gemm, normalization, terms_along, width};
use crate::ops::{Class, Split, Transpose};
use crate::passes::linear::own_weights;
use crate::passes::scaling::Term;
use crate::rewrite::{Match, Miss, Node, OrMiss, Value, matching, require};
use crate::tensor::DType;

/// One search visits at most this many nodes, which keeps the pass linear in the size of the graph.
const MAX_VISITS: usize = 32;

/// Plans how `x`, which `reader` alone may read, can come out with `affine` applied.
pub fn search<'a>(x: Value<'a>, reader: Node<'a>, affine: &Affine) -> Match<Plan<'a>> {
    matching!(x.fact().dtype.is_some_and(DType::is_float));
    Search { visits: Cell::new(0) }.value(x, reader, affine)
}

/// Whether there are weights behind `x`, even if nothing may be folded into them.
pub fn leads_to_weights<'a>(x: Value<'a>, reader: Node<'a>) -> bool {
    !matches!(search(x, reader, &Affine::uniform(Term::scaling(0.5))), Err(Miss::NoMatch))
}

struct Search {
    visits: Cell<usize>,
}

impl Search {
    fn value<'a>(&self, x: Value<'a>, reader: Node<'a>, affine: &Affine) -> Match<Plan<'a>> {
        matching!(self.visits.replace(self.visits.get() + 1) < MAX_VISITS);
        let node = x.producer().or_miss()?;
        let (entry, plan) = (node.entry().or_miss()?, Plan::of(node, x));
        matching!(node.outputs().count() == 1 || entry.name == "Split");
        let plan = match entry.name {
            "Conv" | "ConvTranspose" => convolution(plan, affine),
            "Gemm" => gemm(plan, affine),
            "MatMul" => self.matmul(plan, affine),
            "BatchNormalization" | "InstanceNormalization" | "LayerNormalization" => normalization(plan, affine),
            "Gather" => embedding(plan, affine),
            "Add" | "Sum" => self.sum(plan, affine),
            "Transpose" => self.transpose(plan, affine),
            "Split" => self.split(plan, affine),
            _ if entry.class == Class::Reshaping => self.through(plan, 0, affine),
            _ => Err(Miss::NoMatch),
        }?;
        x.private_to(reader)?;
        require!(node.shares_graph(reader), "{node} is in another graph");
        Ok(plan)
    }

    fn through<'a>(&self, plan: Plan<'a>, slot: usize, affine: &Affine) -> Match<Plan<'a>> {
        let (node, operand) = (plan.node, plan.node.input(slot)?);
        matching!(node.inputs().filter(|&input| input == operand).count() == 1);
        Ok(plan.with(slot, Operand::Folded(self.value(operand, node, affine)?)))
    }

    fn transpose<'a>(&self, plan: Plan<'a>, affine: &Affine) -> Match<Plan<'a>> {
        if affine.is_uniform() {
            return self.through(plan, 0, affine);
        }
        let (axis, terms) = channel_axis(plan.output, affine)?;
        let source = Transpose::of(&plan.node.call()?)?.perm[axis];
        let moved = Affine::ahead_of(&plan.node.input(0)?.shape()?[source + 1..], &terms);
        self.through(plan, 0, &moved)
    }

    /// One part is scaled, and the others are multiplied by 1.
    fn split<'a>(&self, plan: Plan<'a>, affine: &Affine) -> Match<Plan<'a>> {
        let (node, part) = (plan.node, plan.output);
        matching!(leads_somewhere(node.input(0)?));
        let (Split { axis, .. }, shape) = (Split::of(&node.call()?)?, node.input(0)?.shape()?);
        let own = affine.along(part.shape()?, axis).or_miss()?;
        matching!(node.outputs().count() == node.call()?.outputs);
        let mut terms = Vec::new();
        for output in node.outputs() {
            let size = width(output, axis)?;
            let cycle = if output == part { &own[..] } else { &[Term::IDENTITY] };
            terms.extend(cycle.iter().cycle().take(size));
        }
        self.through(plan, 0, &Affine::ahead_of(&shape[axis + 1..], &terms))
    }

    /// A scale passes through a product to either factor: `s * (a·b) = (s * a)·b`.
    fn matmul<'a>(&self, mut plan: Plan<'a>, affine: &Affine) -> Match<Plan<'a>> {
        let (node, product) = (plan.node, plan.output);
        let [a, b] = node.operands()?;
        // A shift alone would be the very Add that it came from.
        matching!(affine.scales());
        if b.is_stored() {
            let weights = own_weights(b, node)?;
            if let Some(factor) = affine.as_factor() {
                return Ok(plan.with(1, Operand::Constant(Rescaling::weights(weights, &[Term::scaling(factor)], 1))));
            }
            require!(weights.rank() >= 2, "{b} is a vector, so the product has no channels");
            let axis = product.rank()? - 1;
            let terms = terms_along(product, axis, affine)?;
            if affine.shifts() {
                plan.then_add = Some(Rescaling::new_bias(weights.dtype(), &terms, width(product, axis)?)?);
            }
            return Ok(plan.with(1, Operand::Constant(Rescaling::weights(weights, &terms, 1))));
        }
        let factor = affine.as_factor().or_miss()?;
        if a.is_stored() {
            let weights = Rescaling::weights(own_weights(a, node)?, &[Term::scaling(factor)], 1);
            return Ok(plan.with(0, Operand::Constant(weights)));
        }
        let plan = self
            .through(plan, 0, affine)
            .or_else(|first| self.through(Plan::of(node, product), 1, affine).map_err(|second| first.or(second)))?;
        require!(factor.abs() <= 1.0 || product.dtype()? != DType::F16, "a larger factor could overflow in float16");
        Ok(plan)
    }

    /// Every addend takes the scale, and one of them the shift.
    fn sum<'a>(&self, plan: Plan<'a>, affine: &Affine) -> Match<Plan<'a>> {
        let (node, sum) = (plan.node, plan.output);
        let addends: Vec<Value> = node.inputs().collect();
        matching!(addends.iter().any(|&addend| leads_somewhere(addend)));
        // Only a MatMul's bias is left standing as an Add; other constants are not this pass's to merge.
        let is_biased_product = addends.len() == 2 && addends.iter().any(|addend| addend.made_by("MatMul").is_ok());
        matching!(is_biased_product || affine.scales() || addends.iter().all(|addend| !addend.is_stored()));

        let mut order: Vec<usize> = (0..addends.len()).collect();
        order.sort_by_key(|&slot| !addends[slot].is_stored());
        let mut miss = Miss::NoMatch;
        for &shifted in order.iter().take(if affine.shifts() { addends.len() } else { 1 }) {
            let attempt = order.iter().rev().try_fold(Plan::of(node, sum), |plan, &slot| match slot == shifted {
                true => self.addend(plan, slot, affine),
                false if affine.scales() => self.addend(plan, slot, &affine.without_shift()),
                false => Ok(plan),
            });
            match attempt {
                Ok(plan) if !plan.crosses_split() => return Ok(plan),
                Ok(_) => {}
                Err(other) => miss = miss.or(other),
            }
        }
        Err(miss)
    }

    fn addend<'a>(&self, plan: Plan<'a>, slot: usize, affine: &Affine) -> Match<Plan<'a>> {
        let (addend, sum) = (plan.node.input(slot)?, plan.output);
        if affine.is_uniform() && !addend.is_stored() {
            return self.through(plan, slot, affine);
        }
        if addend.is_stored() {
            let last = sum.rank()?.checked_sub(1).or_miss()?;
            let (terms, tensor) = (terms_along(sum, last, affine)?, own_weights(addend, plan.node)?);
            let width = if affine.is_uniform() { 1 } else { width(sum, last)? };
            return Ok(plan.with(slot, Operand::Constant(Rescaling::bias(tensor, &terms, width)?)));
        }
        // The addend may broadcast along any axis but that of the channels.
        let (axis, terms) = channel_axis(sum, affine)?;
        let (full, own) = (sum.shape()?, addend.shape()?);
        let own_axis = (own.len() + axis).checked_sub(full.len()).filter(|&own_axis| own[own_axis] == full[axis]);
        self.through(plan, slot, &Affine::ahead_of(&own[own_axis.or_miss()? + 1..], &terms))
    }
}

/// A cheap test that spares most nodes the work of rearranging the terms.
fn leads_somewhere(x: Value) -> bool {
    x.producer().is_some_and(|node| node.class() != Class::Unary)
}

fn channel_axis(y: Value, affine: &Affine) -> Match<(usize, Vec<Term>)> {
    let shape = y.fact().shape.as_deref().or_miss()?;
    (0..shape.len()).find_map(|axis| Some((axis, affine.along(shape, axis)?))).or_miss()
}
