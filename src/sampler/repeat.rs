//! Checks that a likelihood in Rust gives the same value twice. Every sampler counts on that.

use crate::{Model, Summary};

const POINTS: usize = 16;
/// Rounding, as from a sum in another order, stays below the first of these. The second moves a posterior.
const NOISE: [f64; 2] = [1e-6, 0.05];

pub(super) fn report(model: &Model, posterior: &[f64], summary: &mut Summary) {
    if model.likelihood.closure.is_none() || posterior.is_empty() {
        return;
    }
    let (points, densities) = (&posterior[..posterior.len().min(POINTS * model.dimension)], model.densities());
    let pairs = densities(points).into_iter().zip(densities(points));
    let gap = pairs.map(|(first, second)| (first.likelihood - second.likelihood).abs()).fold(0.0, f64::max);
    let warning = format!(
        "the likelihood does not repeat: two calls at one point differed by {gap:.1e} in ln L; fix any random numbers inside it"
    );
    if gap > NOISE[1] {
        summary.distrust(warning);
    } else if gap > NOISE[0] {
        summary.warnings.push(warning);
    }
}
