//! Reads a table as spreadsheets save it. What could be read in two ways is an error.

mod columns;
mod number;
mod rows;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::data::{Sample, Samples};
use crate::options::Layout;
use columns::Columns;
use number::{Notation, excerpt, is_number};
use rows::{Row, Sheet};

/// Enough to hold out two.
const MIN_ROWS: usize = 10;
/// More different fractions than this are measurements, not classes.
const MAX_FRACTIONAL_CLASSES: usize = 20;

pub fn read(path: &Path, layout: &Layout) -> Result<Samples> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {path:?}"))?;
    parse(&bytes, layout).with_context(|| format!("{path:?}"))
}

fn parse(bytes: &[u8], layout: &Layout) -> Result<Samples> {
    let text =
        str::from_utf8(bytes).ok().context("this is not UTF-8 text; save it as CSV UTF-8")?;
    let sheet = Sheet::parse(text)?;
    let (columns, rows) = Columns::find(&sheet, layout)?;
    let cells = rows.iter().flat_map(|row| &row.cells).map(String::as_str);
    let notation = Notation::of(cells, sheet.separator);
    let place = |row: &Row, column| format!("line {}, {}", row.line, columns.name(column));

    let mut classes = HashMap::new();
    let mut samples = Vec::new();
    for row in rows {
        let feature = |&column| notation.read(row.cell(column)).with_context(|| place(row, column));
        let features = columns.features.iter().map(feature).collect::<Result<_>>()?;
        let label = Label::read(row.cell(columns.label), &notation)
            .with_context(|| place(row, columns.label))?;
        let next = classes.len();
        samples.push(Sample { features, class: *classes.entry(label).or_insert(next) });
    }

    let (count, column) = (rows.len(), columns.name(columns.label));
    ensure!(count >= MIN_ROWS, "too few rows of data ({count}); it takes at least {MIN_ROWS}");
    ensure!(
        classes.len() > 1,
        "every label in {column} is {}; add rows of another class, or choose a column with --label",
        excerpt(rows[0].cell(columns.label))
    );
    let fractions = classes.keys().filter(|label| label.is_fraction()).count();
    ensure!(
        2 * classes.len() <= count && fractions <= MAX_FRACTIONAL_CLASSES,
        "{column} has {} different values in {count} rows, like measurements or IDs; \
         choose the column of classes with --label",
        classes.len()
    );
    let mut sizes = vec![0; classes.len()];
    samples.iter().for_each(|sample| sizes[sample.class] += 1);
    for (row, _) in rows.iter().zip(&samples).filter(|(_, sample)| sizes[sample.class] == 1) {
        let (place, label) = (place(row, columns.label), excerpt(row.cell(columns.label)));
        eprintln!("warning: {place}: no other row has the label {label}; check its spelling");
    }
    println!("labels from {column}");
    Ok(Samples(samples))
}

/// Equal for the ways to write one class: `1` and `1.0`, or `Cat` and `cat`.
#[derive(PartialEq, Eq, Hash)]
enum Label {
    /// The bits of an `f64`.
    Number(u64),
    Word(String),
}

impl Label {
    fn of(cell: &str) -> Self {
        match number::value(cell) {
            Some(value) => Self::Number((value + 0.0).to_bits()), // the sum turns -0 into 0
            None => {
                Self::Word(cell.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase())
            }
        }
    }

    fn read(cell: &str, notation: &Notation) -> Result<Self> {
        ensure!(!cell.is_empty(), "the label is empty; fill it in, or delete the row");
        ensure!(
            !cell.contains('\n'),
            "the label {} runs over several lines; close its quotes on this one",
            excerpt(cell)
        );
        if is_number(cell) {
            notation.read(cell)?;
        }
        Ok(Self::of(cell))
    }

    fn is_fraction(&self) -> bool {
        matches!(*self, Self::Number(bits) if f64::from_bits(bits).fract() != 0.0)
    }
}
