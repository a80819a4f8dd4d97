//! How the structure of two models differs, whatever their names and the order of their nodes.
//!
//! [`outline`] reduces each model to what it computes, [`pairing`] finds the nodes that both have, [`ends`] finds
//! the values that the others have in common, and [`regions`] gathers those others into pieces that end there.

mod ends;
mod outline;
mod pairing;
mod regions;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use self::outline::Outline;
use crate::ir::census::domain_name;
use crate::ir::{Model, NodeId, Port, ValueId};
use crate::text::print_type;

/// What [`diff`] found. Each pair holds the first model's part, then the second's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diff {
    /// Changes to the IR version, the opsets, and the inputs and outputs.
    pub interface: Vec<String>,
    /// The inputs and outputs that only have another name. They do not count as a difference.
    pub renamed: Vec<[String; 2]>,
    /// The number of nodes that both models have.
    pub common: usize,
    /// The pieces in which the graphs differ. One ends wherever both graphs are seen to compute the same value.
    pub regions: Vec<Region>,
}

/// Nodes of the first model, and those that the second has in their place.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Region {
    /// Nodes of the first model, in its order.
    pub before: Vec<NodeId>,
    /// Nodes of the second model, in its order.
    pub after: Vec<NodeId>,
    /// What differs between nodes that have the same operator and place in both.
    pub changes: BTreeSet<Change>,
    /// The constants that such nodes read in the same slot, and that differ.
    pub constants: Vec<[ValueId; 2]>,
}

/// How a node differs from its counterpart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Change {
    /// An attribute, after defaults are filled in.
    Attributes,
    /// The type, shape or content of a constant operand.
    Constants,
    /// Which values it reads.
    Operands,
}

impl Diff {
    /// Whether the models have the same structure and weights.
    pub fn is_empty(&self) -> bool {
        self.interface.is_empty() && self.regions.is_empty()
    }
}

/// Compares the structure and the weights of two models. A Constant node counts as a weight.
pub fn diff(first: &Model, second: &Model) -> Diff {
    let mut found = Diff { interface: versions(first, second), renamed: Vec::new(), common: 0, regions: Vec::new() };
    let models = [first, second];
    let inputs = found.pair_ports("input", models, models.map(|model| model.required_inputs().collect()));
    let outputs =
        found.pair_ports("output", models, models.map(|model| model[model.main()].outputs().iter().collect()));
    let [was, is] = models.map(|model| model[model.main()].inputs().len() - model.required_inputs().count());
    if was != is {
        found.interface.push(format!("the number of inputs that have a default: {was} became {is}"));
    }
    for old in &first.functions {
        let new = second.function(&old.signature).map(|new| outline::attributes(second, &new.signature));
        if new.is_some_and(|new| new != outline::attributes(first, &old.signature)) {
            found.interface.push(format!("function `{}` has other default attributes", old.signature));
        }
    }
    let outlines = [0, 1].map(|side| Outline::of(models[side], &inputs[side], &outputs[side]));
    regions::gather(&outlines, &pairing::pair(&outlines), &mut found);
    found
}

fn versions(first: &Model, second: &Model) -> Vec<String> {
    let (old, new) = (&first.header, &second.header);
    let mut changes = Vec::new();
    if old.ir_version != new.ir_version {
        changes.push(format!("IR version {} became {}", old.ir_version, new.ir_version));
    }
    for domain in old.opsets.iter().chain(new.opsets.iter()).map(|(domain, _)| domain).collect::<BTreeSet<_>>() {
        let name = domain_name(domain);
        changes.extend(match (old.opsets.version(domain), new.opsets.version(domain)) {
            (Some(old), Some(new)) if old != new => Some(format!("opset {name} {old} became {new}")),
            (Some(old), None) => Some(format!("opset {name} {old} is gone")),
            (None, Some(new)) => Some(format!("opset {name} {new} is new")),
            _ => None,
        });
    }
    changes
}

impl Diff {
    /// Pairs inputs or outputs by name, and the rest in order. Returns for each model's ports a key that pairs share.
    fn pair_ports(&mut self, kind: &str, models: [&Model; 2], ports: [Vec<&Port>; 2]) -> [Vec<usize>; 2] {
        let names = [0, 1].map(|side| -> indexmap::IndexMap<&String, usize> {
            ports[side].iter().zip(0..).map(|(port, position)| (&models[side][port.value()].name, position)).collect()
        });
        let name = |side: usize, position: usize| &models[side][ports[side][position].value()].name;
        let declared = |side: usize, position: usize| print_type(models[side], &ports[side][position].info);
        let mut unclaimed = (0..ports[0].len()).filter(|&old| !names[1].contains_key(name(0, old)));
        let mut keys = Vec::new();
        for new in 0..ports[1].len() {
            let Some(old) = names[0].get(name(1, new)).copied().or_else(|| unclaimed.next()) else {
                self.interface.push(format!("{kind} `{}` is new", name(1, new)));
                keys.push(ports[0].len() + new);
                continue;
            };
            if name(0, old) != name(1, new) {
                self.renamed.push([name(0, old).clone(), name(1, new).clone()]);
            }
            let (was, is) = (declared(0, old), declared(1, new));
            if was != is {
                self.interface.push(format!("{kind} `{}`: {was} became {is}", name(0, old)));
            }
            keys.push(old);
        }
        if !keys.iter().filter(|&&key| key < ports[0].len()).is_sorted() {
            self.interface.push(format!("the {kind}s are in another order"));
        }
        self.interface.extend(unclaimed.map(|old| format!("{kind} `{}` is gone", name(0, old))));
        [(0..ports[0].len()).collect(), keys]
    }
}
