//! Timing work by the clock on the wall, or by the processor time of one thread.

use std::time::{Duration, Instant};

pub(crate) struct Stopwatch {
    wall: Instant,
    processor: Option<Duration>,
}

impl Stopwatch {
    /// For work that stays on this thread, processor time is what the wall would show on an idle machine.
    pub fn start(counts_processor_time: bool) -> Stopwatch {
        Stopwatch { wall: Instant::now(), processor: counts_processor_time.then(processor_time).flatten() }
    }

    pub fn elapsed(&self) -> Duration {
        let used = self.processor.and_then(|start| processor_time()?.checked_sub(start));
        used.unwrap_or_else(|| self.wall.elapsed())
    }
}

#[cfg(target_os = "linux")]
fn processor_time() -> Option<Duration> {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().ok()
}

#[cfg(not(target_os = "linux"))]
fn processor_time() -> Option<Duration> {
    None
}
