//! Walking the fields of a protobuf message without copying them.

use bytes::Bytes;
use prost::encoding::{WireType, decode_key, decode_varint};

use crate::error::{Error, Result, ensure, invalid};
use crate::ir::Notes;

/// One field of a message.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub number: u32,
    wire_type: WireType,
    /// The encoded value, without its key or length.
    payload: &'a [u8],
    /// The whole field, for writing it back verbatim.
    pub record: &'a [u8],
}

/// The fields of a message that are still to be read.
pub(super) struct Fields<'a>(pub &'a [u8]);

fn corrupt() -> Error {
    invalid!("malformed protobuf: the file is corrupt, incomplete, or not ONNX")
}

impl<'a> Fields<'a> {
    pub fn next(&mut self) -> Result<Option<Field<'a>>> {
        let (start, mut rest) = (self.0, self.0);
        if rest.is_empty() {
            return Ok(None);
        }
        let (number, wire_type) = decode_key(&mut rest).map_err(|_| corrupt())?;
        let length = match wire_type {
            WireType::LengthDelimited => decode_varint(&mut rest).map_err(|_| corrupt())?,
            WireType::Varint => 1 + rest.iter().take(10).position(|byte| byte & 0x80 == 0).ok_or_else(corrupt)? as u64,
            WireType::ThirtyTwoBit => 4,
            WireType::SixtyFourBit => 8,
            WireType::StartGroup | WireType::EndGroup => return Err(corrupt()),
        };
        let remaining = rest.len() as u64;
        ensure!(length <= remaining, "the file is truncated: a field needs {length} bytes, but {remaining} remain");
        let (payload, rest) = rest.split_at(length as usize);
        self.0 = rest;
        Ok(Some(Field { number, wire_type, payload, record: &start[..start.len() - rest.len()] }))
    }
}

impl<'a> Field<'a> {
    fn expect(self, wire_type: WireType) -> Result<&'a [u8]> {
        if self.wire_type == wire_type { Ok(self.payload) } else { Err(corrupt()) }
    }

    pub fn bytes(self) -> Result<&'a [u8]> {
        self.expect(WireType::LengthDelimited)
    }

    pub fn fields(self) -> Result<Fields<'a>> {
        self.bytes().map(Fields)
    }

    pub fn int(self) -> Result<i64> {
        Ok(decode_varint(&mut self.expect(WireType::Varint)?).map_err(|_| corrupt())? as i64)
    }

    pub fn float(self) -> Result<f32> {
        Ok(bytemuck::pod_read_unaligned(self.expect(WireType::ThirtyTwoBit)?))
    }

    /// Appends the integers of a repeated field, packed or not.
    pub fn ints(self, list: &mut impl Extend<i64>) -> Result<()> {
        let mut rest = self.expect(WireType::Varint).or_else(|_| self.bytes())?;
        while !rest.is_empty() {
            list.extend([decode_varint(&mut rest).map_err(|_| corrupt())? as i64]);
        }
        Ok(())
    }

    /// The bytes of a repeated field of numbers `width` bytes wide, packed or not.
    pub fn fixed(self, width: usize) -> Result<&'a [u8]> {
        let whole = self.wire_type != WireType::Varint && self.payload.len().is_multiple_of(width);
        if whole { Ok(self.payload) } else { Err(corrupt()) }
    }

    /// Stores a field that holds one message. Protobuf would merge a second one, but no ONNX writer relies on that.
    pub fn once(self, slot: &mut Option<Field<'a>>) -> Result<()> {
        ensure!(slot.replace(self).is_none(), "a field that holds one message appears twice: were two files joined?");
        Ok(())
    }
}

/// Collects the fields of one message that become its [`Notes`].
#[derive(Default)]
pub(super) struct Rest {
    pub doc: Option<String>,
    metadata: Vec<(String, String)>,
    /// Once an entry is kept verbatim, so are those after it, which keeps their order.
    verbatim_metadata: bool,
    opaque: Vec<u8>,
    unusual: u32,
}

impl Rest {
    /// Takes a field of metadata, and its key and value if it holds just those.
    pub fn metadata(&mut self, field: Field, entry: Option<(String, String)>) {
        match entry.filter(|_| !self.verbatim_metadata) {
            Some(entry) => self.metadata.push(entry),
            None => {
                self.verbatim_metadata = true;
                self.keep(field);
            }
        }
    }

    pub fn keep(&mut self, field: Field) {
        self.opaque.extend_from_slice(field.record);
    }

    /// Records that a default value is spelled out where the writer would leave it out, or the reverse.
    pub fn unusual_if(&mut self, number: u32, condition: bool) {
        self.unusual |= u32::from(condition) << number;
    }

    pub fn into_notes(self) -> Notes {
        let opaque = if self.opaque.is_empty() { Bytes::new() } else { self.opaque.into() };
        Notes::new(self.doc, self.metadata, opaque).with_unusual(self.unusual)
    }
}
