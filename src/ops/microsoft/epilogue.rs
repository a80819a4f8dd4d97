//! What the fused products and convolutions share: a standard operator, and an activation after it.

use crate::error::{Result, unsupported};
use crate::ir::{Operator, ValueId};
use crate::ops::{Builder, Call};
use crate::tensor::Tensor;
use graphwright_kernels::Activation;

/// The named standard operator with the call's attributes, less those of the activation.
pub(super) fn without_activation(name: &str, call: &Call) -> Operator {
    let mut op = Operator::new(name);
    for (name, attribute) in call.attributes.iter().filter(|(name, _)| !name.starts_with("activation")) {
        op.attributes.insert(name.to_owned(), attribute.clone());
    }
    op
}

/// A scalar of the type that the call computes in.
pub(super) fn number(call: &Call, builder: &mut Builder, value: f32) -> Result<ValueId> {
    let dtype = call.inputs.iter().flatten().find_map(|input| input.dtype);
    let dtype = dtype.ok_or_else(|| unsupported!("the element type is unknown"))?;
    Ok(builder.constant(Tensor::from_f64s(dtype, &[], &[value.into()])?))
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
            // Of crossed bounds the upper one wins, which this version does not allow for.
            Operator::new("Clip").with("min", min.min(max)).with("max", max)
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

#[cfg(test)]
mod tests {
    use rustc_hash::FxHashMap;

    use super::*;
    use crate::ir::Step;
    use crate::ops::{Fact, Symbols};

    /// Runs a call, and then its expansion with the operators of `opset`.
    fn direct_and_expanded(op: &Operator, inputs: &[Tensor], opset: i64) -> [Vec<f64>; 2] {
        let (facts, symbols): (Vec<Fact>, _) = (inputs.iter().cloned().map(Fact::from).collect(), Symbols::default());
        let call = Call::new(op, 1, facts.iter().map(Some), 1, &symbols).unwrap();
        let mut builder = Builder::new(opset);
        let operands: Vec<_> = inputs.iter().map(|input| Some(builder.constant(input.clone()))).collect();
        let result = call.expand(&operands, &mut builder).unwrap()[0].unwrap();

        let mut values = FxHashMap::<ValueId, Fact>::default();
        for step in builder.finish().steps() {
            let (output, tensor) = match step {
                Step::Constant { tensor, output } => (*output, tensor.clone()),
                Step::Node { op, inputs, outputs } => {
                    let facts = inputs.iter().map(|input| values.get(&(*input)?));
                    let inner = Call::new(op, opset, facts, 1, &symbols).unwrap();
                    assert!(inner.op.standard, "{op} is not standard at opset {opset}");
                    (outputs[0].unwrap(), inner.evaluate().unwrap().remove(0))
                }
                Step::Inline { .. } => unreachable!(),
            };
            values.insert(output, tensor.into());
        }
        [&call.evaluate().unwrap()[0], values[&result].constant().unwrap()].map(|tensor| tensor.to_f64s().unwrap())
    }

    fn assert_close(got: &[f64], want: &[f64], what: &str) {
        let is_close = got.len() == want.len() && got.iter().zip(want).all(|(a, b)| (a - b).abs() < 1e-5);
        assert!(is_close, "{what}: {got:?} is not {want:?}");
    }

    fn tensor(shape: &[usize], values: &[f32]) -> Tensor {
        Tensor::new(shape, values.to_vec()).unwrap()
    }

    #[test]
    fn every_gemm_activation_expands_at_old_and_new_opsets() {
        let inputs = [tensor(&[4, 1], &[-2.0, -0.25, 0.125, 1.5]), tensor(&[1, 1], &[2.0])];
        let names = "Relu Sigmoid Tanh Softplus Softsign Elu LeakyRelu Selu HardSigmoid HardSwish ThresholdedRelu \
                     ScaledTanh ParametricSoftplus Clip";
        for (name, opset) in names.split_whitespace().flat_map(|name| [(name, 7), (name, 17)]) {
            let op = Operator::new("com.microsoft.FusedGemm").with("activation", name);
            let op =
                op.with("activation_alpha", 0.3f32).with("activation_beta", 0.7f32).with("activation_gamma", 1.1f32);
            let [direct, expanded] = direct_and_expanded(&op, &inputs, opset);
            assert_close(&expanded, &direct, name);
        }
    }

    #[test]
    fn fused_conv_activates_after_adding_the_residual() {
        let op = Operator::new("com.microsoft.FusedConv").with("activation", "Clip");
        let op = op.with("activation_params", vec![0f32, 6.0]);
        let (x, z) = (tensor(&[1, 1, 3], &[-1.0, 1.0, 2.0]), tensor(&[1, 1, 3], &[3.0, -9.0, 4.0]));
        for result in direct_and_expanded(&op, &[x, tensor(&[1, 1, 1], &[2.0]), tensor(&[1], &[0.5]), z], 7) {
            assert_close(&result, &[1.5, 0.0, 6.0], "FusedConv");
        }
    }

    #[test]
    fn fused_matmul_takes_rows_from_the_first_axis() {
        let op = Operator::new("com.microsoft.FusedMatMul").with("transBatchA", true).with("alpha", 0.5f32);
        let inputs = [tensor(&[2, 2, 1], &[1.0, 2.0, 3.0, 4.0]), tensor(&[2, 1, 1], &[2.0, 20.0])];
        for result in direct_and_expanded(&op, &inputs, 7) {
            assert_close(&result, &[1.0, 3.0, 20.0, 40.0], "FusedMatMul");
        }
    }
}
