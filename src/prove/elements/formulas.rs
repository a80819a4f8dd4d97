//! What the operators that compute are over the reals, in terms of sums, products and a few opaque functions.

use super::{Expr, Function, Halt, Index, OrStuck, Reader, Reading, Site, stretch};
use crate::dim::Dim;
use crate::ops::{self, Fact};
use crate::prove::meaning::full_settings;
use crate::tensor::{DType, Tensor};

pub(super) fn real(number: impl Into<f64>) -> Expr {
    Expr::Number(Tensor::scalar(number.into()))
}

/// Reads one element of the operand in a slot.
type Factor<'f, R> = dyn FnMut(&mut R, usize, &[Index]) -> Reading<Expr> + 'f;

impl Site<'_> {
    /// A function of two arguments, in the step's type.
    pub(super) fn binary(&self, name: &'static str, a: Expr, b: Expr) -> Expr {
        Expr::of(name, self.dtype, [a, b])
    }

    pub(super) fn total(&self, terms: Vec<Expr>) -> Expr {
        Expr::of("Sum", self.dtype, terms)
    }

    /// A function that is as the step's operator and attributes make it.
    pub(super) fn own_function(&self, arguments: Vec<Expr>) -> Reading<Expr> {
        let settings = full_settings(&self.call).or_stuck()?;
        Ok(Expr::Apply(Function { name: self.call.op.name, settings, dtype: self.dtype, commutes: false }, arguments))
    }
}

/// An activation in terms of simpler functions. One that is made of straight lines takes only Max and Min.
pub(super) fn activation(site: &Site, arguments: &[Expr]) -> Option<Expr> {
    let (x, attribute) = (|| arguments.first().cloned(), |name| site.call.float(name).ok());
    let unary = |name, x| Expr::of(name, site.dtype, [x]);
    Some(match site.call.op.name {
        "Relu" => site.binary("Max", x()?, real(0)),
        "LeakyRelu" => {
            let slope = attribute("alpha")?;
            site.binary(if slope <= 1.0 { "Max" } else { "Min" }, x()?, site.binary("Mul", x()?, real(slope)))
        }
        "Softplus" => unary("Log", site.binary("Add", unary("Exp", x()?), real(1))),
        "Softsign" => site.binary("Div", x()?, site.binary("Add", unary("Abs", x()?), real(1))),
        "HardSigmoid" => {
            let line =
                site.binary("Add", site.binary("Mul", x()?, real(attribute("alpha")?)), real(attribute("beta")?));
            site.binary("Min", site.binary("Max", line, real(0)), real(1))
        }
        // Before opset 11, the bounds that a Clip omits are those of float, which a double can pass.
        "Clip" if site.call.optional(0)?.dtype != Some(DType::F64) => {
            let ops::Clip { min, max } = ops::Clip::of(&site.call).ok()?;
            let bounds = [
                ("Max", min.filter(|&min| min != f64::from(f32::MIN))),
                ("Min", max.filter(|&max| max != f64::from(f32::MAX))),
            ];
            bounds.into_iter().fold(x()?, |x, (name, bound)| match bound {
                Some(bound) => site.binary(name, x, real(bound)),
                None => x,
            })
        }
        _ => return None,
    })
}

impl<'a> Reader<'a> {
    pub(super) fn by_formula(&mut self, site: &Site<'a>, at: &[Index]) -> Reading<Expr> {
        let call = &site.call;
        match call.op.name {
            "MatMul" => self.product(site, [0, 1], at, &mut |reader, slot, at| reader.element(site.input(slot)?, at)),
            "Gemm" => self.gemm(site, at),
            "Conv" => self.convolution(site, at),
            "ConvTranspose" => self.transposed_convolution(site, at),
            "AveragePool" => self.average(site, at),
            "BatchNormalization" | "InstanceNormalization" => self.normalization(site, at),
            "DequantizeLinear" => self.dequantized(site, at),
            "Softmax" | "LogSoftmax" => {
                let axes: Vec<usize> = ops::Softmax::of(call).or_stuck()?.axes.collect();
                let mut arguments = vec![Expr::Each(self.along(site, at, &axes)?)];
                arguments.extend(axes.iter().map(|&axis| Expr::Position(at[axis].clone())));
                Ok(Expr::of(call.op.name, site.dtype, arguments))
            }
            name if name.starts_with("Reduce") => self.reduction(site, at),
            _ => Err(Halt::Stuck),
        }
    }

    /// The sum over all positions of axes of these sizes.
    pub(super) fn sum(
        &mut self,
        site: &Site,
        sizes: &[Dim],
        term: &mut dyn FnMut(&mut Self, &[Index]) -> Reading<Expr>,
    ) -> Reading<Expr> {
        Ok(site.total(
            self.over(sizes, term)?.into_iter().map(|(domain, term)| Expr::Sum(domain, Box::new(term))).collect(),
        ))
    }

    /// A product of stacks of matrices, in which a vector is a row on the left and a column on the right.
    pub(super) fn product(
        &mut self,
        site: &Site<'a>,
        slots: [usize; 2],
        at: &[Index],
        factor: &mut Factor<Self>,
    ) -> Reading<Expr> {
        let (a, b) = (site.input_shape(slots[0])?, site.input_shape(slots[1])?);
        let [(a_stack, a_matrix), (b_stack, b_matrix)] =
            [a, b].map(|shape| shape.split_at(shape.len().saturating_sub(2)));
        let (in_stack, in_matrix) = at.split_at_checked(a_stack.len().max(b_stack.len())).or_stuck()?;
        let (row, column) = in_matrix.split_at_checked(a_matrix.len().saturating_sub(1)).or_stuck()?;
        let stack = &site.shape()?[..in_stack.len()];
        let (in_a, in_b) = (stretch(a_stack, in_stack, stack)?, stretch(b_stack, in_stack, stack)?);
        let depth = a_matrix.last().or_stuck()?.min(b_matrix.first().or_stuck()?).clone();
        self.sum(site, &[depth], &mut |reader, k| {
            let left = factor(reader, slots[0], &[&in_a, row, k].concat())?;
            Ok(site.binary("Mul", left, factor(reader, slots[1], &[&in_b, k, column].concat())?))
        })
    }

    fn gemm(&mut self, site: &Site<'a>, at: &[Index]) -> Reading<Expr> {
        let view = ops::Gemm::of(&site.call).or_stuck()?;
        let ([row, column], [a, b]) = (at, [0, 1].map(|slot| site.input_shape(slot))) else { return Err(Halt::Stuck) };
        let depth = a?.get(usize::from(!view.trans_a)).min(b?.get(usize::from(view.trans_b))).or_stuck()?.clone();
        let oriented = |first: &Index, second: &Index, swaps| {
            if swaps { [second.clone(), first.clone()] } else { [first.clone(), second.clone()] }
        };
        let product = self.sum(site, &[depth], &mut |reader, k| {
            let left = reader.element(site.input(0)?, &oriented(row, &k[0], view.trans_a))?;
            Ok(site.binary("Mul", left, reader.element(site.input(1)?, &oriented(&k[0], column, view.trans_b))?))
        })?;
        let mut terms = vec![site.binary("Mul", product, real(view.alpha))];
        if let Some(bias) = site.step.input(2).filter(|_| view.beta != 0.0) {
            terms.push(site.binary("Mul", self.broadcast(bias, at, site.shape()?)?, real(view.beta)));
        }
        Ok(site.total(terms))
    }

    /// The number for a channel, from an input that holds one in all or a vector of one for each.
    pub(super) fn parameter(&mut self, site: &Site, slot: usize, channel: Option<&Index>) -> Reading<Expr> {
        let is_blocked = site.call.attributes.int("block_size").or_stuck()?.is_some_and(|size| size != 0);
        match (site.call.optional(slot).and_then(Fact::static_shape).as_deref(), channel) {
            (Some([] | [1]), _) => self.at_offset(site.input(slot)?, &Index::default()),
            (Some([_]), Some(channel)) if !is_blocked => self.at_offset(site.input(slot)?, channel),
            _ => Err(Halt::Stuck),
        }
    }

    fn normalization(&mut self, site: &Site<'a>, at: &[Index]) -> Reading<Expr> {
        let channel = Some(at.get(1).filter(|_| site.slot == 0).or_stuck()?);
        let mut scale = self.parameter(site, 1, channel)?;
        let centred = if site.call.op.name == "InstanceNormalization" {
            site.own_function(
                [Expr::Whole(site.input(0)?)].into_iter().chain(at.iter().cloned().map(Expr::Position)).collect(),
            )?
        } else {
            let view = ops::BatchNormalization::of(&site.call)
                .ok()
                .filter(|view| view.spatial && !view.training)
                .or_stuck()?;
            let variance = site.binary("Add", self.parameter(site, 4, channel)?, real(view.epsilon));
            scale = site.binary("Div", scale, Expr::of("Sqrt", site.dtype, [variance]));
            site.binary("Sub", self.element(site.input(0)?, at)?, self.parameter(site, 3, channel)?)
        };
        Ok(site.binary("Add", site.binary("Mul", centred, scale), self.parameter(site, 2, channel)?))
    }

    fn reduction(&mut self, site: &Site<'a>, at: &[Index]) -> Reading<Expr> {
        let ops::Reduce { axes, keep_dims } = ops::Reduce::of(&site.call).or_stuck()?;
        let mut at = at.to_vec();
        axes.iter().filter(|_| !keep_dims).for_each(|&axis| at.insert(axis, Index::default()));
        let (name, pieces) = (site.call.op.name, self.along(site, &at, &axes)?);
        if !matches!(name, "ReduceSum" | "ReduceMean") {
            return Ok(Expr::of(name, site.dtype, [Expr::Each(pieces)]));
        }
        let sum = site.total(pieces.into_iter().map(|(domain, term)| Expr::Sum(domain, Box::new(term))).collect());
        let shape = site.input_shape(0)?;
        let count: Dim = axes.iter().map(|&axis| &shape[axis]).product();
        let count = count.as_int().map_or_else(|| Expr::Position(Index::fixed(&count)), |count| real(count as f64));
        Ok(if name == "ReduceMean" { site.binary("Div", sum, count) } else { sum })
    }

    /// The elements of the first input that differ from a position only on some axes.
    fn along(&mut self, site: &Site<'a>, at: &[Index], axes: &[usize]) -> Reading<Vec<(super::Domain, Expr)>> {
        let shape = Some(site.input_shape(0)?).filter(|shape| shape.len() == at.len()).or_stuck()?;
        let sizes: Vec<Dim> = axes.iter().map(|&axis| shape[axis].clone()).collect();
        self.over(&sizes, &mut |reader, inner| {
            let mut at = at.to_vec();
            axes.iter().zip(inner).for_each(|(&axis, index)| at[axis] = index.clone());
            reader.element(site.input(0)?, &at)
        })
    }
}
