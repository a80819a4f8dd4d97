//! Elementwise operators, and the few identities among them that keep every bit.
//!
//! Floats are no field. `x + 0` is not `x`, since -0 + 0 is 0, while `x + -0` and `x - 0` are. `x · 0` and `x - x` are not 0,
//! since `x` may be infinite. What is not listed here stays as it was written.

use super::{Expr, Function, Halt, OrStuck, Reader, Reading, Site, UNKNOWN_TYPE, formulas};
use crate::ops::{Fact, Trait};
use crate::prove::claim::Id;
use crate::prove::meaning::full_settings;
use crate::prove::precision::is_same_number;
use crate::prove::proposal::Demand;
use crate::tensor::{DType, Tensor};

impl<'a> Reader<'a> {
    /// Applies an elementwise step to the elements that `read` gives for its inputs.
    pub(super) fn elementwise(
        &mut self,
        site: &Site<'a>,
        read: &mut dyn FnMut(&mut Self, Id) -> Reading<Expr>,
    ) -> Reading<Expr> {
        let (op, settings) =
            (site.call.op, full_settings(&site.call).filter(|_| site.dtype != UNKNOWN_TYPE).or_stuck()?);
        let mut function = Function { name: op.name, settings, dtype: site.dtype, commutes: op.commutative };
        let is_real = self.demand == Demand::Reals && site.dtype.is_float();
        if matches!(op.name, "Cast" | "CastLike") {
            function.name = "Cast";
            function.settings.retain(|(name, _)| name != "to");
            let operand = read(self, site.input(0)?)?;
            if let Expr::Read(term, offset) = &operand
                && is_real
                && site.step.input(0) == Some(*term)
            {
                match self.integer_product(site, offset) {
                    Err(Halt::Stuck) => {}
                    product => return product,
                }
            }
            return Ok(self.cast(site, function, operand));
        }
        let arguments = site.step.inputs.iter().map(|input| input.map_or(Ok(Expr::Omitted), |input| read(self, input)));
        let mut arguments = arguments.collect::<Reading<Vec<Expr>>>()?;
        if is_real && let Some(spelled) = formulas::activation(site, &arguments) {
            return Ok(spelled);
        }
        if let Some(scalar) = self.computed(site, &arguments) {
            return Ok(Expr::Number(scalar));
        }
        match (op.name, &mut arguments[..]) {
            ("Sum", [_, _]) => function.name = "Add",
            ("Where", [condition, yes, no]) => {
                if let Expr::Apply(Function { name: "Not", .. }, negated) = condition {
                    *condition = negated.remove(0);
                    std::mem::swap(yes, no);
                }
            }
            (_, [Expr::Apply(inner, operand)]) if *inner == function && op.has(Trait::SelfInverse) => {
                return Ok(operand.remove(0));
            }
            (_, [Expr::Apply(inner, _)]) if *inner == function && op.has(Trait::Idempotent) => {
                return Ok(arguments.remove(0));
            }
            _ => {}
        }
        Ok(match survivor(&function, &arguments) {
            Some(slot) => arguments.swap_remove(slot),
            None => Expr::Apply(function, arguments),
        })
    }

    /// A Cast sees only the value of its operand, so one before it that keeps every value changes nothing.
    fn cast(&self, site: &Site, function: Function, mut operand: Expr) -> Expr {
        let keeps_values = |from: &Expr, to: DType| self.dtype_of(from).is_some_and(|from| holds_every(to, from));
        if let Expr::Apply(Function { name: "Cast", dtype, .. }, inner) = &mut operand
            && is_ordinary(function.dtype)
            && keeps_values(&inner[0], *dtype)
        {
            operand = inner.remove(0);
        }
        // A saturating Cast to its own 8-bit type turns an infinity into a number.
        let is_same_type = self.dtype_of(&operand) == Some(function.dtype) && function.dtype != DType::F8E5M2;
        let from = site.call.optional(0).and_then(|operand| operand.dtype);
        let keeps_value = function.dtype.is_float() && from.is_some_and(|from| holds_every(function.dtype, from));
        match self.computed(site, std::slice::from_ref(&operand)) {
            Some(scalar) => Expr::Number(scalar),
            None if is_same_type => operand,
            None if keeps_value && self.demand == Demand::Reals => Expr::of("value", function.dtype, [operand]),
            None => Expr::Apply(function, vec![operand]),
        }
    }

    /// The result for operands that are all numbers. Over the reals, arithmetic is left to be done without rounding.
    fn computed(&self, site: &Site, arguments: &[Expr]) -> Option<Tensor> {
        let is_arithmetic = matches!(site.call.op.name, "Add" | "Sub" | "Mul" | "Div") && site.dtype.is_float();
        let fact = |(argument, given): (&Expr, &Option<&Fact>)| match argument {
            Expr::Number(scalar) if given.is_some_and(|given| given.dtype == Some(scalar.dtype())) => {
                Some(Some(scalar.clone().into()))
            }
            Expr::Omitted => Some(None),
            _ => None,
        };
        let facts: Vec<Option<Fact>> = arguments.iter().zip(&site.call.inputs).map(fact).collect::<Option<_>>()?;
        let call = Some(site.call.with_inputs(facts.iter().map(Option::as_ref)))
            .filter(|_| !is_arithmetic || self.demand != Demand::Reals)?;
        let results = call
            .evaluate()
            .ok()
            .filter(|results| self.demand != Demand::BitsEverywhere || call.is_reproducible(results))?;
        results.into_iter().next()
    }

    fn dtype_of(&self, expr: &Expr) -> Option<DType> {
        match expr {
            Expr::Read(term, _) => self.claim.fact(*term).dtype,
            Expr::Apply(function, _) => Some(function.dtype),
            // The numbers in a formula are wider than its result.
            Expr::Number(scalar) if self.demand != Demand::Reals => Some(scalar.dtype()),
            _ => None,
        }
    }
}

/// The argument that a function returns as it is.
fn survivor(function: &Function, arguments: &[Expr]) -> Option<usize> {
    let neutral = match (function.name, arguments) {
        ("Sum" | "Mean" | "Max" | "Min", [_]) => return Some(0),
        ("Where", [_, yes, no]) if yes == no => return Some(1),
        ("Where", [condition, _, _]) => return condition.number().map(|truth| if truth == 0.0 { 2 } else { 1 }),
        ("Mul" | "Div" | "Pow" | "And", [_, _]) => 1.0,
        ("Add", [_, _]) if function.dtype.is_float() => -0.0,
        ("Add" | "Sub" | "Or" | "Xor", [_, _]) => 0.0,
        _ => return None,
    };
    let is_neutral = |slot: usize| arguments[slot].number().is_some_and(|number| is_same_number(number, neutral));
    if is_neutral(1) { Some(0) } else { (function.commutes && is_neutral(0)).then_some(1) }
}

fn is_ordinary(dtype: DType) -> bool {
    dtype.is_float() || dtype.is_integer() || dtype == DType::Bool
}

/// Whether each value of `narrow` is a value of `wide`.
pub(super) fn holds_every(wide: DType, narrow: DType) -> bool {
    let integers = |dtype: DType| if dtype == DType::Bool { Some((0, 1)) } else { dtype.integer_range() };
    match (integers(narrow), integers(wide), wide.significand_bits()) {
        (Some((least, most)), Some((low, high)), _) => low <= least && most <= high,
        (Some((least, most)), _, Some(bits)) => most.max(-least) <= 1 << bits,
        // The two 16-bit floats have the wider range and the more digits between them.
        _ => narrow.is_float() && wide.is_float() && (wide == narrow || wide.bits() > narrow.bits()),
    }
}
