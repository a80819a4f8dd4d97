//! `graphwright inspect`

use std::path::PathBuf;

use clap::Args;

use super::args::{parse_dim, parse_shape};
use super::{Console, Status};
use crate::app::jobs::{self, Origin};
use crate::error::Result;
use crate::inputs::InputOptions;
use crate::passes::Level;

#[derive(Args)]
pub(super) struct Inspect {
    /// The model, as a binary or in ONNX's text syntax
    model: PathBuf,
    /// Print the graph in ONNX's text syntax instead, with large weights by shape only
    #[arg(long)]
    graph: bool,
    /// Print the native engine's plan instead: each step's kernel, and the layout and memory of its operands
    #[arg(long, conflicts_with = "graph")]
    plan: bool,
    /// How far to optimize before planning [default: all]
    #[arg(long, requires = "plan")]
    level: Option<Level>,
    /// List every input, output and metadata entry in full
    #[arg(long)]
    all: bool,
    /// The size of a named dimension when counting FLOPs or planning; may be repeated [default: 1]
    #[arg(long, value_name = "NAME=N", value_parser = parse_dim)]
    dim: Vec<(String, usize)>,
    /// The shape of an input when counting FLOPs or planning, as in image=1x3x224x224; may be repeated
    #[arg(long, value_name = "INPUT=AxB", value_parser = parse_shape)]
    shape: Vec<(String, Vec<usize>)>,
}

impl Inspect {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        let model = console.load(&self.model)?;
        let (dims, shapes) = (self.dim.into_iter().collect(), self.shape.into_iter().collect());
        let sizes = InputOptions { dims, shapes, ..InputOptions::default() };
        let job = jobs::Inspect {
            sizes,
            graph: self.graph,
            plan: self.plan.then(|| self.level.unwrap_or(Level::All)),
            shows_all: self.all,
        };
        console.report(&job.run(&model, Origin(Some(&self.model)), console)?)?;
        Ok(Status::Yes)
    }
}
