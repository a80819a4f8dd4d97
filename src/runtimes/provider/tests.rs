use super::*;
use crate::tensor::Tensor;

fn model_of(inputs: &str, weight: f32) -> Model {
    let graph = format!("g ({inputs}) => (float y) <float w = {{{weight:?}}}> {{ y = Mul(a, w) }}");
    crate::text::parse(&format!("<ir_version: 8, opset_import: [\"\" : 17]> {graph}")).unwrap()
}

fn network() -> Model {
    model_of("float[N,3,9] a, float[N,8] b, float[2] c", 1.0)
}

fn tensorrt(min: usize, opt: usize, max: usize) -> ProviderOptions {
    let profile = ShapeProfile { batch: Some(Bounds { min, opt, max }), ..ShapeProfile::default() };
    ProviderOptions { provider: Provider::TensorRt, profile, ..ProviderOptions::default() }
}

fn with_shapes(mut options: ProviderOptions, input: &str, shapes: [&[usize]; 3]) -> ProviderOptions {
    let [min, opt, max] = shapes.map(<[usize]>::to_vec);
    options.profile.shapes.insert(input.into(), Bounds { min, opt, max });
    options
}

fn host() -> Host {
    Host { devices: "A100".into(), runtime: "1.32".into() }
}

fn spelled(options: &ProviderOptions, model: &Model) -> Vec<String> {
    options
        .tensorrt_settings(model, || Ok(host()))
        .unwrap()
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect()
}

#[track_caller]
fn assert_refused(options: &ProviderOptions, model: &Model, reason: &str) {
    let message = options.check(model, &[]).unwrap_err().to_string();
    assert!(message.contains(reason), "{message}");
}

#[test]
fn settings_are_spelled_as_onnx_runtime_reads_them() {
    let options = ProviderOptions { device: 1, precision: BuildPrecision::Fp16, ..tensorrt(1, 8, 64) };
    let expected = [
        "device_id=1",
        "trt_fp16_enable=1",
        "trt_profile_min_shapes=a:1x3x9,b:1x8",
        "trt_profile_opt_shapes=a:8x3x9,b:8x8",
        "trt_profile_max_shapes=a:64x3x9,b:64x8",
    ];
    assert_eq!(spelled(&options, &network()), expected);
    assert_eq!(options.chain(), [Provider::TensorRt, Provider::Cuda]);
    assert_eq!(spelled(&tensorrt(4, 4, 4), &model_of("float[4,3] a", 1.0)), ["device_id=0"]);
}

#[test]
fn a_whole_shape_bounds_the_inputs_that_share_its_dimensions() {
    let options = with_shapes(tensorrt(1, 2, 4), "b", [&[1, 16], &[2, 32], &[4, 64]]);
    let settings = spelled(&options, &model_of("float[N,S] a, float[N,S] b", 1.0));
    assert_eq!(settings[3], "trt_profile_max_shapes=b:4x64,a:4x64");
}

#[test]
fn a_placeholder_or_a_repeated_name_ties_no_bounds() {
    for inputs in ["float[None,None] a", "float[side,side] a"] {
        let options = with_shapes(tensorrt(1, 2, 4), "a", [&[1, 8], &[2, 8], &[4, 16]]);
        let (model, mut generated) = (model_of(inputs, 1.0), crate::inputs::InputOptions::default());
        assert_eq!(spelled(&options, &model)[3], "trt_profile_max_shapes=a:4x16");
        crate::inputs::prefer_usual_shapes(&mut generated, &model, &options).unwrap();
        assert_eq!(crate::inputs::generate_inputs(&model, &generated).unwrap()["a"].shape(), [2, 8]);
    }
}

#[test]
fn a_profile_must_agree_with_the_model() {
    let options = tensorrt(1, 8, 64);
    assert_refused(&options, &model_of("float[1,3] a", 1.0), "batch is fixed at 1, but the profile has 1:8:64");
    assert_refused(&options, &model_of("float a", 1.0), "no batch axis");
    assert_refused(&options, &model_of("float[N,S] a", 1.0), "`a`: axis 1 is open");
    assert_refused(&tensorrt(1, 65, 64), &network(), "rising order");
    let shaped = |input, shapes| with_shapes(options.clone(), input, shapes);
    assert_refused(&shaped("z", [&[1]; 3]), &network(), "names `z`");
    assert_refused(&shaped("b", [&[1]; 3]), &network(), "needs 2 axes");
    assert_refused(&shaped("b", [&[1, 8], &[8, 8], &[64, 9]]), &network(), "fixes it at 8");
    assert_refused(&shaped("b", [&[1, 8], &[8, 8], &[32, 8]]), &network(), "`N` has 1:8:32 here, but 1:8:64");
}

#[test]
fn inputs_must_be_within_the_profile() {
    let feed = |batch| Tensors::from([("b".into(), Tensor::new(&[batch, 8], vec![0.0_f32; batch * 8]).unwrap())]);
    let admitted = [1, 2, 4, 5].map(|batch| tensorrt(2, 3, 4).check(&network(), &[feed(batch)]).is_ok());
    assert_eq!(admitted, [false, true, true, false]);
}

#[test]
fn a_setting_that_would_be_ignored_is_refused() {
    let cuda = ProviderOptions { provider: Provider::Cuda, ..ProviderOptions::default() };
    assert_refused(&ProviderOptions { precision: BuildPrecision::Fp16, ..cuda.clone() }, &network(), "only TensorRT");
    assert_refused(&ProviderOptions { engine_cache: Some("cache".into()), ..cuda }, &network(), "engine cache");
    assert_refused(&ProviderOptions { device: 1, ..ProviderOptions::default() }, &network(), "only a GPU");
    let int8 = ProviderOptions { precision: BuildPrecision::Int8 { table: None }, ..tensorrt(1, 1, 1) };
    assert_refused(&int8, &network(), "needs a calibration table");
}

#[test]
fn a_table_that_onnx_runtime_would_misread_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let table = folder.path().join("table");
    std::fs::write(&table, "TRT-8600-EntropyCalibration2\nonnx::Conv_1: 3c010204\n").unwrap();
    assert!(read_table(&table).unwrap_err().to_string().contains("hold a colon"));
}

#[test]
fn everything_that_shapes_an_engine_changes_its_folder() {
    let root = tempfile::tempdir().unwrap();
    let base = ProviderOptions { engine_cache: Some(root.path().into()), ..tensorrt(1, 8, 64) };
    let folder = |options: &ProviderOptions, model: &Model, host: Host| {
        let (key, path) = options.tensorrt_settings(model, || Ok(host)).unwrap().pop().unwrap();
        assert!(key == "trt_engine_cache_path" && Path::new(&path).is_dir() && Path::new(&path).starts_with(&root));
        path
    };
    let with_table = |content: &str| {
        let table = root.path().join("table");
        std::fs::write(&table, content).unwrap();
        let precision = BuildPrecision::Int8 { table: Some(table) };
        folder(&ProviderOptions { precision, ..base.clone() }, &network(), host())
    };
    let folders = [
        folder(&base, &network(), host()),
        folder(&base, &model_of("float[N,3,9] a, float[N,8] b, float[2] c", 2.0), host()),
        folder(&ProviderOptions { precision: BuildPrecision::Fp16, ..base.clone() }, &network(), host()),
        with_table("TRT-8600-EntropyCalibration2\na: 3c010204\n"),
        with_table("TRT-8600-EntropyCalibration2\na: 3c810204\n"),
        folder(&ProviderOptions { profile: tensorrt(1, 16, 64).profile, ..base.clone() }, &network(), host()),
        folder(&ProviderOptions { device: 1, ..base.clone() }, &network(), host()),
        folder(&base, &network(), Host { devices: "H100".into(), ..host() }),
        folder(&base, &network(), Host { runtime: "1.33".into(), ..host() }),
    ];
    assert_eq!(folders.iter().collect::<std::collections::BTreeSet<_>>().len(), folders.len());
    assert_eq!(folder(&base, &network(), host()), folders[0]);
}

#[test]
fn library_versions_come_from_the_memory_map() {
    let maps = "7f00-7f01 r-xp 0 08:01 1 /usr/lib/libnvinfer.so.10.3.0\n7f02-7f03 r--p 0 08:01 2 /usr/lib/libc.so.6";
    assert_eq!(Vec::from_iter(cache::runtime_libraries(maps)), ["libnvinfer.so.10.3.0"]);
}

#[test]
fn a_provider_that_ran_nothing_is_an_error() {
    let profile = r#"[{"name": "model_run", "args": {}},
        {"name": "conv_kernel_time", "args": {"op_name": "Conv", "provider": "CUDAExecutionProvider"}},
        {"name": "size_kernel_time", "args": {"op_name": "Gather", "provider": "CPUExecutionProvider"}}]"#;
    let placement = Placement::read(profile, Provider::Cuda).unwrap();
    let found: Vec<_> = placement.providers().map(|(provider, nodes)| (provider, nodes[0].node.as_str())).collect();
    assert_eq!(found, [("CUDAExecutionProvider", "conv"), ("CPUExecutionProvider", "size")]);
    let message = Placement::read(profile, Provider::TensorRt).unwrap_err().to_string();
    assert!(message.contains("TensorRT provider took none"), "{message}");
}

#[test]
fn optimizing_for_tensorrt_keeps_each_pair_of_conversions() {
    let graph = "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}, float s = {0.5}, int8 z = {0}> {
        q = QuantizeLinear(w, s, z)  d = DequantizeLinear(q, s, z)  y = Mul(x, d) }";
    let model = crate::text::parse(&format!(r#"<ir_version: 8, opset_import: ["" : 17]> {graph}"#)).unwrap();
    let nodes_for = |provider: Provider| {
        let mut optimized = model.clone();
        passes::optimize(&mut optimized, &provider.suit(passes::Options::at(Level::All), &model)).unwrap();
        optimized.all_nodes().len()
    };
    assert_eq!(nodes_for(Provider::TensorRt), 3);
    assert!(nodes_for(Provider::Cpu) < 3);
}
