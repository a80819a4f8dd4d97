//! Text from a model, made safe to show. Everything that graphwright prints passes through here.
//!
//! A name may hold a terminal's escape codes, a line break, or a mark that reverses the text after it.

use std::fmt::{self, Display, Write};

/// Shows a value on one line, with such characters spelled out as in `\n` and `\u{1b}`.
pub(crate) struct Line<T>(pub T);

impl<T: Display> Display for Line<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|character| match crate::support::raw_names::byte_of(character) {
            Some(byte) => write!(f, "\\x{byte:02x}"),
            None if is_active(character) => character.escape_default().fmt(f),
            None => f.write_char(character),
        })
    }
}

/// As [`Line`], for a text whose line breaks are its own.
pub(crate) fn lines(text: &str) -> String {
    text.split('\n').map(|line| Line(line).to_string()).collect::<Vec<_>>().join("\n")
}

/// JSON with the same meaning, and with nothing in its strings that a terminal would act on.
pub(crate) fn json(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match character != '\n' && is_active(character) {
            true => safe.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
            false => safe.push(character),
        }
    }
    safe
}

/// Whether a character does something in place of showing: controls, separators of lines, and marks that are invisible
/// or set a direction. The two joiners are part of how some scripts are written, and stay.
fn is_active(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(character, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn active_characters_are_spelled_out_once() {
        let shown = Line("模型\n\x1b[2J\u{9b}\u{202e}é").to_string();
        assert_eq!(shown, r"模型\n\u{1b}[2J\u{9b}\u{202e}é");
        assert_eq!(lines(&format!("{shown}\n\r")), format!("{shown}\n\\r"));
    }

    #[test]
    fn json_keeps_its_meaning() {
        let name = "a\u{202e}\u{7f}\u{e0041}\n";
        let text = json(&serde_json::to_string_pretty(&[name]).unwrap());
        assert!(text.bytes().all(|byte| byte < 0x7f));
        assert_eq!(serde_json::from_str::<Vec<String>>(&text).unwrap(), [name]);
    }
}
