//! A run in memory, to any writer.

use super::text::{self, Line};
use super::{Extras, netcdf};
use crate::error::ensure;
use crate::render::csv_heading;
use crate::{Error, Result, Run};
use std::io::{self, Write};

/// A CSV holds at most this many resampled draws.
const MOST_DRAWS: usize = 100_000_000;

/// The rows of a CSV of draws.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CsvRows {
    /// Equally weighted draws: all those of chains, or as many as a nested run's weights are worth.
    #[default]
    Equal,
    /// This many equally weighted draws. Those of chains are evenly spaced.
    Count(usize),
    /// Every point of a nested run, with its weight.
    Weighted,
}

fn failure(name: &str) -> impl Fn(io::Error) -> Error {
    move |source| Error::Write { path: name.into(), source }
}

impl Run {
    /// Writes what a run folder's `run.nc` holds, for ArviZ.
    pub fn write_netcdf(&self, mut out: impl Write, extras: Extras) -> Result<()> {
        extras.check(self.model())?;
        netcdf::write(&mut out, self, extras).and_then(|()| out.flush()).map_err(failure("the netCDF file"))
    }

    /// Writes the draws as CSV with one row of headings, and gives their number.
    ///
    /// Before the model's columns come `chain` and `draw`, or any `weight`. After them come `lp` and the sampler's
    /// statistics, or `logL`. Each of these gains a `_` if the model has taken its name.
    pub fn write_csv(&self, mut out: impl Write, rows: CsvRows) -> Result<usize> {
        let (held, is_nested) = (self.rows_held(), self.weights().is_some());
        let chosen = match rows {
            CsvRows::Equal => self.equal_rows(self.equal_count()),
            CsvRows::Count(count) => {
                let most = if is_nested { MOST_DRAWS } else { held };
                ensure!((1..=most).contains(&count), "`draws` must be from 1 to {most} for this run, not {count}");
                self.equal_rows(count)
            }
            CsvRows::Weighted => {
                ensure!(is_nested, "`weighted` is for nested runs; the draws of chains all weigh the same");
                (0..held).collect()
            }
        };
        let weights = self.weights().filter(|_| rows == CsvRows::Weighted);
        let (leading, trailing): (&[&str], Vec<(&str, &[f64])>) = match self {
            Self::Nested(run) => {
                (if weights.is_some() { &["weight"] } else { &[] }, vec![("logL", run.log_likelihoods())])
            }
            Self::Chains(run) => {
                (&["chain", "draw"], [("lp", run.log_densities())].into_iter().chain(run.stats()).collect())
            }
        };
        let parameters = &self.summary().parameters;
        let unused = |name: &&str| {
            let mut name = name.to_string();
            while parameters.contains_key(&name) {
                name.push('_');
            }
            name
        };
        let names = leading.iter().map(unused).chain(parameters.keys().cloned());
        let heading = csv_heading(names.chain(trailing.iter().map(|(name, _)| unused(name))));
        let fill = |line: &mut Line, index: usize| {
            let row = chosen[index];
            if let Self::Chains(run) = self {
                line.integer(row / run.draws()).integer(row % run.draws());
            }
            let line =
                weights.iter().fold(line, |line, weights| line.number(weights[row])).columns(self.columns(), row);
            trailing.iter().fold(line, |line, (_, values)| line.number(values[row]));
        };
        out.write_all(heading.as_bytes())
            .and_then(|()| text::write_rows(&mut out, chosen.len(), b',', fill))
            .and_then(|()| out.flush())
            .map_err(failure("the draws"))?;
        Ok(chosen.len())
    }
}
