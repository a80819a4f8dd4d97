//! Estimating the arithmetic in one run of a model.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::infer::Facts;
use crate::inputs::{InputOptions, Sizes};
use crate::ir::{DeclaredDim, DimSize, Model};

use crate::passes;

/// The operations of one run. A multiply-add counts as two, a reduction or pool as one for each element that it
/// reads, and any other arithmetic as one for each result. Moving data is free. Each subgraph counts once, however
/// often it runs.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Cost {
    /// The operations of all counted nodes.
    pub flops: f64,
    /// The same by operator, named as in a [`Census`](super::Census).
    pub operators: BTreeMap<String, f64>,
    /// The sizes that dynamic dimensions were given. An unnamed one is listed as in `image[2]`.
    pub sizes: Sizes,
    /// The nodes that are left out, because their operator or their sizes are unknown.
    pub uncounted: usize,
}

impl Cost {
    /// Counts at the `dims` and `shapes` of `options`. Any other dynamic dimension has size 1.
    pub fn of(model: &Model, options: &InputOptions) -> Result<Cost> {
        let mut model = model.clone();
        let mut cost = Cost { sizes: close_inputs(&mut model, options)?, ..Cost::default() };
        if !model.functions.is_empty() {
            let inlining = passes::Options { only: vec!["inline-functions".into()], ..passes::Options::default() };
            passes::optimize(&mut model, &inlining)?;
        }
        let facts = Facts::of(&model);
        for node in model.nested_nodes(model.main()) {
            let results: Vec<_> = model[node].outputs().iter().flatten().map(|&result| facts.get(result)).collect();
            match facts.call(&model, node).and_then(|call| call.flops(&results, None)) {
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
        let Some(tensor) = info.tensor_mut() else { continue };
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
    let stray_dim = options.dims.keys().find(|name| !sizes.contains_key(*name)).map(|name| ("dynamic dimension", name));
    let stray_input = options.shapes.keys().find(|name| !names.contains(name)).map(|name| ("input", name));
    match stray_dim.or(stray_input) {
        Some((kind, name)) => Err(Error::Usage(format!("the model has no {kind} `{name}`"))),
        None => Ok(sizes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(inputs: &str, node: &str) -> Cost {
        let text = format!(
            "<ir_version: 8, opset_import: [\"\" : 17, \"com.microsoft\" : 1]> g ({inputs}) => (float[] y) {{ y = {node} }}"
        );
        Cost::of(&crate::text::parse(&text).unwrap(), &InputOptions::default()).unwrap()
    }

    #[test]
    fn products_count_two_operations_for_each_term() {
        for (inputs, node, terms) in [
            ("float[5,2,3] a, float[3,4] b", "MatMul(a, b)", 5 * 2 * 3 * 4),
            ("float[3,2] a, float[3,4] b", "Gemm <transA = 1> (a, b)", 2 * 3 * 4),
            (
                "float[3,5,2] a, float[5,3,4] b",
                "com.microsoft.FusedMatMul <transA = 1, transBatchA = 1> (a, b)",
                5 * 2 * 3 * 4,
            ),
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
