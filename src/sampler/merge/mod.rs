//! Independent runs of one model become one. Each sampler's folder pools its own draws.

mod agreement;

use super::{Run, mcmc, nested};
use crate::analysis::Estimate;
use crate::error::ensure;
use crate::summary::{MergeDetails, MergedPart, RefinedEvidence};
use crate::{Error, Result, Summary};
use indexmap::{IndexMap, IndexSet};
use std::borrow::Borrow;

/// A run, and what messages call it.
pub(super) type Named<'a, R> = (&'a str, &'a R);

impl Run {
    /// Makes one run, with smaller errors, of independent runs of one model.
    ///
    /// It is trusted only if they all are, and agree. Different models or data, and equal seeds, are refused.
    pub fn merge(runs: &[impl Borrow<Self>]) -> Result<Self> {
        let names: Vec<String> = (1..=runs.len()).map(|number| format!("run {number}")).collect();
        Self::merge_named(&names.iter().map(String::as_str).zip(runs.iter().map(Borrow::borrow)).collect::<Vec<_>>())
    }

    /// The same, with a name for each run in errors and warnings.
    pub fn merge_named(runs: &[(&str, &Self)]) -> Result<Self> {
        check(runs)?;
        let summaries: Vec<Named<Summary>> = runs.iter().map(|&(name, run)| (name, run.summary())).collect();
        let models = runs.iter().rev().map(|(_, run)| run.model());
        let model = models.max_by_key(|model| model.refinement()).expect("there are two or more");
        let mut summary = totals(&summaries);
        summary.solver_doublings = model.refinement();
        if summaries.iter().any(|(_, own)| own.solver_doublings != model.refinement()) {
            let warning = "the runs' solvers took different numbers of steps, so their likelihoods differ a little";
            summary.warnings.push(warning.into());
        }
        if model.has_function() {
            summary
                .notes
                .push("the runs' likelihood functions cannot be compared, and are taken to be the same".into());
        }

        let (mut descents, mut chains) = (Vec::new(), Vec::new());
        for &(name, run) in runs {
            match run {
                Self::Nested(run) => descents.push(run),
                Self::Chains(run) => chains.push((name, run)),
            }
        }
        let mut merged = match chains.is_empty() {
            true => Self::Nested(nested::merge(&descents, model, summary)?),
            false => Self::Chains(mcmc::merge(&chains, model, summary)?),
        };
        agreement::judge(&summaries, model, merged.summary_mut());
        Ok(merged)
    }
}

/// These merge whatever moved them, as they must if `auto` chose differently for different seeds.
fn is_of_plain_chains(summary: &Summary) -> bool {
    summary.mcmc.is_some() && summary.moves.is_none() && summary.tempering.is_none()
}

fn check(runs: &[Named<Run>]) -> Result<()> {
    ensure!(runs.len() >= 2, "merging takes two or more runs, not {}", runs.len());
    let ((first_name, first), mut seeds) = (runs[0], IndexMap::new());
    for &(name, run) in runs {
        if let Some(difference) = first.model().difference(run.model()) {
            return Err(Error::Input(format!(
                "{first_name} and {name} are of different models or data: {difference}; `compare` is for different models"
            )));
        }
        let [expected, sampler] = [first, run].map(|run| &run.summary().sampler);
        ensure!(
            sampler == expected || [first, run].iter().all(|run| is_of_plain_chains(run.summary())),
            "{first_name} is by the {expected} sampler and {name} by {sampler}; those do not merge"
        );
        for MergedPart { seed, .. } in run.summary().parts() {
            if let Some(earlier) = seeds.insert(seed, name) {
                return Err(Error::Input(format!(
                    "{earlier} and {name} both hold draws from seed {seed}, so they are not independent; give each run its own `--seed`, or none"
                )));
            }
        }
    }
    Ok(())
}

/// The first run's summary, with the counts, the verdicts and the refined evidences of them all.
fn totals(runs: &[Named<Summary>]) -> Summary {
    let mut total = runs[0].1.clone();
    for (_, own) in &runs[1..] {
        total.evaluations += own.evaluations;
        total.gradients += own.gradients;
        total.slices += own.slices;
        total.seconds += own.seconds;
    }
    if runs.iter().any(|(_, own)| own.precision == "f32") {
        total.precision = "f32".into();
    }
    let samplers: IndexSet<&str> = runs.iter().flat_map(|(_, own)| own.sampler.split(" and ")).collect();
    total.sampler = Vec::from_iter(samplers).join(" and ");
    total.version = env!("CARGO_PKG_VERSION").into();
    (total.warnings, total.notes) = (carried(runs, |own| &own.warnings), carried(runs, |own| &own.notes));
    for (name, _) in runs.iter().filter(|(_, own)| !own.trusted) {
        total.distrust(format!("{name} is not trusted, and merging does not cure that; leave it out, or run it again"));
    }
    let refined: Vec<RefinedEvidence> = runs.iter().filter_map(|(_, own)| own.refined_log_evidence).collect();
    total.refined_log_evidence = refined.iter().copied().reduce(|a, b| {
        let Estimate { mean, sd } =
            Estimate::pool_logs([a, b].map(|own| (own.estimate(), own.draws as f64)).into_iter());
        let (pareto_k, components) = (a.pareto_k.max(b.pareto_k), a.components.max(b.components));
        RefinedEvidence { mean, sd, pareto_k, draws: a.draws + b.draws, ess: a.ess + b.ess, components }
    });
    if (1..runs.len()).contains(&refined.len()) {
        total.notes.push(format!("the refined evidence is from {} of the {} runs", refined.len(), runs.len()));
    }
    let agree = runs.iter().all(|(_, own)| own.merged.as_ref().is_none_or(|merged| merged.agree));
    total.merged =
        Some(MergeDetails { agree, p_value: 1.0, runs: runs.iter().flat_map(|(_, own)| own.parts()).collect() });
    total
}

/// Each message once, after the names of the runs that have it unless they all do.
fn carried(runs: &[Named<Summary>], messages: impl Fn(&Summary) -> &Vec<String>) -> Vec<String> {
    let mut owners: IndexMap<&String, Vec<&str>> = IndexMap::new();
    for &(name, summary) in runs {
        messages(summary).iter().for_each(|message| owners.entry(message).or_default().push(name));
    }
    let attribute = |(message, names): (&String, Vec<&str>)| match names.len() == runs.len() {
        true => message.clone(),
        false => format!("{}: {message}", names.join(", ")),
    };
    owners.into_iter().map(attribute).collect()
}
