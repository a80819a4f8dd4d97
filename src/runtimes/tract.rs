//! Running a model in tract.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use tract_onnx::pb::ModelProto;
use tract_onnx::prelude::{
    DatumType, Framework, InferenceFact, InferenceModelExt, IntoRunnable, TValue, TractResult, TypedRunnableModel,
};

use super::{Engine, Session, SessionOptions, Tensors, refusal, tract_fused};
use crate::convert::{self, StandardOptions};
use crate::error::{Result, unsupported};
use crate::ir::{Model, NodeId};
use crate::passes::Level;
use crate::target;
use crate::target::Objection;
use crate::tensor::{DType, Shape, Tensor, with_element};

type TractTensor = tract_onnx::prelude::Tensor;

const TYPES: [(DType, DatumType); 12] = [
    (DType::F32, DatumType::F32),
    (DType::F64, DatumType::F64),
    (DType::F16, DatumType::F16),
    (DType::I8, DatumType::I8),
    (DType::I16, DatumType::I16),
    (DType::I32, DatumType::I32),
    (DType::I64, DatumType::I64),
    (DType::U8, DatumType::U8),
    (DType::U16, DatumType::U16),
    (DType::U32, DatumType::U32),
    (DType::U64, DatumType::U64),
    (DType::Bool, DatumType::Bool),
];

/// tract runs the most models when it knows every size, so a plan is made for each new set of input shapes.
pub(super) struct TractSession {
    proto: ModelProto,
    optimize: bool,
    plan: Option<Plan>,
}

struct Plan {
    shapes: Vec<(String, Shape)>,
    /// The names of the inputs, in the order that tract takes them.
    order: Vec<String>,
    runnable: Arc<TypedRunnableModel>,
}

/// Runs a call into tract, which reports some unsupported models by panicking.
fn guarded<T>(call: impl FnOnce() -> TractResult<T>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(call)).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        refusal(Engine::Tract, format!("it panicked: {}", message.unwrap_or("no reason was given")))
    })?;
    outcome.map_err(|cause| refusal(Engine::Tract, cause))
}

/// ONNX Runtime's operators that tract has, or that [`tract_fused`] spells out for it.
const KNOWN: [&str; 10] = [
    "LayerNormalization",
    "SimplifiedLayerNormalization",
    "com.microsoft.BiasGelu",
    "com.microsoft.FastGelu",
    "com.microsoft.FusedConv",
    "com.microsoft.FusedGemm",
    "com.microsoft.FusedMatMul",
    "com.microsoft.Gelu",
    "com.microsoft.QuickGelu",
    "com.microsoft.SkipLayerNormalization",
];

/// A model with any other of ONNX Runtime's operators runs in its standard form. Since tract ignores domains, it
/// would take those for the standard operators of the same name.
fn with_known_operators(model: &Model) -> Result<Cow<'_, Model>> {
    let is_unknown = |(node, _, objection): (NodeId, _, Objection)| {
        matches!(objection, Objection::OnnxRuntime | Objection::BlockedLayout)
            && !KNOWN.iter().any(|name| model[node].op().is(name))
    };
    if !target::objections(model).into_iter().any(is_unknown) {
        return Ok(Cow::Borrowed(model));
    }
    let mut standard = model.clone();
    convert::to_standard(&mut standard, &StandardOptions { tidy: false, ..StandardOptions::default() })?;
    Ok(Cow::Owned(standard))
}

impl TractSession {
    pub(super) fn new(model: &Model, options: &SessionOptions) -> Result<TractSession> {
        let model = &*with_known_operators(model)?;
        let encoded = crate::onnx::encode(model)?;
        let mut proto = guarded(|| tract_onnx::onnx().proto_model_for_read(&mut encoded.as_slice()))?;
        proto.graph.iter_mut().for_each(tract_fused::expand);
        Ok(TractSession { proto, optimize: options.engine_level != Level::Disable, plan: None })
    }

    fn plan(&self, inputs: &Tensors, shapes: Vec<(String, Shape)>) -> Result<Plan> {
        let mut proto = self.proto.clone();
        // tract takes an input with a default for a constant.
        proto.graph.iter_mut().for_each(|graph| graph.initializer.retain(|stored| !inputs.contains_key(&stored.name)));
        let mut model = guarded(|| tract_onnx::onnx().model_for_proto_model(&proto))?;
        let order: Vec<String> = model.inputs.iter().map(|outlet| model.node(outlet.node).name.clone()).collect();
        for (position, name) in order.iter().enumerate() {
            let input = inputs.get(name).ok_or_else(|| refusal(Engine::Tract, format!("input `{name}` is missing")))?;
            let fact = InferenceFact::dt_shape(datum_type(input.dtype())?, input.shape());
            guarded(|| model.set_input_fact(position, fact))?;
        }
        // Whoever fixes the inputs' sizes must also clear the outputs', which tract would hold to their names.
        for position in 0..model.outputs.len() {
            guarded(|| model.set_output_fact(position, InferenceFact::default()))?;
        }
        let typed = guarded(|| if self.optimize { model.into_optimized() } else { model.into_typed() })?;
        Ok(Plan { shapes, order, runnable: guarded(|| typed.into_runnable())? })
    }
}

impl Session for TractSession {
    fn run(&mut self, inputs: &Tensors) -> Result<Tensors> {
        let shapes: Vec<_> = inputs.iter().map(|(name, tensor)| (name.clone(), tensor.shape().into())).collect();
        let plan = match self.plan.take().filter(|plan| plan.shapes == shapes) {
            Some(plan) => plan,
            None => self.plan(inputs, shapes)?,
        };
        let plan = self.plan.insert(plan);
        let operands =
            plan.order.iter().map(|name| to_tract(&inputs[name]).map(TValue::from)).collect::<Result<_>>()?;
        let results = guarded(|| plan.runnable.run(operands))?;
        let names = self.proto.graph.iter().flat_map(|graph| &graph.output).map(|output| output.name.clone());
        names.zip(results).map(|(name, result)| Ok((name, from_tract(&result)?))).collect()
    }
}

fn datum_type(dtype: DType) -> Result<DatumType> {
    let found = TYPES.iter().find(|(ours, _)| *ours == dtype);
    found.map(|&(_, theirs)| theirs).ok_or_else(|| unsupported!("{dtype} cannot be passed to tract"))
}

fn to_tract(tensor: &Tensor) -> Result<TractTensor> {
    with_element!(@among tensor.dtype(), T, {
        let values = tensor.values::<T>()?;
        guarded(|| TractTensor::from_shape(tensor.shape(), &values))
    }, Err(unsupported!("{} cannot be passed to tract", tensor.dtype())),
    F32 f32, F64 f64, F16 half::f16, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, Bool bool)
}

fn from_tract(tensor: &TractTensor) -> Result<Tensor> {
    if tensor.datum_type() == DatumType::TDim {
        return from_tract(&*guarded(|| tensor.cast_to::<i64>())?);
    }
    let Some(&(dtype, _)) = TYPES.iter().find(|(_, theirs)| *theirs == tensor.datum_type().unquantized()) else {
        return Err(unsupported!("{:?} cannot be read from tract", tensor.datum_type()));
    };
    Tensor::from_bytes(dtype, tensor.shape(), Bytes::copy_from_slice(tensor.as_bytes()))
}
