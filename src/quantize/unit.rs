//! A weight together with the layers that read it. They take one format, so that the weight is stored once.

use std::sync::Arc;

use indexmap::IndexMap;

use super::layers::{Kind, Layer, Weight};
use super::options::Recipe;
use super::ranges::{Grid, Ranges};
use super::rounding::{Aids, Bound, Codes, Feedback, Lattice, positive_median};
use crate::error::Result;
use crate::ir::Model;
use crate::kernels::Workspace;

/// A bias may fill this much of the int32 accumulator; the products need the rest.
pub(super) const LARGEST_BIAS: f32 = (1 << 29) as f32;

/// A bias that is only a default may be this many times as large in a run.
const DEFAULT_HEADROOM: f32 = 64.0;

/// How a layer computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Format {
    /// In int8, with calibrated scales.
    Static,
    /// In int8, with a scale that each run finds for the whole input, or for each of its rows.
    Dynamic { per_row: bool },
    /// With weights that have a scale for each block.
    Blocks { bits: u32 },
    /// In float32, with weights that the file holds as int8.
    Stored,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Format::Static => "static int8",
            Format::Dynamic { per_row: false } => "dynamic int8",
            Format::Dynamic { per_row: true } => "dynamic int8 by row",
            Format::Blocks { bits: 4 } => "4-bit blocks",
            Format::Blocks { .. } => "8-bit blocks",
            Format::Stored => "int8 storage",
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Unit {
    /// Lookups come last.
    pub layers: Vec<Layer>,
    pub format: Format,
    /// One for each weight of a layer, once they are rounded.
    pub codes: Vec<Arc<Codes>>,
    /// The weight is divided by these along its depth, and a layer's input or a lookup's result is multiplied.
    pub multipliers: Option<Arc<[f32]>>,
    /// The grid of a static layer's input after that multiplication.
    pub smoothed: Option<Grid>,
    /// The expected energy of the error over that of the result, if samples have told. In int8, where the weights
    /// always fare well, it is only that of rounding the input.
    pub error: Option<f32>,
    /// How often one run uses each weight, as far as samples have told.
    pub uses: f32,
}

impl Unit {
    /// Groups layers by weight. An embedding table joins the product that is tied to it.
    pub fn group(layers: Vec<(Layer, Format)>, model: &Model, recipe: &Recipe) -> Result<Vec<Unit>> {
        let mut groups = IndexMap::<_, Vec<Layer>>::new();
        for (layer, format) in layers {
            let alone = layer.weights.is_empty().then_some(layer.node);
            groups.entry((format, layer.weights.clone(), bound(&layer, model), alone)).or_default().push(layer);
        }
        let units = groups.into_iter().map(|((format, ..), layers)| Unit {
            layers,
            format,
            codes: Vec::new(),
            multipliers: None,
            smoothed: None,
            error: None,
            uses: 1.0,
        });
        let (tables, mut units): (Vec<Unit>, Vec<Unit>) = units.partition(|unit| unit.layers[0].kind == Kind::Lookup);
        // ONNX Runtime refuses standard blocks that lie outside their layer's graph.
        for unit in units.iter_mut().filter(|_| !recipe.has_block_operators()) {
            if unit.layers.iter().any(|layer| model[layer.node].graph() != model[unit.layers[0].node].graph()) {
                unit.avoid_blocks(recipe);
            }
        }
        'tables: for table in tables {
            for head in units.iter_mut().filter(|unit| unit.layers[0].kind == Kind::Product) {
                if let [weight] = head.weights()
                    && weight.equals(&table.weights()[0], model)?
                {
                    head.layers.extend(table.layers);
                    // Only ONNX Runtime's operators look rows up in blocks, and only in whole ones.
                    let is_whole = head.weights()[0].depth().is_multiple_of(head.lattice_of_blocks(recipe).group);
                    if !(recipe.has_block_operators() && is_whole) {
                        head.avoid_blocks(recipe);
                    }
                    continue 'tables;
                }
            }
            units.push(table);
        }
        Ok(units)
    }

    fn avoid_blocks(&mut self, recipe: &Recipe) {
        if let Format::Blocks { .. } = self.format {
            self.format = if recipe.runs_dynamic() { Format::Dynamic { per_row: true } } else { Format::Stored };
        }
    }

    pub fn weights(&self) -> &[Weight] {
        &self.layers[0].weights
    }

    /// The number of elements in the weights.
    pub fn size(&self) -> usize {
        self.weights().iter().map(Weight::len).sum()
    }

    pub fn has_table(&self) -> bool {
        self.layers.iter().any(|layer| layer.kind == Kind::Lookup)
    }

    /// The layer that multiplies by the weight, if only one does.
    pub fn sole_layer(&self) -> Option<&Layer> {
        let mut layers = self.layers.iter().filter(|layer| layer.kind != Kind::Lookup);
        layers.next().filter(|layer| !layer.weights.is_empty() && layers.next().is_none())
    }

    pub fn lattice(&self, weight: &Weight, model: &Model, recipe: &Recipe) -> Lattice {
        let bound = match self.format {
            Format::Blocks { .. } => return self.lattice_of_blocks(recipe),
            Format::Static | Format::Dynamic { .. } if !recipe.is_for_tensorrt() => bound(&self.layers[0], model),
            _ => Bound::Free,
        };
        Lattice::per_channel(weight.depth(), bound)
    }

    fn lattice_of_blocks(&self, recipe: &Recipe) -> Lattice {
        let bits = if let Format::Blocks { bits } = self.format { bits } else { recipe.bits };
        let preferred: &[usize] = if bits == 8 || recipe.is_for_tensorrt() { &[64, 32, 16] } else { &[32, 16] };
        let whole = preferred.iter().find(|&&group| self.weights()[0].depth().is_multiple_of(group));
        let group = recipe.group_size.or(whole.copied()).unwrap_or(32);
        Lattice { bits, group, has_zeros: bits == 4 && !recipe.is_for_tensorrt(), bound: Bound::Free }
    }

    /// For each channel of a static layer, the least scale at which the biases fit their accumulator. That holds for
    /// a bias that we leave in float32 too, since ONNX Runtime rounds it by itself.
    fn least_scales(&self, model: &Model, ranges: &Ranges) -> Result<Vec<f32>> {
        let mut least = vec![0.0_f32; self.weights()[0].channels()];
        for layer in self.layers.iter().filter(|_| self.format == Format::Static) {
            let input = self.smoothed.or_else(|| ranges.grid(model[layer.node].input(0)?).ok());
            let own = model[layer.node].input(2).map(|bias| &model[bias]);
            let Some((bias, input)) = own.and_then(|bias| bias.initializer()?.dense()).zip(input) else { continue };
            let headroom = if own.is_some_and(|bias| bias.constant().is_none()) { DEFAULT_HEADROOM } else { 1.0 };
            // The last axis of a bias runs over the channels, or is broadcast along them.
            let (values, width) = (bias.values::<f32>()?, bias.shape().last().map_or(1, |&width| width.max(1)));
            for (channel, least) in least.iter_mut().enumerate() {
                let own = values.iter().skip(channel % width).step_by(width).filter(|bias| bias.is_finite());
                *least = own.map(|bias| bias.abs() / LARGEST_BIAS / input.scale * headroom).fold(*least, f32::max);
            }
        }
        Ok(least)
    }

    /// Rounds the weights. `feedback` is asked about each of `groups` equal parts of the first weight's channels.
    pub fn round(
        &mut self,
        rounder: &mut Rounder,
        groups: usize,
        mut feedback: impl FnMut(usize, &mut Workspace) -> Result<Option<Arc<Feedback>>>,
    ) -> Result<()> {
        let Rounder { model, recipe, ranges, workspace } = rounder;
        if self.layers[0].kind == Kind::Lookup {
            self.multipliers = column_multipliers(&self.weights()[0], model)?;
        }
        let mut all = Vec::new();
        for weight in self.weights() {
            let (values, least_scales) = (weight.values(model)?, self.least_scales(model, ranges)?);
            let window = Some(weight.shape[2..].iter().product()).filter(|&taps| taps > 1).unwrap_or(weight.depth());
            let mut codes = Codes::new(self.lattice(weight, model, recipe), weight.depth());
            let per_group = weight.channels() / groups;
            for group in 0..groups {
                let feedback = if all.is_empty() { feedback(group, workspace)? } else { None };
                let aids = Aids {
                    feedback: feedback.as_deref(),
                    multipliers: self.multipliers.as_deref(),
                    least_scales: Some(&least_scales),
                    balanced: (self.format == Format::Static).then_some(window),
                };
                codes.extend(weight.rows(&values), group * per_group..(group + 1) * per_group, &aids, workspace)?;
            }
            all.push(Arc::new(codes));
        }
        self.codes = all;
        Ok(())
    }

    /// The next more exact format short of float32.
    pub fn finer_format(&self) -> Option<Format> {
        match self.format {
            Format::Dynamic { per_row: false } if self.layers[0].kind == Kind::Product => {
                Some(Format::Dynamic { per_row: true })
            }
            Format::Blocks { bits: 4 } => Some(Format::Blocks { bits: 8 }),
            _ => None,
        }
    }

    /// The same in another format. More bits are rounded without samples, which matter little then.
    pub fn in_format(&self, format: Format, rounder: &mut Rounder) -> Result<Unit> {
        let mut unit = Unit { format, ..self.clone() };
        if matches!(format, Format::Blocks { .. }) {
            unit.round(rounder, 1, |_, _| Ok(None))?;
        }
        Ok(unit)
    }
}

/// What rounding any unit takes.
pub(super) struct Rounder<'a> {
    pub model: &'a Model,
    pub recipe: &'a Recipe,
    pub ranges: &'a Ranges,
    pub workspace: Workspace,
}

/// Which weights of a layer an x86 kernel adds up in 16 bits. A convolution's kernels run along the input channels.
fn bound(layer: &Layer, model: &Model) -> Bound {
    let (op, Some(weight)) = (model[layer.node].op(), layer.weights.first()) else { return Bound::Free };
    if layer.kind != Kind::Convolution {
        return Bound::Pairs(1);
    }
    let is_depthwise =
        weight.shape[1] == 1 && op.attributes.int("group").ok().flatten() == Some(weight.shape[0] as i64);
    match op.is("Conv") {
        true if is_depthwise && weight.shape[0] > 1 => Bound::Free,
        true if weight.shape[1].is_multiple_of(2) => Bound::Pairs(weight.shape[2..].iter().product()),
        _ => Bound::Half,
    }
}

/// Evens out the columns of a table if they differ so much that one scale for a row would lose the small ones.
fn column_multipliers(table: &Weight, model: &Model) -> Result<Option<Arc<[f32]>>> {
    let (values, mut peaks) = (table.values(model)?, vec![0.0_f32; table.depth()]);
    let rows = table.rows(&values);
    for channel in 0..rows.channels {
        peaks.iter_mut().zip(rows.gather(channel..channel + 1)).for_each(|(peak, value)| *peak = peak.max(value.abs()));
    }
    let Some(typical) = positive_median(peaks.iter().copied()) else { return Ok(None) };
    let by: Arc<[f32]> = peaks.iter().map(|peak| (peak / typical).clamp(1.0, 1e12)).collect();
    Ok(by.iter().any(|&by| by > 4.0).then_some(by))
}
