//! Mutations that keep a text well formed, and so reach past its parser.

use std::ops::Range;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

/// Where sizes, axes and indices go wrong.
const INTEGERS: &str = "0 0 1 1 2 3 4 -1 -1 -2 -5 64 65 1000 65536 1000000 2147483647 -2147483648 4294967296 \
    1099511627776 4611686018427387904 9223372036854775807 -9223372036854775807 -9223372036854775808";
const FLOATS: &str = "0.0 -0.0 -1.0 1e-30 1e9 3e38 inf -inf nan";
const TYPES: [&str; 10] = ["float", "double", "float16", "int64", "int32", "int8", "uint8", "uint64", "bool", "string"];

const OPSETS: &str = "1 3 6 7 9 10 11 12 13 17 18 20 21 23 29";

/// Each line starts with an operator's name.
const HISTORY: &str = include_str!("../../src/convert/opset/history.txt");

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Integer,
    Float,
    Type,
    Operator,
    Name,
}

/// What to replace, each as often as it is listed.
const KINDS: [Kind; 8] =
    [Kind::Integer, Kind::Integer, Kind::Integer, Kind::Integer, Kind::Float, Kind::Type, Kind::Operator, Kind::Name];

impl Kind {
    fn of(token: &str) -> Kind {
        match token {
            _ if token.parse::<i128>().is_ok() => Kind::Integer,
            _ if token.parse::<f64>().is_ok() => Kind::Float,
            _ if TYPES.contains(&token) => Kind::Type,
            _ if token.len() > 1 && token.starts_with(char::is_uppercase) => Kind::Operator,
            _ => Kind::Name,
        }
    }
}

/// Three times in four replaces one token by another of its kind, and otherwise leaves the input to libFuzzer.
pub fn text(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut random = Pcg64::seed_from_u64(seed.into());
    let text = str::from_utf8(&data[..size]).ok().filter(|_| random.random_ratio(3, 4));
    match text.and_then(|text| replace_token(text, &mut random)).filter(|changed| changed.len() <= max_size) {
        Some(changed) => {
            data[..changed.len()].copy_from_slice(changed.as_bytes());
            changed.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(data, size, max_size),
    }
}

fn replace_token(text: &str, random: &mut Pcg64) -> Option<String> {
    let (kind, mut tokens) = (*KINDS.choose(random)?, tokens(text));
    tokens.retain(|token| Kind::of(&text[token.clone()]) == kind);
    // The first integers are the versions in the header, which few values suit.
    let skipped = if kind == Kind::Integer && random.random_ratio(7, 8) { 2 } else { 0 };
    let place = tokens.get(skipped..)?.choose(random)?.clone();
    let choices: Vec<&str> = match kind {
        Kind::Integer if place.start < 60 && skipped == 0 => OPSETS.split(' ').collect(),
        Kind::Integer => INTEGERS.split(' ').collect(),
        Kind::Float => FLOATS.split(' ').collect(),
        Kind::Type => TYPES.into(),
        Kind::Operator => HISTORY.lines().filter_map(|line| line.split_once(' ').map(|(name, _)| name)).collect(),
        Kind::Name => tokens.iter().map(|other| &text[other.clone()]).collect(),
    };
    Some([&text[..place.start], choices.choose(random)?, &text[place.end..]].concat())
}

fn tokens(text: &str) -> Vec<Range<usize>> {
    let words = text.split(|c: char| !(c.is_alphanumeric() || "_-.".contains(c))).filter(|word| !word.is_empty());
    let start = |word: &str| word.as_ptr().addr() - text.as_ptr().addr();
    words.map(|word| start(word)..start(word) + word.len()).collect()
}
