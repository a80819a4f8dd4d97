//! The `graphwright` program.

use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(graphwright::internal::program())
}
