//! What each fusion buys on one thread: a pattern run node by node, fused, and by ONNX Runtime at its best.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use criterion::Criterion;
use graphwright::check::{Engine, InputOptions, Session, SessionOptions, generate_inputs};
use graphwright::exec::{self, Plan};
use graphwright::ir::Model;
use graphwright::passes::{Level, Options, optimize};

/// A name and a graph. Every input but `x` becomes a weight.
const PATTERNS: [(&str, &str); 6] = [
    (
        "layer-norm",
        "(float[4,128,768] x, float[768] gain, float[768] shift) => (float[4,128,768] y) <float epsilon = {1e-5}> {
            mean = ReduceMean <axes = [-1]> (x)  d = Sub(x, mean)  square = Mul(d, d)
            variance = ReduceMean <axes = [-1]> (square)  padded = Add(variance, epsilon)  deviation = Sqrt(padded)
            n = Div(d, deviation)  scaled = Mul(n, gain)  y = Add(scaled, shift) }",
    ),
    (
        "softmax",
        "(float[12,128,128] x) => (float[12,128,128] y) <int64[1] last = {-1}> {
            top = ReduceMax <axes = [-1]> (x)  d = Sub(x, top)  e = Exp(d)  sum = ReduceSum(e, last)  y = Div(e, sum) }",
    ),
    (
        "bias-gelu",
        "(float[4,128,3072] x, float[3072] b) => (float[4,128,3072] y)
        <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
            u = Add(x, b)  d = Div(u, root)  e = Erf(d)  p = Add(e, one)  m = Mul(u, p)  y = Mul(m, half) }",
    ),
    ("silu", "(float[8,192,32,32] x) => (float[8,192,32,32] y) { s = Sigmoid(x)  y = Mul(x, s) }"),
    (
        "matmul-bias-residual",
        "(float[4,128,256] x, float[256,256] w, float[256] b) => (float[4,128,256] y) {
            p = MatMul(x, w)  u = Add(p, b)  y = Add(u, x) }",
    ),
    (
        "attention",
        "(float[2,512,384] x, float[2,512,384] keys, float[2,512,384] values) => (float[2,512,384] y)
        <int64[4] heads = {0, 0, 6, 64}, int64[3] joined = {0, 0, 384}, float root = {8}> {
            k0 = Add(x, keys)  v0 = Add(x, values)
            q1 = Reshape(x, heads)  q = Transpose <perm = [0,2,1,3]> (q1)
            k1 = Reshape(k0, heads)  k = Transpose <perm = [0,2,3,1]> (k1)
            v1 = Reshape(v0, heads)  v = Transpose <perm = [0,2,1,3]> (v1)
            s0 = MatMul(q, k)  s = Div(s0, root)  p = Softmax(s)
            c0 = MatMul(p, v)  c = Transpose <perm = [0,2,1,3]> (c0)  y = Reshape(c, joined) }",
    ),
];

fn contenders(model: &Model) -> graphwright::Result<Vec<(&'static str, Box<dyn Session>)>> {
    let one_thread = exec::Options::default().with_threads(1);
    let mut fused = model.clone();
    optimize(&mut fused, &Options::at(Level::Extended))?;
    let mut best = SessionOptions::default();
    (best.threads, best.engine_level) = (Some(1), Level::All);
    Ok(vec![
        ("unfused", Box::new(Plan::new(model, &one_thread.clone().with_fuse(false))?)),
        ("fused", Box::new(Plan::new(&fused, &one_thread)?)),
        ("onnxruntime", Engine::Ort.load(model, &best)?),
        #[cfg(feature = "tract")]
        ("tract", Engine::Tract.load(model, &best)?),
    ])
}

fn main() -> graphwright::Result<()> {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .sample_size(10)
        .configure_from_args();
    for (name, graph) in PATTERNS {
        let mut model = graphwright::text::parse(&format!(r#"<ir_version: 8, opset_import: ["" : 17]> g {graph}"#))?;
        let mut inputs = generate_inputs(&model, &InputOptions::default())?;
        let weights: Vec<_> = model.required_inputs().skip(1).map(|input| input.value()).collect();
        for (weight, tensor) in weights.into_iter().zip(inputs.split_off(1).into_values()) {
            model.set_initializer(weight, tensor);
        }
        model.freeze_defaults();

        let expected = Engine::Ort.load(&model, &SessionOptions::default())?.run(&inputs)?["y"].to_f64s()?;
        let mut group = criterion.benchmark_group(name);
        group.sampling_mode(criterion::SamplingMode::Flat);
        for (contender, mut session) in contenders(&model)? {
            let answers = session.run(&inputs)?["y"].to_f64s()?;
            assert!(
                answers.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-3),
                "{contender} computes something else"
            );
            group.bench_function(contender, |bencher| {
                bencher.iter_custom(|runs| {
                    let (runs, start) = (NonZeroUsize::new(runs as usize).unwrap_or(NonZeroUsize::MIN), Instant::now());
                    session.repeat(&inputs, runs).expect("it ran before");
                    start.elapsed()
                });
            });
        }
    }
    criterion.final_summary();
    Ok(())
}
