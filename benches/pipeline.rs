//! The optimizer itself: decoding, each level, and encoding, on a transformer as an exporter writes it, and on
//! a model of many local functions. Each comes in two sizes, ten times apart, which shows how the cost grows.
//!
//! An element of throughput is one node of the original.

use criterion::{BatchSize, Criterion, Throughput};
use graphwright::ir::{DimSize, Model, TensorType};
use graphwright::passes::{Level, Options, optimize};
use graphwright::tensor::Tensor;
use graphwright::{onnx, text};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg32;

/// One encoder layer from `x@` to `x#`, with the shape arithmetic of a TorchScript export.
const LAYER: &str = "
    shape@ = Shape(x@)  batch@ = Gather(shape@, first)  length@ = Gather(shape@, second)
    split@ = Concat <axis = 0> (batch@, length@, heads)  joined@ = Concat <axis = 0> (batch@, length@, width)
    q0_@ = MatMul(x@, wq@)  q1_@ = Add(q0_@, bq@)  q2_@ = Reshape(q1_@, split@)  q@ = Transpose <perm = [0,2,1,3]> (q2_@)
    k0_@ = MatMul(x@, wk@)  k1_@ = Add(k0_@, bk@)  k2_@ = Reshape(k1_@, split@)  k@ = Transpose <perm = [0,2,3,1]> (k2_@)
    v0_@ = MatMul(x@, wv@)  v1_@ = Add(v0_@, bv@)  v2_@ = Reshape(v1_@, split@)  v@ = Transpose <perm = [0,2,1,3]> (v2_@)
    root@ = Constant <value_float = 4.0> ()  s0_@ = MatMul(q@, k@)  s1_@ = Div(s0_@, root@)  p@ = Softmax(s1_@)
    c0_@ = MatMul(p@, v@)  c1_@ = Transpose <perm = [0,2,1,3]> (c0_@)  c2_@ = Reshape(c1_@, joined@)
    o0_@ = MatMul(c2_@, wo@)  o1_@ = Add(o0_@, bo@)  o2_@ = Dropout(o1_@)  r@ = Add(o2_@, x@)
    mean@ = ReduceMean <axes = [-1]> (r@)  d@ = Sub(r@, mean@)  square@ = Mul(d@, d@)
    variance@ = ReduceMean <axes = [-1]> (square@)  padded@ = Add(variance@, epsilon)  deviation@ = Sqrt(padded@)
    n@ = Div(d@, deviation@)  scaled@ = Mul(n@, gain@)  x# = Add(scaled@, shift@)";

const WEIGHTS: &str = "float[64,64] wq@, float[64,64] wk@, float[64,64] wv@, float[64,64] wo@,
    float[64] bq@, float[64] bk@, float[64] bv@, float[64] bo@, float[64] gain@, float[64] shift@,";

fn encoder(layers: usize) -> graphwright::Result<Model> {
    let repeat = |part: &str| -> String {
        (0..layers).map(|layer| part.replace('@', &layer.to_string()).replace('#', &(layer + 1).to_string())).collect()
    };
    let source = format!(
        r#"<ir_version: 8, opset_import: ["" : 17]>
        encoder (float[batch,length,64] x0) => (float[batch,length,64] x{layers})
        <{} int64[1] first = {{0}}, int64[1] second = {{1}}, int64[2] heads = {{4, 16}}, int64[1] width = {{64}},
         float epsilon = {{1e-5}}> {{ {} }}"#,
        repeat(WEIGHTS),
        repeat(LAYER),
    );
    let mut generator = Pcg32::seed_from_u64(0);
    text::parse_with(&source, |_, declared: &TensorType| {
        let size = |size: &DimSize| if let DimSize::Value(size) = size { usize::try_from(*size).ok() } else { None };
        let shape: Vec<usize> = declared.shape.as_ref()?.iter().map(|dim| size(&dim.size)).collect::<Option<_>>()?;
        let values = (0..shape.iter().product()).map(|_| generator.random_range(-1f32..1.0));
        Tensor::new(&shape, values.collect()).ok()
    })
}

/// A chain of calls, each of a function of its own, as an exporter writes one for each module.
fn modules(count: usize) -> graphwright::Result<Model> {
    let imports = r#"opset_import: ["" : 17, "local" : 1]"#;
    let calls: String = (0..count).map(|index| format!("x{} = local.F{index}(x{index}) ", index + 1)).collect();
    let function =
        |index| format!(r#"<domain: "local", {imports}> F{index} (a) => (c) {{ b = Sin(a)  c = Add(a, b) }}"#);
    let functions: String = (0..count).map(function).collect();
    text::parse(&format!("<ir_version: 8, {imports}> g (float[n] x0) => (float[n] x{count}) {{ {calls} }} {functions}"))
}

fn main() -> graphwright::Result<()> {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let encoders = [12, 120].map(|count| (format!("{count} layers"), encoder(count)));
    let modular = [1000, 10_000].map(|count| (format!("{count} functions"), modules(count)));
    for (name, model) in encoders.into_iter().chain(modular) {
        let model = model?;
        let encoded = bytes::Bytes::from(onnx::encode(&model)?);
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(model.all_nodes().len() as u64));
        group.bench_function("decode", |bencher| bencher.iter(|| onnx::decode(encoded.clone()).expect("we wrote it")));
        for level in [Level::Basic, Level::Extended, Level::All] {
            let run = |model: &mut Model| optimize(model, &Options::at(level)).expect("the model is valid");
            group.bench_function(level.name(), |bencher| {
                bencher.iter_batched_ref(|| model.clone(), run, BatchSize::LargeInput)
            });
        }
        group.bench_function("encode", |bencher| bencher.iter(|| onnx::encode(&model).expect("it was encoded before")));
    }
    criterion.final_summary();
    Ok(())
}
