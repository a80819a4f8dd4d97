//! `optimize --tune`, as a user runs it. The timer's clock is made up, so no test depends on a real one.

use graphwright::check::Engine;

use crate::cli::Workspace;
use crate::support::{HEADER, assert_contains, require};

const GRAPH: &str = "g (float[2,8] x) => (float[2,8] y) <float two = {2}> { y = Pow(x, two) }";

/// Runs each model with graphwright itself, and calls one with a Pow slow.
const TIMER: &str = r#"
import json, subprocess, sys
program, model = sys.argv[1:]
for line in sys.stdin:
    request = json.loads(line)
    run = [program, "run", model, "--level", "disable", "--inputs", request["inputs"], "-o", request["outputs"]]
    subprocess.run(run, check=True)
    print("seconds", request["runs"] * (0.5 if b"Pow" in open(model, "rb").read() else 0.1), flush=True)
"#;

fn workspace() -> Workspace {
    let workspace = Workspace::new();
    workspace.write("model.onnxtxt", &format!("{HEADER}{GRAPH}"));
    workspace.write("timer.py", TIMER);
    workspace
}

fn tune_with(workspace: &Workspace, timer: &str, status: i32) -> crate::cli::Ended {
    let flags = "optimize model.onnxtxt -o tuned.onnx --tune --save-tuning record.json --timer".split(' ');
    workspace.run_words(flags.chain([timer]), status)
}

#[test]
fn a_record_repeats_the_choices_however_it_was_saved() {
    let workspace = workspace();
    let printed = tune_with(&workspace, &format!("python3 timer.py '{}'", env!("CARGO_BIN_EXE_graphwright")), 0).stdout;
    assert_contains(&printed, "0.20  yes   square-as-product (product) for Pow 2x8 scalar");
    let record = workspace.read("record.json");
    workspace.write("edited.json", &format!("\u{feff}{}", record.replace('\n', "\r\n")));
    for name in ["record.json", "edited.json"] {
        workspace.run(&format!("optimize model.onnxtxt -o again.onnx --tuning {name}"), 0);
        let [tuned, again] = ["tuned.onnx", "again.onnx"].map(|name| std::fs::read(workspace.path(name)).unwrap());
        assert_eq!(tuned, again);
    }
    let other_model = workspace.run("optimize six.onnxtxt -o other.onnx --tuning record.json", 0);
    assert_contains(&other_model.stderr, "tune again");
}

#[test]
fn a_bad_record_is_refused_with_its_cause() {
    let workspace = workspace();
    let with = |version: u32, pass: &str| {
        let choice = format!(r#"{{"pass": "{pass}", "layer": "*", "form": "off"}}"#);
        format!(r#"{{"format": "graphwright tuning", "version": {version}, "choices": [{choice}]}}"#)
    };
    for (content, cause) in [
        ("[1, 2".into(), "not a tuning record"),
        (with(2, "identity"), "version 2"),
        (with(1, "winograde"), "did you mean `winograd`"),
    ] {
        workspace.write("record.json", &content);
        assert_contains(&workspace.run("optimize model.onnxtxt -o out.onnx --tuning record.json", 2).stderr, cause);
    }
}

#[test]
fn a_runtime_that_is_missing_or_broken_is_named_and_nothing_is_written() {
    let workspace = workspace();
    for (timer, cause) in [
        ("no-such-timer", "`no-such-timer` did not start"),
        ("python3 -c 'raise SystemExit(\"no licence\")'", "no licence"),
        ("python3 -c 'print(\"seconds soon\")'", "`soon` is not a number of seconds"),
    ] {
        assert_contains(&tune_with(&workspace, timer, 2).stderr, cause);
    }
    assert_contains(&workspace.run("optimize model.onnxtxt -o tuned.onnx --tune --target coreml", 2).stderr, "--timer");
    assert!(!workspace.path("tuned.onnx").exists() && !workspace.path("record.json").exists());
}

#[cfg(unix)]
#[test]
fn an_interrupt_ends_the_search_and_still_writes_a_model() {
    let workspace = workspace();
    workspace.write("timer.py", &format!("import os, signal\nif not os.path.exists('sent'):\n    open('sent', 'w')\n    os.kill(os.getppid(), signal.SIGINT)\n{TIMER}"));
    let ended = tune_with(&workspace, &format!("python3 timer.py '{}'", env!("CARGO_BIN_EXE_graphwright")), 0);
    assert_contains(&ended.stderr, "tuning was interrupted");
    assert!(workspace.path("tuned.onnx").exists());
}

#[test]
fn each_engine_is_timed_directly_and_the_result_verifies() {
    require(&[Engine::Ort, Engine::Tract]);
    for target in ["ort-cpu", "tract", "native"] {
        let report =
            workspace().json(&format!("optimize model.onnxtxt -o out.onnx --tune --target {target} --verify"), 0);
        assert_eq!(report["tuning"]["forms_timed"], 1, "{target}");
        assert_eq!(report["verification"]["verdict"], "same");
    }
}
