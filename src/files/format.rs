//! Telling what a file is from its first bytes, including what people pass by mistake.

use crate::error::{Result, ensure, invalid};
use crate::ir::{UTF8_MARK, opening, opens_with, refuse_failed_download};

/// How a model is stored.
#[derive(Debug, PartialEq)]
pub(super) enum Format {
    Binary,
    Text,
    /// Binary, but without `ir_version` as its first field. That is legal, but rare.
    Unrecognized,
}

/// The offset of a signature, the signature, and what a file that has it is.
const FOREIGN: &[(usize, &[u8], &str)] = &[
    (0, b"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint or an .npz file; unpack it, or export it to ONNX"),
    (0, b"\x80\x02", PICKLE),
    (0, b"\x80\x03", PICKLE),
    (0, b"\x80\x04", PICKLE),
    (0, b"\x80\x05", PICKLE),
    (4, b"ORTM", "a model in ONNX Runtime's .ort format; use the .onnx file that it was made from"),
    (4, b"TFL3", "a TensorFlow Lite model; convert it to ONNX"),
    (4, b"\0\0\0\0{\"", "a safetensors file, which holds weights but no graph; export the model to ONNX"),
    (0, b"GGUF", "a GGUF model; export the original to ONNX"),
    (0, b"\x89HDF", "an HDF5 file, such as a Keras model; convert it to ONNX"),
    (0, b"\x93NUMPY", "a NumPy array"),
    (0, b"\x1f\x8b", "compressed with gzip; unpack it"),
    (0, b"\xfd7zXZ\0", "compressed with xz; unpack it"),
    (0, b"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it"),
    (0, b"\xff\xfe", UTF16),
    (0, b"\xfe\xff", UTF16),
    (257, b"ustar\0", TAR),
    (257, b"ustar  \0", TAR),
];
const PICKLE: &str = "a Python pickle, such as a PyTorch checkpoint; export it to ONNX";
const UTF16: &str = "text in UTF-16; save it as UTF-8";
const TAR: &str = "a tar archive; unpack it";

/// The content of a text file, without its byte-order mark.
pub(crate) fn as_text(content: &[u8]) -> Result<&str> {
    refuse_failed_download(content)?;
    ensure!(!matches!(content, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]), "it is {UTF16}");
    let content = content.strip_prefix(UTF8_MARK).unwrap_or(content);
    str::from_utf8(content).map_err(|error| {
        invalid!("line {} is not UTF-8", content[..error.valid_up_to()].split(|&byte| byte == b'\n').count())
    })
}

/// The format of a model file, or an error that says what the file is instead.
pub(super) fn identify(content: &[u8]) -> Result<Format> {
    ensure!(!content.is_empty(), "the file is empty");
    // The key of `ir_version`, then a plausible version: the bytes after that may spell anything.
    if let [0x08, 1..=0x7f, 1..=0xff, ..] | [0x08] | [0x08, _] = content {
        return Ok(Format::Binary);
    }
    // The same holds after the opening of a text model's header, whose strings may hold any character.
    if opens_with(content, "<ir_version") {
        return Ok(Format::Text);
    }
    refuse_failed_download(content)?;
    let foreign = |what: &str| Err(invalid!("this is not an ONNX model: it is {what}"));
    let has = |offset: usize, signature: &[u8]| content.get(offset..).is_some_and(|rest| rest.starts_with(signature));
    if let Some((_, _, what)) = FOREIGN.iter().find(|(offset, signature, _)| has(*offset, signature)) {
        return foreign(what);
    }
    match opening(content) {
        _ if opens_with(content, "<?xml") => foreign("XML, such as an OpenVINO model or a server's error message"),
        // A header, a comment, or a colour that came along from a terminal. None of these is the key of a field.
        [b'<' | b'#' | 0x1b, ..] => Ok(Format::Text),
        head if head.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()) => {
            Ok(Format::Unrecognized)
        }
        [b'{' | b'[', ..] => foreign("JSON, such as a configuration file or a server's error message"),
        _ if opens_with(content, "ir_version:") => {
            foreign("protobuf's text format; save it as binary with `onnx.save`")
        }
        _ => Ok(Format::Text),
    }
}
