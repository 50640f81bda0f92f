//! Reads columns of a text table. No row is ever dropped, other than blank lines and comments.

use super::layout::{
    Header, SPREADSHEET_ERRORS, as_read, fields, find_header, is_comment, likely_header, matches, reader,
};
use super::{Column, Found, Text};
use crate::error::ensure;
use crate::graph::MAX_ELEMENTS;
use crate::{Error, Result};
use csv::StringRecord;
use rayon::prelude::*;

const MISSING: [&str; 8] = ["na", "n/a", "nan", "-nan", "null", "none", "-", "?"];
/// These are gaps even among labels. `NA` and `None` may be labels themselves.
const MISSING_LABELS: [&str; 7] = ["NaN", "nan", "N/A", "n/a", "<NA>", "NULL", "null"];
/// Words that mark a spreadsheet's last row as a summary of the others.
const SUMMARIES: [&str; 6] = ["total", "totals", "grand total", "sum", "mean", "average"];
/// A column with more distinct values than this is not searched for two spellings of one.
const MOST_LABELS: usize = 1 << 16;

/// One wanted column, as it is read.
struct Cells<'a> {
    name: &'a str,
    position: usize,
    /// The cells, one after another, and where each ends.
    text: String,
    ends: Vec<usize>,
}

struct Table<'a> {
    file: &'a str,
    separator: u8,
    /// Each row's line in the file.
    lines: Vec<usize>,
    /// The line of a number with a decimal comma, in any column.
    decimal_comma: Option<usize>,
    /// Whether the last row has one of [`SUMMARIES`], in any column.
    ends_in_summary: bool,
}

pub(super) fn read(file: &str, text: &str, wanted: &[&str]) -> Result<Found> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let Some(header) = find_header(file, &text, wanted)? else {
        return Ok(Found { columns: vec![], available: likely_header(&text).into_iter().take(50).collect() });
    };
    let mut columns = Vec::new();
    for &name in wanted {
        let positions = matches(&header.names, name);
        ensure!(positions.len() < 2, "{file}, line {}: more than one column is named `{name}`", header.lines);
        columns.extend(positions.first().map(|&position| Cells { name, position, text: String::new(), ends: vec![] }));
    }
    let mut table =
        Table { file, separator: header.separator, lines: vec![], decimal_comma: None, ends_in_summary: false };
    table.read_rows(&text[header.bytes..], &header, &mut columns)?;
    ensure!(!table.lines.is_empty(), "{file} has no rows below its header on line {}", header.lines);
    let converted: Vec<_> = columns.par_iter().map(|cells| Ok((cells.name.to_owned(), table.column(cells)?))).collect();
    let columns = converted.into_iter().collect::<Result<_>>()?;
    Ok(Found { columns, available: header.names })
}

/// Whether some cells differ though their numbers do not, as "1.1" and "1.10" or long identifiers do.
fn has_synonyms(cells: &[&str], values: &[f64]) -> bool {
    let mut spellings = std::collections::HashMap::new();
    for (&cell, value) in cells.iter().zip(values) {
        if *spellings.entry(value.to_bits()).or_insert(cell) != cell {
            return true;
        }
        if spellings.len() > MOST_LABELS {
            break;
        }
    }
    cells.iter().any(|cell| cell.len() > 15 && cell.bytes().all(|byte| byte.is_ascii_digit()))
}

fn parse(cell: &str) -> Option<f64> {
    cell.parse().ok().or_else(|| match cell.to_lowercase().as_str() {
        "true" => Some(1.0),
        "false" => Some(0.0),
        // Typeset minus signs, and Fortran's exponents.
        other => other.replace('\u{2212}', "-").replace("d+", "e+").replace("d-", "e-").parse().ok(),
    })
}

fn parse_with_comma(cell: &str) -> Option<f64> {
    cell.contains(',').then(|| parse(&cell.replacen(',', ".", 1)))?
}

/// Whether `mark` could be a thousands separator, as in 12,345.
fn could_group(cell: &str, mark: char) -> bool {
    cell.trim_start_matches(['-', '+']).split_once(mark).is_some_and(|(before, after)| {
        (1..=3).contains(&before.len())
            && !before.starts_with('0')
            && after.len() == 3
            && after.bytes().all(|b| b.is_ascii_digit())
    })
}

impl Table<'_> {
    fn read_rows(&mut self, body: &str, header: &Header, columns: &mut [Cells]) -> Result<()> {
        let (file, body) = (self.file, as_read(body, self.separator));
        let width = header.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let (mut reader, mut record) = (reader(&body, self.separator), StringRecord::new());
        while reader.read_record(&mut record).map_err(|cause| Error::Input(format!("cannot read {file}: {cause}")))? {
            // A record's position is that of the blank lines before it.
            let (start, first_line) = record.position().map_or((0, 1), |at| (at.byte() as usize, at.line() as usize));
            let written = body[start..reader.position().byte() as usize].trim_start_matches('\n');
            let line = header.lines + first_line + body[start..].bytes().take_while(|&byte| byte == b'\n').count();
            let unclosed = written.trim_end().contains('\n')
                && (written.matches('"').count() % 2 == 1 || written.starts_with('#'));
            ensure!(!unclosed, "{file}, line {line}: a quote is never closed");
            let cells = fields(&record, self.separator);
            // In a table of one column, `""` is how a missing value is written.
            if cells.iter().all(|cell| cell.is_empty()) && !(header.names.len() == 1 && written.contains('"')) {
                continue;
            }
            if is_comment(written) {
                let could_be_row =
                    cells.len() == header.names.len() && cells.iter().skip(1).any(|cell| parse(cell).is_some());
                let is_marked = written.trim_start()[1..].starts_with([' ', '#']);
                ensure!(
                    !could_be_row || is_marked,
                    "{file}, line {line} could be a comment or a row; quote the cell if it is a row, or put a blank after the `#`"
                );
                continue;
            }
            let fits = cells.len().max(1) >= width && cells.iter().skip(header.names.len()).all(|cell| cell.is_empty());
            let hint = if self.separator == b',' && cells.len() > width {
                "; numbers with commas need quotes or another separator"
            } else if cells.len() == width + 1 && self.lines.is_empty() {
                "; if the first column holds row names, give it a header too"
            } else {
                ""
            };
            ensure!(
                fits,
                "{file}, line {line} does not fit the header on line {}: the numbers of cells are {} and {width}{hint}",
                header.lines,
                cells.len()
            );
            for column in &mut *columns {
                let cell = cells.get(column.position).copied().unwrap_or_default();
                ensure!(!cell.is_empty(), "{file}, line {line}: the cell in column `{}` is empty", column.name);
                ensure!(
                    !(cell == "NA" && header.is_quoted && !written.contains("\"NA\"")),
                    "{file}, line {line}: column `{}` has \"NA\", a missing value; fill it in or remove the row",
                    column.name
                );
                column.text += cell;
                column.ends.push(column.text.len());
            }
            if self.separator != b',' && self.decimal_comma.is_none() {
                self.decimal_comma = cells.iter().any(|cell| parse_with_comma(cell).is_some()).then_some(line);
            }
            self.ends_in_summary = cells
                .iter()
                .any(|cell| SUMMARIES.iter().any(|word| word.eq_ignore_ascii_case(cell.trim_end_matches(':'))));
            self.lines.push(line);
            ensure!(
                self.lines.len() as f64 <= MAX_ELEMENTS,
                "{file}, line {line}: a table has at most {MAX_ELEMENTS:e} rows"
            );
        }
        Ok(())
    }

    fn column(&self, column: &Cells) -> Result<Column> {
        let starts = std::iter::once(&0).chain(&column.ends);
        let cells: Vec<&str> = starts.zip(&column.ends).map(|(&start, &end)| &column.text[start..end]).collect();
        let place = |row: usize| {
            format!("{}, line {}: column `{}` has {:?}", self.file, self.lines[row], column.name, cells[row])
        };
        let refuse = |row: Option<usize>, why: &str| {
            row.map_or(Ok(()), |row| Err(Error::Input(format!("{}, {why}", place(row)))))
        };
        let find = |test: &dyn Fn(&str) -> bool| cells.iter().position(|cell| test(cell));

        let numbers: Vec<Option<f64>> =
            cells.iter().map(|cell| parse(cell).or_else(|| parse_with_comma(cell)).filter(|x| !x.is_nan())).collect();
        let as_text = |numbers| Column::Text(Text::new(&cells, numbers));
        if let Some(first) = numbers.iter().position(Option::is_none) {
            let is_missing = |row: usize| {
                MISSING.contains(&cells[row].to_lowercase().as_str()) || SPREADSHEET_ERRORS.contains(&cells[row])
            };
            let only_gaps = (0..cells.len()).all(|row| numbers[row].is_some() || is_missing(row));
            let gap = || find(&|cell| MISSING_LABELS.contains(&cell) || SPREADSHEET_ERRORS.contains(&cell));
            refuse(only_gaps.then_some(first).or_else(gap), "a missing value; fill it in or remove the row")?;
            refuse(find(&|cell| cell.contains('\u{fffd}')), "which is not UTF-8; save the file as UTF-8")?;
            return Ok(as_text(Err(format!("{}, which is not a number", place(first)))));
        }

        let with_comma = find(&|cell| cell.contains(','));
        if with_comma.is_some() {
            refuse(
                find(&|cell| cell.contains('.')),
                "but other cells have a comma; use one decimal mark and no thousands separators",
            )?;
            let decimal =
                self.separator == b';' || find(&|cell| cell.contains(',') && !could_group(cell, ',')).is_some();
            refuse(
                with_comma.filter(|_| !decimal),
                "where the comma could mark decimals or thousands; write it without a comma",
            )?;
        } else if let Some(line) = self.decimal_comma {
            let why = format!(
                "where the point could mark thousands, since line {line} has a decimal comma; use one decimal mark"
            );
            refuse(find(&|cell| could_group(cell, '.')), &why)?;
        }
        let values: std::sync::Arc<[f64]> = numbers.into_iter().flatten().collect();
        if let (true, [others @ .., last]) = (self.ends_in_summary, &values[..]) {
            let (count, sum) = (others.len(), others.iter().sum::<f64>());
            // A column that is the same throughout is its own mean.
            let varies = others.iter().any(|other| other != last);
            let is_summary =
                varies && [sum, sum / count as f64].iter().any(|own| (own - last).abs() <= 1e-3 * own.abs());
            refuse(is_summary.then_some(count), "the total or the mean of the rows above; remove that row")?;
        }
        let truth = cells.iter().all(|cell| cell.eq_ignore_ascii_case("true") || cell.eq_ignore_ascii_case("false"));
        if !truth && has_synonyms(&cells, &values) {
            return Ok(as_text(Ok(values)));
        }
        Ok(Column::Numbers { shape: vec![values.len()], values, truth })
    }
}
