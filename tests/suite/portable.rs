//! The portability verdict, and the way back from ONNX Runtime's operators to standard ones.

use std::process::Command;

use graphwright::check::{self, Census, Engine, SessionOptions, Verdict, VerifyOptions, ort_dump, portability};
use graphwright::convert::{self, Evidence, Objection, StandardOptions};
use graphwright::ir::Model;
use graphwright::passes::{self, Level};
use graphwright::tensor::{DType, Tensor};
use graphwright::text;
use tempfile::TempDir;

use crate::support::{assert_contains, require};

const NETWORK: &str = "g (float[N,3,6,6] x) => (float[N,20] y)
    <float[20,3,3,3] u, float[20] b, float[20,1,3,3] v, float[20,20,1,1] w> {
    h = Conv(x, u, b)
    r = Relu(h)
    d = Conv <group = 20, pads = [1, 1, 1, 1]> (r, v)
    k = Conv(d, w)
    s = Add(k, r)
    m = GlobalAveragePool(s)
    y = Flatten(m)
}";

/// Its channel counts suit both block sizes.
const WIDE_CONV: &str = "g (float[1,64,3,3] x) => (float[1,64,1,1] y) <float[64,64,3,3] w> { y = Conv(x, w) }";

fn noise(index: usize) -> f64 {
    ((index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40)
        as f64
        / f64::from(1 << 24)
}

/// Weights without data are filled by `weight` from their index.
fn parse_filled(opset: i64, graph: &str, weight: impl Fn(usize) -> f64) -> Model {
    let imports = format!(r#""" : {opset}, "com.microsoft" : 1, "com.microsoft.nchwc" : 1, "mine" : 1"#);
    let filled = text::parse_with(&format!("<ir_version: 8, opset_import: [{imports}]>\n{graph}"), |_, declared| {
        let sizes = declared.shape.as_ref()?.iter().map(|dim| match dim.size {
            graphwright::ir::DimSize::Value(size) => size as usize,
            _ => 1,
        });
        let (shape, unit) = (sizes.collect::<Vec<_>>(), if declared.dtype == DType::U8 { 100.0 } else { 1.0 });
        let values: Vec<f64> = (0..shape.iter().product()).map(|index| weight(index) * unit).collect();
        Tensor::from_f64s(declared.dtype, &shape, &values).ok()
    });
    filled.unwrap()
}

fn parse(opset: i64, graph: &str) -> Model {
    parse_filled(opset, graph, noise)
}

fn blocked(model: &Model, block_size: Option<usize>) -> Model {
    let (mut blocked, mut options) = (model.clone(), passes::Options::at(Level::All));
    options.block_size = block_size;
    passes::optimize(&mut blocked, &options).unwrap();
    blocked
}

/// As ONNX Runtime would have written it, with no record of the block size.
fn unrecorded(model: &Model) -> Model {
    text::parse(&text::print(model).replace("__block_size", "__renamed")).unwrap()
}

fn fixed(model: &Model) -> Model {
    let mut fixed = model.clone();
    convert::to_standard(&mut fixed, &StandardOptions::default()).unwrap();
    let verdict = portability(&fixed);
    assert!(verdict.portable && verdict.notes.is_empty(), "{verdict}");
    fixed
}

#[track_caller]
fn assert_same(reference: &Model, candidate: &Model, engine: Engine) {
    let mut options = VerifyOptions::default();
    options.engine = Some(engine);
    let found = check::verify(reference, candidate, &options).unwrap();
    assert_eq!(found.verdict, Verdict::Same, "{}\n{}", found.summary(), text::print(reference));
}

#[test]
fn each_operator_is_held_against_its_opset() {
    for (opset, node, objection) in [
        (17, "LayerNormalization(x, x)", None),
        (16, "LayerNormalization(x, x)", Some(Objection::TooEarly { since: 17 })),
        (23, "SimplifiedLayerNormalization(x, x)", Some(Objection::NotInStandard)),
        (9, "Upsample(x, x)", None),
        (10, "Upsample(x, x)", Some(Objection::Deprecated { since: 10 })),
        (20, "GroupNormalization(x, x, x)", Some(Objection::Deprecated { since: 18 })),
        (21, "GroupNormalization(x, x, x)", None),
        (20, "com.microsoft.Gelu(x)", Some(Objection::OnnxRuntime)),
        (17, "mine.Relu(x)", Some(Objection::Custom)),
    ] {
        let found = portability(&parse(opset, &format!("g (float[4] x) => (float[4] y) {{ y = {node} }}")));
        assert_eq!(found.operators.first().map(|found| found.objection), objection, "{node} at {opset}");
        assert_eq!(found.portable, objection.is_none());
    }
}

#[test]
fn subgraphs_and_functions_are_searched_and_fixed() {
    let model = parse(
        17,
        r#"g (float[4] x, bool c) => (float[4] y) {
            y = If (c) <then_branch = t () => (float[4] a) { a = com.microsoft.QuickGelu(x) },
                        else_branch = e () => (float[4] b) { b = mine.f(x) }>
        }
        <domain: "mine", opset_import: ["" : 17, "com.microsoft" : 1]>
        f (p) => (q) { q = com.microsoft.Gelu(p) }"#,
    );
    let names: Vec<_> = portability(&model).operators.into_iter().map(|found| found.operator).collect();
    assert_eq!(names, ["com.microsoft.Gelu", "com.microsoft.QuickGelu"]);
    require(&[Engine::Ort]);
    assert_same(&model, &fixed(&model), Engine::Ort);
}

#[test]
fn dumps_return_to_the_original_operators() {
    require(&[Engine::Ort]);
    let model = parse(17, NETWORK);
    let dumps = Level::ALL.map(|level| ort_dump(&model, level).unwrap());
    for dump in dumps.into_iter().chain([blocked(&model, Some(8)), blocked(&model, Some(16))]) {
        let fixed = fixed(&dump);
        assert_same(&model, &fixed, Engine::Ort);
        assert_eq!(Census::of(&fixed), Census::of(&model), "padding and reorders must be gone");
        assert_same(&model, &dump, Engine::Native);
    }
}

#[test]
fn a_repeated_gate_is_broadcast_again() {
    let model = parse(
        17,
        "g (float[N,3,4,4] x) => (float[N,20,4,4] y) <float[20,3,1,1] v, float[20,20,1,1] w> {
            h = Conv(x, v)  m = GlobalAveragePool(h)  gate = Conv(m, w)  p = Mul(gate, h)  y = Conv(p, w)
        }",
    );
    let blocked = blocked(&model, Some(8));
    assert!(Census::of(&blocked).operators.contains_key("com.microsoft.nchwc.Upsample"));
    assert_eq!(Census::of(&fixed(&blocked)).operators, Census::of(&model).operators);
    assert_same(&model, &fixed(&blocked), Engine::Native);
}

#[test]
fn a_dump_of_ir_version_3_lists_its_weights_again() {
    require(&[Engine::Ort]);
    let header = r#"<ir_version: 3, opset_import: ["" : 9]>"#;
    let graph = "g (float[2] x, float[2] w = {1, 2}) => (float[2] y) { n = Neg(w)  y = Add(x, n) }";
    let model = text::parse(&format!("{header}\n{graph}")).unwrap();
    let dump = ort_dump(&model, Level::Basic).unwrap();
    assert_contains(&portability(&dump).faults[0], "IR version 3");
    let fixed = fixed(&dump);
    assert_eq!(fixed.required_inputs().count(), 1);
    assert_same(&model, &fixed, Engine::Ort);
}

#[test]
fn blocked_data_keeps_its_order_for_other_readers() {
    let model = parse(
        17,
        "g (float[2,12,3,2] x, float[2,16,3,2] z) => (float[2,16,3,2] a, float[2,9,3,2] y) {
            b = com.microsoft.nchwc.ReorderInput <__block_size = 8> (x)
            a = Softmax(b)
            y = com.microsoft.nchwc.ReorderOutput <__block_size = 8, channels = 9> (z)
        }",
    );
    assert_same(&model, &fixed(&model), Engine::Native);
}

#[test]
fn the_block_size_comes_from_the_best_evidence() {
    // Each output channel has a magnitude of its own, as after training.
    let trained = parse_filled(17, WIDE_CONV, |index| (noise(index) - 0.5) * noise(index / (64 * 9)));
    for size in [8, 16] {
        let evidence = |model: &Model, given| {
            convert::block_size(model, given).unwrap().map(|found| (found.channels, found.evidence)).unwrap()
        };
        let (ours, even) = (blocked(&parse(17, NETWORK), Some(size)), blocked(&parse(17, WIDE_CONV), Some(size)));
        assert_eq!(evidence(&ours, None), (size, Evidence::Recorded));
        assert_eq!(evidence(&unrecorded(&blocked(&trained, Some(size))), None), (size, Evidence::Weights));
        assert_eq!(evidence(&unrecorded(&even), Some(size)), (size, Evidence::Given));
        assert!(
            convert::block_size(&unrecorded(&even), None)
                .ok()
                .is_none_or(|found| found.unwrap().evidence == Evidence::ThisCpu)
        );
        assert_contains(&convert::block_size(&ours, Some(24 - size)).unwrap_err().to_string(), "as the file records");
    }
    let narrow = unrecorded(&blocked(&parse(17, NETWORK), Some(8)));
    let found = convert::block_size(&narrow, None).unwrap().unwrap();
    assert_eq!((found.channels, found.evidence), (8, Evidence::Shapes));
}

#[test]
fn onnx_runtime_is_not_given_another_cpus_layout() {
    require(&[Engine::Ort]);
    for size in [8, 16] {
        let model = blocked(&parse(17, WIDE_CONV), Some(size));
        let suits = convert::block_size(&model, None).unwrap().unwrap().suits_this_cpu();
        let refusal = Engine::Ort.load(&model, &SessionOptions::default()).err().map(|error| error.to_string());
        assert_eq!(refusal.is_some_and(|refusal| refusal.contains("needs an x86-64 CPU")), !suits);
    }
}

#[test]
fn expansions_agree_with_onnx_runtime() {
    require(&[Engine::Ort]);
    let quantized = [
        "QLinearAdd(q, s, z, q, t, z, t, z)",
        "QLinearMul(q, s, z, q, t, z, t, z)",
        "QLinearSigmoid(q, t, z, s, z)",
        "QLinearLeakyRelu <alpha = 0.3> (q, s, z, t, z)",
        "QLinearSoftmax <axis = 2, opset = 11> (q, t, z, s, z)",
        "QLinearSoftmax <axis = 1, opset = 13> (q, t, z, s, z)",
        "QLinearAveragePool <kernel_shape = [2, 2], channels_last = 1> (q, s, z, t, z)",
        "QLinearAveragePool <kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1, count_include_pad = 1> (q, s, z, t, z)",
        "QLinearGlobalAveragePool(q, s, z, t, z)",
        "QLinearConcat <axis = 1> (t, z, q, s, z, q, t, z)",
        "QLinearWhere(yes, q, s, z, q, t, z, t, z)",
        "QLinearConv <channels_last = 1> (q, s, z, filters, s, z, t, z)",
        "NhwcMaxPool <kernel_shape = [2, 2]> (q)",
        "QGemm <transB = 1, alpha = 0.5> (rows, s, z, matrix, s, z, addend, t, z)",
        "QGemm <transB = 1> (rows, s, z, matrix, s, z)",
        "MatMulNBits <K = 24, N = 3, block_size = 16> (flat, packed, scales)",
        "MatMulNBits <K = 24, N = 3, block_size = 16> (flat, packed, scales, zeros, , bias)",
    ];
    let experimental = [
        "Affine <alpha = 2.0, beta = 3.0> (x)",
        "Scale <scale = 2.0> (x)",
        "ImageScaler <scale = 2.0, bias = [1.0, 2.0]> (x)",
        "ScaledTanh <alpha = 2.0, beta = 3.0> (x)",
        "ParametricSoftplus <alpha = 2.0, beta = 3.0> (x)",
        "Crop <border = [1, 0, 0, 1]> (x)",
        "Crop <border = [1, 1, 0, 0], scale = [1, 2]> (x)",
        "DynamicSlice(x, one, two, two)",
        "ThresholdedRelu <alpha = 0.2> (x)",
        "MeanVarianceNormalization(x)",
        "MeanVarianceNormalization <across_channels = 1, normalize_variance = 0> (x)",
    ];
    let quantized = quantized.iter().flat_map(|node| [11, 17].map(|opset| (opset, format!("com.microsoft.{node}"))));
    for (opset, node) in quantized.chain(experimental.map(|node| (8, node.to_owned()))) {
        let prelude = if opset < 10 { "" } else { "q = QuantizeLinear(x, s, z)  rows = Flatten(q)  flat = Flatten(x)" };
        let model = parse(
            opset,
            &format!(
                "g (float[2,2,3,4] x) => (float[M,K] y)
                <float s = {{0.0137}}, float t = {{0.0311}}, uint8 z = {{90}}, bool[1] yes = {{1}}, int64[1] one = {{1}},
                 int64[1] two = {{2}}, uint8[3,4,1,1] filters, uint8[3,24] matrix, int32[3] addend = {{900, -50, 7}},
                 uint8[3,2,8] packed, float[3,2] scales, uint8[3,1] zeros, float[3] bias>
                {{ {prelude}  r = {node}  wide = Cast <to = 1> (r)  f = Flatten(wide)  y = Identity(f) }}"
            ),
        );
        let fixed = fixed(&model);
        assert_same(&model, &fixed, Engine::Ort);
        assert_same(&model, &fixed, Engine::Native);
    }
}

#[test]
fn causal_attention_follows_onnx_runtime_at_any_lengths() {
    require(&[Engine::Ort]);
    for (queries, keys) in [(1, 3), (3, 5), (5, 3), (3, 3)] {
        for (options, rest) in
            [("", ""), ("", ", , , , past, past"), (", mask_filter_value = -3.4028235e38", ", , mask")]
        {
            let model = parse(
                17,
                &format!(
                    "g (float[1,{queries},4] q, float[1,{keys},4] k) => (float[1,{queries},4] y)
                    <float[1,2,2,2] past, int32[1,{keys}] mask = {{0{}}}>
                    {{ y, a, b = com.microsoft.MultiHeadAttention <num_heads = 2, unidirectional = 1{options}> (q, k, k{rest}) }}",
                    ", 1".repeat(keys - 1)
                ),
            );
            assert_same(&model, &fixed(&model), Engine::Ort);
        }
    }
}

#[test]
fn forms_that_onnx_runtime_treats_otherwise_are_refused() {
    for (node, reason) in [
        ("y = com.microsoft.MultiHeadAttention <num_heads = 1> (x, x, x, , , , past, past)", "all three outputs"),
        ("y = com.microsoft.DynamicQuantizeMatMul(x, stack, row, , row)", "one per column"),
        ("y, n = com.microsoft.EmbedLayerNormalization(ids, , table, table, table, row, row)", "not both"),
        ("y, mean = LayerNormalization <stash_type = 11> (x, row)", "another type than float"),
        (
            "y = com.microsoft.QLinearAveragePool <kernel_shape = [2], strides = [2], ceil_mode = 1, count_include_pad = 1> (q, s, , s)",
            "last window",
        ),
    ] {
        let inputs = "float[2,2,2] x, float[2,1,3,2] past, int32[2,2] ids, uint8[1,1,W] q, float s";
        let graph = format!("g ({inputs}) => (y) <uint8[2,2,2] stack, float[2] row, float[2,2] table> {{ {node} }}");
        let refusal = convert::to_standard(&mut parse(16, &graph), &StandardOptions::default()).unwrap_err();
        assert_contains(&refusal.to_string(), reason);
    }
}

#[test]
fn deprecated_operators_get_their_successors() {
    for (opset, node) in [
        (10, "Upsample(x, scales)"),
        (11, r#"Upsample <mode = "linear"> (x, scales)"#),
        (13, "Scatter <axis = 3> (x, at, update)"),
        (18, "GroupNormalization <num_groups = 2> (x, pair, pair)"),
    ] {
        let weights = "float[4] scales = {1, 1, 2, 2}, int64[1,1,1,1] at = {1}, float[1,1,1,1] update, float[2] pair";
        let model = parse(opset, &format!("g (float[1,4,2,2] x) => (float[1,4,H,W] y) <{weights}> {{ y = {node} }}"));
        assert_same(&model, &fixed(&model), Engine::Native);
    }
}

#[test]
fn the_command_gives_its_verdict_and_writes_only_standard_models() {
    let folder = TempDir::new().unwrap();
    let run = |arguments: &str, status: i32| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_graphwright"));
        let ended = command.current_dir(folder.path()).args(arguments.split(' ')).output().unwrap();
        let said = String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap();
        assert_eq!(ended.status.code(), Some(status), "{arguments}: {said}");
        said
    };
    graphwright::save(&parse(17, NETWORK), folder.path().join("m.onnx")).unwrap();
    assert_contains(&run("portable m.onnx", 0), "Portable");
    assert!(!run("optimize m.onnx -o basic.onnx", 0).contains("not portable"));
    assert_contains(&run("optimize m.onnx -o all.onnx --level all --block-size 8", 0), "all.onnx is not portable");
    assert_contains(&run("levels m.onnx --no-verify --block-size 16", 0), "CPU with AVX-512");
    let verdict = run("portable all.onnx", 1);
    ["onnx.checker", "blocks of 8", "without AVX-512"].iter().for_each(|part| assert_contains(&verdict, part));
    assert_contains(&run("portable all.onnx --json", 1), r#""portable": false"#);
    run("run all.onnx", 0);
    run("portable all.onnx --fix -o back.onnx --verify", 0);
    run("portable back.onnx", 0);

    let custom = parse(17, "g (float[4] x) => (float[4] y) { h = com.microsoft.Gelu(x)  y = mine.Magic(h) }");
    graphwright::save(&custom, folder.path().join("custom.onnx")).unwrap();
    assert_contains(&run("portable custom.onnx --fix -o out.onnx", 2), "cannot expand mine.Magic `y`");
    assert!(!folder.path().join("out.onnx").exists());
}

#[test]
fn a_depthwise_conv_of_open_channels_comes_back_without_its_padding() {
    let graph = "g (float[1,C,2,2] x) => (float[1,?,2,2] y) <float[4,1,1,1] w> { y = Conv <group = 4> (x, w) }";
    let restored = text::print(&fixed(&blocked(&parse(17, graph), Some(16))));
    assert_contains(&restored, "group = 4");
}

#[test]
fn a_size_that_the_checker_gets_wrong_is_left_open_once_it_would_look() {
    let graph = "g (float[1,1,10] x, float[3] z) => (float[1,1,7] y, float[3] other) <float[3] scales = {1, 1, 0.7}> {
        other = com.microsoft.Gelu(z)
        small = Resize(x, , scales)
        y = Relu(small)
    }";
    assert_contains(&text::print(&fixed(&parse(17, graph))), "(float[?,?,?] y, float[3] other)");
}

/// Each gives a `small` of shape `[1, 2, 1, 7]`, for which ONNX's inference finds another width.
const DISPUTED: [&str; 2] = [
    "small = MaxPool <kernel_shape = [1, 2], strides = [1, 2], pads = [0, 1, 0, 1], ceil_mode = 1> (wide)",
    "small = Resize(ten, , scales)",
];

fn after_disputed_size(source: &str, nodes: &str) -> Model {
    let graph = format!(
        "g (float[1,2,1,13] wide, float[1,2,1,10] ten, float[1,2,1,7] z) => (float[?,?,?,?] y)
        <float[4] scales = {{1, 1, 1, 0.7}}, float[2,2,1,1] w, float[2] b, float[7] bias> {{
        {source} {nodes} }}"
    );
    parse(17, &graph)
}

#[test]
fn an_expansion_that_would_clash_with_a_size_that_the_checker_gets_wrong_is_refused() {
    for source in DISPUTED {
        for nodes in [
            "y = com.microsoft.FusedConv(small, w, b, z)",
            "y = com.microsoft.FusedConv(z, w, b, small)",
            "y = com.microsoft.BiasGelu(small, bias)",
            "y = com.microsoft.FastGelu(small, bias)",
        ] {
            let error = convert::to_standard(&mut after_disputed_size(source, nodes), &StandardOptions::default());
            assert_contains(&error.unwrap_err().to_string(), "would not load at Add");
        }
    }
}

#[test]
fn an_expansion_that_only_passes_such_a_size_on_is_made() {
    require(&[Engine::Ort]);
    for source in DISPUTED {
        for nodes in ["y = com.microsoft.Gelu(small)", "y = com.microsoft.FusedConv(small, w, b, small)"] {
            let model = after_disputed_size(source, nodes);
            assert_same(&model, &fixed(&model), Engine::Ort);
        }
    }
}
