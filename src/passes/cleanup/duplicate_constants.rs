//! ```text
//! Add(x, a)  Mul(y, b), with a and b equal   =>   Add(x, a)  Mul(y, a)
//! ```
//!
//! Equal means the same type, shape and bits, so the two zeros differ. Sharing small constants early is what
//! lets equal nodes be seen as equal. Weights wait for `duplicate-weights`: once shared, nothing could be
//! folded into them without storing them twice.
//!
//! A subgraph keeps its own floats if the target would no longer see, for one, the epsilon of a normalization.

use rustc_hash::FxHashMap;

use crate::ir::{GraphId, ValueId};
use crate::rewrite::{Answer, OrMiss, Pass, Rule, Value, WEIGHT_BYTES, matching};
use crate::target::Pitfall;
use crate::tensor::Tensor;

pub const PASS: Pass = Pass::exact(
    "duplicate-constants",
    "Stores equal small constants once",
    &[Rule::on_constants(|| {
        let mut seen = FxHashMap::default();
        Box::new(move |constant| share(constant, &mut seen))
    })],
);

fn share(constant: Value, seen: &mut FxHashMap<(Tensor, Option<GraphId>), ValueId>) -> Answer {
    let tensor = constant.fact().constant().or_miss()?;
    matching!((tensor.byte_len() as u64) < WEIGHT_BYTES && !constant.is_output());
    let stays_home = tensor.dtype().is_float() && constant.settings().avoid(Pitfall::OuterConstant).is_err();
    let scope = stays_home.then(|| constant.model()[constant.id].graph());
    let first = seen.entry((tensor.clone(), scope)).or_insert(constant.id);
    if !can_stand_in(constant.value(*first), constant) {
        *first = constant.id;
    }
    matching!(*first != constant.id);
    constant.patch().finish(*first)
}

/// Whether a remembered constant is still in the model, and in scope wherever the other is.
pub fn can_stand_in(remembered: Value, constant: Value) -> bool {
    let model = constant.model();
    let home = model[remembered.id].graph();
    model[remembered.id].constant().is_some() && model.scopes(model[constant.id].graph()).any(|graph| graph == home)
}
