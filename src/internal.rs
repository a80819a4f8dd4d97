//! What this repository's own crates, tests and benchmarks need beyond the public API.
//!
//! Nothing here is promised to last: any release may change it.

pub use crate::app::cli::main;
pub use crate::error::Context;
pub use crate::files::load_content;
pub use crate::infer::check_arity;
pub use crate::ops::{NEWEST_OPSET, Symbols};
pub use crate::runtimes::ort::{
    end_idle_workers, host_ort_in_process, offer_this_program, serve_if_worker, use_python_package, use_worker_command,
};

/// A message on one line, with control characters escaped.
pub fn printable(message: &dyn std::fmt::Display) -> String {
    crate::support::printable::Line(message).to_string()
}

/// Stopping long work early.
pub mod interrupt {
    pub use crate::support::interrupt::{scope, stop};
}

/// What the commands do.
pub mod jobs {
    pub use crate::app::jobs::{
        Comparing, Explain, Host, Interface, Optimize, Origin, Outcome, Prepared, Quantize, Repair, Report, Study,
        levels,
    };
}

/// What rules in another language need beyond [`rewrite`](crate::rewrite).
pub mod rules {
    pub use crate::ops::{Fact, Fallback, Op};
    pub use crate::rewrite::foresight::{entry_for, facts_for};
}

/// The inputs that a golden case asks for.
pub fn golden_inputs(case: &crate::check::golden::Case) -> crate::inputs::InputOptions {
    case.verify_options().generated
}

/// Generated inputs, at the small sizes for trial 0 and the large ones for trial 1.
pub fn trial_inputs(
    model: &crate::ir::Model,
    options: &crate::inputs::InputOptions,
    trial: usize,
) -> crate::Result<crate::runtimes::Tensors> {
    crate::inputs::for_trial(model, options, trial)
}
