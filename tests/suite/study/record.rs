//! Replays, provenance and kept nodes.

use graphwright::check::golden::{Case, find_cases};
use graphwright::check::{self, Census, Engine, Verdict, VerifyOptions};
use graphwright::ir::{Model, NodeId};
use graphwright::passes::{self, Level, Options};
use graphwright::rewrite::{Provenance, Record};
use graphwright::text;

use crate::support::{in_repository, model};

fn six_nodes() -> Model {
    graphwright::load(in_repository("examples/six_nodes.onnxtxt")).unwrap()
}

fn optimized(original: &Model, change: impl FnOnce(&mut Options)) -> (Model, Record) {
    let (mut model, mut options) = (original.clone(), Options::at(Level::Extended));
    change(&mut options);
    let record = passes::optimize(&mut model, &options).unwrap();
    (model, record)
}

#[test]
fn a_replay_has_the_nodes_that_the_record_says_and_the_same_answers() {
    let original = six_nodes();
    let (result, record) = optimized(&original, |_| {});
    let provenance = Provenance::of(&result, &record);
    let mut ever: Vec<NodeId> = original.all_nodes();
    ever.extend(record.rewrites.iter().flat_map(|rewrite| &rewrite.added));
    let mut native = VerifyOptions::default();
    native.engine = Some(Engine::Native);
    for count in 0..=record.rewrites.len() {
        let (state, partial) = optimized(&original, |options| options.stop_after = Some(count));
        let mut nodes = state.all_nodes();
        nodes.sort();
        let expected: Vec<_> = ever.iter().copied().filter(|&node| provenance.exists_after(node, count)).collect();
        assert_eq!((partial.rewrites.len(), nodes), (count, expected));
        assert_eq!(check::verify(&original, &state, &native).unwrap().verdict, Verdict::Same);
    }
}

#[test]
fn a_fused_node_leads_back_to_its_sources() {
    let original = six_nodes();
    let (result, record) = optimized(&original, |_| {});
    let provenance = Provenance::of(&result, &record);
    let named = |name| original.find_nodes(&original.all_nodes(), name).unwrap()[0];
    let fused = result.all_nodes()[0];
    assert_eq!(provenance.sources(fused), ["product", "sum", "active"].map(named));
    assert_eq!(provenance.heirs(named("product")), [fused]);
    assert_eq!(provenance.heirs(named("shift")), []);
    let passes: Vec<_> = provenance.history(fused).iter().map(|&position| &*record.rewrites[position].pass).collect();
    assert_eq!(passes, ["matmul-add", "gemm-activation"]);
}

#[test]
fn each_removed_node_has_one_fate_whose_heirs_were_there_just_after() {
    for path in find_cases(&in_repository("golden")).unwrap() {
        let (result, record) = optimized(Case::read(&path).unwrap().model(), |_| {});
        let provenance = Provenance::of(&result, &record);
        for (position, rewrite) in record.rewrites.iter().enumerate() {
            let count = |node: &NodeId| rewrite.fates.iter().filter(|fate| fate.node == *node).count();
            assert!(rewrite.removed.iter().all(|node| count(node) == 1), "{}", path.display());
            let mut heirs = rewrite.fates.iter().flat_map(|fate| &fate.heirs);
            assert!(heirs.all(|&heir| provenance.exists_after(heir, position + 1)), "{}", path.display());
        }
    }
}

#[test]
fn a_kept_node_stays_with_its_output_name() {
    let (result, record) = optimized(&six_nodes(), |options| options.keep = vec!["prod*".into()]);
    assert_eq!(Census::of(&result).operators["MatMul"], 1);
    assert!(record.declines.iter().any(|decline| decline.reason.contains("MatMul `product` is kept")));

    let copied = model("g (float[2] x) => (float[2] y) { a = Relu(x)  y = Identity(a) }");
    let (result, _) = optimized(&copied, |options| options.keep = vec!["a".into()]);
    assert!(text::print(&result).contains("a = Relu(x)"));
}

#[test]
fn keeping_a_node_in_a_branch_keeps_the_branch() {
    let choice = model(
        "g (float[2] x) => (float[2] y) <bool c = {1}> { y = If(c) <
            then_branch = t () => (float[2] a) { a = Neg(x) }, else_branch = e () => (float[2] b) { b = Abs(x) }> }",
    );
    assert_eq!(Census::of(&optimized(&choice, |_| {}).0).nodes, 1);
    assert_eq!(Census::of(&optimized(&choice, |options| options.keep = vec!["b".into()]).0).nodes, 3);
}

#[test]
fn diff_sees_what_the_passes_do_and_nothing_in_a_renamed_copy() {
    for path in find_cases(&in_repository("golden")).unwrap() {
        let case = Case::read(&path).unwrap();
        let original = case.model();
        let mut renamed = original.clone();
        for value in original.nested_graphs(original.main()).into_iter().flat_map(|graph| original.values(graph)) {
            renamed[value].name = format!("renamed {}", value.index());
        }
        assert!(check::diff(original, &renamed).is_empty(), "{}", path.display());

        let (result, _) = optimized(original, |_| {});
        if Census::of(original).operators != Census::of(&result).operators {
            assert!(!check::diff(original, &result).regions.is_empty(), "{}", path.display());
        }
    }
}
