//! Summaries of weighted draws.

use crate::Model;
use crate::analysis::moments::{circular, quantile, wrap};
use crate::analysis::resample;
use crate::summary::{Histogram, Marginal, finite, named};
use indexmap::IndexMap;
use rayon::prelude::*;

/// Equally weighted draws for the quantiles.
const QUANTILE_DRAWS: usize = 1 << 15;

/// How a nested run made its points, which adds to their errors.
#[derive(Clone, Copy)]
pub(super) struct Lineage<'a> {
    /// The prior draw that each descends from, below `families`.
    pub ancestors: &'a [u32],
    pub families: usize,
    pub live_counts: &'a [u32],
}

pub(super) struct Weighted<'a> {
    weights: &'a [f64],
    lineage: Option<Lineage<'a>>,
    draws: Vec<usize>,
}

impl<'a> Weighted<'a> {
    pub fn new(weights: &'a [f64], lineage: Option<Lineage<'a>>, seed: u64) -> Self {
        Self { weights, lineage, draws: resample(weights, QUANTILE_DRAWS, seed) }
    }

    pub fn marginals(&self, model: &Model, columns: &[Vec<f64>]) -> IndexMap<String, Marginal> {
        let marginals: Vec<Marginal> = columns
            .par_iter()
            .zip(model.column_periods())
            .map(|(column, period)| self.marginal(column, period))
            .collect();
        named(model, marginals)
    }

    fn marginal(&self, column: &[f64], period: Option<[f64; 2]>) -> Marginal {
        let weighted = || column.iter().copied().zip(self.weights.iter().copied());
        let origin = column[self.draws[self.draws.len() / 2]];
        // Points of no weight may have values of no meaning.
        let counts = |&(_, weight): &(f64, f64)| weight > 1e-30;
        let (mean, circular_sd) = match period {
            Some(period) => {
                let (mean, sd) = circular(weighted().filter(counts), period);
                (mean, Some(sd))
            }
            None => {
                (origin + weighted().filter(counts).map(|(value, weight)| weight * (value - origin)).sum::<f64>(), None)
            }
        };
        let deviation = |value: f64| period.map_or(value, |[_, period]| wrap(value, mean, period)) - mean;

        let (mut variance, mut independent, mut pulled) = (0.0, 0.0, 0.0);
        let mut families = vec![[0.0; 2]; self.lineage.map_or(0, |lineage| lineage.families)];
        for (point, (value, weight)) in weighted().enumerate().filter(|(_, point)| counts(point)) {
            let pull = weight * deviation(value);
            variance += pull * deviation(value);
            independent += pull * pull;
            if let Some(Lineage { ancestors, live_counts, .. }) = self.lineage {
                // The step in volume at this death, uncertain by 1 / n, reweighs the later points against the earlier.
                pulled += pull;
                independent += (pulled / f64::from(live_counts[point])).powi(2);
                // Points with one ancestor rise and fall together, as when a mode's share drifts. The
                // scatter of whole families shows that, where the weights alone do not.
                let family = &mut families[ancestors[point] as usize];
                *family = [family[0] + pull, family[1] + weight];
            }
        }
        let [scatter, concentration] =
            [0, 1].map(|part| families.iter().map(|family| family[part].powi(2)).sum::<f64>());
        let mcse = independent.max(scatter / (1.0 - concentration).max(0.1)).sqrt();

        let mut sorted: Vec<f64> = self.draws.iter().map(|&point| deviation(column[point])).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let [q05, q50, q95] = [0.05, 0.5, 0.95].map(|probability| finite(mean + quantile(&sorted, probability)));
        sorted.iter_mut().for_each(|deviation| *deviation += mean);
        Marginal {
            histogram: q05.zip(q95).and_then(|ends| Histogram::new(&sorted, ends.into())),
            mean: finite(mean),
            sd: finite(circular_sd.unwrap_or(variance.sqrt())),
            mcse: finite(mean).and(finite(mcse)),
            ess: finite(variance / mcse.powi(2)),
            q05,
            q50,
            q95,
            ..Marginal::default()
        }
    }
}
