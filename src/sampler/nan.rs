//! Reports NaN likelihoods, and judges whether they cut into the posterior.

use crate::analysis::moments::quantile;
use crate::backend::Tally;
use crate::{LogDensity, Model, Result, Summary, random};
use rand::RngExt;

const HALVINGS: usize = 24;

fn is_nan(density: &LogDensity) -> bool {
    density.prior.is_finite() && (density.likelihood.is_nan() || density.likelihood == f64::INFINITY)
}

/// For points that the host has evaluated. A backend counts its own.
pub(super) fn count(points: &[f64], densities: &[LogDensity], tally: &mut Tally) {
    for (point, _) in points.chunks(points.len() / densities.len()).zip(densities).filter(|found| is_nan(found.1)) {
        tally.nans += 1;
        tally.nan_point.get_or_insert_with(|| point.to_vec());
    }
}

pub(super) fn report(model: &Model, tally: &Tally, posterior: &[f64], seed: u64, summary: &mut Summary) -> Result<()> {
    let Some(point) = &tally.nan_point else { return Ok(()) };
    let example = model.blame(point, |value| value.is_nan() || value == f64::INFINITY);
    let warning = format!(
        "the log likelihood was NaN or +inf in {} of {} evaluations, which count as L = 0; one is from {example}",
        tally.nans, tally.evaluations
    );
    if !posterior.is_empty() && borders_posterior(model, point, posterior, seed)? {
        summary.distrust(format!(
            "{warning}. They border real posterior mass; restrict the prior, or handle the case with `if`"
        ));
    } else {
        summary.warnings.push(warning);
    }
    Ok(())
}

/// Looks for NaN around the draws, and bisects to its edge. The edge matters if the density there is
/// a tenth of that at the rarest hundredth of the draws, or more. Those draws may be the ones at the edge.
fn borders_posterior(model: &Model, example: &[f64], posterior: &[f64], seed: u64) -> Result<bool> {
    let (evaluator, mut rng) = (model.evaluator(), random::stream(seed, [random::CHECKS]));
    let draws: Vec<&[f64]> = posterior.chunks(model.dimension).collect();
    let mut heights: Vec<f64> =
        evaluator.densities(posterior)?.iter().map(|density| density.prior + density.likelihood).collect();
    heights.sort_by(f64::total_cmp);

    let (mut inside, mut outside) = (Vec::new(), Vec::new());
    for draw in &draws {
        let [a, b] = [(); 2].map(|()| draws[rng.random_range(0..draws.len())]);
        inside.extend(draw.iter().chain(*draw));
        outside.extend(example.iter().copied().chain((0..draw.len()).map(|k| draw[k] + a[k] - b[k])));
    }
    let found = evaluator.densities(&outside)?;
    let keep = |points: Vec<f64>| {
        points
            .chunks(model.dimension)
            .zip(&found)
            .filter(|(_, density)| is_nan(density))
            .flat_map(|(point, _)| point.to_vec())
            .collect::<Vec<_>>()
    };
    let (mut inside, mut outside) = (keep(inside), keep(outside));
    for _ in 0..HALVINGS {
        let middle: Vec<f64> = inside.iter().zip(&outside).map(|(a, b)| a.midpoint(*b)).collect();
        for (row, (point, density)) in middle.chunks(model.dimension).zip(evaluator.densities(&middle)?).enumerate() {
            let side = if is_nan(&density) { &mut outside } else { &mut inside };
            side[row * model.dimension..][..model.dimension].copy_from_slice(point);
        }
    }
    let rare = quantile(&heights, 0.01) - 10f64.ln();
    Ok(evaluator.densities(&inside)?.iter().any(|density| density.prior + density.likelihood >= rare))
}
