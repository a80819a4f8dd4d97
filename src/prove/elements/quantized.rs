//! Quantized numbers over the reals. An integer stands for `(q - zero) · scale`, and rounding is an opaque function.

use super::formulas::real;
use super::{Expr, Halt, Index, OrStuck, Reader, Reading, Site};
use crate::dim::Dim;
use crate::ops::normalize_axis;
use crate::tensor::DType;

/// The most products of two bytes that an int32 can sum without wrapping around.
const MAX_DEPTH: i64 = i32::MAX as i64 / (255 * 255);

impl<'a> Reader<'a> {
    pub(super) fn dequantized(&mut self, site: &Site<'a>, at: &[Index]) -> Reading<Expr> {
        let level = self.element(site.input(0)?, at)?;
        self.scaled(site, level, 1, on_axis(site, at))
    }

    /// An operator whose result is quantized.
    pub(super) fn quantized(&mut self, site: &Site<'a>, at: &[Index]) -> Reading<Expr> {
        let inner = Site { dtype: DType::F32, ..site.clone() };
        let (number, slot, channel) = match site.call.op.name {
            "QuantizeLinear" if site.call.attributes.get("precision").is_none() => {
                (self.element(site.input(0)?, at)?, 1, on_axis(site, at))
            }
            "QLinearMatMul" if cannot_wrap(site) => {
                let product = self.product(&inner, [0, 3], at, &mut |reader, slot, at| {
                    let level = reader.element(site.input(slot)?, at)?;
                    reader.scaled(&inner, level, slot + 1, column(slot, at))
                })?;
                (product, 6, None)
            }
            _ => return Err(Halt::Stuck),
        };
        let arguments = [number, self.parameter(site, slot, channel)?, self.zero_point(&inner, slot + 1, channel)?];
        Ok(Expr::of("quantize", site.dtype, arguments))
    }

    /// The result of a MatMulInteger as a real number, which is what a Cast to a float makes of it.
    pub(super) fn integer_product(&mut self, cast: &Site<'a>, offset: &Index) -> Reading<Expr> {
        let (step, slot) = self.claim.producer(cast.input(0)?).or_stuck()?;
        let call = self.claim.call(step).filter(|call| call.op.name == "MatMulInteger").or_stuck()?;
        let site =
            Some(Site { step, slot, call, dtype: cast.dtype, claim: self.claim }).filter(cannot_wrap).or_stuck()?;
        let at = self.unflatten(offset, site.shape()?)?;
        self.product(&site, [0, 1], &at, &mut |reader, slot, at| {
            let level = reader.element(site.input(slot)?, at)?;
            reader.centred(&site, level, slot + 2, column(slot, at))
        })
    }

    /// The number that a level stands for, given the slot of its scale. Its zero point is in the next one.
    fn scaled(&mut self, site: &Site, level: Expr, slot: usize, channel: Option<&Index>) -> Reading<Expr> {
        Ok(site.binary("Mul", self.centred(site, level, slot + 1, channel)?, self.parameter(site, slot, channel)?))
    }

    fn centred(&mut self, site: &Site, level: Expr, slot: usize, channel: Option<&Index>) -> Reading<Expr> {
        Ok(site.binary("Sub", Expr::of("value", site.dtype, [level]), self.zero_point(site, slot, channel)?))
    }

    fn zero_point(&mut self, site: &Site, slot: usize, channel: Option<&Index>) -> Reading<Expr> {
        match site.step.input(slot) {
            Some(_) => Ok(Expr::of("value", site.dtype, [self.parameter(site, slot, channel)?])),
            None => Ok(real(0)),
        }
    }
}

/// The position on the axis that a quantizer's vectors of parameters run along.
fn on_axis<'i>(site: &Site, at: &'i [Index]) -> Option<&'i Index> {
    at.get(normalize_axis(site.call.int("axis").ok()?, at.len()).ok()?)
}

/// In a product, only a matrix on the right may have parameters for each column.
fn column(slot: usize, at: &[Index]) -> Option<&Index> {
    at.last().filter(|_| slot > 0 && at.len() == 2)
}

fn cannot_wrap(product: &Site) -> bool {
    let depth = product.input_shape(0).ok().and_then(|shape| shape.last().and_then(Dim::as_int));
    depth.is_some_and(|depth| depth <= MAX_DEPTH)
}
