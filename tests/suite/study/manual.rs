//! The page whose content comes from the code. `python/tests/test_docs.py` tests the examples of all pages.

use crate::cli::Workspace;
use crate::support::in_repository;

fn page(path: &str) -> String {
    std::fs::read_to_string(in_repository(path)).unwrap().replace("\r\n", "\n")
}

#[test]
fn the_catalogue_is_current() {
    let workspace = Workspace::new();
    workspace.write("passes.md", &page("docs/reference/passes.md"));
    // If this fails, run `cargo run -- passes --catalogue docs/reference/passes.md --bless`.
    workspace.run("passes --catalogue passes.md", 0);
    workspace.write("passes.md", &page("docs/reference/passes.md").replace("| `identity` |", "| `copy` |"));
    workspace.run("passes --catalogue passes.md", 1);
}
