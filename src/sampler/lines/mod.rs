//! The host's side of shaders/machine/lines.wgsl: slice steps along a table of directions.

use super::spread::Spread;
use crate::backend::machine::{Machine, generated};
use crate::backend::{self, Chains, Tally};
use crate::model::EXCLUDED;
use crate::random::Rng;
use crate::summary::SliceCounts;
use crate::{Device, Model, Result, Summary};
use rand::seq::SliceRandom;

generated!(lines);
pub(super) use lines::Generated as LinesMachine;

/// Random bases in a table: as many as fit this many numbers, up to [`MAX_BASES`].
const TABLE_NUMBERS: usize = 1 << 15;
const MAX_BASES: usize = 256;
/// The most loops over a vector in one turn.
const PASSES: usize = 12;
/// A run is not trusted if more than this share of its slice steps found no point.
const STUCK_SHARE: f64 = 0.01;
/// Shuffled sweeps of the axes in a schedule.
const AXIS_SWEEPS: usize = 64;

/// How a slice step finds the bracket that it samples from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Interval {
    /// Grow by one width at a time: the cheaper way when the width is about right.
    #[default]
    SteppingOut,
    /// Double the bracket: the cheaper way when the width may be far too small.
    Doubling,
}

/// Which directions to slice along.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Directions {
    Axes,
    /// Sweeps through bases that are orthogonal once whitened, in random orientations.
    Random,
    /// Sweeps through a triangular and a principal basis in turn. Unlike random directions, most of these
    /// stay inside a mode, and a few run between modes.
    Mixed,
}

/// How chains move.
#[derive(Clone, Copy, Debug)]
pub(super) struct Moves {
    pub directions: Directions,
    /// The first bracket, in standard deviations.
    pub width: f64,
    pub interval: Interval,
    pub max_expansions: u32,
    pub steps: usize,
}

/// A machine's chains, with their settings.
pub(super) struct Lines {
    pub chains: Box<dyn Chains<LinesMachine>>,
    pub periods: Vec<[f64; 2]>,
    settings: lines::Settings,
    table: Vec<f64>,
}

impl Lines {
    /// At first a draw only evaluates its starting point.
    pub fn new(device: &Device, model: &Model, chains: usize, seed: u64) -> Result<Self> {
        let periods = model.periods();
        let settings = lines::Settings {
            seed_low: seed as u32,
            seed_high: (seed >> 32) as u32,
            dimension: model.dimension as u32,
            periodic: periods.iter().any(|[_, period]| *period > 0.0).into(),
            ..Default::default()
        };
        let mut lines = Self { chains: backend::prepare(device, model, chains)?, periods, settings, table: vec![] };
        let still = Moves {
            directions: Directions::Axes,
            width: 1.0,
            interval: Interval::SteppingOut,
            max_expansions: 0,
            steps: 0,
        };
        lines.set_moves(still, &[Spread::unit(model.dimension)], &mut crate::random::stream(0, []));
        lines.target_posterior()?;
        Ok(lines)
    }

    /// Takes effect when a target is next set. With two spreads, each half of the chains has its own.
    pub fn set_moves(&mut self, moves: Moves, spreads: &[Spread], rng: &mut Rng) {
        let dimension = self.periods.len();
        self.table.clear();
        let (bases, sweeps) = match moves.directions {
            Directions::Axes => (1, if moves.steps == 0 { 1 } else { AXIS_SWEEPS }),
            Directions::Random => {
                let bases = (TABLE_NUMBERS / dimension.pow(2)).clamp(1, MAX_BASES);
                (bases, bases.max(4))
            }
            Directions::Mixed => (2, 4),
        };
        for (spread, basis) in spreads.iter().flat_map(|spread| (0..bases).map(move |basis| (spread, basis))) {
            match (moves.directions, basis) {
                (Directions::Axes, _) => self.table.extend(&spread.sd),
                (Directions::Mixed, 0) => self.table.extend(&spread.triangular_basis(rng)),
                (Directions::Mixed, _) => self.table.extend(&spread.principal_basis()),
                (Directions::Random, _) => self.table.extend(&spread.random_basis(rng)),
            }
        }
        self.table.iter_mut().for_each(|length| *length *= moves.width);

        let schedule_start = self.table.len();
        for (half, sweep) in (0..spreads.len()).flat_map(|half| (0..sweeps).map(move |sweep| (half, sweep))) {
            let (first_line, start) = ((half * bases + sweep % bases) * dimension, self.table.len());
            self.table.extend((first_line..first_line + dimension).map(|line| line as f64));
            self.table[start..].shuffle(rng);
        }
        // A draw of whole sweeps starts where one does. Any other must be able to reach every direction.
        let entry_spacing = if moves.steps.is_multiple_of(dimension) { dimension } else { 1 };
        self.settings = lines::Settings {
            steps: moves.steps as u32,
            doubling: (moves.interval == Interval::Doubling).into(),
            max_expansions: moves.max_expansions,
            along_axes: (moves.directions == Directions::Axes).into(),
            schedule_start: schedule_start as u32,
            schedule_length: (sweeps * dimension) as u32,
            periods_start: self.table.len() as u32,
            entries: (sweeps * dimension / entry_spacing) as u32,
            entry_spacing: entry_spacing as u32,
            ..self.settings
        };
        self.table.extend(self.periods.as_flattened());
    }

    pub fn target_posterior(&mut self) -> Result<()> {
        self.chains.tune(
            lines::Settings { power: 1.0, threshold: EXCLUDED, second_half: u32::MAX, ..self.settings },
            &self.table,
            PASSES,
        )
    }

    /// Targets the prior where the log likelihood, as the device computes it, exceeds `threshold`.
    /// Chains from `second_half` on take their directions from the second spread.
    pub fn target_prior_above(&mut self, threshold: f64, second_half: usize) -> Result<()> {
        let (threshold, second_half) = (threshold.max(EXCLUDED), second_half as u32);
        self.chains.tune(lines::Settings { power: 0.0, threshold, second_half, ..self.settings }, &self.table, PASSES)
    }
}

/// Writes what the slice steps did, and whether too many found no point.
pub(super) fn slice_counts(tally: &Tally, slice_steps: u64, summary: &mut Summary) {
    let lines::Counts { expansions, shrinks, expansion_caps, shrink_caps } = LinesMachine::name_counts(&tally.counts);
    summary.slices = SliceCounts { slice_steps, expansions, shrinks, expansion_caps, shrink_caps };
    if shrink_caps as f64 > STUCK_SHARE * slice_steps as f64 {
        summary.distrust(format!(
            "{shrink_caps} of {slice_steps} slice steps found no point, even beside their start; the likelihood may not give the same value twice"
        ));
    }
}

#[cfg(test)]
mod tests;
