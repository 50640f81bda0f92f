//! Non-reversible parallel tempering (Syed and others 2022), with many ladders on one schedule.
//!
//! A scan moves every rung by slices, and then offers swaps across the even gaps or the odd ones, in
//! strict turn. Rung 0 starts each scan at a fresh prior draw.

mod ladder;
mod stones;

pub(super) use ladder::MAX_RUNGS;

use super::lines::{Directions, Lines, Target, slice_counts};
use super::prior_check::likelihood_span;
use super::slices::{NARROWING, SliceSettings};
use super::spread::{DRAWS_PER_DIMENSION, Spread};
use super::transition::{Outcome, Seen, Setup, Transition, Window};
use crate::analysis::Estimate;
use crate::archive::{Archive, exchange};
use crate::backend::{Job, Tally, in_place};
use crate::model::EXCLUDED;
use crate::summary::TemperingDetails;
use crate::{Model, Result, Summary, random};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use std::io;
use std::sync::Arc;
use stones::Stones;

/// Prior draws are made for this many scans at a time.
const PRIOR_SCANS: usize = 16;
/// In more dimensions, a table of dense directions for every rung would be too large.
const DENSE_DIMENSION: usize = 128;
/// A run needs this many round trips, and one for each ladder.
const FEWEST_TRIPS: u64 = 100;

/// Which end of the ladder a replica last touched.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Heading {
    Unknown,
    Up,
    Down,
}

pub(super) struct Tempering {
    model: Arc<Model>,
    settings: SliceSettings,
    rungs: Option<usize>,
    seed: u64,
    ladders: usize,
    lines: Lines,
    powers: Vec<f64>,
    spreads: Vec<Spread>,
    /// One for each rung. The ladder is respaced when they close.
    windows: Vec<Window>,
    warmup: [usize; 2],
    /// By rung and then by ladder: the coordinates and the log likelihood.
    replicas: Vec<f64>,
    headings: Vec<Heading>,
    prior_draws: Vec<f64>,
    /// For each gap, the sum of the swaps' chances of rejection, and their number.
    rejections: Vec<[f64; 2]>,
    round_trips: u64,
    stones: Stones,
}

impl Tempering {
    pub fn new(setup: Setup, settings: SliceSettings, rungs: Option<usize>) -> Result<Self> {
        let Setup { model, device, starts, seed, .. } = setup;
        let powers = ladder::first_ladder(likelihood_span(model, 64, seed)?, model.dimension, rungs);
        let rung: Vec<f64> =
            starts.chunks(model.dimension).flat_map(|start| start.iter().chain(&[0.0])).copied().collect();
        Ok(Self {
            model: model.clone(),
            settings,
            rungs,
            seed,
            ladders: setup.chains(),
            lines: Lines::new(device, model, setup.chains() * powers.len(), seed)?,
            spreads: vec![setup.prior_spread()?; powers.len()],
            replicas: rung.repeat(powers.len()),
            powers,
            windows: vec![],
            warmup: [0; 2],
            headings: vec![],
            prior_draws: vec![],
            rejections: vec![],
            round_trips: 0,
            stones: Stones::default(),
        })
    }

    fn rejection_rates(&self) -> Vec<f64> {
        self.rejections.iter().map(|[sum, count]| sum / count.max(1.0)).collect()
    }

    /// Each new rung takes the replicas and the scales of the nearest old one.
    fn respace(&mut self) {
        let (dimension, rung_len) = (self.model.dimension, self.replicas.len() / self.powers.len());
        let dense_from = if dimension <= DENSE_DIMENSION { DRAWS_PER_DIMENSION * dimension } else { usize::MAX };
        for (spread, window) in self.spreads.iter_mut().zip(&self.windows) {
            let draws = Some(window.sample.chunks(dimension)).filter(|draws| draws.len() >= DRAWS_PER_DIMENSION);
            *spread = draws
                .and_then(|draws| Spread::of_points(draws, &self.lines.periods, dense_from))
                .unwrap_or(spread.clone());
        }
        let powers = ladder::respace(&self.powers, &self.rejection_rates(), self.rungs);
        let sources: Vec<usize> = powers.iter().map(|&power| ladder::nearest(&self.powers, power)).collect();
        self.replicas =
            sources.iter().flat_map(|rung| &self.replicas[rung * rung_len..][..rung_len]).copied().collect();
        self.spreads = sources.iter().map(|&rung| self.spreads[rung].clone()).collect();
        self.powers = powers;
    }

    /// Opens the next windows. The last fifth of the warm-up has none, so that replicas settle on the final ladder.
    fn retune(&mut self, now: usize) {
        let ([from, until], rungs) = (self.warmup, self.powers.len());
        let window = |_| Window::new(now, 4, until - (until - from) / 5, 1024.max(32 * self.model.dimension));
        self.windows = (0..rungs).map(window).collect();
        self.headings = vec![Heading::Unknown; rungs * self.ladders];
        self.rejections = vec![[0.0; 2]; rungs - 1];
        let is_correlated = self.spreads.iter().any(|spread| spread.narrowing() > NARROWING);
        let moves = self.settings.moves(if is_correlated { Directions::Mixed } else { Directions::Axes });
        let mut rng = random::stream(self.seed, [random::DIRECTIONS, now as u64]);
        self.lines.set_moves(moves.searching_if(8 * now < until), &self.spreads, &mut rng);
        // The prior's rung must also reach where L = 0.
        let target = |&power: &f64| Target { power, threshold: if power > 0.0 { EXCLUDED } else { 100.0 * EXCLUDED } };
        self.lines.set_targets(&self.powers.iter().map(target).collect::<Vec<_>>(), self.ladders)
    }

    fn explore(&mut self, scan: usize) -> Result<Tally> {
        let (dimension, rung_len) = (self.model.dimension, self.ladders * self.model.dimension);
        if self.prior_draws.is_empty() {
            self.prior_draws = self.model.draw_prior(PRIOR_SCANS * self.ladders, self.seed, 1 << 32 | scan as u64)?;
        }
        let mut points = self.prior_draws.split_off(self.prior_draws.len() - rung_len);
        self.replicas.chunks(dimension + 1).skip(self.ladders).for_each(|replica| points.extend(&replica[..dimension]));
        self.lines.chains.set_points(&points)?;
        let routes = in_place(self.headings.len());
        self.lines.chains.run(Job { routes: &routes, first_draw: scan as u32, draws: 1 }, &mut self.replicas)
    }

    fn communicate(&mut self, scan: usize) {
        let (ladders, width, is_kept) = (self.ladders, self.model.dimension + 1, scan >= self.warmup[1]);
        let likelihoods: Vec<f64> = self.replicas.chunks(width).map(|replica| replica[width - 1]).collect();
        if is_kept {
            self.stones.add(&self.powers, &likelihoods);
        }
        let mut rng = random::stream(self.seed, [random::SWAPS, scan as u64]);
        // No spacing would let a point with L = 0 climb, so it has no part in the rates.
        for low in (0..likelihoods.len() - ladders).filter(|&low| likelihoods[low] > EXCLUDED) {
            let (gap, high) = (low / ladders, low + ladders);
            let chance =
                ((self.powers[gap + 1] - self.powers[gap]) * (likelihoods[low] - likelihoods[high])).exp().min(1.0);
            self.rejections[gap] = [self.rejections[gap][0] + 1.0 - chance, self.rejections[gap][1] + 1.0];
            if gap % 2 == scan % 2 && rng.random::<f64>() < chance {
                let (below, above) = self.replicas.split_at_mut(high * width);
                below[low * width..][..width].swap_with_slice(&mut above[..width]);
                self.headings.swap(low, high);
            }
        }
        for heading in self.headings.iter_mut().rev().take(ladders).filter(|heading| **heading == Heading::Up) {
            *heading = Heading::Down;
        }
        for heading in &mut self.headings[..ladders] {
            self.round_trips += u64::from(is_kept && *heading == Heading::Down);
            *heading = Heading::Up;
        }
    }
}

impl Transition for Tempering {
    fn stats(&self) -> &'static [&'static str] {
        &[]
    }

    fn begin_warmup(&mut self, from: usize, until: usize, _: Option<&Summary>) {
        (self.warmup, self.round_trips, self.stones) = ([from, until], 0, Stones::default());
        self.retune(from)
    }

    fn pause(&self, made: usize) -> usize {
        if made < self.windows[0].end { self.windows[0].end } else { self.warmup[1] }
    }

    fn run(&mut self, job: Job, records: &mut [f64]) -> Result<Tally> {
        let (width, draws, mut tally) = (self.model.dimension + 1, job.draws as usize, Tally::default());
        for (draw, scan) in (job.first_draw as usize..).take(draws).enumerate() {
            tally.add(self.explore(scan)?);
            let rungs = self.replicas.chunks(self.ladders * width);
            for (window, records) in self.windows.iter_mut().zip(rungs).filter(|(window, _)| scan < window.end) {
                window.observe(Seen { records, chains: self.ladders, first_draw: scan, draws: 1 }, width - 1);
            }
            self.communicate(scan);
            let top = &self.replicas[self.replicas.len() - self.ladders * width..];
            for (chain, replica) in records.chunks_mut(draws * width).zip(top.chunks(width)) {
                chain[draw * width..][..width].copy_from_slice(replica);
            }
        }
        Ok(tally)
    }

    fn adapt(&mut self, seen: Seen) -> Result<u64> {
        if seen.end() == self.windows[0].end {
            self.respace();
            self.retune(seen.end());
        }
        Ok(0)
    }

    fn log_evidence(&self) -> Option<Estimate> {
        let found = self.stones.log_evidence(self.powers.len() - 1)?;
        Some(Estimate { mean: found.mean + self.model.likelihood.offset, ..found })
    }

    fn exchange(&mut self, archive: &mut Archive) -> io::Result<()> {
        exchange!(archive: self.powers, self.spreads, self.windows, self.warmup, self.replicas, self.headings)?;
        exchange!(archive: self.prior_draws, self.rejections, self.round_trips, self.stones)?;
        self.lines.exchange(archive)
    }

    fn describe(&self, outcome: Outcome, summary: &mut Summary) {
        let (rejections, round_trips) = (self.rejection_rates(), self.round_trips);
        summary.sampler = "tempering".into();
        slice_counts(outcome.tally, outcome.draws * (self.powers.len() * self.settings.steps) as u64, summary);
        let wanted = FEWEST_TRIPS.max(self.ladders as u64);
        if round_trips < wanted {
            summary.distrust(format!(
                "only {round_trips} replicas went from the prior to the posterior and back, and the weights of modes and ln Z need {wanted}; use more `--draws` or `--rungs`"
            ));
        }
        let barrier = rejections.iter().sum();
        summary.tempering = Some(TemperingDetails { powers: self.powers.clone(), rejections, barrier, round_trips });
    }
}
