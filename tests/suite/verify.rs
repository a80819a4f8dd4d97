//! The verdicts of `check::verify`, under ONNX Runtime.

use graphwright::check::{self, Engine, Verdict, Verification, VerifyOptions};
use graphwright::tensor::Tensor;

use crate::cli::Workspace;
use crate::support::{HEADER, assert_contains, model, require};

fn verify(reference: &str, candidate: &str) -> Verification {
    verify_with(reference, candidate, |_| {})
}

fn verify_with(reference: &str, candidate: &str, set: impl FnOnce(&mut VerifyOptions)) -> Verification {
    require(&[Engine::Ort]);
    let mut options = VerifyOptions::default();
    set(&mut options);
    check::verify(&model(reference), &model(candidate), &options).unwrap()
}

fn unary(body: &str) -> String {
    format!("g (float[N,40] x) => (float[N,40] y) <float zero = {{0}}> {{ {body} }}")
}

#[test]
fn the_tolerance_follows_the_coarsest_type() {
    for (code, dtype, passes, fails) in [(1, "float", "1.00001", "1.001"), (10, "float16", "1.002", "1.05")] {
        let scaled = |factor: &str| {
            unary(&format!(
                "k = Constant <value_float = {factor}> ()  m = Mul(x, k)  narrow = Cast <to = {code}> (m)
                 y = Cast <to = 1> (narrow)"
            ))
        };
        assert_eq!(verify(&scaled("1.0"), &scaled(passes)).verdict, Verdict::Same, "{dtype}");
        assert_eq!(verify(&scaled("1.0"), &scaled(fails)).verdict, Verdict::Different, "{dtype}");
    }
}

#[test]
fn nan_against_a_number_is_a_difference() {
    let found = verify(&unary("n = Neg(x)  y = Sqrt(n)"), &unary("y = Mul(x, zero)"));
    assert_eq!(found.verdict, Verdict::Different);
    assert_contains(&found.summary(), "NaN became");
}

#[test]
fn a_reference_without_numbers_gives_no_verdict() {
    let only_nan = unary("z = Mul(x, zero)  y = Div(z, zero)");
    assert_eq!(verify(&only_nan, &only_nan).verdict, Verdict::Blank);
}

#[test]
fn a_fault_that_shows_at_one_size_only_is_found() {
    let found = verify(&unary("y = Identity(x)"), &unary("y = CumSum(x, axis)").replace("<", "<int64 axis = {0}, "));
    let verdicts: Vec<_> = found.trials.iter().map(|trial| trial.outputs[0].verdict).collect();
    assert_eq!(verdicts[..2], [Verdict::Same, Verdict::Different]);
}

#[test]
fn random_models_are_given_the_same_draws() {
    let noisy = |body: &str| unary(&format!("a = RandomNormalLike(x)  b = RandomNormalLike(x)  {body}"));
    let reference = noisy("d = Sub(a, b)  y = Add(x, d)");
    assert_eq!(verify(&reference, &noisy("d = Add(x, a)  y = Sub(d, b)")).verdict, Verdict::Same);
    assert_eq!(verify(&reference, &noisy("d = Sub(b, a)  y = Add(x, d)")).verdict, Verdict::Different);
    // With another number of draws, they cannot be paired.
    assert_eq!(verify(&reference, &noisy("y = Add(x, a)")).verdict, Verdict::Varies);
}

#[test]
fn a_changed_interface_is_a_difference() {
    let reference = "g (float[2] x) => (float[2] y) { y = Abs(x) }";
    assert_contains(&verify(reference, &reference.replace('y', "z")).summary(), "different: output `y`");
    assert_contains(&verify(reference, &reference.replace('x', "w")).summary(), "input `w` is missing");
}

#[test]
fn sizes_are_tried_until_the_reference_accepts_them() {
    let blocks = "g (float[N,1,H,W] x) => (float[N,1024,?,?] y) { y = SpaceToDepth <blocksize = 32> (x) }";
    let found = verify(blocks, blocks);
    assert_eq!(found.trials[..3].iter().map(|trial| trial.sizes["H"]).collect::<Vec<_>>(), [32, 64, 224]);
}

#[test]
fn a_lost_dynamic_axis_is_a_difference_unless_it_is_meant() {
    let (open, fixed) = (unary("y = Abs(x)"), unary("y = Abs(x)").replace('N', "7"));
    assert_contains(&verify(&open, &fixed).summary(), "different: the model under test fixes the axis `N`");
    let found = verify_with(&open, &fixed, |options| options.answers_only = true);
    assert_eq!((found.verdict, found.trials[0].sizes["N"]), (Verdict::Same, 7));
    let found = verify_with(&open, &fixed, |options| options.generated.dims.extend([("N".into(), 7)]));
    assert_eq!(found.verdict, Verdict::Same);
    let declared = open.replace("float[N,40] y", "float[1,40] y");
    assert_contains(&verify(&open, &declared).summary(), "the output `y` is declared with fixed sizes");
}

#[test]
fn the_order_of_ports_and_their_defaults_are_compared() {
    let graph = |inputs: &str, outputs: &str, defaults: &str, body: &str| {
        format!("g ({inputs}) => ({outputs}) {defaults} {{ p = Sub(a, b)  q = {body} }}")
    };
    let (inputs, outputs) = ("float[3] a, float[3] b, float[1] k", "float[3] p, float[3] q");
    let (zero, reads) = ("<float[1] k = {0}>", "Add(a, k)");
    let reference = graph(inputs, outputs, zero, reads);
    assert_eq!(verify(&reference, &reference).verdict, Verdict::Same);
    for (candidate, fault) in [
        (graph("float[3] b, float[3] a, float[1] k", outputs, zero, reads), "inputs are in another order"),
        (graph(inputs, "float[3] q, float[3] p", zero, reads), "outputs are in another order"),
        (graph(inputs, outputs, "", reads), "`k` has lost its default"),
        (graph(inputs, outputs, "<float[1] k = {1e-9}>", reads), "`k` has another default"),
        (graph("float[3] a, float[3] b", outputs, zero, reads), "does not take the input `k`"),
        (graph(inputs, outputs, zero, "Identity(a)"), "output `q` is off"),
    ] {
        assert_contains(&verify(&reference, &candidate).summary(), fault);
    }
}

#[test]
fn nothing_in_the_model_under_test_widens_the_tolerance() {
    let narrowed = unary("h = Cast <to = 10> (x)  y = Cast <to = 1> (h)");
    let found = verify(&unary("y = Identity(x)"), &narrowed);
    assert_eq!(found.verdict, Verdict::Different);
    assert_contains(&found.notes.join("\n"), "--fp16");
    assert_eq!(verify_with(&unary("y = Identity(x)"), &narrowed, |options| options.fp16 = true).verdict, Verdict::Same);
}

#[test]
fn a_narrow_type_widens_only_the_outputs_that_go_through_it() {
    let graph = |factor: &str| {
        format!(
            "g (float[30] x) => (float16[30] h, float[30] y) <float16 stored = {{16384}}, float k = {{{factor}}}> {{
             h = Cast <to = 10> (x)  two = Cast <to = 1> (stored)  m = Mul(x, two)  y = Mul(m, k) }}"
        )
    };
    assert_eq!(verify(&graph("1"), &graph("1.002")).verdict, Verdict::Different);
}

#[test]
fn small_values_beside_large_ones_are_seen() {
    let graph = |score: &str| {
        format!(
            "g (float[1,2,50] x) => (float[1,4,50] y) <float side = {{2000}}, float k = {{{score}}}> {{
             p = Sigmoid(x)  boxes = Mul(p, side)  scores = Mul(p, k)  y = Concat <axis = 1> (boxes, scores) }}"
        )
    };
    assert_contains(&verify(&graph("1"), &graph("1.02")).summary(), "of axis 1, on their own scale");
    assert_eq!(verify(&graph("1"), &graph("1.0000002")).verdict, Verdict::Same);
}

#[test]
fn values_reach_far_up_and_far_down() {
    let capped = |cap: &str| unary(&format!("c = Constant <value_float = {cap}> ()  y = Min(x, c)"));
    for cap in ["6.0", "100.0", "20000.0"] {
        assert_eq!(verify(&capped(cap), &unary("y = Identity(x)")).verdict, Verdict::Different, "{cap}");
    }
    let normalized = |epsilon: &str| {
        unary(&format!("y = LayerNormalization <epsilon = {epsilon}> (x, gain)"))
            .replace("<f", "<float[1] gain = {1}, f")
    };
    assert_eq!(verify(&normalized("1e-5"), &normalized("1e-6")).verdict, Verdict::Different);
}

#[test]
fn an_input_that_decides_a_size_stays_small() {
    let graph = "g (float rate) => (float[?] y) <float zero = {0}, float ten = {10}> {
        r = Abs(rate)  n = Mul(r, ten)  y = Range(zero, n, r) }";
    assert!(verify(graph, graph).trials.iter().all(|trial| trial.purpose.is_none()));
}

#[test]
fn every_setting_of_a_switch_is_tried() {
    let graph = |rare: &str| {
        format!(
            "g (float[20] x, int64 rate, bool on) => (float[20] y) <int64 fast = {{44100}}> {{
             e = Equal(rate, fast)  off = Not(on)  both = And(e, off)  r = {rare}(x)  y = Where(both, r, x) }}"
        )
    };
    assert_eq!(verify(&graph("Neg"), &graph("Abs")).verdict, Verdict::Different);
}

#[test]
fn axes_that_nothing_ties_get_unequal_sizes() {
    for (first, second) in [("?", "?"), ("n", "m")] {
        let graph =
            |read: &str| format!("g (float[{first},2] a, float[{second},2] b) => (int64 y) {{ y = Size({read}) }}");
        assert_eq!(verify(&graph("a"), &graph("b")).verdict, Verdict::Different, "{first}");
    }
}

#[test]
fn sequences_pass_the_end_of_a_window() {
    let graph = |window: u32| {
        format!(
            "g (int64[1,T] ids) => (int64[1,?] y) <int64[1] start = {{0}}, int64[1] end = {{{window}}}, int64[1] axis = {{1}}>
             {{ y = Slice(ids, start, end, axis) }}"
        )
    };
    assert_eq!(verify(&graph(100_000), &graph(256)).verdict, Verdict::Different);
}

#[test]
fn a_model_that_runs_only_one_image_gets_a_large_one() {
    let graph = "g (float[N,3,H,W] x) => (float[3,?,?] y) <int64[1] first = {0}> { y = Squeeze(x, first) }";
    assert!(verify(graph, graph).trials.iter().any(|trial| trial.shapes["x"] == [1, 3, 224, 320]));
}

#[test]
fn sound_has_silence() {
    let graph = |floor: &str| {
        format!(
            "g (float[1,T] x) => (float[1,T] y) <float k = {{{floor}}}> {{ a = Abs(x)  m = Max(a, k)  y = Log(m) }}"
        )
    };
    assert_eq!(verify(&graph("1e-20"), &graph("1e-25")).verdict, Verdict::Different);
}

#[test]
fn a_state_whose_batch_comes_second_is_fed() {
    let graph = "g (float[?,?] sound, float[1,?,512] state) => (float[?,512] y) <int64[1] first = {0}> {
        s = Squeeze(state, first)  both = Concat <axis = 1> (sound, s)  p, q = Split <axis = 1> (both)
        m = Max(q, s)  y = Add(p, m) }";
    let found = verify(graph, graph);
    assert_eq!((found.verdict, &found.trials[0].shapes["sound"][1]), (Verdict::Same, &512));
}

#[test]
fn an_output_that_never_responds_gives_no_verdict() {
    for silent in
        ["k = Greater(x, far)  y = Compress(x, k)", "d = Sub(x, far)  y = Relu(d)", "d = Sub(x, far)  y = Sqrt(d)"]
    {
        let graph =
            format!("g (float[N] x) => (float[?] y, float[N] z) <float far = {{1e9}}> {{ {silent}  z = Neg(x) }}");
        assert_contains(&verify(&graph, &graph).summary(), "no verdict: the reference's output `y`");
    }
}

#[test]
fn a_chaotic_reference_excuses_nothing() {
    let sine = |factor: &str| {
        let constants = format!("<float fast = {{1e10}}, float k = {{{factor}}}, ");
        unary("p = Mul(x, fast)  s = Sin(p)  y = Mul(s, k)").replace('<', &constants)
    };
    assert_eq!(verify(&sine("1"), &sine("1")).verdict, Verdict::Same);
    assert_eq!(verify(&sine("1"), &sine("0.995")).verdict, Verdict::Unstable);
}

#[test]
fn a_kernels_shortcut_is_no_difference_and_no_excuse() {
    let graph = |level: u8, scale: &str| {
        let weights = (0..32).map(|at| (at * 37 % 256).to_string()).collect::<Vec<_>>().join(",");
        format!(
            "g (float[N,32] x) => (float[N,2] y) <uint8[2,1,16] w = {{{weights}}}, float[2] s = {{{scale}, 0.1}}> {{
             y = com.microsoft.MatMulNBits <K = 32, N = 2, bits = 4, block_size = 32, accuracy_level = {level}> (x, w, s) }}"
        )
    };
    assert_eq!(verify(&graph(4, "0.1"), &graph(0, "0.1")).verdict, Verdict::Same);
    assert_eq!(verify(&graph(4, "0.1"), &graph(4, "0.1002")).verdict, Verdict::Different);
}

#[test]
fn an_ill_conditioned_model_is_allowed_its_own_noise() {
    // The sine of a large product magnifies the rounding of that product.
    let sine = |first: &str, second: &str| {
        let constants = format!("<float a = {{{first}}}, float b = {{{second}}}, ");
        unary("p = Mul(x, a)  q = Mul(p, b)  y = Sin(q)").replace('<', &constants)
    };
    let found = verify(&sine("100", "100"), &sine("10000", "1"));
    assert_eq!(found.verdict, Verdict::Same);
    assert_contains(&found.worst().unwrap().tolerance.reason, "the reference itself moves");
    assert_eq!(verify(&sine("100", "100"), &sine("10000.05", "1")).verdict, Verdict::Different);
}

#[test]
fn a_model_that_no_engine_runs_is_an_error() {
    let unknown = model("g (float[2] x) => (float[2] y) { y = com.microsoft.NoSuchThing(x) }");
    let error = check::verify(&unknown, &unknown, &VerifyOptions::default()).unwrap_err();
    assert_contains(&error.to_string(), "no engine can run the model");
}

#[test]
fn a_conversion_that_changes_the_answers_writes_nothing_and_says_what_to_try() {
    let workspace = Workspace::new();
    let graph = "g (float[N,2] x) => (float[N,2] y) <float[2,2] w = {1.0004, 1, 1.0004, 1},
        float[2,2] v = {1, 1, -1, -1}> { a = MatMul(x, w)  y = MatMul(a, v) }";
    workspace.write("steep.onnxtxt", &format!("{HEADER} {graph}"));
    assert_contains(
        &workspace.run("optimize steep.onnxtxt -o half.onnx --level disable --fp16", 1).stdout,
        "--keep-fp32",
    );
    assert!(!workspace.path("half.onnx").exists());
}

#[test]
fn each_file_of_a_folder_is_a_trial() {
    let workspace = Workspace::new();
    workspace.write("m.onnxtxt", &format!("{HEADER} {}", unary("y = Abs(x)")));
    std::fs::create_dir(workspace.path("samples")).unwrap();
    for rows in 1..=3 {
        let inputs = check::Tensors::from([("x".into(), Tensor::new(&[rows, 40], vec![1f32; rows * 40]).unwrap())]);
        graphwright::npz::write(workspace.path(&format!("samples/{rows}.npz")), &inputs).unwrap();
    }
    let found = workspace.json("verify m.onnxtxt m.onnxtxt --inputs samples", 0);
    assert_eq!(found["trials"].as_array().unwrap().len(), 3);
}
