//! Numbers and users' text, as the cells of a table.

use comfy_table::{CellAlignment, Table, presets};
use std::borrow::Cow;

/// Keeps a label's control characters from steering the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

/// A cell that a spreadsheet would take for a formula gains a leading `'`.
pub fn csv_text(text: &str) -> Cow<'_, str> {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}").into() } else { text.into() }
}

/// One line of CSV, of cells that are all text.
pub fn csv_heading(cells: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    csv_line(cells.into_iter().map(|cell| csv_text(cell.as_ref()).into_owned()))
}

pub(super) fn csv_line(cells: impl IntoIterator<Item = String>) -> String {
    let mut line = csv::Writer::from_writer(Vec::new());
    line.write_record(cells).expect("memory takes any text");
    String::from_utf8_lossy(&line.into_inner().expect("memory takes any text")).into_owned()
}

/// Rows in columns for a terminal. Those from `numbers_from` on are aligned to the right.
pub fn aligned(rows: impl IntoIterator<Item = Vec<String>>, numbers_from: usize) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if index >= numbers_from { CellAlignment::Right } else { CellAlignment::Left });
    }
    printable(&table.trim_fmt()) + "\n"
}

/// A value, rounded at the place of the second digit of `error`.
pub fn rounded(value: Option<f64>, error: f64) -> String {
    let Some(value) = value else { return "-".into() };
    if !error.is_normal() || !value.is_finite() {
        return format!("{value:?}");
    }
    // An error of 0.0996 shows as 0.10.
    let last = (error.abs() / 0.995).log10().floor() - 1.0;
    let (place, size) = (10f64.powf(last), value.abs().max(error.abs()).log10().floor());
    let value = if size - last < 14.0 && place.is_normal() { (value / place).round() * place + 0.0 } else { value };
    if (-4.0..15.0).contains(&size) && last < 5.0 {
        format!("{value:.0$}", (-last).clamp(0.0, 17.0) as usize)
    } else if value == 0.0 {
        "0".into()
    } else {
        format!("{value:.0$e}", (value.abs().log10() - last + 1e-14).clamp(0.0, 16.0) as usize)
    }
}

/// A count with commas between its thousands.
pub(super) fn grouped(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_stop_at_the_second_digit_of_their_error() {
        let cases = [
            (1.93449, 0.105, "1.93"),
            (0.0996, 0.0996, "0.10"),
            (-0.0004, 0.3, "0.00"),
            (56789.0, 1234.0, "56800"),
            (2.00341e-23, 1.2e-25, "2.003e-23"),
            (3.1e-26, 1.2e-25, "3e-26"),
            (6.02214e23, 5e20, "6.0221e23"),
            (0.25, 0.0, "0.25"),
        ];
        for (value, error, expected) in cases {
            assert_eq!(super::rounded(Some(value), error), expected);
        }
    }
}
