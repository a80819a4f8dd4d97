//! Positions in a tensor, as linear expressions in variables that range over symbolic sizes.

use crate::dim::Dim;
use crate::prove::claim::Id;

/// A whole number that is at least 0, and below its range.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::prove) enum Var {
    /// The variable of this number among those in scope, the outermost first.
    Counter(usize),
    /// An index into an axis that is broadcast in some runs: 0 if this size is 1, and the index otherwise.
    Stretched(Box<Index>, Dim),
    /// The position on an axis of this size that a tensor of indices holds at an offset.
    Picked(Id, Box<Index>, Dim),
}

impl Var {
    /// `ranges` has that of each counter in scope.
    pub fn range<'a>(&'a self, ranges: &'a [Dim]) -> &'a Dim {
        match self {
            Var::Counter(number) => &ranges[*number],
            Var::Stretched(_, size) | Var::Picked(_, _, size) => size,
        }
    }

    /// Whether it depends on the counter of this number, or a later one.
    pub fn depends_on(&self, first: usize) -> bool {
        match self {
            Var::Counter(number) => *number >= first,
            Var::Stretched(index, _) | Var::Picked(_, index, _) => {
                index.terms.iter().any(|(var, _)| var.depends_on(first))
            }
        }
    }
}

/// An offset, plus a multiple of each of some variables. No multiple is negative, so the offset is the least value.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::prove) struct Index {
    /// Sorted, with each variable once.
    pub terms: Vec<(Var, Dim)>,
    pub offset: Dim,
}

impl Default for Index {
    fn default() -> Index {
        Index::fixed(Dim::ZERO)
    }
}

impl From<Var> for Index {
    fn from(var: Var) -> Index {
        Index { terms: vec![(var, Dim::ONE)], offset: Dim::ZERO }
    }
}

impl Index {
    pub fn fixed(offset: impl Into<Dim>) -> Index {
        Index { terms: Vec::new(), offset: offset.into() }
    }

    /// The row-major offset of a position in a tensor of this shape.
    pub fn flatten(at: &[Index], shape: &[Dim]) -> Index {
        at.iter().zip(shape).fold(Index::default(), |outer, (index, size)| outer.times(size).plus(index))
    }

    /// The value, if it is one number.
    pub fn as_usize(&self) -> Option<usize> {
        self.offset.as_usize().filter(|_| self.terms.is_empty())
    }

    pub fn plus(&self, other: &Index) -> Index {
        let mut terms = self.terms.clone();
        for (var, multiple) in &other.terms {
            match terms.binary_search_by(|(own, _)| own.cmp(var)) {
                Ok(position) => terms[position].1 = &terms[position].1 + multiple,
                Err(position) => terms.insert(position, (var.clone(), multiple.clone())),
            }
        }
        Index { terms, offset: &self.offset + &other.offset }
    }

    pub fn shifted(&self, amount: impl Into<Dim>) -> Index {
        Index { terms: self.terms.clone(), offset: &self.offset + amount.into() }
    }

    /// `factor` must not be negative.
    pub fn times(&self, factor: impl Into<Dim>) -> Index {
        let factor = factor.into();
        let terms = self.terms.iter().filter(|_| factor != 0).map(|(var, multiple)| (var.clone(), multiple * &factor));
        Index { terms: terms.collect(), offset: &self.offset * &factor }
    }

    /// One more than the greatest value.
    pub fn end(&self, ranges: &[Dim]) -> Dim {
        self.terms.iter().map(|(var, multiple)| (var.range(ranges) - 1) * multiple).sum::<Dim>() + &self.offset + 1
    }

    /// Where an operand with an axis of this size is read, for this index on an axis of the `full` size.
    pub fn broadcast(&self, size: &Dim, full: &Dim) -> Index {
        match (size.as_int(), &self.terms[..]) {
            (Some(1), _) => Index::default(),
            (Some(_), _) => self.clone(),
            _ if size == full || self.as_usize() == Some(0) => self.clone(),
            // If the inner size is not 1, neither is the outer one that it stretches to.
            (_, [(Var::Stretched(index, outer), step)]) if outer == full && *step == 1 && self.offset == 0 => {
                Var::Stretched(index.clone(), size.clone()).into()
            }
            _ => Var::Stretched(Box::new(self.clone()), size.clone()).into(),
        }
    }
}
