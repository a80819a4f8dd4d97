//! What the fused products and convolutions share: a standard operator, and an activation after it.

use crate::error::{Result, invalid, unsupported};
use crate::ir::{Operator, ValueId, ValueList};
use crate::kernels::Activation;
use crate::ops::{Builder, Call, Fact, Gemm, Symbols};
use crate::tensor::Tensor;

/// The named standard operator with the call's attributes, less those of the activation.
pub(super) fn without_activation(name: &str, call: &Call) -> Operator {
    let mut op = Operator::new(name);
    for (name, attribute) in call.attributes.iter().filter(|(name, _)| !name.starts_with("activation")) {
        op.attributes.insert(name.to_owned(), attribute.clone());
    }
    op
}

/// Computes a standard operator of one output.
pub(super) fn evaluate_standard(op: &Operator, inputs: impl IntoIterator<Item = Tensor>) -> Result<Tensor> {
    const OPSET: i64 = 22;
    let (facts, symbols): (Vec<Fact>, _) = (inputs.into_iter().map(Fact::from).collect(), Symbols::default());
    let call = Call::new(op, OPSET, facts.iter().map(Some), 1, &symbols).ok_or_else(|| unsupported!("{op}"))?;
    call.evaluate()?.pop().ok_or_else(|| invalid!("{op} has no result"))
}

/// A scalar of the type that the call computes in.
pub(super) fn number(call: &Call, builder: &mut Builder, value: f32) -> Result<ValueId> {
    let dtype = call.inputs.iter().flatten().find_map(|input| input.dtype);
    let dtype = dtype.ok_or_else(|| unsupported!("the element type is unknown"))?;
    Ok(builder.constant(Tensor::from_f64s(dtype, &[], &[value.into()])?))
}

pub(in crate::ops) fn expand_gemm(
    call: &Call,
    operands: &[Option<ValueId>],
    builder: &mut Builder,
) -> Result<ValueList> {
    let mut operands = operands.to_vec();
    operands.resize(3, None);
    if operands[2].is_none() && builder.opset() < 11 {
        operands[2] = Some(number(call, builder, 0.0)?);
    }
    let y = builder.node(without_activation("Gemm", call), operands);
    Ok([Some(expand_activation(call, builder, Gemm::of(call)?.activation, y)?)].into_iter().collect())
}

/// Applies an activation to `x` with the operators of the builder's opset.
pub(super) fn expand_activation(
    call: &Call,
    builder: &mut Builder,
    activation: Activation,
    x: ValueId,
) -> Result<ValueId> {
    let with_alpha = |name: &str, alpha: f32| Operator::new(name).with("alpha", alpha);
    let times = |builder: &mut Builder, x: ValueId, factor: f32| -> Result<ValueId> {
        let factor = number(call, builder, factor)?;
        Ok(builder.node("Mul", [x, factor]))
    };
    let op = match activation {
        Activation::Identity => return Ok(x),
        Activation::Relu => "Relu".into(),
        Activation::Sigmoid => "Sigmoid".into(),
        Activation::Tanh => "Tanh".into(),
        Activation::Softplus => "Softplus".into(),
        Activation::Softsign => "Softsign".into(),
        Activation::Elu { alpha } => with_alpha("Elu", alpha),
        Activation::LeakyRelu { alpha } => with_alpha("LeakyRelu", alpha),
        Activation::Selu { alpha, gamma } => with_alpha("Selu", alpha).with("gamma", gamma),
        Activation::HardSigmoid { alpha, beta } => with_alpha("HardSigmoid", alpha).with("beta", beta),
        Activation::HardSwish if builder.opset() >= 14 => "HardSwish".into(),
        Activation::HardSwish => {
            let gate = builder.node(with_alpha("HardSigmoid", 1.0 / 6.0).with("beta", 0.5f32), [x]);
            return Ok(builder.node("Mul", [x, gate]));
        }
        Activation::Clip { min, max } if builder.opset() < 11 => {
            Operator::new("Clip").with("min", min).with("max", max)
        }
        Activation::Clip { min, max } => {
            let inputs = [x, number(call, builder, min)?, number(call, builder, max)?];
            return Ok(builder.node("Clip", inputs));
        }
        Activation::ThresholdedRelu { alpha } if builder.opset() >= 10 => with_alpha("ThresholdedRelu", alpha),
        Activation::ThresholdedRelu { alpha } => {
            let dtype = call.input(0)?.dtype.ok_or_else(|| unsupported!("the element type is unknown"))?;
            let threshold = number(call, builder, alpha)?;
            let passes = builder.node("Greater", [x, threshold]);
            // Raised to the threshold first, since zero times minus infinity is not zero.
            let inputs = [builder.node(Operator::new("Clip").with("min", alpha), [x]), builder.cast(passes, dtype)];
            return Ok(builder.node("Mul", inputs));
        }
        Activation::ScaledTanh { alpha, beta } | Activation::ParametricSoftplus { alpha, beta } => {
            let name = if matches!(activation, Activation::ScaledTanh { .. }) { "Tanh" } else { "Softplus" };
            let scaled = times(builder, x, beta)?;
            let activated = builder.node(name, [scaled]);
            return times(builder, activated, alpha);
        }
        other => return Err(unsupported!("no fused operator applies {other:?}")),
    };
    Ok(builder.node(op, [x]))
}
