//! What must hold for a changed model before its numbers matter.

use graphwright::bytes::Bytes;
use graphwright::check::Tensors;
use graphwright::ir::{DimSize, Model, Port};
use graphwright::{check, onnx};

use super::{Check, Fault};
use crate::edit::declared_sizes;

/// The model's bytes, if it is well formed.
pub(super) fn encode(model: &Model) -> Result<Bytes, Fault> {
    model.verify().and_then(|()| onnx::encode(model)).map(Bytes::from).map_err(broken)
}

fn broken(error: graphwright::Error) -> Fault {
    Fault::new(Check::Structure, error)
}

/// Fails unless a model survives being written and read, and has the original's interface.
pub(super) fn require_valid(original: &Model, model: &Model, bytes: &Bytes) -> Result<(), Fault> {
    if onnx::decode(bytes.clone()).and_then(|read| onnx::encode(&read)).map_err(broken)? != *bytes {
        return Err(Fault::new(Check::Structure, "writing and reading changes the model"));
    }
    let (before, after) = (interface(original), interface(model));
    if before != after {
        return Err(Fault::new(Check::Interface, format!("{before:?} became {after:?}")));
    }
    Ok(())
}

/// The inputs with their declarations, and the names of the outputs, whose declarations may get sharper.
fn interface(model: &Model) -> Vec<String> {
    let name = |port: &Port| model[port.value()].name.clone();
    let inputs = model.required_inputs().map(|port| format!("{} {:?}", name(port), port.info.ty));
    inputs.chain(model[model.main()].outputs().iter().map(name)).collect()
}

/// Fails unless any ONNX runtime can open the model.
pub(super) fn require_portable(model: &Model) -> Result<(), Fault> {
    let found = check::portability(model);
    let operators: Vec<_> = found.operators.iter().map(|found| &found.operator).collect();
    if found.portable {
        Ok(())
    } else {
        Err(Fault::new(Check::Portability, format!("{operators:?} {:?}", found.faults)))
    }
}

/// An output that is declared with a rank or a size that its answer does not have.
pub(super) fn false_declaration(model: &Model, answers: &Tensors) -> Option<String> {
    model[model.main()].outputs().iter().find_map(|port| {
        let name = &model[port.value()].name;
        let (shape, rank) = (answers.get(name)?.shape(), port.info.tensor()?.shape.as_ref()?.len());
        let differs =
            |(size, &real): (&DimSize, &usize)| matches!(*size, DimSize::Value(size @ 0..) if size != real as i64);
        let is_false = rank != shape.len() || declared_sizes(&port.info).zip(shape).any(differs);
        is_false.then(|| format!("`{name}` is {shape:?}, not {:?}", Vec::from_iter(declared_sizes(&port.info))))
    })
}
