//! Weighs fresh draws from a mixture against the posterior, and patches the mixture where it is too thin.

use crate::analysis::{Estimate, SmoothedWeights};
use crate::backend::{Job, in_place};
use crate::graph::Program;
use crate::model::EXCLUDED;
use crate::numeric::log_sum_exp;
use crate::sampler::lines::Lines;
use crate::sampler::precision::{Claims, Guard};
use crate::surrogate::{Open, Proposal};
use crate::{Device, Model, Result};

const WANTED_ERROR: f64 = 0.001;
/// The mixture is patched this often at most, while Pareto k is above this.
const PATCHES: usize = 6;
const PATCHED_K: f64 = 0.55;
/// Draws at which f32 is compared with f64.
const GUARDED_DRAWS: usize = 512;

/// Points in open coordinates, and the posterior there, without the model's offsets.
#[derive(Default)]
struct Batch {
    points: Vec<f64>,
    /// The model's coordinates and the log likelihood, as the device gave them.
    records: Vec<f64>,
    log_densities: Vec<f64>,
}

/// Equally weighted draws of the run, or fresh ones from the mixture.
#[derive(Default)]
pub(super) struct Weighed {
    pub likelihoods: Vec<f64>,
    pub log_ratios: Vec<f64>,
}

impl Weighed {
    fn add(&mut self, batch: &Batch, proposal: &Proposal) {
        let width = batch.records.len() / batch.log_densities.len();
        self.likelihoods.extend(batch.records.chunks(width).map(|record| record[width - 1]));
        let ratios =
            batch.log_densities.iter().zip(proposal.log_densities(&batch.points)).map(|(own, proposed)| own - proposed);
        self.log_ratios.extend(ratios.map(|ratio| if ratio.is_finite() { ratio } else { f64::NEG_INFINITY }));
    }

    /// From fresh draws: ln Z, and their effective number.
    pub fn estimate(&self) -> (Estimate, f64) {
        let (count, total) = (self.log_ratios.len() as f64, log_sum_exp(self.log_ratios.iter().copied()));
        let squares: f64 = self.log_ratios.iter().map(|ratio| (2.0 * (ratio - total)).exp()).sum();
        (Estimate { mean: total - count.ln(), sd: (squares - 1.0 / count).max(0.0).sqrt() }, 1.0 / squares)
    }

    /// From the run's draws: the share of the posterior where the mixture is so thin that only one of `count`
    /// fresh draws would land there. Their own weights cannot show it, and nor can Pareto k.
    pub fn unseen(&self, log_evidence: f64, count: usize) -> f64 {
        let (mut ratios, mut landings) = (self.log_ratios.clone(), 0.0);
        ratios.sort_unstable_by(|a, b| b.total_cmp(a));
        let is_unseen = |ratio: &&f64| {
            landings += (log_evidence - **ratio).exp() * count as f64 / self.log_ratios.len() as f64;
            landings < 1.0
        };
        ratios.iter().take_while(is_unseen).count() as f64 / ratios.len() as f64
    }
}

pub(super) struct Refinery<'a> {
    pub model: &'a Model,
    pub open: Open,
    pub proposal: Proposal,
    /// Equally weighted draws of the run, in open coordinates.
    pub draws: Vec<f64>,
    pub seed: u64,
    pub batch: usize,
    pub most_batches: usize,
    pub evaluations: u64,
}

impl Refinery<'_> {
    fn evaluate(&mut self, lines: &mut Lines, points: Vec<f64>) -> Result<Batch> {
        let (free, dimension) = (&self.open.free, self.model.dimension);
        let (unconstrained, log_jacobians) = self.open.leave(&points);
        let routes = in_place(log_jacobians.len());
        let mut records = vec![0.0; routes.len() * (dimension + 1)];
        lines.chains.set_points(&free.to_given(&unconstrained))?;
        self.evaluations +=
            lines.chains.run(Job { routes: &routes, first_draw: 0, draws: 1 }, &mut records)?.evaluations;
        let priors = Program::<f64>::new(&free.graph, &[free.prior], dimension).evaluate(&unconstrained);
        let density = |(row, record): (usize, &[f64])| match record[dimension] {
            likelihood if likelihood > EXCLUDED => priors[row] + log_jacobians[row] + likelihood,
            _ => f64::NEG_INFINITY,
        };
        Ok(Batch { log_densities: records.chunks(dimension + 1).enumerate().map(density).collect(), points, records })
    }

    fn add_fresh(&mut self, lines: &mut Lines, fresh: &mut Weighed) -> Result<Batch> {
        let batch = self.evaluate(lines, self.proposal.draw(self.batch, self.seed, self.evaluations))?;
        fresh.add(&batch, &self.proposal);
        Ok(batch)
    }

    /// A better mixture, if `count` draws of this one would miss some of the run's, or have a heavy tail.
    fn patched(&self, [own, fresh]: &[Weighed; 2], latest: &Batch, count: usize) -> Option<Proposal> {
        let Estimate { mean, sd } = fresh.estimate().0;
        let error = sd * (fresh.log_ratios.len() as f64 / count as f64).sqrt();
        if own.unseen(mean, count) > 0.5 * error.max(WANTED_ERROR) {
            self.proposal.patched(&self.draws, &own.log_ratios, 1.0, self.seed)
        } else if SmoothedWeights::new(&fresh.log_ratios).pareto_k > PATCHED_K {
            self.proposal.patched(
                &latest.points,
                &fresh.log_ratios[fresh.log_ratios.len() - self.batch..],
                2.0,
                self.seed,
            )
        } else {
            None
        }
    }

    /// The run's draws, and fresh ones from the last mixture alone. None if f32 is too coarse for the error reached.
    pub fn weigh(&mut self, device: &Device) -> Result<Option<[Weighed; 2]>> {
        let mut lines = Lines::new(device, self.model, self.batch, self.seed)?;
        let (own, mut weighed) = (self.evaluate(&mut lines, self.draws.clone())?, <[Weighed; 2]>::default());
        let mut latest = Batch::default();
        for patches_left in (0..=PATCHES).rev() {
            weighed = Default::default();
            weighed[0].add(&own, &self.proposal);
            latest = self.add_fresh(&mut lines, &mut weighed[1])?;
            // The first batch alone sets the count, since stopping on a lucky error would bias the rest.
            let batches =
                (weighed[1].estimate().0.sd / WANTED_ERROR).powi(2).ceil().min(self.most_batches as f64).max(1.0)
                    as usize;
            let count = batches * self.batch;
            let mut patched = (patches_left > 0).then(|| self.patched(&weighed, &latest, count)).flatten();
            if patched.is_none() && batches > 1 {
                for _ in 1..batches {
                    latest = self.add_fresh(&mut lines, &mut weighed[1])?;
                }
                patched = (patches_left > 0).then(|| self.patched(&weighed, &latest, count)).flatten();
            }
            let Some(patched) = patched else { break };
            self.proposal = patched;
        }
        let (Estimate { mean, sd }, dimension) = (weighed[1].estimate().0, self.model.dimension);
        let records = latest.records.chunks(dimension + 1).rev().zip(weighed[1].log_ratios.iter().rev());
        let heavy = records
            .filter(|(_, ratio)| **ratio > mean - 3.0)
            .map(|(record, _)| (&record[..dimension], record[dimension]));
        let claims = Claims { log_evidence_sd: Some(sd), ess: 0.0 };
        let objection =
            Guard::new(self.model, device).and_then(|guard| guard.objection(heavy.take(GUARDED_DRAWS), Some(claims)));
        Ok(objection.is_none().then_some(weighed))
    }
}
