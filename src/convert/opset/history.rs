//! The version history of the standard operators, as `history.txt` lists it.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

/// One version of an operator.
#[derive(Debug)]
pub(super) struct Version {
    pub opset: i64,
    pub kind: Kind,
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
    Some((name, Version { opset, kind }))
}
