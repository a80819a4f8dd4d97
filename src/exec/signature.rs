//! The names and declared types of a model's inputs and outputs, and what callers are told who get them wrong.

use indexmap::IndexMap;

use super::sparse;
use crate::error::{Context, Error, Result, ensure, unsupported};
use crate::ir::{DimSize, Model, TensorType, TypeKind};
use crate::tensor::{DType, Tensor};

#[derive(Debug)]
pub(super) struct Signature {
    pub inputs: IndexMap<String, Input>,
    pub outputs: Vec<String>,
}

#[derive(Debug)]
pub(super) struct Input {
    declared: Option<TensorType>,
    /// The initializer that stands in unless the caller overrides it.
    pub default: Option<Tensor>,
}

/// Fails unless `inputs` feeds every required input, and nothing else, with the declared type and shape.
/// It gives every engine the native one's messages.
pub(crate) fn check_feed(model: &Model, inputs: &IndexMap<String, Tensor>) -> Result<()> {
    let signature = Signature::declared(model)?;
    inputs.iter().try_for_each(|(name, tensor)| signature.accept(name, tensor.dtype(), tensor.shape()).map(drop))?;
    let unfed = signature.inputs.iter().find(|(name, input)| input.default.is_none() && !inputs.contains_key(*name));
    unfed.map_or(Ok(()), |(name, _)| Err(signature.missing(name)))
}

impl Signature {
    pub fn of(model: &Model) -> Result<Signature> {
        for port in model.required_inputs() {
            let kind = port.info.ty.as_ref().map(|ty| &ty.kind);
            if !matches!(kind, None | Some(TypeKind::Tensor(_) | TypeKind::Unknown)) {
                let place = format!("input `{}`", model[port.value()].name);
                return Err(unsupported!("the native engine takes only dense tensors").at(place));
            }
        }
        Signature::declared(model)
    }

    fn declared(model: &Model) -> Result<Signature> {
        let graph = &model[model.main()];
        let mut inputs = IndexMap::new();
        for port in graph.inputs() {
            let value = &model[port.value()];
            let place = || format!("input `{}`", value.name);
            let default = value.initializer().map(sparse::dense).transpose().context(place)?;
            inputs.insert(value.name.clone(), Input { declared: port.info.tensor().cloned(), default });
        }
        ensure!(inputs.len() == graph.inputs().len(), "two inputs of the model have the same name");
        let outputs = graph.outputs().iter().map(|port| model[port.value()].name.clone()).collect();
        Ok(Signature { inputs, outputs })
    }

    /// The position of the named input, if it accepts this type and shape.
    pub fn accept(&self, name: &str, dtype: DType, shape: &[usize]) -> Result<usize> {
        let Some((position, _, input)) = self.inputs.get_full(name) else {
            return Err(Error::Usage(format!("the model has no input `{name}`; it needs {}", self.required())));
        };
        match &input.declared {
            Some(declared) if !admits(declared, dtype, shape) => {
                let sizes: Vec<_> = shape.iter().map(usize::to_string).collect();
                let (expected, sizes) = (describe(declared), sizes.join(","));
                Err(Error::Usage(format!("input `{name}` must be {expected}, but is {dtype}[{sizes}]")))
            }
            _ => Ok(position),
        }
    }

    /// The position of the named output.
    pub fn output(&self, name: &str) -> Result<usize> {
        self.outputs.iter().position(|output| output == name).ok_or_else(|| {
            Error::Usage(format!("the model has no output `{name}`; it has `{}`", self.outputs.join("`, `")))
        })
    }

    /// The error for a required input that was not given.
    pub fn missing(&self, name: &str) -> Error {
        Error::Usage(format!("input `{name}` is missing; the model needs {}", self.required()))
    }

    fn required(&self) -> String {
        let entry = |(name, input): (&String, &Input)| match &input.declared {
            Some(declared) => format!("`{name}` ({})", describe(declared)),
            None => format!("`{name}`"),
        };
        let entries: Vec<_> = self.inputs.iter().filter(|(_, input)| input.default.is_none()).map(entry).collect();
        if entries.is_empty() { "no inputs".to_owned() } else { entries.join(", ") }
    }
}

/// Like ONNX Runtime, this does not hold a caller to equal sizes for equal names; operators that need that check it.
fn admits(declared: &TensorType, dtype: DType, shape: &[usize]) -> bool {
    let fits = |size: &DimSize, given: usize| !matches!(*size, DimSize::Value(n) if n >= 0 && n as usize != given);
    (declared.dtype == dtype || declared.dtype == DType::Other(0))
        && declared.shape.as_ref().is_none_or(|dims| {
            dims.len() == shape.len() && dims.iter().zip(shape).all(|(dim, &given)| fits(&dim.size, given))
        })
}

fn describe(declared: &TensorType) -> String {
    let Some(dims) = &declared.shape else { return declared.dtype.to_string() };
    let size = |size: &DimSize| match size {
        DimSize::Value(size) if *size >= 0 => size.to_string(),
        DimSize::Param(name) => name.clone(),
        _ => "?".to_owned(),
    };
    format!("{}[{}]", declared.dtype, dims.iter().map(|dim| size(&dim.size)).collect::<Vec<_>>().join(","))
}
