//! Which axes of a decoder's inputs count tokens, as far as their declarations tell.

use super::ports::Ports;
use crate::error::{Error, Result};
use crate::exec::signature::{Input, Signature};
use crate::ir::{DimSize, Model, TiedAxes};
use crate::tensor::Shape;

/// The axes of a `past` input whose sizes are open.
pub(super) struct CacheAxes {
    /// `None` for a state that does not grow.
    pub tokens: Option<usize>,
    pub batch: Option<usize>,
}

impl CacheAxes {
    /// `None` if the declarations of the cache and of the token ids leave a doubt.
    pub fn of(cache: &Input, ids: &Input) -> Option<CacheAxes> {
        let (sizes, rows) = (sizes_of(cache)?, sizes_of(ids).and_then(|sizes| sizes.first().copied()));
        let mut open: Shape = (0..sizes.len()).filter(|&axis| !matches!(sizes[axis], DimSize::Value(0..))).collect();
        let is_batch = |&axis: &usize| TiedAxes::default().name(sizes[axis]).is_some() && Some(sizes[axis]) == rows;
        let batch = open.iter().position(is_batch).map(|position| open.remove(position));
        let fixed_rows = rows.filter(|rows| matches!(rows, DimSize::Value(0..)));
        let has_fixed_batch = sizes.contains(&fixed_rows.unwrap_or(&DimSize::Value(1)));
        let is_called_batch = || matches!(sizes[0], DimSize::Param(name) if name.to_lowercase().contains("batch"));
        let (batch, tokens) = match *open {
            [] => (batch, None),
            // A lone open axis at the front counts the rows of a state, or the tokens of a cache with a fixed batch.
            [0] if batch.is_none() && (!has_fixed_batch || is_called_batch()) => (Some(0), None),
            [0] if batch.is_none() && fixed_rows.is_none() => return None,
            [tokens] => (batch, Some(tokens)),
            [first, tokens] if batch.is_none() => (Some(first), Some(tokens)),
            _ => return None,
        };
        Some(CacheAxes { tokens, batch })
    }
}

fn sizes_of(input: &Input) -> Option<Vec<&DimSize>> {
    Some(input.declared.as_ref()?.shape.as_ref()?.iter().map(|dim| &dim.size).collect())
}

/// An axis that grows with each token, yet has the name of an axis that is shorter.
struct FalseTie {
    input: usize,
    axis: usize,
    name: String,
    /// What it really counts.
    count: &'static str,
}

fn false_ties(signature: &Signature, ports: &Ports) -> Vec<FalseTie> {
    let name_at = |input: usize, axis: usize| {
        Some((input, axis, TiedAxes::default().name(sizes_of(&signature.inputs[input])?.get(axis)?)?))
    };
    let ids = &signature.inputs[ports.tokens];
    let cache_axis =
        |&(input, _): &(usize, usize)| name_at(input, CacheAxes::of(&signature.inputs[input], ids)?.tokens?);
    let (new, caches) = (name_at(ports.tokens, 1), Vec::from_iter(ports.caches.iter().filter_map(cache_axis)));
    let is_new = |name: &str| new.is_some_and(|new| new.2 == name);
    let mask = ports.mask.and_then(|mask| name_at(mask, 1));
    let mask = mask.filter(|mask| is_new(mask.2) || caches.iter().any(|cache| cache.2 == mask.2));
    let caches = caches.iter().filter(|cache| is_new(cache.2)).map(|&cache| (cache, "past"));
    let all = caches.chain(mask.map(|mask| (mask, "total")));
    all.map(|((input, axis, name), count)| FalseTie { input, axis, name: name.to_owned(), count }).collect()
}

/// Fails if the model declares that the new tokens, the cached ones or all together are equally many.
pub(super) fn check_names(signature: &Signature, ports: &Ports) -> Result<()> {
    false_ties(signature, ports).first().map_or(Ok(()), |FalseTie { input, axis, name, .. }| {
        Err(Error::Usage(format!(
            "axis {axis} of input `{}` grows with each token, so it cannot share the name `{name}` with a shorter one; \
             call `untie_growing_axes` before you optimize the model",
            signature.name(*input)
        )))
    })
}

/// Gives the growing axes of a decoder's mask and cache names of their own, if an exporter has used one name for the
/// new tokens, the cached ones and their sum. Any other model stays as it is.
///
/// The passes trust names, so call this before you optimize a model for a [`Decoder`](super::Decoder).
pub fn untie_growing_axes(model: &mut Model) {
    let Ok(signature) = Signature::of(model) else { return };
    let Ok(ports) = Ports::named(&signature) else { return };
    let main = model.main();
    let mut infos: Vec<_> = model[main].input_infos_mut().collect();
    for FalseTie { input, axis, name, count } in false_ties(&signature, &ports) {
        if let Some(dims) = infos[input].tensor_mut().and_then(|tensor| tensor.shape.as_mut()) {
            dims[axis].size = DimSize::Param(format!("{count} {name}"));
        }
    }
}
