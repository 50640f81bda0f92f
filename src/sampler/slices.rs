//! Coordinate and hit-and-run slice sampling, with scales learnt from all the chains together.

use super::lines::{Directions, Interval, Lines, Moves, slice_counts};
use super::spread::Spread;
use super::transition::{Outcome, Seen, Transition, Window};
use crate::analysis::moments::centred;
use crate::backend::{Job, Tally};
use crate::{Device, Model, Result, Summary, random};
use nalgebra::DMatrix;

/// A window's covariance takes about this many draws, or this many for each dimension.
const WINDOW_DRAWS: [usize; 2] = [8192, 64];
/// Correlations are estimated from this many draws for each dimension, or more.
const DRAWS_PER_DIMENSION: usize = 8;
/// Left to choose, chains leave the axes if fixing the other coordinates narrows one by more than this.
const NARROWING: f64 = 1.5;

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

#[derive(Clone)]
pub(super) struct SliceSettings {
    /// None leaves the choice to the warm-up.
    pub directions: Option<Directions>,
    pub steps: usize,
    pub interval: Interval,
    pub width: f64,
    pub max_expansions: u32,
    pub scales: Scales,
}

pub(super) struct Slices<'a> {
    model: &'a Model,
    settings: SliceSettings,
    seed: u64,
    lines: Lines,
    spread: Spread,
    directions: Directions,
    window: Window,
    warmup: usize,
}

impl<'a> Slices<'a> {
    pub fn new(model: &'a Model, settings: SliceSettings, device: &Device, starts: &[f64], seed: u64) -> Result<Self> {
        let dimension = model.dimension;
        let mut lines = Lines::new(device, model, starts.len() / dimension, seed)?;
        lines.chains.set_points(starts)?;
        let spread = match &settings.scales {
            Scales::Learnt => {
                Spread::of_points(model.draw_prior(64, seed, u64::MAX)?.chunks(dimension), &lines.periods, usize::MAX)
            }
            Scales::OfDraws(draws) => Spread::of_points(draws.chunks(dimension), &lines.periods, 2 * dimension),
            Scales::Unit | Scales::Given(_) => None,
        };
        let mut window = Window::new(0, 0, 0, 1);
        if matches!(settings.scales, Scales::Given(_)) {
            window.sample = starts.to_vec();
        }
        Ok(Self {
            model,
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
    fn retune(&mut self, now: usize) -> Result<()> {
        self.learn();
        let SliceSettings { directions, steps, interval, width, max_expansions, ref scales } = self.settings;
        self.directions = directions
            .unwrap_or_else(|| if self.spread.narrowing() > NARROWING { Directions::Random } else { Directions::Axes });
        let mut moves = Moves { directions: self.directions, width, interval, max_expansions, steps };
        if matches!(scales, Scales::Learnt) && 4 * now < self.warmup {
            // The first scales may be out by many powers of ten.
            moves = Moves { interval: Interval::Doubling, max_expansions: 20, ..moves };
        }
        self.lines.set_moves(
            moves,
            std::slice::from_ref(&self.spread),
            &mut random::stream(self.seed, [random::DIRECTIONS, now as u64]),
        );
        self.window = Window::new(now, 2, self.warmup, WINDOW_DRAWS[0].max(WINDOW_DRAWS[1] * self.model.dimension));
        self.lines.target_posterior()
    }
}

impl Transition for Slices<'_> {
    fn stats(&self) -> &'static [&'static str] {
        &[]
    }

    fn begin_warmup(&mut self, from: usize, until: usize, _: Option<&Summary>) -> Result<()> {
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
            self.retune(seen.end())?;
        }
        Ok(0)
    }

    fn describe(&self, outcome: Outcome, summary: &mut Summary) {
        summary.sampler = if self.directions == Directions::Axes { "coordinate" } else { "hit-and-run" }.into();
        slice_counts(outcome.tally, outcome.draws * self.settings.steps as u64, summary);
        if !summary.trusted && 4 * summary.slices.expansion_caps > summary.slices.slice_steps {
            summary
                .distrust("slices reach without end: the posterior may be improper, or `--width` far too small".into());
        }
    }
}
