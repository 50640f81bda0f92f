//! A covariance, held in the forms that directions are made from.

use crate::analysis::fit_mixture;
use crate::analysis::moments::centred;
use crate::numeric::invert_lower;
use crate::random::Rng;
use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

/// Above this dimension only the variances are estimated.
pub(super) const MAX_DENSE: usize = 1024;
const MAX_PARTS: usize = 8;
/// A warm-up estimates correlations from this many draws for each dimension, or more.
pub(super) const DRAWS_PER_DIMENSION: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Spread {
    pub sd: DVector<f64>,
    /// None if the coordinates are taken as uncorrelated.
    correlation: Option<Correlation>,
    /// Groups of coordinates that random bases keep apart. Empty for one of them all.
    blocks: Vec<Vec<usize>>,
    /// The spreads of separate modes, or of the stretches of a curved one.
    pub parts: Vec<Spread>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Correlation {
    matrix: DMatrix<f64>,
    lower: DMatrix<f64>,
}

impl Correlation {
    fn new(mut matrix: DMatrix<f64>) -> Option<Self> {
        // Rounding can leave the matrix of a thin ridge just short of positive definite.
        matrix.fill_diagonal(1.0 + 1e-13 * matrix.nrows() as f64);
        Some(Self { lower: matrix.clone().cholesky()?.unpack(), matrix })
    }
}

impl Spread {
    pub fn unit(dimension: usize) -> Self {
        Self { sd: DVector::repeat(dimension, 1.0), correlation: None, blocks: vec![], parts: vec![] }
    }

    pub fn of_covariance(covariance: DMatrix<f64>) -> Self {
        let sd = covariance.diagonal().map(f64::sqrt);
        let correlation = Correlation::new(covariance.map_with_location(|i, j, entry| entry / sd[i] / sd[j]));
        Self { sd, correlation, blocks: vec![], parts: vec![] }
    }

    /// None if some coordinate does not vary. Correlations need `dense_from` points or more.
    pub fn of_points<'a>(
        points: impl ExactSizeIterator<Item = &'a [f64]>,
        periods: &[[f64; 2]],
        dense_from: usize,
    ) -> Option<Self> {
        let count = points.len();
        let (deviations, _) = centred(points, periods);
        let spread = if count >= dense_from && periods.len() <= MAX_DENSE {
            Self::of_covariance(&deviations * deviations.transpose() / (count - 1) as f64)
        } else {
            let sd = (deviations.map(|x| x * x).column_sum() / (count - 1) as f64).map(f64::sqrt);
            Self { sd, correlation: None, blocks: vec![], parts: vec![] }
        };
        spread.sd.iter().all(|sd| sd.is_normal()).then_some(spread)
    }

    /// Finds the parts among the points, as the components of a Gaussian mixture.
    pub fn divide(&mut self, points: &[&[f64]], periods: &[[f64; 2]], seed: u64) {
        let (deviations, _) = centred(points.iter().copied(), periods);
        let mixture =
            fit_mixture(&deviations, &vec![1.0; points.len()], MAX_PARTS, seed).filter(|mixture| mixture.len() > 1);
        self.parts =
            mixture.iter().flatten().map(|part| Self::of_covariance(&part.lower * part.lower.transpose())).collect();
    }

    /// Drops the correlations between blocks, which together hold every coordinate once.
    pub fn in_blocks(&self, blocks: &[Vec<usize>]) -> Self {
        let mut owners = vec![0; self.sd.len()];
        blocks.iter().enumerate().for_each(|(block, own)| own.iter().for_each(|&axis| owners[axis] = block));
        let correlation = self.correlation.as_ref().and_then(|Correlation { matrix, .. }| {
            Correlation::new(matrix.map_with_location(|i, j, entry| if owners[i] == owners[j] { entry } else { 0.0 }))
        });
        Self { sd: self.sd.clone(), correlation, blocks: blocks.to_vec(), parts: vec![] }
    }

    /// The largest factor by which fixing the other coordinates narrows one.
    pub fn narrowing(&self) -> f64 {
        let Some(Correlation { lower, .. }) = &self.correlation else { return 1.0 };
        invert_lower(lower).column_iter().map(|column| column.norm()).fold(1.0, f64::max)
    }

    /// Maps deviations, the columns of a matrix, to where the covariance is the identity.
    pub fn whiten(&self, mut deviations: DMatrix<f64>) -> DMatrix<f64> {
        deviations.column_iter_mut().for_each(|mut column| column.component_div_assign(&self.sd));
        if let Some(Correlation { lower, .. }) = &self.correlation {
            lower.solve_lower_triangular_mut(&mut deviations);
        }
        deviations
    }

    /// Scales a square root of the correlation matrix to one of the covariance. The columns of
    /// such a root are one standard deviation long, and are orthogonal once whitened.
    fn scaled(&self, root: Option<DMatrix<f64>>) -> DMatrix<f64> {
        let Some(mut root) = root else { return DMatrix::from_diagonal(&self.sd) };
        root.column_iter_mut().for_each(|mut column| column.component_mul_assign(&self.sd));
        root
    }

    pub fn cholesky_factor(&self) -> DMatrix<f64> {
        self.scaled(self.correlation.as_ref().map(|correlation| correlation.lower.clone()))
    }

    /// The root that is nearest the axes: a Cholesky factor, of the coordinates in a random order.
    pub fn triangular_basis(&self, rng: &mut Rng) -> DMatrix<f64> {
        self.scaled(self.correlation.as_ref().map(|Correlation { matrix, lower }| {
            let mut order: Vec<usize> = (0..matrix.nrows()).collect();
            order.shuffle(rng);
            let Some(factor) = matrix.select_rows(&order).select_columns(&order).cholesky() else {
                return lower.clone();
            };
            let mut places = vec![0; order.len()];
            order.iter().enumerate().for_each(|(place, &axis)| places[axis] = place);
            factor.unpack().select_rows(&places)
        }))
    }

    /// The root along the principal axes, of which few run between separate modes.
    pub fn principal_basis(&self) -> DMatrix<f64> {
        self.scaled(self.correlation.as_ref().map(|Correlation { matrix, lower }| {
            let Some(mut eigen) = matrix.clone().try_symmetric_eigen(1e-14, 100 * matrix.nrows()) else {
                return lower.clone();
            };
            for (mut axis, variance) in eigen.eigenvectors.column_iter_mut().zip(&eigen.eigenvalues) {
                axis *= variance.max(1e-14).sqrt();
            }
            eigen.eigenvectors
        }))
    }

    /// A root in a random orientation, from layers of plane rotations between random pairs of columns.
    pub fn random_basis(&self, rng: &mut Rng) -> DMatrix<f64> {
        let mut basis = self.cholesky_factor();
        let blocks = if self.blocks.is_empty() { vec![(0..basis.ncols()).collect()] } else { self.blocks.clone() };
        blocks.into_iter().for_each(|columns| rotate(&mut basis, columns, rng));
        basis
    }
}

fn rotate(basis: &mut DMatrix<f64>, mut columns: Vec<usize>, rng: &mut Rng) {
    for _ in 0..2 * columns.len().next_power_of_two().ilog2() {
        columns.shuffle(rng);
        for &[first, second] in columns.as_chunks::<2>().0 {
            let [cosine, sine]: [f64; 2] = rng.sample(rand_distr::UnitCircle);
            let (mut first, mut second) = basis.columns_range_pair_mut(first, second);
            for (a, b) in first.as_mut_slice().iter_mut().zip(second.as_mut_slice()) {
                (*a, *b) = (cosine * *a + sine * *b, cosine * *b - sine * *a);
            }
        }
    }
}
