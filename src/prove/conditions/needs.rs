//! What each operator needs of its operands in order to succeed.

use crate::dim::Dim;
use crate::ops::{self, Call, Class, Fact, PadMode};
use crate::prove::claim::{Claim, Step};

/// A condition on sizes. All but the last two hold whenever the step that states them has succeeded.
#[derive(PartialEq)]
pub(super) enum Need {
    Equal(Dim, Dim),
    /// They are equal, or one of them is 1.
    Broadcast(Dim, Dim),
    /// The first is 1, or equals the second.
    BroadcastTo(Dim, Dim),
    Positive(Dim),
    /// It is not negative.
    Natural(Dim),
    /// A computed entry of a Reshape's target is not -1, and is 0 only if the size that it would then copy is.
    TakenAsWritten {
        entry: Dim,
        copied: Option<Dim>,
    },
    /// Something more, which is not stated here.
    Unknown,
}

/// The step succeeds if all of these hold.
pub(super) fn needs(claim: &Claim, step: &Step) -> Vec<Need> {
    let mut needs = Vec::new();
    let result = step.outputs.first().map(|&output| claim.fact(output));
    if claim.call(step).zip(result).and_then(|(call, result)| state(&call, result, &mut needs)).is_none() {
        needs.push(Need::Unknown);
    }
    needs
}

/// `None` if the needs that were stated are not all.
fn state(call: &Call, result: &Fact, needs: &mut Vec<Need>) -> Option<()> {
    match (call.op.name, call.op.class) {
        ("Identity" | "Shape" | "Size" | "Flatten" | "CastLike", _) => {}
        ("Dropout", _) | (_, Class::Unary) => {
            let counts = call.inputs.iter().skip(1).flatten().map(|parameter| parameter.element_count());
            needs.extend(counts.map(|count| count.map_or(Need::Unknown, |count| Need::Equal(count, Dim::ONE))));
        }
        (_, Class::Broadcasting) => elementwise(call, needs)?,
        ("Reshape", _) => reshape(call, result, needs)?,
        ("Squeeze", _) => {
            let sizes = shape(call, 0)?;
            needs.extend(
                ops::Squeeze::of(call).ok()?.axes.iter().map(|&axis| Need::Equal(sizes[axis].clone(), Dim::ONE)),
            );
        }
        ("Unsqueeze", _) => _ = ops::Unsqueeze::of(call).ok()?,
        ("Transpose" | "Softmax" | "LogSoftmax", _) => _ = shape(call, 0)?,
        ("ReduceSum" | "ReduceMean" | "ReduceMax" | "ReduceMin", _) => _ = ops::Reduce::of(call).ok()?,
        ("Slice", _) => ops::Slice::of(call).ok()?.ranges.iter().try_for_each(|range| range.step.map(drop))?,
        ("Range", _) => _ = sizes(call, 2)?.first()?.as_int()?,
        ("Concat", _) => {
            let (axis, first) = (ops::Concat::of(call).ok()?.axis, shape(call, 0)?);
            for slot in 1..call.inputs.len() {
                let pairs = first.iter().zip(shape(call, slot)?).enumerate().filter(|&(other, _)| other != axis);
                needs.extend(pairs.map(|(_, (a, b))| Need::Equal(a.clone(), b.clone())));
            }
        }
        ("Split", _) => {
            let view = ops::Split::of(call).ok()?;
            let parts: Vec<Dim> = view.sizes.into_iter().collect::<Option<_>>()?;
            needs.push(Need::Equal(parts.iter().sum(), shape(call, 0)?[view.axis].clone()));
            needs.extend(parts.into_iter().map(Need::Natural));
        }
        ("Gather", _) => {
            let (size, indices) = (&shape(call, 0)?[ops::Gather::of(call).ok()?.axis], call.optional(1)?.ints()?);
            let furthest = indices.into_iter().map(|index| if index < 0 { !index } else { index }).max();
            needs.extend(furthest.map(|furthest| Need::Positive(size - furthest)));
        }
        ("Expand", _) => {
            let target = sizes(call, 1)?;
            needs.extend(target.iter().cloned().map(Need::Natural));
            broadcast(shape(call, 0)?, &target, needs);
        }
        ("ConstantOfShape", _) => needs.extend(sizes(call, 0)?.into_iter().map(Need::Natural)),
        ("Tile", _) => needs.extend(shape(call, 0).and(sizes(call, 1))?.into_iter().map(Need::Natural)),
        ("Pad", _) => {
            let view = ops::Pad::of(call).ok().filter(|view| view.mode == PadMode::Constant && view.fill.is_some())?;
            let adds = |amount: &Option<Dim>| amount.as_ref().is_some_and(Dim::is_non_negative);
            view.amounts.iter().all(|(before, after)| adds(before) && adds(after)).then_some(())?;
        }
        ("SpaceToDepth", _) => {
            let (block, blocks) = (call.int("blocksize").ok()?, result.shape.as_ref()?.iter());
            needs.extend(
                shape(call, 0)?
                    .iter()
                    .zip(blocks)
                    .skip(2)
                    .map(|(size, count)| Need::Equal(size.clone(), count * block)),
            );
        }
        ("MatMul", _) => product(call, [0, 1], &[], needs)?,
        ("MatMulInteger", _) => product(call, [0, 1], &[3], needs)?,
        ("QLinearMatMul", _) => product(call, [0, 3], &[4, 5], needs)?,
        ("Gemm", _) => {
            let (view, [a, b]) = (ops::Gemm::of(call).ok()?, [shape(call, 0)?, shape(call, 1)?]);
            needs.push(Need::Equal(
                a.get(usize::from(!view.trans_a))?.clone(),
                b.get(usize::from(view.trans_b))?.clone(),
            ));
            if call.optional(2).is_some() {
                let bias = shape(call, 2).filter(|bias| bias.len() <= 2 && view.beta != 0.0)?;
                let pairs = bias.iter().rev().zip(result.shape.as_ref()?.iter().rev());
                needs.extend(pairs.map(|(size, full)| Need::BroadcastTo(size.clone(), full.clone())));
            }
        }
        ("Conv" | "ConvTranspose", _) => convolution(call, result, needs)?,
        _ => return None,
    }
    Some(())
}

fn shape<'a>(call: &Call<'a>, slot: usize) -> Option<&'a [Dim]> {
    call.optional(slot)?.shape.as_deref()
}

fn sizes(call: &Call, slot: usize) -> Option<ops::Dims> {
    call.optional(slot)?.known_elements()
}

fn broadcast(a: &[Dim], b: &[Dim], needs: &mut Vec<Need>) {
    let pairs = a.iter().rev().zip(b.iter().rev()).filter(|&(a, b)| a != b && *a != 1 && *b != 1);
    needs.extend(pairs.map(|(a, b)| Need::Broadcast(a.clone(), b.clone())));
}

fn elementwise(call: &Call, needs: &mut Vec<Need>) -> Option<()> {
    let tensors: Vec<usize> =
        (0..call.inputs.len()).filter(|&slot| shape(call, slot).is_none_or(|s| !s.is_empty())).collect();
    for (position, &slot) in tensors.iter().enumerate() {
        for &earlier in &tensors[..position] {
            broadcast(shape(call, earlier)?, shape(call, slot)?, needs);
        }
    }
    // Integers fail on some values, such as a divisor of 0.
    let is_total = call.optional(0)?.dtype?.is_float() || !matches!(call.op.name, "Div" | "Mod" | "Pow" | "BitShift");
    let divides_safely =
        || call.op.name == "Div" && call.optional(1).and_then(Fact::ints).is_some_and(|all| all.iter().all(|&n| n > 0));
    (is_total || divides_safely()).then_some(())
}

fn reshape(call: &Call, result: &Fact, needs: &mut Vec<Need>) -> Option<()> {
    let (view, to) = (ops::Reshape::of(call).ok()?, result.shape.as_ref()?);
    needs.extend(view.positive_sizes(call, to).into_iter().map(Need::Positive));
    let from = shape(call, 0)?;
    needs.push(Need::Equal(from.iter().product(), to.iter().product()));
    for (axis, (entry, size)) in view.target.into_iter().zip(to).enumerate() {
        let entry = entry.filter(|entry| entry.as_int().is_some() || entry == size)?;
        if entry.as_int().is_none() {
            let copied = if view.allow_zero { Some(Dim::ZERO) } else { from.get(axis).cloned() };
            needs.push(Need::TakenAsWritten { entry, copied });
        }
    }
    Some(())
}

/// The other inputs hold one number each. Those that are `per_column` may hold one for each column of a matrix.
fn product(call: &Call, factors: [usize; 2], per_column: &[usize], needs: &mut Vec<Need>) -> Option<()> {
    let ((depth, a), b) = (shape(call, factors[0])?.split_last()?, shape(call, factors[1])?);
    let batch = b.len().saturating_sub(2);
    needs.push(Need::Equal(depth.clone(), b.get(batch)?.clone()));
    broadcast(&a[..a.len().saturating_sub(1)], &b[..batch], needs);
    let fits = |slot: usize| match (shape(call, slot), b) {
        (Some([length]), [_, columns]) if per_column.contains(&slot) && length == columns => true,
        (sizes, _) => sizes.is_some_and(|sizes| sizes.is_empty() || sizes == [Dim::ONE]),
    };
    (0..call.inputs.len())
        .all(|slot| factors.contains(&slot) || call.optional(slot).is_none() || fits(slot))
        .then_some(())
}

fn convolution(call: &Call, result: &Fact, needs: &mut Vec<Need>) -> Option<()> {
    let (group, weights) = (ops::Conv::of(call).ok()?.group, call.optional(1)?.static_shape()?);
    let (&[outer, inner, ..], [_, features, image @ ..]) = (&weights[..], result.shape.as_deref()?) else {
        return None;
    };
    let channels = if call.op.name == "Conv" { inner * group } else { outer };
    needs.extend(image.iter().cloned().map(Need::Positive));
    needs.push(Need::Equal(shape(call, 0).filter(|x| x.len() == weights.len())?.get(1)?.clone(), channels.into()));
    if call.optional(2).is_some() {
        let [length] = shape(call, 2)? else { return None };
        needs.push(Need::Equal(length.clone(), features.clone()));
    }
    (outer % group == 0).then_some(())
}
