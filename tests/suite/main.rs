//! The integration tests, in one binary so that they link once. `scripts/test` supplies the oracles that they need.

mod allocation;
mod cli;
mod compatibility;
mod deployment;
mod edits;
mod engines;
mod files;
mod golden;
mod half;
mod harness;
mod layering;
mod limits;
mod names;
mod operators;
mod page;
mod portable;
mod prepared;
mod prove;
mod providers;
mod quantize;
mod study;
mod support;
mod targets;
mod tune;
mod verify;
mod workers;
