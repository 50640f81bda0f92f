//! Pathfinder (Zhang, Carpenter, Gelman and Vehtari 2022): the best of the Gaussians that L-BFGS
//! implies on its way up the density, from several starts, pooled by importance sampling.

use crate::analysis::SmoothedWeights;
use crate::error::ensure;
use crate::graph::special::LN_SQRT_2PI;
use crate::model::{Evaluator, Slope};
use crate::random::{self, Rng};
use crate::{Error, Model, Result};
use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_distr::{Gumbel, StandardNormal};
use rayon::prelude::*;
use std::collections::VecDeque;

const ITERATIONS: usize = 1000;
/// Pairs of changes in position and in gradient that the curvature is built from.
const MEMORY: usize = 10;
const ELBO_DRAWS: usize = 16;
const LINE_SEARCH_TRIES: usize = 60;
/// Draws are weighed against the mixture of this many paths' Gaussians, which bounds the cost.
const MIXED: usize = 64;
/// A rise in the log density that is not worth a step.
const FLAT: f64 = 1e-7;

/// One path's draws from its best Gaussian, in unconstrained coordinates.
pub(super) struct Path {
    /// Rows of coordinates. There are none if no Gaussian fitted.
    pub points: Vec<f64>,
    pub log_ratios: Vec<f64>,
    gaussian: Option<Gaussian>,
}

pub(super) struct Paths {
    pub paths: Vec<Path>,
    pub evaluations: u64,
    pub gradients: u64,
}

/// Up to `count` different rows of `points`, chosen without replacement by their weights' logarithms.
pub(super) fn distinct(points: &[f64], log_weights: &[f64], count: usize, rng: &mut Rng) -> Vec<f64> {
    let (noise, dimension) =
        (Gumbel::new(0.0, 1.0).expect("the scale is positive"), points.len() / log_weights.len().max(1));
    let mut keyed: Vec<(f64, usize)> = log_weights.iter().map(|weight| weight + rng.sample(noise)).zip(0..).collect();
    keyed.sort_by(|a, b| b.0.total_cmp(&a.0));
    keyed
        .iter()
        .take(count)
        .filter(|(key, _)| key.is_finite())
        .flat_map(|(_, row)| &points[row * dimension..][..dimension])
        .copied()
        .collect()
}

impl Paths {
    /// Runs one path from each row of `starts`, and takes `draws` draws from each.
    pub fn new(model: &Model, starts: &[f64], draws: usize, seed: u64) -> Result<Self> {
        let (with_gradient, evaluator) = (model.gradient_evaluator()?, model.evaluator());
        let log_ratios = |gaussian: &Gaussian, count: usize, rng: &mut Rng| {
            let (points, log_proposals) = gaussian.draw(count, rng);
            let ratio = |(density, log_proposal): (crate::LogDensity, f64)| {
                if density.is_possible() {
                    density.prior + density.likelihood - log_proposal
                } else {
                    f64::NEG_INFINITY
                }
            };
            let ratios: Vec<f64> =
                evaluator.densities(points.as_slice())?.into_iter().zip(log_proposals).map(ratio).collect();
            Ok::<_, Error>((points, ratios))
        };
        let one_path = |(path, start): (usize, &[f64])| {
            let mut rng = random::stream(seed, [random::PATHS, path as u64]);
            let mut climb = Climb::new(&with_gradient, start)?;
            let (mut best, mut best_elbo, mut evaluations) = (None, f64::NEG_INFINITY, draws);
            for iteration in 1..=ITERATIONS {
                let is_last = !climb.step()? || iteration == ITERATIONS;
                // Late iterates differ little, so fewer of them are tried.
                if let Some(gaussian) = (is_last || iteration.is_multiple_of((iteration / 4).next_power_of_two()))
                    .then(|| climb.gaussian())
                    .flatten()
                {
                    // An excluded draw counts as very poor, and not as infinitely so, since every Gaussian may have one.
                    let elbo: f64 =
                        log_ratios(&gaussian, ELBO_DRAWS, &mut rng)?.1.iter().map(|ratio| ratio.max(-1e100)).sum();
                    evaluations += ELBO_DRAWS;
                    if elbo > best_elbo {
                        (best, best_elbo) = (Some(gaussian), elbo);
                    }
                }
                if is_last {
                    break;
                }
            }
            let (points, log_ratios) =
                best.as_ref().map(|gaussian| log_ratios(gaussian, draws, &mut rng)).transpose()?.unwrap_or_default();
            Ok((
                Path { points: points.data.into(), log_ratios, gaussian: best },
                [evaluations as u64 + climb.gradients, climb.gradients],
            ))
        };
        let (paths, counts): (Vec<Path>, Vec<[u64; 2]>) = starts
            .par_chunks(model.dimension)
            .enumerate()
            .map(one_path)
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .unzip();
        let [evaluations, gradients] = [0, 1].map(|kind| counts.iter().map(|count| count[kind]).sum());
        Ok(Self { paths, evaluations, gradients })
    }

    /// All the draws, with their smoothed weights.
    pub fn pooled(&self) -> Result<(Vec<f64>, SmoothedWeights)> {
        // Against its own Gaussian alone, a mode would weigh as many times as paths reached it.
        let groups = self.paths.len().div_ceil(MIXED);
        let against_mixture = |(at, path): (usize, &Path)| {
            let Some(own) = &path.gaussian else { return vec![] };
            let group = self.paths.iter().skip(at % groups).step_by(groups).filter_map(|path| path.gaussian.as_ref());
            let own = own.log_densities(&path.points);
            let others: Vec<Vec<f64>> = group.map(|gaussian| gaussian.log_densities(&path.points)).collect();
            let excess =
                |i: usize| others.iter().map(|other| (other[i] - own[i]).exp()).sum::<f64>() / others.len() as f64;
            path.log_ratios.iter().enumerate().map(|(i, ratio)| ratio - excess(i).ln()).collect()
        };
        let ratios: Vec<f64> = self.paths.par_iter().enumerate().flat_map_iter(against_mixture).collect();
        ensure!(
            ratios.iter().any(|ratio| ratio.is_finite()),
            "Pathfinder found no Gaussian that fits: the posterior may be improper, or far from smooth"
        );
        Ok((self.paths.iter().flat_map(|path| &path.points).copied().collect(), SmoothedWeights::new(&ratios)))
    }
}

/// L-BFGS, uphill.
struct Climb<'a> {
    evaluator: &'a Evaluator,
    point: DVector<f64>,
    height: f64,
    gradient: DVector<f64>,
    /// The changes in position, and the falls in the gradient, oldest first.
    pairs: VecDeque<[DVector<f64>; 2]>,
    /// The diagonal that the inverse Hessian starts from.
    diagonal: DVector<f64>,
    gradients: u64,
    /// The latest steps that promised next to nothing. One such may only show a direction not yet learnt.
    idle: usize,
}

impl<'a> Climb<'a> {
    fn new(evaluator: &'a Evaluator, start: &[f64]) -> Result<Self> {
        let Slope { log_density, gradient } = evaluator.slopes(start)?.remove(0);
        let (point, diagonal) = (DVector::from_column_slice(start), DVector::repeat(start.len(), 1.0));
        Ok(Self {
            evaluator,
            point,
            height: log_density,
            gradient: gradient.into(),
            pairs: VecDeque::new(),
            diagonal,
            gradients: 1,
            idle: 0,
        })
    }

    /// The inverse Hessian times the gradient, by the two-loop recursion.
    fn newton_step(&self) -> DVector<f64> {
        let mut step = self.gradient.clone();
        let mut shares = Vec::new();
        for [moved, fell] in self.pairs.iter().rev() {
            shares.push(moved.dot(&step) / moved.dot(fell));
            step -= fell * shares[shares.len() - 1];
        }
        step.component_mul_assign(&self.diagonal);
        for ([moved, fell], share) in self.pairs.iter().zip(shares.iter().rev()) {
            step += moved * (share - fell.dot(&step) / moved.dot(fell));
        }
        step
    }

    /// Bisects for a step that meets Wolfe's conditions. False once the climb has ended.
    fn step(&mut self) -> Result<bool> {
        let direction = self.newton_step();
        let promise = direction.dot(&self.gradient);
        if promise < 1e-20 {
            return Ok(false);
        }
        let mut length = if self.pairs.is_empty() { direction.norm().recip().min(1.0) } else { 1.0 };
        let (mut too_short, mut too_long) = (0.0, f64::INFINITY);
        for _ in 0..LINE_SEARCH_TRIES {
            let point = &self.point + &direction * length;
            let Slope { log_density, gradient } = self.evaluator.slopes(point.as_slice())?.remove(0);
            let gradient = DVector::from(gradient);
            self.gradients += 1;
            if log_density < self.height + 1e-4 * length * promise {
                too_long = length;
            } else if gradient.dot(&direction) > 0.9 * promise {
                too_short = length;
            } else {
                self.remember(&point - &self.point, &self.gradient - &gradient);
                (self.point, self.height, self.gradient) = (point, log_density, gradient);
                self.idle = if promise > FLAT { 0 } else { self.idle + 1 };
                return Ok(self.idle < MEMORY);
            }
            length = if too_long.is_finite() { too_short.midpoint(too_long) } else { 4.0 * length };
        }
        Ok(false)
    }

    fn remember(&mut self, moved: DVector<f64>, fell: DVector<f64>) {
        let (a, b) = (fell.dot(&fell.component_mul(&self.diagonal)), moved.dot(&fell));
        let c = moved.dot(&moved.component_div(&self.diagonal));
        let diagonal = self.diagonal.zip_zip_map(&moved, &fell, |old, s, y| {
            (a / (b * old) + y * y / b - a * s * s / (b * c * old * old)).recip()
        });
        if b > 0.0 && diagonal.iter().all(|&entry| entry > 0.0 && entry.is_finite()) {
            self.diagonal = diagonal;
            self.pairs.push_back([moved, fell]);
            self.pairs.drain(..self.pairs.len().saturating_sub(MEMORY));
        }
    }

    /// The Gaussian whose covariance is the inverse Hessian, in its compact form (Byrd, Nocedal and Schnabel 1994).
    fn gaussian(&self) -> Option<Gaussian> {
        let (sd, count) = (self.diagonal.map(f64::sqrt), self.pairs.len());
        // Scaled, so that the diagonal is the identity.
        let column = |part: usize, j: usize| {
            if part == 0 { self.pairs[j][0].component_div(&sd) } else { self.pairs[j][1].component_mul(&sd) }
        };
        let columns: Vec<DVector<f64>> =
            [1, 0].into_iter().flat_map(|part| (0..count).map(move |j| column(part, j))).collect();
        let both = (count > 0).then(|| DMatrix::from_columns(&columns))?;
        let (fell, moved) = (both.columns(0, count), both.columns(count, count));
        let overlaps = moved.transpose() * fell;
        let inverse = overlaps.upper_triangle().solve_upper_triangular(&DMatrix::identity(count, count))?;
        let mut middle = DMatrix::zeros(2 * count, 2 * count);
        middle.view_mut((0, count), (count, count)).copy_from(&-&inverse);
        middle.view_mut((count, 0), (count, count)).copy_from(&-inverse.transpose());
        let corner =
            inverse.transpose() * (DMatrix::from_diagonal(&overlaps.diagonal()) + fell.transpose() * fell) * &inverse;
        middle.view_mut((count, count), (count, count)).copy_from(&corner);

        let (axes, triangle) = both.qr().unpack();
        let identity = DMatrix::identity(axes.ncols(), axes.ncols());
        let root = (&identity + &triangle * middle * triangle.transpose()).cholesky()?.unpack();
        let log_volume = sd.map(f64::ln).sum() + root.diagonal().map(f64::ln).sum();
        let shrink = root.solve_lower_triangular(&identity)? - &identity;
        log_volume.is_finite().then(|| Gaussian {
            mean: &self.point + self.newton_step(),
            sd,
            axes,
            stretch: root - identity,
            shrink,
            log_volume,
        })
    }
}

/// `mean + sd * (z + axes * stretch * axes' * z)`, for standard normal z.
struct Gaussian {
    mean: DVector<f64>,
    sd: DVector<f64>,
    axes: DMatrix<f64>,
    stretch: DMatrix<f64>,
    /// In place of `stretch`, it undoes it.
    shrink: DMatrix<f64>,
    log_volume: f64,
}

impl Gaussian {
    fn log_densities_of_noise(&self, noise: &DMatrix<f64>) -> Vec<f64> {
        let constant = self.log_volume + self.mean.len() as f64 * LN_SQRT_2PI;
        noise.column_iter().map(|z| -0.5 * z.norm_squared() - constant).collect()
    }

    fn log_densities(&self, points: &[f64]) -> Vec<f64> {
        let dimension = self.mean.len();
        let scaled = DMatrix::from_fn(dimension, points.len() / dimension, |i, j| {
            (points[j * dimension + i] - self.mean[i]) / self.sd[i]
        });
        self.log_densities_of_noise(&(&self.axes * (&self.shrink * (self.axes.transpose() * &scaled)) + scaled))
    }

    /// Draws as columns, and the log density of each.
    fn draw(&self, count: usize, rng: &mut Rng) -> (DMatrix<f64>, Vec<f64>) {
        let dimension = self.mean.len();
        let noise: DMatrix<f64> = DMatrix::from_fn(dimension, count, |_, _| rng.sample(StandardNormal));
        let log_density = self.log_densities_of_noise(&noise);
        let stretched = &self.axes * (&self.stretch * (self.axes.transpose() * &noise)) + noise;
        (stretched.map_with_location(|i, _, z| self.mean[i] + self.sd[i] * z), log_density)
    }
}
