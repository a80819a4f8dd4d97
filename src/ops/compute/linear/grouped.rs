//! GroupedMatMul, in which each row chooses its weights.

use crate::ops::Trait::Noisy;
use crate::ops::claims::cost;
use crate::ops::compute::support::*;
use graphwright_kernels::Workspace;

pub(in crate::ops) const OPS: &[Op] = &[Op::new("GroupedMatMul", 29)
    .traits(&[Noisy])
    .flops(cost::product)
    .inputs(3, 4)
    .defaults(&[("transB", Fallback::Int(0))])
    .infer(infer)
    .evaluate(|call| Ok(vec![with_number!(call.tensor(0)?.dtype(), evaluate(call))?]))];

fn infer(call: &Call) -> Result<Vec<Fact>> {
    let ([rows, depth], [_, first, second], [chosen_rows, choices]) =
        (dims_of(call, 0)?, dims_of(call, 1)?, dims_of(call, 2)?);
    let (other_depth, columns) = if call.flag("transB")? { (second, first) } else { (first, second) };
    same_size(&depth, &other_depth)?;
    Ok(vec![shaped(shared_dtype(call, [0, 1, 3])?, [same_size(&rows, &chosen_rows)?, choices, columns])])
}

fn evaluate<T: Number>(call: &Call) -> Result<Tensor> {
    let ((dtype, shape), transposed) = (call.output_layout(0)?, call.flag("transB")?);
    let ([_, depth], [groups, first, second]) = (sizes_of(call.tensor(0)?)?, sizes_of(call.tensor(1)?)?);
    let (x, weights, (choices, columns)) = (T::load(call.tensor(0)?)?, T::load(call.tensor(1)?)?, (shape[1], shape[2]));
    let bias = call.optional_tensor(3)?;
    ensure!(bias.is_none_or(|bias| bias.shape() == [groups, columns]), "the bias needs a row for each group");
    let (bias, mut y, mut workspace) = (bias.map(T::load).transpose()?, filled(&shape, T::ZERO)?, Workspace::new());
    T::spend_on_products(y.len(), depth)?;
    for (index, (y, group)) in y.chunks_mut(columns.max(1)).zip(call.tensor(2)?.to_i64s()?).enumerate() {
        let group = position_below(group, groups)?;
        let weights = Factor::new(&weights[group * first * second..], first, second).transposed_if(transposed);
        T::multiply(Factor::new(&x[index / choices * depth..], 1, depth), weights, y, &mut workspace);
        y.iter_mut()
            .zip(bias.iter().flat_map(|bias| &bias[group * columns..]))
            .for_each(|(y, &bias)| *y = y.plus(bias));
    }
    T::store(dtype, &shape, y)
}
