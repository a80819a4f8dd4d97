//! How a worker process comes to be, and its life from its first request to its end.
//!
//! A worker is this very program, started again with [`MARK`] in its environment. A host that is no Rust program, such
//! as Python, names another command.

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{OnceLock, mpsc};

use super::protocol::{Failure, Packet};
use super::server::Server;
use crate::error::{Error, Result};
use crate::runtimes::child::piped_command;

/// The variable that makes a process a worker.
const MARK: &str = "GRAPHWRIGHT_ORT_WORKER";

static COMMAND: OnceLock<(OsString, Vec<OsString>)> = OnceLock::new();
static IS_OFFERED: AtomicBool = AtomicBool::new(false);

/// Names a command that calls [`serve_if_worker`].
pub fn use_worker_command(program: OsString, arguments: Vec<OsString>) {
    COMMAND.get_or_init(|| (program, arguments));
}

/// Promises that this program calls [`serve_if_worker`] before it does anything else.
pub fn offer_this_program() {
    IS_OFFERED.store(true, Ordering::Relaxed);
}

/// In a worker, answers requests and never returns. In any other process it does nothing.
pub fn serve_if_worker() {
    if std::env::var_os(MARK).is_some() {
        end(i32::from(serve().is_err()));
    }
}

pub(super) fn spawn() -> Result<Child> {
    let (program, arguments) = match COMMAND.get() {
        Some(command) => command.clone(),
        None if IS_OFFERED.load(Ordering::Relaxed) => (system::this_program()?, Vec::new()),
        None => ("graphwright".into(), Vec::new()),
    };
    let mut command = piped_command(&program);
    command.args(arguments).env(MARK, "1").stderr(Stdio::null());
    command.spawn().map_err(|cause| {
        Error::Engine(format!("ONNX Runtime runs in a worker, and `{}` did not start ({cause})", program.display()))
    })
}

fn serve() -> io::Result<()> {
    let mut replies = BufWriter::new(system::prepare_worker()?);
    let (sender, requests) = mpsc::channel();
    // The input ends when the caller does, however that comes about, and even in the middle of an endless run.
    std::thread::Builder::new().spawn(move || {
        while Packet::read(&mut io::stdin().lock()).is_ok_and(|request| sender.send(request).is_ok()) {}
        end(0)
    })?;
    let mut server = Server::default();
    for request in requests {
        let reply = match server.answer(request) {
            Ok(reply) => Packet::new(Ok(reply.head), reply.blobs),
            Err(error) => Err(Failure::from(error)).into(),
        };
        reply.write(&mut replies)?;
    }
    replies.flush()
}

/// Ends the process without running ONNX Runtime's destructors under its running threads.
fn end(status: i32) -> ! {
    // SAFETY: every C library has this function with this signature, and it takes any status.
    unsafe extern "C" {
        safe fn _exit(status: std::ffi::c_int) -> !;
    }
    _exit(status)
}

#[cfg(target_os = "linux")]
mod system {
    use std::ffi::{OsString, c_void};
    use std::fs::File;
    use std::io;
    use std::os::fd::AsFd;

    /// Runs before `main`, so that any Rust program that links this crate can be its own worker.
    #[used]
    #[unsafe(link_section = ".init_array")]
    static BEFORE_MAIN: extern "C" fn() = before_main;

    extern "C" fn before_main() {
        // Miri has neither the calls below nor a way to start a worker.
        if cfg!(miri) {
            return;
        }
        // SAFETY: the function only reads values that the kernel gave to the process.
        let [entry, is_privileged] = [libc::AT_ENTRY, libc::AT_SECURE].map(|key| unsafe { libc::getauxval(key) });
        // A program that loads this crate as a shared library would run its own `main` if it were started again.
        // A set-user-ID program must not load a library that its caller chose.
        if object_at(entry as *const c_void) == object_at(before_main as *const c_void) && is_privileged == 0 {
            super::offer_this_program();
            super::serve_if_worker();
        }
    }

    /// The start of the program or shared library that holds an address.
    fn object_at(address: *const c_void) -> *mut c_void {
        // SAFETY: `Dl_info` is four pointers, for which null is valid, and `dladdr` never reads at the address.
        unsafe {
            let mut found: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(address, &mut found);
            found.dli_fbase
        }
    }

    /// This name still leads to the program after an upgrade has replaced its file.
    pub fn this_program() -> io::Result<OsString> {
        Ok("/proc/self/exe".into())
    }

    /// Returns the stream for replies, which is out of the reach of whatever a library prints.
    pub fn prepare_worker() -> io::Result<File> {
        let replies = io::stdout().as_fd().try_clone_to_owned()?;
        // SAFETY: nothing owns the standard descriptors, and the limit and the name outlive the calls.
        unsafe {
            libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
            // A crash is reported, and should leave no core file behind.
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            libc::prctl(libc::PR_SET_NAME, c"graphwright-ort".as_ptr());
        }
        Ok(replies.into())
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::ffi::OsString;
    use std::io;

    pub fn this_program() -> io::Result<OsString> {
        std::env::current_exe().map(Into::into)
    }

    pub fn prepare_worker() -> io::Result<io::Stdout> {
        Ok(io::stdout())
    }
}
