//! Gemm and MatMul in all their forms.

use std::sync::Arc;

use super::epilogue::EpilogueMatcher;
use super::*;
use crate::exec::step::Place;
use crate::exec::weights::Prepared;
use crate::ops;
use graphwright_kernels::{Activation, Bias, Gemm, Matrix, PackedMatrix, RightOperand};

pub(super) const RULES: Rules =
    &[("Gemm", gemm), ("com.microsoft.FusedGemm", gemm), ("MatMul", matmul), ("com.microsoft.FusedMatMul", matmul)];

/// `activation(alpha * A·B + beta * bias + residual)` for each matrix of a stack.
pub(super) struct Product {
    /// Both factors have the same stack axes, and then two more.
    pub a: Operand,
    pub b: Operand,
    pub alpha: f32,
    pub beta: f32,
    /// Dense, with at most two axes, which broadcast to one matrix of the result.
    pub bias: Option<Operand>,
    /// Dense, with as many elements as the result.
    pub residual: Option<Operand>,
    pub activation: Activation,
}

fn gemm<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (view, y) = (ops::Gemm::of(&task.call()).ok()?, task.output(0)?.float()?);
    let mut factor = |position, transposed| {
        let operand = lowering.operand(task.input(position)?);
        Some(if transposed { operand.permuted(&[1, 0]) } else { operand })
    };
    let mut product = Product::new(factor(0, view.trans_a)?, factor(1, view.trans_b)?);
    (product.alpha, product.activation) = (view.alpha, view.activation);
    if let Some(c) = task.input(2).filter(|_| view.beta != 0.0) {
        require!(Layout::dense(c.shape()).broadcast(y.shape()).is_some());
        (product.bias, product.beta) = (Some(lowering.dense(c)), view.beta);
    }
    product.finish(lowering, y)
}

fn matmul<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let y = task.output(0)?.float()?;
    let Factors { a, b, alpha } = Factors::of(task, lowering)?.joined(lowering)?;
    Product { alpha, ..Product::new(a, b) }.finish(lowering, y)
}

/// The operands of a MatMul or FusedMatMul, as two stacks of matrices with the same stack axes.
pub(super) struct Factors {
    pub a: Operand,
    pub b: Operand,
    pub alpha: f32,
}

impl Factors {
    pub fn of<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<Factors> {
        let (a, b) = (factor(task, 0, lowering)?, factor(task, 1, lowering)?);
        Factors::stacked(a, b, ops::FusedMatMul::of(&task.call()).ok()?.alpha)
    }

    /// Broadcasts two stacks of matrices against each other.
    pub fn stacked(a: Operand, b: Operand, alpha: f32) -> Option<Factors> {
        let rank = a.rank().max(b.rank());
        let size = |x: &Operand, axis: usize| (axis + x.rank()).checked_sub(rank).map_or(1, |axis| x.shape[axis]);
        let stack: Shape = (0..rank - 2).map(|axis| size(&a, axis).max(size(&b, axis))).collect();
        let stacked = |x: &Operand| x.broadcast(&[&stack[..], &x.shape[x.rank() - 2..]].concat());
        (a.shape[a.rank() - 1] == b.shape[b.rank() - 2]).then_some(Factors { a: stacked(&a)?, b: stacked(&b)?, alpha })
    }

    /// If one right factor serves the whole stack, the rows of the left one form a single matrix.
    pub fn joined(self, lowering: &mut Lowering) -> Option<Factors> {
        let Factors { a, b, alpha } = &self;
        let (axes, depth) = (a.rank() - 2, a.shape[a.rank() - 1]);
        if (0..axes).any(|axis| b.shape[axis] > 1 && b.strides[axis] > 0) {
            return Some(self);
        }
        let shape = [a.len() / depth, depth];
        let a = a.reshaped(&shape).or_else(|| copy(lowering, a, Layout::dense(&a.shape)).reshaped(&shape))?;
        let b = b.view(Layout { shape: b.shape[axes..].into(), strides: b.strides[axes..].into(), offset: b.offset });
        Some(Factors { a, b, alpha: *alpha })
    }
}

/// One factor, with FusedMatMul's transposes applied. A vector is a row on the left and a column on the right.
pub(super) fn factor<'a>(task: Task<'a>, side: usize, lowering: &mut Lowering<'a>) -> Option<Operand> {
    let x = lowering.operand(task.input(side)?.float().filter(|x| x.rank() > 0)?);
    if let [len] = *x.shape {
        return x.reshaped(&if side == 0 { [1, len] } else { [len, 1] });
    }
    let perm = ops::FusedMatMul::of(&task.call()).ok()?.layouts[side].permutation(x.rank());
    Some(x.permuted(&perm))
}

enum Right {
    Packed(Arc<Prepared<PackedMatrix>>),
    Plain(Source),
}

impl Product {
    pub fn new(a: Operand, b: Operand) -> Product {
        Product { a, b, alpha: 1.0, beta: 1.0, bias: None, residual: None, activation: Activation::Identity }
    }

    /// Takes over what it can of the tasks after `y`, and emits the step.
    fn finish<'a>(mut self, lowering: &mut Lowering<'a>, y: Value<'a>) -> Option<()> {
        let columns = self.b.shape[self.b.rank() - 1];
        require!(self.a.len() / self.a.shape[self.a.rank() - 1] * columns == y.len());
        let mut matcher = EpilogueMatcher::new(y).across_reshapes();
        if self.activation == Activation::Identity {
            if self.bias.is_none() {
                self.bias = matcher.bias(lowering, columns).map(|bias| row_vector(lowering, bias));
            }
            if let Some((skip, residual)) = matcher.skip(lowering, |len| self.bias.is_none() && len == columns) {
                self.bias = skip.bias.map(|bias| row_vector(lowering, bias)).or(self.bias);
                self.residual = Some(lowering.dense(residual));
                let sum = lowering.allocate_floats(matcher.value.shape());
                self.emit(lowering, &sum);
                skip.finish(lowering, sum);
                return Some(());
            }
            self.residual = matcher.residual(lowering).map(|residual| lowering.dense(residual));
            self.activation = matcher.activation(lowering);
        }
        let y = lowering.output(matcher.value);
        self.emit(lowering, &y);
        Some(())
    }

    /// Emits the step that writes the result to a dense `y`.
    pub fn emit(self, lowering: &mut Lowering, y: &Operand) {
        let Product { a, b, alpha, beta, bias, residual, activation } = self;
        let stack_axes = a.rank() - 2;
        let (rows, depth, columns) = (a.shape[stack_axes], a.shape[stack_axes + 1], b.shape[stack_axes + 1]);
        let packed = packed(lowering, &b);
        let mut step = Step::new(if packed.is_some() { "packed gemm" } else { "gemm" }).flops(2 * y.len() * depth);
        let (y, a) = (step.write(y), step.read(&a));
        packed.iter().for_each(|_| step.holds(b.dtype, &b.shape));
        let b = packed.map_or_else(|| Right::Plain(step.read(&b)), Right::Packed);
        let (bias, residual) = (bias.map(|bias| step.read(&bias)), residual.map(|residual| step.read(&residual)));
        lowering.emit(step, move |io| {
            let (y, a_values) = (io.write::<f32>(y), io.read(&a));
            let b_values = if let Right::Plain(b) = &b { io.read(b) } else { &[] };
            let bias = bias.as_ref().and_then(|bias| Bias::from_shape(io.read_all(bias), &bias.shape, [rows, columns]));
            let residual = residual.as_ref().map(|residual| io.read(residual));
            let area = rows * columns;
            // A few large products share the threads better one after the other.
            let is_few = y.len() / area < 4 * io.workspace.threads() && area * depth > 1 << 22;
            in_parallel(io.workspace, y, area, if is_few { 0 } else { area * depth / 8 }, |first, ys, workspace| {
                for (index, y) in (first..).zip(ys.chunks_exact_mut(area)) {
                    let b = match &b {
                        Right::Packed(packed) => RightOperand::Packed(packed),
                        Right::Plain(b) => matrix(b_values, b, index).into(),
                    };
                    Gemm::new(matrix(a_values, &a, index), b)
                        .alpha(alpha)
                        .beta(beta)
                        .bias(bias)
                        .residual(residual.map(|residual| Matrix::new(&residual[index * area..], rows, columns)))
                        .activation(activation)
                        .run(y, workspace);
                }
            });
            Ok(())
        });
    }
}

/// A value with one axis, whatever axes of size 1 it had.
fn row_vector<'a>(lowering: &mut Lowering<'a>, value: Value<'a>) -> Operand {
    let operand = lowering.dense(value);
    operand.view(Layout { offset: operand.offset, ..Layout::dense(&[value.len()]) })
}

/// One matrix of a stack that starts at `values`.
pub(super) fn matrix<'a>(values: &'a [f32], stack: &Layout, index: usize) -> Matrix<'a> {
    let axes = stack.rank() - 2;
    let last_two = |list: &Shape| [list[axes], list[axes + 1]];
    Matrix::strided(&values[stack.distance(axes, index)..], last_two(&stack.shape), last_two(&stack.strides))
}

/// A right factor that is one constant matrix, packed.
pub(super) fn packed(lowering: &mut Lowering, b: &Operand) -> Option<Arc<Prepared<PackedMatrix>>> {
    let (Place::Constant(tensor), 2, isa) = (&b.place, b.rank(), lowering.settings.isa) else { return None };
    let variant = [&b.shape[..], &b.strides, &[b.offset]].concat();
    let pack = || Some(PackedMatrix::new(matrix(&tensor.values().ok()?[b.offset..], b, 0), isa));
    lowering.weights.prepare(tensor, &variant, pack)
}
