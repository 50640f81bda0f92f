//! A nested run in progress.

use super::descent::{Descent, Outcome};
use super::{Nested, NestedRun, Plan, run};
use crate::analysis::moments::quantile;
use crate::archive::{Archive, misread};
use crate::model::EXCLUDED;
use crate::numeric::log_add_exp;
use crate::sampler::record::Record;
use crate::sampler::{Progress, in_pool, repeat};
use crate::{Device, Model, Result};
use std::io;
use std::time::Instant;

/// A nested run that is stepped from your own loop.
pub struct NestedState {
    model: Model,
    plan: Plan,
    record: Record,
    descent: Descent,
    /// Whether the descent has ended, so that the next step makes the results.
    is_at_depth: bool,
    run: Option<NestedRun>,
}

impl NestedState {
    pub(super) fn new(settings: &Nested, device: Device) -> Result<Self> {
        let (model, plan, mut record) = (settings.model.clone(), settings.plan()?, Record::new(device, settings.seed));
        let descent = Descent::start(&model, plan, &mut record)?;
        Ok(Self { model, plan, record, descent, is_at_depth: false, run: None })
    }

    /// Deletes and replaces one batch. False once the run has ended.
    pub fn step(&mut self) -> Result<bool> {
        if self.run.is_some() {
            return Ok(false);
        }
        let starts_again = if std::mem::take(&mut self.is_at_depth) {
            self.run = run::conclude(&mut self.model, self.plan, &mut self.descent, &mut self.record)?;
            self.run.is_none()
        } else {
            let started = Instant::now();
            let outcome = self.descent.step(self.plan, &mut self.record)?;
            self.record.seconds.sampling += started.elapsed().as_secs_f64();
            self.is_at_depth = matches!(outcome, Outcome::Ended);
            if let Outcome::TooCoarse(reason) = outcome { self.record.leave_f32(reason) } else { false }
        };
        if starts_again {
            self.descent = Descent::start(&self.model, self.plan, &mut self.record)?;
        }
        Ok(self.run.is_none())
    }

    /// Takes the remaining steps.
    pub fn finish(mut self) -> Result<NestedRun> {
        in_pool(|| {
            while self.step()? {}
            self.stop()
        })
    }

    /// Ends the run where it stands. One that has not finished is not trusted.
    pub fn stop(mut self) -> Result<NestedRun> {
        self.run.take().map_or_else(|| run::stop(&self.model, self.plan, &mut self.descent, &self.record), Ok)
    }

    pub(crate) fn device(&self) -> &Device {
        &self.record.device
    }

    pub(crate) fn is_at_depth(&self) -> bool {
        self.is_at_depth
    }

    pub(crate) fn is_under_way(&self) -> bool {
        self.run.is_none()
    }

    pub(crate) fn save(&mut self, archive: &mut Archive) -> io::Result<()> {
        archive.item(&mut self.model.refinement())?;
        self.record.exchange(archive)?;
        self.descent.exchange(archive)
    }

    pub(crate) fn restore(settings: &Nested, device: Device, archive: &mut Archive) -> Result<Self> {
        let (plan, mut record, mut refinement) = (settings.plan()?, Record::new(device, settings.seed), 0);
        archive.item(&mut refinement).and_then(|()| record.exchange(archive)).map_err(misread)?;
        let model = settings.model.at_refinement(refinement)?;
        let descent = Descent::restore(&model, plan, &record, archive)?;
        repeat::check_unchanged(
            &model,
            descent.live.coordinates.chunks(model.dimension).zip(descent.live.likelihoods.iter().copied()),
        )?;
        Ok(Self { model, plan, record, descent, is_at_depth: false, run: None })
    }

    /// The live points, a row for each, with the columns of [`Model::column_names`].
    pub fn live_points(&self) -> Result<Vec<Vec<f64>>> {
        let reporter = self.model.reporter();
        let mut rows = reporter.evaluate(&self.descent.live.coordinates);
        self.model.derive_outside(&mut rows)?;
        Ok(rows.chunks(reporter.width()).map(|row| row[..row.len() - 1].to_vec()).collect())
    }

    /// The logarithm of the prior volume that the live points fill.
    pub fn log_volume(&self) -> f64 {
        self.descent.log_volume
    }

    /// How far the run has got. What is left is estimated as if the likelihood were Gaussian.
    pub fn progress(&self) -> Progress {
        let Descent { live, log_volume, log_evidence: [in_dead, in_live], .. } = &self.descent;
        let mut sample: Vec<f64> = live
            .likelihoods
            .iter()
            .take(256)
            .copied()
            .filter(|&value| value > EXCLUDED)
            .chain([*in_live - log_volume])
            .collect();
        sample.sort_by(f64::total_cmp);
        // Under a Gaussian, ln L lies r²/2 below its peak where the volume is r^d, and the run ends at r²'s 5% point.
        let d = self.model.dimension as f64;
        let square_radius =
            2.0 * (quantile(&sample, 0.75) - quantile(&sample, 0.25)) / (0.75f64.powf(2.0 / d) - 0.25f64.powf(2.0 / d));
        let last_square_radius = d * (1.0 - 2.0 / (9.0 * d) - 1.645 * (2.0 / (9.0 * d)).sqrt()).max(0.15).powi(3);
        let left = (0.5 * d * (square_radius / last_square_radius).ln()).max(self.plan.depth + log_volume).max(0.5);
        Progress {
            fraction: if self.run.is_some() { 1.0 } else { -log_volume / (left - log_volume) },
            warming_up: false,
            log_evidence: Some(log_add_exp(*in_dead, *in_live) + self.model.likelihood.offset),
            evaluations: self.record.tally.evaluations,
        }
    }
}
