//! The tokens of the text syntax, and where in the text an error lies.

use std::borrow::Cow;
use std::str::FromStr;

use crate::error::{Error, Result, invalid};
use crate::text::syntax::{is_special_float, leading_word};

/// A position in the text, always at a token or at the end. Copy it to look ahead.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Cursor<'a> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let mut cursor = Cursor { text, rest: text };
        cursor.take(0);
        cursor
    }

    /// Consumes a token of this length, and the white space and comments after it.
    fn take(&mut self, length: usize) -> &'a str {
        let (token, mut rest) = self.rest.split_at(length);
        loop {
            self.rest = rest.trim_start_matches([' ', '\t', '\n', '\r', '\x0b', '\x0c']);
            let Some(comment) = self.rest.strip_prefix('#') else { return token };
            rest = comment.split_once(['\n', '\r']).map_or("", |(_, next)| next);
        }
    }

    /// Puts this position's line and column in front of an error.
    pub fn locate(&self, error: Error) -> Error {
        let before = &self.text[..self.text.len() - self.rest.len()];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        error.at(format!("line {}, column {column}", before.matches('\n').count() + 1))
    }

    /// Locates the error of a failed result here.
    pub fn check<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.locate(error))
    }

    pub fn expected(&self, what: &str) -> Error {
        let token = [self.peek_word(), self.peek_number()].into_iter().find(|token| !token.is_empty());
        self.locate(match (token, self.rest.chars().next()) {
            (Some(token), _) => invalid!("expected {what}, found `{token:.40}`"),
            (None, Some('"')) => invalid!("expected {what}, found a string"),
            (None, Some(other)) => invalid!("expected {what}, found `{}`", other.escape_debug()),
            (None, None) => invalid!("expected {what}, but the text ends"),
        })
    }

    pub fn at_end(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn sees(&self, symbol: &str) -> bool {
        self.rest.starts_with(symbol)
    }

    pub fn eat(&mut self, symbol: &str) -> bool {
        self.sees(symbol) && !self.take(symbol.len()).is_empty()
    }

    pub fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    pub fn peek_word(&self) -> &'a str {
        leading_word(self.rest)
    }

    pub fn word(&mut self, what: &str) -> Result<&'a str> {
        match self.peek_word() {
            "" => Err(self.expected(what)),
            word => Ok(self.take(word.len())),
        }
    }

    /// A quoted string, in which a backslash makes the next character literal.
    pub fn string(&mut self) -> Result<Cow<'a, str>> {
        let body = self.rest.strip_prefix('"').ok_or_else(|| self.expected("a quoted string"))?;
        let (mut unescaped, mut start, mut characters) = (Cow::Borrowed(""), 0, body.char_indices());
        while let Some((index, character)) = characters.next() {
            if character == '"' {
                self.take(index + 2);
                return Ok(unescaped + &body[start..index]);
            } else if character == '\\' {
                unescaped += &body[start..index];
                start = index + 1;
                characters.next();
            }
        }
        Err(self.locate(invalid!("the string that starts here never ends")))
    }

    pub fn sees_name(&self) -> bool {
        self.sees("\"") || !self.peek_word().is_empty()
    }

    /// An identifier or a quoted string.
    pub fn name(&mut self, what: &str) -> Result<Cow<'a, str>> {
        if self.sees("\"") { self.string() } else { self.word(what).map(Cow::from) }
    }

    /// A name, or an empty one if there is none.
    pub fn optional_name(&mut self) -> Result<Cow<'a, str>> {
        if self.sees_name() { self.name("a name") } else { Ok("".into()) }
    }

    /// The number that comes next, or nothing.
    pub fn peek_number(&self) -> &'a str {
        let unsigned = self.rest.strip_prefix('-').unwrap_or(self.rest);
        let digits = |text: &'a str| text.trim_start_matches(|c: char| c.is_ascii_digit());
        let mut rest = digits(unsigned);
        if rest.len() < unsigned.len() {
            rest = rest.strip_prefix('.').map_or(rest, digits);
            rest = rest.strip_prefix(['e', 'E']).map_or(rest, |e| digits(e.strip_prefix(['+', '-']).unwrap_or(e)));
        } else if is_special_float(leading_word(unsigned)) {
            rest = &unsigned[leading_word(unsigned).len()..];
        } else {
            return "";
        }
        &self.rest[..self.rest.len() - rest.len()]
    }

    pub fn sees_integer(&self) -> bool {
        let digits = self.peek_number().trim_start_matches('-');
        !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
    }

    pub fn integer<T: FromStr>(&mut self) -> Result<T> {
        if !self.sees_integer() {
            return Err(self.expected("an integer"));
        }
        let token = self.peek_number();
        let value = token.parse().map_err(|_| self.locate(invalid!("`{token:.40}` is out of range")))?;
        self.take(token.len());
        Ok(value)
    }

    pub fn float<T: FromStr + Copy + Into<f64>>(&mut self) -> Result<T> {
        let token = self.peek_number();
        let value: T = token.parse().map_err(|_| self.expected("a number"))?;
        if value.into().is_infinite() && token.ends_with(|c: char| !c.is_ascii_alphabetic()) {
            return Err(self.locate(invalid!("`{token:.40}` is out of range")));
        }
        self.take(token.len());
        Ok(value)
    }
}
