//! Choosing sizes for the axes that a model leaves open.

use indexmap::IndexMap;

use super::roles::Role;
use super::{Input, Sizes};

/// An axis of an input.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Axis {
    Fixed(usize),
    /// Axes of one name get one size. Those that the model does not name are named after their position.
    Open(String),
}

impl Axis {
    pub(super) fn size(&self, sizes: &Sizes) -> usize {
        match self {
            Axis::Fixed(size) => *size,
            Axis::Open(name) => sizes[name],
        }
    }

    fn name(&self) -> Option<&String> {
        match self {
            Axis::Fixed(_) => None,
            Axis::Open(name) => Some(name),
        }
    }
}

/// A way to size the dynamic axes, with one number for the small trial and one for the large.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scheme {
    /// For axes that always come first.
    batch: [usize; 2],
    /// For the first of the other axes.
    length: [usize; 2],
    /// How much longer each further axis is. Unequal sizes expose axes that were mixed up.
    spread: usize,
}

/// In the order to try them: small and unequal, then equal, then what strided convolutions need, then the least.
pub(super) const SCHEMES: [Scheme; 8] = [
    Scheme { batch: [1, 3], length: [5, 12], spread: 2 },
    Scheme { batch: [1, 2], length: [8, 16], spread: 0 },
    Scheme { batch: [1, 2], length: [32, 64], spread: 0 },
    Scheme { batch: [1, 2], length: [224, 256], spread: 0 },
    Scheme { batch: [2, 3], length: [2, 3], spread: 0 },
    Scheme { batch: [4, 12], length: [4, 12], spread: 0 },
    Scheme { batch: [1, 2], length: [4096, 16000], spread: 0 },
    Scheme { batch: [1, 2], length: [1, 1], spread: 0 },
];

/// Sizes every dynamic axis for the small (0) or large (1) trial.
pub(super) fn choose(inputs: &[Input], pinned: &Sizes, scheme: Scheme, trial: usize) -> Sizes {
    let mut sizes = Sizes::new();
    let mut length = scheme.length[trial];
    for (name, is_batch) in open_axes(inputs) {
        let size = if is_batch { scheme.batch[trial] } else { length };
        length += if is_batch { 0 } else { scheme.spread };
        sizes.insert(name.clone(), pinned.get(name).copied().unwrap_or(size));
    }
    fit_mask(inputs, pinned, &mut sizes);
    sizes
}

/// Each dynamic axis, and whether it is a batch: first in every input that has it.
pub(super) fn open_axes(inputs: &[Input]) -> IndexMap<&String, bool> {
    let mut axes = IndexMap::new();
    for (position, axis) in inputs.iter().flat_map(|input| input.axes.iter().enumerate()) {
        if let Some(name) = axis.name() {
            *axes.entry(name).or_insert(true) &= position == 0;
        }
    }
    axes
}

/// Makes a decoder's mask as long as the other inputs need it.
pub(super) fn fit_mask(inputs: &[Input], pinned: &Sizes, sizes: &mut Sizes) {
    if let Some((name, total)) = mask_length(inputs, sizes).filter(|(name, _)| !pinned.contains_key(*name)) {
        sizes[name] = total;
    }
}

/// A decoder's mask covers the cached positions and the new tokens, under a name that only masks have.
fn mask_length<'a>(inputs: &'a [Input], sizes: &Sizes) -> Option<(&'a String, usize)> {
    let (masks, others): (Vec<&Input>, Vec<&Input>) = inputs.iter().partition(|input| input.role == Role::Mask);
    let is_own = |axis: &&Axis| !others.iter().any(|input| input.axes.contains(axis));
    let total =
        masks.iter().filter(|mask| mask.axes.len() > 1).find_map(|mask| mask.axes.last().filter(is_own)?.name())?;
    let tokens = others.iter().find(|input| input.axes.len() > 1)?.axes.get(1)?;
    let caches = others.iter().filter(|input| input.dtype.is_float() && input.axes.len() > 2);
    let cached = caches.flat_map(|cache| &cache.axes[1..]).find(|axis| axis.name().is_some() && *axis != tokens);
    Some((total, tokens.size(sizes).saturating_add(cached.map_or(0, |axis| axis.size(sizes)))))
}
