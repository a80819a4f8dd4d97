//! The 8-bit grid of each activation in static quantization.

use rustc_hash::{FxHashMap, FxHashSet};

use super::extent::{Extent, union};
use super::histogram::Histogram;
use super::options::Recipe;
use super::rounding::{LEAST_SCALE, positive_median};
use super::{Calibration, RangeMethod};
use crate::infer::Facts;
use crate::ir::{Model, NodeId, Use, ValueId};
use crate::ops::{Clip, Trait};

const UNBOUNDED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

/// Below this, `x * Sigmoid(x)` is within 0.034 of zero, which is about a step of any grid that reaches so far.
const SWISH_FLAT_BELOW: f32 = -5.0;

/// Magnitudes below this have no scale.
pub(super) const LEAST_RANGE: f32 = 255.0 * LEAST_SCALE;

/// A real number is `(integer - zero) * scale`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Grid {
    pub scale: f32,
    /// The zero point of uint8, or `None` for symmetric int8.
    pub zero: Option<u8>,
}

impl Grid {
    /// The finest grid that holds a range, which includes zero.
    pub fn over([low, high]: [f32; 2], is_symmetric: bool) -> Grid {
        if is_symmetric {
            // -128 goes unused, so that both signs reach equally far.
            return Grid { scale: (high.max(-low) / 127.0).max(LEAST_SCALE), zero: None };
        }
        let scale = (high / 255.0 - low / 255.0).max(LEAST_SCALE);
        Grid { scale, zero: Some((-low / scale).round() as u8) }
    }

    /// The grid of some values in memory.
    pub fn of_values(values: &[f32], recipe: &Recipe) -> Grid {
        let mut histogram = Histogram::default();
        histogram.add(values);
        let range = clipped(Extent::of(values, &[]).whole(), &histogram, recipe.method, recipe);
        Grid::over(range, recipe.is_for_tensorrt())
    }

    /// The least and greatest real number.
    pub fn range(self) -> [f32; 2] {
        let steps = self.zero.map_or([-128.0, 127.0], |zero| [-f32::from(zero), 255.0 - f32::from(zero)]);
        steps.map(|steps| steps * self.scale)
    }
}

/// What calibration tells of one tensor.
#[derive(Clone, Debug)]
pub(super) struct Reach {
    /// The range to represent.
    pub range: [f32; 2],
    /// The part of that range that each channel takes; empty if that is unknown.
    pub channels: Vec<[f32; 2]>,
}

/// The reach of each float32 tensor of the main graph, or why it has none.
#[derive(Clone, Debug, Default)]
pub(super) struct Ranges {
    reaches: FxHashMap<ValueId, Result<Reach, String>>,
    is_symmetric: bool,
}

impl Ranges {
    pub fn of(model: &Model, facts: &Facts, calibration: &Calibration, recipe: &Recipe) -> Ranges {
        let inner = before_layers(model, facts);
        let reach = |value: ValueId| {
            let name = &model[value].name;
            let (histogram, extent) =
                calibration.of(name).ok_or_else(|| format!("calibration has not seen `{name}`"))?;
            if extent.is_some_and(|extent| !extent.is_finite) {
                return Err(format!("`{name}` holds infinities or NaN"));
            }
            let yielded = model[value].producer().map_or(UNBOUNDED, |node| yields(model, facts, node));
            let whole = within(extent.map_or(UNBOUNDED, Extent::whole), yielded);
            let heeded =
                Some(within(whole, heeded(model, facts, value))).filter(|[low, high]| high - low >= LEAST_RANGE);
            // After the last layer, the rare peaks are often what the user is looking for.
            let keeps_peaks = recipe.method == RangeMethod::Mse && !inner.contains(&value);
            let method = if keeps_peaks { RangeMethod::MinMax } else { recipe.method };
            let range = clipped(heeded.unwrap_or(whole), histogram, method, recipe);
            if range[1] - range[0] < LEAST_RANGE {
                return Err(format!("calibration saw nothing but zeros in `{name}`, or values as small"));
            }
            let channels = extent.iter().flat_map(|extent| &extent.channels).map(|&channel| within(channel, range));
            Ok(Reach { range, channels: channels.collect() })
        };
        let computed = model.values(model.main()).filter(|&value| model[value].constant().is_none());
        Ranges {
            reaches: computed.map(|value| (value, reach(value))).collect(),
            is_symmetric: recipe.is_for_tensorrt(),
        }
    }

    pub fn reach_mut(&mut self, value: ValueId) -> Option<&mut Reach> {
        self.reaches.get_mut(&value)?.as_mut().ok()
    }

    pub fn grid(&self, value: ValueId) -> Result<Grid, String> {
        let reach = self.reaches.get(&value).ok_or("calibration does not see its operands")?;
        Ok(Grid::over(reach.as_ref().map_err(String::clone)?.range, self.is_symmetric))
    }

    /// Whether a few channels are so large that most of the others would take only a step or two.
    pub fn is_lopsided(&self, value: ValueId) -> bool {
        let Some(Ok(Reach { range, channels })) = self.reaches.get(&value) else { return false };
        let typical = positive_median(channels.iter().map(|[low, high]| high - low));
        typical.is_some_and(|typical| typical < (range[1] - range[0]) / 128.0)
    }
}

/// The values of the main graph that some convolution or product depends on.
fn before_layers(model: &Model, facts: &Facts) -> FxHashSet<ValueId> {
    let mut found = FxHashSet::default();
    for node in Vec::from_iter(model.nodes(model.main())).into_iter().rev() {
        let is_layer = facts.call(model, node).is_some_and(|call| call.op.has(Trait::Bilinear));
        if is_layer || model[node].outputs().iter().flatten().any(|output| found.contains(output)) {
            found.extend(model.dependencies(node));
        }
    }
    found
}

/// The part of a range that a method keeps.
fn clipped(range: [f32; 2], histogram: &Histogram, method: RangeMethod, recipe: &Recipe) -> [f32; 2] {
    let opposite = if recipe.is_for_tensorrt() { f32::INFINITY } else { range[1].min(-range[0]) };
    let largest = histogram.range_opposite(opposite, method).unwrap_or_default();
    within(range, [-largest, largest])
}

fn within(range: [f32; 2], bounds: [f32; 2]) -> [f32; 2] {
    [range[0].max(bounds[0]).min(0.0), range[1].min(bounds[1]).max(0.0)]
}

/// The bounds of a Relu, or of a Clip with constant ones.
pub(super) fn clamp_of(model: &Model, facts: &Facts, node: NodeId) -> Option<[f32; 2]> {
    let call = facts.call(model, node)?;
    match call.op.name {
        "Relu" => Some([0.0, f32::INFINITY]),
        "Clip" => {
            let Clip { min, max, .. } = Clip::of(&call).ok()?;
            Some([min.map_or(UNBOUNDED[0], |min| min as f32), max.map_or(UNBOUNDED[1], |max| max as f32)])
        }
        _ => None,
    }
}

/// The slope and offset of the gate in a HardSigmoid or HardSwish, if it rises.
pub(super) fn gate_of(model: &Model, facts: &Facts, node: NodeId) -> Option<(f32, f32)> {
    let call = facts.call(model, node)?;
    match call.op.name {
        "HardSwish" => Some((1.0 / 6.0, 0.5)),
        "HardSigmoid" => call.float("alpha").ok().filter(|&alpha| alpha > 0.0).zip(call.float("beta").ok()),
        _ => None,
    }
}

/// The range that a node's result lies in whatever the samples are. A cache may hold magnitudes alone.
fn yields(model: &Model, facts: &Facts, node: NodeId) -> [f32; 2] {
    let is_gate = ["Sigmoid", "HardSigmoid"].iter().any(|name| model[node].op().is(name));
    clamp_of(model, facts, node).unwrap_or(if is_gate { [0.0, 1.0] } else { UNBOUNDED })
}

/// The range beyond which the results of a value's readers no longer change, or hardly.
fn heeded(model: &Model, facts: &Facts, value: ValueId) -> [f32; 2] {
    if feeds_only_swish(model, value) {
        return [SWISH_FLAT_BELOW, f32::INFINITY];
    }
    let by_reader = |&reader: &Use| {
        let Use::Node(node, 0) = reader else { return UNBOUNDED };
        match gate_of(model, facts, node) {
            Some((slope, offset)) if model[node].op().is("HardSwish") => [-offset / slope, f32::INFINITY],
            Some((slope, offset)) => [-offset / slope, (1.0 - offset) / slope],
            None => clamp_of(model, facts, node).unwrap_or(UNBOUNDED),
        }
    };
    model[value].uses().iter().map(by_reader).fold([0.0; 2], union)
}

/// Whether `x * Sigmoid(x)` is all that is computed from `x`.
fn feeds_only_swish(model: &Model, x: ValueId) -> bool {
    let &[Use::Node(a, _), Use::Node(b, _)] = model[x].uses() else { return false };
    [(a, b), (b, a)].into_iter().any(|(sigmoid, mul)| {
        let gates = |gate: ValueId| matches!(model[gate].uses(), &[Use::Node(reader, _)] if reader == mul);
        model[sigmoid].op().is("Sigmoid") && model[mul].op().is("Mul") && model[sigmoid].output(0).is_some_and(gates)
    })
}
