//! Winograd's convolution for a small image of fixed size, such as a game board.
//!
//! One banded matrix pads an axis, cuts it into tiles and transforms them, so nothing is gathered. The points are
//! computed a row at a time, which keeps what lies between the MatMuls in the cache.

use ndarray::{Array2, s};

use super::transform::{Transform, as_tensor};
use crate::ir::ValueId;
use crate::passes::alternatives::convolution::Convolution;
use crate::passes::alternatives::sizes::reshape_entries;
use crate::rewrite::{Match, OrMiss, Patch};
use crate::tensor::Tensor;

/// A banded matrix is multiplied as a dense one, so its cost grows with the square of the size.
const LARGEST_SIZE: usize = 20;

/// The height and width of the input, if the form suits them.
pub(super) fn sizes(conv: &Convolution) -> Option<[usize; 2]> {
    let [_, _, height, width] = conv.input.shape().ok()? else { return None };
    let sizes = [height.as_usize()?, width.as_usize()?];
    let suits = |axis: usize| {
        let padded = sizes[axis].saturating_add(conv.pads(axis).iter().sum());
        sizes[axis] > 0 && (conv.window.kernel[axis]..LARGEST_SIZE + conv.window.kernel[axis]).contains(&padded)
    };
    (suits(0) && suits(1)).then_some(sizes)
}

/// The transforms of a whole axis.
struct Bands {
    tiles: usize,
    /// Of points and tiles by inputs.
    of_input: Array2<f64>,
    /// Of outputs by points and tiles.
    of_output: Array2<f64>,
}

impl Bands {
    fn new(transform: &Transform, size: usize, [before, after]: [usize; 2]) -> Bands {
        let (step, outputs) = (transform.outputs, before + size + after + 1 - transform.taps);
        let tiles = outputs.div_ceil(step);
        let rows = transform.points() * tiles;
        let of_input = Array2::from_shape_fn((rows, size), |(row, input)| {
            let place = (before + input).checked_sub(row % tiles * step);
            place.and_then(|place| transform.of_input.get([row / tiles, place])).copied().unwrap_or(0.0)
        });
        let of_output = Array2::from_shape_fn((outputs, rows), |(output, row)| {
            if output / step == row % tiles { transform.of_output[[output % step, row / tiles]] } else { 0.0 }
        });
        Bands { tiles, of_input, of_output }
    }
}

pub(super) fn build(
    patch: &mut Patch,
    conv: &Convolution,
    image: ValueId,
    transforms: &[Transform],
    weights: Vec<Vec<f32>>,
) -> Match<ValueId> {
    let (channels, features, [height, width]) = (conv.channels(), conv.features(), sizes(conv).or_miss()?);
    let (down, across) =
        (Bands::new(&transforms[0], height, conv.pads(0)), Bands::new(&transforms[1], width, conv.pads(1)));
    let [across_input, across_output, down_output] =
        [&across.of_input, &across.of_output, &down.of_output].map(|matrix| patch.constant(as_tensor(matrix)));
    let reshape = |patch: &mut Patch, data, sizes: &[usize]| {
        reshape_entries(patch, data, &sizes.iter().map(|&size| size.into()).collect::<Vec<_>>())
    };

    let image = reshape(patch, image, &[height, width * channels]);
    let (mut weights, mut rows) = (weights.into_iter(), Vec::new());
    for row in 0..transforms[0].points() {
        let band = down.of_input.slice(s![row * down.tiles..(row + 1) * down.tiles, ..]).to_owned();
        let band = patch.constant(as_tensor(&band));
        let lines = patch.node("MatMul", [band, image]);
        let lines = reshape(patch, lines, &[down.tiles, width, channels]);
        let spectra = patch.node("MatMul", [across_input, lines]);

        let mut products = Vec::new();
        let spectra = patch.split(spectra, 2, vec![across.tiles as i64; transforms[1].points()]);
        for (column, (spectrum, weights)) in spectra.into_iter().zip(&mut weights).enumerate() {
            let weights = patch.constant(Tensor::new(&[channels, features], weights)?);
            let product = patch.node("MatMul", [spectrum, weights]);
            let takes_bias = row == transforms[0].point_of_one() && column == transforms[1].point_of_one();
            products.push(if takes_bias { conv.add_bias(patch, product) } else { product });
        }
        let products = patch.concat(products, 2);
        rows.push(patch.node("MatMul", [across_output, products]));
    }
    let (rows, columns) = (patch.concat(rows, 1), across.of_output.nrows());
    let rows = reshape(patch, rows, &[down.of_output.ncols(), columns * features]);
    let result = patch.node("MatMul", [down_output, rows]);
    Ok(reshape(patch, result, &[down.of_output.nrows(), columns, features]))
}
