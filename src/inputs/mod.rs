//! Generating inputs that a real model accepts.
//!
//! [`roles`] reads from the graph what each input is used for, [`sizes`] picks the open dimensions, and [`values`]
//! draws the elements. No analysis finds every constraint, so there are several attempts, to be tried in turn.
//! Those give two small trials; [`recipes`] has the further ones, at [`typical`] sizes.
//! [`files`] reads the inputs that a user gives instead, and [`pinning`] fixes sizes that are known from elsewhere.

mod declared;
mod files;
mod pinning;
mod recipes;
mod roles;
mod samples;
mod sizes;
mod steering;
#[cfg(test)]
mod tests;
mod typical;
mod values;

use std::ops::RangeInclusive;

use bytes::Bytes;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use self::declared::{axes, tensor_type};
pub(crate) use self::files::{has_a_file_for_each_input, input_sets, read_inputs, read_some_inputs};
pub(crate) use self::pinning::{batch_of, fixed_axes, pin_dims, prefer_shapes, prefer_usual_shapes, set_batch};
pub(crate) use self::recipes::{Magnitude, Recipe};
use self::roles::{Role, landmarks, role_of};
pub use self::samples::Samples;
use self::sizes::{Axis, SCHEMES, Scheme};
use self::values::{Draw, Setting};
use crate::dim::{Dim, Symbol};
use crate::error::{Context, Error, Result, unsupported};
use crate::infer::Facts;
use crate::ir::{Model, ValueId, check_rank};
use crate::runtimes::Tensors;
use crate::tensor::{DType, Tensor};

/// The most that the inputs of one trial may take together.
const MAX_GENERATED_BYTES: usize = 1 << 30;

/// The sizes of open dimensions, by name.
pub type Sizes = IndexMap<String, usize>;

/// What a caller decides about generated inputs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InputOptions {
    /// The same seed gives the same inputs on every machine.
    pub seed: u64,
    /// Sizes of named dimensions, for every trial.
    pub dims: Sizes,
    /// Whole shapes, by input.
    pub shapes: IndexMap<String, Vec<usize>>,
    /// The least and greatest value, by input.
    pub ranges: IndexMap<String, RangeInclusive<f64>>,
    /// All the elements of an input, or one to fill it with.
    pub values: IndexMap<String, Vec<f64>>,
}

#[derive(Clone)]
struct Input {
    name: String,
    dtype: DType,
    axes: Vec<Axis>,
    /// What inference calls each axis.
    symbols: Vec<Option<Symbol>>,
    role: Role,
    /// The constants that it is compared with.
    landmarks: Vec<f64>,
    /// Whether its values decide how much the model computes.
    steers_sizes: bool,
}

impl Input {
    fn shape(&self, sizes: &Sizes) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.size(sizes)).collect()
    }
}

/// One choice of sizes and values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Attempt {
    scheme: Scheme,
    cautious: bool,
}

/// Makes inputs for one model.
pub(crate) struct Generator<'a> {
    inputs: Vec<Input>,
    /// The same, with only those axes sharing a name that must be equal.
    untied: Vec<Input>,
    /// The inputs that have a default which a caller may override.
    defaults: Vec<(String, Tensor)>,
    /// The known shapes of the inputs and of what is computed from them, and how many values have each.
    shapes_inside: FxHashMap<Vec<Dim>, u64>,
    /// Whether the weights are so few that a run costs next to nothing.
    is_light: bool,
    options: &'a InputOptions,
}

impl<'a> Generator<'a> {
    pub(crate) fn new(model: &Model, facts: &Facts, options: &'a InputOptions) -> Result<Generator<'a>> {
        let steering = steering::steering_values(model);
        let (mut inputs, mut defaults) = (Vec::new(), Vec::new());
        for port in model[model.main()].inputs() {
            let (value, name) = (port.value(), &model[port.value()].name);
            if let Some(default) = model[value].initializer().filter(|_| !options.values.contains_key(name)) {
                // Before IR version 4, such an input is only a weight.
                let is_number = |tensor: &&Tensor| tensor.dtype().size().is_some() && model.header.ir_version >= 4;
                let default = default.dense().filter(is_number).filter(|tensor| tensor.len() <= 1 << 20);
                defaults.extend(default.map(|tensor| (name.clone(), tensor.clone())));
                continue;
            }
            let declared =
                tensor_type(port).ok_or_else(|| unsupported!("input `{name}` is not declared as a tensor"))?;
            inputs.push(Input {
                name: name.clone(),
                dtype: declared.dtype,
                axes: axes(declared, options.shapes.get(name)),
                symbols: facts.get(value).shape.iter().flatten().map(|dim| dim.as_symbol().cloned()).collect(),
                role: role_of(model, facts, value),
                landmarks: landmarks(model, facts, value),
                steers_sizes: steering.contains(&value),
            });
        }
        let open = sizes::open_axes(&inputs);
        require_known("dimension", options.dims.keys(), open.keys().copied().collect())?;
        let named = options.shapes.keys().chain(options.ranges.keys()).chain(options.values.keys());
        require_known("input", named, inputs.iter().map(|input| &input.name).collect())?;

        let mut shapes_inside = FxHashMap::default();
        let computed = model.values(model.main()).filter(|&value| model[value].initializer().is_none());
        for shape in computed.filter_map(|value| facts.get(value).shape.as_ref()) {
            *shapes_inside.entry(shape.to_vec()).or_default() += 1;
        }
        let (untied, is_light) = (typical::untie(&inputs, &options.dims), model.weight_bytes() <= 1 << 20);
        Ok(Generator { inputs, untied, defaults, shapes_inside, is_light, options })
    }

    /// Whether a run costs next to nothing.
    pub(crate) fn is_light(&self) -> bool {
        self.is_light
    }

    /// The attempts in the order to try them, the most searching first.
    pub(crate) fn attempts(&self) -> impl Iterator<Item = Attempt> + use<> {
        let is_open = sizes::open_axes(&self.inputs).keys().any(|name| !self.options.dims.contains_key(*name));
        let schemes = &SCHEMES[..if is_open { SCHEMES.len() } else { 1 }];
        self.moods().flat_map(move |cautious| schemes.iter().map(move |&scheme| Attempt { scheme, cautious }))
    }

    /// Whether to be cautious: first not, and then so if there are integers to be cautious with.
    fn moods(&self) -> impl Iterator<Item = bool> + use<> {
        std::iter::once(false).chain(self.inputs.iter().any(|input| input.dtype.is_integer()).then_some(true))
    }

    /// The inputs of one trial, and their open sizes. Trial 1 is the large one; all others are small.
    pub(crate) fn generate(&self, attempt: Attempt, trial: usize) -> Result<(Sizes, Tensors)> {
        let sizes = sizes::choose(&self.inputs, &self.options.dims, attempt.scheme, usize::from(trial == 1));
        let setting = Setting::of(&self.inputs, &sizes, attempt.cautious);
        let tensors = self.fill(&self.inputs, &sizes, trial, |input, draw| draw.for_role(&input.role, &setting))?;
        Ok((sizes, tensors))
    }

    /// Draws each input as the caller has said, or else with `otherwise`.
    fn fill(
        &self,
        inputs: &[Input],
        sizes: &Sizes,
        trial: usize,
        mut otherwise: impl FnMut(&Input, &Draw<'_>) -> Result<Tensor>,
    ) -> Result<Tensors> {
        check_size(inputs, sizes)?;
        let mut tensors = Tensors::new();
        for input @ Input { name, dtype, .. } in inputs {
            let draw = Draw { name, dtype: *dtype, shape: &input.shape(sizes), seed: self.options.seed, trial };
            let tensor = match (self.options.values.get(name), self.options.ranges.get(name)) {
                (Some(values), _) => draw.given(values),
                (None, Some(range)) => draw.uniform(range.clone()),
                (None, None) => otherwise(input, &draw),
            };
            tensors.insert(name.clone(), tensor.context(|| format!("input `{name}`"))?);
        }
        Ok(tensors)
    }
}

fn check_size(inputs: &[Input], sizes: &Sizes) -> Result<()> {
    let mut total = 0usize;
    for input in inputs {
        let (shape, place) = (input.shape(sizes), || format!("input `{}`", input.name));
        check_rank(shape.len()).context(place)?;
        let width = if input.dtype == DType::String { size_of::<Bytes>() } else { input.dtype.size().unwrap_or(1) };
        total = total.saturating_add(shape.iter().fold(width, |bytes, &size| bytes.saturating_mul(size)));
        if total > MAX_GENERATED_BYTES {
            let why = format!("shape {shape:?} is too large to generate: the limit is 1 GiB for all inputs together");
            return Err(Error::Limit(why).at(place()));
        }
    }
    Ok(())
}

/// Generates one small set of inputs, without asking an engine whether the model accepts them.
pub fn generate_inputs(model: &Model, options: &InputOptions) -> Result<Tensors> {
    generate_trial_inputs(model, options, 0)
}

/// As [`generate_inputs`], at the small sizes for trial 0 and at the large ones for trial 1.
pub fn generate_trial_inputs(model: &Model, options: &InputOptions, trial: usize) -> Result<Tensors> {
    let first = Attempt { scheme: SCHEMES[0], cautious: false };
    Ok(Generator::new(model, &Facts::of(model), options)?.generate(first, trial)?.1)
}

/// Replaces the content of some weights with seeded values that suit their use, or lie in the given range.
pub(crate) fn seed_weights(
    model: &mut Model,
    weights: &[(ValueId, Tensor)],
    ranges: &IndexMap<String, RangeInclusive<f64>>,
) -> Result<()> {
    let facts = Facts::of(model);
    let setting = Setting { sizes: &Sizes::new(), row_length: 1, is_weight: true, cautious: false, pads_widely: false };
    for (value, blank) in weights {
        let name = &model[*value].name;
        let draw = Draw { name, dtype: blank.dtype(), shape: blank.shape(), seed: 0, trial: 0 };
        let tensor = match ranges.get(name) {
            Some(range) => draw.uniform(range.clone()),
            None => draw.for_role(&role_of(model, &facts, *value), &setting),
        };
        let tensor = tensor.context(|| format!("weight `{name}`"))?;
        model.set_initializer(*value, tensor);
    }
    Ok(())
}

fn require_known<'a>(kind: &str, mut named: impl Iterator<Item = &'a String>, known: Vec<&String>) -> Result<()> {
    let Some(stray) = named.find(|name| !known.contains(name)) else { return Ok(()) };
    let known = if known.is_empty() {
        "none".into()
    } else {
        known.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(", ")
    };
    Err(Error::Usage(format!("the model has no {kind} `{stray}` to generate; it has: {known}")))
}
