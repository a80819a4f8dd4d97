//! The words that the parser and the printer share.

use crate::tensor::DType;

/// The name of each `AttributeType` code from 1 on.
const ATTRIBUTE_TYPES: [&str; 14] = [
    "float",
    "int",
    "string",
    "tensor",
    "graph",
    "floats",
    "ints",
    "strings",
    "tensors",
    "graphs",
    "sparse_tensor",
    "sparse_tensors",
    "type_proto",
    "type_protos",
];

pub(super) fn attribute_type_name(code: i32) -> Option<&'static str> {
    (1..).zip(ATTRIBUTE_TYPES).find_map(|(other, name)| (other == code).then_some(name))
}

pub(super) fn attribute_type_code(name: &str) -> Option<i32> {
    (1..).zip(ATTRIBUTE_TYPES).find_map(|(code, other)| (other == name).then_some(code))
}

pub(super) fn element_type(word: &str) -> Option<DType> {
    DType::from_name(word).or((word == "undefined").then_some(DType::Other(0)))
}

pub(super) fn starts_type(word: &str) -> bool {
    element_type(word).is_some() || matches!(word, "seq" | "map" | "optional" | "sparse_tensor" | "opaque")
}

pub(super) fn is_special_float(word: &str) -> bool {
    ["inf", "infinity", "nan"].iter().any(|special| word.eq_ignore_ascii_case(special))
}

/// The identifier that `text` starts with, which may be empty.
pub(super) fn leading_word(text: &str) -> &str {
    let length = text.bytes().position(|byte| !byte.is_ascii_alphanumeric() && byte != b'_').unwrap_or(text.len());
    if text.starts_with(|first: char| first.is_ascii_digit()) { "" } else { &text[..length] }
}

pub(super) fn is_word(text: &str) -> bool {
    !text.is_empty() && leading_word(text).len() == text.len()
}
