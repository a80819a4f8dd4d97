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

use super::obstacles::{in_euclidean, in_normalization, or_obstacle};
use super::polynomial::{Polynomial, Reading, VARIABLES};
use super::statistics::{Statistics, widened_from};
use crate::dim::Dim;
use crate::ir::{Operator, ValueId};
use crate::ops::Reduce;
use crate::rewrite::{Answer, Match, Miss, Node, OrMiss, Pass, Patch, Rule, Value, decline, require};
use crate::tensor::{DType, Tensor};

pub const LAYER: Pass = Pass::rounding(
    "layer-norm",
    "Fuses a decomposed LayerNormalization",
    &[Rule::on(ROOTS, |root| or_obstacle(layer(root), || in_normalization(root, true)))],
);

pub const RMS: Pass = Pass::rounding(
    "rms-norm",
    "Fuses a decomposed RMSNormalization",
    &[Rule::on(&["Sqrt", "Pow", "ReduceL2"], |root| {
        if root.is("ReduceL2") {
            return or_obstacle(Err(Miss::NoMatch), || in_euclidean(root));
        }
        or_obstacle(root_mean_square(root, "RMSNormalization"), || in_normalization(root, false))
    })],
);

pub const FOR_ORT: Pass = Pass::rounding(
    "ort-norm",
    "Fuses decomposed layer and RMS normalizations in opsets that lack them",
    &[Rule::on(ROOTS, layer), Rule::on(ROOTS, |root| root_mean_square(root, "SimplifiedLayerNormalization"))],
)
.for_onnx_runtime();

const ROOTS: &[&str] = &["Sqrt", "Pow"];

/// The variables in which the result is read. The scale and the shift take the last two, in either order.
const X: usize = 0;
const MEAN: usize = 1;
const ROOT: usize = 2;
const PARAMETERS: usize = 3;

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

// The second half: from the root on to the result.
impl<'a> Statistics<'a> {
    /// Replaces the normalization, if possible with the Casts around it.
    fn replace(mut self, operator: &str) -> Answer {
        let wide = self.decomposition.x;
        if let Some(narrow) = widened_from(wide) {
            self.decomposition.x = narrow;
            if let Ok(patch) = self.finish(operator) {
                return Ok(patch);
            }
            self.decomposition.x = wide;
        }
        self.finish(operator)
    }

    /// Reads on to the scaled and shifted result, and replaces it.
    fn finish(&self, operator: &str) -> Answer {
        let (x, reduce) = (self.decomposition.x, Reduce::of(&self.variance.call()?)?);
        let (shape, dtype) = (x.shape()?, x.dtype()?);
        let sizes = &shape[shape.len().checked_sub(reduce.axes.len()).or_miss()?..];
        self.decomposition.onward(|result| {
            let mut parameters = Vec::new();
            let polynomial = Polynomial::read(result, &mut |value| self.classify(value, sizes, &mut parameters));
            let polynomial = polynomial.filter(|_| result.fact().dtype == Some(dtype)).or_miss()?;
            let (scale, shift) = self.roles(&polynomial, &parameters).or_miss()?;

            self.check(operator, &reduce)?;

            let mut patch = self.decomposition.up_to(result, &polynomial).patch()?;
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

    /// Declines unless the operator reduces as the graph does, and in a type that it can run in.
    fn check(&self, operator: &str, reduce: &Reduce) -> Match<()> {
        let (x, dtype) = (self.decomposition.x, self.decomposition.x.dtype()?);
        require!(reduce.keep_dims, "{} drops the axes that it reduces", self.variance);
        let is_trailing = reduce.axes.first() == Some(&(x.rank()? - reduce.axes.len()));
        require!(is_trailing, "{} is not over the last axes", self.variance);
        let is_filled = x.shape()?[x.rank()? - reduce.axes.len()..].iter().all(|size| size.lower_bound() >= Some(1));
        require!(is_filled, "the normalized axes of {x} may be empty, which {operator} refuses");
        require!(self.epsilon >= 0.0, "the epsilon {} is negative", self.epsilon);
        let fits_float = matches!(dtype, DType::F32 | DType::F16 | DType::BF16);
        require!(fits_float, "{operator} keeps its statistics in float, and {x} is {dtype}");
        let has_kernel = dtype != DType::BF16 || operator != "RMSNormalization";
        require!(has_kernel, "ONNX Runtime cannot run {operator} in {dtype}");
        Ok(())
    }

    /// Tells the polynomial what a value stands for, and collects the candidates for the scale and the shift.
    fn classify(&self, value: Value<'a>, sizes: &[Dim], parameters: &mut Vec<Value<'a>>) -> Reading<'a> {
        let x = self.decomposition.x;
        let own = [(Some(x), X), (self.mean, MEAN), (Some(self.decomposition.result), ROOT)];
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
