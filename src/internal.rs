//! What the Python package needs beyond the public API. Any release may change it.

pub use crate::app::cli::main;
pub use crate::error::Context;
pub use crate::files::load_content;
pub use crate::infer::check_arity;
pub use crate::runtimes::ort::{end_idle_workers, serve_if_worker, use_python_package, use_worker_command};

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
        Comparing, Draw, Explain, Host, Inspect, Interface, Merge, Optimize, Origin, Outcome, Prepared, Quantize,
        QuantizeFlags, Repair, Report, Study, Tune, bench, diff, levels, list_passes,
    };
    pub use crate::bench::BenchOptions;
}

/// What rules in another language need beyond [`rewrite`](crate::rewrite).
pub mod rules {
    pub use crate::ops::{Fallback, Op};
    pub use crate::rewrite::proposed::{entry_for, facts_for};
}

/// The whole of the `graphwright` program, which is also its own worker for ONNX Runtime.
pub fn program() -> u8 {
    crate::runtimes::ort::offer_this_program();
    main(std::env::args_os())
}
