//! Which inputs and outputs of a decoder are which, by the names that exporters give them.

use crate::error::{Error, Result};
use crate::exec::Plan;
use crate::exec::program::Program;
use crate::exec::signature::Signature;
use crate::ops::GroupQueryAttention;

const GROUP_QUERY: &str = "com.microsoft.GroupQueryAttention";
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
    /// The number of cached tokens, and that of all.
    pub past_length: Option<usize>,
    pub total_length: Option<usize>,
    /// For each row, the number of visible tokens less one.
    pub last_keys: Option<usize>,
    /// Whether the model knows only how many tokens each row has, and takes any padding to be at the end.
    pub counts_tokens: bool,
    pub logits: usize,
    /// Each input that an output feeds, and that output.
    pub caches: Vec<(usize, usize)>,
}

impl Ports {
    pub fn of(Plan { signature, program, .. }: &Plan) -> Result<Ports> {
        let mut ports = Ports::named(signature)?;
        ports.counts_tokens = has_group_query(program);
        if let Some(attention) = program.nodes.iter().find(|node| node.op.is(GROUP_QUERY)) {
            let port = |slot| program.inputs.iter().position(|&input| attention.inputs.get(slot) == Some(&Some(input)));
            ports.last_keys = port(GroupQueryAttention::LAST_KEYS).or(ports.last_keys);
            ports.total_length = port(GroupQueryAttention::TOTAL).or(ports.total_length);
        }
        Ok(ports)
    }

    /// Whether decoding sets an input.
    pub fn drives(&self, input: usize) -> bool {
        let Ports { mask, positions, cache_positions, token_types, uses_cache, .. } = *self;
        let lengths = [self.past_length, self.total_length, self.last_keys];
        [Some(self.tokens), mask, positions, cache_positions, token_types, uses_cache].contains(&Some(input))
            || lengths.contains(&Some(input))
            || self.is_cache(input)
    }

    pub fn is_cache(&self, input: usize) -> bool {
        self.caches.iter().any(|cache| cache.0 == input)
    }

    /// What the names alone tell.
    pub fn named(signature: &Signature) -> Result<Ports> {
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
            past_length: signature.inputs.get_index_of("past_sequence_length"),
            total_length: signature.inputs.get_index_of("total_sequence_length"),
            last_keys: signature.inputs.get_index_of("seqlens_k"),
            counts_tokens: false,
            logits: signature
                .output("logits")
                .ok()
                .or_else(first_other)
                .ok_or_else(|| refusal("output `logits`".into()))?,
            caches,
        })
    }
}

fn has_group_query(program: &Program) -> bool {
    let mut bodies = program.nodes.iter().flat_map(|node| &node.bodies);
    program.nodes.iter().any(|node| node.op.is(GROUP_QUERY)) || bodies.any(|body| has_group_query(&body.program))
}
