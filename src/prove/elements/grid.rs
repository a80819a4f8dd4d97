//! Going through every value of some variables, as is needed to compare constants.

use super::{Index, Var};
use crate::dim::Dim;

/// More points are not worth the time.
const MAX_POINTS: usize = 1 << 26;

/// Variables whose ranges are numbers, sorted. They count as independent, which covers more points than can occur.
#[derive(Clone, Default, PartialEq)]
pub(in crate::prove) struct Grid(Vec<(Var, usize)>);

impl Grid {
    /// The variables of an index.
    pub fn of(index: &Index, ranges: &[Dim]) -> Option<Grid> {
        let axes = index.terms.iter().map(|(var, _)| Some((var.clone(), var.range(ranges).as_usize()?)));
        Grid::checked(axes.collect::<Option<_>>()?)
    }

    /// `None` if it is too large, or if the two give a variable different ranges.
    pub fn union(&self, other: &Grid) -> Option<Grid> {
        let mut axes = [&self.0[..], &other.0].concat();
        axes.sort();
        axes.dedup();
        Grid::checked(axes).filter(|grid| grid.0.windows(2).all(|pair| pair[0].0 != pair[1].0))
    }

    fn checked(axes: Vec<(Var, usize)>) -> Option<Grid> {
        let points = axes.iter().try_fold(1usize, |points, &(_, range)| points.checked_mul(range))?;
        (points <= MAX_POINTS).then_some(Grid(axes))
    }

    pub fn points(&self) -> usize {
        self.0.iter().map(|&(_, range)| range).product()
    }

    pub fn depends_on(&self, first: usize) -> bool {
        self.0.iter().any(|(var, _)| var.depends_on(first))
    }

    /// The index that numbers the points in the order in which they are walked.
    pub fn numbering(&self) -> Index {
        self.0.iter().fold(Index::default(), |outer, (var, range)| outer.times(*range).plus(&var.clone().into()))
    }

    /// The value of an index at each point. Its variables must be among the grid's.
    pub fn walk(&self, index: &Index) -> Option<Walk> {
        let wheel = |(var, range): &(Var, usize)| {
            let step = index.terms.iter().find(|(own, _)| own == var).map_or(Some(0), |(_, step)| step.as_usize())?;
            Some(Wheel { range: *range, step, turned: 0 })
        };
        let wheels = self.0.iter().rev().map(wheel).collect::<Option<_>>()?;
        Some(Walk { wheels, value: index.offset.as_usize()?, left: self.points() })
    }
}

/// An odometer, with its fastest wheel first.
pub(in crate::prove) struct Walk {
    wheels: Vec<Wheel>,
    value: usize,
    left: usize,
}

struct Wheel {
    range: usize,
    step: usize,
    turned: usize,
}

impl Iterator for Walk {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        self.left = self.left.checked_sub(1)?;
        let value = self.value;
        for wheel in &mut self.wheels {
            if wheel.turned + 1 < wheel.range {
                (wheel.turned, self.value) = (wheel.turned + 1, self.value + wheel.step);
                break;
            }
            self.value -= wheel.step * std::mem::take(&mut wheel.turned);
        }
        Some(value)
    }
}
