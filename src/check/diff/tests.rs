use super::*;

/// Each difference between two graphs, in short.
fn differences(first: &str, second: &str) -> Vec<String> {
    let parse = |graph| crate::text::parse(&format!("<ir_version: 8, opset_import: [\"\" : 17]> g {graph}")).unwrap();
    let (first, second) = (parse(first), parse(second));
    let labels = |model: &Model, nodes: &[NodeId]| nodes.iter().map(|&node| model.label(node)).collect::<String>();
    let found = diff(&first, &second);
    let regions = found.regions.iter().map(|region| {
        format!("{} => {} {:?}", labels(&first, &region.before), labels(&second, &region.after), region.changes)
    });
    regions.chain(found.interface.clone()).collect()
}

const FORK: &str = "(float[2] x) => (float[2] y) <float w = {2}> {
    a = Relu(x)  b = Mul(a, w)  c = Relu(x)  d = Softmax(c)  y = Sub(b, d) }";

#[test]
fn names_order_defaults_and_the_form_of_constants_do_not_count() {
    let other = "(float[2] in) => (float[2] out) { p = Relu(in)  q = Softmax <axis = -1> (p)  r = Relu(in)
        k = Constant <value = float {2}> ()  s = Mul(r, k)  out = Sub(s, q) }";
    assert_eq!(differences(FORK, other), [""; 0]);
}

#[test]
fn twins_are_paired_consistently() {
    let twins = |order| format!("(float[2] x) => (float[2] y) {{ a = Neg(x)  b = Neg(x)  {order}  y = Relu(x) }}");
    assert_eq!(differences(&twins("c = Abs(a)  d = Abs(b)"), &twins("c = Abs(b)  d = Abs(a)")), [""; 0]);
}

#[test]
fn each_kind_of_change_is_confined_to_its_node() {
    for (from, to, expected) in [
        ("{2}", "{3}", "b => b {Constants}"),
        ("Softmax(c)", "Softmax <axis = 0> (c)", "d => d {Attributes}"),
        ("Softmax", "Tanh", "d => d {}"),
        ("Sub(b, d)", "Sub(d, b)", "y => y {Operands}"),
        ("y = Sub(b, d)", "e = Neg(d)  y = Sub(b, e)", " => e {}"),
        ("(float[2] x)", "(float[N] x)", "input `x`: float[2] became float[N]"),
    ] {
        assert_eq!(differences(FORK, &FORK.replace(from, to)), [expected]);
    }
}

#[test]
fn repeated_layers_give_one_region_each() {
    let plain = "(float[2,2] x) => (float[2,2] y) <float[2,2] w = {1,2,3,4}> {
        a = MatMul(x, w)  b = Add(a, w)  c = Relu(b)  d = MatMul(c, w)  e = Add(d, w)  y = Relu(e) }";
    let fused = "(float[2,2] x) => (float[2,2] y) <float[2,2] w = {1,2,3,4}> {
        p = Gemm(x, w, w)  q = Relu(p)  r = Gemm(q, w, w)  y = Relu(r) }";
    assert_eq!(differences(plain, fused), ["ab => p {}", "de => r {}"]);
}

/// Three layers with nothing left in common, in which a Mul by a shared scale and an Add became a PRelu.
fn adjacent_layers(new_name: &str) -> Vec<String> {
    let graph = |body: String| {
        format!("(float[2] h0) => (float[2] h3) <float w1 = {{1}}, float w2 = {{2}}, float w3 = {{3}}> {{ {body} }}")
    };
    let old = (1..4).map(|i| format!("m{i} = Mul(h{}, s)  h{i} = Add(m{i}, w{i}) ", i - 1));
    let name = |i| if i % 3 == 0 { format!("h{i}") } else { format!("{new_name}{i}") };
    let new = (1..4).map(|i| format!("{} = PRelu({}, w{i}) ", name(i), name(i - 1)));
    differences(&graph(format!("s = Exp(h0) {}", old.collect::<String>())), &graph(new.collect()))
}

#[test]
fn adjacent_changes_are_cut_where_values_keep_their_names() {
    assert_eq!(adjacent_layers("h"), ["s =>  {}", "m1h1 => h1 {}", "m2h2 => h2 {}", "m3h3 => h3 {}"]);
}

#[test]
fn without_common_names_the_weights_tell_layers_apart() {
    assert_eq!(adjacent_layers("t"), ["s =>  {}", "m1h1 => t1 {}", "m2h2 => t2 {}", "m3h3 => h3 {}"]);
}

#[test]
fn a_change_inside_a_subgraph_is_found_there() {
    let choice = "(bool c, float[2] x) => (float[2] y) { y = If(c) <
        then_branch = t () => (float[2] a) { a = Neg(x) }, else_branch = e () => (float[2] b) { b = Abs(x) }> }";
    assert_eq!(differences(choice, &choice.replace("Abs", "Exp")), ["b => b {}"]);
}

#[test]
fn swapped_outputs_differ() {
    let pair =
        |first, second| format!("(float[2] x) => (float[2] y, float[2] z) {{ y = {first}(x)  z = {second}(x) }}");
    assert_eq!(differences(&pair("Neg", "Abs"), &pair("Abs", "Neg")).len(), 2);
}

#[test]
fn the_order_of_ports_and_the_defaults_of_inputs_count() {
    let graph = |inputs, outputs| format!("({inputs}) => ({outputs}) {{ y = Sub(a, b)  z = Neg(a) }}");
    let first = graph("float a, float b", "float y, float z");
    assert_eq!(
        differences(&first, &graph("float b, float a", "float y, float z")),
        ["the inputs are in another order"]
    );
    assert_eq!(
        differences(&first, &graph("float a, float b", "float z, float y")),
        ["the outputs are in another order"]
    );
    assert_eq!(
        differences(&first, &graph("float a, float b, float c = {1}", "float y, float z")),
        ["the number of inputs that have a default: 0 became 1"]
    );
}

#[test]
fn a_constant_output_and_the_identity_of_a_default_count() {
    let anchors = |value: i32| format!("(float x) => (float y, float k) <float k = {{{value}}}> {{ y = Relu(x) }}");
    assert_eq!(differences(&anchors(1), &anchors(2)), ["output `k` returns another value"]);
    let affine = |scale, shift| {
        format!(
            "(float x, float a = {{1}}, float b = {{1}}) => (float y) {{ m = Mul(x, {scale})  y = Add(m, {shift}) }}"
        )
    };
    assert_eq!(differences(&affine("a", "b"), &affine("a", "b")), [""; 0]);
    assert_eq!(differences(&affine("a", "b"), &affine("b", "a")), ["m => m {Constants}", "y => y {Constants}"]);
}

#[test]
fn the_default_of_a_functions_attribute_counts() {
    let with = |slope: f32| {
        let imports = r#"opset_import: ["" : 17, "local" : 1]"#;
        crate::text::parse(&format!(
            r#"<ir_version: 9, {imports}> g (float x) => (float y) {{ y = local.F(x) }}
            <domain: "local", {imports}> F <a: float = {slope:?}> (p) => (q) {{ q = LeakyRelu <alpha: float = @a> (p) }}"#
        ))
        .unwrap()
    };
    assert!(diff(&with(0.1), &with(0.1)).is_empty());
    assert_eq!(diff(&with(0.1), &with(0.9)).interface, ["function `local.F` has other default attributes"]);
}
