//! A seeded slice of the full run, and proof that the judge catches wrong passes.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use graphwright::check::golden::find_cases;
use graphwright::passes::{self, Level, Options};
use graphwright::rewrite::Pass;
use graphwright::target::Target;
use graphwright_differential::finding::{Finding, read_sample};
use graphwright_differential::generate::generate;
use graphwright_differential::judge::{Check, Failure, Judge, Subject};
use graphwright_differential::mutate::Corpus;
use graphwright_differential::sample::Sample;
use graphwright_differential::shrink::shrink;

const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

#[test]
fn a_seeded_slice_passes() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_graphwright-differential"));
    let output = command
        .args(["--graphs", "200", "--jobs", "2", "--out"])
        .arg(Path::new(SCRATCH).join("slice"))
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{text}");
}

#[test]
fn the_generator_reaches_every_rule() {
    let rules = passes::all().flat_map(|pass| (0..pass.rule_count()).map(|rule| (pass.name().to_owned(), rule)));
    let mut silent: BTreeSet<_> = rules.collect();
    for seed in 0..5000 {
        let model = generate(seed).model;
        // Some rules are overtaken by others unless their pass runs alone.
        let mut waiting = Options::default();
        waiting.only = silent.iter().map(|(pass, _)| pass.clone()).collect();
        for options in [Options::at(Level::All), waiting] {
            for rewrite in passes::optimize(&mut model.clone(), &options).unwrap().rewrites {
                silent.remove(&(rewrite.pass, rewrite.rule));
            }
        }
        // One pass waits for a target that lacks an operator, and that may refuse the model's opset.
        let mut targeted = Options::default();
        (targeted.only, targeted.target) = (vec!["decompose".into()], Target::CoreMl);
        for rewrite in passes::optimize(&mut model.clone(), &targeted).into_iter().flat_map(|record| record.rewrites) {
            silent.remove(&(rewrite.pass, rewrite.rule));
        }
        if silent.is_empty() {
            return;
        }
    }
    panic!("these rules never fire: {silent:?}");
}

/// A case whose header says `Cause: REMARK` must still need that exception.
#[test]
fn the_cases_that_once_failed_pass() {
    let (judge, paths) = (Judge::start().unwrap(), find_cases(&Path::new(env!("CARGO_MANIFEST_DIR")).join("cases")));
    for path in paths.unwrap() {
        let (name, text) = (path.display(), std::fs::read_to_string(&path).unwrap());
        let verdict = judge.judge_fully(&read_sample(&path).unwrap()).expect("ONNX Runtime runs every case");
        assert!(verdict.failure.is_none(), "{name}: {:?}", verdict.failure.map(|failure| Finding::of(&failure).detail));
        for cause in text.lines().filter_map(|line| line.strip_prefix("# Cause: ")) {
            assert!(verdict.remarks.iter().any(|remark| remark.ends_with(cause)), "{name}: {:?}", verdict.remarks);
        }
    }
}

fn judge_with(pass: Pass) -> Judge {
    Judge { custom: vec![pass], ..Judge::start().unwrap() }
}

/// The check that a pass fails on a case, which is given as its directives and its graph.
fn failed_check(pass: Pass, directives: &str, graph: &str) -> Option<Check> {
    let path = Path::new(SCRATCH).join(format!("{}.onnxtxt", pass.name()));
    let header = r#"<ir_version: 8, opset_import: ["" : 17]>"#;
    std::fs::write(&path, format!("# golden: 1\n# level: basic\n{directives}\n{header}\n{graph}")).unwrap();
    let subject = Subject::Pass(pass.name().into());
    judge_with(pass).fault(&read_sample(&path).unwrap(), &subject).map(|fault| fault.check)
}

/// The first failure that a judge finds.
fn first_failure(judge: &Judge) -> Failure {
    let corpus = Corpus::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../golden")).unwrap();
    let failure_of = |seed| judge.judge(&Sample::of_seed(seed, &corpus)?, seed)?.failure;
    (0..200).find_map(failure_of).expect("the wrong pass goes unnoticed")
}

#[test]
fn a_wrong_pass_is_caught_and_shrunk_to_a_golden_case() {
    let pass = Pass::new("drop-relu", "Wrong below zero").with_rule(["Relu"], |relu| relu.forward(relu.input(0)?));
    let judge = judge_with(pass);
    let failure = shrink(&judge, first_failure(&judge), |_| {});
    assert_eq!((&failure.subject, failure.fault.check), (&Subject::Pass("drop-relu".into()), Check::Answers));
    assert!(failure.sample.model.all_nodes().len() <= 2);

    let path = Path::new(SCRATCH).join("drop-relu.onnxtxt");
    std::fs::write(&path, Finding::of(&failure).case).unwrap();
    let reread = read_sample(&path).unwrap();
    assert!(judge.fault(&reread, &failure.subject).is_some());
    assert!(Judge::start().unwrap().judge(&reread, 0).unwrap().failure.is_none());
}

#[test]
fn a_pass_that_claims_to_be_exact_may_not_lose_the_sign_of_a_zero() {
    let graph = "g (float[2] x) => (float[2] y) <float zero = {0}> { t = Add(x, zero)  y = Neg(t) }";
    let pass = Pass::new("drop-add", "Wrong for -0").with_rule(["Add"], |add| add.forward(add.input(0)?));
    assert_eq!(failed_check(pass.clone(), "# input: x = 1, -0", graph), None);
    assert_eq!(failed_check(pass.keeping_every_bit(), "# input: x = 1, -0", graph), Some(Check::Answers));
}

/// Puts other operators, each of one operand, in the place of one.
fn replacing(name: &str, old: &'static str, new: &'static [&'static str]) -> Pass {
    Pass::new(name, "For a test").with_rule([old], move |node| {
        let (input, mut patch) = (node.input(0)?.id, node.patch());
        let result = new.iter().fold(input, |value, &op| patch.node(op, [value]));
        patch.finish(result)
    })
}

#[test]
fn a_rounding_pass_may_give_a_number_for_nan_but_not_the_reverse() {
    let (input, graph) = ("# input: x = 1, -1", |op| format!("g (float[2] x) => (float[2] y) {{ y = {op}(x) }}"));
    // The outputs pass. The proof comes after them, and finds that Abs is no square root.
    assert_eq!(failed_check(replacing("heal", "Sqrt", &["Abs"]), input, &graph("Sqrt")), Some(Check::Proof));
    assert_eq!(failed_check(replacing("spoil", "Abs", &["Sqrt"]), input, &graph("Abs")), Some(Check::Answers));
}

#[test]
fn a_pass_may_not_bring_in_what_tract_lacks() {
    let pass = replacing("wrap", "Abs", &["Relu", "Optional", "OptionalGetElement"]);
    let graph = "g (float[2] x) => (float[2] y) { y = Abs(x) }";
    assert_eq!(failed_check(pass, "# input: x = 1, 2", graph), Some(Check::Tract));
}

#[test]
fn a_last_bit_may_not_become_a_whole_step() {
    let graph = "g (float[1] x) => (float[1] y) { t = Abs(x)  y = Floor(t) }";
    let pass = || replacing("invert-twice", "Abs", &["Reciprocal", "Reciprocal"]);
    // The outputs agree for a power of two, and then only the proof shows the fault.
    assert_eq!(failed_check(pass(), "# input: x = 8", graph), Some(Check::Proof));
    assert_eq!(failed_check(pass(), "# input: x = 7", graph), Some(Check::Answers));
}
