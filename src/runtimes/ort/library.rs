//! Finding ONNX Runtime's shared library.

use std::env::consts::{DLL_EXTENSION, DLL_PREFIX};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

const INSTALL: &str = "install it with `pip install onnxruntime`, or set ORT_DYLIB_PATH to its shared library";

/// Prints the package's folder without importing it. The current folder is taken off the search path first.
const LOCATE_PACKAGE: &str = "import sys; sys.path = [p for p in sys.path if p]; import importlib.util as u; \
    print(u.find_spec('onnxruntime').submodule_search_locations[0])";

static PYTHON_PACKAGE: OnceLock<PathBuf> = OnceLock::new();

/// Names the folder of the `onnxruntime` package of the Python that this process is, which need not be on `PATH`.
pub fn use_python_package(folder: PathBuf) {
    PYTHON_PACKAGE.get_or_init(|| folder);
}

/// The shared library that workers load.
pub(super) struct Library {
    pub path: OsString,
    source: Source,
}

enum Source {
    Variable,
    Python,
    System,
}

impl Library {
    /// Looks once, and does not try whether the library loads.
    pub fn find() -> &'static Library {
        static FOUND: OnceLock<Library> = OnceLock::new();
        FOUND.get_or_init(|| {
            let named = std::env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty());
            let (path, source) = (named.map(|path| (path, Source::Variable)))
                .or_else(|| Some((python_library()?.into(), Source::Python)))
                .unwrap_or_else(|| (format!("{DLL_PREFIX}onnxruntime.{DLL_EXTENSION}").into(), Source::System));
            Library { path, source }
        })
    }

    /// What to tell the user if it does not load.
    pub fn refusal(&self, cause: &str) -> String {
        match self.source {
            Source::Variable => format!("ORT_DYLIB_PATH is not usable ({cause}); {INSTALL}"),
            Source::Python => format!("ONNX Runtime is not usable ({cause}); {INSTALL}"),
            Source::System => format!("ONNX Runtime was not found; {INSTALL}"),
        }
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
