//! The one error type, with a chain of context that names the file, the node and the cause.

use std::fmt::Display;

use crate::support::printable::Line;

/// Shorthand for a result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. It displays as one line, outermost context first, with control characters escaped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A model, tensor or file breaks the rules of its format.
    #[error("{}", Line(.0))]
    Invalid(String),
    /// The input is valid, but needs something that is not implemented.
    #[error("{}", Line(.0))]
    Unsupported(String),
    /// The caller asked for something that does not exist or does not fit together.
    #[error("{}", Line(.0))]
    Usage(String),
    /// The input exceeds a stated limit on size, depth or work.
    #[error("{}", Line(.0))]
    Limit(String),
    /// An external engine is missing, or refused a model.
    #[error("{}", Line(.0))]
    Engine(String),
    /// ONNX Runtime crashed. It runs in a process of its own, so the caller lives on.
    #[error("{}", Line(.0))]
    Crashed(String),
    /// The host asked for the work to stop, as the Python package does on Ctrl-C.
    #[error("interrupted")]
    Interrupted,
    /// The operating system refused a read or a write.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// A rule of the caller's own [failed](crate::rewrite::Miss::failed) with this error.
    #[error("{}", Line(.0))]
    Rule(std::sync::Arc<dyn std::error::Error + Send + Sync>),
    /// Another error, and where it happened.
    #[error("{}: {cause}", Line(.place))]
    Located {
        /// The file, node or tensor at fault.
        place: String,
        /// What went wrong there.
        cause: Box<Error>,
    },
}

impl Error {
    /// The innermost error, whose variant tells the kind of failure.
    pub fn root(&self) -> &Error {
        match self {
            Error::Located { cause, .. } => cause.root(),
            other => other,
        }
    }

    /// Whether the error must reach the caller even from a trial whose failure would otherwise be just a finding.
    pub(crate) fn ends_the_work(&self) -> bool {
        matches!(self.root(), Error::Rule(_) | Error::Interrupted)
    }

    /// Puts a place in front of the message.
    pub fn at(self, place: impl Display) -> Error {
        Error::Located { place: place.to_string(), cause: Box::new(self) }
    }
}

/// Adds a place to the error of a failed result.
pub trait Context<T> {
    /// Calls `place` on failure only, and puts its text in front of the message.
    fn context<D: Display>(self, place: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<D: Display>(self, place: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| error.into().at(place()))
    }
}

/// Formats an [`Error::Invalid`].
macro_rules! invalid {
    ($($message:tt)+) => { $crate::Error::Invalid(format!($($message)+)) };
}

/// Formats an [`Error::Unsupported`].
macro_rules! unsupported {
    ($($message:tt)+) => { $crate::Error::Unsupported(format!($($message)+)) };
}

/// Returns an [`Error::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::invalid!($($message)+));
        }
    };
}

pub(crate) use {ensure, invalid, unsupported};
