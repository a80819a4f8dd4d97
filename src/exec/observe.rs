//! What a run did, as data: the time of each step, and the plan that it followed.

use std::time::Duration;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::Serialize;

use super::program::Program;
use super::stage::{Instruction, Stage};
use super::step::{Access, Place};

/// The kernel name of a node that runs on the reference evaluator.
pub(super) const EVALUATOR: &str = "evaluator";
/// The share of a run from which the evaluator is worth naming.
const NOTABLE_SHARE: f64 = 0.1;

/// What one step of a run took. A step in the body of a loop has one entry for all its iterations.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Timing {
    /// The name of the first node that the step covers, or else of that node's first output.
    pub label: String,
    /// The operators that it covers, such as `MatMul+Add+Relu`.
    pub op: String,
    /// The kernel that ran. `evaluator` is the slow, general one.
    pub kernel: &'static str,
    /// The elapsed time.
    pub time: Duration,
    /// The arithmetic operations, with a multiply-add as two; 0 for steps that only move data, and the evaluator.
    pub flops: u64,
}

/// An operator that ran on the reference evaluator, for want of a kernel.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SlowOperator {
    /// The operator.
    pub op: String,
    /// Its share of the run's time, from 0 to 1.
    pub share: f64,
}

impl SlowOperator {
    /// The operators on the evaluator, slowest first, if together they took over a tenth of the time.
    pub fn among(timings: &[Timing]) -> Vec<SlowOperator> {
        let total = timings.iter().map(|timing| timing.time).sum::<Duration>().max(Duration::from_nanos(1));
        let mut shares = IndexMap::<&str, f64>::new();
        for timing in timings.iter().filter(|timing| timing.kernel == EVALUATOR) {
            *shares.entry(&timing.op).or_default() += timing.time.div_duration_f64(total);
        }
        if shares.values().sum::<f64>() <= NOTABLE_SHARE {
            return Vec::new();
        }
        let slowest_first = shares.sorted_by(|_, a, _, b| b.total_cmp(a));
        slowest_first.map(|(op, share)| SlowOperator { op: op.to_owned(), share }).collect()
    }
}

/// Steps that were planned together for one set of shapes, or one node that runs between two such stages.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StagePlan {
    /// The bytes of each buffer that the steps share.
    pub buffers: Vec<usize>,
    /// In the order in which they run.
    pub steps: Vec<StepPlan>,
}

/// One call of a kernel.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepPlan {
    /// As [`Timing::label`].
    pub node: String,
    /// As [`Timing::op`].
    pub op: String,
    /// As [`Timing::kernel`].
    pub kernel: &'static str,
    /// As [`Timing::flops`].
    pub flops: u64,
    /// What it reads.
    pub reads: Vec<OperandPlan>,
    /// What it writes, scratch memory included.
    pub writes: Vec<OperandPlan>,
}

/// The type, the layout and the memory of an operand.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OperandPlan {
    /// The element type.
    pub dtype: String,
    /// The shape, as the kernel sees it.
    pub shape: Vec<usize>,
    /// The distance between neighbours along each axis, in elements, unless the operand is row-major without gaps.
    pub strides: Option<Vec<usize>>,
    /// `buffer`, `constant`, `packed` for weights in a kernel's own order, or `input` for a value from before the stage.
    pub memory: &'static str,
    /// The position in [`StagePlan::buffers`], if it lies in one.
    pub buffer: Option<usize>,
}

impl OperandPlan {
    fn of(access: &Access) -> OperandPlan {
        let (memory, buffer) = match access.place {
            Place::Constant(_) => ("constant", None),
            Place::Imported(_) => ("input", None),
            Place::Temporary(block) => ("buffer", Some(block)),
        };
        let strides = (!access.layout.is_dense()).then(|| access.layout.strides.to_vec());
        OperandPlan { dtype: access.dtype.to_string(), shape: access.layout.shape.to_vec(), strides, memory, buffer }
    }
}

/// Listens to a run.
#[derive(Default)]
pub(super) struct Observer {
    /// By program, first node, position in the stage, and kernel.
    timings: IndexMap<(usize, usize, usize, &'static str), Timing, FxBuildHasher>,
    /// The time of all steps so far.
    pub total: Duration,
    /// If wanted, the first stage that ran at each place: by program, the node at its end, and whether it is that node.
    stages: Option<IndexMap<(usize, usize, bool), StagePlan, FxBuildHasher>>,
}

impl Observer {
    pub fn of_stages() -> Observer {
        Observer { stages: Some(IndexMap::default()), ..Observer::default() }
    }

    pub fn into_timings(self) -> Vec<Timing> {
        self.timings.into_values().collect()
    }

    pub fn into_stages(self) -> Vec<StagePlan> {
        self.stages.unwrap_or_default().into_values().filter(|stage| !stage.steps.is_empty()).collect()
    }

    pub fn stage(&mut self, program: &Program, stage: &Stage) {
        let Some(stages) = &mut self.stages else { return };
        let step = |Instruction { step, nodes, .. }: &Instruction| {
            let packed = step.packed.iter().map(|(dtype, shape)| OperandPlan {
                dtype: dtype.to_string(),
                shape: shape.to_vec(),
                strides: None,
                memory: "packed",
                buffer: None,
            });
            let reads = step.reads.iter().map(OperandPlan::of).chain(packed).collect();
            StepPlan {
                flops: step.flops,
                reads,
                writes: step.writes.iter().map(OperandPlan::of).collect(),
                ..bare_step(program, nodes, step.kernel)
            }
        };
        let plan =
            || StagePlan { buffers: stage.block_sizes.clone(), steps: stage.instructions.iter().map(step).collect() };
        stages.entry((program.id, stage.end, false)).or_insert_with(plan);
    }

    pub fn step(
        &mut self,
        program: &Program,
        (index, nodes): (usize, &[usize]),
        (kernel, flops): (&'static str, u64),
        time: Duration,
    ) {
        let timing =
            self.timings.entry((program.id, nodes.first().copied().unwrap_or(0), index, kernel)).or_insert_with(|| {
                let StepPlan { node, op, .. } = bare_step(program, nodes, kernel);
                Timing { label: node, op, kernel, time: Duration::ZERO, flops: 0 }
            });
        (timing.time, timing.flops, self.total) =
            (timing.time + time, timing.flops.saturating_add(flops), self.total + time);
    }

    /// Hears of a node that ran between two stages.
    pub fn lone_node(&mut self, program: &Program, position: usize, time: Duration) {
        let kernel = match &program.nodes[position] {
            node if node.prepared.is_some() => "prepared",
            node if node.bodies.is_empty() => EVALUATOR,
            _ => "control flow",
        };
        self.step(program, (usize::MAX, &[position]), (kernel, 0), time);
        if let Some(stages) = &mut self.stages {
            let plan = || StagePlan { buffers: Vec::new(), steps: vec![bare_step(program, &[position], kernel)] };
            stages.entry((program.id, position, true)).or_insert_with(plan);
        }
    }
}

fn bare_step(program: &Program, nodes: &[usize], kernel: &'static str) -> StepPlan {
    let nodes = || nodes.iter().map(|&position| &program.nodes[position]);
    let op = nodes().map(|node| node.op.op_type.as_str()).collect::<Vec<_>>().join("+");
    let node = nodes().next().map(|node| node.label.clone()).unwrap_or_default();
    StepPlan { node, op, kernel, flops: 0, reads: Vec::new(), writes: Vec::new() }
}
