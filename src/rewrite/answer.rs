//! What a rule can answer.

use std::sync::Arc;

use super::Patch;
use crate::Error;

/// A rule's verdict on one node.
pub type Answer = Match<Patch>;

/// Part of a pattern, or why it is not there. `?` hands the miss up as the rule's answer.
pub type Match<T> = Result<T, Miss>;

/// Why a rule proposes nothing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Miss {
    /// This is not the rule's pattern. It is not worth reporting.
    NoMatch,
    /// The pattern is here, but a condition does not hold or cannot be proved. The reason is for users.
    Declined(String),
    /// The rule itself went wrong. The run ends with [`Error::Rule`].
    Failed(Arc<dyn std::error::Error + Send + Sync>),
}

impl Miss {
    /// Ends the run with an error or a message, which the caller gets back as [`Error::Rule`].
    pub fn failed(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Miss {
        Miss::Failed(error.into().into())
    }

    /// Of two vain attempts, keeps a failure, or else the first that has something to say.
    #[must_use]
    pub fn or(self, other: Miss) -> Miss {
        match (&self, &other) {
            (Miss::NoMatch, _) | (Miss::Declined(_), Miss::Failed(_)) => other,
            _ => self,
        }
    }
}

/// Lets a rule write `value.rank() == Ok(2)`. A failure equals only itself and its clones.
impl PartialEq for Miss {
    fn eq(&self, other: &Miss) -> bool {
        match (self, other) {
            (Miss::NoMatch, Miss::NoMatch) => true,
            (Miss::Declined(a), Miss::Declined(b)) => a == b,
            (Miss::Failed(a), Miss::Failed(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl Eq for Miss {}

/// A node that is malformed, or that cannot be evaluated, is left alone.
impl From<Error> for Miss {
    fn from(error: Error) -> Miss {
        Miss::Declined(error.to_string())
    }
}

/// Turns an absent value into [`Miss::NoMatch`].
pub trait OrMiss<T> {
    /// The value, or no match.
    fn or_miss(self) -> Match<T>;
}

impl<T> OrMiss<T> for Option<T> {
    fn or_miss(self) -> Match<T> {
        self.ok_or(Miss::NoMatch)
    }
}

/// Formats a [`Miss::Declined`](crate::rewrite::Miss::Declined).
#[doc(hidden)]
#[macro_export]
macro_rules! __decline {
    ($($reason:tt)+) => { $crate::rewrite::Miss::Declined(format!($($reason)+)) };
}

/// Answers "no match" unless the condition holds.
#[doc(hidden)]
#[macro_export]
macro_rules! __matching {
    ($condition:expr) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::rewrite::Miss::NoMatch);
        }
    };
}

/// Declines, with a reason, unless the condition holds.
#[doc(hidden)]
#[macro_export]
macro_rules! __require {
    ($condition:expr, $($reason:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::rewrite::decline!($($reason)+));
        }
    };
}

// Exported macros land at the crate's root, so they hide there and show here.
pub use {__decline as decline, __matching as matching, __require as require};
