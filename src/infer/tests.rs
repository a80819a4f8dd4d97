use super::*;
use crate::ir::{DimSize, Use, ValueInfo};

const HEADER: &str = r#"<ir_version: 10, opset_import: ["" : 18, "local" : 1]>"#;

struct Inferred {
    model: Model,
    facts: Facts,
}

/// Also checks that inferring any node again changes nothing.
fn infer(text: &str) -> Inferred {
    let model = crate::text::parse(&format!("{HEADER} {text}")).unwrap();
    let mut facts = Facts::of(&model);
    for node in model.all_nodes() {
        assert!(!facts.update(&model, node), "{} is not stable", model.describe(node));
    }
    Inferred { model, facts }
}

impl Inferred {
    fn value(&self, name: &str) -> ValueId {
        let graphs = self.model.nested_graphs(self.model.main());
        graphs.into_iter().flat_map(|graph| self.model.values(graph)).find(|&v| self.model[v].name == name).unwrap()
    }

    fn fact(&self, name: &str) -> &Fact {
        self.facts.get(self.value(name))
    }

    fn size(&self, name: &str, axis: usize) -> &Dim {
        &self.fact(name).shape.as_ref().unwrap()[axis]
    }

    /// The fact as text, with `?` for each fresh symbol.
    fn show(&self, name: &str) -> String {
        let text = self.fact(name).to_string();
        let mut parts = text.split('?');
        let first = parts.next().unwrap().to_owned();
        parts.fold(first, |shown, part| shown + "?" + part.trim_start_matches(|c: char| c.is_ascii_digit()))
    }
}

#[test]
fn shape_arithmetic_resolves() {
    let inferred = infer(
        "g (float[b,t,8] x, float[1,t] row) => (float[] y)
         <int64 one = {1}, int64 zero = {0}, int64[1] first = {0}, int64[1] open = {-1}, int64[1] two = {2}> {
            shape = Shape(x)
            tokens = Gather(shape, one)
            listed = Unsqueeze(tokens, first)
            target = Concat<axis = 0>(open, listed, two)
            y = Reshape(x, target)
            positions = Range(zero, tokens, one)
            filled = ConstantOfShape(shape)
            batch = Shape<end = 1>(x)
            wanted = Concat<axis = 0>(batch, open)
            is_open = Equal(wanted, open)
            settled = Where(is_open, one, wanted)
            expanded = Expand(row, settled)
        }",
    );
    let shown = ["y", "positions", "filled", "expanded"].map(|name| inferred.show(name));
    assert_eq!(shown, ["float[4*b,t,2]", "int64[t]", "float[b,t,8]", "float[b,t]"]);
}

#[test]
fn a_computed_entry_that_may_copy_is_no_size() {
    let inferred = infer(
        "g (float[n,4] x, float[m] other) => (float[] y)
         <int64[1] zero = {0}, int64[1] two = {2}, int64[1] open = {-1}> {
            n = Shape<end = 1>(x)
            m = Shape(other)
            half = Div(n, two)
            by_half = Concat<axis = 0>(half, open)
            by_other = Concat<axis = 0>(m, open)
            by_own = Concat<axis = 0>(open, n)
            halved = Reshape(x, by_half)
            y = Reshape(x, by_other)
            literal = Reshape<allowzero = 1>(x, by_other)
            turned = Reshape(x, by_own)
            cropped = Slice(x, zero, two)
            in_place = Concat<axis = 0>(n, open)
            hidden = Reshape(cropped, in_place)
        }",
    );
    assert_eq!(["halved", "y", "turned"].map(|name| inferred.show(name)), ["float[?,?]"; 3]);
    assert_eq!([inferred.size("literal", 0), inferred.size("hidden", 0)], [&Dim::named("m"), &Dim::named("n")]);
}

#[test]
fn reshuffled_pad_amounts_resolve() {
    let inferred = infer(
        "g (float[n,3] x) => (float[] y)
         <int64[3] rest = {0, 0, 1}, int64[2] pairs = {-1, 2}, int64[1] back = {-1}, int64[1] first = {0},
          int64[1] far = {-9223372036854775807}> {
            n = Shape<end = 1>(x)
            amounts = Concat<axis = 0>(rest, n)
            paired = Reshape(amounts, pairs)
            flipped = Slice(paired, back, far, first, back)
            sides = Transpose(flipped)
            flat = Reshape(sides, back)
            pads = Cast<to = 7>(flat)
            y = Pad(x, pads)
        }",
    );
    assert_eq!(inferred.show("y"), "float[2*n + 1,3]");
}

#[test]
fn declarations_and_defaults_are_not_trusted() {
    let inferred = infer(
        "g (float[n,?] x, float[-1,?] other, int64[2] target = {2, 3}) => (float[1,1] y) <float[1,3] hidden> {
            hidden = Relu(x)
            y = Reshape(hidden, target)
        }",
    );
    assert_eq!(["hidden", "other", "y"].map(|name| inferred.show(name)), ["float[n,?]", "float[?,?]", "float[?,?]"]);
    assert_ne!(inferred.size("x", 1), inferred.size("other", 1));
}

#[test]
fn a_failure_stops_only_what_depends_on_it() {
    let inferred = infer(
        "g (float[2,3] x) => (float[] y) <int64[1] five = {5}> {
            mystery = local.Mystery(x)
            broken = Reshape(x, five)
            recovered = Reshape(mystery, five)
            y = Transpose(x)
        }",
    );
    let shown = ["mystery", "broken", "recovered", "y"].map(|name| inferred.show(name));
    assert_eq!(shown, ["?[...]", "?[...]", "?[5]", "float[3,2]"]);
}

#[test]
fn branches_keep_what_they_share() {
    let branches = "then_branch = a () => (float[] same) { same = Identity(x) },
                    else_branch = b () => (float[] twice) { twice = Concat<axis = 1>(x, x) }";
    let graph = |declaration| infer(&format!("g {declaration} {{ y = If<{branches}>(c) }}")).show("y");
    assert_eq!(graph("(float[n,3] x, bool c) => (float[] y)"), "float[n,?]");
    assert_eq!(graph("(float[n,3] x) => (float[] y) <bool c = {0}>"), "float[n,6]");
}

#[test]
fn a_loop_keeps_only_what_every_iteration_preserves() {
    let inferred = infer(
        "g (float[n,3] x) => (float[] grown) <int64 trips = {4}> {
            grown, lagged, kept, rows, varied = Loop<body = b (int64 i, bool go, float[] a, float[] behind, float[] k)
                => (bool on, float[] more, float[] old, float[] still, float[] row, int64[] found) {
                on = Identity(go)
                more = Concat<axis = 0>(a, x)
                old = Identity(a)
                still = Relu(k)
                row = Neg(k)
                found = NonZero(a)
            }>(trips, , x, x, x)
        }",
    );
    let shown = ["grown", "lagged", "kept", "rows", "varied", "behind"].map(|name| inferred.show(name));
    assert_eq!(shown, ["float[?,3]", "float[?,3]", "float[n,3]", "float[4,n,3]", "int64[4,2,?]", "float[?,3]"]);
    assert_eq!(*inferred.size("more", 0), inferred.size("a", 0) + Dim::named("n"));
    assert_ne!(inferred.size("lagged", 0), inferred.size("a", 0));
    assert_ne!(inferred.size("lagged", 0), inferred.size("grown", 0));
    assert_ne!(inferred.size("varied", 2), inferred.size("found", 1));
}

#[test]
fn a_loop_that_may_break_has_an_unknown_length() {
    let inferred = infer(
        "g (float[3] x, bool stop) => (float[] rows) <int64 trips = {4}, bool yes = {1}> {
            rows = Loop<body = b (int64 i, bool go) => (bool on, float[] row) { on = Not(stop) row = Neg(x) }>(trips, yes)
        }",
    );
    assert_eq!(inferred.show("rows"), "float[?,3]");
}

#[test]
fn scan_slices_and_stacks_along_its_axes() {
    let inferred = infer(
        "g (float[3] start, float[3,t] x) => (float[] total) {
            total, sums = Scan<num_scan_inputs = 1, scan_input_axes = [-1], scan_output_axes = [0],
                body = b (float[] state, float[] column) => (float[] next, float[] shown) {
                    next = Add(state, column)
                    shown = Identity(next)
                }>(start, x)
        }",
    );
    assert_eq!(["total", "sums"].map(|name| inferred.show(name)), ["float[3]", "float[t,3]"]);
}

#[test]
fn each_call_of_a_function_is_inferred_apart() {
    let inferred = infer(
        r#"g (float[n,3] x) => (float[] tall) {
            tall, a = local.Twice<along = 0>(x)
            wide, b = local.Twice<along = 1>(x)
        }
        <domain: "local", opset_import: ["" : 18]>
        Twice <along> (v) => (joined, found) { joined = Concat<axis: int = @along>(v, v) found = NonZero(v) }"#,
    );
    assert_eq!(["tall", "wide", "a"].map(|name| inferred.show(name)), ["float[2*n,3]", "float[n,6]", "int64[2,?]"]);
    assert_ne!(inferred.size("a", 1), inferred.size("b", 1));
}

#[test]
fn sequences_carry_the_shapes_of_their_items() {
    let inferred = infer(
        "g (float[n,5] x) => (float[] last) <int64 two = {2}, int64 back = {-1}> {
            parts = SplitToSequence<axis = 1>(x, two)
            last = SequenceAt(parts, back)
            whole = ConcatFromSequence<axis = 1>(parts)
            chunks = SplitToSequence(x, two)
            one = SequenceAt(chunks, two)
            other = SequenceAt(chunks, back)
        }",
    );
    assert_eq!(["last", "whole", "one"].map(|name| inferred.show(name)), ["float[n,1]", "float[n,5]", "float[?,5]"]);
    assert_ne!(inferred.size("one", 0), inferred.size("other", 0));
}

#[test]
fn an_update_learns_but_never_forgets() {
    let mut inferred =
        infer("g (float[n,6] x, int64[2] fed) => (float[] y) <int64[2] fixed = {-1, 3}> { y = Reshape(x, fed) }");
    let node = inferred.model[inferred.value("y")].producer().unwrap();
    for (target, changes) in [("fixed", true), ("fed", false)] {
        let target = inferred.value(target);
        inferred.model.redirect(Use::Node(node, 1), target);
        assert_eq!(inferred.facts.update(&inferred.model, node), changes);
        assert_eq!(inferred.show("y"), "float[2*n,3]");
    }
}

#[test]
fn annotation_names_each_size_once() {
    let Inferred { mut model, facts } = infer(
        "g (float[n,3] x, float[size_1] clash) => (float[?,width] y) <float[1,3] twice, float[7] mystery, float[1] gone> {
            twice = Concat<axis = 0>(x, x)
            a = NonZero(x)
            b = NonZero(twice)
            mystery = local.Mystery(x)
            y = Relu(x)
        }",
    );
    annotate(&mut model, &facts);
    let sizes = |info: &ValueInfo| {
        let sizes = info.tensor().unwrap().shape.iter().flatten().map(|dim| match &dim.size {
            DimSize::Value(number) => number.to_string(),
            DimSize::Param(name) => name.clone(),
            DimSize::Unknown => "?".to_owned(),
        });
        sizes.collect::<Vec<_>>().join(",")
    };
    let graph = &model[model.main()];
    let entries: Vec<_> = graph.value_info.iter().map(|(name, info)| format!("{name}[{}]", sizes(info))).collect();
    assert_eq!(entries, ["twice[2*n,3]", "a[2,size_1_]", "b[2,size_2]", "mystery[7]"]);
    assert_eq!(sizes(&graph.outputs()[0].info), "n,3");
}

#[test]
fn a_missing_operand_is_a_located_error() {
    let error = check_arity(&infer("g (float[2] x) => (float[] y) { y = Gather(x) }").model).unwrap_err();
    assert_eq!(error.to_string(), "Gather `y`: it needs 2 inputs, and input 1 is missing");
}

#[test]
fn a_declared_number_outlives_an_unnamed_size() {
    let mut model = infer("g (float[4] x) => (int64[] y) <int64[1,3] at> { at = NonZero(x)  y = Neg(at) }").model;
    let (declared, facts) = (model[model.main()].value_info.clone(), Facts::of(&model));
    annotate(&mut model, &facts);
    assert_eq!(model[model.main()].value_info, declared);
}

#[test]
fn a_name_that_one_input_repeats_ties_nothing() {
    let inferred = infer("g (float[n,open,open] x, float[n,open] other) => (float[] y) { y = Relu(x) }");
    assert_eq!(["x", "other"].map(|name| inferred.show(name)), ["float[n,?,?]", "float[n,?]"]);
    assert_ne!(inferred.size("x", 1), inferred.size("x", 2));
}

#[test]
fn a_node_that_always_runs_proves_the_sizes_that_it_needs() {
    let inferred = infer(
        "g (float[n,1,h] x, float[unused,4] a, float[rare,4] b, bool c) => (float[] y, float[] z)
         <float[1,1,3] w = {1, 1, 1}, int64[2] rows = {0, -1}> {
            y = Conv<strides = [3]>(x, w)
            dead = Reshape(a, rows)
            z = If<then_branch = t () => (float[] p) { p = Reshape(b, rows) },
                   else_branch = e () => (float[] q) { q = Neg(b) }>(c)
        }",
    );
    let [n, h, unused, rare] = ["n", "h", "unused", "rare"].map(Dim::named);
    let proved = [&h - 2, &h - 3, n, unused, rare].map(|size| inferred.facts.is_never_zero(&size));
    assert_eq!(proved, [true, false, false, false, false]);
}

#[test]
fn an_entry_is_a_size_once_every_run_that_copies_it_fails() {
    let restored = |ending: &str| {
        let text = format!(
            "g (float[n,s,4] x) => (float[] y) <int64[2] rows = {{-1, 4}}> {{
                flat = Reshape(x, rows)  shape = Shape(x)  restored = Reshape(flat, shape)  y = {ending}
            }}"
        );
        infer(&text).show("restored")
    };
    assert_eq!([restored("Add(restored, x)"), restored("Neg(restored)")], ["float[n,s,4]", "float[n,?,4]"]);
}

#[test]
fn a_copy_that_alone_can_empty_the_result_is_zero_too() {
    let inferred = infer(
        "g (float[n,s,4] x) => (float[] y) <int64[1] four = {4}, int64[1] open = {-1}> {
            lead = Shape<end = 2>(x)
            rows = ReduceProd(lead)
            whole = Concat<axis = 0>(rows, four)
            partial = Concat<axis = 0>(rows, open)
            y = Reshape(x, whole)
            copied = Reshape(x, partial)
        }",
    );
    assert_eq!(["y", "copied"].map(|name| inferred.show(name)), ["float[n*s,4]", "float[?,?]"]);
}

#[test]
fn sizes_are_told_apart_by_where_they_come_from() {
    let inferred = infer(
        "g (float[?] x) => (int64[] y) <int64[1] one = {1}, int64[1] end = {9223372036854775807}> {
            y = NonZero(x)  tail = Slice(x, one, end)
        }",
    );
    let sizes = [inferred.size("x", 0), inferred.size("tail", 0), inferred.size("y", 1)];
    assert_eq!(sizes.map(|size| inferred.facts.comes_from_input_shapes(size)), [true, true, false]);
    assert_eq!(sizes.map(|size| inferred.facts.is_zero_only_for_empty_input(size)), [true, false, false]);
}

#[test]
fn an_element_that_may_wrap_around_is_forgotten() {
    let inferred = infer(
        "g (float[n,s] x, float[m] other) => (float[] y) <int64[1] cap = {200}, int64[1] huge = {4294967311}> {
            y = Neg(x)
            shape = Shape(x)  n = Shape<end = 1>(x)  m = Shape(other)
            narrow = Cast<to = 6>(n)
            capped = Min(n, cap)  byte = Cast<to = 2>(capped)  signed = Cast<to = 3>(capped)  twice = Add(byte, byte)
            count = ReduceProd(shape)  across = Mul(n, m)  hash = Mul(n, huge)
        }",
    );
    let known = |name: &&str| inferred.fact(name).known_elements().is_some();
    let names = ["narrow", "byte", "signed", "twice", "count", "across", "hash"];
    assert_eq!(names.into_iter().filter(known).collect::<Vec<_>>(), ["byte", "count"]);
}

#[test]
fn only_the_greatest_integers_end_a_slice_of_any_length() {
    let sliced = |end: i64| {
        let operands = format!("<int64[1] start = {{0}}, int64[1] end = {{{end}}}>");
        infer(&format!("g (float[n] x) => (float[] y) {operands} {{ y = Slice(x, start, end) }}")).show("y")
    };
    assert_eq!([i64::MAX, i32::MAX.into(), 1 << 31].map(sliced), ["float[n]", "float[n]", "float[min(2147483648, n)]"]);
}

#[test]
fn a_pool_may_overhang_a_short_input() {
    let inferred = infer("g (float[1,1,n] x) => (float[] y) { y = MaxPool<kernel_shape = [5], strides = [2]>(x) }");
    let sizes = [2, 3, 4, 5, 6, 7].map(|n| inferred.size("y", 2).evaluate(&|_| Some(n)).unwrap());
    assert_eq!(sizes, [0, 0, 1, 1, 1, 2]);
}

#[test]
fn an_open_size_that_is_scaled_in_float_gets_no_formula() {
    let inferred = infer("g (float[n,m,10] x) => (float[] y) <float[3] by = {1, 1.5, 0.7}> { y = Resize(x, , by) }");
    assert_eq!(inferred.show("y"), "float[n,?,7]");
    assert!(inferred.facts.has_disputed_size());
}

#[test]
fn mending_declares_nothing_new_and_leaves_nothing_false() {
    let Inferred { mut model, facts } = infer(
        "g (float[n,3] x) => (float[rows,?] y, float[n,5] stale, float[?] flat)
         <double[1,3] a, float[n,width] twice, int64[2,7] found, float[k] mystery, float[1] gone> {
            a = Neg(x)  twice = Concat<axis = 0>(a, a)  found = NonZero(x)  mystery = local.Mystery(x)
            undeclared = Abs(x)  y = Relu(undeclared)  stale = Relu(x)  flat = Relu(x)
        }",
    );
    mend_declarations(&mut model, &facts);
    let expected = infer(
        "g (float[n,3] x) => (float[rows,?] y, float[n,3] stale, float[?,3] flat)
         <float[?,3] a, float[?,?] twice, int64[2,7] found, float[k] mystery> {
            a = Neg(x)  twice = Concat<axis = 0>(a, a)  found = NonZero(x)  mystery = local.Mystery(x)
            undeclared = Abs(x)  y = Relu(undeclared)  stale = Relu(x)  flat = Relu(x)
        }",
    );
    assert_eq!(crate::text::print(&model), crate::text::print(&expected.model));
}

#[test]
fn fixed_sizes_may_break_only_a_branch_that_goes_away() {
    let load_at = |condition: &str| {
        let [open, fixed] = ["n", "2"].map(|size| {
            infer(&format!(
                "g (float[{size}] x, bool asked) => (float[] y) <int64 one = {{1}}, int64[1] first = {{0}}> {{
                    count = Size(x)  single = Equal(count, one)
                    y = If<then_branch = t () => (float[] p) {{ p = Squeeze(x, first) }},
                           else_branch = e () => (float[] q) {{ q = Neg(x) }}>({condition})
                }}"
            ))
        });
        check_branches_still_load(&fixed.model, &open.facts, &fixed.facts).map_err(|error| error.to_string())
    };
    assert_eq!(load_at("single"), Ok(()));
    assert!(load_at("asked").unwrap_err().ends_with("Squeeze `p`: cannot squeeze axis 0 of size 2"));
}

#[test]
fn the_items_of_an_unbind_have_no_known_shape() {
    let text = r#"<ir_version: 8, opset_import: ["" : 17]> g (float[3,4] x) => (y) <int64 one = {1}> {
        items = SplitToSequence <axis = 1, keepdims = 0> (x, one)  y = SequenceAt(items, one) }"#;
    let model = crate::text::parse(text).unwrap();
    assert_eq!(Facts::of(&model).get(model[model.main()].outputs()[0].value()).shape, None);
}
