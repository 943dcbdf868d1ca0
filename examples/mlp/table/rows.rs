//! From text to rows of cells.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::number;

/// From the likeliest to be part of a cell to the least likely, which wins a tie.
const SEPARATORS: [u8; 4] = *b",|;\t";
/// How many rows decide the separator.
const TRIAL_ROWS: usize = 200;

pub struct Row {
    /// In the file, from 1.
    pub line: u64,
    /// Without padding. The last is not empty.
    pub cells: Vec<String>,
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(String::as_str).filter(|cell| !cell.is_empty())
    }
}

/// Every row that holds something.
pub struct Sheet {
    pub rows: Vec<Row>,
    pub separator: u8,
    /// The commonest length of a row.
    pub width: usize,
}

impl Sheet {
    pub fn parse(text: &str) -> Result<Self> {
        ensure!(
            text.contains(char::is_alphanumeric),
            "the file is empty; it needs rows of numbers, each with a label"
        );
        // The csv crate counts only `\n` as a line.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let separator = SEPARATORS.into_iter().max_by_key(|&separator| fit(&text, separator));
        let separator = separator.unwrap_or(b',');
        let rows: Vec<_> = rows(&text, separator).collect::<csv::Result<_>>()?;

        let mut lengths = BTreeMap::new();
        for row in &rows {
            *lengths.entry(row.cells.len()).or_insert(0) += 1;
        }
        let width =
            lengths.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(width, _)| width);
        Ok(Self { rows, separator, width })
    }
}

/// The right separator uncovers the most numbers or, in a table of words, splits the most rows.
fn fit(text: &str, separator: u8) -> (usize, usize) {
    let split: Vec<_> = rows(text, separator)
        .take(TRIAL_ROWS)
        .flatten()
        .filter(|row| row.cells.len() > 1)
        .collect();
    let numbers = split.iter().flat_map(Row::filled).filter(|cell| number::is_number(cell));
    (numbers.count(), split.len())
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = csv::Result<Row>> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let row = move |record: csv::StringRecord| {
        // A record's position is that of the blank lines before it.
        let line = record.position().map_or(0, |start| {
            let rest = text.as_bytes()[start.byte() as usize..].iter();
            start.line() + rest.take_while(|&&byte| byte == b'\n').count() as u64
        });
        let mut cells: Vec<_> = record.iter().map(|cell| unpadded(cell).to_owned()).collect();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        (!cells.is_empty()).then_some(Row { line, cells })
    };
    reader.into_records().filter_map(move |record| record.map(row).transpose())
}

/// The csv crate leaves the quotes on a cell that has padding before them.
fn unpadded(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell).trim()
}
