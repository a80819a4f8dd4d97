//! Estimating the arithmetic in one run of a model.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{InputOptions, Sizes};
use crate::error::{Error, Result};
use crate::infer::Facts;
use crate::ir::{DeclaredDim, DimSize, Model, NodeId, TypeKind};
use crate::ops::{self, Class};
use crate::passes;

/// The operations of one run. A multiply-add counts as two, an elementwise operator as one for each result, and a
/// reduction, pool or normalization as one for each element that it reads. Moving data is free. Each subgraph counts
/// once, however often it runs.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Cost {
    /// The operations of all counted nodes.
    pub flops: f64,
    /// The same by operator, named as in a [`Census`](super::Census).
    pub operators: BTreeMap<String, f64>,
    /// The sizes that open dimensions were given. An unnamed one is listed as in `image[2]`.
    pub sizes: Sizes,
    /// The nodes that are left out, because their operator or their sizes are unknown.
    pub uncounted: usize,
}

impl Cost {
    /// Counts at the `dims` and `shapes` of `options`. Any other open dimension has size 1.
    pub fn of(model: &Model, options: &InputOptions) -> Result<Cost> {
        let mut model = model.clone();
        let mut cost = Cost { sizes: close_inputs(&mut model, options)?, ..Cost::default() };
        if !model.functions.is_empty() {
            let inlining = passes::Options { only: vec!["inline-functions".into()], ..passes::Options::default() };
            passes::optimize(&mut model, &inlining)?;
        }
        let facts = Facts::of(&model);
        for node in model.nested_nodes(model.main()) {
            match (Shapes { model: &model, facts: &facts, node }).flops() {
                None => cost.uncounted += 1,
                Some(0.0) => {}
                Some(flops) => {
                    cost.flops += flops;
                    *cost.operators.entry(model[node].op().to_string()).or_default() += flops;
                }
            }
        }
        Ok(cost)
    }
}

/// Gives every dimension of the inputs a number, and returns those that had none.
fn close_inputs(model: &mut Model, options: &InputOptions) -> Result<Sizes> {
    let main = model.main();
    let names: Vec<String> = model[main].inputs().iter().map(|port| model[port.value()].name.clone()).collect();
    let number = |size: usize| DeclaredDim::from(DimSize::Value(i64::try_from(size).unwrap_or(i64::MAX)));
    let mut sizes = Sizes::new();
    for (name, info) in names.iter().zip(model[main].input_infos_mut()) {
        let Some(TypeKind::Tensor(tensor)) = info.ty.as_mut().map(|ty| &mut ty.kind) else { continue };
        if let Some(shape) = options.shapes.get(name) {
            sizes.extend(shape.iter().enumerate().map(|(axis, &size)| (format!("{name}[{axis}]"), size)));
            tensor.shape = Some(shape.iter().copied().map(number).collect());
        }
        for (axis, dim) in tensor.shape.iter_mut().flatten().enumerate() {
            let key = match &dim.size {
                DimSize::Value(0..) => continue,
                DimSize::Param(symbol) if !matches!(symbol.as_str(), "" | "?") => symbol.clone(),
                _ => format!("{name}[{axis}]"),
            };
            let size = options.dims.get(&key).copied().unwrap_or(1);
            *dim = number(size);
            sizes.insert(key, size);
        }
    }
    let stray_dim = options.dims.keys().find(|name| !sizes.contains_key(*name)).map(|name| ("open dimension", name));
    let stray_input = options.shapes.keys().find(|name| !names.contains(name)).map(|name| ("input", name));
    match stray_dim.or(stray_input) {
        Some((kind, name)) => Err(Error::Usage(format!("the model has no {kind} `{name}`"))),
        None => Ok(sizes),
    }
}

/// The sizes around one node.
struct Shapes<'a> {
    model: &'a Model,
    facts: &'a Facts,
    node: NodeId,
}

impl Shapes<'_> {
    fn of(&self, value: Option<crate::ir::ValueId>) -> Option<Vec<f64>> {
        Some(self.facts.get(value?).static_shape()?.iter().map(|&size| size as f64).collect())
    }

    fn input(&self, slot: usize) -> Option<Vec<f64>> {
        self.of(self.model[self.node].input(slot))
    }

    fn read(&self, slot: usize) -> Option<f64> {
        Some(self.input(slot)?.iter().product())
    }

    fn written(&self) -> Option<f64> {
        Some(self.of(self.model[self.node].output(0))?.iter().product())
    }

    fn flops(&self) -> Option<f64> {
        let op = self.model[self.node].op();
        let entry = ops::lookup(op, self.model.header.opsets.version(op.domain())?)?;
        let is_set = |name| op.attributes.int(name).is_ok_and(|flag| flag.is_some_and(|flag| flag != 0));
        let per_filter = |slot| Some(self.input(slot)?.iter().skip(1).product::<f64>());
        Some(match op.op_type.as_str() {
            "Conv" | "FusedConv" | "ConvInteger" | "DeformConv" => 2.0 * self.written()? * per_filter(1)?,
            "QLinearConv" => 2.0 * self.written()? * per_filter(3)?,
            "ConvTranspose" => 2.0 * self.read(0)? * per_filter(1)?,
            "Gemm"
            | "FusedGemm"
            | "QGemm"
            | "MatMul"
            | "FusedMatMul"
            | "MatMulInteger"
            | "QLinearMatMul"
            | "MatMulIntegerToFloat"
            | "DynamicQuantizeMatMul"
            | "MatMulNBits" => {
                2.0 * self.written()? * self.input(0)?.iter().rev().nth(usize::from(is_set("transA")))?
            }
            "RNN" | "GRU" | "LSTM" => {
                2.0 * self.input(0)?.iter().take(2).product::<f64>() * (self.read(1)? + self.read(2)?)
            }
            "Attention" if !entry.standard => {
                let (x, weights) = (self.input(0)?, self.input(1)?);
                let (tokens, keys, columns) = (x.first()? * x.get(1)?, x.get(1)?, weights.get(1)?);
                2.0 * tokens * self.read(1)? + 2.0 * keys * tokens * columns * 2.0 / 3.0
            }
            "Attention" => self.attention(4)?,
            "MultiHeadAttention" => self.attention(6)?,
            "Einsum" => self.einsum(op.attributes.string("equation").ok()??)?,
            "Cast" | "CastLike" | "Identity" | "Dropout" => 0.0,
            "EmbedLayerNormalization" | "Resize" | "Upsample" | "PRelu" | "RotaryEmbedding" => self.written()?,
            name if ["Reduce", "Pool", "Normalization", "max", "Arg", "Gelu", "uantize", "CumSum", "LRN"]
                .iter()
                .any(|part| name.contains(part)) =>
            {
                self.read(0)?
            }
            _ if matches!(entry.class, Class::Unary | Class::Broadcasting) => self.written()?,
            _ => 0.0,
        })
    }

    /// Each element of the query and of the result meets every key, those of the cache in slot `past` included.
    fn attention(&self, past: usize) -> Option<f64> {
        let length = |slot| self.input(slot)?.iter().rev().nth(1).copied();
        let cached = if self.model[self.node].input(past).is_some() { length(past)? } else { 0.0 };
        Some(2.0 * (self.read(0)? + self.written()?) * (length(1)? + cached))
    }

    /// One multiply-add for each element of the result and each combination of the summed indices.
    fn einsum(&self, equation: &str) -> Option<f64> {
        let (terms, result) = equation.split_once("->").map_or((equation, None), |(left, right)| (left, Some(right)));
        let is_summed = |index: char| result.map_or(terms.matches(index).count() > 1, |kept| !kept.contains(index));
        let mut summed = BTreeMap::new();
        for (slot, term) in terms.replace(' ', "").split(',').enumerate() {
            let (shape, (head, tail)) = (self.input(slot)?, term.split_once("...").unwrap_or((term, "")));
            let sized = head.chars().zip(&shape).chain(tail.chars().rev().zip(shape.iter().rev()));
            summed.extend(sized.filter(|&(index, _)| is_summed(index)).map(|(index, &size)| (index, size)));
        }
        Some(2.0 * self.written()? * summed.values().product::<f64>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(inputs: &str, node: &str) -> Cost {
        let text = format!("<ir_version: 8, opset_import: [\"\" : 17]> g ({inputs}) => (float[] y) {{ y = {node} }}");
        Cost::of(&crate::text::parse(&text).unwrap(), &InputOptions::default()).unwrap()
    }

    #[test]
    fn products_count_two_operations_for_each_term() {
        for (inputs, node, terms) in [
            ("float[5,2,3] a, float[3,4] b", "MatMul(a, b)", 5 * 2 * 3 * 4),
            ("float[3,2] a, float[3,4] b", "Gemm <transA = 1> (a, b)", 2 * 3 * 4),
            ("float[1,4,5,5] a, float[6,2,3,3] b", "Conv <group = 2> (a, b)", 6 * 3 * 3 * 2 * 9),
            ("float[1,4,5] a, float[4,2,3] b", "ConvTranspose(a, b)", 4 * 5 * 2 * 3),
            ("float[5,2,3] a, float[3,4] b", "Einsum <equation = \"...ij,jk->...ik\"> (a, b)", 5 * 2 * 3 * 4),
        ] {
            assert_eq!(cost(inputs, node).flops, f64::from(2 * terms), "{node}");
        }
    }

    #[test]
    fn what_is_assumed_or_left_out_is_stated() {
        let open = cost("float[N,7] a", "Relu(a)");
        assert_eq!((open.flops, open.sizes["N"], open.uncounted), (7.0, 1, 0));
        assert_eq!(cost("float[] a", "Relu(a)").uncounted, 1);
        assert_eq!(cost("float[2,7] a", "Transpose(a)").flops, 0.0);
    }
}
