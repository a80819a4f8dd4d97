//! The step for any node without a kernel of its own: the operator table's evaluator.

use super::*;
use crate::error::{ensure, unsupported};
use crate::exec::observe::EVALUATOR;
use crate::ops::{Call, Fact, Symbols};

enum Input {
    Constant(Fact),
    Varying(Source),
}

pub(in crate::exec) fn evaluate<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) {
    let node = task.node();
    let mut step = Step::new(EVALUATOR);
    let mut input = |value: Value<'a>| match value.constant() {
        Some(tensor) => Input::Constant(tensor.clone().into()),
        None => Input::Varying(step.read(&lowering.dense(value))),
    };
    let inputs: Vec<_> = (0..node.inputs.len()).map(|position| task.input(position).map(&mut input)).collect();
    let mut outputs = Vec::new();
    for position in 0..node.outputs.len() {
        if let Some(value) = task.output(position).filter(|value| value.constant().is_none()) {
            outputs.push((position, value.dtype(), Shape::from(value.shape()), step.write(&lowering.output(value))));
        }
    }
    let (op, opset, slots) = (node.op.clone(), node.opset, node.outputs.len());
    lowering.emit(step, move |io| {
        let fact = |input: &Input| match input {
            Input::Constant(fact) => Ok(fact.clone()),
            Input::Varying(source) => io.tensor(source).map(Fact::from),
        };
        let facts = inputs.iter().map(|input| input.as_ref().map(fact).transpose()).collect::<Result<Vec<_>, _>>()?;
        let symbols = Symbols::default();
        let call = Call::new(&op, opset, facts.iter().map(Option::as_ref), slots, &symbols);
        let results = call.expect("tracing found the operator").evaluate()?;
        for (position, dtype, shape, target) in &outputs {
            let result = results.get(*position).ok_or_else(|| unsupported!("output {position} is not computed"))?;
            let fits = result.dtype() == *dtype && *result.shape() == **shape;
            ensure!(fits, "output {position} should be {}, but is {result:?}", crate::tensor::type_name(*dtype, shape));
            io.write(*target).copy_from_slice(result.bytes());
        }
        Ok(())
    });
}
