//! Optimizes a model from Rust, checks the result, and runs it on an ndarray array.
//!
//! Run it with `cargo run --example optimize`.

use graphwright::check::{self, Census, Tensors, VerifyOptions};
use graphwright::passes::{self, Level};
use graphwright::tensor::Tensor;
use graphwright::{exec, text};

fn main() -> graphwright::Result<()> {
    // `graphwright::load` reads a model from a file.
    let original = text::parse(include_str!("six_nodes.onnxtxt"))?;

    let mut model = original.clone();
    let record = passes::optimize(&mut model, &passes::Options::at(Level::Extended))?;
    for rewrite in &record.rewrites {
        let removed: Vec<_> = rewrite.removed.iter().map(|&node| model.describe(node)).collect();
        println!("{} replaced {}", rewrite.pass, removed.join(", "));
    }
    println!("{} nodes became {}", Census::of(&original).nodes, Census::of(&model).nodes);

    let verification = check::verify(&original, &model, &VerifyOptions::default())?;
    println!("On {}: {}", verification.engine, verification.summary());

    let x = ndarray::array![[1.0f32, 2.0, 3.0, 4.0]];
    let plan = exec::Plan::new(&model, &exec::Options::default())?;
    let outputs = plan.run(&Tensors::from([("x".to_owned(), Tensor::from_array(&x))]))?;
    println!("y = {}", outputs["y"].to_array::<f32>()?);
    Ok(())
}
