//! Convolutions of channels-last levels. The patches of a block of pixels are copied, which for bytes costs little
//! beside multiplying them, and then form the left operand of a product.

use super::depthwise::DepthwiseFilters;
use super::finish::Finisher;
use super::gemm::Product;
use super::left::Rows;
use super::{Left, Levels, PackedLevels, Rescaling, Results};
use crate::{Axis, ConvShape, Isa, Quantization, Workspace};

/// The weights of an integer convolution, packed. They serve inputs of any size.
#[derive(Debug)]
pub struct IntegerFilters(Method);

#[derive(Debug)]
enum Method {
    Groups(Vec<PackedLevels>),
    Depthwise(DepthwiseFilters),
}

impl IntegerFilters {
    /// Packs levels that are ordered by feature, channel within the group, row and column. They have no zero
    /// points, one, or one for each feature. `None` if memory runs out.
    pub fn new(shape: &ConvShape, levels: &[u8], signed: bool, zeros: &[u8], isa: Isa) -> Option<IntegerFilters> {
        let (depth, taps, features) = (shape.depth(), shape.taps(), shape.features / shape.groups);
        assert_eq!(levels.len(), shape.features * depth, "the weights do not match the shape");
        if shape.is_depthwise() {
            let levels = Levels { bytes: levels, shape: [taps, shape.features], strides: [1, taps], signed, zeros };
            return Some(IntegerFilters(Method::Depthwise(DepthwiseFilters::new(shape, levels, isa))));
        }
        // A patch has the channels innermost.
        let group = |(group, filters): (usize, &[u8])| {
            let mut bytes = Vec::with_capacity(filters.len());
            for filter in filters.chunks_exact(depth) {
                (0..taps).for_each(|tap| bytes.extend(filter[tap..].iter().step_by(taps)));
            }
            let zeros = if zeros.len() > 1 { &zeros[group * features..][..features] } else { zeros };
            PackedLevels::new(
                Levels { bytes: &bytes, shape: [depth, features], strides: [1, depth], signed, zeros },
                isa,
            )
        };
        let groups = levels.chunks_exact(features * depth).enumerate().map(group);
        Some(IntegerFilters(Method::Groups(groups.collect::<Option<_>>()?)))
    }

    /// The method, for profiles.
    pub fn name(&self) -> &'static str {
        match self.0 {
            Method::Groups(_) => "int8 conv",
            Method::Depthwise(_) => "int8 depthwise conv",
        }
    }

    /// Convolves channels-last levels, padded with their zero point. The result has a row for each pixel.
    /// Panics if the sizes do not fit together.
    pub fn convolve(
        &self,
        shape: &ConvShape,
        (x, quantization): (&[u8], Quantization),
        rescaling: Rescaling<'_>,
        y: Results<'_>,
        workspace: &mut Workspace,
    ) {
        let ConvShape { batch, channels, features, groups, axes } = *shape;
        assert_eq!(x.len(), batch * axes[0].input * axes[1].input * channels, "the input does not match the shape");
        let (rows, own) = (shape.pixels(), features / groups);
        let finisher = &Finisher::new(rescaling, y, [rows, features]);
        let is_pointwise = groups == 1 && axes.iter().all(|axis| *axis == Axis::pointwise(axis.input));
        match &self.0 {
            Method::Depthwise(filters) => filters.convolve(shape, x, quantization, finisher, workspace),
            Method::Groups(filters) => {
                let fits = filters.len() == groups && filters[0].shape == [shape.depth(), own];
                assert!(fits, "the filters were packed for another shape");
                for (group, b) in filters.iter().map(PackedLevels::borrowed).enumerate() {
                    let a = if is_pointwise {
                        Rows::Matrix(Left::Levels(x))
                    } else {
                        Rows::Patches { images: x, shape, group }
                    };
                    Product { a, rows, quantization, b, finisher, first_column: group * own }.run(workspace);
                }
            }
        }
    }
}
