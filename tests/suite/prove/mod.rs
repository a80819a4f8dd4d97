//! Checking each rewrite by itself: that it can fail, that it proves what it should, and what users see of it.

mod cases;

use std::collections::BTreeSet;

use graphwright::check::Engine;
use graphwright::check::golden::Harness;
use graphwright::passes::{self, Level, Options};
use graphwright::prove::{Method, Refutation, Verdict};
use graphwright::rewrite::{Pass, matching};
use graphwright::text;
use serde_json::json;

use crate::cli::Workspace;
use crate::support::{HEADER, assert_contains, in_repository, model, require};

#[test]
fn no_wrong_rewrite_is_proved_and_nine_in_ten_are_refuted() {
    let cases = cases::read("wrong.txt");
    let verdicts = cases.iter().map(|case| (&case.name, case.verdict()));
    let missed: Vec<_> = verdicts.filter(|(_, verdict)| verdict != "refuted").collect();
    println!("of {} wrong rewrites, these are not refuted: {missed:#?}", cases.len());
    assert!(missed.iter().all(|(_, verdict)| !verdict.starts_with("proved")));
    assert!(cases.len() >= 50 && 10 * missed.len() <= cases.len());

    let folders =
        in_repository("src/passes").read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir());
    let families: BTreeSet<String> = folders.map(|folder| folder.file_name().into_string().unwrap()).collect();
    let covered: BTreeSet<String> = cases.into_iter().map(|case| case.heading).collect();
    assert!(covered.is_superset(&families), "each of {families:?} has its wrong rewrites");
}

#[test]
fn right_rewrites_get_their_verdicts() {
    let verdicts = cases::read("right.txt").into_iter().map(|case| (case.verdict(), case));
    let others = verdicts.filter(|(verdict, case)| !verdict.starts_with(&case.heading));
    assert_eq!(others.map(|(verdict, case)| format!("{}: {verdict}", case.name)).collect::<Vec<_>>(), [""; 0]);
}

fn proving(pass: &Pass) -> Options {
    let mut options = Options::default();
    (options.custom, options.prove) = (vec![pass.clone()], true);
    options
}

/// Optimizes a graph with a pass that must be refuted, and holds the golden case to failing for that reason.
fn refutation(graph: &str, pass: Pass) -> (Refutation, Vec<String>) {
    require(&[Engine::Ort]);
    let record = passes::optimize(&mut model(graph), &proving(&pass)).unwrap();
    let (refutation, workspace) = (record.refutation.expect("the pass is wrong"), Workspace::new());
    workspace.write("case.onnxtxt", refutation.case.as_ref().expect("the fault has a case"));
    let mut harness = Harness::new(&[Engine::Ort]).unwrap();
    (harness.custom, harness.bless) = (vec![pass], true);
    let failures = harness.check(&workspace.path("case.onnxtxt")).failures;
    assert!(failures.iter().any(|failure| failure.starts_with("proof: Rewrite #1 is refuted")), "{failures:?}");
    (refutation, failures)
}

fn dropping(operator: &'static str) -> Pass {
    Pass::new("drop", "").with_rule([operator], |node| node.forward(node.input(0)?))
}

#[test]
fn a_refuted_rewrite_is_not_made_and_ends_the_run() {
    let mut graph =
        model("g (float[N] x) => (float[N] y) { i = Identity(x)  a = Abs(i)  j = Identity(a)  y = Exp(j) }");
    let record = passes::optimize(&mut graph, &proving(&dropping("Abs"))).unwrap();
    assert_eq!(
        record.rewrites.iter().map(|rewrite| rewrite.verdict.clone()).collect::<Vec<_>>(),
        [Some(Verdict::Proved(Method::IndexMaps))]
    );
    assert_eq!(record.proof().counts.to_string(), "1 proved, 1 refuted");
    assert_eq!(record.refutation.unwrap().rewrite, 2);
    assert_contains(&text::print(&graph), "Abs");
}

#[test]
fn the_case_is_small_and_fails_in_onnx_runtime_too() {
    let graph = "g (float[N,2] x) => (float[N,2] y) { s = Sin(x)  t = Tanh(s)  a = Abs(t)  y = Exp(a) }";
    let (found, failures) = refutation(graph, dropping("Abs"));
    assert_contains(&found.to_string(), "drop replaces Abs `a` by nothing, and `a`[");
    assert_eq!(found.sizes.keys().collect::<Vec<_>>(), ["N"]);
    assert!(!found.case.unwrap().contains("Tanh"));
    assert!(failures.iter().any(|failure| failure.starts_with("numbers under ONNX Runtime")), "{failures:?}");
}

#[test]
fn the_case_keeps_what_the_rule_looks_at() {
    let pass = Pass::new("drop", "").with_rule(["Abs"], |abs| {
        matching!(abs.input(0)?.made_by("Sin").is_ok());
        abs.forward(abs.input(0)?)
    });
    let (found, _) = refutation("g (float[3] x) => (float[3] y) { s = Sin(x)  a = Abs(s)  y = Exp(a) }", pass);
    assert_contains(&found.case.unwrap(), "Sin");
}

#[test]
fn a_fault_in_a_branch_that_needs_no_particular_size_is_found() {
    let graph = "g (float[N] x, bool c) => (float[N] y) { y = If(c) <
        then_branch = t () => (float[N] b) { a = Abs(x)  b = Exp(a) },
        else_branch = e () => (float[N] d) { d = Neg(x) }> }";
    refutation(graph, dropping("Abs"));
}

#[test]
fn a_fault_at_large_sizes_names_the_size() {
    let graph = "g (float[N] x) => (float[?] y) <int64[1] s = {0}, int64[1] e = {5000000000}> { a = Slice(x, s, e)  y = Exp(a) }";
    assert_eq!(refutation(graph, dropping("Slice")).0.sizes["N"], 5_000_000_001);
}

#[test]
fn a_size_that_cannot_reach_the_branch_refutes_nothing() {
    let graph = "g (float[N] x) => (float[?] y) <int64[1] s = {0}, int64[1] e = {8}> { n = Shape(x)  c = Less(n, e)  y = If(c) <
        then_branch = t () => (float[?] b) { a = Slice(x, s, e)  b = Exp(a) },
        else_branch = f () => (float[?] d) { d = Neg(x) }> }";
    let proof = passes::optimize(&mut model(graph), &proving(&dropping("Slice"))).unwrap().proof();
    assert_eq!(proof.passes["drop"].to_string(), "0 proved, 1 tested");
}

#[test]
fn a_case_may_state_that_its_rule_trusts_the_inputs() {
    require(&[Engine::Ort]);
    let (workspace, mut harness) = (Workspace::new(), Harness::new(&[Engine::Ort]).unwrap());
    (harness.custom, harness.bless) = (vec![dropping("Abs")], true);
    let failures = |directive: &str, source: &str| {
        let graph = format!("g (float[2] x) => (float[2] y) {{ s = {source}(x)  a = Abs(s)  y = Sin(a) }}");
        workspace.write("case.onnxtxt", &format!("# golden: 1\n# range: x = 1..2\n{directive}\n{HEADER}\n{graph}"));
        harness.check(&workspace.path("case.onnxtxt")).failures.join("\n")
    };
    assert_contains(&failures("", "Tanh"), "is refuted");
    assert_eq!(failures("# no-proof: pixels are never negative", "Tanh"), "");
    assert_contains(&failures("# no-proof: pixels are never negative", "Exp"), "remove `no-proof`");
}

#[test]
fn proving_changes_nothing_in_the_result() {
    let original = graphwright::load(in_repository("examples/six_nodes.onnxtxt")).unwrap();
    let [plain, proved] = [false, true].map(|prove| {
        let (mut optimized, mut options) = (original.clone(), Options::at(Level::All));
        options.prove = prove;
        let record = passes::optimize(&mut optimized, &options).unwrap();
        assert!(record.rewrites.iter().all(|rewrite| rewrite.verdict.is_some() == prove));
        text::print(&optimized)
    });
    assert_eq!(plain, proved);
}

#[test]
fn the_commands_show_each_verdict() {
    let workspace = Workspace::new();
    let flags = "six.onnxtxt --level extended --prove";
    let (report, explanation) =
        (workspace.json(&format!("optimize {flags} -o out.onnx"), 0), workspace.json(&format!("explain {flags}"), 0));
    let counts = ["proved", "tested", "skipped", "refuted"].map(|verdict| report["proof"][verdict].clone());
    assert_eq!(counts, [explanation["rewrites"].clone(), json!(0), json!(0), json!(0)]);
    assert_eq!(workspace.json("optimize six.onnxtxt -o out.onnx", 0)["proof"], json!(null));

    let fused =
        explanation["fired"].as_array().unwrap().iter().find(|group| group["pass"] == "gemm-activation").unwrap();
    assert_eq!(fused["rewrites"][0]["proof"], json!({"verdict": "proved", "method": "expansion", "reason": null}));
    assert_contains(&workspace.run(&format!("explain {flags}"), 0).stdout, "proved by expansion");
    assert_contains(
        &workspace.run(&format!("explain {flags} --pass gemm-activation"), 0).stdout,
        "(proved by expansion)",
    );
    assert_contains(
        &workspace.run(&format!("report {flags} --no-verify -o page.html"), 0).stdout,
        "Proof at level extended",
    );
    assert_contains(&workspace.read("page.html"), "proved by expansion");
}
