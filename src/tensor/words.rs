//! Elements as the integers that ONNX's `int32_data`, `int64_data` and `uint64_data` and its text syntax list.
//!
//! A word is an integer's value or a narrow float's bit pattern. Types of two and four bits share one word per byte.

use super::{DType, Tensor, element_count, type_name};
use crate::error::{Result, ensure, unsupported};

/// The bits that one word stands for.
fn word_bits(dtype: DType) -> usize {
    match dtype.bits() {
        Some(2 | 4) | None => 8,
        Some(bits) => bits,
    }
}

fn word_count(dtype: DType, elements: usize) -> usize {
    match dtype.bits() {
        Some(bits @ (2 | 4)) => elements.div_ceil(8 / bits),
        _ => elements,
    }
}

/// Drops the bits that the type has no room for, and extends the sign of a signed integer.
pub(crate) fn narrow(dtype: DType, word: i64) -> i64 {
    let spare = 64 - word_bits(dtype).min(64);
    match dtype {
        DType::I8 | DType::I16 | DType::I32 => word << spare >> spare,
        _ => ((word as u64) << spare >> spare) as i64,
    }
}

/// Builds a tensor from its words.
pub(crate) fn pack(dtype: DType, shape: &[usize], words: &[i64]) -> Result<Tensor> {
    let (bits, needed) = (word_bits(dtype), word_count(dtype, element_count(shape)?));
    if dtype.bits().is_none() || bits > 64 {
        return Err(unsupported!("{dtype} cannot be listed as integers"));
    }
    ensure!(words.len() == needed, "{} needs {needed} values, but has {}", type_name(dtype, shape), words.len());
    let mut bytes = Vec::with_capacity((words.len() * bits).div_ceil(8));
    if bits.is_multiple_of(8) {
        words.iter().for_each(|word| bytes.extend_from_slice(&word.to_le_bytes()[..bits / 8]));
    } else {
        // Eight words of n bits fill n bytes.
        for group in words.chunks(8) {
            let joined = group.iter().rev().fold(0, |joined, &word| joined << bits | narrow(dtype, word));
            bytes.extend_from_slice(&joined.to_le_bytes()[..(group.len() * bits).div_ceil(8)]);
        }
    }
    Tensor::from_bytes(dtype, shape, bytes.into())
}

/// The words of a tensor that [`pack`] could have built.
pub(crate) fn unpack(tensor: &Tensor) -> impl Iterator<Item = i64> {
    let (dtype, bytes) = (tensor.dtype(), tensor.bytes());
    let bits = word_bits(dtype);
    (0..word_count(dtype, tensor.len())).map(move |index| {
        let rest = &bytes[index * bits / 8..];
        let mut window = [0; 8];
        let available = rest.len().min(8);
        window[..available].copy_from_slice(&rest[..available]);
        narrow(dtype, i64::from_le_bytes(window) >> (index * bits % 8))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_laid_out_as_raw_data() {
        let cases: [(DType, usize, &[i64], &[u8]); 4] = [
            (DType::I16, 2, &[-2, 258], &[0xfe, 0xff, 2, 1]),
            (DType::F16, 1, &[0xbc00], &[0, 0xbc]),
            (DType::I4, 3, &[0xf1, 0x07], &[0xf1, 0x07]),
            (DType::F6E2M3, 5, &[1, 63, 0, 33, 5], &[0xc1, 0x0f, 0x84, 5]),
        ];
        for (dtype, count, words, bytes) in cases {
            let tensor = pack(dtype, &[count], words).unwrap();
            assert_eq!(tensor.bytes(), bytes);
            assert_eq!(unpack(&tensor).collect::<Vec<_>>(), words);
        }
    }
}
