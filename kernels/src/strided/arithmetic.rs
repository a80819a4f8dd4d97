//! The four basic operations on `f32` operands that broadcast, with an activation after them.

use super::{Block, Walk};
use crate::activation::activate;
use crate::rows::Rows;
use crate::simd::{Kernel, Vector, inlined};
use crate::workspace::Disjoint;
use crate::{Activation, Workspace};

/// An operation on two numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
}

impl Walk<3> {
    /// Writes `activation(a op b)`. It is fastest where each source is contiguous or constant along the target's rows.
    pub fn arithmetic(
        &self,
        target: &mut [f32],
        sources: [&[f32]; 2],
        (op, activation): (Arithmetic, Activation),
        workspace: &mut Workspace,
    ) {
        let (lens, isa) = ([target.len(), sources[0].len(), sources[1].len()], workspace.isa());
        let target = &Disjoint::new(target);
        self.for_each_block(lens, workspace, |block, _| {
            isa.dispatch(Combine { block, target, sources, op, activation })
        });
    }
}

/// A block of a walk over these three operands.
struct Combine<'a> {
    block: Block<3>,
    target: &'a Disjoint<f32>,
    sources: [&'a [f32]; 2],
    op: Arithmetic,
    activation: Activation,
}

impl Kernel for Combine<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        match self.op {
            Arithmetic::Add => self.combine(inlined!(|a: V, b: V| a + b)),
            Arithmetic::Sub => self.combine(inlined!(|a: V, b: V| a - b)),
            Arithmetic::Mul => self.combine(inlined!(|a: V, b: V| a * b)),
            Arithmetic::Div => self.combine(inlined!(|a: V, b: V| a / b)),
        }
        if self.activation == Activation::Identity {
            return;
        }
        let Block { rows, columns, offsets } = self.block;
        // SAFETY: these are the block's elements of the target, which no other thread touches.
        unsafe {
            if columns.strides[0] == 1 {
                let block = Rows::from_raw(self.target.at(offsets[0]), [rows.size, columns.size], rows.strides[0]);
                return activate::<V>(self.activation, block);
            }
            for row in 0..rows.size {
                let start = self.target.at(self.block.row(row)[0]);
                activate::<V>(self.activation, Rows::from_raw(start, [columns.size, 1], columns.strides[0]));
            }
        }
    }
}

impl Combine<'_> {
    #[inline(always)]
    fn combine<V: Vector>(&self, op: impl Fn(V, V) -> V) {
        match self.block.columns.strides {
            [1, 1, 1] => self.by_vectors::<V, 1, 1>(op),
            [1, 1, 0] => self.by_vectors::<V, 1, 0>(op),
            [1, 0, 1] => self.by_vectors::<V, 0, 1>(op),
            _ => self.block.for_each(inlined!(|at: [usize; 3]| {
                let result = op(V::splat(self.sources[0][at[1]]), V::splat(self.sources[1][at[2]]));
                // SAFETY: the element belongs to this block.
                unsafe { result.write_first(self.target.at(at[0]), 1) }
            })),
        }
    }

    /// `A` and `B` are the sources' strides along a row.
    #[inline(always)]
    fn by_vectors<V: Vector, const A: usize, const B: usize>(&self, op: impl Fn(V, V) -> V) {
        let len = self.block.columns.size;
        let rest = len % V::LANES;
        for row in 0..self.block.rows.size {
            let [y, a, b] = self.block.row(row);
            let (y, a, b) = (self.target.at(y), self.sources[0][a..].as_ptr(), self.sources[1][b..].as_ptr());
            // SAFETY: every access lies within this row of the block.
            unsafe {
                let (first_a, first_b) = (V::splat(*a), V::splat(*b));
                let mut at = 0;
                while at < len - rest {
                    let a = if A == 0 { first_a } else { V::read(a.add(at)) };
                    op(a, if B == 0 { first_b } else { V::read(b.add(at)) }).write(y.add(at));
                    at += V::LANES;
                }
                if rest > 0 {
                    let a = if A == 0 { first_a } else { V::read_first(a.add(at), rest) };
                    op(a, if B == 0 { first_b } else { V::read_first(b.add(at), rest) }).write_first(y.add(at), rest);
                }
            }
        }
    }
}
