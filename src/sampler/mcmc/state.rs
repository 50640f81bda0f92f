//! A run of chains in progress.

use super::method::Start;
use super::plan::{Choices, Plan};
use super::walk::{Step, Walk};
use super::{ChainRun, Mcmc, approximate};
use crate::archive::{Archive, exchange, misread};
use crate::sampler::record::Record;
use crate::sampler::{Progress, in_pool, repeat};
use crate::{Device, Result};
use std::io;
use std::time::Instant;

/// The draws of one step.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Block<'a> {
    /// The number of its first draw. 0 in a later block means that the run has discarded the earlier ones.
    pub first_draw: usize,
    /// The chains.
    pub chains: usize,
    /// The numbers in each row: the columns of [`crate::Model::column_names`], the log posterior density,
    /// and the sampler's statistics.
    pub width: usize,
    /// Rows, by chain and then by draw.
    pub rows: &'a [f64],
}

/// A run of chains that is stepped from your own loop.
pub struct McmcState<'a> {
    settings: Mcmc<'a>,
    choices: Choices,
    record: Record,
    phase: Phase,
}

pub(super) enum Phase {
    Walking(Box<Walk>),
    Ended(Box<ChainRun>),
}

impl Phase {
    pub fn new(plan: Plan, start: Start, record: &mut Record) -> Result<Self> {
        let Some(method) = plan.method.clone() else { return Ok(Self::Ended(approximate::run(&plan, record)?.into())) };
        let (started, transition) = (Instant::now(), method.start(&plan, start, record)?);
        let walk = Walk::new(plan, transition, &record.device);
        record.seconds.setup += started.elapsed().as_secs_f64();
        Ok(Self::Walking(walk.into()))
    }
}

impl<'a> McmcState<'a> {
    pub(super) fn new(settings: &Mcmc<'a>, device: Device) -> Result<Self> {
        let mut choices = Choices::new(settings.model, &device);
        let (plan, mut record) = (settings.plan(&choices)?, Record::new(device, settings.seed));
        let phase = match (plan.may_fall_back, Phase::new(plan, Start::Fresh, &mut record)) {
            (true, Err(error)) if !matches!(error, crate::Error::Likelihood(_)) => {
                choices.has_fallen_back = true;
                Phase::new(settings.plan(&choices)?, Start::Fresh, &mut record)?
            }
            (_, phase) => phase?,
        };
        Ok(Self { settings: settings.clone(), choices, record, phase })
    }

    /// Makes some more draws in every chain. False once the run has ended.
    pub fn step(&mut self) -> Result<bool> {
        let Phase::Walking(walk) = &mut self.phase else { return Ok(false) };
        walk.rows.clear();
        let is_done = walk.made == walk.plan.warmup + walk.plan.draws;
        let mut carried = None;
        match if is_done { walk.conclude(&mut self.record)? } else { walk.step(&mut self.record)? } {
            Step::Going => return Ok(true),
            Step::Ended(run) => {
                self.phase = Phase::Ended(run);
                return Ok(false);
            }
            Step::TooCoarse(reason) => {
                if !self.record.leave_f32(reason) {
                    return Ok(true);
                }
            }
            Step::Unsuited => {
                self.record.earlier_gradients = self.record.tally.evaluations;
                self.choices.has_fallen_back = true;
            }
            Step::Recentre(scored, positions) => {
                (self.choices.scored, self.choices.recentrings) = (scored, self.choices.recentrings + 1);
                carried = Some(positions);
            }
            Step::Finer(refinement) => self.choices.refinement = refinement,
        }
        let plan = self.settings.plan(&self.choices)?;
        let mut carried = carried.map(|points| plan.given.to_form_of(&plan.model, &points));
        if let Some(points) = &carried
            && !plan.model.evaluator().densities(points)?.iter().all(|density| density.is_possible())
        {
            carried = None;
        }
        self.phase = Phase::new(plan, carried.as_deref().map_or(Start::Fresh, Start::Carried), &mut self.record)?;
        // Chains that have not stepped have no state, so a checkpoint now would forget why they started again.
        self.step()
    }

    /// The draws of the latest step, unless it was part of the warm-up. None are thinned away here.
    pub fn latest(&self) -> Option<Block<'_>> {
        let Phase::Walking(walk) = &self.phase else { return None };
        let (chains, width) = (walk.plan.chains, walk.kept.width());
        let count = walk.rows.len() / (width * chains);
        (count > 0).then(|| Block { first_draw: walk.made - walk.plan.warmup - count, chains, width, rows: &walk.rows })
    }

    /// Takes the remaining steps.
    pub fn finish(mut self) -> Result<ChainRun> {
        in_pool(|| {
            while self.step()? {}
            self.stop()
        })
    }

    /// Ends the run where it stands. One that has not finished is not trusted.
    pub fn stop(mut self) -> Result<ChainRun> {
        match self.phase {
            Phase::Ended(run) => Ok(*run),
            Phase::Walking(walk) => walk.stop(&mut self.record),
        }
    }

    /// How far the run has got.
    pub fn progress(&self) -> Progress {
        let (fraction, warming_up) = match &self.phase {
            Phase::Walking(walk) => {
                (walk.made as f64 / (walk.plan.warmup + walk.plan.draws) as f64, walk.made < walk.plan.warmup)
            }
            Phase::Ended(_) => (1.0, false),
        };
        Progress { fraction, warming_up, log_evidence: None, evaluations: self.record.tally.evaluations }
    }

    /// The numbers in the draws made since the warm-up and in all those planned, and how many make one that memory keeps.
    pub(crate) fn sizes(&self) -> ([u64; 2], usize) {
        let Phase::Walking(walk) = &self.phase else { return ([0; 2], 1) };
        let draws = [walk.made.saturating_sub(walk.plan.warmup), walk.plan.draws];
        (draws.map(|draws| draws as u64 * (walk.plan.chains * walk.kept.width()) as u64), walk.kept.thin)
    }

    pub(crate) fn device(&self) -> &Device {
        &self.record.device
    }

    /// Whether there is any state to save.
    pub(crate) fn is_under_way(&self) -> bool {
        matches!(&self.phase, Phase::Walking(walk) if !walk.latest.is_empty())
    }

    pub(crate) fn save(&mut self, archive: &mut Archive) -> io::Result<()> {
        let Phase::Walking(walk) = &mut self.phase else { return Ok(()) };
        exchange!(archive: self.choices, walk.positions())?;
        self.record.exchange(archive)?;
        walk.exchange(archive)
    }

    pub(crate) fn restore(settings: &Mcmc<'a>, device: Device, archive: &mut Archive) -> Result<Self> {
        let (mut choices, mut positions) = (Choices::new(settings.model, &device), Vec::new());
        exchange!(archive: choices, positions).map_err(misread)?;
        let mut record = Record::new(device, settings.seed);
        let mut phase = Phase::new(settings.plan(&choices)?, Start::Resumed(&positions), &mut record)?;
        record.exchange(archive).map_err(misread)?;
        if let Phase::Walking(walk) = &mut phase {
            walk.exchange(archive).map_err(misread)?;
            let (model, records) = (&walk.plan.model, walk.latest.chunks(walk.latest.len() / walk.plan.chains));
            repeat::check_unchanged(
                model,
                records.map(|record| (&record[..model.dimension], record[model.dimension])),
            )?;
        }
        Ok(Self { settings: settings.clone(), choices, record, phase })
    }
}
