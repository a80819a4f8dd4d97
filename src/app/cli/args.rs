//! Flags that several commands share.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::Args;
use clap::builder::{PathBufValueParser, TypedValueParser};

use crate::check::VerifyOptions;
use crate::error::Result;
use crate::inputs::{InputOptions, Samples};
use crate::ir::Model;
use crate::passes::{self, Level};
use crate::runtimes::Engine;
use crate::target::Target;
use crate::tune::Choices;

/// Which passes run, and within what limits.
#[derive(Args)]
#[command(next_help_heading = "Passes")]
pub(super) struct PassArgs {
    /// Where the result will run: any, ort-cpu, ort-cuda, ort-web, tensorrt, coreml, openvino, opencv, tract or native
    #[arg(long, value_name = "RUNTIME", default_value = "any")]
    pub target: Target,
    /// Run only these passes
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    passes: Vec<String>,
    /// Leave these passes out
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    skip: Vec<String>,
    /// Run only the passes that do not change how numbers round
    #[arg(long)]
    exact: bool,
    /// Treat inputs that have a default as constants, and take them out of the interface
    #[arg(long)]
    freeze_initializers: bool,
    /// How much folding may add to the weights, as in 4096, 512K or 16M [default: 1% of them, at least 256K]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    growth_budget: Option<u64>,
    /// Channels per block at level `all`: 8 for AVX2, 16 for AVX-512 [default: this CPU's]
    #[arg(long, value_name = "N")]
    block_size: Option<NonZeroUsize>,
    /// Leave this node as it is, given by its name or an output's; `*` stands for any text; may be repeated
    #[arg(long, value_name = "NODE")]
    keep: Vec<String>,
    /// Stop after this many rewrites, as `explain` numbers them
    #[arg(long, value_name = "N")]
    stop_after: Option<usize>,
    /// Assume that attention masks hold only 0 and 1, which allows a shorter fused attention
    #[arg(long)]
    binary_masks: bool,
    /// Assume that no batch or sequence is empty, which lets --opset 23 fuse attention on dynamic sizes
    #[arg(long)]
    nonempty_inputs: bool,
    /// Repeat the choices that `optimize --tune --save-tuning` has saved
    #[arg(long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(Choices::read))]
    tuning: Option<Choices>,
}

impl PassArgs {
    pub(super) fn options(self, level: Level) -> passes::Options {
        passes::Options {
            level,
            target: self.target,
            only: self.passes,
            skip: self.skip,
            exact_only: self.exact,
            freeze_initializers: self.freeze_initializers,
            binary_masks: self.binary_masks,
            nonempty_inputs: self.nonempty_inputs,
            uncommon_operators: false,
            growth_budget: self.growth_budget,
            block_size: self.block_size.map(NonZeroUsize::get),
            keep: self.keep,
            stop_after: self.stop_after,
            prove: false,
            custom: Vec::new(),
            choices: self.tuning.unwrap_or_default(),
        }
    }
}

/// How outputs are compared.
#[derive(Args, Clone)]
#[command(next_help_heading = "Comparing outputs")]
pub(super) struct CheckArgs {
    /// native, ort or tract [default: the first of ort, tract and native that runs the model]
    #[arg(long)]
    engine: Option<Engine>,
    /// Threads for each run
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Inputs to use instead of generated ones: an .npz, .npy or .pb file, a test data set, or a folder of those; may be repeated
    #[arg(long, value_name = "PATH")]
    inputs: Vec<PathBuf>,
    /// The seed of generated inputs
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "inputs")]
    seed: u64,
    /// The bounds of a generated input, as in image=0..255; may be repeated
    #[arg(long, value_name = "INPUT=A..B", value_parser = parse_range, conflicts_with = "inputs")]
    range: Vec<(String, RangeInclusive<f64>)>,
    /// The relative difference allowed in floating-point outputs [default: by element type]
    #[arg(long, value_name = "X", value_parser = parse_tolerance)]
    tolerance: Option<f64>,
}

impl CheckArgs {
    /// Reads the files of inputs, and checks that they suit the model.
    pub(super) fn options(self, model: &Model) -> Result<VerifyOptions> {
        self.engine.map_or(Ok(()), Engine::require)?;
        Ok(VerifyOptions {
            engine: self.engine,
            threads: self.threads.map(NonZeroUsize::get),
            given: Samples::find_for(model, &self.inputs)?.read(model)?,
            generated: InputOptions { seed: self.seed, ranges: self.range.into_iter().collect(), ..Default::default() },
            tolerance: self.tolerance,
            ..VerifyOptions::default()
        })
    }
}

/// The one set of inputs that a command runs on.
#[derive(Args)]
#[command(next_help_heading = "Inputs")]
pub(super) struct InputArgs {
    /// An .npz, .npy or .pb file, or a test data set [default: generated inputs]
    #[arg(id = "inputs", long = "inputs", value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// The seed of generated inputs
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "inputs")]
    seed: u64,
    #[command(flatten)]
    sizes: SizeArgs,
}

impl InputArgs {
    /// How to generate them, if there is no file.
    pub(super) fn generated(self) -> InputOptions {
        let mut options = InputOptions { seed: self.seed, ..InputOptions::default() };
        self.sizes.apply(&mut options);
        options
    }
}

/// The sizes of generated inputs.
#[derive(Args, Clone)]
#[command(next_help_heading = "Sizes of generated inputs")]
pub(super) struct SizeArgs {
    /// The size of a named dimension; may be repeated
    #[arg(long, value_name = "NAME=N", value_parser = parse_dim, conflicts_with = "inputs")]
    dim: Vec<(String, usize)>,
    /// The shape of an input, as in image=1x3x224x224; may be repeated
    #[arg(long, value_name = "INPUT=AxB", value_parser = parse_shape, conflicts_with = "inputs")]
    shape: Vec<(String, Vec<usize>)>,
}

impl SizeArgs {
    pub(super) fn apply(self, options: &mut InputOptions) {
        options.dims.extend(self.dim);
        options.shapes.extend(self.shape);
    }
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let scale = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => Some(1),
        "k" | "kb" | "kib" => Some(1 << 10),
        "m" | "mb" | "mib" => Some(1 << 20),
        "g" | "gb" | "gib" => Some(1 << 30),
        _ => None,
    };
    let bytes = digits.parse::<u64>().ok().zip(scale).and_then(|(count, scale)| count.checked_mul(scale));
    bytes.ok_or("expected a whole number of bytes, or of K, M or G")
}

/// Splits at the last `=`, since a name may hold one.
pub(super) fn named<T>(text: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<(String, T)> {
    let (name, value) = text.rsplit_once('=')?;
    Some((name.to_owned(), parse(value)?))
}

pub(super) fn parse_dim(text: &str) -> Result<(String, usize), &'static str> {
    named(text, |size| size.parse().ok()).ok_or("expected a name and a size, as in batch=4")
}

pub(super) fn parse_shape(text: &str) -> Result<(String, Vec<usize>), &'static str> {
    let sizes = |shape: &str| shape.split(['x', ',']).map(|size| size.parse().ok()).collect();
    named(text, sizes).ok_or("expected an input and its sizes, as in image=1x3x224x224")
}

fn parse_range(text: &str) -> Result<(String, RangeInclusive<f64>), &'static str> {
    let bound = |text: &str| text.parse::<f64>().ok().filter(|bound| bound.is_finite());
    let range = |range: &str| range.split_once("..").and_then(|(least, most)| Some(bound(least)?..=bound(most)?));
    named(text, range).filter(|(_, range)| !range.is_empty()).ok_or("expected an input and bounds, as in image=0..255")
}

fn parse_tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|limit| (0.0..f64::INFINITY).contains(limit))
        .ok_or("expected a number from 0 up, as in 1e-3")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_units() {
        assert_eq!(["0", "512K", "16 MiB"].map(parse_size), [Ok(0), Ok(512 << 10), Ok(16 << 20)]);
        assert!(["", "1.5M", "-1", "99999999999G"].map(parse_size).iter().all(Result::is_err));
    }

    #[test]
    fn named_values_are_split_at_the_last_equals_sign() {
        assert_eq!(parse_shape("a=b=1x3"), Ok(("a=b".into(), vec![1, 3])));
        assert_eq!(parse_range("x=-1..0.5"), Ok(("x".into(), -1.0..=0.5)));
        assert!(parse_range("x=2..1").is_err() && parse_dim("batch").is_err());
    }
}
