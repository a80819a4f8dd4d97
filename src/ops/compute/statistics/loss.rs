//! Classification losses.

use super::softmax::log_softmax;
use crate::ops::Role;
use crate::ops::claims::cost;
use crate::ops::compute::support::*;

const fn loss_op(name: &'static str) -> Op {
    Op::new(name, 12)
        .roles(&[Role::Data, Role::Index(|call| call.size(0, 1).into_iter().collect())])
        .flops(cost::per_operand)
        .inputs(2, 3)
        .defaults(&[("reduction", Fallback::String("mean"))])
        .infer(infer)
}

pub(in crate::ops) const OPS: &[Op] = &[
    loss_op("NegativeLogLikelihoodLoss").evaluate(|call| float_outputs(call, [loss(call, &floats(call.tensor(0)?)?)?])),
    loss_op("SoftmaxCrossEntropyLoss").evaluate(cross_entropy),
];

fn infer(call: &Call) -> Result<Vec<Fact>> {
    let scores = call.input(0)?;
    let ranks = scores.rank().zip(call.input(1)?.rank());
    ensure!(
        ranks.is_none_or(|(scores, targets)| scores == targets + 1),
        "the targets need one axis less than the scores"
    );
    let shape = if call.string("reduction")? == "none" { call.input(1)?.shape.clone() } else { Some(Dims::new()) };
    Ok(vec![Fact::new(scores.dtype, shape), scores.without_content()])
}

fn cross_entropy(call: &Call) -> Result<Vec<Tensor>> {
    let scores = call.tensor(0)?;
    let (classes, mut values) = (normalize_axis(1, scores.rank())?, floats(scores)?);
    update_lines(&mut values, scores.shape(), classes..classes + 1, &mut log_softmax);
    float_outputs(call, [loss(call, &values)?, values])
}

fn loss(call: &Call, log_probabilities: &[f64]) -> Result<Vec<f64>> {
    let (shape, targets) = (call.tensor(0)?.shape(), call.tensor(1)?);
    let fits = shape.len() >= 2 && targets.shape() == [&shape[..1], &shape[2..]].concat();
    ensure!(fits, "targets {:?} do not fit scores {shape:?}", targets.shape());
    let (classes, inner) = (shape[1], shape[2..].iter().product::<usize>());
    let weights = call.optional_tensor(2)?.map(|weights| floats_shaped(weights, &[classes])).transpose()?;
    let ignored = call.attributes.int("ignore_index")?;
    let (mut losses, mut total_weight) = (vec![0.0; targets.len()], 0.0);
    for (index, target) in targets.to_i64s()?.into_iter().enumerate().filter(|&(_, target)| Some(target) != ignored) {
        let class = position_below(target, classes)?;
        let weight = weights.as_ref().map_or(1.0, |weights| weights[class]);
        losses[index] = -weight * log_probabilities[(index / inner * classes + class) * inner + index % inner];
        total_weight += weight;
    }
    match call.string("reduction")? {
        "none" => Ok(losses),
        "sum" => Ok(vec![losses.iter().sum()]),
        "mean" => Ok(vec![losses.iter().sum::<f64>() / total_weight]),
        other => Err(invalid!("`{other}` is not a reduction")),
    }
}
