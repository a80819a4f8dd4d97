//! The tensors that a model stores.

use super::{AttrValue, Model};
use crate::tensor::Tensor;

impl Model {
    /// Every dense initializer and tensor attribute, those of subgraphs and local functions included.
    pub(crate) fn stored_tensors(&self) -> impl Iterator<Item = &Tensor> {
        let graphs = self.roots().flat_map(|root| self.nested_graphs(root));
        let initializers =
            graphs.flat_map(|graph| self.initializers(graph)).filter_map(|value| self[value].initializer()?.dense());
        let attributes = self.all_nodes().into_iter().flat_map(|node| self[node].op().attributes.iter());
        initializers.chain(attributes.filter_map(|(_, attribute)| match &attribute.value {
            AttrValue::Tensor(stored) => Some(&stored.tensor),
            _ => None,
        }))
    }

    /// The bytes that the stored tensors take.
    pub(crate) fn weight_bytes(&self) -> usize {
        self.stored_tensors().map(Tensor::byte_len).sum()
    }
}

/// The first IR version in which a constant need not be listed as an input.
pub(crate) const UNLISTED_SINCE: i64 = 4;

impl Model {
    /// How many weights the model fails to list among its inputs, although its IR version demands that.
    pub(crate) fn unlisted_weights(&self) -> usize {
        if self.header.ir_version >= UNLISTED_SINCE {
            return 0;
        }
        let weights = self.nested_graphs(self.main()).into_iter().flat_map(|graph| self.initializers(graph));
        weights.filter(|&value| self[value].constant().is_some()).count()
    }
}
