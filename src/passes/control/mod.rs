//! Passes on functions, branches and loops. All other passes run inside subgraphs too.

pub mod constant_if;
pub mod inline_functions;
pub mod loop_invariants;
pub mod trivial_loop;
