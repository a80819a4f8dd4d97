//! ```text
//! y = Clip(x + 3, 0, 6) / 6                            =>   y = HardSigmoid<alpha = 1/6, beta = 0.5>(x)
//! y = x·HardSigmoid<alpha = 1/6, beta = 0.5>(x)        =>   y = HardSwish(x)
//! ```
//!
//! Any `c·Clip(a·x + b, low, high) + d` that runs from 0 to 1 is a HardSigmoid, with `alpha = c·a` and
//! `beta = c·b + d`. Exporters often multiply by `x` before they divide by 6; the factors are then regrouped.
//!
//! The bounds must be constant, and HardSwish has no attributes, so it needs these very two values. In an opset
//! without it, stopping halfway would hide the pattern from a runtime that fuses it by itself.

use super::decomposition::Decomposition;
use super::obstacles::{in_gated, or_obstacle};
use crate::ir::Operator;
use crate::ops::Clip;
use crate::passes::guards::check_float_kernel;
use crate::passes::near_miss::stopped;
use crate::rewrite::{Answer, Miss, Node, OVERRIDABLE, OrMiss, Pass, Rule, matching};
use crate::target::Pitfall;

pub const PASS: Pass = Pass::rounding(
    "hard-sigmoid",
    "Fuses a decomposed HardSigmoid or HardSwish",
    &[
        Rule::on(&["Clip", "Min"], |root| match root.is("Clip") {
            true => or_obstacle(hard_sigmoid(root), || obstacle(root)),
            false => or_obstacle(Err(Miss::NoMatch), || two_bounds(root)),
        }),
        Rule::on(&["HardSigmoid"], |gate| {
            or_obstacle(hard_swish(gate), || in_gated(gate, [&[1], &[1]], "x·HardSigmoid(x)"))
        }),
    ],
);

const HARD_SWISH_SINCE: i64 = 14;

const FORMULA: &str = "x·Clip(x + 3, 0, 6) / 6";

fn hard_sigmoid(clip: Node) -> Answer {
    let Ok(Clip { min: Some(low), max: Some(high) }) = Clip::of(&clip.call()?) else { return Err(Miss::NoMatch) };
    matching!(low < high && clip.output()?.fact().dtype.is_some_and(|dtype| dtype.is_float()));
    let (inner, [a, b]) = Decomposition::around_affine(clip)?;
    let spans_unit = |[c, d]: [f64; 2]| {
        let holds = inner.is_close(c * (high - low), 1.0) && inner.is_close(d, -c * low);
        holds.then_some([c * a, c * b + d]).or_miss()
    };
    let plain = inner.then([&[0, 1], &[]], spans_unit);
    let is_gated = plain.is_err();
    let (whole, [alpha, beta]) =
        plain.or_else(|miss| inner.then([&[1, 1], &[1]], spans_unit).map_err(|m| miss.or(m)))?;
    matching!(whole.len() > 1 + usize::from(is_gated));
    check_float_kernel("HardSigmoid", whole.x)?;
    let meets_x = |reader: Node| reader.is("Mul") && reader.other(whole.result) == Ok(whole.x);
    let is_swish = whole.is_close(alpha, 1.0 / 6.0) && whole.is_close(beta, 0.5);
    if is_swish && (is_gated || whole.result.readers().any(meets_x)) && clip.opset() < HARD_SWISH_SINCE {
        clip.settings().avoid(Pitfall::GatedHardSigmoid)?;
    }

    let mut patch = whole.patch()?;
    let operator = Operator::new("HardSigmoid").with("alpha", alpha as f32).with("beta", beta as f32);
    let gate = patch.node(operator, [whole.x]);
    let result = if is_gated { patch.node("Mul", [whole.x.id, gate]) } else { gate };
    patch.finish(result)
}

/// Most Clips only bound a value. One that follows an Add may be meant as a gate.
fn obstacle(clip: Node) -> Option<Miss> {
    let add = clip.optional(0)?.made_by("Add").ok().filter(|add| add.inputs().any(|operand| operand.is_stored()))?;
    if let Some(bound) = clip.inputs().skip(1).find(|bound| bound.is_overridable()) {
        in_gated(clip, [&[1], &[]], FORMULA)?;
        return Some(stopped(
            clip,
            format_args!("constant bounds, as with --freeze-initializers; {bound} {OVERRIDABLE}"),
        ));
    }
    in_gated(clip, [&[1], &[]], FORMULA).or_else(|| {
        let is_relu6 = matches!(Clip::of(&clip.call().ok()?), Ok(Clip { min: Some(0.0), max: Some(6.0) }));
        let adds_three = add.inputs().any(|operand| operand.scalar() == Some(3.0));
        let next = clip.output_at(0)?.readers().next().filter(|_| is_relu6 && adds_three)?;
        Some(stopped(next, "a division by 6, exact to the precision of its type"))
    })
}

/// A Min that bounds a Relu or a Max of `x + 3`.
fn two_bounds(min: Node) -> Option<Miss> {
    let lower = min.inputs().filter_map(|x| x.producer()).find(|node| node.is("Relu") || node.is("Max"))?;
    let add = lower.inputs().find_map(|x| x.made_by("Add").ok())?;
    let has = |node: Node, number: f64| node.inputs().any(|operand| operand.scalar() == Some(number));
    (has(add, 3.0) && has(min, 6.0)).then(|| stopped(min, format_args!("one Clip with both bounds, as in {FORMULA}")))
}

fn hard_swish(gate: Node) -> Answer {
    let (whole, call) = (Decomposition::new(gate.input(0)?, gate.output()?, [gate]).times_x()?, gate.call()?);
    whole.expect("alpha", call.float("alpha")?.into(), 1.0 / 6.0)?;
    whole.expect("beta", call.float("beta")?.into(), 0.5)?;
    whole.replace_by("HardSwish")
}
