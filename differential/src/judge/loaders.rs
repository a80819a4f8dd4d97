//! ONNX's checker and tract, as their users call them. Both run in a Python process, which `loaders.py` serves.

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{fmt, fs};

use graphwright::check::Tensors;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// The Python that `scripts/python-env` makes.
const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/python-env/bin/python");

/// A loader's result, or its reason for refusing the file.
pub(super) type Reply<T> = Result<T, String>;

/// The sizes with which tract analyses a model. Its users do both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sizes {
    /// Those that the file declares.
    Declared,
    /// Those of the inputs that it is about to get.
    Fixed,
}

impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Sizes::Fixed { "fixed sizes" } else { "declared sizes" })
    }
}

/// The Python process. Its methods panic if it has ended, so that no check is ever skipped.
pub struct Loaders {
    process: RefCell<Process>,
    folder: PathBuf,
}

struct Process {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Loaders {
    /// Starts the Python that `PYO3_PYTHON` names, or else the one of the tests.
    pub fn start() -> io::Result<Loaders> {
        let python = std::env::var_os("PYO3_PYTHON").unwrap_or(PYTHON.into());
        let explain = |error: io::Error| {
            let python = python.display();
            io::Error::other(format!("{python} did not start with onnx and tract ({error}); run scripts/python-env"))
        };
        let mut command = Command::new(&python);
        command.args(["-c", include_str!("loaders.py")]).stdin(Stdio::piped()).stdout(Stdio::piped());
        // The process forks, which threads do not survive, and backtraces are slow to make.
        let mut child = command.env("OPENBLAS_NUM_THREADS", "1").env("RUST_BACKTRACE", "0").spawn().map_err(explain)?;
        let replies = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        let mut process = Process { child, replies };
        let folder = process.receive().map_err(explain)?.map_err(io::Error::other)?;
        Ok(Loaders { process: RefCell::new(process), folder })
    }

    /// The path of a scratch file, which goes when the process ends.
    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Writes a scratch file.
    pub(super) fn write(&self, name: &str, bytes: &[u8]) -> PathBuf {
        let path = self.path(name);
        // Some file systems wait for the disk when a file is truncated and written again.
        let _ = fs::remove_file(&path);
        fs::write(&path, bytes).expect("the scratch folder takes a file");
        path
    }

    /// Removes the scratch files whose names start with `prefix`.
    pub(super) fn remove_all(&self, prefix: &str) {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        for file in files.filter(|file| file.file_name().to_string_lossy().starts_with(prefix)) {
            fs::remove_file(file.path()).expect("a scratch file can be removed");
        }
    }

    /// Calls ONNX's checker, with its strict type and shape inference.
    pub(super) fn check(&self, path: &Path) -> Reply<()> {
        self.ask("check", json!({ "path": path }))
    }

    /// The shapes of the outputs that tract computes.
    pub(super) fn run_in_tract(&self, path: &Path, feed: &Tensors, sizes: Sizes) -> Reply<Vec<Vec<usize>>> {
        if feed.values().any(|tensor| tensor.dtype().size().is_none()) {
            return Err("tract's Python package takes only numbers of whole bytes".into());
        }
        let elements: Vec<&[u8]> = feed.values().map(|tensor| &tensor.bytes()[..]).collect();
        let inputs: Vec<_> = feed.iter().map(|(name, tensor)| (name, tensor.dtype().code(), tensor.shape())).collect();
        let (elements, fixes_sizes) = (self.write("elements", &elements.concat()), sizes == Sizes::Fixed);
        self.ask(
            "run_in_tract",
            json!({ "path": path, "elements": elements, "inputs": inputs, "fixes_sizes": fixes_sizes }),
        )
    }

    /// Moves a file's float weights to a data file beside it.
    pub(super) fn move_weights(&self, path: &Path) -> Reply<()> {
        self.ask("move_weights", json!({ "path": path }))
    }

    fn ask<T: DeserializeOwned>(&self, task: &str, arguments: Value) -> Reply<T> {
        let mut process = self.process.borrow_mut();
        let request = format!("{}\n", json!([task, arguments]));
        let sent = process.child.stdin.iter_mut().try_for_each(|input| input.write_all(request.as_bytes()));
        let reply = sent.and_then(|()| process.receive()).expect("the Python process answers");
        reply.map_err(|reason| reason.split_whitespace().collect::<Vec<_>>().join(" "))
    }
}

impl Process {
    fn receive<T: DeserializeOwned>(&mut self) -> io::Result<Reply<T>> {
        let mut line = String::new();
        self.replies.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes its input, upon which it removes its folder and ends.
        let _ = self.child.wait();
    }
}

#[cfg(test)]
mod tests {
    use graphwright::tensor::Tensor;

    use super::*;

    fn write(loaders: &Loaders, hint: &str) -> PathBuf {
        let graph = format!("g (float[n] x) => (float[?] y) <{hint} t> {{ t = Relu(x)  y = Neg(t) }}");
        let model = graphwright::text::parse(&format!(r#"<ir_version: 8, opset_import: ["" : 17]> {graph}"#)).unwrap();
        loaders.write("model.onnx", &graphwright::onnx::encode(&model).unwrap())
    }

    #[test]
    fn the_checker_infers_strictly() {
        let loaders = Loaders::start().unwrap();
        assert_eq!(loaders.check(&write(&loaders, "float[n]")), Ok(()));
        assert!(loaders.check(&write(&loaders, "float[n,2]")).is_err());
    }

    #[test]
    fn tract_reads_value_info_which_fixed_sizes_contradict() {
        let (loaders, feed) = (Loaders::start().unwrap(), Tensors::from([("x".into(), Tensor::vector([1f32, 2.0]))]));
        let path = write(&loaders, "float[n]");
        assert_eq!(loaders.run_in_tract(&path, &feed, Sizes::Declared), Ok(vec![vec![2]]));
        assert!(loaders.run_in_tract(&path, &feed, Sizes::Fixed).is_err());
    }
}
