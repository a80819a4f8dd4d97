//! ```text
//! y = Conv(x, w)   =>   y = Aᵀ [ (G w Gᵀ) ⊙ (Bᵀ x B) ] A,   for each tile of x
//! ```
//!
//! A convolution multiplies polynomials, and a product of polynomials follows from its values at a few points. For a
//! 3x3 kernel, a tile of 4x4 outputs then takes 36 multiplications for each pair of channels, in place of 144. `B` and
//! `A` are small constant matrices, `G` is applied to the weights beforehand, and `⊙` is one MatMul for each point.
//!
//! Both forms work channels-last between two Transposes. `push-transposes` cancels those across activations and
//! residual sums, so a tower of convolutions stays in that layout.
//!
//! The results are equal over the reals. The rounding error grows with the number of points, which is why that is
//! limited. A NaN or an infinity spreads over its tile, or in the banded form over its image.

mod banded;
mod gathered;
mod transform;

use std::fmt;

use self::transform::{MOST_POINTS, Transform};
use super::check_opset;
use super::convolution::Convolution;
use super::windows::{to_channels_first, to_channels_last};
use crate::rewrite::{Answer, Form, Match, Node, Pass, Rule, matching, require};

pub const PASS: Pass = Pass::rounding(
    "winograd",
    "Computes a convolution with fewer multiplications, as MatMuls on tiles",
    &[Rule::on(&["Conv"], rewrite)],
)
.offering_alternatives();

/// The share of the direct form's multiplications below which the extra copies may pay.
const PROMISING_SHARE: f64 = 0.62;

#[derive(Clone, Copy)]
struct Tiling {
    method: Method,
    /// The outputs of a tile along each axis on which the kernel has more than one tap.
    outputs: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// For any image: tiles are gathered, and all points share one batched MatMul.
    Gathered,
    /// The same with a MatMul for each point, whose weights a runtime can pack once.
    Split,
    /// For a small image of fixed size, which banded matrices transform whole.
    Banded,
}

impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let method = match self.method {
            Method::Gathered => "gathered",
            Method::Split => "split",
            Method::Banded => "banded",
        };
        write!(f, "{method}-{}", self.outputs)
    }
}

fn rewrite(node: Node) -> Answer {
    let conv = Convolution::of(node)?;
    let window = &conv.window;
    matching!(window.kernel.iter().any(|&taps| taps > 1));
    require!(
        window.strides.iter().chain(&window.dilations).all(|&step| step == 1),
        "tiles need strides and dilations of 1"
    );
    require!(
        window.kernel.iter().all(|&taps| taps < MOST_POINTS),
        "its kernel would need too many points to be accurate"
    );
    check_opset(node)?;
    let tiling = node.choose(&PASS, tilings(&conv, node)?)?;

    let transforms = transforms(&conv, tiling.outputs);
    let weights = transform::weights(&conv.weights_by_tap()?, &transforms)?;
    require!(weights.iter().flatten().all(|weight| weight.is_finite()), "its transformed weights are not all finite");
    let mut patch = node.patch();
    patch.exempt_from_budget();
    let image = to_channels_last(&mut patch, conv.input.id, conv.rank());
    let result = match tiling.method {
        Method::Banded => banded::build(&mut patch, &conv, image, &transforms, weights)?,
        method => gathered::build(&mut patch, &conv, image, &transforms, weights, method == Method::Split)?,
    };
    let result = to_channels_first(&mut patch, result, conv.rank());
    patch.finish(result)
}

fn transforms(conv: &Convolution, outputs: usize) -> Vec<Transform> {
    conv.window.kernel.iter().map(|&taps| Transform::new(if taps == 1 { 1 } else { outputs }, taps)).collect()
}

fn tilings(conv: &Convolution, node: Node) -> Match<Vec<Form<Tiling>>> {
    let widest = conv.window.kernel.iter().copied().max().unwrap_or(1);
    let sizes: Vec<Option<usize>> = node.output()?.shape()?.iter().skip(2).map(|size| size.as_usize()).collect();
    matching!(sizes.len() == conv.window.rank() && !sizes.contains(&Some(0)));
    let is_small = banded::sizes(conv).is_some();
    let mut forms = Vec::new();
    for outputs in [4, 3, 2, 5].into_iter().filter(|outputs| outputs + widest - 1 <= MOST_POINTS) {
        let saves = share_of_work(conv, &transforms(conv, outputs), &sizes) < PROMISING_SHARE;
        // A large image has many tiles to each weight, so the larger tile is the better one.
        let suits_large = !is_small && outputs >= 4.min(MOST_POINTS + 1 - widest) && outputs < 5;
        for (method, suits) in [(Method::Gathered, suits_large), (Method::Split, suits_large), (Method::Banded, true)] {
            if method != Method::Banded || is_small {
                forms.push(Form { form: Tiling { method, outputs }, is_promising: saves && suits });
            }
        }
    }
    Ok(forms)
}

/// The multiplications of the tiled form, its transforms included, over those of the direct one.
fn share_of_work(conv: &Convolution, transforms: &[Transform], sizes: &[Option<usize>]) -> f64 {
    let product = |size: fn(&Transform) -> usize| transforms.iter().map(size).product::<usize>() as f64;
    let (points, outputs, taps) = (product(Transform::points), product(|t| t.outputs), product(|t| t.taps));
    let (channels, features) = (conv.channels() as f64, conv.features() as f64);
    let overhang = |(transform, size): (&Transform, &Option<usize>)| {
        size.map_or(1.0, |size| size.next_multiple_of(transform.outputs) as f64 / size as f64)
    };
    let tile = points * (points * channels + channels * features + outputs * features);
    transforms.iter().zip(sizes).map(overhang).product::<f64>() * tile / (outputs * taps * channels * features)
}
