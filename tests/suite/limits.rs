//! Small files that ask for too much: each limit of `docs/reference/files.md` from both sides.

use graphwright::Error;
use graphwright::check::{Engine, InputOptions, SessionOptions, diff, generate_inputs};
use graphwright::ir::Model;
use graphwright::passes::{Level, Options, optimize};

use crate::cli::Workspace;
use crate::support::{HEADER, assert_contains};

const LOCAL: &str = r#"opset_import: ["" : 20, "local" : 1]"#;

fn parse(graph: &str) -> graphwright::Result<Model> {
    graphwright::text::parse(&format!("<ir_version: 9, {LOCAL}>\n{graph}"))
}

#[track_caller]
fn refusal(graph: &str) -> String {
    let error = parse(graph).expect_err("the model is beyond a limit");
    assert!(matches!(error.root(), Error::Limit(_)), "{error}");
    error.to_string()
}

fn lines(count: usize, line: impl Fn(usize, usize) -> String) -> String {
    (0..count).map(|index| line(index, index + 1) + "\n").collect()
}

fn operators(model: &Model) -> Vec<String> {
    model.nodes(model.main()).map(|node| model[node].op().to_string()).collect()
}

/// Folds constants, and returns the operators that are left and the reasons why.
fn fold(graph: &str) -> (Vec<String>, String) {
    let (mut model, mut options) = (parse(graph).unwrap(), Options::default());
    options.only = vec!["constant-folding".into()];
    let record = optimize(&mut model, &options).unwrap();
    graphwright::onnx::decode(graphwright::onnx::encode(&model).unwrap().into()).expect("the result can be read");
    (operators(&model), record.declines.iter().map(|decline| decline.reason.clone() + "\n").collect())
}

/// Optimizes a model, writes it in both formats, compares it with the original, and runs it.
fn exercise(original: &Model) {
    let mut model = original.clone();
    optimize(&mut model, &Options::at(Level::Extended)).unwrap();
    graphwright::onnx::decode(graphwright::onnx::encode(&model).unwrap().into()).unwrap();
    graphwright::text::parse(&graphwright::text::print(&model)).unwrap();
    diff(original, &model);
    let inputs = generate_inputs(&model, &InputOptions::default()).unwrap();
    Engine::Native.load(&model, &SessionOptions::default()).unwrap().run(&inputs).unwrap();
}

/// Ifs inside each other, which compute `y`.
fn nested_ifs(depth: usize, innermost: &str) -> String {
    let wrap = |inner: String, level: usize| {
        let branches =
            format!("then_branch = t () => (y{level}) {{ {inner} }}, else_branch = e () => (n) {{ n = Neg(x) }}");
        format!("y{} = If(c) <{branches}>", level + 1)
    };
    (0..depth).fold(format!("y0 = {innermost}"), wrap) + &format!(" y = Sin(y{depth})")
}

/// The functions `F0` to `F{last}`. Each has the given body, with `@` for the next.
fn functions(last: usize, body: &str) -> String {
    lines(last + 1, |this, next| {
        let body = if this == last { "y = Sin(x)".to_owned() } else { body.replace('@', &format!("local.F{next}")) };
        format!(r#"<domain: "local", {LOCAL}> F{this} (c, x) => (y) {{ {body} }}"#)
    })
}

const SIGNATURE: &str = "g (bool c, float[2] x) => (float[2] y)";

#[test]
fn subgraphs_and_calls_nest_to_the_limit_and_no_further() {
    let branching = |depth| format!("{SIGNATURE} {{ {} }}", nested_ifs(depth, "Cos(x)"));
    let calling = |last, body: &str| format!("{SIGNATURE} {{ y = local.F0(c, x) }} {}", functions(last, body));
    exercise(&parse(&branching(64)).unwrap());
    exercise(&parse(&calling(63, "y = @(c, x)")).unwrap());
    exercise(&parse(&calling(2, &nested_ifs(2, "@(c, x)"))).unwrap());
    assert_contains(&refusal(&branching(65)), "nested more than 64 deep");
    assert_contains(&refusal(&calling(64, "y = @(c, x)")), "function calls are nested more than 64 deep");
    assert_contains(&refusal(&calling(5000, "y = @(c, x)")), "function calls are nested more than 64 deep");
    assert_contains(&refusal(&calling(2, &nested_ifs(33, "@(c, x)"))), "with those of called functions");
}

#[test]
fn functions_that_double_are_refused_before_they_are_inlined() {
    let doubling =
        |last| format!("{SIGNATURE} {{ y = local.F0(c, x) }} {}", functions(last, "t = @(c, x) y = @(c, t)"));
    assert!(parse(&doubling(18)).is_ok());
    for last in [19, 63] {
        assert_contains(&refusal(&doubling(last)), "function calls expand to more than 1048576 further nodes");
    }
}

#[test]
fn costly_constants_are_left_to_run_time() {
    // A size that folds and one that does not, the constants, and the nodes. `#` stands for the size.
    let cases = [
        (
            9,
            700,
            "int64[2] s = {#, #}",
            "a = ConstantOfShape <value = int32[1] {1}> (s) b = MatMul(a, a) y = ReduceSum(b)",
        ),
        (
            9,
            700,
            "int64[2] s = {#, #}",
            "a = ConstantOfShape <value = double[1] {1}> (s) b = Gemm(a, a) y = ReduceSum(b)",
        ),
        (9, 700, "int64[2] s = {#, #}", "a = ConstantOfShape(s) y = Det(a)"),
        (
            9,
            200,
            "int64[4] s = {1, 1, #, #}",
            "a = ConstantOfShape(s) b = Conv <pads = [#, #, 0, 0]> (a, a) y = ReduceSum(b)",
        ),
        (9, 200, "int64[4] s = {1, 1, #, #}", "a = ConstantOfShape(s) b = ConvTranspose(a, a) y = ReduceSum(b)"),
        (9, 20_000, "float[1,1,1,1] a = {1}", "y = MaxPool <kernel_shape = [#, #], auto_pad = \"SAME_UPPER\"> (a)"),
        (11, 100_003, "float[1,1,1] a = {1}, int64 n = {#}", "b = DFT(a, n) y = ReduceSum(b)"),
        (9, 100_000, "int64[3] s = {1, #, 1}", "a = ConstantOfShape(s) b = LRN <size = #> (a) y = ReduceSum(b)"),
        (9, 20_000, "int64[1] s = {#}", "a = ConstantOfShape(s) y = Einsum <equation = \"i,j,i,j->\"> (a, a, a, a)"),
    ];
    for (small, large, constants, nodes) in cases {
        let graph = |size: usize| format!("g () => (y) <{constants}> {{ {nodes} }}").replace('#', &size.to_string());
        assert_eq!(fold(&graph(small)), (Vec::new(), String::new()), "{nodes}");
        let (left, reasons) = fold(&graph(large));
        assert!(!left.is_empty(), "{nodes}");
        assert_contains(&reasons, "more work than the limit allows");
    }
}

#[test]
fn huge_constants_are_never_built() {
    for (constants, node) in [
        ("int64[2] s = {1000000, 1000000}", "ConstantOfShape(s)"),
        ("float a = {1}, int64[2] s = {1000000, 1000000}", "Expand(a, s)"),
        ("float[1,1] a = {1}, int64[2] s = {1000000, 1000000}", "Tile(a, s)"),
        ("int64 a = {0}, int64 b = {1000000000000}, int64 step = {1}", "Range(a, b, step)"),
        ("float[1] a = {1}, int64[2] pads = {0, 1000000000000}", "Pad(a, pads)"),
        ("float[1,1] a = {1}, float[2] scales = {1e6, 1e6}", "Resize(a, , scales)"),
    ] {
        let (left, reasons) = fold(&format!("g () => (y) <{constants}> {{ huge = {node} y = ReduceSum(huge) }}"));
        assert_eq!(left.len(), 2, "{node}");
        assert_contains(&reasons, "`huge` is too large to compute ahead of time");
    }
    let doubling = lines(80, |this, next| format!("c{next} = Concat <axis = 0> (c{this}, c{this})"));
    let (left, reasons) = fold(&format!("g () => (c80) <float[1] c0 = {{1}}> {{ {doubling} }}"));
    assert_eq!(left.len(), 80 - 16);
    assert_contains(&reasons, "past the growth budget");
}

#[test]
fn long_loops_are_left_to_run_time() {
    let body = "b (int64 i, bool c, float v) => (bool d, float w) { d = Identity(c) w = Add(v, one) }";
    let graph = |trips: u64| {
        format!("g () => (y) <int64 n = {{{trips}}}, float one = {{1}}> {{ y = Loop(n, , one) <body = {body}> }}")
    };
    assert!(fold(&graph(10_000)).0.is_empty());
    assert_contains(&fold(&graph(1 << 60)).1, "over 10000 iterations");
}

#[test]
fn a_model_has_one_allowance_and_cheap_nodes_fold_beyond_it() {
    // Each pick reshapes a table of 2^17 elements, which counts as reading it.
    let table = format!("bool[256,512] table = {{{}}}, int64[1] flat = {{-1}}, int64 at = {{0}}", "1,".repeat(1 << 17));
    let picks = lines(9000, |this, _| format!("y{this} = Gather(all, at)"));
    let outputs = lines(9000, |this, _| format!("y{this},"));
    let cheap = format!("float[100] few = {{{}}}", "1,".repeat(100));
    let nodes = format!("all = Reshape(table, flat) {picks} last = Neg(few)");
    let (left, _) = fold(&format!("g () => ({outputs} last, table) <{table}, {cheap}> {{ {nodes} }}"));
    let count = |name: &str| left.iter().filter(|operator| *operator == name).count();
    assert!((700..900).contains(&count("Gather")), "{} picks are left", count("Gather"));
    assert_eq!(count("Neg"), 0);
}

#[test]
fn no_tensor_gets_more_than_64_axes() {
    let ones = |rank| vec!["1"; rank].join(",");
    assert!(parse(&format!("g (float[{}] x) => (x) {{}}", ones(64))).is_ok());
    assert_contains(&refusal(&format!("g (float[{}] x) => (x) {{}}", ones(65))), "65 axes, and the limit is 64");

    let growing = lines(70, |this, next| format!("c{next} = Unsqueeze(c{this}, axis)"));
    let (left, reasons) = fold(&format!("g () => (c70) <float c0 = {{1}}, int64[1] axis = {{0}}> {{ {growing} }}"));
    assert_eq!(left.len(), 70 - 64);
    assert_contains(&reasons, "65 axes, and the limit is 64");
    let doubling = lines(60, |this, next| format!("c{next} = Gather(c{this}, c{this})"));
    assert_eq!(fold(&format!("g () => (c60) <int64[1,1] c0 = {{0}}> {{ {doubling} }}")).0.len(), 60 - 5);
}

#[test]
fn sequences_and_optionals_do_not_nest_without_end() {
    for node in ["SequenceConstruct(@, @)", "SequenceInsert(@, @)", "Optional(@)"] {
        let chain = lines(3000, |this, next| format!("s{next} = {}", node.replace('@', &format!("s{this}"))));
        let graph = format!("g (float[2] x) => (s3000) {{ s0 = SequenceConstruct(x) {chain} }}");
        assert_eq!(fold(&graph).0.len(), 3001);
    }
}

/// A recursion along the graph, or along a size's formula, would need far more than this stack.
#[test]
fn long_chains_need_no_deep_stack() {
    let chain = |steps: [&str; 3], start: &str, end: &str| {
        let nodes =
            lines(6000, |this, next| format!("v{next} = {}", steps[this % 3].replace('@', &format!("v{this}"))));
        let constants = "float gain = {1.5}, int64[1] two = {2}, int64[1] one = {1}";
        format!("g (float[N] x) => (float[] y) <{constants}> {{ v0 = {start} {nodes} y = {end} }}")
    };
    let graphs = [
        chain(["Mul(@, gain)", "Identity(@)", "Sin(@)"], "Neg(x)", "Neg(v6000)"),
        chain(["Add(@, v0)", "Div(@, two)", "Max(@, one)"], "Shape(x)", "ConstantOfShape(v6000)"),
    ];
    let work = move || graphs.iter().for_each(|graph| exercise(&parse(graph).unwrap()));
    std::thread::Builder::new().stack_size(384 << 10).spawn(work).unwrap().join().unwrap();
}

#[test]
fn absurd_sizes_are_an_error_in_every_command_that_runs_a_model() {
    let doubling = lines(50, |this, next| format!("c{next} = Concat <axis = 0> (c{this}, c{this})"));
    let inputs = lines(100, |this, _| format!("float[60000000] x{this},"));
    let workspace = Workspace::new();
    for (graph, message) in [
        ("(float[100000,100000,100000] x) => (float[] y) { y = ReduceSum(x) }".to_owned(), "too large to generate"),
        (format!("({inputs}) => (float[] y) {{ y = Add(x0, x99) }}"), "1 GiB for all inputs together"),
        (format!("(float[1] c0) => (float[] y) {{ {doubling} y = Relu(c50) }}"), "which does not fit in memory"),
    ] {
        workspace.write("big.onnxtxt", &format!("{HEADER} g {graph}"));
        for command in ["run big.onnxtxt", "bench big.onnxtxt", "verify big.onnxtxt big.onnxtxt --engine native"] {
            assert_contains(&workspace.run(command, 2).stderr, message);
        }
    }
}
