//! Dimensions as algebra: canonical polynomials over sizes that are only known at run time.
//!
//! A [`Dim`] is an integer constant or a sum of terms, each a product of atoms. Sums and products have one
//! canonical form, so equal `Dim`s are equal at run time. The converse does not hold: ask [`Dim::known_eq`] whether
//! two of them differ. Arithmetic is exact. A result that overflows or grows too large becomes an
//! opaque size, which is equal only to its own clones.
//!
//! ```
//! use graphwright::dim::Dim;
//!
//! let (batch, tokens) = (Dim::named("batch"), Dim::named("tokens"));
//! let elements = &batch * &tokens * 768;
//! assert_eq!(elements.exact_div(&(&batch * 12)), Some(&tokens * 64));
//! assert_eq!(tokens.min_with(&512.into()).known_le(&tokens), Some(true));
//! ```

mod arithmetic;
mod bounds;
mod choice;
mod display;
mod division;
mod limits;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::{SmallVec, smallvec};

use bounds::Interval;
pub(crate) use limits::Limits;

/// The largest value of a [`Symbol`], and of the product of one tensor's sizes: what a 48-bit address space holds.
pub(crate) const MAX_SIZE: i64 = 1 << 48;

/// The most atoms, nested ones included, that an expression holds. It bounds the cost of every operation.
const MAX_WEIGHT: usize = 96;

/// An integer that may depend on sizes known only at run time.
///
/// `Eq`, `Hash` and `Ord` are structural. To compare values, use [`Dim::known_le`] and its siblings.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Dim(Repr);

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Repr {
    Int(i64),
    Polynomial(Arc<Polynomial>),
}

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Polynomial {
    weight: usize,
    /// Never empty; sorted by [`Term::order`], with distinct factors and no zero coefficient.
    terms: Box<[Term]>,
    constant: i64,
    interval: Interval,
}

/// A coefficient times a product of atoms.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Term {
    factors: SmallVec<[Atom; 2]>,
    coefficient: i64,
}

/// A factor that polynomial arithmetic does not look into.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub(crate) enum Atom {
    /// A size.
    Symbol(Symbol),
    /// A quotient, rounded toward negative infinity.
    FloorDiv(Dim, Dim),
    /// The least of two or more operands.
    Min(Arc<[Dim]>),
    /// The greatest of two or more operands.
    Max(Arc<[Dim]>),
    /// The size that two or more sizes broadcast to: any of them that is not 1, else 1.
    Broadcast(Arc<[Dim]>),
    /// An integer whose expression was given up. It cannot be evaluated or rebuilt.
    Opaque(u64),
}

/// A size that only a run can tell. It is 0 or more.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Symbol {
    /// A size that the model names.
    Named(Arc<str>),
    /// A size without a name, told apart by a number.
    Fresh(u32),
}

impl Dim {
    /// The constant 0.
    pub const ZERO: Dim = Dim(Repr::Int(0));
    /// The constant 1.
    pub const ONE: Dim = Dim(Repr::Int(1));

    /// The size called `name`.
    pub fn named(name: &str) -> Dim {
        Symbol::Named(name.into()).into()
    }

    /// The unnamed size numbered `id`.
    pub(crate) fn fresh(id: u32) -> Dim {
        Symbol::Fresh(id).into()
    }

    /// An integer of which nothing is known, not even its sign. Each call gives a different one.
    pub(crate) fn opaque() -> Dim {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Dim::from_atom(Atom::Opaque(NEXT.fetch_add(1, Ordering::Relaxed)))
    }

    /// The value, if it is a constant.
    pub fn as_int(&self) -> Option<i64> {
        match self.0 {
            Repr::Int(value) => Some(value),
            Repr::Polynomial(_) => None,
        }
    }

    /// The value, if it is a constant that is not negative.
    pub fn as_usize(&self) -> Option<usize> {
        self.as_int()?.try_into().ok()
    }

    /// The atom, if the expression is nothing more.
    pub(crate) fn as_atom(&self) -> Option<&Atom> {
        match (self.terms(), self.constant_term()) {
            ([term], 0) if term.coefficient == 1 => term.sole_factor(),
            _ => None,
        }
    }

    /// The symbol, if the expression is nothing more.
    pub fn as_symbol(&self) -> Option<&Symbol> {
        match self.as_atom()? {
            Atom::Symbol(symbol) => Some(symbol),
            _ => None,
        }
    }

    /// The terms that hold atoms. The value is their sum plus [`Dim::constant_term`].
    pub(crate) fn terms(&self) -> &[Term] {
        match &self.0 {
            Repr::Int(_) => &[],
            Repr::Polynomial(polynomial) => &polynomial.terms,
        }
    }

    /// The part of the sum that holds no atom.
    pub(crate) fn constant_term(&self) -> i64 {
        match &self.0 {
            Repr::Int(value) => *value,
            Repr::Polynomial(polynomial) => polynomial.constant,
        }
    }

    /// Whether any atom, at any depth, passes the test.
    pub(crate) fn any_atom(&self, test: &mut impl FnMut(&Atom) -> bool) -> bool {
        let mut atoms = self.terms().iter().flat_map(Term::factors);
        atoms.any(|atom| test(atom) || atom.operands().any(|operand| operand.any_atom(test)))
    }

    /// Whether part of the expression was given up.
    pub(crate) fn is_opaque(&self) -> bool {
        self.any_atom(&mut |atom| matches!(atom, Atom::Opaque(_)))
    }

    /// Replaces each symbol for which `value_of` has an answer, and simplifies.
    pub(crate) fn substitute(&self, value_of: &impl Fn(&Symbol) -> Option<Dim>) -> Dim {
        let substitute_term = |term: &Term| -> Dim {
            term.factors.iter().map(|atom| atom.substitute(value_of)).product::<Dim>() * term.coefficient
        };
        self.terms().iter().map(substitute_term).sum::<Dim>() + self.constant_term()
    }

    /// The symbols in the expression, each once.
    pub(crate) fn symbols(&self) -> Vec<Symbol> {
        let mut symbols = Vec::new();
        self.any_atom(&mut |atom| {
            if let Atom::Symbol(symbol) = atom
                && !symbols.contains(symbol)
            {
                symbols.push(symbol.clone());
            }
            false
        });
        symbols
    }

    fn with_symbol(&self, symbol: &Symbol, value: &Dim) -> Dim {
        self.substitute(&|other| (other == symbol).then(|| value.clone()))
    }

    /// The value for the given sizes. `None` if one is missing, or on overflow, division by zero or a clash.
    pub fn evaluate(&self, value_of: &impl Fn(&Symbol) -> Option<i64>) -> Option<i64> {
        self.substitute(&|symbol| value_of(symbol).map(Dim::from)).as_int()
    }

    fn weight(&self) -> usize {
        match &self.0 {
            Repr::Int(_) => 0,
            Repr::Polynomial(polynomial) => polynomial.weight,
        }
    }

    fn from_atom(atom: Atom) -> Dim {
        Dim::from_terms(vec![Term { factors: smallvec![atom], coefficient: 1 }], 0)
    }

    /// The canonical form of a sum of terms whose factors are sorted.
    fn from_terms(mut terms: Vec<Term>, constant: i64) -> Dim {
        terms.sort_by(Term::order);
        let mut overflowed = false;
        terms.dedup_by(|next, kept| {
            let alike = next.factors == kept.factors;
            if alike {
                let (sum, overflow) = kept.coefficient.overflowing_add(next.coefficient);
                kept.coefficient = sum;
                overflowed |= overflow;
            }
            alike
        });
        terms.retain(|term| term.coefficient != 0);
        let weight = terms.iter().flat_map(Term::factors).map(Atom::weight).sum();
        if overflowed || weight > MAX_WEIGHT {
            return Dim::opaque();
        }
        if terms.is_empty() {
            return constant.into();
        }
        let interval = Interval::of_sum(&terms, constant);
        Dim(Repr::Polynomial(Arc::new(Polynomial { weight, terms: terms.into(), constant, interval })))
    }
}

impl Term {
    /// The constant factor, never 0.
    pub(crate) fn coefficient(&self) -> i64 {
        self.coefficient
    }

    /// The other factors, at least one. A power is a repeated atom.
    pub(crate) fn factors(&self) -> &[Atom] {
        &self.factors
    }

    fn sole_factor(&self) -> Option<&Atom> {
        match self.factors() {
            [atom] => Some(atom),
            _ => None,
        }
    }

    /// Highest degree first. Multiplying by an atom keeps this order, which long division relies on.
    fn order(&self, other: &Term) -> std::cmp::Ordering {
        other.factors.len().cmp(&self.factors.len()).then_with(|| self.factors.cmp(&other.factors))
    }
}

impl Atom {
    /// The expressions inside the atom.
    pub(crate) fn operands(&self) -> impl Iterator<Item = &Dim> {
        let (pair, list): (_, &[Dim]) = match self {
            Atom::Symbol(_) | Atom::Opaque(_) => (None, &[]),
            Atom::FloorDiv(dividend, divisor) => (Some([dividend, divisor]), &[]),
            Atom::Min(operands) | Atom::Max(operands) | Atom::Broadcast(operands) => (None, operands),
        };
        pair.into_iter().flatten().chain(list)
    }

    /// The atom as an expression of its own.
    pub(crate) fn to_dim(&self) -> Dim {
        Dim::from_atom(self.clone())
    }

    fn weight(&self) -> usize {
        1 + self.operands().map(Dim::weight).sum::<usize>()
    }

    fn substitute(&self, value_of: &impl Fn(&Symbol) -> Option<Dim>) -> Dim {
        let combine: fn(Dim, Dim) -> Dim = match self {
            Atom::Symbol(symbol) => return value_of(symbol).unwrap_or_else(|| self.to_dim()),
            Atom::Opaque(_) => return self.to_dim(),
            Atom::FloorDiv(..) => |a, b| a.floor_div(&b),
            Atom::Min(_) => |a, b| a.min_with(&b),
            Atom::Max(_) => |a, b| a.max_with(&b),
            Atom::Broadcast(_) => |a, b| a.broadcast(&b).unwrap_or_else(Dim::opaque),
        };
        self.operands().map(|operand| operand.substitute(value_of)).reduce(combine).unwrap_or_else(Dim::opaque)
    }
}

impl From<Symbol> for Dim {
    fn from(symbol: Symbol) -> Dim {
        Dim::from_atom(Atom::Symbol(symbol))
    }
}

impl From<i64> for Dim {
    fn from(value: i64) -> Dim {
        Dim(Repr::Int(value))
    }
}

impl From<i32> for Dim {
    fn from(value: i32) -> Dim {
        Dim(Repr::Int(value.into()))
    }
}

impl From<usize> for Dim {
    fn from(value: usize) -> Dim {
        i64::try_from(value).map_or_else(|_| Dim::opaque(), Dim::from)
    }
}

impl PartialEq<i64> for Dim {
    fn eq(&self, other: &i64) -> bool {
        self.as_int() == Some(*other)
    }
}
