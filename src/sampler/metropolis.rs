//! Random-walk Metropolis, whose proposal is learnt from all the chains together.

use super::lines::{Directions, Lines, MetropolisMachine, Moves};
use super::spread::{DRAWS_PER_DIMENSION, Spread};
use super::transition::{Outcome, Seen, Setup, Transition, Window};
use crate::analysis::moments::mean;
use crate::archive::{Archive, exchange};
use crate::backend::machine::Machine;
use crate::backend::{Job, Tally};
use crate::{Result, Summary, random};
use std::io;

/// A step's length varies by this share either way, so that no lattice holds a chain.
const JITTER: f64 = 0.5;
/// The length is tuned after this many draws.
const TUNING_DRAWS: usize = 5;

pub(super) struct Metropolis {
    lines: Lines<MetropolisMachine>,
    spread: Spread,
    /// In standard deviations.
    length: f64,
    steps: usize,
    target_acceptance: f64,
    chains: usize,
    seed: u64,
    window: Window,
    warmup: [usize; 2],
}

impl Metropolis {
    pub fn new(setup: Setup, spread: Spread, steps: usize, target_acceptance: f64) -> Result<Self> {
        let mut lines = setup.lines()?;
        lines.settings.jitter = JITTER;
        let (chains, window) = (setup.chains(), Window::new(0, 0, 0, 1));
        Ok(Self {
            lines,
            spread,
            length: 2.38,
            steps,
            target_acceptance,
            chains,
            seed: setup.seed,
            window,
            warmup: [0; 2],
        })
    }

    /// The last fifth of the warm-up tunes only the length.
    fn open_window(&mut self, now: usize) {
        let (dimension, [from, until]) = (self.spread.sd.len(), self.warmup);
        let shortest = (2 * DRAWS_PER_DIMENSION * dimension).div_ceil(self.chains).max(10);
        self.window = Window::for_covariance(now, shortest, until - (until - from) / 5, dimension);
    }

    fn retune(&mut self, now: usize) {
        let moves = Moves::unbracketed(Directions::Random, self.length, self.steps);
        let mut rng = random::stream(self.seed, [random::DIRECTIONS, now as u64]);
        self.lines.set_moves(moves, std::slice::from_ref(&self.spread), &mut rng);
        self.lines.target_posterior()
    }
}

impl Transition for Metropolis {
    fn stats(&self) -> &'static [&'static str] {
        MetropolisMachine::STATS
    }

    fn begin_warmup(&mut self, from: usize, until: usize, _: Option<&Summary>) {
        self.warmup = [from, until];
        self.open_window(from);
        self.retune(from)
    }

    fn pause(&self, made: usize) -> usize {
        (made + TUNING_DRAWS).min(if made < self.window.end { self.window.end } else { self.warmup[1] })
    }

    fn run(&mut self, job: Job, records: &mut [f64]) -> Result<Tally> {
        self.lines.chains.run(job, records)
    }

    fn adapt(&mut self, seen: Seen) -> Result<u64> {
        let dimension = self.spread.sd.len();
        let rates: Vec<f64> = seen.records.chunks(dimension + 2).map(|record| record[dimension + 1]).collect();
        // Few steps show the rate too roughly to move the length much.
        let gain = ((rates.len() * self.steps) as f64 / 400.0).clamp(0.1, 0.5);
        self.length *= ((mean(&rates) + 0.01) / (self.target_acceptance + 0.01)).powf(gain);
        if seen.end() <= self.window.end {
            self.window.observe(seen, dimension);
        }
        if seen.end() == self.window.end {
            let draws = self.window.sample.chunks(dimension);
            if draws.len() >= DRAWS_PER_DIMENSION * dimension {
                self.spread = Spread::of_points(draws, &self.lines.periods, 0).unwrap_or(self.spread.clone());
            }
            self.open_window(seen.end());
        }
        self.retune(seen.end());
        Ok(0)
    }

    fn exchange(&mut self, archive: &mut Archive) -> io::Result<()> {
        exchange!(archive: self.spread, self.length, self.window, self.warmup)?;
        self.lines.exchange(archive)
    }

    fn describe(&self, outcome: Outcome, summary: &mut Summary) {
        summary.sampler = "metropolis".into();
        summary.acceptance = Some(mean(&outcome.stats[0]));
    }
}
