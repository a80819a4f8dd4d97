//! `--provider`, with a build of ONNX Runtime that has no GPU provider.

use graphwright::check::Engine;
use serde_json::json;

use crate::cli::Workspace;
use crate::support::{HEADER, assert_contains, require};

const COMMANDS: [&str; 3] =
    ["run m.onnxtxt", "verify m.onnxtxt m.onnxtxt", "bench m.onnxtxt --level basic --rounds 1 --round-time 1"];

fn workspace() -> Workspace {
    require(&[Engine::Ort]);
    let workspace = Workspace::new();
    let graph = "g (float[N,3] x) => (float[N,3] y) { [first] h = Sin(x)  [second] y = Exp(h) }";
    workspace.write("m.onnxtxt", &format!("{HEADER}\n{graph}"));
    workspace
}

#[test]
fn every_command_tells_which_provider_ran_which_nodes() {
    let workspace = workspace();
    let nodes = json!([{"node": "first", "operator": "Sin"}, {"node": "second", "operator": "Exp"}]);
    for (command, place) in COMMANDS.into_iter().zip(["/placement", "/placement", "/rows/0/placement"]) {
        let arguments = format!("{command} --engine ort --provider cpu");
        assert_eq!(workspace.json(&arguments, 0).pointer(place), Some(&json!({"CPUExecutionProvider": nodes})));
        assert_contains(&workspace.run(&arguments, 0).stdout, "CPUExecutionProvider ran 2 nodes");
    }
}

#[test]
fn a_missing_provider_is_an_error() {
    let workspace = workspace();
    for command in COMMANDS {
        for (provider, name) in [("cuda", "CUDA"), ("tensorrt", "TensorRT")] {
            let ended = workspace.run(&format!("{command} --engine ort --provider {provider}"), 2);
            assert_contains(&ended.stderr, &format!("has no {name} provider"));
            assert_eq!(ended.stdout, "");
        }
        assert_contains(&workspace.run(&format!("{command} --engine native --provider cpu"), 2).stderr, "--engine ort");
    }
}

#[test]
fn sizes_outside_the_profile_are_refused_before_the_provider_starts() {
    let workspace = workspace();
    for (command, size) in COMMANDS.into_iter().zip(["--dim N=9", "--shape x=9x3", "--batch 2,9"]) {
        let ended =
            workspace.run(&format!("{command} {size} --engine ort --provider tensorrt --batch-profile 2:4:8"), 2);
        assert_contains(&ended.stderr, "`x` is 9x3, outside the profile's 2x3 to 8x3");
    }
}

#[test]
fn generated_inputs_follow_the_profile() {
    let workspace = workspace();
    let [run, verify, bench] = COMMANDS.map(|command| {
        workspace.json(&format!("{command} --engine ort --provider cpu --shape-profile x=5x3:6x3:7x3"), 0)
    });
    assert_eq!([&run["outputs"][0]["shape"][0], &bench["rows"][0]["batch"]], [6, 6]);
    assert_eq!([0, 1, 2].map(|trial| &verify["trials"][trial]["shapes"]["x"][0]), [5, 6, 7]);
}
