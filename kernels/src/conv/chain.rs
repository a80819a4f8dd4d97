//! Several convolutions and pools in a row, run a band of rows at a time.
//!
//! Light layers on large images spend their time moving the images through memory. In a chain, each layer keeps
//! only the rows that the next one needs, in a buffer that stays in the L2 cache. Rows that two bands share are
//! kept rather than computed again, except where two threads meet.

use std::ops::Range;

use super::{ConvShape, Convolution, Epilogue, Filters, Storage};
use crate::simd::LINE;
use crate::tiling::{pieces, share};
use crate::workspace::Disjoint;
use crate::{Axis, Pooling, Workspace};

/// The floats in an image batch that is worth keeping out of memory.
const MIN_SAVED_LEN: usize = 128 * 1024;

/// The most floats of weights in a chain. Each band reads them all, so they must stay in the cache.
const MAX_WEIGHTS: usize = 64 * 1024;

/// The floats that all the buffers of one thread should have together.
const BUFFERS_LEN: usize = 64 * 1024;

/// One layer.
#[derive(Debug)]
pub enum Link {
    Conv(Convolution),
    Pool(Pooling),
}

/// What a link needs to run: for a convolution, its filters and its epilogue.
pub type LinkOperands<'a> = Option<(&'a Filters, Epilogue<'a>)>;

impl Link {
    fn axes(&self) -> [Axis; 2] {
        match self {
            Link::Conv(conv) => conv.shape.axes,
            Link::Pool(pooling) => pooling.axes,
        }
    }

    /// The floats in a row of the input, and in one of the result.
    fn row_lens(&self) -> [usize; 2] {
        let (columns, [channels, features]) = match self {
            Link::Conv(Convolution { shape, .. }) => (shape.axes[1], [shape.channels, shape.features]),
            Link::Pool(pooling) => (pooling.axes[1], [pooling.channels; 2]),
        };
        [columns.input * channels, columns.output * features]
    }

    fn weights(&self) -> usize {
        if let Link::Conv(Convolution { shape, .. }) = self { shape.features * shape.depth() } else { 0 }
    }

    /// Whether any band of rows can be computed apart, at no extra cost.
    fn is_divisible(&self) -> bool {
        let rows = self.axes()[0];
        let meets_input = rows.pad < rows.reach(1) as isize && rows.position(rows.output - 1, 0) < rows.input as isize;
        let goes_row_by_row = match self {
            Link::Conv(conv) => !conv.is_transposed && !conv.is_winograd(),
            Link::Pool(_) => true,
        };
        meets_input && rows.output > 1 && goes_row_by_row
    }

    /// The rows of the input that some rows of the result need. A planar image cannot be cut.
    fn source_rows(&self, band: &Range<usize>) -> Range<usize> {
        let rows = self.axes()[0];
        if matches!(self, Link::Conv(Convolution { storage: Storage::Planar, .. })) {
            return 0..rows.input;
        }
        let end = rows.position(band.end - 1, rows.taps - 1) + 1;
        rows.position(band.start, 0).max(0) as usize..rows.input.min(end as usize)
    }

    /// The same layer for a band of one image, on one thread.
    fn for_band(&self, band: &Range<usize>) -> Link {
        let ([rows, columns], source) = (self.axes(), self.source_rows(band));
        let pad = source.start as isize - rows.position(band.start, 0);
        let axes = [Axis { input: source.len(), output: band.len(), pad, ..rows }, columns];
        match self {
            Link::Conv(conv) => {
                let shape = ConvShape { batch: 1, axes, ..conv.shape };
                Link::Conv(Convolution::with_winograd_tile(shape, conv.storage, None, conv.isa, 1))
            }
            Link::Pool(pooling) => Link::Pool(Pooling { axes, ..*pooling }),
        }
    }

    pub fn run(&self, x: &[f32], operands: LinkOperands, y: &mut [f32], workspace: &mut Workspace) {
        match (self, operands) {
            (Link::Conv(conv), Some((filters, epilogue))) => conv.run(x, filters, epilogue, y, workspace),
            (Link::Conv(_), None) => panic!("a convolution needs its filters"),
            (Link::Pool(pooling), _) => pooling.run(x, y, workspace),
        }
    }
}

/// What one link does for one band. Rows are those of its whole result.
#[derive(Debug)]
struct Turn {
    link: usize,
    /// The floats of its buffer that are still needed, and move to the start.
    kept: Range<usize>,
    /// The rows that it computes after those, and the layer that does so if there are any.
    fresh: Range<usize>,
    layer: Option<Link>,
    /// The floats that it reads, within the image or the buffer before it.
    source: Range<usize>,
}

/// Layers of which each reads only the result of the one before it.
#[derive(Debug)]
pub struct Chain {
    links: Vec<Link>,
    batch: usize,
    /// The place of each link's buffer in a task's scratch memory. The last link has none.
    buffers: Vec<Range<usize>>,
    /// Rows of the last result, and the turns that compute them for one image.
    routes: Vec<(Range<usize>, Vec<Turn>)>,
    /// For each task, its images and their routes.
    tasks: Vec<Vec<(usize, usize)>>,
}

impl Chain {
    /// The most links in a chain.
    pub const MAX_LINKS: usize = 8;

    /// Whether the links run faster as a chain than with the last one apart.
    pub fn pays(links: &[Link], batch: usize) -> bool {
        let [.., before, _] = links else { return false };
        links.len() <= Chain::MAX_LINKS
            && links.iter().all(Link::is_divisible)
            && batch * before.axes()[0].output * before.row_lens()[1] >= MIN_SAVED_LEN
            && links.iter().map(Link::weights).sum::<usize>() <= MAX_WEIGHTS
            && buffer_lens(links, 1).iter().sum::<usize>() <= 3 * BUFFERS_LEN
    }

    /// Plans links for which [`pays`](Self::pays) holds.
    pub fn new(links: Vec<Link>, batch: usize, threads: usize) -> Chain {
        let height = links[links.len() - 1].axes()[0].output;
        let fits = |band: &usize| buffer_lens(&links, *band).iter().sum::<usize>() <= BUFFERS_LEN;
        let band = (2..=height).take_while(fits).last().unwrap_or(1);
        Chain::with_band(links, batch, band, threads)
    }

    /// Like [`new`](Self::new), with at most so many rows of the last result in each band.
    pub(crate) fn with_band(links: Vec<Link>, batch: usize, band: usize, threads: usize) -> Chain {
        let mut end = 0;
        let place = |len: usize| {
            let start = end;
            end += len.next_multiple_of(LINE);
            start..end
        };
        let buffers = buffer_lens(&links, band).into_iter().map(place).collect();
        let height = links[links.len() - 1].axes()[0].output;
        let (mut routes, mut tasks) =
            (Vec::<(Range<usize>, _)>::new(), vec![Vec::new(); threads.clamp(1, batch * height)]);
        let count = tasks.len();
        for (index, task) in tasks.iter_mut().enumerate() {
            let lines = share(batch * height, index, count);
            for image in lines.start / height..lines.end.div_ceil(height) {
                let rows = lines.start.saturating_sub(image * height)..height.min(lines.end - image * height);
                let known = routes.iter().position(|(known, _)| *known == rows);
                task.push((image, known.unwrap_or(routes.len())));
                if known.is_none() {
                    routes.push((rows.clone(), route(&links, rows, band)));
                }
            }
        }
        Chain { links, batch, buffers, routes, tasks }
    }

    /// The floats of scratch memory that [`run`](Self::run) needs.
    pub fn scratch_len(&self) -> usize {
        self.tasks.len() * self.buffers.last().map_or(0, |buffer| buffer.end)
    }

    pub fn run(
        &self,
        x: &[f32],
        operands: &[LinkOperands],
        y: &mut [f32],
        scratch: &mut [f32],
        workspace: &mut Workspace,
    ) {
        let last = self.links.len() - 1;
        let (height, row_len) = (self.links[last].axes()[0].output, self.links[last].row_lens()[1]);
        assert_eq!([y.len(), scratch.len()], [self.batch * height * row_len, self.scratch_len()]);
        let (y, image_len) = (Disjoint::new(y), x.len() / self.batch);
        workspace.for_each_chunk(scratch, self.scratch_len() / self.tasks.len(), |task, scratch, workspace| {
            for &(image, route) in &self.tasks[task] {
                for Turn { link, kept, fresh, layer, source } in &self.routes[route].1 {
                    let (before, own) =
                        scratch.split_at_mut(link.checked_sub(1).map_or(0, |link| self.buffers[link].end));
                    own.copy_within(kept.clone(), 0);
                    let Some(layer) = layer else { continue };
                    let x = if *link == 0 { &x[image * image_len..] } else { &before[self.buffers[link - 1].start..] };
                    // Where the fresh rows lie in the link's whole result.
                    let (rows, row_len) = (self.links[*link].axes()[0].output, layer.row_lens()[1]);
                    let (start, len) = ((image * rows + fresh.start) * row_len, fresh.len() * row_len);
                    let y = if *link == last {
                        // SAFETY: these rows lie within `y`, and only this task has them.
                        unsafe { std::slice::from_raw_parts_mut(y.at(start), len) }
                    } else {
                        &mut own[kept.len()..][..len]
                    };
                    let operands = operands[*link].map(|(filters, epilogue)| {
                        let residual = epilogue.residual.map(|residual| &residual[start..][..len]);
                        (filters, Epilogue { residual, ..epilogue })
                    });
                    layer.run(&x[source.clone()], operands, y, workspace);
                }
            }
        });
    }
}

/// The floats in the buffer of each link but the last.
fn buffer_lens(links: &[Link], mut band: usize) -> Vec<usize> {
    let mut lens = vec![0; links.len() - 1];
    for (len, reader) in lens.iter_mut().zip(&links[1..]).rev() {
        band = reader.axes()[0].reach(band).min(reader.axes()[0].input);
        *len = band * reader.row_lens()[0];
    }
    lens
}

/// The turns that compute some rows of the last result, in order.
fn route(links: &[Link], rows: Range<usize>, band: usize) -> Vec<Turn> {
    let (mut turns, mut held) = (Vec::new(), vec![0..0; links.len()]);
    let band = rows.len().div_ceil(rows.len().div_ceil(band));
    for mut wanted in pieces(rows, band) {
        let first = turns.len();
        // Each link asks the one before it for what it needs.
        for (index, link) in links.iter().enumerate().rev() {
            let [source_len, row_len] = link.row_lens();
            let old = std::mem::replace(&mut held[index], wanted.clone());
            let fresh = wanted.start.max(old.end)..wanted.end;
            let kept = if wanted.start < old.end { wanted.start - old.start..old.len() } else { 0..0 };
            let layer = (!fresh.is_empty()).then(|| link.for_band(&fresh));
            wanted = if layer.is_some() { link.source_rows(&fresh) } else { 0..0 };
            // A buffer starts with the first row that is wanted of it.
            let source = if index == 0 { wanted.clone() } else { 0..wanted.len() };
            let (kept, source) =
                (kept.start * row_len..kept.end * row_len, source.start * source_len..source.end * source_len);
            turns.push(Turn { link: index, kept, fresh, layer, source });
            if wanted.is_empty() {
                break;
            }
        }
        turns[first..].reverse();
    }
    turns
}
