//! Sums, differences and products.

use std::iter::{Product, Sum};
use std::ops::{Add, Mul, Neg, Sub};

use super::{Dim, Term};

impl Term {
    fn scaled(&self, factor: i64) -> Option<Term> {
        Some(Term { factors: self.factors.clone(), coefficient: self.coefficient.checked_mul(factor)? })
    }

    fn times(&self, other: &Term) -> Option<Term> {
        let mut product = self.scaled(other.coefficient)?;
        product.factors.extend(other.factors.iter().cloned());
        product.factors.sort();
        Some(product)
    }
}

fn checked_add(a: &Dim, b: &Dim) -> Option<Dim> {
    let constant = a.constant_term().checked_add(b.constant_term())?;
    Some(match (a.as_int(), b.as_int()) {
        (Some(_), Some(_)) => constant.into(),
        (Some(0), _) => b.clone(),
        (_, Some(0)) => a.clone(),
        _ => Dim::from_terms([a.terms(), b.terms()].concat(), constant),
    })
}

fn checked_sub(a: &Dim, b: &Dim) -> Option<Dim> {
    let constant = a.constant_term().checked_sub(b.constant_term())?;
    if a.terms() == b.terms() {
        return Some(constant.into());
    }
    let terms = a.terms().iter().cloned().map(Some).chain(b.terms().iter().map(|term| term.scaled(-1)));
    Some(Dim::from_terms(terms.collect::<Option<_>>()?, constant))
}

fn checked_mul(a: &Dim, b: &Dim) -> Option<Dim> {
    let constant = a.constant_term().checked_mul(b.constant_term())?;
    match (a.as_int(), b.as_int()) {
        (Some(_), Some(_)) => return Some(constant.into()),
        (Some(1), _) => return Some(b.clone()),
        (_, Some(1)) => return Some(a.clone()),
        _ => {}
    }
    let crossed = a.terms().iter().flat_map(|left| b.terms().iter().map(|right| left.times(right)));
    let left = a.terms().iter().map(|term| term.scaled(b.constant_term()));
    let right = b.terms().iter().map(|term| term.scaled(a.constant_term()));
    Some(Dim::from_terms(crossed.chain(left).chain(right).collect::<Option<_>>()?, constant))
}

/// Implements an operator for each mix of values, references and `i64`.
macro_rules! operator {
    ($trait:ident, $method:ident, $checked:ident) => {
        impl $trait<&Dim> for &Dim {
            type Output = Dim;
            fn $method(self, other: &Dim) -> Dim {
                $checked(self, other).unwrap_or_else(Dim::opaque)
            }
        }
        operator!($trait, $method: (Dim, Dim), (Dim, &Dim), (&Dim, Dim), (Dim, i64), (&Dim, i64), (i64, Dim), (i64, &Dim));
    };
    ($trait:ident, $method:ident: $(($left:ty, $right:ty)),+) => {$(
        impl $trait<$right> for $left {
            type Output = Dim;
            fn $method(self, other: $right) -> Dim {
                (&Dim::from(self)).$method(&Dim::from(other))
            }
        }
    )+};
}

operator!(Add, add, checked_add);
operator!(Sub, sub, checked_sub);
operator!(Mul, mul, checked_mul);

impl From<&Dim> for Dim {
    fn from(dim: &Dim) -> Dim {
        dim.clone()
    }
}

impl Neg for &Dim {
    type Output = Dim;
    fn neg(self) -> Dim {
        Dim::ZERO - self
    }
}

impl Neg for Dim {
    type Output = Dim;
    fn neg(self) -> Dim {
        -&self
    }
}

impl<T: Into<Dim>> Sum<T> for Dim {
    fn sum<I: Iterator<Item = T>>(items: I) -> Dim {
        items.fold(Dim::ZERO, |sum, item| sum + item.into())
    }
}

impl<T: Into<Dim>> Product<T> for Dim {
    fn product<I: Iterator<Item = T>>(items: I) -> Dim {
        items.fold(Dim::ONE, |product, item| product * item.into())
    }
}
