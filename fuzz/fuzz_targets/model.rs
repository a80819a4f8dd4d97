//! A model file: read it, write it, read it again, and optimize it.

#![no_main]

use graphwright_fuzz::{as_file, exercise, parse_filled, seeds};

fn binary_models() -> Vec<Vec<u8>> {
    let encode = |text: &String| graphwright::onnx::encode(&parse_filled(text).ok()?).ok();
    seeds::models().iter().filter_map(encode).filter(|bytes| bytes.len() < 4096).collect()
}

libfuzzer_sys::fuzz_target!(init: seeds::plant(binary_models), |data: &[u8]| {
    if let Ok(model) = graphwright::load(as_file("model.onnx", data)) {
        graphwright::text::print(&model);
        exercise(model);
    }
});
