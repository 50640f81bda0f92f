//! A run's leave-one-out cross-validation, from its model and its draws.

use crate::analysis::{Loo, PointSums};
use crate::error::ensure;
use crate::{Model, Observation, Result, Run};

/// The draws used lie within these limits, and between them take about this many operations.
const DRAWS: [usize; 2] = [2000, 1 << 15];
const WORK: usize = 1 << 32;
/// The operations that each point adds to a draw.
const POINT_WORK: usize = 64;
/// Log likelihoods are worked out this many at a time.
const BATCH_VALUES: usize = 1 << 23;

pub(super) fn point_count(observation: &Observation) -> usize {
    observation.pointwise_shape.iter().product()
}

impl Run {
    /// Cross-validates each point of the model's observed `~` statements, in order. It needs no `--pointwise`.
    pub fn loo(&self) -> Result<Loo> {
        let model = self.model();
        let points: usize = model.observations().map(point_count).sum();
        ensure!(points > 0, "leave-one-out needs an observed `~` statement, such as `y ~ normal(mu, 1)`");
        ensure!(model.dimension() > 0, "leave-one-out needs a free parameter");
        let most = (WORK / model.turn_work().saturating_add(POINT_WORK * points)).clamp(DRAWS[0], DRAWS[1]);
        let rows = self.equal_rows(most.min(self.equal_count()));
        let mut sums = vec![PointSums::new(rows.len()); points];
        let parameters = &self.columns()[..model.dimension()];
        for batch in rows.chunks(BATCH_VALUES.div_ceil(points.max(parameters.len()))) {
            let draws: Vec<f64> = batch.iter().flat_map(|&row| parameters.iter().map(move |own| own[row])).collect();
            let mut rest = &mut sums[..];
            for values in model.pointwise_log_likelihoods(&draws)? {
                PointSums::add_rows(rest.split_off_mut(..values.len() / batch.len()).unwrap_or_default(), &values);
            }
        }
        Loo::from_sums(sums)
    }
}

/// What a reader of a model's cross-validation must know.
pub(super) fn warnings(model: &Model, loo: &Loo) -> Vec<String> {
    let Loo { unreliable_points, points, largest_pareto_k, pareto_k_limit, .. } = loo;
    let places = model.observations().flat_map(|own| (0..point_count(own)).map(move |point| (&own.name, point)));
    let worst = places.zip(&loo.pareto_k).find(|(_, k)| *k == largest_pareto_k).filter(|_| *unreliable_points > 0);
    let unreliable = worst.map(|((name, point), _)| {
        format!(
            "Pareto k is above {pareto_k_limit:.2} at {unreliable_points} of {points} points, and {largest_pareto_k:.2} at point {point} of `{name}`, so its elpd may be too high; such points sway the fit too much to be left out by reweighting, which does not bear on ln Z"
        )
    });
    let partial = model
        .has_unobserved_terms()
        .then(|| "its elpd covers only the `~` statements, and not the rest of its likelihood".into());
    unreliable.into_iter().chain(partial).collect()
}
