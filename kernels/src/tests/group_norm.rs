use proptest::prelude::*;

use super::{is_close, random, workspaces};
use crate::{Activation, GroupNorm, Storage};

/// Compares with sums in `f64`, for inputs around `offset` and with this many scales.
fn check(norm: GroupNorm, scales: usize, offset: f32, tolerance: f64) {
    let GroupNorm { batch, channels, pixels, groups, .. } = norm;
    let x: Vec<f32> = random(batch * channels * pixels, 1).iter().map(|x| x + offset).collect();
    let (scale, bias, size) = (random(scales, 2), random(scales, 3), channels / groups);
    let place = |image: usize, channel: usize, pixel: usize| match norm.storage {
        Storage::Planar => (image * channels + channel) * pixels + pixel,
        Storage::ChannelsLast => (image * pixels + pixel) * channels + channel,
    };
    let mut want = vec![0.0; x.len()];
    for (image, group) in (0..batch).flat_map(|image| (0..groups).map(move |group| (image, group))) {
        let members = (group * size..(group + 1) * size).flat_map(|channel| {
            (0..pixels).map(move |pixel| (channel * scales / channels, place(image, channel, pixel)))
        });
        let values = members.clone().map(|(_, at)| f64::from(x[at]));
        let mean = values.clone().sum::<f64>() / (size * pixels) as f64;
        let variance = values.map(|x| (x - mean).powi(2)).sum::<f64>() / (size * pixels) as f64;
        for (own, at) in members {
            let standard = (f64::from(x[at]) - mean) / (variance + f64::from(norm.epsilon)).sqrt();
            want[at] = (standard * f64::from(scale[own]) + f64::from(bias[own])).max(0.0);
        }
    }
    for mut workspace in workspaces() {
        let (mut y, mut scratch) = (vec![f32::NAN; x.len()], vec![f32::NAN; norm.scratch_len()]);
        norm.run(&x, [&scale, &bias], &mut y, &mut scratch, &mut workspace);
        let wrong = y.iter().zip(&want).position(|(&got, &want)| !is_close(got, want, tolerance));
        assert_eq!(wrong, None, "{norm:?} on {}", workspace.isa());
    }
}

fn norm([batch, channels, pixels, groups]: [usize; 4], storage: Storage) -> GroupNorm {
    GroupNorm { batch, channels, pixels, groups, epsilon: 0.01, storage, activation: Activation::Relu }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn groups_are_standardized(
        (batch, groups, size, pixels) in (1..3usize, 1..7usize, 1..9usize, 1..700usize),
        (is_planar, per_group) in any::<(bool, bool)>(),
    ) {
        let storage = if is_planar { Storage::Planar } else { Storage::ChannelsLast };
        let scales = if per_group { groups } else { groups * size };
        check(norm([batch, groups * size, pixels, groups], storage), scales, 0.0, 1e-5);
    }
}

#[test]
fn a_long_signal_with_a_large_mean_keeps_its_digits() {
    for (channels, storage) in [(2, Storage::Planar), (10, Storage::ChannelsLast)] {
        check(norm([2, channels, 30_001, 2], storage), channels, 100.0, 1e-4);
    }
}
