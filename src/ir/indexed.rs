//! A list that anyone may change, and that can still be searched in constant time.

use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;

/// A `Vec` with an index. Read and change it as a `Vec`.
#[derive(Clone, Debug)]
pub struct Indexed<T, I> {
    list: Vec<T>,
    /// Made on first need, and dropped when the list may change.
    index: OnceLock<I>,
}

impl<T, I> Indexed<T, I> {
    pub(super) fn index_by(&self, make: impl FnOnce(&[T]) -> I) -> &I {
        self.index.get_or_init(|| make(&self.list))
    }
}

impl<T, I> Default for Indexed<T, I> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T, I> From<Vec<T>> for Indexed<T, I> {
    fn from(list: Vec<T>) -> Self {
        Indexed { list, index: OnceLock::new() }
    }
}

impl<T, I> FromIterator<T> for Indexed<T, I> {
    fn from_iter<S: IntoIterator<Item = T>>(items: S) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<T: PartialEq, I> PartialEq for Indexed<T, I> {
    fn eq(&self, other: &Self) -> bool {
        self.list == other.list
    }
}

impl<T, I> Deref for Indexed<T, I> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.list
    }
}

impl<T, I> DerefMut for Indexed<T, I> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        self.index.take();
        &mut self.list
    }
}

impl<T, I> IntoIterator for Indexed<T, I> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.list.into_iter()
    }
}

impl<'a, T, I> IntoIterator for &'a Indexed<T, I> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T, I> IntoIterator for &'a mut Indexed<T, I> {
    type Item = &'a mut T;
    type IntoIter = std::slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}
