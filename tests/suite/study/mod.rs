//! The tools for studying a model and its optimization.

mod bisection;
mod commands;
mod custom;
mod manual;
mod record;
mod snapshots;
