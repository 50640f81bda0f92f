//! Checks a run in f32 against f64, at the run's own points.

use crate::analysis::moments::{correlation, mean, variance};
use crate::graph::Program;
use crate::model::EXCLUDED;
use crate::{Device, LogDensity, Model};

/// The largest sd of the rounding errors in the log density that a run may have.
const MAX_NOISE: f64 = 0.1;
/// Far from the posterior, errors matter only if they are this large beside the spread of ln L.
const MAX_RELATIVE_NOISE: f64 = 0.05;
/// A coordinate's sd must span this many steps of f32.
const MIN_STEPS: f64 = 8.0;
/// The share of points that one precision may allow and the other exclude, as at a cliff's very edge.
const MAX_DISAGREEMENT: f64 = 0.02;

pub(super) struct Guard {
    dimension: usize,
    exact: Program<f64>,
    single_prior: Program<f32>,
}

/// The errors that a finished run claims.
#[derive(Clone, Copy)]
pub(super) struct Claims {
    pub log_evidence_sd: Option<f64>,
    pub ess: f64,
}

impl Guard {
    /// None for a device that works in f64.
    pub fn new(model: &Model, device: &Device) -> Option<Self> {
        device.is_single().then(|| Self {
            dimension: model.dimension,
            exact: Program::new(&model.graph, &model.device_outputs(), model.dimension),
            single_prior: Program::new(&model.graph, &[model.prior], model.dimension),
        })
    }

    /// Why f32 is too coarse, if it is. A record is a point and the device's log likelihood there.
    /// With `claims`, the records are posterior draws.
    pub fn objection<'r>(
        &self,
        records: impl Iterator<Item = (&'r [f64], f64)>,
        claims: Option<Claims>,
    ) -> Option<String> {
        let (points, single): (Vec<&[f64]>, Vec<f64>) = records.unzip();
        let flat = points.concat();
        let (exact, single_priors) = (self.exact.evaluate(&flat), self.single_prior.evaluate(&flat));
        let exact: Vec<_> = exact.chunks(2).map(|row| LogDensity { prior: row[0], likelihood: row[1] }).collect();
        let disagree =
            exact.iter().zip(&single).filter(|(exact, single)| exact.is_possible() != (**single > EXCLUDED)).count();
        if disagree as f64 > MAX_DISAGREEMENT * points.len() as f64 + 1.0 {
            return Some(format!("it overflows or underflows at {disagree} of {} points", points.len()));
        }

        let rows: Vec<usize> =
            (0..points.len()).filter(|&row| exact[row].is_possible() && single[row] > EXCLUDED).collect();
        let over_rows = |value: &dyn Fn(usize) -> f64| rows.iter().map(|&row| value(row)).collect::<Vec<_>>();
        if rows.len() < 2 {
            return None;
        }
        let errors = over_rows(&|row| single[row] - exact[row].likelihood);
        let noise = (variance(&errors) + variance(&over_rows(&|row| single_priors[row] - exact[row].prior))).sqrt();
        let spread = if claims.is_some() { 0.0 } else { variance(&over_rows(&|row| exact[row].likelihood)).sqrt() };
        if noise > MAX_NOISE.max(MAX_RELATIVE_NOISE * spread) {
            return Some(format!("its errors in the log density have an sd of {noise:.2}"));
        }

        let significant = 4.0 / (rows.len() as f64).sqrt();
        let Claims { log_evidence_sd, ess } = claims?;
        let bias = mean(&errors).abs();
        if log_evidence_sd.is_some_and(|sd| bias > sd / 3.0 && bias > significant * noise) {
            return Some(format!("it moves ln Z by {bias:.3}"));
        }
        (0..self.dimension).find_map(|k| {
            let values = over_rows(&|row| points[row][k]);
            let tie = correlation(&values, &errors).abs();
            if variance(&values).sqrt() < MIN_STEPS * f64::from(f32::EPSILON) * mean(&values).abs() {
                Some("the posterior is narrower than it can resolve".into())
            } else {
                (tie > significant && 3.0 * tie * noise * ess.sqrt() > 1.0)
                    .then(|| "it moves a mean by over a third of its error".into())
            }
        })
    }
}
