//! The flags of tuning.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use signal_hook::consts::SIGINT;
use signal_hook::flag;

use crate::app::jobs::Tune;
use crate::error::Result;
use crate::tune::{Runtime, TimerCommand, TuneOptions};

#[derive(Args)]
#[command(next_help_heading = "Tuning")]
pub(super) struct TuneArgs {
    /// Time equivalent forms in the target, on --inputs and --threads, and keep the fastest
    #[arg(long, conflicts_with = "fp16")]
    tune: bool,
    /// How long tuning may take
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = parse_seconds, requires = "tune")]
    tune_seconds: Duration,
    /// A program that times a model in your runtime, with its arguments, as in "python my_timer.py"
    #[arg(long, value_name = "COMMAND", value_parser = parse_command, requires = "tune")]
    timer: Option<TimerCommand>,
    /// Save the choices, which --tuning repeats without timing
    #[arg(long, value_name = "FILE", requires = "tune")]
    pub(super) save_tuning: Option<PathBuf>,
}

impl TuneArgs {
    pub(super) fn job(self) -> Result<Option<Tune>> {
        if !self.tune {
            return Ok(None);
        }
        let options = TuneOptions { budget: self.tune_seconds, ..TuneOptions::default() };
        // The first Ctrl-C ends the search and keeps its result, and a second one ends the program.
        flag::register_conditional_default(SIGINT, options.stop.clone())?;
        flag::register(SIGINT, options.stop.clone())?;
        let runtime = self.timer.map(|timer| Box::new(timer) as Box<dyn Runtime>);
        Ok(Some(Tune { runtime, python: "python3".into(), options, record: self.save_tuning }))
    }
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("expected a number of seconds above 0, as in 300")
}

fn parse_command(text: &str) -> Result<TimerCommand, &'static str> {
    let words = shlex::split(text).ok_or("a quotation mark is not closed")?;
    let (program, arguments) = words.split_first().ok_or("expected a program and its arguments")?;
    Ok(TimerCommand::new(program, arguments))
}
