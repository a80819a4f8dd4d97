//! Einsum, as a chain of matrix products.

use std::collections::BTreeMap;

use super::product::multiply_stacks;
use crate::ops::Trait::{BearsFloat16, Bilinear, Noisy};
use crate::ops::claims::{
    axes::{self, Followed},
    cost,
};
use crate::ops::compute::support::*;

pub(in crate::ops) const OPS: &[Op] = &[Op::new("Einsum", 12)
    .traits(&[Noisy, Bilinear, BearsFloat16])
    .flops(flops)
    .axes(followed)
    .inputs(1, usize::MAX)
    .infer(infer)
    .evaluate(|call| Ok(vec![with_number!(call.tensor(0)?.dtype(), evaluate(call))?]))];

/// The name of an axis. The order is that of an implicit output.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// An axis within `...`, counted from its end as -1, -2 and so on.
    Unnamed(isize),
    Letter(u8),
}

/// An equation applied to operands of known rank.
struct Equation {
    operands: Vec<Vec<Label>>,
    output: Vec<Label>,
    sizes: BTreeMap<Label, Dim>,
}

/// The labels of a term whose `...`, if it has one, stands for `unnamed` axes.
fn labels_of(term: &str, unnamed: usize) -> Result<Vec<Label>> {
    let (before, after, unnamed) =
        term.split_once("...").map_or((term, "", 0), |(before, after)| (before, after, unnamed));
    ensure!(
        before.bytes().chain(after.bytes()).all(|c| c.is_ascii_alphabetic()),
        "`{term}` is not a term of an equation"
    );
    let middle = (-(unnamed as isize)..0).map(Label::Unnamed);
    Ok(before.bytes().map(Label::Letter).chain(middle).chain(after.bytes().map(Label::Letter)).collect())
}

impl Equation {
    /// `None` if a rank is unknown.
    fn of(call: &Call) -> Result<Option<Equation>> {
        let text = call.string("equation")?.replace(' ', "");
        let (terms, output) = text.split_once("->").map_or((&text[..], None), |(terms, output)| (terms, Some(output)));
        ensure!(terms.split(',').count() == call.inputs.len(), "`{text}` does not have a term for each input");
        let (mut operands, mut sizes) = (Vec::new(), BTreeMap::new());
        for (slot, term) in terms.split(',').enumerate() {
            let Some(shape) = &call.input(slot)?.shape else { return Ok(None) };
            let labels = labels_of(term, (shape.len() + "...".len()).saturating_sub(term.len()))?;
            ensure!(labels.len() == shape.len(), "`{term}` does not fit an input of {} axes", shape.len());
            for (&label, size) in labels.iter().zip(shape) {
                let known = sizes.entry(label).or_insert(Dim::ONE);
                *known = known.broadcast(size).ok_or_else(|| invalid!("a label has sizes {known} and {size}"))?;
            }
            operands.push(labels);
        }
        let is_unnamed = |label: &&Label| matches!(label, Label::Unnamed(_));
        let is_alone = |label: &&Label| operands.iter().flatten().filter(|other| other == label).count() == 1;
        let output = match output {
            Some(term) => labels_of(term, sizes.keys().filter(is_unnamed).count())?,
            None => sizes.keys().filter(|label| is_unnamed(label) || is_alone(label)).copied().collect(),
        };
        let is_valid = |(index, label)| sizes.contains_key(label) && !output[..index].contains(label);
        ensure!(output.iter().enumerate().all(is_valid), "the output of `{text}` repeats a label or has a new one");
        Ok(Some(Equation { operands, output, sizes }))
    }

    fn shape(&self, labels: &[Label]) -> Shape {
        labels.iter().map(|label| self.sizes[label].as_usize().unwrap_or(0)).collect()
    }

    /// An operand's elements with the given axes. It is repeated along those that it lacks.
    fn arrange<T: Number>(&self, operand: &Operand<T>, labels: &[Label]) -> Result<Vec<T>> {
        let strides: Shape = labels.iter().map(|label| operand.strides.get(label).copied().unwrap_or(0)).collect();
        gather(&operand.values, &self.shape(labels), &strides)
    }

    /// Multiplies two operands and sums over the labels that are not `needed`.
    fn contract<T: Number>(&self, a: &Operand<T>, b: &Operand<T>, needed: &[Label]) -> Result<Operand<T>> {
        let [mut batch, mut rows, mut summed, mut columns] = [const { Vec::new() }; 4];
        for &label in self.sizes.keys() {
            match (a.strides.contains_key(&label), b.strides.contains_key(&label)) {
                (false, false) => {}
                _ if !needed.contains(&label) => summed.push(label),
                (true, true) => batch.push(label),
                (true, false) => rows.push(label),
                (false, true) => columns.push(label),
            }
        }
        let left = self.arrange(a, &[&batch[..], &rows, &summed].concat())?;
        let right = self.arrange(b, &[&batch[..], &summed, &columns].concat())?;
        let [stacks, m, k, n] = [&batch, &rows, &summed, &columns].map(|labels| self.shape(labels).iter().product());
        let product = multiply_stacks((&left, &[stacks, m, k]), (&right, &[stacks, k, n]))?;
        let labels = [batch, rows, columns].concat();
        Operand::new(product, &self.shape(&labels), &labels)
    }
}

/// The permutations that make an Einsum of a MatMul: those of its two operands, and that of its result.
pub(crate) fn einsum_as_matmul(call: &Call) -> Option<[Vec<usize>; 3]> {
    let Equation { operands, output, .. } = Equation::of(call).ok()??;
    let [left, right] = &operands[..] else { return None };
    let labels = |own: &[Label], other: &[Label], is_shared: bool, is_kept: bool| -> Vec<Label> {
        let fits = |label: &Label| other.contains(label) == is_shared && output.contains(label) == is_kept;
        own.iter().copied().filter(fits).collect()
    };
    let only = |labels: Vec<Label>| (labels.len() == 1).then(|| labels[0]);
    let (row, column) = (only(labels(left, right, false, true))?, only(labels(right, left, false, true))?);
    let (stack, summed) = (labels(left, right, true, true), only(labels(left, right, true, false))?);
    let with_stack = |last: [Label; 2]| [&stack[..], &last].concat();
    let order = |to: &[Label], from: &[Label]| -> Option<Vec<usize>> {
        (to.len() == from.len()).then(|| to.iter().map(|label| from.iter().position(|own| own == label)).collect())?
    };
    let (left, right) = (order(&with_stack([row, summed]), left)?, order(&with_stack([summed, column]), right)?);
    // Einsum broadcasts along the summed axis too.
    let depth = |slot, axis: usize| call.size(slot, axis as i64);
    let agree = depth(0, left[stack.len() + 1]) == depth(1, right[stack.len()]);
    Some([left, right, order(&output, &with_stack([row, column])).filter(|_| agree)?])
}

/// Elements with a stride for each label. A repeated label walks a diagonal.
struct Operand<T> {
    values: Vec<T>,
    strides: BTreeMap<Label, usize>,
}

impl<T> Operand<T> {
    fn new(values: Vec<T>, shape: &[usize], labels: &[Label]) -> Result<Operand<T>> {
        let mut strides = BTreeMap::new();
        for (&label, stride) in labels.iter().zip(broadcast_strides(shape, shape)?) {
            *strides.entry(label).or_default() += stride;
        }
        Ok(Operand { values, strides })
    }
}

/// One multiply-add for each combination of the labels.
fn flops(sizes: &cost::Sizes) -> Option<f64> {
    let equation = Equation::of(sizes.call).ok()??;
    Some(2.0 * equation.sizes.values().map(|size| sizes.number(size)).product::<Option<f64>>()?)
}

fn followed(call: &Call, _: &[Dim], axis: usize) -> Option<Followed> {
    let equation = Equation::of(call).ok()??;
    let (label, mut followed) = (equation.output.get(axis)?, Followed::new());
    for (slot, labels) in equation.operands.iter().enumerate() {
        followed.extend((0..labels.len()).filter(|&at| labels[at] == *label).flat_map(|at| axes::of_input(slot, at)));
    }
    Some(followed)
}

fn infer(call: &Call) -> Result<Vec<Fact>> {
    let shape = Equation::of(call)?
        .map(|Equation { output, sizes, .. }| output.iter().map(|label| sizes[label].clone()).collect());
    Ok(vec![Fact::new(shared_dtype(call, 0..call.inputs.len())?, shape)])
}

fn evaluate<T: Number>(call: &Call) -> Result<Tensor> {
    let (dtype, shape) = call.output_layout(0)?;
    let equation = Equation::of(call)?.ok_or_else(|| unsupported!("an input is not a constant"))?;
    let mut product = Operand::new(vec![T::ONE], &[], &[])?;
    for (slot, labels) in equation.operands.iter().enumerate() {
        let tensor = call.tensor(slot)?;
        let operand = Operand::new(T::load(tensor)?.into_owned(), tensor.shape(), labels)?;
        let needed = [equation.operands[slot + 1..].concat(), equation.output.clone()].concat();
        let nothing_to_sum = slot == 0 && labels.iter().all(|label| needed.contains(label));
        product = if nothing_to_sum { operand } else { equation.contract(&product, &operand, &needed)? };
    }
    T::store(dtype, &shape, equation.arrange(&product, &equation.output)?)
}
