//! Running the core without the GIL, until it is done or Python has an exception to raise.

use std::cell::Cell;

use graphwright::internal::interrupt;
use pyo3::prelude::*;

use crate::errors::OrRaise;

thread_local! {
    /// What stopped the call that is running on this thread.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Runs `work` on this thread with the GIL released. Signal handlers run now and then, and an exception of theirs
/// ends the call.
pub fn long_call<T: Send>(py: Python<'_>, work: impl FnOnce() -> graphwright::Result<T> + Send) -> PyResult<T> {
    let outer = RAISED.take();
    let result = py.detach(|| interrupt::scope(signal_raises, work));
    RAISED.replace(outer).map_or_else(|| result.or_raise(py), Err)
}

/// Ends the [`long_call`] that this thread is in at its next check, and has it raise `exception`. The first one counts.
pub fn abort(exception: PyErr) -> graphwright::Error {
    RAISED.set(RAISED.take().or(Some(exception)));
    interrupt::stop();
    graphwright::Error::Interrupted
}

fn signal_raises() -> bool {
    Python::try_attach(|py| py.check_signals().map_err(abort).is_err()).unwrap_or(false)
}
