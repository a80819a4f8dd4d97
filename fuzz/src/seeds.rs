//! The first inputs of each target, made from the project's own files.

use std::fs;
use std::path::{Path, PathBuf};

use crate::in_repository;

/// How many ways each line of the operator tests is spelled out.
const VARIANTS: usize = 5;

/// Writes seeds into the folder that `FUZZ_SEED_INTO` names, if it is set.
pub fn plant(seeds: impl FnOnce() -> Vec<Vec<u8>>) {
    let Some(folder) = std::env::var_os("FUZZ_SEED_INTO").map(PathBuf::from) else { return };
    for (number, seed) in seeds().iter().enumerate() {
        fs::write(folder.join(format!("seed-{number}")), seed).unwrap();
    }
}

/// The text of every golden case.
pub fn golden_cases() -> Vec<String> {
    let cases = graphwright::check::golden::find_cases(&in_repository("golden")).unwrap();
    cases.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
}

/// The golden cases without their comments, and a constant call of each operator, which folding evaluates.
pub fn models() -> Vec<String> {
    let is_content = |line: &&str| !line.is_empty() && !line.starts_with('#');
    let bare = |case: String| case.lines().map(str::trim).filter(is_content).collect::<Vec<_>>().join("\n");
    let read = |name| fs::read_to_string(in_repository("tests/suite/operators").join(name)).unwrap();
    let templates = read("calls.txt") + &read("movement.txt");
    let calls = templates.lines().filter(is_content).flat_map(|template| {
        (0..VARIANTS).filter_map(|variant| constant_call(&choose(template.trim_start_matches("! "), variant)))
    });
    golden_cases().into_iter().map(bare).chain(calls).collect()
}

/// Takes one option of each `{a|b}`.
fn choose(template: &str, variant: usize) -> String {
    let pick = |piece: &str| match piece.split_once('}') {
        Some((options, rest)) => options.split('|').cycle().nth(variant).unwrap().to_owned() + rest,
        None => piece.to_owned(),
    };
    template.split('{').map(pick).collect()
}

/// The model of a line such as `13 1 ; Clip ; float[3] ; - ; float[]=2`.
fn constant_call(line: &str) -> Option<String> {
    let [counts, node, operands @ ..] = &line.split(';').map(str::trim).collect::<Vec<_>>()[..] else { return None };
    let (opset, outputs) = counts.split_once(' ')?;
    let outputs = (0..outputs.parse().ok()?).map(|slot: usize| format!("y{slot}")).collect::<Vec<_>>().join(",");
    let (mut names, mut weights) = (Vec::new(), Vec::new());
    for (slot, operand) in operands.iter().enumerate() {
        names.push(if *operand == "-" { String::new() } else { format!("x{slot}") });
        weights.extend(weight(operand, &names[slot]));
    }
    let (names, weights) = (names.join(","), weights.join(","));
    let header = format!(r#"<ir_version:10,opset_import:["":{opset},"com.microsoft":1]>"#);
    Some(format!("{header}g()=>({outputs})<{weights}>{{{outputs}={node}({names})}}"))
}

/// Declares an operand, with its elements if all of them are listed.
fn weight(operand: &str, name: &str) -> Option<String> {
    let (ty, values) = operand.split_once('=').unwrap_or((operand, ".."));
    let sizes = ty.split_once('[')?.1.trim_end_matches(']').split(',');
    let count: usize = sizes.filter_map(|size| size.parse::<usize>().ok()).product();
    let is_listed = !values.contains("..") && values.split(',').count() == count;
    let elements = if is_listed { format!("={{{values}}}") } else { String::new() };
    Some(format!("{} {name}{elements}", ty.replace("[]", "")))
}

/// The content of a file that the product has just written.
pub fn written(path: &Path) -> Vec<u8> {
    fs::read(path).unwrap()
}
