//! The driver's checks, each tried with a rule that forgets it.

use super::*;
use crate::ir::Model;
use crate::tensor::{DType, Tensor};
use crate::{Error, text};

fn model(graph: &str) -> Model {
    text::parse(&format!("<ir_version: 8, opset_import: [\"\" : 17]> g {graph}")).unwrap()
}

/// The reasons for which a careless rule is refused. The graph must come out as it went in.
fn refusals(graph: &str, rules: &'static [Rule]) -> Vec<String> {
    let mut model = model(graph);
    let before = text::print(&model);
    let mut driver = Driver::new(&mut model, Settings::default());
    driver.run(&[&Pass::exact("careless", "", rules)]).unwrap();
    let (record, _) = driver.finish();
    assert_eq!(text::print(&model), before);
    record.declines.into_iter().map(|decline| decline.reason).collect()
}

const CHAIN: &str = "(float[2] x) => (float[2] y) { a = Neg(x) y = Relu(a) }";

fn replace_by(node: Node, op: &str) -> Answer {
    let mut patch = node.patch();
    let result = patch.node(op, node.inputs());
    patch.finish(result)
}

const SWALLOW_NEG: &[Rule] = &[Rule::on(&["Relu"], |relu| {
    let neg = relu.input(0)?.made_by("Neg")?;
    let mut patch = relu.patch();
    let result = patch.absorb([neg]).node("Abs", neg.inputs());
    patch.finish(result)
})];

#[test]
fn an_absorbed_node_must_have_no_other_use() {
    let read = "(float[2] x) => (float[2] y) { a = Neg(x) b = Relu(a) y = Add(a, b) }";
    assert_eq!(refusals(read, SWALLOW_NEG), ["Neg `a` is also used by Add `y`"]);
    let returned = "(float[2] x) => (float[2] y, float[2] a) { a = Neg(x) y = Relu(a) }";
    assert_eq!(refusals(returned, SWALLOW_NEG), ["Neg `a` is also used as a graph output"]);
}

#[test]
fn a_pattern_does_not_span_graphs() {
    let graph = "(bool c, float[2] x) => (float[2] y) { a = Neg(x) y = If(c) <
        then_branch = t () => (float[2] p) { p = Relu(a) }, else_branch = e () => (float[2] q) { q = Abs(x) }> }";
    assert_eq!(refusals(graph, SWALLOW_NEG), ["Neg `a` is in another graph"]);
}

#[test]
fn new_operators_must_be_in_the_opset_and_standard() {
    const TOO_NEW: &[Rule] = &[Rule::on(&["Relu"], |node| replace_by(node, "Gelu"))];
    assert_eq!(refusals(CHAIN, TOO_NEW), ["Gelu needs opset 20, and the model has 17; try --opset 20"]);
    const VENDOR: &[Rule] = &[Rule::on(&["Relu"], |node| replace_by(node, "com.microsoft.FusedGemm"))];
    assert_eq!(
        refusals(CHAIN, VENDOR),
        ["com.microsoft.FusedGemm is not a standard operator, and the pass is a portable one"]
    );
}

#[test]
fn a_replacement_must_keep_type_and_shape() {
    const RETYPE: &[Rule] = &[Rule::on(&["Relu"], |node| {
        let mut patch = node.patch();
        let result = patch.cast(node.input(0)?.id, DType::F64);
        patch.finish(result)
    })];
    assert_eq!(refusals(CHAIN, RETYPE), ["`y` would change from float[2] to double[2]"]);
}

#[test]
fn a_patch_cannot_make_a_cycle() {
    const READ_OWN_READER: &[Rule] =
        &[Rule::on(&["Neg"], |node| node.forward(node.output()?.sole_reader().or_miss()?.output()?))];
    assert_eq!(refusals(CHAIN, READ_OWN_READER), ["`y` is out of scope, or not computed early enough"]);
}

#[test]
fn a_graph_cannot_return_a_value_of_its_subgraph() {
    const REACH_IN: &[Rule] = &[Rule::on(&["Relu"], |relu| {
        relu.forward(relu.input(0)?.readers().find(|reader| reader.is("Abs")).or_miss()?.output()?)
    })];
    let graph = "(bool c, float[2] x) => (float[2] y, float[2] z) { y = Relu(x) z = If(c) <
        then_branch = t () => (float[2] p) { p = Neg(x) }, else_branch = e () => (float[2] q) { q = Abs(x) }> }";
    assert_eq!(refusals(graph, REACH_IN), ["`q` is out of scope, or not computed early enough"]);
}

#[test]
fn constants_are_held_to_the_budget() {
    const INFLATE: &[Rule] = &[Rule::on(&["Relu"], |node| {
        let mut patch = node.patch();
        let large = patch.constant(Tensor::new(&[1 << 16, 2], vec![0f32; 1 << 17])?);
        let result = patch.reduce("ReduceMax", large, [0], false);
        patch.finish(result)
    })];
    assert!(refusals(CHAIN, INFLATE)[0].starts_with("it would add 524288 bytes, past the growth budget"));
}

#[test]
fn rules_that_undo_each_other_are_named() {
    const THERE: &[Rule] = &[Rule::on(&["Relu"], |node| replace_by(node, "Abs"))];
    const BACK: &[Rule] = &[Rule::on(&["Abs"], |node| replace_by(node, "Relu"))];
    let mut model = model(CHAIN);
    let passes = [&Pass::exact("there", "", THERE), &Pass::exact("back", "", BACK)];
    let error = Driver::new(&mut model, Settings::default()).run(&passes).unwrap_err();
    assert!(matches!(&error, Error::Limit(message) if message.ends_with("keep firing: back, there")), "{error}");
}

#[test]
fn a_failure_ends_the_run_even_if_the_other_order_would_match() {
    let pass = Pass::new(String::from("failing"), "").with_rule(["Add"], |add| {
        add.either(|a, _| if a.producer().is_some() { Err(Miss::failed("no disk")) } else { add.forward(a) })
    });
    let mut model = model("(float[2] x) => (float[2] y) { a = Neg(x) y = Add(a, x) }");
    let error = Driver::new(&mut model, Settings::default()).run(&[&pass]).unwrap_err();
    assert!(matches!(error.root(), Error::Rule(_)));
    assert_eq!(error.to_string(), "pass failing, at Add `y`: no disk");
}

#[test]
fn the_record_tells_what_went_and_what_came() {
    let mut model = model(CHAIN);
    let mut driver = Driver::new(&mut model, Settings::default());
    driver.run(&[&Pass::exact("swallow", "", SWALLOW_NEG)]).unwrap();
    let (record, _) = driver.finish();
    let describe = |nodes: &[_]| nodes.iter().map(|&node| model.describe(node)).collect::<Vec<_>>();
    let [rewrite] = record.rewrites.as_slice() else { panic!("{record:?}") };
    assert_eq!(describe(&rewrite.removed), ["Relu `y`", "Neg `a`"]);
    assert_eq!(describe(&rewrite.added), ["Abs `y`"]);
    model.verify().unwrap();
}

#[test]
fn new_nodes_take_the_names_of_their_own_counterparts() {
    const REBUILD: &[Rule] = &[Rule::on(&["Sub"], |sub| {
        let (left, right) = (sub.input(0)?.made_by("Neg")?, sub.input(1)?.made_by("Neg")?);
        let mut patch = sub.patch();
        patch.absorb([left, right]);
        let first = patch.node("Neg", left.inputs());
        let second = patch.node("Neg", right.inputs());
        let result = patch.node("Add", [first, second]);
        patch.finish(result)
    })];
    let mut model =
        model("(float[2] x, float[2] z) => (float[2] y) { [of_x] a = Neg(x) [of_z] b = Neg(z) y = Sub(b, a) }");
    let mut driver = Driver::new(&mut model, Settings::default());
    driver.run(&[&Pass::exact("rebuild", "", REBUILD)]).unwrap();
    assert_eq!(driver.finish().0.rewrites.len(), 1);
    for node in model.all_nodes().into_iter().filter(|&node| model[node].op().is("Neg")) {
        assert_eq!(model[node].name, format!("of_{}", model[model[node].input(0).unwrap()].name));
    }
}
