//! The host's side of shaders/machine/directions.wgsl: steps along a table of directions.

use super::spread::Spread;
use crate::archive::{Archive, exchange};
use crate::backend::machine::{Machine, generated};
use crate::backend::{Chains, Tally};
use crate::model::EXCLUDED;
use crate::random::Rng;
use crate::summary::SliceCounts;
use crate::{Device, Model, Result, Summary};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use std::io;

generated!(lines);
generated!(ellipse, use super::Settings;);
generated!(metropolis, use super::Settings;);
pub(super) use ellipse::Generated as EllipseMachine;
pub(super) use lines::{Generated as LinesMachine, Settings};
pub(super) use metropolis::Generated as MetropolisMachine;

/// Random bases in a table: as many as fit this many numbers, up to [`MAX_BASES`].
const TABLE_NUMBERS: usize = 1 << 15;
const MAX_BASES: usize = 256;
/// The most loops over a vector in one turn.
const PASSES: usize = 16;
/// A run is not trusted if more than this share of its slice steps found no point.
const STUCK_SHARE: f64 = 0.01;
/// Shuffled sweeps of the axes in a schedule.
const AXIS_SWEEPS: usize = 64;

/// How a slice step finds the bracket that it samples from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Interval {
    /// Grow by one width at a time: the cheaper way when the width is about right.
    #[default]
    SteppingOut,
    /// Double the bracket: the cheaper way when the width may be far too small.
    Doubling,
}

/// Which directions to step along.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Directions {
    Axes,
    /// Sweeps through bases that are orthogonal once whitened, in random orientations.
    Random,
    /// Sweeps through a triangular and a principal basis in turn. Unlike random directions, most of these
    /// stay inside a mode, and a few run between modes. Each of a spread's parts adds a sweep of its own.
    Mixed,
}

/// How chains move. Metropolis steps have no bracket to grow.
#[derive(Clone, Copy, Debug)]
pub(super) struct Moves {
    pub directions: Directions,
    /// The first bracket or the step, in standard deviations.
    pub width: f64,
    pub interval: Interval,
    pub max_expansions: u32,
    pub steps: usize,
}

impl Moves {
    pub fn unbracketed(directions: Directions, width: f64, steps: usize) -> Self {
        Self { directions, width, interval: Interval::SteppingOut, max_expansions: 0, steps }
    }

    /// For the first quarter of a warm-up, whose scales may be out by many powers of ten.
    pub fn searching_if(self, is_early: bool) -> Self {
        if is_early { Self { interval: Interval::Doubling, max_expansions: 20, ..self } } else { self }
    }
}

/// The prior times the likelihood to a power, where the log likelihood, as the device computes it, exceeds a threshold.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub power: f64,
    pub threshold: f64,
}

/// A machine's chains, with their settings.
pub(super) struct Lines<M: Machine = LinesMachine> {
    pub chains: Chains<M>,
    pub periods: Vec<[f64; 2]>,
    pub settings: Settings,
    table: Vec<f64>,
}

impl<M: Machine<Settings = Settings>> Lines<M> {
    /// At first a draw only evaluates its starting point.
    pub fn new(device: &Device, model: &Model, chains: usize, seed: u64) -> Result<Self> {
        let periods = model.periods();
        let settings = Settings {
            seed_low: seed as u32,
            seed_high: (seed >> 32) as u32,
            dimension: model.dimension as u32,
            periodic: periods.iter().any(|[_, period]| *period > 0.0).into(),
            ..Default::default()
        };
        let mut lines = Self { chains: Chains::new(device, model, chains)?, periods, settings, table: vec![] };
        let still = Moves::unbracketed(Directions::Axes, 1.0, 0);
        lines.set_moves(still, &[Spread::unit(model.dimension)], &mut crate::random::stream(0, []));
        lines.target_posterior();
        Ok(lines)
    }

    /// Takes effect when targets are next set. Each group of chains has a spread of its own.
    pub fn set_moves(&mut self, moves: Moves, spreads: &[Spread], rng: &mut Rng) {
        let dimension = self.periods.len();
        self.table.clear();
        let (bases, sweeps) = match moves.directions {
            Directions::Axes => (1, if moves.steps == 0 { 1 } else { AXIS_SWEEPS }),
            Directions::Random => {
                let bases = (TABLE_NUMBERS / dimension.pow(2)).clamp(1, MAX_BASES);
                (bases, bases.max(4))
            }
            Directions::Mixed => {
                let bases = 2 + spreads.iter().map(|spread| spread.parts.len()).max().unwrap_or(0);
                (bases, 2 * bases)
            }
        };
        for (spread, basis) in spreads.iter().flat_map(|spread| (0..bases).map(move |basis| (spread, basis))) {
            match (moves.directions, basis) {
                (Directions::Axes, _) => self.table.extend(&spread.sd),
                (Directions::Mixed, 0) => self.table.extend(&spread.triangular_basis(rng)),
                (Directions::Mixed, _) => match spread.parts.get(basis.wrapping_sub(2)) {
                    Some(part) => self.table.extend(&part.triangular_basis(rng)),
                    None => self.table.extend(&spread.principal_basis()),
                },
                (Directions::Random, _) => self.table.extend(&spread.random_basis(rng)),
            }
        }
        self.table.iter_mut().for_each(|length| *length *= moves.width);

        let schedule_start = self.table.len();
        for (group, sweep) in (0..spreads.len()).flat_map(|group| (0..sweeps).map(move |sweep| (group, sweep))) {
            let (first_line, start) = ((group * bases + sweep % bases) * dimension, self.table.len());
            self.table.extend((first_line..first_line + dimension).map(|line| line as f64));
            self.table[start..].shuffle(rng);
        }
        // A draw of whole sweeps starts where one does. Any other must be able to reach every direction.
        let entry_spacing = if moves.steps.is_multiple_of(dimension) { dimension } else { 1 };
        self.close_table(moves, schedule_start, sweeps * dimension, entry_spacing);
    }

    /// The same for one group, which takes these rows in turn, times the width.
    pub fn set_lines(&mut self, moves: Moves, lines: &[f64]) {
        let count = lines.len() / self.periods.len();
        self.table.clear();
        self.table.extend(lines.iter().map(|length| length * moves.width).chain((0..count).map(|line| line as f64)));
        self.close_table(Moves { directions: Directions::Random, ..moves }, lines.len(), count, 1);
    }

    fn close_table(&mut self, moves: Moves, schedule_start: usize, schedule_length: usize, entry_spacing: usize) {
        self.settings = Settings {
            steps: moves.steps as u32,
            doubling: (moves.interval == Interval::Doubling).into(),
            max_expansions: moves.max_expansions,
            along_axes: (moves.directions == Directions::Axes).into(),
            schedule_start: schedule_start as u32,
            schedule_length: schedule_length as u32,
            periods_start: self.table.len() as u32,
            targets_start: (self.table.len() + 2 * self.periods.len()) as u32,
            entries: (schedule_length / entry_spacing) as u32,
            entry_spacing: entry_spacing as u32,
            ..self.settings
        };
        self.table.extend(self.periods.as_flattened());
    }

    pub fn exchange(&mut self, archive: &mut Archive) -> io::Result<()> {
        exchange!(archive: self.settings, self.table)?;
        self.chains.exchange(archive)
    }

    /// Gives each group its target. All but the last have `group_size` chains.
    pub fn set_targets(&mut self, targets: &[Target], group_size: usize) {
        self.table.truncate(self.settings.targets_start as usize);
        self.table.extend(targets.iter().flat_map(|target| [target.power, target.threshold]));
        let settings = Settings { groups: targets.len() as u32, group_size: group_size as u32, ..self.settings };
        self.chains.tune(settings, &self.table, PASSES + targets.len().div_ceil(self.periods.len()))
    }

    pub fn target_posterior(&mut self) {
        self.set_targets(&[Target { power: 1.0, threshold: EXCLUDED }], 0)
    }

    /// Targets the prior above a contour. Chains from `second_half` on take their directions from the second spread.
    pub fn target_prior_above(&mut self, threshold: f64, second_half: usize) {
        self.set_targets(&[Target { power: 0.0, threshold: threshold.max(EXCLUDED) }; 2], second_half)
    }
}

/// Writes what the slice steps did, and whether too many found no point.
pub(super) fn slice_counts(tally: &Tally, slice_steps: u64, summary: &mut Summary) {
    let lines::Counts { expansions, shrinks, expansion_caps, shrink_caps } = LinesMachine::name_counts(&tally.counts);
    summary.slices = SliceCounts { slice_steps, expansions, shrinks, expansion_caps, shrink_caps };
    if shrink_caps as f64 > STUCK_SHARE * slice_steps as f64 {
        summary.distrust(format!(
            "{shrink_caps} of {slice_steps} slice steps found no point, even beside their start; the likelihood may not give the same value twice, or may have a pole that makes the posterior improper"
        ));
    }
}

#[cfg(test)]
mod tests;
