//! One application of an operator, as inference, evaluation and the typed views all see it.

use std::sync::atomic::{AtomicU32, Ordering};

use smallvec::SmallVec;

use super::{Builder, Class, Fact, Fallback, Op, lookup, work};
use crate::dim::{Dim, Limits};
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ir::{Attributes, Operator, ValueId, ValueList, check_rank};
use crate::tensor::{DType, Shape, Tensor};

/// A source of symbols for sizes that only a run can tell, and what is known about their values.
#[derive(Debug, Default)]
pub struct Symbols {
    issued: AtomicU32,
    pub(crate) limits: Limits,
}

impl Symbols {
    /// A size that is not known to equal any other.
    pub(crate) fn fresh(&self) -> Dim {
        Dim::fresh(self.issued.fetch_add(1, Ordering::Relaxed))
    }

    /// The number that the next fresh symbol will get.
    pub fn issued(&self) -> u32 {
        self.issued.load(Ordering::Relaxed)
    }
}

impl Clone for Symbols {
    fn clone(&self) -> Symbols {
        Symbols { issued: self.issued().into(), limits: self.limits.clone() }
    }
}

/// An operator with its attributes and what is known about its inputs. For evaluation, every input is a constant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call<'a> {
    /// The table's entry.
    pub(crate) op: &'static Op,
    /// The imported version of the operator's domain.
    pub opset: i64,
    /// The attributes as the node gives them; the getters on `Call` add the defaults.
    pub attributes: &'a Attributes,
    /// The input slots.
    pub(crate) inputs: SmallVec<[Option<&'a Fact>; 4]>,
    /// The number of output slots.
    pub outputs: usize,
    symbols: &'a Symbols,
}

impl<'a> Call<'a> {
    /// `None` if the table does not know the operator at this opset.
    pub fn new(
        operator: &'a Operator,
        opset: i64,
        inputs: impl IntoIterator<Item = Option<&'a Fact>>,
        outputs: usize,
        symbols: &'a Symbols,
    ) -> Option<Call<'a>> {
        let op = lookup(operator, opset)?;
        Some(Call {
            op,
            opset,
            attributes: &operator.attributes,
            inputs: inputs.into_iter().collect(),
            outputs,
            symbols,
        })
    }

    /// The same operator applied to other inputs.
    pub(crate) fn with_inputs<'b>(&self, inputs: impl IntoIterator<Item = Option<&'b Fact>>) -> Call<'b>
    where
        'a: 'b,
    {
        let Call { op, opset, attributes, outputs, symbols, .. } = *self;
        Call { op, opset, attributes, inputs: inputs.into_iter().collect(), outputs, symbols }
    }

    /// Checks that the required inputs are present, and no more than the operator takes.
    pub(crate) fn check_arity(&self) -> Result<()> {
        let Op { min_inputs, max_inputs, .. } = *self.op;
        if let Some(missing) = (0..min_inputs).find(|&slot| self.optional(slot).is_none()) {
            return Err(invalid!("it needs {min_inputs} inputs, and input {missing} is missing"));
        }
        let given = self.inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        ensure!(given <= max_inputs, "it takes at most {max_inputs} inputs, but has {given}");
        Ok(())
    }

    /// A fact for each output slot. An error means that no run of this call can succeed.
    pub fn infer(&self) -> Result<Vec<Fact>> {
        self.check_arity()?;
        let mut facts = self.op.infer.map_or(Ok(Vec::new()), |infer| infer(self))?;
        facts.resize_with(self.outputs, Fact::default);
        Ok(facts)
    }

    /// Computes the outputs from constant inputs.
    pub fn evaluate(&self) -> Result<Vec<Tensor>> {
        self.check_arity()?;
        let evaluate =
            self.op.evaluate.ok_or_else(|| unsupported!("the evaluator does not implement {}", self.op.name))?;
        work::spend_on_inputs(self)?;
        let results = evaluate(self)?;
        results.iter().try_for_each(|result| check_rank(result.rank()))?;
        Ok(results)
    }

    /// Writes the call in standard operators, reading the given operands.
    pub(crate) fn expand(&self, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
        self.check_arity()?;
        let expand = self.op.expand.ok_or_else(|| unsupported!("{} has no standard expansion", self.op.name))?;
        expand(self, operands, builder)
    }

    /// Whether each element of the one result is a function of the same element of the inputs, after broadcasting.
    pub(crate) fn is_elementwise(&self) -> bool {
        let is_plain_activation = self.op.activation.is_some() && self.optional(1).is_none();
        matches!(self.op.class, Class::Unary | Class::Broadcasting) || is_plain_activation
    }

    /// Whether two runs on the same inputs may differ.
    pub(crate) fn is_random(&self) -> bool {
        self.op.random.is_some_and(|when| when(self))
    }

    /// A symbol for a size that only a run can tell.
    pub(crate) fn fresh(&self) -> Dim {
        self.symbols.fresh()
    }

    /// What holds for the model's sizes in every run that succeeds.
    pub(crate) fn limits(&self) -> &'a Limits {
        &self.symbols.limits
    }

    /// An input that may be omitted.
    pub fn optional(&self, slot: usize) -> Option<&'a Fact> {
        self.inputs.get(slot).copied().flatten()
    }

    /// An input that must be present.
    pub fn input(&self, slot: usize) -> Result<&'a Fact> {
        self.optional(slot).ok_or_else(|| invalid!("input {slot} is missing"))
    }

    /// An input that must be present and constant.
    pub fn tensor(&self, slot: usize) -> Result<&'a Tensor> {
        self.input(slot)?.constant().ok_or_else(|| unsupported!("input {slot} is not a constant"))
    }

    /// An input that must be constant if it is present.
    pub fn optional_tensor(&self, slot: usize) -> Result<Option<&'a Tensor>> {
        self.optional(slot).map(|_| self.tensor(slot)).transpose()
    }

    /// The type and static shape that inference gives an output, so that evaluation need not repeat it.
    pub(crate) fn output_layout(&self, slot: usize) -> Result<(DType, Shape)> {
        let fact = self.infer()?.into_iter().nth(slot).unwrap_or_default();
        check_rank(fact.rank().unwrap_or(0))?;
        fact.dtype.zip(fact.static_shape()).ok_or_else(|| invalid!("the shape of output {slot} cannot be determined"))
    }

    /// An integer attribute, or its default.
    pub fn int(&self, name: &str) -> Result<i64> {
        match (self.attributes.int(name)?, self.op.default_of(name)) {
            (Some(value), _) | (None, Some(Fallback::Int(value))) => Ok(value),
            _ => Err(invalid!("attribute `{name}` is missing")),
        }
    }

    /// An integer attribute or its default, as a switch. Runtimes disagree on values other than 0 and 1.
    pub fn flag(&self, name: &str) -> Result<bool> {
        let value = self.int(name)?;
        ensure!(value == 0 || value == 1, "attribute `{name}` must be 0 or 1, not {value}");
        Ok(value == 1)
    }

    /// A float attribute, or its default.
    pub fn float(&self, name: &str) -> Result<f32> {
        match (self.attributes.float(name)?, self.op.default_of(name)) {
            (Some(value), _) | (None, Some(Fallback::Float(value))) => Ok(value),
            _ => Err(invalid!("attribute `{name}` is missing")),
        }
    }

    /// A string attribute, or its default.
    pub fn string(&self, name: &str) -> Result<&'a str> {
        match (self.attributes.string(name)?, self.op.default_of(name)) {
            (Some(value), _) | (None, Some(Fallback::String(value))) => Ok(value),
            _ => Err(invalid!("attribute `{name}` is missing")),
        }
    }
}

/// Turns an axis that may count from the end into an index.
pub fn normalize_axis(axis: i64, rank: usize) -> Result<usize> {
    let index = if axis < 0 { axis + rank as i64 } else { axis };
    usize::try_from(index).ok().filter(|&i| i < rank).ok_or_else(|| invalid!("axis {axis} is outside rank {rank}"))
}
