//! A stretch of a program, specialized to the shapes of its inputs: a list of steps, and the memory they share.

use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;

use super::memory::{Block, Blocks, Datum};
use super::observe::Observer;
use super::program::{Program, Slot};
use super::step::{Access, Code, Io, Place, Step};
use super::trace::Assumption;
use crate::error::{Context, Result};
use crate::tensor::{DType, Tensor};
use graphwright_kernels::Workspace;

pub(super) struct Stage {
    /// The position of the first node after the stage.
    pub end: usize,
    /// Whether that node must run on its own.
    pub is_blocked: bool,
    /// For each node, a hash of what the trace knew about its operands.
    pub fingerprints: Vec<u64>,
    pub assumptions: Vec<(Slot, Assumption)>,
    pub instructions: Vec<Instruction>,
    pub exports: Vec<(Slot, Export)>,
    /// The bytes that each block must hold.
    pub block_sizes: Vec<usize>,
}

pub(super) struct Instruction {
    pub step: Step,
    pub code: Code,
    /// The positions of the nodes that it stands for.
    pub nodes: SmallVec<[usize; 4]>,
}

/// A value that outlives the stage.
pub(super) enum Export {
    Known(Tensor),
    Block {
        dtype: DType,
        shape: Arc<[usize]>,
        block: usize,
    },
    /// An imported cache, which has grown to this shape.
    Cache {
        from: Slot,
        shape: Arc<[usize]>,
    },
}

impl Stage {
    /// Whether the stage was made for values like these.
    pub fn suits(&self, live: &[Option<Datum>]) -> bool {
        let holds =
            |(slot, assumption): &(Slot, Assumption)| live[*slot].as_ref().is_some_and(|x| assumption.holds_for(x));
        // A cache is among the last operands, and is the likeliest to differ.
        self.assumptions.iter().rev().all(holds)
    }

    /// Runs the steps, and adds the exports to the live values.
    pub fn run(
        &self,
        program: &Program,
        live: &mut [Option<Datum>],
        blocks: &mut Blocks,
        workspace: &mut Workspace,
        mut observer: Option<&mut Observer>,
    ) -> Result<()> {
        for (number, &bytes) in self.block_sizes.iter().enumerate() {
            blocks.prepare(number, bytes)?;
        }
        observer.iter_mut().for_each(|observer| observer.stage(program, self));
        for (index, instruction) in self.instructions.iter().enumerate() {
            crate::support::interrupt::check()?;
            let Instruction { step, nodes, .. } = instruction;
            let start = observer.is_some().then(Instant::now);
            let place = || nodes.first().map(|&node| program.nodes[node].describe()).unwrap_or_default();
            instruction.run(live, blocks, workspace).context(place)?;
            if let Some((observer, start)) = observer.as_mut().zip(start) {
                observer.step(program, (index, nodes), (step.kernel, step.flops), start.elapsed());
            }
        }
        for (slot, export) in &self.exports {
            live[*slot] = match export {
                Export::Known(tensor) => Some(Datum::Known(tensor.clone())),
                Export::Block { dtype, shape, block } => Some(Datum::Block {
                    dtype: *dtype,
                    shape: Arc::clone(shape),
                    block: blocks.get(*block).clone(),
                    room: None,
                }),
                Export::Cache { from, shape } => live[*from].as_ref().map(|cache| cache.grown_to(shape)),
            };
        }
        Ok(())
    }
}

impl Instruction {
    fn run(&self, imports: &mut [Option<Datum>], blocks: &mut Blocks, workspace: &mut Workspace) -> Result<()> {
        let Step { reads, writes, .. } = &self.step;
        // Taking the targets out lets the step borrow them mutably, and all other blocks beside them.
        let mut take = |write: &Access| match write.place {
            Place::Temporary(block) => Ok((blocks.numbered[block].take().expect("it was prepared"), None)),
            Place::Imported(slot) => {
                imports[slot].take().expect("the stage's assumptions were checked").into_unshared()
            }
            Place::Constant(_) => unreachable!("a constant is never written"),
        };
        let mut taken: SmallVec<[(Block, _); 4]> = writes.iter().map(&mut take).collect::<Result<_>>()?;
        let targets =
            taken.iter_mut().zip(writes).map(|((block, _), write)| &mut block.bytes_mut()[..write.span]).collect();
        let outcome = (self.code)(&mut Io { workspace, reads, imports, blocks, targets });
        for ((block, cache), write) in taken.into_iter().zip(writes) {
            match (&write.place, cache) {
                (&Place::Imported(slot), Some((dtype, shape, room))) => {
                    imports[slot] = Some(Datum::Block { dtype, shape, block, room })
                }
                (&Place::Temporary(number), _) => blocks.numbered[number] = Some(block),
                _ => unreachable!("a block goes back to where it was taken from"),
            }
        }
        outcome
    }
}
