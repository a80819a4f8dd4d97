//! Small tools that know nothing of ONNX.

pub(crate) mod disjoint_sets;
pub(crate) mod interrupt;
pub(crate) mod min_cut;
pub(crate) mod printable;
pub(crate) mod quantiles;
pub(crate) mod raw_names;
pub(crate) mod stopwatch;
