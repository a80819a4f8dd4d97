//! Drops the steps of a stage whose results nothing reads, and lets the rest share blocks of memory.

use super::stage::{Export, Instruction, Stage};
use super::step::{Access, Place};

/// How many of the most recently freed blocks are considered for a result, which keeps planning linear.
const CANDIDATES: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum LastRead {
    Never,
    /// By the step that has this many others after it.
    Before(usize),
    Outside,
}

impl Stage {
    /// Turns the numbers of temporaries, whose sizes are given, into those of blocks.
    pub(super) fn plan_memory(&mut self, temporaries: &[usize]) {
        let last_reads = self.drop_dead_steps(temporaries.len());
        self.assign_blocks(temporaries, last_reads);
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
            let is_needed =
                |write: &Access| write.temporary().is_none_or(|temporary| last_reads[temporary] != LastRead::Never);
            if instruction.step.writes.iter().any(is_needed) {
                for temporary in instruction.step.reads.iter().filter_map(Access::temporary) {
                    if last_reads[temporary] == LastRead::Never {
                        last_reads[temporary] = LastRead::Before(kept.len());
                    }
                }
                kept.push(instruction);
            }
        }
        self.instructions.extend(kept.into_iter().rev());
        last_reads
    }

    fn assign_blocks(&mut self, sizes: &[usize], mut last_reads: Vec<LastRead>) {
        let mut block_of = vec![0; sizes.len()];
        // Most recently freed last.
        let mut free: Vec<usize> = Vec::new();
        let steps = self.instructions.len();
        for (position, Instruction { step, .. }) in self.instructions.iter_mut().enumerate() {
            let mut dying = Vec::new();
            for write in &mut step.writes {
                let Place::Temporary(temporary) = &mut write.place else { continue };
                let (size, last_read) = (sizes[*temporary], last_reads[*temporary]);
                // An export gets a block of its own, since the caller may keep it.
                let reused = (last_read != LastRead::Outside).then(|| take_block(&mut free, &self.block_sizes, size));
                let block = reused.flatten().unwrap_or_else(|| {
                    self.block_sizes.push(0);
                    self.block_sizes.len() - 1
                });
                self.block_sizes[block] = self.block_sizes[block].max(size);
                dying.extend((last_read == LastRead::Never).then_some(block));
                block_of[std::mem::replace(temporary, block)] = block;
            }
            for read in &mut step.reads {
                let Place::Temporary(temporary) = &mut read.place else { continue };
                if last_reads[*temporary] == LastRead::Before(steps - 1 - position) {
                    last_reads[*temporary] = LastRead::Never;
                    dying.push(block_of[*temporary]);
                }
                *temporary = block_of[*temporary];
            }
            free.extend(dying);
        }
        for (_, export) in &mut self.exports {
            if let Export::Block { block, .. } = export {
                *block = block_of[*block];
            }
        }
    }
}

/// The free block that was used last, and so is likeliest to be in a cache, among those of about the right size.
/// Failing that, the largest of those that are too small.
fn take_block(free: &mut Vec<usize>, block_sizes: &[usize], size: usize) -> Option<usize> {
    let (candidates, size_of) =
        (free.len().saturating_sub(CANDIDATES)..free.len(), |index: usize| block_sizes[free[index]]);
    let fitting = candidates.clone().rfind(|&index| (size..=size.saturating_mul(4)).contains(&size_of(index)));
    let smaller = || candidates.filter(|&index| size_of(index) < size).max_by_key(|&index| size_of(index));
    fitting.or_else(smaller).map(|index| free.remove(index))
}
