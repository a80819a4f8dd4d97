//! `FusedMatMul`: a MatMul that scales, and reads transposed operands in place.

use super::epilogue::number;
use crate::dim::Dim;
use crate::error::{Result, ensure, unsupported};
use crate::ir::{Operator, ValueId, ValueList};
use crate::ops::Fallback::{Float, Int};
use crate::ops::Trait::Noisy;
use crate::ops::claims::{axes::Followed, cost};
use crate::ops::compute::linear::product::{matmul_axes, matmul_shape};
use crate::ops::formula;
use crate::ops::{Builder, Call, Fact, Op};

const NAME: &str = "com.microsoft.FusedMatMul";

/// For each operand, the attributes that swap its last two axes and that put its rows first.
const FLAGS: [[&str; 2]; 2] = [["transA", "transBatchA"], ["transB", "transBatchB"]];

pub(in crate::ops) const OPS: &[Op] = &[Op::new(NAME, 1)
    .traits(&[Noisy])
    .flops(flops)
    .axes(followed)
    .inputs(2, 2)
    .defaults(&[
        ("alpha", Float(1.0)),
        ("transA", Int(0)),
        ("transB", Int(0)),
        ("transBatchA", Int(0)),
        ("transBatchB", Int(0)),
    ])
    .nonstandard()
    .infer(infer)
    .evaluate(formula::evaluate)
    .expand(expand)];

/// ONNX Runtime's `FusedMatMul`: `alpha * A·B`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct FusedMatMul {
    /// Scales the product.
    pub alpha: f32,
    /// How `A` and `B` are stored.
    pub layouts: [MatMulLayout; 2],
}

/// How an operand of [`FusedMatMul`] is stored. A vector is the same in every layout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MatMulLayout {
    /// Whether each matrix is stored transposed.
    pub transposed: bool,
    /// Whether the stored rows are the first axis, ahead of the batch axes.
    pub rows_first: bool,
}

impl MatMulLayout {
    /// Every layout, the simplest first.
    pub const ALL: [MatMulLayout; 4] = [
        MatMulLayout { transposed: false, rows_first: false },
        MatMulLayout { transposed: true, rows_first: false },
        MatMulLayout { transposed: false, rows_first: true },
        MatMulLayout { transposed: true, rows_first: true },
    ];

    /// The Transpose that turns the stored operand into MatMul's.
    pub fn permutation(self, rank: usize) -> Vec<usize> {
        let mut perm: Vec<usize> = (0..rank).collect();
        if rank >= 2 && self.rows_first {
            perm[..rank - 1].rotate_left(1);
        }
        if rank >= 2 && self.transposed {
            perm.swap(rank - 2, rank - 1);
        }
        perm
    }
}

impl FusedMatMul {
    /// Reads a FusedMatMul, or a plain MatMul as one.
    pub fn of(call: &Call) -> Result<FusedMatMul> {
        if call.op.standard {
            return Ok(FusedMatMul { alpha: 1.0, layouts: Default::default() });
        }
        let layout = |[swap, first]: [&str; 2]| -> Result<MatMulLayout> {
            Ok(MatMulLayout { transposed: call.flag(swap)?, rows_first: call.flag(first)? })
        };
        Ok(FusedMatMul { alpha: call.float("alpha")?, layouts: [layout(FLAGS[0])?, layout(FLAGS[1])?] })
    }

    /// The operator, without the attributes that have their default.
    pub fn operator(&self) -> Operator {
        let mut op = Operator::new(NAME);
        if self.alpha != 1.0 {
            op.attributes.set("alpha", self.alpha);
        }
        for (names, layout) in FLAGS.iter().zip(self.layouts) {
            for (name, _) in names.iter().zip([layout.transposed, layout.rows_first]).filter(|&(_, is_set)| is_set) {
                op.attributes.set(name, true);
            }
        }
        op
    }
}

fn flops(sizes: &cost::Sizes) -> Option<f64> {
    let left = sizes.input(0)?;
    let summed = FusedMatMul::of(sizes.call).ok()?.layouts[0].permutation(left.len()).pop()?;
    Some(2.0 * sizes.written()? * left[summed])
}

fn followed(call: &Call, shape: &[Dim], axis: usize) -> Option<Followed> {
    let (layouts, mut followed) = (FusedMatMul::of(call).ok()?.layouts, matmul_axes(call, shape, axis)?);
    for input in &mut followed {
        input.axis = layouts[input.slot].permutation(call.optional(input.slot)?.rank()?)[input.axis];
    }
    Some(followed)
}

fn infer(call: &Call) -> Result<Vec<Fact>> {
    let (layouts, a, b) = (FusedMatMul::of(call)?.layouts, call.input(0)?, call.input(1)?);
    if let Some((a, b)) = a.rank().zip(b.rank()).filter(|_| layouts.iter().any(|layout| layout.rows_first)) {
        ensure!(a == b && a > 2, "`transBatchA` and `transBatchB` need operands of one rank above 2");
    }
    let oriented = |stored: &Fact, layout: MatMulLayout| {
        let shape = stored.shape.as_ref();
        Fact::new(None, shape.map(|shape| layout.permutation(shape.len()).iter().map(|&i| shape[i].clone()).collect()))
    };
    Ok(vec![Fact::new(a.dtype.or(b.dtype), matmul_shape(&oriented(a, layouts[0]), &oriented(b, layouts[1]))?)])
}

fn expand(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let view = FusedMatMul::of(call)?;
    let mut factors = Vec::new();
    for (slot, (&operand, layout)) in operands.iter().flatten().zip(view.layouts).enumerate() {
        let perm = match call.input(slot)?.rank() {
            Some(rank) => layout.permutation(rank),
            None if layout == MatMulLayout::default() => Vec::new(),
            None => return Err(unsupported!("input {slot} is transposed, but its rank is unknown")),
        };
        factors.push(if perm.is_sorted() { operand } else { builder.transpose(operand, &perm) });
    }
    let mut product = builder.node("MatMul", factors);
    if view.alpha != 1.0 {
        let alpha = number(call, builder, view.alpha)?;
        product = builder.node("Mul", [product, alpha]);
    }
    Ok([Some(product)].into_iter().collect())
}
