//! What is judged: a model with its inputs, and the seed that it comes from.

use graphwright::check::Tensors;
use graphwright::ir::Model;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use crate::generate::generate;
use crate::mutate::Corpus;

/// ONNX Runtime refuses about half of the mutants, so they make up about a quarter of the accepted graphs.
const MUTANT_SHARE: f64 = 0.375;

/// A model, and the inputs to run it on.
#[derive(Clone)]
pub struct Sample {
    pub model: Model,
    pub feeds: Vec<Tensors>,
}

impl Sample {
    /// The sample that a seed stands for; `None` if no inputs can be made for it.
    pub fn of_seed(seed: u64, corpus: &Corpus) -> Option<Sample> {
        if is_mutant(seed) {
            return corpus.mutant(seed);
        }
        let case = generate(seed);
        Some(Sample { model: case.model, feeds: case.feeds.into() })
    }
}

/// Whether a seed stands for a mutated golden case, and not for a generated graph.
pub fn is_mutant(seed: u64) -> bool {
    Pcg64::seed_from_u64(!seed).random_bool(MUTANT_SHARE)
}
