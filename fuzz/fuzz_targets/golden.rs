//! A golden case, or the snapshot of a small model: the input is read as both.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use graphwright::check::Engine;
use graphwright::check::golden::{Case, Harness};
use graphwright_fuzz::{as_file, mutate, scratch, seeds};

/// Its sizes are fixed, since a snapshot that asks for a large run gets one.
const GRAPH: &str = r#"<ir_version: 8, opset_import: ["" : 17]>
    g (float[2,3] x, int64[2] at) => (float[2,2] y, bool[2,2] above) <float one = {1}> {
        copy = Identity(x)  picked = Gather <axis = 1> (copy, at)  y = Add(picked, one)  above = Greater(y, one) }"#;

const DIRECTIVES: &str = "# golden: 1\n# level: extended\n# skip: identity\n# options: exact, growth-budget=10\n\
    # opset: 13\n# seed: 3\n# range: x=0..1\n# input: at=0,1\n# shape: x=2x3\n# tolerance: 1e-3\n";

static MODEL: LazyLock<PathBuf> = LazyLock::new(|| {
    let path = scratch("model.onnx");
    graphwright::save(&graphwright::text::parse(GRAPH).unwrap(), &path).unwrap();
    path
});

fn harness(bless: bool) -> Harness {
    let mut harness = Harness::new(&[Engine::Native]).unwrap();
    harness.bless = bless;
    harness
}

fn files() -> Vec<Vec<u8>> {
    let snapshot = |header: &str| {
        let path = as_file("model.snapshot", header.as_bytes());
        assert!(harness(true).check(&MODEL).blessed);
        seeds::written(&path)
    };
    let named = |case: String| case.replacen("# golden: 1", "# golden: 1\n# level: basic", 1).into_bytes();
    let cases = seeds::golden_cases().into_iter().step_by(4).map(named);
    cases.chain(["# golden: 1\n", DIRECTIVES].map(snapshot)).collect()
}

libfuzzer_sys::fuzz_target!(init: seeds::plant(files), |data: &[u8]| {
    let path = as_file("model.snapshot", data);
    if Case::read(&path).is_err() && !data.windows(2).any(|pair| pair == b"=>") {
        harness(false).check(&MODEL);
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate::text(data, size, max_size, seed)
});
