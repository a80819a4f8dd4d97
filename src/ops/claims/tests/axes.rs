//! Axis maps, and renumbering.

use std::cell::Cell;

use super::samples::Sample;
use super::{assert_close, for_each_claimant};
use crate::ir::Operator;
use crate::ops::{Class, Role, transpose};
use crate::tensor::Tensor;

fn picked(data: &Tensor, axis: usize, positions: &[i64]) -> Tensor {
    let inputs = vec![Some(data.clone()), Some(Tensor::vector(positions))];
    Sample { op: Operator::new("Gather").with("axis", axis as i64), opset: 13, inputs, outputs: 1 }.result()
}

#[test]
fn picking_from_a_result_is_picking_from_the_axes_that_it_follows() {
    let checked = Cell::new(0);
    let check = |sample: &Sample| {
        let result = sample.result();
        for (axis, &size) in result.shape().iter().enumerate().filter(|&(_, &size)| size > 1) {
            let Some(followed) = sample.with_call(|call| call.followed(&result.clone().into(), axis)) else { continue };
            let shuffled: Vec<i64> = (0..size as i64).rev().map(|position| position.max(1)).collect();
            let lists_sizes = matches!(sample.entry().role(1), Role::Target);
            for positions in [&shuffled[..], &[1]].into_iter().take(if lists_sizes { 1 } else { 2 }) {
                let mut early = sample.clone();
                for input in followed.iter().filter(|input| sample.input(input.slot).shape()[input.axis] > 1) {
                    early = early.with_input(input.slot, picked(early.input(input.slot), input.axis, positions));
                }
                assert_close(&early.result(), &picked(&result, axis, positions), sample);
                checked.set(checked.get() + 1);
            }
        }
    };
    for_each_claimant(|op| op.axes.is_some() || op.class != Class::General, check);
    assert!(checked.get() > 500, "only {} picks were checked", checked.get());
}

#[test]
fn a_renumbered_call_gives_the_transposed_result() {
    let checked = Cell::new(0);
    let check = |sample: &Sample| {
        let rank = sample.input(0).rank();
        // The axes after the first are rotated, and then all of them.
        for fixed in [1, 0] {
            let mut perm: Vec<usize> = (0..rank).collect();
            perm[fixed..].rotate_left(1);
            let places: Vec<usize> = (0..rank).map(|axis| perm.iter().position(|&it| it == axis).unwrap()).collect();
            let Some(new) = sample.with_call(|call| call.renumbered(&places)) else { continue };
            let mut moved = sample.clone();
            moved.op.attributes = new.attributes;
            for slot in 0..new.data_slots {
                let data = sample.input(slot);
                let padded = data.reshape(&[&vec![1; rank - data.rank()][..], data.shape()].concat()).unwrap();
                moved.inputs[slot] = Some(transpose(&padded, &perm).unwrap());
            }
            for (slot, parameter) in new.parameters {
                moved.inputs.resize(moved.inputs.len().max(slot + 1), None);
                moved.inputs[slot] = parameter;
            }
            let lowered = |axis: &usize| axis - new.dropped.iter().filter(|dropped| *dropped < axis).count();
            let kept: Vec<usize> = perm.iter().filter(|axis| !new.dropped.contains(axis)).map(lowered).collect();
            assert_close(&moved.result(), &transpose(&sample.result(), &kept).unwrap(), sample);
            checked.set(checked.get() + 1);
        }
    };
    for_each_claimant(|op| op.renumber.is_some() || matches!(op.class, Class::Unary | Class::Broadcasting), check);
    assert!(checked.get() > 150, "only {} calls were renumbered", checked.get());
}
