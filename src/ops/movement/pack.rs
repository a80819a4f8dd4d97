//! Pack and Unpack, which store small codes as a stream of bits along one axis.

use super::copy::{around, reserve};
use super::{axis_of, requested_size, single};
use crate::dim::Dim;
use crate::error::{Result, ensure, invalid};
use crate::ops::{Call, Fact, Fallback, Op};
use crate::tensor::{DType, Tensor, element_count};

const AXIS: (&str, Fallback) = ("axis", Fallback::Int(-1));

pub(in crate::ops) const OPS: &[Op] = &[
    Op::new("Pack", 29).defaults(&[AXIS, ("output_type", Fallback::Int(2))]).infer(infer_pack).evaluate(pack),
    Op::new("Unpack", 29).inputs(2, 2).defaults(&[AXIS]).infer(infer_unpack).evaluate(unpack),
];

/// Groups of `digits` codes below `radix` are numbers of `bits` bits, stored in words of `word_bytes` bytes.
struct Coding {
    radix: u64,
    digits: usize,
    bits: usize,
    word_bytes: usize,
}

impl Coding {
    fn of(call: &Call, word: DType) -> Result<Coding> {
        let attribute = |name| call.attributes.int(name);
        let (radix, digits) = match (attribute("bits")?, attribute("radix")?, attribute("group_size")?) {
            (Some(bits @ 1..=8), None, None) => (1i64 << bits, 1),
            (None, Some(radix @ 2..=256), Some(digits @ 1..64)) => (radix, digits as u32),
            _ => return Err(invalid!("it needs either `bits` from 1 to 8, or `radix` and `group_size`")),
        };
        let numbers = radix.checked_pow(digits).ok_or_else(|| invalid!("a group does not fit in int64"))?;
        ensure!(matches!(word, DType::U8 | DType::U32), "codes cannot be stored in {word}");
        let (bits, word_bytes) = ((numbers - 1).ilog2() as usize + 1, if word == DType::U8 { 1 } else { 4 });
        Ok(Coding { radix: radix as u64, digits: digits as usize, bits, word_bytes })
    }

    fn words_for(&self, codes: &Dim) -> Dim {
        (codes.ceil_div(&self.digits.into()) * self.bits as i64).ceil_div(&(8 * self.word_bytes).into())
    }

    /// The byte and the bit within it that hold bit `bit` of a row whose words lie `inner` apart from `first` on.
    fn locate(&self, first: usize, inner: usize, bit: usize) -> (usize, usize) {
        let byte = bit / 8;
        ((first + byte / self.word_bytes * inner) * self.word_bytes + byte % self.word_bytes, bit % 8)
    }
}

fn resized(call: &Call, dtype: DType, size: impl FnOnce(&Dim) -> Dim) -> Result<Vec<Fact>> {
    let mut shape = call.input(0)?.shape.clone();
    if let Some(shape) = &mut shape {
        let axis = axis_of(call)?;
        shape[axis] = size(&shape[axis]);
    }
    Ok(vec![Fact::new(Some(dtype), shape)])
}

fn infer_pack(call: &Call) -> Result<Vec<Fact>> {
    let word = DType::from_code(call.int("output_type")? as i32);
    let coding = Coding::of(call, word)?;
    resized(call, word, |codes| coding.words_for(codes))
}

fn infer_unpack(call: &Call) -> Result<Vec<Fact>> {
    let count = requested_size(call, single(call, 1)?)?;
    resized(call, DType::U8, |_| count)
}

fn pack(call: &Call) -> Result<Vec<Tensor>> {
    let (data, axis, (word, shape)) = (call.tensor(0)?, axis_of(call)?, call.output_layout(0)?);
    let (coding, codes, (_, count, inner)) =
        (Coding::of(call, word)?, data.values::<u8>()?, around(data.shape(), axis));
    ensure!(codes.iter().all(|&code| u64::from(code) < coding.radix), "a code is not below {}", coding.radix);
    let mut bytes = vec![0u8; element_count(&shape)? * coding.word_bytes];
    for row in 0..codes.len() / count.max(1) {
        let (block, lane) = (row / inner, row % inner);
        for (group, start) in (0..count).step_by(coding.digits).enumerate() {
            let digits = (start..count.min(start + coding.digits)).map(|at| codes[(block * count + at) * inner + lane]);
            let number = digits.rev().fold(0, |number, digit| number * coding.radix + u64::from(digit));
            for bit in 0..coding.bits {
                let (byte, shift) = coding.locate(block * shape[axis] * inner + lane, inner, group * coding.bits + bit);
                bytes[byte] |= ((number >> bit & 1) as u8) << shift;
            }
        }
    }
    Ok(vec![Tensor::from_bytes(word, &shape, bytes.into())?])
}

fn unpack(call: &Call) -> Result<Vec<Tensor>> {
    let (data, axis, (_, shape)) = (call.tensor(0)?, axis_of(call)?, call.output_layout(0)?);
    let (coding, count, (_, words, inner)) = (Coding::of(call, data.dtype())?, shape[axis], around(data.shape(), axis));
    ensure!(coding.words_for(&count.into()) == words as i64, "{words} words do not hold {count} codes");
    let code = |index: usize| {
        let (block, at, lane) = (index / (count * inner), index / inner % count, index % inner);
        let bit = |bit: usize| {
            let (byte, shift) =
                coding.locate(block * words * inner + lane, inner, at / coding.digits * coding.bits + bit);
            u64::from(data.bytes()[byte] >> shift & 1) << bit
        };
        let number: u64 = (0..coding.bits).map(bit).sum();
        (number / coding.radix.pow((at % coding.digits) as u32) % coding.radix) as u8
    };
    let mut codes = reserve(element_count(&shape)?)?;
    codes.extend((0..element_count(&shape)?).map(code));
    Ok(vec![Tensor::new(&shape, codes)?])
}
