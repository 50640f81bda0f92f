//! A heavy-tailed mixture, to importance-sample a posterior from.

use crate::analysis::{Component, fit_mixture, resample};
use crate::graph::{Builder, Expr, Program, special};
use crate::numeric::{invert_lower, log_sum_exp};
use crate::random;
use nalgebra::DMatrix;
use rand::distr::{Distribution, weighted::WeightedIndex};
use rand_distr::ChiSquared;
use rayon::prelude::*;

const MAX_COMPONENTS: usize = 32;
/// A patch takes this share of the mixture, and is fitted to this many effective draws for each dimension.
const PATCH_SHARE: f64 = 0.35;
const PATCH_DRAWS: usize = 10;
/// Each batch has its own random stream, so that draws do not depend on the number of threads.
const BATCH: usize = 1024;

/// A Student's t in the shape of a component.
struct Shell {
    share: f64,
    scale: f64,
    freedom: f64,
}

/// Each component is a nearly Gaussian core, tails that bound the weights, and narrow copies that find
/// a spike at its centre, which a run can pass by.
const SHELLS: [Shell; 6] = [
    Shell { share: 0.67, scale: 1.0, freedom: 40.0 },
    Shell { share: 0.25, scale: 1.2, freedom: 4.0 },
    Shell { share: 0.05, scale: 2.5, freedom: 2.0 },
    Shell { share: 0.01, scale: 1.0 / 4.0, freedom: 3.0 },
    Shell { share: 0.01, scale: 1.0 / 16.0, freedom: 3.0 },
    Shell { share: 0.01, scale: 1.0 / 64.0, freedom: 3.0 },
];

pub(crate) struct Proposal {
    pub components: Vec<Component>,
    density: Program<f64>,
}

impl Proposal {
    /// None if the rows of `points` do not span the space.
    pub fn fit(points: &[f64], weights: &[f64], seed: u64) -> Option<Self> {
        let points = DMatrix::from_column_slice(points.len() / weights.len(), weights.len(), points);
        fit_mixture(&points, weights, MAX_COMPONENTS, seed).map(Self::new)
    }

    /// Adds components where the posterior's ratios to this density are high. The error comes from where
    /// the points lie once weighted by the ratios to `power`: 1 for the posterior's draws, and 2 for its own.
    /// A lower power stands in while that leaves too few of them.
    pub fn patched(&self, points: &[f64], log_ratios: &[f64], power: f64, seed: u64) -> Option<Self> {
        let dimension = points.len() / log_ratios.len();
        let powered = |power: f64| {
            let total = log_sum_exp(log_ratios.iter().map(|ratio| power * ratio));
            log_ratios.iter().map(|ratio| (power * ratio - total).exp()).collect::<Vec<_>>()
        };
        let is_enough = |weights: &Vec<f64>| {
            weights.iter().map(|weight| weight * weight).sum::<f64>() * (PATCH_DRAWS * (dimension + 4)) as f64 <= 1.0
        };
        let weights = (0..24).map(|step| powered(power * 0.8f64.powi(step))).find(is_enough)?;
        let chosen = resample(&weights, 16 * PATCH_DRAWS * (dimension + 4), seed);
        let (rows, counts): (Vec<usize>, Vec<f64>) =
            chosen.chunk_by(PartialEq::eq).map(|copies| (copies[0], copies.len() as f64)).unzip();
        let points = DMatrix::from_fn(dimension, rows.len(), |axis, at| points[rows[at] * dimension + axis]);
        let patches = fit_mixture(&points, &counts, MAX_COMPONENTS / 4, seed)?;
        let share = |components: &[Component], share: f64| -> Vec<_> {
            components.iter().map(|one| Component { weight: share * one.weight, ..one.clone() }).collect()
        };
        Some(Self::new([share(&self.components, 1.0 - PATCH_SHARE), share(&patches, PATCH_SHARE)].concat()))
    }

    fn new(components: Vec<Component>) -> Self {
        let dimension = components[0].mean.len();
        let (builder, d) = (Builder::default(), dimension as f64);
        let squared_distance = |component: &Component| {
            let deviation = builder.coordinates(0..dimension) - builder.constant(component.mean.as_slice());
            builder
                .constant(invert_lower(&component.lower).transpose().as_slice())
                .product(deviation, [dimension, dimension, 1])
                .square()
                .sum()
        };
        let distances = builder.concat(&components.iter().map(squared_distance).collect::<Vec<_>>());
        let heights =
            builder.constant(components.iter().map(|one| one.weight.ln() - one.log_volume()).collect::<Vec<_>>());
        let terms: [Expr; SHELLS.len()] = SHELLS.map(|Shell { share, scale, freedom }| {
            let (power, spread) = (0.5 * (freedom + d), freedom * scale * scale);
            let norm =
                libm::lgamma(power) - libm::lgamma(0.5 * freedom) - 0.5 * d * (std::f64::consts::PI * spread).ln();
            heights + (share.ln() + norm) - (distances / spread + 1.0).log() * power
        });
        let output = special::logsumexp(builder.concat(&terms)).id;
        Self { components, density: Program::new(&builder.finish(), &[output], dimension) }
    }

    pub fn draw(&self, count: usize, seed: u64, stream: u64) -> Vec<f64> {
        let dimension = self.components[0].mean.len();
        let shares = self.components.iter().flat_map(|component| SHELLS.map(|shell| component.weight * shell.share));
        let choice = WeightedIndex::new(shares).expect("the weights are positive");
        let radii = SHELLS.map(|shell| ChiSquared::new(shell.freedom).expect("the freedom is positive"));
        let mut points = vec![0.0; count * dimension];
        points.par_chunks_mut(BATCH * dimension).enumerate().for_each(|(batch, points)| {
            let mut rng = random::stream(seed, [random::PROPOSALS, stream, batch as u64]);
            let normals = random::normals(dimension, BATCH, &mut rng);
            for (point, normals) in points.chunks_mut(dimension).zip(normals.column_iter()) {
                let chosen = choice.sample(&mut rng);
                let (Component { mean, lower, .. }, shell) =
                    (&self.components[chosen / SHELLS.len()], chosen % SHELLS.len());
                let factor = SHELLS[shell].scale * (SHELLS[shell].freedom / radii[shell].sample(&mut rng)).sqrt();
                point.copy_from_slice(mean.as_slice());
                nalgebra::DVectorViewMut::from(point).gemv(factor, lower, &normals, 1.0);
            }
        });
        points
    }

    pub fn log_densities(&self, points: &[f64]) -> Vec<f64> {
        self.density.evaluate(points)
    }
}
