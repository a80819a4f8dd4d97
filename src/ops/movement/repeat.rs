//! Expand and Tile.

use super::copy::{strided, strides};
use super::{if_known, list, moving, rearranged, requested_size, shape_of};
use crate::error::{Result, ensure, unsupported};
use crate::ops::claims::renumber;
use crate::ops::{Call, Dims, Op, Role, broadcast_shapes};
use crate::tensor::Tensor;

pub(in crate::ops) const OPS: &[Op] = &[
    moving("Expand", 8)
        .roles(&[Role::Moved, Role::Size])
        .inputs(2, 2)
        .infer(|call| rearranged(call, expand(call)))
        .evaluate(evaluate_expand),
    moving("Tile", 1).inputs(3, 3),
    moving("Tile", 6)
        .roles(&[Role::Moved, Role::Size])
        .renumber(renumber::tile)
        .inputs(2, 2)
        .infer(|call| rearranged(call, tile(call)))
        .evaluate(evaluate_tile),
];

fn expand(call: &Call) -> Result<Dims> {
    let (shape, target) = (shape_of(call, 0)?, list(call, 1)?);
    let is_open: Vec<bool> = target.iter().map(Option::is_none).collect();
    let target: Dims = target.into_iter().map(|size| requested_size(call, size)).collect::<Result<_>>()?;
    let mut result = broadcast_shapes(shape, &target)?;
    // A broadcast with a size that nothing else mentions says no more than that size's own symbol.
    for ((size, wanted), is_open) in result.iter_mut().rev().zip(target.into_iter().rev()).zip(is_open.iter().rev()) {
        if *is_open && size.as_int().is_none() {
            *size = wanted;
        }
    }
    Ok(result)
}

fn evaluate_expand(call: &Call) -> Result<Vec<Tensor>> {
    let (data, (_, shape)) = (call.tensor(0)?, call.output_layout(0)?);
    let mut steps = vec![0; shape.len() - data.rank()];
    steps.extend(strides(data.shape()).iter().zip(data.shape()).map(|(&step, &size)| if size == 1 { 0 } else { step }));
    Ok(vec![strided(data, 0, &shape, &steps)?])
}

fn tile(call: &Call) -> Result<Dims> {
    let (shape, repeats) = (call.input(0)?.shape.as_ref(), if_known(list(call, 1))?);
    let (Some(shape), Some(repeats)) = (shape, &repeats) else {
        let rank = shape.map(Dims::len).or(repeats.map(|repeats| repeats.len()));
        return Ok((0..rank.ok_or_else(|| unsupported!("the rank is not known"))?).map(|_| call.fresh()).collect());
    };
    ensure!(repeats.len() == shape.len(), "rank {} needs as many repeats, not {}", shape.len(), repeats.len());
    shape.iter().zip(repeats).map(|(size, count)| Ok(size * requested_size(call, count.clone())?)).collect()
}

fn evaluate_tile(call: &Call) -> Result<Vec<Tensor>> {
    let (data, (_, shape)) = (call.tensor(0)?, call.output_layout(0)?);
    // Each axis becomes two: the copies, which do not advance in the input, and the original.
    let sizes = shape.iter().zip(data.shape()).flat_map(|(&tiled, &size)| [tiled / size.max(1), size]);
    let steps: Vec<isize> = strides(data.shape()).into_iter().flat_map(|step| [0, step]).collect();
    Ok(vec![strided(data, 0, &sizes.collect::<Vec<_>>(), &steps)?.reshape(&shape)?])
}
