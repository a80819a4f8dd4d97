//! ```text
//! d = x - ReduceMean(x);  y = d / Sqrt(ReduceMean(d²) + ε) · g + b    =>   y = LayerNormalization(x, g, b)
//! y = x / Sqrt(ReduceMean(x²) + ε) · g                                =>   y = RMSNormalization(x, g)
//! ```
//!
//! These are the operators' definitions, in any arrangement of the arithmetic. Casts from a narrow type to float
//! and back are part of the definitions too. A missing `g` becomes ones. Before opsets 17 and 23, the results are
//! ONNX Runtime's `LayerNormalization` and `SimplifiedLayerNormalization`.
//!
//! Both means must run over the same, last axes and keep them. `g` and `b` are taken in only if they have just the
//! shape of those axes. The operators keep their statistics in float, which is too little for double.

use super::polynomial::{Polynomial, Reading, VARIABLES};
use super::spelling::{Spelling, affine_source};
use crate::dim::Dim;
use crate::ir::{Operator, ValueId};
use crate::ops::Reduce;
use crate::rewrite::{Answer, Match, Miss, Node, OrMiss, Pass, Patch, Rule, Value, decline, matching, require};
use crate::tensor::{DType, Tensor};

pub const LAYER: Pass =
    Pass::rounding("layer-norm", "Names a spelled-out LayerNormalization", &[Rule::on(ROOTS, layer)]);

pub const RMS: Pass = Pass::rounding(
    "rms-norm",
    "Names a spelled-out RMSNormalization",
    &[Rule::on(ROOTS, |root| root_mean_square(root, "RMSNormalization"))],
);

pub const FOR_ORT: Pass = Pass::rounding(
    "ort-norm",
    "Names spelled-out layer and RMS normalizations in opsets that lack them",
    &[Rule::on(ROOTS, layer), Rule::on(ROOTS, |root| root_mean_square(root, "SimplifiedLayerNormalization"))],
)
.for_onnx_runtime();

const ROOTS: &[&str] = &["Sqrt", "Pow"];

/// The variables in which the result is read. The scale and the shift take the last two, in either order.
const X: usize = 0;
const MEAN: usize = 1;
const ROOT: usize = 2;
const PARAMETERS: usize = 3;

/// A normalization, read as far as the root of its variance.
struct Statistics<'a> {
    spelling: Spelling<'a>,
    mean: Option<Value<'a>>,
    /// The power of the root that divides by the deviation: -1, or 1 if the root is an inverse one.
    power: i32,
    epsilon: f64,
    variance: Node<'a>,
}

fn layer(root: Node) -> Answer {
    Statistics::of(root, true)?.replace("LayerNormalization")
}

fn root_mean_square(root: Node, operator: &str) -> Answer {
    let answer = Statistics::of(root, false)?.replace(operator);
    // A layer normalization holds one of these too, which counts only if the whole cannot be named.
    match Statistics::of(root, true) {
        Ok(_) => answer.ok().filter(|_| layer(root).is_err()).or_miss(),
        Err(_) => answer,
    }
}

/// The source of a Cast from a 16-bit type to float.
fn widened_from(value: Value) -> Option<Value> {
    let source = value.made_by("Cast").ok()?.optional(0)?;
    let is_narrow = matches!(source.fact().dtype?, DType::F16 | DType::BF16);
    (is_narrow && value.fact().dtype == Some(DType::F32)).then_some(source)
}

impl<'a> Statistics<'a> {
    fn of(root: Node<'a>, centered: bool) -> Match<Statistics<'a>> {
        let power = match root.optional(1).map(Value::scalar) {
            None | Some(Some(0.5)) => -1,
            Some(Some(-0.5)) => 1,
            _ => return Err(Miss::NoMatch),
        };
        let sources = std::iter::successors(root.optional(0), |value| affine_source(value.producer()?));
        let total = sources.take(4).last().or_miss()?;
        let variance = total.made_by("ReduceMean").or(total.made_by("ReduceSum"))?;
        let padded = Polynomial::over(root.input(0)?, &[total]).or_miss()?;
        let [factor, epsilon] = padded.coefficients([&[1], &[]]).or_miss()?;

        let deviation = variance.input(0)?.producer().or_miss()?.input(0)?;
        let square = Polynomial::over(variance.input(0)?, &[deviation]).or_miss()?;
        matching!(square.coefficients([&[2]]) == Some([1.0]));
        let mut nodes = vec![root, variance];
        let (mut x, mut mean) = (deviation, None);
        if centered {
            let (uncentered, subtracted, steps) = centering(deviation, variance)?;
            (x, mean) = (uncentered, Some(subtracted));
            nodes.extend(steps);
        }
        let mut spelling = Spelling::new(x, root.output()?, nodes).with(&padded).with(&square);
        if let Some(exponent) = root.optional(1) {
            spelling = spelling.with(&Polynomial::over(exponent, &[]).or_miss()?);
        }
        // A sum is a mean only once it is divided by the count.
        let count = if variance.is("ReduceSum") { reduced_count(variance).or_miss()? } else { 1.0 };
        matching!(spelling.is_close(factor * count, 1.0));
        Ok(Statistics { spelling, mean, power, epsilon, variance })
    }

    /// Replaces the normalization, if possible with the Casts around it.
    fn replace(mut self, operator: &str) -> Answer {
        let wide = self.spelling.x;
        if let Some(narrow) = widened_from(wide) {
            self.spelling.x = narrow;
            if let Ok(patch) = self.finish(operator) {
                return Ok(patch);
            }
            self.spelling.x = wide;
        }
        self.finish(operator)
    }

    /// Reads on to the scaled and shifted result, and replaces it.
    fn finish(&self, operator: &str) -> Answer {
        let (x, reduce) = (self.spelling.x, Reduce::of(&self.variance.call()?)?);
        let (shape, dtype) = (x.shape()?, x.dtype()?);
        let sizes = &shape[shape.len().checked_sub(reduce.axes.len()).or_miss()?..];
        self.spelling.onward(|result| {
            let mut parameters = Vec::new();
            let polynomial = Polynomial::read(result, &mut |value| self.classify(value, sizes, &mut parameters));
            let polynomial = polynomial.filter(|_| result.fact().dtype == Some(dtype)).or_miss()?;
            let (scale, shift) = self.roles(&polynomial, &parameters).or_miss()?;

            require!(reduce.keep_dims, "{} drops the axes that it reduces", self.variance);
            let is_trailing = reduce.axes.first() == Some(&(shape.len() - sizes.len()));
            require!(is_trailing, "{} is not over the last axes", self.variance);
            require!(self.epsilon >= 0.0, "the epsilon {} is negative", self.epsilon);
            let is_single = matches!(dtype, DType::F32 | DType::F16 | DType::BF16);
            require!(is_single, "{operator} keeps its statistics in float, and {x} is {dtype}");
            require!(
                dtype != DType::BF16 || operator != "RMSNormalization",
                "ONNX Runtime cannot run {operator} in {dtype}"
            );

            let mut patch = self.spelling.up_to(result, &polynomial).patch()?;
            let scale = match scale {
                Some(scale) => trimmed(&mut patch, scale, sizes.len())?,
                None => ones(&mut patch, sizes, dtype)?,
            };
            let shift = shift.map(|shift| trimmed(&mut patch, shift, sizes.len())).transpose()?;
            let op = Operator::new(operator).with("axis", -(sizes.len() as i64)).with("epsilon", self.epsilon as f32);
            let normalized = patch.node(op, [Some(x.id), Some(scale), shift]);
            patch.finish(normalized)
        })
    }

    fn classify(&self, value: Value<'a>, sizes: &[Dim], parameters: &mut Vec<Value<'a>>) -> Reading<'a> {
        let x = self.spelling.x;
        let own = [(Some(x), X), (self.mean, MEAN), (Some(self.spelling.result), ROOT)];
        if let Some(&(_, variable)) = own.iter().find(|(known, _)| *known == Some(value)) {
            return Reading::Variable(variable);
        }
        if is_parameter(value, x, sizes) {
            if !parameters.contains(&value) && PARAMETERS + parameters.len() < VARIABLES {
                parameters.push(value);
            }
            let index = parameters.iter().position(|&known| known == value);
            return index.map_or(Reading::Arithmetic, |index| Reading::Variable(PARAMETERS + index));
        }
        let is_working_type = |value: Value| [x.fact().dtype, Some(DType::F32)].contains(&value.fact().dtype);
        match value.made_by("Cast").and_then(|cast| cast.input(0)) {
            Ok(source) if is_working_type(source) && is_working_type(value) => Reading::Through(source),
            _ => Reading::Arithmetic,
        }
    }

    /// The scale and the shift, if the polynomial is `(x - mean) / root · scale + shift`.
    fn roles(
        &self,
        polynomial: &Polynomial,
        parameters: &[Value<'a>],
    ) -> Option<(Option<Value<'a>>, Option<Value<'a>>)> {
        let term = |variable: Option<usize>, parameter: Option<usize>| {
            let mut powers = [0; VARIABLES];
            if let Some(variable) = variable {
                (powers[variable], powers[ROOT]) = (1, self.power);
            }
            parameter.into_iter().for_each(|index| powers[PARAMETERS + index] = 1);
            powers
        };
        let is_centered = self.mean.is_some();
        let ways = [(None, None), (Some(0), None), (None, Some(0)), (Some(0), Some(1)), (Some(1), Some(0))];
        let (scale, shift) = ways.into_iter().find(|&(scale, shift)| {
            let terms = [term(Some(X), scale), term(Some(MEAN), scale), term(None, shift)];
            let wanted = [1.0, -f64::from(is_centered), f64::from(shift.is_some())];
            (is_centered || shift.is_none())
                && polynomial.coefficients(terms.each_ref().map(|powers| &powers[..])) == Some(wanted)
        })?;
        Some((scale.map(|index| parameters[index]), shift.map(|index| parameters[index])))
    }
}

/// Reads `x - ReduceMean(x)`, reduced as the variance is. Gives `x`, the mean, and the nodes on the way.
fn centering<'a>(deviation: Value<'a>, variance: Node) -> Match<(Value<'a>, Value<'a>, Vec<Node<'a>>)> {
    let narrow = widened_from(deviation);
    let sub = narrow.unwrap_or(deviation).made_by("Sub")?;
    let [x, mean] = sub.operands()?;
    let reduction = mean.made_by("ReduceMean")?;
    matching!(reduction.input(0)? == x && Reduce::of(&reduction.call()?)? == Reduce::of(&variance.call()?)?);
    Ok((x, mean, [sub, reduction].into_iter().chain(narrow.and(deviation.producer())).collect()))
}

fn reduced_count(reduction: Node) -> Option<f64> {
    let (axes, shape) = (Reduce::of(&reduction.call().ok()?).ok()?.axes, reduction.optional(0)?.shape().ok()?);
    axes.iter().map(|&axis| Some(shape[axis].as_int()? as f64)).product()
}

/// Whether a weight or an input has the shape of the normalized axes. A constant may have leading axes of 1.
fn is_parameter(value: Value, x: Value, sizes: &[Dim]) -> bool {
    let Some(shape) = value.fact().shape.as_deref().filter(|shape| shape.ends_with(sizes)) else { return false };
    let leading = &shape[..shape.len() - sizes.len()];
    let fits = match value.is_constant() {
        true => leading.iter().all(|size| *size == 1) && Some(shape.len()) <= x.fact().rank(),
        false => leading.is_empty() && value.producer().is_none(),
    };
    fits && value.fact().dtype == x.fact().dtype
}

/// A parameter without its leading axes of 1.
fn trimmed(patch: &mut Patch, parameter: Value, rank: usize) -> Match<ValueId> {
    if parameter.rank()? == rank {
        return Ok(parameter.id);
    }
    let tensor = parameter.constant()?;
    Ok(patch.constant(tensor.reshape(&tensor.shape()[tensor.rank() - rank..])?))
}

fn ones(patch: &mut Patch, sizes: &[Dim], dtype: DType) -> Match<ValueId> {
    const MAX_ONES: usize = 1 << 20;
    let shape: Option<Vec<usize>> = sizes.iter().map(Dim::as_usize).collect();
    let shape = shape.ok_or_else(|| decline!("there is no scale, and the normalized axes have no fixed size"))?;
    let count = crate::tensor::element_count(&shape)?;
    require!(count <= MAX_ONES, "there is no scale, and one would need {count} ones");
    Ok(patch.constant(Tensor::from_f64s(dtype, &shape, &vec![1.0; count])?))
}
