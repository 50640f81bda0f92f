//! Tries a model at draws from its prior, without sampling.

use crate::model::EXCLUDED;
use crate::{Model, Result};
use serde::Serialize;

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
    /// What the model and the draws give cause for.
    pub warnings: Vec<String>,
}

impl PriorCheck {
    /// Evaluates a model at 1,000 draws, in f64.
    pub fn new(model: &Model, seed: u64) -> Result<Self> {
        const DRAWS: usize = 1000;
        let points = model.draw_prior(DRAWS, seed, 0)?;
        let values: Vec<f64> = model.densities()(&points).iter().map(|density| density.likelihood).collect();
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
                "the log likelihood is NaN or +inf at {nans} of {DRAWS} prior draws; one is from {example}"
            ));
        }
        if usable.is_empty() {
            warnings.push(model.nothing_allowed(DRAWS, &points[..model.dimension]).to_string());
        }
        let log_likelihood = usable.len().checked_sub(1).map(|last| [0, last / 2, last].map(|rank| usable[rank]));
        Ok(Self { draws: DRAWS, excluded: DRAWS - nans - usable.len(), nans, log_likelihood, warnings })
    }
}
