//! The engines agree with each other, so each can be trusted as a judge.

use graphwright::check::{self, Census, Engine, InputOptions, SessionOptions, Tensors};
use graphwright::ir::Model;
use graphwright::passes::Level;

use crate::support::{ORACLES, in_repository, model, require};

fn answers(engine: Engine, model: &Model) -> Tensors {
    let inputs = check::generate_inputs(model, &InputOptions::default()).unwrap();
    engine.load(model, &SessionOptions::default()).unwrap().run(&inputs).unwrap()
}

#[test]
fn tract_runs_the_fused_operators_as_onnx_runtime_does() {
    require(&ORACLES);
    let gemm = "(float[3,4] a, float[5,4] b, float[5] c) => (float[3,5] y) { y = com.microsoft.FusedGemm";
    let conv = "(float[1,2,5,5] x, float[3,2,3,3] w, float[3] b, float[1,3,3,3] z) => (float[1,3,3,3] y) {
        y = com.microsoft.FusedConv";
    let matmul = "=> (float[2,3,5] y) { y = com.microsoft.FusedMatMul";
    for graph in [
        format!(r#"{gemm} <transB = 1, alpha = 0.5, activation = "Relu"> (a, b, c) }}"#),
        format!(r#"{gemm} <transB = 1, activation = "LeakyRelu", activation_alpha = 0.3> (a, b) }}"#),
        format!(r#"{conv} <activation = "Clip", activation_params = [-1.0, 2.0]> (x, w, b, z) }}"#),
        format!(r#"{conv} <activation = "HardSigmoid", activation_params = [0.1, 0.4]> (x, w) }}"#),
        format!("(float[2,4,3] a, float[5,4] b) {matmul} <transA = 1, transB = 1, alpha = 0.25> (a, b) }}"),
        format!("(float[3,2,4] a, float[5,2,4] b) {matmul} <transBatchA = 1, transBatchB = 1, transB = 1> (a, b) }}"),
    ] {
        let model = model(&format!("g {graph}"));
        let [want, got] = ORACLES.map(|engine| answers(engine, &model)["y"].to_array::<f32>().unwrap());
        assert_eq!(want.shape(), got.shape(), "{graph}");
        assert!((want - got).iter().all(|error| error.abs() < 1e-5), "{graph}");
    }
}

#[test]
fn tensors_of_each_type_survive_the_trip() {
    require(&ORACLES);
    for dtype in ["float", "double", "float16", "int8", "uint8", "int32", "int64", "bool"] {
        let model = model(&format!("g ({dtype}[2,3] x) => ({dtype}[2,3] y) {{ y = Identity(x) }}"));
        let inputs = check::generate_inputs(&model, &InputOptions::default()).unwrap();
        for engine in Engine::ALL {
            assert_eq!(answers(engine, &model)["y"], inputs["x"], "{engine}");
        }
    }
}

#[test]
fn onnx_runtimes_strings_sequences_and_maps_become_tensors() {
    require(&[Engine::Ort]);
    let model = model(
        r#"g (float[1,2] x, string[2] s) => (seq(map(string, float)) scores, string[2] t) {
            scores = ai.onnx.ml.ZipMap <classlabels_strings = ["cat", "dog"]> (x)  t = Identity(s) }"#,
    );
    let (inputs, outputs) =
        (check::generate_inputs(&model, &InputOptions::default()).unwrap(), answers(Engine::Ort, &model));
    assert_eq!(outputs["t"], inputs["s"]);
    assert_eq!(outputs["scores.keys"].strings().unwrap(), ["cat", "dog"]);
    assert_eq!(outputs["scores"].bytes(), inputs["x"].bytes());
}

#[test]
fn onnx_runtimes_dump_follows_the_level() {
    require(&[Engine::Ort]);
    let model = graphwright::load(in_repository("examples/six_nodes.onnxtxt")).unwrap();
    assert_eq!(Level::ALL.map(|level| Census::of(&check::ort_dump(&model, level).unwrap()).nodes), [6, 3, 2, 2]);
}
