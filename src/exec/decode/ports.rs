//! Which inputs and outputs of a decoder are which, by the names that exporters give them.

use crate::error::{Error, Result};
use crate::exec::signature::Signature;

const PAST_PREFIXES: [&str; 3] = ["past_key_values", "past_key_value", "past"];
const PRESENT_PREFIXES: [&str; 3] = ["present_key_values", "present_key_value", "present"];

/// Positions among the inputs, and for `logits` among the outputs.
#[derive(Debug)]
pub(super) struct Ports {
    pub tokens: usize,
    pub mask: Option<usize>,
    pub positions: Option<usize>,
    /// The places of the new tokens in the cache, as a vector.
    pub cache_positions: Option<usize>,
    pub token_types: Option<usize>,
    /// The switch of a model that has a branch for the prompt and one for later tokens.
    pub uses_cache: Option<usize>,
    pub logits: usize,
    /// Each input that an output feeds, and that output.
    pub caches: Vec<(usize, usize)>,
}

impl Ports {
    pub fn of(signature: &Signature) -> Result<Ports> {
        let refusal = |lack: String| Error::Usage(format!("the model is not a decoder: it has no {lack}"));
        // Beside `decoder_input_ids`, the names without that prefix are the encoder's.
        let prefix = if signature.inputs.contains_key("decoder_input_ids") { "decoder_" } else { "" };
        let input = |name: &str| signature.inputs.get_index_of(&format!("{prefix}{name}"));
        let tokens = input("input_ids").ok_or_else(|| refusal("input `input_ids`".into()))?;

        let mut caches = Vec::new();
        for (output, name) in signature.outputs.iter().enumerate() {
            let Some(rest) = PRESENT_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)) else { continue };
            let past =
                PAST_PREFIXES.iter().find_map(|prefix| signature.inputs.get_index_of(&format!("{prefix}{rest}")));
            let lack = || refusal(format!("input `past_key_values{rest}` or `past{rest}` for its output `{name}`"));
            caches.push((past.ok_or_else(lack)?, output));
        }
        if caches.is_empty() {
            return Err(refusal(
                "input such as `past_key_values.0.key`, with an output such as `present.0.key`".into(),
            ));
        }
        let first_other = || (0..signature.outputs.len()).find(|output| caches.iter().all(|cache| cache.1 != *output));
        Ok(Ports {
            tokens,
            mask: input("attention_mask"),
            positions: input("position_ids"),
            cache_positions: signature.inputs.get_index_of("cache_position"),
            token_types: input("token_type_ids"),
            uses_cache: signature.inputs.get_index_of("use_cache_branch"),
            logits: signature
                .output("logits")
                .ok()
                .or_else(first_other)
                .ok_or_else(|| refusal("output `logits`".into()))?,
            caches,
        })
    }
}
