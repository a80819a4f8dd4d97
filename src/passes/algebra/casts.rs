//! ```text
//! Cast<to = T>(Cast<to = wider>(x))   =>   Cast<to = T>(x)
//! CastLike(x, like)                   =>   Cast<to = like's type>(x)
//! Shape(Cast(x))                      =>   Shape(x)
//! ```
//!
//! A Cast that keeps every value of its input changes nothing that a second Cast could see. One that rounds,
//! truncates or wraps must stay: float to float16 and back is no identity.

use crate::rewrite::{Answer, Node, Pass, Rule, matching, require};
use crate::tensor::DType;

pub const PASS: Pass = Pass::exact(
    "casts",
    "Skips a lossless Cast before another, and gives CastLike its type",
    &[
        Rule::on(&["Cast"], skip_lossless),
        Rule::on(&["CastLike"], name_type),
        Rule::on(&["Shape", "Size"], measure_original),
    ],
);

fn skip_lossless(second: Node) -> Answer {
    let middle = second.input(0)?;
    let data = middle.made_by("Cast")?.input(0)?;
    let (from, through, to) = (data.dtype()?, middle.dtype()?, second.output()?.dtype()?);
    matching!(to.is_float() || to.is_integer() || to == DType::Bool);
    require!(holds_every(through, from), "the Cast from {from} to {through} may change values");
    let mut patch = second.patch();
    let result = patch.copy_first(second, &[(0, data.id)])?;
    patch.finish(result)
}

/// Whether every value of `narrow` is a value of `wide`.
fn holds_every(wide: DType, narrow: DType) -> bool {
    let range = if narrow == DType::Bool { Some((0, 1)) } else { narrow.integer_range() };
    match (range, wide) {
        (Some((least, greatest)), _) => whole_numbers(wide).is_some_and(|(low, high)| low <= least && greatest <= high),
        (None, DType::F64) => narrow.is_float(),
        (None, DType::F32) => narrow.is_float() && narrow != DType::F64,
        (None, _) => false,
    }
}

/// The range in which a type has every integer.
fn whole_numbers(dtype: DType) -> Option<(i128, i128)> {
    dtype.significand_bits().map(|bits| (-(1 << bits), 1 << bits)).or(dtype.integer_range())
}

fn name_type(cast_like: Node) -> Answer {
    let mut patch = cast_like.patch();
    let results = cast_like.call()?.expand(cast_like.input_slots(), &mut patch)?;
    patch.replace_outputs(cast_like, results);
    Ok(patch)
}

fn measure_original(shape: Node) -> Answer {
    let data = shape.input(0)?.made_by("Cast")?.input(0)?;
    let mut patch = shape.patch();
    let result = patch.copy_first(shape, &[(0, data.id)])?;
    patch.finish(result)
}
