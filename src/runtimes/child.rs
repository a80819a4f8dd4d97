//! Starting a process that loads a runtime.

use std::ffi::OsStr;
use std::process::{Command, Stdio};

/// Official builds report usage as they initialize, before their API can forbid it, unless this variable is 1.
pub(super) const TELEMETRY_SWITCH: &str = "ORT_DISABLE_TELEMETRY";

/// A command whose standard input and output are pipes, and in which ONNX Runtime sends no telemetry.
pub(super) fn piped_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env(TELEMETRY_SWITCH, "1").stdin(Stdio::piped()).stdout(Stdio::piped());
    // Ctrl-C goes to a whole group of processes, and what it ends is for the caller to decide.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command
}
