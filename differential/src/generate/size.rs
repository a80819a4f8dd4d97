//! Sizes and shapes, known for both runs of a case.

use std::ops::{Add, Deref, Mul};

/// The length of an axis in the first run and in the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub [i64; 2]);

/// A list of sizes, from numbers and sizes mixed.
macro_rules! sizes {
    ($($size:expr),*) => {
        Vec::<Size>::from([$(Size::from($size)),*])
    };
}
pub(super) use sizes;

impl Size {
    pub const ONE: Size = Size([1, 1]);

    /// The length, if both runs have the same.
    pub fn fixed(self) -> Option<i64> {
        (self.0[0] == self.0[1]).then_some(self.0[0])
    }

    pub fn least(self) -> i64 {
        self.0[0].min(self.0[1])
    }

    pub fn most(self) -> i64 {
        self.0[0].max(self.0[1])
    }

    pub fn map(self, change: impl Fn(i64) -> i64) -> Size {
        Size(self.0.map(change))
    }

    pub fn zip(self, other: Size, combine: impl Fn(i64, i64) -> i64) -> Size {
        Size([0, 1].map(|run| combine(self.0[run], other.0[run])))
    }

    pub fn is_multiple_of(self, divisor: i64) -> bool {
        self.0.iter().all(|length| length % divisor == 0)
    }
}

impl From<i64> for Size {
    fn from(length: i64) -> Size {
        Size([length; 2])
    }
}

impl<T: Into<Size>> Add<T> for Size {
    type Output = Size;

    fn add(self, other: T) -> Size {
        self.zip(other.into(), i64::add)
    }
}

impl<T: Into<Size>> Mul<T> for Size {
    type Output = Size;

    fn mul(self, other: T) -> Size {
        self.zip(other.into(), i64::mul)
    }
}

/// The sizes of a value's axes, held inline so that values are `Copy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    rank: usize,
    sizes: [Size; Shape::MAX_RANK],
}

impl Shape {
    pub const MAX_RANK: usize = 12;
    pub const SCALAR: Shape = Shape { rank: 0, sizes: [Size::ONE; Shape::MAX_RANK] };

    pub fn new(sizes: &[Size]) -> Shape {
        let mut shape = Shape { rank: sizes.len(), ..Shape::SCALAR };
        shape.sizes[..sizes.len()].copy_from_slice(sizes);
        shape
    }

    /// The same but for one axis.
    pub fn with(mut self, axis: usize, size: impl Into<Size>) -> Shape {
        self.sizes[..self.rank][axis] = size.into();
        self
    }
}

impl Deref for Shape {
    type Target = [Size];

    fn deref(&self) -> &[Size] {
        &self.sizes[..self.rank]
    }
}

/// The number of elements.
pub fn count(shape: &[Size]) -> Size {
    shape.iter().fold(Size::ONE, |count, &size| count * size)
}

pub fn is_fixed(shape: &[Size]) -> bool {
    shape.iter().all(|size| size.fixed().is_some())
}

pub fn of_lengths(lengths: &[i64]) -> Vec<Size> {
    lengths.iter().map(|&length| length.into()).collect()
}

/// `None` if the shapes do not broadcast in one of the runs.
pub fn broadcast(a: &[Size], b: &[Size]) -> Option<Vec<Size>> {
    let (mut long, short) = if a.len() >= b.len() { (a.to_vec(), b) } else { (b.to_vec(), a) };
    for (size, &other) in long.iter_mut().rev().zip(short.iter().rev()) {
        *size = size.zip(other, |a, b| match (a, b) {
            (1, length) | (length, 1) => length,
            _ if a == b => a,
            _ => -1,
        });
    }
    long.iter().all(|size| size.least() >= 0).then_some(long)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_run_broadcasts_by_itself() {
        assert_eq!(broadcast(&sizes![2, Size([1, 3])], &sizes![3]), Some(sizes![2, 3]));
        assert_eq!(broadcast(&sizes![Size([0, 2])], &sizes![4, 1]), Some(sizes![4, Size([0, 2])]));
        assert_eq!(broadcast(&sizes![Size([1, 2])], &sizes![3]), None);
    }
}
