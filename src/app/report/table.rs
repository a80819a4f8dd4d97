//! Aligned columns and wrapped lists.

use std::fmt;

use crate::support::printable::Line;

const WIDTH: usize = 100;

/// Rows under a heading. A column that holds only numbers is aligned to the right.
pub(super) struct Table(Vec<Vec<String>>);

impl Table {
    pub(super) fn new(headings: impl IntoIterator<Item = impl ToString>) -> Table {
        Table(vec![headings.into_iter().map(|heading| heading.to_string()).collect()])
    }

    /// Adds a row, with one cell for each heading.
    pub(super) fn row(&mut self, cells: impl Into<Vec<String>>) {
        self.0.push(cells.into().into_iter().map(|cell| Line(cell).to_string()).collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layout = |column: usize| {
            let cells = || self.0.iter().filter_map(move |row| row.get(column));
            let is_numeric = cells().skip(1).all(|cell| cell.is_empty() || cell == "-" || cell.parse::<f64>().is_ok());
            (cells().map(|cell| cell.chars().count()).max().unwrap_or(0), is_numeric)
        };
        let columns: Vec<_> = (0..self.0[0].len()).map(layout).collect();
        for row in &self.0 {
            let pad = |(cell, &(width, is_numeric)): (&String, &(usize, bool))| match is_numeric {
                true => format!("{cell:>width$}"),
                false => format!("{cell:width$}"),
            };
            writeln!(f, "{}", row.iter().zip(&columns).map(pad).collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}

/// As `writeln!`, for what must stay one line although it may hold names.
macro_rules! write_line {
    ($f:expr, $($text:tt)+) => { writeln!($f, "{}", $crate::support::printable::Line(format_args!($($text)+))) };
}

pub(super) use write_line;

/// Writes a label, then items with commas between them on as many lines as they need.
pub(super) fn write_list(f: &mut fmt::Formatter<'_>, label: &str, items: &[String]) -> fmt::Result {
    let mut line = label.to_owned();
    for (position, item) in items.iter().enumerate() {
        if position > 0 && line.len() + item.len() + 2 > WIDTH {
            writeln!(f, "{line}")?;
            line = " ".repeat(label.len());
        }
        line += &format!(" {}{}", Line(item), if position + 1 < items.len() { "," } else { "" });
    }
    writeln!(f, "{line}")
}

/// Writes text on as many lines as it needs, breaking after commas.
pub(super) fn write_wrapped(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    let mut line = String::new();
    for item in Line(text).to_string().split_inclusive(", ") {
        if !line.is_empty() && line.len() + item.len() > WIDTH {
            writeln!(f, "{}", line.trim_end())?;
            line = " ".repeat(6);
        }
        line += item;
    }
    writeln!(f, "{line}")
}
