//! How well a flow fits draws that it was not trained on.

use super::{Flow, Sample};
use crate::analysis::moments::{circular, quantile, wrap};
use crate::analysis::{Estimate, resample};
use crate::{Result, summary::finite};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

const COMPARED_DRAWS: usize = 1 << 14;
/// A flow is not trusted if a mean is off by this many sds, or an sd by this share, beyond the draws' own noise.
const TOLERANCE: f64 = 0.1;

/// A flow's training, and its fit on held-out draws. Log densities are of the parameters' values.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FlowFit {
    /// The seed, also when it was chosen at random.
    pub seed: u64,
    /// The optimiser's steps.
    pub steps: usize,
    /// The step whose weights did best on draws set aside for that choice, and were kept.
    pub best_step: usize,
    /// The distinct draws that it was trained on.
    pub training_draws: usize,
    /// The distinct draws that had no part in the training or in that choice.
    pub held_out_draws: usize,
    /// Their mean log density under the flow.
    pub held_out_log_density: Option<Estimate>,
    /// How far that exceeds the one under a Gaussian in unconstrained coordinates.
    pub gain_over_gaussian: Option<f64>,
    /// The scatter over held-out draws of the log posterior density less the flow's: 0 for a perfect flow. It is
    /// the sd of a Gaussian with the same 5% and 95% quantiles, since a flow's far tails can be very light.
    pub log_ratio_sd: Option<f64>,
    /// For each element, the mean and the sd of the held-out draws, and then of the flow's.
    pub moments: IndexMap<String, [[Option<f64>; 2]; 2]>,
    /// The time that it all took.
    pub seconds: f64,
    /// False if the flow differs from the draws. `warnings` then says how.
    pub trusted: bool,
    /// What failed, and what to change.
    pub warnings: Vec<String>,
}

/// The mean, the sd and the kurtosis of weighted values.
fn moments(values: impl Iterator<Item = (f64, f64)> + Clone) -> [f64; 3] {
    let total: f64 = values.clone().map(|(_, weight)| weight).sum();
    let origin = values.clone().next().map_or(0.0, |(value, _)| value);
    let moment = |centre: f64, power| {
        values.clone().map(|(value, weight)| weight * (value - centre).powi(power)).sum::<f64>() / total
    };
    let mean = origin + moment(origin, 1);
    [mean, moment(mean, 2).sqrt(), moment(mean, 4) / moment(mean, 2).powi(2)]
}

impl FlowFit {
    /// `gaussian` is the flow before its training.
    pub(super) fn judge(&mut self, flow: &Flow, gaussian: &Flow, held_out: &Sample) -> Result<()> {
        let (model, weights) = (flow.model(), held_out.weights.iter().copied());
        let total: f64 = weights.clone().sum();
        let count = total.powi(2) / weights.clone().map(|weight| weight * weight).sum::<f64>();
        let over_draws =
            |values: &[f64]| moments(values.iter().copied().zip(weights.clone()).filter(|pair| pair.0.is_finite()));
        let densities = flow.log_densities(&held_out.values)?;
        let [mean, sd, _] = over_draws(&densities);
        self.held_out_log_density = finite(mean + sd).map(|_| Estimate { mean, sd: sd / count.sqrt() });
        self.gain_over_gaussian = finite(mean - over_draws(&gaussian.log_densities(&held_out.values)?)[0]);
        // A black box may be slow, or absent from a stored model.
        if model.black_box().is_none() {
            let (posteriors, log_jacobians) =
                (model.evaluator().densities(&held_out.points)?, model.log_jacobians(&held_out.points));
            let ratio =
                |row: usize| posteriors[row].prior + posteriors[row].likelihood - log_jacobians[row] - densities[row];
            let shares: Vec<f64> = held_out.weights.iter().map(|weight| weight / total).collect();
            let mut ratios: Vec<f64> = resample(&shares, COMPARED_DRAWS, self.seed).into_iter().map(ratio).collect();
            ratios.sort_by(f64::total_cmp);
            self.log_ratio_sd = finite((quantile(&ratios, 0.95) - quantile(&ratios, 0.05)) / 3.29);
        }

        let (draws, mut misfits) = (flow.draw(COMPARED_DRAWS, self.seed)?, Vec::new());
        for (at, (name, period)) in flow.fitted.columns.iter().zip(model.column_periods()).enumerate() {
            let own = held_out.values.iter().skip(at).step_by(model.dimension()).copied().zip(weights.clone());
            let circle = period.map(|circle| (circular(own.clone(), circle).0, circle[1]));
            let unwrap =
                |(value, weight)| (circle.map_or(value, |(middle, period)| wrap(value, middle, period)), weight);
            let [mean, sd, kurtosis] = moments(own.map(unwrap));
            let [flow_mean, flow_sd, _] = moments(draws.iter().map(|row| (row[at], 1.0)).map(unwrap));
            self.moments.insert(name.clone(), [[mean, sd].map(finite), [flow_mean, flow_sd].map(finite)]);
            let noise = 4.0 / count.sqrt();
            let is_off = (flow_mean - mean).abs() > (TOLERANCE + noise) * sd
                || (flow_sd / sd).ln().abs() > TOLERANCE + 0.5 * noise * (kurtosis - 1.0).sqrt();
            misfits.extend((is_off && sd > 0.0).then_some(name));
        }
        let advice = "try more `--steps` or `--couplings`, or a longer run";
        if let Some(first) = misfits.first() {
            let which = crate::summary::one_of(first, misfits.len());
            self.warnings.push(format!("the flow's mean or sd differs from the held-out draws' for {which}; {advice}"));
        }
        if let Some(sd) = self.log_ratio_sd.filter(|&sd| sd > 0.5f64.max(0.15 * (model.dimension as f64).sqrt())) {
            self.warnings.push(format!(
                "the flow's log density is off from the posterior's by {sd:.2}, as an sd over the draws; {advice}"
            ));
        }
        self.trusted = self.warnings.is_empty();
        Ok(())
    }
}
