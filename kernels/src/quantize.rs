//! Eight-bit quantization with a range that is taken from the values themselves.

/// Writes the level of each value, and returns the scale and the zero point, which cover the values and zero.
pub fn quantize_to_range(values: &[f32], levels: &mut [u8]) -> (f32, u8) {
    let (least, greatest) = range(values);
    let scale = if least == greatest { 1.0 } else { (greatest - least) / 255.0 };
    let zero = level(-least / scale, 0.0);
    levels.iter_mut().zip(values).for_each(|(y, x)| *y = level(x / scale, zero.into()));
    (scale, zero)
}

/// The least and the greatest of the values and zero. Separate lanes let the compiler vectorize it.
fn range(values: &[f32]) -> (f32, f32) {
    let (mut least, mut greatest) = ([0f32; 16], [0f32; 16]);
    for chunk in values.chunks(16) {
        for ((least, greatest), &x) in least.iter_mut().zip(&mut greatest).zip(chunk) {
            (*least, *greatest) = (if x < *least { x } else { *least }, if x > *greatest { x } else { *greatest });
        }
    }
    (least.into_iter().fold(0.0, f32::min), greatest.into_iter().fold(0.0, f32::max))
}

/// Rounds to even, adds the zero point and saturates.
fn level(x: f32, zero: f32) -> u8 {
    // Adding this pushes the fraction out of the mantissa, which leaves the whole number in the lowest bits.
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    ((x.max(-zero).min(255.0 - zero) + ROUNDER) + zero).to_bits() as u8
}
