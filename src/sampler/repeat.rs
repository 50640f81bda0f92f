//! Checks that a black box gives the same value twice. Every sampler counts on that.

use crate::error::ensure;
use crate::model::EXCLUDED;
use crate::{Model, Result, Summary};

const POINTS: usize = 16;
/// Rounding, as from a sum in another order, stays below the first of these. The second moves a posterior.
const NOISE: [f64; 2] = [1e-6, 0.05];
/// A function that has moved by more than this, beyond the rounding of f32, is another function.
const CHANGE: f64 = 1e-3;
/// Values this far apart make a posterior into steps.
const COARSEST: f64 = 0.2;

pub(super) fn report(model: &Model, posterior: &[f64], summary: &mut Summary) -> Result<()> {
    if model.black_box().is_none() || posterior.is_empty() {
        return Ok(());
    }
    let (points, evaluator) = (&posterior[..posterior.len().min(POINTS * model.dimension)], model.evaluator());
    // The second batch is another, to catch a function that mixes its rows.
    let again: Vec<f64> = points.chunks(model.dimension).rev().step_by(2).flatten().copied().collect();
    let firsts = evaluator.densities(points)?;
    let pairs = firsts.iter().rev().step_by(2).zip(evaluator.densities(&again)?);
    let gap = pairs.map(|(first, second)| (first.likelihood - second.likelihood).abs()).fold(0.0, f64::max);
    let warning = format!(
        "the likelihood does not repeat: two calls at one point differed by {gap:.1e} in ln L; fix any random numbers inside it, and keep the points of a batch apart"
    );
    if gap > NOISE[1] {
        summary.distrust(warning);
    } else if gap > NOISE[0] {
        summary.warnings.push(warning);
    }
    let size = firsts.iter().map(|density| density.likelihood.abs()).fold(f64::INFINITY, f64::min);
    if size.next_up() - size > COARSEST {
        summary.distrust(format!(
            "ln L is as large as {size:.0e}, where f64 cannot hold its changes; leave its constant out of the function"
        ));
    }
    Ok(())
}

/// Refuses to take a run on with another black box than it had. A record is a point and its log likelihood then.
pub(super) fn check_unchanged<'r>(model: &Model, records: impl Iterator<Item = (&'r [f64], f64)>) -> Result<()> {
    if model.black_box().is_none() || model.lacks_its_black_box() {
        return Ok(());
    }
    let (points, earlier): (Vec<&[f64]>, Vec<f64>) = records.filter(|record| record.1 > EXCLUDED).take(POINTS).unzip();
    for (now, then) in model.evaluator().densities(&points.concat())?.iter().zip(earlier) {
        ensure!(
            (now.likelihood - then).abs() <= CHANGE + 4.0 * f64::from(f32::EPSILON) * then.abs(),
            "the likelihood function has changed since the run began: it gives ln L = {} at a point where it gave {then}; restore it, or start a new run",
            now.likelihood
        );
    }
    Ok(())
}
