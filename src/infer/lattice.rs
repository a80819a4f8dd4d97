//! Combining facts, and visiting the sizes inside them.

use std::sync::Arc;

use crate::dim::{Atom, Dim, Symbol};
use crate::ops::{Content, Fact, Symbols};

/// Calls `visit` on every size and symbolic element of a fact.
pub(super) fn for_each_dim(fact: &Fact, visit: &mut impl FnMut(&Dim)) {
    fact.shape.iter().flatten().for_each(&mut *visit);
    match &fact.content {
        Content::Unknown | Content::Constant(_) => {}
        Content::Symbolic(elements) => elements.iter().flatten().for_each(visit),
        Content::Sequence(items) => items.iter().for_each(|item| for_each_dim(item, visit)),
        Content::SequenceOf(inner) | Content::Optional(inner) => for_each_dim(inner, visit),
    }
}

/// Replaces every size and symbolic element of a fact. `None` forgets it.
pub(super) fn map_dims(fact: &Fact, map: &mut impl FnMut(&Dim) -> Option<Dim>) -> Fact {
    let shape = fact.shape.as_ref().map(|shape| shape.iter().map(|size| map(size).unwrap_or_else(Dim::opaque)));
    let bare = Fact::new(fact.dtype, shape.map(Iterator::collect));
    let content = match &fact.content {
        Content::Unknown | Content::Constant(_) => fact.content.clone(),
        Content::Symbolic(elements) => return bare.with_elements(elements.iter().map(|dim| map(dim.as_ref()?))),
        Content::Sequence(items) => Content::Sequence(items.iter().map(|item| map_dims(item, map)).collect()),
        Content::SequenceOf(item) => Content::SequenceOf(Arc::new(map_dims(item, map))),
        Content::Optional(inner) => Content::Optional(Arc::new(map_dims(inner, map))),
    };
    Fact { content, ..bare }
}

/// Gives a symbol to each size whose expression was given up, and forgets such elements.
pub(super) fn name_opaque_sizes(fact: &mut Fact, symbols: &Symbols) {
    for size in fact.shape.iter_mut().flatten().filter(|size| size.is_opaque()) {
        *size = symbols.fresh();
    }
    if let Content::Symbolic(elements) = &fact.content
        && elements.iter().flatten().any(Dim::is_opaque)
    {
        let kept = elements.iter().map(|element| element.clone().filter(|dim| !dim.is_opaque()));
        *fact = fact.without_content().with_elements(kept);
    }
}

/// The better of two facts about one value. Symbols numbered from `first_invented` on are new, and so say nothing.
pub(super) fn refine(old: &Fact, mut new: Fact, first_invented: u32) -> Fact {
    if old.constant().is_some() {
        return old.clone();
    }
    let says_little = |atom: &Atom| match atom {
        Atom::Symbol(Symbol::Fresh(id)) => *id >= first_invented,
        Atom::FloorDiv(_, divisor) => divisor.as_int().is_none(),
        Atom::Opaque(_) => true,
        _ => false,
    };
    let keeps_old = |old: &Dim, new: &Dim| old.as_int().is_some() || new.any_atom(&mut { says_little });
    new.dtype = new.dtype.or(old.dtype);
    match (&old.shape, &mut new.shape) {
        _ if matches!(new.content, Content::Constant(_)) => return new,
        (Some(old), Some(new)) if old.len() == new.len() => {
            old.iter().zip(new).filter(|(old, new)| keeps_old(old, new)).for_each(|(old, new)| new.clone_from(old));
        }
        (Some(_), Some(_)) => return new,
        (Some(_), None) => new.shape.clone_from(&old.shape),
        (None, _) => {}
    }
    match (&old.content, &new.content) {
        (Content::Symbolic(old), Content::Symbolic(elements)) => {
            let better = old.iter().zip(elements.iter()).map(|pair| match pair {
                (Some(old), Some(new)) if keeps_old(old, new) => Some(old.clone()),
                (old, new) => new.clone().or_else(|| old.clone()),
            });
            new.without_content().with_elements(better)
        }
        (Content::Unknown, _) | (Content::SequenceOf(_), Content::Sequence(_)) => new,
        (content, _) => Fact { content: content.clone(), ..new },
    }
}
