//! What passes between a process and its worker: one request, then one reply.
//!
//! A packet is a count of parts, then each part after its length. The first part is JSON, and the others are raw bytes.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::num::NonZeroUsize;
use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::passes::Level;
use crate::runtimes::provider::Settings;
use crate::runtimes::{Provider, Tensors};
use crate::tensor::{DType, Tensor};

/// Both ends must be of one release.
pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Providers with their settings, the preferred one first.
pub(super) type Providers = Vec<(Provider, Vec<(String, String)>)>;

/// A message, with the bytes of its model or its tensors.
pub(super) struct Packet<T> {
    pub head: T,
    pub blobs: Vec<Bytes>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Load ONNX Runtime's shared library.
    Start {
        version: String,
        library: OsString,
    },
    /// Say what a TensorRT engine would depend on, with these providers loaded.
    Describe(Providers),
    Load(Load),
    Run {
        inputs: Vec<Entry>,
        times: NonZeroUsize,
    },
    /// Drop the model.
    Close,
}

/// How to prepare a model.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Load {
    /// The model's file, unless its bytes come with the request.
    pub file: Option<OsString>,
    pub threads: Option<usize>,
    pub level: Level,
    pub counts_processor_time: bool,
    pub providers: Providers,
    /// The start of the path of the first run's profile.
    pub profile: Option<OsString>,
    /// Where to write the optimized model.
    pub dump: Option<OsString>,
}

/// The reply to [`Request::Run`].
#[derive(Serialize, Deserialize)]
pub(super) struct Ran {
    pub outputs: Vec<Entry>,
    /// What the runs took, without the copying of inputs and outputs.
    pub time: Duration,
    /// The profile's file, after the run that was profiled.
    pub profile: Option<String>,
}

/// A tensor without its elements. Those are one blob, or one for each string.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    name: String,
    dtype: i32,
    shape: Vec<usize>,
}

/// An error on its way back, with the kind that callers act on.
#[derive(Serialize, Deserialize)]
pub(super) enum Failure {
    Invalid(String),
    Unsupported(String),
    Engine(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        match error.root() {
            Error::Invalid(_) => Failure::Invalid(error.to_string()),
            Error::Unsupported(_) => Failure::Unsupported(error.to_string()),
            _ => Failure::Engine(error.to_string()),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        match failure {
            Failure::Invalid(message) => Error::Invalid(message),
            Failure::Unsupported(message) => Error::Unsupported(message),
            Failure::Engine(message) => Error::Engine(message),
        }
    }
}

impl<T> From<T> for Packet<T> {
    fn from(head: T) -> Packet<T> {
        Packet::new(head, Vec::new())
    }
}

impl<T> Packet<T> {
    pub fn new(head: T, blobs: Vec<Bytes>) -> Packet<T> {
        Packet { head, blobs }
    }
}

impl<T: Serialize + DeserializeOwned> Packet<T> {
    pub fn write(&self, to: &mut impl Write) -> io::Result<()> {
        let head = Bytes::from(serde_json::to_vec(&self.head)?);
        to.write_all(&self.blobs.len().to_ne_bytes())?;
        for part in [&head].into_iter().chain(&self.blobs) {
            to.write_all(&part.len().to_ne_bytes())?;
            to.write_all(part)?;
        }
        to.flush()
    }

    pub fn read(from: &mut impl Read) -> io::Result<Packet<T>> {
        let count = read_size(from)?;
        let head = serde_json::from_slice(&read_part(from)?)?;
        Ok(Packet { head, blobs: (0..count).map(|_| read_part(from)).collect::<io::Result<_>>()? })
    }
}

fn read_size(from: &mut impl Read) -> io::Result<usize> {
    let mut size = [0; size_of::<usize>()];
    from.read_exact(&mut size).map(|()| usize::from_ne_bytes(size))
}

fn read_part(from: &mut impl Read) -> io::Result<Bytes> {
    let (size, mut part) = (read_size(from)?, Vec::new());
    part.try_reserve_exact(size)?;
    let is_whole = from.take(size as u64).read_to_end(&mut part)? == size;
    if is_whole { Ok(part.into()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

pub(super) fn pack(tensors: &Tensors) -> (Vec<Entry>, Vec<Bytes>) {
    let (mut entries, mut blobs) = (Vec::new(), Vec::new());
    for (name, tensor) in tensors {
        entries.push(Entry { name: name.clone(), dtype: tensor.dtype().code(), shape: tensor.shape().to_vec() });
        match tensor.strings() {
            Some(strings) => blobs.extend_from_slice(strings),
            None => blobs.push(tensor.bytes().clone()),
        }
    }
    (entries, blobs)
}

pub(super) fn unpack(entries: Vec<Entry>, blobs: Vec<Bytes>) -> Result<Tensors> {
    let mut blobs = blobs.into_iter();
    let tensor = |Entry { name, dtype, shape }| {
        let tensor = match DType::from_code(dtype) {
            DType::String => Tensor::from_strings(&shape, blobs.by_ref().take(shape.iter().product()).collect()),
            dtype => Tensor::from_bytes(dtype, &shape, blobs.next().unwrap_or_default()),
        };
        Ok((name, tensor?))
    };
    entries.into_iter().map(tensor).collect()
}

pub(super) fn owned(settings: Settings) -> Vec<(String, String)> {
    settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}
