//! Reading integers of 8 bits or fewer where they lie.

use bytes::Bytes;

use crate::error::{Result, unsupported};
use crate::tensor::{DType, Tensor, element_count};

/// Integers of 2, 4 or 8 bits. Narrow ones fill each byte from its low bits up.
#[derive(Clone, Debug)]
pub(crate) struct Codes {
    bytes: Bytes,
    pub bits: usize,
    pub signed: bool,
}

impl Codes {
    /// The elements of a tensor of such a type.
    pub fn of(tensor: &Tensor) -> Result<Codes> {
        let signed = match tensor.dtype() {
            DType::U2 | DType::U4 | DType::U8 => false,
            DType::I2 | DType::I4 | DType::I8 => true,
            other => return Err(unsupported!("{other} is not an integer type of 8 bits or fewer")),
        };
        Ok(Codes { signed, ..Codes::packed(tensor, tensor.dtype().bits().unwrap_or(8)) })
    }

    /// Unsigned integers that were packed into a tensor of bytes.
    pub fn packed(tensor: &Tensor, bits: usize) -> Codes {
        Codes { bytes: tensor.bytes().clone(), bits, signed: false }
    }

    pub fn get(&self, index: usize) -> i32 {
        // Moved to the top of the byte, so that the shift back extends any sign.
        let top = self.bytes[index * self.bits / 8] << (8 - self.bits - index * self.bits % 8);
        if self.signed { (top.cast_signed() >> (8 - self.bits)).into() } else { (top >> (8 - self.bits)).into() }
    }

    /// The first codes, with a byte for each.
    pub fn to_bytes(&self, shape: &[usize]) -> Result<Tensor> {
        let bytes = (0..element_count(shape)?).map(|index| self.get(index) as u8).collect();
        Tensor::from_bytes(if self.signed { DType::I8 } else { DType::U8 }, shape, bytes)
    }
}
