//! Checks that a black box gives the same value twice. Every sampler counts on that.

use crate::{Model, Result, Summary};

const POINTS: usize = 16;
/// Rounding, as from a sum in another order, stays below the first of these. The second moves a posterior.
const NOISE: [f64; 2] = [1e-6, 0.05];

pub(super) fn report(model: &Model, posterior: &[f64], summary: &mut Summary) -> Result<()> {
    if model.black_box().is_none() || posterior.is_empty() {
        return Ok(());
    }
    let (points, evaluator) = (&posterior[..posterior.len().min(POINTS * model.dimension)], model.evaluator());
    // The second batch is another, to catch a function that mixes its rows.
    let again: Vec<f64> = points.chunks(model.dimension).rev().step_by(2).flatten().copied().collect();
    let pairs = evaluator.densities(points)?.into_iter().rev().step_by(2).zip(evaluator.densities(&again)?);
    let gap = pairs.map(|(first, second)| (first.likelihood - second.likelihood).abs()).fold(0.0, f64::max);
    let warning = format!(
        "the likelihood does not repeat: two calls at one point differed by {gap:.1e} in ln L; fix any random numbers inside it, and keep the points of a batch apart"
    );
    if gap > NOISE[1] {
        summary.distrust(warning);
    } else if gap > NOISE[0] {
        summary.warnings.push(warning);
    }
    Ok(())
}
