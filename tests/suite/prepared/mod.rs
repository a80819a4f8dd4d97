//! The operators that only the native engine computes, against ONNX Runtime: sequences, `ai.onnx.ml` and Bernoulli.

mod ml;
mod sequences;

use graphwright::Result;
use graphwright::check::{self, Census, Engine, InputOptions, SessionOptions, Tensors};
use graphwright::ir::Model;
use graphwright::passes::{self, Options};
use graphwright::tensor::{DType, Tensor};

use crate::support::{model, require};

fn run(engine: Engine, model: &Model, inputs: &Tensors) -> Result<Tensors> {
    let mut options = SessionOptions::default();
    options.threads = Some(1);
    engine.load(model, &options)?.run(inputs)
}

/// Compares the two engines on inputs of two sizes, with one session each.
#[track_caller]
fn assert_agrees(model: &Model) {
    require(&[Engine::Ort]);
    let [mut theirs, mut ours] =
        [Engine::Ort, Engine::Native].map(|engine| engine.load(model, &SessionOptions::default()).unwrap());
    for trial in 0..2 {
        let inputs = check::generate_trial_inputs(model, &InputOptions::default(), trial).unwrap();
        assert_same(&ours.run(&inputs).unwrap(), &theirs.run(&inputs).unwrap(), model);
    }
}

#[track_caller]
fn assert_same(ours: &Tensors, theirs: &Tensors, model: &Model) {
    let agree = |(a, b): (&Tensor, &Tensor)| match (a.to_f64s(), b.to_f64s()) {
        (Ok(x), Ok(y)) if a.dtype().is_float() && (a.dtype(), a.shape()) == (b.dtype(), b.shape()) => {
            x.into_iter().zip(y).all(|(x, y)| (x - y).abs() <= 1e-4 * y.abs().max(1.0) || (x.is_nan() && y.is_nan()))
        }
        _ => a == b,
    };
    let is_same = ours.keys().eq(theirs.keys()) && ours.values().zip(theirs.values()).all(agree);
    assert!(is_same, "{}\ngives {ours:?}\nnot {theirs:?}", graphwright::text::print(model));
}

#[test]
fn bernoulli_draws_at_each_probability_and_repeats_with_a_seed() {
    let model = model("g (float[4,N] p) => (bool[4,N] y) { y = Bernoulli <dtype = 9, seed = 7.0> (p) }");
    let chances = Tensor::new(&[4, 2000], [0f32, 0.1, 0.7, 1.0].map(|chance| vec![chance; 2000]).concat()).unwrap();
    let inputs = Tensors::from([("p".to_owned(), chances)]);
    let mut session = Engine::Native.load(&model, &SessionOptions::default()).unwrap();
    let drawn = session.run(&inputs).unwrap();
    let shares: Vec<f64> =
        drawn["y"].to_f64s().unwrap().chunks(2000).map(|row| row.iter().sum::<f64>() / 2000.0).collect();
    assert_eq!((drawn["y"].dtype(), shares[0], shares[3]), (DType::Bool, 0.0, 1.0));
    assert!((shares[1] - 0.1).abs() < 0.03 && (shares[2] - 0.7).abs() < 0.04, "{shares:?}");
    assert_eq!(run(Engine::Native, &model, &inputs).unwrap(), drawn);
    assert_ne!(session.run(&inputs).unwrap(), drawn);
}

#[test]
fn no_pass_computes_them_ahead_of_time() {
    let mut model = model(
        "g () => (seq(float[2]) items, float[2] scaled, float[2] drawn)
        <float[2] c = {0.5, 0.25}, int64 trips = {2}, bool go = {1}> {
            scaled = ai.onnx.ml.Scaler <offset = [1.0], scale = [2.0]> (c)
            drawn = Bernoulli(c)
            none = SequenceEmpty()
            items = Loop(trips, go, none) <body = b (int64 i, bool on, seq(float[2]) old) => (bool again, seq(float[2]) new) {
                again = Identity(on)  new = SequenceInsert(old, c)
            }>
        }",
    );
    let mut options = Options::default();
    options.prove = true;
    passes::optimize(&mut model, &options).unwrap();
    let left = Census::of(&model).operators;
    for name in ["ai.onnx.ml.Scaler", "Bernoulli", "SequenceEmpty", "SequenceInsert"] {
        assert!(left.contains_key(name), "{left:?}");
    }
}
