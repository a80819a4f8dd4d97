//! What must hold for a changed model before its numbers matter.

use graphwright::ir::{Model, Port};
use graphwright::{check, onnx};

use super::{Check, Fault};

/// The model's bytes, if it is well formed, survives being written and read, and has the original's interface.
pub(super) fn encode_valid(original: &Model, model: &Model) -> Result<Vec<u8>, Fault> {
    let broken = |error: graphwright::Error| Fault::new(Check::Structure, error);
    model.verify().map_err(broken)?;
    let bytes = onnx::encode(model).map_err(broken)?;
    if onnx::decode(bytes.clone().into()).and_then(|read| onnx::encode(&read)).map_err(broken)? != bytes {
        return Err(Fault::new(Check::Structure, "writing and reading changes the model"));
    }
    let (before, after) = (interface(original), interface(model));
    if before != after {
        return Err(Fault::new(Check::Interface, format!("{before:?} became {after:?}")));
    }
    Ok(bytes)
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
