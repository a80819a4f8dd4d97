//! What the fuzz targets share. `docs/internals/testing.md` says how to run them.

mod allocator;
pub mod mutate;
pub mod seeds;

use std::path::{Path, PathBuf};

use graphwright::ir::{DimSize, Model, TensorType};
use graphwright::passes::{self, Level};
use graphwright::tensor::Tensor;

/// A dense layer, for the targets whose files describe a model.
pub const SIX_NODES: &str = include_str!("../../examples/six_nodes.onnxtxt");

/// The path of a file in the folder that `fuzz/run` sets aside, or else in the system's temporary one.
pub fn scratch(name: &str) -> PathBuf {
    let folder = std::env::var_os("FUZZ_SCRATCH").map_or_else(std::env::temp_dir, PathBuf::from);
    folder.join(format!("graphwright-{}-{name}", std::process::id()))
}

/// Writes a scratch file, so that the input takes the way that a user's file does.
pub fn as_file(name: &str, content: &[u8]) -> PathBuf {
    let path = scratch(name);
    std::fs::write(&path, content).unwrap();
    path
}

/// A path in the repository.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Parses text, and counts up in the small weights that it declares without elements, as golden cases do.
pub fn parse_filled(text: &str) -> graphwright::Result<Model> {
    graphwright::text::parse_with(text, |_, declared| counting(declared))
}

fn counting(declared: &TensorType) -> Option<Tensor> {
    const MOST_ELEMENTS: usize = 1 << 12;
    let size = |size: &DimSize| if let DimSize::Value(size) = size { usize::try_from(*size).ok() } else { None };
    let shape: Vec<usize> = declared.shape.as_ref()?.iter().map(|dim| size(&dim.size)).collect::<Option<_>>()?;
    let count = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size));
    let values: Vec<f64> = (0..count.filter(|&count| count <= MOST_ELEMENTS)?).map(|at| (at % 3) as f64).collect();
    Tensor::from_f64s(declared.dtype, &shape, &values).ok()
}

/// What must hold for any model that was read: it is sound, it survives being written, and so does its optimized form.
pub fn exercise(mut model: Model) {
    check_written(&model);
    match passes::optimize(&mut model, &passes::Options::at(Level::All)) {
        Ok(_) => check_written(&model),
        Err(error) => {
            let message = error.to_string();
            let is_ours = ["which is a bug", "does not come to rest"].iter().any(|sign| message.contains(sign));
            assert!(!is_ours && !message.starts_with("pass "), "{message}");
        }
    }
}

fn check_written(model: &Model) {
    model.verify().expect("the model is sound");
    let written = graphwright::onnx::encode(model).expect("the model can be written");
    match graphwright::onnx::decode(written.clone().into()) {
        Ok(again) => assert!(graphwright::onnx::encode(&again).unwrap() == written, "writing again gives other bytes"),
        // Text may leave the header out, which in a binary file is the sign of a cut download.
        Err(error) => assert!(model.header.opsets.entries.is_empty(), "what was written cannot be read: {error}"),
    }
}
