//! `graphwright inspect`

use std::path::PathBuf;

use clap::Args;

use super::args::{parse_dim, parse_shape};
use super::{Console, Status};
use crate::app::jobs::{self, Origin};
use crate::error::Result;
use crate::inputs::InputOptions;

#[derive(Args)]
pub(super) struct Inspect {
    /// The model, as a binary or in ONNX's text syntax
    model: PathBuf,
    /// Print the graph in ONNX's text syntax instead, with large weights by shape only
    #[arg(long)]
    graph: bool,
    /// List every input, output and metadata entry in full
    #[arg(long)]
    all: bool,
    /// The size of a named dimension when counting FLOPs; may be repeated [default: 1]
    #[arg(long, value_name = "NAME=N", value_parser = parse_dim)]
    dim: Vec<(String, usize)>,
    /// The shape of an input when counting FLOPs, as in image=1x3x224x224; may be repeated
    #[arg(long, value_name = "INPUT=AxB", value_parser = parse_shape)]
    shape: Vec<(String, Vec<usize>)>,
}

impl Inspect {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        let model = console.load(&self.model)?;
        let (dims, shapes) = (self.dim.into_iter().collect(), self.shape.into_iter().collect());
        let sizes = InputOptions { dims, shapes, ..InputOptions::default() };
        let job = jobs::Inspect { sizes, graph: self.graph, shows_all: self.all };
        console.report(&job.run(&model, Origin(Some(&self.model)))?)?;
        Ok(Status::Yes)
    }
}
