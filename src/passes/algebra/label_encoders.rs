//! ```text
//! LabelEncoder<b to c>(LabelEncoder<a to b>(x))   =>   LabelEncoder<a to c>(x)
//! ```
//!
//! Two lookups compose: each value of the first table, and its default, is looked up in the second.
//!
//! The middle labels must be strings or integers, listed without repeats. Floats would raise the question whether
//! NaN finds itself, and runtimes differ on which of two equal keys wins.

use bytes::Bytes;
use rustc_hash::FxHashMap;

use crate::ir::{AttrValue, Operator};
use crate::rewrite::{Answer, Match, Node, Pass, Rule, require};

pub const PASS: Pass = Pass::exact(
    "label-encoders",
    "Merges two LabelEncoders into one",
    &[Rule::on(&["ai.onnx.ml.LabelEncoder"], compose)],
);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Label {
    Int(i64),
    String(Bytes),
}

fn compose(second: Node) -> Answer {
    let first = second.input(0)?.made_by("ai.onnx.ml.LabelEncoder")?;
    let (keys, values) = (labels(second, "keys")?, labels(second, "values")?);
    let table: FxHashMap<&Label, &Label> = keys.iter().zip(&values).collect();
    require!(
        table.len() == keys.len() && table.len() == values.len(),
        "{second} lists a key twice, or without a value"
    );
    let (middle, fallback) = (labels(first, "values")?, default_label(second, &values)?);
    let look_up = |label: &Label| table.get(label).map_or(fallback.clone(), |&found| found.clone());

    let mut merged = Operator::new("ai.onnx.ml.LabelEncoder");
    set_labels(&mut merged, "keys", labels(first, "keys")?);
    set_labels(&mut merged, "values", middle.iter().map(look_up).collect());
    match look_up(&default_label(first, &middle)?) {
        Label::Int(label) => merged.attributes.set("default_int64", label),
        Label::String(label) => merged.attributes.set("default_string", AttrValue::String(label)),
    }
    let mut patch = second.patch();
    let result = patch.absorb([first]).node(merged, first.inputs());
    patch.finish(result)
}

fn labels(node: Node, role: &str) -> Match<Vec<Label>> {
    let attributes = &node.op().attributes;
    let found: Vec<Label> =
        match (attributes.ints(&format!("{role}_int64s"))?, attributes.strings(&format!("{role}_strings"))?) {
            (Some(ints), None) => ints.iter().copied().map(Label::Int).collect(),
            (None, Some(strings)) => strings.iter().cloned().map(Label::String).collect(),
            _ => Vec::new(),
        };
    require!(!found.is_empty(), "the {role} of {node} are not a list of strings or of integers");
    Ok(found)
}

fn default_label(node: Node, values: &[Label]) -> Match<Label> {
    let call = node.call()?;
    require!(call.attributes.get("default_tensor").is_none(), "the default of {node} is a tensor");
    Ok(match values[0] {
        Label::Int(_) => Label::Int(call.int("default_int64")?),
        Label::String(_) => Label::String(Bytes::from(call.string("default_string")?.to_owned())),
    })
}

fn set_labels(op: &mut Operator, role: &str, labels: Vec<Label>) {
    let (mut ints, mut strings) = (Vec::new(), Vec::new());
    for label in labels {
        match label {
            Label::Int(label) => ints.push(label),
            Label::String(label) => strings.push(label),
        }
    }
    if strings.is_empty() {
        op.attributes.set(&format!("{role}_int64s"), ints);
    } else {
        op.attributes.set(&format!("{role}_strings"), AttrValue::Strings(strings));
    }
}
