//! Where the elements of a value lie in an earlier one, after a run of operators that only move data.
//!
//! Exporters split heads in many ways: Reshape and Transpose; a packed projection cut by Split, Slice or Gather;
//! heads folded into the batch. Worked out as strides, all of them come to the same few layouts.

use super::sizes::Sizes;
use crate::dim::Dim;
use crate::ops::{Class, Gather, Slice, Split, Transpose};
use crate::rewrite::{Node, Value};

/// `size` elements that lie `stride` apart. A stride of 0 repeats one element.
#[derive(Clone, Debug, PartialEq)]
struct Run {
    size: Dim,
    stride: Dim,
}

/// Each axis counts through its runs, the outermost first. No run has size 1, and none continues the next, so
/// layouts that compare equal pick the same elements.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    axes: Vec<Vec<Run>>,
    /// The position of the first element.
    pub offset: Dim,
}

/// Whether [`Layout::after`] may understand the node.
pub fn moves_data(node: Node) -> bool {
    node.class() == Class::Reshaping
        || ["Transpose", "Expand", "Split", "Slice", "Gather"].iter().any(|name| node.is(name))
}

fn joined(runs: impl IntoIterator<Item = Run>) -> Vec<Run> {
    let mut joined: Vec<Run> = Vec::new();
    for run in runs.into_iter().filter(|run| run.size != 1) {
        match joined.last_mut() {
            Some(outer) if outer.stride == &run.size * &run.stride => {
                *outer = Run { size: &outer.size * &run.size, ..run }
            }
            _ => joined.push(run),
        }
    }
    joined
}

impl Layout {
    /// A tensor as it is stored.
    pub fn dense(shape: &[Dim]) -> Layout {
        let run = |axis: usize| Run { size: shape[axis].clone(), stride: shape[axis + 1..].iter().cloned().product() };
        Layout { axes: (0..shape.len()).map(|axis| joined([run(axis)])).collect(), offset: Dim::ZERO }
    }

    pub fn size(&self, axis: usize) -> Dim {
        self.axes[axis].iter().map(|run| run.size.clone()).product()
    }

    /// The layout of `output`, given that of the node's first input.
    pub fn after(&self, node: Node, output: Value, sizes: &Sizes) -> Option<Layout> {
        let (call, shape) = (node.call().ok()?, &sizes.shape(output).ok()?);
        match node.op().op_type.as_str() {
            _ if node.class() == Class::Reshaping => self.reshaped(shape),
            "Transpose" => Some(self.permuted(&Transpose::of(&call).ok()?.perm)),
            "Expand" => self.expanded(shape),
            "Split" => {
                let Split { axis, sizes, .. } = Split::of(&call).ok()?;
                let slot = (0..sizes.len()).find(|&slot| node.output_at(slot) == Some(output))?;
                let start = sizes[..slot].iter().try_fold(Dim::ZERO, |start, size| Some(start + size.as_ref()?))?;
                self.narrowed(axis, &start, &shape[axis])
            }
            "Slice" => Slice::of(&call).ok()?.ranges.iter().try_fold(self.clone(), |layout, range| {
                let (start, count) = range.resolve(&self.size(range.axis)).filter(|_| range.step == Some(1))?;
                layout.narrowed(range.axis, &start, &count)
            }),
            "Gather" => {
                let (axis, index) = (Gather::of(&call).ok()?.axis, node.optional(1)?.scalar()? as i64);
                let start = if index < 0 { self.size(axis) + index } else { index.into() };
                self.narrowed(axis, &start, &Dim::ONE)?.reshaped(shape)
            }
            _ => None,
        }
    }

    #[must_use]
    pub fn permuted(&self, perm: &[usize]) -> Layout {
        Layout { axes: perm.iter().map(|&axis| self.axes[axis].clone()).collect(), offset: self.offset.clone() }
    }

    /// `None` if an axis of the new shape would end inside a run that it does not divide.
    pub fn reshaped(&self, shape: &[Dim]) -> Option<Layout> {
        let mut runs = joined(self.axes.concat());
        let mut axes = vec![Vec::new(); shape.len()];
        for (axis, size) in axes.iter_mut().zip(shape).rev() {
            let mut missing = size.clone();
            while missing != 1 {
                let run = runs.pop()?;
                if let Some(rest) = missing.exact_div(&run.size) {
                    axis.insert(0, run);
                    missing = rest;
                } else {
                    runs.push(Run { size: run.size.exact_div(&missing)?, stride: &run.stride * &missing });
                    axis.insert(0, Run { size: std::mem::replace(&mut missing, Dim::ONE), ..run });
                }
            }
        }
        runs.is_empty().then(|| Layout { axes, offset: self.offset.clone() })
    }

    /// Keeps `count` positions of an axis, from `start` on.
    pub fn narrowed(&self, axis: usize, start: &Dim, count: &Dim) -> Option<Layout> {
        let mut layout = self.clone();
        match &self.axes[axis][..] {
            _ if *start == 0 && *count == self.size(axis) => {}
            [run] => {
                layout.offset = &self.offset + start * &run.stride;
                layout.axes[axis] = joined([Run { size: count.clone(), stride: run.stride.clone() }]);
            }
            _ => return None,
        }
        Some(layout)
    }

    fn expanded(&self, shape: &[Dim]) -> Option<Layout> {
        let mut layout = self.clone();
        layout.axes.splice(..0, vec![Vec::new(); shape.len().checked_sub(self.axes.len())?]);
        for (axis, size) in shape.iter().enumerate() {
            if layout.axes[axis].is_empty() {
                layout.axes[axis] = joined([Run { size: size.clone(), stride: Dim::ZERO }]);
            } else if layout.size(axis) != *size {
                return None;
            }
        }
        Some(layout)
    }

    /// Drops the repeats from an axis that holds each of its elements several times in a row.
    #[must_use]
    pub fn without_repeats(mut self, axis: usize) -> Layout {
        self.axes[axis].pop_if(|run| run.stride == 0);
        self
    }

    /// The permutation that gives this layout from another, if there is one.
    pub fn permutation_of(&self, other: &Layout) -> Option<Vec<usize>> {
        let mut perm = Vec::new();
        for runs in &self.axes {
            perm.push((0..other.axes.len()).find(|axis| other.axes[*axis] == *runs && !perm.contains(axis))?);
        }
        (perm.len() == other.axes.len() && self.offset == other.offset).then_some(perm)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dims(sizes: &str) -> Vec<Dim> {
        sizes.split(' ').map(|size| size.parse::<i64>().map_or_else(|_| Dim::named(size), Dim::from)).collect()
    }

    fn heads() -> Layout {
        Layout::dense(&dims("N S 8")).reshaped(&dims("N S 2 4")).unwrap().permuted(&[0, 2, 1, 3])
    }

    #[test]
    fn heads_come_back_out_of_the_batch() {
        let folded = [Dim::named("N") * 2, Dim::named("S"), 4.into()];
        assert_eq!(heads().reshaped(&folded).unwrap().reshaped(&dims("N 2 S 4")), Some(heads()));
    }

    #[test]
    fn heads_join_only_after_the_transpose() {
        let rows = dims("N S 8");
        assert_eq!(heads().permuted(&[0, 2, 1, 3]).reshaped(&rows), Some(Layout::dense(&rows)));
        assert_eq!(heads().reshaped(&rows), None);
    }

    #[test]
    fn a_part_of_a_packed_axis_is_a_range_of_columns() {
        let packed = Layout::dense(&dims("N S 24"));
        let part = packed.reshaped(&dims("N S 3 8")).unwrap().narrowed(2, &2.into(), &Dim::ONE).unwrap();
        assert_eq!(part.reshaped(&dims("N S 8")), packed.narrowed(2, &16.into(), &8.into()));
    }

    #[test]
    fn only_adjacent_repeats_form_groups() {
        let cache = Layout::dense(&dims("2 T"));
        let repeated = |from: &str, to: &str| {
            let copies = cache.reshaped(&dims(from)).unwrap().expanded(&dims(to)).unwrap();
            copies.reshaped(&dims("6 T")).unwrap().without_repeats(0)
        };
        assert_eq!(repeated("2 1 T", "2 3 T"), cache);
        assert_eq!(repeated("1 2 T", "3 2 T").size(0), 6);
    }
}
