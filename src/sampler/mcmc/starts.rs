//! Where chains start.

use super::Init;
use super::plan::Plan;
use crate::analysis::Diagnoser;
use crate::error::ensure;
use crate::random::{self, Rng};
use crate::sampler::pathfinder::{Path, Paths};
use crate::sampler::prior_check::likelihood_span;
use crate::sampler::record::Record;
use crate::{Model, Result};
use rand::RngExt;
use rand_distr::Gumbel;

/// Pathfinder's paths, and the draws that it offers for each one taken, when it only prepares a run.
const PATHS: usize = 8;
const OFFERED: usize = 4;
/// Chains beyond this many share their paths in pairs, up to the most paths.
const OWN_PATHS: usize = 32;
const MOST_PATHS: usize = 512;
/// Prior draws are far from the posterior if their log likelihoods range over more than this, for slices
/// and for gradients. Slices descend fast, and find modes on the way that an optimiser passes by.
const FAR: [f64; 2] = [1e5, 200.0];
/// A path that ends this many nats below the best one has lost its way, and starts no chain.
const NEGLIGIBLE: f64 = 50.0;
/// A gradient that is not finite at this many points of finite density is taken to be so everywhere.
const GRADIENT_TRIES: usize = 1000;

/// Takes each coordinate from a different row. A joint draw with a small group scale lies deep in a
/// hierarchical prior's neck, which a chain may never leave although the data rule it out.
fn shuffled(points: &[f64], dimension: usize, seed: u64) -> Vec<f64> {
    let (mut rng, rows) = (random::stream(seed, [random::RESAMPLING, 2]), points.len() / dimension);
    let shifts: Vec<usize> = (0..dimension).map(|_| rng.random_range(0..rows)).collect();
    (0..points.len()).map(|at| points[(at + shifts[at % dimension] * dimension) % points.len()]).collect()
}

/// Pulls in each coordinate's outermost hundredths. Among thousands of starts some would be too far out to come back.
fn trimmed(mut points: Vec<f64>, dimension: usize) -> Vec<f64> {
    for coordinate in 0..dimension {
        let mut values: Vec<f64> = points[coordinate..].iter().step_by(dimension).copied().collect();
        values.sort_by(f64::total_cmp);
        let (low, high) = (values[values.len() / 100], values[values.len() - 1 - values.len() / 100]);
        points[coordinate..].iter_mut().step_by(dimension).for_each(|value| *value = value.max(low).min(high));
    }
    points
}

/// Up to `wanted` prior draws, and at least one, at which the density and any gradient are finite.
/// They are in the coordinates of `model`, which is `given` or its unconstrained form.
pub(super) fn from_prior(given: &Model, model: &Model, wanted: usize, seed: u64) -> Result<Vec<f64>> {
    let (dimension, evaluator) = (model.dimension, model.evaluator());
    let with_gradient = model.gradient.map(|_| model.gradient_evaluator()).transpose()?;
    let (mut found, mut tried, mut possible) = (Vec::new(), 0, Vec::new());
    for round in 0.. {
        let drawn = given.draw_prior(wanted.max(OWN_PATHS).max(tried / 2), seed, round)?;
        let mut points = given.to_form_of(model, &drawn);
        if round == 0 && given.has_likelihood() {
            points = trimmed(shuffled(&points, dimension, seed), dimension);
        }
        tried += points.len() / dimension;
        let first = possible.len();
        possible.extend(
            points
                .chunks(dimension)
                .zip(evaluator.densities(&points)?)
                .filter(|(_, density)| density.is_possible())
                .flat_map(|(point, _)| point),
        );
        let slopes = with_gradient.as_ref().map(|evaluator| evaluator.slopes(&possible[first..])).transpose()?;
        let usable = possible[first..]
            .chunks(dimension)
            .enumerate()
            .filter(|(row, _)| slopes.as_ref().is_none_or(|slopes| slopes[*row].log_density.is_finite()));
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

/// Up to `count` different rows of `points`, chosen without replacement by their weights' logarithms.
fn distinct(points: &[f64], log_weights: &[f64], count: usize, rng: &mut Rng) -> Vec<f64> {
    let (noise, dimension) =
        (Gumbel::new(0.0, 1.0).expect("the scale is positive"), points.len() / log_weights.len().max(1));
    let mut keyed: Vec<(f64, usize)> = log_weights.iter().map(|weight| weight + rng.sample(noise)).zip(0..).collect();
    keyed.sort_by(|a, b| b.0.total_cmp(&a.0));
    keyed
        .iter()
        .take(count)
        .filter(|(key, _)| key.is_finite())
        .flat_map(|(_, row)| &points[row * dimension..][..dimension])
        .copied()
        .collect()
}

/// `count` distinct draws from Pathfinder, in the plan's coordinates.
pub(super) fn from_pathfinder(plan: &Plan, count: usize, record: &mut Record) -> Result<Vec<f64>> {
    let free = &free_form(plan)?;
    let starts = from_prior(&plan.given, free, PATHS, record.seed)?;
    let paths = Paths::new(free, &starts, (OFFERED * count).div_ceil(PATHS).max(100), record.seed)?;
    record.count_paths(&paths);
    let (points, smoothed) = paths.pooled()?;
    let log_weights: Vec<f64> = smoothed.weights.iter().map(|weight| weight.ln()).collect();
    Ok(in_plan(
        plan,
        free,
        distinct(&points, &log_weights, count, &mut random::stream(record.seed, [random::RESAMPLING])),
    ))
}

/// About `count` draws, equally many from each path. Paths do not compete, so each keeps the mode that it found.
fn from_own_paths(plan: &Plan, count: usize, record: &mut Record) -> Result<Vec<f64>> {
    let (free, mut rng) = (&free_form(plan)?, random::stream(record.seed, [random::RESAMPLING]));
    let starts = from_prior(&plan.given, free, (count / 2).clamp(OWN_PATHS, MOST_PATHS).min(count), record.seed)?;
    let each = count.div_ceil(starts.len() / free.dimension);
    let paths = Paths::new(free, &starts, OFFERED * each, record.seed)?;
    record.count_paths(&paths);
    // A ratio estimates its mode's mass, to within a few nats for each dimension.
    let best = |path: &Path| path.log_ratios.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let negligible =
        paths.paths.iter().map(best).fold(f64::NEG_INFINITY, f64::max) - NEGLIGIBLE - 2.0 * free.dimension as f64;
    let arrived = paths.paths.iter().filter(|path| best(path) > negligible);
    let points: Vec<f64> = arrived.flat_map(|path| distinct(&path.points, &path.log_ratios, each, &mut rng)).collect();
    Ok(in_plan(plan, free, if points.is_empty() { starts } else { points }))
}

/// Whether prior draws lie so far from the posterior that chains might never arrive.
fn is_far(model: &Model, limit: f64, seed: u64) -> Result<bool> {
    Ok(model.has_flat_prior() || likelihood_span(model, OWN_PATHS, seed)? > limit)
}

/// The model with a gradient. With standard scores, an optimiser has no neck to climb into.
fn free_form(plan: &Plan) -> Result<Model> {
    plan.given.need_gradient()?;
    if plan.model.gradient.is_some() { Ok(Model::clone(&plan.model)) } else { plan.given.in_form(true, &plan.scored) }
}

fn in_plan(plan: &Plan, free: &Model, points: Vec<f64>) -> Vec<f64> {
    if plan.model.is_form_of(free) { points } else { plan.given.to_form_of(&plan.model, &free.to_given(&points)) }
}

/// The user's starting points, in the plan's coordinates.
fn from_values(Plan { given, model, starts, .. }: &Plan) -> Result<Vec<f64>> {
    let points = given.to_form_of(model, &given.coordinates_of(starts));
    let impossible = model.evaluator().densities(&points)?.iter().position(|density| !density.is_possible());
    ensure!(
        impossible.is_none(),
        "the posterior density is 0 or NaN at starting point {}, counted from 0; start each chain where it is positive",
        impossible.unwrap_or(0)
    );
    Ok(points)
}

/// A row of coordinates for each chain. The chains of a superchain share one. `pathfinder` may hold draws to use.
pub(super) fn for_chains(plan: &Plan, pathfinder: Option<&[f64]>, record: &mut Record) -> Result<Vec<f64>> {
    let wanted = plan.superchains.unwrap_or(plan.chains);
    let (far, seed) = (FAR[usize::from(plan.model.gradient.is_some())], record.seed);
    let prior_draws = || from_prior(&plan.given, &plan.model, wanted, seed);
    let points = match (plan.init, pathfinder) {
        _ if !plan.starts.is_empty() => from_values(plan)?,
        (Some(Init::Paths), _) => from_own_paths(plan, wanted, record)?,
        (Some(Init::Pathfinder) | None, Some(points)) => points.to_vec(),
        (Some(Init::Pathfinder), None) => from_pathfinder(plan, wanted, record)?,
        // Under a hierarchical prior, an optimiser climbs into the neck, where the density has no bound.
        (None, None) if !plan.given.is_hierarchical() && is_far(&plan.given, far, seed)? => {
            // A slice sampler needs no gradient, so a model without a usable one takes prior draws.
            from_own_paths(plan, wanted, record)
                .or_else(|error| if error.is_bad_input() { prior_draws() } else { Err(error) })?
        }
        (Some(Init::Prior) | None, _) => prior_draws()?,
    };
    let starts: Vec<&[f64]> = points.chunks(plan.model.dimension).collect();
    Ok((0..plan.chains)
        .flat_map(|chain| starts[Diagnoser::superchain_of(chain, plan.chains, wanted) % starts.len()])
        .copied()
        .collect())
}
