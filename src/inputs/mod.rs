//! Generating inputs that a real model accepts.
//!
//! [`roles`] reads from the graph what each input is used for, [`sizes`] picks the open dimensions, and [`values`]
//! draws the elements. No analysis finds every constraint, so there are several attempts, to be tried in turn.
//! Those give two small trials; [`recipes`] has the further ones, at [`typical`] sizes.
//! [`files`] reads the inputs that a user gives instead.

mod files;
mod recipes;
mod roles;
mod samples;
mod sizes;
mod steering;
mod typical;
mod values;

use std::ops::RangeInclusive;

use bytes::Bytes;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

pub(crate) use self::files::{has_a_file_for_each_input, input_sets, read_inputs};
pub(crate) use self::recipes::{Magnitude, Recipe};
use self::roles::{Role, landmarks, role_of};
pub use self::samples::Samples;
use self::sizes::{Axis, SCHEMES, Scheme};
use self::values::{Draw, Setting};
use crate::dim::{Dim, Symbol};
use crate::error::{Context, Error, Result, unsupported};
use crate::infer::Facts;
use crate::ir::{DimSize, Model, Port, TensorType, TypeKind, ValueId, check_rank};
use crate::runtimes::ProviderOptions;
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

/// An optional input is fed a value.
fn tensor_type(port: &Port) -> Option<&TensorType> {
    match &port.info.ty.as_ref()?.kind {
        TypeKind::Optional(Some(inner)) => match &inner.kind {
            TypeKind::Tensor(tensor) => Some(tensor),
            _ => None,
        },
        _ => port.info.tensor(),
    }
}

fn axes(declared: &TensorType, given: Option<&Vec<usize>>) -> Vec<Axis> {
    let unnamed = |position: usize| Axis::Open(format!("axis{position}"));
    let axis = |position, size: &DimSize| match size {
        DimSize::Value(size) => usize::try_from(*size).map_or_else(|_| unnamed(position), Axis::Fixed),
        DimSize::Param(name) if !matches!(name.as_str(), "" | "?") => Axis::Open(name.clone()),
        _ => unnamed(position),
    };
    match (given, &declared.shape) {
        (Some(shape), _) => shape.iter().copied().map(Axis::Fixed).collect(),
        (None, Some(dims)) => dims.iter().enumerate().map(|(position, dim)| axis(position, &dim.size)).collect(),
        (None, None) => vec![unnamed(0), unnamed(1)],
    }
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

/// Asks for this size on the first axis of the first input, and so on every axis of the same name.
pub(crate) fn set_batch(options: &mut InputOptions, model: &Model, batch: usize) -> Result<()> {
    let first = model.required_inputs().next().and_then(tensor_type).map(|declared| axes(declared, None));
    match first.as_deref() {
        Some([Axis::Open(name), ..]) => drop(options.dims.insert(name.clone(), batch)),
        Some([Axis::Fixed(size), ..]) if *size == batch => {}
        Some([Axis::Fixed(size), ..]) => {
            return Err(Error::Usage(format!("its batch is fixed at {size}, not {batch}")));
        }
        _ => return Err(Error::Usage("its first input has no batch axis".into())),
    }
    Ok(())
}

/// Takes the sizes that are not chosen yet from these shapes of inputs.
pub(crate) fn prefer_shapes(options: &mut InputOptions, model: &Model, shapes: &IndexMap<String, Vec<usize>>) {
    let (mut chosen, mut wanted) = (options.dims.clone(), Vec::new());
    for port in model.required_inputs() {
        let (name, Some(declared)) = (&model[port.value()].name, tensor_type(port)) else { continue };
        let sizes = |shape: &Vec<usize>| axes(declared, None).into_iter().zip(shape.clone()).collect::<Vec<_>>();
        match (options.shapes.get(name), shapes.get(name)) {
            (Some(given), _) => chosen.extend(sizes(given).into_iter().filter_map(|(axis, size)| match axis {
                Axis::Open(label) => Some((label, size)),
                Axis::Fixed(_) => None,
            })),
            (None, preferred) => wanted.extend(preferred.map(|shape| (name, sizes(shape)))),
        }
    }
    for (name, sizes) in wanted {
        let (mut dims, mut clashes) = (IndexMap::new(), false);
        let size_of = |(axis, size)| match axis {
            Axis::Open(label) => chosen.get(&label).copied().unwrap_or_else(|| {
                let earlier = options.dims.get(&label).copied();
                clashes |= *dims.entry(label).or_insert(earlier.unwrap_or(size)) != size;
                size
            }),
            Axis::Fixed(size) => size,
        };
        let shape = sizes.into_iter().map(size_of).collect();
        // Axes that share a placeholder, or have no name, may differ. Only a whole shape can say so.
        if clashes {
            options.shapes.insert(name.clone(), shape);
        } else {
            options.dims.extend(dims);
        }
    }
}

/// Takes the sizes that are not chosen yet from the usual shapes of a provider's profile.
pub(crate) fn prefer_usual_shapes(options: &mut InputOptions, model: &Model, provider: &ProviderOptions) -> Result<()> {
    let [_, usual, _] = provider.profile.resolve(model)?.corners();
    prefer_shapes(options, model, &usual);
    Ok(())
}

/// The size of the first axis of the first input.
pub(crate) fn batch_of(inputs: &Tensors) -> usize {
    inputs.first().and_then(|(_, tensor)| tensor.shape().first().copied()).unwrap_or(1)
}

/// Pins the dimensions that `model` leaves open but `other` fixes, so that both accept the same inputs.
pub(crate) fn pin_dims(options: &mut InputOptions, model: &Model, other: &Model) {
    for (input, axis, size) in fixed_axes(model, other) {
        if !options.shapes.contains_key(input) {
            options.dims.entry(axis).or_insert(size);
        }
    }
}

/// The axes that `model` leaves open but `other` fixes: their input, their name, and their size there.
pub(crate) fn fixed_axes<'a>(model: &'a Model, other: &Model) -> Vec<(&'a String, String, usize)> {
    let twins: FxHashMap<_, _> = other.required_inputs().map(|port| (&other[port.value()].name, port)).collect();
    let mut fixed = Vec::new();
    for port in model.required_inputs() {
        let input = &model[port.value()].name;
        let Some((ours, theirs)) = tensor_type(port).zip(twins.get(input).and_then(|twin| tensor_type(twin))) else {
            continue;
        };
        for pair in axes(ours, None).into_iter().zip(axes(theirs, None)) {
            if let (Axis::Open(name), Axis::Fixed(size)) = pair {
                fixed.push((input, name, size));
            }
        }
    }
    fixed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn generate(graph: &str, trial: usize) -> (Sizes, Tensors) {
        let model = crate::text::parse(&format!("<ir_version: 8, opset_import: [\"\" : 17]> {graph}")).unwrap();
        let options = InputOptions::default();
        let generator = Generator::new(&model, &Facts::of(&model), &options).unwrap();
        generator.generate(generator.attempts().next().unwrap(), trial).unwrap()
    }

    #[test]
    fn indices_cover_their_table_and_stay_inside_it() {
        let graph = "g (int32[200] i) => (float[200] y) <float[5] table = {1,2,3,4,5}, int64 two = {2}> {
            wide = Cast <to = 7> (i)  shifted = Add(wide, two)  y = Gather(table, shifted) }";
        let indices = generate(graph, 0).1["i"].to_i64s().unwrap();
        assert_eq!((indices.iter().min(), indices.iter().max()), (Some(&0), Some(&2)));
    }

    #[test]
    fn a_mask_is_known_by_its_use_and_pads_later_rows() {
        let graph = "g (int64[N,5] m) => (float[N,5] y) <float one = {1}> { f = Cast <to = 1> (m)  y = Sub(one, f) }";
        assert_eq!(generate(graph, 1).1["m"].to_i64s().unwrap(), [1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 1, 0, 0, 0, 0]);
    }

    #[test]
    fn a_decoders_mask_spans_the_cache_and_the_tokens() {
        let graph = "g (int64[B,new] ids, int64[B,total] mask, float[B,2,past,4] key) => (int64[B,new] y) {
            y = Identity(ids) }";
        let (small, large) = (generate(graph, 0).0, generate(graph, 1).0);
        assert_eq!(large["total"], large["past"] + large["new"]);
        assert!(small.iter().all(|(name, size)| large[name] != *size));
    }

    #[test]
    fn lengths_fit_their_rows() {
        let graph = "g (float[B,T] x, int64[B] n) => (float[B,T] y) {
            y = ReverseSequence <batch_axis = 0, time_axis = 1> (x, n) }";
        assert_eq!(generate(graph, 1).1["n"].to_i64s().unwrap(), [12, 10, 8]);
    }

    #[test]
    fn a_condition_takes_both_values() {
        let graph = "g (bool c) => (bool y) { y = Not(c) }";
        assert_ne!(generate(graph, 0).1["c"], generate(graph, 1).1["c"]);
    }
}
