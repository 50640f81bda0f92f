//! Tries a model at draws from its prior, without sampling.

use crate::analysis::moments::quantile;
use crate::model::EXCLUDED;
use crate::summary::finite;
use crate::{Model, Result, random};
use rand::RngExt;
use serde::Serialize;

const GRADIENT_POINTS: usize = 9;
const MAX_GRADIENT_ERROR: f64 = 1e-3;

/// What the likelihood does at draws from the prior.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PriorCheck {
    /// The draws made. A `flat()` prior gives starting points in their place.
    pub draws: usize,
    /// Those at which the likelihood is 0.
    pub excluded: usize,
    /// Those at which its logarithm is NaN or +inf.
    pub nans: usize,
    /// The lowest, the median and the highest log likelihood among the others.
    pub log_likelihood: Option<[f64; 3]>,
    /// The relative difference between the gradient and finite differences, at a typical draw.
    pub gradient_error: Option<f64>,
    /// What the model and the draws give cause for.
    pub warnings: Vec<String>,
}

/// The range of the middle four fifths of the log likelihoods at `count` prior draws, or 0 if none is possible.
pub(super) fn likelihood_span(model: &Model, count: usize, seed: u64) -> Result<f64> {
    let densities = model.evaluator().densities(&model.draw_prior(count, seed, u64::MAX)?)?;
    let mut heights: Vec<f64> =
        densities.iter().filter(|density| density.is_possible()).map(|density| density.likelihood).collect();
    heights.sort_by(f64::total_cmp);
    Ok(if heights.is_empty() { 0.0 } else { quantile(&heights, 0.9) - quantile(&heights, 0.1) })
}

impl PriorCheck {
    /// Evaluates a model at 1,000 draws, or fewer if it is very large, in f64.
    pub fn new(model: &Model, seed: u64) -> Result<Self> {
        model.need_likelihood()?;
        let draws = ((1 << 24) / model.dimension).clamp(16, 1000);
        let points = model.draw_prior(draws, seed, 0)?;
        let values: Vec<f64> = model.evaluator().densities(&points)?.iter().map(|density| density.likelihood).collect();
        let is_nan = |value: f64| value.is_nan() || value == f64::INFINITY;
        let mut usable: Vec<f64> = values
            .iter()
            .filter(|&&value| value > EXCLUDED && !is_nan(value))
            .map(|value| value + model.likelihood.offset)
            .collect();
        usable.sort_by(f64::total_cmp);

        let nans = values.iter().filter(|&&value| is_nan(value)).count();
        let mut warnings = model.warnings().to_vec();
        if let Some(row) = values.iter().position(|&value| is_nan(value)) {
            let example = model.blame(&points[row * model.dimension..][..model.dimension], is_nan);
            warnings.push(format!(
                "the log likelihood is NaN or +inf at {nans} of {draws} prior draws; one is from {example}"
            ));
        }
        if usable.is_empty() {
            warnings.push(model.nothing_allowed(draws, &points[..model.dimension]).to_string());
        }
        let possible =
            points.chunks(model.dimension).zip(&values).filter(|&(_, &value)| value > EXCLUDED && !is_nan(value));
        let some: Vec<f64> = possible.take(GRADIENT_POINTS).flat_map(|(point, _)| point).copied().collect();
        let mut gradient_error = None;
        if let (Ok(free), false) = (model.need_gradient().and_then(|()| model.unconstrained()), some.is_empty()) {
            let points = model.to_form_of(free, &some);
            let error = check_gradient(free, &points, seed)?;
            if !error.is_finite() {
                warnings
                    .push(free.bad_gradient(&points[..model.dimension], points.len() / model.dimension).to_string());
            } else if error > MAX_GRADIENT_ERROR {
                warnings.push(format!("the gradient differs from finite differences by {error:.1e}; the density may be too rough, or too large, for gradient samplers"));
            }
            gradient_error = finite(error);
        }
        let log_likelihood = usable.len().checked_sub(1).map(|last| [0, last / 2, last].map(|rank| usable[rank]));
        Ok(Self { draws, excluded: draws - nans - usable.len(), nans, log_likelihood, gradient_error, warnings })
    }
}

/// The median, over points, of the relative error in the slope along a random direction. No one
/// spacing suits every model, so each point takes the best of several.
fn check_gradient(model: &Model, points: &[f64], seed: u64) -> Result<f64> {
    let (evaluator, mut rng) = (model.gradient_evaluator()?, random::stream(seed, [random::CHECKS]));
    let error = |(point, slope): (&[f64], crate::model::Slope)| {
        let direction: Vec<f64> = point.iter().map(|_| rng.random::<f64>() - 0.5).collect();
        let (claimed, size) = direction
            .iter()
            .zip(&slope.gradient)
            .fold((0.0, 1e-6), |(sum, size), (v, g)| (sum + v * g, size + (v * g).abs()));
        let at_spacing = |spacing: f64| {
            let ends: Vec<f64> = [spacing, -spacing]
                .iter()
                .flat_map(|h| point.iter().zip(&direction).map(move |(x, v)| x + h * v))
                .collect();
            let ends = evaluator.slopes(&ends)?;
            Ok::<_, crate::Error>(
                ((ends[0].log_density - ends[1].log_density) / (2.0 * spacing) - claimed).abs() / size,
            )
        };
        (2..10).try_fold(f64::INFINITY, |least, digits| at_spacing(0.1f64.powi(digits)).map(|error| error.min(least)))
    };
    let mut errors: Vec<f64> =
        points.chunks(model.dimension).zip(evaluator.slopes(points)?).map(error).collect::<Result<_>>()?;
    errors.sort_by(f64::total_cmp);
    Ok(errors[errors.len() / 2])
}
