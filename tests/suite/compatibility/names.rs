//! The Rust names that released docs show. If one of them moves, the tests do not compile.

#![allow(unused_imports)]

use graphwright::check::golden::Harness;
use graphwright::check::{
    Census, Engine, Samples, Tensors, Verdict, VerifyOptions, bisect, calibrate, levels, portability,
    quantization_loss, verify,
};
use graphwright::convert::{Calibration, Quantizer, to_opset, to_standard};
use graphwright::dim::Dim;
use graphwright::exec::{Options as PlanOptions, Plan};
use graphwright::infer::annotate;
use graphwright::kernels::{Activation, Bias, Gemm, Matrix, PackedMatrix, ThreadPool, Workspace};
use graphwright::npz::{read, write};
use graphwright::onnx::{decode, encode};
use graphwright::passes::{Level, Options, optimize};
use graphwright::rewrite::{Answer, Miss, Node, Pass, Provenance, Rule, matching, require};
use graphwright::tensor::Tensor;
use graphwright::text::{PrintOptions, parse, parse_with, print, print_with};
use graphwright::{Error, Result, load, ndarray, save};
