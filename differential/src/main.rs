//! Checks random graphs against ONNX Runtime. Exits with 1 if one fails, and with 2 if the run cannot be made.

use std::error::Error;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::Parser;
use graphwright_differential::finding::{Finding, read_sample};
use graphwright_differential::judge::{Judge, Verdict};
use graphwright_differential::mutate::Corpus;
use graphwright_differential::run::{Seeds, judge_seeds};
use graphwright_differential::sample::Sample;
use graphwright_differential::shrink::shrink;
use graphwright_differential::worker::{Worker, serve};

/// Checks graphwright against ONNX Runtime on random graphs.
#[derive(Parser)]
struct Args {
    /// How many graphs to judge. Those that ONNX Runtime refuses do not count.
    #[arg(long, default_value_t = 1000)]
    graphs: u64,
    /// The first seed. Each graph takes the next one.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Judge just these seeds.
    #[arg(long, value_name = "SEED", num_args = 1.., conflicts_with_all = ["graphs", "seed"])]
    only: Vec<u64>,
    /// Judge these golden cases instead, and print each failure, or else the exceptions that they need.
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["graphs", "seed", "only"])]
    case: Vec<PathBuf>,
    /// How many graphs to judge at a time.
    #[arg(long, default_value = "1")]
    jobs: NonZeroUsize,
    /// Print the graph of a seed.
    #[arg(long, value_name = "SEED")]
    show: Option<u64>,
    /// Check only the native engine, which takes less time for each graph.
    #[arg(long, conflicts_with_all = ["case", "every_rule"])]
    native: bool,
    /// Fail also if some rule never fires.
    #[arg(long)]
    every_rule: bool,
    /// Where to write the summary, and each failure as a golden case.
    #[arg(long, value_name = "FOLDER", default_value = "target/differential")]
    out: PathBuf,
    /// The golden cases to mutate.
    #[arg(long, value_name = "FOLDER", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../golden"))]
    golden: PathBuf,
    #[arg(long, hide = true)]
    worker: bool,
}

fn main() -> ExitCode {
    match run(&Args::parse()) {
        Ok(passed) => ExitCode::from(u8::from(!passed)),
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

fn run(args: &Args) -> Result<bool, Box<dyn Error>> {
    if args.worker {
        graphwright::check::host_ort_in_process();
        serve(&Corpus::read(&args.golden)?, args.native)?;
    } else if !args.case.is_empty() {
        return judge_files(&args.case);
    } else if let Some(seed) = args.show {
        let sample =
            Sample::of_seed(seed, &Corpus::read(&args.golden)?).ok_or("no inputs can be made for this seed")?;
        println!("{}{:#?}", graphwright::text::print(&sample.model), sample.feeds);
    } else {
        return judge_many(args);
    }
    Ok(true)
}

fn judge_many(args: &Args) -> Result<bool, Box<dyn Error>> {
    // What a worker lacks would only show as a crash for every seed.
    drop((Judge::start()?, Corpus::read(&args.golden)?));
    let program = std::env::current_exe()?;
    let worker = |_| {
        let mut command = Command::new(&program);
        command.arg("--worker").arg("--golden").arg(&args.golden).env("ORT_DISABLE_TELEMETRY", "1");
        command.args(args.native.then_some("--native"));
        Worker::new(command)
    };
    let seeds = match &args.only[..] {
        [] => Seeds::From { first: args.seed, graphs: args.graphs },
        only => Seeds::Only(only),
    };
    let tally = judge_seeds(seeds, (0..args.jobs.get()).map(worker).collect(), &args.out)?;
    print!("{tally}");
    Ok(tally.failures.is_empty() && (!args.every_rule || tally.silent_rules().is_empty()))
}

fn judge_files(paths: &[PathBuf]) -> Result<bool, Box<dyn Error>> {
    let (judge, mut passed) = (Judge::start()?, true);
    for path in paths {
        let sample = read_sample(path).map_err(|error| format!("{}: {error}", path.display()))?;
        match judge.judge_fully(&sample) {
            Some(Verdict { failure: None, remarks, .. }) => {
                println!("{}: passes", path.display());
                remarks
                    .iter()
                    .filter(|remark| !remark.starts_with("checked"))
                    .for_each(|remark| println!("    {remark}"));
                continue;
            }
            Some(Verdict { failure: Some(failure), .. }) => {
                let Finding { kind, case, .. } = Finding::of(&shrink(&judge, failure, |_| {}));
                println!("{}: {kind}\n{case}", path.display());
            }
            None => println!("{}: ONNX Runtime refuses it", path.display()),
        }
        passed = false;
    }
    Ok(passed)
}
