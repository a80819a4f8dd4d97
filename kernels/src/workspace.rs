//! What a kernel runs on: an instruction set, threads, and scratch memory that outlives the call.

use std::sync::Arc;

use super::buffer::Buffer;
use super::{Isa, ThreadPool};

/// One caller's instruction set, threads and scratch memory.
///
/// Scratch memory grows to the largest need and is kept, so repeated calls do not allocate. Callers on different
/// threads each own a workspace, and may share one pool.
#[derive(Debug)]
pub struct Workspace {
    isa: Isa,
    scratch: Buffer,
    pool: Option<Arc<ThreadPool>>,
    /// A single-threaded workspace for each thread of the pool.
    per_thread: Vec<Workspace>,
}

impl Workspace {
    /// A workspace for the calling thread alone, on [`Isa::detect`]. It allocates nothing yet.
    pub fn new() -> Workspace {
        Workspace { isa: Isa::detect(), scratch: Buffer::zeroed(0), pool: None, per_thread: Vec::new() }
    }

    /// Runs on the given instruction set.
    pub fn with_isa(mut self, isa: Isa) -> Workspace {
        self.isa = isa;
        self.per_thread.iter_mut().for_each(|workspace| workspace.isa = isa);
        self
    }

    /// Spreads large enough work over the pool's threads.
    pub fn with_pool(mut self, pool: Arc<ThreadPool>) -> Workspace {
        self.per_thread = (0..pool.threads()).map(|_| Workspace::new().with_isa(self.isa)).collect();
        self.pool = Some(pool);
        self
    }

    /// The instruction set in use.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// The threads that may share one call's work.
    pub fn threads(&self) -> usize {
        self.per_thread.len().max(1)
    }

    /// Calls `body(task, workspace)` for each task, in parallel. Each thread gets a workspace of its own; a lone
    /// task gets this one, and with it all the threads.
    pub fn for_each(&mut self, tasks: usize, body: impl Fn(usize, &mut Workspace) + Sync) {
        match &self.pool {
            Some(pool) if tasks > 1 => run_on_pool(pool, &mut self.per_thread, tasks, &body),
            _ => (0..tasks).for_each(|task| body(task, self)),
        }
    }

    /// Like [`for_each`](Self::for_each), with a task for each of `values.chunks_mut(chunk_len)`.
    pub fn for_each_chunk<T: Send>(
        &mut self,
        values: &mut [T],
        chunk_len: usize,
        body: impl Fn(usize, &mut [T], &mut Workspace) + Sync,
    ) {
        let len = values.len();
        if len == 0 {
            return;
        }
        let values = Disjoint::new(values);
        self.for_each(len.div_ceil(chunk_len), |task, workspace| {
            let start = task * chunk_len;
            // SAFETY: the chunks lie within `values` and do not overlap, and each task runs once.
            let chunk = unsafe { std::slice::from_raw_parts_mut(values.at(start), chunk_len.min(len - start)) };
            body(task, chunk, workspace);
        });
    }

    /// Aligned memory with arbitrary contents.
    pub(super) fn scratch(&mut self, len: usize) -> &mut [f32] {
        if self.scratch.len() < len {
            self.scratch = Buffer::zeroed(len);
        }
        &mut self.scratch[..len]
    }
}

impl Default for Workspace {
    fn default() -> Workspace {
        Workspace::new()
    }
}

/// Not generic, so that a caller's body is not compiled again for each way in which the pool may run it.
fn run_on_pool(
    pool: &ThreadPool,
    per_thread: &mut [Workspace],
    tasks: usize,
    body: &(dyn Fn(usize, &mut Workspace) + Sync),
) {
    assert_eq!(per_thread.len(), pool.threads());
    let workspaces = Disjoint::new(per_thread);
    // SAFETY: there is a workspace per thread, and overlapping calls get different thread numbers.
    pool.run(tasks, |task, thread| body(task, unsafe { &mut *workspaces.at(thread) }));
}

/// The start of a slice whose elements the tasks of a job divide among themselves.
pub(super) struct Disjoint<T>(*mut T);

// SAFETY: this only hands out raw pointers, and whoever uses one must be alone in touching its element.
unsafe impl<T: Send> Sync for Disjoint<T> {}

impl<T> Disjoint<T> {
    pub fn new(values: &mut [T]) -> Self {
        Disjoint(values.as_mut_ptr())
    }

    pub fn at(&self, index: usize) -> *mut T {
        self.0.wrapping_add(index)
    }
}
