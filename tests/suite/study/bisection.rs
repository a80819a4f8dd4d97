//! Bisection, on rules that are wrong on purpose.

use graphwright::check::golden::Harness;
use graphwright::check::{self, Bisection, Engine, VerifyOptions};
use graphwright::passes::Options;
use graphwright::rewrite::{Pass, Rule, matching};
use tempfile::TempDir;

use crate::support::{assert_contains, model, require};

/// Right only where the input is never negative.
const DROP_ABS: Pass = Pass::exact("drop-abs", "", &[Rule::on(&["Abs"], |abs| abs.forward(abs.input(0)?))]);

/// Takes a negated Sigmoid to be too small for Tanh to matter, and so relies on nodes that it does not remove.
const DROP_TANH: Pass = Pass::exact(
    "drop-tanh",
    "",
    &[Rule::on(&["Tanh"], |tanh| {
        matching!(tanh.input(0)?.made_by("Neg")?.input(0)?.made_by("Sigmoid").is_ok());
        tanh.forward(tanh.input(0)?)
    })],
);

/// Writes a node that no engine can load.
const BAD_MODE: Pass = Pass::exact(
    "bad-mode",
    "",
    &[Rule::on(&["Floor"], |floor| {
        let mut patch = floor.patch();
        let result = patch.node(graphwright::ir::Operator::new("Ceil").with("mode", "down"), floor.inputs());
        patch.finish(result)
    })],
);

const BROKEN: [Pass; 3] = [DROP_ABS, DROP_TANH, BAD_MODE];

fn bisect(graph: &str) -> Option<Bisection> {
    require(&[Engine::Ort]);
    let mut options = Options::default();
    options.custom = BROKEN.into();
    check::bisect(&model(graph), &options, &VerifyOptions::default()).unwrap()
}

/// The operators of the offered case, which must fail as a golden case even once it is blessed.
fn operators_of_case(found: &Bisection) -> Vec<String> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("case.onnxtxt");
    std::fs::write(&path, found.case.as_ref().unwrap()).unwrap();
    let mut harness = Harness::new(&[Engine::Ort]).unwrap();
    (harness.bless, harness.custom) = (true, BROKEN.into());
    let failures = harness.check(&path).failures.join("\n");
    assert_contains(&failures, "numbers under ONNX Runtime");
    assert_contains(&failures, &format!(": {} replaces", found.pass));
    let case = check::golden::Case::read(&path).unwrap();
    case.model().all_nodes().into_iter().map(|node| case.model()[node].op().to_string()).collect()
}

#[test]
fn the_wrong_rewrite_is_told_from_right_ones_of_the_same_pass() {
    let found = bisect(
        "g (float[N,4] x) => (float[N,4] y) <float[4] b = {1,2,3,4}> {
            a = Identity(x)  positive = Exp(a)  harmless = Abs(positive)  signed = Sub(harmless, b)
            harmed = Abs(signed)  c = Identity(harmed)  d = Elu(c)  later = Abs(d)  y = Add(later, b) }",
    )
    .unwrap();
    assert_eq!((found.rewrite, found.rewrites, &*found.pass), (3, 5, "drop-abs"));
    assert_eq!(found.removed, ["Abs `harmed`"]);
    assert_eq!(found.tensor.as_ref().unwrap().name, "harmed");
    assert_eq!(operators_of_case(&found), ["Abs"]);
}

#[test]
fn the_case_grows_to_the_neighbours_that_the_rule_looks_at() {
    let graph = "g (float[N] x) => (float[N] y) { a = Cos(x)  b = Sigmoid(a)  c = Neg(b)  d = Tanh(c)  y = Sin(d) }";
    assert_eq!(operators_of_case(&bisect(graph).unwrap()), ["Sigmoid", "Neg", "Tanh"]);
}

#[test]
fn a_rewrite_in_a_branch_is_shown_on_the_node_around_it() {
    let found = bisect(
        "g (bool c, float[8] x) => (float[8] y) { s = Sin(x)  chosen = If(c) <
            then_branch = t () => (float[8] a) { m = Abs(s)  a = Exp(m) },
            else_branch = e () => (float[8] b) { b = Cos(s) }>  y = Neg(chosen) }",
    )
    .unwrap();
    assert_eq!(found.tensor.as_ref().unwrap().name, "chosen");
    assert_eq!(operators_of_case(&found).last().unwrap(), "If");
}

#[test]
fn a_result_that_no_longer_loads_is_bisected_too() {
    let found = bisect("g (float[4] x) => (float[4] y) { a = Identity(x)  b = Floor(a)  y = Neg(b) }").unwrap();
    assert_eq!((found.rewrite, &*found.pass, found.tensor.is_none()), (2, "bad-mode", true));
    assert_eq!(operators_of_case(&found), ["Floor"]);
}

#[test]
fn right_answers_leave_nothing_to_find() {
    assert!(bisect("g (float[4] x) => (float[4] y) { a = Exp(x)  b = Abs(a)  y = Neg(b) }").is_none());
}
