//! The elements of an `.npy` file.

use bytes::Bytes;

use super::header::Header;
use crate::error::{Error, Result, ensure, invalid, unsupported};
use crate::ir::check_rank;
use crate::tensor::{DType, Tensor, element_count};

/// NumPy's kind and width in bytes for each type that it shares with ONNX.
const TYPES: [(DType, char, usize); 14] = [
    (DType::Bool, 'b', 1),
    (DType::I8, 'i', 1),
    (DType::I16, 'i', 2),
    (DType::I32, 'i', 4),
    (DType::I64, 'i', 8),
    (DType::U8, 'u', 1),
    (DType::U16, 'u', 2),
    (DType::U32, 'u', 4),
    (DType::U64, 'u', 8),
    (DType::F16, 'f', 2),
    (DType::F32, 'f', 4),
    (DType::F64, 'f', 8),
    (DType::Complex64, 'c', 8),
    (DType::Complex128, 'c', 16),
];

/// A string costs many times more in memory than in a compressed file.
const MOST_STRINGS: usize = 1 << 24;

/// How one element is stored.
struct Layout {
    dtype: DType,
    size: usize,
    /// The size of the numbers that an element consists of, to which the byte order applies.
    unit: usize,
    is_big_endian: bool,
}

impl Layout {
    fn of(descr: &str) -> Option<Layout> {
        let mut code = descr.trim_start_matches(['<', '>', '|', '=']).chars();
        let (kind, width) = (code.next()?, code.as_str().parse::<usize>().ok().filter(|&width| width > 0)?);
        let (dtype, size, unit) = match kind {
            'S' => (DType::String, width, 1),
            'U' => (DType::String, width.checked_mul(4)?, 4),
            _ => {
                let (dtype, ..) = TYPES.into_iter().find(|&(_, k, w)| (k, w) == (kind, width))?;
                (dtype, width, if kind == 'c' { width / 2 } else { width })
            }
        };
        Some(Layout { dtype, size, unit, is_big_endian: descr.starts_with('>') })
    }
}

pub(super) fn decode(content: &Bytes) -> Result<Tensor> {
    let (Header { descr, is_fortran, shape }, start) = Header::decode(content)?;
    ensure!(!descr.contains('O'), "it holds pickled Python objects; give it a NumPy type, such as with `astype(str)`");
    let layout = Layout::of(descr).ok_or_else(|| unsupported!("NumPy's type `{descr:.20}` is none of ONNX's"))?;
    let needed = element_count(&shape)?.checked_mul(layout.size).ok_or_else(|| invalid!("{shape:?} is too large"))?;
    let available = content.len() - start;
    ensure!(needed <= available, "it is truncated: shape {shape:?} needs {needed} bytes, but has {available}");
    let mut bytes = content.slice(start..start + needed);
    if layout.is_big_endian {
        bytes = bytes.chunks(layout.unit).flat_map(|number| number.iter().rev().copied()).collect();
    }
    if is_fortran {
        bytes = to_row_major(&bytes, &shape, layout.size).into();
    }
    if layout.dtype != DType::String {
        return Tensor::from_bytes(layout.dtype, &shape, bytes);
    }
    if needed / layout.size > MOST_STRINGS {
        return Err(Error::Limit(format!("it holds more than {MOST_STRINGS} strings")));
    }
    let strings = bytes.chunks(layout.size).map(|padded| decode_string(padded, layout.unit));
    Tensor::from_strings(&shape, strings.collect::<Result<_>>()?)
}

fn to_row_major(bytes: &[u8], shape: &[usize], size: usize) -> Vec<u8> {
    let mut reordered = Vec::with_capacity(bytes.len());
    for position in 0..bytes.len() / size {
        // Peeling the coordinates off from the last axis feeds Horner's rule in the order that it needs.
        let (_, source) = shape.iter().rev().fold((position, 0), |(rest, source), n| (rest / n, source * n + rest % n));
        reordered.extend_from_slice(&bytes[source * size..][..size]);
    }
    reordered
}

/// A string of bytes or of UTF-32 code points, padded with zeros.
fn decode_string(padded: &[u8], unit: usize) -> Result<Bytes> {
    let length = padded.iter().rposition(|&byte| byte != 0).map_or(0, |last| (last + 1).next_multiple_of(unit));
    if unit == 1 {
        return Ok(Bytes::copy_from_slice(&padded[..length]));
    }
    let text: Option<String> =
        padded[..length].chunks(4).map(bytemuck::pod_read_unaligned).map(char::from_u32).collect();
    text.map(Bytes::from).ok_or_else(|| invalid!("a string is not valid Unicode"))
}

/// The header and the elements.
pub(super) fn encode(tensor: &Tensor) -> Result<(Vec<u8>, Bytes)> {
    check_rank(tensor.rank())?;
    let (descr, elements) = match (tensor.dtype(), tensor.strings()) {
        (_, Some(strings)) => encode_strings(strings),
        (DType::BF16, _) => return encode(&Tensor::from_f64s(DType::F32, tensor.shape(), &tensor.to_f64s()?)?),
        (dtype, _) => {
            let found = TYPES.into_iter().find(|&(other, ..)| other == dtype);
            let (_, kind, width) = found.ok_or_else(|| unsupported!("NumPy has no type for {dtype}"))?;
            (format!("{}{kind}{width}", if width == 1 { '|' } else { '<' }), tensor.bytes().clone())
        }
    };
    Ok((Header { descr: &descr, is_fortran: false, shape: tensor.shape().into() }.encode(), elements))
}

/// As Unicode if all are UTF-8, else as bytes.
fn encode_strings(strings: &[Bytes]) -> (String, Bytes) {
    let widen = |text: &str| text.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect();
    let (kind, unit, items) = match strings.iter().map(|bytes| str::from_utf8(bytes).map(widen)).collect() {
        Ok(wide) => ("<U", 4, wide),
        Err(_) => ("|S", 1, strings.to_vec()),
    };
    let size = items.iter().map(Bytes::len).max().unwrap_or(0).max(unit);
    let padded = items.iter().flat_map(|item| item.iter().copied().chain(std::iter::repeat(0)).take(size));
    (format!("{kind}{}", size / unit), padded.collect())
}
