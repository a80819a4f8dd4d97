//! Any element-wise expression in one pass over memory.
//!
//! The terms are computed one after the other on a few hundred elements at a time, so that every intermediate result
//! stays in the L1 cache and choosing the next operation costs next to nothing.

use bytemuck::{cast_slice, cast_slice_mut};

use super::terms::{Term, Values};
use super::{Axis, Block, Walk};
use crate::simd::{Kernel, Vector};
use crate::workspace::Disjoint;
use crate::{Quantization, Workspace};

/// The elements that each term computes at a time.
const PIECE: usize = 512;

/// How elements are stored. Terms compute with floats, and with 0 and 1 for truth values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stored {
    Floats,
    /// Dequantized when read, and quantized when written.
    Levels(Quantization),
}

impl Stored {
    fn size(self) -> usize {
        if self == Stored::Floats { 4 } else { 1 }
    }
}

/// An expression over operands that broadcast. Its value is that of the last term.
#[derive(Clone, Debug)]
pub struct Formula {
    pub sources: Vec<Stored>,
    pub terms: Vec<Term>,
    pub result: Stored,
}

impl Formula {
    pub const MAX_SOURCES: usize = 6;
    pub const MAX_TERMS: usize = 32;

    /// Operand 0 of the walk is the target, and those beyond the sources have strides of 0.
    /// Panics if an operand is too short or not aligned.
    pub fn run(&self, walk: &FormulaWalk, target: &mut [u8], sources: &[&[u8]], workspace: &mut Workspace) {
        let mut lens = [1; Formula::MAX_SOURCES + 1];
        lens[0] = target.len() / self.result.size();
        for ((len, source), stored) in lens[1..].iter_mut().zip(sources).zip(&self.sources) {
            *len = source.len() / stored.size();
        }
        let (target, isa) = (&Disjoint::new(target), workspace.isa());
        walk.for_each_block(lens, workspace, |block, workspace| {
            let scratch = workspace.scratch(self.terms.len() * PIECE);
            isa.dispatch(Evaluation { formula: self, block, target, sources, scratch });
        });
    }
}

/// A walk over the target and the sources of a formula.
pub type FormulaWalk = Walk<{ Formula::MAX_SOURCES + 1 }>;

type FormulaBlock = Block<{ Formula::MAX_SOURCES + 1 }>;

struct Evaluation<'a> {
    formula: &'a Formula,
    block: FormulaBlock,
    target: &'a Disjoint<u8>,
    sources: &'a [&'a [u8]],
    scratch: &'a mut [f32],
}

impl Kernel for Evaluation<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(mut self) {
        let Block { rows, columns, .. } = self.block;
        let width = columns.size.min(PIECE);
        for row in (0..rows.size).step_by(PIECE / width) {
            for column in (0..columns.size).step_by(width) {
                self.piece::<V>(Block {
                    rows: Axis { size: (PIECE / width).min(rows.size - row), ..rows },
                    columns: Axis { size: width.min(columns.size - column), ..columns },
                    offsets: columns.advance(self.block.row(row), column),
                });
            }
        }
    }
}

impl Evaluation<'_> {
    #[inline(always)]
    fn piece<V: Vector>(&mut self, piece: FormulaBlock) {
        let (Formula { sources, terms, result }, len) = (self.formula, piece.rows.size * piece.columns.size);
        let mut values = [Values::Same(0.0); Formula::MAX_TERMS];
        for (index, (term, register)) in terms.iter().zip(self.scratch.chunks_exact_mut(PIECE)).enumerate() {
            values[index] = match *term {
                Term::Source(source) => {
                    read(&piece, source + 1, self.sources[source], sources[source], &mut register[..len])
                }
                Term::Number(number) => Values::Same(number),
                _ => {
                    let is_result = index + 1 == terms.len() && *result == Stored::Floats && piece.is_contiguous(0);
                    let register = match is_result {
                        // SAFETY: these are the piece's elements of the target, which no other thread touches.
                        true => cast_slice_mut(unsafe {
                            std::slice::from_raw_parts_mut(self.target.at(4 * piece.offsets[0]), 4 * len)
                        }),
                        false => &mut register[..len],
                    };
                    term.compute::<V>(&values[..index], register);
                    if is_result {
                        return;
                    }
                    Values::Each(register)
                }
            };
        }
        let (last, size, run) = (values[terms.len() - 1], result.size(), piece.run_len(0));
        for start in (0..len).step_by(run) {
            let at = piece.columns.advance(piece.row(start / piece.columns.size), start % piece.columns.size)[0];
            // SAFETY: the run is contiguous in the target, and no other thread touches it.
            let target = unsafe { std::slice::from_raw_parts_mut(self.target.at(at * size), run * size) };
            match (last, *result) {
                (Values::Each(values), Stored::Floats) => target.copy_from_slice(cast_slice(&values[start..][..run])),
                (Values::Each(values), Stored::Levels(quantization)) => {
                    quantization.write_levels(&values[start..], target)
                }
                (Values::Same(value), Stored::Floats) => cast_slice_mut(target).fill(value),
                (Values::Same(value), Stored::Levels(quantization)) => target.fill(quantization.level(value)),
            }
        }
    }
}

impl FormulaBlock {
    #[inline(always)]
    fn is_contiguous(&self, operand: usize) -> bool {
        self.run_len(operand) == self.rows.size * self.columns.size
    }

    /// How many elements of an operand follow one another in memory.
    #[inline(always)]
    fn run_len(&self, operand: usize) -> usize {
        match (self.rows.strides[operand], self.columns.strides[operand]) {
            (down, 1) if down == self.columns.size => self.rows.size * self.columns.size,
            (_, 1) => self.columns.size,
            _ => 1,
        }
    }
}

/// An operand's elements in a piece: where they lie, or in `register`.
#[inline(always)]
fn read<'a>(
    piece: &FormulaBlock,
    operand: usize,
    bytes: &'a [u8],
    stored: Stored,
    register: &'a mut [f32],
) -> Values<'a> {
    let (down, across, first) = (piece.rows.strides[operand], piece.columns.strides[operand], piece.offsets[operand]);
    let floats: &[f32] = if stored == Stored::Floats { cast_slice(bytes) } else { &[] };
    let get =
        |at: usize| if let Stored::Levels(quantization) = stored { quantization.value(bytes[at]) } else { floats[at] };
    if across == 0 && (down == 0 || piece.rows.size == 1) {
        return Values::Same(get(first));
    }
    let is_contiguous = piece.is_contiguous(operand);
    if is_contiguous && stored == Stored::Floats {
        return Values::Each(&floats[first..][..register.len()]);
    }
    let width = if is_contiguous { register.len() } else { piece.columns.size };
    // Rows that repeat are converted once.
    let distinct = if down == 0 { width } else { register.len() };
    for (row, values) in register[..distinct].chunks_exact_mut(width).enumerate() {
        let start = first + row * down;
        match (across, stored) {
            (0, _) => values.fill(get(start)),
            (1, Stored::Floats) => values.copy_from_slice(&floats[start..][..width]),
            (1, Stored::Levels(quantization)) => quantization.write_values(&bytes[start..], values),
            _ => values.iter_mut().enumerate().for_each(|(column, value)| *value = get(start + column * across)),
        }
    }
    let mut filled = distinct;
    while filled < register.len() {
        let count = filled.min(register.len() - filled);
        register.copy_within(..count, filled);
        filled += count;
    }
    Values::Each(register)
}
