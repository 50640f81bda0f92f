//! Looks for posterior mass that a solver's coarse steps have cut off.
//!
//! Where an ODE's steps are unstable the likelihood comes out as 0, so no draw goes there, and a check
//! at the draws alone finds nothing wrong.

use crate::analysis::moments::quantile;
use crate::{LogDensity, Model, Result, random};
use rand::RngExt;

/// Posterior draws to look around, and the points tried around each.
const DRAWS: usize = 64;
const TRIES: usize = 8;
/// Steps are doubled this often to see what the points should have.
const AHEAD: u32 = 3;
/// A point matters if it lies less than this far below the rarest hundredth of the draws, in nats.
const MARGIN: f64 = 2.0;

/// Posterior draws of a given model, and then points near them that matter under finer steps but not under its own.
pub(super) fn with_cut_off(model: &Model, posterior: &[f64], seed: u64) -> Result<Vec<f64>> {
    if !model.is_discretised() || posterior.is_empty() {
        return Ok(vec![]);
    }
    let (dimension, mut rng) = (model.dimension, random::stream(seed, [random::CHECKS, u64::MAX]));
    let all: Vec<&[f64]> = posterior.chunks(dimension).collect();
    let mut points: Vec<f64> = all.iter().step_by(all.len().div_ceil(DRAWS)).copied().flatten().copied().collect();
    let mut tried = model.draw_prior(TRIES * points.len() / dimension, seed, u64::MAX - 1)?;
    for (index, (point, draw)) in tried.chunks_mut(dimension).zip(points.chunks(dimension).cycle()).enumerate() {
        // Half take one coordinate from the prior, and half follow the posterior's own shape outward.
        let ([a, b], axis) = ([(); 2].map(|()| all[rng.random_range(0..all.len())]), rng.random_range(0..dimension));
        for k in (0..dimension).filter(|&k| index % 2 == 1 || k != axis) {
            point[k] = draw[k] + (index % 2) as f64 * (a[k] - b[k]);
        }
    }
    let heights = |model: &Model, points: &[f64]| {
        let offset = model.prior_offset + model.likelihood.offset;
        let height =
            |own: LogDensity| if own.is_possible() { own.prior + own.likelihood + offset } else { f64::NEG_INFINITY };
        Ok::<Vec<f64>, crate::Error>(model.evaluator().densities(points)?.into_iter().map(height).collect())
    };
    let mut usual = heights(model, posterior)?;
    usual.sort_by(f64::total_cmp);
    let (rare, finer) = (quantile(&usual, 0.01) - MARGIN, model.at_refinement(model.refinement() + AHEAD)?);
    let pairs = heights(model, &tried)?.into_iter().zip(heights(&finer, &tried)?);
    let lost = tried.chunks(dimension).zip(pairs).filter(|(_, (own, fine))| *fine > rare && *fine > own + 1.0);
    points.extend(lost.take(DRAWS).flat_map(|(point, _)| point));
    Ok(points)
}
