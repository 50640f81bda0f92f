//! Ensembles: each half of the walkers moves in turn, along directions made from the other half.
//!
//! With slices this is the sampler of Karamanis and Beutler (2021), and with Metropolis steps that of
//! Goodman and Weare (2010). A half takes several steps while the other stands still, which is as valid
//! as one, and keeps the device busy between visits to the host.

mod moves;

pub use moves::Move;

use super::lines::{Directions, Lines, LinesMachine, Moves, Settings, slice_counts};
use super::transition::{Outcome, Seen, Setup, Transition, Window};
use crate::analysis::moments::{centred, mean};
use crate::analysis::{Component, fit_mixture};
use crate::archive::{Archive, exchange};
use crate::backend::machine::{Machine, record_width};
use crate::backend::{Job, Route, Tally};
use crate::random::{self, Rng};
use crate::summary::MoveDetails;
use crate::{Result, Summary};
use moves::{Others, global_lines};
use nalgebra::DMatrix;
use rand::RngExt;
use rand::seq::SliceRandom;
use std::io;

/// A half gets this many directions, or this many for each dimension, and from as many walkers at most.
const LINES: [usize; 2] = [128, 2];
const MAX_COMPONENTS: usize = 8;
const MAX_EXPANSIONS: u32 = 10_000;

#[derive(Clone)]
pub(super) struct EnsembleSettings {
    /// With shares that sum to 1.
    pub moves: Vec<(Move, f64)>,
    pub steps: usize,
    pub is_slices: bool,
    /// One less than the dimension, in a sound stretch move.
    pub stretch_power: f64,
}

pub(super) struct Ensemble<M: Machine> {
    settings: EnsembleSettings,
    lines: Lines<M>,
    seed: u64,
    walkers: Vec<f64>,
    /// Each move's scale, which only slices tune.
    mus: Vec<f64>,
    mixture: Option<Vec<Component>>,
    window: Window,
    warmup: usize,
    moved: Vec<f64>,
}

impl<M: Machine<Settings = Settings>> Ensemble<M> {
    pub fn new(setup: Setup, settings: EnsembleSettings) -> Result<Self> {
        let mut lines = setup.lines()?;
        lines.settings.stretch_power = settings.stretch_power;
        Ok(Self {
            mus: vec![1.0; settings.moves.len()],
            settings,
            lines,
            seed: setup.seed,
            walkers: setup.starts.to_vec(),
            mixture: None,
            window: Window::new(0, 0, 0, 1),
            warmup: 0,
            moved: vec![],
        })
    }

    /// A slice's first bracket is twice as long as its direction.
    fn directions(&self, chosen: usize, still: &[u32], may_jump: bool, rng: &mut Rng) -> DMatrix<f64> {
        let (dimension, mu) = (self.lines.periods.len(), self.mus[chosen]);
        let count = LINES[0].max(LINES[1] * dimension).min(still.len() * self.settings.steps);
        let rows = still
            .iter()
            .take(count.max(2 * dimension))
            .map(|&row| &self.walkers[row as usize * dimension..][..dimension]);
        let others = Others { walkers: rows.collect(), periods: &self.lines.periods };
        match (self.settings.moves[chosen].0, &self.mixture) {
            (Move::Stretch, _) => DMatrix::from_vec(dimension, others.walkers.len(), others.walkers.concat()),
            _ if !self.settings.is_slices => others.evolution_steps(count, rng),
            (Move::Global, Some(mixture)) => global_lines(mixture, mu, may_jump, count, rng),
            (Move::Gaussian | Move::Global, _) => others.gaussians(count, rng) * mu,
            (Move::Kde, _) => others.smoothed_differences(count, rng) * mu,
            (Move::Differential, _) => others.differences(count, rng) * mu,
        }
    }

    /// Moves one half, and leaves its records in `moved`. `turn` counts halves.
    fn move_half(&mut self, [moving, still]: [&[u32]; 2], turn: usize, rng: &mut Rng) -> Result<Tally> {
        let EnsembleSettings { ref moves, steps, is_slices, .. } = self.settings;
        let mut left: f64 = rng.random();
        let is_reached = |&(_, share): &(Move, f64)| {
            left -= share;
            left < 0.0
        };
        let chosen = moves.iter().position(is_reached).unwrap_or(0);
        // Jumps between modes say nothing of the scale within one.
        let is_tuning =
            is_slices && turn < 2 * self.warmup && (moves[chosen].0 != Move::Global || turn.is_multiple_of(4));
        let directions = self.directions(chosen, still, !is_tuning, rng);
        let plain = Moves::unbracketed(Directions::Random, if is_slices { 2.0 } else { 1.0 }, steps);
        self.lines.settings.stretching = (moves[chosen].0 == Move::Stretch).into();
        self.lines.set_lines(Moves { max_expansions: MAX_EXPANSIONS, ..plain }, directions.as_slice());
        self.lines.target_posterior();

        let routes: Vec<Route> = moving.iter().map(|&row| [row; 2]).collect();
        self.moved.resize(routes.len() * record_width::<M>(self.lines.periods.len()), 0.0);
        let tally =
            self.lines.chains.run(Job { routes: &routes, first_draw: turn as u32, draws: 1 }, &mut self.moved)?;
        if is_tuning {
            // The scale is right when brackets grow as often as they shrink. The extra counts damp a small ensemble's noise.
            let counts = LinesMachine::name_counts(&tally.counts);
            let [expansions, shrinks] = [counts.expansions, counts.shrinks].map(|count| count as f64 + 50.0);
            self.mus[chosen] = (self.mus[chosen] * 2.0 * expansions / (expansions + shrinks)).clamp(1e-9, 1e3);
        }
        Ok(tally)
    }
}

impl<M: Machine<Settings = Settings>> Transition for Ensemble<M> {
    fn stats(&self) -> &'static [&'static str] {
        M::STATS
    }

    fn begin_warmup(&mut self, from: usize, until: usize, _: Option<&Summary>) {
        self.warmup = until;
        self.window = Window::for_covariance(from, until / 8 + 1, until - (until - from) / 5, self.lines.periods.len());
    }

    fn pause(&self, made: usize) -> usize {
        if made < self.window.end { self.window.end } else { self.warmup }
    }

    fn run(&mut self, job: Job, records: &mut [f64]) -> Result<Tally> {
        let (dimension, draws, mut tally) = (self.lines.periods.len(), job.draws as usize, Tally::default());
        let width = record_width::<M>(dimension);
        for (draw, number) in (job.first_draw as usize..).take(draws).enumerate() {
            let mut rng = random::stream(self.seed, [random::DIRECTIONS, number as u64]);
            let mut rows: Vec<u32> = (0..job.routes.len() as u32).collect();
            rows.shuffle(&mut rng);
            let (first, second) = rows.split_at(rows.len() / 2);
            for (half, halves) in [[first, second], [second, first]].into_iter().enumerate() {
                tally.add(self.move_half(halves, 2 * number + half, &mut rng)?);
                for (&row, record) in halves[0].iter().zip(self.moved.chunks(width)) {
                    self.walkers[row as usize * dimension..][..dimension].copy_from_slice(&record[..dimension]);
                    records[(row as usize * draws + draw) * width..][..width].copy_from_slice(record);
                }
            }
        }
        Ok(tally)
    }

    /// The global move's mixture comes from the warm-up's draws, which place the modes better than one half could.
    fn adapt(&mut self, seen: Seen) -> Result<u64> {
        let dimension = self.lines.periods.len();
        if seen.end() <= self.window.end && self.settings.moves.iter().any(|&(kind, _)| kind == Move::Global) {
            self.window.observe(seen, dimension);
            if seen.end() == self.window.end {
                let (points, _) = centred(self.window.sample.chunks(dimension), &self.lines.periods);
                self.mixture =
                    fit_mixture(&points, &vec![1.0; points.ncols()], MAX_COMPONENTS, self.seed).or(self.mixture.take());
                self.begin_warmup(seen.end(), self.warmup, None);
            }
        }
        Ok(0)
    }

    fn exchange(&mut self, archive: &mut Archive) -> io::Result<()> {
        exchange!(archive: self.mus, self.mixture, self.window, self.warmup)
    }

    fn describe(&self, outcome: Outcome, summary: &mut Summary) {
        let EnsembleSettings { ref moves, steps, is_slices, .. } = self.settings;
        let details = |(&(kind, share), &mu): (&(Move, f64), &f64)| {
            (kind.name(), MoveDetails { share, mu: is_slices.then_some(mu) })
        };
        summary.moves = Some(moves.iter().zip(&self.mus).map(details).collect());
        summary.sampler = if is_slices { "ensemble" } else { "stretch" }.into();
        if is_slices {
            slice_counts(outcome.tally, outcome.draws * steps as u64, summary);
        } else {
            summary.acceptance = Some(mean(&outcome.stats[0]));
        }
    }
}
