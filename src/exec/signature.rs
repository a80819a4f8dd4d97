//! The names and declared types of a model's inputs and outputs, and what callers are told who get them wrong.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::memory::Datum;
use super::sparse;
use crate::error::{Context, Error, Result, ensure, unsupported};
use crate::ir::{DimSize, Model, TensorType, TiedAxes, TypeKind};
use crate::tensor::{DType, Tensor};

#[derive(Debug)]
pub(super) struct Signature {
    pub inputs: IndexMap<String, Input>,
    pub outputs: Vec<String>,
    /// The first position of each name among the outputs.
    output_positions: FxHashMap<String, usize>,
    /// Axes that must be as long as an axis of an earlier input, because they have its name.
    ties: Vec<Tie>,
}

#[derive(Debug)]
struct Tie {
    name: String,
    /// The position of each input, and of the axis in it.
    axes: [(usize, usize); 2],
}

#[derive(Debug)]
pub(super) struct Input {
    pub declared: Option<TensorType>,
    /// The initializer that stands in unless the caller overrides it.
    pub default: Option<Tensor>,
}

impl Input {
    /// The default as a run gets it. Stages are specialized to it, so weights that are also inputs get packed.
    pub fn default_datum(&self) -> Option<Datum> {
        self.default.clone().map(Datum::Known)
    }
}

/// Fails unless `inputs` feeds every required input, and nothing else, with the declared type and shape,
/// and with one size for each name that inputs share. It gives every engine the native one's messages.
pub(crate) fn check_feed(model: &Model, inputs: &IndexMap<String, Tensor>) -> Result<()> {
    let signature = Signature::declared(model)?;
    inputs.iter().try_for_each(|(name, tensor)| signature.accept(name, tensor.dtype(), tensor.shape()).map(drop))?;
    let unfed = signature.inputs.iter().find(|(name, input)| input.default.is_none() && !inputs.contains_key(*name));
    unfed.map_or(Ok(()), |(name, _)| Err(signature.missing(name)))?;
    signature.check_ties(|position| {
        let (name, input) = signature.inputs.get_index(position)?;
        inputs.get(name).or(input.default.as_ref()).map(Tensor::shape)
    })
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
        let outputs: Vec<_> = graph.outputs().iter().map(|port| model[port.value()].name.clone()).collect();
        let output_positions =
            outputs.iter().cloned().enumerate().rev().map(|(position, name)| (name, position)).collect();
        Ok(Signature { inputs, outputs, output_positions, ties: ties(model) })
    }

    /// Fails if the inputs, whose shapes are given by position, have two sizes for one name. The passes trust names.
    pub fn check_ties<'a>(&self, shape_of: impl Fn(usize) -> Option<&'a [usize]>) -> Result<()> {
        for Tie { name, axes } in &self.ties {
            if let [Some(a), Some(b)] = axes.map(|(input, axis)| shape_of(input)?.get(axis))
                && a != b
            {
                let [first, second] = axes.map(|(input, _)| self.name(input));
                return Err(Error::Usage(format!(
                    "size `{name}` is {a} in input `{first}`, so it cannot be {b} in input `{second}`"
                )));
            }
        }
        Ok(())
    }

    /// The position of the named input, if it accepts this type and shape.
    pub fn accept(&self, name: &str, dtype: DType, shape: &[usize]) -> Result<usize> {
        let Some((position, _, input)) = self.inputs.get_full(name) else {
            return Err(Error::Usage(format!("the model has no input `{name}`; it needs {}", self.required())));
        };
        match &input.declared {
            Some(declared) if !admits(declared, dtype, shape) => {
                let sizes: Vec<_> = shape.iter().map(usize::to_string).collect();
                let (expected, given) = (describe(declared), spell(dtype, &sizes));
                Err(Error::Usage(format!("input `{name}` must be {expected}, but is {given}")))
            }
            _ => Ok(position),
        }
    }

    /// The name of the input at a position.
    pub fn name(&self, position: usize) -> &str {
        self.inputs.get_index(position).map_or("", |(name, _)| name)
    }

    /// The position of the named output.
    pub fn output(&self, name: &str) -> Result<usize> {
        self.output_positions.get(name).copied().ok_or_else(|| {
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

fn ties(model: &Model) -> Vec<Tie> {
    let (tied, mut first_places, mut ties) = (TiedAxes::of(model), IndexMap::new(), Vec::new());
    for (input, port) in model[model.main()].inputs().iter().enumerate() {
        let dims = port.info.tensor().and_then(|tensor| tensor.shape.as_deref()).unwrap_or_default();
        for (axis, name) in dims.iter().enumerate().filter_map(|(axis, dim)| Some((axis, tied.name(&dim.size)?))) {
            let first = *first_places.entry(name).or_insert((input, axis));
            if first.0 != input {
                ties.push(Tie { name: name.to_owned(), axes: [first, (input, axis)] });
            }
        }
    }
    ties
}

fn admits(declared: &TensorType, dtype: DType, shape: &[usize]) -> bool {
    let fits = |size: &DimSize, given: usize| !matches!(*size, DimSize::Value(n) if n >= 0 && n as usize != given);
    (declared.dtype == dtype || declared.dtype == DType::Other(0))
        && declared.shape.as_ref().is_none_or(|dims| {
            dims.len() == shape.len() && dims.iter().zip(shape).all(|(dim, &given)| fits(&dim.size, given))
        })
}

fn describe(declared: &TensorType) -> String {
    let Some(dims) = &declared.shape else { return format!("{}[...]", declared.dtype) };
    let size = |size: &DimSize| match size {
        DimSize::Value(size) if *size >= 0 => size.to_string(),
        DimSize::Param(name) => name.clone(),
        _ => "?".to_owned(),
    };
    spell(declared.dtype, &dims.iter().map(|dim| size(&dim.size)).collect::<Vec<_>>())
}

/// A scalar has no brackets, as in ONNX's text syntax.
fn spell(dtype: DType, sizes: &[String]) -> String {
    if sizes.is_empty() { dtype.to_string() } else { format!("{dtype}[{}]", sizes.join(",")) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::exec::{Options, Plan};

    #[test]
    fn a_name_that_inputs_share_has_one_size() {
        let text = r#"<ir_version: 8, opset_import: ["" : 17]>
            g (float[n,open,open] a, float[n,open] b) => (float[] y, float[] z) { y = Neg(a)  z = Neg(b) }"#;
        let model = crate::text::parse(text).unwrap();
        let plan = Plan::new(&model, &Options::default()).unwrap();
        let refusals = |rows: usize| {
            let zeros = |shape: &[usize]| Tensor::new(shape, vec![0f32; shape.iter().product()]).unwrap();
            let inputs = IndexMap::from([("a".to_owned(), zeros(&[2, 3, 4])), ("b".to_owned(), zeros(&[rows, 5]))]);
            [check_feed(&model, &inputs).err(), plan.run(&inputs).err()].map(|error| error.map(|it| it.to_string()))
        };
        assert_eq!(refusals(2), [None, None]);
        let expected = Some("size `n` is 2 in input `a`, so it cannot be 1 in input `b`".to_owned());
        assert_eq!(refusals(1), [expected.clone(), expected]);
    }
}
