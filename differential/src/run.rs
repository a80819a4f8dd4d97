//! Sharing seeds out among workers, and writing what comes of them as it comes, so that a stopped run still reports.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::channel;
use std::time::Instant;

use crate::finding::Finding;
use crate::tally::Tally;
use crate::worker::{Outcome, Worker};

/// Progress is reported, and the summary on disk brought up to date, after this many graphs.
const SUMMARY_INTERVAL: u64 = 1000;

/// Which seeds to judge.
#[derive(Clone, Copy)]
pub enum Seeds<'a> {
    /// One after the other, until ONNX Runtime has accepted this many graphs.
    From {
        first: u64,
        graphs: u64,
    },
    Only(&'a [u64]),
}

impl Seeds<'_> {
    /// The seed for one of the graphs. `drawn` counts the seeds that have been taken.
    fn draw(self, graph: u64, drawn: &AtomicU64) -> Option<u64> {
        match self {
            Seeds::From { first, graphs } => (graph < graphs).then(|| first + drawn.fetch_add(1, Ordering::Relaxed)),
            Seeds::Only(seeds) => seeds.get(drawn.fetch_add(1, Ordering::Relaxed) as usize).copied(),
        }
    }
}

/// Judges the seeds. The folder `out` gets the summary, the list of failures, and each failure as a golden case.
///
/// A worker claims a graph and draws seeds until one is accepted, so any number of workers judges the same seeds.
pub fn judge_seeds(seeds: Seeds, workers: Vec<Worker>, out: &Path) -> io::Result<Tally> {
    let (claimed, drawn) = (&AtomicU64::new(0), &AtomicU64::new(0));
    let claim = move || claimed.fetch_add(1, Ordering::Relaxed);
    std::thread::scope(|scope| {
        let (sender, outcomes) = channel();
        for (mut worker, sender) in workers.into_iter().zip(std::iter::repeat(sender)) {
            scope.spawn(move || {
                let mut graph = claim();
                while let Some(seed) = seeds.draw(graph, drawn) {
                    let outcome = worker.judge(seed);
                    if outcome.as_ref().is_ok_and(|outcome| outcome.accepted) {
                        graph = claim();
                    }
                    if sender.send(outcome.map(|outcome| (seed, outcome))).is_err() {
                        break;
                    }
                }
            });
        }
        record(outcomes, out)
    })
}

fn record(outcomes: impl IntoIterator<Item = io::Result<(u64, Outcome)>>, out: &Path) -> io::Result<Tally> {
    fs::create_dir_all(out)?;
    let (summary, mut failures) = (out.join("summary.txt"), File::create(out.join("failures.txt"))?);
    let (mut tally, start) = (Tally::default(), Instant::now());
    for outcome in outcomes {
        let (seed, outcome) = outcome?;
        if let Some(Finding { kind, detail, case }) = &outcome.finding {
            let lines = format!("seed {seed}: {kind}\n    {detail}\n");
            print!("{lines}");
            failures.write_all(lines.as_bytes())?;
            if !case.is_empty() {
                fs::write(out.join(format!("{seed}.onnxtxt")), case)?;
            }
        }
        let is_accepted = outcome.accepted;
        tally.add(seed, outcome);
        if is_accepted && tally.accepted % SUMMARY_INTERVAL == 0 {
            eprintln!("{} graphs in {} s, {} failures", tally.accepted, start.elapsed().as_secs(), tally.failed());
            fs::write(&summary, tally.to_string())?;
        }
    }
    fs::write(&summary, tally.to_string())?;
    Ok(tally)
}
