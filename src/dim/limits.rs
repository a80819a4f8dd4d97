//! What one model shows about its sizes, beyond what holds for any size.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::{Atom, Dim, MAX_SIZE, Symbol, Term};

/// The search for a symbol's least value ends here.
const GREATEST_MINIMUM: i64 = 1 << 20;

/// How many shapes are remembered. It bounds the cost of [`Limits::fits`].
const MAX_SHAPES: usize = 128;

/// Bounds that hold in every run that succeeds.
#[derive(Clone, Debug, Default)]
pub(crate) struct Limits {
    least: FxHashMap<Symbol, i64>,
    /// The open sizes of tensors that exist. Those of one tensor multiply to no more than [`MAX_SIZE`].
    shapes: IndexSet<Vec<Dim>>,
}

impl Limits {
    /// Whether the value is provably `bound` or more.
    pub fn is_at_least(&self, dim: &Dim, bound: i64) -> bool {
        let raised = |symbol: &Symbol| self.least.get(symbol).map(|&least| Dim::from(symbol.clone()) + least);
        dim.lower_bound() >= Some(bound)
            || (!self.least.is_empty() && dim.substitute(&raised).lower_bound() >= Some(bound))
    }

    /// Whether the value is provably above 0.
    pub fn is_positive(&self, dim: &Dim) -> bool {
        self.is_at_least(dim, 1)
    }

    /// Whether the value is provably above 0 in those runs in which the chosen symbols are.
    pub fn is_positive_given(&self, dim: &Dim, is_chosen: impl Fn(&Symbol) -> bool) -> bool {
        let least = |symbol: &Symbol| self.least.get(symbol).copied().or(is_chosen(symbol).then_some(1));
        dim.substitute(&|symbol| Some(Dim::from(symbol.clone()) + least(symbol)?)).lower_bound() >= Some(1)
    }

    /// Whether `other` is provably 0 whenever `dim` is.
    pub fn is_zero_only_with(&self, dim: &Dim, other: &Dim) -> bool {
        if dim == other || *other == 0 || self.is_positive(dim) {
            return true;
        }
        let follows = |factor: Dim| {
            let scale = factor.terms().first().map_or(1, Term::coefficient);
            self.is_positive(&factor)
                || (other * scale).exact_div(&factor).is_some()
                || factor.exact_div(other).is_some_and(|rest| self.is_positive(&rest))
                || self.is_positive_given(&factor, |symbol| other.with_symbol(symbol, &Dim::ZERO) == 0)
        };
        match (dim.terms(), dim.constant_term()) {
            ([term], 0) => term.factors().iter().map(Atom::to_dim).all(follows),
            _ => follows(dim.clone()),
        }
    }

    /// Takes note that the value is above 0: `floor(height/14)` shows that `height` is at least 14.
    pub fn learn_positive(&mut self, dim: &Dim) {
        if self.is_positive(dim) {
            return;
        }
        for symbol in dim.symbols() {
            let is_too_small = |most: i64| {
                let capped = dim.with_symbol(&symbol, &Dim::from(symbol.clone()).min_with(&most.into()));
                capped.upper_bound().is_some_and(|bound| bound <= 0)
            };
            let mut least = self.least.get(&symbol).copied().unwrap_or(0);
            let mut step = if is_too_small(least) { GREATEST_MINIMUM } else { 0 };
            while step > 0 {
                least += if is_too_small(least + step - 1) { step } else { 0 };
                step /= 2;
            }
            if least > 0 {
                self.least.insert(symbol, least);
            }
        }
    }

    /// Takes note that a tensor of this shape exists.
    pub fn learn_shape(&mut self, shape: &[Dim]) {
        let open = || shape.iter().filter(|size| size.as_int().is_none());
        if self.shapes.len() < MAX_SHAPES && open().nth(1).is_some() {
            self.shapes.insert(open().cloned().collect());
        }
    }

    /// Whether the value provably lies in this range, so that an integer type of that range holds it unwrapped.
    pub fn fits(&self, dim: &Dim, (least, greatest): (i128, i128)) -> bool {
        let within = |bound: Option<i64>| bound.is_some_and(|bound| (least..=greatest).contains(&bound.into()));
        let magnitude = || self.magnitude(dim).is_some_and(|most| most <= greatest);
        (within(dim.lower_bound()) && within(dim.upper_bound()))
            || (magnitude() && (least < 0 || dim.is_non_negative()))
    }

    /// A bound on the absolute value.
    fn magnitude(&self, dim: &Dim) -> Option<i128> {
        dim.terms().iter().try_fold(i128::from(dim.constant_term()).abs(), |sum, term| {
            let of_atom = |atom: &Atom| match atom {
                Atom::Symbol(_) => Some(MAX_SIZE.into()),
                Atom::Opaque(_) => None,
                Atom::FloorDiv(dividend, _) => self.magnitude(dividend),
                _ => atom.operands().try_fold(0, |most: i128, operand| Some(most.max(self.magnitude(operand)?))),
            };
            let product = match term.factors() {
                [atom] => of_atom(atom)?,
                factors => self.shapes.iter().any(|shape| fit_axes(factors, shape)).then_some(MAX_SIZE.into())?,
            };
            sum.checked_add(product.checked_mul(i128::from(term.coefficient()).abs())?)
        })
    }
}

/// Whether each factor is no longer than an axis of its own.
fn fit_axes(factors: &[Atom], shape: &[Dim]) -> bool {
    let mut axes: Vec<&Dim> = shape.iter().collect();
    factors.iter().map(Atom::to_dim).all(|factor| {
        let axis = axes.iter().position(|size| factor.is_at_most(size)).filter(|_| factor.is_non_negative());
        axis.map(|axis| axes.swap_remove(axis)).is_some()
    })
}
