//! The text files that anesthetic and GetDist read.

use crate::render::csv_heading;
use crate::{ChainRun, Model, NestedRun, Variable};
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

/// What the files for anesthetic and GetDist call one column.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Heading {
    /// Its name, changed only where those files cannot hold it.
    pub name: String,
    /// Its TeX label, without dollar signs.
    pub label: String,
}

impl Heading {
    /// One for each of [`Model::column_names`].
    pub fn of_columns(model: &Model) -> Vec<Self> {
        let mut names: HashSet<String> = ANESTHETIC_COLUMNS.iter().map(|column| column.0.into()).collect();
        let heading = |(name, label): (String, String)| {
            // In `.paramnames` a blank ends the name, `*` marks a derived value, and `#`, `!` and `?` have meanings too.
            let mut name = name.replace(|c: char| c.is_whitespace() || "*#!?".contains(c), "_");
            while !names.insert(name.clone()) {
                name.push('_');
            }
            Self { name, label }
        };
        model.variables().flat_map(|own| own.element_names().into_iter().zip(own.element_tex())).map(heading).collect()
    }
}

fn described(model: &Model) -> impl Iterator<Item = (Heading, &Variable)> {
    Heading::of_columns(model).into_iter().zip(model.variables().flat_map(|own| std::iter::repeat_n(own, own.size())))
}

pub(super) fn paramnames(out: &mut impl Write, model: &Model) -> io::Result<()> {
    described(model).try_for_each(|(Heading { name, label }, variable)| {
        writeln!(out, "{name}{} {label}", if variable.derived { "*" } else { "" })
    })
}

pub(super) fn ranges(out: &mut impl Write, model: &Model) -> io::Result<()> {
    for (Heading { name, .. }, variable) in described(model) {
        let [low, high] = variable.bounds.map(|end| if end.is_finite() { format!("{end:?}") } else { "N".into() });
        writeln!(out, "{name} {low} {high}{}", if variable.periodic { " periodic" } else { "" })?;
    }
    Ok(())
}

/// A line of numbers, each of which reads back as the same f64.
pub(super) struct Line {
    text: Vec<u8>,
    separator: u8,
}

impl Line {
    pub fn number(&mut self, value: f64) -> &mut Self {
        self.text.extend_from_slice(zmij::Buffer::new().format(value).as_bytes());
        self.text.push(self.separator);
        self
    }

    pub fn integer(&mut self, value: usize) -> &mut Self {
        _ = write!(self.text, "{value}{}", char::from(self.separator));
        self
    }

    pub fn columns(&mut self, columns: &[Vec<f64>], row: usize) -> &mut Self {
        columns.iter().fold(self, |line, column| line.number(column[row]))
    }
}

/// Formats rows on all cores, and writes them in order. A row that adds nothing is left out.
pub(super) fn write_rows(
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

pub(super) fn anesthetic_csv(out: &mut impl Write, run: &NestedRun) -> io::Result<()> {
    let own = ANESTHETIC_COLUMNS.map(|(name, label)| Heading { name: name.into(), label: label.into() });
    let columns = [Heading::of_columns(&run.model), own.into()].concat();
    let heading = |first: [&str; 2], cell: fn(&Heading) -> String| {
        csv_heading(first.map(String::from).into_iter().chain(columns.iter().map(cell)))
    };
    out.write_all(heading(["", ""], |column| column.name.clone()).as_bytes())?;
    out.write_all(heading(["labels", ""], |column| format!("${}$", column.label)).as_bytes())?;
    out.write_all(heading(["", "weights"], |_| String::new()).as_bytes())?;
    write_rows(out, run.births().len(), b',', |line, row| {
        line.integer(row).number(run.weights()[row]).columns(run.columns(), row);
        line.number(run.log_likelihoods()[row]).number(run.births()[row]).integer(run.live_counts()[row] as usize);
    })
}
