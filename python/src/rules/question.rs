//! One call of a Python rule, which is all the time that its views can be used.
//!
//! Python may keep a view for ever, but the graph is only borrowed. So a view holds no pointer, just ids and the serial
//! number of its question, and finds the graph in a thread-local that is set for the length of the call.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};

use graphwright::Error;
use graphwright::rewrite::Node;
use pyo3::prelude::*;
use scoped_tls_hkt::scoped_thread_local;

use super::draft::Draft;
use crate::errors::to_python;

#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub serial: Serial,
    pub root: Node<'a>,
    /// Never borrowed while Python code runs.
    pub draft: &'a RefCell<Draft>,
}

scoped_thread_local!(static CURRENT: for<'a> Question<'a>);

impl Question<'_> {
    pub fn about<T>(root: Node, ask: impl FnOnce(Question) -> T) -> T {
        static ASKED: AtomicU64 = AtomicU64::new(0);
        let draft = RefCell::default();
        let question = Question { serial: Serial(ASKED.fetch_add(1, Ordering::Relaxed)), root, draft: &draft };
        CURRENT.set(question, || ask(question))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Serial(u64);

impl Serial {
    /// Reads through the question of this number, if it is the one that this thread is answering.
    pub fn with<T>(self, read: impl FnOnce(Question) -> PyResult<T>) -> PyResult<T> {
        if !CURRENT.is_set() {
            return Err(stale());
        }
        CURRENT.with(|question| if question.serial == self { read(question) } else { Err(stale()) })
    }
}

pub fn stale() -> PyErr {
    let message = "a node or value can be used only during the call of the rule that got it, and on that thread; \
        to remember something, copy its name, shape or constant";
    Python::attach(|py| to_python(py, &Error::Usage(message.into())))
}
