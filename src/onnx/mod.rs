//! ONNX's binary format, read straight into the IR and written straight from it.
//!
//! Generated protobuf structs would drop unknown fields and hold a second copy of the graph, so these
//! modules walk the wire format themselves. For files, use [`load`](crate::load) and [`save`](crate::save).

mod fingerprint;
mod read;
mod schema;
#[cfg(test)]
mod tests;
mod write;

use bytes::Bytes;
use prost::encoding::{DecodeContext, decode_key, skip_field};

pub(crate) use fingerprint::fingerprint;
pub(crate) use read::{Annotation, annotated_values, decode_tensor, decode_with, drop_stale_annotations};
pub(crate) use write::{Encoded, Placement, encode_with};

use crate::error::{Error, Result};
use crate::ir::{Model, NoDataFiles};

/// The size of the largest message that protobuf's libraries read.
pub(crate) const MAX_MESSAGE: u64 = i32::MAX as u64;

/// Reads a model, whose weights share `bytes`.
///
/// # Errors
/// If the model is malformed, exceeds a limit, or keeps weights in a data file.
pub fn decode(bytes: Bytes) -> Result<Model> {
    Ok(decode_with(&bytes, &mut NoDataFiles)?.0)
}

/// Whether the model carries training steps, which are kept unread and refer to its weights by name.
pub(crate) fn has_training_info(model: &Model) -> bool {
    let mut rest = model.header.notes.opaque();
    let mut next_field = || {
        let (number, wire_type) = decode_key(&mut rest).ok()?;
        skip_field(wire_type, number, &mut rest, DecodeContext::default()).ok().map(|()| number)
    };
    std::iter::from_fn(&mut next_field).any(|number| number == schema::model::TRAINING_INFO)
}

/// Writes a model with every weight inline.
///
/// # Errors
/// If the result would pass protobuf's limit of 2 GiB.
pub fn encode(model: &Model) -> Result<Vec<u8>> {
    let (encoded, _) = encode_with(&model.with_sound_names(), Placement::Inline);
    check_size(&encoded)?;
    Ok(encoded.to_vec())
}

/// Refuses a message that nothing else could read.
pub(crate) fn check_size(encoded: &Encoded) -> Result<()> {
    match encoded.len() {
        ..=MAX_MESSAGE => Ok(()),
        size => Err(Error::Limit(format!("the model takes {size} bytes, and protobuf's limit is 2 GiB"))),
    }
}
