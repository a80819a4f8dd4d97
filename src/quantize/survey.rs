//! Which format each layer can take, or why it stays as it is.

use rustc_hash::FxHashSet;

use super::layers::{Kind, Layer};
use super::options::{Recipe, Scheme};
use super::ranges::{LEAST_RANGE, Ranges};
use super::unit::Format;
use crate::infer::Facts;
use crate::ir::{Model, ValueId};
use crate::ops::Trait;
use crate::tensor::DType;

/// A sum of more products of uint8 and int8 could overflow int32.
const DEEPEST_SUM: usize = 1 << 16;

pub(super) struct Survey<'a> {
    model: &'a Model,
    facts: &'a Facts,
    recipe: &'a Recipe,
    ranges: &'a Ranges,
    probabilities: FxHashSet<ValueId>,
}

impl<'a> Survey<'a> {
    pub fn new(model: &'a Model, facts: &'a Facts, recipe: &'a Recipe, ranges: &'a Ranges) -> Survey<'a> {
        Survey { model, facts, recipe, ranges, probabilities: probabilities(model, facts) }
    }

    pub fn format(&self, layer: &Layer) -> Result<Format, String> {
        let (model, recipe, node) = (self.model, self.recipe, &self.model[layer.node]);
        if !model.scopes(node.graph()).any(|graph| graph == model.main()) {
            return Err("it is inside a function, whose callers may pass other weights".into());
        }
        let (Some(left), Some(right), true) =
            (node.input(0), node.input(1), node.outputs().iter().any(Option::is_some))
        else {
            return Err("it lacks an input or its output".into());
        };
        layer.weights.iter().try_for_each(|weight| self.check_constant(weight.constant))?;
        if layer.kind == Kind::Lookup {
            return self.table_format(layer);
        }
        [left, right].into_iter().try_for_each(|factor| self.check_factor(factor))?;

        let is_recurrent = layer.kind == Kind::Recurrent;
        let lacks_kernel = node.op().is("ConvTranspose") && recipe.has_cpu_kernels();
        let format = match (recipe.scheme, layer.kind) {
            (Scheme::Static, _) if !is_recurrent && !lacks_kernel => {
                self.check_static(layer, [left, right]).map(|()| Format::Static)?
            }
            _ if layer.weights.is_empty() && node.op().is("ConvTranspose") && model[right].constant().is_some() => {
                return Err("it has groups, so no axis of its weight runs over the output's channels".into());
            }
            _ if layer.weights.is_empty() => {
                return Err("its second operand is not one constant matrix or filter".into());
            }
            _ if recipe.is_for_tensorrt() && layer.kind != Kind::Product => {
                return Err("TensorRT has no integer form of it".into());
            }
            (Scheme::Dynamic, Kind::Product) if layer.is_plain(model) => {
                Format::Dynamic { per_row: self.follows_expansion(layer) }
            }
            (Scheme::Weights, Kind::Product) if layer.is_plain(model) => Format::Blocks { bits: recipe.bits },
            _ if node.op().is("LSTM")
                && recipe.has_cpu_kernels()
                && matches!(node.op().attributes.int("layout"), Ok(None | Some(0))) =>
            {
                Format::Dynamic { per_row: false }
            }
            _ => Format::Stored,
        };
        let sums_all = matches!(format, Format::Static | Format::Dynamic { .. });
        if sums_all && layer.weights.iter().any(|weight| weight.depth() > DEEPEST_SUM) {
            return Err("its sums are so long that they could overflow int32".into());
        }
        Ok(format)
    }

    fn table_format(&self, layer: &Layer) -> Result<Format, String> {
        if self.recipe.is_for_tensorrt() {
            return Err("TensorRT has no integer form of it".into());
        }
        let values = layer.weights[0].values(self.model).map_err(|error| error.to_string())?;
        if values.iter().all(|value| value.fract() == 0.0) {
            return Err("its table holds whole numbers, which may have to stay exact".into());
        }
        Ok(Format::Stored)
    }

    fn check_constant(&self, value: ValueId) -> Result<(), String> {
        let (name, Some(tensor)) = (&self.model[value].name, self.model[value].constant()) else { return Ok(()) };
        let values = tensor.values::<f32>().map_err(|_| "it is not known to compute in float32")?;
        if values.is_empty() || !values.iter().all(|value| value.is_finite()) {
            return Err(format!("`{name}` is empty or not finite"));
        }
        if values.iter().all(|value| value.abs() < LEAST_RANGE) {
            return Err(format!("`{name}` holds nothing but zeros, or values as small"));
        }
        Ok(())
    }

    fn check_factor(&self, value: ValueId) -> Result<(), String> {
        if self.facts.get(value).dtype != Some(DType::F32) {
            return Err("it is not known to compute in float32".into());
        }
        if self.model[value].constant().is_none() && self.model[value].initializer().is_some() {
            return Err("a weight is sparse, or an input with a default; --freeze-initializers fixes those".into());
        }
        if self.probabilities.contains(&value) {
            return Err("it reads a Softmax, whose small probabilities would round to zero".into());
        }
        Ok(())
    }

    fn check_static(&self, layer: &Layer, factors: [ValueId; 2]) -> Result<(), String> {
        let model = self.model;
        if model[layer.node].graph() != model.main() {
            return Err("it is inside a subgraph, where calibration does not see".into());
        }
        for factor in &factors[..2 - layer.weights.len()] {
            match model[*factor].constant() {
                Some(_) => self.check_constant(*factor)?,
                None => self.ranges.grid(*factor).map(drop)?,
            }
        }
        Ok(())
    }

    /// Whether a product narrows its input again, as the second of a feed-forward block does. Nothing has normalized
    /// that input, so its rows differ much in size. Samples, if there are any, overrule this guess.
    fn follows_expansion(&self, layer: &Layer) -> bool {
        let (weight, rank) =
            (&layer.weights[0], self.model[layer.node].input(0).and_then(|x| self.facts.get(x).rank()));
        weight.depth() >= 2 * weight.channels() && rank != Some(2)
    }
}

/// The results of each Softmax, also after they are masked, scaled, guarded against NaN or rearranged.
fn probabilities(model: &Model, facts: &Facts) -> FxHashSet<ValueId> {
    let mut found = FxHashSet::default();
    for node in model.nested_nodes(model.main()) {
        let Some(call) = facts.call(model, node) else { continue };
        let is_found = |slot| model[node].input(slot).is_some_and(|input| found.contains(&input));
        // Features that a Softmax weighs are features still, but a mask or a constant only adjusts it.
        let adjusts = |slot| {
            let producer = model[node].input(slot).and_then(|input| model[input].producer());
            producer.is_none_or(|producer| {
                ["Cast", "Where", "Unsqueeze", "Expand"].iter().any(|name| model[producer].op().is(name))
            })
        };
        let gives_them = match call.op.name {
            "Softmax" => true,
            "Exp" => {
                model[node].input(0).and_then(|x| model[x].producer()).is_some_and(|of| model[of].op().is("LogSoftmax"))
            }
            "Mul" | "Add" => (is_found(0) && (is_found(1) || adjusts(1))) || (is_found(1) && adjusts(0)),
            "Div" => is_found(0),
            _ => {
                let carries =
                    call.op.has_any(&[Trait::Converts, Trait::Selects]) || call.op.moves(0) || call.op.moves(1);
                carries && (0..call.inputs.len()).any(is_found)
            }
        };
        if gives_them {
            let is_float = |&&result: &&ValueId| facts.get(result).dtype.is_some_and(DType::is_float);
            found.extend(model[node].outputs().iter().flatten().filter(is_float));
        }
    }
    found
}
