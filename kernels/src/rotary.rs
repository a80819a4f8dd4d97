//! Rotary position embeddings.

use super::simd::{Isa, Kernel, Vector};

/// Turns pairs of each head's elements by the angles of one position. Further elements of a head stay.
#[derive(Clone, Copy, Debug)]
pub struct Rotation<'a> {
    /// One value for each pair.
    pub cosines: &'a [f32],
    pub sines: &'a [f32],
    /// Whether a pair is two neighbours, and not two elements that lie as far apart as there are pairs.
    pub interleaved: bool,
}

impl Rotation<'_> {
    /// Turns heads of `size` elements in place. Panics if they are too short for the pairs.
    pub fn apply(self, heads: &mut [f32], size: usize, isa: Isa) {
        isa.dispatch((self, heads, size));
    }
}

impl Kernel for (Rotation<'_>, &mut [f32], usize) {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let (Rotation { cosines, sines, interleaved }, heads, size) = self;
        let pairs = cosines.len();
        for head in heads.chunks_exact_mut(size).map(|head| &mut head[..2 * pairs]) {
            if interleaved {
                for (([a, b], &cos), &sin) in head.as_chunks_mut::<2>().0.iter_mut().zip(cosines).zip(sines) {
                    (*a, *b) = (*a * cos - *b * sin, *a * sin + *b * cos);
                }
                continue;
            }
            let (first, second) = head.split_at_mut(pairs);
            for at in (0..pairs).step_by(V::LANES) {
                let (a, b, cos, sin) =
                    (V::load(&first[at..]), V::load(&second[at..]), V::load(&cosines[at..]), V::load(&sines[at..]));
                (a * cos - b * sin).store(&mut first[at..]);
                (a * sin + b * cos).store(&mut second[at..]);
            }
        }
    }
}
