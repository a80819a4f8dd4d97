//! Group and instance normalization, in the layout that the input happens to have.

use super::epilogue::EpilogueMatcher;
use super::movement::only_reshapes;
use super::*;
use graphwright_kernels::{GroupNorm, Storage};

pub(super) const RULES: Rules = &[("InstanceNormalization", instance), ("GroupNormalization", group)];

/// With fewer channels, a vector of them would be mostly idle.
const MIN_CHANNELS_LAST: usize = 8;

fn group<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let x = task.input(0)?.float()?;
    let (&channels, groups) = (x.shape().get(1)?, usize::try_from(task.call().int("num_groups").ok()?).ok()?);
    require!(groups > 0 && channels % groups == 0);
    let scales = if task.node().opset < 21 { groups } else { channels };
    normalize(task, lowering, [x, task.output(0)?], [groups, scales])
}

/// PyTorch exports a group normalization as one of instances between two reshapes, which would undo channels-last.
fn instance<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (x, y) = (task.input(0)?.float()?, task.output(0)?);
    let &[batch, groups, ..] = x.shape() else { return None };
    let image =
        x.producer().filter(|&before| !task.is_widened() && only_reshapes(before)).and_then(|task| task.input(0));
    // A rule that took the reshape over has left its input undefined.
    let image = image.filter(|&image| lowering.is_ready(image));
    let image =
        image.filter(|image| matches!(*image.shape(), [rows, channels, ..] if rows == batch && channels % groups == 0));
    let after = lowering.follower(y).filter(|&after| only_reshapes(after) && after.reads_first(y));
    let ends = match image.zip(after) {
        Some((image, after)) if after.output(0)?.shape() == image.shape() => {
            lowering.absorb(after);
            [image, after.output(0)?]
        }
        _ => [x, y],
    };
    normalize(task, lowering, ends, [groups, groups])
}

fn normalize<'a>(
    task: Task<'a>,
    lowering: &mut Lowering<'a>,
    [x, y]: [Value<'a>; 2],
    [groups, scales]: [usize; 2],
) -> Option<()> {
    let (batch, channels, epsilon) = (x.shape()[0], x.shape()[1], task.call().float("epsilon").ok()?);
    let mut parameter =
        |position| Some(lowering.dense(task.input(position)?.float().filter(|x| x.shape() == [scales])?));
    let parameters = [parameter(1)?, parameter(2)?];
    let channels_last = Layout::channels_last(x.shape());
    let (storage, layout) = if channels >= MIN_CHANNELS_LAST && lowering.operand(x).matches(&channels_last) {
        (Storage::ChannelsLast, channels_last)
    } else {
        (Storage::Planar, Layout::dense(x.shape()))
    };
    let (input, mut matcher) = (lowering.arranged(x, layout.clone()), EpilogueMatcher::new(y));
    let (pixels, activation) = (x.len() / (batch * channels), matcher.activation(lowering));
    let kernel = GroupNorm { batch, channels, pixels, groups, epsilon, storage, activation };

    let mut step = Step::new("group norm").flops(7 * x.len());
    let (x, parameters) = (step.read(&input), parameters.map(|parameter| step.read(&parameter)));
    let y = step.write(&lowering.output_in(matcher.value, layout));
    let scratch = step.write(&lowering.allocate_floats(&[kernel.scratch_len()]));
    lowering.emit(step, move |io| {
        let parameters = parameters.each_ref().map(|parameter| io.read_all(parameter));
        kernel.run(io.read_all(&x), parameters, io.write(y), io.write(scratch), io.workspace);
        Ok(())
    });
    Some(())
}
