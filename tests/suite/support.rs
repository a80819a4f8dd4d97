//! What several test modules share.

use std::path::{Path, PathBuf};

use graphwright::check::Engine;
use graphwright::ir::Model;

pub const ORACLES: [Engine; 2] = [Engine::Ort, Engine::Tract];

pub const HEADER: &str = r#"<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1, "ai.onnx.ml" : 3]>"#;

/// Parses a graph under [`HEADER`].
pub fn model(graph: &str) -> Model {
    graphwright::text::parse(&format!("{HEADER}\n{graph}")).unwrap()
}

/// A path in the repository.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Fails the test, rather than skipping it, if an engine is missing.
pub fn require(engines: &[Engine]) {
    for engine in engines {
        engine.require().unwrap_or_else(|error| panic!("{error}\nRun the tests with scripts/test."));
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}
