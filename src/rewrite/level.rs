//! The four optimization levels.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// How far to optimize. Each level includes the ones before it, as in ONNX Runtime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// No change.
    Disable,
    /// Simplifications whose result is standard ONNX.
    #[default]
    Basic,
    /// Fusions into ONNX Runtime's own operators.
    Extended,
    /// Memory layouts for one kind of CPU.
    All,
}

impl Level {
    /// The levels in rising order.
    pub const ALL: [Level; 4] = [Level::Disable, Level::Basic, Level::Extended, Level::All];

    /// The name on the command line.
    pub fn name(self) -> &'static str {
        ["disable", "basic", "extended", "all"][self as usize]
    }

    /// ONNX Runtime's name for the level.
    pub fn ort_name(self) -> &'static str {
        ["ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL"][self as usize]
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Reads a level's name, its number from 0 to 3, or ONNX Runtime's name with or without `ORT_`, in any case.
impl FromStr for Level {
    type Err = Error;

    fn from_str(text: &str) -> Result<Level, Error> {
        let is_spelled = |level: &Level| {
            let spellings = [level.name(), level.ort_name(), &level.ort_name()["ORT_".len()..]];
            text.parse() == Ok(*level as usize) || spellings.iter().any(|name| name.eq_ignore_ascii_case(text))
        };
        Level::ALL.into_iter().find(is_spelled).ok_or_else(|| {
            Error::Usage(format!("`{text}` is no level; the levels are disable, basic, extended and all, or 0 to 3"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_read() {
        for text in ["extended", "EXTENDED", "2", "ORT_ENABLE_EXTENDED", "ort_enable_extended", "enable_extended"] {
            assert_eq!(text.parse::<Level>().unwrap(), Level::Extended);
        }
        assert_eq!("ORT_DISABLE_ALL".parse::<Level>().unwrap(), Level::Disable);
        assert!("4".parse::<Level>().is_err());
    }
}
