//! Names that are not UTF-8, which protobuf allows and old exporters write.
//!
//! In memory such a name is a string in which a private-use character stands in for each stray byte.

use std::borrow::Cow;

/// The stand-in of a byte is this plus the byte. Only bytes from 0x80 on can be stray.
const BASE: u32 = 0x10_ff00;

/// The byte that a character stands in for.
pub(crate) fn byte_of(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(BASE)?).ok().filter(|byte| !byte.is_ascii())
}

fn has_stand_ins(text: &str) -> bool {
    !text.is_ascii() && text.chars().any(|character| byte_of(character).is_some())
}

/// The bytes as text, unless that takes stand-ins.
pub(crate) fn plain(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !has_stand_ins(text))
}

/// The name that these bytes spell. A stand-in that is really among them counts as stray, so no two names become one.
pub(crate) fn from_bytes(bytes: &[u8]) -> String {
    fn stand_ins(bytes: &[u8]) -> impl Iterator<Item = char> {
        bytes.iter().filter_map(|&byte| char::from_u32(BASE + u32::from(byte)))
    }
    let mut name = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match byte_of(character) {
                Some(_) => name.extend(stand_ins(character.encode_utf8(&mut [0; 4]).as_bytes())),
                None => name.push(character),
            }
        }
        name.extend(stand_ins(chunk.invalid()));
    }
    name
}

/// Whether a user means this name. Stray bytes cannot be typed, so they may be given as they are printed: `\xff`.
pub(crate) fn is_spelled(name: &str, typed: &str) -> bool {
    let printed = |character: char| byte_of(character).map_or(character.into(), |byte| format!("\\x{byte:02x}"));
    name == typed || (has_stand_ins(name) && name.chars().map(printed).collect::<String>() == typed)
}

/// Undoes [`from_bytes`].
pub(crate) fn to_bytes(name: &str) -> Cow<'_, [u8]> {
    if !has_stand_ins(name) {
        return name.as_bytes().into();
    }
    let bytes = |character: char| byte_of(character).map_or_else(|| character.to_string().into(), |byte| vec![byte]);
    name.chars().flat_map(bytes).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stray_byte_is_typed_as_it_is_printed() {
        assert!(is_spelled(&from_bytes(b"a\xff"), r"a\xff") && !is_spelled("a", r"\x61"));
    }

    #[test]
    fn every_name_comes_back() {
        for bytes in [&b"plain"[..], b"\xb2\xe3/0", b"\xf4\x8f\xbe", "é\u{10ffb2}".as_bytes()] {
            assert_eq!(to_bytes(&from_bytes(bytes)), bytes);
        }
        assert_ne!(from_bytes(b"\xb2"), from_bytes("\u{10ffb2}".as_bytes()));
    }
}
