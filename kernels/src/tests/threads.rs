use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use crate::{ThreadPool, Workspace};

/// Checks that each task runs once, and that no thread number is in use twice at a time.
fn check_job(pool: &ThreadPool, tasks: usize) {
    let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
    let in_use: Vec<_> = (0..pool.threads()).map(|_| AtomicBool::new(false)).collect();
    pool.run(tasks, |task, thread| {
        assert!(!in_use[thread].swap(true, SeqCst));
        runs[task].fetch_add(1, SeqCst);
        in_use[thread].store(false, SeqCst);
    });
    assert!(runs.iter().all(|count| count.load(SeqCst) == 1));
}

fn check_callers(threads: usize, rounds: usize) {
    let pool = ThreadPool::new(threads);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| (0..rounds).for_each(|round| check_job(&pool, round % 23)));
        }
    });
}

#[test]
fn many_callers_share_one_pool() {
    for threads in [0, 1, 2, 5] {
        check_callers(threads, 300);
    }
}

mod small {
    use super::*;

    #[test]
    fn a_few_callers_share_one_pool() {
        check_callers(3, 6);
    }

    #[test]
    fn sleeping_workers_wake_up_and_join_in() {
        let (pool, all_present) = (ThreadPool::new(3), Barrier::new(3));
        let threads_seen = AtomicUsize::new(0);
        thread::sleep(Duration::from_millis(20));
        pool.run(3, |_, thread| {
            all_present.wait();
            threads_seen.fetch_or(1 << thread, SeqCst);
        });
        assert_eq!(threads_seen.into_inner(), 0b111);
    }

    #[test]
    fn jobs_may_nest() {
        let pool = ThreadPool::new(2);
        pool.run(4, |_, _| check_job(&pool, 5));
    }

    #[test]
    fn a_panic_reaches_the_caller_and_spares_the_pool() {
        let (pool, both_present) = (ThreadPool::new(2), Barrier::new(2));
        for failing_thread in 0..2 {
            let job = |_, thread| {
                both_present.wait();
                assert!(thread != failing_thread, "on purpose");
            };
            let payload = catch_unwind(AssertUnwindSafe(|| pool.run(2, job))).unwrap_err();
            assert_eq!(payload.downcast_ref(), Some(&"on purpose"));
            check_job(&pool, 9);
        }
    }

    #[test]
    fn chunks_cover_a_slice() {
        let mut workspace = Workspace::new().with_pool(Arc::new(ThreadPool::new(3)));
        let mut values = [0; 11];
        workspace.for_each_chunk(&mut values, 4, |index, chunk, inner| chunk.fill(10 * inner.threads() + index));
        assert_eq!(values, [10, 10, 10, 10, 11, 11, 11, 11, 12, 12, 12]);
        workspace.for_each_chunk(&mut values, 11, |_, chunk, inner| chunk.fill(inner.threads()));
        assert_eq!(values, [3; 11]);
    }
}
