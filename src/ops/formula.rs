//! Defining an operator by a formula in standard operators, which then serves to expand and to evaluate it.

use std::ops::{Deref, DerefMut};

use rustc_hash::FxHashMap;

use crate::error::{Error, Result, invalid, unsupported};
use crate::ir::{Step, ValueId, ValueList};
use crate::ops::{Builder, Call, Fact, Op, Symbols, lookup};
use crate::tensor::{DType, Tensor};

/// The opset in which formulas are evaluated: the first with `RMSNormalization`.
const EVALUATION_OPSET: i64 = 23;

/// A builder, with the operands of the call that is being spelled out.
pub(super) struct Formula<'a> {
    builder: &'a mut Builder,
    operands: &'a [Option<ValueId>],
    /// The type of its numbers.
    pub dtype: Option<DType>,
}

impl<'a> Formula<'a> {
    /// Numbers take the type of input 0.
    pub fn new(call: &Call, operands: &'a [Option<ValueId>], builder: &'a mut Builder) -> Formula<'a> {
        Formula { builder, operands, dtype: call.optional(0).and_then(|input| input.dtype) }
    }

    pub fn optional(&self, slot: usize) -> Option<ValueId> {
        self.operands.get(slot).copied().flatten()
    }

    pub fn input(&self, slot: usize) -> Result<ValueId> {
        self.optional(slot).ok_or_else(|| invalid!("input {slot} is missing"))
    }

    /// Builds one value in float32 if the formula's type has 16 bits, as kernels do for attention's scores, which may be
    /// large until they are scaled or masked. `build` gets a function that widens its operands.
    pub fn in_single_precision(
        &mut self,
        build: impl FnOnce(&mut Self, fn(&mut Self, ValueId) -> ValueId) -> Result<ValueId>,
    ) -> Result<ValueId> {
        let Some(narrow @ (DType::F16 | DType::BF16)) = self.dtype else { return build(self, |_, x| x) };
        self.dtype = Some(DType::F32);
        let wide = build(self, |f, x| f.cast(x, DType::F32))?;
        self.dtype = Some(narrow);
        Ok(self.cast(wide, narrow))
    }

    pub fn known_dtype(&self) -> Result<DType> {
        self.dtype.ok_or_else(|| unsupported!("the element type is unknown"))
    }

    pub fn number(&mut self, value: f64) -> Result<ValueId> {
        let tensor = Tensor::from_f64s(self.known_dtype()?, &[], &[value])?;
        Ok(self.constant(tensor))
    }

    /// A binary operator with a number on the right.
    pub fn with_number(&mut self, op: &str, x: ValueId, value: f64) -> Result<ValueId> {
        let number = self.number(value)?;
        Ok(self.node(op, [x, number]))
    }

    pub fn add_optional(&mut self, x: ValueId, addend: Option<ValueId>) -> ValueId {
        addend.map_or(x, |addend| self.node("Add", [x, addend]))
    }

    /// The length of an axis, as a scalar.
    pub fn size(&mut self, x: ValueId, axis: i64) -> ValueId {
        let inputs = [self.node("Shape", [x]), self.constant(Tensor::scalar(axis))];
        self.node("Gather", inputs)
    }

    /// The numbers from 0 to just below a scalar.
    pub fn count_to(&mut self, end: ValueId) -> ValueId {
        let inputs = [self.constant(Tensor::scalar(0i64)), end, self.constant(Tensor::scalar(1i64))];
        self.node("Range", inputs)
    }
}

impl Deref for Formula<'_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        self.builder
    }
}

impl DerefMut for Formula<'_> {
    fn deref_mut(&mut self) -> &mut Builder {
        self.builder
    }
}

/// The length of an input's axis, which must be a number. A negative axis counts from the end.
pub(super) fn static_size(call: &Call, slot: usize, axis: i64) -> Result<usize> {
    let shape = call.input(slot)?.shape.as_ref().ok_or_else(|| unsupported!("the rank of input {slot} is unknown"))?;
    let size = &shape[crate::ops::normalize_axis(axis, shape.len())?];
    size.as_usize().ok_or_else(|| unsupported!("axis {axis} of input {slot} has no fixed size"))
}

pub(super) fn rank_of(call: &Call, slot: usize) -> Result<usize> {
    call.input(slot)?.rank().ok_or_else(|| unsupported!("the rank of input {slot} is unknown"))
}

/// An operator of ONNX Runtime whose expansion, still to be given, also infers and evaluates it.
pub(super) const fn defined(name: &'static str) -> Op {
    Op::new(name, 1).nonstandard().infer(infer).evaluate(evaluate)
}

/// Infers a call through its expansion. Where that needs more than is known, nothing is inferred.
fn infer(call: &Call) -> Result<Vec<Fact>> {
    let (mut builder, mut facts) = (Builder::new(EVALUATION_OPSET), FxHashMap::<ValueId, Fact>::default());
    let mut stand_in = |fact: &Fact| {
        let id = builder.constant(Tensor::scalar(0f32));
        facts.insert(id, fact.clone());
        id
    };
    let operands: ValueList = call.inputs.iter().map(|input| input.map(&mut stand_in)).collect();
    let results = match call.expand(&operands, &mut builder) {
        Err(Error::Unsupported(_)) => return Ok(Vec::new()),
        results => results?,
    };
    for step in builder.finish().steps() {
        match step {
            Step::Constant { tensor, output } => drop(facts.entry(*output).or_insert_with(|| tensor.clone().into())),
            Step::Node { op, inputs, outputs } => {
                // Made from the call, so that its fresh symbols come from the same source.
                let mut inner = call.with_inputs(inputs.iter().map(|input| facts.get(&(*input)?)));
                inner.op = lookup(op, EVALUATION_OPSET).ok_or_else(|| unsupported!("{op} is unknown"))?;
                (inner.opset, inner.attributes, inner.outputs) = (EVALUATION_OPSET, &op.attributes, outputs.len());
                let inferred = inner.infer()?;
                drop(inner);
                facts.extend(outputs.iter().zip(inferred).filter_map(|(id, fact)| Some(((*id)?, fact))));
            }
            Step::Inline { .. } => return Err(unsupported!("a formula cannot call a function")),
        }
    }
    Ok(results.iter().map(|id| id.and_then(|id| facts.get(&id).cloned()).unwrap_or_default()).collect())
}

/// Evaluates a call by running its expansion.
pub(super) fn evaluate(call: &Call) -> Result<Vec<Tensor>> {
    let mut builder = Builder::new(EVALUATION_OPSET);
    let operands = (0..call.inputs.len())
        .map(|slot| Ok(call.optional_tensor(slot)?.map(|tensor| builder.constant(tensor.clone()))))
        .collect::<Result<Vec<_>>>()?;
    let results = call.expand(&operands, &mut builder)?;

    let (mut values, symbols) = (FxHashMap::<ValueId, Fact>::default(), Symbols::default());
    for step in builder.finish().steps() {
        match step {
            Step::Constant { tensor, output } => drop(values.insert(*output, tensor.clone().into())),
            Step::Node { op, inputs, outputs } => {
                let facts = inputs.iter().map(|input| values.get(&(*input)?));
                let inner = Call::new(op, EVALUATION_OPSET, facts, outputs.len(), &symbols);
                let tensors = inner.ok_or_else(|| unsupported!("{op} is unknown"))?.evaluate()?;
                values.extend(outputs.iter().zip(tensors).filter_map(|(id, tensor)| Some(((*id)?, tensor.into()))));
            }
            Step::Inline { .. } => return Err(unsupported!("a formula cannot call a function")),
        }
    }
    // An output that the formula leaves out is one that ONNX Runtime never writes either.
    let tensor = |id: &Option<ValueId>| id.and_then(|id| values.get(&id)?.constant().cloned());
    Ok(results.iter().take(call.outputs).map(|id| tensor(id).unwrap_or_else(|| Tensor::vector([0f32; 0]))).collect())
}
