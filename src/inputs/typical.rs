//! Sizes like those of real data: a photograph, a second of sound, a paragraph.

use indexmap::IndexMap;

use super::roles::Role;
use super::sizes::{Axis, fit_mask};
use super::{Input, Sizes};
use crate::dim::Symbol;
use crate::tensor::DType;

/// What a dynamic axis seems to count. Where the inputs that share it disagree, the earlier kind wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Batch,
    Colors,
    Tokens,
    VolumeSide,
    ImageSide,
    Samples,
    Frames,
}

/// How many sizes the longest list in [`Kind::sizes`] has.
pub(super) const RUNGS: usize = 12;

impl Kind {
    /// The sizes to try in turn, and how much longer each further axis of the kind is.
    fn sizes(self) -> (&'static [usize], usize) {
        match self {
            Kind::Batch => (&[], 1),
            Kind::Colors => (&[3, 3, 3, 1], 0),
            Kind::Tokens => (&[72, 64, 32, 16], 8),
            Kind::VolumeSide => (&[32, 16], 16),
            Kind::ImageSide => (&[224, 256, 384, 224, 128, 64, 32], 96),
            // Streaming models take one window, with or without the end of the one before.
            Kind::Samples => (&[16000, 4096, 1536, 1280, 1024, 576, 512, 400, 288, 256, 160, 64], 160),
            Kind::Frames => (&[200, 128, 64, 32, 16], 8),
        }
    }

    fn of(input: &Input, position: usize, has_batch: bool, has_tokens: bool) -> Kind {
        let (axes, rank) = (&input.axes, input.axes.len());
        let is_open = |axis: &Axis| matches!(axis, Axis::Open(_));
        let is_signal = input.dtype.is_float() || matches!(input.dtype, DType::U8 | DType::I16);
        // A recurrent state is laid out as [layers, batch, width].
        let is_state = is_signal && has_batch && position == 1 && rank >= 3 && !is_open(&axes[0]);
        match position {
            0 if rank > 1 || !is_signal && input.role != Role::Mask && has_batch => Kind::Batch,
            _ if is_state => Kind::Batch,
            _ if rank == 4 && is_signal && position == 1 && axes[1..].iter().all(is_open) => Kind::Colors,
            // A decoder's cache has the rank of an image, but a fixed width.
            _ if rank == 4 && has_tokens && !is_open(&axes[3]) && !is_open(&axes[1]) => Kind::Tokens,
            _ if rank == 4 && is_signal => Kind::ImageSide,
            _ if rank > 4 => Kind::VolumeSide,
            _ if rank < 3 && (!is_signal || input.role == Role::Mask) => Kind::Tokens,
            _ if position + 1 == rank && (rank < 3 || axes[1] == Axis::Fixed(1)) => Kind::Samples,
            _ => Kind::Frames,
        }
    }
}

/// Which axes of one kind get unequal sizes. Those expose a model that takes one axis for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unequal {
    None,
    AllButBatches,
    All,
}

/// One choice of typical sizes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Layout {
    pub(super) batch: usize,
    /// The position in each kind's list of sizes.
    pub(super) rung: usize,
    pub(super) unequal: Unequal,
    /// Whether sequences are several times as long as usual, to pass the end of an attention window.
    pub(super) is_long: bool,
}

/// The inputs, with a name of its own on each dynamic axis that the model ties to no other and the caller did not size.
pub(super) fn untie(inputs: &[Input], pinned: &Sizes) -> Vec<Input> {
    let mut untied = inputs.to_vec();
    for input in &mut untied {
        for (position, axis) in input.axes.iter_mut().enumerate() {
            let is_tied = matches!(input.symbols.get(position), Some(Some(Symbol::Named(_))));
            if matches!(axis, Axis::Open(name) if !is_tied && !pinned.contains_key(name)) {
                *axis = Axis::Open(format!("{}@{position}", input.name));
            }
        }
    }
    untied
}

/// Whether an input looks things up in a table.
pub(super) fn has_tokens(inputs: &[Input]) -> bool {
    inputs.iter().any(|input| matches!(input.role, Role::Index(_)))
}

/// Sizes every dynamic axis.
pub(super) fn choose(inputs: &[Input], pinned: &Sizes, layout: Layout) -> Sizes {
    let has_batch = inputs.iter().any(|input| matches!(input.axes[..], [Axis::Open(_), _, ..]));
    let has_tokens = has_tokens(inputs);
    let mut kinds = IndexMap::<&String, Kind>::new();
    for input in inputs {
        for (position, axis) in input.axes.iter().enumerate() {
            if let Axis::Open(name) = axis {
                let kind = Kind::of(input, position, has_batch, has_tokens);
                kinds.entry(name).and_modify(|known| *known = kind.min(*known)).or_insert(kind);
            }
        }
    }
    let mut sizes = Sizes::new();
    let mut seen = std::collections::BTreeMap::<Kind, usize>::new();
    for (name, kind) in kinds {
        let (ladder, step) = kind.sizes();
        let first = ladder.get(layout.rung).or(ladder.last()).copied().unwrap_or(layout.batch);
        let first = if layout.is_long && matches!(kind, Kind::Tokens | Kind::Frames) { 7 * first } else { first };
        let differs = layout.unequal == Unequal::All || layout.unequal == Unequal::AllButBatches && kind != Kind::Batch;
        let earlier = seen.entry(kind).or_default();
        let size = first + if differs { step * (*earlier % 4) } else { 0 };
        *earlier += 1;
        sizes.insert(name.clone(), pinned.get(name).copied().unwrap_or(size));
    }
    fit_mask(inputs, pinned, &mut sizes);
    sizes
}
