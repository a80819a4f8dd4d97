//! Writing a node in other operators, for a runtime that lacks its own.
//!
//! Most formulas are the expansions in the operator table. Those here are for deprecated operators, and for basic ones
//! that no opset lacks. No formula leads back to the operator that it replaces.

use smallvec::smallvec;

use crate::error::{Result, ensure, invalid, unsupported};
use crate::ir::{Operator, ValueId, ValueList};
use crate::ops::{self, BatchNormalization, Builder, Call, Gemm, Reduce, Softmax, Symbols, normalize_axis};
use crate::tensor::{DType, Tensor};

type Formula = fn(&mut Writer) -> Result<ValueId>;

const FORMULAS: &[(&str, Formula)] = &[
    ("BatchNormalization", batch_normalization),
    ("Flatten", flatten),
    ("Gemm", gemm),
    ("IsNaN", is_nan),
    ("LogSoftmax", log_softmax),
    ("Mean", mean),
    ("Neg", |w| w.with_number("Mul", w.input(0)?, -1.0)),
    ("PRelu", parametric_relu),
    ("Reciprocal", reciprocal),
    ("ReduceL1", reduction),
    ("ReduceL2", reduction),
    ("ReduceSumSquare", reduction),
    ("Scatter", scatter),
    ("Selu", selu),
    ("Softsign", softsign),
    ("Sum", sum),
    ("Upsample", upsample),
];

fn own_formula(name: &str) -> Option<Formula> {
    FORMULAS.iter().find(|(known, _)| *known == name).map(|&(_, formula)| formula)
}

/// Whether there is a formula for an operator, although it may not cover every use.
pub(crate) fn has_decomposition(op: &Operator, opset: i64) -> bool {
    let has_one = |entry: &ops::Op| entry.can_expand() || own_formula(entry.name).is_some();
    ops::lookup(op, opset).is_some_and(|entry| has_one(entry) || op.is("Attention"))
}

/// Writes a call in other operators, and returns its outputs.
pub(crate) fn decomposition(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    call.check_arity()?;
    match own_formula(call.op.name) {
        Some(formula) => Ok(smallvec![Some(formula(&mut Writer { call, operands, builder })?)]),
        None if call.op.name == "Attention" && !call.op.can_expand() => later_attention(call, operands, builder),
        None => call.expand(operands, builder),
    }
}

/// An Attention that uses nothing from after opset 23 has that opset's formula.
fn later_attention(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let size = |slot, from_end| call.optional(slot)?.shape.as_ref()?.iter().rev().nth(from_end).cloned();
    let keys =
        if call.optional(4).is_some() { size(1, 1).zip(size(4, 1)).map(|(new, past)| new + past) } else { size(1, 1) };
    let covers_keys = call.optional(3).is_none() || (keys.is_some() && size(3, 0) == keys);
    let has_window = call.int("left_window_size")? != -1 || call.int("right_window_size")? != -1;
    if !covers_keys || has_window || call.optional(6).is_some() {
        return Err(unsupported!("only the Attention of opset 23 has a formula; try --opset 23"));
    }
    let (mut op, symbols) = (Operator::new("Attention"), Symbols::default());
    op.attributes = call.attributes.clone();
    let older = Call::new(&op, 23, call.inputs.iter().copied(), call.outputs, &symbols);
    older.ok_or_else(|| unsupported!("Attention is unknown"))?.expand(operands, builder)
}

/// A call, its operands, and where its formula goes.
struct Writer<'a, 'c> {
    call: &'a Call<'c>,
    operands: &'a [Option<ValueId>],
    builder: &'a mut Builder,
}

impl Writer<'_, '_> {
    fn optional(&self, slot: usize) -> Option<ValueId> {
        self.operands.get(slot).copied().flatten()
    }

    fn input(&self, slot: usize) -> Result<ValueId> {
        self.optional(slot).ok_or_else(|| invalid!("input {slot} is missing"))
    }

    fn node<const N: usize>(&mut self, op: impl Into<Operator>, inputs: [ValueId; N]) -> ValueId {
        self.builder.node(op, inputs)
    }

    fn dtype(&self) -> Result<DType> {
        self.call.input(0)?.dtype.ok_or_else(|| unsupported!("the element type is unknown"))
    }

    /// A scalar of input 0's type.
    fn number(&mut self, value: f64) -> Result<ValueId> {
        let dtype = self.dtype()?;
        ensure!(dtype.is_float() || value.fract() == 0.0, "{value} is no {dtype}");
        Ok(self.builder.constant(Tensor::from_f64s(dtype, &[], &[value])?))
    }

    fn with_number(&mut self, op: &str, x: ValueId, value: f64) -> Result<ValueId> {
        let number = self.number(value)?;
        Ok(self.node(op, [x, number]))
    }

    fn scaled(&mut self, x: ValueId, factor: f32) -> Result<ValueId> {
        if factor == 1.0 { Ok(x) } else { self.with_number("Mul", x, factor.into()) }
    }

    /// Refuses float16, in which a step may overflow although the operator's own result would not.
    fn need_range(&self) -> Result<()> {
        ensure!(self.dtype()? != DType::F16, "its formula could overflow in float16");
        Ok(())
    }
}

fn signed(axes: impl IntoIterator<Item = usize>) -> Vec<i64> {
    axes.into_iter().map(|axis| axis as i64).collect()
}

fn batch_normalization(w: &mut Writer) -> Result<ValueId> {
    let view = BatchNormalization::of(w.call)?;
    ensure!(view.spatial && !view.training, "only its form for inference has a formula");
    let rank = w.call.input(0)?.rank().ok_or_else(|| unsupported!("the input's rank is unknown"))?;
    let padded = w.with_number("Add", w.input(4)?, view.epsilon.into())?;
    let deviation = w.node("Sqrt", [padded]);
    let factor = w.node("Div", [w.input(1)?, deviation]);
    let per_channel: Vec<i64> = (1..rank.max(2)).map(|axis| if axis == 1 { -1 } else { 1 }).collect();
    let [mean, factor, bias] = [w.input(3)?, factor, w.input(2)?].map(|v| w.builder.reshape(v, per_channel.clone()));
    let centred = w.node("Sub", [w.input(0)?, mean]);
    let scaled = w.node("Mul", [centred, factor]);
    Ok(w.node("Add", [scaled, bias]))
}

fn flatten(w: &mut Writer) -> Result<ValueId> {
    let shape = w.call.input(0)?.shape.as_ref().ok_or_else(|| unsupported!("the input's rank is unknown"))?;
    let axis = w.call.int("axis")?;
    let axis = if axis == shape.len() as i64 { shape.len() } else { normalize_axis(axis, shape.len())? };
    let [outer, inner] = [&shape[..axis], &shape[axis..]]
        .map(|sizes| sizes.iter().cloned().product::<crate::dim::Dim>().as_int().filter(|&count| count > 0));
    ensure!(outer.or(inner).is_some(), "neither size of its result is a number");
    let data = w.input(0)?;
    Ok(w.builder.reshape(data, [outer.unwrap_or(-1), inner.unwrap_or(-1)]))
}

fn gemm(w: &mut Writer) -> Result<ValueId> {
    let view = Gemm::of(w.call)?;
    if view.alpha != 1.0 {
        w.need_range()?;
    }
    let factors = [(w.input(0)?, view.trans_a), (w.input(1)?, view.trans_b)]
        .map(|(matrix, is_transposed)| if is_transposed { w.builder.transpose(matrix, &[1, 0]) } else { matrix });
    let product = w.node("MatMul", factors);
    let product = w.scaled(product, view.alpha)?;
    let Some(bias) = w.optional(2).filter(|_| view.beta != 0.0) else { return Ok(product) };
    let bias = w.scaled(bias, view.beta)?;
    Ok(w.node("Add", [product, bias]))
}

fn is_nan(w: &mut Writer) -> Result<ValueId> {
    let is_number = w.node("Equal", [w.input(0)?; 2]);
    Ok(w.node("Not", [is_number]))
}

fn log_softmax(w: &mut Writer) -> Result<ValueId> {
    w.need_range()?;
    let (x, axes) = (w.input(0)?, signed(Softmax::of(w.call)?.axes));
    let greatest = w.builder.reduce("ReduceMax", x, axes.clone(), true);
    let shifted = w.node("Sub", [x, greatest]);
    let powers = w.node("Exp", [shifted]);
    let total = w.builder.reduce("ReduceSum", powers, axes, true);
    let logarithm = w.node("Log", [total]);
    Ok(w.node("Sub", [shifted, logarithm]))
}

fn sum(w: &mut Writer) -> Result<ValueId> {
    let operands = w.operands.iter().flatten().copied();
    operands.reduce(|total, term| w.node("Add", [total, term])).ok_or_else(|| invalid!("it has no input"))
}

fn mean(w: &mut Writer) -> Result<ValueId> {
    w.need_range()?;
    let total = sum(w)?;
    w.with_number("Div", total, w.operands.iter().flatten().count() as f64)
}

fn parametric_relu(w: &mut Writer) -> Result<ValueId> {
    let x = w.input(0)?;
    let inputs = [w.with_number("Less", x, 0.0)?, w.node("Mul", [x, w.input(1)?]), x];
    Ok(w.node("Where", inputs))
}

fn reciprocal(w: &mut Writer) -> Result<ValueId> {
    let inputs = [w.number(1.0)?, w.input(0)?];
    Ok(w.node("Div", inputs))
}

/// `ReduceL1`, `ReduceL2` and `ReduceSumSquare`.
fn reduction(w: &mut Writer) -> Result<ValueId> {
    w.need_range()?;
    let (x, view, name) = (w.input(0)?, Reduce::of(w.call)?, w.call.op.name);
    let mut total = if name == "ReduceL1" { w.node("Abs", [x]) } else { w.node("Mul", [x, x]) };
    if !view.axes.is_empty() {
        total = w.builder.reduce("ReduceSum", total, signed(view.axes), view.keep_dims);
    }
    Ok(if name == "ReduceL2" { w.node("Sqrt", [total]) } else { total })
}

fn scatter(w: &mut Writer) -> Result<ValueId> {
    let op = Operator::new("ScatterElements").with("axis", w.call.int("axis")?);
    Ok(w.builder.node(op, w.operands.to_vec()))
}

fn selu(w: &mut Writer) -> Result<ValueId> {
    let unit = w.node(Operator::new("Elu").with("alpha", w.call.float("alpha")?), [w.input(0)?]);
    w.scaled(unit, w.call.float("gamma")?)
}

fn softsign(w: &mut Writer) -> Result<ValueId> {
    let x = w.input(0)?;
    let magnitude = w.node("Abs", [x]);
    let divisor = w.with_number("Add", magnitude, 1.0)?;
    Ok(w.node("Div", [x, divisor]))
}

fn upsample(w: &mut Writer) -> Result<ValueId> {
    let (x, mode, opset) = (w.input(0)?, w.call.string("mode")?, w.builder.opset());
    ensure!(opset >= 10, "its successor Resize needs opset 10; try --opset 11");
    ensure!(matches!(mode, "nearest" | "linear"), "`{mode}` is not a mode of interpolation");
    let (op, scales) = (Operator::new("Resize").with("mode", mode), w.input(1)?);
    if opset < 11 {
        return Ok(w.node(op, [x, scales]));
    }
    let op = op.with("coordinate_transformation_mode", "asymmetric").with("nearest_mode", "floor");
    let region = (opset < 13).then(|| w.builder.constant(Tensor::vector([0f32; 0])));
    Ok(w.builder.node(op, [Some(x), region, Some(scales)]))
}
