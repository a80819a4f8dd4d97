//! A calibration cache: read it, add a run to it, and quantize with each method.

#![no_main]

use std::sync::LazyLock;

use graphwright::check::{InputOptions, Tensors, generate_inputs};
use graphwright::convert::{QuantizeOptions, Quantizer, RangeMethod};
use graphwright_fuzz::{SIX_NODES, as_file, mutate, scratch, seeds};

static QUANTIZER: LazyLock<Quantizer> =
    LazyLock::new(|| Quantizer::new(graphwright::text::parse(SIX_NODES).unwrap(), &Default::default()).unwrap());

static INPUTS: LazyLock<Tensors> =
    LazyLock::new(|| generate_inputs(QUANTIZER.model(), &InputOptions::default()).unwrap());

fn caches() -> Vec<Vec<u8>> {
    let (path, mut calibration) = (scratch("seed.json"), QUANTIZER.new_calibration());
    calibration.save(&path).unwrap();
    let empty = seeds::written(&path);
    calibration.observe(&INPUTS, &Tensors::new()).unwrap();
    calibration.save(&path).unwrap();
    vec![empty, seeds::written(&path)]
}

libfuzzer_sys::fuzz_target!(init: seeds::plant(caches), |data: &[u8]| {
    let Ok(mut calibration) = QUANTIZER.load_calibration(&as_file("cache.json", data)) else { return };
    // The entropy method takes a hundred times as long as all else, so few inputs get it.
    let slow = data.len().is_multiple_of(16).then_some(RangeMethod::Entropy);
    for method in [RangeMethod::MinMax, RangeMethod::Percentile(99.0)].into_iter().chain(slow) {
        let mut options = QuantizeOptions::default();
        options.method = method;
        if let Ok(quantized) = QUANTIZER.quantize(&calibration, &options) {
            quantized.model.verify().expect("the quantized model is sound");
        }
    }
    calibration.observe(&INPUTS, &Tensors::new()).unwrap();
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate::text(data, size, max_size, seed)
});
