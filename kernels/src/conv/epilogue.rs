//! What happens to finished sums on their way to memory.

use std::marker::PhantomData;

use crate::activation::{Activate, hard_swish};
use crate::rows::Rows;
use crate::simd::{LINE, Vector, prefetch, unrolled};
use crate::{Activation, Isa};

/// The steps after a convolution, in this order.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a> {
    /// One value for each feature.
    pub bias: Option<&'a [f32]>,
    /// Stored like the result.
    pub residual: Option<&'a [f32]>,
    pub activation: Activation,
}

/// The activations that are cheap enough to apply while a tile fills the registers.
#[derive(Clone, Copy)]
enum Quick {
    None,
    Clamp(f32, f32),
    HardSwish,
}

/// A place in the result, with the matching places in the bias and the residual.
#[derive(Clone, Copy)]
pub(super) struct Sink<'a> {
    y: *mut f32,
    bias: Option<*const f32>,
    residual: Option<*const f32>,
    quick: Quick,
    /// Any other activation, which [`Sink::finish`] applies.
    slow: Option<(Activation, Isa)>,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: only unsafe methods touch the memory, and their callers must be alone in writing each element.
unsafe impl Sync for Sink<'_> {}

impl<'a> Sink<'a> {
    pub fn new(y: &'a mut [f32], features: usize, epilogue: Epilogue<'a>, isa: Isa) -> Self {
        let Epilogue { bias, residual, activation } = epilogue;
        assert!(bias.is_none_or(|bias| bias.len() == features), "the bias does not match the features");
        assert!(residual.is_none_or(|residual| residual.len() == y.len()), "the residual does not match the result");
        let (quick, slow) = match (activation, activation.as_clamp()) {
            (Activation::Identity, _) => (Quick::None, None),
            (Activation::HardSwish, _) => (Quick::HardSwish, None),
            (_, Some((low, high))) => (Quick::Clamp(low, high), None),
            (_, None) => (Quick::None, Some((activation, isa))),
        };
        let (bias, residual) = (bias.map(<[f32]>::as_ptr), residual.map(<[f32]>::as_ptr));
        Sink { y: y.as_mut_ptr(), bias, residual, quick, slow, borrow: PhantomData }
    }

    /// A sink that stores sums as they are.
    #[inline]
    pub fn plain(y: *mut f32) -> Self {
        Sink { y, bias: None, residual: None, quick: Quick::None, slow: None, borrow: PhantomData }
    }

    /// The same place for sums that are not finished yet.
    pub fn unfinished(self) -> Self {
        Sink { bias: self.bias, ..Sink::plain(self.y) }
    }

    /// The place at a later pixel and feature. `pixel` is counted in floats.
    #[inline(always)]
    pub fn skip(self, pixel: usize, feature: usize) -> Self {
        Sink {
            y: self.y.wrapping_add(pixel + feature),
            bias: self.bias.map(|bias| bias.wrapping_add(feature)),
            residual: self.residual.map(|residual| residual.wrapping_add(pixel + feature)),
            ..self
        }
    }

    #[inline(always)]
    pub fn result(&self, at: usize) -> *mut f32 {
        self.y.wrapping_add(at)
    }

    /// Fetches the residual of some pixels, and their place in the result, for which `store` would have to wait.
    #[inline(always)]
    pub fn prefetch(&self, pixels: impl Iterator<Item = usize>, features: usize) {
        let Some(residual) = self.residual else { return };
        for at in pixels {
            for line in 0..features.div_ceil(LINE) {
                prefetch(residual.wrapping_add(at + line * LINE));
                prefetch(self.y.wrapping_add(at + line * LINE));
            }
        }
    }

    /// The value that sums start from.
    ///
    /// # Safety
    /// `lanes` features must exist from `feature` on.
    #[inline(always)]
    pub unsafe fn bias<V: Vector>(&self, feature: usize, lanes: usize) -> V {
        match self.bias {
            // SAFETY: the caller vouches for the features.
            Some(bias) => unsafe { read(bias.add(feature), lanes) },
            None => V::splat(0.0),
        }
    }

    /// Adds the residual to the sums for neighbouring features, and stores them. The last vector has `lanes` of them.
    ///
    /// # Safety
    /// The elements from `at` on must lie within the result, and no other thread may touch them.
    #[inline(always)]
    pub unsafe fn store<V: Vector, const N: usize>(&self, mut sums: [V; N], at: usize, lanes: usize) {
        if let Some(residual) = self.residual {
            for (index, sum) in sums.iter_mut().enumerate() {
                let lanes = if index + 1 < N { V::LANES } else { lanes };
                // SAFETY: the residual is stored like the result.
                *sum = *sum + unsafe { read(residual.add(at + index * V::LANES), lanes) };
            }
        }
        self.activate(&mut sums);
        for (index, sum) in sums.iter().enumerate() {
            // SAFETY: the caller vouches for the elements.
            unsafe { write(*sum, self.y.add(at + index * V::LANES), if index + 1 < N { V::LANES } else { lanes }) };
        }
    }

    /// Like [`store`](Self::store), for one vector of features in each of the first `count` pixels, `stride` apart.
    ///
    /// # Safety
    /// As for `store`.
    #[inline(always)]
    pub unsafe fn store_pixels<V: Vector, const N: usize>(
        &self,
        mut sums: [V; N],
        [count, stride]: [usize; 2],
        lanes: usize,
    ) {
        if let Some(residual) = self.residual {
            unrolled!(pixel in N => if pixel < count {
                // SAFETY: the residual is stored like the result.
                sums[pixel] = sums[pixel] + unsafe { read(residual.add(pixel * stride), lanes) };
            });
        }
        self.activate(&mut sums);
        unrolled!(pixel in N => if pixel < count {
            // SAFETY: the caller vouches for the elements.
            unsafe { write(sums[pixel], self.y.add(pixel * stride), lanes) };
        });
    }

    #[inline(always)]
    fn activate<V: Vector, const N: usize>(&self, sums: &mut [V; N]) {
        match self.quick {
            Quick::None => {}
            Quick::Clamp(low, high) => {
                for sum in sums {
                    *sum = sum.at_least(V::splat(low)).at_most(V::splat(high));
                }
            }
            Quick::HardSwish => {
                for sum in sums {
                    *sum = hard_swish(*sum);
                }
            }
        }
    }

    /// Applies an activation that [`store`](Self::store) left out to a run of pixels, while they are in the cache.
    ///
    /// # Safety
    /// As for `store`, for the given features of pixels that are `stride` apart.
    #[inline]
    pub unsafe fn finish(&self, at: usize, [pixels, features]: [usize; 2], stride: usize) {
        if let Some((activation, isa)) = self.slow {
            let shape = if features == stride { [1, pixels * features] } else { [pixels, features] };
            // SAFETY: the caller vouches for the elements.
            isa.dispatch(Activate(activation, unsafe { Rows::from_raw(self.y.add(at), shape, stride) }));
        }
    }
}

/// # Safety
/// `lanes <= V::LANES` values must be writable at `target`.
#[inline(always)]
unsafe fn write<V: Vector>(value: V, target: *mut f32, lanes: usize) {
    // SAFETY: the caller vouches for the memory.
    unsafe { if lanes == V::LANES { value.write(target) } else { value.write_first(target, lanes) } }
}

/// # Safety
/// `lanes <= V::LANES` values must be readable at `source`.
#[inline(always)]
pub(super) unsafe fn read<V: Vector>(source: *const f32, lanes: usize) -> V {
    // SAFETY: the caller vouches for the memory.
    unsafe { if lanes == V::LANES { V::read(source) } else { V::read_first(source, lanes) } }
}
