//! The command line: one file per command, each a thin layer over the library.

mod args;
mod bench;
mod console;
mod convert_args;
mod diff;
mod explain;
mod golden;
mod inspect;
mod levels;
mod merge;
mod optimize;
mod passes;
mod portable;
mod provider;
mod quantize;
mod report;
mod run;
mod tune_args;
mod verify;

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Parser, Subcommand};

use self::console::Console;
use crate::check::Verdict;
use crate::error::{Error, Result};
use crate::files::{entry, shared_with};
use crate::runtimes::ort;

/// Optimizes ONNX models at ONNX Runtime's four levels, and checks the result.
#[derive(Parser)]
#[command(name = "graphwright", version)]
#[command(after_help = "Exit status: 0 done or yes; 1 a check answered no; 2 bad input or usage, or no verdict.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Rewrite a model and summarize what changed
    Optimize(Box<optimize::Optimize>),
    /// Join two models, so that one feeds the other
    Merge(merge::Merge),
    /// Show the four levels of a model side by side
    Levels(levels::Levels),
    /// Check whether two models give the same outputs
    Verify(verify::Verify),
    /// Check whether a standard runtime can open a model, or make it so
    Portable(portable::Portable),
    /// Convert a model to int8, or its weights to 4 bits
    Quantize(quantize::Quantize),
    /// Execute a model
    Run(run::Run),
    /// Time models, levels and engines on equal terms
    Bench(bench::Bench),
    /// Summarize a model, or print its graph
    Inspect(inspect::Inspect),
    /// Show how the graphs of two models differ, whatever their names and order
    Diff(diff::Diff),
    /// Say what the passes did to a model, and why they declined the rest
    Explain(explain::Explain),
    /// List the passes and what each does
    Passes(passes::Passes),
    /// Write the optimization as a page to explore, or as a picture
    Report(report::Report),
    /// Check a folder of models or golden cases against their stored results
    Golden(golden::Golden),
}

impl Command {
    /// The files that the command is asked to write.
    fn outputs(&self) -> Vec<&Path> {
        let paths: Vec<&PathBuf> = match self {
            Command::Optimize(command) => {
                [&command.output].into_iter().chain(&command.study.save_case).chain(&command.tune.save_tuning).collect()
            }
            Command::Merge(command) => vec![&command.output],
            Command::Portable(command) => command.output.iter().collect(),
            Command::Quantize(command) => {
                [&command.output].into_iter().chain(&command.save_cache).chain(&command.tensorrt_table).collect()
            }
            Command::Run(command) => command.output.iter().collect(),
            Command::Report(command) => command.output.iter().collect(),
            _ => Vec::new(),
        };
        paths.into_iter().map(PathBuf::as_path).collect()
    }

    fn execute(self, console: &Console) -> Result<Status> {
        match self {
            Command::Optimize(command) => command.execute(console),
            Command::Merge(command) => command.execute(console),
            Command::Levels(command) => command.execute(console),
            Command::Verify(command) => command.execute(console),
            Command::Portable(command) => command.execute(console),
            Command::Quantize(command) => command.execute(console),
            Command::Run(command) => command.execute(console),
            Command::Bench(command) => command.execute(console),
            Command::Inspect(command) => command.execute(console),
            Command::Diff(command) => command.execute(console),
            Command::Explain(command) => command.execute(console),
            Command::Passes(command) => command.execute(console),
            Command::Report(command) => command.execute(console),
            Command::Golden(command) => command.execute(console),
        }
    }
}

/// How a command ended, as its exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Yes = 0,
    No = 1,
    Failed = 2,
}

impl From<Verdict> for Status {
    fn from(verdict: Verdict) -> Status {
        match verdict {
            Verdict::Same => Status::Yes,
            Verdict::Different => Status::No,
            Verdict::Blank | Verdict::Unstable | Verdict::Varies => Status::Failed,
        }
    }
}

/// Runs the program on its arguments, the first being its own name, and returns the exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    ort::serve_if_worker();
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(message) => {
            // A closed pipe leaves nobody to tell.
            let _ = message.print();
            return if message.use_stderr() { Status::Failed } else { Status::Yes } as u8;
        }
    };
    let outputs = cli.command.outputs();
    let console = Console::new(cli.json, &outputs);
    let ended = require_distinct(&outputs).and_then(|()| cli.command.execute(&console));
    ort::end_idle_workers();
    ended.inspect_err(|error| console.tell("error", error)).unwrap_or(Status::Failed) as u8
}

/// Refuses two outputs that would replace each other, or mix in one stream.
fn require_distinct(outputs: &[&Path]) -> Result<()> {
    let place = |path: &Path| shared_with(path, std::io::stdout()).map_or(entry(path), |_| Some("/dev/stdout".into()));
    let mut seen = HashSet::new();
    let mut kept = outputs.iter().filter(|&&path| path != Path::new("/dev/null"));
    match kept.find(|path| place(path).is_some_and(|place| !seen.insert(place))) {
        Some(path) => Err(Error::Usage("two outputs would go here".into()).at(path.display())),
        None => Ok(()),
    }
}
