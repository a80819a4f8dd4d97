//! The algebra of Transposes.

use std::ops::Deref;

use crate::dim::Dim;
use crate::ops::Transpose;
use crate::rewrite::{Match, OrMiss, Value};

/// For each axis of a Transpose's output, the axis of the input that it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permutation(Vec<usize>);

/// Sees `value` as a Transpose of another.
pub fn transposed(value: Value) -> Match<(Value, Permutation)> {
    let node = value.made_by("Transpose")?;
    Ok((node.input(0)?, Permutation(Transpose::of(&node.call()?).ok().or_miss()?.perm)))
}

impl Permutation {
    /// For each axis of the input, where it goes.
    pub fn inverse(&self) -> Permutation {
        let mut inverse = vec![0; self.len()];
        self.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
        Permutation(inverse)
    }

    /// This one and then `next`, which must have as many axes.
    pub fn then(&self, next: &Permutation) -> Permutation {
        Permutation(next.apply(self))
    }

    /// Reorders one item per axis.
    pub fn apply<T: Clone>(&self, items: &[T]) -> Vec<T> {
        self.iter().map(|&axis| items[axis].clone()).collect()
    }

    /// What is left when these axes of the input are dropped.
    pub fn without(&self, dropped: &[usize]) -> Permutation {
        let renumbered = |&axis: &usize| axis - dropped.iter().filter(|&&other| other < axis).count();
        Permutation(self.iter().filter(|axis| !dropped.contains(axis)).map(renumbered).collect())
    }

    pub fn is_identity(&self) -> bool {
        self.is_sorted()
    }

    /// Whether it moves only axes of size 1 past others, and so leaves the elements in their order.
    pub fn keeps_order_of(&self, shape: &[Dim]) -> bool {
        shape.len() == self.len() && self.iter().filter(|&&axis| shape[axis] != 1).is_sorted()
    }

    pub fn swaps_last_two(&self) -> bool {
        let rank = self.len();
        rank >= 2 && self[rank - 2..] == [rank - 1, rank - 2] && self[..rank - 2].is_sorted()
    }
}

impl From<Vec<usize>> for Permutation {
    fn from(axes: Vec<usize>) -> Permutation {
        Permutation(axes)
    }
}

impl Deref for Permutation {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn composing_is_applying_in_turn() {
        let (first, second) = (Permutation(vec![1, 2, 0]), Permutation(vec![0, 2, 1]));
        let sizes = ['a', 'b', 'c'];
        assert_eq!(first.then(&second).apply(&sizes), second.apply(&first.apply(&sizes)));
        assert!(first.then(&first.inverse()).is_identity());
    }

    #[test]
    fn dropped_axes_close_up() {
        assert_eq!(*Permutation(vec![3, 0, 2, 1]).without(&[1]), [2, 0, 1]);
    }
}
