//! Finding out which block size a model in the blocked layout was written for.
//!
//! Our own files record it on each node. ONNX Runtime's do not, and read with the wrong size they run without
//! complaint and give wrong answers.

use std::fmt;

use serde::Serialize;

use crate::error::{Context, Error, Result, ensure, invalid};
use crate::infer::Facts;
use crate::ir::{Model, NCHWC, NodeId, Operator};
use crate::ops::Call;
use crate::ops::nchwc::{self, Block, BlockedConv, ConvKind, Reorder};

/// The block size of a model, and how it is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BlockSize {
    /// The channels per block: 8 or 16.
    pub channels: usize,
    /// How that is known.
    pub evidence: Evidence,
}

/// What tells a model's block size, from the most reliable to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Evidence {
    /// The nodes record it.
    Recorded,
    /// The channel counts allow no other.
    Shapes,
    /// The caller gave it.
    Given,
    /// The magnitudes of the weights repeat with that period.
    Weights,
    /// Nothing does, so it is taken to be this CPU's.
    ThisCpu,
}

impl BlockSize {
    /// The kind of CPU on which ONNX Runtime reads the model correctly.
    pub(crate) fn cpu(self) -> &'static str {
        Block::new(self.channels).map_or("an unknown CPU", Block::cpu)
    }

    /// Whether ONNX Runtime reads the model correctly on this CPU.
    pub fn suits_this_cpu(self) -> bool {
        Block::of_host().is_some_and(|host| host.size() == self.channels)
    }
}

impl fmt::Display for BlockSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let evidence = match self.evidence {
            Evidence::Recorded => "as the file records",
            Evidence::Shapes => "as its channel counts show",
            Evidence::Given => "as given",
            Evidence::Weights => "as the pattern of its weights shows",
            Evidence::ThisCpu => "assumed from this CPU; if another one wrote the file, give --block-size",
        };
        write!(f, "blocks of {} channels ({evidence})", self.channels)
    }
}

/// The block size of a model, or `None` if it has no blocked operator. `given` settles what the file leaves open.
///
/// # Errors
/// The file contradicts itself or `given`, or nothing tells the size and this CPU has none.
pub fn block_size(model: &Model, given: Option<usize>) -> Result<Option<BlockSize>> {
    let nodes = blocked_nodes(model);
    if nodes.is_empty() {
        return Ok(None);
    }
    let given = given.map(Block::new).transpose()?;
    let facts = Facts::of(model);
    let found = |block: Block, evidence| BlockSize { channels: block.size(), evidence };
    let possible = |block: Block| {
        nodes.iter().try_for_each(|&node| {
            check(model, &facts, node, block)
                .context(|| format!("{} with blocks of {}", model.describe(node), block.size()))
        })
    };
    let certain = match (recorded(model, &nodes)?, possible(Block::NARROW), possible(Block::WIDE)) {
        (Some(block), ..) => Some(possible(block).map(|()| found(block, Evidence::Recorded))?),
        (None, Ok(()), Ok(())) => None,
        (None, Ok(()), Err(_)) => Some(found(Block::NARROW, Evidence::Shapes)),
        (None, Err(_), Ok(())) => Some(found(Block::WIDE, Evidence::Shapes)),
        (None, Err(narrow), Err(wide)) => return Err(invalid!("no block size fits: {narrow}; {wide}")),
    };
    if let (Some(certain), Some(given)) = (certain, given)
        && certain.channels != given.size()
    {
        return Err(Error::Usage(format!("the model has {certain}, not of {}", given.size())));
    }
    let chosen = certain
        .or_else(|| Some(found(given?, Evidence::Given)))
        .or_else(|| Some(found(period_of_weights(model, &facts, &nodes)?, Evidence::Weights)))
        .or_else(|| Some(found(Block::of_host()?, Evidence::ThisCpu)));
    let unknown = || Error::Usage("nothing tells the model's block size; give it with --block-size".into());
    chosen.map(Some).ok_or_else(unknown)
}

/// Writes the block size on each blocked node that lacks it, so that it is read the same on every CPU.
pub fn record_block_size(model: &mut Model, size: BlockSize) -> Result<()> {
    for node in blocked_nodes(model) {
        if Block::recorded(&model[node].op().attributes)?.is_none() {
            model.set_attribute(node, Block::ATTRIBUTE, size.channels as i64);
        }
    }
    Ok(())
}

fn blocked_nodes(model: &Model) -> Vec<NodeId> {
    let is_blocked = |&node: &NodeId| model[node].op().domain() == NCHWC && model.function(model[node].op()).is_none();
    model.all_nodes().into_iter().filter(is_blocked).collect()
}

fn recorded(model: &Model, nodes: &[NodeId]) -> Result<Option<Block>> {
    let mut found = None;
    for &node in nodes {
        if let Some(block) = Block::recorded(&model[node].op().attributes).context(|| model.describe(node))? {
            ensure!(*found.get_or_insert(block) == block, "{} records another block size", model.describe(node));
        }
    }
    Ok(found)
}

/// Fails if a node's channel counts cannot occur with this block.
fn check(model: &Model, facts: &Facts, node: NodeId, block: Block) -> Result<()> {
    let Some(call) = facts.call(model, node) else { return Ok(()) };
    let source = model[node].input(0).and_then(|input| model[input].producer()).map(|source| &model[source]);
    match call.op.name {
        nchwc::CONV => check_conv(&call, source.map(|source| source.op()), block),
        nchwc::REORDER_OUTPUT => {
            // What ReorderInput pads to depends on the block, so only a Conv's weights tell the padded size for sure.
            let weights = source.filter(|source| source.op().is(nchwc::CONV)).and_then(|conv| conv.input(1));
            let padded = weights.and_then(|weights| facts.get(weights).shape.as_ref()?.first()?.as_usize());
            let Some(padded) = padded else { return Ok(()) };
            let channels = Reorder::channels(&call)?;
            ensure!(block.round_up(channels) == padded, "{channels} channels are padded to {padded}");
            Ok(())
        }
        _ => Ok(()),
    }
}

/// The block decides whether a Conv takes its input for blocked, which must agree with the operator that gives it.
fn check_conv(call: &Call, source: Option<&Operator>, block: Block) -> Result<()> {
    let Some(weights) = call.input(1)?.static_shape() else { return Ok(()) };
    let is_plain = source.is_none_or(|source| source.is(nchwc::REORDER_OUTPUT));
    let is_blocked = !is_plain && source.is_some_and(|source| source.domain() == NCHWC);
    match BlockedConv::with_block(call, block)?.kind {
        ConvKind::PlainInput if is_blocked => Err(invalid!("it reads less than a block")),
        ConvKind::Dense if is_plain && weights[1] < Block::WIDE.size() => Err(invalid!("its input is not blocked")),
        _ => Ok(()),
    }
}

/// The output channel is innermost in blocked weights, and in a trained model each has a magnitude of its own. So
/// magnitudes 16 apart are always alike, those 4 apart never, and those 8 apart only with blocks of 8.
fn period_of_weights(model: &Model, facts: &Facts, nodes: &[NodeId]) -> Option<Block> {
    const LANES: usize = 32;
    const LEAST_SAMPLES: usize = 16;
    const LEAST_RUNS: usize = 8;
    let convs = nodes.iter().filter(|&&node| model[node].op().is(nchwc::CONV));
    let (mut unlikeness, mut runs) = ([0f64; 3], 0);
    for weights in convs.filter_map(|&node| facts.get(model[node].input(1)?).constant()) {
        // With either block size, a run of this length stays within one block of output channels.
        let run = weights.shape().iter().skip(1).product::<usize>() * Block::NARROW.size();
        let Some(values) = weights.values::<f32>().ok().filter(|_| run >= LANES * LEAST_SAMPLES) else { continue };
        for run in values.chunks(run).filter(|run| run.len().is_multiple_of(LANES)) {
            let mut sums = [0f64; LANES];
            for lanes in run.chunks(LANES) {
                sums.iter_mut().zip(lanes).for_each(|(sum, weight)| *sum += f64::from(weight.abs()));
            }
            for (total, distance) in unlikeness.iter_mut().zip([4, 8, 16]) {
                let contrast =
                    |lane: usize| (sums[lane] - sums[lane ^ distance]) / (sums[lane] + sums[lane ^ distance]);
                *total += (0..LANES).map(contrast).filter(|contrast| contrast.is_finite()).map(|c| c * c).sum::<f64>();
            }
            runs += 1;
        }
    }
    let [by_4, by_8, by_16] = unlikeness;
    let is_clear = runs >= LEAST_RUNS && by_4 > 3.0 * by_16;
    match (by_8 - by_16) / (by_4 - by_16) {
        ..0.1 if is_clear => Some(Block::NARROW),
        0.4.. if is_clear => Some(Block::WIDE),
        _ => None,
    }
}
