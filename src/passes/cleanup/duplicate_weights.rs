//! ```text
//! Gather(a, i)  MatMul(x, b), with a equal to b                =>   both read a
//! Gather(a, i)  MatMul(x, b), with b the transpose of a        =>   Gather(a, i)  MatMul(x, Transpose(a))
//! ```
//!
//! Exporters store a tied embedding twice, once transposed for the output layer. One more node halves that. It
//! suits only a target that folds the Transpose when it loads the model, so that no run pays for it.
//!
//! Weights are compared bit for bit, and only after a few sampled elements agree, so most are never read.

use rustc_hash::FxHashMap;

use super::duplicate_constants::can_stand_in;
use crate::files::release;
use crate::ir::ValueId;
use crate::rewrite::{Answer, Miss, OrMiss, Pass, Rule, Value, WEIGHT_BYTES, matching};
use crate::target::Pitfall;
use crate::tensor::{DType, Shape, Tensor};

pub const PASS: Pass = Pass::exact(
    "duplicate-weights",
    "Stores equal weights once, transposed twins included",
    &[Rule::on_constants(|| {
        let mut seen = FxHashMap::default();
        Box::new(move |weight| share(weight, &mut seen))
    })],
);

/// Below this size, a second copy costs less than another node.
const TRANSPOSED_BYTES: usize = 64 << 10;

/// Weights with one fingerprint are compared in pairs, so their number must be bounded.
const MAX_LOOKALIKES: usize = 64;

/// What a weight has in common with its twins: type, sorted shape, and the start of its data or diagonal.
type Fingerprint = (DType, Shape, Vec<u8>);

fn share(weight: Value, seen: &mut FxHashMap<Fingerprint, Vec<ValueId>>) -> Answer {
    let tensor = weight.fact().constant().or_miss()?;
    matching!(tensor.byte_len() as u64 >= WEIGHT_BYTES && weight.is_used() && !weight.is_output());
    let lookalikes = seen.entry(fingerprint(tensor)).or_default();
    let mut refusal = Miss::NoMatch;
    for other in lookalikes.iter().take(MAX_LOOKALIKES).map(|&id| weight.value(id)) {
        let Some(twin) = other.fact().constant().filter(|_| other != weight && can_stand_in(other, weight)) else {
            continue;
        };
        if is_equal(tensor, twin) {
            return weight.patch().finish(other);
        }
        // Only a matrix product is sure to have its Transpose folded or absorbed.
        let is_factor = weight.readers().all(|reader| reader.is("MatMul") || reader.is("Gemm"));
        if tensor.byte_len() < TRANSPOSED_BYTES || !is_factor || !is_transpose(tensor, twin, 1) {
            continue;
        }
        // One row is reason enough to say why the two stay, and reading them whole takes long.
        if let Err(miss) = weight.settings().avoid(Pitfall::TransposedWeight) {
            refusal = miss;
        } else if is_transpose(tensor, twin, usize::MAX) {
            let mut patch = weight.patch();
            let transposed = patch.transpose(other.id, &[1, 0]);
            return patch.finish(transposed);
        }
    }
    lookalikes.push(weight.id);
    Err(refusal)
}

fn fingerprint(tensor: &Tensor) -> Fingerprint {
    const SAMPLES: usize = 4;
    let sample = match (tensor.shape(), tensor.dtype().size()) {
        (&[rows, columns], Some(size)) => {
            let diagonal = (0..rows.min(columns).min(SAMPLES)).map(|i| (i * columns + i) * size);
            diagonal.flat_map(|start| &tensor.bytes()[start..start + size]).copied().collect()
        }
        _ => tensor.bytes().iter().take(64).copied().collect(),
    };
    let mut shape = Shape::from_slice(tensor.shape());
    shape.sort_unstable();
    (tensor.dtype(), shape, sample)
}

/// Compares piece by piece, so that weights beyond the size of memory do not stay in it.
fn is_equal(a: &Tensor, b: &Tensor) -> bool {
    const PIECE: usize = 16 << 20;
    if a.byte_len() <= PIECE || a.strings().is_some() {
        return a == b;
    }
    let same_layout = (a.dtype(), a.shape(), a.byte_len()) == (b.dtype(), b.shape(), b.byte_len());
    same_layout
        && a.bytes().chunks(PIECE).zip(b.bytes().chunks(PIECE)).all(|(a, b)| {
            let same = a == b;
            [a, b].into_iter().for_each(release);
            same
        })
}

/// Compares at most so many rows of `a` with the columns of `b`.
fn is_transpose(a: &Tensor, b: &Tensor, most_rows: usize) -> bool {
    match (a.shape(), a.dtype().size()) {
        (&[rows, columns], Some(size)) if b.shape() == [columns, rows] => match size {
            1 => mirrors::<1>(a.bytes(), b.bytes(), [rows, columns], most_rows),
            2 => mirrors::<2>(a.bytes(), b.bytes(), [rows, columns], most_rows),
            4 => mirrors::<4>(a.bytes(), b.bytes(), [rows, columns], most_rows),
            8 => mirrors::<8>(a.bytes(), b.bytes(), [rows, columns], most_rows),
            _ => false,
        },
        _ => false,
    }
}

/// Compares tile by tile, so that the strided side stays in the cache.
fn mirrors<const SIZE: usize>(a: &[u8], b: &[u8], [rows, columns]: [usize; 2], most_rows: usize) -> bool {
    const TILE: usize = 64;
    let (a, b) = (a.as_chunks::<SIZE>().0, b.as_chunks::<SIZE>().0);
    let tiles = |length: usize| (0..length).step_by(TILE).map(move |start| start..length.min(start + TILE));
    tiles(rows.min(most_rows)).all(|tile_rows| {
        tiles(columns).all(|tile_columns| {
            tile_rows
                .clone()
                .all(|row| tile_columns.clone().all(|column| a[row * columns + column] == b[column * rows + row]))
        })
    })
}
