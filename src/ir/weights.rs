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
