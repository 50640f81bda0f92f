//! Whether chains have converged, and what to change if they have not.

use super::kept::Kept;
use super::strays::{arrives_late, count_apart};
use crate::analysis::moments::{circular, wrap};
use crate::analysis::{Convergence, Diagnoser, superchain_ends};
use crate::summary::{Histogram, Marginal, RhatKind, finite, named, one_of};
use crate::{Model, Summary};
use rayon::prelude::*;

/// Columns are diagnosed this many draws at a time, since each takes several times its size.
const DIAGNOSED_VALUES: usize = 1 << 22;
/// The usual limits (Vehtari and others 2021).
const MAX_RHAT: f64 = 1.01;
const MIN_ESS: f64 = 400.0;
/// Superchains can agree while their chains are stuck in separate modes. Chains this long must
/// also have a split R̂ under this.
const STUCK_RHAT: (usize, f64) = (100, 1.1);
/// Below this R̂, more draws are likely to be all that is wanted.
const NEAR_RHAT: f64 = 1.05;

/// Each column's diagnostics.
pub(super) struct Diagnosis {
    columns: Vec<Convergence>,
    histograms: Vec<Option<Histogram>>,
    length: usize,
    is_nested: bool,
    /// A column in which some chain was still on its way after the warm-up.
    late: Option<usize>,
    /// A column in which some chains keep apart from the rest, and their number.
    apart: Option<(usize, usize)>,
}

/// An ensemble's walkers may drift together, which only the series of their mean shows.
fn allow_for_coupling(alone: Convergence, together: &Diagnoser, column: &[f64], length: usize) -> Convergence {
    let mut means = vec![0.0; length];
    let share = length as f64 / column.len() as f64;
    column
        .chunks(length)
        .for_each(|walker| means.iter_mut().zip(walker).for_each(|(mean, x)| *mean += share * (x - alone.mean)));
    let mcse = alone.mcse.max(together.diagnose(&means).mcse);
    let loss = (alone.mcse / mcse).powi(2).min(1.0);
    Convergence {
        mcse,
        ess_bulk: alone.ess_bulk * loss,
        ess_tail: alone.ess_tail * loss,
        ess_mean: alone.ess_mean * loss,
        ..alone
    }
}

impl Diagnosis {
    pub fn new(model: &Model, superchains: Option<usize>, are_coupled: bool, kept: &Kept) -> Self {
        Self::in_groups(model, superchains.map(|groups| superchain_ends([[kept.chains, groups]])), are_coupled, kept)
    }

    /// With the chain before which each superchain ends.
    pub fn in_groups(model: &Model, ends: Option<Vec<usize>>, are_coupled: bool, kept: &Kept) -> Self {
        let (is_nested, diagnoser) = (ends.is_some(), Diagnoser::new(kept.chains, kept.length, ends));
        let together = are_coupled.then(|| Diagnoser::new(1, kept.length, None));
        let diagnose = |column: &[f64]| {
            let alone = diagnoser.diagnose(column);
            let histogram = Histogram::new(column, [alone.quantiles[0], alone.quantiles[2]]);
            let coupled = |alone, together| allow_for_coupling(alone, together, column, kept.length);
            (together.iter().fold(alone, coupled), histogram)
        };
        let one = |(column, period): (&Vec<f64>, Option<[f64; 2]>)| match period {
            None => diagnose(column),
            Some(period) => {
                let (mean, sd) = circular(column.iter().map(|&value| (value, 1.0)), period);
                let unwrapped: Vec<f64> = column.iter().map(|&value| wrap(value, mean, period[1])).collect();
                let (own, histogram) = diagnose(&unwrapped);
                (Convergence { mean, sd, ..own }, histogram)
            }
        };
        let (mut columns, periods, at_once) =
            (Vec::new(), model.column_periods(), DIAGNOSED_VALUES.div_ceil(kept.chains * kept.length));
        for (draws, periods) in kept.columns.chunks(at_once).zip(periods.chunks(at_once)) {
            columns.par_extend(draws.par_iter().zip(periods.par_iter().copied()).map(one));
        }
        let (columns, histograms): (Vec<Convergence>, _) = columns.into_iter().unzip();
        let late =
            kept.columns[..model.dimension()].par_iter().position_first(|column| arrives_late(column, kept.length));
        // If no chain mixes by itself, the outermost always keeps apart.
        let mixing = (0..model.dimension()).into_par_iter().filter(|&at| columns[at].rhat <= STUCK_RHAT.1);
        let apart = mixing.find_map_first(|at| Some((at, count_apart(&kept.columns[at], kept.length)?)));
        Self { columns, histograms, length: kept.length, is_nested, late, apart }
    }

    pub fn largest_ess(&self) -> f64 {
        self.columns.iter().map(|column| column.ess_bulk).fold(1.0, f64::max)
    }

    /// Writes each column's figures and the failed checks. True if the chains agree, or nearly.
    pub fn write(&self, model: &Model, summary: &mut Summary) -> bool {
        let rhat_kind = Some(if self.is_nested { RhatKind::Nested } else { RhatKind::Rank });
        let marginal = |(column, histogram): (&Convergence, &Option<Histogram>)| {
            let [q05, q50, q95] = column.quantiles.map(finite);
            // Superchains that differ by more than chance show the error better than the autocorrelations do.
            let between =
                column.nested.as_ref().filter(|nested| nested.p_value < 0.01).map_or(0.0, |nested| nested.mcse);
            Marginal {
                mean: finite(column.mean),
                sd: finite(column.sd),
                mcse: finite(column.mcse).map(|mcse| mcse.max(between)),
                ess: finite(column.ess_bulk),
                ess_tail: finite(column.ess_tail),
                rhat: finite(column.nested.as_ref().map_or(column.rhat, |nested| nested.rank)),
                rhat_kind,
                q05,
                q50,
                q95,
                histogram: histogram.clone(),
                label: None,
            }
        };
        summary.rhat_kind = rhat_kind;
        summary.parameters = named(model, self.columns.iter().zip(&self.histograms).map(marginal));
        self.failures(model).into_iter().for_each(|failure| summary.distrust(failure));
        let remembers = |column: &Convergence| {
            column.nested.as_ref().is_some_and(|nested| nested.p_value * (self.columns.len() as f64) < 0.01)
        };
        self.late.is_none()
            && self.apart.is_none()
            && !self.columns.iter().any(|column| {
                remembers(column) || column.rhat > NEAR_RHAT && (!self.is_nested || self.length >= STUCK_RHAT.0)
            })
    }

    fn failures(&self, model: &Model) -> Vec<String> {
        let names = model.column_names();
        let worst = |badness: &dyn Fn(&Convergence) -> Option<f64>| {
            let failing: Vec<(f64, &String)> =
                self.columns.iter().zip(&names).filter_map(|(column, name)| Some((badness(column)?, name))).collect();
            let &(value, name) = failing.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
            Some((value, one_of(name, failing.len())))
        };
        let disagree =
            "the chains disagree; use more `--warmup` and `--draws`, or `nested` if the posterior has separate modes";
        let mut failures = Vec::new();

        let split_limit = match self.is_nested {
            false => MAX_RHAT,
            true if self.length >= STUCK_RHAT.0 => STUCK_RHAT.1,
            true => f64::INFINITY,
        };
        if let Some((rhat, which)) = worst(&|column| (column.rhat > split_limit).then_some(column.rhat)) {
            failures.push(format!("split R-hat is {rhat:.3} for {which}, above {split_limit}: {disagree}"));
        }
        // Nested R̂ is noisy, so it fails only where the F test, allowing for the number of columns, agrees.
        let remembers_start = |column: &Convergence| {
            let nested = column.nested.as_ref()?;
            (nested.p_value * (2 * names.len()) as f64 <= if nested.rank > MAX_RHAT { 0.01 } else { 1e-4 })
                .then_some(nested.rank)
        };
        if let Some((rhat, which)) = worst(&remembers_start) {
            failures.push(format!(
                "nested R-hat is {rhat:.3} for {which}, and chains still remember where they started: {disagree}"
            ));
        }
        if let Some((ess, which)) =
            worst(&|column| Some(-column.ess_bulk.min(column.ess_tail)).filter(|ess| -ess < MIN_ESS))
        {
            failures.push(format!(
                "the effective sample size is {:.0} for {which}, below {MIN_ESS}; use more `--draws` or `--chains`",
                -ess
            ));
        }
        if let Some(late) = self.late {
            failures
                .push(format!("a chain was still far out in `{}` after the warm-up; use more `--warmup`", names[late]));
        }
        if let Some((column, chains)) = self.apart.filter(|_| failures.is_empty()) {
            failures.push(format!(
                "{chains} of the chains kept to values of `{}` that the rest never reached: {disagree}",
                names[column]
            ));
        }
        if let Some(stuck) = self
            .columns
            .iter()
            .zip(model.pinned_elements())
            .position(|(column, is_pinned)| column.sd == 0.0 && !is_pinned)
        {
            failures.push(format!("`{}` has the same value in every draw", names[stuck]));
        }
        let is_far = self.columns[..model.dimension()].iter().any(|column| column.sd > 1e15);
        if (is_far || !failures.is_empty()) && model.has_flat_prior() {
            failures.push("the posterior may be improper; give each `flat()` parameter a proper prior".into());
        }
        failures
    }
}
