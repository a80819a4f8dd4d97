//! What later releases have to keep: flags, names of passes, JSON fields, and the files that users have stored.
//!
//! The lists and files beside this one are never edited or blessed again, only added to.

use std::collections::BTreeSet;

use graphwright::check::Engine;
use serde_json::Value;

use crate::cli::Workspace;
use crate::support::{in_repository, require};

fn stored(name: &str) -> String {
    std::fs::read_to_string(in_repository("tests/suite/compatibility").join(name)).unwrap()
}

/// Fails if a promised line is gone, or if a new one has not been added to the promise.
#[track_caller]
fn assert_promised(list: &str, found: BTreeSet<String>) {
    let promised: BTreeSet<String> = stored(list).lines().map(str::to_owned).collect();
    let gone: Vec<_> = promised.difference(&found).collect();
    assert!(gone.is_empty(), "users depend on these: {gone:?}");
    let new: Vec<_> = found.difference(&promised).map(String::as_str).collect();
    assert!(new.is_empty(), "add these lines to {list}:\n{}", new.join("\n"));
}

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

#[test]
fn every_flag_is_still_there() {
    let workspace = Workspace::new();
    let overview = workspace.run("--help", 0).stdout;
    let listing = overview.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let mut flags = BTreeSet::new();
    for command in listing.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help") {
        for line in workspace.run(&format!("{command} -h"), 0).stdout.lines() {
            let names = line.split([' ', ',']).filter(|word| !word.is_empty()).take_while(|word| word.starts_with('-'));
            flags.extend(names.filter(|name| name.len() > 1).map(|name| format!("{command} {name}")));
        }
    }
    assert_promised("flags.txt", flags);
}

#[test]
fn every_pass_keeps_its_name() {
    assert_promised("passes.txt", graphwright::passes::all().map(|pass| pass.name().to_owned()).collect());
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
fn every_json_field_is_still_there() {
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
    assert_promised("json.txt", fields);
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
