//! A seeded slice of the full run, and proof that the judge catches wrong passes.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use graphwright::check::Engine;
use graphwright::passes::{self, Level, Options};
use graphwright::rewrite::Pass;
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
    let output = command.args(["--graphs", "200", "--out"]).arg(Path::new(SCRATCH).join("slice")).output().unwrap();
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
        if silent.is_empty() {
            return;
        }
    }
    panic!("these rules never fire: {silent:?}");
}

/// The first failure that a judge finds.
fn first_failure(judge: &Judge) -> Failure {
    Engine::Ort.require().unwrap();
    let corpus = Corpus::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../golden")).unwrap();
    let failure_of = |seed| judge.judge(&Sample::of_seed(seed, &corpus)?, seed)?.failure;
    (0..200).find_map(failure_of).expect("the wrong pass goes unnoticed")
}

#[test]
fn a_wrong_pass_is_caught_and_shrunk_to_a_golden_case() {
    let pass = Pass::new("drop-relu", "Wrong below zero").with_rule(["Relu"], |relu| relu.forward(relu.input(0)?));
    let judge = Judge { custom: vec![pass], ..Judge::default() };
    let failure = shrink(&judge, first_failure(&judge), |_| {});
    assert_eq!((&failure.subject, failure.fault.check), (&Subject::Pass("drop-relu".into()), Check::Answers));
    assert!(failure.sample.model.all_nodes().len() <= 2);

    let path = Path::new(SCRATCH).join("drop-relu.onnxtxt");
    std::fs::write(&path, Finding::of(&failure).case).unwrap();
    let reread = read_sample(&path).unwrap();
    assert!(judge.fault(&reread, &failure.subject).is_some());
    assert!(Judge::default().judge(&reread, 0).unwrap().failure.is_none());
}

#[test]
fn a_pass_that_claims_to_be_exact_may_not_lose_the_sign_of_a_zero() {
    let path = Path::new(SCRATCH).join("signed-zero.onnxtxt");
    let case = r#"# golden: 1
        # level: basic
        # input: x = 1, -0
        <ir_version: 8, opset_import: ["" : 17]>
        g (float[2] x) => (float[2] y) <float zero = {0}> { t = Add(x, zero)  y = Neg(t) }"#;
    std::fs::write(&path, case).unwrap();
    let pass = Pass::new("drop-add", "Wrong for -0").with_rule(["Add"], |add| add.forward(add.input(0)?));
    let fails = |pass| {
        let judge = Judge { custom: vec![pass], ..Judge::default() };
        judge.judge(&read_sample(&path).unwrap(), 0).unwrap().failure.is_some()
    };
    assert!(!fails(pass.clone()));
    assert!(fails(pass.keeping_every_bit()));
}
