//! The pages whose content comes from the code.

use crate::cli::Workspace;
use crate::support::{assert_contains, in_repository};

fn page(path: &str) -> String {
    std::fs::read_to_string(in_repository(path)).unwrap().replace("\r\n", "\n")
}

/// The fenced blocks of a page that are in one language.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let fenced = page.split("```").skip(1).step_by(2);
    let found: Vec<_> = fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect();
    assert!(!found.is_empty(), "no {language} block");
    found.into_iter().map(str::to_owned).collect()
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

#[test]
fn the_guide_quotes_the_example_pass() {
    let example = page("examples/custom_pass.rs");
    for block in blocks(&page("docs/guide/custom-passes.md"), "rust") {
        let is_quoted = |line: &str| example.lines().any(|own| own.trim() == line.trim());
        assert!(block.lines().all(is_quoted), "{block}");
    }
}

#[test]
fn the_tutorial_runs_as_it_is_written() {
    let (workspace, tutorial) = (Workspace::new(), page("docs/guide/tutorial.md"));
    workspace.write("six.onnxtxt", &blocks(&tutorial, "text")[0]);
    for block in blocks(&tutorial, "console") {
        for step in block.split("$ graphwright ").skip(1) {
            let (command, shown) = step.split_once('\n').unwrap();
            let (command, status) = command.split_once("  # exits with 1").map_or((command, 0), |(head, _)| (head, 1));
            let printed = workspace.run(command.trim(), status).stdout;
            shown.lines().filter(|line| *line != "...").for_each(|line| assert_contains(&printed, line));
        }
    }
}
