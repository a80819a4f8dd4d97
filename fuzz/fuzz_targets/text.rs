//! ONNX's text syntax: parse it, print it, parse that, and optimize the model.

#![no_main]

use graphwright::text::{parse, print};
use graphwright_fuzz::{exercise, mutate, parse_filled, seeds};

fn texts() -> Vec<Vec<u8>> {
    seeds::models().into_iter().map(String::into_bytes).collect()
}

libfuzzer_sys::fuzz_target!(init: seeds::plant(texts), |data: &[u8]| {
    if let Some(model) = str::from_utf8(data).ok().and_then(|text| parse_filled(text).ok()) {
        let printed = print(&model);
        let again = parse(&printed).unwrap_or_else(|error| panic!("what was printed cannot be read: {error}"));
        assert!(print(&again) == printed, "printing again gives another text");
        exercise(model);
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate::text(data, size, max_size, seed)
});
