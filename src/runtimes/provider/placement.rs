//! Which provider ran which nodes, read from ONNX Runtime's profile of one run.

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::Provider;
use crate::error::{Error, Result};

/// The nodes of one run, by ONNX Runtime's name for the provider that ran them.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Placement(IndexMap<String, IndexSet<PlacedNode>>);

/// A node as ONNX Runtime ran it. A whole TensorRT engine is one node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct PlacedNode {
    /// Its name; for a node without one, its operator and position.
    pub node: String,
    /// Its operator.
    pub operator: String,
}

#[derive(Deserialize)]
struct Event {
    name: String,
    #[serde(default)]
    args: Arguments,
}

#[derive(Default, Deserialize)]
struct Arguments {
    provider: Option<String>,
    op_name: Option<String>,
}

impl Placement {
    /// Each provider that ran anything, with its nodes in the order that they ran.
    pub fn providers(&self) -> impl Iterator<Item = (&str, Vec<&PlacedNode>)> {
        self.0.iter().map(|(provider, nodes)| (provider.as_str(), nodes.iter().collect()))
    }

    /// Reads a profile, and fails if the GPU provider that was asked for ran nothing.
    pub(crate) fn read(profile: &str, asked: Provider) -> Result<Placement> {
        let events: Vec<Event> = serde_json::from_str(profile)
            .map_err(|why| Error::Engine(format!("ONNX Runtime's profile cannot be read: {why}")))?;
        let mut placement = Placement::default();
        for Event { name, args } in events {
            if let (Some(node), Some(provider)) = (name.strip_suffix("_kernel_time"), args.provider) {
                let node = PlacedNode { node: node.into(), operator: args.op_name.unwrap_or_default() };
                placement.0.entry(provider).or_default().insert(node);
            }
        }
        if asked != Provider::Cpu && !placement.0.contains_key(asked.ort_name()) {
            let others = placement.0.keys().map(|name| format!("; {name} ran instead")).collect::<String>();
            return Err(Error::Engine(format!("the {asked} provider took none of the model's nodes{others}")));
        }
        Ok(placement)
    }
}
