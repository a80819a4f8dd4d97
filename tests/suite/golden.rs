//! The cases under `golden/`.

use graphwright::check::golden::{Case, Harness, find_cases};
use graphwright::passes;

use crate::support::{ORACLES, in_repository, require};

#[test]
fn every_case_passes_under_both_oracles() {
    require(&ORACLES);
    let harness = Harness::new(&ORACLES).unwrap();
    let outcomes = find_cases(&in_repository("golden")).unwrap().into_iter().map(|path| harness.check(&path));
    let failed: Vec<_> = outcomes.filter(|outcome| !outcome.failures.is_empty()).map(|o| o.to_string()).collect();
    assert!(failed.is_empty(), "{} cases failed; see docs/internals/testing.md\n{}", failed.len(), failed.concat());
}

#[test]
fn every_pass_has_a_case_that_fires_and_one_that_refuses() {
    let read =
        |path: std::path::PathBuf| Case::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let cases: Vec<Case> = find_cases(&in_repository("golden")).unwrap().into_iter().map(read).collect();
    let without = |is_wanted: fn(&Case) -> bool| -> Vec<&str> {
        let covered: Vec<_> = cases.iter().filter(|case| is_wanted(case)).filter_map(Case::pass).collect();
        passes::all().map(|pass| pass.name()).filter(|name| covered.iter().all(|pass| pass.name() != *name)).collect()
    };
    let (no_firing, no_refusing) = (without(Case::must_fire), without(Case::must_refuse));
    assert!(
        no_firing.is_empty() && no_refusing.is_empty(),
        "no firing case: {no_firing:?}; no refusing: {no_refusing:?}"
    );
}

#[test]
fn every_case_that_differs_from_onnx_runtime_states_both_counts() {
    let states_counts = |value: &str| {
        let words: Vec<&str> = value.split_whitespace().collect();
        let is_count = |word: &str| word.parse::<usize>().is_ok();
        matches!(words[..], [ours, "here,", theirs, "there:", _, ..] if is_count(ours) && (is_count(theirs) || theirs == "none"))
    };
    let mut vague = find_cases(&in_repository("golden")).unwrap();
    vague.retain(|path| {
        let text = std::fs::read_to_string(path).unwrap();
        !text.lines().filter_map(|line| line.split_once("ort-count:")).all(|(_, value)| states_counts(value))
    });
    assert!(vague.is_empty(), "write `# ort-count: 0 here, 0 there: WHY` in these cases, and bless them: {vague:#?}");
}
