//! Telling whether two models have the same content.

use sha2::{Digest, Sha256};

use super::{Placement, encode_with};
use crate::ir::Model;

/// The SHA-256 of a model's binary form with every weight inline, in hexadecimal.
pub(crate) fn fingerprint(model: &Model) -> String {
    let (encoded, _) = encode_with(&model.with_sound_names(), Placement::Inline);
    format!("{:x}", encoded.pieces().fold(Sha256::new(), Sha256::chain_update).finalize())
}
