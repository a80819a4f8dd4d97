//! Visiting the elements of strided and broadcast tensors in row-major order.

use smallvec::{SmallVec, smallvec};

use super::room_for;
use crate::error::{Result, ensure};
use crate::tensor::Shape;

/// The distance between neighbours along each axis of a row-major tensor.
pub fn strides_of(shape: &[usize]) -> Shape {
    let mut strides: Shape = smallvec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis];
    }
    strides
}

/// The strides that read a tensor of `shape` as if it were broadcast to `target`.
pub fn broadcast_strides(shape: &[usize], target: &[usize]) -> Result<Shape> {
    let fits = shape.iter().rev().zip(target.iter().rev()).all(|(&size, &wanted)| size == wanted || size == 1);
    ensure!(fits && shape.len() <= target.len(), "shape {shape:?} does not broadcast to {target:?}");
    let own = shape.iter().zip(strides_of(shape)).map(|(&size, stride)| if size == 1 { 0 } else { stride });
    Ok(std::iter::repeat_n(0, target.len() - shape.len()).chain(own).collect())
}

/// The shape that two static shapes broadcast to.
pub fn common_shape(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::from(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        ensure!(*size == other || *size == 1 || other == 1, "shapes {a:?} and {b:?} do not broadcast");
        *size = if *size == 1 { other } else { *size };
    }
    Ok(shape)
}

/// Visits every index within `shape`.
pub fn for_each_index(shape: &[usize], mut visit: impl FnMut(&[usize])) {
    if shape.contains(&0) {
        return;
    }
    let mut index: Shape = smallvec![0; shape.len()];
    loop {
        visit(&index);
        let Some(axis) = (0..shape.len()).rfind(|&axis| index[axis] + 1 < shape[axis]) else { return };
        index[axis] += 1;
        index[axis + 1..].fill(0);
    }
}

/// The position of an index in strided data.
pub fn offset_of(index: &[usize], strides: &[usize]) -> usize {
    index.iter().zip(strides).map(|(position, stride)| position * stride).sum()
}

/// A stretch of elements along which each of two operands advances by a fixed step.
#[derive(Clone, Copy)]
pub struct Run {
    pub starts: [usize; 2],
    pub steps: [usize; 2],
    pub len: usize,
}

/// Visits `shape` in runs that are as long as the two operands' strides allow.
pub fn for_each_run(shape: &[usize], strides: [&[usize]; 2], visit: &mut dyn FnMut(Run)) {
    if shape.contains(&0) {
        return;
    }
    let mut axes: SmallVec<[(usize, [usize; 2]); 4]> = SmallVec::new();
    for (axis, &size) in shape.iter().enumerate().filter(|(_, size)| **size != 1) {
        let steps = strides.map(|strides| strides[axis]);
        match axes.last_mut() {
            Some(outer) if outer.1 == steps.map(|step| step * size) => *outer = (outer.0 * size, steps),
            _ => axes.push((size, steps)),
        }
    }
    let (len, steps) = axes.pop().unwrap_or((1, [0; 2]));
    let outer: Shape = axes.iter().map(|axis| axis.0).collect();
    let strides = [0, 1].map(|operand| axes.iter().map(|axis| axis.1[operand]).collect::<Shape>());
    for_each_index(&outer, |index| {
        visit(Run { starts: [offset_of(index, &strides[0]), offset_of(index, &strides[1])], steps, len });
    });
}

/// Copies strided data into a row-major vector.
pub fn gather<T: Clone>(values: &[T], shape: &[usize], strides: &[usize]) -> Result<Vec<T>> {
    let mut result = room_for(shape)?;
    for_each_run(shape, [strides; 2], &mut |run| {
        result.extend((0..run.len).map(|i| values[run.starts[0] + i * run.steps[0]].clone()));
    });
    Ok(result)
}

/// Repeats the elements of a tensor of `shape` to fill `target`.
pub fn broadcast_to<T: Clone>(values: &[T], shape: &[usize], target: &[usize]) -> Result<Vec<T>> {
    gather(values, target, &broadcast_strides(shape, target)?)
}

/// The elements of a tensor with its axes in another order.
pub fn permuted<T: Clone>(values: &[T], shape: &[usize], order: &[usize]) -> Result<Vec<T>> {
    let reorder = |list: &[usize]| order.iter().map(|&axis| list[axis]).collect::<Shape>();
    gather(values, &reorder(shape), &reorder(&strides_of(shape)))
}

/// Combines two operands, each given with its shape, after broadcasting both to `shape`.
pub fn zip_broadcast<A: Copy, B: Copy, R>(
    (a, a_shape): (&[A], &[usize]),
    (b, b_shape): (&[B], &[usize]),
    shape: &[usize],
    mut combine: impl FnMut(A, B) -> R,
) -> Result<Vec<R>> {
    let mut result = room_for(shape)?;
    let strides = [broadcast_strides(a_shape, shape)?, broadcast_strides(b_shape, shape)?];
    for_each_run(shape, [&strides[0], &strides[1]], &mut |Run { starts: [i, j], steps, len }| match steps {
        [0, 0] => result.extend((0..len).map(|_| combine(a[i], b[j]))),
        [0, _] => result.extend(b[j..j + len].iter().map(|&y| combine(a[i], y))),
        [_, 0] => result.extend(a[i..i + len].iter().map(|&x| combine(x, b[j]))),
        _ => result.extend(a[i..i + len].iter().zip(&b[j..j + len]).map(|(&x, &y)| combine(x, y))),
    });
    Ok(result)
}

/// Lets `update` rewrite each line of elements that spans the given axes.
pub fn update_lines<T: Copy>(
    values: &mut [T],
    shape: &[usize],
    axes: std::ops::Range<usize>,
    update: &mut dyn FnMut(&mut [T]),
) {
    if values.is_empty() {
        return;
    }
    let inner: usize = shape[axes.end..].iter().product();
    let mut line = Vec::new();
    for block in values.chunks_mut(shape[axes.start..].iter().product()) {
        if inner == 1 {
            update(block);
            continue;
        }
        for start in 0..inner {
            line.clear();
            line.extend(block[start..].iter().step_by(inner));
            update(&mut line);
            block[start..].iter_mut().step_by(inner).zip(&line).for_each(|(slot, &value)| *slot = value);
        }
    }
}
