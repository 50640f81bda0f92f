//! What a run of chains asks of the sampler that moves them.

use super::lines::{Lines, Settings};
use super::spread::Spread;
use crate::analysis::Estimate;
use crate::archive::Archive;
use crate::backend::machine::Machine;
use crate::backend::{Job, Tally};
use crate::{Device, Model, Result, Summary};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A window's covariance takes about this many draws, or this many for each dimension.
const COVARIANCE_DRAWS: [usize; 2] = [8192, 64];

/// What a sampler starts from.
#[derive(Clone, Copy)]
pub(super) struct Setup<'a> {
    /// The model as it was given, and in the coordinates that the sampler moves in.
    pub given: &'a Model,
    pub model: &'a Arc<Model>,
    pub device: &'a Device,
    /// A row of coordinates for each chain.
    pub starts: &'a [f64],
    pub seed: u64,
}

impl Setup<'_> {
    pub fn chains(&self) -> usize {
        self.starts.len() / self.model.dimension
    }

    pub fn lines<M: Machine<Settings = Settings>>(&self) -> Result<Lines<M>> {
        let mut lines = Lines::new(self.device, self.model, self.chains(), self.seed)?;
        lines.chains.set_points(self.starts)?;
        Ok(lines)
    }

    /// Rough scales, from a few prior draws.
    pub fn prior_spread(&self) -> Result<Spread> {
        let draws = self.given.to_form_of(self.model, &self.given.draw_prior(64, self.seed, u64::MAX)?);
        let spread = Spread::of_points(draws.chunks(self.model.dimension), &self.model.periods(), usize::MAX);
        Ok(spread.unwrap_or(Spread::unit(self.model.dimension)))
    }
}

/// The records of one job.
#[derive(Clone, Copy)]
pub(super) struct Seen<'a> {
    /// By chain and then by draw: the coordinates, the log likelihood and the statistics.
    pub records: &'a [f64],
    pub chains: usize,
    pub first_draw: usize,
    pub draws: usize,
}

impl<'a> Seen<'a> {
    pub fn record(&self, chain: usize, draw: usize) -> &'a [f64] {
        let width = self.records.len() / (self.chains * self.draws);
        &self.records[(chain * self.draws + draw) * width..][..width]
    }

    pub fn end(&self) -> usize {
        self.first_draw + self.draws
    }
}

/// What the draws after the warm-up came to.
pub(super) struct Outcome<'a> {
    pub tally: &'a Tally,
    /// Of all the chains together.
    pub draws: u64,
    pub chains: usize,
    /// Each statistic's kept values, chain after chain.
    pub stats: &'a [Vec<f64>],
}

pub(super) trait Transition: Send {
    /// The names of the statistics in each record.
    fn stats(&self) -> &'static [&'static str];

    /// Starts a warm-up, or a further one after `summary` found fault.
    fn begin_warmup(&mut self, from: usize, until: usize, summary: Option<&Summary>);

    /// The draw before which the warm-up next wants to see records.
    fn pause(&self, made: usize) -> usize;

    fn run(&mut self, job: Job, records: &mut [f64]) -> Result<Tally>;

    /// Learns from a job of the warm-up. Gives the evaluations that this took.
    fn adapt(&mut self, seen: Seen) -> Result<u64>;

    /// All that changes as it runs, but for the chains' positions.
    fn exchange(&mut self, archive: &mut Archive) -> std::io::Result<()>;

    /// ln Z from the draws since the warm-up, if the sampler gives it.
    fn log_evidence(&self) -> Option<Estimate> {
        None
    }

    /// Writes the sampler's name, its figures and its own failed checks.
    fn describe(&self, outcome: Outcome, summary: &mut Summary);
}

/// A stretch of the warm-up whose draws, from all chains, give the next scales. Each is half as long
/// as all before it, so that the first, rough scales are soon replaced.
#[derive(Serialize, Deserialize)]
pub(super) struct Window {
    pub start: usize,
    pub end: usize,
    /// About this many of its draws are kept, as rows of coordinates.
    wanted: usize,
    pub sample: Vec<f64>,
}

impl Window {
    /// The window from `start` of at least `shortest` draws, stretched to `last` if another would not fit.
    pub fn new(start: usize, shortest: usize, last: usize, wanted: usize) -> Self {
        let end = start + (start / 2).max(shortest);
        Self { start, end: if end + end / 4 > last { last.max(start) } else { end }, wanted, sample: vec![] }
    }

    pub fn for_covariance(start: usize, shortest: usize, last: usize, dimension: usize) -> Self {
        Self::new(start, shortest, last, COVARIANCE_DRAWS[0].max(COVARIANCE_DRAWS[1] * dimension))
    }

    pub fn observe(&mut self, seen: Seen, dimension: usize) {
        let chain_stride = seen.chains.div_ceil(self.wanted);
        let draw_stride = ((self.end - self.start) * seen.chains).div_ceil(self.wanted);
        for draw in (0..seen.draws).filter(|draw| (self.end - 1 - seen.first_draw - draw).is_multiple_of(draw_stride)) {
            for chain in (0..seen.chains).step_by(chain_stride) {
                self.sample.extend_from_slice(&seen.record(chain, draw)[..dimension]);
            }
        }
    }
}
