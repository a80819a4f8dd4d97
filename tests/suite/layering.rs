//! The modules import from each other only as the table in `docs/internals/architecture.md` allows.

use std::fs;
use std::path::{Path, PathBuf};

/// The modules that only gather the others, and so have no place in the table.
const FRONTS: [&str; 3] = ["lib", "main", "internal"];

fn in_package(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The modules that each row of the table names in its first column.
fn module_rows() -> Vec<Vec<String>> {
    let page = fs::read_to_string(in_package("docs/internals/architecture.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| Module")).take_while(|line| line.starts_with('|'));
    let first_cells = rows.filter_map(|row| row.split('|').nth(1));
    first_cells.map(|cell| cell.split('`').skip(1).step_by(2).map(str::to_owned).collect()).collect()
}

/// The Rust files at or below a path, but for those of unit tests, which may use any module.
fn sources(path: &Path) -> Vec<PathBuf> {
    if path.file_stem().is_some_and(|stem| stem == "tests") {
        Vec::new()
    } else if path.is_dir() {
        path.read_dir().unwrap().flat_map(|entry| sources(&entry.unwrap().path())).collect()
    } else {
        Vec::from_iter(path.extension().is_some_and(|extension| extension == "rs").then(|| path.to_owned()))
    }
}

fn leading_name(text: &str) -> &str {
    text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}

/// The first name of each path in a list like `{a, b::{c, d}}`, or of the one path that the text starts with.
fn first_names(text: &str) -> Vec<&str> {
    if !text.starts_with('{') {
        return vec![leading_name(text)];
    }
    let (mut names, mut depth) = (Vec::new(), 0);
    for (position, character) in text.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (depth, character) {
            (0, _) => break,
            (1, '{' | ',') => names.push(leading_name(&text[position + 1..])),
            _ => {}
        }
    }
    names
}

/// The names that follow `crate::` in a source text, outside its comments, unit tests and public re-exports.
fn names_from_root(source: &str) -> Vec<String> {
    let lines = source.lines().take_while(|line| *line != "mod tests {");
    let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
    let code = code.replace("pub use crate::", "");
    code.split("crate::").skip(1).flat_map(first_names).map(str::to_owned).collect()
}

/// The module that defines a name which `lib.rs` re-exports, as `files` does `save`. Any other name is its own.
fn defining_module<'a>(name: &'a str, lib: &'a str) -> &'a str {
    let mut exports = lib.split("\npub use ").skip(1).filter_map(|export| export.split_once("::"));
    exports.find(|(_, names)| first_names(names).contains(&name)).map_or(name, |(module, _)| module)
}

#[test]
fn no_module_imports_from_a_later_one() {
    let (order, lib) = (module_rows(), fs::read_to_string(in_package("src/lib.rs")).unwrap());
    let mut faults = Vec::new();
    for entry in in_package("src").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        let files = if FRONTS.contains(&module) { Vec::new() } else { sources(&path) };
        for file in files {
            let place = order.iter().position(|row| row.iter().any(|listed| listed == module));
            let later = &order
                [place.unwrap_or_else(|| panic!("docs/internals/architecture.md does not list `{module}`")) + 1..];
            for name in names_from_root(&fs::read_to_string(&file).unwrap()) {
                let imported = defining_module(&name, &lib);
                if FRONTS.contains(&imported) || later.iter().flatten().any(|listed| listed == imported) {
                    faults.push(format!("{} imports from `{imported}`", file.display()));
                }
            }
        }
    }
    faults.dedup();
    assert!(faults.is_empty(), "against the order in docs/internals/architecture.md:\n{}", faults.join("\n"));
}

#[test]
fn imports_are_found_in_every_form() {
    let source =
        "use crate::{a, b::{x, y}};\n/// [`crate::x`]\nfn f() { crate::c::g() }\nmod tests {\nuse crate::y;\n}";
    assert_eq!(names_from_root(source), ["a", "b", "c"]);
    assert_eq!(defining_module("save", "mod files;\npub use files::{Saved, save};"), "files");
}
