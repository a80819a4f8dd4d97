//! The version history of the standard operators, as `history.txt` lists it.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::tensor::DType;

/// One version of an operator.
#[derive(Debug)]
pub(super) struct Version {
    pub opset: i64,
    pub kind: Kind,
    pub types: Vec<TypeChange>,
}

/// How a version differs from the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    New,
    /// In types or wording only.
    Same,
    /// In a way that takes an adapter.
    Adapted,
}

/// Types that some inputs and outputs began or ceased to accept.
#[derive(Debug)]
pub(super) struct TypeChange {
    pub slots: Vec<Slot>,
    pub is_gain: bool,
    pub types: Vec<Form>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub is_output: bool,
    pub index: usize,
    pub is_variadic: bool,
}

/// An element type, or a container of any element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Form {
    Element(DType),
    Sequence,
    Optional,
}

pub(super) static HISTORY: LazyLock<FxHashMap<&str, Vec<Version>>> = LazyLock::new(|| {
    let mut history = FxHashMap::<_, Vec<_>>::default();
    for line in include_str!("history.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (name, version) = parse_line(line).unwrap_or_else(|| unreachable!("history.txt is malformed: {line}"));
        history.entry(name).or_default().push(version);
    }
    history
});

/// The versions of an operator, the oldest first. There are none unless ONNX defines it.
pub(super) fn versions(op_type: &str) -> &'static [Version] {
    HISTORY.get(op_type).map_or(&[], Vec::as_slice)
}

fn parse_line(line: &str) -> Option<(&str, Version)> {
    let mut words = line.split_whitespace();
    let (name, opset) = (words.next()?, words.next()?.parse().ok()?);
    let kind = match words.next()? {
        "new" => Kind::New,
        "same" => Kind::Same,
        "adapted" => Kind::Adapted,
        _ => return None,
    };
    Some((name, Version { opset, kind, types: words.map(parse_change).collect::<Option<_>>()? }))
}

fn parse_change(word: &str) -> Option<TypeChange> {
    let (slots, change) = word.split_once(':')?;
    let (sign, names) = change.split_at_checked(1)?;
    let slot = |text: &str| {
        let index = text.get(1..)?.trim_end_matches('*').parse().ok()?;
        Some(Slot { is_output: text.starts_with('o'), index, is_variadic: text.ends_with('*') })
    };
    let types = names.split(',').map(parse_types).collect::<Option<Vec<_>>>()?.concat();
    Some(TypeChange { slots: slots.split(',').map(slot).collect::<Option<_>>()?, is_gain: sign == "+", types })
}

fn parse_types(name: &str) -> Option<Vec<Form>> {
    use DType::*;
    Some(match name {
        "sequence" => vec![Form::Sequence],
        "optional" => vec![Form::Optional],
        "float8" => [F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz].map(Form::Element).into(),
        "integers" => [I8, I16, I32, I64, U8, U16, U32, U64].map(Form::Element).into(),
        name => vec![Form::Element(DType::from_name(name)?)],
    })
}
