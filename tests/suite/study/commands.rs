//! `passes`, `explain`, `inspect`, `diff`, and the flags of `optimize` that look into a run.

use serde_json::json;

use crate::cli::Workspace;
use crate::support::{HEADER, assert_contains};

/// Dense layers whose products are read twice, so that none becomes a Gemm.
fn layers(count: usize) -> String {
    let layer = |n: usize| {
        format!(
            "[fc{n}] p{n} = MatMul(x{n}, w)  s{n} = Add(p{n}, b)  c{n} = Identity(s{n})  [aux{n}] x{} = Mul(c{n}, p{n})\n",
            n + 1
        )
    };
    let body: String = (0..count).map(layer).collect();
    format!(
        "{HEADER} g (float[N,2] x0) => (float[N,2] x{count}) <float[2,2] w = {{1,2,3,4}}, float[2] b = {{1,2}}> {{ {body} }}"
    )
}

#[test]
fn passes_names_every_pass_on_one_screen_and_describes_them_on_request() {
    let workspace = Workspace::new();
    let (brief, full) = (workspace.run("passes --skip identity", 0).stdout, workspace.run("passes --all", 0).stdout);
    assert!(brief.lines().count() <= 24, "{brief}");
    assert_contains(&brief, "basic    off  identity");
    for pass in graphwright::passes::all() {
        assert_contains(&brief, pass.name());
        assert_contains(&full, pass.summary());
    }
}

#[test]
fn passes_says_which_flag_turns_a_pass_off_and_shows_an_example() {
    let workspace = Workspace::new();
    let text = workspace.run("passes matmul-add --exact", 0).stdout;
    for part in ["no, --exact leaves it out", "MatMulAddFusion", "h = MatMul(x, w)", "y = Gemm(x, w, b)"] {
        assert_contains(&text, part);
    }
    assert_eq!(workspace.json("passes gemm-activation", 0)["passes"][0]["on"], false);
    assert_eq!(workspace.json("passes gemm-activation --level extended", 0)["passes"][0]["on"], true);
    assert_contains(&workspace.run("passes --skip matmul-ad", 2).stderr, "did you mean `matmul-add`");
}

#[test]
fn every_example_shows_a_change() {
    let workspace = Workspace::new();
    for pass in graphwright::passes::all() {
        let example = &workspace.json(&format!("passes {}", pass.name()), 0)["passes"][0]["example"];
        assert_ne!(example["before"], example["after"], "{}", pass.name());
    }
}

#[test]
fn explain_groups_repeated_layers() {
    let workspace = Workspace::new();
    workspace.write("deep.onnxtxt", &layers(200));
    let text = workspace.run("explain deep.onnxtxt", 0).stdout;
    assert_contains(&text, "matmul-add x200, first at Add `s0`\n    MatMul `fc0` is also used by Mul `aux0`");
    assert!(text.lines().count() < 20, "{text}");
    let found = workspace.json("explain deep.onnxtxt --pass identity", 0);
    assert_eq!((found["fired"][0]["rewrites"].as_array().unwrap().len(), &found["declined"]), (200, &json!([])));
    assert_contains(&workspace.run("explain deep.onnxtxt --node fc7", 0).stdout, "is also used by Mul `aux7`");
}

/// Attention with a step between its scores and its Softmax.
fn attention(step: &str, outputs: &str) -> String {
    format!(
        "{HEADER} g (float[N,S,4] q, float[N,4,S] k, float[N,S,4] v) => (float[N,S,4] y{outputs}) {{
            [scores] s = MatMul(q, k)  [odd] t = {step}(s)  p = Softmax(t)  [mix] y = MatMul(p, v) }}"
    )
}

#[test]
fn explain_and_the_report_name_the_node_at_which_attention_stopped_matching() {
    let workspace = Workspace::new();
    workspace.write("capped.onnxtxt", &attention("Tanh", ""));
    for (level, pass) in [("basic", "standard-attention"), ("extended", "attention")] {
        let (flags, reason) =
            (format!("capped.onnxtxt --level {level}"), "the match stopped at Tanh `odd`: expected a scale");
        assert_contains(
            &workspace.run(&format!("explain {flags}"), 0).stdout,
            &format!("{pass} at MatMul `mix`\n    {reason}"),
        );
        let found = workspace.json(&format!("explain {flags}"), 0);
        let [group] = &found["declined"].as_array().unwrap()[..] else { panic!("{found}") };
        assert_contains(group["places"][0]["reason"].as_str().unwrap(), reason);
        workspace.run(&format!("report {flags} -o page.html"), 0);
        assert_contains(&std::fs::read_to_string(workspace.path("page.html")).unwrap(), "the match stopped at Tanh");
    }
}

#[test]
fn explain_speaks_of_the_relatives_of_what_it_fuses() {
    let workspace = Workspace::new();
    for (body, flags, reason) in [
        ("a = Add(x, three)  r = Relu(a)  m = Min(r, six)  p = Mul(x, m)  y = Div(p, six)", "", "one Clip with both"),
        ("n = ReduceL2 <axes = [-1]> (x)  m = Max(n, tiny)  y = Div(x, m)", "", "stopped at ReduceL2"),
        (
            "m = GlobalAveragePool(x)  d = Sub(x, m)  s = Mul(d, d)  v = GlobalAveragePool(s)  a = Add(v, tiny)
             r = Sqrt(a)  y = Div(d, r)",
            "",
            "an instance normalization is not fused",
        ),
        ("s = MatMul(x, x)  c = Conv(s, w)  p = Softmax(c)  y = MatMul(p, x)", "", "stopped at Conv"),
        ("s = Sigmoid(x)  y = Mul(x, s)", " --target tensorrt", "has no Swish"),
    ] {
        let constants = "<float three = {3}, float six = {6}, float tiny = {1e-5}, float[2,2,1,1] w = {1, 2, 3, 4}>";
        let graph = format!("{HEADER} g (float[1,2,4,4] x) => (float[1,2,4,4] y) {constants} {{ {body} }}");
        workspace.write("model.onnxtxt", &graph);
        assert_contains(&workspace.run(&format!("explain model.onnxtxt{flags}"), 0).stdout, reason);
    }
}

#[test]
fn the_report_takes_the_opset_that_it_advises() {
    let workspace = Workspace::new();
    workspace.write("model.onnxtxt", &attention("Identity", ""));
    let found = workspace.json("report model.onnxtxt -o graph.dot --opset 23 --nonempty-inputs --no-verify", 0);
    assert_contains(&workspace.read("graph.dot"), "Attention");
    assert_eq!(found["written"][0]["path"], "graph.dot");
}

#[test]
fn explain_names_a_flag_only_if_it_fuses_the_attention() {
    let workspace = Workspace::new();
    let explain = |model: &str, flags: &str| {
        workspace.write("model.onnxtxt", model);
        workspace.run(format!("explain model.onnxtxt {flags}").trim_end(), 0).stdout
    };
    let plain = attention("Identity", "");
    assert_contains(&explain(&plain, ""), "try --opset 23 --nonempty-inputs; --level extended fuses it");
    for flags in ["--opset 23 --nonempty-inputs", "--level extended"] {
        let text = explain(&plain, flags);
        assert!(text.contains("Softmax =>") && !text.contains("Declined"), "{text}");
    }
    assert!(!explain(&plain, "--target openvino").contains("fuses it for ONNX Runtime"));
    assert_contains(&explain(&plain, "--target coreml"), "has no Attention");
    let shared = explain(&attention("Identity", ", float[N,S,S] p"), "");
    assert_contains(&shared, "Softmax `p` is also used as a graph output");
    assert!(!shared.contains("--opset"), "{shared}");
}

#[test]
fn explain_follows_a_node_both_ways() {
    let workspace = Workspace::new();
    let gone = &workspace.json("explain six.onnxtxt --level extended --node product", 0)["nodes"][0];
    assert_eq!(gone["heirs"], json!(["FusedGemm `active`"]));
    let new = &workspace.json("explain six.onnxtxt --level extended --node active", 0)["nodes"][1];
    assert_eq!(new["sources"], json!(["MatMul `product`", "Add `sum`", "Relu `active`"]));
    assert_contains(&workspace.run("explain six.onnxtxt", 0).stdout, "--level extended would add: gemm-activation x1");
    assert_contains(&workspace.run("explain six.onnxtxt --node prodcut", 2).stderr, "did you mean `product`");
}

#[test]
fn inspect_counts_at_the_given_sizes() {
    let found = Workspace::new().json("inspect six.onnxtxt --dim N=10", 0);
    assert_eq!((&found["nodes"], &found["parameters"]), (&json!(6), &json!({"float": 21})));
    assert_eq!(found["inputs"][0]["type"], "float[N,4]");
    // The product, three elementwise operators on it, and the sum of two biases.
    assert_eq!(found["cost"]["flops"], f64::from(2 * 10 * 4 * 3 + 3 * 30 + 3));
    assert_contains(&Workspace::new().run("inspect six.onnxtxt --dim M=10", 2).stderr, "no dynamic dimension `M`");
}

#[test]
fn inspect_shows_denotations_and_metadata() {
    let workspace = Workspace::new();
    let mut model = graphwright::load(workspace.path("six.onnxtxt")).unwrap();
    let main = model.main();
    model[main].input_infos_mut().for_each(|info| info.ty.as_mut().unwrap().denotation = Some("IMAGE".into()));
    model.header.notes = graphwright::ir::Notes::new(None, vec![("key".into(), "a\nb".into())], Default::default());
    graphwright::save(&model, workspace.path("noted.onnx")).unwrap();
    let text = workspace.run("inspect noted.onnx", 0).stdout;
    assert_contains(&text, "float[N,4]  IMAGE");
    assert_contains(&text, "key = a\\nb");
    assert_contains(&workspace.run("inspect noted.onnx --graph", 0).stdout, "copy = Identity(active)");
}

#[test]
fn diff_answers_with_its_status() {
    let workspace = Workspace::new();
    let six = workspace.read("six.onnxtxt");
    workspace.write("renamed.onnxtxt", &six.replace("product", "p").replace("weight", "w"));
    workspace.run("diff six.onnxtxt renamed.onnxtxt", 0);
    workspace.write("retrained.onnxtxt", &six.replace("0.5, -0.3", "0.75, -0.3"));
    let text = workspace.run("diff six.onnxtxt retrained.onnxtxt", 1).stdout;
    assert_contains(&text, "`weight`: 1 of 12 elements changed, by at most 2.5e-1");
    workspace.run("optimize six.onnxtxt -o basic.onnx", 0);
    let found = workspace.json("diff six.onnxtxt basic.onnx", 1);
    assert_eq!((&found["gone"], &found["new"]), (&json!({"Add": 2, "Identity": 1, "MatMul": 1}), &json!({"Gemm": 1})));
}

#[test]
fn each_dump_is_the_graph_that_stop_after_gives() {
    let workspace = Workspace::new();
    workspace.run("optimize six.onnxtxt -o out.onnx --dump steps", 0);
    let dumps = ["0-start", "1-constant-folding", "2-identity", "3-matmul-add"];
    assert_eq!(workspace.path("steps").read_dir().unwrap().count(), dumps.len());
    for (count, name) in dumps.iter().enumerate() {
        workspace.run(&format!("optimize six.onnxtxt -o part.onnx --stop-after {count}"), 0);
        assert_eq!(workspace.run("inspect part.onnx --graph", 0).stdout, workspace.read(&format!("steps/{name}.txt")));
    }
}

#[test]
fn a_failed_verification_names_the_rewrite_and_saves_its_case() {
    let workspace = Workspace::new();
    let graph = "g (float[64] a, float[64] b) => (float[64] y) { c = Identity(a)  r = Reciprocal(b)  y = Mul(c, r) }";
    workspace.write("quotient.onnxtxt", &format!("{HEADER}{graph}"));
    let found =
        workspace.json("optimize quotient.onnxtxt -o out.onnx --verify --tolerance 0 --save-case case.onnxtxt", 1);
    assert_eq!((&found["bisection"]["rewrite"], &found["bisection"]["pass"]), (&json!(2), &json!("reciprocals")));
    assert_contains(&workspace.run("golden case.onnxtxt --engine ort --bless", 1).stdout, "rewrite #1 of 1");
    assert!(!workspace.path("out.onnx").exists());
}
