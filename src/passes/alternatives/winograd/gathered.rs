//! Winograd's convolution for an image of any size: a Gather cuts it into tiles, and another puts the outputs in order.

use super::transform::{Transform, as_tensor, of_tile};
use crate::ir::ValueId;
use crate::passes::alternatives::convolution::Convolution;
use crate::passes::alternatives::sizes::{Size, reshape_entries};
use crate::passes::alternatives::windows::{self, Order, Sweep};
use crate::rewrite::{Match, Patch};
use crate::tensor::Tensor;

pub(super) fn build(
    patch: &mut Patch,
    conv: &Convolution,
    image: ValueId,
    transforms: &[Transform],
    weights: Vec<Vec<f32>>,
    splits: bool,
) -> Match<ValueId> {
    let (channels, features, points) = (conv.channels(), conv.features(), weights.len());
    let (mut sweeps, mut sizes) = (Vec::new(), Vec::new());
    for (axis, transform) in transforms.iter().enumerate() {
        let (size, [before, after], stride) =
            (Size::of(patch, conv.input, 2 + axis)?, conv.pads(axis), transform.outputs);
        let result = size.plus(patch, before + after + 1).minus(patch, transform.taps);
        let windows = result.plus(patch, stride - 1).over(patch, stride);
        // The last tile may hang over, and reads further padding.
        let after = windows.times(patch, stride).minus(patch, result).plus(patch, after);
        sweeps.push(Sweep {
            size,
            pads: [before.into(), after],
            taps: transform.points(),
            dilation: 1,
            stride,
            windows,
        });
        sizes.push(result);
    }
    let counts: Vec<Size> = sweeps.iter().map(|sweep| sweep.windows).collect();
    let tiles = Size::product(patch, &counts);

    let inputs = windows::gather(patch, image, channels, &sweeps, Order::TapsFirst);
    let of_input = as_tensor(&of_tile(transforms, |transform| &transform.of_input));
    let spectra = transform_tiles(patch, of_input, inputs, tiles, channels);
    let spectra = reshape_entries(patch, spectra, &[points.into(), tiles, channels.into()]);

    let products = if splits {
        let mut products = Vec::new();
        for (spectrum, weights) in patch.split(spectra, 1, vec![1; points]).into_iter().zip(weights) {
            let weights = patch.constant(Tensor::new(&[channels, features], weights)?);
            products.push(patch.node("MatMul", [spectrum, weights]));
        }
        patch.concat(products, 1)
    } else {
        let weights = patch.constant(Tensor::new(&[points, channels, features], weights.concat())?);
        patch.node("MatMul", [spectra, weights])
    };

    let of_output = as_tensor(&of_tile(transforms, |transform| &transform.of_output));
    let rows = tiles.times(patch, of_output.shape()[0]);
    let outputs = transform_tiles(patch, of_output, products, tiles, features);
    let outputs = reshape_entries(patch, outputs, &[rows, features.into()]);
    let terms: Vec<ValueId> =
        (0..sizes.len()).map(|axis| rows_along(patch, transforms, &counts, axis, sizes[axis])).collect();
    let result = windows::gather_rows(patch, outputs, &terms);
    Ok(conv.add_bias(patch, result))
}

/// Multiplies `[batch, places in a tile, tiles, channels]` by a matrix along its second axis.
fn transform_tiles(patch: &mut Patch, matrix: Tensor, data: ValueId, tiles: Size, channels: usize) -> ValueId {
    let columns = tiles.times(patch, channels);
    let data = reshape_entries(patch, data, &[matrix.shape()[1].into(), columns]);
    let matrix = patch.constant(matrix);
    patch.node("MatMul", [matrix, data])
}

/// What each output position along an axis adds to its row in `[places in a tile..., tiles...]`.
fn rows_along(patch: &mut Patch, transforms: &[Transform], counts: &[Size], axis: usize, size: Size) -> ValueId {
    let later_places: usize = transforms[axis + 1..].iter().map(|transform| transform.outputs).product();
    let place_pitch = Size::product(patch, counts).times(patch, later_places);
    let tile_pitch = Size::product(patch, &counts[axis + 1..]);
    let [place_pitch, tile_pitch, outputs] =
        [place_pitch, tile_pitch, transforms[axis].outputs.into()].map(|size| size.vector(patch));

    let position = size.ramp(patch, 1);
    let (tile, place) = (patch.node("Div", [position, outputs]), patch.node("Mod", [position, outputs]));
    let terms = [patch.node("Mul", [tile, tile_pitch]), patch.node("Mul", [place, place_pitch])];
    patch.node("Add", terms)
}
