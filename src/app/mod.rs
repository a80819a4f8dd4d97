//! What the command and the Python package do, and how they show it.

pub(crate) mod cli;
pub(crate) mod jobs;
mod report;
