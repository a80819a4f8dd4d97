//! Running a model a piece at a time, on all samples at once.
//!
//! Only one piece's weights are prepared at a time, and only the tensors that later pieces read are kept. So memory
//! follows the largest layer, and not the model.

use rustc_hash::{FxHashMap, FxHashSet};

use super::rounding::scattered;
use crate::error::{Result, invalid};
use crate::infer::Facts;
use crate::inputs::Samples;
use crate::ir::{DeclaredDim, DimSize, Model, NodeId, ValueId, ValueInfo};
use crate::runtimes::{Engine, Session, SessionOptions, Tensors};
use crate::support::interrupt;
use crate::tensor::{DType, Tensor};

/// Samples are left out where the tensors between two pieces would take more than this.
const MOST_BYTES: usize = 512 << 20;
const MOST_SAMPLES: usize = 512;

/// The tensors of one sample that are still to be read.
type Live = FxHashMap<ValueId, Tensor>;

pub(super) struct Walk<'a> {
    pub model: &'a Model,
    pub facts: &'a Facts,
    pub options: &'a SessionOptions,
}

impl Walk<'_> {
    /// Shows `visit` what each of the `wanted` values of the main graph holds in each sample.
    pub fn run(
        &self,
        samples: &Samples,
        wanted: &FxHashSet<ValueId>,
        mut visit: impl FnMut(ValueId, &[&Tensor]) -> Result<()>,
    ) -> Result<()> {
        let (model, nodes) = (self.model, self.ancestors(wanted));
        let reads = nodes.iter().enumerate().flat_map(|(at, &node)| model.dependencies(node).map(move |of| (of, at)));
        let last_read: FxHashMap<ValueId, usize> = reads.collect();
        let mut show = |values: &[ValueId], live: &[Live]| {
            let mut values = values.iter().filter(|value| wanted.contains(value));
            values.try_for_each(|value| visit(*value, &Vec::from_iter(live.iter().filter_map(|live| live.get(value)))))
        };

        let inputs: Vec<ValueId> = model.required_inputs().map(|port| port.value()).collect();
        let mut live = self.load(samples, &inputs)?;
        show(&inputs, &live)?;
        let mut start = 0;
        for (at, &node) in nodes.iter().enumerate() {
            if !model[node].outputs().iter().flatten().any(|output| wanted.contains(output)) {
                continue;
            }
            let is_read_later = |value: &ValueId| last_read.get(value).is_some_and(|&last| last > at);
            let made = nodes[start..=at].iter().flat_map(|&node| model[node].outputs()).flatten().copied();
            let outputs: Vec<ValueId> = made.filter(|value| wanted.contains(value) || is_read_later(value)).collect();
            // A sequence, or a value of unknown type, cannot be handed from one piece to the next.
            if outputs.iter().all(|&value| self.facts.get(value).dtype.is_some()) {
                self.advance(&nodes[start..=at], &outputs, &mut live)?;
                show(&outputs, &live)?;
                live.iter_mut().for_each(|live| live.retain(|value, _| is_read_later(value)));
                start = at + 1;
            }
        }
        Ok(())
    }

    /// The nodes that some values depend on, in order.
    fn ancestors(&self, values: &FxHashSet<ValueId>) -> Vec<NodeId> {
        let (mut needed, mut nodes) = (values.clone(), Vec::from_iter(self.model.nodes(self.model.main())));
        nodes.reverse();
        nodes.retain(|&node| {
            let is_needed = self.model[node].outputs().iter().flatten().any(|output| needed.contains(output));
            needed.extend(self.model.dependencies(node).filter(|_| is_needed));
            is_needed
        });
        nodes.reverse();
        nodes
    }

    fn load(&self, samples: &Samples, inputs: &[ValueId]) -> Result<Vec<Live>> {
        let (mut all, mut bytes) = (Vec::new(), 0);
        let keep = |feed: &Tensors| {
            if bytes < MOST_BYTES {
                let fed = |&input: &ValueId| Some((input, feed.get(&self.model[input].name)?.clone()));
                all.push(Live::from_iter(inputs.iter().filter_map(fed)));
                bytes += feed.values().map(Tensor::byte_len).sum::<usize>();
            }
            Ok(())
        };
        samples.spread(MOST_SAMPLES).for_each(self.model, |_, _| {}, keep)?;
        Ok(all)
    }

    /// Runs some nodes on each sample, and adds their outputs to it. ONNX Runtime runs what the native engine cannot.
    fn advance(&self, nodes: &[NodeId], outputs: &[ValueId], live: &mut Vec<Live>) -> Result<()> {
        let mut inputs: Vec<ValueId> = nodes.iter().flat_map(|&node| self.model.dependencies(node)).collect();
        inputs.retain(|input| live[0].contains_key(input));
        inputs.sort_unstable();
        inputs.dedup();
        let declare =
            |&value: &ValueId| (value, ValueInfo::of_tensor(self.facts.get(value).dtype.unwrap_or(DType::F32), None));
        let ports = inputs.iter().map(|&input| (input, declaration(input, live))).collect();
        let piece = self.model.extract(nodes, ports, outputs.iter().map(declare).collect());
        let name = |value: &ValueId| &self.model[*value].name;
        let run = |session: &mut dyn Session, live: &mut Live| {
            interrupt::check()?;
            let mut results = session.run(&inputs.iter().map(|of| (name(of).clone(), live[of].clone())).collect())?;
            for output in outputs {
                let result = results.swap_remove(name(output));
                live.insert(*output, result.ok_or_else(|| invalid!("a run gave no `{}`", name(output)))?);
            }
            Ok(())
        };
        let mut start = |engine: Engine| -> Result<Box<dyn Session>> {
            let mut session = engine.load(&piece, self.options)?;
            run(&mut *session, &mut live[0]).map(|()| session)
        };
        let mut session = match start(Engine::Native) {
            Err(error) if !error.ends_the_work() && Engine::Ort.require().is_ok() => start(Engine::Ort)?,
            started => started?,
        };
        thin(live);
        live[1..].iter_mut().try_for_each(|live| run(&mut *session, live))
    }
}

/// Keeps the first sample, and as many others as fit if they are like it.
fn thin(live: &mut Vec<Live>) {
    let room = (MOST_BYTES / live[0].values().map(Tensor::byte_len).sum::<usize>().max(1)).max(1);
    if room < live.len() {
        *live = scattered(live.len(), room).map(|at| std::mem::take(&mut live[at])).collect();
    }
}

/// The type of a value, with the sizes that all samples agree on.
fn declaration(value: ValueId, live: &[Live]) -> ValueInfo {
    let (first, shapes) = (&live[0][&value], || live.iter().map(|live| live[&value].shape()));
    let size = |(axis, &size): (usize, &usize)| match shapes().all(|shape| shape[axis] == size) {
        true => DeclaredDim::from(DimSize::Value(size as i64)),
        false => DimSize::Unknown.into(),
    };
    let has_rank = shapes().all(|shape| shape.len() == first.rank());
    ValueInfo::of_tensor(first.dtype(), has_rank.then(|| first.shape().iter().enumerate().map(size).collect()))
}
