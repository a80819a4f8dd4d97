//! What tuning tried, kept and gained.

use std::fmt;

use super::table::Table;
use super::{counted, write_line};
use crate::tune::Tuning;

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (forms, trials) =
            (counted(self.forms_timed, "form", "forms"), counted(self.trials.len(), "trial", "trials"));
        write_line!(f, "Tuned in {}: {forms} of single layers, and {trials} on the whole model", self.runtime)?;
        if !self.trials.is_empty() {
            let mut table = Table::new(["time", "kept", "tried"]);
            for trial in &self.trials {
                let fault = trial.fault.as_ref().map_or(String::new(), |fault| format!(": {fault}"));
                let ratio = trial.ratio.map_or("-".into(), |ratio| format!("{ratio:.2}"));
                table.row([ratio, if trial.kept { "yes" } else { "no" }.into(), format!("{}{fault}", trial.change)]);
            }
            write!(f, "{table}")?;
        }
        let [original, untuned, tuned] =
            [self.original_seconds, self.untuned_seconds, self.tuned_seconds].map(|time| 1e3 * time);
        let ratio = tuned / original;
        writeln!(
            f,
            "Milliseconds: {original:.3} as given, {untuned:.3} untuned, {tuned:.3} tuned ({ratio:.2} of the first)"
        )
    }
}
