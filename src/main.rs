//! The `graphwright` program.

use std::process::ExitCode;

fn main() -> ExitCode {
    graphwright::internal::offer_this_program();
    ExitCode::from(graphwright::internal::main(std::env::args_os()))
}
