//! Observed data, with the model's curves under the prior and the posterior, and its predictions.

use super::packed::{Grain, Packed, extent};
use super::rows::{Purpose, Rows, WORK, choose};
use crate::analysis::moments::quantile;
use crate::{Observation, Run};
use rayon::prelude::*;
use serde::Serialize;

const STATEMENTS: usize = 6;
/// The points that all the plots show together, and that one shows.
const ALL_POINTS: usize = 2000;
const POINTS: usize = 1000;
const COVARIATES: usize = 8;
const CURVES: usize = 24;
const FEWEST_CURVES: usize = 4;
const PREDICTIONS: usize = 2000;
/// With fewer predictions than this the bands would be mostly noise, and are left out.
const FEWEST_PREDICTIONS: usize = 100;
/// The most numbers that a statement's curves or predictions are made of.
const VALUES: usize = 1 << 24;
const BANDS: [f64; 4] = [0.025, 0.16, 0.84, 0.975];
/// Curves are cut off this many of the data's ranges away, which keeps their precision near the data.
const REACH: f64 = 30.0;

/// One observed statement, at some of its elements.
#[derive(Serialize)]
pub(super) struct Fit {
    name: String,
    line: usize,
    total: usize,
    elements: Vec<usize>,
    values: Packed,
    /// The model's other known vectors of the same length.
    covariates: Vec<(String, Packed)>,
    prior: Vec<Packed>,
    posterior: Vec<Packed>,
    /// The posterior predictive quantiles of [`BANDS`].
    bands: Vec<Packed>,
}

pub(super) fn all(run: &Run, rows: &Rows) -> Vec<Fit> {
    let model = run.model();
    let mut observed: Vec<_> = model.observations().enumerate().filter(|(_, own)| !own.values.is_empty()).collect();
    observed.sort_by_key(|(_, own)| own.values.len() == 1);
    observed.truncate(if model.dimension() == 0 { 0 } else { STATEMENTS });
    if observed.is_empty() {
        return vec![];
    }
    let values: usize = observed.iter().map(|(_, own)| own.values.len()).sum();
    let affordable = (VALUES / values.max(model.dimension())).min(WORK / model.prediction_work() / observed.len());
    let draws = rows.posterior.iter().take(affordable.clamp(FEWEST_CURVES, PREDICTIONS));
    let parameters = &run.columns()[..model.dimension()];
    let draws: Vec<f64> = draws.flat_map(|&draw| parameters.iter().map(move |column| column[draw])).collect();
    let (posterior, prior) = (model.coordinates_of(&draws), rows.prior.as_ref().map_or(&[][..], |prior| &prior.points));
    let shown = POINTS.min(ALL_POINTS / observed.len());
    observed.into_iter().map(|(index, own)| fit(run, index, own, shown, [prior, &posterior])).collect()
}

/// `prior` and `posterior` hold rows of coordinates.
fn fit(run: &Run, index: usize, observation: &Observation, shown: usize, [prior, posterior]: [&[f64]; 2]) -> Fit {
    let (model, seed, total) = (run.model(), run.summary().seed, observation.values.len());
    let mut elements = choose(total, shown, seed, Purpose::Data);
    elements.sort_unstable();
    let pick = |all: &[f64]| elements.iter().map(|&element| all[element]).collect::<Vec<_>>();
    let (values, count) = (pick(&observation.values), posterior.len() / model.dimension);

    let predictions = if count < FEWEST_PREDICTIONS { vec![] } else { model.predict(index, posterior, seed) };
    let quantiles = |&element: &usize| {
        let mut own: Vec<f64> =
            predictions.iter().skip(element).step_by(total).copied().filter(|x| !x.is_nan()).collect();
        own.sort_unstable_by(f64::total_cmp);
        BANDS.map(|share| if own.is_empty() { f64::NAN } else { quantile(&own, share) })
    };
    let quantiles: Vec<[f64; 4]> = elements.par_iter().map(quantiles).collect();
    let [low, high] = extent(&[&values, quantiles.as_flattened()].concat());
    let reach = REACH * if high > low { high - low } else { 1.0 };
    let curves = |points: &[f64]| {
        let points = &points[..points.len().min(CURVES.min(count) * model.dimension)];
        let mut centres = model.centres(index, &elements, points).unwrap_or_default();
        centres.iter_mut().for_each(|centre| *centre = centre.clamp(low - reach, high + reach));
        let curves = centres.chunks(elements.len()).filter(|curve| curve.iter().any(|centre| !centre.is_nan()));
        curves.map(|curve| Packed::new(curve, Grain::Fine)).collect()
    };
    let band = |k: usize| Packed::new(&quantiles.iter().map(|own| own[k]).collect::<Vec<_>>(), Grain::Fine);

    // Against its own left side, such as `y` for `log(y)`, any model would seem to fit.
    let is_on_left =
        |name: &str| observation.name.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name);
    let covariates = model.known_vectors.iter().filter(|(name, own)| {
        own.len() == total && !is_on_left(name) && *own != observation.values && own.iter().any(|&x| x != own[0])
    });
    Fit {
        name: observation.name.clone(),
        line: observation.line,
        total,
        values: Packed::new(&values, Grain::Fine),
        covariates: covariates
            .take(COVARIATES)
            .map(|(name, own)| (name.clone(), Packed::new(&pick(own), Grain::Fine)))
            .collect(),
        prior: curves(prior),
        posterior: curves(posterior),
        bands: if predictions.is_empty() { vec![] } else { (0..BANDS.len()).map(band).collect() },
        elements,
    }
}
