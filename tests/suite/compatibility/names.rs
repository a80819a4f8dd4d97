//! The Rust names that released docs show. If one of them moves, the tests do not compile.

#![allow(unused_imports)]

use graphwright::check::golden::Harness;
use graphwright::check::{
    Census, Engine, Samples, Session, Tensors, Verdict, VerifyOptions, bisect, calibrate, levels, portability,
    quantization_loss, verify,
};
use graphwright::convert::{Calibration, Quantizer, to_opset, to_standard};
use graphwright::dim::Dim;
use graphwright::exec::{Options as PlanOptions, Plan};
use graphwright::infer::{Facts, annotate};
use graphwright::kernels::{Activation, Bias, Gemm, Matrix, Normalization, PackedMatrix, ThreadPool, Workspace};
use graphwright::npz::{read, write};
use graphwright::onnx::{decode, encode};
use graphwright::passes::{Level, Options, optimize};
use graphwright::rewrite::{Answer, Miss, Node, Pass, Provenance, Rule, decline, matching, require};
use graphwright::tensor::Tensor;
use graphwright::text::{PrintOptions, parse, parse_with, print, print_with};
use graphwright::{Error, Result, load, ndarray, save};

/// The methods, fields and variants that the docs name outside their code blocks, which are doctests.
const _: fn(Options, PlanOptions, VerifyOptions, Harness, Error) = |passes, plan, verifying, harness, error| {
    let _ = (Quantizer::probe, Calibration::observe, Dim::known_le, <dyn Session>::time, Workspace::with_isa);
    let _ = (Node::is_never_zero, Node::is_zero_only_for_empty_input, Node::comes_from_input_shapes);
    let _ = (Facts::is_never_zero, Facts::is_zero_only_for_empty_input, Facts::comes_from_input_shapes);
    let _ = (Pass::rounding, Pass::for_onnx_runtime, PlanOptions::with_fuse);
    let _ = (passes.only, passes.skip, passes.uncommon_operators, plan.threads, plan.fuse, plan.isa);
    let _ = (verifying.fp16, harness.custom, matches!(error, Error::Crashed { .. } | Error::Rule { .. }));
    let _: [Answer; 2] = [Err(decline!("reason")), Err(Miss::failed(error))];
};
