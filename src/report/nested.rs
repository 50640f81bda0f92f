//! A nested run's descent: likelihood and weight against ln X, the live points on the way, and the evidence.

use super::packed::{Grain, Packed};
use super::rows::{Purpose, choose};
use crate::{EXCLUDED, NestedRun};
use rayon::prelude::*;
use serde::Serialize;

pub(super) const STAGES: usize = 25;
pub(super) const LIVE_POINTS: usize = 600;
pub(super) const FEWEST_LIVE_POINTS: usize = 30;
const BINS: usize = 400;

#[derive(Serialize)]
pub(super) struct Descent {
    /// The middles of equal ranges of ln X, from 0 down.
    log_volumes: Vec<f64>,
    /// ln L at each, less the highest in the run.
    log_likelihoods: Vec<f64>,
    /// The posterior mass in each, for a unit of ln X.
    weights: Vec<f64>,
    /// ln Z under each set of simulated volumes.
    log_evidences: Packed,
    pub stages: Vec<Stage>,
}

#[derive(Serialize)]
pub(super) struct Stage {
    log_volume: f64,
    /// ln L at the contour. None where L = 0.
    level: Option<f64>,
    /// The posterior mass inside the contour.
    remaining: f64,
    live: usize,
    /// Some of the live points, in random order.
    #[serde(skip)]
    pub points: Vec<usize>,
    log_likelihoods: Packed,
}

impl Descent {
    pub fn new(run: &NestedRun) -> Self {
        let (levels, volumes) = (run.log_likelihoods(), run.log_volumes().collect::<Vec<_>>());
        let last = levels.len() - 1;
        let dying_at = |log_volume: f64| volumes.partition_point(|&reached| reached >= log_volume).min(last);
        let mut passed = vec![0.0];
        run.weights().iter().for_each(|weight| passed.push(passed[passed.len() - 1] + weight));
        // Each point's weight is spread evenly over its step in ln X, or else the bins would beat against the steps.
        let outside = |log_volume: f64| {
            let point = dying_at(log_volume);
            let before = point.checked_sub(1).map_or(0.0, |previous| volumes[previous]);
            passed[point] + run.weights()[point] * ((before - log_volume) / (before - volumes[point])).min(1.0)
        };
        let width = -volumes[last] / BINS as f64;
        let log_volumes: Vec<f64> = (0..BINS).map(|bin| -width * (bin as f64 + 0.5)).collect();

        let depth = run.summary().nested.as_ref().map_or(0.0, |details| details.depth);
        let stage = |step: usize| {
            let log_volume = 0.0 - depth * step as f64 / (STAGES - 1) as f64;
            let first = dying_at(log_volume);
            let live: Vec<usize> = run.live_at(first).collect();
            let chosen = choose(live.len(), LIVE_POINTS, run.summary().seed, Purpose::Live);
            let points: Vec<usize> = chosen.into_iter().map(|place| live[place]).collect();
            let allowed = |point: usize| Some(levels[point]).filter(|&level| level > EXCLUDED);
            let own: Vec<f64> = points.iter().map(|&point| allowed(point).unwrap_or(f64::NAN)).collect();
            let (level, log_likelihoods) = (allowed(first), Packed::new(&own, Grain::Fine));
            Stage { log_volume, level, remaining: 1.0 - passed[first], live: live.len(), points, log_likelihoods }
        };
        Self {
            log_likelihoods: log_volumes.iter().map(|&middle| levels[dying_at(middle)] - levels[last]).collect(),
            weights: log_volumes
                .iter()
                .map(|middle| (outside(middle - 0.5 * width) - outside(middle + 0.5 * width)) / width)
                .collect(),
            log_volumes,
            log_evidences: Packed::new(&run.evidence().simulated, Grain::Fine),
            stages: (0..STAGES).into_par_iter().map(stage).collect(),
        }
    }
}
