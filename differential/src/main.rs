//! Checks random graphs against ONNX Runtime. Exits with 1 if one fails, and with 2 if the run cannot be made.

use std::error::Error;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::Parser;
use graphwright::check::Engine;
use graphwright_differential::finding::{Finding, read_sample};
use graphwright_differential::judge::Judge;
use graphwright_differential::mutate::Corpus;
use graphwright_differential::sample::Sample;
use graphwright_differential::shrink::shrink;
use graphwright_differential::tally::Tally;
use graphwright_differential::worker::{Worker, serve};

/// The summary on disk is brought up to date after this many graphs.
const SUMMARY_INTERVAL: u64 = 1000;

/// A file is judged with this many choices of opsets.
const SEEDS_PER_CASE: u64 = 16;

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
    /// Judge these golden cases instead, and print each failure.
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["graphs", "seed", "only"])]
    case: Vec<PathBuf>,
    /// Print the graph of a seed.
    #[arg(long, value_name = "SEED")]
    show: Option<u64>,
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
    Engine::Ort.require()?;
    if !args.case.is_empty() {
        return judge_files(&args.case);
    }
    let corpus = Corpus::read(&args.golden)?;
    if args.worker {
        serve(&corpus)?;
    } else if let Some(seed) = args.show {
        let sample = Sample::of_seed(seed, &corpus).ok_or("no inputs can be made for this seed")?;
        println!("{}{:#?}", graphwright::text::print(&sample.model), sample.feeds);
    } else {
        return judge_seeds(args);
    }
    Ok(true)
}

fn judge_seeds(args: &Args) -> Result<bool, Box<dyn Error>> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("--worker").arg("--golden").arg(&args.golden);
    let (mut worker, mut tally) = (Worker::new(command), Tally::default());
    fs::create_dir_all(&args.out)?;
    let summary = args.out.join("summary.txt");
    let onward = (args.seed..).take_while(|_| args.only.is_empty());
    for seed in args.only.iter().copied().chain(onward) {
        if args.only.is_empty() && tally.accepted == args.graphs {
            break;
        }
        let outcome = worker.judge(seed)?;
        if let Some(Finding { kind, detail, case }) = &outcome.finding {
            println!("seed {seed}: {kind}\n    {detail}");
            if !case.is_empty() {
                fs::write(args.out.join(format!("{seed}.onnxtxt")), case)?;
            }
        }
        tally.add(seed, outcome);
        if tally.accepted % SUMMARY_INTERVAL == 0 {
            fs::write(&summary, tally.to_string())?;
        }
    }
    fs::write(&summary, tally.to_string())?;
    print!("{tally}");
    Ok(tally.failures.is_empty() && (!args.every_rule || tally.silent_rules().is_empty()))
}

fn judge_files(paths: &[PathBuf]) -> Result<bool, Box<dyn Error>> {
    let (judge, mut passed) = (Judge::default(), true);
    for path in paths {
        let sample = read_sample(path).map_err(|error| format!("{}: {error}", path.display()))?;
        let mut verdicts = (0..SEEDS_PER_CASE).map_while(|seed| judge.judge(&sample, seed)).peekable();
        if verdicts.peek().is_none() {
            println!("{}: ONNX Runtime refuses it", path.display());
            passed = false;
        } else if let Some(failure) = verdicts.find_map(|verdict| verdict.failure) {
            let Finding { kind, case, .. } = Finding::of(&shrink(&judge, failure, |_| {}));
            println!("{}: {kind}\n{case}", path.display());
            passed = false;
        }
    }
    Ok(passed)
}
