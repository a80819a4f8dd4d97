//! Runs programs stage by stage. Between two stages may lie a node whose output shapes only a run can tell.

use std::time::Instant;

use super::control::{self, Runner};
use super::interpret::Interpreter;
use super::memory::{Blocks, Datum};
use super::observe::Observer;
use super::program::{Node, Program, Slot};
use super::stages::Stages;
use crate::error::{Context, Result};
use crate::tensor::Tensor;
use graphwright_kernels::Workspace;

/// What one caller needs to run a plan's programs.
pub(super) struct Machine<'a> {
    pub stages: &'a Stages,
    pub blocks: &'a mut Blocks,
    pub workspace: &'a mut Workspace,
    pub observer: Option<&'a mut Observer>,
}

impl Machine<'_> {
    /// Runs a program. `live` has an entry for each slot: the inputs before, and the outputs after.
    pub fn execute(&mut self, program: &Program, live: &mut [Option<Datum>]) -> Result<()> {
        crate::support::interrupt::check()?;
        let mut position = 0;
        while position < program.nodes.len() {
            let stage = self.stages.get(program, position, live)?;
            stage.run(program, live, self.blocks, self.workspace, self.observer.as_deref_mut())?;
            let next = stage.end + usize::from(stage.is_blocked);
            if stage.is_blocked {
                let (node, start) = (&program.nodes[stage.end], Instant::now());
                let before = self.observer.as_ref().map(|observer| observer.total);
                self.run_between_stages(program, node, live).context(|| node.describe())?;
                if let Some((observer, before)) = self.observer.as_mut().zip(before) {
                    // The steps of its bodies have entries of their own.
                    observer.lone_node(program, stage.end, start.elapsed().saturating_sub(observer.total - before));
                }
            }
            if next < program.nodes.len() {
                for slot in program.nodes[position..next].iter().flat_map(Node::reads) {
                    live[slot].take_if(|_| program.lifetimes[slot] <= next);
                }
            }
            position = next;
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
        self.execute(program, &mut live)?;
        Ok(program.outputs.iter().map(|&slot| tensor_in(program, &live, slot)).collect())
    }
}

/// The value of a slot that is constant or live.
pub(super) fn tensor_in(program: &Program, live: &[Option<Datum>], slot: Slot) -> Tensor {
    let varying = || live[slot].as_ref().expect("a live slot has a value").to_tensor();
    program.constant(slot).cloned().unwrap_or_else(varying)
}
