//! Editing a model's interface and joining two models, held against the same work done by hand.

mod images;
mod merging;

use graphwright::check::{self, Engine, InputOptions, SessionOptions, Tensors};
use graphwright::ir::Model;
use graphwright::tensor::Tensor;
use graphwright::{convert, text};

use crate::cli::Workspace;
use crate::deployment::names;
use crate::support::{HEADER, assert_contains, model, require};

fn run(model: &Model, inputs: &Tensors) -> Tensors {
    require(&[Engine::Ort]);
    Engine::Ort.load(model, &SessionOptions::default()).unwrap().run(inputs).unwrap()
}

fn generated(model: &Model) -> Tensors {
    check::generate_inputs(model, &InputOptions::default()).unwrap()
}

#[track_caller]
fn assert_close(got: &Tensor, want: &Tensor) {
    let mut pairs = got.to_f64s().unwrap().into_iter().zip(want.to_f64s().unwrap());
    assert!(got.shape() == want.shape() && pairs.all(|(a, b)| (a - b).abs() < 1e-4), "{got:?} is not {want:?}");
}

fn pairs(names: &[(&str, &str)]) -> Vec<(String, String)> {
    names.iter().map(|&(first, second)| (first.into(), second.into())).collect()
}

const BRANCHING: &str = "g (float[N] a, float[N] b, bool flag) => (float[N] y) <int64[1] size> {
    size = Shape(a)
    difference = Sub(a, b)
    y = If(flag) <then_branch = t () => (float[N] inner) { hidden = Neg(a)  inner = Add(hidden, difference) },
                  else_branch = e () => (float[N] other) { other = Expand(b, size) }>
}";

#[test]
fn names_may_swap_or_be_taken_from_any_inner_value() {
    let original = model(BRANCHING);
    let (inputs, mut renamed) = (generated(&original), original.clone());
    convert::rename(&mut renamed, &pairs(&[("a", "b"), ("b", "a"), ("flag", "hidden"), ("y", "size")])).unwrap();
    assert_eq!(names(&renamed), [vec!["b", "a", "hidden"], vec!["size"]]);
    assert_contains(&text::print(&renamed), "int64[1] size_1");
    let feed = ["b", "a", "hidden"].map(String::from).into_iter().zip(inputs.values().cloned()).collect();
    assert_eq!(run(&renamed, &feed)["size"], run(&original, &inputs)["y"]);
}

#[test]
fn a_renaming_that_cannot_be_names_both_sides_and_changes_nothing() {
    let mut model = model(BRANCHING);
    let before = text::print(&model);
    for (names, cause) in [
        (&[("flga", "x")][..], "did you mean `flag`?"),
        (&[("a", "y")], "the input `a` and the output `y` would both be named `y`"),
        (&[("a", "x"), ("b", "x")], "the input `a` and the input `b` would both be named `x`"),
        (&[("a", "x"), ("a", "z")], "both `x` and `z`"),
        (&[("difference", "x")], "--expose"),
    ] {
        assert_contains(&convert::rename(&mut model, &pairs(names)).unwrap_err().to_string(), cause);
    }
    assert_eq!(text::print(&model), before);
}

#[test]
fn only_values_of_the_main_graph_are_exposed_and_each_once() {
    let mut model = model(BRANCHING);
    convert::expose(&mut model, &["difference", "y", "difference"].map(String::from)).unwrap();
    assert_contains(&text::print(&model), "=> (float[N] y, float[N] difference)");
    for (name, cause) in [("hidden", "only inside If"), ("diference", "did you mean `difference`?")] {
        assert_contains(&convert::expose(&mut model, &[name.into()]).unwrap_err().to_string(), cause);
    }
}

#[test]
fn the_flags_go_by_the_old_names_and_the_inputs_by_the_new() {
    require(&[Engine::Ort]);
    let workspace = Workspace::new();
    let edits = "--to active --expose y --rename x=rows --rename y=scaled --dim N=2";
    workspace.run(&format!("optimize six.onnxtxt -o out.onnx {edits} --verify --range rows=0..1"), 0);
    assert_eq!(
        names(&graphwright::load(workspace.path("out.onnx")).unwrap()),
        [vec!["rows"], vec!["active", "scaled"]]
    );
}

#[test]
fn the_library_refuses_a_size_that_breaks_a_branch() {
    let graph = "g (float[N] x, bool flag) => (float[] y) <float[2] pair = {1, 2}> {
        y = If(flag) <then_branch = t () => (float[] a) { a = Add(x, pair) }, else_branch = e () => (float[] b) { b = Neg(x) }>
    }";
    let mut model = model(graph);
    assert_contains(&convert::fix_dim(&mut model, "N", 3).unwrap_err().to_string(), "runtimes check every branch");
    assert_contains(&convert::fix_shape(&mut model, "x", &[3]).unwrap_err().to_string(), "runtimes check every branch");
    convert::fix_dim(&mut model, "N", 2).unwrap();

    let workspace = Workspace::new();
    workspace.write("m.onnxtxt", &format!("{HEADER} {graph}"));
    assert_contains(
        &workspace.run("optimize m.onnxtxt -o out.onnx --dim N=3", 2).stderr,
        "runtimes check every branch",
    );
}
