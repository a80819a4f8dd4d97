//! The text of `passes`, and the catalogue in the manual.

use std::fmt::{self, Write};

use serde::Serialize;

use super::table::{Table, write_list};
use crate::check::golden::Case;
use crate::error::{Context, Result, invalid};
use crate::passes::{self, Level, Options, STAGES, level_of, notes_on};
use crate::rewrite::Pass;

/// Everything after this line of a page is generated.
const MARKER: &str = "<!-- The rest of this page is generated; see docs/internals/testing.md. -->\n";

const ASK_BY_NAME: &str = "`graphwright passes NAME` shows a pass's counterparts and an example.";

#[derive(Serialize)]
pub(crate) struct PassesReport {
    passes: Vec<Entry>,
    /// Whether the text only names them, which fits a screen.
    #[serde(skip)]
    pub(crate) is_brief: bool,
}

#[derive(Serialize)]
struct Entry {
    name: &'static str,
    summary: &'static str,
    level: Level,
    stage: &'static str,
    exact: bool,
    portable: bool,
    on: bool,
    off_because: Option<String>,
    ort: &'static [&'static str],
    onnxoptimizer: &'static [&'static str],
    grappler: &'static [&'static str],
    /// Only for a pass that is asked about by name.
    example: Option<Example>,
}

#[derive(Serialize)]
struct Example {
    case: &'static str,
    before: String,
    after: String,
}

impl Entry {
    fn new(pass: &'static Pass, options: &Options) -> Entry {
        let stage = STAGES.iter().find(|stage| stage.passes.iter().any(|(_, listed)| listed.name() == pass.name()));
        let notes = notes_on(pass);
        Entry {
            name: pass.name(),
            summary: pass.summary(),
            level: level_of(pass),
            stage: stage.map_or("", |stage| stage.name),
            exact: pass.is_exact(),
            portable: pass.is_portable(),
            on: options.selects(pass),
            off_because: options.why_not(pass),
            ort: notes.map_or(&[], |notes| notes.ort),
            onnxoptimizer: notes.map_or(&[], |notes| notes.onnxoptimizer),
            grappler: notes.map_or(&[], |notes| notes.grappler),
            example: None,
        }
    }

    fn write_in_full(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}\n", self.name, self.summary)?;
        writeln!(f, "Level:         {} and above, in stage \"{}\"", self.level, self.stage)?;
        writeln!(f, "On:            {}", self.off_because.as_ref().map_or("yes".into(), |why| format!("no, {why}")))?;
        writeln!(
            f,
            "Exact:         {}",
            if self.exact { "yes, it keeps every bit" } else { "no, rounding may change" }
        )?;
        writeln!(f, "Writes:        {}", if self.portable { "standard ONNX" } else { "ONNX Runtime's operators" })?;
        for (label, names) in
            [("ONNX Runtime: ", self.ort), ("onnxoptimizer:", self.onnxoptimizer), ("Grappler:     ", self.grappler)]
        {
            let names = if names.is_empty() { &["no counterpart"] } else { names };
            write_list(f, label, &names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>())?;
        }
        let Some(Example { case, before, after }) = &self.example else { return Ok(()) };
        write!(f, "\nBefore ({case})\n{before}\nAfter\n{after}")
    }
}

impl PassesReport {
    pub(crate) fn of_all(options: &Options) -> PassesReport {
        PassesReport { passes: passes::all().map(|pass| Entry::new(pass, options)).collect(), is_brief: false }
    }

    /// Runs the pass on its example, so that what is shown is what this build does.
    pub(crate) fn of_one(pass: &'static Pass, options: &Options) -> Result<PassesReport> {
        let mut entry = Entry::new(pass, options);
        if let Some(notes) = notes_on(pass) {
            let shown = Case::parse(notes.example, Some(pass)).and_then(|case| case.before_and_after());
            let [before, after] = shown.context(|| notes.example_path)?;
            entry.example = Some(Example { case: notes.example_path, before, after });
        }
        Ok(PassesReport { passes: vec![entry], is_brief: false })
    }

    fn write_names(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |entry: &Entry| format!("{}{}", entry.name, if entry.exact { "" } else { "*" });
        for level in Level::ALL {
            for (on, state) in [(true, "on"), (false, "off")] {
                let entries = self.passes.iter().filter(|entry| entry.level == level && entry.on == on);
                let names: Vec<String> = entries.map(name).collect();
                if !names.is_empty() {
                    write_list(f, &format!("{:8} {state:3} ", level.name()), &names)?;
                }
            }
        }
        writeln!(f, "\n* may round differently. --all describes each pass, and `graphwright passes NAME` one in full.")
    }
}

fn yes_or_no(answer: bool) -> &'static str {
    if answer { "yes" } else { "no" }
}

impl fmt::Display for PassesReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [only] = &self.passes[..] {
            return only.write_in_full(f);
        }
        if self.is_brief {
            return self.write_names(f);
        }
        let mut table = Table::new(["pass", "level", "on", "exact", "what it does"]);
        for &Entry { name, level, on, exact, summary, .. } in &self.passes {
            table.row([name, level.name(), yes_or_no(on), yes_or_no(exact), summary].map(str::to_owned));
        }
        writeln!(f, "{table}\n{ASK_BY_NAME}")
    }
}

/// A Markdown page in `docs/reference/`, with everything after its marker generated anew.
pub(crate) fn with_catalogue(page: &str) -> Result<String> {
    let (prose, _) = page.split_once(MARKER).ok_or_else(|| invalid!("the page lacks the line {}", MARKER.trim()))?;
    let mut page = format!("{prose}{MARKER}");
    write_catalogue(&mut page).map_err(|error| invalid!("{error}"))?;
    Ok(page)
}

fn write_catalogue(page: &mut String) -> fmt::Result {
    for (stage, number) in STAGES.iter().zip(1..) {
        let span = if stage.stays_on { "stay on in the later stages" } else { "run in this stage only" };
        writeln!(page, "\n### Stage {number}: {}\n\nThese passes {span}.\n", stage.name)?;
        writeln!(page, "| Pass | Level | Exact | What it does | Example | ONNX Runtime | onnxoptimizer | Grappler |")?;
        writeln!(page, "|---|---|---|---|---|---|---|---|")?;
        for &(level, pass) in stage.passes {
            write!(page, "| `{}` | {level} | {} | {} |", pass.name(), yes_or_no(pass.is_exact()), pass.summary())?;
            if let Some(notes) = notes_on(pass) {
                let (before, after) = (notes.example_path, notes.example_path.replace(".onnxtxt", ".expected"));
                write!(page, " [before](../../{before}), [after](../../{after}) |")?;
                for names in [notes.ort, notes.onnxoptimizer, notes.grappler] {
                    write!(page, " {} |", if names.is_empty() { "-".into() } else { names.join(", ") })?;
                }
            }
            writeln!(page)?;
        }
    }
    Ok(())
}
