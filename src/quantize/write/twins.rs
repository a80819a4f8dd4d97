//! The float model with a quantized copy beside each layer, which shows what that layer loses by itself.

use smallvec::smallvec;

use super::Writer;
use super::chains::outcome;
use crate::error::Result;
use crate::infer::Facts;
use crate::ir::{Model, NodeId, Operator, Use, ValueId, ValueInfo};
use crate::quantize::layers::Layer;
use crate::quantize::plan::Plan;
use crate::quantize::unit::{Format, Unit};
use crate::tensor::DType;

/// A layer, and the outputs that hold the sums of the squares of its result and of its copy's errors.
pub(in crate::quantize) struct Twin {
    pub node: NodeId,
    pub energy: String,
    pub error: String,
}

/// Only the layers of the main graph get a copy.
pub(in crate::quantize) fn twins(plan: &Plan, units: &[Unit]) -> Result<(Model, Vec<Twin>)> {
    let (float, facts, mut writer) = (&plan.model, Facts::of(&plan.model), Writer::new(plan));
    let mut layers: Vec<_> = units.iter().flat_map(|unit| unit.layers.iter().map(move |layer| (unit, layer))).collect();
    layers.retain(|(_, layer)| float[layer.node].graph() == float.main());
    layers.sort_by(|a, b| float.compare_places(a.1.node, b.1.node));

    let mut sums = Vec::new();
    for (unit, layer) in layers {
        let original = &float[layer.node];
        let Some(slot) = original.outputs().iter().position(Option::is_some) else { continue };
        let Some(exact) = original.output(slot) else { continue };
        writer.go_after(layer.node);
        let mut outputs = smallvec![None; slot];
        let mut results = [exact, writer.value("twin")];
        outputs.push(Some(results[1]));
        let node = writer.add(original.op().clone(), original.inputs().into(), outputs);

        let rounds = unit.format == Format::Static && original.op().is("Conv") && !plan.recipe.is_for_tensorrt();
        if let Some(outcome) = outcome(plan, &facts, exact).filter(|_| rounds) {
            results[1] = writer.pair(results[1], outcome.grid).real;
        }
        if let &[Use::Node(reader, 0)] = float[exact].uses()
            && (float[reader].op().is("Relu") || (float[reader].op().is("Clip") && has_constant_bounds(float, reader)))
        {
            let bounds = &float[reader].inputs()[1..];
            results = results.map(|result| {
                let clamped = writer.value("clamped");
                let inputs = [Some(result)].into_iter().chain(bounds.iter().copied()).collect();
                writer.add(float[reader].op().clone(), inputs, smallvec![Some(clamped)]);
                clamped
            });
        }
        let errors = writer.node("Sub", results);
        let total = Operator::new("ReduceSumSquare").with("keepdims", false);
        sums.push((layer.node, [results[0], errors].map(|value| writer.node(total.clone(), [value]))));
        writer.layer(unit, &Layer { node, ..layer.clone() })?;
    }

    let mut model = writer.finish();
    let mut expose = |value: ValueId| {
        model.add_output(float.main(), value, ValueInfo::of_tensor(DType::F32, None));
        model[value].name.clone()
    };
    let twins =
        sums.into_iter().map(|(node, [energy, error])| Twin { node, energy: expose(energy), error: expose(error) });
    let twins = twins.collect();
    Ok((model, twins))
}

fn has_constant_bounds(model: &Model, clip: NodeId) -> bool {
    model[clip]
        .inputs()
        .iter()
        .skip(1)
        .flatten()
        .all(|&bound| model[bound].constant().is_some() && model[bound].graph() == model.main())
}
