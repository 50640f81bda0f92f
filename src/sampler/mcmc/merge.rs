//! Runs of chains merge by setting their chains side by side, and diagnosing them all together.

use super::diagnosis::Diagnosis;
use super::{ChainRun, Kept};
use crate::analysis::moments::mean;
use crate::analysis::{Estimate, superchain_ends};
use crate::error::ensure;
use crate::sampler::merge::Named;
use crate::summary::{McmcDetails, MergedPart};
use crate::{Error, Model, Result, Summary};
use rayon::prelude::*;

/// A chain is cut into pieces only if they are this long. Shorter ones would hide their likeness from the diagnostics.
const SHORTEST_PIECE: usize = 100;

/// How one run's chains are brought to the common length: cut into pieces, or thinned. The earliest draws are left over.
struct Fitting<'a> {
    name: &'a str,
    run: &'a ChainRun,
    details: &'a McmcDetails,
    pieces: usize,
    stride: usize,
}

impl Fitting<'_> {
    fn column(&self, k: usize, length: usize) -> impl Iterator<Item = f64> {
        let skipped = self.run.draws() - (self.pieces * length - 1) * self.stride - 1;
        let chains = self.run.kept.columns[k].chunks(self.run.draws());
        chains.flat_map(move |chain| chain[skipped..].iter().step_by(self.stride).copied())
    }

    fn report(&self, length: usize, summary: &mut Summary) {
        let (&Self { name, pieces, .. }, own) = (self, self.run.draws());
        if pieces > 1 {
            summary
                .notes
                .push(format!("each chain of {name} is cut into {pieces} of {length} draws, to match the shortest"));
        }
        if pieces * length < own {
            summary.warnings.push(format!(
                "chains must be of one length, so {} of the {own} draws in each chain of {name} are left out; runs with the same `--draws` lose none",
                own - pieces * length
            ));
        }
    }
}

pub(crate) fn merge(runs: &[Named<ChainRun>], model: &Model, mut summary: Summary) -> Result<ChainRun> {
    let length = runs.iter().map(|(_, run)| run.draws()).min().unwrap_or(1);
    let fittings = fit(runs, length)?;
    fittings.iter().for_each(|fitting| fitting.report(length, &mut summary));
    let mut stats = fittings[0].details.stats.clone();
    let width = runs[0].1.kept.width() - stats.len();
    if fittings.iter().any(|own| own.details.stats != stats) {
        summary.notes.push("the runs' samplers record different statistics of each draw, so those are left out".into());
        (stats, summary.gradient, summary.acceptance) = (vec![], None, None);
    }
    let column = |k: usize| fittings.iter().flat_map(|fitting| fitting.column(k, length)).collect();
    let kept = Kept {
        columns: (0..width + stats.len()).into_par_iter().map(column).collect(),
        chains: fittings.iter().map(|own| own.pieces * own.run.chains()).sum(),
        length,
        thin: fittings.iter().map(|own| own.run.kept.thin).min().unwrap_or(1),
    };
    let cut = |own: &Fitting| {
        let pieces = own.pieces;
        own.run
            .summary
            .parts()
            .into_iter()
            .map(move |part| MergedPart { chains: part.chains.map(|n| n * pieces), ..part })
    };
    let parts: Vec<MergedPart> = fittings.iter().flat_map(cut).collect();
    let groups: Option<Vec<[usize; 2]>> = parts.iter().map(|part| Some([part.chains?, part.superchains?])).collect();
    let ends = groups.map(superchain_ends);
    summary.merged.iter_mut().for_each(|merged| merged.runs.clone_from(&parts));
    summary.mcmc = Some(McmcDetails {
        chains: kept.chains,
        superchains: ends.as_ref().map(Vec::len),
        warmup: fittings.iter().map(|own| own.details.warmup).min().unwrap_or(0),
        draws: length * kept.thin,
        thin: kept.thin,
        stats,
    });
    Diagnosis::in_groups(model, ends, summary.moves.is_some(), &kept).write(model, &mut summary);
    let mut run = ChainRun::new(model, summary, kept);
    pool_figures(&fittings, &mut run);
    Ok(run)
}

fn fit<'a>(runs: &[Named<'a, ChainRun>], length: usize) -> Result<Vec<Fitting<'a>>> {
    let mut fittings: Vec<Fitting> = Vec::new();
    for &(name, run) in runs {
        let details = run.summary.mcmc.as_ref().ok_or_else(|| {
            Error::Input(format!(
                "{name} is by pathfinder, whose approximations do not merge; give one run more paths with `--chains`"
            ))
        })?;
        if let Some(first) = fittings.first() {
            let names = if details.superchains.is_some() { [name, first.name] } else { [first.name, name] };
            ensure!(
                details.superchains.is_some() == first.details.superchains.is_some(),
                "{} has many short chains in superchains and {} has not, so no one R-hat can judge both; give them the same `--chains` and `--draws`",
                names[0],
                names[1]
            );
        }
        let (times, can_cut) = (run.draws() / length, details.superchains.is_none() && length >= SHORTEST_PIECE);
        let (pieces, stride) = if can_cut { (times, 1) } else { (1, times) };
        fittings.push(Fitting { name, run, details, pieces, stride });
    }
    Ok(fittings)
}

/// Pools the evidences and the counts. The tuning stays the first run's.
fn pool_figures(fittings: &[Fitting], merged: &mut ChainRun) {
    let acceptance = merged.stats().find(|(name, _)| *name == "acceptance_rate").map(|(_, rates)| mean(rates));
    let (summary, others) = (&mut merged.summary, || fittings[1..].iter().map(|own| &own.run.summary));
    let evidence =
        |own: &Fitting| Some((own.run.summary.log_evidence?, (own.details.chains * own.details.draws) as f64));
    let evidences: Vec<(Estimate, f64)> = fittings.iter().filter_map(evidence).collect();
    summary.log_evidence = (!evidences.is_empty()).then(|| Estimate::pool_logs(evidences.iter().copied()));
    summary.acceptance = summary.acceptance.and(acceptance);
    if let Some(total) = &mut summary.gradient {
        total.acceptance = acceptance.unwrap_or(total.acceptance);
        for own in others().filter_map(|own| own.gradient.as_ref()) {
            total.sampling_gradients += own.sampling_gradients;
            total.divergences += own.divergences;
            total.saturated_trees += own.saturated_trees;
        }
    }
    if let Some(total) = &mut summary.tempering {
        total.round_trips += others().filter_map(|own| Some(own.tempering.as_ref()?.round_trips)).sum::<u64>();
    }
}
