//! Models spelled out field by field, with the numbers of `onnx.proto`, so that no test leans on the writer.

use proptest::prelude::*;
use prost::encoding::{WireType, encode_key, encode_varint};

use super::*;
use crate::ir::{AttrValue, Operator};
use crate::tensor::Tensor;

fn int(number: u32, value: i64) -> Vec<u8> {
    let mut field = Vec::new();
    encode_key(number, WireType::Varint, &mut field);
    encode_varint(value as u64, &mut field);
    field
}

fn bytes(number: u32, payload: impl AsRef<[u8]>) -> Vec<u8> {
    let mut field = Vec::new();
    encode_key(number, WireType::LengthDelimited, &mut field);
    encode_varint(payload.as_ref().len() as u64, &mut field);
    [&field, payload.as_ref()].concat()
}

fn message(number: u32, fields: &[Vec<u8>]) -> Vec<u8> {
    bytes(number, fields.concat())
}

fn pair(number: u32, key: &str, value: &str) -> Vec<u8> {
    message(number, &[bytes(1, key), bytes(2, value)])
}

fn model_of(graph: &[Vec<u8>]) -> Vec<u8> {
    [int(1, 10), message(7, graph), message(8, &[int(2, 21)])].concat()
}

fn node(op: &str, input: &str, output: &str, more: &[Vec<u8>]) -> Vec<u8> {
    message(1, &[bytes(1, input), bytes(2, output), bytes(4, op), more.concat()])
}

fn port(number: u32, name: &str) -> Vec<u8> {
    message(number, &[bytes(1, name)])
}

/// An initializer `w` of one axis, with its elements in a typed field.
fn listed(code: i64, size: i64, elements: Vec<u8>) -> Vec<u8> {
    message(5, &[int(1, size), int(2, code), elements, bytes(8, "w")])
}

fn only_weight(file: Vec<u8>) -> Tensor {
    let model = decode(file.into()).unwrap();
    model[model.initializers(model.main()).next().unwrap()].constant().unwrap().clone()
}

fn refusal(file: Vec<u8>) -> String {
    decode(file.into()).unwrap_err().to_string()
}

/// Every kind of message, each with a field from the future, and with defaults both spelled out and left out.
fn everything() -> Vec<u8> {
    let future = || bytes(900, "future");
    let tensor = |number, name| message(number, &[int(1, 1), int(2, 7), bytes(7, [2]), bytes(8, name), future()]);
    let sparse = |number| message(number, &[tensor(1, "sparse"), tensor(2, ""), int(3, 9), future()]);
    let dims = [message(1, &[int(1, 0), bytes(3, "DATA_BATCH")]), message(1, &[bytes(2, "")]), message(1, &[])];
    let dense = || message(1, &[int(1, 99), message(2, &dims)]);
    let map = message(5, &[int(1, 8), message(2, &[message(9, &[message(1, &[dense()])])])]);
    let branch = |number| message(number, &[node("Neg", "x", "inner", &[]), bytes(2, ""), port(12, "inner")]);
    let attribute = |name, fields: &[Vec<u8>]| message(5, &[bytes(1, name), fields.concat()]);
    let attributes = [
        attribute("zero", &[int(3, 0), bytes(13, "doc"), int(20, 2), future()]),
        attribute("implied_zero", &[int(20, 1)]),
        attribute("untyped", &[int(8, -1), int(8, 2)]),
        attribute("stray", &[bytes(4, b"\xff"), int(20, 3), int(3, 7)]),
        attribute("empty", &[int(20, 6)]),
        attribute("tensors", &[tensor(10, "a"), tensor(10, "b"), int(20, 9)]),
        attribute("graphs", &[branch(11), branch(11), int(20, 10)]),
        attribute("type", &[message(14, &[message(7, &[bytes(2, "Blob")])]), int(20, 13)]),
        attribute("sparse", &[sparse(22), int(20, 11)]),
        attribute("future", &[future(), int(20, 77)]),
    ];
    let labels = [bytes(6, ""), bytes(7, ""), bytes(8, ""), pair(9, "k", "v"), message(10, &[bytes(1, "gpu")])];
    let graph = [
        message(1, &[bytes(1, "x"), bytes(1, ""), bytes(3, ""), bytes(4, "Op"), attributes.concat(), labels.concat()]),
        bytes(2, "main"),
        message(5, &[int(1, 20_000), int(2, 2), bytes(8, "big"), bytes(9, [7; 20_000]), int(14, 0), pair(16, "", "")]),
        message(5, &[int(1, 0), int(2, 1), bytes(8, "raw_and_empty"), bytes(9, ""), bytes(12, "doc")]),
        message(5, &[int(1, 0), int(2, 1), bytes(8, "just_empty")]),
        message(5, &[int(1, 3), int(2, 99), bytes(5, [1, 2, 3]), bytes(8, "future_type")]),
        bytes(10, b"not UTF-8: \xff"),
        message(11, &[bytes(1, "x"), message(2, &[dense(), bytes(6, "IMAGE"), future()]), bytes(3, "doc"), future()]),
        message(12, &[bytes(1, "x"), message(2, &[message(4, &[message(1, &[map])])])]),
        message(13, &[bytes(1, "gone"), message(2, &[message(8, &[int(1, 0)])])]),
        sparse(15),
        pair(16, "k", "v"),
        message(14, &[bytes(1, "x"), pair(2, "SCALE_TENSOR", "big")]),
    ];
    let reference = attribute("alpha", &[int(20, 1), bytes(21, "slope")]);
    let function = [
        [bytes(1, "F"), bytes(4, "a"), bytes(5, "b"), bytes(6, "slope")].concat(),
        message(7, &[bytes(1, "a"), bytes(2, "b"), bytes(4, "Elu"), reference]),
        [message(9, &[bytes(1, ""), int(2, 21)]), bytes(10, "local")].concat(),
        [message(11, &[bytes(1, "n"), int(3, 4), int(20, 2)]), port(12, "b"), bytes(13, "fast"), future()].concat(),
    ];
    let header = [int(1, 14), bytes(2, ""), bytes(3, "1"), bytes(4, "org"), int(5, 0), bytes(6, "doc")];
    let metadata = [pair(14, "k", "v"), message(14, &[bytes(1, "no value")]), pair(14, "k", "again")];
    let rest = [message(8, &[int(2, 21)]), metadata.concat(), message(20, &[message(2, &[])]), message(25, &function)];
    [header.concat(), message(7, &graph), rest.concat()].concat()
}

#[test]
fn every_field_survives() {
    let (model, warnings) = decode_with(&everything().into(), &mut NoDataFiles).unwrap();
    model.verify().unwrap();
    assert_eq!(warnings, [""; 0]);
    assert!(encode(&model).unwrap() == everything());
}

#[test]
fn a_field_without_a_place_is_warned_of() {
    let file = [model_of(&[]), message(8, &[int(2, 1), int(9, 1)])].concat();
    assert_eq!(
        decode_with(&file.into(), &mut NoDataFiles).unwrap().1,
        ["unknown field 9 of an opset import is not kept"]
    );
}

#[test]
fn an_edit_overrides_a_spelled_out_default() {
    let mut model = decode(everything().into()).unwrap();
    let first = model.nodes(model.main()).next().unwrap();
    assert_eq!(model[first].op().attributes.get("untyped"), Some(&AttrValue::Ints(vec![-1, 2])));
    model[first].name = "renamed".to_owned();
    let again = decode(encode(&model).unwrap().into()).unwrap();
    assert_eq!(again[again.nodes(again.main()).next().unwrap()].name, "renamed");
}

#[test]
fn typed_fields_give_the_same_bytes_as_raw_data() {
    let minus_two = [0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1];
    let cases: [(i64, i64, Vec<u8>, &[u8]); 6] = [
        (1, 1, bytes(4, 1.5f32.to_le_bytes()), &1.5f32.to_le_bytes()),
        (3, 1, bytes(5, minus_two), &[0xfe]),
        (10, 1, bytes(5, [0x80, 0x78]), &[0, 0x3c]),
        (12, 1, bytes(11, [5]), &[5, 0, 0, 0]),
        (15, 1, bytes(10, [3; 16]), &[3; 16]),
        (22, 3, bytes(5, [0x21, 0x03]), &[0x21, 0x03]),
    ];
    for (code, size, elements, raw) in cases {
        let file = model_of(&[listed(code, size, elements)]);
        assert_eq!(only_weight(file.clone()).bytes(), raw);
        assert_eq!(encode(&decode(file.clone().into()).unwrap()).unwrap(), file);
    }
}

#[test]
fn repeated_numbers_may_be_packed_or_not() {
    let file = model_of(&[message(5, &[bytes(1, [1, 3]), int(2, 7), int(7, 4), bytes(7, [5, 6]), bytes(8, "w")])]);
    assert_eq!(only_weight(file), Tensor::new(&[1, 3], vec![4i64, 5, 6]).unwrap());
}

#[test]
fn weights_are_not_copied() {
    let file = Bytes::from(model_of(&[listed(1, 4, bytes(4, [0; 16]))]));
    let model = decode(file.clone()).unwrap();
    let weight = model[model.initializers(model.main()).next().unwrap()].constant().unwrap();
    assert!(file.as_ptr_range().contains(&weight.bytes().as_ptr()));
}

#[test]
fn broken_models_are_refused_with_the_cause() {
    let (x, relu) = (|| port(11, "x"), |from, to| node("Relu", from, to, &[]));
    let alpha = || message(5, &[bytes(1, "alpha"), int(20, 1)]);
    let cases = [
        (vec![relu("ghost", "y")], "Relu `y`: input `ghost` is not defined"),
        (vec![port(12, "ghost")], "graph output `ghost` is not defined"),
        (vec![relu("b", "a"), relu("a", "b")], "cycle through Relu"),
        (vec![relu("a", "a")], "cycle through Relu `a`"),
        (vec![x(), relu("x", "h"), relu("x", "h")], "`h` is defined twice: it is already an output of Relu"),
        (vec![x(), relu("x", "x")], "`x` is defined twice: it is already a graph input"),
        (vec![x(), node("Split", "x", "h", &[bytes(2, "h")])], "`h` is listed twice among its outputs"),
        (vec![x(), x()], "graph input `x` is listed twice"),
        (vec![x(), node("Elu", "x", "y", &[alpha(), alpha()])], "Elu `y`: attribute `alpha` is given twice"),
        (vec![listed(7, 2, int(7, 1))], "tensor `w`: int64[2] needs 2 values, but has 1"),
        (vec![listed(1, 1 << 40, bytes(9, [0; 4]))], "tensor `w`: float[1099511627776] needs"),
        (vec![listed(1, -1, vec![])], "tensor `w`: shape [-1] has a negative size"),
        (vec![listed(1, 1 << 62, int(1, 1 << 62))], "is too large"),
        (vec![listed(1, 1, bytes(1, [1; 64]))], "65 axes"),
        (vec![listed(1, 1, int(7, 1))], "not in the field for float"),
        (vec![listed(1, 1, [pair(13, "location", "w.bin"), int(14, 1)].concat())], "`w.bin`"),
    ];
    for (graph, cause) in cases {
        let message = refusal(model_of(&graph));
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let whole = model_of(&[node("Relu", "w", "y", &[]), listed(2, 200, bytes(9, [0; 200]))]);
    for length in 1..whole.len() {
        let message = refusal(whole[..length].to_vec());
        assert!(message.contains("truncated") || message.contains("incomplete"), "{length}: {message}");
    }
}

#[test]
fn nesting_is_limited() {
    let wrap = |inner: Vec<u8>, _| message(1, &[bytes(4, "If"), message(5, &[bytes(1, "g"), bytes(6, inner)])]);
    let nested = |depth| model_of(&[(0..depth).fold(Vec::new(), wrap)]);
    let deepest = decode(nested(64).into()).unwrap();
    assert_eq!(encode(&deepest).unwrap(), nested(64));
    assert_eq!(refusal(nested(3000)), "subgraphs are nested more than 64 deep");
    let sequences = (0..3000).fold(Vec::new(), |inner, _| message(4, &[bytes(1, inner)]));
    assert!(refusal(model_of(&[message(11, &[bytes(1, "x"), bytes(2, sequences)])])).contains("types are nested"));
}

#[test]
fn clashing_names_do_not_rewire_the_graph() {
    let mut model = decode(model_of(&[port(11, "x"), node("Relu", "x", "h", &[])]).into()).unwrap();
    let (main, x) = (model.main(), model[model.main()].inputs()[0].value());
    let clash = model.add_value(main, "h");
    model.append_node(main, Operator::new("Neg"), [Some(x)].into_iter().collect(), [Some(clash)].into_iter().collect());
    model.add_output(main, clash, Default::default());
    let again = decode(encode(&model).unwrap().into()).unwrap();
    let output = &again[again[again.main()].outputs()[0].value()];
    assert_eq!((output.name.as_str(), again[output.producer().unwrap()].op().op_type.as_str()), ("h", "Neg"));
}

#[test]
fn a_model_past_two_gibibytes_is_not_encoded() {
    let (mut model, weight) = (decode(model_of(&[]).into()).unwrap(), Tensor::vector(vec![0u8; 1 << 20]));
    for index in 0..2048 {
        model.add_constant(model.main(), format!("w{index}"), weight.clone());
    }
    assert!(matches!(encode(&model), Err(Error::Limit(_))));
}

proptest! {
    #[test]
    fn a_damaged_model_is_refused_or_stable(damage in prop::collection::vec((0..1000usize, any::<u8>()), 1..4)) {
        let mut file = everything();
        for (position, byte) in damage {
            // Half of the positions count from the end, to step over the large weight.
            let position = if position < 500 { position } else { file.len() + 499 - position };
            file[position] = byte;
        }
        if let Ok(model) = decode(file.into()) {
            model.verify().unwrap();
            let written = encode(&model).unwrap();
            prop_assert!(encode(&decode(written.clone().into()).unwrap()).unwrap() == written);
        }
    }
}

/// The operators and the names of the constants that are left once Identity nodes and dead code are removed.
fn optimized(graph: &[Vec<u8>]) -> Vec<String> {
    let mut model = decode(model_of(graph).into()).unwrap();
    let only = vec!["identity".into(), "dead-code".into()];
    crate::passes::optimize(&mut model, &crate::passes::Options { only, ..Default::default() }).unwrap();
    let constants = model.initializers(model.main()).map(|value| model[value].name.clone());
    model.nodes(model.main()).map(|node| model.describe(node)).chain(constants).collect()
}

#[test]
fn what_a_quantization_annotation_names_is_kept() {
    let nodes = [node("Identity", "x", "c", &[]), node("Neg", "c", "n", &[]), node("Identity", "n", "y", &[])];
    let graph = [nodes.concat(), listed(7, 1, int(7, 3)), port(11, "x"), port(12, "y")].concat();
    let annotation = message(14, &[bytes(1, "n"), pair(2, "SCALE_TENSOR", "w")]);
    assert_eq!(optimized(std::slice::from_ref(&graph)), ["Neg `y`"]);
    assert_eq!(optimized(&[graph.clone(), annotation.clone()]), ["Neg `n`", "Identity `y`", "w"]);

    let mut model = decode(model_of(&[graph, annotation]).into()).unwrap();
    assert_eq!(annotated_values(&model).len(), 2);
    crate::convert::cut(&mut model, &[], &["y".into()]).unwrap();
    assert!(model[model.main()].notes.is_empty(), "the cut has dropped `w`, and so its annotation");
}

#[test]
fn quantization_annotations_follow_their_tensors_through_renaming_and_merging() {
    let annotation = message(14, &[bytes(1, "x"), pair(2, "SCALE_TENSOR", "w")]);
    let graph = [node("Neg", "x", "y", &[]), listed(7, 1, int(7, 3)), port(11, "x"), port(12, "y"), annotation];
    let original = decode(model_of(&graph).into()).unwrap();
    let annotated = |model: &Model| {
        let model = decode(encode(model).unwrap().into()).unwrap();
        annotated_values(&model).into_iter().map(|(_, value)| model[value].name.clone()).collect::<Vec<_>>()
    };
    let mut swapped = original.clone();
    crate::convert::rename(&mut swapped, &[("x".into(), "y".into()), ("y".into(), "x".into())]).unwrap();
    assert_eq!(annotated(&swapped), ["y", "w"]);

    let options = crate::convert::MergeOptions { connect: vec![("y".into(), "x".into())], ..Default::default() };
    let merged = crate::convert::merge(&original, &original, &options).unwrap().model;
    assert_eq!(annotated(&merged), ["x", "w", "y_1", "w_1"]);
}

#[test]
fn a_sparse_weight_never_becomes_an_output() {
    let element = |number, name: &str| message(number, &[int(1, 1), int(2, 7), int(7, 1), bytes(8, name)]);
    let sparse = [element(1, "w"), element(2, ""), int(3, 4)];
    let attribute = message(5, &[bytes(1, "sparse_value"), message(22, &sparse), int(20, 11)]);
    for weight in [message(15, &sparse), message(1, &[bytes(2, "w"), bytes(4, "Constant"), attribute])] {
        let left = optimized(&[weight, node("Identity", "w", "y", &[]), port(12, "y")]);
        assert!(left.contains(&"Identity `y`".to_owned()), "{left:?}");
    }
}
