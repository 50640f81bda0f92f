//! Starting points, and scales learnt from all the chains together.

use super::{Plan, Sampler};
use crate::analysis::Diagnoser;
use crate::sampler::lines::{Directions, Interval, Lines, Moves};
use crate::sampler::spread::Spread;
use crate::{Model, Result, random};

/// A window's covariance takes about this many draws, or this many for each dimension.
const WINDOW_DRAWS: [usize; 2] = [8192, 64];
/// Correlations are estimated from this many draws for each dimension, or more.
const DRAWS_PER_DIMENSION: usize = 8;
/// `auto` leaves the axes if fixing the other coordinates narrows one by more than this.
const NARROWING: f64 = 1.5;

/// A row of coordinates for each chain. The chains of a superchain share one.
pub(super) fn starting_points(model: &Model, plan: &Plan, seed: u64) -> Result<Vec<f64>> {
    let (wanted, dimension, densities) = (plan.superchains.unwrap_or(plan.chains), model.dimension, model.densities());
    let (mut found, mut tried) = (Vec::new(), 0);
    for round in 0.. {
        let points = model.draw_prior(wanted.max(tried / 2), seed, round)?;
        tried += points.len() / dimension;
        points
            .chunks(dimension)
            .zip(densities(&points))
            .filter(|(_, density)| density.is_possible())
            .for_each(|(point, _)| found.extend_from_slice(point));
        let is_spent = tried >= model.prior_draw_limit();
        if is_spent && found.is_empty() {
            return Err(model.nothing_allowed(tried, &points[..dimension]));
        }
        if is_spent || found.len() >= wanted * dimension {
            break;
        }
    }
    let starts: Vec<&[f64]> = found.chunks(dimension).collect();
    Ok((0..plan.chains)
        .flat_map(|chain| starts[Diagnoser::superchain_of(chain, plan.chains, wanted) % starts.len()])
        .copied()
        .collect())
}

/// Learns scales in windows that grow by half each time, so that the first, rough ones are soon replaced.
pub(super) struct Adaptation {
    spread: Spread,
    pub directions: Directions,
    /// The draws at which the current window starts and ends.
    window: [usize; 2],
    sample: Vec<f64>,
}

impl Adaptation {
    pub fn new(model: &Model, plan: &Plan, lines: &Lines, starts: &[f64], seed: u64) -> Result<Self> {
        let mut adaptation = Self {
            spread: Spread::unit(model.dimension),
            directions: Directions::Axes,
            window: [0, 0],
            sample: vec![],
        };
        if plan.learns_scales {
            let prior = model.draw_prior(64, seed, u64::MAX)?;
            adaptation.spread = Spread::of_points(prior.chunks(model.dimension), &lines.periods, usize::MAX)
                .unwrap_or(adaptation.spread);
        } else {
            adaptation.sample = starts.to_vec();
        }
        Ok(adaptation)
    }

    pub fn window_end(&self) -> usize {
        self.window[1]
    }

    /// Keeps a bounded number of the window's draws. `records` are by chain, with `count` draws each.
    pub fn observe(&mut self, plan: &Plan, records: &[f64], first_draw: usize, count: usize) {
        let (dimension, [start, end]) = (self.spread.sd.len(), self.window);
        let wanted = WINDOW_DRAWS[0].max(WINDOW_DRAWS[1] * dimension);
        let (chain_stride, draw_stride) =
            (plan.chains.div_ceil(wanted), ((end - start) * plan.chains).div_ceil(wanted));
        for draw in (0..count).filter(|draw| (end - 1 - first_draw - draw).is_multiple_of(draw_stride)) {
            for chain in (0..plan.chains).step_by(chain_stride) {
                self.sample.extend_from_slice(&records[(chain * count + draw) * (dimension + 1)..][..dimension]);
            }
        }
    }

    /// Closes the window, tunes the machine, and opens the next window of a warm-up that ends at `warmup`.
    pub fn retune(&mut self, model: &Model, plan: &Plan, lines: &mut Lines, warmup: usize, seed: u64) -> Result<()> {
        let (dimension, now) = (model.dimension, self.window[1]);
        let draws = || self.sample.chunks(dimension);
        if let Some(covariance) = &plan.covariance {
            // It is given for the parameters' values, and carried to their coordinates at the chains' mean.
            let (_, mean) = crate::analysis::moments::centred(draws(), &lines.periods);
            let slopes = model.slopes(mean.as_slice());
            if !self.sample.is_empty() && slopes.iter().all(|slope| slope.is_normal()) {
                self.spread =
                    Spread::of_covariance(covariance.map_with_location(|i, j, entry| entry / slopes[i] / slopes[j]));
            }
        } else if plan.learns_scales && draws().len() >= DRAWS_PER_DIMENSION {
            let dense_from =
                if plan.sampler == Sampler::Coordinate { usize::MAX } else { DRAWS_PER_DIMENSION * dimension };
            if let Some(spread) = Spread::of_points(draws(), &lines.periods, dense_from) {
                self.spread = spread;
            }
        }
        self.sample.clear();

        self.directions = match plan.sampler {
            Sampler::Coordinate => Directions::Axes,
            Sampler::HitAndRun => Directions::Random,
            Sampler::Auto if self.spread.narrowing() > NARROWING => Directions::Random,
            Sampler::Auto => Directions::Axes,
        };
        let mut moves = Moves {
            directions: self.directions,
            width: plan.width,
            interval: plan.interval,
            max_expansions: plan.max_expansions,
            steps: plan.steps,
        };
        if plan.learns_scales && 4 * now < warmup {
            // The first scales may be out by many powers of ten.
            moves = Moves { interval: Interval::Doubling, max_expansions: 20, ..moves };
        }
        lines.set_moves(
            moves,
            std::slice::from_ref(&self.spread),
            &mut random::stream(seed, [random::DIRECTIONS, now as u64]),
        );
        let next = now + (now / 2).max(2);
        self.window = [now, if next + next / 4 > warmup { warmup.max(now) } else { next }];
        lines.target_posterior()
    }

    /// Opens one window, for a warm-up that goes on from where the last one ended.
    pub fn reopen(&mut self, window: [usize; 2]) {
        self.window = window;
    }
}
