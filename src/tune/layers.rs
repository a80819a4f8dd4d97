//! Timing each kind of layer by itself, in each of its forms.
//!
//! That is quick, and sorts out the hopeless forms. It decides nothing: alone, a layer has its weights in the cache,
//! and pays for changes of layout that it would share with its neighbours.

use std::time::Duration;

use indexmap::IndexMap;

use super::race::Contender;
use super::search::unless_failed;
use super::sizes::Shapes;
use crate::error::Result;
use crate::infer::Facts;
use crate::inputs::{InputOptions, generate_inputs};
use crate::ir::{DeclaredDim, DimSize, Header, Model, UNLISTED_SINCE, ValueInfo, ValueList};
use crate::passes;
use crate::rewrite::choices::{Choice, Choices, Offer};
use crate::runtimes::Tensors;
use crate::runtimes::runtime::Runtime;
use crate::support::quantiles::median;

const TURN: Duration = Duration::from_millis(2);
const ROUNDS: usize = 3;

/// The forms of a layer with less than this share of the model's time are not worth timing.
const NEGLIGIBLE: f64 = 0.002;

/// The nodes that are alike, and the forms that they could take.
pub(super) struct Layer {
    pub nodes: usize,
    /// The share of the model's time that they take together, if one could be timed alone.
    pub share: Option<f64>,
    /// Each form, with its time alone over that of the layer as it is.
    pub forms: Vec<(Choice, Option<f64>)>,
}

/// The offers by layer, and within a layer by form.
pub(super) fn group<'o>(offers: impl Iterator<Item = &'o Offer>) -> Vec<IndexMap<&'o Choice, Vec<&'o Offer>>> {
    let mut layers = IndexMap::<&str, IndexMap<_, Vec<_>>>::new();
    offers
        .for_each(|offer| layers.entry(&offer.choice.layer).or_default().entry(&offer.choice).or_default().push(offer));
    layers.into_values().collect()
}

pub(super) struct Bench<'a> {
    /// The model that made the offers.
    pub model: &'a Model,
    /// Its time.
    pub seconds: f64,
    pub shapes: Shapes,
    pub sets_of_inputs: usize,
    pub passes: &'a passes::Options,
    pub runtime: &'a dyn Runtime,
}

impl Layer {
    pub fn untimed(offers: &IndexMap<&Choice, Vec<&Offer>>) -> Layer {
        let nodes = offers.values().map(Vec::len).max().unwrap_or(0);
        Layer { nodes, share: None, forms: offers.keys().map(|&choice| (choice.clone(), None)).collect() }
    }
}

impl Bench<'_> {
    /// Times one of the nodes. A form that cannot be timed alone is left to the trials on the whole model.
    pub fn time(&self, layer: &mut Layer, offer: &Offer) -> Result<()> {
        let Some((alone, inputs)) = self.isolate(offer) else { return Ok(()) };
        let open = |choices: Choices| -> Result<Option<Contender>> {
            let (mut model, wanted) = (alone.clone(), choices.0.first().map(|choice| choice.pass.clone()));
            let options = passes::Options { choices, keep: Vec::new(), stop_after: None, ..self.passes.clone() };
            let record = passes::optimize(&mut model, &options)?;
            let fired = wanted.is_none_or(|pass| record.rewrites.iter().any(|rewrite| rewrite.pass == pass));
            fired.then(|| Contender::open(self.runtime, &model, &inputs, TURN)).transpose()
        };
        let Some(mut plain) = open(Choices::default())? else { return Ok(()) };
        let share = layer.nodes as f64 * plain.take_turn()?.min(plain.take_turn()?) / self.seconds;
        for (choice, ratio) in layer.forms.iter_mut().filter(|_| share >= NEGLIGIBLE) {
            let timed = open(Choices([choice.clone()].into())).and_then(|contender| {
                let Some(mut contender) = contender else { return Ok(None) };
                let ratios = (0..ROUNDS).map(|_| Ok(contender.take_turn()? / plain.take_turn()?));
                Ok(Some(median(&ratios.collect::<Result<Vec<f64>>>()?)))
            });
            *ratio = unless_failed(timed)?.flatten();
        }
        // A rule for a longer pattern does not fire on one node, whose time then says nothing of what it could gain.
        let is_whole_pattern = share < NEGLIGIBLE || layer.forms.iter().any(|(_, ratio)| ratio.is_some());
        layer.share = is_whole_pattern.then_some(share);
        Ok(())
    }

    /// A model of the one node, and inputs of the sizes that the node sees.
    fn isolate(&self, offer: &Offer) -> Option<(Model, Vec<Tensors>)> {
        let (header, node) = (&self.model.header, &self.model[offer.node]);
        let (ir_version, opsets) = (header.ir_version.max(UNLISTED_SINCE), header.opsets.clone());
        let mut alone = Model::new(Header { ir_version, opsets, ..Header::default() });
        let (main, mut operands) = (alone.main(), ValueList::new());
        alone[main].name = "layer".into();
        let mut generated = vec![InputOptions::default(); self.sets_of_inputs];
        for (slot, (operand, fact)) in node.inputs().iter().zip(&offer.operands).enumerate() {
            let (name, Some(operand), Some(fact)) = (format!("operand_{slot}"), operand, fact) else {
                operands.push(None);
                continue;
            };
            if let Some(tensor) = fact.constant() {
                operands.push(Some(alone.add_constant(main, name, tensor.clone())));
                continue;
            }
            if fact.static_shape().is_none() {
                for (options, shape) in generated.iter_mut().zip(self.shapes.get(operand)?) {
                    options.shapes.insert(name.clone(), shape.clone());
                }
            }
            let sizes = fact.shape.as_ref()?.iter().map(|size| size.as_int().map_or(DimSize::Unknown, DimSize::Value));
            let input = alone.add_value(main, name);
            alone.add_input(input, ValueInfo::of_tensor(fact.dtype?, Some(sizes.map(DeclaredDim::from).collect())));
            operands.push(Some(input));
        }
        let [Some(_)] = node.outputs() else { return None };
        let result = alone.add_value(main, "result");
        alone.append_node(main, offer.op.clone(), operands, [Some(result)].into_iter().collect());
        let dtype = Facts::of(&alone).get(result).dtype?;
        alone.add_output(main, result, ValueInfo::of_tensor(dtype, None));
        let inputs = generated.iter().map(|options| generate_inputs(&alone, options).ok()).collect::<Option<_>>()?;
        Some((alone, inputs))
    }
}
