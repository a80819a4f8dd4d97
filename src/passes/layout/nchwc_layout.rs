//! ```text
//! y = Relu(Add(Conv(Conv(x, v), w), x))
//!   =>   b = nchwc.ReorderInput(x)
//!        y = nchwc.ReorderOutput(nchwc.Conv<activation = "Relu">(nchwc.Conv(b, v'), w', , b))
//! ```
//!
//! With a block of channels side by side in memory, a Conv works on whole vector registers and needs no copy of
//! its input's patches. The weights are padded and reordered once, here.
//!
//! Each chosen node is rewritten alone, in order: it reads the blocked value behind a ReorderOutput where there is
//! one, and leaves a ReorderOutput of its own. The graph is right after every step, and a ReorderOutput goes when its
//! last reader does, so that in the end reorders stand only at the borders of a region.
//!
//! The result is right only where ONNX Runtime uses the same block size, which each new node records.

use rustc_hash::{FxHashMap, FxHashSet};

use super::form::{Conv, Form, channels};
use super::padding::{copies_last_channel, read_faintly, repeat_last_output};
use super::reorders::{self, recording};
use super::{epilogue, regions};
use crate::ir::{NCHWC, NodeId, ValueId};
use crate::ops::nchwc::{Block, CONV, ConvKind, Upsample, fit_axis};
use crate::ops::{Class, FusedConv};
use crate::rewrite::{Answer, Match, Miss, Node, OrMiss, Pass, Patch, Roots, Rule, Value, decline, matching, require};
use crate::tensor::Tensor;

pub const PASS: Pass = Pass::rounding(
    "nchwc-layout",
    "Runs Convs and what lies between them in this CPU's blocked layout",
    &[
        Rule::remembering(Roots::Any, start),
        Rule::on(epilogue::SUMS, epilogue::add_residual),
        Rule::on(FusedConv::ACTIVATIONS, epilogue::activate),
        Rule::on(&["Transpose"], reorders::leave_channels_last),
        Rule::new(Roots::Class(Class::Reshaping), reorders::skip_for_one_pixel),
    ],
)
.for_onnx_runtime();

struct Plan {
    block: Block,
    chosen: FxHashSet<NodeId>,
}

fn start() -> Box<dyn FnMut(Node) -> Answer> {
    let mut plan = None;
    Box::new(move |node| match plan.get_or_insert_with(|| Plan::of(node)) {
        Ok(plan) => plan.convert(node),
        Err(miss) if node.is("Conv") || node.is("com.microsoft.FusedConv") => Err(miss.clone()),
        Err(_) => Err(Miss::NoMatch),
    })
}

impl Plan {
    fn of(any: Node) -> Match<Plan> {
        let given = any.settings().block_size.map(Block::new).transpose()?;
        let block = given.or(Block::of_host());
        let block =
            block.ok_or_else(|| decline!("ONNX Runtime has no blocked kernels for this CPU; see --block-size"))?;
        let is_foreign = |node: Node| node.op().domain() == NCHWC && !reorders::has_block(node, block);
        let is_mixed = any.model().all_nodes().into_iter().any(|id| is_foreign(any.node(id)));
        require!(
            !is_mixed,
            "the model is blocked already, and maybe not by {}; use `portable --fix` first",
            block.size()
        );
        Ok(Plan { block, chosen: regions::choose(any, block) })
    }

    fn convert(&mut self, node: Node) -> Answer {
        if !self.chosen.contains(&node.id) {
            return Err(self.why_not(node));
        }
        // Its turn comes again when the operand has been converted.
        let is_pending = |input: Value| input.producer().is_some_and(|producer| self.chosen.contains(&producer.id));
        matching!(!node.inputs().any(is_pending));

        // If it is declined from here on, its readers must not wait for it.
        self.chosen.remove(&node.id);

        let form = Form::of(node, self.block)?;
        self.check_operands(node, &form)?;
        let mut writer = Writer { node, block: self.block, patch: node.patch(), entered: FxHashMap::default() };
        let results = writer.write(form)?;
        let mut patch = writer.patch;
        for (old, (blocked, channels)) in node.outputs().zip(results) {
            patch.carries_on(node, blocked);
            let plain = reorders::leave(&mut patch, blocked, channels, self.block);
            patch.replace(old, plain);
        }
        patch.exempt_from_budget();
        Ok(patch)
    }

    /// What the plan cannot know, since it depends on which of the earlier nodes were converted.
    fn check_operands(&self, node: Node, form: &Form) -> Match<()> {
        let operands = form.blocked_inputs();
        for &operand in &operands {
            let can_enter = channels(operand).ok().is_none_or(|count| count.is_multiple_of(Block::REORDER_STEP));
            require!(can_enter || reorders::existing(operand, node).is_some(), "{operand} has stayed plain");
        }
        if let [a, b] = operands[..]
            && (node.is("Mul") || node.is("PRelu"))
            && !self.block.divides(channels(a)?)
        {
            let [a, b] = [a, b].map(|operand| reorders::blocked_source(operand).is_ok_and(copies_last_channel));
            require!(a == b, "it could multiply an infinity in the padding of one operand by a 0 in that of the other");
        }
        Ok(())
    }

    /// Only a Conv, or a node at the border of a region, is worth a word.
    fn why_not(&self, node: Node) -> Miss {
        let is_conv = node.is("Conv") || node.is("com.microsoft.FusedConv");
        if !is_conv && !node.inputs().any(|input| reorders::blocked_source(input).is_ok()) {
            return Miss::NoMatch;
        }
        match Form::of(node, self.block) {
            Err(miss) => miss,
            Ok(Form::Conv(conv)) => {
                decline!(
                    "{} is plain, and ReorderInput takes only multiples of {} channels",
                    conv.x,
                    Block::REORDER_STEP
                )
            }
            Ok(_) => decline!("running it on blocked data would save no reorder"),
        }
    }
}

/// Writes the blocked form of one node.
struct Writer<'a> {
    node: Node<'a>,
    block: Block,
    patch: Patch,
    entered: FxHashMap<ValueId, ValueId>,
}

impl Writer<'_> {
    /// Each blocked result, with the channels that are not padding.
    fn write(&mut self, form: Form) -> Match<Vec<(ValueId, usize)>> {
        let result = match form {
            Form::Conv(conv) => (self.conv(&conv)?, conv.weights.shape()[0]),
            Form::PerChannel { x, factors, addends } => {
                let (count, padded) = (factors.len(), self.block.round_up(factors.len()));
                let [factors, addends] =
                    [factors, addends].map(|numbers| repeat_last_output(&Tensor::vector(numbers), padded));
                let weights = factors?.reshape(&[padded, 1, 1, 1])?;
                let inputs = [self.blocked(x), self.patch.constant(weights), self.patch.constant(addends?)];
                (self.patch.node(recording(CONV, self.block).with("group", padded as i64), inputs), count)
            }
            Form::Spatial { x, op } => {
                let blocked = self.blocked(x);
                (self.patch.node(recording(op, self.block), [blocked]), channels(x)?)
            }
            Form::Same(operands) => {
                let mut changes = Vec::new();
                for operand in operands {
                    let mut blocked = self.blocked(operand.value);
                    if operand.repeats != [1, 1] {
                        let repeat = Upsample { scales: operand.repeats, linear: None }.operator();
                        blocked = self.patch.node(recording(repeat, self.block), [blocked]);
                    }
                    changes.push((operand.slot, blocked));
                }
                let results = self.patch.copy(self.node, &changes).into_iter().zip(self.node.outputs());
                return results.map(|(blocked, old)| Ok((blocked.or_miss()?, channels(old)?))).collect();
            }
        };
        Ok(vec![result])
    }

    fn conv(&mut self, conv: &Conv) -> Match<ValueId> {
        let block = self.block;
        let (outputs, inputs) = (block.round_up(conv.weights.shape()[0]), conv.weights.shape()[1]);
        let stays_blocked = regions::reads_padded(inputs, block) && reorders::blocked_source(conv.x).is_ok();
        let kind = if conv.kind == ConvKind::PlainInput && stays_blocked { ConvKind::Dense } else { conv.kind };

        let mut op = recording(CONV, block);
        op.attributes.extend(&self.node.op().attributes);
        // ReorderInput's zeros can stay zeros, which is how `portable --fix` tells them from channels.
        let reads_zeros = kind == ConvKind::Depthwise && reorders::blocked_source(conv.x).is_err();
        let pad = |tensor| if reads_zeros { fit_axis(tensor, 0, outputs) } else { repeat_last_output(tensor, outputs) };
        let mut weights = pad(conv.weights)?;
        match kind {
            ConvKind::Dense => weights = read_faintly(&weights, block.round_up(inputs))?,
            ConvKind::Depthwise => op.attributes.set("group", outputs as i64),
            ConvKind::PlainInput | ConvKind::Grouped => {}
        }
        let bias = match conv.bias {
            Some(bias) if bias.len() < outputs => Some(self.patch.constant(pad(bias)?)),
            _ => self.node.optional(2).map(ValueId::from),
        };
        let operands = [
            Some(if kind == ConvKind::PlainInput { conv.x.id } else { self.blocked(conv.x) }),
            Some(self.patch.constant(block.pack_weights(&weights)?)),
            bias,
            conv.residual.map(|residual| self.blocked(residual)),
        ];
        Ok(self.patch.node(op, operands))
    }

    /// The plan has made sure that a value which is not blocked yet can enter.
    fn blocked(&mut self, plain: Value) -> ValueId {
        match reorders::existing(plain, self.node) {
            Some(blocked) => {
                plain.producer().into_iter().for_each(|reorder| self.patch.cancels(reorder));
                blocked.id
            }
            None => {
                *self.entered.entry(plain.id).or_insert_with(|| reorders::enter(&mut self.patch, plain, self.block))
            }
        }
    }
}
