//! A finished nested run.

use super::Plan;
use super::descent::Descent;
use super::points::{Dead, Points};

use crate::analysis::{Estimate, Evidence, resample};
use crate::model::EXCLUDED;
use crate::sampler::lines::slice_counts;
use crate::sampler::precision::Claims;
use crate::sampler::record::Record;
use crate::sampler::refine;
use crate::sampler::weighted::{Lineage, Weighted};
use crate::summary::{NestedDetails, finite};
use crate::{Model, Result, Summary, random};

use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// Equally weighted draws for the checks of precision and of NaN.
const CHECK_DRAWS: usize = 256;
/// With fewer effective draws than this the posterior is not trusted.
const FEWEST_DRAWS: f64 = 20.0;
/// The estimate of ln Z is high by half its variance, which beyond this error is no longer small beside it.
const LARGEST_ERROR: f64 = 1.0;

/// A finished nested run. Its points are in the order that they died, the last live ones at the end.
#[derive(Clone, Debug)]
pub struct NestedRun {
    pub(crate) summary: Summary,
    pub(crate) model: Model,
    pub(crate) trail: Trail,
}

/// A run's points, and what they imply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Trail {
    pub columns: Vec<Vec<f64>>,
    pub log_likelihoods: Vec<f64>,
    pub births: Vec<f64>,
    pub live_counts: Vec<u32>,
    /// The first live point that each descends from.
    pub ancestors: Vec<u32>,
    pub evidence: Evidence,
}

impl Trail {
    /// Writes the evidence and each column's figures. The ancestors count up to `families`.
    pub(super) fn describe(&self, model: &Model, families: usize, summary: &mut Summary) {
        let lineage = Lineage { ancestors: &self.ancestors, families, live_counts: &self.live_counts };
        let weighted = Weighted::new(&self.evidence.weights, Some(lineage), summary.seed);
        summary.parameters = weighted.marginals(model, &self.columns);
        summary.log_evidence = Some(self.evidence.log_evidence);
    }
}

impl NestedRun {
    /// None unless the points have the shape that the summary gives them.
    pub(crate) fn from_stored(summary: Summary, model: Model, trail: Trail) -> Option<Self> {
        let Trail { columns, log_likelihoods, births, live_counts, ancestors, evidence } = &trail;
        let &NestedDetails { points, live, .. } = summary.nested.as_ref()?;
        let lengths = columns.iter().chain([log_likelihoods, births, &evidence.weights]).map(Vec::len);
        let is_whole = lengths.chain([live_counts.len(), ancestors.len()]).all(|length| length == points)
            && (1..=points).contains(&live)
            && ancestors.iter().all(|&ancestor| (ancestor as usize) < live);
        (is_whole && columns.len() == summary.parameters.len()).then_some(Self { summary, model, trail })
    }

    /// The results and the verdict.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// ln Z and its error.
    pub fn log_evidence(&self) -> Estimate {
        self.trail.evidence.log_evidence
    }

    /// The information, the simulated values of ln Z, and the weights.
    pub fn evidence(&self) -> &Evidence {
        &self.trail.evidence
    }

    /// One column's value at every point, by a name such as `m` or `b[0]`. Weigh it by [`Self::weights`].
    pub fn column(&self, name: &str) -> Option<&[f64]> {
        Some(&self.trail.columns[self.summary.parameters.get_index_of(name)?])
    }

    /// Every column, in the order of [`Model::column_names`].
    pub fn columns(&self) -> &[Vec<f64>] {
        &self.trail.columns
    }

    /// Each point's posterior weight. They sum to 1.
    pub fn weights(&self) -> &[f64] {
        &self.trail.evidence.weights
    }

    /// Each point's log likelihood, in rising order. Where L = 0 it is [`EXCLUDED`].
    pub fn log_likelihoods(&self) -> &[f64] {
        &self.trail.log_likelihoods
    }

    /// The log likelihood that each point was drawn above: -inf for a draw from the prior.
    pub fn births(&self) -> &[f64] {
        &self.trail.births
    }

    /// The number of live points just before each death.
    pub fn live_counts(&self) -> &[u32] {
        &self.trail.live_counts
    }

    /// `count` equally weighted posterior draws in random order, a row for each.
    pub fn posterior_draws(&self, count: usize) -> Vec<Vec<f64>> {
        self.rows(self.posterior_points(count))
    }

    /// The effective number of the weights.
    pub(crate) fn worth(&self) -> f64 {
        1.0 / self.weights().iter().map(|weight| weight * weight).sum::<f64>()
    }

    pub(crate) fn posterior_points(&self, count: usize) -> Vec<usize> {
        let mut points = resample(self.weights(), count, self.summary.seed);
        points.shuffle(&mut random::stream(self.summary.seed, [random::RESAMPLING, 1]));
        points
    }

    /// The independent draws from the prior that the run began with, in rising order of likelihood.
    pub fn prior_draws(&self) -> Vec<Vec<f64>> {
        self.live_points_at(0)
    }

    /// The points that were live just before point number `stage` died.
    pub fn live_points_at(&self, stage: usize) -> Vec<Vec<f64>> {
        self.rows(self.live_at(stage))
    }

    pub(crate) fn live_at(&self, stage: usize) -> impl Iterator<Item = usize> {
        (stage..self.trail.births.len())
            .filter(move |&point| self.trail.births[point] < self.trail.log_likelihoods[stage])
    }

    /// ln X after each death, where X takes its mean value.
    pub(crate) fn log_volumes(&self) -> impl Iterator<Item = f64> {
        self.trail.live_counts.iter().scan(0.0, |reached, &count| {
            *reached -= (1.0 / f64::from(count)).ln_1p();
            Some(*reached)
        })
    }

    /// The points that were live when the prior volume had shrunk to about e^`log_volume`.
    pub fn live_points_at_volume(&self, log_volume: f64) -> Vec<Vec<f64>> {
        self.live_points_at(self.log_volumes().take_while(|&reached| reached >= log_volume).count())
    }

    fn rows(&self, points: impl IntoIterator<Item = usize>) -> Vec<Vec<f64>> {
        points.into_iter().map(|point| self.trail.columns.iter().map(|column| column[point]).collect()).collect()
    }
}

/// Ends a descent. None if the run has to start again: in f64, or with the finer steps that `model` then has.
pub(super) fn conclude(
    model: &mut Model,
    plan: Plan,
    descent: &mut Descent,
    record: &mut Record,
) -> Result<Option<NestedRun>> {
    let (mut run, posterior) = gather(model, plan, descent, record)?;
    let ess = run.worth();
    let records = posterior.iter().map(|(point, likelihood)| (&point[..], *likelihood));
    let claims = Claims { log_evidence_sd: Some(run.log_evidence().sd), ess };
    let objection = descent.guard.as_ref().and_then(|guard| guard.objection(records, Some(claims)));
    if objection.is_some_and(|reason| record.leave_f32(reason)) {
        return Ok(None);
    }
    let posterior: Vec<f64> = posterior.into_iter().flat_map(|(point, _)| point).collect();
    if let Some(refinement) = record.check_solvers(model, &posterior, &mut run.summary)? {
        *model = model.at_refinement(refinement)?;
        return Ok(None);
    }
    judge(model, plan, descent, ess, &mut run.summary);
    if plan.refines {
        refine::add_to(&mut run.summary, model, &run.trail.columns, Some(&run.trail.evidence.weights), &record.device)?;
    }
    record.close(model, &posterior, &mut run.summary)?;
    Ok(Some(run))
}

/// The results as if the descent ended here.
pub(super) fn stop(model: &Model, plan: Plan, descent: &mut Descent, record: &Record) -> Result<NestedRun> {
    let (mut run, _) = gather(model, plan, descent, record)?;
    run.summary.mark_partial(format!("at ln X = {:.1}, where ln Z may still be far too low", descent.log_volume));
    record.close(model, &[], &mut run.summary)?;
    Ok(run)
}

/// Posterior draws' coordinates, each with the device's log likelihood.
type Posterior = Vec<(Vec<f64>, f64)>;

fn gather(model: &Model, plan: Plan, descent: &mut Descent, record: &Record) -> Result<(NestedRun, Posterior)> {
    descent.dead.bury(&descent.live, &(0..plan.live as u32).collect::<Vec<_>>());
    let Dead { points, live_counts } = std::mem::take(&mut descent.dead);
    let mut evidence = Evidence::new(&points.likelihoods, &live_counts, record.seed)?;
    let sample = resample(&evidence.weights, CHECK_DRAWS, record.seed).into_iter();
    let posterior = sample.map(|row| (points.point(row as u32).to_vec(), points.likelihoods[row])).collect();
    let mut summary = record.summary(model, "nested");
    slice_counts(&record.tally, descent.slice_steps, &mut summary);

    let Points { coordinates, likelihoods: mut log_likelihoods, mut births, ancestors, .. } = points;
    let offset = model.likelihood.offset;
    for level in log_likelihoods.iter_mut().chain(&mut births).filter(|level| level.is_finite()) {
        *level = if *level <= EXCLUDED { EXCLUDED } else { *level + offset };
    }
    // Readers drop a point that is not above its birth contour, as adding a large offset can leave one.
    births.iter_mut().zip(&log_likelihoods).for_each(|(birth, level)| *birth = birth.min(level.next_down()));
    evidence.log_evidence.mean += offset;
    evidence.simulated.iter_mut().for_each(|value| *value += offset);

    let columns = report_columns(model, coordinates)?;
    let trail = Trail { columns, log_likelihoods, births, live_counts, ancestors, evidence };
    trail.describe(model, plan.live, &mut summary);
    let [insertion_z, travel] = descent.checks.report(&mut summary).map(finite);
    summary.nested = Some(NestedDetails {
        live: plan.live,
        delete: plan.delete,
        steps: [plan.first_steps, descent.checks.most_steps],
        batches: descent.batches,
        points: trail.births.len(),
        depth: 0.0 - descent.log_volume,
        information: trail.evidence.information,
        insertion_z,
        travel,
    });
    Ok((NestedRun { summary, model: model.clone(), trail }, posterior))
}

fn judge(model: &Model, plan: Plan, descent: &Descent, ess: f64, summary: &mut Summary) {
    if descent.found_no_end(plan) {
        summary.distrust(format!(
            "the evidence was still growing at ln X = {:.0}, so the posterior may be improper, as at a pole of the likelihood; if it only lies far out in the prior, widen the prior or give a greater `--depth`",
            descent.log_volume
        ));
    }
    if descent.live.len() < 4 * model.dimension {
        summary.distrust(format!(
            "{} live points are too few to estimate a covariance in {} dimensions; use at least {}",
            descent.live.len(),
            model.dimension,
            4 * model.dimension
        ));
    }
    let is_constant = model.black_box().is_none() && model.graph.constant(model.likelihood.varying).is_some();
    if descent.ended_in_a_tie && descent.batches == 0 && !is_constant {
        summary.warnings.push("no prior draw rose above the likelihood's plateau, so a small peak would have been missed; more `--live` points search further".into());
    }
    if let Some(Estimate { sd, .. }) = summary.log_evidence.filter(|evidence| evidence.sd > LARGEST_ERROR) {
        summary.distrust(format!(
            "the error of ln Z is {sd:.1}, at which it is also biased upward by {:.1}; use more `--live` points",
            0.5 * sd * sd
        ));
    }
    if ess < FEWEST_DRAWS {
        summary.distrust(format!("the posterior rests on {ess:.0} effective draws; use more `--live` points"));
    }
}

/// The model's columns at every point. The coordinates are freed from the end as they are used.
fn report_columns(model: &Model, mut coordinates: Vec<f64>) -> Result<Vec<Vec<f64>>> {
    const BLOCK_VALUES: usize = 1 << 20;
    let reporter = model.reporter();
    let (width, mut end) = (reporter.width(), coordinates.len() / model.dimension);
    let mut columns: Vec<Vec<f64>> = (1..width).map(|_| vec![0.0; end]).collect();
    while end > 0 {
        let start = end.saturating_sub(BLOCK_VALUES.div_ceil(width));
        let mut rows = reporter.evaluate(&coordinates[start * model.dimension..]);
        model.derive_outside(&mut rows)?;
        columns.par_iter_mut().enumerate().for_each(|(k, column)| {
            column[start..end].iter_mut().zip(rows.chunks(width)).for_each(|(value, row)| *value = row[k]);
        });
        coordinates.truncate(start * model.dimension);
        coordinates.shrink_to_fit();
        end = start;
    }
    Ok(columns)
}
