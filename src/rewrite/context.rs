//! The state of a run, as rules and checks see it.

use super::choices::Offers;
use super::effort::Effort;
use super::exposure::Exposure;
use super::{Settings, keep};
use crate::infer::{Facts, Sensitivity};
use crate::ir::Model;

/// What rules and checks may read.
pub(super) struct Context<'a> {
    pub model: &'a Model,
    pub facts: &'a Facts,
    pub sensitivity: &'a Sensitivity,
    pub settings: &'a Settings,
    pub kept: &'a keep::Kept,
    pub opset: i64,
    /// The bytes of constants added so far, less those freed.
    pub grown: i64,
    pub effort: &'a Effort,
    pub exposure: &'a Exposure,
    pub offers: &'a Offers,
}

impl Context<'_> {
    pub fn version(&self, domain: &str) -> Option<i64> {
        if domain.is_empty() { Some(self.opset) } else { self.model.header.opsets.version(domain) }
    }

    /// The version that a domain has, or will have once a patch imports it.
    pub fn version_or_first(&self, domain: &str) -> i64 {
        self.version(domain).unwrap_or(1)
    }
}
