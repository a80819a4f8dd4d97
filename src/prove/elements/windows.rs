//! Convolutions and pools over the reals: sums over a window of an image that is surrounded by zeros.

use super::formulas::real;
use super::{Expr, Halt, Index, OrStuck, Reader, Reading, Site};
use crate::dim::Dim;
use crate::ops::{self, AutoPad, PadMode, Window};
use crate::prove::claim::{Claim, Id};

/// A kernel with no more taps than this is summed tap by tap, so that kernels of different shapes can be added.
const MAX_LISTED_TAPS: usize = 25;

/// Reads the term of one channel and one tap.
type Term<'f, R> = dyn FnMut(&mut R, &Index, &[Index]) -> Reading<Expr> + 'f;

impl<'a> Reader<'a> {
    pub(super) fn convolution(&mut self, site: &Site<'a>, at: &[Index]) -> Reading<Expr> {
        let (view, weights) = (ops::Conv::of(&site.call).or_stuck()?, site.input_shape(1)?);
        let ([sample, feature, place @ ..], [features, channels, ..]) = (at, weights) else { return Err(Halt::Stuck) };
        let first_channel =
            self.group_of(feature, &features.floor_div(&view.group.into()), view.group)?.0.times(channels);
        let sum = self.over_window(site, &view.window, channels, &mut |reader, channel, tap| {
            let pixel = under_tap(site, &view.window, [sample.clone(), first_channel.plus(channel)], place, tap)?;
            let weight = reader.element(site.input(1)?, &[&[feature.clone(), channel.clone()], tap].concat())?;
            Ok(site.binary("Mul", pixel, weight))
        })?;
        self.with_bias(site, sum, feature)
    }

    /// Which pixel a tap adds to a place is left opaque, since it is the weights that rewrites change.
    pub(super) fn transposed_convolution(&mut self, site: &Site<'a>, at: &[Index]) -> Reading<Expr> {
        let (view, weights) = (ops::Conv::of(&site.call).or_stuck()?, site.input_shape(1)?);
        let ([sample, feature, place @ ..], [channels, features, kernel @ ..]) = (at, weights) else {
            return Err(Halt::Stuck);
        };
        let (channels, (group, within)) =
            (channels.floor_div(&view.group.into()), self.group_of(feature, features, view.group)?);
        let sum = self.over_window(site, &view.window, &channels, &mut |reader, channel, tap| {
            let channel = group.times(&channels).plus(channel);
            let positions =
                [sample, &channel].into_iter().chain(place).chain(tap).cloned().chain(kernel.iter().map(Index::fixed));
            let pixel = site.own_function(
                [Expr::Whole(site.input(0)?)].into_iter().chain(positions.map(Expr::Position)).collect(),
            )?;
            Ok(site.binary("Mul", pixel, reader.element(site.input(1)?, &[&[channel, within.clone()], tap].concat())?))
        })?;
        self.with_bias(site, sum, feature)
    }

    /// An AveragePool whose windows all count as full.
    pub(super) fn average(&mut self, site: &Site<'a>, at: &[Index]) -> Reading<Expr> {
        let window = Window::of_pool(&site.call).or_stuck()?;
        let is_full =
            window.pads.iter().all(|&pad| pad == 0) || site.call.int("count_include_pad").is_ok_and(|flag| flag == 1);
        let ([sample, channel, place @ ..], true, AutoPad::NotSet | AutoPad::Valid) =
            (at, is_full && !window.ceil_mode, window.auto_pad)
        else {
            return Err(Halt::Stuck);
        };
        let sum = self.over_window(site, &window, &Dim::ONE, &mut |_, _, tap| {
            under_tap(site, &window, [sample.clone(), channel.clone()], place, tap)
        })?;
        Ok(site.binary("Div", sum, real(window.kernel.iter().map(|&size| size as f64).product::<f64>())))
    }

    /// The group of a feature, and its number within that.
    fn group_of(&self, feature: &Index, per_group: &Dim, groups: usize) -> Reading<(Index, Index)> {
        if groups == 1 { Ok((Index::default(), feature.clone())) } else { self.divide(feature, per_group) }
    }

    /// The sum over some channels and all taps.
    fn over_window(&mut self, site: &Site, window: &Window, channels: &Dim, term: &mut Term<Self>) -> Reading<Expr> {
        let kernel: Vec<Dim> = window.kernel.iter().map(|&size| size.into()).collect();
        let Some(taps) = kernel.iter().product::<Dim>().as_usize().filter(|&taps| taps <= MAX_LISTED_TAPS) else {
            let sizes = [std::slice::from_ref(channels), &kernel].concat();
            return self.sum(site, &sizes, &mut |reader, at| term(reader, &at[0], &at[1..]));
        };
        let sums = (0..taps).map(|tap| {
            let tap = self.unflatten(&Index::fixed(tap), &kernel)?;
            self.sum(site, std::slice::from_ref(channels), &mut |reader, at| term(reader, &at[0], &tap))
        });
        Ok(site.total(sums.collect::<Reading<_>>()?))
    }

    fn with_bias(&mut self, site: &Site, sum: Expr, feature: &Index) -> Reading<Expr> {
        match site.step.input(2) {
            Some(_) => Ok(site.binary("Add", sum, self.parameter(site, 2, Some(feature))?)),
            None => Ok(sum),
        }
    }
}

/// The pixel of a plane that a tap reads when the window is at a place, or 0 if that lies outside the image.
fn under_tap(site: &Site, window: &Window, plane: [Index; 2], place: &[Index], tap: &[Index]) -> Reading<Expr> {
    let (image, result) = (site.input_shape(0)?, site.shape()?);
    let mut at = plane.to_vec();
    for (axis, ((place, tap), (size, windows))) in
        place.iter().zip(tap).zip(image.iter().zip(result).skip(2)).enumerate()
    {
        let stride = window.strides[axis];
        let missing = ((windows - 1) * Dim::from(stride) + Dim::from(window.extent(axis)) - size).max_with(&Dim::ZERO);
        let before = match window.auto_pad {
            AutoPad::NotSet | AutoPad::Valid => window.pads[axis].into(),
            AutoPad::SameUpper => missing.floor_div(&2.into()),
            AutoPad::SameLower => missing.ceil_div(&2.into()),
        };
        at.push(place.times(stride).plus(&tap.times(window.dilations[axis])).shifted(-before));
    }
    // Zeros around an image that was padded with zeros are just zeros around the image.
    let mut image = site.input(0)?;
    while let Some((inner, added)) = zero_padding(site.claim, image) {
        at.iter_mut().zip(added).for_each(|(index, before)| *index = index.shifted(-before));
        image = inner;
    }
    Ok(Expr::of(
        "pixel",
        site.dtype,
        [Expr::Whole(image)].into_iter().chain(at.into_iter().map(Expr::Position)).collect::<Vec<_>>(),
    ))
}

/// The input of a Pad that only adds zeros, and how many it adds ahead of each axis.
fn zero_padding(claim: &Claim, term: Id) -> Option<(Id, Vec<Dim>)> {
    let (step, _) = claim.producer(term)?;
    let view = ops::Pad::of(&claim.call(step).filter(|call| call.op.name == "Pad")?).ok()?;
    let adds_zeros = view.mode == PadMode::Constant && view.fill?.to_f64s().ok()? == [0.0];
    let added = |(before, after): (Option<Dim>, Option<Dim>)| {
        before.filter(|before| before.is_non_negative() && after.is_some_and(|after| after.is_non_negative()))
    };
    step.input(0).filter(|_| adds_zeros).zip(view.amounts.into_iter().map(added).collect())
}
