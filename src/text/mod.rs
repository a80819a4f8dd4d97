//! ONNX's text syntax, as `onnx.parser` reads it and `onnx.printer` writes it.
//!
//! Text is for reading and for tests. It keeps what a model computes, but not its doc strings, denotations
//! or the way its weights are stored.
//!
//! ```
//! let model = graphwright::text::parse(
//!     r#"<ir_version: 8, opset_import: ["" : 17]>
//!     scale (float[N] x) => (float[N] y) <float half = {0.5}> { y = Mul(x, half) }"#,
//! )?;
//! assert!(graphwright::text::print(&model).contains("y = Mul(x, half)"));
//! # Ok::<(), graphwright::Error>(())
//! ```

mod parse;
mod print;
mod syntax;
#[cfg(test)]
mod tests;

pub(crate) use parse::parse_file;
pub use parse::{parse, parse_with};
pub use print::{PrintOptions, print, print_with};
pub(crate) use print::{print_file, print_node, print_readable, print_type};
