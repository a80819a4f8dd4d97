//! A stretch of a program, specialized to the shapes of its inputs: a list of steps, and the memory they share.

use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;

use super::Timing;
use super::memory::{Block, Blocks, Datum};
use super::program::{Node, Slot};
use super::step::{Code, Io, Place, Step, Write};
use super::trace::Assumption;
use crate::error::{Context, Result};
use crate::tensor::{DType, Tensor};
use graphwright_kernels::Workspace;

pub(super) struct Stage {
    /// The position of the first node after the stage.
    pub end: usize,
    assumptions: Vec<(Slot, Assumption)>,
    instructions: Vec<Instruction>,
    exports: Vec<(Slot, Export)>,
    /// The bytes that each block must hold.
    block_sizes: Vec<usize>,
}

pub(super) struct Instruction {
    pub step: Step,
    pub code: Code,
    pub origin: Origin,
}

/// The nodes that a step stands for.
pub(super) struct Origin {
    label: String,
    op_types: Vec<String>,
}

impl Origin {
    pub fn of<'a>(nodes: impl Iterator<Item = &'a Node>) -> Origin {
        let mut nodes = nodes.peekable();
        let label = nodes.peek().map(|node| node.label.clone()).unwrap_or_default();
        Origin { label, op_types: nodes.map(|node| node.op.op_type.clone()).collect() }
    }

    fn describe(&self) -> String {
        format!("{} `{}`", self.op_types.first().map_or("", String::as_str), self.label)
    }

    pub fn timing(&self, kernel: &'static str, flops: u64, since: Instant) -> Timing {
        Timing { time: since.elapsed(), label: self.label.clone(), op: self.op_types.join("+"), kernel, flops }
    }
}

/// A value that outlives the stage.
pub(super) enum Export {
    Known(Tensor),
    Block { dtype: DType, shape: Arc<[usize]>, block: usize },
}

impl Stage {
    /// Drops the steps whose results nothing reads, and assigns a block to each temporary.
    pub fn new(
        end: usize,
        assumptions: Vec<(Slot, Assumption)>,
        instructions: Vec<Instruction>,
        exports: Vec<(Slot, Export)>,
        temporaries: &[usize],
    ) -> Stage {
        let mut stage = Stage { end, assumptions, instructions, exports, block_sizes: Vec::new() };
        let last_reads = stage.drop_dead_steps(temporaries.len());
        stage.assign_blocks(temporaries, &last_reads);
        stage
    }

    /// Also finds the last reader of each temporary.
    fn drop_dead_steps(&mut self, temporaries: usize) -> Vec<LastRead> {
        let mut last_reads = vec![LastRead::Never; temporaries];
        for (_, export) in &self.exports {
            if let Export::Block { block, .. } = export {
                last_reads[*block] = LastRead::Outside;
            }
        }
        let mut kept = Vec::new();
        for instruction in self.instructions.drain(..).rev() {
            if instruction.step.writes.iter().any(|write| last_reads[write.temporary] != LastRead::Never) {
                for read in &instruction.step.reads {
                    if let Place::Temporary(temporary) = read.place
                        && last_reads[temporary] == LastRead::Never
                    {
                        last_reads[temporary] = LastRead::Before(kept.len());
                    }
                }
                kept.push(instruction);
            }
        }
        self.instructions.extend(kept.into_iter().rev());
        last_reads
    }

    fn assign_blocks(&mut self, sizes: &[usize], last_reads: &[LastRead]) {
        let mut block_of = vec![0; sizes.len()];
        // Most recently freed last.
        let mut free: Vec<usize> = Vec::new();
        let steps = self.instructions.len();
        for (position, Instruction { step, .. }) in self.instructions.iter_mut().enumerate() {
            let mut dying = Vec::new();
            for write in &mut step.writes {
                let (size, last_read) = (sizes[write.temporary], last_reads[write.temporary]);
                // An export gets a block of its own, since the caller may keep it.
                let reused = (last_read != LastRead::Outside).then(|| take_block(&mut free, &self.block_sizes, size));
                let block = reused.flatten().unwrap_or_else(|| {
                    self.block_sizes.push(0);
                    self.block_sizes.len() - 1
                });
                self.block_sizes[block] = self.block_sizes[block].max(size);
                dying.extend((last_read == LastRead::Never).then_some(block));
                block_of[std::mem::replace(&mut write.temporary, block)] = block;
            }
            for read in &mut step.reads {
                if let Place::Temporary(temporary) = &mut read.place {
                    let (block, last_read) = (block_of[*temporary], last_reads[*temporary]);
                    if last_read == LastRead::Before(steps - 1 - position) && !dying.contains(&block) {
                        dying.push(block);
                    }
                    *temporary = block;
                }
            }
            free.extend(dying);
        }
        for (_, export) in &mut self.exports {
            if let Export::Block { block, .. } = export {
                *block = block_of[*block];
            }
        }
    }

    /// Whether the stage was made for values like these.
    pub fn suits(&self, live: &[Option<Datum>]) -> bool {
        let holds =
            |(slot, assumption): &(Slot, Assumption)| live[*slot].as_ref().is_some_and(|x| assumption.holds_for(x));
        self.assumptions.iter().all(holds)
    }

    /// Runs the steps, and adds the exports to the live values.
    pub fn run(
        &self,
        live: &mut [Option<Datum>],
        blocks: &mut Blocks,
        workspace: &mut Workspace,
        mut timings: Option<&mut Vec<Timing>>,
    ) -> Result<()> {
        for (number, &bytes) in self.block_sizes.iter().enumerate() {
            blocks.prepare(number, bytes)?;
        }
        for instruction in &self.instructions {
            crate::support::interrupt::check()?;
            let Instruction { step, origin, .. } = instruction;
            let start = timings.is_some().then(Instant::now);
            instruction.run(live, blocks, workspace).context(|| origin.describe())?;
            if let Some((timings, start)) = timings.as_mut().zip(start) {
                timings.push(origin.timing(step.kernel, step.flops, start));
            }
        }
        for (slot, export) in &self.exports {
            live[*slot] = Some(match export {
                Export::Known(tensor) => Datum::Known(tensor.clone()),
                Export::Block { dtype, shape, block } => {
                    Datum::Block { dtype: *dtype, shape: Arc::clone(shape), block: blocks.get(*block).clone() }
                }
            });
        }
        Ok(())
    }
}

impl Instruction {
    fn run(&self, imports: &[Option<Datum>], blocks: &mut Blocks, workspace: &mut Workspace) -> Result<()> {
        let Step { reads, writes, .. } = &self.step;
        // Taking the targets out lets the step borrow them mutably, and all other blocks beside them.
        let take = |write: &Write| blocks.numbered[write.temporary].take().expect("it was prepared");
        let mut taken: SmallVec<[Block; 8]> = writes.iter().map(take).collect();
        let targets =
            taken.iter_mut().zip(writes).map(|(block, write)| &mut block.bytes_mut()[..write.bytes]).collect();
        let outcome = (self.code)(&mut Io { workspace, reads, imports, blocks, targets });
        taken.into_iter().zip(writes).for_each(|(block, write)| blocks.numbered[write.temporary] = Some(block));
        outcome
    }
}

#[derive(Clone, Copy, PartialEq)]
enum LastRead {
    Never,
    /// By the step that has this many others after it.
    Before(usize),
    Outside,
}

/// The free block that was used last, and so is likeliest to be in a cache, among those of about the right size.
/// Failing that, the largest of those that are too small.
fn take_block(free: &mut Vec<usize>, block_sizes: &[usize], size: usize) -> Option<usize> {
    let fitting = free.iter().rposition(|&block| (size..=size.saturating_mul(4)).contains(&block_sizes[block]));
    let smaller = || (0..free.len()).filter(|&i| block_sizes[free[i]] < size).max_by_key(|&i| block_sizes[free[i]]);
    fitting.or_else(smaller).map(|index| free.remove(index))
}
