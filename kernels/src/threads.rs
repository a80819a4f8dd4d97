//! A thread pool for jobs that last microseconds.
//!
//! The caller works too, and never waits for a worker to wake up: it takes the tasks that nobody has started. Each
//! thread begins with the same share of the tasks in every job, so that repeated runs find their data in its cache.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::tiling::share;

/// How long an idle worker stays awake. Waking one costs tens of microseconds, more than many operators take.
const STAY_AWAKE: Duration = Duration::from_micros(500);

/// Worker threads that share the tasks of one job at a time, without allocating.
///
/// Any thread may submit a job. One that finds the pool busy runs its job alone, so nesting cannot deadlock.
#[derive(Debug)]
pub struct ThreadPool {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
}

#[derive(Debug, Default)]
struct Shared {
    busy: AtomicBool,
    stopping: AtomicBool,
    /// Counts the jobs; a change tells the workers to look at `job`.
    generation: AtomicUsize,
    /// The open job, on its caller's stack, or null.
    job: AtomicPtr<Job<'static>>,
    /// The workers that may be holding `job`.
    visitors: AtomicUsize,
    /// The next task of each thread's share.
    cursors: Box<[Cursor]>,
}

/// Alone on its cache line, and on the neighbouring one that is fetched with it.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Cursor(AtomicUsize);

struct Job<'a> {
    body: &'a (dyn Fn(usize, usize) + Sync),
    tasks: usize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl ThreadPool {
    /// A pool of `threads` threads, counting the caller's. It has fewer if the system refuses to start more.
    pub fn new(threads: usize) -> ThreadPool {
        let cursors = (0..threads.max(1)).map(|_| Cursor::default()).collect();
        let shared = Arc::new(Shared { cursors, ..Shared::default() });
        let spawn = |index| {
            let shared = Arc::clone(&shared);
            thread::Builder::new().name(format!("graphwright-{index}")).spawn(move || shared.serve(index)).ok()
        };
        let workers = (1..threads).map_while(spawn).collect();
        ThreadPool { shared, workers }
    }

    /// The threads that can work on one job, counting the caller's.
    pub fn threads(&self) -> usize {
        self.workers.len() + 1
    }

    /// Calls `body(task, thread)` once for each task below `tasks`, and returns when all are done.
    ///
    /// `thread` is below [`threads`](Self::threads), and no two calls of one job that overlap in time get the same.
    /// A panic in `body` continues in the caller.
    pub fn run(&self, tasks: usize, body: impl Fn(usize, usize) + Sync) {
        if tasks <= 1 || self.workers.is_empty() || self.shared.busy.swap(true, Acquire) {
            return (0..tasks).for_each(|task| body(task, 0));
        }
        self.run_together(Job { body: &body, tasks, panic: Mutex::new(None) });
    }

    fn run_together(&self, job: Job<'_>) {
        let shared = &*self.shared;
        for (owner, cursor) in shared.cursors.iter().enumerate() {
            cursor.0.store(share(job.tasks, owner, shared.cursors.len()).start, Relaxed);
        }
        shared.job.store(std::ptr::from_ref(&job).cast_mut().cast(), SeqCst);
        self.wake_workers();
        shared.work(&job, 0);

        // A worker counts itself in before it reads the pointer, so it either sees null or is waited for.
        shared.job.store(std::ptr::null_mut(), SeqCst);
        while !spin_until(|| shared.visitors.load(SeqCst) == 0) {
            thread::yield_now();
        }
        shared.busy.store(false, Release);
        if let Some(payload) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            panic::resume_unwind(payload);
        }
    }

    fn wake_workers(&self) {
        self.shared.generation.fetch_add(1, SeqCst);
        self.workers.iter().for_each(|worker| worker.thread().unpark());
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.shared.stopping.store(true, SeqCst);
        self.wake_workers();
        for worker in self.workers.drain(..) {
            // Workers catch their tasks' panics, so there is no error to pass on.
            let _ = worker.join();
        }
    }
}

impl Shared {
    fn serve(&self, thread: usize) {
        let mut seen = 0;
        while !self.stopping.load(SeqCst) {
            let idle_since = Instant::now();
            while !spin_until(|| self.generation.load(SeqCst) != seen) {
                if idle_since.elapsed() < STAY_AWAKE { thread::yield_now() } else { thread::park() }
            }
            seen = self.generation.load(SeqCst);
            self.visitors.fetch_add(1, SeqCst);
            // SAFETY: the job's caller clears the pointer, then waits for all visitors, before it drops the job.
            if let Some(job) = unsafe { self.job.load(SeqCst).as_ref() } {
                self.work(job, thread);
            }
            self.visitors.fetch_sub(1, SeqCst);
        }
    }

    /// Runs this thread's share of the tasks, then what is left of the others'. Never unwinds.
    fn work(&self, job: &Job<'_>, thread: usize) {
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            for owner in (thread..self.cursors.len()).chain(0..thread) {
                let end = share(job.tasks, owner, self.cursors.len()).end;
                let claim = || Some(self.cursors[owner].0.fetch_add(1, Relaxed)).filter(|&task| task < end);
                while let Some(task) = claim() {
                    (job.body)(task, thread);
                }
            }
        }));
        if let Err(payload) = outcome {
            *job.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(payload);
        }
    }
}

/// Polls for a few microseconds, and tells whether the condition came true.
fn spin_until(condition: impl Fn() -> bool) -> bool {
    for _ in 0..256 {
        if condition() {
            return true;
        }
        std::hint::spin_loop();
    }
    false
}
