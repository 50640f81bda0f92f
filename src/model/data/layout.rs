//! Finds a text table's header and its separator, and splits its lines.
//!
//! The wanted names find both: the header is the line that names the most of them.

use crate::{Error, Result};
use csv::StringRecord;
use unicode_normalization::UnicodeNormalization;

const SEPARATORS: [u8; 4] = [b'\t', b';', b',', b' '];
/// How far down the header may stand.
const TITLE_LINES: usize = 1000;
pub(super) const SPREADSHEET_ERRORS: [&str; 6] = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"];

pub(super) struct Header {
    /// The lines and the bytes up to the end of the header.
    pub lines: usize,
    pub bytes: usize,
    pub separator: u8,
    pub names: Vec<String>,
    /// Whether the names are in quotes, as all text is in a table from R.
    pub is_quoted: bool,
}

pub(super) fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// A record's fields, less the empty ones that runs of blanks or separators at the end make.
pub(super) fn fields(record: &StringRecord, separator: u8) -> Vec<&str> {
    // A quote that follows a blank is not one to the CSV reader.
    let unquote = |field| str::strip_prefix(field, '"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(field);
    record.iter().map(str::trim).filter(|field| separator != b' ' || !field.is_empty()).map(unquote).collect()
}

pub(super) fn as_read(text: &str, separator: u8) -> std::borrow::Cow<'_, str> {
    if separator == b' ' { text.replace('\t', " ").into() } else { text.into() }
}

fn split_header(line: &str, separator: u8) -> Vec<String> {
    let line = line.trim_start_matches(' ');
    let line = line
        .strip_prefix('#')
        .filter(|rest| !rest.starts_with([',', ';']))
        .map_or(line, |rest| rest.trim_start_matches('#').trim_start());
    let record = reader(&as_read(line, separator), separator).records().next().and_then(|record| record.ok());
    fields(&record.unwrap_or_default(), separator).into_iter().map(str::to_owned).collect()
}

/// The columns with exactly this name, or failing that, with it in any case or look-alike form, as µ and μ are.
pub(super) fn matches(names: &[String], wanted: &str) -> Vec<usize> {
    let find =
        |key: fn(&str) -> String| (0..names.len()).filter(|&i| key(&names[i]) == key(wanted)).collect::<Vec<_>>();
    let exact = find(|name| name.trim().nfc().collect());
    if exact.is_empty() { find(|name| name.trim().nfkc().flat_map(char::to_lowercase).collect()) } else { exact }
}

pub(super) fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#') && !SPREADSHEET_ERRORS.iter().any(|error| line.trim_start().starts_with(error))
}

fn is_row(line: &str) -> bool {
    !line.trim_matches(|c: char| c.is_whitespace() || ",;".contains(c)).is_empty() && !is_comment(line)
}

pub(super) fn find_header(file: &str, text: &str, wanted: &[&str]) -> Result<Option<Header>> {
    let lines: Vec<&str> = text.split_inclusive('\n').take(TITLE_LINES).collect();
    let places = |names: &[String]| wanted.iter().map(|name| matches(names, name).first().copied()).collect::<Vec<_>>();
    let count = |names: &[String]| places(names).iter().flatten().count();
    let (mut best, mut best_score, mut rival, mut bytes) = (None::<Header>, (0, false), None, 0);
    for (index, line) in lines.iter().enumerate() {
        bytes += line.len();
        for own_separator in SEPARATORS {
            let mut names = split_header(line, own_separator);
            if count(&names) == 0 {
                continue;
            }
            // A title may mention the names too, but the line below a header is a row that fits it.
            let below = lines[index + 1..].iter().copied().find(|line| is_row(line)).unwrap_or_default();
            let (is_quoted, first_row) = (line.starts_with('"'), split_header(below, own_separator));
            // R's `write.table` starts each row with a quoted name, which has no header.
            if is_quoted
                && below.starts_with('"')
                && first_row.len() == names.len() + 1
                && !first_row[names.len()].is_empty()
            {
                names.insert(0, String::new());
            }
            let fits = |&separator: &u8| {
                let cells = split_header(below, separator);
                cells.len() == names.len() && count(&cells) < count(&names)
            };
            // A header after `#` is often typed by hand, with a separator of its own.
            let fitting =
                [own_separator].into_iter().chain(SEPARATORS.into_iter().filter(|_| is_comment(line))).find(fits);
            let score = (count(&names), fitting.is_some());
            let tied = best.as_ref().filter(|earlier| {
                score == best_score && !lines[earlier.lines - 1..index].iter().any(|line| is_row(line))
            });
            if score > best_score || tied.is_some() && !is_comment(line) {
                (best_score, rival) = (score, None);
                best = Some(Header {
                    lines: index + 1,
                    bytes,
                    separator: fitting.unwrap_or(own_separator),
                    names,
                    is_quoted,
                });
            } else if let Some(earlier) = tied.filter(|earlier| places(&earlier.names) != places(&names)) {
                rival = Some([earlier.lines, index + 1]);
            }
        }
        if best_score == (wanted.len(), true) && is_row(line) {
            break;
        }
    }
    if let Some([first, second]) = rival {
        return Err(Error::Input(format!(
            "{file}: line {first} and line {second} could each be the header; remove the `#` from the one that is"
        )));
    }
    Ok(best.filter(|_| best_score.1 || best_score.0 == wanted.len()))
}

/// For a message, the cells of the first line that has several, and as many as the row below it.
pub(super) fn likely_header(text: &str) -> Vec<String> {
    let lines: Vec<&str> = text.lines().take(TITLE_LINES).filter(|line| !line.trim().is_empty()).collect();
    let fitting = lines.windows(2).filter(|pair| is_row(pair[1])).find_map(|pair| {
        SEPARATORS.into_iter().find_map(|separator| {
            let names = split_header(pair[0], separator);
            (names.len() > 1 && names.len() == split_header(pair[1], separator).len()).then_some(names)
        })
    });
    fitting.unwrap_or_else(|| lines.first().map_or(vec![], |line| split_header(line, b',')))
}
