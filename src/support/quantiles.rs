//! Medians and other quantiles of measurements.

/// The value below which this share of the values lie, interpolated between neighbours. Panics if there is none.
pub(crate) fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let position = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    if below == above { below } else { below + (above - below) * position.fract() }
}

pub(crate) fn median(values: &[f64]) -> f64 {
    quantile(values, 0.5)
}
