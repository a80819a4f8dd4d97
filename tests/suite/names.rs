//! Whatever a model calls its parts, the names stay text, and come back as they were.

use std::fs;

use graphwright::check::{Engine, Tensors};
use graphwright::npz;
use graphwright::tensor::Tensor;

use crate::cli::Workspace;
use crate::support::{HEADER, assert_contains, require};

/// Clears the screen, starts a line of its own, and reverses the text.
const ACTIVE: &str = "\x1b[2J\nforged\u{202e}\u{9b}\r";

/// A model in which `@` stands for something in each name.
fn named(activation: &str) -> String {
    format!(
        r#"<ir_version: 8, opset_import: ["" : 17], producer_name: "@", doc_string: "@", metadata_props: ["@": "@"]>
        "g@" (float["n@",2] "x@") => (float["n@",2] "y@", float["n@",2] "z@") <float[2,2] "w@" = {{1, 2, 3, 4}}> {{
            ["copy@"] "c@" = Identity("x@")
            ["product@"] "p@" = MatMul("c@", "w@")
            ["square@"] "z@" = MatMul("p@", "w@")
            ["last@"] "y@" = {activation}("p@")
        }}"#
    )
}

#[test]
fn no_command_lets_a_name_act_on_the_terminal() {
    require(&[Engine::Ort]);
    let workspace = Workspace::new();
    let models = [
        ("a", named("Relu")),
        ("b", named("Neg")),
        ("other", named("Relu").replace("y@", "v@").replace("x@", "u@")),
        ("custom", named(r#""d@"."Op@""#).replace("17]", r#"17, "d@" : 1]"#)),
        ("broken", named("Relu").replace(r#"Identity("x@")"#, r#"Identity("absent@")"#)),
    ];
    models.iter().for_each(|(file, text)| workspace.write(file, &text.replace('@', ACTIVE)));
    let x = Tensor::new(&[1, 2], vec![1f32, -2.0]).unwrap();
    npz::write(workspace.path("x.npz"), &Tensors::from([(format!("x{ACTIVE}"), x)])).unwrap();
    for (line, status) in [
        ("optimize a -o out.onnx --verify", 0),
        ("optimize custom -o out.onnx", 0),
        ("optimize a -o out.onnx --to absent", 2),
        ("run a", 0),
        ("run a --engine ort --provider cpu", 0),
        ("run custom", 2),
        ("run custom --engine ort", 2),
        ("run other --inputs x.npz", 2),
        ("verify a a", 0),
        ("verify a b", 1),
        ("verify a other", 1),
        ("verify custom custom", 2),
        ("levels a", 0),
        ("levels custom", 2),
        ("quantize a -o out.onnx --calibration x.npz --exclude square*", 0),
        ("bench a --profile --rounds 1 --round-time 1", 0),
        ("inspect custom --all", 0),
        ("inspect custom --graph", 0),
        ("inspect broken", 2),
        ("diff a custom", 1),
        ("diff a other --all", 0),
        ("explain a --all", 0),
        ("explain a --node copy*", 0),
        ("portable custom", 1),
        ("portable custom --fix -o out.onnx", 2),
        ("report custom -o out.dot", 0),
    ] {
        for form in ["", " --json"] {
            let ended = workspace.run(&format!("{line}{form}"), status);
            let shown = ended.stdout + &ended.stderr;
            let is_active = |c: char| c != '\n' && c.is_control() || c == '\u{202e}';
            let is_forged = |line: &str| line.trim_start().starts_with("forged");
            assert!(!shown.contains(is_active) && !shown.lines().any(is_forged), "{line}{form}:\n{shown}");
        }
    }
    assert_eq!(workspace.json("run a", 0)["outputs"][0]["name"], format!("y{ACTIVE}"));
}

#[test]
fn a_text_model_with_control_characters_is_read_back() {
    let workspace = Workspace::new();
    workspace.write("a", &format!("# \x07\n{}", named("Relu").replace('@', "\x1b\0")));
    workspace.run("optimize a -o b.onnxtxt --level disable", 0);
    assert_eq!(workspace.json("inspect b.onnxtxt", 0)["doc"], "\x1b\0");
}

#[test]
fn names_that_are_not_utf8_come_back_and_run() {
    require(&[Engine::Ort, Engine::Tract]);
    let workspace = Workspace::new();
    let model = graphwright::text::parse(&named("Relu").replace('@', "~")).unwrap();
    let latin = |byte| if byte == b'~' { 0xe9 } else { byte };
    let content: Vec<u8> = graphwright::onnx::encode(&model).unwrap().into_iter().map(latin).collect();
    fs::write(workspace.path("a.onnx"), &content).unwrap();

    workspace.run("optimize a.onnx -o same.onnx --level disable", 0);
    assert_eq!(fs::read(workspace.path("same.onnx")).unwrap(), content);
    for engine in ["ort", "native"] {
        workspace.run(&format!("optimize a.onnx -o b.onnx --verify --engine {engine}"), 0);
    }
    assert_contains(&workspace.run("run b.onnx --engine tract", 0).stdout, r"y\xe9");
    assert!(fs::read(workspace.path("b.onnx")).unwrap().windows(4).any(|field| field == b"\x0a\x02y\xe9"));
    assert_contains(&workspace.run("optimize a.onnx -o b.onnxtxt", 2).stderr, "a name that is not UTF-8");
}

#[test]
fn errors_name_the_true_cause() {
    let (workspace, graph) = (Workspace::new(), "g (float[2] x) => (float[2] y)");
    let relu = format!("{graph} {{ y = Relu(x) }}");
    for (text, cause) in [
        (relu.clone(), "the model has no header, such as `<ir_version: 10, opset_import"),
        (format!("<ir_version: 8> {relu}"), "the header of the model lacks `opset_import`"),
        (format!(r#"<opset_import: ["" : 17]> {relu}"#), "the header of the model lacks `ir_version`"),
        (format!("<ir_version: 8, opset_import: []> {relu}"), "imports no operator set"),
        (format!("{HEADER} {relu} F (a) => (b) {{ b = Neg(a) }}"), "function `F` has no header"),
        (format!("{HEADER} {graph} <float[2] w> {{ y = Add(x, w) }}"), "`w` is declared, but has no elements"),
        (format!("{HEADER} {graph} <float w = {{1, 2}}> {{ y = Add(x, w) }}"), "float needs 1 values"),
    ] {
        workspace.write("m", &text);
        assert_contains(&workspace.run("optimize m -o out.onnx", 2).stderr, cause);
    }
    workspace.write("m", &format!("{HEADER} g (float x) => (float y) {{ y = Relu(x) }}"));
    npz::write(workspace.path("x.npz"), &Tensors::from([("x".to_owned(), Tensor::scalar(1f64))])).unwrap();
    assert_contains(&workspace.run("run m --inputs x.npz", 2).stderr, "must be float, but is double\n");
    assert!(!workspace.run("run m", 0).stdout.contains("float[]"));

    let large = format!("# golden: 1\n# level: basic\n{HEADER} {graph} <float[9000000,2] w> {{ y = Add(x, w) }}");
    workspace.write("large.onnxtxt", &large);
    assert_contains(&workspace.run("golden large.onnxtxt --engine native", 1).stdout, "the limit of 64 MiB");
}
