//! The text files that anesthetic and GetDist read.

use crate::{ChainRun, NestedRun, Variable};
use rayon::prelude::*;
use std::collections::HashSet;
use std::io::{self, Write};

/// GetDist's file holds at most about this many numbers of a run of chains.
const GETDIST_VALUES: usize = 1 << 21;
/// GetDist itself ignores points this much lighter than the heaviest.
const GETDIST_LIGHTEST: f64 = 1e-30;

/// The columns that anesthetic adds, with their labels. They would replace a parameter of the same name.
const ANESTHETIC_COLUMNS: [(&str, &str); 3] =
    [("logL", r"\ln\mathcal{L}"), ("logL_birth", r"\ln\mathcal{L}_\mathrm{birth}"), ("nlive", r"n_\mathrm{live}")];

/// One column's name and TeX label, as these files can hold them.
struct Heading<'a> {
    name: String,
    label: String,
    variable: &'a Variable,
}

/// In `.paramnames` a blank ends the name, `*` marks a derived value, and `#`, `!` and `?` have meanings too.
fn headings(variables: &[Variable]) -> Vec<Heading<'_>> {
    let mut names: HashSet<String> = ANESTHETIC_COLUMNS.iter().map(|column| column.0.into()).collect();
    let mut headings = Vec::new();
    for variable in variables {
        for (name, subscript) in variable.element_names().into_iter().zip(variable.subscripts()) {
            let mut name = name.replace(|c: char| c.is_whitespace() || "*#!?".contains(c), "_");
            while !names.insert(name.clone()) {
                name.push('_');
            }
            let given =
                variable.label.as_deref().map(|label| label.trim_matches(['$', ' '])).filter(|label| !label.is_empty());
            let stem = given.map_or_else(|| as_tex(&variable.name), str::to_owned);
            let label = subscript.map_or(stem.clone(), |inside| format!("{{{stem}}}_{{{}}}", as_tex(&inside)));
            headings.push(Heading { name, label, variable });
        }
    }
    headings
}

/// Text that TeX shows as it is.
fn as_tex(text: &str) -> String {
    if text.chars().count() == 1 && text.chars().all(char::is_alphanumeric)
        || text.chars().all(|c| c.is_ascii_digit() || c == ',')
    {
        return text.to_owned();
    }
    let escape = |c: char| match c {
        '_' | '%' | '{' | '}' | '$' => format!("\\{c}"),
        _ if c.is_whitespace() || "\\^~#!&".contains(c) => "\\,".into(),
        _ => c.into(),
    };
    format!("\\mathrm{{{}}}", text.chars().map(escape).collect::<String>())
}

pub(super) fn paramnames(out: &mut impl Write, variables: &[Variable]) -> io::Result<()> {
    headings(variables).iter().try_for_each(|Heading { name, label, variable }| {
        writeln!(out, "{name}{} {label}", if variable.derived { "*" } else { "" })
    })
}

pub(super) fn ranges(out: &mut impl Write, variables: &[Variable]) -> io::Result<()> {
    for Heading { name, variable, .. } in headings(variables) {
        let [low, high] = variable.bounds.map(|end| if end.is_finite() { format!("{end:?}") } else { "N".into() });
        writeln!(out, "{name} {low} {high}{}", if variable.periodic { " periodic" } else { "" })?;
    }
    Ok(())
}

/// A line of numbers, each of which reads back as the same f64.
struct Line {
    text: Vec<u8>,
    separator: u8,
}

impl Line {
    fn number(&mut self, value: f64) -> &mut Self {
        self.text.extend_from_slice(zmij::Buffer::new().format(value).as_bytes());
        self.text.push(self.separator);
        self
    }

    fn integer(&mut self, value: usize) -> &mut Self {
        _ = write!(self.text, "{value}{}", char::from(self.separator));
        self
    }

    fn columns(&mut self, columns: &[Vec<f64>], row: usize) -> &mut Self {
        columns.iter().fold(self, |line, column| line.number(column[row]))
    }
}

/// Formats rows on all cores, and writes them in order. A row that adds nothing is left out.
fn write_rows(
    out: &mut impl Write,
    rows: usize,
    separator: u8,
    fill: impl Fn(&mut Line, usize) + Sync,
) -> io::Result<()> {
    const BLOCK: usize = 1024;
    let format = |first: usize| {
        let mut line = Line { text: Vec::new(), separator };
        for row in first..rows.min(first + BLOCK) {
            fill(&mut line, row);
            if let Some(last) = line.text.last_mut() {
                *last = b'\n';
            }
        }
        line.text
    };
    for firsts in (0..rows).step_by(BLOCK).collect::<Vec<_>>().chunks(4 * rayon::current_num_threads()) {
        firsts
            .par_iter()
            .map(|&first| format(first))
            .collect::<Vec<_>>()
            .iter()
            .try_for_each(|text| out.write_all(text))?;
    }
    Ok(())
}

pub(super) fn dead_birth(out: &mut impl Write, run: &NestedRun) -> io::Result<()> {
    write_rows(out, run.births().len(), b' ', |line, row| {
        line.columns(run.columns(), row).number(run.log_likelihoods()[row]).number(run.births()[row].max(-1e30));
    })
}

pub(super) fn getdist_nested(out: &mut impl Write, run: &NestedRun) -> io::Result<()> {
    let heaviest = run.weights().iter().copied().fold(0.0, f64::max);
    write_rows(out, run.births().len(), b' ', |line, row| {
        if run.weights()[row] > GETDIST_LIGHTEST * heaviest {
            line.number(run.weights()[row]).number(-run.log_likelihoods()[row]).columns(run.columns(), row);
        }
    })
}

pub(super) fn getdist_chains(out: &mut impl Write, run: &ChainRun) -> io::Result<()> {
    let thin = (run.log_densities().len() * (run.columns().len() + 2)).div_ceil(GETDIST_VALUES);
    write_rows(out, run.log_densities().len() / thin, b' ', |line, row| {
        line.integer(1).number(-run.log_densities()[row * thin]).columns(run.columns(), row * thin);
    })
}

pub(super) fn anesthetic_csv(out: &mut impl Write, run: &NestedRun, variables: &[Variable]) -> io::Result<()> {
    let own = ANESTHETIC_COLUMNS.map(|(name, label)| (name.into(), label.into()));
    let columns: Vec<(String, String)> =
        headings(variables).into_iter().map(|heading| (heading.name, heading.label)).chain(own).collect();
    let mut header = csv::Writer::from_writer(&mut *out);
    header.write_record(["", ""].into_iter().chain(columns.iter().map(|column| column.0.as_str())))?;
    header.write_record(
        ["labels".into(), String::new()].into_iter().chain(columns.iter().map(|column| format!("${}$", column.1))),
    )?;
    header.write_record(["", "weights"].into_iter().chain(columns.iter().map(|_| "")))?;
    header.flush()?;
    drop(header);
    write_rows(out, run.births().len(), b',', |line, row| {
        line.integer(row).number(run.weights()[row]).columns(run.columns(), row);
        line.number(run.log_likelihoods()[row]).number(run.births()[row]).integer(run.live_counts()[row] as usize);
    })
}
