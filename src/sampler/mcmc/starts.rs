//! Where chains start.

use super::Init;
use super::plan::Plan;
use crate::analysis::Diagnoser;
use crate::sampler::pathfinder::Approximation;
use crate::sampler::record::Record;
use crate::{Model, Result};

/// Pathfinder's paths, and the draws that it offers for each one taken, when it only prepares a run.
const PATHS: usize = 8;
const OFFERED: usize = 4;
/// A gradient that is not finite at this many points of finite density is taken to be so everywhere.
const GRADIENT_TRIES: usize = 1000;

/// Up to `wanted` prior draws, and at least one, at which the density and any gradient are finite.
/// They are in the coordinates of `model`, which is `given` or its unconstrained form.
pub(super) fn from_prior(given: &Model, model: &Model, wanted: usize, seed: u64) -> Result<Vec<f64>> {
    let (dimension, densities, slopes) = (model.dimension, model.densities(), model.gradient.map(|_| model.slopes()));
    let (mut found, mut tried, mut possible) = (Vec::new(), 0, Vec::new());
    for round in 0.. {
        let drawn = given.draw_prior(wanted.max(tried / 2), seed, round)?;
        let points = if slopes.is_some() { given.to_other_form(&drawn) } else { drawn };
        tried += points.len() / dimension;
        let first = possible.len();
        possible.extend(
            points
                .chunks(dimension)
                .zip(densities(&points))
                .filter(|(_, density)| density.is_possible())
                .flat_map(|(point, _)| point),
        );
        let is_usable: Option<Vec<bool>> = slopes
            .as_ref()
            .map(|slopes| slopes.at(&possible[first..]).iter().map(|slope| slope.log_density.is_finite()).collect());
        let usable = possible[first..]
            .chunks(dimension)
            .enumerate()
            .filter(|(row, _)| is_usable.as_ref().is_none_or(|is_usable| is_usable[*row]));
        found.extend(usable.flat_map(|(_, point)| point));

        let is_spent =
            tried >= model.prior_draw_limit() || found.is_empty() && possible.len() >= GRADIENT_TRIES * dimension;
        if is_spent && found.is_empty() {
            return Err(match possible.get(..dimension) {
                Some(point) => model.bad_gradient(point, possible.len() / dimension),
                None => model.nothing_allowed(tried, &points[..dimension]),
            });
        }
        if is_spent || found.len() >= wanted * dimension {
            break;
        }
    }
    found.truncate(wanted * dimension);
    Ok(found)
}

/// `count` distinct draws from Pathfinder, in the plan's coordinates.
pub(super) fn from_pathfinder(plan: &Plan, count: usize, record: &mut Record) -> Result<Vec<f64>> {
    let free = plan.given.unconstrained()?;
    let starts = from_prior(plan.given, free, PATHS, record.seed)?;
    let approximation = Approximation::new(free, &starts, (OFFERED * count).div_ceil(PATHS).max(100), record.seed)?;
    record.tally.evaluations += approximation.evaluations;
    record.pathfinder_gradients += approximation.gradients;
    let points = approximation.distinct(count, record.seed);
    Ok(if plan.model.gradient.is_some() { points } else { free.to_other_form(&points) })
}

/// A row of coordinates for each chain. The chains of a superchain share one. `pathfinder` may hold draws to use.
pub(super) fn for_chains(plan: &Plan, pathfinder: Option<&[f64]>, record: &mut Record) -> Result<Vec<f64>> {
    let wanted = plan.superchains.unwrap_or(plan.chains);
    let points = match (plan.init, pathfinder) {
        (Init::Prior, _) => from_prior(plan.given, plan.model, wanted, record.seed)?,
        (Init::Pathfinder, Some(points)) => points.to_vec(),
        (Init::Pathfinder, None) => from_pathfinder(plan, wanted, record)?,
    };
    let starts: Vec<&[f64]> = points.chunks(plan.model.dimension).collect();
    Ok((0..plan.chains)
        .flat_map(|chain| starts[Diagnoser::superchain_of(chain, plan.chains, wanted) % starts.len()])
        .copied()
        .collect())
}
