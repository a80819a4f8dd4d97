//! Fused attention, `Softmax(scale · Q·Kᵀ + masks) · V`, without the matrix of scores.
//!
//! Keys are taken a block at a time. Each query keeps the largest score so far, the sum of its weights and the
//! weighted sum of values, and rescales both sums whenever the largest score grows. `panel` does this with one query
//! in each lane, and `single` for a lone query.

mod panel;
mod single;

use std::ops::Range;

use super::simd::{Kernel, Vector};
use super::tiling::task_count;
use super::workspace::Disjoint;
use super::{Matrix, Workspace};

/// Up to this many queries are faster one by one than in the lanes of a vector.
const MAX_SINGLE_QUERIES: usize = 3;
/// From this many floats on, scattered keys and values are gathered first, since they would crowd a few cache sets.
const MIN_GATHERED_AREA: usize = 16 * 1024;
/// The multiply-adds below which handing work to another thread costs more than it saves.
const MIN_WORK_PER_TASK: usize = 1 << 16;
/// Threads divide a head's queries at multiples of this, which is whole panels on every instruction set.
const QUERY_UNIT: usize = 48;

/// The operands of one head.
#[derive(Clone, Copy)]
pub struct Head<'a> {
    /// A row for each query.
    pub query: Matrix<'a>,
    /// A row for each key.
    pub key: Matrix<'a>,
    /// A row for each key.
    pub value: Matrix<'a>,
    /// Added to the scaled scores: a row for each query, and a column for each key.
    pub masks: [Option<Matrix<'a>>; 2],
}

/// What all heads have in common.
#[derive(Clone, Copy, Debug)]
pub struct Attention {
    pub batch: usize,
    pub heads: usize,
    pub scale: f32,
    /// If set, query `i` sees the keys up to `i` plus this, and no others.
    pub causal: Option<usize>,
    /// Whether a query whose scores are all `-inf` gets zeros. Otherwise it gets NaN, as from a Softmax.
    pub blind_queries_get_zeros: bool,
}

impl Attention {
    /// Writes `y[batch, query, head, :]`, given the operands for each batch item and head.
    /// Panics if their sizes differ, or do not fit together or to `y`.
    pub fn run<'a>(&self, head: impl Fn(usize, usize) -> Head<'a> + Sync, y: &mut [f32], workspace: &mut Workspace) {
        self.run_dyn(&head, y, workspace);
    }

    /// Not generic, so that the kernel is compiled in this crate, and once.
    fn run_dyn<'a>(&self, head: &(dyn Fn(usize, usize) -> Head<'a> + Sync), y: &mut [f32], workspace: &mut Workspace) {
        if y.is_empty() {
            return;
        }
        let (sizes, heads, isa) = (head(0, 0).sizes(), self.batch * self.heads, workspace.isa());
        let [queries, keys, depth, width] = sizes;
        assert_eq!(y.len(), heads * queries * width, "the result of attention has another size");

        let work = (heads * queries.max(8)).saturating_mul(keys * (depth + width));
        let threads = task_count(work, MIN_WORK_PER_TASK, workspace.threads());
        let splits = if heads.is_multiple_of(threads) { 1 } else { threads.min(queries.div_ceil(QUERY_UNIT)) };
        let per_split = if splits == 1 { queries } else { queries.div_ceil(splits).next_multiple_of(QUERY_UNIT) };
        let y = Disjoint::new(y);
        let run_part = |part: usize, workspace: &mut Workspace| {
            let (index, start) = (part / splits, part % splits * per_split);
            let (item, number) = (index / self.heads, index % self.heads);
            let head = head(item, number);
            assert_eq!(head.sizes(), sizes, "the heads of attention differ in size");
            let y = Output { start: y.at((item * queries * self.heads + number) * width), stride: self.heads * width };
            let queries = start..queries.min(start + per_split);
            isa.dispatch(Part { attention: self, head, queries: queries.clone(), y, workspace });
            for query in queries.filter(|_| self.blind_queries_get_zeros) {
                // SAFETY: the row belongs to this part.
                let row = unsafe { std::slice::from_raw_parts_mut(y.start.add(query * y.stride), width) };
                // A score that is no number stays one when a mask of `-inf` is added.
                if row[0].is_nan() && self.hides_every_key(&head, query) {
                    row.fill(0.0);
                }
            }
        };
        if threads == 1 {
            (0..heads * splits).for_each(|part| run_part(part, workspace));
        } else {
            workspace.for_each(heads * splits, run_part);
        }
    }

    fn hides_every_key(&self, head: &Head, query: usize) -> bool {
        let penalty = |key| head.masks.iter().flatten().map(|mask| mask.get(query, key)).sum::<f32>();
        (0..self.visible_keys(query + 1, head.key.rows)).all(|key| penalty(key) == f32::NEG_INFINITY)
    }

    /// How many keys the queries before `end` see between them.
    fn visible_keys(&self, end: usize, keys: usize) -> usize {
        self.causal.map_or(keys, |past| keys.min(end + past))
    }
}

impl Head<'_> {
    /// The queries, the keys, the length of both, and the length of a value.
    fn sizes(&self) -> [usize; 4] {
        let ([queries, depth], [keys, width]) = (self.query.shape(), self.value.shape());
        let masks_fit = self.masks.iter().flatten().all(|mask| mask.shape() == [queries, keys]);
        assert!(self.key.shape() == [keys, depth] && masks_fit, "the operands of attention do not fit together");
        [queries, keys, depth, width]
    }
}

/// The rows of one head's result, of which a [`Part`] may write those of its queries.
#[derive(Clone, Copy)]
struct Output {
    start: *mut f32,
    stride: usize,
}

/// Some queries of one head.
struct Part<'a> {
    attention: &'a Attention,
    head: Head<'a>,
    queries: Range<usize>,
    y: Output,
    workspace: &'a mut Workspace,
}

impl Kernel for Part<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let Part { attention, mut head, queries, y, workspace } = self;
        let [all_queries, keys, depth, width] = head.sizes();
        let has_rows = [head.query, head.key, head.value].iter().all(|matrix| matrix.column_stride == 1);
        if has_rows && all_queries <= MAX_SINGLE_QUERIES {
            for query in queries {
                // SAFETY: the row belongs to this part.
                let y = unsafe { std::slice::from_raw_parts_mut(y.start.add(query * y.stride), width) };
                single::attend::<V>(attention, &head, query, y, workspace.scratch(keys));
            }
            return;
        }
        let area = keys * (depth + width);
        let gathers = has_rows && area >= MIN_GATHERED_AREA && queries.len() > 2 * QUERY_UNIT;
        let panel_len = panel::scratch_len::<V>(depth, width);
        let (scratch, rest) = workspace.scratch(panel_len + if gathers { area } else { 0 }).split_at_mut(panel_len);
        if gathers {
            let (for_keys, for_values) = rest.split_at_mut(keys * depth);
            (head.key, head.value) = (gather(head.key, for_keys), gather(head.value, for_values));
        }
        // SAFETY: these rows belong to this part.
        unsafe { panel::attend::<V>(attention, &head, queries, y, scratch) };
    }
}

/// A matrix with contiguous rows, without gaps between them.
fn gather<'a>(matrix: Matrix<'a>, scratch: &'a mut [f32]) -> Matrix<'a> {
    if matrix.row_stride == matrix.columns || scratch.is_empty() {
        return matrix;
    }
    for (index, target) in scratch.chunks_exact_mut(matrix.columns).enumerate() {
        target.copy_from_slice(matrix.row(index));
    }
    Matrix::new(scratch, matrix.rows, matrix.columns)
}
