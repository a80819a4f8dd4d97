use proptest::prelude::*;

use super::*;
use crate::ir::{AttrValue, DimSize, Model, TensorType};
use crate::tensor::Tensor;

const HEADER: &str = "<ir_version: 10, opset_import: [\"\" : 21]>\n";

/// Every construct, laid out as the printer does.
const EVERYTHING: &str = r#"<ir_version: 10, opset_import: ["" : 21, "my.ops" : 1], producer_name: "a \"b\" \\", model_version: 3, metadata_props: ["k": "v"]>
"main graph" (float[N,"a + b",?,-1] x, bool c, seq(map(int64, optional(float[]))) s, opaque(my.ops, Blob) "float") => (y, sparse_tensor(float[2]) z) <
  float[7] "/a/b.0" = {0.1, -0.0, 1e-45, 3.4028235e38, inf, -inf, nan},
  double d = {0.30000000000000004},
  uint64[1] u = {18446744073709551615},
  int8[2] i = {-128, 127},
  float16[1] h = {48128},
  int4[3] packed = {241, 7},
  complex64[1] z1 = {1.0, 2.0},
  string[2] words = {"größe", ""},
  bool c = {1},
  float[0,2] none = {},
  undefined[] hint
> {
  ["/node 1"] a, "", b = my.ops.F:fast <f = 1.0, i = -2, s = "t", fs = [1e-5, 2.0], is = [1], e: ints = [], ss = ["a"]> (x, "", "/a/b.0")
  z = "my-ops".G <t = int64[2] name {1, 2}, ts: tensors = [float {1.0}], p = seq(float)> ()
  y = If(c) <
    then_branch = yes () => (r) <
      float x = {2.0}
    > {
      r = Add(a, x)
    },
    else_branch = no () => (b) {
    }
  >
}

<domain: "my.ops", opset_import: ["" : 21], overload: "fast">
F <f, i = 3> (p, q, r) => (s, t, u) <
  float[2] s
> {
  s, t, u = Split <axis: int = @i> (p)
}
"#;

fn with_header(graph: &str) -> crate::Result<Model> {
    parse(&format!("{HEADER}{graph}"))
}

fn constant<'a>(model: &'a Model, name: &str) -> &'a Tensor {
    model.initializers(model.main()).map(|value| &model[value]).find(|v| v.name == name).unwrap().constant().unwrap()
}

#[test]
fn printed_text_reads_back_the_same() {
    let model = parse(EVERYTHING).unwrap();
    model.verify().unwrap();
    assert_eq!(print_file(&model).unwrap(), EVERYTHING);
    assert_eq!(constant(&model, "h").to_f64s().unwrap(), [-1.0]);
    assert_eq!(constant(&model, "d"), &Tensor::scalar(0.1 + 0.2));
}

#[test]
fn windows_files_and_comments_are_read() {
    let text = format!("\u{feff}# A \"comment\n{}# The end", EVERYTHING.replace('\n', " # note\r\n"));
    assert_eq!(print(&parse(&text).unwrap()), EVERYTHING);
}

#[test]
fn other_spellings_are_read() {
    let model = with_header(
        r#"g (float x = {1}) => (y) { [""] y, = Op(, x,) <a: float = 1, b = [1, 2.5], c = -Infinity, t = float = {2.},
        g: graph = "a b" () => (x) {}> }"#,
    )
    .unwrap();
    let node = &model[model.nodes(model.main()).next().unwrap()];
    let attributes = &node.op().attributes;
    assert_eq!((node.inputs().len(), node.input(0), node.outputs().len()), (2, None, 1));
    assert_eq!(attributes.get("a"), Some(&AttrValue::Float(1.0)));
    assert_eq!(attributes.get("b"), Some(&AttrValue::Floats(vec![1.0, 2.5])));
    assert_eq!(attributes.get("c"), Some(&AttrValue::Float(f32::NEG_INFINITY)));
    assert_eq!(attributes.tensor("t").unwrap(), Some(&Tensor::scalar(2f32)));
    assert_eq!(model.required_inputs().count(), 0);
    assert!(print(&model).contains("g = a_b () => (x)"));
}

#[test]
fn names_resolve_by_scope_and_graphs_are_sorted() {
    let model = with_header(
        "g (x, n) => (y) {
            y = Loop(n) <body = b (x) => (r) { r = Add(s, late)  s = Neg(x) }>
            late = Abs(x)
        }",
    )
    .unwrap();
    model.verify().unwrap();
    let nodes = model.all_nodes();
    assert_eq!(nodes.iter().map(|&node| model.label(node)).collect::<Vec<_>>(), ["late", "s", "r", "y"]);
    let is_outer = |node: usize, slot| model[model[nodes[node]].input(slot).unwrap()].graph() == model.main();
    assert_eq!([is_outer(0, 0), is_outer(1, 0), is_outer(2, 1)], [true, false, true]);
}

#[test]
fn a_name_that_would_hide_an_outer_value_is_changed() {
    let mut model = with_header("g (x) => (y) { y = If <g = b () => (r) { h = Abs(x)  r = Add(h, x) }> (x) }").unwrap();
    let inner = model[model.all_nodes()[0]].output(0).unwrap();
    model[inner].name = "x".to_owned();
    assert!(print(&model).contains("r = Add(x_1, x)"));
}

#[test]
fn weights_can_be_left_out_and_filled_in() {
    let text = format!("{HEADER}g (x) => (y) <float[3] w, float b = {{1}}, float[3] y> {{ y = Sum(x, w, b) }}");
    assert!(parse(&text).unwrap_err().to_string().contains("`w` is declared, but has no elements"));
    let mut asked = Vec::new();
    let model = parse_with(&text, |name, TensorType { shape, .. }| {
        asked.push((name.to_owned(), shape.as_ref()?[0].size.clone()));
        Some(Tensor::vector([1f32, 2.0, 3.0]))
    })
    .unwrap();
    assert_eq!(asked, [("w".to_owned(), DimSize::Value(3))]);
    let short = print_with(&model, &PrintOptions::default().elide_above(2).without_value_info());
    assert!(short.contains("<\n  float[3] w,\n  float b = {1.0}\n>"), "{short}");
    let chosen = print_with(&model, &PrintOptions::default().elide_if(|value| model[value].name == "b"));
    assert!(chosen.contains("<\n  float[3] w = {1.0, 2.0, 3.0},\n  float b,\n  float[3] y\n>"), "{chosen}");
}

#[test]
fn errors_give_the_line_and_the_column() {
    let cases = [
        ("g (x) => (y) {\n  y = Relu(x }", "line 3, column 14: expected `)`, found `}`"),
        ("g (x) => (y) {\n  y = Relu(z) }", "line 3, column 3: Relu `y`: input `z` is not defined"),
        ("g (x) => (y) { y = Relu(x)", "line 2, column 27: expected a node or `}`, but the text ends"),
        ("g (\"é\", \"x) => () {}", "line 2, column 9: the string that starts here never ends"),
        ("g () => () <float[2] w = {1}> {}", "line 2, column 13: tensor `w`: float[2] needs 2 values, but has 1"),
        ("g () => () <float[N] w = {1}> {}", "line 2, column 13: tensor `w`: each of its sizes must be a number"),
        ("g () => () <int8 w = {128}> {}", "line 2, column 23: `128` is out of range for int8"),
        ("g () => () <float w = {1e39}> {}", "line 2, column 24: `1e39` is out of range"),
        (
            "g () => () <float16 w = {0.5}> {}",
            "line 2, column 26: float16 elements are written as bit patterns: 0.5 is 14336",
        ),
        ("g () => () { = F <a = []> () }", "line 2, column 24: an empty list needs its type, as in `axes: ints = []`"),
    ];
    for (graph, message) in cases {
        assert_eq!(with_header(graph).unwrap_err().to_string(), message);
    }
}

#[test]
fn nesting_and_recursion_are_limited() {
    let refusal = |graph: String| with_header(&graph).unwrap_err().root().to_string();
    let deep = format!("g () => () {{ {}", "= If <g = b () => () { ".repeat(3000));
    assert_eq!(refusal(deep), "subgraphs are nested more than 64 deep");
    assert_eq!(refusal(format!("g ({}", "seq(".repeat(3000))), "types are nested more than 64 deep");
    let calls = |pairs: &mut dyn Iterator<Item = (usize, usize)>| {
        let functions: String = pairs.map(|(from, to)| format!("F{from} () => () {{ = F{to}() }}")).collect();
        refusal(format!("g () => () {{}} {functions}"))
    };
    assert_eq!(calls(&mut [(0, 1), (1, 0)].into_iter()), "function `F0` is recursive");
    assert_eq!(calls(&mut [(0, 1), (0, 2)].into_iter()), "function `F0` is defined twice");
    assert_eq!(calls(&mut (0..3000).zip(1..)), "function calls are nested more than 64 deep");
    assert_eq!(calls(&mut (1..3000).zip(0..)), "function calls are nested more than 64 deep");
}

proptest! {
    #[test]
    fn floats_keep_their_bits(values in prop::collection::vec(any::<u32>().prop_map(f32::from_bits), 0..20)) {
        let weight = Tensor::vector(values.into_iter().filter(|value| !value.is_nan()).collect::<Vec<_>>());
        let mut model = with_header("g () => () {}").unwrap();
        model.add_constant(model.main(), "w", weight.clone());
        let again = parse(&print(&model)).unwrap();
        prop_assert_eq!(constant(&again, "w"), &weight);
    }

    #[test]
    fn damaged_text_is_refused_or_stable(start in 0..EVERYTHING.len(), length in 0..12usize, new in "[ -~é]{0,3}") {
        let kept = |range: std::ops::Range<usize>| EVERYTHING.chars().take(range.end).skip(range.start);
        let text: String = kept(0..start).chain(new.chars()).chain(kept(start + length..usize::MAX)).collect();
        if let Ok(model) = parse(&text) {
            model.verify().unwrap();
            let printed = print(&model);
            prop_assert_eq!(print(&parse(&printed).unwrap()), printed);
        }
    }
}
