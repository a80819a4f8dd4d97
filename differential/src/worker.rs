//! Judging seeds in a child process, so that a crash or a hang costs one seed.
//!
//! The parent writes one seed a line. The child answers with [`Message`]s in JSON, one a line.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::finding::Finding;
use crate::judge::Judge;
use crate::mutate::Corpus;
use crate::sample::Sample;
use crate::shrink::shrink;

/// A step takes milliseconds, so a worker that is silent for this long hangs.
const PATIENCE: Duration = Duration::from_secs(30);

/// What came of one seed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// Whether ONNX Runtime ran the original.
    pub accepted: bool,
    pub rules: Vec<(String, usize)>,
    pub remarks: Vec<String>,
    pub finding: Option<Finding>,
}

#[derive(Serialize, Deserialize)]
enum Message {
    /// A subject starts, or else ONNX Runtime's work on the original.
    Starting(Option<String>),
    Judged(Outcome),
    Shrunk(Finding),
    Done,
}

fn send(message: &Message) {
    // Without a parent there is nothing left to do.
    if writeln!(io::stdout(), "{}", serde_json::json!(message)).is_err() {
        std::process::exit(0);
    }
}

/// The child's side: judges seeds until its input ends.
pub fn serve(corpus: &Corpus, only_native: bool) -> io::Result<()> {
    let mut judge = Judge::start()?;
    let check = if only_native { Judge::judge_native } else { Judge::judge };
    for line in io::stdin().lines() {
        let seed = line?.parse().map_err(io::Error::other)?;
        let sample = Sample::of_seed(seed, corpus);
        judge.announce = |subject| send(&Message::Starting(subject.map(ToString::to_string)));
        if let Some(verdict) = sample.and_then(|sample| check(&judge, &sample, seed)) {
            send(&Message::Judged(Outcome {
                accepted: true,
                rules: verdict.rules.into_iter().collect(),
                remarks: verdict.remarks.into_iter().collect(),
                finding: verdict.failure.as_ref().map(Finding::of),
            }));
            if let Some(failure) = verdict.failure {
                judge.announce = |_| {};
                shrink(&judge, failure, |smaller| send(&Message::Shrunk(Finding::of(smaller))));
            }
        }
        send(&Message::Done);
    }
    Ok(())
}

/// The parent's side.
pub struct Worker {
    command: Command,
    running: Option<Running>,
}

struct Running {
    child: Child,
    messages: Receiver<Message>,
}

impl Worker {
    /// `command` must call [`serve`]. It is started when it is needed, and again after a crash.
    pub fn new(mut command: Command) -> Worker {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        Worker { command, running: None }
    }

    pub fn judge(&mut self, seed: u64) -> io::Result<Outcome> {
        let mut running = self.running.take().map_or_else(|| Running::start(&mut self.command), Ok)?;
        running.child.stdin.iter_mut().try_for_each(|input| writeln!(input, "{seed}"))?;
        let (mut outcome, mut activity) = (Outcome::default(), Some("making the graph".to_owned()));
        let fate = loop {
            match running.messages.recv_timeout(PATIENCE) {
                Ok(Message::Starting(subject)) => activity = subject,
                Ok(Message::Judged(judged)) => outcome = judged,
                Ok(Message::Shrunk(finding)) => outcome.finding = Some(finding),
                Ok(Message::Done) => {
                    self.running = Some(running);
                    return Ok(outcome);
                }
                Err(RecvTimeoutError::Timeout) => break "Hang",
                Err(RecvTimeoutError::Disconnected) => break "Crash",
            }
        };
        match activity {
            _ if outcome.accepted => {}
            None => outcome.remarks.push("ONNX Runtime crashes or hangs on the original".into()),
            Some(activity) => {
                let (kind, detail) = (format!("{fate}: {activity}"), "`--show SEED` prints the graph".into());
                (outcome.accepted, outcome.finding) = (true, Some(Finding { kind, detail, case: String::new() }));
            }
        }
        Ok(outcome)
    }
}

impl Running {
    fn start(command: &mut Command) -> io::Result<Running> {
        let mut child = command.spawn()?;
        let output = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        let (sender, messages) = channel();
        let parsed = output.lines().map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok());
        std::thread::spawn(move || parsed.into_iter().try_for_each(|message| sender.send(message).ok()));
        Ok(Running { child, messages })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail only if the child is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
