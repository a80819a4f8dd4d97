//! Walks rows of any length in whole vectors, the same way whether a kernel works in place or not.

use std::marker::PhantomData;

use super::simd::{MAX_LANES, Vector, across_lanes, inlined};

/// Pairs of an input row and an output row. The two are the same memory, or do not overlap.
pub(super) struct Rows<'a> {
    next: Row<'a>,
    count: usize,
    stride: usize,
}

/// One row: `len` values that can be read at `input` and written at `output`.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    input: *const f32,
    output: *mut f32,
    len: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

impl<'a> Rows<'a> {
    /// Panics unless the slices are equally long, and consist of whole rows.
    pub fn new(input: &'a [f32], output: &'a mut [f32], row_len: usize) -> Self {
        assert_eq!(input.len(), output.len(), "a kernel's input and output differ in length");
        let mut rows = Rows::in_place(output, row_len);
        rows.next.input = input.as_ptr();
        rows
    }

    /// Panics unless the slice consists of whole rows.
    pub fn in_place(values: &'a mut [f32], row_len: usize) -> Self {
        assert!(values.len().is_multiple_of(row_len), "{} values are not rows of {row_len}", values.len());
        // SAFETY: the rows are exactly the slice.
        unsafe { Rows::from_raw(values.as_mut_ptr(), [values.len() / row_len.max(1), row_len], row_len) }
    }

    /// # Safety
    /// The block, whose rows are `stride` apart, must be readable and writable at `start` for `'a`.
    #[inline]
    pub unsafe fn from_raw(start: *mut f32, [count, len]: [usize; 2], stride: usize) -> Self {
        Rows { next: Row { input: start, output: start, len, borrow: PhantomData }, count, stride }
    }
}

impl<'a> Iterator for Rows<'a> {
    type Item = Row<'a>;

    #[inline]
    fn next(&mut self) -> Option<Row<'a>> {
        self.count = self.count.checked_sub(1)?;
        let row = self.next;
        self.next.input = row.input.wrapping_add(self.stride);
        self.next.output = row.output.wrapping_add(self.stride);
        Some(row)
    }
}

impl Row<'_> {
    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    /// The output, for a second pass in place.
    #[inline]
    pub fn output(self) -> Self {
        Row { input: self.output, ..self }
    }

    /// Writes `function(vector, offset)` for each vector of the input.
    #[inline(always)]
    pub fn map<V: Vector>(self, function: impl Fn(V, usize) -> V) {
        let (mut at, rest) = (0, self.len % V::LANES);
        // SAFETY: every access lies within the row.
        unsafe {
            while at < self.len - rest {
                function(V::read(self.input.add(at)), at).write(self.output.add(at));
                at += V::LANES;
            }
            if rest > 0 {
                function(V::read_first(self.input.add(at), rest), at).write_first(self.output.add(at), rest);
            }
        }
    }

    /// The input, to be reduced.
    #[inline(always)]
    pub fn input(&self) -> Input<'_> {
        // SAFETY: the row is readable, and whoever reduces it does not write to it meanwhile.
        Input(unsafe { std::slice::from_raw_parts(self.input, self.len) })
    }
}

/// Values to be reduced to one.
#[derive(Clone, Copy)]
pub(super) struct Input<'a>(pub &'a [f32]);

impl Input<'_> {
    /// The sum of `term` over the values, in every lane.
    #[inline(always)]
    pub fn sum<V: Vector>(self, term: impl Fn(V) -> V) -> V {
        self.reduce(0.0, term, V::add)
    }

    /// The largest value, in every lane. A NaN may be passed over.
    #[inline(always)]
    pub fn max<V: Vector>(self) -> V {
        self.reduce(f32::NEG_INFINITY, std::convert::identity, V::at_least)
    }

    /// The least or the greatest of `first` and the values. Any NaN but `first` is passed over.
    #[inline(always)]
    pub fn extreme<V: Vector, const GREATEST: bool>(self, first: f32) -> f32 {
        let keep = inlined!(|kept: V, new: V| V::select(
            if GREATEST { kept.less_than(new) } else { new.less_than(kept) },
            new,
            kept
        ));
        self.reduce(first, std::convert::identity, keep).to_array()[0]
    }

    #[inline(always)]
    fn reduce<V: Vector>(self, neutral: f32, term: impl Fn(V) -> V, combine: impl Fn(V, V) -> V) -> V {
        const LANE_NUMBERS: [f32; MAX_LANES] = [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];
        // Four chains hide the latency of `combine`.
        let mut chains = [V::splat(neutral); 4];
        let turns = self.0.chunks_exact(chains.len() * V::LANES);
        let rest = turns.remainder();
        for turn in turns {
            for (index, chain) in chains.iter_mut().enumerate() {
                *chain = combine(*chain, term(V::load(&turn[index * V::LANES..])));
            }
        }
        for piece in rest.chunks(V::LANES) {
            let inside = V::load(&LANE_NUMBERS).less_than(V::splat(piece.len() as f32));
            chains[0] = combine(chains[0], V::select(inside, term(V::load(piece)), V::splat(neutral)));
        }
        across_lanes(combine(combine(chains[0], chains[1]), combine(chains[2], chains[3])), combine)
    }
}
