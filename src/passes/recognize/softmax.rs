//! ```text
//! e = Exp(x - ReduceMax(x));  y = e / ReduceSum(e)     =>   y = Softmax(x)
//! y = x - Log(ReduceSum(Exp(x)))                       =>   y = LogSoftmax(x)
//! y = Log(Softmax(x))                                  =>   y = LogSoftmax(x)
//! ```
//!
//! Subtracting the maximum changes nothing in real arithmetic, and the operators always do it. Where the model does
//! not, its sum may overflow or underflow and give other numbers, so `x` must then be provably small. So must the
//! operand of a Softmax before a Log, which sees an underflow.
//!
//! The reductions must keep their axes, and run over the last one, or before opset 13 over the last few. For an
//! inner axis, ONNX Runtime's Softmax transposes the tensor there and back.

use super::decomposition::Decomposition;
use super::obstacles::{in_softmax, or_obstacle};
use super::polynomial::Polynomial;
use crate::ir::Operator;
use crate::ops::{Reduce, Softmax};
use crate::passes::bounds::bounds;
use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Rule, Value, matching, require};
use crate::tensor::DType;

pub const PASS: Pass = Pass::rounding(
    "softmax",
    "Fuses a decomposed Softmax or LogSoftmax",
    &[
        Rule::on(&["ReduceSum"], |sum| or_obstacle(from_quotient(sum), || in_softmax(sum))),
        Rule::on(&["Sub"], from_difference),
        Rule::on(&["Log"], from_log),
    ],
);

fn from_quotient(sum: Node) -> Answer {
    let powers = sum.input(0)?;
    let exp = powers.made_by("Exp")?;
    let inner = Decomposition::new(exp.input(0)?, sum.output()?, [exp, sum]);
    inner.onward(|result| {
        let quotient = Polynomial::over(result, &[powers, inner.result]).or_miss()?;
        matching!(quotient.coefficients([&[1, -1]]) == Some([1.0]));
        replace(inner.up_to(result, &quotient), sum, "Softmax")
    })
}

fn from_difference(sub: Node) -> Answer {
    let [x, total] = sub.operands()?;
    let nodes = match total.made_by("ReduceLogSumExp") {
        Ok(reduction) => vec![reduction],
        Err(_) => {
            let log = total.made_by("Log")?;
            let sum = log.input(0)?.made_by("ReduceSum")?;
            vec![sum, log, sum.input(0)?.made_by("Exp")?]
        }
    };
    matching!(nodes[nodes.len() - 1].input(0)? == x);
    replace(Decomposition::new(x, sub.output()?, nodes.iter().copied().chain([sub])), nodes[0], "LogSoftmax")
}

fn from_log(log: Node) -> Answer {
    let softmax = log.input(0)?.made_by("Softmax")?;
    let axis = Softmax::of(&softmax.call()?)?.axes.start as i64;
    require_kernel("LogSoftmax", softmax.input(0)?.dtype()?)?;
    require!(is_moderate(softmax.input(0)?), "{softmax} may underflow, where LogSoftmax does not");
    let whole = Decomposition::new(softmax.input(0)?, log.output()?, [softmax, log]);
    whole.replace_by(Operator::new("LogSoftmax").with("axis", axis))
}

fn replace(mut whole: Decomposition, reduction: Node, name: &str) -> Answer {
    let (reduce, rank, dtype) = (Reduce::of(&reduction.call()?)?, whole.x.rank()?, whole.x.dtype()?);
    require!(reduce.keep_dims, "{reduction} drops the axes that it reduces");
    let first = *reduce.axes.first().or_miss()?;
    let most = if reduction.opset() < 13 { rank } else { 1 };
    require!(
        first + reduce.axes.len() == rank && reduce.axes.len() <= most,
        "{reduction} is not over the last axis alone"
    );
    require_kernel(name, dtype)?;
    whole.check()?;
    match without_maximum(whole.x, &reduce) {
        Ok(unshifted) => whole.x = unshifted,
        Err(_) if reduction.is("ReduceLogSumExp") => {}
        Err(_) => {
            require!(is_moderate(whole.x), "the maximum of {} is not subtracted, so the sum may overflow", whole.x);
        }
    }
    whole.replace_by(Operator::new(name).with("axis", first as i64))
}

/// Whether `Exp(x)` and its shares of the sum stay well inside the range of their type. In float16 they never do.
fn is_moderate(x: Value) -> bool {
    const LIMIT: f64 = 30.0;
    let (least, most) = bounds(x).into_inner();
    -LIMIT <= least && most <= LIMIT && x.fact().dtype != Some(DType::F16)
}

fn require_kernel(name: &str, dtype: DType) -> Match<()> {
    require!(matches!(dtype, DType::F16 | DType::F32 | DType::F64), "ONNX Runtime has no {name} kernel for {dtype}");
    require!(
        (name, dtype) != ("LogSoftmax", DType::F64),
        "ONNX Runtime's LogSoftmax on doubles turns NaN into numbers"
    );
    Ok(())
}

/// The `x` of `x - ReduceMax(x)`.
fn without_maximum<'a>(shifted: Value<'a>, reduce: &Reduce) -> Match<Value<'a>> {
    let [x, maximum] = shifted.made_by("Sub")?.operands()?;
    let max = maximum.made_by("ReduceMax")?;
    matching!(max.input(0)? == x && Reduce::of(&max.call()?)? == *reduce);
    Ok(x)
}
