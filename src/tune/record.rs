//! The file that keeps a set of choices, so that a build can repeat them without timing anything.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Choices;
use crate::error::{Context, Result, ensure, invalid, unsupported};
use crate::files;
use crate::rewrite::choices::Choice;

const FORMAT: &str = "graphwright tuning";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: String,
    version: u32,
    choices: T,
}

impl Choices {
    /// Reads a record that [`Choices::save`] wrote.
    pub fn read(path: impl AsRef<Path>) -> Result<Choices> {
        let path = path.as_ref();
        files::read(path).and_then(|content| Choices::parse(files::as_text(&content)?)).context(|| path.display())
    }

    fn parse(text: &str) -> Result<Choices> {
        let unreadable = |error| invalid!("this is not a tuning record: {error}");
        let Stored::<serde::de::IgnoredAny> { format, version, .. } = serde_json::from_str(text).map_err(unreadable)?;
        ensure!(format == FORMAT, "this is not a tuning record, but a {format}");
        if version != VERSION {
            return Err(unsupported!("the record has version {version}, and only {VERSION} can be read"));
        }
        Ok(Choices(serde_json::from_str::<Stored<BTreeSet<Choice>>>(text).map_err(unreadable)?.choices))
    }

    /// Writes the choices as a small JSON file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let stored = Stored { format: FORMAT.into(), version: VERSION, choices: self };
        let text = serde_json::to_string_pretty(&stored).map_err(|error| invalid!("{error}"))?;
        files::write(path.as_ref(), (text + "\n").as_bytes())
    }
}
