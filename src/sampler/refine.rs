//! A second opinion on the evidence: importance sampling from a fit to a run's draws.

use super::lines::Lines;
use super::precision::{Claims, Guard};
use super::spread::MAX_DENSE;
use crate::analysis::moments::log_sum_exp;
use crate::analysis::{Estimate, MAX_PARETO_K, SmoothedWeights};
use crate::backend::{Job, Route};
use crate::error::ensure;
use crate::graph::Program;
use crate::model::EXCLUDED;
use crate::summary::RefinedEvidence;
use crate::surrogate::{Open, Proposal, Sample};
use crate::{Device, Error, Model, Result, Summary};

/// The mixture is fitted to this many draws for each dimension, within these limits.
const FITTED_DRAWS: [usize; 3] = [256, 1 << 13, 1 << 16];
/// Batches go on until the error is this small, or the draws are half the run's own evaluations, within these limits.
const WANTED_ERROR: f64 = 0.001;
const DRAWS: [u64; 2] = [1 << 12, 1 << 20];
const BATCH: usize = 1 << 16;
const BATCH_VALUES: usize = 1 << 22;

const FEWEST_EFFECTIVE: f64 = 400.0;
/// Two estimates contradict each other if they differ by this many of their errors.
const CONTRADICTION: f64 = 3.5;
/// Draws at which f32 is compared with f64, and at which the run's own likelihoods are taken.
const CHECKED_DRAWS: usize = 512;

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
    match refine(summary, model, columns, weights, device) {
        Err(Error::Input(reason)) => summary.warnings.push(format!("the refined evidence is withheld: {reason}")),
        other => other?,
    }
    Ok(())
}

/// Fresh draws' log likelihoods without the model's offset, and their log importance ratios with it.
#[derive(Default)]
struct Weighed {
    likelihoods: Vec<f64>,
    log_ratios: Vec<f64>,
}

impl Weighed {
    /// ln Z, and the effective number of draws.
    fn estimate(&self) -> (Estimate, f64) {
        let (count, total) = (self.log_ratios.len() as f64, log_sum_exp(self.log_ratios.iter().copied()));
        let squares: f64 = self.log_ratios.iter().map(|ratio| (2.0 * (ratio - total)).exp()).sum();
        (Estimate { mean: total - count.ln(), sd: (squares - 1.0 / count).max(0.0).sqrt() }, 1.0 / squares)
    }
}

struct Refinery<'a> {
    model: &'a Model,
    open: Open,
    proposal: Proposal,
    seed: u64,
    most: usize,
}

impl Refinery<'_> {
    /// None if f32 is too coarse for the error reached.
    fn weigh(&self, device: &Device, evaluations: &mut u64) -> Result<Option<Weighed>> {
        let (model, free, dimension) = (self.model, self.model.unconstrained()?, self.model.dimension);
        let batch = self.most.min(BATCH).min(BATCH_VALUES / dimension);
        let (mut lines, prior): (Lines, _) =
            (Lines::new(device, model, batch, self.seed)?, Program::<f64>::new(&free.graph, &[free.prior], dimension));
        let routes: Vec<Route> = (0..batch as u32).map(|row| [row; 2]).collect();
        let (mut weighed, mut records, mut wanted) = (Weighed::default(), vec![0.0; batch * (dimension + 1)], batch);
        while weighed.log_ratios.len() < wanted {
            let drawn = self.proposal.draw(batch, self.seed, weighed.log_ratios.len() as u64);
            let (points, log_jacobians) = self.open.leave(&drawn);
            lines.chains.set_points(&free.to_given(&points))?;
            *evaluations +=
                lines.chains.run(Job { routes: &routes, first_draw: 0, draws: 1 }, &mut records)?.evaluations;
            let (priors, proposed) = (prior.evaluate(&points), self.proposal.log_densities(&drawn));
            for (row, likelihood) in records.chunks(dimension + 1).map(|record| record[dimension]).enumerate() {
                let ratio = priors[row] + log_jacobians[row] + likelihood - proposed[row];
                weighed.likelihoods.push(likelihood);
                weighed.log_ratios.push(if likelihood > EXCLUDED && ratio.is_finite() {
                    ratio
                } else {
                    f64::NEG_INFINITY
                });
            }
            // The first batch alone sets the count, since stopping on a lucky error would bias the rest.
            if weighed.log_ratios.len() == batch {
                wanted =
                    (batch as f64 * (weighed.estimate().0.sd / WANTED_ERROR).powi(2)).min(self.most as f64) as usize;
            }
        }
        let Some(guard) = Guard::new(model, device) else { return Ok(Some(weighed)) };
        let (estimate, latest) = (weighed.estimate().0, &weighed.log_ratios[weighed.log_ratios.len() - batch..]);
        let heavy = records.chunks(dimension + 1).zip(latest).filter(|(_, ratio)| **ratio > estimate.mean - 3.0);
        let heavy = heavy.take(CHECKED_DRAWS).map(|(record, _)| (&record[..dimension], record[dimension]));
        Ok(guard
            .objection(heavy, Some(Claims { log_evidence_sd: Some(estimate.sd), ess: 0.0 }))
            .is_none()
            .then_some(weighed))
    }
}

fn refine(
    summary: &mut Summary,
    model: &Model,
    columns: &[Vec<f64>],
    weights: Option<&[f64]>,
    device: &Device,
) -> Result<()> {
    let (dimension, seed) = (model.dimension, summary.seed);
    ensure!(dimension <= MAX_DENSE, "it takes at most {MAX_DENSE} dimensions");
    let sample = Sample::new(
        model,
        columns,
        weights,
        (FITTED_DRAWS[0] * dimension).clamp(FITTED_DRAWS[1], FITTED_DRAWS[2]),
        seed,
    )?;
    let open = Open::around(model, &sample);
    let (points, weights) = open.of_sample(model, &sample)?;
    let proposal = Proposal::fit(&points, &weights, seed)
        .ok_or_else(|| Error::Input("the draws are too few to fit a covariance to; use a longer run".into()))?;
    let most = (summary.evaluations / 2).clamp(DRAWS[0], DRAWS[1]) as usize;
    let refinery = Refinery { model, open, proposal, seed, most };
    let weighed = match refinery.weigh(device, &mut summary.evaluations)? {
        Some(weighed) => weighed,
        None => {
            summary
                .notes
                .push("the evidence was refined in f64 on the CPU, since its error is too small for f32".into());
            refinery.weigh(&Device::cpu(), &mut summary.evaluations)?.unwrap_or_default()
        }
    };

    let (Estimate { mut mean, mut sd }, ess) = weighed.estimate();
    ensure!(mean.is_finite(), "the posterior is 0 at every fresh draw");
    let SmoothedWeights { weights, pareto_k } = SmoothedWeights::new(&weighed.log_ratios);
    let advice = "a mixture of Student's t fits this posterior too poorly; `nested` and `tempering` need no such fit";
    ensure!(pareto_k <= MAX_PARETO_K, "Pareto k is {pareto_k:.2}, above {MAX_PARETO_K}, so {advice}");
    ensure!(ess >= FEWEST_EFFECTIVE, "it would rest on {ess:.0} effective draws of {}, so {advice}", weights.len());
    mean += model.unconstrained()?.prior_offset + model.likelihood.offset;
    if let Some((share, tried)) = model.required_share(seed) {
        (mean, sd) = (mean - share.ln(), sd.hypot(((1.0 - share) / (share * tried as f64)).sqrt()));
    }
    let components = refinery.proposal.components.len();
    summary.refined_log_evidence = Some(RefinedEvidence { mean, sd, pareto_k, draws: weights.len(), ess, components });

    let refined = Estimate { mean, sd };
    match summary.log_evidence {
        Some(own) if (own.mean - mean).abs() > CONTRADICTION * own.sd.hypot(sd) => summary.distrust(format!(
            "the refined ln Z = {refined} contradicts the run's own {own}; the run mixed poorly or stopped short of a peak, so use more `--steps`, or for `nested` a greater `--depth`"
        )),
        _ => compare_likelihoods(model, &sample, &weighed.likelihoods, &weights, summary),
    }
    Ok(())
}

/// The fresh draws may find mass that the run missed, which moves the posterior mean of ln L.
fn compare_likelihoods(model: &Model, sample: &Sample, fresh: &[f64], weights: &[f64], summary: &mut Summary) {
    let moments = |pairs: &[(f64, f64)]| {
        let total: f64 = pairs.iter().map(|pair| pair.1).sum();
        let mean = pairs.iter().map(|(value, weight)| value * weight).sum::<f64>() / total;
        let sums = pairs.iter().map(|(value, weight)| ((value - mean) * weight / total).powi(2));
        (mean, sums.sum::<f64>().sqrt())
    };
    let stride = sample.weights.len().div_ceil(CHECKED_DRAWS);
    let points: Vec<f64> = sample.points.chunks(model.dimension).step_by(stride).flatten().copied().collect();
    let own = model.densities()(&points)
        .into_iter()
        .map(|density| density.likelihood)
        .zip(sample.weights.iter().copied().step_by(stride));
    let is_possible = |pair: &(f64, f64)| pair.0 > EXCLUDED;
    let (own, own_error) = moments(&own.filter(is_possible).collect::<Vec<_>>());
    let (fresh, fresh_error) =
        moments(&fresh.iter().copied().zip(weights.iter().copied()).filter(is_possible).collect::<Vec<_>>());
    // The run's draws are not independent, so their error is doubled.
    if (own - fresh).abs() > 0.1 + CONTRADICTION * fresh_error.hypot(2.0 * own_error) {
        summary.distrust(format!(
            "importance sampling puts the posterior mean of ln L {:.1} away from the draws' own, so they miss or misweigh some of the posterior; use `nested`, with `--depth` if there may be a narrow peak",
            (own - fresh).abs()
        ));
    }
}
