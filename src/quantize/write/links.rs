//! Writing the [links](super::chains) between static layers, and the pairs on the results of both.
//!
//! ONNX Runtime has no integer kernel for ReduceMean, HardSigmoid or HardSwish, so for its CPU provider they are
//! spelled with operators that have one:
//!
//! ```text
//! ReduceMean(x)     =>  GlobalAveragePool(x)
//! HardSigmoid(x)    =>  Q(alpha·x + beta), on the grid from 0 to 1, where saturation does the clipping
//! HardSwish(x)      =>  x * HardSigmoid(x)
//! ```

use super::Writer;
use super::chains::{Chains, Link, Outcome};
use super::pairs::Rounded;
use crate::error::Result;
use crate::infer::Facts;
use crate::ir::{NodeId, ValueId};
use crate::quantize::ranges::{Grid, gate_of};
use crate::target::Target;
use crate::tensor::Tensor;

impl Writer<'_> {
    /// Rounds what a node reads, if it is a link.
    pub(super) fn link(&mut self, node: NodeId, chains: &Chains, facts: &Facts) -> Result<()> {
        let Some(&link) = chains.links.get(&node) else { return Ok(()) };
        self.go_before(node);
        match link {
            Link::Residual(slot) if self.plan.ranges.grid(self.input(node, slot)?).is_err() => {}
            Link::Residual(slot) => drop(self.round_operand(node, slot, None)?),
            Link::Moves => {
                let grid = self.round_operand(node, 0, None)?.grid;
                self.go_after(node);
                let outputs: Vec<ValueId> = self.model[node].outputs().iter().flatten().copied().collect();
                outputs.into_iter().for_each(|output| self.round_for_all(output, output, grid));
            }
            Link::Computes(count) => {
                let first = self.round_operand(node, 0, None)?;
                (1..count).try_for_each(|slot| self.round_operand(node, slot, None).map(drop))?;
                if let Some(&outcome) = chains.outcomes.get(&node).filter(|_| self.plan.recipe.target == Target::OrtCpu)
                {
                    self.respell(node, first, outcome, facts)?;
                }
            }
        }
        Ok(())
    }

    fn respell(&mut self, node: NodeId, x: Rounded, outcome: Outcome, facts: &Facts) -> Result<()> {
        let op = self.model[node].op().clone();
        let result = if let Some((slope, offset)) = gate_of(&self.plan.model, facts, node) {
            let sloped = self.dequantize(x.integers, Grid { scale: x.grid.scale * slope, ..x.grid }).real;
            let integer = self.constant("offset", Tensor::scalar(if offset > 0.0 { u8::MAX } else { 0 }));
            let offset = self.dequantize(integer, Grid::over([offset.min(0.0), offset.max(0.0)], false)).real;
            let sum = self.node("Add", [sloped, offset]);
            if op.is("HardSigmoid") {
                // Its own grid lies between 0 and 1.
                sum
            } else {
                let gate = self.pair(sum, Grid::over([0.0, 1.0], false)).real;
                self.node("Mul", [x.real, gate])
            }
        } else if op.is("ReduceMean") {
            let mean = self.node("GlobalAveragePool", [x.real]);
            if op.attributes.int("keepdims")? == Some(0) {
                let mean = self.pair(mean, outcome.grid).real;
                self.node("Flatten", [mean])
            } else {
                mean
            }
        } else {
            return Ok(());
        };
        self.round_result(node, result, outcome)?;
        self.remove(node);
        Ok(())
    }

    /// Rounds a node's result for all its readers, if the chains need that.
    pub(super) fn round_results(&mut self, node: NodeId, chains: &Chains) -> Result<()> {
        let Some(&outcome) = chains.outcomes.get(&node).filter(|_| !self.model[node].is_removed()) else {
            return Ok(());
        };
        self.round_result(node, self.output(node)?, outcome)
    }

    /// Puts `result`, rounded, in the place of what a node computes.
    fn round_result(&mut self, node: NodeId, result: ValueId, outcome: Outcome) -> Result<()> {
        self.go_after(node);
        self.round_for_all(self.output(outcome.absorbed.unwrap_or(node))?, result, outcome.grid);
        outcome.absorbed.into_iter().for_each(|clamp| self.remove(clamp));
        Ok(())
    }

    /// Makes the readers of `old` read `value` on a grid.
    fn round_for_all(&mut self, old: ValueId, value: ValueId, grid: Grid) {
        let readers = self.model[old].uses().to_vec();
        let rounded = self.pair(value, grid);
        self.take_over(old, rounded.real, &readers);
        self.rounded.insert(rounded.real, rounded);
    }
}
