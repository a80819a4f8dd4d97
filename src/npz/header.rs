//! The header of an `.npy` file: a Python dictionary with the element type, the order and the shape.

use crate::error::{Result, ensure, invalid, unsupported};
use crate::ir::check_rank;
use crate::tensor::Shape;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy pads the header so that the elements start at a multiple of this.
const ALIGNMENT: usize = 64;

pub(super) struct Header<'a> {
    /// Byte order, kind and width, as in `<f4`.
    pub descr: &'a str,
    pub is_fortran: bool,
    pub shape: Shape,
}

impl<'a> Header<'a> {
    /// Reads the header, and tells where the elements start.
    pub fn decode(content: &'a [u8]) -> Result<(Header<'a>, usize)> {
        let (start, length) = match *content.strip_prefix(MAGIC).ok_or_else(|| invalid!("it is not a NumPy array"))? {
            [1, _, a, b, ..] => (10, usize::from(u16::from_le_bytes([a, b]))),
            [2 | 3, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
            [version @ 4..=u8::MAX, ..] => return Err(unsupported!("version {version} of the .npy format is unknown")),
            _ => return Err(invalid!("its header is truncated")),
        };
        let text = content[start..].get(..length).ok_or_else(|| invalid!("its header is truncated"))?;
        let text = str::from_utf8(text).map_err(|_| invalid!("its header is malformed"))?;
        ensure!(!text.contains("[("), "it is a structured array, and a tensor has one element type");
        let header = Header::parse(text).ok_or_else(|| invalid!("its header is malformed"))?;
        check_rank(header.shape.len())?;
        Ok((header, start + length))
    }

    fn parse(text: &'a str) -> Option<Header<'a>> {
        let value =
            |key| Some(text.split_once(key)?.1.strip_prefix(['\'', '"'])?.trim_start().strip_prefix(':')?.trim());
        let (descr, _) = value("descr")?.strip_prefix(['\'', '"'])?.split_once(['\'', '"'])?;
        let order = value("fortran_order")?;
        let is_fortran = order.starts_with("True").then_some(true).or(order.starts_with("False").then_some(false))?;
        let (sizes, _) = value("shape")?.strip_prefix('(')?.split_once(')')?;
        // Python 2 wrote an `L` after each size.
        let sizes = sizes.trim().split_terminator(',').map(|size| size.trim().trim_end_matches('L').parse().ok());
        Some(Header { descr, is_fortran, shape: sizes.collect::<Option<_>>()? })
    }

    pub fn encode(&self) -> Vec<u8> {
        let sizes: String = self.shape.iter().map(|size| format!("{size},")).collect();
        let order = if self.is_fortran { "True" } else { "False" };
        let text = format!("{{'descr': '{}', 'fortran_order': {order}, 'shape': ({sizes}), }}", self.descr);
        let start = MAGIC.len() + 4;
        let length = (start + text.len() + 1).next_multiple_of(ALIGNMENT) - start;
        let padding = " ".repeat(length - text.len() - 1);
        [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), text.as_bytes(), padding.as_bytes(), b"\n"].concat()
    }
}
