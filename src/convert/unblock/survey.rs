//! Which values are blocked, what each node does with them, and how many of their channels matter.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::{Context, Result, ensure, invalid, unsupported};
use crate::infer::Facts;
use crate::ir::{GraphId, Model, NCHWC, NodeId, Use, ValueId};
use crate::ops::nchwc::{self, Block, BlockedConv, ConvKind, Reorder};
use crate::ops::{Call, Concat, Fact, Split};
use crate::tensor::Tensor;

/// What a node does with blocked data.
pub(super) enum Role {
    Enter {
        channels: usize,
        channels_last: bool,
    },
    Leave {
        channels: usize,
        channels_last: bool,
    },
    Conv {
        kind: ConvKind,
        weights: Tensor,
    },
    Pool,
    Upsample,
    /// A standard operator that treats all elements alike.
    Elementwise,
    /// A Concat or Split that moves whole blocks of channels.
    WholeBlocks,
}

pub(super) struct Visit {
    pub node: NodeId,
    pub role: Role,
}

pub(super) struct Survey {
    pub block: Block,
    /// The nodes that read or write blocked data and have a plain counterpart, each after those that it reads.
    pub visits: Vec<Visit>,
    blocked: FxHashSet<ValueId>,
    /// The values whose channels correspond to each one's, so that they must keep equally many.
    ties: FxHashMap<ValueId, Vec<ValueId>>,
    widths: FxHashMap<ValueId, usize>,
}

impl Survey {
    /// `None` if the main graph and its subgraphs have no blocked operator.
    pub fn of(model: &Model, facts: &Facts) -> Result<Option<Survey>> {
        let nodes = model.nested_nodes(model.main());
        let mut calls = nodes.iter().filter(|&&node| model[node].op().domain() == NCHWC);
        let Some(first) = calls.find_map(|&node| facts.call(model, node)) else { return Ok(None) };
        let mut survey = Survey {
            block: nchwc::block_of(&first)?,
            visits: Vec::new(),
            blocked: FxHashSet::default(),
            ties: FxHashMap::default(),
            widths: FxHashMap::default(),
        };
        survey.graph(model, facts, model.main())?;
        survey.keep_what_others_read(model, facts)?;
        survey.spread_widths();
        Ok(Some(survey))
    }

    /// Whether the value is a blocked result of a visited node.
    pub fn is_blocked(&self, value: ValueId) -> bool {
        self.blocked.contains(&value)
    }

    /// How many channels the plain form of a blocked value has.
    pub fn width(&self, value: ValueId) -> usize {
        self.widths.get(&value).copied().unwrap_or(1)
    }

    fn graph(&mut self, model: &Model, facts: &Facts, graph: GraphId) -> Result<()> {
        for node in model.nodes(graph) {
            model[node].op().attributes.graphs().try_for_each(|inner| self.graph(model, facts, inner))?;
            let Some(call) = facts.call(model, node) else { continue };
            let role = match model[node].op().domain() {
                NCHWC => Some(self.blocked_operator(model, node, &call).context(|| model.describe(node))?),
                _ => self.standard_operator(model, facts, node, &call),
            };
            let Some(role) = role else { continue };
            if !matches!(role, Role::Leave { .. }) {
                self.blocked.extend(model[node].outputs().iter().flatten());
            }
            self.visits.push(Visit { node, role });
        }
        Ok(())
    }

    fn blocked_operator(&mut self, model: &Model, node: NodeId, call: &Call) -> Result<Role> {
        call.infer()?;
        let (Some(x), &[Some(y)]) = (model[node].input(0), model[node].outputs()) else {
            return Err(invalid!("it must have one output"));
        };
        if call.op.name == nchwc::REORDER_INPUT {
            let channels_last = Reorder::of(call)?.channels_last;
            let channels = size_of(call.input(0)?, if channels_last { 3 } else { 1 });
            let channels = channels.or_else(|_| self.channels_from_readers(model, y))?;
            self.need(y, channels);
            return Ok(Role::Enter { channels, channels_last });
        }
        if call.op.name == nchwc::CONV {
            return self.conv(call, [x, y], model[node].input(3));
        }
        self.read(x, call.input(0)?)?;
        if call.op.name == nchwc::REORDER_OUTPUT {
            let channels = Reorder::channels(call)?;
            let fits = size_of(call.input(0)?, 1).ok().is_none_or(|padded| self.block.round_up(channels) == padded);
            ensure!(fits, "its input does not hold {channels} channels in blocks of {}", self.block.size());
            self.need(x, channels);
            return Ok(Role::Leave { channels, channels_last: Reorder::of(call)?.channels_last });
        }
        self.tie(x, y);
        Ok(if call.op.name == nchwc::UPSAMPLE { Role::Upsample } else { Role::Pool })
    }

    /// Where inference does not know the channels that enter, a dense Conv's weights tell: the rest are zero.
    fn channels_from_readers(&self, model: &Model, blocked: ValueId) -> Result<usize> {
        let convs = model[blocked].readers().filter(|&reader| model[reader].op().is(nchwc::CONV));
        let mut weights = convs.filter(|&conv| model[conv].input(0) == Some(blocked)).filter_map(|conv| {
            let group = model[conv].op().attributes.int("group").ok()?.unwrap_or(1);
            Some((model[model[conv].input(1)?].constant()?, usize::try_from(group).ok()?))
        });
        let (weights, group) = weights.next().ok_or_else(|| unsupported!("the number of channels is unknown"))?;
        let weights = self.block.unpack_weights(weights)?;
        let used = match weights.shape()[1] {
            _ if group == 1 => used_channels(&weights, 1, self.block)?,
            1 => used_channels(&weights, 0, self.block)?,
            inputs => inputs.saturating_mul(group),
        };
        Ok(used.next_multiple_of(Block::REORDER_STEP))
    }

    fn conv(&mut self, call: &Call, [x, y]: [ValueId; 2], residual: Option<ValueId>) -> Result<Role> {
        let kind = BlockedConv::of(call)?.kind;
        let stored = call.input(1)?.constant().ok_or_else(|| unsupported!("its weights are not a constant"))?;
        let weights = self.block.unpack_weights(stored)?;
        let (outputs, inputs) = (weights.shape()[0], weights.shape()[1]);
        let read = inputs.saturating_mul(call.int("group")? as usize);
        let has = size_of(call.input(0)?, 1).unwrap_or(read);
        ensure!(has == read, "its weights read {read} channels, and its input has {has}");
        let bias = call.optional_tensor(2)?;
        ensure!(bias.is_none_or(|bias| bias.shape() == [outputs]), "its bias does not fit {outputs} channels");
        match kind {
            ConvKind::PlainInput => {}
            ConvKind::Dense => self.need(x, used_channels(&weights, 1, self.block)?),
            ConvKind::Depthwise => self.tie(x, y),
            ConvKind::Grouped => [(x, read), (y, outputs)].into_iter().for_each(|(value, all)| self.need(value, all)),
        }
        if kind != ConvKind::PlainInput && !self.is_blocked(x) {
            self.need(x, read);
        }
        if let Some(residual) = residual {
            self.read(residual, call.input(3)?)?;
            self.tie(residual, y);
        }
        Ok(Role::Conv { kind, weights })
    }

    fn standard_operator(&mut self, model: &Model, facts: &Facts, node: NodeId, call: &Call) -> Option<Role> {
        let inputs = || model[node].inputs().iter().flatten().copied();
        let (data, others): (Vec<ValueId>, Vec<ValueId>) = inputs().partition(|&input| self.is_blocked(input));
        let outputs: Vec<ValueId> = model[node].outputs().iter().copied().collect::<Option<_>>()?;
        let (&first, &y) = (data.first()?, outputs.first()?);
        let is_whole = match call.op.name {
            "Concat" => others.is_empty() && Concat::of(call).ok()?.axis == 1,
            "Split" => model[node].input(0) == Some(first) && Split::of(call).ok()?.axis == 1,
            _ => false,
        };
        if is_whole {
            let whole =
                |value: ValueId| Some((value, size_of(facts.get(value), 1).ok().filter(|&n| self.block.divides(n))?));
            let sizes: Vec<_> = data.iter().chain(&outputs).copied().map(whole).collect::<Option<_>>()?;
            sizes.into_iter().for_each(|(value, all)| self.need(value, all));
            return Some(Role::WholeBlocks);
        }
        let is_elementwise = call.is_elementwise();
        let is_scalar = |&value: &ValueId| {
            facts.get(value).static_shape().is_some_and(|shape| shape.len() <= 4 && shape.iter().all(|&size| size == 1))
        };
        let is_alike = |&value: &ValueId| value == first || facts.get(value).shape == facts.get(first).shape;
        let keeps_type = facts.get(y).dtype == facts.get(first).dtype;
        if !(is_elementwise && keeps_type && others.iter().all(is_scalar) && data.iter().all(is_alike)) {
            return None;
        }
        data.into_iter().for_each(|input| self.tie(input, y));
        Some(Role::Elementwise)
    }

    /// Data of unknown origin is unpacked whole.
    fn read(&mut self, value: ValueId, fact: &Fact) -> Result<()> {
        if !self.is_blocked(value) {
            let channels = size_of(fact, 1)?;
            ensure!(self.block.divides(channels), "{channels} channels do not fill blocks of {}", self.block.size());
            self.need(value, channels);
        }
        Ok(())
    }

    /// A reader that has no plain counterpart sees the padding too.
    fn keep_what_others_read(&mut self, model: &Model, facts: &Facts) -> Result<()> {
        let roles: FxHashMap<NodeId, &Role> = self.visits.iter().map(|visit| (visit.node, &visit.role)).collect();
        let is_foreign = |reader: &Use| match *reader {
            Use::Node(node, slot) => match roles.get(&node) {
                None | Some(Role::Enter { .. }) => true,
                Some(Role::Conv { kind, .. }) => slot == 0 && *kind == ConvKind::PlainInput,
                Some(_) => false,
            },
            Use::Output(..) => true,
        };
        let seen = self.blocked.iter().copied().filter(|&value| model[value].uses().iter().any(is_foreign));
        for value in seen.collect::<Vec<_>>() {
            self.need(value, size_of(facts.get(value), 1).context(|| format!("`{}`", model[value].name))?);
        }
        Ok(())
    }

    fn need(&mut self, value: ValueId, channels: usize) {
        let width = self.widths.entry(value).or_default();
        *width = channels.max(*width);
    }

    fn tie(&mut self, a: ValueId, b: ValueId) {
        self.ties.entry(a).or_default().push(b);
        self.ties.entry(b).or_default().push(a);
    }

    /// Gives all values that are tied together the greatest width that one of them needs.
    fn spread_widths(&mut self) {
        let mut needs: Vec<(ValueId, usize)> = self.widths.drain().collect();
        needs.sort_by_key(|&(_, width)| std::cmp::Reverse(width));
        for (start, width) in needs {
            let mut pending = vec![start];
            while let Some(value) = pending.pop() {
                self.widths.entry(value).or_insert(width);
                pending.extend(self.ties.remove(&value).unwrap_or_default());
            }
        }
    }
}

fn size_of(fact: &Fact, axis: usize) -> Result<usize> {
    let size = fact.shape.as_ref().and_then(|shape| shape.get(axis)?.as_usize());
    size.ok_or_else(|| unsupported!("the number of channels is unknown"))
}

/// The channels along an axis of plain weights, less those at the end of the last block that are all zero or faint.
fn used_channels(weights: &Tensor, axis: usize, block: Block) -> Result<usize> {
    let (channels, inner) = (weights.shape()[axis], weights.shape()[axis + 1..].iter().product::<usize>());
    let values = weights.values::<f32>()?;
    let is_used = |channel: &usize| {
        values
            .chunks(inner.max(1))
            .skip(*channel)
            .step_by(channels)
            .flatten()
            .any(|weight| ![0.0, nchwc::FAINT_WEIGHT].contains(&weight.abs()))
    };
    let last_block = channels.saturating_sub(block.size());
    Ok((last_block..channels).rev().find(is_used).unwrap_or(last_block) + 1)
}
