use proptest::prelude::*;
use smallvec::smallvec;

use super::*;

/// A chain of `length` Neg nodes from an input to an output.
fn chain(length: usize) -> (Model, Vec<NodeId>) {
    let mut model = Model::new(Header::default());
    let main = model.main();
    let mut last = model.add_value(main, "x");
    model.add_input(last, ValueInfo::default());
    let mut nodes = Vec::new();
    for _ in 0..length {
        let next = model.add_value(main, "v");
        nodes.push(model.append_node(main, "Neg".into(), smallvec![Some(last)], smallvec![Some(next)]));
        last = next;
    }
    model.add_output(main, last, ValueInfo::default());
    (model, nodes)
}

#[test]
fn order_labels_survive_many_insertions_at_one_place() {
    let (mut model, nodes) = chain(3);
    let mut newest = nodes[1];
    for step in 0..5000 {
        newest =
            model.insert_node(if step % 3 == 0 { nodes[1] } else { newest }, "Op".into(), smallvec![], smallvec![]);
    }
    model.verify().unwrap();
    assert_eq!(model.nodes(model.main()).count(), 5003);
}

#[test]
fn sorting_repairs_the_order_or_names_a_cycle() {
    let (mut model, nodes) = chain(2);
    let (main, late) = (model.main(), model.add_value(model.main(), "late"));
    let source = model.append_node(main, "Op".into(), smallvec![], smallvec![Some(late)]);
    model.redirect(Use::Node(nodes[0], 0), late);
    assert!(model.verify().is_err());
    model.sort(main).unwrap();
    assert_eq!(model.nodes(main).collect::<Vec<_>>(), [source, nodes[0], nodes[1]]);

    model.redirect(Use::Node(nodes[0], 0), model[nodes[1]].output(0).unwrap());
    assert!(model.sort(main).unwrap_err().to_string().contains("cycle"));
}

#[test]
fn the_interface_keeps_its_names() {
    let (mut model, _) = chain(3);
    model.make_names_unique();
    let names: Vec<_> = model.values(model.main()).map(|value| model[value].name.as_str()).collect();
    assert_eq!(names, ["x", "v_1", "v_2", "v"]);
}

proptest! {
    #[test]
    fn uses_stay_in_step_through_edits(bypassed in prop::collection::vec(0..20usize, 0..40)) {
        let (mut model, nodes) = chain(20);
        let input = model[nodes[0]].input(0).unwrap();
        for (step, node) in bypassed.into_iter().map(|index| nodes[index]).enumerate() {
            if model[node].is_removed() {
                continue;
            }
            let source = if step % 2 == 0 { input } else { model[node].input(0).unwrap() };
            for reader in model[model[node].output(0).unwrap()].uses().to_vec() {
                model.redirect(reader, source);
            }
            model.remove_node(node);
            prop_assert!(model.verify().is_ok());
        }
    }
}
