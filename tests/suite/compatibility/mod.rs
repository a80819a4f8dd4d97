//! What a release has promised: the files that users have stored, and the Rust names that its docs showed.
//!
//! Each `format-N` folder was written by a release, and is never edited or blessed again.

mod names;

use std::collections::BTreeSet;

use graphwright::check::Engine;
use serde_json::Value;

use crate::cli::Workspace;
use crate::support::{in_repository, require};

/// A folder with `model.onnx`, one set of inputs, and the files of a format's version.
fn workspace_with(version: u32, files: &[&str]) -> Workspace {
    require(&[Engine::Ort]);
    let workspace = Workspace::new();
    for name in files.iter().chain(&["model.onnx", "inputs.npz"]) {
        let source = in_repository(&format!("tests/suite/compatibility/format-{version}/{name}"));
        std::fs::copy(source, workspace.path(name)).unwrap();
    }
    workspace
}

/// Adds the path of each field. An object whose keys depend on the model or the CPU counts as one field.
fn collect_fields(value: &Value, path: &str, fields: &mut BTreeSet<String>) {
    const MAPS: &str = "adapted appeared block_size gone kept metadata new operators opsets parameters passes \
        replaced shapes sizes vanished";
    let field = path.rsplit_once(['.', ' ']).map(|(_, field)| field);
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_fields(item, &format!("{path}[]"), fields)),
        Value::Object(_) if MAPS.split(' ').any(|name| field == Some(name)) => {}
        Value::Object(entries) => {
            for (key, entry) in entries {
                let path = format!("{path}{}{key}", if path.contains(' ') { '.' } else { ' ' });
                collect_fields(entry, &path, fields);
                fields.insert(path);
            }
        }
        _ => {}
    }
}

#[test]
fn json_keeps_the_fields_of_version_1() {
    let workspace = workspace_with(1, &[]);
    let mut fields = BTreeSet::new();
    for (arguments, status) in [
        ("optimize model.onnx -o half.onnx --opset 17 --fp16 --verify", 0),
        ("optimize model.onnx -o fused.onnx --level extended", 0),
        ("levels model.onnx --ort", 0),
        ("verify model.onnx fused.onnx", 0),
        ("portable fused.onnx", 1),
        ("portable fused.onnx --fix -o standard.onnx", 0),
        ("quantize model.onnx -o int8.onnx --calibration inputs.npz --exclude Gemm", 0),
        ("run model.onnx", 0),
        ("bench model.onnx fused.onnx --rounds 1 --round-time 1 --profile", 0),
        ("inspect model.onnx", 0),
        ("diff model.onnx fused.onnx", 1),
        ("explain model.onnx --node y", 0),
        ("passes matmul-add", 0),
        ("report model.onnx -o report.html", 0),
        ("golden model.onnx --bless", 0),
    ] {
        collect_fields(&workspace.json(arguments, status), arguments.split(' ').next().unwrap(), &mut fields);
    }
    let released =
        std::fs::read_to_string(in_repository("tests/suite/compatibility/format-1/json-fields.txt")).unwrap();
    let gone: Vec<_> = released.lines().filter(|field| !fields.contains(*field)).collect();
    assert!(gone.is_empty(), "these fields may go only with a new version of the JSON: {gone:?}");
}

#[test]
fn a_snapshot_and_a_case_of_version_1_still_hold() {
    let workspace = workspace_with(1, &["model.snapshot", "case.onnxtxt", "case.expected"]);
    let report = workspace.json("golden model.onnx case.onnxtxt", 0);
    assert_eq!(report["cases"].as_array().unwrap().len(), 2);
}

#[test]
fn a_calibration_cache_of_version_1_still_serves() {
    let workspace = workspace_with(1, &["model.calibration"]);
    // Leaving a pass out stands for a release that optimizes the model in another way.
    for flags in ["", " --skip fold-batch-norm"] {
        let report = workspace.json(&format!("quantize model.onnx -o int8.onnx --cache model.calibration{flags}"), 0);
        assert_eq!([&report["cached_runs"], &report["quantized_layers"]], [1, 2]);
    }
}
