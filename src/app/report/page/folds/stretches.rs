//! Bundling neighbouring boxes where names and repeats have left too many.

use std::cmp::Reverse;

use super::{Fold, Folds, MAX_BOXES, Piece};

/// The boxes that an even bundle is meant to hold. It leaves room to move a cut to a narrow place.
const USUAL_BOXES: usize = MAX_BOXES * 2 / 3;

impl Folds {
    /// Brings pieces down to `limit`, and keeps the large ones in sight.
    pub(super) fn bundle(&mut self, pieces: Vec<Piece>, limit: usize) -> Vec<Piece> {
        if pieces.len() <= limit {
            return pieces;
        }
        let mut stretches = around_the_largest(&pieces, limit).unwrap_or_else(|| at_narrow_places(&pieces, limit));
        // Short stretches stay as they are while there is room.
        let mut by_length: Vec<usize> = (0..stretches.len()).collect();
        by_length.sort_by_key(|&position| stretches[position].len());
        let mut room = limit - stretches.len();
        for position in by_length {
            let stretch = &mut stretches[position];
            if stretch.len() <= (room + 1).min(3) {
                room -= stretch.len() - 1;
            } else {
                let (name, inner) = (self.span_name(stretch), self.bundle(std::mem::take(stretch), MAX_BOXES));
                *stretch = vec![self.wrap(Fold::named(name), &inner)];
            }
        }
        stretches.concat()
    }

    /// The first and the last name among some pieces, if named ones hold most of the nodes.
    pub(super) fn span_name(&self, pieces: &[Piece]) -> String {
        let named: Vec<_> = pieces.iter().filter_map(|piece| Some((self.name_of(piece)?, piece.weight))).collect();
        let total: usize = pieces.iter().map(|piece| piece.weight).sum();
        match named[..] {
            _ if 2 * named.iter().map(|(_, weight)| weight).sum::<usize>() < total => String::new(),
            [] => String::new(),
            [(only, _)] => only.into(),
            [(first, _), .., (last, _)] => {
                let (first, last) = (first.split(" … ").next(), last.rsplit(" … ").next());
                format!("{} … {}", first.unwrap_or_default(), last.unwrap_or_default())
            }
        }
    }
}

/// The pieces that are much larger than the rest, each by itself, and the stretches between them.
fn around_the_largest(pieces: &[Piece], limit: usize) -> Option<Vec<Vec<Piece>>> {
    let total: usize = pieces.iter().map(|piece| piece.weight).sum();
    let stands_out = |weight: usize| weight * pieces.len() >= 2 * total && weight * 8 * limit >= total;
    let mut largest: Vec<usize> = (0..pieces.len()).filter(|&position| stands_out(pieces[position].weight)).collect();
    largest.sort_by_key(|&position| Reverse(pieces[position].weight));
    let mut cuts = vec![0, pieces.len()];
    for position in largest {
        let mut more = [&cuts[..], &[position, position + 1]].concat();
        more.sort_unstable();
        more.dedup();
        if more.len() <= limit + 1 {
            cuts = more;
        }
    }
    (cuts.len() > 2).then(|| cut(pieces, &cuts))
}

/// Stretches of about one length, which end where few values cross.
fn at_narrow_places(pieces: &[Piece], limit: usize) -> Vec<Vec<Piece>> {
    let count = pieces.len().div_ceil(USUAL_BOXES).clamp(2, limit);
    let leeway = pieces.len() / count / 3;
    let narrowest = |part: usize| {
        let even = part * pieces.len() / count;
        (even - leeway..=even + leeway).min_by_key(|&place| (pieces[place].crossing, place.abs_diff(even)))
    };
    let cuts: Vec<usize> = [0].into_iter().chain((1..count).filter_map(narrowest)).chain([pieces.len()]).collect();
    cut(pieces, &cuts)
}

fn cut(pieces: &[Piece], cuts: &[usize]) -> Vec<Vec<Piece>> {
    cuts.windows(2).map(|ends| pieces[ends[0]..ends[1]].to_vec()).collect()
}
