//! Numbers, with a decimal point or a decimal comma.

use anyhow::{Context, Result, ensure};

/// The value of a cell, if any mark in it is the decimal one.
pub fn value(cell: &str) -> Option<f64> {
    cell.parse().or_else(|_| cell.replace(',', ".").replace('−', "-").parse()).ok()
}

pub fn is_number(cell: &str) -> bool {
    value(cell).is_some()
}

/// Whether `mark` could be grouping thousands, as in `1,234` but not `0,234` or `1,23`.
fn may_group(cell: &str, mark: char) -> bool {
    cell.trim_start_matches(['+', '-', '−']).split_once(mark).is_some_and(|(before, after)| {
        (1..=3).contains(&before.len())
            && !before.starts_with('0')
            && after.len() == 3
            && after.bytes().all(|byte| byte.is_ascii_digit())
    })
}

/// How one file writes its numbers.
pub struct Notation {
    /// `None` if the file shows both marks, or neither.
    decimal_mark: Option<char>,
}

impl Notation {
    /// Goes by the cells that can be read in only one way.
    pub fn of<'a>(cells: impl Iterator<Item = &'a str> + Clone, separator: u8) -> Self {
        let shows = |mark| {
            cells
                .clone()
                .any(|cell| cell.contains(mark) && is_number(cell) && !may_group(cell, mark))
        };
        let decimal_mark = match (shows('.'), shows(',')) {
            (true, false) => Some('.'),
            (false, true) => Some(','),
            // Semicolons come from places that write a thousand as 1.000.
            (false, false) if separator != b';' => Some('.'),
            _ => None,
        };
        Self { decimal_mark }
    }

    pub fn read(&self, cell: &str) -> Result<f64> {
        ensure!(!cell.is_empty(), "the cell is empty; fill it in, or delete the row");
        let value = value(cell).with_context(|| {
            format!(
                "{} is not a number; write one with no unit or thousands separator, \
                 or use --label if this column holds the labels",
                excerpt(cell)
            )
        })?;
        ensure!(
            (value as f32).is_finite(),
            "{cell:?} is not a finite 32-bit number; replace it, or delete the row"
        );
        for mark in ['.', ','] {
            ensure!(
                self.decimal_mark == Some(mark) || !may_group(cell, mark),
                "{cell:?} is ambiguous; write {} for a whole number, or {cell}0 for a fraction",
                cell.replace(mark, "")
            );
        }
        Ok(value)
    }
}

/// Enough of a cell to find it by: after an unclosed quote, one cell is the rest of the file.
pub fn excerpt(cell: &str) -> String {
    match cell.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}…", &cell[..end]),
        None => format!("{cell:?}"),
    }
}
