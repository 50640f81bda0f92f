//! Coordinate, hit-and-run, block and elliptical slice sampling, with scales learnt from all the chains together.

use super::lines::{Directions, Interval, Lines, Moves, Settings, slice_counts};
use super::spread::{DRAWS_PER_DIMENSION, Spread};
use super::transition::{Outcome, Seen, Setup, Transition, Window};
use crate::analysis::moments::centred;
use crate::archive::{Archive, exchange};
use crate::backend::machine::Machine;
use crate::backend::{Job, Tally};
use crate::{Model, Result, Summary, random};
use nalgebra::DMatrix;
use std::io;
use std::sync::Arc;

/// Left to choose, chains leave the axes if fixing the other coordinates narrows one by more than this.
pub(super) const NARROWING: f64 = 1.5;

/// Beside this many operations for each dimension, a step off the axes costs no more, so a smaller gain is worth it.
const COSTLY: usize = 200;
const COSTLY_NARROWING: f64 = 1.15;

/// Where the scales come from.
#[derive(Clone)]
pub(super) enum Scales {
    Unit,
    Learnt,
    /// A covariance of the parameters' values.
    Given(DMatrix<f64>),
    /// The covariance of these rows of coordinates.
    OfDraws(Vec<f64>),
}

/// Which coordinates move together.
#[derive(Clone)]
pub(super) enum Grouping {
    Any,
    Blocks(Vec<Vec<usize>>),
    /// Those with standard normal priors, around ellipses.
    Gaussians(Vec<bool>),
}

#[derive(Clone)]
pub(super) struct SliceSettings {
    /// None leaves the choice to the warm-up.
    pub directions: Option<Directions>,
    pub steps: usize,
    pub interval: Interval,
    pub width: f64,
    pub max_expansions: u32,
    pub scales: Scales,
    pub grouping: Grouping,
}

impl SliceSettings {
    pub fn moves(&self, directions: Directions) -> Moves {
        let Self { steps, interval, width, max_expansions, .. } = *self;
        Moves { directions, width, interval, max_expansions, steps }
    }
}

pub(super) struct Slices<M: Machine> {
    model: Arc<Model>,
    settings: SliceSettings,
    seed: u64,
    lines: Lines<M>,
    pub spread: Spread,
    directions: Directions,
    window: Window,
    warmup: usize,
}

impl<M: Machine<Settings = Settings>> Slices<M> {
    pub fn new(setup: Setup, settings: SliceSettings) -> Result<Self> {
        let (Setup { model, starts, seed, .. }, lines) = (setup, setup.lines::<M>()?);
        let dimension = model.dimension;
        let spread = match &settings.scales {
            Scales::Learnt => Some(setup.prior_spread()?),
            Scales::OfDraws(draws) => Spread::of_points(draws.chunks(dimension), &lines.periods, 2 * dimension),
            Scales::Unit | Scales::Given(_) => None,
        };
        let mut window = Window::new(0, 0, 0, 1);
        if matches!(settings.scales, Scales::Given(_)) {
            window.sample = starts.to_vec();
        }
        Ok(Self {
            model: model.clone(),
            settings,
            seed,
            lines,
            spread: spread.unwrap_or(Spread::unit(dimension)),
            directions: Directions::Axes,
            window,
            warmup: 0,
        })
    }

    fn learn(&mut self) {
        let (dimension, periods) = (self.model.dimension, &self.lines.periods);
        let draws = self.window.sample.chunks(dimension);
        let learnt = match &self.settings.scales {
            Scales::Given(covariance) if draws.len() > 0 => {
                // It is carried from the parameters' values to their coordinates at the chains' mean.
                let slopes = self.model.value_slopes(centred(draws, periods).1.as_slice());
                let carried = covariance.map_with_location(|i, j, entry| entry / slopes[i] / slopes[j]);
                slopes.iter().all(|slope| slope.is_normal()).then(|| Spread::of_covariance(carried))
            }
            Scales::Learnt if draws.len() >= DRAWS_PER_DIMENSION => {
                let along_axes = self.settings.directions == Some(Directions::Axes);
                Spread::of_points(draws, periods, if along_axes { usize::MAX } else { DRAWS_PER_DIMENSION * dimension })
            }
            _ => None,
        };
        if let Some(spread) = learnt {
            self.spread = spread;
        }
    }

    /// Closes the window at `now`, tunes the machine, and opens the next.
    fn retune(&mut self, now: usize) {
        self.learn();
        let limit = if self.model.turn_work() > COSTLY * self.model.dimension { COSTLY_NARROWING } else { NARROWING };
        let chosen = || if self.spread.narrowing() > limit { Directions::Random } else { Directions::Axes };
        self.directions = self.settings.directions.unwrap_or_else(chosen);
        let is_early = matches!(self.settings.scales, Scales::Learnt) && 4 * now < self.warmup;
        let mut spread = self.spread.clone();
        match &self.settings.grouping {
            Grouping::Any => {}
            Grouping::Blocks(blocks) => spread = spread.in_blocks(blocks),
            Grouping::Gaussians(marks) => spread.sd.iter_mut().zip(marks).for_each(|(sd, &is)| *sd *= f64::from(!is)),
        }
        let moves = self.settings.moves(self.directions).searching_if(is_early);
        self.lines.set_moves(moves, &[spread], &mut random::stream(self.seed, [random::DIRECTIONS, now as u64]));
        self.window = Window::for_covariance(now, 2, self.warmup, self.model.dimension);
        self.lines.target_posterior()
    }
}

impl<M: Machine<Settings = Settings>> Transition for Slices<M> {
    fn stats(&self) -> &'static [&'static str] {
        &[]
    }

    fn begin_warmup(&mut self, from: usize, until: usize, _: Option<&Summary>) {
        self.warmup = until;
        self.retune(from)
    }

    fn pause(&self, _: usize) -> usize {
        self.window.end
    }

    fn run(&mut self, job: Job, records: &mut [f64]) -> Result<Tally> {
        self.lines.chains.run(job, records)
    }

    fn adapt(&mut self, seen: Seen) -> Result<u64> {
        self.window.observe(seen, self.model.dimension);
        if seen.end() == self.window.end {
            self.retune(seen.end());
        }
        Ok(0)
    }

    fn exchange(&mut self, archive: &mut Archive) -> io::Result<()> {
        exchange!(archive: self.spread, self.directions, self.window, self.warmup)?;
        self.lines.exchange(archive)
    }

    fn describe(&self, outcome: Outcome, summary: &mut Summary) {
        let name = match self.settings.grouping {
            Grouping::Any if self.directions == Directions::Axes => "coordinate",
            Grouping::Any => "hit-and-run",
            Grouping::Blocks(_) => "block",
            Grouping::Gaussians(_) => "elliptical",
        };
        summary.sampler = name.into();
        slice_counts(outcome.tally, outcome.draws * self.settings.steps as u64, summary);
        if !summary.trusted && 4 * summary.slices.expansion_caps > summary.slices.slice_steps {
            summary
                .distrust("slices reach without end: the posterior may be improper, or `--width` far too small".into());
        }
    }
}
