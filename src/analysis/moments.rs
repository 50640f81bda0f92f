//! Means, spreads, quantiles and covariances.

use nalgebra::{DMatrix, DVector};
use std::f64::consts::TAU;

pub fn mean(values: &[f64]) -> f64 {
    // Measured from the first value, so that a large offset costs no digits.
    let origin = values.first().copied().filter(|first| first.is_finite()).unwrap_or(0.0);
    origin + values.iter().map(|value| value - origin).sum::<f64>() / values.len() as f64
}

/// With divisor n - 1, and 0 for one value.
pub fn variance(values: &[f64]) -> f64 {
    let centre = mean(values);
    values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / (values.len().max(2) - 1) as f64
}

pub fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let (mean_a, mean_b) = (mean(a), mean(b));
    let covariance =
        a.iter().zip(b).map(|(a, b)| (a - mean_a) * (b - mean_b)).sum::<f64>() / (a.len().max(2) - 1) as f64;
    let correlation = covariance / (variance(a).sqrt() * variance(b).sqrt());
    if correlation.is_finite() { correlation } else { 0.0 }
}

/// A quantile of sorted values, interpolated as NumPy does.
pub fn quantile(sorted: &[f64], probability: f64) -> f64 {
    quantile_by(sorted.len(), |rank| sorted[rank], probability)
}

pub fn quantile_by(count: usize, value_at: impl Fn(usize) -> f64, probability: f64) -> f64 {
    let place = probability * (count - 1) as f64;
    let (low, high) = (value_at(place.floor() as usize), value_at(place.ceil() as usize));
    if low == high { low } else { low + place.fract() * (high - low) }
}

/// The circular mean, within half a period of `centre`, and the circular sd, of weighted values.
pub fn circular(weighted: impl Iterator<Item = (f64, f64)>, [centre, period]: [f64; 2]) -> (f64, f64) {
    let (mut sines, mut cosines, mut total) = (0.0, 0.0, 0.0);
    for (value, weight) in weighted {
        let (sine, cosine) = ((value - centre) * TAU / period).sin_cos();
        (sines, cosines, total) = (sines + weight * sine, cosines + weight * cosine, total + weight);
    }
    let length = (f64::hypot(sines, cosines) / total).min(1.0);
    (centre + f64::atan2(sines, cosines) * period / TAU, (-2.0 * length.ln()).sqrt() * period / TAU)
}

/// The value that is equivalent to `value` and within half a period of `centre`.
pub fn wrap(value: f64, centre: f64, period: f64) -> f64 {
    value - period * ((value - centre) / period).round()
}

/// Points as the columns of a matrix, less their mean, and that mean. `periods` holds each
/// coordinate's centre and period; a periodic one is cut opposite its circular mean.
pub fn centred<'a>(
    points: impl ExactSizeIterator<Item = &'a [f64]>,
    periods: &[[f64; 2]],
) -> (DMatrix<f64>, DVector<f64>) {
    let count = points.len();
    let mut values = Vec::with_capacity(count * periods.len());
    points.for_each(|point| values.extend_from_slice(&point[..periods.len()]));
    let mut matrix = DMatrix::from_vec(periods.len(), count, values);
    for (mut row, &[centre, period]) in matrix.row_iter_mut().zip(periods).filter(|(_, [_, period])| *period > 0.0) {
        let (middle, _) = circular(row.iter().map(|&value| (value, 1.0)), [centre, period]);
        row.apply(|value| *value = wrap(*value, middle, period));
    }
    let mean = matrix.column_sum() / count as f64;
    matrix.column_iter_mut().for_each(|mut column| column -= &mean);
    (matrix, mean)
}
