//! The fused matrix product `Y = activation(alpha * A·B + beta * bias + residual)`.
//!
//! From the outside in: this file checks the operands and divides `Y` among threads; `blocked` cuts a thread's
//! part into blocks that fit the caches; `pack` lays `B` out in narrow panels; `tile` multiplies a few rows of `A`
//! by one panel in registers, and `epilogue` finishes those sums before they are stored. `dots` takes
//! the skinny products whose operands are both contiguous along the depth.

mod blocked;
mod dots;
mod epilogue;

mod pack;
mod tile;

use super::matrix::assert_fits;
use super::tiling::{Panels, TileShape, share, task_count};
use super::workspace::Disjoint;
use super::{Activation, Matrix, Workspace};
use blocked::Part;
pub use epilogue::Bias;
use epilogue::Epilogue;
pub use pack::PackedMatrix;

/// The multiply-adds below which handing work to another thread costs more than it saves.
const MIN_WORK_PER_TASK: usize = 1 << 17;
/// The multiply-adds from which a part is worth halving, so that a slowed thread's half can be taken over.
const WORK_TO_HALVE: usize = 1 << 24;

/// The `B` of a product. Matrices and packed matrices convert into it.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum RightOperand<'a> {
    /// Packed piece by piece during the product, where that pays.
    Plain(Matrix<'a>),
    /// Packed beforehand. The product runs on the instruction set that it was packed for.
    Packed(&'a PackedMatrix),
}

impl RightOperand<'_> {
    fn shape(&self) -> [usize; 2] {
        match self {
            RightOperand::Plain(matrix) => matrix.shape(),
            RightOperand::Packed(packed) => packed.shape(),
        }
    }
}

impl<'a> From<Matrix<'a>> for RightOperand<'a> {
    fn from(matrix: Matrix<'a>) -> Self {
        RightOperand::Plain(matrix)
    }
}

impl<'a> From<&'a PackedMatrix> for RightOperand<'a> {
    fn from(packed: &'a PackedMatrix) -> Self {
        RightOperand::Packed(packed)
    }
}

/// `Y = activation(alpha * A·B + beta * bias + residual)`, for an M×K `A` and a K×N `B`.
///
/// NaN and infinities spread as in a naive loop, except that a `beta` of zero ignores the bias, as in ONNX Runtime.
/// The number of threads does not change a bit of the result.
#[derive(Clone, Copy)]
#[must_use]
pub struct Gemm<'a> {
    a: Matrix<'a>,
    b: RightOperand<'a>,
    shape: [usize; 2],
    epilogue: Epilogue<'a>,
}

impl<'a> Gemm<'a> {
    /// The plain product. Panics if the inner dimensions differ.
    pub fn new(a: Matrix<'a>, b: impl Into<RightOperand<'a>>) -> Self {
        let b = b.into();
        let [depth, columns] = b.shape();
        assert_eq!(a.columns, depth, "the inner dimensions of a product differ");
        Gemm { a, b, shape: [a.rows, columns], epilogue: Epilogue::NONE }
    }

    /// Scales the product. The default is 1.
    pub fn alpha(mut self, alpha: f32) -> Self {
        self.epilogue.alpha = alpha;
        self
    }

    /// Scales the bias. The default is 1.
    pub fn beta(mut self, beta: f32) -> Self {
        self.epilogue.beta = beta;
        self
    }

    /// Adds a bias, if there is one. Panics if its length does not match `Y`.
    pub fn bias(mut self, bias: impl Into<Option<Bias<'a>>>) -> Self {
        self.epilogue.bias = bias.into().map(|bias| bias.broadcast(self.shape));
        self
    }

    /// Adds an M×N matrix, if there is one. Panics on another shape, or if its column stride is above 1.
    pub fn residual(mut self, residual: impl Into<Option<Matrix<'a>>>) -> Self {
        self.epilogue.residual = residual.into().inspect(|residual| {
            assert_eq!(residual.shape(), self.shape, "a residual must have the product's shape");
            assert!(residual.column_stride <= 1 || residual.columns <= 1, "a residual must be stored row by row");
        });
        self
    }

    /// Applies a function last.
    pub fn activation(mut self, activation: Activation) -> Self {
        self.epilogue.activation = activation;
        self
    }

    /// Overwrites the start of `y` with the row-major result. Panics if `y` is too short.
    pub fn run(&self, y: &mut [f32], workspace: &mut Workspace) {
        self.run_strided(y, self.shape[1], workspace);
    }

    /// Like [`run`](Self::run), with rows `row_stride` apart. What lies between them is left alone.
    pub fn run_strided(&self, y: &mut [f32], row_stride: usize, workspace: &mut Workspace) {
        let [rows, columns] = self.shape;
        if rows == 0 || columns == 0 {
            return;
        }
        assert!(row_stride >= columns, "the rows of a product's result overlap");
        assert_fits(self.shape, [row_stride, 1], y.len());
        let isa = if let RightOperand::Packed(packed) = self.b { packed.isa() } else { workspace.isa() };
        let tile = TileShape::of(isa);
        let panels = Panels::new(columns, tile);
        let [row_parts, column_parts] = self.grid(tile, panels, workspace.threads());
        let y = Disjoint::new(y);
        workspace.for_each(row_parts * column_parts, |task, workspace| {
            let tiles = share(rows.div_ceil(tile.rows), task % row_parts, row_parts);
            let rows = tiles.start * tile.rows..rows.min(tiles.end * tile.rows);
            let panels = share(panels.count(), task / row_parts, column_parts);
            // SAFETY: `y` holds the whole result, and the tasks' parts do not overlap.
            let part = unsafe { Part::new(self, rows, panels, y.at(0), row_stride) };
            isa.dispatch((part, workspace));
        });
    }

    /// Into how many parts to cut the rows and the panels.
    fn grid(&self, tile: TileShape, panels: Panels, threads: usize) -> [usize; 2] {
        let [rows, columns] = self.shape;
        // With few rows the time goes to reading `B`, so count at least a few.
        let work = (rows.max(4) * columns).saturating_mul(self.a.columns);
        let tasks = task_count(work, MIN_WORK_PER_TASK, threads);
        if tasks == 1 {
            return [1, 1];
        }
        let row_tiles = rows.div_ceil(tile.rows);
        // The time of the largest part: its arithmetic, and fetching its rows of `A` and columns of `B`.
        let cost = |&[row_parts, column_parts]: &[usize; 2]| {
            let height = rows.min(row_tiles.div_ceil(row_parts) * tile.rows);
            let width = panels.columns(share(panels.count(), 0, column_parts)).len();
            height * width + 8 * height + 16 * width
        };
        let grids = (1..=tasks.min(row_tiles)).map(|row_parts| [row_parts, (tasks / row_parts).min(panels.count())]);
        let [mut row_parts, mut column_parts] = grids.min_by_key(cost).unwrap_or([1, 1]);
        for _ in 0..2 {
            if work / (row_parts * column_parts) < WORK_TO_HALVE {
                break;
            }
            if rows / row_parts >= 256 {
                row_parts *= 2;
            } else if panels.count() / column_parts >= 8 {
                column_parts *= 2;
            }
        }
        [row_parts, column_parts]
    }
}
