//! A seeded generator of small valid graphs that lean toward the passes' patterns and their near misses.
//!
//! A graph grows by [`motifs`]. Each takes its operands from the values that earlier ones left, so patterns follow
//! and overlap each other, and their intermediates get second readers. A motif that does not fit the graph's opset,
//! types or shapes is taken back, and another is tried.
//!
//! The generator tracks shapes itself, since graphwright's inference is under test. The graph is written as ONNX
//! text, and parsed at the end.

mod chance;
mod constants;
mod graph;
mod motifs;
mod node;
mod size;
mod sources;
mod spell;
mod text;

use graphwright::check::Tensors;
use graphwright::ir::Model;

use graph::Graph;

/// A model, and inputs for it at two sizes of its dynamic dimensions.
pub struct Case {
    pub model: Model,
    pub feeds: [Tensors; 2],
}

/// The case that `seed` stands for.
///
/// # Panics
///
/// If the generator writes text that does not parse.
pub fn generate(seed: u64) -> Case {
    let graph = Graph::new(seed);
    let wanted = graph.pick(&[3, 6, 10, 16, 24]);
    while graph.node_count() < wanted {
        motifs::grow(&graph);
    }
    let (text, feeds) = graph.finish();
    let model = graphwright::text::parse(&text).unwrap_or_else(|error| panic!("seed {seed}: {error}\n{text}"));
    Case { model, feeds }
}

#[cfg(test)]
mod tests {
    use graphwright::text::print;

    use super::generate;

    #[test]
    fn a_seed_stands_for_one_case() {
        for seed in 0..200 {
            let (first, second) = (generate(seed), generate(seed));
            assert_eq!(print(&first.model), print(&second.model));
            assert_eq!(first.feeds, second.feeds);
            assert_ne!(print(&first.model), print(&generate(seed + 1).model));
        }
    }
}
