//! Finding and loading ONNX Runtime's shared library, once per process.

use std::env::consts::{DLL_EXTENSION, DLL_PREFIX};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use ort::environment::Environment;

use crate::error::{Error, Result};

const INSTALL: &str = "install it with `pip install onnxruntime`, or set ORT_DYLIB_PATH to its shared library";

/// Prints the package's folder without importing it. The current folder is taken off the search path first.
const LOCATE_PACKAGE: &str = "import sys; sys.path = [p for p in sys.path if p]; import importlib.util as u; \
    print(u.find_spec('onnxruntime').submodule_search_locations[0])";

static PYTHON_PACKAGE: OnceLock<PathBuf> = OnceLock::new();

/// Names the folder of the `onnxruntime` package of the Python that this process is, which need not be on `PATH`.
pub fn use_python_package(folder: PathBuf) {
    PYTHON_PACKAGE.get_or_init(|| folder);
}

/// The process's one environment.
pub(super) fn environment() -> Result<&'static Environment> {
    static ENVIRONMENT: OnceLock<Result<Environment, String>> = OnceLock::new();
    ENVIRONMENT.get_or_init(load).as_ref().map_err(|reason| Error::Engine(format!("{reason}; {INSTALL}")))
}

fn load() -> Result<Environment, String> {
    disable_telemetry();
    let builder = match std::env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()) {
        Some(path) => ort::init_from(path).map_err(|error| format!("ORT_DYLIB_PATH is not usable ({error})"))?,
        None => match python_library() {
            Some(path) => ort::init_from(path).map_err(|error| format!("ONNX Runtime is not usable ({error})"))?,
            None => ort::init_from(format!("{DLL_PREFIX}onnxruntime.{DLL_EXTENSION}"))
                .map_err(|_| "ONNX Runtime was not found".to_owned())?,
        },
    };
    // Every failure also comes back as an error, so the log would only repeat it.
    let silent = Arc::new(|_, _: &str, _: &str, _: &str, _: &str| {});
    let environment = builder.with_name("graphwright").with_telemetry(false).with_logger(silent).build();
    environment.map_err(|error| format!("ONNX Runtime did not start ({error})"))
}

/// Official builds report usage as they initialize, before their API can forbid it.
fn disable_telemetry() {
    const SWITCH: &str = "ORT_DISABLE_TELEMETRY";
    if std::env::var_os(SWITCH).is_none_or(|value| value != "1") {
        // SAFETY: Rust's own reads of the environment take a lock, and ONNX Runtime, the only foreign code that this
        // crate calls, is not loaded yet. A host with foreign threads avoids the write by setting the variable itself.
        unsafe { std::env::set_var(SWITCH, "1") };
    }
}

/// The library inside the active Python's `onnxruntime` package.
fn python_library() -> Option<PathBuf> {
    if let Some(library) = PYTHON_PACKAGE.get().and_then(|package| library_in(package)) {
        return Some(library);
    }
    ["python3", "python"].into_iter().find_map(|python| {
        let output = Command::new(python).args(["-c", LOCATE_PACKAGE]).stdin(Stdio::null()).output().ok()?;
        let package = String::from_utf8(output.stdout).ok().filter(|_| output.status.success())?;
        library_in(Path::new(package.trim_end()))
    })
}

fn library_in(package: &Path) -> Option<PathBuf> {
    let files = std::fs::read_dir(package.join("capi")).ok()?;
    files.flatten().map(|file| file.path()).filter(|path| is_library(path)).max()
}

/// Matches `libonnxruntime.so.1.32.0`, `libonnxruntime.1.32.0.dylib` and `onnxruntime.dll`.
fn is_library(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(&format!("{DLL_PREFIX}onnxruntime.")) && name.split('.').any(|part| part == DLL_EXTENSION)
}
