//! Plain arithmetic on the host that models and their analysis both need.

use nalgebra::{DMatrix, DVectorViewMut};
use rayon::prelude::*;
use statrs::statistics::{Data, OrderStatistics};

/// The median and the variance, from quartiles, which a few stuck chains do not move.
pub fn robust(values: impl Iterator<Item = f64>) -> [f64; 2] {
    let mut finite = Data::new(values.filter(|value| value.is_finite()).collect::<Vec<_>>());
    [finite.median(), (finite.interquartile_range() / 1.349).powi(2)]
}

pub fn log_add_exp(a: f64, b: f64) -> f64 {
    if a == b { a + std::f64::consts::LN_2 } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() }
}

pub fn log_sum_exp(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let largest = values.clone().fold(f64::MIN, f64::max);
    largest + values.map(|value| (value - largest).exp()).sum::<f64>().ln()
}

/// The inverse of a lower triangular matrix.
pub fn invert_lower(lower: &DMatrix<f64>) -> DMatrix<f64> {
    /// Fewer columns are not worth sharing between threads.
    const PARALLEL_COLUMNS: usize = 32;
    let size = lower.nrows();
    let mut inverse = DMatrix::identity(size, size);
    let columns = inverse.as_mut_slice().par_chunks_mut(size.max(1)).with_min_len(PARALLEL_COLUMNS);
    columns.enumerate().for_each(|(j, column)| {
        lower
            .view_range(j.., j..)
            .solve_lower_triangular_mut(&mut DVectorViewMut::from_slice(&mut column[j..], size - j));
    });
    inverse
}
