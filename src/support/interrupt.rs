//! Stopping long work early, for a host that must outlive Ctrl-C.
//!
//! The host wraps a call in [`scope`], and long loops call [`check`]. Outside a scope nothing is ever interrupted.

use std::cell::Cell;
use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread::Builder;
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

/// How often the host is asked. Its answer may take a lock.
const INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
enum State {
    Unwatched,
    Watched { should_stop: fn() -> bool, due: Instant },
    Stopped,
}

thread_local! {
    static STATE: Cell<State> = const { Cell::new(State::Unwatched) };
}

/// Runs `work` on this thread, and asks `should_stop` now and then. After one yes, every later check fails too.
///
/// # Errors
/// [`Error::Interrupted`] if the work was stopped, even if it took that for some other failure and went on.
pub fn scope<T>(should_stop: fn() -> bool, work: impl FnOnce() -> Result<T>) -> Result<T> {
    struct Restore(State);
    impl Drop for Restore {
        fn drop(&mut self) {
            STATE.set(self.0);
        }
    }
    let _outer = Restore(STATE.replace(State::Watched { should_stop, due: Instant::now() + INTERVAL }));
    let result = work();
    if matches!(STATE.get(), State::Stopped) { Err(Error::Interrupted) } else { result }
}

/// Stops the work of the innermost [`scope`] of this thread at its next check.
pub fn stop() {
    if !matches!(STATE.get(), State::Unwatched) {
        STATE.set(State::Stopped);
    }
}

/// Fails if the work on this thread is to stop.
pub(crate) fn check() -> Result<()> {
    if let State::Watched { should_stop, due } = STATE.get()
        && Instant::now() >= due
    {
        let stops = should_stop();
        STATE.set(if stops { State::Stopped } else { State::Watched { should_stop, due: Instant::now() + INTERVAL } });
    }
    if matches!(STATE.get(), State::Stopped) { Err(Error::Interrupted) } else { Ok(()) }
}

/// Makes a call that waits for foreign code, and so has no checks. In a scope it runs on another thread, while this
/// one watches, and calls `cancel` if it is to end early.
pub(crate) fn foreign<T: Send>(call: impl FnOnce() -> Result<T> + Send, cancel: impl FnOnce()) -> Result<T> {
    check()?;
    if matches!(STATE.get(), State::Unwatched) {
        return call();
    }
    std::thread::scope(|threads| {
        let (running, ended) = channel::<()>();
        let worker = Builder::new().spawn_scoped(threads, move || {
            let _running = running;
            call()
        })?;
        if wait(&ended).is_err() {
            cancel();
        }
        let result = worker.join().unwrap_or_else(|panic| resume_unwind(panic));
        check().and(result)
    })
}

/// Waits until the sender is dropped, or the work is stopped.
fn wait(ended: &Receiver<()>) -> Result<()> {
    while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
        check()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stop_that_the_work_swallows_still_ends_the_scope_and_no_later_one() {
        let swallowing = || {
            while check().is_ok() {}
            Ok(())
        };
        assert!(matches!(scope(|| true, swallowing), Err(Error::Interrupted)));
        assert!(check().is_ok());
        assert!(scope(|| false, check).is_ok());
    }

    #[test]
    fn a_foreign_call_is_cancelled() {
        let (cancel, cancelled) = channel();
        let waiting = || foreign(move || Ok(cancelled.recv().is_ok()), || cancel.send(()).unwrap());
        assert!(matches!(scope(|| true, waiting), Err(Error::Interrupted)));
    }
}
