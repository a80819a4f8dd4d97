//! The micro-kernel: the patches of some pixels times one panel of weights, summed in registers.
//!
//! It is a matrix product whose left factor is never gathered. Element `k` of a pixel's patch lies at the sum of two
//! offsets, one for the pixel and one for the tap, so two tables describe any stride, dilation, group and storage.

use super::epilogue::{Sink, read};
use crate::simd::{Kernel, Vector, prefetch, unrolled};
use crate::tiling::TileShape;

/// The steps in one turn of the loop.
const UNROLL: usize = 4;

/// The tile for so many features. Where panels of three vectors would leave narrow ones over, which need too many
/// loads for each multiply-add, the same registers hold fewer rows of four.
pub(super) fn tile_for(features: usize, usual: TileShape) -> TileShape {
    let is_awkward = usual.columns == 3 * usual.lanes && matches!(features.div_ceil(usual.lanes), 4 | 7 | 8);
    if is_awkward { TileShape { rows: usual.rows * 3 / 4, columns: 4 * usual.lanes, ..usual } } else { usual }
}

/// The most rows of a tile that is so many vectors wide.
#[inline(always)]
const fn tile_rows<V: Vector>(vectors: usize) -> usize {
    match (vectors, V::TILE_VECTORS) {
        (4, 3) => V::TILE_ROWS * 3 / 4,
        _ if vectors <= V::TILE_VECTORS => V::TILE_ROWS,
        _ => 0,
    }
}

/// Where a pixel's patch starts in the input, and where its features start in the result.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pixel {
    pub input: usize,
    pub output: usize,
}

/// The operands of one panel of the result.
#[derive(Clone, Copy)]
pub(super) struct Product<'a> {
    pub x: *const f32,
    pub pixels: &'a [Pixel],
    /// The offset of each element within a patch.
    pub taps: &'a [usize],
    /// A row of whole vectors for each tap.
    pub weights: &'a [f32],
    /// At least one, and at most the width of a tile.
    pub features: usize,
    pub sink: Sink<'a>,
    /// Whether the result holds the sums of earlier taps. Otherwise they start from the bias.
    pub resume: bool,
    /// Memory that is needed next. It is fetched at an even pace while this product runs. Any address will do.
    pub upcoming: *const [f32],
}

/// A [`Product`] whose pointers are valid.
pub(super) struct Checked<'a>(&'a Product<'a>);

impl<'a> Product<'a> {
    /// # Safety
    /// Every patch must be readable, and the features of every pixel must lie within the sink's result, where no
    /// other thread may touch them.
    #[inline]
    pub unsafe fn checked(&'a self) -> Checked<'a> {
        Checked(self)
    }
}

impl Kernel for Checked<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let product = self.0;
        let (vectors, depth) = (product.features.div_ceil(V::LANES), product.taps.len());
        assert_eq!(product.weights.len(), depth * vectors * V::LANES, "the filters were packed for another layout");
        // Tiles of two neighbouring heights cover any number of pixels, where a short last tile would be slow.
        let tiles = product.pixels.len().div_ceil(tile_rows::<V>(vectors));
        let (height, taller) = (product.pixels.len() / tiles, product.pixels.len() % tiles);
        let (tall, short) = product.pixels.split_at(taller * (height + 1));
        let pace = (product.upcoming.len() * size_of::<f32>()).div_ceil((tiles * depth).max(1));
        let mut upcoming = Fetch { next: product.upcoming.cast(), pace };
        for (pixels, height) in [(tall, height + 1), (short, height)] {
            // The constant condition keeps sizes that `V` never needs from being compiled.
            macro_rules! kernel {
                ($rows:literal, $vectors:literal) => {
                    if const { $rows <= tile_rows::<V>($vectors) } {
                        V::outlined(
                            #[inline(always)]
                            move || {
                                // SAFETY: the product is checked, and these are the sizes of its tiles.
                                unsafe { tiles_of::<V, $rows, $vectors>(product, pixels, upcoming) }
                            },
                        )
                    } else {
                        unreachable!("a tile is larger than the registers")
                    }
                };
            }
            macro_rules! by_size {
                ($($rows:literal)+) => {
                    match (height, vectors) {
                        _ if pixels.is_empty() => upcoming,
                        $(($rows, 1) => kernel!($rows, 1),
                        ($rows, 2) => kernel!($rows, 2),
                        ($rows, 3) => kernel!($rows, 3),
                        ($rows, 4) => kernel!($rows, 4),)+
                        _ => unreachable!("a tile is larger than the registers"),
                    }
                };
            }
            upcoming = by_size!(1 2 3 4 5 6 7 8);
        }
    }
}

/// A prefetch that moves on by `pace` bytes with each step of the sums.
#[derive(Clone, Copy)]
struct Fetch {
    next: *const f32,
    pace: usize,
}

/// # Safety
/// As for [`Product::checked`], and the features must fill `VECTORS` vectors, the last perhaps in part.
#[inline(always)]
unsafe fn tiles_of<V: Vector, const ROWS: usize, const VECTORS: usize>(
    product: &Product,
    pixels: &[Pixel],
    mut upcoming: Fetch,
) -> Fetch {
    let Product { x, taps, weights, features, sink, resume, .. } = *product;
    let last_lanes = features - (VECTORS - 1) * V::LANES;
    let lanes = |vector: usize| if vector + 1 < VECTORS { V::LANES } else { last_lanes };
    let (turns, rest) = taps.as_chunks::<UNROLL>();
    for pixels in pixels.as_chunks::<ROWS>().0 {
        sink.prefetch(pixels.iter().map(|pixel| pixel.output), VECTORS * V::LANES);
        let mut tile =
            Tile { sums: [[V::splat(0.0); VECTORS]; ROWS], patches: [x; ROWS], weights: weights.as_ptr(), upcoming };
        // SAFETY: the caller vouches for the patches and the result, and the weights have a row for each tap.
        unsafe {
            unrolled!(row in ROWS => tile.patches[row] = x.wrapping_add(pixels[row].input));
            for vector in 0..VECTORS {
                let bias = sink.bias(vector * V::LANES, lanes(vector));
                unrolled!(row in ROWS => tile.sums[row][vector] = bias);
            }
            if resume {
                unrolled!(row in ROWS => for vector in 0..VECTORS {
                    tile.sums[row][vector] = read(sink.result(pixels[row].output + vector * V::LANES), lanes(vector));
                });
            }
            for turn in turns {
                for &tap in turn {
                    tile.step(tap);
                }
            }
            for &tap in rest {
                tile.step(tap);
            }
            unrolled!(row in ROWS => sink.store(tile.sums[row], pixels[row].output, last_lanes));
        }
        upcoming = tile.upcoming;
    }
    upcoming
}

/// What the inner loop keeps in registers.
struct Tile<V, const ROWS: usize, const VECTORS: usize> {
    sums: [[V; VECTORS]; ROWS],
    patches: [*const f32; ROWS],
    weights: *const f32,
    upcoming: Fetch,
}

impl<V: Vector, const ROWS: usize, const VECTORS: usize> Tile<V, ROWS, VECTORS> {
    /// Adds one element of each patch times one row of weights, and moves on.
    ///
    /// # Safety
    /// The patches must have that element, and the weights a row left.
    #[inline(always)]
    unsafe fn step(&mut self, tap: usize) {
        let mut weights = [V::splat(0.0); VECTORS];
        // SAFETY: the caller vouches for the row.
        unrolled!(vector in VECTORS => weights[vector] = unsafe { V::read(self.weights.add(vector * V::LANES)) });
        unrolled!(row in ROWS => {
            // SAFETY: the caller vouches for the element.
            let (factor, sums) = (V::splat(unsafe { *self.patches[row].add(tap) }), &mut self.sums[row]);
            unrolled!(vector in VECTORS => sums[vector] = factor.mul_add(weights[vector], sums[vector]));
        });
        self.weights = self.weights.wrapping_add(VECTORS * V::LANES);
        // One in each step also keeps the compiler from merging the steps, which would spill the sums.
        prefetch(self.upcoming.next);
        self.upcoming.next = self.upcoming.next.wrapping_byte_add(self.upcoming.pace);
    }
}
