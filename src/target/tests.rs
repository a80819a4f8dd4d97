use super::*;
use crate::ir::Model;

fn model(opset: i64, graph: &str) -> Model {
    let header = format!(r#"<ir_version: 8, opset_import: ["" : {opset}, "com.microsoft" : 1, "mine" : 1]>"#);
    crate::text::parse(&format!("{header} g {graph}")).unwrap()
}

/// What becomes of the only node that the target lacks, and the end of the reason.
fn gap(target: Target, opset: i64, graph: &str) -> Option<(Consequence, String)> {
    let mut gaps = portability_to(&model(opset, graph), target).gaps;
    assert!(gaps.len() <= 1, "{gaps:?}");
    gaps.pop().map(|gap| (gap.consequence, gap.reason.replace(target.runtime(), "it")))
}

fn fails(reason: &str) -> Option<(Consequence, String)> {
    Some((Consequence::Fails, reason.into()))
}

fn falls_back(reason: &str) -> Option<(Consequence, String)> {
    Some((Consequence::FallsBack, reason.into()))
}

fn unary(op: &str, dtype: &str) -> String {
    format!("({dtype}[2,3] x) => ({dtype}[2,3] y) {{ y = {op}(x) }}")
}

#[test]
fn every_name_is_read_back() {
    for &target in Target::ALL {
        assert_eq!(target.to_string().to_uppercase().parse::<Target>().unwrap(), target);
    }
    assert!("cuda".parse::<Target>().unwrap_err().to_string().contains("ort-cuda"));
}

#[test]
fn a_kernel_has_types_and_opsets() {
    assert_eq!(gap(Target::OrtCpu, 17, &unary("Acos", "float")), None);
    assert_eq!(gap(Target::OrtCpu, 17, &unary("Acos", "double")), fails("it has no Acos for double"));
    assert_eq!(gap(Target::OrtCpu, 24, &unary("Swish", "float")), None);
    assert_eq!(gap(Target::OrtCpu, 25, &unary("Swish", "float")), fails("it has no Swish in opset 25"));
}

#[test]
fn float16_runs_on_the_cpu_wherever_float_does() {
    assert_eq!(gap(Target::OrtCpu, 17, &unary("Acos", "float16")), None);
}

#[test]
fn a_type_that_the_table_does_not_judge_passes() {
    assert_eq!(gap(Target::TensorRt, 17, &unary("Acos", "double")), None);
    assert_eq!(gap(Target::TensorRt, 17, &unary("Erf", "int32")), fails("it has no Erf for int32"));
}

#[test]
fn a_provider_falls_back_to_the_cpu_if_that_has_the_node() {
    assert_eq!(gap(Target::CoreMl, 17, &unary("Acos", "float")), falls_back("it has no Acos"));
    assert_eq!(gap(Target::CoreMl, 17, &unary("Acos", "double")), fails("it has no Acos"));
    assert_eq!(gap(Target::CoreMl, 17, &unary("HardSwish", "float")), None);
}

#[test]
fn a_limit_falls_back_and_a_hard_limit_fails() {
    let conv = r#"(float[1,1,3,3] x, float[1,1,1,1] w) => (float[1,1,3,3] y)
        { y = com.microsoft.FusedConv <activation = "Softplus"> (x, w) }"#;
    let reason = "it has no com.microsoft.FusedConv with activation = Softplus";
    assert_eq!(gap(Target::CoreMl, 17, conv), falls_back(reason));
    assert_eq!(gap(Target::OrtCuda, 17, conv), fails(reason));
}

#[test]
fn limits_cover_ranks_constants_inputs_and_outputs() {
    for (graph, how) in [
        (
            "(float[1,1,1,1,1] x, float[1,1,1,1,3] g) => (y) { y = GridSample(x, g) }",
            "GridSample whose input 0 has rank 5",
        ),
        ("(float[2] x, int64 axis) => (y) { y = CumSum(x, axis) }", "CumSum whose input 1 is not a constant"),
        ("(float[1,1,2,2] x) => (y) { y = Attention(x, x, x, , x, x) }", "Attention with an input 4"),
        ("(float[1,1,2,2] x) => (y) { y, at = MaxPool <kernel_shape = [1, 1]> (x) }", "MaxPool with an output 1"),
    ] {
        assert_eq!(gap(Target::TensorRt, 23, graph), fails(&format!("it has no {how}")));
    }
}

#[test]
fn subgraphs_and_functions_are_looked_into() {
    let branches = "(float[2,2] x, bool c) => (y) {
        y = If <then_branch = t () => (a) { a = Det(x) }, else_branch = e () => (b) { b = Det(x) }> (c) }";
    assert_eq!(portability_to(&model(17, branches), Target::TensorRt).gaps[0].nodes, ["a", "b"]);
    let call = r#"(float[2,2] x) => (y) { y = mine.F(x) } <domain: "mine", opset_import: ["" : 17]> F (a) => (b) { b = Det(a) }"#;
    assert_eq!(gap(Target::TensorRt, 17, call), fails("it has no Det"));
}

#[test]
fn the_native_engine_has_what_the_operator_table_evaluates() {
    assert_eq!(gap(Target::Native, 17, &unary("com.microsoft.Gelu", "float")), None);
    assert_eq!(gap(Target::Native, 17, &unary("RandomNormalLike", "float")), None);
    assert_eq!(gap(Target::Native, 17, &unary("mine.Unknown", "float")), fails("it has no mine.Unknown"));
}

#[test]
fn a_file_that_does_not_load_is_refused_with_the_nearest_that_does() {
    let refusal = |target: Target, model: &Model| target.check_loads(model).unwrap_err().to_string();
    let relu = |opset| model(opset, &unary("Relu", "float"));
    assert!(refusal(Target::TensorRt, &relu(25)).contains("up to 24, and the model has 25; `optimize --opset 24`"));
    assert!(refusal(Target::TensorRt, &relu(8)).contains("from 9, and the model has 8; `optimize --opset 9`"));
    let mut future = relu(17);
    future.header.ir_version = 99;
    assert!(refusal(Target::OrtCpu, &future).contains("IR versions up to"));
    assert!(Target::Any.check_loads(&future).is_ok() && Target::TensorRt.check_loads(&relu(24)).is_ok());
}
