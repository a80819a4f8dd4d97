//! The steps for convolutions and pools, alone or in a chain. Their results are channels-last.

use std::sync::Arc;

use smallvec::SmallVec;

use super::epilogue::EpilogueMatcher;
use super::non_finite::NonFiniteFallback;
use super::volume::Depth;
use super::*;
use crate::exec::lower::Settings;
use crate::exec::step::Io;
use crate::exec::weights::Prepared;
use crate::ops::Window;
use graphwright_kernels::{Activation, Axis, Chain, Epilogue, Filters, Link, LinkOperands, Storage};

pub(super) const RULES: Rules = &[
    ("Conv", layers),
    ("com.microsoft.FusedConv", layers),
    ("ConvTranspose", layers),
    ("MaxPool", layers),
    ("AveragePool", layers),
];

/// What a kernel does beyond its window.
pub(super) struct Layer<'a> {
    pub task: Task<'a>,
    /// The axis of a volume that the kernel finds stacked into its channels.
    pub depth: Option<Depth>,
    pub residual: Option<Value<'a>>,
    pub activation: Activation,
    pub y: Value<'a>,
    pub flops: usize,
}

/// A convolution's operands, as a running step finds them.
struct ConvSources {
    filters: Arc<Prepared<Filters>>,
    fallback: Option<NonFiniteFallback>,
    bias: Option<Source>,
    residual: Option<Source>,
    activation: Activation,
}

/// The kernel for a convolution or a pool, if the task is one that a kernel can take.
fn plan_layer(task: Task, is_channels_last: bool, settings: Settings) -> Option<(Link, Layer)> {
    match RULES.iter().find(|(name, _)| task.is(name))?.0 {
        "MaxPool" | "AveragePool" => pool::pool(task).filter(|(_, layer)| layer.y.float().is_some()),
        "ConvTranspose" => conv::conv_transpose(task, settings),
        _ => conv::conv(task, is_channels_last, settings),
    }
}

/// Lowers a layer, with as many of those after it as are faster in a chain.
fn layers<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (x, settings) = (task.input(0).filter(|x| x.rank() > 2)?, lowering.settings);
    let (link, mut layer) = plan_layer(task, lowering.operand(x).matches(&Layout::channels_last(x.shape())), settings)?;
    layer.absorb_tail(&link, lowering);
    let (mut y, mut links, mut layers) = (layer.y, vec![link], vec![layer]);
    while let Some((link, mut layer)) = next_layer(y, lowering) {
        links.push(link);
        if !Chain::pays(&links, x.shape()[0]) {
            links.pop();
            break;
        }
        lowering.absorb(layer.task);
        layer.absorb_tail(links.last()?, lowering);
        y = layer.y;
        layers.push(layer);
    }

    let name = match &links[..] {
        [Link::Conv(conv)] => conv.name(),
        [Link::Pool(_)] => "pool",
        _ => "conv chain",
    };
    let mut step = Step::new(name).flops(layers.iter().map(|layer| layer.flops).fold(0, usize::saturating_add));
    let sources = links.iter().zip(&layers).map(|(link, layer)| layer.sources(link, &mut step, lowering));
    let sources: Vec<_> = sources.collect::<Option<_>>()?;
    let is_planar = matches!(&links[0], Link::Conv(conv) if conv.storage() == Storage::Planar);
    let input = if is_planar { lowering.dense(x) } else { lowering.arranged(x, Layout::channels_last(x.shape())) };
    let input = match (layers[0].depth, &links[0]) {
        (Some(depth), Link::Conv(conv)) => depth.stack(lowering, &input, conv.storage())?,
        _ => input,
    };
    let (input, y) = (step.read(&input), step.write(&lowering.output_in(y, Layout::channels_last(y.shape()))));
    if links.len() == 1 {
        lowering.emit(step, move |io| {
            let (x, operands) = (io.read_all(&input), operands(&sources[0], io));
            let fallback = sources[0].as_ref().and_then(|sources| sources.fallback.as_ref());
            if let (Link::Conv(conv), Some(fallback), Some((_, epilogue))) = (&links[0], fallback, operands)
                && fallback.is_needed(x)
            {
                return fallback.run(conv, x, epilogue, io.write(y), io.workspace);
            }
            links[0].run(x, operands, io.write(y), io.workspace);
            Ok(())
        });
        return Some(());
    }
    let chain = Chain::new(links, x.shape()[0], settings.threads);
    let scratch = step.write(&lowering.allocate_floats(&[chain.scratch_len()]));
    lowering.emit(step, move |io| {
        let operands: SmallVec<[_; Chain::MAX_LINKS]> = sources.iter().map(|sources| operands(sources, io)).collect();
        chain.run(io.read_all(&input), &operands, io.write(y), io.write(scratch), io.workspace);
        Ok(())
    });
    Some(())
}

/// The layer that alone reads a result, as its image, if its other inputs are ready. Volumes form no chains.
fn next_layer<'a>(y: Value<'a>, lowering: &Lowering<'a>) -> Option<(Link, Layer<'a>)> {
    let task = lowering.follower(y).filter(|task| task.reads_first(y) && y.rank() <= 4)?;
    let is_ordinary = task.outputs().all(|output| !output.is_constant())
        && task.inputs().skip(1).all(|input| input.len() > 0 && lowering.is_ready(input));
    plan_layer(task, true, lowering.settings).filter(|_| is_ordinary)
}

impl<'a> Layer<'a> {
    /// Takes over an addition and an activation that follow a convolution.
    fn absorb_tail(&mut self, link: &Link, lowering: &mut Lowering<'a>) {
        if matches!(link, Link::Conv(_)) && self.activation == Activation::Identity {
            let mut matcher = EpilogueMatcher::new(self.y);
            self.residual = self.residual.or_else(|| matcher.residual(lowering));
            self.activation = matcher.activation(lowering);
            self.y = matcher.value;
        }
    }

    /// Packs a convolution's weights, and declares what it reads. The outer `None` means that memory ran out.
    fn sources(&self, link: &Link, step: &mut Step, lowering: &mut Lowering<'a>) -> Option<Option<ConvSources>> {
        let Link::Conv(conv) = link else { return Some(None) };
        let mut weights = lowering.operand(self.task.input(1)?);
        if let Some(depth) = self.depth {
            weights = depth.weights(lowering, weights.whole_constant()?)?;
        }
        let weights = weights.whole_constant()?;
        step.holds(weights.dtype(), weights.shape());
        Some(Some(ConvSources {
            filters: lowering.weights.prepare(weights, &conv.layout(), || conv.pack(&weights.values().ok()?))?,
            fallback: conv.is_winograd().then(|| NonFiniteFallback::new(weights, lowering.settings)).flatten(),
            bias: self.task.input(2).map(|bias| step.read(&lowering.dense(bias))),
            residual: self.residual.map(|z| step.read(&lowering.arranged(z, Layout::channels_last(z.shape())))),
            activation: self.activation,
        }))
    }
}

fn operands<'a, 'io: 'a>(sources: &'a Option<ConvSources>, io: &Io<'io>) -> LinkOperands<'a> {
    let ConvSources { filters, bias, residual, activation, .. } = sources.as_ref()?;
    let [bias, residual] = [bias, residual].map(|source| source.as_ref().map(|source| io.read_all(source)));
    Some((filters, Epilogue { bias, residual, activation: *activation }))
}

/// The depth of a window over a volume, and the rows and columns of any window. A signal is an image of one row.
pub(super) fn window_axes(
    window: &Window,
    pads: &[usize],
    input: &[usize],
    output: &[usize],
) -> Option<(Option<Axis>, [Axis; 2])> {
    let axis = |axis: usize| Axis {
        input: input[axis + 2],
        output: output[axis + 2],
        taps: window.kernel[axis],
        stride: window.strides[axis],
        dilation: window.dilations[axis],
        pad: pads[axis] as isize,
    };
    match (window.rank(), input.len(), output.len()) {
        (1, 3, 3) => Some((None, [Axis::pointwise(1), axis(0)])),
        (2, 4, 4) => Some((None, [axis(0), axis(1)])),
        (3, 5, 5) => Some((Some(axis(0)), [axis(1), axis(2)])),
        _ => None,
    }
}
