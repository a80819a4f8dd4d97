//! Passes of the caller's own, held in the options.

use graphwright::check::{self, LevelsOptions};
use graphwright::passes::{self, Options};
use graphwright::rewrite::{Miss, Pass};
use graphwright::text;

use crate::support::{assert_contains, model};

const GRAPH: &str = "g (float[2] x) => (float[2] y) { a = Identity(x)  b = Exp(a)  c = Abs(b)  y = Sqrt(c) }";

fn drop_abs(name: &str) -> Pass {
    Pass::new(name, "").with_rule(["Abs"], |abs| abs.forward(abs.input(0)?.made_by("Exp")?.output()?))
}

fn with(custom: impl Into<Vec<Pass>>) -> Options {
    let mut options = Options::default();
    options.custom = custom.into();
    options
}

#[test]
fn a_name_must_be_one_word_that_no_other_pass_has() {
    for (custom, complaint) in [
        (vec![drop_abs("matmul-add")], "taken by a built-in pass"),
        (vec![drop_abs("twin"), drop_abs("twin")], "taken by another custom pass"),
        (vec![drop_abs("two words")], "cannot name a pass"),
    ] {
        assert_contains(&passes::optimize(&mut model(GRAPH), &with(custom)).unwrap_err().to_string(), complaint);
    }
}

#[test]
fn a_failure_undoes_the_rewrites_before_it() {
    let failing = Pass::new("failing", "").with_rule(["Sqrt"], |_| Err(Miss::failed("no")));
    let mut tried = model(GRAPH);
    passes::optimize(&mut tried, &with([drop_abs("drop-abs"), failing])).unwrap_err();
    assert_eq!(text::print(&tried), text::print(&model(GRAPH)));
}

#[test]
fn a_pass_that_is_not_portable_starts_at_level_extended() {
    let mut options = LevelsOptions::default();
    (options.passes, options.verify) = (with([drop_abs("drop-abs").for_onnx_runtime()]), None);
    let levels = check::levels(&model(GRAPH), &options).unwrap();
    assert_eq!(levels.iter().map(|level| level.census.nodes).collect::<Vec<_>>(), [4, 3, 2, 2]);
    let hints = passes::optimize(&mut model(GRAPH), &options.passes).unwrap().hints;
    assert_eq!(hints, ["drop-abs is not portable, so it runs only from level extended"]);
}
