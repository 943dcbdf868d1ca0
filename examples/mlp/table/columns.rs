//! Where the table starts, what its columns are called, and which holds the labels.

use anyhow::{Context, Result, bail, ensure};

use super::Label;
use super::number::{excerpt, is_number};
use super::rows::{Row, Sheet};
use crate::options::Layout;

/// Columns are numbered from 0 here, and from 1 for the user.
pub struct Columns<'a> {
    header: Option<&'a Row>,
    pub features: Vec<usize>,
    pub label: usize,
}

impl<'a> Columns<'a> {
    /// Returns the columns and the rows of data.
    pub fn find(sheet: &'a Sheet, layout: &Layout) -> Result<(Self, &'a [Row])> {
        let titles = sheet.rows.iter().take_while(|row| is_title(row, sheet.width)).count();
        let (titles, table) = sheet.rows.split_at(titles);
        // A column is left out if it is empty, or has only a name.
        let below_names = &table[usize::from(table.len() > 1)..];
        let mut features: Vec<_> = (0..sheet.width)
            .filter(|&column| below_names.iter().any(|row| !row.cell(column).is_empty()))
            .collect();
        let ([first, rest @ ..], &[_, .., last]) = (table, &features[..]) else {
            bail!(
                "there is only one column; the table needs features and a label, \
                 with commas, semicolons or tabs between them"
            );
        };

        let wanted = layout.label.as_deref().map(str::trim);
        let label = wanted.map_or(Ok(last), |wanted| choose(wanted, first, &features))?;
        features.retain(|&column| column != label);
        let has_header = match layout.header {
            Some(has_header) => has_header,
            None if wanted.is_some_and(|wanted| !is_number(wanted)) => true,
            None => is_header(first, rest, &features, label)?,
        };
        let columns = Self { header: has_header.then_some(first), features, label };

        if has_header && wanted.is_none() && first.cells.len() > sheet.width {
            let (empty, label) = (columns.name(first.cells.len() - 1), columns.name(label));
            eprintln!("warning: {empty} is empty, so {label} is taken for the labels");
        }

        // With no header below it, what looked like a title may be a row that lacks a cell.
        let doubtful = titles
            .last()
            .filter(|row| !has_header && (row.filled().count() > 1 || row.filled().any(is_number)));
        let data = if has_header { rest } else { table };
        for row in doubtful.into_iter().chain(data) {
            columns.check_length(row, sheet.width)?;
        }
        Ok((columns, data))
    }

    pub fn name(&self, column: usize) -> String {
        name(self.header, column)
    }

    fn check_length(&self, row: &Row, width: usize) -> Result<()> {
        let (line, length) = (row.line, row.cells.len());
        ensure!(
            length <= width,
            "line {line} has {length} cells, where most rows have {width}; \
             delete the extra ones, or put quotes around a cell that holds the separator"
        );
        ensure!(
            length == width,
            "line {line}, {}: nothing is there, as the row ends at {}; \
             fill in all {width} cells, or delete the row",
            self.name(length),
            excerpt(row.cell(length - 1))
        );
        Ok(())
    }
}

fn name(header: Option<&Row>, column: usize) -> String {
    match header.map_or("", |header| header.cell(column)) {
        "" => format!("column {}", column + 1),
        name => format!("column {} ({})", column + 1, excerpt(name)),
    }
}

/// Too short to be part of the table, and not mostly numbers.
fn is_title(row: &Row, width: usize) -> bool {
    let numbers = row.filled().filter(|cell| is_number(cell)).count();
    row.cells.len() < width && (numbers < 2 || 2 * numbers <= row.filled().count())
}

/// The column that `--label` means.
fn choose(wanted: &str, first: &Row, columns: &[usize]) -> Result<usize> {
    let number = wanted.parse::<usize>().ok();
    let lowercase = wanted.to_lowercase();
    let mut matches = columns.iter().copied().filter(|&column| match number {
        Some(number) => column + 1 == number,
        None => first.cell(column).to_lowercase() == lowercase,
    });
    let column = matches.next().with_context(|| {
        let header = (!first.filled().all(is_number)).then_some(first);
        let names: Vec<_> = columns.iter().map(|&column| name(header, column)).collect();
        format!("--label {wanted:?} is no column; give the name or number of {}", names.join(", "))
    })?;
    if let Some(other) = matches.next() {
        let (column, other) = (column + 1, other + 1);
        bail!("columns {column} and {other} are both named {wanted:?}; give --label a number");
    }
    Ok(column)
}

/// Names may be numbers too, such as years, and then the label tells: a class comes up again.
fn is_header(first: &Row, rest: &[Row], features: &[usize], label: usize) -> Result<bool> {
    let numbers = features.iter().filter(|&&column| is_number(first.cell(column))).count();
    if numbers == 0 {
        return Ok(true);
    }
    let own = Label::of(first.cell(label));
    let is_new_word = matches!(&own, Label::Word(word) if !word.is_empty())
        && rest.iter().all(|row| Label::of(row.cell(label)) != own);
    let labels_are_numbers = || rest.iter().all(|row| is_number(row.cell(label)));
    if is_new_word && (numbers < features.len() || labels_are_numbers()) {
        return Ok(true);
    }
    // What pandas writes above columns that have no names.
    let counts_up = first.cells.len() > 2
        && first.cells.iter().enumerate().all(|(column, cell)| cell.parse() == Ok(column));
    ensure!(
        !is_new_word && !counts_up,
        "line {}, with the label {}, could be the header or data; \
         pass --header true or --header false",
        first.line,
        excerpt(first.cell(label))
    );
    Ok(false)
}
