//! Where a tensor's elements lie in a buffer. Reshapes, transposes and slices change only this.

use smallvec::smallvec;

use crate::tensor::Shape;

/// Element `(i, j, …)` is at `offset + i * strides[0] + j * strides[1] + …`, counted in elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Layout {
    pub shape: Shape,
    pub strides: Shape,
    pub offset: usize,
}

impl Layout {
    /// Row-major, without gaps.
    pub fn dense(shape: &[usize]) -> Layout {
        Layout::ordered(shape, &(0..shape.len()).collect::<Shape>())
    }

    /// Without gaps, with the axes stored in this order, outermost first. `[0, 2, 3, 1]` is channels-last.
    pub fn ordered(shape: &[usize], order: &[usize]) -> Layout {
        let mut strides: Shape = smallvec![0; shape.len()];
        let mut stride = 1;
        for &axis in order.iter().rev() {
            strides[axis] = stride;
            stride *= shape[axis];
        }
        Layout { shape: shape.into(), strides, offset: 0 }
    }

    /// The layout of images in which each pixel's channels lie together.
    pub fn channels_last(shape: &[usize]) -> Layout {
        Layout::ordered(shape, &[0].into_iter().chain(2..shape.len()).chain([1]).collect::<Shape>())
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The elements from the first to the last, with any gaps.
    pub fn span(&self) -> usize {
        let reach = self.shape.iter().zip(&self.strides).map(|(size, stride)| size.saturating_sub(1) * stride);
        if self.shape.contains(&0) { 0 } else { reach.sum::<usize>() + 1 }
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The axes from the one with the longest stride to the one with the shortest.
    pub fn order(&self) -> Shape {
        let mut order: Shape = (0..self.rank()).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(self.strides[axis]));
        order
    }

    /// Whether both put each element at the same distance from the first.
    pub fn matches(&self, other: &Layout) -> bool {
        let same = |axis: usize| self.shape[axis] == 1 || self.strides[axis] == other.strides[axis];
        self.shape == other.shape && (0..self.rank()).all(same)
    }

    pub fn is_dense(&self) -> bool {
        self.matches(&Layout::dense(&self.shape))
    }

    /// Whether some axis repeats its elements.
    pub fn repeats(&self) -> bool {
        self.shape.iter().zip(&self.strides).any(|(&size, &stride)| size > 1 && stride == 0)
    }

    /// Whether neighbours along an axis are neighbours in memory.
    pub fn is_contiguous_along(&self, axis: usize) -> bool {
        self.shape[axis] == 1 || self.strides[axis] == 1
    }

    pub fn permuted(&self, perm: &[usize]) -> Layout {
        let pick = |list: &Shape| perm.iter().map(|&axis| list[axis]).collect();
        Layout { shape: pick(&self.shape), strides: pick(&self.strides), offset: self.offset }
    }

    /// `len` positions of an axis, from `start` on and `step` apart. They must exist.
    pub fn sliced(&self, axis: usize, start: usize, len: usize, step: usize) -> Layout {
        let mut layout = self.clone();
        layout.offset += start * self.strides[axis];
        layout.shape[axis] = len;
        // A huge step is legal where it is never taken.
        layout.strides[axis] *= if len > 1 { step } else { 1 };
        layout
    }

    /// The elements repeated as NumPy would, if they can be.
    pub fn broadcast(&self, shape: &[usize]) -> Option<Layout> {
        let added = shape.len().checked_sub(self.rank())?;
        let mut strides: Shape = smallvec![0; shape.len()];
        for (axis, &size) in self.shape.iter().enumerate().filter(|&(_, &size)| size != 1) {
            strides[added + axis] = (size == shape[added + axis]).then_some(self.strides[axis])?;
        }
        Some(Layout { shape: shape.into(), strides, offset: self.offset })
    }

    /// The same elements in the same row-major order under another shape, if strides can express that.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Layout> {
        if self.len() != shape.iter().product::<usize>() {
            return None;
        }
        if self.len() == 0 || self.is_dense() {
            return Some(Layout { offset: self.offset, ..Layout::dense(shape) });
        }
        let mut strides: Shape = smallvec![0; shape.len()];
        let mut old = self.shape.iter().zip(&self.strides).filter(|&(&size, _)| size != 1).rev();
        // A run of evenly spaced elements that the new axes have not used up yet.
        let (mut run, mut stride) = (1, 1);
        for (axis, &size) in shape.iter().enumerate().rev() {
            while run % size != 0 {
                let (&next_size, &next_stride) = old.next()?;
                if run == 1 {
                    stride = next_stride;
                } else if next_stride != run * stride {
                    return None;
                }
                run *= next_size;
            }
            strides[axis] = stride;
            (run, stride) = (run / size, stride * size);
        }
        Some(Layout { shape: shape.into(), strides, offset: self.offset })
    }

    /// The distance from the first element to the `index`th in row-major order of the first `axes` axes.
    pub fn distance(&self, axes: usize, mut index: usize) -> usize {
        let mut distance = 0;
        for (size, stride) in self.shape[..axes].iter().zip(&self.strides).rev() {
            distance += index % size * stride;
            index /= size;
        }
        distance
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn positions(layout: &Layout) -> Vec<usize> {
        (0..layout.len()).map(|index| layout.offset + layout.distance(layout.rank(), index)).collect()
    }

    #[test]
    fn heads_split_off_a_slice_without_a_copy() {
        let keys = Layout::dense(&[2, 5, 24]).sliced(2, 8, 8, 1);
        assert_eq!(*keys.reshaped(&[2, 5, 2, 4]).unwrap().strides, [120, 24, 4, 1]);
        assert_eq!(*keys.reshaped(&[10, 8]).unwrap().strides, [24, 1]);
        assert_eq!(keys.reshaped(&[2, 40]), None);
    }

    proptest! {
        #[test]
        fn a_reshaped_view_keeps_the_order_of_its_elements(
            factors in prop::collection::vec((1..4usize, 0..4usize, 0..4usize), 0..7),
            perm in Just(vec![0, 1, 2, 3]).prop_shuffle(),
        ) {
            let (mut before, mut after) = ([1; 4], [1; 4]);
            for (factor, old_axis, new_axis) in factors {
                before[old_axis] *= factor;
                after[new_axis] *= factor;
            }
            let layout = Layout::dense(&before).permuted(&perm);
            if let Some(reshaped) = layout.reshaped(&after) {
                prop_assert_eq!(positions(&reshaped), positions(&layout));
            }
            prop_assert!(layout.reshaped(&layout.shape).is_some());
        }
    }
}
