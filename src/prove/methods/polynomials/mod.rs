//! Polynomial identities with opaque functions: each element is the same sum of products, over the reals.
//!
//! ```text
//! Mul(Conv(x, w), s)   =>   Conv(x, v)          Σc (w[m,c]·s[m])·x[c]  and  Σc v[m,c]·x[c]
//! ```
//!
//! Both sides are multiplied out. The variables are [atoms](Atom): elements of operands, sums over an axis, and
//! functions such as Erf, of which we assume only that equal arguments give equal results. Constants are not variables.
//! They go into the [coefficients](coefficient), which are then compared at every position, to within the
//! [rounding error](crate::prove::precision) of a stored constant. Two polynomials with the same coefficients are equal
//! for all values, so nothing here is left to chance.
//!
//! A division is a product with an opaque reciprocal, and so never cancels. Nor may the new side have a monomial that
//! the old one lacks, even with a coefficient of 0: `x + 0·Log(y)` is not `x` where `y` is negative.

mod arithmetic;
mod coefficient;

use rustc_hash::FxHashMap;

use self::arithmetic::{Monomial, Polynomial};
use self::coefficient::{Coefficient, Real};
use crate::dim::Dim;
use crate::prove::claim::{Claim, Id};
use crate::prove::elements::{Domain, Elements, Expr, Function, Grid, Index};
use crate::tensor::DType;

/// A larger constant that both sides read is a variable like any other, which spares reading it.
const MAX_SHARED_ELEMENTS: usize = 1 << 12;

/// How many numbers the coefficients of one claim may take together.
const MAX_NUMBERS: usize = 1 << 26;

const MAX_POWER: u8 = 4;

/// A variable of the polynomials.
enum Atom {
    /// An element of an operand, or anything else that is not looked into.
    Plain(Expr),
    Apply(Function, Vec<Polynomial>),
    /// The sum over some counters of a product of atoms. If it is `weighted`, the monomial's coefficient depends on
    /// those counters and stands inside the sum.
    Sum {
        first: usize,
        ranges: Vec<Dim>,
        atoms: Vec<usize>,
        weighted: bool,
    },
    Each(Vec<(Domain, Polynomial)>, DType),
}

/// The atoms of one claim. Those of the old side are met first.
pub(super) struct Algebra<'a> {
    claim: &'a Claim<'a>,
    is_shared: Vec<bool>,
    atoms: Vec<Atom>,
    constants: FxHashMap<Id, Vec<f64>>,
    /// The range of each counter in scope.
    ranges: Vec<Dim>,
    numbers_left: usize,
}

impl<'a> Algebra<'a> {
    pub fn new(claim: &'a Claim<'a>) -> Algebra<'a> {
        let (atoms, constants, ranges) = Default::default();
        Algebra { claim, is_shared: claim.shared(), atoms, constants, ranges, numbers_left: MAX_NUMBERS }
    }

    pub fn proves(&mut self, elements: &Elements) -> bool {
        elements.pieces.iter().all(|(domain, [before, after])| {
            (self.ranges, self.atoms) = (domain.ranges.clone(), Vec::new());
            let [before, after] = [before, after].map(|side| self.polynomial(side, elements.dtype));
            before.zip(after).is_some_and(|(before, after)| before.agrees_with(&after, elements.dtype))
        })
    }

    /// `dtype` is the type that the expression is computed in.
    fn polynomial(&mut self, expr: &Expr, dtype: DType) -> Option<Polynomial> {
        match expr {
            Expr::Apply(function, arguments) => self.apply(function, arguments),
            Expr::Sum(domain, term) => {
                let inner = self.within(domain, term, dtype)?;
                if domain.ranges.is_empty() { Some(inner) } else { self.sum(domain, inner) }
            }
            Expr::Each(pieces) => {
                let pieces =
                    pieces.iter().map(|(domain, expr)| Some((domain.clone(), self.within(domain, expr, dtype)?)));
                let atom = Atom::Each(pieces.collect::<Option<_>>()?, dtype);
                Some(self.variable(atom))
            }
            _ => Some(match self.constant(expr, DType::is_float) {
                Some(coefficient) => coefficient.into(),
                None => self.variable(Atom::Plain(expr.clone())),
            }),
        }
    }

    fn within(&mut self, domain: &Domain, expr: &Expr, dtype: DType) -> Option<Polynomial> {
        self.ranges.extend(domain.ranges.iter().cloned());
        let polynomial = self.polynomial(expr, dtype);
        self.ranges.truncate(domain.first);
        polynomial
    }

    /// The numbers of an expression that reads a finite constant of a fitting type.
    fn constant(&mut self, expr: &Expr, fits: fn(DType) -> bool) -> Option<Coefficient> {
        match expr {
            Expr::Number(scalar) if fits(scalar.dtype()) => {
                Coefficient::read(&[expr.number()?], &Index::default(), Grid::default())
            }
            Expr::Read(term, offset) => {
                let tensor = self.claim.fact(*term).constant().filter(|tensor| fits(tensor.dtype()))?;
                let is_variable = self.is_shared[*term] && tensor.len() > MAX_SHARED_ELEMENTS;
                let grid = Grid::of(offset, &self.ranges).filter(|_| !is_variable)?;
                self.numbers_left = self.numbers_left.checked_sub(grid.points())?;
                Coefficient::read(
                    self.constants.entry(*term).or_insert_with(|| tensor.to_f64s().unwrap_or_default()),
                    offset,
                    grid,
                )
            }
            _ => None,
        }
    }

    fn apply(&mut self, function: &Function, arguments: &[Expr]) -> Option<Polynomial> {
        let dtype = function.dtype;
        if let ("value", [operand]) = (function.name, arguments) {
            // A double holds every integer of up to 32 bits.
            let numbers = self.constant(operand, |dtype| dtype.size().is_some_and(|size| size <= 4));
            return numbers.map(Polynomial::from).or_else(|| self.polynomial(operand, dtype));
        }
        let operands = arguments.iter().map(|argument| self.polynomial(argument, dtype)).collect::<Option<Vec<_>>>()?;
        let minus_one = Polynomial::from(Real::from(-1.0));
        match (function.name, &operands[..]) {
            // Integers wrap around and truncate.
            _ if !dtype.is_float() => {}
            ("Add" | "Sum", _) => return self.total(operands.into_iter().flat_map(|operand| operand.0)),
            ("Neg", [x]) => return self.product(x, &minus_one),
            ("Sub", [a, b]) => {
                let negated = self.product(b, &minus_one)?;
                return self.total(a.0.iter().cloned().chain(negated.0));
            }
            ("Mul", [a, b]) => return self.product(a, b),
            ("Div", [a, b]) => {
                let inverse = self.reciprocal(b.clone(), dtype);
                return self.product(a, &inverse);
            }
            ("Reciprocal", [x]) => return Some(self.reciprocal(x.clone(), dtype)),
            ("Sqrt", [x]) => return Some(self.root(x.clone(), dtype)),
            ("Pow", [base, _]) => {
                if let Some(power) = arguments[1].number().and_then(|exponent| self.power(base, exponent, dtype)) {
                    return Some(power);
                }
            }
            // A positive factor moves out of both, which gives each clamp one form however it was scaled.
            ("Max" | "Min", [first, second]) => {
                if let Some(factor) = first.leading_factor() {
                    let inverse = Polynomial::from(factor.reciprocal());
                    let scaled = vec![self.product(first, &inverse)?, self.product(second, &inverse)?];
                    let choice = self.variable(Atom::Apply(function.clone(), scaled));
                    return self.product(&choice, &factor.into());
                }
            }
            _ => {}
        }
        Some(self.variable(Atom::Apply(function.clone(), operands)))
    }

    fn power(&mut self, base: &Polynomial, exponent: f64, dtype: DType) -> Option<Polynomial> {
        let raised = match (1..=MAX_POWER).find(|&times| f64::from(times) == exponent.abs()) {
            Some(times) => (1..times).try_fold(base.clone(), |raised, _| self.product(&raised, base))?,
            None if exponent.abs() == 0.5 => self.root(base.clone(), dtype),
            None => return None,
        };
        Some(if exponent < 0.0 { self.reciprocal(raised, dtype) } else { raised })
    }

    fn reciprocal(&mut self, x: Polynomial, dtype: DType) -> Polynomial {
        x.map_constant(Real::reciprocal).unwrap_or_else(|| self.opaque("Reciprocal", x, dtype))
    }

    fn root(&mut self, x: Polynomial, dtype: DType) -> Polynomial {
        x.map_constant(Real::root).unwrap_or_else(|| self.opaque("Sqrt", x, dtype))
    }

    fn opaque(&mut self, name: &'static str, x: Polynomial, dtype: DType) -> Polynomial {
        self.variable(Atom::Apply(Function { name, settings: Vec::new(), dtype, commutes: false }, vec![x]))
    }

    /// A sum of a polynomial is the polynomial of the sums of its monomials.
    fn sum(&mut self, domain: &Domain, inner: Polynomial) -> Option<Polynomial> {
        let summed = |Monomial { atoms, coefficient }| {
            let weighted = coefficient.grid.depends_on(domain.first);
            let sum = Atom::Sum { first: domain.first, ranges: domain.ranges.clone(), atoms, weighted };
            Monomial { atoms: vec![self.intern(sum)], coefficient }
        };
        let monomials: Vec<Monomial> = inner.0.into_iter().map(summed).collect();
        self.total(monomials)
    }

    fn variable(&mut self, atom: Atom) -> Polynomial {
        Polynomial(vec![Monomial { atoms: vec![self.intern(atom)], coefficient: Real::from(1.0).into() }])
    }

    fn intern(&mut self, atom: Atom) -> usize {
        self.atoms.iter().position(|known| known.stands_for(&atom)).unwrap_or_else(|| {
            self.atoms.push(atom);
            self.atoms.len() - 1
        })
    }
}

impl Atom {
    /// Whether a later atom is this one, to within the rounding of the constants in its arguments.
    fn stands_for(&self, later: &Atom) -> bool {
        match (self, later) {
            (Atom::Plain(a), Atom::Plain(b)) => a == b,
            (Atom::Apply(f, a), Atom::Apply(g, b)) => {
                // The arguments of a comparison or a Cast may be more precise than the result.
                let dtype = if f.dtype.is_float() && f.name != "Cast" { f.dtype } else { DType::F64 };
                f == g && a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.agrees_with(b, dtype))
            }
            (
                Atom::Sum { first, ranges, atoms, weighted },
                Atom::Sum { first: f, ranges: r, atoms: a, weighted: w },
            ) => (first, ranges, atoms, weighted) == (f, r, a, w),
            (Atom::Each(a, dtype), Atom::Each(b, _)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.0 == b.0 && a.1.agrees_with(&b.1, *dtype))
            }
            _ => false,
        }
    }
}
