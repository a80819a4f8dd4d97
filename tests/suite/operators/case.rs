//! Turning a line of `calls.txt` into a model of one node, and its operands.

use std::collections::HashMap;

use graphwright::Result;
use graphwright::check::Tensors;
use graphwright::infer::Fact;
use graphwright::ir::Model;
use graphwright::rewrite::Call;
use graphwright::rewrite::Symbols;
use graphwright::tensor::{DType, Tensor};
use rand::Rng;
use rand::seq::IndexedRandom;

/// Each template, and whether ONNX Runtime can run it.
pub fn templates() -> impl Iterator<Item = (&'static str, bool)> {
    let files = [include_str!("calls.txt"), include_str!("movement.txt")];
    let lines = files.into_iter().flat_map(str::lines).filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.strip_prefix("! ").map_or((line, true), |line| (line, false)))
}

/// Makes the template's choices.
pub fn choose(template: &str, rng: &mut impl Rng) -> String {
    let mut chosen = HashMap::new();
    let mut pieces = template.split('{');
    let mut line = pieces.next().unwrap().to_owned();
    for piece in pieces {
        let (options, rest) = piece.split_once('}').unwrap();
        line += *chosen.entry(options).or_insert_with(|| *options.split('|').collect::<Vec<_>>().choose(rng).unwrap());
        line += rest;
    }
    line
}

pub struct Case {
    pub model: Model,
    pub operands: Vec<Option<Tensor>>,
}

impl Case {
    /// `None` if the line is not well formed.
    pub fn parse(line: &str, rng: &mut impl Rng) -> Option<Case> {
        let fields: Vec<&str> = line.split(';').map(str::trim).collect();
        let (opset, outputs) = fields[0].split_once(' ')?;
        let (mut operands, mut declared, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for (slot, &field) in fields[2..].iter().enumerate() {
            let tensor = if field == "-" { None } else { Some(operand(field, rng)?) };
            names.push(if tensor.is_some() { format!("x{slot}") } else { r#""""#.to_owned() });
            declared.extend(tensor.iter().map(|x| format!("{}{:?} x{slot}", x.dtype(), x.shape()).replace("[]", "")));
            operands.push(tensor);
        }
        let outputs = (0..outputs.parse().ok()?).map(|slot: usize| format!("y{slot}")).collect::<Vec<_>>().join(", ");
        let text = format!(
            r#"<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1]>
            g ({}) => ({outputs}) {{ {outputs} = {} ({}) }}"#,
            declared.join(", "),
            fields[1],
            names.join(", ")
        );
        Some(Case { model: graphwright::text::parse(&text).ok()?, operands })
    }

    pub fn inputs(&self) -> Tensors {
        self.operands.iter().enumerate().filter_map(|(slot, x)| Some((format!("x{slot}"), x.clone()?))).collect()
    }

    pub fn outputs(&self) -> usize {
        self.model[self.model.main()].outputs().len()
    }

    pub fn infer(&self, describe: impl FnMut(&Tensor) -> Fact) -> Result<Vec<Fact>> {
        self.with_call(describe, |call| call.infer())
    }

    pub fn evaluate(&self) -> Result<Vec<Tensor>> {
        self.with_call(|tensor| tensor.clone().into(), |call| call.evaluate())
    }

    fn with_call<R>(&self, mut describe: impl FnMut(&Tensor) -> Fact, act: impl Fn(&Call) -> R) -> R {
        let facts: Vec<Option<Fact>> = self.operands.iter().map(|x| x.as_ref().map(&mut describe)).collect();
        let node = &self.model[self.model.all_nodes()[0]];
        let opset = if node.op().domain().is_empty() { self.model.opset() } else { 1 };
        let (inputs, symbols) = (facts.iter().map(Option::as_ref), Symbols::default());
        act(&Call::new(node.op(), opset, inputs, node.outputs().len(), &symbols).expect("the table has the operator"))
    }
}

/// A tensor in the notation of `calls.txt`. Too few values are repeated.
pub fn operand(text: &str, rng: &mut impl Rng) -> Option<Tensor> {
    let (name, rest) = text.split_once('[')?;
    let (sizes, values) = rest.split_once(']')?;
    let dtype = DType::from_name(name)?;
    let sizes = sizes.split(',').filter(|size| !size.is_empty());
    let shape: Vec<usize> = sizes.map(|size| size.parse::<u8>().ok().map(usize::from)).collect::<Option<_>>()?;
    let values = values.strip_prefix('=').unwrap_or(match dtype.integer_range() {
        Some((0, _)) => "0..9",
        Some(_) => "-9..9",
        None if dtype == DType::Bool => "0..1",
        None => "-2..2",
    });
    let count = shape.iter().product();
    let values: Vec<f64> = match values.split_once("..") {
        Some((low, high)) => {
            let (low, high): (f64, f64) = (low.parse().ok()?, high.parse().ok()?);
            let drawn = (0..count).map(|_| low + (high - low) * rng.random::<f64>());
            drawn.map(|value| if dtype.is_float() { value } else { value.round() }).collect()
        }
        None => values.split(',').cycle().take(count).map(|value| value.parse().ok()).collect::<Option<_>>()?,
    };
    Tensor::from_f64s(dtype, &shape, &values).ok()
}
