//! The metric, fitted to draws and their gradients by Fisher divergence, as in nutpie.
//!
//! A Gaussian's gradients have the inverse of its covariance, so the two together give its shape
//! from far fewer draws than the positions alone, and even from draws that are still on their way.

use crate::analysis::moments::{centred, quantile};
use crate::model::Slope;
use crate::random::Rng;
use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use serde::{Deserialize, Serialize};

/// Up to this dimension a low-rank fit looks in every direction. Beyond, it looks in this many of the
/// widest directions of the draws, and as many of the gradients.
const WHOLE_SPACE: usize = 128;
const SEARCHED: usize = 24;
/// A low-rank metric keeps the directions whose variance is off by more than this factor.
const CUTOFF: f64 = 2.0;
const REGULARISATION: f64 = 1e-8;

/// The form of a gradient sampler's metric, which is the inverse of its mass matrix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Metric {
    /// The identity.
    Unit,
    /// A scale for each coordinate.
    Diagonal,
    /// Those scales, and a stretch along each direction that they leave too wide or too narrow.
    #[default]
    LowRank,
    /// A stretch along every direction.
    Dense,
}

/// `diag(scales) * (I + axes * diag(stretches - 1) * axes')`, a square root of the metric.
#[derive(Serialize, Deserialize)]
pub(super) struct Whitening {
    scales: DVector<f64>,
    axes: DMatrix<f64>,
    stretches: Vec<f64>,
    /// The draws' largest standard deviation in any direction, once whitened.
    pub widest: f64,
}

/// Draws and their gradients, each less its mean, as columns.
struct Sample {
    deviations: DMatrix<f64>,
    gradients: DMatrix<f64>,
}

impl Sample {
    /// Leaves out the draws whose density is far below the rest: those of chains that lag behind.
    fn new(points: &[f64], slopes: &[Slope], periods: &[[f64; 2]]) -> Option<Self> {
        let mut heights: Vec<f64> =
            slopes.iter().map(|slope| slope.log_density).filter(|height| height.is_finite()).collect();
        heights.sort_by(f64::total_cmp);
        let [low, high] = (heights.len() >= 3).then(|| [0.25, 0.75].map(|share| quantile(&heights, share)))?;
        let kept: Vec<(&[f64], &Slope)> = points
            .chunks(periods.len())
            .zip(slopes)
            .filter(|(_, slope)| slope.log_density >= low - 4.0 * (high - low) - 5.0)
            .collect();
        let plain = vec![[0.0; 2]; periods.len()];
        Some(Self {
            deviations: centred(kept.iter().map(|row| row.0), periods).0,
            gradients: centred(kept.iter().map(|row| &row.1.gradient[..]), &plain).0,
        })
    }
}

impl Whitening {
    pub fn unit(dimension: usize) -> Self {
        Self {
            scales: DVector::repeat(dimension, 1.0),
            axes: DMatrix::zeros(dimension, 0),
            stretches: vec![],
            widest: 1.0,
        }
    }

    /// First scales, from the quartiles of starting points and of their gradients, whose tails may be wild.
    pub fn rough(points: &[f64], slopes: &[Slope], dimension: usize) -> Self {
        let range = |mut values: Vec<f64>| {
            values.sort_by(f64::total_cmp);
            quantile(&values, 0.75) - quantile(&values, 0.25)
        };
        let scale = |k: usize| {
            let spread = range(points.iter().skip(k).step_by(dimension).copied().collect());
            let steepness = range(slopes.iter().map(|slope| slope.gradient[k]).collect());
            [(spread / steepness).sqrt(), slopes[0].gradient[k].abs().recip().min(1.0)]
                .into_iter()
                .find(|scale| scale.is_normal())
                .unwrap_or(1.0)
        };
        Self { scales: DVector::from_fn(dimension, |k, _| scale(k)), ..Self::unit(dimension) }
    }

    pub fn rank(&self) -> usize {
        self.stretches.len()
    }

    /// Appends what shaders/machine/dynamics.wgsl reads.
    pub fn write(&self, table: &mut Vec<f64>) {
        table.extend(&self.scales);
        for (axis, stretch) in self.axes.column_iter().zip(&self.stretches) {
            table.extend(axis.iter().chain([stretch]));
        }
    }

    pub fn refit(&mut self, form: Metric, points: &[f64], slopes: &[Slope], periods: &[[f64; 2]], rng: &mut Rng) {
        let Some(Sample { mut deviations, mut gradients }) = Sample::new(points, slopes, periods) else { return };
        let (dimension, count) = deviations.shape();
        if form != Metric::Unit {
            let [spreads, steepness] = [&deviations, &gradients]
                .map(|values| (values.map(|x| x * x).column_sum() / count as f64).map(f64::sqrt));
            for (k, scale) in self.scales.iter_mut().enumerate() {
                *scale = [(spreads[k] / steepness[k]).sqrt(), spreads[k]]
                    .into_iter()
                    .find(|fit| (1e-30..1e30).contains(fit))
                    .unwrap_or(*scale);
            }
        }
        deviations.column_iter_mut().for_each(|mut column| column.component_div_assign(&self.scales));
        gradients.column_iter_mut().for_each(|mut column| column.component_mul_assign(&self.scales));

        (self.axes, self.stretches) = (DMatrix::zeros(dimension, 0), vec![]);
        let searched = if form == Metric::Dense || dimension <= WHOLE_SPACE { dimension } else { 2 * SEARCHED };
        if matches!(form, Metric::LowRank | Metric::Dense) && dimension > 1 && count >= 2 * searched + 10 {
            let basis = if searched == dimension {
                DMatrix::identity(dimension, dimension)
            } else {
                let [wide, steep] = [&deviations, &gradients].map(|values| leading_directions(values, SEARCHED, rng));
                DMatrix::from_columns(&wide.column_iter().chain(steep.column_iter()).collect::<Vec<_>>()).qr().q()
            };
            if let Some(fit) = fit_shape(basis.transpose() * &deviations, basis.transpose() * &gradients) {
                let cutoff = if form == Metric::Dense { 1.0 } else { CUTOFF };
                let kept: Vec<usize> = (0..searched).filter(|&i| fit.eigenvalues[i].ln().abs() > cutoff.ln()).collect();
                self.axes = basis * fit.eigenvectors.select_columns(&kept);
                self.stretches = kept.iter().map(|&i| fit.eigenvalues[i].sqrt()).collect();
            }
        }

        let mut along = self.axes.transpose() * &deviations;
        along.row_iter_mut().zip(&self.stretches).for_each(|(mut row, stretch)| row *= stretch.recip() - 1.0);
        let whitened = deviations + &self.axes * along;
        // The direction comes from half of the draws and its width from the rest, or noise alone would look wide.
        let (first, second) =
            (whitened.columns(0, count / 2).into_owned(), whitened.columns(count / 2, count - count / 2));
        let widest = (leading_directions(&first, 1, rng).transpose() * second).norm() / (second.ncols() as f64).sqrt();
        self.widest = if form == Metric::Unit { widest } else { widest.max(1.0) };
    }
}

/// Orthonormal columns that nearly span the directions in which the columns of `values` vary most.
fn leading_directions(values: &DMatrix<f64>, count: usize, rng: &mut Rng) -> DMatrix<f64> {
    let (start, transposed) =
        (DMatrix::from_fn(values.nrows(), count, |_, _| rng.random::<f64>() - 0.5), values.transpose());
    (0..if count == 1 { 20 } else { 4 }).fold(start, |directions, _| (values * (&transposed * directions)).qr().q())
}

type Eigen = nalgebra::SymmetricEigen<f64, nalgebra::Dyn>;

/// The covariance S for which S G S = X, where X and G are the covariances of draws and of gradients.
fn fit_shape(deviations: DMatrix<f64>, gradients: DMatrix<f64>) -> Option<Eigen> {
    let (size, count) = deviations.shape();
    let [draws, steepness] = [deviations, gradients]
        .map(|values| &values * values.transpose() / count as f64 + DMatrix::identity(size, size) * REGULARISATION);
    let decompose = |matrix: DMatrix<f64>| {
        let eigen = matrix.iter().all(|x| x.is_finite()).then(|| matrix.try_symmetric_eigen(1e-14, 100 * size))??;
        eigen.eigenvalues.iter().all(|&value| value > 0.0).then_some(eigen)
    };
    // With G = L L', S is L'^-1 (L' X L)^(1/2) L^-1.
    let lower = steepness.cholesky()?.unpack();
    let mut middle = decompose(lower.transpose() * draws * &lower)?;
    middle.eigenvalues.apply(|value| *value = value.sqrt());
    let inverse = lower.solve_lower_triangular(&DMatrix::identity(size, size))?;
    decompose(inverse.transpose() * middle.recompose() * inverse)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gaussian_is_recovered_exactly_from_draws_that_are_not_its_own() {
        let mut rng = crate::random::stream(1, []);
        let root = DMatrix::from_fn(5, 5, |i, _| 10f64.powi(i as i32) * (rng.random::<f64>() - 0.5));
        let covariance = &root * root.transpose();
        let points = &root * DMatrix::from_fn(5, 30, |i, _| (i + 1) as f64 * rng.random::<f64>());
        let gradients = -covariance.clone().try_inverse().unwrap() * &points;
        let slopes: Vec<_> =
            gradients.column_iter().map(|g| Slope { log_density: 0.0, gradient: g.as_slice().to_vec() }).collect();
        let mut fit = Whitening::unit(5);
        fit.refit(Metric::Dense, points.as_slice(), &slopes, &[[0.0; 2]; 5], &mut rng);
        let stretch = DMatrix::from_diagonal(&fit.stretches.clone().into());
        let found = DMatrix::from_diagonal(&fit.scales) * &fit.axes * stretch;
        let ratio = found.try_inverse().unwrap() * root;
        assert!((&ratio * ratio.transpose() - DMatrix::identity(5, 5)).norm() < 1e-4);
    }
}
