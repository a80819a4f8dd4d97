//! Element-wise work on operands with any strides: copies, transposes, broadcast arithmetic and whole formulas.

mod arithmetic;
mod copy;
mod formula;
mod terms;

pub use arithmetic::Arithmetic;
pub use formula::{Formula, FormulaWalk, Stored};
pub use terms::{Binary, Term, Unary};

use super::Workspace;
use super::simd::inlined;
use super::tiling::task_count;
use super::workspace::Disjoint;

/// The elements in a block, which fits the L1 cache with its inputs.
const BLOCK_AREA: usize = 4096;
/// The elements below which handing work to another thread costs more than it saves.
const MIN_TASK_AREA: usize = 16 * 1024;

/// A plan for visiting the elements of `N` operands of one shape together. Operand 0 is the target.
///
/// Axes are sorted into the target's order and merged where all operands allow. Two of them, the rows and the
/// columns, are cut into blocks.
#[derive(Clone, Debug)]
pub struct Walk<const N: usize> {
    outer: Vec<Axis<N>>,
    rows: Axis<N>,
    columns: Axis<N>,
    /// How many elements each operand must have.
    spans: [usize; N],
}

#[derive(Clone, Copy, Debug)]
struct Axis<const N: usize> {
    size: usize,
    strides: [usize; N],
}

/// Some rows and columns at one position of the outer axes.
#[derive(Clone, Copy)]
struct Block<const N: usize> {
    rows: Axis<N>,
    columns: Axis<N>,
    offsets: [usize; N],
}

impl<const N: usize> Axis<N> {
    const UNIT: Self = Axis { size: 1, strides: [1; N] };

    #[inline(always)]
    fn advance(&self, offsets: [usize; N], steps: usize) -> [usize; N] {
        std::array::from_fn(|operand| offsets[operand] + steps * self.strides[operand])
    }
}

impl<const N: usize> Block<N> {
    #[inline(always)]
    fn row(&self, row: usize) -> [usize; N] {
        self.rows.advance(self.offsets, row)
    }

    #[inline(always)]
    fn for_each(&self, visit: impl Fn([usize; N])) {
        for start in (0..self.rows.size).map(|row| self.row(row)) {
            (0..self.columns.size).for_each(|column| visit(self.columns.advance(start, column)));
        }
    }
}

impl<const N: usize> Walk<N> {
    /// Panics if two elements of the target could share a place.
    pub fn new(shape: &[usize], strides: [&[usize]; N]) -> Self {
        if shape.contains(&0) {
            return Walk {
                outer: Vec::new(),
                rows: Axis::UNIT,
                columns: Axis { size: 0, ..Axis::UNIT },
                spans: [0; N],
            };
        }
        let axis = |index: usize| Axis { size: shape[index], strides: strides.map(|strides| strides[index]) };
        let mut sorted: Vec<_> = (0..shape.len()).map(axis).filter(|axis| axis.size > 1).collect();
        sorted.sort_by_key(|axis| axis.strides[0]);

        let (mut axes, mut spans) = (Vec::<Axis<N>>::new(), [1usize; N]);
        for axis in sorted {
            assert!(axis.strides[0] >= spans[0], "the elements of a target overlap");
            for (span, stride) in spans.iter_mut().zip(axis.strides) {
                *span = span.saturating_add(stride.saturating_mul(axis.size - 1));
            }
            match axes.last_mut() {
                Some(inner) if inner.advance([0; N], inner.size) == axis.strides => inner.size *= axis.size,
                _ => axes.push(axis),
            }
        }
        let columns = if axes.is_empty() { Axis::UNIT } else { axes.remove(0) };
        // In a transpose, the rows are the axis along which the source is contiguous.
        let across = axes.iter().position(|axis| columns.strides[N - 1] > 1 && axis.strides[N - 1] == 1);
        let rows = if axes.is_empty() { Axis::UNIT } else { axes.remove(across.unwrap_or(0)) };
        Walk { outer: axes, rows, columns, spans }
    }

    /// Calls `body` on disjoint blocks that cover all elements, in parallel. Their offsets are below `lens`.
    fn for_each_block(
        &self,
        lens: [usize; N],
        workspace: &mut Workspace,
        body: impl Fn(Block<N>, &mut Workspace) + Sync,
    ) {
        assert!(lens.iter().zip(self.spans).all(|(&len, span)| len >= span), "an operand is too short");
        if self.columns.size == 0 {
            return;
        }
        let is_transpose = self.columns.strides[N - 1] > 1 && self.rows.size > 1;
        let width = self.columns.size.min(if is_transpose { BLOCK_AREA.isqrt() } else { BLOCK_AREA });
        let height = BLOCK_AREA / width;
        let (across, down) = (self.columns.size.div_ceil(width), self.rows.size.div_ceil(height));
        let planes: usize = self.outer.iter().map(|axis| axis.size).product();
        let blocks = planes * down * across;
        let tasks = task_count(planes * self.rows.size * self.columns.size, MIN_TASK_AREA, workspace.threads());
        workspace.for_each(tasks, |task, workspace| {
            for index in blocks * task / tasks..blocks * (task + 1) / tasks {
                let (column, row, mut plane) =
                    (index % across * width, index / across % down * height, index / across / down);
                let mut offsets = self.rows.advance(self.columns.advance([0; N], column), row);
                for axis in &self.outer {
                    offsets = axis.advance(offsets, plane % axis.size);
                    plane /= axis.size;
                }
                let rows = Axis { size: height.min(self.rows.size - row), ..self.rows };
                let columns = Axis { size: width.min(self.columns.size - column), ..self.columns };
                body(Block { rows, columns, offsets }, workspace);
            }
        });
    }
}

/// Defines a method that applies a scalar function to its sources.
macro_rules! scalar_method {
    ($(#[$doc:meta])* $operands:literal, $name:ident, $($usual:tt)|+, $($source:ident: $type:ident = $position:literal),+) => {
        impl Walk<$operands> {
            $(#[$doc])*
            pub fn $name<$($type: Copy + Sync,)+ T: Copy + Send>(
                &self,
                target: &mut [T],
                $($source: &[$type],)+
                workspace: &mut Workspace,
                function: impl Fn($($type),+) -> T + Sync,
            ) {
                let lens = [target.len(), $($source.len()),+];
                let target = Disjoint::new(target);
                self.for_each_block(lens, workspace, |block, _| {
                    let Block { rows, columns, offsets } = block;
                    // A few long runs are faster than many short ones, whichever axis they lie along.
                    let (outer, inner) = if columns.size < 8 && rows.size > columns.size { (columns, rows) } else { (rows, columns) };
                    for run in 0..outer.size {
                        let y = target.at(offsets[0] + run * outer.strides[0]);
                        $(let $source = $source[offsets[$position] + run * outer.strides[$position]..].as_ptr();)+
                        // With constant strides the compiler can vectorize.
                        let along = inlined!(|strides: [usize; $operands]| for at in 0..inner.size {
                            // SAFETY: the offsets lie within the slices, and no two elements share a place in the target.
                            unsafe { *y.add(at * strides[0]) = function($(*$source.add(at * strides[$position])),+) }
                        });
                        match inner.strides {
                            $($usual => along($usual),)+
                            strides => along(strides),
                        }
                    }
                });
            }
        }
    };
}

scalar_method! {
    /// Writes a function of one source.
    2, map, [1, 1], a: A = 1
}
scalar_method! {
    /// Writes a function of two sources.
    3, zip, [1, 1, 1] | [1, 1, 0] | [1, 0, 1], a: A = 1, b: B = 2
}
scalar_method! {
    /// Writes a function of three sources.
    4, zip3, [1, 1, 1, 1], a: A = 1, b: B = 2, c: C = 3
}
