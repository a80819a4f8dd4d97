//! The cases in which a difference comes from an oracle or from the original, and not from graphwright.
//!
//! docs/internals/differential.md gives the grounds for each, and the summary counts them.

use std::collections::BTreeSet;

use graphwright::check::Engine;
use graphwright::tensor::{DType, Tensor};

use super::Subject;
use super::compare::Change;
use super::site::{Exception, Site, Symptom, exception};

/// Originals that break ONNX's rules, and that ONNX Runtime runs anyway.
pub(super) const INVALID: &[Exception] = &[
    exception("a scale or bias of GroupNormalization has the wrong shape", |site| {
        let channels = site.input(0).and_then(|x| x.shape().get(1).copied());
        let length =
            if site.model.opset() < 21 { site.int("num_groups").map(|groups| groups as usize) } else { channels };
        let fits = |slot| site.input(slot).is_none_or(|vector| vector.shape() == length.as_slice());
        site.is("GroupNormalization") && !(fits(1) && fits(2))
    }),
    exception("a list of sizes or scales is not a vector", |site| {
        site.is("Expand Resize Upsample") && site.inputs().skip(1).any(|list| list.rank() != 1)
    }),
    exception("the window of STFT is not a vector", |site| {
        site.is("STFT") && site.input(2).is_some_and(|window| window.rank() != 1)
    }),
    exception("an empty operand of Concat has other sizes than the result", |site| {
        let (Some(axis), Some(result)) = (site.int("axis"), site.outputs().next()) else { return false };
        let is_joined = |other: usize| other as i64 == axis || other as i64 - result.rank() as i64 == axis;
        let fits =
            |part: &Tensor| (0..result.rank()).all(|n| is_joined(n) || part.shape().get(n) == result.shape().get(n));
        site.is("Concat") && !site.inputs().all(fits)
    }),
    exception("a quantizer has several scales before opset 13", |site| {
        let has_several = site.input(1).is_some_and(|scale| scale.len() > 1);
        site.is("DequantizeLinear QuantizeLinear")
            && site.op().domain().is_empty()
            && site.model.opset() < 13
            && has_several
    }),
    exception("a reduction or a Squeeze names an axis twice", |site| {
        let listed = site.input(1).and_then(|axes| axes.to_i64s().ok());
        let axes = listed.or_else(|| Some(site.op().attributes.ints("axes").ok()??.to_vec())).unwrap_or_default();
        let rank = site.input(0).map_or(1, |x| x.rank().max(1) as i64);
        let distinct: BTreeSet<i64> = axes.iter().map(|axis| axis.rem_euclid(rank)).collect();
        (site.op().op_type.starts_with("Reduce") || site.is("Squeeze")) && distinct.len() < axes.len()
    }),
    exception("the axis of a Softmax lies outside its input", |site| {
        let is_outside = site.int("axis").zip(site.input(0)).is_some_and(|(axis, x)| axis >= x.rank() as i64);
        site.is("Hardmax LogSoftmax Softmax") && is_outside
    }),
    exception("the axis of a reduction lies outside its input", |site| {
        let (axes, rank) = (site.op().attributes.ints("axes").ok().flatten(), site.input(0).map(Tensor::rank));
        let is_outside = axes.zip(rank).is_some_and(|(axes, rank)| axes.iter().any(|&axis| axis >= rank as i64));
        site.op().op_type.starts_with("Reduce") && is_outside
    }),
    exception("the mask of Attention is longer than the keys", |site| {
        // The keys lie along the last axis but one, whether or not they are split into heads.
        let length = |slot, from_end| site.input(slot).and_then(|x| x.shape().iter().nth_back(from_end).copied());
        let keys = length(1, 1).map(|keys| keys + length(4, 1).unwrap_or(0));
        site.op().is("Attention") && keys.is_some() && length(3, 0) > keys
    }),
    exception("the keys or the mask of Attention do not fit the queries", |site| {
        let size = |slot, from_end| site.input(slot).and_then(|x| x.shape().iter().nth_back(from_end).copied());
        let is_split = site.input(0).is_some_and(|query| query.rank() == 4);
        let has_other_rows = size(3, 1).is_some_and(|rows| rows != 1 && Some(rows) != size(0, 1));
        let batch = |slot| site.input(slot).and_then(|x| x.shape().first().copied());
        site.op().is("Attention") && (has_other_rows || batch(0) != batch(1) || (is_split && size(0, 0) != size(1, 0)))
    }),
];

/// Where ONNX Runtime departs from ONNX, or ONNX leaves the result open.
pub(super) const ONNX_RUNTIME: &[Exception] = &[
    exception("float16 steps are not rounded", |site| {
        site.symptom == Symptom::Rounding && site.input_type(0) == Some(DType::F16)
    }),
    exception("the last bit depends on an element's place", |site| {
        site.symptom == Symptom::Rounding
            && site.is(VECTORIZED)
            && site.fired("hoist-over-split loop-invariants push-transposes")
    }),
    exception("a constant factor is summed in another order", |site| {
        let leaves_body = site.model[site.node].graph() != site.model.main() && site.fired(UNNESTING);
        let is_stored_anew = site.fired("duplicate-weights") || site.folds(1) || leaves_body;
        site.symptom == Symptom::Rounding && site.is("MatMul Gemm") && is_stored_anew
    }),
    exception("double is computed with float32 steps", |site| {
        site.symptom == Symptom::SinglePrecision && site.is(PARTLY_SINGLE)
    }),
    exception("Where loses the sign of a zero", |site| {
        // The native engine keeps the sign, which a division then shows as that of an infinity.
        let is_divided = site.symptom == Symptom::Elements(Change::FromNoNumber) && is_native(site);
        let shows_sign = site.symptom == Symptom::Rounding || is_divided;
        shows_sign && site.is("Where") && site.meets(|x| x == 0.0 && x.is_sign_negative())
    }),
    exception("NaN or an infinity is cast to an integer", |site| {
        let gives_integers = site.outputs().any(|output| output.dtype().is_integer());
        is_native(site) && site.is("Cast CastLike") && gives_integers && site.holds(0, |x| !x.is_finite())
    }),
    exception("Attention turns to masked keys when the others score -inf", |site| {
        let is_infinite = site.holds(0, f64::is_infinite) || site.holds(1, f64::is_infinite);
        site.op().is("Attention") && site.int("is_causal") == Some(1) && is_infinite
    }),
    exception("GroupQueryAttention hides NaN scores and shows hidden values", |site| {
        site.is("GroupQueryAttention") && site.meets(|x| !x.is_finite())
    }),
    exception("a Fourier transform makes NaN or an infinity of an infinity", |site| {
        is_native(site) && site.is("DFT STFT") && site.meets(f64::is_infinite)
    }),
    exception("NaN is ranked", |site| {
        let is_bound = site.is("Clip") && (site.holds(1, f64::is_nan) || site.holds(2, f64::is_nan));
        is_bound || (site.is(RANKINGS) && site.meets(f64::is_nan))
    }),
    exception("LogSoftmax on doubles hides NaN", |site| {
        site.is("LogSoftmax") && site.input_type(0) == Some(DType::F64) && site.meets(|x| !x.is_finite())
    }),
    exception("BatchNormalization is training", |site| {
        // ONNX Runtime updates the running statistics in place, even if they are also the scale or the bias.
        let inputs = site.model[site.node].inputs();
        let is_aliased = || inputs.iter().skip(3).any(|statistic| inputs[..3].contains(statistic));
        site.is("BatchNormalization")
            && site.int("training_mode") == Some(1)
            && (site.work.subject.engine() == Engine::Ort || is_aliased())
    }),
    exception("NaN or an infinity is quantized", |site| site.is(QUANTIZERS) && site.meets(|x| !x.is_finite())),
    exception("a recurrent layer turns NaN into a number", |site| {
        site.is("GRU LSTM RNN") && site.meets(|x| !x.is_finite())
    }),
    exception("Optional has no kernel at opset 28", |site| {
        site.is("Optional") && site.work.subject == Subject::Opset(28) && matches!(site.symptom, Symptom::Refusal(_))
    }),
    exception("a float16 Clip has the default bounds of float at opset 11", |site| {
        let is_at_11 = site.work.subject == Subject::Opset(11) || site.model.opset() == 11;
        is_at_11 && site.is("Clip") && site.input_type(0) == Some(DType::F16) && site.meets(f64::is_infinite)
    }),
    exception("a float16 Clip has the default bounds of float between Casts", |site| {
        let is_open = site.input(1).is_none() || site.input(2).is_none();
        let is_half = site.model.opset() >= 11 && site.input_type(0) == Some(DType::F16);
        site.is("Clip") && is_half && is_open && site.meets(f64::is_infinite)
    }),
    exception("Attention joins the heads of operands that come split", |site| {
        let ranks = (site.input(0).map(Tensor::rank), site.outputs().next().map(Tensor::rank));
        site.op().is("Attention") && ranks == (Some(4), Some(3))
    }),
    exception("Attention refuses empty operands before opset 25", |site| {
        let is_refused =
            matches!(site.work.subject, Subject::Opset(23 | 24)) && matches!(site.symptom, Symptom::FailedRun(_));
        is_refused && site.op().is("Attention") && site.inputs().take(3).any(Tensor::is_empty)
    }),
    exception("TopK is not sorted", |site| site.is("TopK") && site.int("sorted") == Some(0)),
    exception("Dropout is training", |site| site.is("Dropout") && site.holds(2, |training| training != 0.0)),
    exception("Squeeze has unsorted axes before opset 11", |site| {
        let axes = site.op().attributes.ints("axes").ok().flatten();
        site.is("Squeeze") && site.model.opset() < 11 && axes.is_some_and(|axes| !axes.is_sorted())
    }),
    exception("a Loop without iterations has scan outputs", |site| {
        site.is("Loop") && site.outputs().any(|output| output.shape().first() == Some(&0))
    }),
    exception("LayerNormalization takes NaN for the mean of a row with an infinity", |site| {
        let is_healed = site.symptom == Symptom::Elements(Change::FromNoNumber);
        is_healed && site.is("LayerNormalization") && site.meets(f64::is_infinite)
    }),
    exception("a sum of products meets NaN or an infinity in another order", |site| {
        site.symptom == Symptom::Elements(Change::FromNoNumber) && site.is(PRODUCTS) && site.meets(|x| !x.is_finite())
    }),
];

/// Where tract fails on a form that it otherwise runs.
pub(super) const TRACT: &[Exception] = &[
    exception("tract does not simplify a broadcast of an open size", |site| {
        site.tract_says("Broadcast([") || site.tract_says("broadcast((")
    }),
    exception("tract needs a name or a size for each axis of an input", |site| {
        site.tract_says("Source node without a determined fact")
    }),
    exception("tract's own optimizer fails", |site| site.tract_says("running pass") && !site.tract_says("Eager eval")),
    exception("tract's Python package cannot return a size", |site| {
        site.tract_says("DatumType in the public API TDim")
    }),
    exception("tract fills with a double where ConstantOfShape has no value", |site| {
        site.is("ConstantOfShape") && site.op().attributes.get("value").is_none() && site.tract_says("F64")
    }),
    exception("tract has no square of integers", |site| site.tract_says("Square does not support")),
    exception("tract gives booleans for the mask of a Dropout before opset 10", |site| {
        site.is("Dropout") && site.model.opset() < 10 && site.tract_says("Bool")
    }),
    exception("tract adds an axis to a scan output that the body still reads", |site| {
        site.is("Scan") && site.tract_says("analysing inner model") && site.tract_says("Unifying shapes")
    }),
    exception("tract miscounts a Range that goes down", |site| {
        site.is("Range") && site.holds(2, |step| step < 0.0) && site.tract_says("Range Caused by")
    }),
    // A conversion on request may have no other form to write.
    exception("tract has a Gemm with a bias only for float32", |site| {
        let is_other =
            site.work.subject == Subject::Half || site.input_type(0).is_some_and(|dtype| dtype != DType::F32);
        let is_converted = matches!(site.work.subject, Subject::Half | Subject::Opset(..11));
        is_converted && is_other && site.is("Gemm MatMul") && (site.tract_says("Gemm") || site.tract_says("beta_c"))
    }),
    exception("tract does not slice an open size before opset 10", |site| {
        matches!(site.work.subject, Subject::Opset(..10)) && site.tract_says("Can't translate slice")
    }),
    exception("tract does not expand to a shape that a Cast computes", |site| {
        site.work.subject == Subject::Opset(13) && site.tract_says("shape input is variable")
    }),
    exception("tract starts a float16 recurrence from a float32 state", |site| {
        site.work.subject == Subject::Half && site.is("GRU LSTM RNN") && site.tract_says("Setting body inputs")
    }),
    exception("tract's Slice without axes needs a range for every axis before opset 10", |site| {
        matches!(site.work.subject, Subject::Opset(..10)) && site.tract_says("Slice1")
    }),
    exception("tract does not flatten an empty tensor", |site| {
        site.tract_says("Flatten") && site.tract_says("(vol=0)")
    }),
];

fn is_native(site: &Site) -> bool {
    site.work.subject.engine() == Engine::Native
}

const VECTORIZED: &str = "Cos Elu Erf Exp Gelu Log Mish Pow Selu Sigmoid Sin Softplus Swish Tanh";
const PARTLY_SINGLE: &str =
    "Attention Gelu GridSample GroupNormalization LayerNormalization RMSNormalization RoiAlign Shrink";
const UNNESTING: &str = "constant-if inline-functions loop-invariants trivial-loop";
const QUANTIZERS: &str = "DynamicQuantizeLinear DynamicQuantizeMatMul";
const RANKINGS: &str = "ArgMax ArgMin GlobalMaxPool Hardmax MaxPool ReduceLogSumExp ReduceMax ReduceMin Sign TopK";
const PRODUCTS: &str = "Attention BatchNormalization Conv ConvTranspose DFT Einsum FusedConv FusedGemm FusedMatMul \
    Gemm InstanceNormalization LRN MatMul MultiHeadAttention Resize STFT Upsample";
