//! Reading the tensors inside a model.

use smallvec::smallvec;

use super::{ChangedTensor, Suspect};
use crate::check::verify::tolerance::Precision;
use crate::check::{Baseline, Difference};
use crate::infer::Facts;
use crate::ir::{Model, ValueId, ValueInfo};
use crate::runtimes::Tensors;
use crate::tensor::Tensor;

/// An engine, and inputs on which the fault shows.
pub(super) struct Probe<'a> {
    pub baseline: &'a Baseline<'a>,
    pub inputs: &'a Tensors,
}

impl Probe<'_> {
    /// The content of values of the main graph, or `None` for each one that is not a tensor or cannot be computed.
    pub fn read(&self, model: &Model, values: &[ValueId]) -> Vec<Option<Tensor>> {
        let (mut probed, main, facts) = (model.clone(), model.main(), Facts::of(model));
        probed.header.opsets.import("", 17);
        let mut copy = |&value: &ValueId| {
            let copy = probed.add_value(main, "probe");
            probed.append_node(main, "Identity".into(), smallvec![Some(value)], smallvec![Some(copy)]);
            let info = facts.get(value).dtype.map(|dtype| ValueInfo::of_tensor(dtype, None));
            probed.add_output(main, copy, info.unwrap_or_default());
            copy
        };
        let copies: Vec<ValueId> = values.iter().map(&mut copy).collect();
        probed.make_names_unique();
        let outputs = self.baseline.load(&probed).and_then(|mut session| session.run(self.inputs)).unwrap_or_default();
        copies.iter().map(|&copy| outputs.get(&probed[copy].name).cloned()).collect()
    }

    /// A rewrite can change only the values that it replaces. Of those, this is the first that moves by more than
    /// rounding, or else the first that moves at all.
    pub fn changed_tensor(&self, suspect: &Suspect) -> Option<ChangedTensor> {
        let (old, new): (Vec<ValueId>, Vec<ValueId>) = match suspect.host() {
            Some(host) => suspect.before[host].outputs().iter().flatten().map(|&output| (output, output)).unzip(),
            None => {
                // A new value that nothing reads is dropped at once.
                let stays = |&(_, new): &(ValueId, ValueId)| !suspect.after[new].uses().is_empty();
                suspect.rewrite.replaced.iter().copied().filter(stays).unzip()
            }
        };
        let precision = Precision::of(suspect.before);
        let contents = self.read(suspect.before, &old).into_iter().zip(self.read(suspect.after, &new));
        let moved = old.iter().zip(contents).filter_map(|(&value, (was, is))| {
            let (was, is) = was.zip(is)?;
            let difference = Difference::between(&was, &is, precision == Precision::Quantized);
            let is_rounding = difference.size <= precision.tolerance(was.dtype()).limit;
            let name = suspect.before[value].name.clone();
            (difference.size > 0.0).then_some((is_rounding, ChangedTensor { name, difference }))
        });
        moved.min_by_key(|&(is_rounding, _)| is_rounding).map(|(_, tensor)| tensor)
    }
}
