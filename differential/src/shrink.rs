//! Cutting a failure down until no smaller sample fails the same check.

use graphwright::infer::Facts;
use graphwright::ir::{Def, DimSize, Model, NodeId, ValueId, ValueInfo};
use graphwright::onnx::encode;
use graphwright::tensor::Tensor;

use crate::edit::{computed_values, declare_ranks, forget_shapes, has_subgraph, replace};
use crate::judge::{Failure, Judge, Values, values_of};
use crate::sample::Sample;

/// One way to make a sample smaller or plainer.
enum Step {
    KeepFeed(usize),
    ForgetShapes,
    KeepOutput(ValueId),
    DropOutput(ValueId),
    /// Feeds a computed value from outside.
    MakeInput(ValueId),
    MakeConstant(ValueId),
    /// Lets a node's readers read one of its inputs.
    Bypass(NodeId, usize),
    DropAttribute(NodeId, String),
    /// Replaces the NaNs and infinities of an input or constant.
    Tame(ValueId),
}

/// The smallest failure that is found. `progress` sees each one on the way, since ONNX Runtime may crash on the next.
pub fn shrink(judge: &Judge, mut failure: Failure, mut progress: impl FnMut(&Failure)) -> Failure {
    // Going on from the last step that worked spares trying the earlier ones after each success.
    let mut resume_at = 0;
    loop {
        let facts = Facts::of(&failure.sample.model);
        let (values, steps) = (values_of(&failure.sample, &facts), steps(&failure.sample));
        let mut order = (0..steps.len()).map(|offset| (resume_at + offset) % steps.len());
        let smaller = order.find_map(|position| {
            let sample = apply(&steps[position], &failure.sample, &facts, &values)?;
            let fault = judge.fault(&sample, &failure.subject).filter(|fault| fault.check == failure.fault.check)?;
            Some((position, sample, fault))
        });
        let Some(smaller) = smaller else { return failure };
        (resume_at, failure.sample, failure.fault) = smaller;
        progress(&failure);
    }
}

fn steps(sample: &Sample) -> Vec<Step> {
    let (model, computed) = (&sample.model, computed_values(&sample.model));
    let outputs: Vec<ValueId> = model[model.main()].outputs().iter().map(|port| port.value()).collect();
    let mut steps: Vec<Step> = (0..sample.feeds.len()).filter(|_| sample.feeds.len() > 1).map(Step::KeepFeed).collect();
    steps.push(Step::ForgetShapes);
    steps.extend(computed.iter().filter(|&&value| outputs != [value]).map(|&value| Step::KeepOutput(value)));
    steps.extend(outputs.iter().filter(|_| outputs.len() > 1).map(|&value| Step::DropOutput(value)));
    let inner = computed.iter().rev().filter(|&&value| !model[value].is_output() && !model[value].uses().is_empty());
    steps.extend(inner.flat_map(|&value| [Step::MakeInput(value), Step::MakeConstant(value)]));
    for node in model.all_nodes().into_iter().filter(|&node| !has_subgraph(model, node)) {
        steps.extend((0..model[node].inputs().len().min(3)).map(|slot| Step::Bypass(node, slot)));
        steps.extend(model[node].op().attributes.iter().map(|(name, _)| Step::DropAttribute(node, name.into())));
    }
    steps.extend(model.values(model.main()).filter(|&value| model[value].producer().is_none()).map(Step::Tame));
    steps
}

fn apply(step: &Step, sample: &Sample, facts: &Facts, values: &[Values]) -> Option<Sample> {
    let Sample { mut model, mut feeds } = sample.clone();
    let main = model.main();
    let real = |value: ValueId| values[0].get(&value).filter(|_| values.len() == 1);
    match *step {
        Step::KeepFeed(position) => return Some(Sample { model, feeds: vec![feeds.swap_remove(position)] }),
        Step::ForgetShapes => {
            forget_shapes(&mut model);
            declare_ranks(&mut model);
            return (encode(&model).ok()? != encode(&sample.model).ok()?).then_some(Sample { model, feeds });
        }
        Step::KeepOutput(value) => {
            model.clear_outputs(main);
            model.add_output(main, value, ValueInfo::of_tensor(facts.get(value).dtype?, None));
        }
        Step::DropOutput(value) => {
            model.clear_outputs(main);
            let others = sample.model[main].outputs().iter().filter(|port| port.value() != value);
            others.for_each(|port| model.add_output(main, port.value(), port.info.clone()));
        }
        Step::MakeInput(value) => {
            let (input, tensor) = (substitute(&mut model, value), real(value)?);
            let inferred = |axis: usize| facts.get(value).shape.as_ref()?.get(axis)?.as_int();
            let dims = tensor.shape().iter().enumerate().map(|(axis, size)| {
                inferred(axis).map_or_else(|| DimSize::Param(format!("size_{size}")), DimSize::Value).into()
            });
            model.add_input(input, ValueInfo::of_tensor(tensor.dtype(), Some(dims.collect())));
            feeds[0].insert(model[input].name.clone(), tensor.clone());
        }
        Step::MakeConstant(value) => {
            let constant = substitute(&mut model, value);
            model.set_initializer(constant, real(value)?.clone());
        }
        Step::Bypass(node, slot) => {
            let (input, output) = (model[node].input(slot)?, model[node].output(0)?);
            let readers = Some(model[output].uses().to_vec()).filter(|readers| !readers.is_empty())?;
            model[input].producer().map(drop).or((!model[output].is_output()).then_some(()))?;
            readers.into_iter().for_each(|reader| model.redirect(reader, input));
        }
        Step::DropAttribute(node, ref name) => {
            let (mut op, inputs) = (model[node].op().clone(), model[node].inputs().into());
            op.attributes.remove(name);
            replace(&mut model, node, op, inputs);
        }
        Step::Tame(value) => {
            let tensor = tamed(real(value)?)?;
            match feeds[0].get_mut(&model[value].name) {
                Some(fed) => *fed = tensor,
                None => model.set_initializer(value, tensor),
            }
        }
    }
    remove_unused(&mut model);
    // Two outputs of one node could take turns for ever.
    let size = |model: &Model| model.all_nodes().len() + model[main].outputs().len();
    if matches!(step, Step::KeepOutput(_)) && size(&model) >= size(&sample.model) {
        return None;
    }
    if matches!(step, Step::Bypass(..) | Step::DropAttribute(..)) {
        forget_shapes(&mut model);
    }
    let inputs: Vec<&String> = model[main].inputs().iter().map(|port| &model[port.value()].name).collect();
    feeds.iter_mut().for_each(|feed| feed.retain(|name, _| inputs.contains(&name)));
    model.verify().ok()?;
    declare_ranks(&mut model);
    Some(Sample { model, feeds })
}

/// A new value, yet to be defined, that has taken over the name and the readers of an old one.
fn substitute(model: &mut Model, old: ValueId) -> ValueId {
    let name = std::mem::replace(&mut model[old].name, format!("unused{}", old.index()));
    let new = model.add_value(model.main(), name);
    model[old].uses().to_vec().into_iter().for_each(|reader| model.redirect(reader, new));
    new
}

fn tamed(tensor: &Tensor) -> Option<Tensor> {
    let elements = tensor.to_f64s().ok().filter(|elements| elements.iter().any(|element| !element.is_finite()))?;
    let finite: Vec<f64> =
        elements.into_iter().map(|element| if element.is_finite() { element } else { 1.0 }).collect();
    Tensor::from_f64s(tensor.dtype(), tensor.shape(), &finite).ok()
}

fn remove_unused(model: &mut Model) {
    for node in model.all_nodes().into_iter().rev() {
        if !model[node].is_removed() && model[node].outputs().iter().flatten().all(|&v| model[v].uses().is_empty()) {
            model.remove_node(node);
        }
    }
    let stored = model.nested_graphs(model.main()).into_iter().flat_map(|graph| model.values(graph));
    let unused: Vec<ValueId> = stored.filter(|&value| model[value].uses().is_empty()).collect();
    model.retain_inputs(model.main(), |input| !unused.contains(&input));
    for value in unused {
        if model[value].def() == Def::Initializer {
            model.remove_constant(value);
        }
    }
    let main = model.main();
    let names: Vec<String> = model.values(main).map(|value| model[value].name.clone()).collect();
    model[main].value_info.retain(|(name, _)| names.contains(name));
    let called: Vec<_> = model.all_nodes().into_iter().map(|node| model[node].op().op_type.clone()).collect();
    model.functions.retain(|function| called.contains(&function.signature.op_type));
}
