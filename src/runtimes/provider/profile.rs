//! The least, usual and greatest shapes of a model's inputs.

use indexmap::IndexMap;

use super::{Settings, Tensors};
use crate::error::{Context, Error, Result};
use crate::ir::{DeclaredDim, DimSize, Model, Port, TiedAxes};

/// The least, the usual and the greatest of something.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bounds<T> {
    /// The least that will come.
    pub min: T,
    /// What to be fastest at.
    pub opt: T,
    /// The most that will come.
    pub max: T,
}

/// The shapes to prepare for. Unless it is empty, it must cover every dynamic axis of every input.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ShapeProfile {
    /// The batch sizes, for all inputs that are not in `shapes`.
    pub batch: Option<Bounds<usize>>,
    /// Whole shapes, by input.
    pub shapes: IndexMap<String, Bounds<Vec<usize>>>,
}

/// A profile that fits a model: the bounds of each axis of each input that has an open one.
#[derive(Clone, Debug, Default)]
pub(crate) struct InputBounds(IndexMap<String, Vec<Bounds<usize>>>);

/// Picks one of the three bounds.
type Corner = fn(&Bounds<usize>) -> usize;

const CORNERS: [(&str, Corner); 3] = [
    ("trt_profile_min_shapes", |bounds| bounds.min),
    ("trt_profile_opt_shapes", |bounds| bounds.opt),
    ("trt_profile_max_shapes", |bounds| bounds.max),
];

macro_rules! usage {
    ($($message:tt)+) => { Err(Error::Usage(format!($($message)+))) };
}

impl ShapeProfile {
    /// Holds the profile against the model's inputs.
    pub(crate) fn resolve(&self, model: &Model) -> Result<InputBounds> {
        let mut resolved = InputBounds::default();
        if self.batch.is_none() && self.shapes.is_empty() {
            return Ok(resolved);
        }
        let inputs: IndexMap<&String, &Port> =
            model.required_inputs().map(|port| (&model[port.value()].name, port)).collect();
        if let Some(unknown) = self.shapes.keys().find(|name| !inputs.contains_key(name)) {
            return usage!("the profile names `{unknown}`, which is not an input that the model needs");
        }
        // The bounds of each named dimension.
        let (mut named, ties) = (IndexMap::new(), TiedAxes::of(model));
        if let Some(batch) = &self.batch {
            let axis = inputs.values().next().copied().and_then(declared).and_then(|axes| axes.get(batch_axis(axes)));
            match axis.map(|axis| (ties.name(&axis.size), fixed_size(axis))) {
                None => return usage!("the model's first input has no batch axis"),
                Some((_, Some(size))) if *batch != exactly(size) => {
                    let advice = "`optimize --dynamic-batch` makes it dynamic";
                    return usage!("the model's batch is fixed at {size}, but the profile has {batch}; {advice}");
                }
                Some((Some(name), _)) => drop(named.insert(name, batch.clone())),
                Some(_) => {}
            }
        }
        // Whole shapes go first, since they may bound a dimension that another input shares.
        let (given, others): (Vec<_>, Vec<_>) = inputs.iter().partition(|(name, _)| self.shapes.contains_key(**name));
        for (&name, &port) in given.into_iter().chain(others) {
            let axes = self.axes_of(name, port, &ties, &mut named).context(|| format!("the profile of `{name}`"))?;
            if declared(port).is_none_or(|axes| axes.iter().any(|axis| fixed_size(axis).is_none())) {
                resolved.0.insert(name.clone(), axes);
            }
        }
        Ok(resolved)
    }

    fn axes_of<'a>(
        &self,
        name: &str,
        port: &'a Port,
        ties: &TiedAxes,
        named: &mut IndexMap<&'a str, Bounds<usize>>,
    ) -> Result<Vec<Bounds<usize>>> {
        let axes = match (self.shapes.get(name), declared(port)) {
            (Some(Bounds { min, opt, max }), declared) => {
                let rank = declared.map_or(min.len(), <[_]>::len);
                if [min, opt, max].iter().any(|shape| shape.len() != rank) {
                    return usage!("each of its three shapes needs {rank} axes");
                }
                (0..rank).map(|axis| Bounds { min: min[axis], opt: opt[axis], max: max[axis] }).collect()
            }
            (None, Some(declared)) => self.implied_axes(declared, ties, named)?,
            (None, None) => return usage!("its rank is not declared; give its shapes with --shape-profile"),
        };
        if let Some(axis) = axes.iter().position(|bounds| bounds.min > bounds.opt || bounds.opt > bounds.max) {
            return usage!("axis {axis} has {}, which is not min:opt:max in rising order", axes[axis]);
        }
        for (axis, (bounds, dim)) in axes.iter().zip(declared(port).unwrap_or_default()).enumerate() {
            if let Some(size) = fixed_size(dim).filter(|&size| *bounds != exactly(size)) {
                return usage!("axis {axis} has {bounds}, but the model fixes it at {size}");
            }
            if let Some(dim) = ties.name(&dim.size) {
                let elsewhere = named.entry(dim).or_insert_with(|| bounds.clone());
                if elsewhere != bounds {
                    return usage!("the dimension `{dim}` has {bounds} here, but {elsewhere} elsewhere");
                }
            }
        }
        Ok(axes)
    }

    fn implied_axes(
        &self,
        declared: &[DeclaredDim],
        ties: &TiedAxes,
        named: &IndexMap<&str, Bounds<usize>>,
    ) -> Result<Vec<Bounds<usize>>> {
        let bounds = |(axis, dim): (usize, &DeclaredDim)| {
            let shared = ties.name(&dim.size).and_then(|name| named.get(name));
            let batch = self.batch.as_ref().filter(|_| axis == batch_axis(declared));
            match fixed_size(dim).map(exactly).or(shared.or(batch).cloned()) {
                Some(bounds) => Ok(bounds),
                None => usage!("axis {axis} is open and has no bounds; give them with --shape-profile"),
            }
        };
        declared.iter().enumerate().map(bounds).collect()
    }
}

impl InputBounds {
    /// Fails if an input's shape is outside the profile.
    pub(crate) fn admit(&self, inputs: &Tensors) -> Result<()> {
        for (name, axes) in &self.0 {
            let Some(shape) = inputs.get(name).map(|tensor| tensor.shape()) else { continue };
            let is_within = |(size, bounds): (&usize, &Bounds<usize>)| (bounds.min..=bounds.max).contains(size);
            if shape.len() != axes.len() || !shape.iter().zip(axes).all(is_within) {
                let [min, _, max] = CORNERS.map(|(_, corner)| spell(axes.iter().map(corner)));
                let shape = spell(shape.iter().copied());
                return usage!("the input `{name}` is {shape}, outside the profile's {min} to {max}");
            }
        }
        Ok(())
    }

    /// The shapes by input: the least, the usual and the greatest.
    pub(crate) fn corners(&self) -> [IndexMap<String, Vec<usize>>; 3] {
        let shapes = |corner| self.0.iter().map(move |(name, axes)| (name.clone(), axes.iter().map(corner).collect()));
        CORNERS.map(|(_, corner)| shapes(corner).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn settings(&self) -> Result<Settings> {
        if let Some(name) = self.0.keys().find(|name| name.contains(',')) {
            return usage!("ONNX Runtime cannot take a profile for `{name}`, since the name has a comma");
        }
        let list = |corner: Corner| {
            let entries = self.0.iter().map(|(name, axes)| format!("{name}:{}", spell(axes.iter().map(corner))));
            entries.collect::<Vec<_>>().join(",")
        };
        Ok(CORNERS.into_iter().filter(|_| !self.is_empty()).map(|(key, corner)| (key, list(corner))).collect())
    }
}

impl std::fmt::Display for Bounds<usize> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}:{}", self.min, self.opt, self.max)
    }
}

fn spell(shape: impl Iterator<Item = usize>) -> String {
    shape.map(|size| size.to_string()).collect::<Vec<_>>().join("x")
}

fn exactly(size: usize) -> Bounds<usize> {
    Bounds { min: size, opt: size, max: size }
}

fn declared(port: &Port) -> Option<&[DeclaredDim]> {
    port.info.tensor()?.shape.as_deref()
}

fn fixed_size(axis: &DeclaredDim) -> Option<usize> {
    if let DimSize::Value(size) = axis.size { size.try_into().ok() } else { None }
}

/// The axis that is denoted as the batch, or else the first.
fn batch_axis(axes: &[DeclaredDim]) -> usize {
    axes.iter().position(|axis| axis.denotation.as_deref() == Some("DATA_BATCH")).unwrap_or(0)
}
