//! The text of an optimized graph, in a form that is the same on every CPU.

use std::io::ErrorKind;
use std::path::Path;

use similar::TextDiff;

use super::Case;
use crate::error::{Context, Error, Result};
use crate::files;
use crate::ir::Model;
use crate::tensor::{DType, Tensor};
use crate::text::{PrintOptions, print_with};

pub(super) const EXTENSION: &str = "expected";

/// Computed weights with more elements than these show only their shape; the oracles check their values.
const SHOWN_FLOATS: usize = 8;
const SHOWN_INTEGERS: usize = 32;

/// Prints a model with the weights that the case spells out, and small computed ones rounded.
pub(super) fn render(case: &Case, optimized: &Model) -> Result<String> {
    let mut model = optimized.clone();
    let mut hidden = Vec::new();
    for value in optimized.nested_graphs(model.main()).into_iter().flat_map(|graph| optimized.initializers(graph)) {
        let Some(tensor) = optimized[value].initializer().and_then(|stored| stored.dense()) else { continue };
        let shown = if tensor.dtype().is_float() { SHOWN_FLOATS } else { SHOWN_INTEGERS };
        let is_seeded = case.seeded.contains(tensor);
        let is_written = !is_seeded && case.model.stored_tensors().any(|written| written == tensor);
        if is_seeded || (!is_written && tensor.len() > shown) {
            hidden.push(value);
        } else if !is_written && matches!(tensor.dtype(), DType::F32 | DType::F64) {
            model.set_initializer(value, rounded(tensor)?);
        }
    }
    Ok(print_with(&model, &PrintOptions::default().without_value_info().elide_if(|value| hidden.contains(&value))))
}

/// Keeps four digits, since the last ones depend on the order in which a CPU's kernels sum. Whole numbers stay.
fn rounded(tensor: &Tensor) -> Result<Tensor> {
    let round = |value: f64| if value.fract() == 0.0 { value } else { format!("{value:.3e}").parse().unwrap_or(value) };
    Tensor::from_f64s(tensor.dtype(), tensor.shape(), &tensor.to_f64s()?.into_iter().map(round).collect::<Vec<_>>())
}

/// The text of a stored result, if there is one.
pub(super) fn read(path: &Path) -> Result<Option<String>> {
    match files::read(path) {
        Err(Error::Io(error)) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read
            .and_then(|content| Ok(Some(files::as_text(&content)?.replace("\r\n", "\n"))))
            .context(|| path.display()),
    }
}

/// How a text differs from the one stored at `path`, or `None` if it does not. With `bless`, it takes that one's place.
pub(crate) fn compare_or_bless(path: &Path, text: &str, bless: bool) -> Result<Option<String>> {
    let difference = match read(path)? {
        Some(stored) if stored == text => return Ok(None),
        Some(stored) => format!("it has changed\n{}", unified_diff(&stored, text, 3)),
        None => format!("none is stored yet\n{text}"),
    };
    if bless {
        files::write(path, text.as_bytes())?;
    }
    Ok(Some(difference))
}

pub(super) fn unified_diff(stored: &str, found: &str, context: usize) -> String {
    TextDiff::from_lines(stored, found).unified_diff().context_radius(context).header("expected", "found").to_string()
}
