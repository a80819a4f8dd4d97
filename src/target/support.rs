//! Asking a target's table about a node, or about a file.

use serde::Serialize;

use super::Target;
use super::condition::{Condition, Usage};
use super::table::{Mark, Table};
use crate::error::{Result, unsupported};
use crate::ir::{Model, NCHWC, Operator};
use crate::tensor::DType;

/// What becomes of a node that a target lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Consequence {
    /// The model does not load, or does not run.
    Fails,
    /// The node runs on the CPU, and its operands are copied there and back.
    FallsBack,
}

/// Why a target does not run a node itself.
#[derive(Clone, Debug)]
pub(crate) struct Lack {
    pub consequence: Consequence,
    /// A clause that names the runtime.
    pub reason: String,
}

/// That a target runs a node, perhaps with a reservation, or why it does not.
pub(crate) type Support = Result<Option<Mark>, Lack>;

impl Target {
    /// The runtime and the version that the target's table describes, as in `OpenCV 5.1.0`.
    pub fn runtime(self) -> &'static str {
        self.table().map_or("any runtime", |table| table.runtime)
    }

    /// Whether ONNX Runtime loads the model, whichever provider then runs it.
    pub(crate) fn is_onnx_runtime(self) -> bool {
        self == Target::OrtCpu || self.table().is_some_and(|table| table.fallback == Some(Target::OrtCpu))
    }

    /// Whether ONNX's own shape inference may decide if a model loads.
    pub(crate) fn relies_on_onnx_inference(self) -> bool {
        self == Target::Any || self.is_onnx_runtime()
    }

    /// Whether the target runs a node. `any` has no table, and so no objection.
    pub(crate) fn support(self, usage: &Usage) -> Support {
        let Some(table) = self.table().filter(|_| !usage.op.is("Constant")) else { return Ok(None) };
        if self == Target::Native {
            // It would evaluate the blocked layout, but element by element.
            let runs = crate::exec::can_run(usage.op, usage.opset) && usage.op.domain() != NCHWC;
            return if runs { Ok(None) } else { Err(table.lack(Consequence::Fails, usage.op, "")) };
        }
        let lacking = match table.kernel_for(usage) {
            Ok(mark) => {
                let hard_limits = table.entry(usage.op).into_iter().flat_map(|entry| &entry.hard_limits);
                let breach = table.first_breach(hard_limits, usage);
                return breach.map_or(Ok(mark), |how| Err(table.lack(Consequence::Fails, usage.op, &how)));
            }
            Err(how) => how,
        };
        match table.fallback.map(|fallback| fallback.support(usage)) {
            // ONNX Runtime places the parts of an inlined function one by one.
            Some(Ok(Some(Mark::Inlined))) => Ok(Some(Mark::Inlined)),
            Some(Ok(_)) => Err(table.lack(Consequence::FallsBack, usage.op, &lacking)),
            Some(Err(_)) | None => Err(table.lack(Consequence::Fails, usage.op, &lacking)),
        }
    }

    /// Refuses a model whose opset or IR version the target does not load, and names the nearest that it does.
    pub(crate) fn check_loads(self, model: &Model) -> Result<()> {
        let Some(Table { runtime, opsets, ir_version, .. }) = self.table() else { return Ok(()) };
        let (opset, given) = (model.opset(), model.header.ir_version);
        let nearest = opset.clamp(*opsets.start(), *opsets.end());
        let remedy = format!("`optimize --opset {nearest}` converts it");
        // A model that uses other domains only has no opset.
        if opset != 0 && opset != nearest {
            let bound = if opset > nearest { "up to" } else { "from" };
            return Err(unsupported!("{runtime} loads opsets {bound} {nearest}, and the model has {opset}; {remedy}"));
        }
        if given > *ir_version {
            return Err(unsupported!(
                "{runtime} loads IR versions up to {ir_version}, and the model has {given}; {remedy}"
            ));
        }
        Ok(())
    }

    /// Whether the target has an operator in some opset and type.
    pub(crate) fn has_operator(self, op: &Operator) -> bool {
        self == Target::Native || self.table().is_none_or(|table| table.entry(op).is_some())
    }

    /// The newest opset that the target loads.
    pub(crate) fn newest_opset(self) -> i64 {
        self.table().map_or(crate::ops::NEWEST_OPSET, |table| *table.opsets.end())
    }

    /// The last opset in which the target runs an operator, if it loads later ones.
    pub(crate) fn last_opset_of(self, op: &Operator) -> Option<i64> {
        let kernels = &self.table()?.entry(op)?.kernels;
        let last = kernels.iter().map(|kernel| *kernel.opsets.end()).max()?;
        (op.domain().is_empty() && last < self.newest_opset()).then_some(last)
    }
}

impl Table {
    /// The mark of the first kernel that takes a node, or else how the node differs from the nearest one.
    fn kernel_for(&self, usage: &Usage) -> Result<Option<Mark>, String> {
        let entry = self.entry(usage.op).ok_or_else(String::new)?;
        let mut nearest = (usize::MAX, format!("in opset {}", usage.opset));
        for kernel in entry.kernels.iter().filter(|kernel| kernel.opsets.contains(&usage.opset)) {
            let conditions = kernel.conditions.iter().chain(&entry.limits);
            let breaches: Vec<String> =
                conditions.filter_map(|condition| self.first_breach([condition], usage)).collect();
            match breaches.first() {
                None => return Ok(kernel.mark),
                Some(how) => nearest = nearest.min((breaches.len(), how.clone())),
            }
        }
        Err(nearest.1)
    }

    fn first_breach<'c>(&self, conditions: impl IntoIterator<Item = &'c Condition>, usage: &Usage) -> Option<String> {
        let is_among = |dtype: DType, listed: &[DType]| {
            listed.contains(&dtype)
                || (self.widened.contains(&dtype) && listed.contains(&DType::F32))
                || self.known_types.as_ref().is_some_and(|known| !known.contains(&dtype))
        };
        conditions.into_iter().find_map(|condition| condition.breach(usage, &is_among))
    }

    fn lack(&self, consequence: Consequence, op: &Operator, how: &str) -> Lack {
        Lack { consequence, reason: format!("{} has no {op} {how}", self.runtime).trim_end().to_owned() }
    }
}
