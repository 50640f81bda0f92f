//! A finished run of chains: its draws, and their diagnosis.

use super::Plan;
use crate::analysis::moments::{circular, wrap};
use crate::analysis::{Convergence, Diagnoser};
use crate::sampler::record::report_undefined;
use crate::summary::{Marginal, RhatKind, SliceCounts, finite};
use crate::{Model, Summary, Variable};
use rayon::prelude::*;

/// Memory holds at most this many numbers of the draws (128 MB), or [`FEWEST_KEPT`] draws of each chain.
const KEPT_VALUES: usize = 1 << 24;
const FEWEST_KEPT: usize = 4;
/// Columns are diagnosed this many draws at a time, since each takes several times its size.
const DIAGNOSED_VALUES: usize = 1 << 22;
/// The usual limits (Vehtari and others 2021).
const MAX_RHAT: f64 = 1.01;
const MIN_ESS: f64 = 400.0;
/// Superchains can agree while their chains are stuck in separate modes. Chains this long must
/// also have a split R̂ under this.
const STUCK_RHAT: (usize, f64) = (100, 1.1);

/// The draws that are held in memory, by column, then chain, then draw.
#[derive(Clone, Debug, Default)]
pub(super) struct Kept {
    columns: Vec<Vec<f64>>,
    chains: usize,
    length: usize,
    pub thin: usize,
}

impl Kept {
    pub fn new(chains: usize, draws: usize, width: usize) -> Self {
        let thin = draws.div_ceil((KEPT_VALUES / (chains * width)).max(FEWEST_KEPT));
        let length = draws / thin;
        Self { columns: (0..width).map(|_| vec![0.0; chains * length]).collect(), chains, length, thin }
    }

    /// Takes rows by chain and then by draw.
    pub fn add(&mut self, rows: &[f64], first_draw: usize) {
        let (width, length, thin) = (self.columns.len(), self.length, self.thin);
        let chain_len = rows.len() / self.chains;
        self.columns.par_iter_mut().enumerate().for_each(|(k, column)| {
            for (kept, rows) in column.chunks_mut(length).zip(rows.chunks(chain_len)) {
                let chosen = rows.chunks(width).skip(thin - 1 - first_draw % thin).step_by(thin);
                kept[(first_draw / thin).min(length)..].iter_mut().zip(chosen).for_each(|(value, row)| *value = row[k]);
            }
        });
    }
}

/// Each column's diagnostics.
pub(super) struct Diagnosis {
    columns: Vec<Convergence>,
    length: usize,
}

pub(super) fn diagnose(model: &Model, plan: &Plan, kept: &Kept) -> Diagnosis {
    let diagnoser = Diagnoser::new(kept.chains, kept.length, plan.superchains);
    let one = |(column, period): (&Vec<f64>, Option<[f64; 2]>)| match period {
        None => diagnoser.diagnose(column),
        Some(period) => {
            let (mean, sd) = circular(column.iter().map(|&value| (value, 1.0)), period);
            let unwrapped: Vec<f64> = column.iter().map(|&value| wrap(value, mean, period[1])).collect();
            Convergence { mean, sd, ..diagnoser.diagnose(&unwrapped) }
        }
    };
    let (mut columns, periods, together) =
        (Vec::new(), model.column_periods(), DIAGNOSED_VALUES.div_ceil(kept.chains * kept.length));
    for (draws, periods) in kept.columns.chunks(together).zip(periods.chunks(together)) {
        columns.par_extend(draws.par_iter().zip(periods.par_iter().copied()).map(one));
    }
    Diagnosis { columns, length: kept.length }
}

impl Diagnosis {
    pub fn largest_ess(&self) -> f64 {
        self.columns.iter().map(|column| column.ess_bulk).fold(1.0, f64::max)
    }

    /// What says that the chains have not converged, and what to change.
    pub fn failures(&self, model: &Model, plan: &Plan, slices: SliceCounts) -> Vec<String> {
        let names = model.column_names();
        let worst = |badness: &dyn Fn(&Convergence) -> Option<f64>| {
            let failing: Vec<(f64, &String)> =
                self.columns.iter().zip(&names).filter_map(|(column, name)| Some((badness(column)?, name))).collect();
            let &(value, name) = failing.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
            let others = if failing.len() > 1 { format!(" (and {} more)", failing.len() - 1) } else { String::new() };
            Some((value, format!("`{name}`{others}")))
        };
        let disagree =
            "the chains disagree; use more `--warmup` and `--draws`, or `nested` if the posterior has separate modes";
        let mut failures = Vec::new();

        let split_limit = match plan.superchains {
            None => MAX_RHAT,
            Some(_) if self.length >= STUCK_RHAT.0 => STUCK_RHAT.1,
            Some(_) => f64::INFINITY,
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
        if let Some(stuck) = self.columns[..model.dimension()].iter().position(|column| column.sd == 0.0) {
            failures.push(format!("`{}` has the same value in every draw", names[stuck]));
        }
        let is_far = self.columns[..model.dimension()].iter().any(|column| column.sd > 1e25)
            && model.need_proper_prior("").is_err();
        if is_far || !failures.is_empty() && 4 * slices.expansion_caps > slices.slice_steps {
            failures.push("slices reach without end: the posterior may be improper (give each `flat()` parameter a proper prior), or `--width` far too small".into());
        }
        failures
    }
}

/// A finished run of chains.
#[derive(Clone, Debug)]
pub struct ChainRun {
    pub(crate) summary: Summary,
    pub(crate) variables: Vec<Variable>,
    kept: Kept,
}

impl ChainRun {
    pub(super) fn new(model: &Model, mut summary: Summary, diagnosis: Diagnosis, kept: Kept) -> Self {
        let is_nested = summary.mcmc.as_ref().is_some_and(|details| details.superchains.is_some());
        let rhat_kind = Some(if is_nested { RhatKind::Nested } else { RhatKind::Rank });
        let marginal = |column: Convergence| {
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
                rhat: finite(column.nested.map_or(column.rhat, |nested| nested.rank)),
                rhat_kind,
                q05,
                q50,
                q95,
            }
        };
        summary.rhat_kind = rhat_kind;
        summary.parameters =
            model.column_names().into_iter().zip(diagnosis.columns.into_iter().map(marginal)).collect();
        report_undefined(&mut summary);
        if kept.thin > 1 {
            summary.notes.push(format!(
                "to bound memory, the summary is of one draw in {}; a run folder's draws.npy has them all",
                kept.thin
            ));
        }
        Self { summary, variables: model.variables().cloned().collect(), kept }
    }

    /// The results and the verdict.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The number of chains.
    pub fn chains(&self) -> usize {
        self.kept.chains
    }

    /// The draws of each chain that are held here. Past 128 MB they are thinned, as the summary says.
    pub fn draws(&self) -> usize {
        self.kept.length
    }

    /// One column's draws, chain after chain, by a name such as `m` or `b[0]`.
    pub fn column(&self, name: &str) -> Option<&[f64]> {
        Some(&self.kept.columns[self.summary.parameters.get_index_of(name)?])
    }

    /// Every column, in the order of [`Model::column_names`].
    pub fn columns(&self) -> &[Vec<f64>] {
        &self.kept.columns[..self.kept.columns.len() - 1]
    }

    /// The log prior plus the log likelihood of each draw, chain after chain.
    pub fn log_densities(&self) -> &[f64] {
        &self.kept.columns[self.kept.columns.len() - 1]
    }
}
