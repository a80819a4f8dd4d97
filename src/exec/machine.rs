//! Runs programs stage by stage. Between two stages lies a node whose output shapes only a run can tell.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::Timing;
use super::control::{self, Runner};
use super::interpret::Interpreter;
use super::lower::{Settings, lower};
use super::memory::{Blocks, Datum};
use super::program::{Node, Program, Slot};
use super::stage::{Origin, Stage};
use super::trace::Trace;
use super::weights::Weights;
use crate::error::{Context, Result};
use crate::tensor::Tensor;
use graphwright_kernels::Workspace;

/// How many specializations of one stretch of a program are kept. The oldest makes room.
const MAX_SPECIALIZATIONS: usize = 32;

/// A program's id, and the position of a node in it.
type Start = (usize, usize);

/// The stages made so far, which all sessions of a plan share.
pub(super) struct Stages {
    settings: Settings,
    made: RwLock<FxHashMap<Start, VecDeque<Arc<Stage>>>>,
    /// Locked while a stage is made, so that threads that miss together do the work once.
    weights: Mutex<Weights>,
}

impl Stages {
    pub fn new(settings: Settings) -> Stages {
        Stages { settings, made: RwLock::default(), weights: Mutex::default() }
    }

    fn find(&self, start: Start, live: &[Option<Datum>]) -> Option<Arc<Stage>> {
        let made = self.made.read().unwrap_or_else(PoisonError::into_inner);
        made.get(&start)?.iter().find(|stage| stage.suits(live)).cloned()
    }

    fn get(&self, program: &Program, position: usize, live: &[Option<Datum>]) -> Result<Arc<Stage>> {
        let start = (program.id, position);
        if let Some(stage) = self.find(start, live) {
            return Ok(stage);
        }
        let mut weights = self.weights.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(stage) = self.find(start, live) {
            return Ok(stage);
        }
        let stage = Arc::new(lower(Trace::new(program, position, live)?, self.settings, &mut weights));
        let mut made = self.made.write().unwrap_or_else(PoisonError::into_inner);
        let specializations = made.entry(start).or_default();
        specializations.push_front(Arc::clone(&stage));
        if specializations.len() > MAX_SPECIALIZATIONS {
            specializations.pop_back();
            weights.forget_unused();
        }
        Ok(stage)
    }
}

/// What one caller needs to run a plan's programs.
pub(super) struct Machine<'a> {
    pub stages: &'a Stages,
    pub blocks: &'a mut Blocks,
    pub workspace: &'a mut Workspace,
}

impl Machine<'_> {
    /// Runs a program. `live` has an entry for each slot: the inputs before, and the outputs after.
    pub fn execute(
        &mut self,
        program: &Program,
        live: &mut [Option<Datum>],
        mut timings: Option<&mut Vec<Timing>>,
    ) -> Result<()> {
        crate::support::interrupt::check()?;
        let mut position = 0;
        while position < program.nodes.len() {
            let stage = self.stages.get(program, position, live)?;
            stage.run(live, self.blocks, self.workspace, timings.as_deref_mut())?;
            let Some(node) = program.nodes.get(stage.end) else { break };
            let start = Instant::now();
            self.run_between_stages(program, node, live).context(|| node.describe())?;
            if let Some(timings) = &mut timings {
                timings.push(Origin::of([node].into_iter()).timing(
                    if node.prepared.is_some() { "prepared" } else { "evaluator" },
                    0,
                    start,
                ));
            }
            for slot in program.nodes[position..=stage.end].iter().flat_map(Node::reads) {
                live[slot].take_if(|_| program.lifetimes[slot] <= stage.end + 1);
            }
            position = stage.end + 1;
        }
        Ok(())
    }

    fn run_between_stages(&mut self, program: &Program, node: &Node, live: &mut [Option<Datum>]) -> Result<()> {
        let read = |slot| tensor_in(program, live, slot);
        let results = if node.bodies.is_empty() {
            Interpreter::default().node(node, read)
        } else {
            control::run(node, read, self)
        };
        for (output, result) in node.outputs.iter().zip(results?) {
            if let Some(slot) = *output {
                live[slot] = Some(Datum::varying(&result)?);
            }
        }
        Ok(())
    }
}

impl Runner for Machine<'_> {
    fn run(&mut self, program: &Program, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let mut live = vec![None; program.constants.len()];
        for (&slot, tensor) in program.inputs.iter().zip(inputs) {
            live[slot] = Some(Datum::varying(&tensor)?);
        }
        self.execute(program, &mut live, None)?;
        Ok(program.outputs.iter().map(|&slot| tensor_in(program, &live, slot)).collect())
    }
}

/// The value of a slot that is constant or live.
pub(super) fn tensor_in(program: &Program, live: &[Option<Datum>], slot: Slot) -> Tensor {
    let varying = || live[slot].as_ref().expect("a live slot has a value").to_tensor();
    program.constants[slot].clone().unwrap_or_else(varying)
}
