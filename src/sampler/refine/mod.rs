//! A second opinion on the evidence: importance sampling from a fit to a run's draws.

mod weighing;

use super::spread::MAX_DENSE;
use crate::analysis::moments::{mean, variance};
use crate::analysis::{Estimate, MAX_PARETO_K, SmoothedWeights, resample_rows};
use crate::error::ensure;
use crate::model::EXCLUDED;
use crate::summary::RefinedEvidence;
use crate::surrogate::{Open, Proposal, Sample};
use crate::{Device, Error, Model, Result, Summary};
use weighing::{Refinery, Weighed};

/// The mixture is fitted to this many draws for each dimension, within these limits.
const FITTED_DRAWS: [usize; 3] = [256, 1 << 13, 1 << 16];
/// The fresh draws are at most half the run's own evaluations, within these limits.
const DRAWS: [u64; 2] = [1 << 12, 1 << 20];
const BATCH: usize = 1 << 16;
const BATCH_VALUES: usize = 1 << 22;
const FEWEST_EFFECTIVE: f64 = 400.0;
/// The largest share of the run's draws that may lie where fresh ones do not reach.
const MOST_UNSEEN: f64 = 0.03;
/// Two estimates contradict each other if they differ by this many of their errors.
pub(super) const CONTRADICTION: f64 = 3.5;
/// However heavy its weights, an estimate exceeds the truth by this many nats less than once in 400 times.
const UNLIKELY_EXCESS: f64 = 6.0;

/// Refuses, before a run starts, a model that has no evidence.
pub(super) fn check(model: &Model) -> Result<()> {
    model.need_proper_prior("`refine` needs an evidence, so like nested sampling it")
}

/// Adds the refined evidence to a summary, or the reason that it is withheld. `columns` start with the parameters' elements.
pub(super) fn add_to(
    summary: &mut Summary,
    model: &Model,
    columns: &[Vec<f64>],
    weights: Option<&[f64]>,
    device: &Device,
) -> Result<()> {
    match prepare(model, columns, weights, summary).and_then(|refinery| refine(summary, refinery, device)) {
        Err(Error::Input(reason)) => summary.warnings.push(format!("the refined evidence is withheld: {reason}")),
        other => other?,
    }
    Ok(())
}

fn prepare<'a>(
    model: &'a Model,
    columns: &[Vec<f64>],
    weights: Option<&[f64]>,
    summary: &Summary,
) -> Result<Refinery<'a>> {
    let (dimension, seed) = (model.dimension, summary.seed);
    ensure!(dimension <= MAX_DENSE, "it takes at most {MAX_DENSE} dimensions");
    let sample = Sample::new(
        model,
        columns,
        weights,
        (FITTED_DRAWS[0] * dimension).clamp(FITTED_DRAWS[1], FITTED_DRAWS[2]),
        seed,
    )?;
    let open = Open::around(model, &sample)?;
    let (points, shares) = open.of_sample(model, &sample)?;
    let proposal = Proposal::fit(&points, &shares, seed)
        .ok_or_else(|| Error::Input("the draws are too few to fit a covariance to; use a longer run".into()))?;
    let most = (summary.evaluations / 2).clamp(DRAWS[0], DRAWS[1]) as usize;
    let batch = most.min(BATCH).min(BATCH_VALUES / dimension);
    let (points, shares) = open.of_sample(model, &Sample::new(model, columns, weights, batch / 2, !seed)?)?;
    let draws = resample_rows(&points, &shares, batch / 2, seed);
    Ok(Refinery { model, open, proposal, draws, seed, batch, most_batches: most / batch, evaluations: 0 })
}

fn refine(summary: &mut Summary, mut refinery: Refinery, device: &Device) -> Result<()> {
    let [own, fresh] = match refinery.weigh(device)? {
        Some(weighed) => weighed,
        None => {
            summary
                .notes
                .push("the evidence was refined in f64 on the CPU, since its error is too small for f32".into());
            refinery.weigh(&Device::cpu())?.unwrap_or_default()
        }
    };
    summary.evaluations += refinery.evaluations;
    let (Refinery { model, seed, .. }, (Estimate { mut mean, mut sd }, ess)) = (&refinery, fresh.estimate());
    ensure!(mean.is_finite(), "the posterior is 0 at every fresh draw");
    let unseen = own.unseen(mean, fresh.log_ratios.len());
    sd = sd.hypot(unseen);
    mean += refinery.open.free.prior_offset + model.likelihood.offset;
    if let Some((share, tried)) = model.required_share(*seed) {
        (mean, sd) = (mean - share.ln(), sd.hypot(((1.0 - share) / (share * tried as f64)).sqrt()));
    }
    let SmoothedWeights { weights, pareto_k, .. } = SmoothedWeights::new(&fresh.log_ratios);
    let is_sound = pareto_k <= MAX_PARETO_K && ess >= FEWEST_EFFECTIVE && unseen <= MOST_UNSEEN;
    let contradicted = summary.log_evidence.filter(|own| match is_sound {
        true => (mean - own.mean).abs() > CONTRADICTION * own.sd.hypot(sd),
        false => mean - own.mean > CONTRADICTION * own.sd + UNLIKELY_EXCESS,
    });
    if let Some(own) = contradicted {
        summary.distrust(format!(
            "importance sampling gives ln Z = {}, which contradicts the run's own {own}; the run mixed poorly or stopped short of a peak, so use `nested` with more `--steps` or a greater `--depth`",
            Estimate { mean, sd }
        ));
    }
    let advice = "a mixture of Student's t fits this posterior too poorly; `nested` and `tempering` need no such fit";
    ensure!(pareto_k <= MAX_PARETO_K, "Pareto k is {pareto_k:.2}, above {MAX_PARETO_K}, so {advice}");
    ensure!(unseen <= MOST_UNSEEN, "fresh draws do not reach {:.0}% of the posterior, so {advice}", 100.0 * unseen);
    ensure!(is_sound, "it would rest on {ess:.0} effective draws of {}, so {advice}", weights.len());
    let components = refinery.proposal.components.len();
    summary.refined_log_evidence = Some(RefinedEvidence { mean, sd, pareto_k, draws: weights.len(), ess, components });
    if contradicted.is_none() {
        compare_likelihoods(&own, &fresh, &weights, ess, summary);
    }
    Ok(())
}

/// The fresh draws may find mass that the run missed, which moves the posterior mean of ln L.
fn compare_likelihoods(own: &Weighed, fresh: &Weighed, weights: &[f64], fresh_ess: f64, summary: &mut Summary) {
    let own: Vec<f64> = own.likelihoods.iter().copied().filter(|&likelihood| likelihood > EXCLUDED).collect();
    let possible = fresh.likelihoods.iter().zip(weights).filter(|(likelihood, _)| **likelihood > EXCLUDED);
    let centre = mean(&own);
    let shift: f64 = possible.map(|(likelihood, weight)| weight * (likelihood - centre)).sum();
    let own_ess = summary.parameters.values().filter_map(|marginal| marginal.ess).fold(own.len() as f64, f64::min);
    // ln L may mix more slowly than any column, so its error is doubled.
    if shift.abs() > 0.1 + CONTRADICTION * (variance(&own) * (4.0 / own_ess + 1.0 / fresh_ess)).sqrt() {
        summary.distrust(format!(
            "importance sampling puts the posterior mean of ln L {:.1} away from the draws' own, so they miss or misweigh some of the posterior; use `nested`, with `--depth` if there may be a narrow peak",
            shift.abs()
        ));
    }
}
