//! R̂, effective sample sizes and Monte Carlo errors, as ArviZ computes them (Vehtari and others 2021),
//! and nested R̂ for many short chains (Margossian and others).

use super::moments::{mean, quantile_by, variance};
use super::ranks::{self, Scores};
use crate::Result;
use crate::error::ensure;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use statrs::distribution::{ContinuousCDF, FisherSnedecor};
use std::borrow::Cow;
use std::sync::Arc;

/// Chains shorter than this are not split, and give no autocorrelation.
const SHORTEST_SPLIT: usize = 4;
/// Autocovariances up to this lag are summed directly, which for well-mixed chains beats an FFT.
const DIRECT_LAGS: usize = 16;

/// Diagnostics of one quantity. What the draws cannot tell, as when they are constant, is NaN.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Convergence {
    /// The mean of the draws.
    pub mean: f64,
    /// Their standard deviation.
    pub sd: f64,
    /// Their 5%, 50% and 95% quantiles.
    pub quantiles: [f64; 3],
    /// The larger of split R̂ on the rank-normalised draws and on their distances from the median.
    pub rhat: f64,
    /// The effective sample size of the rank-normalised draws.
    pub ess_bulk: f64,
    /// The lesser effective sample size of the 5% and the 95% quantile.
    pub ess_tail: f64,
    /// The effective sample size of the mean.
    pub ess_mean: f64,
    /// The Monte Carlo error of the mean.
    pub mcse: f64,
    /// Present if the chains were grouped in superchains.
    pub nested: Option<NestedRhat>,
}

/// How well groups of chains, each from one starting point, agree.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NestedRhat {
    /// Nested R̂ of the draws as they are.
    pub plain: f64,
    /// Its split, rank-normalised and folded form.
    pub rank: f64,
    /// The chance that chains at equilibrium would group as strongly, by an F test of their means.
    pub p_value: f64,
    /// The error of the mean, from the scatter of the superchains' means.
    pub mcse: f64,
}

impl Convergence {
    /// Diagnoses `chains` chains of equal length, laid one after another. With `superchains`,
    /// consecutive chains form that many groups, as equal in size as they can be.
    pub fn new(draws: &[f64], chains: usize, superchains: Option<usize>) -> Result<Self> {
        ensure!(
            chains > 0 && !draws.is_empty() && draws.len().is_multiple_of(chains),
            "{} draws do not make {chains} equal chains",
            draws.len()
        );
        ensure!(
            superchains.is_none_or(|groups| groups >= 2 && groups <= chains),
            "there must be from 2 to {chains} superchains"
        );
        let ends = superchains.map(|groups| superchain_ends([[chains, groups]]));
        Ok(Diagnoser::new(chains, draws.len() / chains, ends).diagnose(draws))
    }
}

/// The tables that all the quantities of one run share.
pub(crate) struct Diagnoser {
    chains: usize,
    length: usize,
    /// Pieces of each chain (2, or 1 if it is too short to split), and their length.
    pieces: usize,
    piece: usize,
    /// As [`superchain_ends`] gives them.
    superchains: Option<Vec<usize>>,
    scores: Scores,
    forward: Arc<dyn RealToComplex<f64>>,
    inverse: Arc<dyn ComplexToReal<f64>>,
}

/// The chain before which each superchain ends, given the chains and the superchains of each of some runs in a row.
pub(crate) fn superchain_ends(runs: impl IntoIterator<Item = [usize; 2]>) -> Vec<usize> {
    let mut ends: Vec<usize> = Vec::new();
    for [chains, groups] in runs {
        let first = ends.last().copied().unwrap_or(0);
        ends.extend((1..=groups).map(|group| first + (group * chains).div_ceil(groups)));
    }
    ends
}

/// The ranges of `values` that belong to each superchain, with `each` values to a chain.
fn grouped<'a>(values: &'a [f64], each: usize, ends: &'a [usize]) -> impl Iterator<Item = &'a [f64]> {
    [&0].into_iter().chain(ends).zip(ends).map(move |(start, end)| &values[start * each..end * each])
}

/// Each piece's mean, and each piece's variance.
fn piece_moments(draws: &[f64], piece: usize) -> (Vec<f64>, Vec<f64>) {
    draws.chunks(piece).map(|piece| (mean(piece), variance(piece))).unzip()
}

impl Diagnoser {
    pub fn new(chains: usize, length: usize, superchains: Option<Vec<usize>>) -> Self {
        let pieces = if length >= SHORTEST_SPLIT { 2 } else { 1 };
        let piece = length / pieces;
        // Padding to twice the length keeps the autocovariance from wrapping around.
        let (mut planner, padded) = (RealFftPlanner::new(), (2 * piece).next_power_of_two());
        let (forward, inverse) = (planner.plan_fft_forward(padded), planner.plan_fft_inverse(padded));
        Self {
            chains,
            length,
            pieces,
            piece,
            superchains,
            scores: Scores::new(chains * pieces * piece),
            forward,
            inverse,
        }
    }

    /// The superchain of each chain.
    pub fn superchain_of(chain: usize, chains: usize, superchains: usize) -> usize {
        chain * superchains / chains
    }

    pub fn diagnose(&self, draws: &[f64]) -> Convergence {
        // Splitting a chain of odd length leaves out its middle draw.
        let halves = draws
            .chunks(self.length)
            .flat_map(|chain| [&chain[..self.piece], &chain[self.length - self.piece..]].into_iter().take(self.pieces));
        let is_whole = self.pieces * self.piece == self.length;
        let split: Cow<[f64]> = if is_whole { draws.into() } else { halves.collect::<Vec<_>>().concat().into() };
        let sorted = ranks::sort(&split);
        let quantiles_of = |sorted: &ranks::Sorted| {
            [0.05, 0.5, 0.95].map(|probability| quantile_by(sorted.len(), |rank| sorted[rank].0, probability))
        };
        let (bulk, split_quantiles) = (self.scores.of(&sorted), quantiles_of(&sorted));
        let folded = self.scores.of(&ranks::fold(sorted, split_quantiles[1]));
        let quantiles = if is_whole { split_quantiles } else { quantiles_of(&ranks::sort(draws)) };
        let tail = |limit: f64| self.ess(&split.iter().map(|&value| f64::from(value <= limit)).collect::<Vec<_>>());
        let (sd, ess_mean) = (variance(draws).sqrt(), self.ess(&split));
        Convergence {
            mean: mean(draws),
            sd,
            quantiles,
            rhat: self.rhat(&bulk).max(self.rhat(&folded)),
            ess_bulk: self.ess(&bulk),
            ess_tail: tail(quantiles[0]).min(tail(quantiles[2])),
            ess_mean,
            mcse: if sd == 0.0 { 0.0 } else { sd / ess_mean.sqrt() },
            nested: self.superchains.as_deref().map(|groups| {
                let (plain, between) = self.nested_rhat(draws, 1, groups);
                NestedRhat {
                    plain,
                    rank: self
                        .nested_rhat(&bulk, self.pieces, groups)
                        .0
                        .max(self.nested_rhat(&folded, self.pieces, groups).0),
                    p_value: self.p_value(&bulk, groups).min(self.p_value(&folded, groups)),
                    mcse: (between / groups.len() as f64).sqrt(),
                }
            }),
        }
    }

    fn rhat(&self, split: &[f64]) -> f64 {
        let (means, variances) = piece_moments(split, self.piece);
        if self.piece < 2 {
            f64::NAN
        } else {
            (1.0 - 1.0 / self.piece as f64 + variance(&means) / mean(&variances)).sqrt()
        }
    }

    /// Nested R̂, and the variance of the superchains' means.
    fn nested_rhat(&self, draws: &[f64], pieces: usize, groups: &[usize]) -> (f64, f64) {
        let (means, variances) = piece_moments(draws, draws.len() / (self.chains * pieces));
        let between = variance(&grouped(&means, pieces, groups).map(mean).collect::<Vec<_>>());
        let parts = grouped(&means, pieces, groups).zip(grouped(&variances, pieces, groups));
        let within =
            parts.map(|(means, variances)| variance(means) + mean(variances)).sum::<f64>() / groups.len() as f64;
        ((1.0 + between / within).sqrt(), between)
    }

    fn p_value(&self, split: &[f64], groups: &[usize]) -> f64 {
        let (means, _) = piece_moments(split, self.pieces * self.piece);
        let (centre, freedom) = (mean(&means), [(groups.len() - 1) as f64, (self.chains - groups.len()) as f64]);
        let between: f64 =
            grouped(&means, 1, groups).map(|group| group.len() as f64 * (mean(group) - centre).powi(2)).sum();
        let within: f64 = grouped(&means, 1, groups).map(|group| (group.len() - 1) as f64 * variance(group)).sum();
        let ratio = (between / freedom[0]) / (within / freedom[1]);
        FisherSnedecor::new(freedom[0], freedom[1])
            .ok()
            .filter(|_| !ratio.is_nan())
            .map_or(f64::NAN, |law| law.sf(ratio.min(1e300)))
    }

    /// Geyer's initial monotone sequence, over all the pieces together.
    fn ess(&self, split: &[f64]) -> f64 {
        let (count, n) = (split.len() as f64, self.piece);
        if self.pieces == 1 {
            return self.chains as f64;
        }
        let means: Vec<f64> = split.chunks(n).map(mean).collect();
        let centred: Vec<f64> =
            split.chunks(n).zip(&means).flat_map(|(piece, mean)| piece.iter().map(move |value| value - mean)).collect();
        let mut all_lags = None;
        let mut autocovariance = |lag: usize| match lag < DIRECT_LAGS {
            true => centred.chunks(n).map(|piece| dot(&piece[..n - lag], &piece[lag..])).sum::<f64>() / count,
            false => all_lags.get_or_insert_with(|| self.autocovariances(&centred))[lag],
        };
        let zero_lag = autocovariance(0);
        let (within, total) = (zero_lag * n as f64 / (n - 1) as f64, zero_lag + variance(&means));
        if total == 0.0 || !total.is_finite() {
            return f64::NAN;
        }
        let mut correlation = |lag: usize| 1.0 - (within - autocovariance(lag)) / total;
        let (mut even, mut pair) = (1.0, 1.0 + correlation(1));
        let (mut sum, mut smallest, mut lag) = (0.0, f64::INFINITY, 2);
        while lag + 2 < n && pair > 0.0 {
            smallest = smallest.min(pair);
            sum += smallest;
            even = correlation(lag);
            pair = even + correlation(lag + 1);
            lag += 2;
        }
        // Chains too short to show the correlations' end count for what the scatter of their means shows.
        let chain_means: Vec<f64> = means.chunks(2).map(mean).collect();
        let unresolved =
            if pair > 0.0 && n < DIRECT_LAGS { 2.0 * n as f64 * variance(&chain_means) / total } else { 0.0 };
        let time = -1.0 + 2.0 * sum + if pair >= 0.0 { even } else { even.max(0.0) };
        count / time.max(unresolved).max(1.0 / count.log10())
    }

    /// The pieces' mean autocovariance at each lag.
    fn autocovariances(&self, centred: &[f64]) -> Vec<f64> {
        let (mut signal, mut spectrum, mut scratch) =
            (self.forward.make_input_vec(), self.forward.make_output_vec(), self.forward.make_scratch_vec());
        let mut power = self.forward.make_output_vec();
        for piece in centred.chunks(self.piece) {
            signal[..self.piece].copy_from_slice(piece);
            signal[self.piece..].fill(0.0);
            self.forward
                .process_with_scratch(&mut signal, &mut spectrum, &mut scratch)
                .expect("the plan made the buffers");
            power.iter_mut().zip(&spectrum).for_each(|(power, amplitude)| power.re += amplitude.norm_sqr());
        }
        self.inverse.process(&mut power, &mut signal).expect("the plan made the buffers, and power is real");
        let scale = (signal.len() * centred.len()) as f64;
        signal.iter().map(|sum| sum / scale).collect()
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    nalgebra::DVectorView::from(a).dot(&nalgebra::DVectorView::from(b))
}
