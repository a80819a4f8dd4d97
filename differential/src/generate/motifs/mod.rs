//! The patterns that graphs are made of, one file for each family of passes or of edge cases.
//!
//! A motif writes what a rule looks for, and now and then breaks one of the rule's conditions.

mod algebra;
mod alternatives;
mod attention;
mod control;
mod convolution;
mod fused;
mod indexing;
mod last_bits;
mod linear;
mod movement;
mod narrowing;
mod odd_sizes;
mod operators;
mod quantized;
mod recognize;
mod savings;
mod scopes;
mod shapes;
mod tiles;
mod transposes;

/// What every motif uses.
mod prelude {
    pub(super) use graphwright::tensor::DType::{self, Bool, F16, F32, F64, I8, I32, I64, U8};

    pub(super) use super::Motif;
    pub(super) use crate::generate::graph::{Graph, Value};
    pub(super) use crate::generate::size::{Size, count, of_lengths, sizes};
}

use super::graph::{Graph, Value};

/// Adds nodes and gives their main result, or `None` if the pattern does not fit.
type Motif = fn(&Graph) -> Option<Value>;

/// Each family, with its share of the choices.
const FAMILIES: &[(&[Motif], usize)] = &[
    (algebra::MOTIFS, 4),
    (alternatives::MOTIFS, 2),
    (attention::MOTIFS, 2),
    (control::MOTIFS, 2),
    (convolution::MOTIFS, 3),
    (fused::MOTIFS, 1),
    (indexing::MOTIFS, 2),
    (last_bits::MOTIFS, 2),
    (linear::MOTIFS, 4),
    (movement::MOTIFS, 3),
    (narrowing::MOTIFS, 1),
    (odd_sizes::MOTIFS, 2),
    (operators::MOTIFS, 4),
    (quantized::MOTIFS, 1),
    (recognize::MOTIFS, 3),
    (savings::MOTIFS, 3),
    (scopes::MOTIFS, 1),
    (shapes::MOTIFS, 3),
    (tiles::MOTIFS, 2),
    (transposes::MOTIFS, 3),
];

/// Adds one motif to the scope that is being written.
pub fn grow(g: &Graph) -> Value {
    /// A motif with many conditions would be rare if each failure drew another.
    const TRIES: usize = 4;
    let families: Vec<&[Motif]> = FAMILIES.iter().flat_map(|&(family, share)| vec![family; share]).collect();
    loop {
        let motif = g.pick(g.pick(&families));
        if let Some(result) = (0..TRIES).find_map(|_| g.attempt(|| motif(g))) {
            return result;
        }
    }
}
