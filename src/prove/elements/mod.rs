//! One element of a term, at a symbolic position, as an expression in the elements of the operands.
//!
//! ```text
//! y = Add(MatMul(Transpose(a), b), c)          y[i, j] = Σk a[k·M + i] · b[k·N + j] + c[j]
//! ```
//!
//! [`movement`] rewrites the position, [`identities`] applies elementwise operators, and [`formulas`] spells out what
//! holds over the reals only. A step that none of them understands stays whole, and is read like an operand. That loses
//! no soundness, only proofs. All of this assumes that the steps succeed, which is shown apart.

mod domain;
mod formulas;
mod grid;
mod identities;
mod index;
mod movement;
mod quantized;
mod windows;

pub(super) use self::domain::Domain;
use self::domain::{Halt, OrStuck, Reading};
pub(super) use self::grid::Grid;
use self::identities::holds_every;
pub(super) use self::index::{Index, Var};
use super::claim::{Claim, Id, Pair, Step};
use super::conditions::Known;
use super::meaning::Settings;
use super::proposal::Demand;
use crate::dim::Dim;
use crate::ops::{Call, Class};
use crate::tensor::{DType, Tensor};

/// How many steps the reading of one pair looks into, and how many of them may be nested.
const MAX_STEPS: usize = 1 << 14;
const MAX_DEPTH: usize = 64;

const UNKNOWN_TYPE: DType = DType::Other(0);

/// The value of one element.
#[derive(Clone, PartialEq)]
pub(super) enum Expr {
    /// The element of a term at a row-major offset.
    Read(Id, Index),
    /// A scalar constant.
    Number(Tensor),
    Apply(Function, Vec<Expr>),
    /// The sum over the counters of a domain.
    Sum(Domain, Box<Expr>),

    // The rest are only ever arguments.
    /// All the elements along some axes, piece by piece.
    Each(Vec<(Domain, Expr)>),
    /// A whole tensor.
    Whole(Id),
    Position(Index),
    Omitted,
}

/// An elementwise operator, or another function that is the same wherever its name and settings are.
#[derive(Clone, PartialEq)]
pub(super) struct Function {
    pub name: &'static str,
    pub settings: Settings,
    /// The type of its result.
    pub dtype: DType,
    pub commutes: bool,
}

impl Expr {
    /// A function without settings.
    fn of(name: &'static str, dtype: DType, arguments: impl Into<Vec<Expr>>) -> Expr {
        Expr::Apply(Function { name, settings: Settings::new(), dtype, commutes: false }, arguments.into())
    }

    /// The value of a scalar constant.
    pub fn number(&self) -> Option<f64> {
        let Expr::Number(scalar) = self else { return None };
        scalar.to_f64s().ok()?.first().copied()
    }
}

/// The elements of both sides of a pair.
pub(super) struct Elements {
    /// [`UNKNOWN_TYPE`] if only operators that move elements were looked into.
    pub dtype: DType,
    /// The pieces cover all positions.
    pub pieces: Vec<(Domain, [Expr; 2])>,
}

/// `None` unless both sides provably have one type and shape.
pub(super) fn of(claim: &Claim, known: &Known, pair: &Pair, demand: Demand) -> Option<Elements> {
    let Pair { before, after, .. } = *pair;
    let dtype = (claim.fact(before).dtype == claim.fact(after).dtype)
        .then(|| claim.fact(before).dtype.unwrap_or(UNKNOWN_TYPE))?;
    let mut reader = Reader { claim, demand, precision: dtype, ranges: Vec::new(), steps_left: MAX_STEPS, depth: 0 };
    let pieces = if known.same_layout(before, after) {
        reader
            .over(claim.shape(before)?, &mut |reader, at| Ok([reader.element(before, at)?, reader.element(after, at)?]))
    } else if shape_giver(claim, before) == shape_giver(claim, after) {
        // Even the rank may be unknown.
        let count = [claim.fact(before).element_count().unwrap_or_else(Dim::opaque)];
        reader.over(&count, &mut |reader, at| Ok([reader.at_offset(before, &at[0])?, reader.at_offset(after, &at[0])?]))
    } else {
        return None;
    };
    // Equal elements have equal types, but that takes an element.
    Some(Elements { dtype, pieces: pieces.ok().filter(|pieces| dtype != UNKNOWN_TYPE || !pieces.is_empty())? })
}

/// The earliest term whose shape has been handed on to this one.
fn shape_giver(claim: &Claim, mut term: Id) -> Id {
    let giver = |term| {
        let (step, _) = claim.producer(term)?;
        let call = claim.call(step)?;
        if call.op.class != Class::Broadcasting {
            return step.input(0).filter(|_| is_elementwise(&call) || matches!(call.op.name, "Identity" | "Dropout"));
        }
        let tensors = step.inputs.iter().flatten().filter(|&&input| claim.fact(input).rank() != Some(0));
        let mut givers = tensors.map(|&input| shape_giver_of_operand(claim, input));
        givers.next().filter(|&first| givers.all(|other| other == first))
    };
    while let Some(earlier) = giver(term) {
        term = earlier;
    }
    term
}

/// Follows unary steps only, which keeps the search linear and still sees that `x · Sigmoid(2·x)` has the shape of `x`.
fn shape_giver_of_operand(claim: &Claim, term: Id) -> Id {
    let sole_tensor = |&term: &Id| {
        let (step, _) =
            claim.producer(term).filter(|(step, _)| claim.call(step).is_some_and(|call| is_elementwise(&call)))?;
        let mut tensors = step.inputs.iter().flatten().filter(|&&input| claim.fact(input).rank() != Some(0));
        let is_broadcasting = claim.call(step)?.op.class == Class::Broadcasting;
        if is_broadcasting { tensors.next().copied().filter(|_| tensors.next().is_none()) } else { step.input(0) }
    };
    std::iter::successors(Some(term), sole_tensor).last().unwrap_or(term)
}

fn is_elementwise(call: &Call) -> bool {
    matches!(call.op.class, Class::Unary | Class::Broadcasting) || call.op.name == "CastLike"
}

/// Reads elements of the terms of one claim.
struct Reader<'a> {
    claim: &'a Claim<'a>,
    demand: Demand,
    /// The type of the result.
    precision: DType,
    /// The range of each counter in scope.
    ranges: Vec<Dim>,
    steps_left: usize,
    depth: usize,
}

/// A step that is being looked into, for the sake of one of its outputs.
#[derive(Clone)]
struct Site<'a> {
    step: &'a Step,
    slot: usize,
    call: Call<'a>,
    dtype: DType,
    claim: &'a Claim<'a>,
}

impl<'a> Site<'a> {
    fn input(&self, slot: usize) -> Reading<Id> {
        self.step.input(slot).or_stuck()
    }

    fn input_shape(&self, slot: usize) -> Reading<&'a [Dim]> {
        self.claim.shape(self.input(slot)?).or_stuck()
    }

    fn shape(&self) -> Reading<&'a [Dim]> {
        self.claim.shape(self.step.outputs[self.slot]).or_stuck()
    }
}

impl<'a> Reader<'a> {
    /// The element at a position, which must lie inside the term.
    fn element(&mut self, term: Id, at: &[Index]) -> Reading<Expr> {
        let shape = self.claim.shape(term).filter(|shape| shape.len() == at.len()).or_stuck()?;
        let offset = Index::flatten(at, shape);
        self.look_into(term, &offset, &mut |reader, site| match movement::keeps_order(site) {
            true => reader.at_offset(site.input(0)?, &offset),
            false => reader.through(site, at),
        })
    }

    /// The element at a row-major offset. That need not be divided as long as the steps keep the order.
    fn at_offset(&mut self, term: Id, offset: &Index) -> Reading<Expr> {
        self.look_into(term, offset, &mut |reader, site| {
            if movement::keeps_order(site) {
                return reader.at_offset(site.input(0)?, offset);
            }
            let claim = reader.claim;
            let is_single = |input| claim.fact(input).element_count().is_some_and(|count| count == 1);
            let is_full = |input| match claim.shape(term) {
                Some(shape) => claim.shape(input) == Some(shape),
                None => shape_giver(claim, input) == shape_giver(claim, term),
            };
            if is_elementwise(&site.call) && site.step.inputs.iter().flatten().all(|&id| is_single(id) || is_full(id)) {
                let first = Index::default();
                return reader.elementwise(site, &mut |reader, id| {
                    reader.at_offset(id, if is_single(id) { &first } else { offset })
                });
            }
            let at = reader.unflatten(offset, site.shape()?)?;
            reader.through(site, &at)
        })
    }

    /// Reads a term by way of its producer, or else as it is.
    fn look_into(
        &mut self,
        term: Id,
        offset: &Index,
        read: &mut dyn FnMut(&mut Self, &Site<'a>) -> Reading<Expr>,
    ) -> Reading<Expr> {
        let (claim, fact) = (self.claim, self.claim.fact(term));
        if let Some(tensor) = fact.constant() {
            return Ok(scalar_at(tensor, offset).map_or_else(|| Expr::Read(term, offset.clone()), Expr::Number));
        }
        // Over the reals, a float type that rounds no more than the result's own is as good as that.
        let is_as_fine =
            |dtype| self.demand == Demand::Reals && self.precision.is_float() && holds_every(dtype, self.precision);
        let dtype = fact.dtype.map_or(UNKNOWN_TYPE, |dtype| if is_as_fine(dtype) { self.precision } else { dtype });
        let producer = claim.producer(term).filter(|_| self.steps_left > 0 && self.depth < MAX_DEPTH);
        let site = producer.and_then(|(step, slot)| Some(Site { step, slot, call: claim.call(step)?, dtype, claim }));
        let outcome = site.or_stuck().and_then(|site| {
            (self.steps_left, self.depth) = (self.steps_left - 1, self.depth + 1);
            let outcome = read(self, &site);
            self.depth -= 1;
            outcome
        });
        match outcome {
            Err(Halt::Stuck) => Ok(Expr::Read(term, offset.clone())),
            other => other,
        }
    }

    fn through(&mut self, site: &Site<'a>, at: &[Index]) -> Reading<Expr> {
        if is_elementwise(&site.call) {
            let (shape, broadcasts) = (site.shape()?, site.call.op.class == Class::Broadcasting);
            return self.elementwise(
                site,
                &mut |reader, input| match broadcasts || Some(input) == site.step.input(0) {
                    true => reader.broadcast(input, at, shape),
                    false => reader.at_offset(input, &Index::default()),
                },
            );
        }
        match self.moved(site, at) {
            Err(Halt::Stuck) if self.demand == Demand::Reals && site.dtype.is_float() => self.by_formula(site, at),
            Err(Halt::Stuck) if self.demand == Demand::Reals && site.dtype.is_integer() => self.quantized(site, at),
            outcome => outcome,
        }
    }

    /// The element of a term that is broadcast to `shape`.
    fn broadcast(&mut self, term: Id, at: &[Index], shape: &[Dim]) -> Reading<Expr> {
        let own = stretch(self.claim.shape(term).or_stuck()?, at, shape)?;
        self.element(term, &own)
    }
}

/// Where a tensor of shape `own` is read, for a position in the `full` shape that it is broadcast to.
fn stretch(own: &[Dim], at: &[Index], full: &[Dim]) -> Reading<Vec<Index>> {
    let skipped = full.len().checked_sub(own.len()).or_stuck()?;
    Ok(own
        .iter()
        .zip(at.iter().zip(full).skip(skipped))
        .map(|(size, (index, full))| index.broadcast(size, full))
        .collect())
}

/// The element of a constant, if the offset is one number or all elements are alike.
fn scalar_at(tensor: &Tensor, offset: &Index) -> Option<Tensor> {
    let (size, bytes) = (tensor.dtype().size()?, tensor.bytes());
    let is_uniform = || bytes.get(size..).is_some_and(|rest| rest == &bytes[..rest.len()]);
    let position =
        offset.as_usize().or_else(|| is_uniform().then_some(0)).filter(|&position| position < tensor.len())?;
    Tensor::from_bytes(tensor.dtype(), &[], bytes.slice(position * size..(position + 1) * size)).ok()
}
