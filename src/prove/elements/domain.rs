//! Covering all positions of some axes with pieces on which every index stays linear.
//!
//! A Reshape divides an index, and a Concat compares it with a border. Neither is linear, but both become so if the
//! variable is refined: a channel `c < 384` is split into `32·head + place`, and a position `t < past + new` is cut into
//! the cases `t < past` and `past + u`. Whoever meets such a step asks for the refinement, and the piece is read again.

use super::{Index, Reader, Var};
use crate::dim::Dim;

/// How often the positions of one tensor or one sum may be read.
const MAX_ATTEMPTS: usize = 256;

/// Why reading an element has stopped.
pub(super) enum Halt {
    /// The step is not understood.
    Stuck,
    /// The counter should be two, the faster of which has this range.
    Split(usize, Dim),
    /// The values of the counter below this one, and the others, should be two pieces.
    Cut(usize, Dim),
}

pub(super) type Reading<T> = Result<T, Halt>;

pub(super) trait OrStuck<T> {
    fn or_stuck(self) -> Reading<T>;
}

impl<T> OrStuck<T> for Option<T> {
    fn or_stuck(self) -> Reading<T> {
        self.ok_or(Halt::Stuck)
    }
}

impl<T> OrStuck<T> for crate::Result<T> {
    fn or_stuck(self) -> Reading<T> {
        self.ok().or_stuck()
    }
}

/// One piece of the positions of some axes.
#[derive(Clone, PartialEq)]
pub(in crate::prove) struct Domain {
    /// The number of its first counter.
    pub first: usize,
    /// The range of each of its counters.
    pub ranges: Vec<Dim>,
    /// The position on each axis.
    pub at: Vec<Index>,
}

#[derive(Clone)]
struct Piece {
    digits: Vec<Digit>,
    starts: Vec<Dim>,
}

/// A counter, and how far one of its steps moves along an axis.
#[derive(Clone)]
struct Digit {
    axis: usize,
    stride: Dim,
    range: Dim,
}

impl Piece {
    fn domain(&self, first: usize) -> Domain {
        let mut at: Vec<Index> = self.starts.iter().map(Index::fixed).collect();
        for (number, Digit { axis, stride, .. }) in (first..).zip(&self.digits) {
            at[*axis] = at[*axis].plus(&Index::from(Var::Counter(number)).times(stride));
        }
        Domain { first, ranges: self.digits.iter().map(|digit| digit.range.clone()).collect(), at }
    }

    fn split(mut self, digit: usize, factor: Dim) -> Option<Piece> {
        let Digit { axis, stride, range } = self.digits[digit].clone();
        self.digits[digit] = Digit { axis, stride: &stride * &factor, range: range.exact_div(&factor)? };
        self.digits.insert(digit + 1, Digit { axis, stride, range: factor });
        Some(self)
    }

    /// The upper part, then the lower one.
    fn cut(self, digit: usize, at: Dim) -> [Piece; 2] {
        let (Digit { axis, stride, range }, mut upper, mut lower) = (self.digits[digit].clone(), self.clone(), self);
        (upper.digits[digit].range, upper.starts[axis]) = (range - &at, &upper.starts[axis] + stride * &at);
        lower.digits[digit].range = at;
        [upper, lower]
    }
}

impl Reader<'_> {
    /// Reads something at every position of axes of these sizes. Each position lies in exactly one of the pieces.
    pub(super) fn over<T>(
        &mut self,
        sizes: &[Dim],
        read: &mut dyn FnMut(&mut Self, &[Index]) -> Reading<T>,
    ) -> Reading<Vec<(Domain, T)>> {
        let digits = sizes.iter().enumerate().map(|(axis, size)| Digit { axis, stride: Dim::ONE, range: size.clone() });
        let mut pending = vec![Piece { digits: digits.collect(), starts: vec![Dim::ZERO; sizes.len()] }];
        let (first, mut found) = (self.ranges.len(), Vec::new());
        for _ in 0..MAX_ATTEMPTS {
            let Some(mut piece) = pending.pop() else { return Ok(found) };
            if piece.digits.iter().any(|digit| digit.range == 0) {
                continue;
            }
            piece.digits.retain(|digit| digit.range != 1);
            let domain = piece.domain(first);
            self.ranges.extend(domain.ranges.iter().cloned());
            let outcome = read(self, &domain.at);
            self.ranges.truncate(first);
            match outcome {
                Ok(result) => found.push((domain, result)),
                Err(Halt::Split(counter, factor)) if counter >= first => {
                    pending.push(piece.split(counter - first, factor).or_stuck()?);
                }
                Err(Halt::Cut(counter, at)) if counter >= first => pending.extend(piece.cut(counter - first, at)),
                Err(halt) => return Err(halt),
            }
        }
        Err(Halt::Stuck)
    }

    pub(super) fn is_at_most(&self, a: &Dim, b: &Dim) -> bool {
        self.claim.limits().is_at_least(&(b - a), 0)
    }

    /// The quotient and the remainder. `size` is that of an axis which has elements, so it is positive.
    pub(super) fn divide(&self, index: &Index, size: &Dim) -> Reading<(Index, Index)> {
        let (mut quotient, mut remainder) =
            match (index.offset.as_int().zip(size.as_int()), index.offset.exact_div(size)) {
                (_, Some(whole)) => (Index::fixed(whole), Index::default()),
                (Some((offset, size @ 1..)), _) => {
                    (Index::fixed(offset.div_euclid(size)), Index::fixed(offset.rem_euclid(size)))
                }
                _ => (Index::default(), Index::fixed(&index.offset)),
            };
        for (var, multiple) in &index.terms {
            match multiple.exact_div(size) {
                Some(times) => quotient.terms.push((var.clone(), times)),
                None => remainder.terms.push((var.clone(), multiple.clone())),
            }
        }
        if self.is_at_most(&Dim::ZERO, &remainder.offset) && self.is_at_most(&remainder.end(&self.ranges), size) {
            return Ok((quotient, remainder));
        }
        let split = |(var, multiple): &(Var, Dim)| {
            let (&Var::Counter(counter), factor) = (var, size.exact_div(multiple)?) else { return None };
            self.ranges[counter].exact_div(&factor).filter(|rest| *rest != 1).map(|_| Halt::Split(counter, factor))
        };
        Err(remainder.terms.iter().find_map(split).unwrap_or(Halt::Stuck))
    }

    /// The position of a row-major offset in a tensor of this shape.
    pub(super) fn unflatten(&self, offset: &Index, shape: &[Dim]) -> Reading<Vec<Index>> {
        let (mut at, mut rest) = (vec![Index::default(); shape.len()], offset.clone());
        let Some(outermost) = shape.iter().position(|size| *size != 1) else { return Ok(at) };
        for axis in (outermost + 1..shape.len()).rev() {
            (rest, at[axis]) = self.divide(&rest, &shape[axis])?;
        }
        at[outermost] = rest;
        Ok(at)
    }

    /// Which of some consecutive runs of these lengths an index lies in, and where in it.
    pub(super) fn locate(&self, index: &Index, lengths: &[Dim]) -> Reading<(usize, Index)> {
        let (mut start, last) = (Dim::ZERO, lengths.iter().rposition(|length| *length != 0).or_stuck()?);
        for (run, length) in lengths[..last].iter().enumerate().filter(|(_, length)| **length != 0) {
            let border = &start + length;
            if self.is_at_most(&index.end(&self.ranges), &border) {
                return Ok((run, index.shifted(-start)));
            }
            if !self.is_at_most(&border, &index.offset) {
                return Err(self.cut_at(index, &border));
            }
            start = border;
        }
        Ok((last, index.shifted(-start)))
    }

    /// Asks for pieces on either side of a border.
    pub(super) fn cut_at(&self, index: &Index, border: &Dim) -> Halt {
        let distance = border - &index.offset;
        let cut = |(var, multiple): &(Var, Dim)| {
            let &Var::Counter(counter) = var else { return None };
            let at = distance.exact_div(multiple).or_else(|| Some(distance.ceil_div(multiple).as_int()?.into()))?;
            let range = &self.ranges[counter];
            let is_inside = at != 0 && at != *range && self.is_at_most(&Dim::ZERO, &at) && self.is_at_most(&at, range);
            is_inside.then_some(Halt::Cut(counter, at))
        };
        index.terms.iter().find_map(cut).unwrap_or(Halt::Stuck)
    }
}
