//! ```text
//! y = MatMul(Add(MatMul(x, u), b), v)                       =>   y = Add(MatMul(x, u·v), b·v)
//! y = Add(MatMul(x, w), Mul(MatMul(MatMul(x, u), v), s))    =>   y = MatMul(x, w + s * u·v)
//! ```
//!
//! Products with constant matrices, biases and factors make an affine map, and so does the sum of two such maps of one
//! input. Either can be written as one product and one bias. The second pattern is a low-rank adapter (LoRA).
//!
//! Nothing else may read a value on the way. Weights that were factored to save work stay as they are: the pass
//! declines unless the one product costs less than those that it replaces.

use ndarray::{Array1, Array2};

use super::{check_mergeable, finite_tensor, own_weights};
use crate::ops::Gemm;
use crate::passes::scaling::scaling;
use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Rule, Value, matching};
use crate::tensor::{DType, Tensor};

pub const PASS: Pass = Pass::rounding(
    "merge-products",
    "Merges MatMuls or Gemms that follow each other or are added, where one costs less",
    &[Rule::on(&["MatMul", "Gemm"], merge_chain), Rule::on(&["Add"], merge_branches)],
);

/// How many nodes a branch may have.
const MAX_STEPS: usize = 8;

/// A node that maps each row of `input` to `factor * (row·weights) + bias_factor * bias`.
struct Step<'a> {
    node: Node<'a>,
    input: Value<'a>,
    /// The matrix, and whether it is stored transposed.
    weights: Option<(Value<'a>, bool)>,
    factor: f64,
    bias: Option<(&'a Tensor, f64)>,
}

fn merge_chain(root: Node) -> Answer {
    let mut steps = vec![Step::of(root).filter(|step| step.weights.is_some()).or_miss()?];
    while steps.len() == 1 || steps[0].weights.is_none() {
        matching!(steps.len() < MAX_STEPS);
        steps.insert(0, steps[0].input.producer().and_then(Step::of).or_miss()?);
    }
    steps.windows(2).try_for_each(|pair| pair[1].input.private_to(pair[1].node))?;
    merge(root, &[steps])
}

fn merge_branches(sum: Node) -> Answer {
    let branches = sum.operands::<2>()?.map(|mut end| {
        let mut steps = Vec::new();
        while let Some(step) =
            end.sole_reader().and(end.producer()).and_then(Step::of).filter(|_| steps.len() < MAX_STEPS)
        {
            end = step.input;
            steps.insert(0, step);
        }
        steps
    });
    let sources =
        branches.each_ref().map(|steps| steps.first().filter(|step| step.weights.is_some()).map(|step| step.input));
    matching!(sources[0].is_some() && sources[0] == sources[1]);
    merge(sum, &branches)
}

/// Replaces `root` by one product. Each branch starts with a product of the same input, and their results are added.
fn merge(root: Node, branches: &[Vec<Step>]) -> Answer {
    let (x, mut all_weights, mut shapes, mut widest) = (branches[0][0].input, Vec::new(), Vec::new(), 0);
    matching!(!x.is_stored());
    for steps in branches {
        let mut widths = Vec::new();
        for (step, (weights, is_transposed)) in steps.iter().filter_map(|step| Some((step, step.weights?))) {
            let tensor = own_weights(weights, step.node)?;
            let [rows, columns] = [is_transposed, !is_transposed].map(|axis| tensor.shape()[usize::from(axis)]);
            matching!(!tensor.is_empty() && widths.last().is_none_or(|&width| width == rows));
            widths.extend([rows, columns]);
            all_weights.push(tensor);
        }
        shapes.push([widths[0], widths[widths.len() - 1]]);
        widest = widths[1..widths.len() - 1].iter().fold(widest, |widest, &width| width.max(widest));
    }
    let (dtype, [rows, columns]) = (all_weights[0].dtype(), shapes[0]);
    matching!(shapes.iter().all(|&shape| shape == shapes[0]));
    check_mergeable(&all_weights, [rows, columns, 1], widest)?;

    let (mut matrix, mut bias) = (Array2::zeros((rows, columns)), Array1::zeros(columns));
    for steps in branches {
        let (weights, shift) = compose(steps)?;
        (matrix, bias) = (matrix + weights, bias + shift);
    }
    let mut patch = root.patch();
    let matrix = patch.constant(finite_tensor(dtype, &[rows, columns], &matrix.into_iter().collect::<Vec<_>>())?);
    let steps = || branches.iter().flatten();
    let is_gemm = steps().any(|step| step.node.is("Gemm"));
    let bias = finite_tensor(dtype, &[columns], &bias.to_vec())?;
    let result = match steps().any(|step| step.bias.is_some()).then(|| patch.constant(bias)) {
        Some(bias) if is_gemm && dtype == DType::F32 => patch.node("Gemm", [x.id, matrix, bias]),
        bias => {
            let product = patch.node("MatMul", [x.id, matrix]);
            bias.map_or(product, |bias| patch.node("Add", [product, bias]))
        }
    };
    patch.absorb(steps().map(|step| step.node).filter(|&node| node != root));
    let patch = patch.finish(result)?;
    root.check_costs_less(&patch)?;
    Ok(patch)
}

/// The matrix and the bias that do what the steps do.
fn compose(steps: &[Step]) -> Match<(Array2<f64>, Array1<f64>)> {
    let mut map: Option<(Array2<f64>, Array1<f64>)> = None;
    for step in steps {
        if let Some((weights, is_transposed)) = step.weights {
            let tensor = weights.constant()?;
            let stored =
                Array2::from_shape_vec((tensor.shape()[0], tensor.shape()[1]), tensor.to_f64s()?).ok().or_miss()?;
            let next = if is_transposed { stored.reversed_axes() } else { stored };
            map = Some(match map {
                Some((matrix, bias)) => (matrix.dot(&next), bias.dot(&next)),
                None => (next.clone(), Array1::zeros(next.ncols())),
            });
        }
        let (matrix, bias) = map.as_mut().or_miss()?;
        *matrix *= step.factor;
        *bias *= step.factor;
        if let Some((added, factor)) = step.bias {
            matching!(added.len() == 1 || added.len() == bias.len());
            *bias += &(Array1::from(added.to_f64s()?) * factor);
        }
    }
    map.or_miss()
}

impl<'a> Step<'a> {
    fn of(node: Node<'a>) -> Option<Step<'a>> {
        let plain = Step { node, input: node.optional(0)?, weights: None, factor: 1.0, bias: None };
        let matrix = || node.optional(1).filter(|weights| weights.is_stored() && weights.fact().rank() == Some(2));
        // A bias is the same for every row, and adds no axis.
        let as_bias = |bias: Value<'a>, rank: usize| {
            let is_row =
                |tensor: &&Tensor| tensor.rank() <= rank && tensor.len() == tensor.shape().last().copied().unwrap_or(1);
            bias.fact().constant().filter(is_row)
        };
        match node.entry()?.name {
            "MatMul" => Some(Step { weights: Some((matrix()?, false)), ..plain }),
            "Gemm" => {
                let view = Gemm::of(&node.call().ok()?).ok().filter(|view| !view.trans_a)?;
                let bias = match node.optional(2).filter(|_| view.beta != 0.0) {
                    Some(bias) => Some((as_bias(bias, 2)?, view.beta.into())),
                    None => None,
                };
                Some(Step { weights: Some((matrix()?, view.trans_b)), factor: view.alpha.into(), bias, ..plain })
            }
            "Add" => {
                let biased =
                    |input: Value<'a>, bias| Ok((input, as_bias(bias, input.fact().rank().or_miss()?).or_miss()?));
                let (input, bias) = node.either(biased).ok()?;
                Some(Step { input, bias: Some((bias, 1.0)), ..plain })
            }
            _ => scaling(node).map(|(input, factor)| Step { input, factor, ..plain }),
        }
    }
}
