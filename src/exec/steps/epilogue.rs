//! The element-wise tasks after a kernel that it can do on the way, while its results are still in registers.

use super::movement::only_reshapes;
use super::normalize::Skip;
use super::*;
use crate::ops::{activation_of, biased_activation_of};
use graphwright_kernels::Activation;

/// Follows an `f32` result through the tasks that alone read it. Ask for what the kernel can do, in the order in
/// which it does it, and then define [`value`](Self::value) instead of the task's own output.
pub(super) struct EpilogueMatcher<'a> {
    /// The output of the last task that was taken over.
    pub value: Value<'a>,
    crosses_reshapes: bool,
    /// The second half of a task that adds a bias and then applies this.
    pending: Option<Activation>,
}

impl<'a> EpilogueMatcher<'a> {
    pub fn new(value: Value<'a>) -> Self {
        EpilogueMatcher { value, crosses_reshapes: false, pending: None }
    }

    /// For a kernel that writes in row-major order. The final value and a residual may then have another shape.
    pub fn across_reshapes(self) -> Self {
        EpilogueMatcher { crosses_reshapes: true, ..self }
    }

    /// Takes over the addition of a vector that runs along the last axis, if that has this length.
    pub fn bias(&mut self, lowering: &mut Lowering<'a>, len: usize) -> Option<Value<'a>> {
        let (bias, activation) = self.take(lowering, |task, x| {
            let activation = if is_addition(task) { None } else { Some(biased_activation_of(&task.call())?) };
            require!(activation.is_none() || task.reads_first(x));
            let bias = task.other_input(x)?;
            let fits = bias.len() == len && bias.shape().last() == Some(&len) && x.shape().last() == Some(&len);
            fits.then_some((bias, activation))
        })?;
        self.pending = activation;
        Some(bias)
    }

    /// Takes over the addition of a value of the same shape.
    pub fn residual(&mut self, lowering: &mut Lowering<'a>) -> Option<Value<'a>> {
        self.take(lowering, |task, x| {
            task.other_input(x).filter(|other| is_addition(task) && other.shape() == x.shape())
        })
    }

    /// Takes over an activation, if there is one.
    pub fn activation(&mut self, lowering: &mut Lowering<'a>) -> Activation {
        let next = |task: Task, x: Value| activation_of(&task.call()).filter(|_| task.reads_first(x));
        self.pending.take().or_else(|| self.take(lowering, next)).unwrap_or_default()
    }

    /// Takes over the next task if it keeps the size, its other inputs are ready, and `accept(task, input)` agrees.
    fn take<T>(
        &mut self,
        lowering: &mut Lowering<'a>,
        accept: impl FnOnce(Task<'a>, Value<'a>) -> Option<T>,
    ) -> Option<T> {
        let (x, task, reshapes) = self.next(lowering)?;
        let y = task.only_output()?.float().filter(|y| y.shape() == x.shape() && !y.is_constant())?;
        let accepted = accept(task, x)?;
        reshapes.into_iter().chain([task]).for_each(|task| lowering.absorb(task));
        self.value = y;
        Some(accepted)
    }

    /// Takes over a SkipLayerNormalization, if the kernel adds the other operand and any bias, which are returned.
    /// `has_room` says whether it can add a bias of that length.
    pub fn skip(
        &mut self,
        lowering: &mut Lowering<'a>,
        has_room: impl Fn(usize) -> bool,
    ) -> Option<(Skip<'a>, Value<'a>)> {
        let (x, task, reshapes) = self.next(lowering)?;
        let (first, second) = (task.input(0)?, task.input(1)?);
        require!(first.slot == x.slot || second.slot == x.slot);
        let other = if task.reads_first(x) { second } else { first };
        let skip = Skip::of(task, lowering).filter(|skip| skip.bias.is_none_or(|bias| has_room(bias.len())))?;
        require!(other.shape() == x.shape());
        reshapes.into_iter().chain([task]).for_each(|task| lowering.absorb(task));
        self.value = x;
        Some((skip, other))
    }

    /// The next task beyond any reshapes, if its other inputs are ready: its input, itself, and those reshapes.
    fn next(&self, lowering: &Lowering<'a>) -> Option<(Value<'a>, Task<'a>, Vec<Task<'a>>)> {
        let (mut x, mut reshapes) = (self.value, Vec::new());
        let mut task = lowering.follower(x).filter(|_| self.pending.is_none())?;
        while self.crosses_reshapes && only_reshapes(task) && task.reads_first(x) {
            reshapes.push(task);
            x = task.output(0)?;
            task = lowering.follower(x)?;
        }
        let is_usable = |input: Value| input.slot == x.slot || (lowering.is_ready(input) && input.float().is_some());
        task.inputs().all(is_usable).then_some((x, task, reshapes))
    }
}

/// Before opset 7, Add broadcast by other rules.
pub(super) fn is_addition(task: Task) -> bool {
    (task.is("Add") && task.node().opset >= 7) || task.is("Sum")
}
