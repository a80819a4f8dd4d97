//! Undoing the blocked layout.
//!
//! Nothing marks a tensor as blocked, and standard operators run on blocked data too. So [`Survey`] follows the data
//! from each blocked operator, and finds how many channels of each value are more than padding. Every node on the
//! way is then written again for plain data. Where some other node reads blocked data, or a blocked operator reads
//! data of unknown origin, Reshape and Transpose produce the very order that it had in memory.

mod survey;

use rustc_hash::FxHashMap;

use self::survey::{Role, Survey, Visit};
use super::constants;
use crate::error::{Context, Result, ensure, invalid, unsupported};
use crate::infer::Facts;
use crate::ir::{MICROSOFT, Model, NodeId, Operator, ValueId};
use crate::ops::nchwc::{self, Block, BlockedConv, ConvKind, Upsample, fit_axis};
use crate::ops::{Builder, Call, Class};
use crate::tensor::Tensor;

/// Replaces all blocked operators, which must record their block size. Convs become FusedConvs.
pub(super) fn unblock(model: &mut Model) -> Result<()> {
    let facts = Facts::of(model);
    let Some(survey) = Survey::of(model, &facts)? else { return Ok(()) };
    let mut plain: FxHashMap<ValueId, ValueId> = FxHashMap::default();
    for visit in &survey.visits {
        let node = visit.node;
        let mut writer = Writer { builder: Builder::new(model.opset()), survey: &survey, plain: &plain, facts: &facts };
        let results = writer.rewrite(model, visit).context(|| model.describe(node))?;
        let results = insert(model, writer.builder, node, &results)?;
        plain.extend(model[node].outputs().iter().flatten().copied().zip(results));
    }

    // Readers go first, so that what still reads a value afterwards is foreign to the layout.
    for visit in survey.visits.iter().rev() {
        let node = visit.node;
        for old in model[node].outputs().to_vec().into_iter().flatten() {
            if model[old].uses().is_empty() {
                continue;
            }
            let mut builder = Builder::new(model.opset());
            let new = match visit.role {
                Role::Leave { .. } => builder.node("Identity", [plain[&old]]),
                _ => reorder(&mut builder, plain[&old], survey.width(old), survey.block, Direction::Pack),
            };
            let new = insert(model, builder, node, &[new])?[0];
            model[new].name = model[old].name.clone();
            model[old].uses().to_vec().into_iter().rev().for_each(|reader| model.redirect(reader, new));
        }
        model.remove_node(node);
        constants::remove_unread(model, model[node].inputs().to_vec().into_iter().flatten());
    }
    model.header.opsets.import(MICROSOFT, 1);
    model.make_names_unique();
    Ok(())
}

/// Adds new nodes ahead of an old one, whose name goes to the one that stands for it.
fn insert(model: &mut Model, builder: Builder, old: NodeId, results: &[ValueId]) -> Result<Vec<ValueId>> {
    let stem = model[old].output(0).map_or(String::new(), |output| model[output].name.clone());
    let spliced = model.splice(builder.finish(), old, &stem);
    if let Some(&last) = spliced.nodes.last() {
        model[last].name = std::mem::take(&mut model[old].name);
    }
    results.iter().map(|&result| spliced.resolve(result).ok_or_else(|| invalid!("a result is missing"))).collect()
}

struct Writer<'a> {
    builder: Builder,
    survey: &'a Survey,
    /// The plain form of each blocked value so far.
    plain: &'a FxHashMap<ValueId, ValueId>,
    facts: &'a Facts,
}

impl Writer<'_> {
    /// The plain form of each output.
    fn rewrite(&mut self, model: &Model, visit: &Visit) -> Result<Vec<ValueId>> {
        let node = &model[visit.node];
        let call = self.facts.call(model, visit.node).ok_or_else(|| unsupported!("it is unknown"))?;
        let (x, y) = node.input(0).zip(node.output(0)).ok_or_else(|| invalid!("it has no input or no output"))?;
        let result = match &visit.role {
            Role::Enter { channels, channels_last } => {
                let x = if *channels_last { self.builder.transpose(x, &nchwc::TO_CHANNELS_FIRST) } else { x };
                pad_channels(&mut self.builder, x, self.survey.width(y) - channels)
            }
            Role::Leave { channels, channels_last } => {
                let mut y = self.plain(x);
                if *channels < self.survey.width(x) {
                    y = self.builder.slice(y, &[[1, 0, *channels as i64]]);
                }
                if *channels_last { self.builder.transpose(y, &nchwc::TO_CHANNELS_LAST) } else { y }
            }
            Role::Conv { kind, weights } => self.conv(&call, *kind, weights, [x, y], node.input(3))?,
            Role::Pool => {
                let (op, x) = (nchwc::plain_pool(&call, call.op.name, model.opset())?, self.plain(x));
                self.builder.node(op, [x])
            }
            Role::Upsample => {
                let (op, parameters) = Upsample::of(&call)?.plain(model.opset())?;
                let mut inputs = vec![Some(self.plain(x))];
                inputs.extend(parameters.into_iter().map(|tensor| Some(self.builder.constant(tensor?))));
                self.builder.node(op, inputs)
            }
            Role::Elementwise | Role::WholeBlocks => {
                let is_full = |input: ValueId| self.survey.is_blocked(input);
                let plain = |input: ValueId| if is_full(input) { self.plain[&input] } else { input };
                let mut inputs: Vec<_> = node.inputs().iter().map(|input| input.map(plain)).collect();
                // Broadcasting repeats a gate by itself, as long as another operand keeps the full size.
                let gate = |slot: usize| Some((slot, self.repeated_pixel(model, node.input(slot)?)?));
                if call.op.class == Class::Broadcasting
                    && let Some((slot, pixel)) = (0..inputs.len()).find_map(gate)
                    && (0..inputs.len()).any(|other| other != slot && node.input(other).is_some_and(is_full))
                {
                    inputs[slot] = Some(pixel);
                }
                return Ok(self.builder.node_with_outputs(node.op().clone(), inputs, node.outputs().len()));
            }
        };
        Ok(vec![result])
    }

    /// The plain form of the one pixel that an Upsample repeats to make this value.
    fn repeated_pixel(&self, model: &Model, value: ValueId) -> Option<ValueId> {
        let upsample = model[value].producer().filter(|&node| model[node].op().is(nchwc::UPSAMPLE))?;
        let pixel = model[upsample].input(0).filter(|&pixel| self.survey.is_blocked(pixel))?;
        let is_one = self.facts.get(pixel).shape.as_ref()?.iter().skip(2).all(|size| *size == 1);
        let repeats = Upsample::of(&self.facts.call(model, upsample)?).ok()?.linear.is_none();
        (is_one && repeats).then(|| self.plain[&pixel])
    }

    /// The plain form of an operand that a blocked operator takes for blocked.
    fn plain(&mut self, value: ValueId) -> ValueId {
        match self.survey.is_blocked(value) {
            true => self.plain[&value],
            false => reorder(&mut self.builder, value, self.survey.width(value), self.survey.block, Direction::Unpack),
        }
    }

    fn conv(
        &mut self,
        call: &Call,
        kind: ConvKind,
        weights: &Tensor,
        [x, y]: [ValueId; 2],
        residual: Option<ValueId>,
    ) -> Result<ValueId> {
        let (mut op, outputs) = (BlockedConv::plain(call), self.survey.width(y));
        let reads_more = kind == ConvKind::Dense && self.survey.width(x) > weights.shape()[1];
        ensure!(outputs <= weights.shape()[0] && !reads_more, "its neighbours have more channels than its weights");
        let mut weights = fit_axis(weights, 0, outputs)?;
        match kind {
            ConvKind::Dense => weights = fit_axis(&weights, 1, self.survey.width(x))?,
            ConvKind::Depthwise => op.attributes.set("group", outputs as i64),
            ConvKind::PlainInput | ConvKind::Grouped => {}
        }
        let bias = call.optional_tensor(2)?.map(|bias| fit_axis(bias, 0, outputs)).transpose()?;
        let inputs = [
            Some(if kind == ConvKind::PlainInput { x } else { self.plain(x) }),
            Some(self.builder.constant(weights)),
            bias.map(|bias| self.builder.constant(bias)),
            residual.map(|residual| self.plain(residual)),
        ];
        Ok(self.builder.node(op, inputs))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Pack,
    Unpack,
}

/// Moves the elements of a tensor of whole blocks into or out of the blocked order, with standard operators.
fn reorder(builder: &mut Builder, x: ValueId, channels: usize, block: Block, direction: Direction) -> ValueId {
    let (blocks, lanes) = ((channels / block.size()) as i64, block.size() as i64);
    let parts = if direction == Direction::Pack { [0, blocks, lanes, -1] } else { [0, blocks, -1, lanes] };
    let split = builder.reshape(x, parts);
    let inputs = [builder.transpose(split, &[0, 1, 3, 2]), builder.node("Shape", [x])];
    builder.node("Reshape", inputs)
}

fn pad_channels(builder: &mut Builder, x: ValueId, zeros: usize) -> ValueId {
    let pads = vec![0, 0, 0, 0, 0, zeros as i64, 0, 0];
    match builder.opset() {
        _ if zeros == 0 => x,
        ..11 => builder.node(Operator::new("Pad").with("pads", pads), [x]),
        _ => {
            let pads = builder.ints(pads);
            builder.node("Pad", [x, pads])
        }
    }
}
