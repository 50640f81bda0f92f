//! Gaussian mixtures, fitted to weighted points by expectation maximisation.

use crate::numeric::{invert_lower, log_sum_exp};
use crate::random::{self, Rng};
use nalgebra::{DMatrix, DVector};
use rand::distr::{Distribution, weighted::WeightedIndex};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

const ROUNDS: usize = 30;
/// A fit has settled once a round gains less than this, in nats for each point.
const SETTLED: f64 = 2e-3;
/// A larger mixture must gain this much on held-out points.
const WORTHWHILE: f64 = 0.02;
/// Components beyond the first may take this many operations in each round.
const ROUND_WORK: usize = 1 << 27;
/// One point in this many is held out, to choose the number of components.
const HELD_OUT: usize = 5;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Component {
    pub weight: f64,
    pub mean: DVector<f64>,
    /// The Cholesky factor of the covariance.
    pub lower: DMatrix<f64>,
}

impl Component {
    /// With fewer than `enough` effective points the correlations are damped. With more they must not be, or
    /// a thin, tilted component would swell.
    fn of(points: &DMatrix<f64>, weights: &[f64], enough: f64) -> Option<Self> {
        let (total, heaviest) = (weights.iter().sum::<f64>(), weights.iter().copied().fold(0.0, f64::max));
        let members: Vec<usize> = (0..weights.len()).filter(|&i| weights[i] > 1e-4 * heaviest).collect();
        let shares = DVector::from_iterator(members.len(), members.iter().map(|&i| weights[i] / total));
        let (mut deviations, count) = (points.select_columns(&members), 1.0 / shares.norm_squared());
        let mean = &deviations * &shares / shares.sum();
        for (mut column, share) in deviations.column_iter_mut().zip(&shares) {
            column -= &mean;
            column *= share.sqrt();
        }
        let mut covariance = &deviations * deviations.transpose();
        covariance.set_diagonal(&(covariance.diagonal() * (1.0 + 1e-12 + 0.25 * (enough / count - 1.0).max(0.0))));
        let lower = covariance.cholesky().filter(|_| count > 2.0)?.unpack();
        lower.diagonal().iter().all(|x| x.is_normal()).then_some(Self { weight: total, mean, lower })
    }

    pub fn log_volume(&self) -> f64 {
        self.lower.diagonal().map(f64::ln).sum()
    }

    fn whiten(&self, points: &DMatrix<f64>) -> DMatrix<f64> {
        let mut deviations = points.clone();
        deviations.column_iter_mut().for_each(|mut column| column -= &self.mean);
        invert_lower(&self.lower) * deviations
    }

    /// A deviation from the mean.
    pub fn deviation(&self, rng: &mut Rng) -> DVector<f64> {
        &self.lower * random::normals(self.mean.len(), 1, rng).column(0)
    }
}

/// Points as the columns of a matrix.
struct Sample {
    points: DMatrix<f64>,
    weights: Vec<f64>,
}

impl Sample {
    /// The mean log density, up to a constant, and each component's share of each point's weight.
    fn expect(&self, components: &[Component]) -> (f64, Vec<Vec<f64>>) {
        let log_terms = |component: &Component| {
            let (whitened, height) = (component.whiten(&self.points), component.weight.ln() - component.log_volume());
            whitened
                .as_slice()
                .chunks(whitened.nrows())
                .map(|z| height - 0.5 * z.iter().map(|z| z * z).sum::<f64>())
                .collect()
        };
        let (mut shares, mut score): (Vec<Vec<f64>>, _) = (components.iter().map(log_terms).collect(), 0.0);
        for (point, weight) in self.weights.iter().enumerate() {
            let largest = shares.iter().map(|terms| terms[point]).fold(f64::MIN, f64::max);
            let is_near = |term: &f64| *term > largest - 12.0;
            let total = log_sum_exp(shares.iter().map(|terms| terms[point]).filter(is_near));
            for terms in &mut shares {
                terms[point] = if is_near(&terms[point]) { weight * (terms[point] - total).exp() } else { 0.0 };
            }
            score += weight * total;
        }
        (score / self.weights.iter().sum::<f64>(), shares)
    }

    fn maximise(&self, shares: &[Vec<f64>]) -> Vec<Component> {
        let enough = 6.0 * self.points.nrows() as f64;
        let mut found: Vec<_> =
            shares.iter().filter_map(|shares| Component::of(&self.points, shares, enough)).collect();
        let total: f64 = found.iter().map(|component| component.weight).sum();
        found.iter_mut().for_each(|component| component.weight /= total);
        found
    }

    /// Starts from k-means++ among `standardised`: the same points, before whitening drew separate modes together.
    fn fit(&self, standardised: &DMatrix<f64>, count: usize, rng: &mut Rng) -> Vec<Component> {
        let (mut odds, mut nearest) = (self.weights.clone(), vec![(f64::INFINITY, 0); self.weights.len()]);
        for centre in 0..count {
            let Ok(choice) = WeightedIndex::new(&odds) else { break };
            let chosen = standardised.column(choice.sample(rng));
            for (i, point) in standardised.column_iter().enumerate() {
                let distance: f64 = point.iter().zip(&chosen).map(|(a, b)| (a - b) * (a - b)).sum();
                nearest[i] = if distance < nearest[i].0 { (distance, centre) } else { nearest[i] };
                odds[i] = self.weights[i] * nearest[i].0;
            }
        }
        let members = |centre| {
            nearest.iter().zip(&self.weights).map(|(own, weight)| weight * f64::from(own.1 == centre)).collect()
        };
        let (mut components, mut best) = (self.maximise(&(0..count).map(members).collect::<Vec<_>>()), f64::MIN);
        for _ in 0..ROUNDS {
            let (score, shares) = self.expect(&components);
            if components.len() < 2 || score < best + SETTLED {
                break;
            }
            (components, best) = (self.maximise(&shares), score);
        }
        components
    }
}

/// A mixture of at most `most` components for the columns of `points`. None if they do not span the space.
pub(crate) fn fit_mixture(points: &DMatrix<f64>, weights: &[f64], most: usize, seed: u64) -> Option<Vec<Component>> {
    let (dimension, count) = points.shape();
    let whole = Component { weight: 1.0, ..Component::of(points, weights, 0.0).filter(|_| count > dimension)? };
    let (whitened, mut standardised) = (whole.whiten(points), points.clone());
    standardised.row_iter_mut().zip(whole.lower.row_iter()).for_each(|(mut row, factors)| row /= factors.norm());

    let (held_out, fitted): (Vec<usize>, Vec<usize>) = (0..count).partition(|i| i % HELD_OUT == 0);
    let [held_out, sample] = [&held_out, &fitted].map(|rows| Sample {
        points: whitened.select_columns(rows),
        weights: rows.iter().map(|&i| weights[i]).collect(),
    });
    let standardised = standardised.select_columns(&fitted);
    let most = most.min(count / (8 * (dimension + 2))).min(ROUND_WORK / (count * dimension * dimension)).max(1);
    let fit = |power: u32| {
        let components =
            sample.fit(&standardised, 1 << power, &mut random::stream(seed, [random::MIXTURE, power.into()]));
        (held_out.expect(&components).0, components)
    };
    let fits: Vec<_> = (0..=most.ilog2()).into_par_iter().map(fit).filter(|fit| !fit.1.is_empty()).collect();
    let best = fits.into_iter().reduce(|best, fit| if fit.0 > best.0 + WORTHWHILE { fit } else { best });
    let restore = |Component { weight, mean, lower }| Component {
        weight,
        mean: &whole.mean + &whole.lower * mean,
        lower: &whole.lower * lower,
    };
    Some(best.filter(|fit| fit.1.len() > 1).map_or(vec![whole.clone()], |fit| fit.1.into_iter().map(restore).collect()))
}
