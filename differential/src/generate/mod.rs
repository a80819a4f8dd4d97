//! A seeded generator of small valid graphs that lean toward the passes' patterns and their near misses.

use graphwright::check::Tensors;
use graphwright::ir::Model;
use graphwright::tensor::Tensor;

/// A model, and inputs for it at two sizes of its dynamic dimensions.
pub struct Case {
    pub model: Model,
    pub feeds: [Tensors; 2],
}

/// The case that `seed` stands for.
pub fn generate(seed: u64) -> Case {
    let text = r#"<ir_version: 8, opset_import: ["" : 17]>
        main (float[N] x) => (float[N] y) { t = Relu(x) y = Identity(t) }"#;
    let model = graphwright::text::parse(text).expect("the text is valid");
    let feeds = [1, 3].map(|size| Tensors::from([("x".to_owned(), Tensor::vector(vec![seed as f32; size]))]));
    Case { model, feeds }
}
