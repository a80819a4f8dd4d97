//! Building a protobuf message that refers to its large payloads instead of copying them.

use bytes::Bytes;
use prost::encoding::{WireType, encode_key, encode_varint};

use crate::support::raw_names;

/// A payload below this size is cheaper to copy than to write with a call of its own.
const COPIED_BELOW: usize = 16 << 10;

/// The content of a file: small fields in one buffer, with the weights that belong between them.
#[derive(Default)]
pub(crate) struct Encoded {
    buffer: Vec<u8>,
    /// Each payload with the position in `buffer` where it belongs, in order.
    shared: Vec<(usize, Bytes)>,
    shared_len: u64,
    /// Whether stand-ins in text go out as the bytes that they stand for.
    pub(super) has_raw_names: bool,
}

/// A message whose length is still to be filled in.
pub(super) struct Opened {
    position: usize,
    shared: usize,
    len: u64,
}

impl From<Vec<u8>> for Encoded {
    fn from(buffer: Vec<u8>) -> Encoded {
        Encoded { buffer, ..Encoded::default() }
    }
}

impl Encoded {
    /// The size in bytes.
    pub fn len(&self) -> u64 {
        self.buffer.len() as u64 + self.shared_len
    }

    /// The bytes, in order.
    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        let tail = &self.buffer[self.shared.last().map_or(0, |(position, _)| *position)..];
        let pairs = self.shared.iter().scan(0, |start, (position, payload)| {
            Some([&self.buffer[std::mem::replace(start, *position)..*position], payload])
        });
        pairs.flatten().chain([tail])
    }

    /// The bytes, in one buffer.
    pub fn to_vec(&self) -> Vec<u8> {
        self.pieces().collect::<Vec<_>>().concat()
    }

    pub(super) fn verbatim(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    pub(super) fn append(&mut self, payload: &Bytes) {
        if payload.len() < COPIED_BELOW {
            self.verbatim(payload);
        } else {
            self.shared.push((self.buffer.len(), payload.clone()));
            self.shared_len += payload.len() as u64;
        }
    }

    pub(super) fn align(&mut self, alignment: u64) {
        let padding = self.len().next_multiple_of(alignment) - self.len();
        self.buffer.resize(self.buffer.len() + padding as usize, 0);
    }

    pub(super) fn varint(&mut self, value: i64) {
        encode_varint(value as u64, &mut self.buffer);
    }

    pub(super) fn int(&mut self, number: u32, value: i64) {
        encode_key(number, WireType::Varint, &mut self.buffer);
        self.varint(value);
    }

    pub(super) fn float(&mut self, number: u32, value: f32) {
        encode_key(number, WireType::ThirtyTwoBit, &mut self.buffer);
        self.verbatim(&value.to_le_bytes());
    }

    fn delimit(&mut self, number: u32, length: usize) {
        encode_key(number, WireType::LengthDelimited, &mut self.buffer);
        self.varint(length as i64);
    }

    pub(super) fn text(&mut self, number: u32, text: &str) {
        let bytes = if self.has_raw_names { raw_names::to_bytes(text) } else { text.as_bytes().into() };
        self.delimit(number, bytes.len());
        self.verbatim(&bytes);
    }

    pub(super) fn optional_text(&mut self, number: u32, text: Option<&str>) {
        if let Some(text) = text {
            self.text(number, text);
        }
    }

    pub(super) fn bytes(&mut self, number: u32, payload: &Bytes) {
        self.delimit(number, payload.len());
        self.append(payload);
    }

    /// Starts a nested message, with one byte of room for its length.
    pub(super) fn open(&mut self, number: u32) -> Opened {
        self.delimit(number, 0);
        Opened { position: self.buffer.len(), shared: self.shared.len(), len: self.len() }
    }

    /// Fills in the length, and moves the message up if that takes more than one byte.
    pub(super) fn close(&mut self, opened: Opened) {
        let (length, end) = (self.len() - opened.len, self.buffer.len());
        if length < 0x80 {
            self.buffer[opened.position - 1] = length as u8;
            return;
        }
        let mut prefix = [0; 10];
        encode_varint(length, &mut &mut prefix[..]);
        let extra = prost::encoding::encoded_len_varint(length) - 1;
        self.buffer.resize(end + extra, 0);
        self.buffer.copy_within(opened.position..end, opened.position + extra);
        self.buffer[opened.position - 1..][..=extra].copy_from_slice(&prefix[..=extra]);
        self.shared[opened.shared..].iter_mut().for_each(|(position, _)| *position += extra);
    }
}
