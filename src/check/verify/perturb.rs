//! Changing numbers in their last bits, to see how much rounding alone can move a model's outputs.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use crate::ir::Model;
use crate::runtimes::Tensors;
use crate::tensor::{DType, Tensor};

/// A seeded source of such changes.
pub(super) struct Perturber {
    random: Pcg64,
    /// Whether float32 numbers change in the last bits that float16 has.
    as_half: bool,
}

impl Perturber {
    pub(super) fn new(seed: u64, as_half: bool) -> Perturber {
        Perturber { random: Pcg64::seed_from_u64(seed), as_half }
    }

    /// Short constants stay, as they hold sizes and exponents; so do huge ones, to spare memory.
    pub(super) fn model(&mut self, model: &Model) -> Model {
        let is_weight = |weight: &&Tensor| (9..=1 << 18).contains(&weight.len());
        let mut perturbed = model.clone();
        for value in model.nested_graphs(model.main()).into_iter().flat_map(|graph| model.initializers(graph)) {
            let weight = model[value].initializer().and_then(|stored| stored.dense());
            if let Some(weight) = weight.filter(is_weight) {
                perturbed.set_initializer(value, self.tensor(weight));
            }
        }
        for node in model.all_nodes().into_iter().filter(|&node| model[node].op().is("Constant")) {
            if let Some(weight) = model[node].op().attributes.tensor("value").ok().flatten().filter(is_weight) {
                perturbed.set_attribute(node, "value", self.tensor(weight));
            }
        }
        perturbed
    }

    pub(super) fn inputs(&mut self, inputs: &Tensors) -> Tensors {
        inputs.iter().map(|(name, tensor)| (name.clone(), self.tensor(tensor))).collect()
    }

    /// Whole numbers stay, as they are masks and counts.
    fn tensor(&mut self, tensor: &Tensor) -> Tensor {
        let step = match tensor.dtype() {
            DType::F64 => 4.0 * f64::EPSILON,
            DType::F32 if self.as_half => half::f16::EPSILON.to_f64(),
            DType::F32 => 4.0 * f64::from(f32::EPSILON),
            DType::F16 => half::f16::EPSILON.to_f64(),
            DType::BF16 => half::bf16::EPSILON.to_f64(),
            _ => return tensor.clone(),
        };
        let perturbed = tensor.to_f64s().and_then(|mut values| {
            for value in values.iter_mut().filter(|value| value.fract() != 0.0) {
                *value *= 1.0 + step * self.random.random_range(-1.0..1.0);
            }
            Tensor::from_f64s(tensor.dtype(), tensor.shape(), &values)
        });
        perturbed.unwrap_or_else(|_| tensor.clone())
    }
}
