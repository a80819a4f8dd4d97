//! Exact and rounded division.

use num_integer::gcd;
use smallvec::SmallVec;

use super::{Atom, Dim, MAX_WEIGHT, Term};

impl Dim {
    /// The polynomial that gives `self` when multiplied by `divisor`, if there is one.
    pub fn exact_div(&self, divisor: &Dim) -> Option<Dim> {
        if let (Some(dividend), Some(divisor)) = (self.as_int(), divisor.as_int()) {
            return (dividend.checked_rem(divisor)? == 0).then(|| (dividend / divisor).into());
        }
        let leading = divisor.leading_term();
        let (mut quotient, mut remainder) = (Dim::ZERO, self.clone());
        // Long division: each round finds one term of the quotient.
        for _ in 0..=MAX_WEIGHT {
            if remainder == 0 {
                return Some(quotient);
            }
            let step = remainder.leading_term().divided_by(&leading)?;
            remainder = remainder - &step * divisor;
            quotient = quotient + step;
            if remainder.is_opaque() {
                break;
            }
        }
        None
    }

    /// The quotient rounded toward negative infinity. ONNX's integer `Div` agrees unless the signs differ.
    pub fn floor_div(&self, divisor: &Dim) -> Dim {
        match divisor.as_int() {
            Some(1) => self.clone(),
            Some(0 | i64::MIN) => Dim::opaque(),
            Some(positive @ 2..) => self.floor_div_by_constant(positive),
            Some(negative) => (-self).floor_div(&(-negative).into()),
            None => {
                self.exact_div(divisor).unwrap_or_else(|| Dim::from_atom(Atom::FloorDiv(self.clone(), divisor.clone())))
            }
        }
    }

    /// The quotient rounded toward positive infinity.
    pub fn ceil_div(&self, divisor: &Dim) -> Dim {
        match divisor.as_int() {
            Some(positive @ 1..) => (self + (positive - 1)).floor_div(divisor),
            _ => -(-self).floor_div(divisor),
        }
    }

    /// Moves every whole multiple of the divisor out of the quotient, so that equal quotients look alike.
    fn floor_div_by_constant(&self, divisor: i64) -> Dim {
        if let Some(value) = self.as_int() {
            return value.div_euclid(divisor).into();
        }
        let whole = self.map_coefficients(|value| value.div_euclid(divisor));
        let rest = self.map_coefficients(|value| value.rem_euclid(divisor));
        if let Some(constant) = rest.interval().floor_div(divisor).single_value() {
            return whole + constant;
        }
        let common = rest.terms().iter().fold(divisor, |common, term| gcd(common, term.coefficient));
        if common > 1 {
            return whole + rest.map_coefficients(|value| value / common).floor_div(&(divisor / common).into());
        }
        // floor((floor(a / b) + c) / d) is floor((a + b*c) / (b*d)): a stack of strided layers stays one atom.
        for term in rest.terms().iter().filter(|term| term.coefficient == 1) {
            if let Some(atom @ Atom::FloorDiv(dividend, inner)) = term.sole_factor()
                && let Some(both) = inner.as_int().and_then(|inner| inner.checked_mul(divisor))
            {
                return whole + (dividend + (&rest - atom.to_dim()) * inner).floor_div(&both.into());
            }
        }
        whole + Dim::from_atom(Atom::FloorDiv(rest, divisor.into()))
    }

    fn map_coefficients(&self, map: impl Fn(i64) -> i64) -> Dim {
        let map_term = |term: &Term| Term { factors: term.factors.clone(), coefficient: map(term.coefficient) };
        Dim::from_terms(self.terms().iter().map(map_term).collect(), map(self.constant_term()))
    }

    /// The term of highest degree. That of a constant has no factors.
    fn leading_term(&self) -> Term {
        let constant = || Term { factors: SmallVec::new(), coefficient: self.constant_term() };
        self.terms().first().cloned().unwrap_or_else(constant)
    }
}

impl Term {
    fn divided_by(mut self, divisor: &Term) -> Option<Dim> {
        if self.coefficient.checked_rem(divisor.coefficient)? != 0 {
            return None;
        }
        self.coefficient /= divisor.coefficient;
        for atom in &divisor.factors {
            self.factors.remove(self.factors.iter().position(|factor| factor == atom)?);
        }
        Some(if self.factors.is_empty() { self.coefficient.into() } else { Dim::from_terms(vec![self], 0) })
    }
}
