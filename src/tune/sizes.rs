//! Measuring the sizes that a layer's operands have on the user's inputs. Some depend on the data, so the model is run.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use crate::error::Result;
use crate::ir::{DeclaredDim, DimSize, Model, ValueId, ValueInfo};
use crate::rewrite::choices::Offer;
use crate::runtimes::Tensors;
use crate::runtimes::runtime::Runtime;
use crate::tensor::DType;

/// The shape of a value for each set of inputs.
pub(super) type Shapes = FxHashMap<ValueId, Vec<Vec<usize>>>;

/// The shapes of the offers' operands that have dynamic sizes, as far as they are still in the main graph of `model`.
pub(super) fn measure(model: &Model, offers: &[&Offer], runtime: &dyn Runtime, inputs: &[Tensors]) -> Result<Shapes> {
    let (mut probe, main) = (model.clone(), model.main());
    // A value that was replaced after the offer has passed its name on.
    let by_name: FxHashMap<&str, ValueId> = model.values(main).map(|value| (&*model[value].name, value)).collect();
    probe.clear_outputs(main);
    let mut asked = Vec::new();
    for offer in offers.iter().filter(|offer| model[offer.node].graph() == main) {
        for (operand, fact) in model[offer.node].inputs().iter().zip(&offer.operands) {
            let (Some(operand), Some(fact)) = (*operand, fact) else { continue };
            let (None, Some(rank), Some(&live)) =
                (fact.static_shape(), fact.rank(), by_name.get(&*model[operand].name))
            else {
                continue;
            };
            let shape = probe.add_value(main, output_name(asked.len()));
            probe.append_node(main, "Shape".into(), smallvec![Some(live)], smallvec![Some(shape)]);
            let declared = vec![DeclaredDim::from(DimSize::Value(rank as i64))];
            probe.add_output(main, shape, ValueInfo::of_tensor(DType::I64, Some(declared)));
            asked.push(operand);
        }
    }
    let mut shapes = Shapes::default();
    if asked.is_empty() {
        return Ok(shapes);
    }
    probe.make_names_unique();
    let mut session = runtime.open(&probe)?;
    for (set, inputs) in inputs.iter().enumerate() {
        let outputs = session.run(inputs)?;
        for (place, &operand) in asked.iter().enumerate() {
            // A timer may name the outputs by their places.
            let Some(shape) = outputs.get(&output_name(place)).or(outputs.get(&place.to_string())) else { continue };
            let known = shapes.entry(operand).or_default();
            // Two layers may have asked for the same operand.
            known.truncate(set);
            known.push(shape.to_i64s()?.into_iter().map(|size| size.max(0) as usize).collect());
        }
    }
    Ok(shapes)
}

fn output_name(place: usize) -> String {
    format!("graphwright_shape_{place}")
}
