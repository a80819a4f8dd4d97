use std::collections::BTreeSet;
use std::path::Path;

use super::adapters::{self, Direction};
use super::history::{HISTORY, Kind};
use super::*;
use crate::ir::Operator;
use crate::tensor::Tensor;

fn model(opset: i64, graph: &str) -> Model {
    crate::text::parse(&format!("<ir_version: 10, opset_import: [\"\" : {opset}]> {graph}")).unwrap()
}

fn refusal(opset: i64, target: i64, graph: &str) -> String {
    let mut model = model(opset, graph);
    let before = crate::text::print(&model);
    let error = to_opset(&mut model, target).unwrap_err();
    assert_eq!(crate::text::print(&model), before);
    error.to_string()
}

#[test]
fn the_history_agrees_with_the_table_and_the_adapters() {
    let mut unadapted = Vec::new();
    for (&name, versions) in HISTORY.iter() {
        let first = crate::ops::first_opset(&Operator::new(name)).map(|first| first.max(OLDEST_OPSET));
        assert_eq!(first, Some(versions[0].opset.max(OLDEST_OPSET)), "{name}");
        for version in versions {
            match (version.kind, adapters::find(name, version.opset)) {
                (Kind::Adapted, None) => unadapted.push((name, version.opset)),
                (Kind::Same, Some(_)) => panic!("the adapter of {name} {} is never asked", version.opset),
                _ => {}
            }
        }
    }
    assert_eq!(unadapted, [("Scan", 9)]);
}

/// ONNX Runtime does not load opset 29, so the adapters of that opset have tests below instead.
#[test]
fn every_adapter_has_a_golden_case_for_each_direction() {
    let mut applied = BTreeSet::new();
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("golden/opset").read_dir().unwrap() {
        let text = std::fs::read_to_string(entry.unwrap().path()).unwrap();
        let Some(target) = text.lines().find_map(|line| line.strip_prefix("# opset: ")) else { continue };
        assert!(!text.contains("# no-ort:"), "{text}");
        let model = crate::text::parse_with(&text, |_, declared| {
            let shape = declared.shape.as_ref()?.iter().map(|dim| match dim.size {
                crate::ir::DimSize::Value(size) => size as usize,
                _ => 1,
            });
            let shape: Vec<_> = shape.collect();
            Tensor::from_f64s(declared.dtype, &shape, &vec![1.0; shape.iter().product()]).ok()
        });
        applied.extend(Walk::run(model.unwrap(), target.trim().parse().unwrap()).applied);
    }
    let runnable = adapters::all().filter(|adapter| adapter.steps.iter().any(|&(_, opset)| opset < 29));
    let ways = runnable.flat_map(|adapter| [Direction::Up, Direction::Down].map(|direction| (adapter, direction)));
    let written = ways.filter(|(adapter, direction)| adapter.going(*direction).is_some());
    let missing: Vec<_> =
        written.map(|(adapter, way)| (adapter.name, way)).filter(|key| !applied.contains(key)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn the_hamming_window_keeps_its_coefficients() {
    let graph = "g (int64 n) => (float[N] y) { y = HammingWindow(n) }";
    let mut window = model(17, graph);
    to_opset(&mut window, 29).unwrap();
    assert_eq!(window[window.all_nodes()[0]].op().attributes.float("alpha").unwrap(), Some(25.0 / 46.0));
    to_opset(&mut window, 17).unwrap();
    assert!(window[window.all_nodes()[0]].op().attributes.is_empty());
    assert!(refusal(29, 17, graph).contains("`alpha` is always"));
}

#[test]
fn only_a_gemm_of_matrices_leaves_opset_29() {
    let graph = |rows| format!("g (float[{rows},4] a, float[4,3] b) => (float[{rows},3] y) {{ y = Gemm(a, b) }}");
    to_opset(&mut model(29, &graph("2")), 28).unwrap();
    assert!(refusal(29, 28, &graph("5,2")).contains("must be a matrix"));
}

#[test]
fn every_obstacle_is_named_at_once() {
    let graph = "g (float[2,3] x, int64[1] axes, int32[2] n) => (float[A,B] a, int32[2] b, int32[2] c) {
        a = ReduceMean(x, axes)  b = Relu(n)  c = BitwiseNot(n) }";
    let message = refusal(18, 13, graph);
    for part in [
        "ReduceMean `a` (opset 17 needs `axes` to be a constant)",
        "Relu `b` (it takes int32 only from opset 14)",
        "BitwiseNot `c` (it is new in opset 18",
    ] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn a_meaning_that_the_target_lacks_is_refused() {
    for (opset, target, node, reason) in [
        (12, 11, "ArgMax <select_last_index = 1> (x)", "`select_last_index`"),
        (19, 18, "Pad <mode = \"wrap\"> (x, pads)", "`wrap` is new"),
        (11, 10, "Resize(x, scales, scales)", "`asymmetric`"),
        (10, 11, "Resize(x, scales)", "how `nearest` shrinks"),
        (21, 22, "MaxPool <kernel_shape = [1], strides = [2], ceil_mode = 1> (x)", "starts in the padding"),
        (22, 21, "LpPool <kernel_shape = [1], strides = [2], ceil_mode = 1> (x)", "starts in the padding"),
        (19, 18, "AveragePool <kernel_shape = [1], strides = [2], auto_pad = \"SAME_UPPER\"> (x)", "negative"),
        (10, 9, "TopK(x, none)", "must be positive"),
        (11, 10, "Clip(x, undefined)", "cannot be NaN"),
        (13, 14, "SimplifiedLayerNormalization(x, scales)", "not a standard operator"),
    ] {
        let constants = "int64[6] pads = {0, 0, 1, 0, 0, 1}, float[3] scales = {1, 1, 0.5}, float undefined = {nan}, \
                         int64[1] none = {0}";
        let message = refusal(opset, target, &format!("g (float[1,1,4] x) => (y) <{constants}> {{ y = {node} }}"));
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn branches_of_a_fixed_and_an_open_size_need_opset_11() {
    let graph = "g (bool c, float[N] x, float[4] z) => (y) {
        y = If (c) <then_branch = a () => (p) { p = Neg(x) }, else_branch = b () => (q) { q = Neg(z) }>
    }";
    assert!(refusal(11, 10, graph).contains("must agree in shape"));
    assert!(refusal(11, 10, &graph.replace("[4]", "[M]")).contains("must agree in shape"));
    to_opset(&mut model(11, &graph.replace("[4]", "[N]")), 10).unwrap();
}

#[test]
fn a_ratio_that_would_be_refused_as_an_input_is_dropped() {
    let mut dropout = model(10, "g (float[2] x) => (float[2] y) { y = Dropout <ratio = 1.0> (x) }");
    to_opset(&mut dropout, 12).unwrap();
    assert!(crate::text::print(&dropout).contains("y = Dropout(x)"));
}

#[test]
fn the_ir_version_follows_the_opset_unless_metadata_needs_more() {
    let mut mean = model(17, "g (float[2,3] x) => (float[2,1] y) { y = ReduceMean <axes = [1]> (x) }");
    assert_eq!(to_opset(&mut mean, 23).unwrap().ir_version, 11);
    assert_eq!(to_opset(&mut mean.clone(), 11).unwrap().ir_version, 6);

    let (node, notes) = (mean.all_nodes()[0], crate::ir::Notes::new(None, vec![("a".into(), "b".into())], "".into()));
    mean[node].notes = notes.clone();
    assert_eq!(to_opset(&mut mean, 11).unwrap().ir_version, 10);
    assert_eq!(mean[mean.all_nodes()[0]].notes, notes);
}

#[test]
fn only_a_slice_of_fixed_axes_may_end_in_opset_10() {
    let graph = |axis| {
        format!(
            "g (float[N,4] x) => (y) <int64[1] from = {{1}}, int64[1] to = {{3}}, int64[1] axes = {{{axis}}}>
            {{ y = Slice(x, from, to, axes) }}"
        )
    };
    assert!(refusal(13, 10, &graph(0)).contains("slice of a dynamic axis"));
    to_opset(&mut model(13, &graph(0)), 9).unwrap();
    to_opset(&mut model(13, &graph(1)), 10).unwrap();
    let upward = "g (float[N,4] x) => (y) { y = Slice <starts = [1], ends = [3]> (x) }";
    assert!(refusal(9, 10, upward).contains("slice of a dynamic axis"));
}

#[test]
fn an_operator_that_onnx_runtime_would_lose_is_reported() {
    for (node, last) in [("RandomNormalLike(x)", 21), ("Bernoulli(x)", 21), ("DequantizeLinear(q, s)", 27)] {
        let graph = format!("g (float[2] x, int8[2] q, float s) => (float[2] y) {{ y = {node} }}");
        let warnings = |source, target| to_opset(&mut model(source, &graph), target).unwrap().warnings;
        let name = node.split('(').next().unwrap();
        let expected = [format!("ONNX Runtime 1.32.0 runs {name} only up to opset {last}")];
        assert!(warnings(17, last).is_empty());
        assert_eq!(warnings(17, last + 1), expected);
        assert_eq!(warnings(29, last + 1), expected);
    }
    let change = to_opset(&mut model(17, "g (float[2] x) => (float[2] y) { y = Relu(x) }"), 29).unwrap();
    assert_eq!(change.warnings, ["ONNX Runtime 1.32.0 runs models only up to opset 28"]);
}

#[test]
fn such_an_operator_is_written_out_if_it_can_be() {
    let mut swish = model(24, "g (float[2] x) => (float[2] y) { y = Swish(x) }");
    let change = to_opset(&mut swish, 25).unwrap();
    assert!(change.warnings.is_empty());
    assert_eq!(change.adapted["Swish"], 1);
    assert!(swish.all_nodes().iter().any(|&node| swish[node].op().is("Sigmoid")));
}

#[test]
fn an_old_clip_has_one_input_and_ordered_bounds() {
    let graph = "g (float[2] x) => (float[2] y, float[2] z) <float low = {2}, float high = {1}> {
        y = Clip(x, \"\", \"\")  z = Clip(x, low, high) }";
    let mut clips = model(13, graph);
    to_opset(&mut clips, 10).unwrap();
    let nodes = clips.all_nodes();
    assert_eq!(clips[nodes[0]].inputs().len(), 1);
    assert_eq!(clips[nodes[1]].op().attributes.float("min").unwrap(), Some(1.0));
}

#[test]
fn a_partial_rotation_is_expanded() {
    let graph = "g (float[1,2,3,8] x, float[1,3,2] cos, float[1,3,2] sin) => (float[1,2,3,8] y) {
        y = RotaryEmbedding <rotary_embedding_dim = 4> (x, cos, sin) }";
    assert_eq!(to_opset(&mut model(23, graph), 22).unwrap().adapted["RotaryEmbedding"], 1);
}
