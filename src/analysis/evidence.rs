//! The evidence, its error and the posterior weights of a nested run, with anesthetic's conventions.

use super::moments::variance;
use crate::error::ensure;
use crate::numeric::log_sum_exp;
use crate::{Result, random};
use rand_distr::{Distribution, Gamma};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

const SIMULATIONS: u64 = 1000;
/// The simulation takes points in blocks that hold at most this share of the evidence...
const BLOCK_WEIGHT: f64 = 1.0 / 128.0;
/// ...and at most this step in ln X. Where they hold no evidence, only the step's variance is so limited.
const BLOCK_DEPTH: f64 = 0.25;
const NEGLIGIBLE: f64 = 1e-12;

/// A number and its standard error.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The estimate.
    pub mean: f64,
    /// Its standard error.
    pub sd: f64,
}

impl Estimate {
    /// Pools independent estimates of a logarithm, each with the number of draws behind it. Their own errors make poor
    /// weights, since an estimate that missed the heaviest draws is both too low and too sure.
    pub(crate) fn pool_logs(estimates: impl Iterator<Item = (Self, f64)> + Clone) -> Self {
        let terms = estimates.clone().map(|(own, draws)| (own.mean + draws.ln(), own.sd));
        let total = log_sum_exp(terms.clone().map(|(term, _)| term));
        Self {
            mean: total - estimates.map(|(_, draws)| draws).sum::<f64>().ln(),
            sd: terms.map(|(term, sd)| (term - total).exp() * sd).fold(0.0, f64::hypot),
        }
    }
}

impl std::fmt::Display for Estimate {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let decimals = (1.0 - self.sd.log10().floor()).clamp(0.0, 8.0) as usize;
        write!(formatter, "{:.decimals$} ± {:.decimals$}", self.mean, self.sd)
    }
}

/// What a nested run's likelihoods and live counts imply.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evidence {
    /// ln Z, and its scatter over simulated prior volumes.
    pub log_evidence: Estimate,
    /// ln Z under each set of simulated volumes.
    pub simulated: Vec<f64>,
    /// The information gained from prior to posterior, in nats.
    pub information: f64,
    /// The Bayesian model dimensionality: twice the posterior variance of ln L.
    pub dimensionality: f64,
    /// Each point's posterior weight. They sum to 1.
    pub weights: Vec<f64>,
}

/// Consecutive points, whose volumes shrink together.
#[derive(Clone, Copy, Default)]
struct Block {
    weight: f64,
    /// The mean and the variance of the step in -ln X.
    depth: f64,
    depth_variance: f64,
}

impl Evidence {
    /// `log_likelihoods` must be in rising order, and `live[i]` is the count just before point i died.
    pub fn new(log_likelihoods: &[f64], live: &[u32], seed: u64) -> Result<Self> {
        ensure!(
            !live.is_empty() && log_likelihoods.len() == live.len(),
            "each of one or more points needs a live count"
        );
        ensure!(
            log_likelihoods.is_sorted() && !live.contains(&0),
            "points must be in rising order of likelihood, and have live counts above 0"
        );
        // A point's weight is L (X before it - X after the next) / 2. X falls by n / (n + 1), and to 0 at the end.
        let kept = |i: usize| live.get(i).map_or(0.0, |&n| f64::from(n) / (f64::from(n) + 1.0));
        let mut weights: Vec<f64> = (0..live.len()).into_par_iter().map(|i| kept(i).ln()).collect();
        let mut log_volume = 0.0;
        weights.iter_mut().for_each(|entry| log_volume += std::mem::replace(entry, log_volume));
        let highest = log_likelihoods[live.len() - 1];
        weights.par_iter_mut().enumerate().for_each(|(i, weight)| {
            *weight += log_likelihoods[i] - highest + (0.5 * (1.0 - kept(i) * kept(i + 1))).ln()
        });
        let largest = weights.iter().copied().fold(f64::MIN, f64::max);
        weights.par_iter_mut().for_each(|weight| *weight = (*weight - largest).exp());
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        let log_evidence = highest + largest + total.ln();

        let expect = |function: &dyn Fn(f64) -> f64| {
            weights
                .iter()
                .zip(log_likelihoods)
                .filter(|(weight, _)| **weight > 0.0)
                .map(|(weight, &value)| weight * function(value - log_evidence))
                .sum::<f64>()
        };
        let information = expect(&|excess| excess);
        let dimensionality = 2.0 * expect(&|excess| (excess - information).powi(2));
        let shifts = simulate(&blocks(&weights, live), seed);
        Ok(Self {
            log_evidence: Estimate { mean: log_evidence, sd: variance(&shifts).sqrt() },
            simulated: shifts.iter().map(|shift| log_evidence + shift).collect(),
            information,
            dimensionality,
            weights,
        })
    }
}

/// Groups points, so that simulating a million of them costs no more than a thousand.
fn blocks(weights: &[f64], live: &[u32]) -> Vec<Block> {
    let mut blocks = vec![Block::default()];
    for (&weight, &count) in weights.iter().zip(live) {
        let (last, step) = (blocks[blocks.len() - 1], 1.0 / f64::from(count));
        let is_full = last.weight + weight > BLOCK_WEIGHT
            || last.depth_variance > BLOCK_DEPTH
            || last.depth + step > BLOCK_DEPTH && last.weight + weight > NEGLIGIBLE;
        if is_full && last.depth > 0.0 {
            blocks.push(Block::default());
        }
        let block = blocks.last_mut().expect("there is always one");
        *block = Block {
            weight: block.weight + weight,
            depth: block.depth + step,
            depth_variance: block.depth_variance + step * step,
        };
    }
    blocks
}

/// The change in ln Z when each -ln t is redrawn. A block's sum of exponentials is drawn as the
/// gamma variable with its mean and variance, which is exact for equal live counts.
fn simulate(blocks: &[Block], seed: u64) -> Vec<f64> {
    let prepare = |block: &Block| {
        let (shape, scale) = (block.depth.powi(2) / block.depth_variance, block.depth_variance / block.depth);
        // The step at which X takes its mean value, as it does in the weights.
        let typical = shape * scale.ln_1p();
        (
            Gamma::new(shape, scale).expect("a block has a point"),
            typical,
            block.weight.ln() - (-(-typical).exp_m1()).ln(),
        )
    };
    let blocks: Vec<_> = blocks.iter().map(prepare).collect();
    let one = |simulation: u64| {
        let (mut rng, mut lag) = (random::stream(seed, [random::VOLUMES, simulation]), 0.0);
        let mut terms = Vec::with_capacity(blocks.len());
        for (law, typical, log_height) in &blocks {
            let step: f64 = law.sample(&mut rng);
            terms.push(log_height + lag + (-(-step).exp_m1()).ln());
            lag += typical - step;
        }
        log_sum_exp(terms.iter().copied())
    };
    (0..SIMULATIONS).into_par_iter().map(one).collect()
}

/// The number of live points just before each death, from the points' birth contours.
/// `log_likelihoods` must be in rising order. Prior draws are born at -inf.
pub fn live_counts(log_likelihoods: &[f64], births: &[f64]) -> Vec<u32> {
    let mut births = births.to_vec();
    births.sort_unstable_by(f64::total_cmp);
    let count =
        |(dead, &level): (usize, &f64)| births.partition_point(|&birth| birth < level).saturating_sub(dead) as u32;
    log_likelihoods.iter().enumerate().map(count).collect()
}
