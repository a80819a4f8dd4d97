//! Operators that only move elements: where each element of the result comes from.

use super::{Expr, Halt, Index, OrStuck, Reader, Reading, Site, Var};
use crate::dim::Dim;
use crate::ops::{self, Class, PadMode};

/// Constant indices in no regular order are taken one by one, if they are no more than this.
const MAX_LISTED_INDICES: usize = 32;

/// Whether the result holds the elements of the first input in their order.
pub(super) fn keeps_order(site: &Site) -> bool {
    let call = &site.call;
    let has_unit_window = |window: ops::Window| {
        window.kernel.iter().chain(&window.strides).all(|&size| size == 1) && window.pads.iter().all(|&pad| pad == 0)
    };
    site.slot == 0
        && match call.op.name {
            // One that drops elements is random, and is not looked into.
            "Dropout" => true,
            "ReduceMax" | "ReduceMin" => {
                site.shape().is_ok_and(|shape| site.input_shape(0).is_ok_and(|own| own == shape))
            }
            "MaxPool" => ops::Window::of_pool(call).is_ok_and(has_unit_window),
            _ => call.op.class == Class::Reshaping,
        }
}

impl<'a> Reader<'a> {
    pub(super) fn moved(&mut self, site: &Site<'a>, at: &[Index]) -> Reading<Expr> {
        let (call, mut inner) = (&site.call, at.to_vec());
        match call.op.name {
            "Transpose" => {
                let perm = ops::Transpose::of(call).or_stuck()?.perm;
                perm.into_iter().zip(at).for_each(|(axis, index)| inner[axis] = index.clone());
            }
            "Slice" => {
                for range in ops::Slice::of(call).or_stuck()?.ranges {
                    inner[range.axis] = sliced(&range, &at[range.axis], [site.input_shape(0)?, site.shape()?])?;
                }
            }
            "Split" => {
                let ops::Split { axis, sizes } = ops::Split::of(call).or_stuck()?;
                inner[axis] = at[axis].shifted(sizes.into_iter().take(site.slot).sum::<Option<Dim>>().or_stuck()?);
            }
            "Concat" => {
                let axis = ops::Concat::of(call).or_stuck()?.axis;
                let lengths =
                    (0..site.step.inputs.len()).map(|slot| site.input_shape(slot)?.get(axis).cloned().or_stuck());
                let (part, index) = self.locate(&at[axis], &lengths.collect::<Reading<Vec<Dim>>>()?)?;
                inner[axis] = index;
                return self.element(site.input(part)?, &inner);
            }
            "Gather" => {
                let (axis, listed) = (ops::Gather::of(call).or_stuck()?.axis, site.input_shape(1)?);
                let among_indices = axis..axis + listed.len();
                let offset = Index::flatten(at.get(among_indices.clone()).or_stuck()?, listed);
                inner.splice(among_indices, [self.picked(site, offset, &site.input_shape(0)?[axis])?]);
            }
            "Expand" => return self.broadcast(site.input(0)?, at, site.shape()?),
            "Tile" => {
                for ((index, size), full) in inner.iter_mut().zip(site.input_shape(0)?).zip(site.shape()?) {
                    if size != full {
                        *index = self.divide(index, size)?.1;
                    }
                }
            }
            "Pad" => return self.padded(site, inner),
            "SpaceToDepth" => {
                let (block, mode) =
                    (Dim::from(call.int("blocksize").or_stuck()?), call.attributes.string("mode").or_stuck()?);
                let ([_, channels, _, _], None | Some("DCR")) = (site.input_shape(0)?, mode) else {
                    return Err(Halt::Stuck);
                };
                let parts = self.unflatten(&at[1], &[block.clone(), block.clone(), channels.clone()])?;
                inner[1] = parts[2].clone();
                (0..2).for_each(|axis| inner[2 + axis] = at[2 + axis].times(&block).plus(&parts[axis]));
            }
            "ConstantOfShape" => return Ok(Expr::Number(ops::ConstantOfShape::of(call).or_stuck()?.value)),
            _ => return Err(Halt::Stuck),
        }
        self.element(site.input(0)?, &inner)
    }

    /// The position that a Gather takes from an axis of this size, for the index at an offset.
    fn picked(&self, site: &Site, offset: Index, size: &Dim) -> Reading<Index> {
        let indices = site.input(1)?;
        let from_start = |index: i64| if index < 0 { size + index } else { index.into() };
        let positions: Vec<Dim> =
            self.claim.fact(indices).ints().unwrap_or_default().into_iter().map(from_start).collect();
        if let Some(position) = offset.as_usize().and_then(|offset| positions.get(offset)) {
            return Ok(Index::fixed(position));
        }
        if let [first, second, ..] = &positions[..] {
            let step = second - first;
            if step.is_non_negative() && positions.windows(2).all(|pair| &pair[1] - &pair[0] == step) {
                return Ok(offset.times(step).shifted(first));
            }
            if positions.len() <= MAX_LISTED_INDICES {
                return Err(self.cut_at(&offset, &(&offset.offset + 1)));
            }
        }
        Ok(Var::Picked(indices, Box::new(offset), size.clone()).into())
    }

    fn padded(&mut self, site: &Site<'a>, mut at: Vec<Index>) -> Reading<Expr> {
        let view = ops::Pad::of(&site.call).or_stuck()?;
        for ((index, size), amounts) in at.iter_mut().zip(site.input_shape(0)?).zip(view.amounts) {
            let (Some(before), Some(after)) = amounts else { return Err(Halt::Stuck) };
            let adds_filler = view.mode == PadMode::Constant && before.is_non_negative() && after.is_non_negative();
            if before != 0 || after != 0 {
                match self.locate(index, &adds_filler.then(|| [before, size.clone(), after]).or_stuck()?)? {
                    (1, inside) => *index = inside,
                    _ => return view.fill.map(Expr::Number).or_stuck(),
                }
            }
        }
        self.element(site.input(0)?, &at)
    }
}

/// The position that a Slice takes for an index, given the shapes before and after it.
fn sliced(range: &ops::SliceRange, index: &Index, [from, to]: [&[Dim]; 2]) -> Reading<Index> {
    let (size, length) = (&from[range.axis], &to[range.axis]);
    let first = || range.resolve(size).map(|(first, _)| first).or_stuck();
    match range.step.or_stuck()? {
        // As many consecutive positions as there are can only be all of them.
        1 if length == size => Ok(index.clone()),
        step @ 1.. => Ok(index.times(step).shifted(first()?)),
        _ if *length == 1 => Ok(Index::fixed(first()?)),
        _ => Err(Halt::Stuck),
    }
}
