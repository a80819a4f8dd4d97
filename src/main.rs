//! The `graphwright` program.

use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(graphwright::cli::main(std::env::args_os()))
}
