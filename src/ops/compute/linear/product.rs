//! Matrix products.

use crate::ops::Fallback::{Float, Int};
use crate::ops::Trait::{BearsFloat16, Bilinear, ExactOnWholeNumbers, Noisy};
use crate::ops::claims::{
    axes::{self, Followed},
    cost,
};
use crate::ops::compute::elementwise::activation::{activate, fused_activation};
use crate::ops::compute::support::*;
use graphwright_kernels::{Activation, Workspace};

pub(in crate::ops) const GEMM: Op = Op::new("Gemm", 1)
    .traits(&[Noisy, Bilinear, BearsFloat16])
    .flops(cost::product)
    .axes(gemm_axes)
    .inputs(3, 3)
    .defaults(&[("alpha", Float(1.0)), ("beta", Float(1.0)), ("transA", Int(0)), ("transB", Int(0))])
    .infer(infer_gemm)
    .evaluate(gemm);

pub(in crate::ops) const OPS: &[Op] = &[
    Op::new("MatMul", 1)
        .traits(&[Noisy, ExactOnWholeNumbers, Bilinear, BearsFloat16])
        .flops(cost::product)
        .axes(matmul_axes)
        .inputs(2, 2)
        .infer(infer_matmul)
        .evaluate(matmul),
    GEMM,
    GEMM.since(11).inputs(2, 3),
    GEMM.since(29).inputs(2, 3),
];

/// `Gemm` and ONNX Runtime's `FusedGemm`: `activation(alpha * A·B + beta * C)`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Gemm {
    /// Scales the product.
    pub alpha: f32,
    /// Scales `C`, which is not read if this is 0.
    pub beta: f32,
    /// Whether `A` is stored transposed.
    pub trans_a: bool,
    /// Whether `B` is stored transposed.
    pub trans_b: bool,
    /// [`Activation::Identity`], except in a `FusedGemm`.
    pub activation: Activation,
}

impl Gemm {
    /// Fails unless `A` is known to be a matrix: from opset 29 on it may have any rank.
    pub fn of(call: &Call) -> Result<Gemm> {
        if call.op.since >= 29 && call.input(0)?.rank() != Some(2) {
            return Err(unsupported!("the first operand is not known to be a matrix"));
        }
        Gemm::of_any_rank(call)
    }

    fn of_any_rank(call: &Call) -> Result<Gemm> {
        let activation = match call.attributes.string("activation")? {
            Some(name) if !call.op.standard && !name.is_empty() => {
                let second = if name == "Selu" { "activation_gamma" } else { "activation_beta" };
                let parameters = [call.attributes.float("activation_alpha")?, call.attributes.float(second)?];
                fused_activation(name, &parameters.into_iter().map_while(|value| value).collect::<Vec<_>>())?
            }
            _ => Activation::Identity,
        };
        let (trans_a, trans_b) = (call.flag("transA")?, call.flag("transB")?);
        Ok(Gemm { alpha: call.float("alpha")?, beta: call.float("beta")?, trans_a, trans_b, activation })
    }
}

fn gemm_axes(call: &Call, shape: &[Dim], axis: usize) -> Option<Followed> {
    let view = Gemm::of(call).ok().filter(|_| shape.len() == 2)?;
    let stored = if axis == 0 { view.trans_a } else { !view.trans_b };
    Some(axes::of_input(axis, stored.into()).into_iter().chain(axes::from_end(call, [2], 2 - axis)?).collect())
}

/// The rows follow the left factor, the columns the right one, and the axes before them both.
pub(in crate::ops) fn matmul_axes(call: &Call, shape: &[Dim], axis: usize) -> Option<Followed> {
    let (left, right) = (call.optional(0)?.rank()?, call.optional(1)?.rank()?);
    match shape.len() - axis {
        _ if left < 2 || right < 2 => None,
        1 => Some(axes::of_input(1, right - 1)),
        2 => Some(axes::of_input(0, left - 2)),
        back => axes::from_end(call, 0..2, back),
    }
}

fn infer_gemm(call: &Call) -> Result<Vec<Fact>> {
    let dtype = shared_dtype(call, 0..3)?;
    // From opset 29 on, `A` may have any rank but 0.
    let a =
        if call.op.since < 29 { Some(dims_of::<2>(call, 0)?.to_vec().into()) } else { call.input(0)?.shape.clone() };
    let Some(mut shape) = a else { return Ok(vec![Fact::new(dtype, None)]) };
    if let (true, [.., rows, columns]) = (call.flag("transA")?, &mut shape[..]) {
        std::mem::swap(rows, columns);
    }
    let [first, second] = dims_of(call, 1)?;
    let (depth, columns) = if call.flag("transB")? { (second, first) } else { (first, second) };
    same_size(&shape.pop().ok_or_else(|| invalid!("a scalar has no matrix product"))?, &depth)?;
    shape.push(columns);
    let bias = call.optional(2).and_then(|c| c.shape.as_ref()).into_iter().flatten();
    let clashes = |(size, full): (&Dim, &Dim)| size.as_int().zip(full.as_int()).is_some_and(|(c, y)| c != 1 && c != y);
    if bias.rev().zip(shape.iter().rev()).any(clashes) {
        return Err(invalid!("`C` does not broadcast to the product"));
    }
    Ok(vec![Fact::new(dtype, Some(shape))])
}

fn gemm(call: &Call) -> Result<Vec<Tensor>> {
    let ((dtype, shape), view) = (call.output_layout(0)?, Gemm::of_any_rank(call)?);
    let result = with_number!(dtype, gemm_as(call, &view, &shape))?;
    Ok(vec![match view.activation {
        Activation::Identity => result,
        activation => map_floats(&result, |x| activate(activation, x))?,
    }])
}

fn gemm_as<T: Number>(call: &Call, view: &Gemm, shape: &[usize]) -> Result<Tensor> {
    let (a, b) = (call.tensor(0)?, call.tensor(1)?);
    let scales = T::from_attribute(view.alpha).zip(T::from_attribute(view.beta));
    let (alpha, beta) = scales.ok_or_else(|| unsupported!("integers cannot be scaled by a fraction"))?;
    let mut y = filled(shape, T::ZERO)?;
    let (left, right, mut workspace) = (T::load(a)?, T::load(b)?, Workspace::new());
    let right = Factor::new(&right, b.shape()[0], b.shape()[1]).transposed_if(view.trans_b);
    let (stored, transposed) = match *a.shape() {
        [.., rows, columns] if view.trans_a => ([rows, columns], true),
        ref sizes => ([sizes[..sizes.len() - 1].iter().product(), sizes[sizes.len() - 1]], false),
    };
    T::spend_on_products(y.len(), stored[usize::from(!transposed)])?;
    let product_len = stored[usize::from(transposed)] * shape[shape.len() - 1];
    for (index, y) in y.chunks_mut(product_len.max(1)).enumerate() {
        let matrix = Factor::new(&left[index * stored[0] * stored[1]..], stored[0], stored[1]);
        T::multiply(matrix.transposed_if(transposed), right, y, &mut workspace);
    }
    y.iter_mut().for_each(|y| *y = y.times(alpha));
    if let Some(c) = call.optional_tensor(2)?.filter(|_| beta != T::ZERO) {
        y = zip_broadcast((&y, shape), (&T::load(c)?, c.shape()), shape, |y, c| y.plus(c.times(beta)))?;
    }
    T::store(a.dtype(), shape, y)
}

/// The shape of NumPy's `matmul`, in which a vector stands for a row on the left and a column on the right.
pub(in crate::ops) fn matmul_shape(a: &Fact, b: &Fact) -> Result<Option<Dims>> {
    let (Some(a), Some(b)) = (&a.shape, &b.shape) else { return Ok(None) };
    ensure!(!a.is_empty() && !b.is_empty(), "a scalar has no matrix product");
    let (a_batch, a_matrix) = a.split_at(a.len().saturating_sub(2));
    let (b_batch, b_matrix) = b.split_at(b.len().saturating_sub(2));
    let (rows, depth) = a_matrix.split_at(a_matrix.len() - 1);
    same_size(&depth[0], &b_matrix[0])?;
    let mut shape = broadcast_shapes(a_batch, b_batch)?;
    shape.extend(rows.iter().chain(&b_matrix[1..]).cloned());
    Ok(Some(shape))
}

fn infer_matmul(call: &Call) -> Result<Vec<Fact>> {
    Ok(vec![Fact::new(shared_dtype(call, 0..2)?, matmul_shape(call.input(0)?, call.input(1)?)?)])
}

fn matmul(call: &Call) -> Result<Vec<Tensor>> {
    fn matmul_as<T: Number>(a: &Tensor, b: &Tensor, shape: &[usize]) -> Result<Tensor> {
        T::store(a.dtype(), shape, multiply_stacks((&T::load(a)?, a.shape()), (&T::load(b)?, b.shape()))?)
    }
    let (dtype, shape) = call.output_layout(0)?;
    Ok(vec![with_number!(dtype, matmul_as(call.tensor(0)?, call.tensor(1)?, &shape))?])
}

/// Multiplies two stacks of matrices whose shapes [`matmul_shape`] accepts.
pub(in crate::ops::compute) fn multiply_stacks<T: Number>(
    (a, a_shape): (&[T], &[usize]),
    (b, b_shape): (&[T], &[usize]),
) -> Result<Vec<T>> {
    let (a_batch, a_matrix) = a_shape.split_at(a_shape.len().saturating_sub(2));
    let (b_batch, b_matrix) = b_shape.split_at(b_shape.len().saturating_sub(2));
    let rows = if a_matrix.len() == 2 { a_matrix[0] } else { 1 };
    let (depth, columns) = (b_matrix[0], b_matrix.get(1).copied().unwrap_or(1));
    let batch = common_shape(a_batch, b_batch)?;
    let mut y = filled(&[&batch[..], &[rows, columns]].concat(), T::ZERO)?;
    if y.is_empty() || depth == 0 {
        return Ok(y);
    }
    T::spend_on_products(y.len(), depth)?;
    let mut workspace = Workspace::new();
    if b.len() == depth * columns {
        // One right operand serves the whole stack, whose rows then form a single matrix.
        T::multiply(Factor::new(a, a.len() / depth, depth), Factor::new(b, depth, columns), &mut y, &mut workspace);
        return Ok(y);
    }
    let (a_strides, b_strides) = (broadcast_strides(a_batch, &batch)?, broadcast_strides(b_batch, &batch)?);
    let mut start = 0;
    for_each_index(&batch, |index| {
        let a = Factor::new(&a[offset_of(index, &a_strides) * rows * depth..], rows, depth);
        let b = Factor::new(&b[offset_of(index, &b_strides) * depth * columns..], depth, columns);
        T::multiply(a, b, &mut y[start..], &mut workspace);
        start += rows * columns;
    });
    Ok(y)
}
