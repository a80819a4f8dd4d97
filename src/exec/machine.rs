//! Runs programs stage by stage. Between two stages may lie a node whose output shapes only a run can tell.

use std::ops::Range;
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
    /// Runs these nodes of a program. `live` has an entry for each slot: the inputs before, and the outputs after.
    pub fn execute(&mut self, program: &Program, nodes: Range<usize>, live: &mut [Option<Datum>]) -> Result<()> {
        crate::support::interrupt::check()?;
        let mut position = nodes.start;
        while position < nodes.end {
            let stage = self.stages.get(program, position..nodes.end, live)?;
            stage.run(program, live, self.blocks, self.workspace, self.observer.as_deref_mut())?;
            let next = stage.end + usize::from(stage.is_blocked);
            if stage.is_blocked {
                let (node, start) = (&program.nodes[stage.end], Instant::now());
                let before = self.observer.as_ref().map(|observer| observer.total);
                self.run_between_stages(program, stage.end, live).context(|| node.describe())?;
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

    fn run_between_stages(&mut self, program: &Program, position: usize, live: &mut [Option<Datum>]) -> Result<()> {
        let (node, read) = (&program.nodes[position], |slot| tensor_in(program, live, slot));
        let varying = |results: Vec<Tensor>| results.iter().map(Datum::varying).collect::<Result<Vec<_>>>();
        let results = match node.bodies.len() {
            0 => varying(Interpreter::default().node(node, read)?)?,
            1 => varying(control::run(node, read, self)?)?,
            _ => self.run_branch(program, position, live)?,
        };
        for (output, result) in node.outputs.iter().zip(results) {
            if let Some(slot) = *output {
                live[slot] = Some(result);
            }
        }
        Ok(())
    }

    /// An If hands its values over as they are stored, so that a decoder's cache can grow in place in a branch.
    fn run_branch(&mut self, program: &Program, position: usize, live: &mut [Option<Datum>]) -> Result<Vec<Datum>> {
        let node = &program.nodes[position];
        let branch = control::branch(node, |slot| tensor_in(program, live, slot))?;
        let captures = branch.captures.iter().map(|&slot| datum_in(program, live, slot)).collect::<Result<_>>()?;
        for slot in node.reads() {
            live[slot].take_if(|_| program.lifetimes[slot] <= position + 1);
        }
        let results = self.run_body(&branch.program, captures)?;
        node.check_results(&results)?;
        Ok(results)
    }

    fn run_body(&mut self, program: &Program, inputs: Vec<Datum>) -> Result<Vec<Datum>> {
        let mut live = vec![None; program.constants.len()];
        program.inputs.iter().zip(inputs).for_each(|(&slot, input)| live[slot] = Some(input));
        self.execute(program, 0..program.nodes.len(), &mut live)?;
        program.outputs.iter().map(|&slot| datum_in(program, &live, slot)).collect()
    }
}

impl Runner for Machine<'_> {
    fn run(&mut self, program: &Program, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let inputs = inputs.iter().map(Datum::varying).collect::<Result<_>>()?;
        Ok(self.run_body(program, inputs)?.iter().map(Datum::to_tensor).collect())
    }
}

/// The value of a slot that is constant or live, in a form to whose content no stage is specialized.
pub(super) fn datum_in(program: &Program, live: &[Option<Datum>], slot: Slot) -> Result<Datum> {
    match &live[slot] {
        Some(datum @ Datum::Block { .. }) => Ok(datum.clone()),
        _ => Datum::varying(&tensor_in(program, live, slot)),
    }
}

/// The value of a slot that is constant or live.
pub(super) fn tensor_in(program: &Program, live: &[Option<Datum>], slot: Slot) -> Tensor {
    let varying = || live[slot].as_ref().expect("a live slot has a value").to_tensor();
    program.constant(slot).cloned().unwrap_or_else(varying)
}
