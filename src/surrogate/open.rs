//! Coordinates in which every real vector is one point of the prior's support.
//!
//! They are the model's unconstrained ones, non-centred where that helps. A periodic coordinate's circle
//! is cut opposite the draws' mean, and then stretched over the real line.

use crate::analysis::moments::{circular, wrap};
use crate::analysis::{resample, resample_rows};
use crate::error::ensure;
use crate::{Model, Result};
use serde::{Deserialize, Serialize};

/// Draws that choose which hierarchical parameters become standard scores.
const SCORED_DRAWS: usize = 512;

/// A run's draws, thinned by weight.
pub(crate) struct Sample {
    /// Rows of the parameters' elements, in the run's order.
    pub values: Vec<f64>,
    /// The same points in the model's coordinates.
    pub points: Vec<f64>,
    pub weights: Vec<f64>,
}

impl Sample {
    /// Takes up to `most` distinct draws from columns that start with the parameters' elements.
    pub fn new(model: &Model, columns: &[Vec<f64>], weights: Option<&[f64]>, most: usize, seed: u64) -> Result<Self> {
        ensure!(model.dimension() > 0, "the model has no free parameter");
        let own = columns.get(..model.dimension()).unwrap_or_default();
        let count = own.first().map_or(0, Vec::len);
        let mut weights = weights.map_or(vec![1.0; count], <[f64]>::to_vec);
        ensure!(
            count > 0 && own.iter().all(|column| column.len() == weights.len()),
            "the draws must have a column for each of the {} parameter elements, each as long as the weights",
            model.dimension()
        );
        let total: f64 = weights.iter().sum();
        ensure!(
            total.is_normal() && weights.iter().all(|&weight| weight >= 0.0),
            "the weights must be finite, not negative, and not all 0"
        );
        weights.iter_mut().for_each(|weight| *weight /= total);
        let chosen = resample(&weights, most, seed);
        let copies = || chosen.chunk_by(PartialEq::eq);
        let values: Vec<f64> = copies().flat_map(|copies| own.iter().map(|column| column[copies[0]])).collect();
        let weights = copies().map(|copies| copies.len() as f64 / most as f64).collect();
        Ok(Self { points: model.coordinates_of(&values), values, weights })
    }

    pub fn keep(&self, is_kept: impl Fn(usize) -> bool) -> Self {
        let rows = |all: &[f64]| {
            let rows = all.chunks(all.len() / self.weights.len()).enumerate();
            rows.filter(|(row, _)| is_kept(*row)).flat_map(|(_, row)| row).copied().collect()
        };
        Self { values: rows(&self.values), points: rows(&self.points), weights: rows(&self.weights) }
    }
}

/// What sets the coordinates, beside the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Layout {
    /// Each coordinate's middle and period, or 0 for a period.
    circles: Vec<[f64; 2]>,
    /// The coordinates that are standard scores.
    scored: Vec<bool>,
}

impl Layout {
    pub fn fits(&self, model: &Model) -> bool {
        self.circles.len() == model.dimension && self.scored.len() == model.all_scores().len()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Open {
    pub(super) layout: Layout,
    /// The model in unconstrained coordinates.
    pub free: Model,
}

impl Open {
    pub(super) fn new(model: &Model, layout: Layout) -> Result<Self> {
        Ok(Self { free: model.in_form(true, &layout.scored)?, layout })
    }

    pub fn around(model: &Model, sample: &Sample) -> Result<Self> {
        let mut circles = model.periods();
        for (axis, circle) in circles.iter_mut().enumerate().filter(|(_, circle)| circle[1] > 0.0) {
            let angles = sample.points.iter().skip(axis).step_by(model.dimension).copied();
            circle[0] = circular(angles.zip(sample.weights.iter().copied()), *circle).0;
        }
        let draws = resample_rows(&sample.points, &sample.weights, SCORED_DRAWS, 0);
        Self::new(model, Layout { circles, scored: model.revised_scores(&model.all_scores(), &draws) })
    }

    pub fn dimension(&self) -> usize {
        self.layout.circles.len()
    }

    /// Open coordinates, for rows of the model's own. A point on a bound or beyond one gets some that are not finite.
    pub fn enter(&self, model: &Model, points: &[f64]) -> Vec<f64> {
        let mut open = model.to_form_of(&self.free, points);
        for (x, &[middle, period]) in
            open.iter_mut().zip(self.layout.circles.iter().cycle()).filter(|(_, circle)| circle[1] > 0.0)
        {
            *x = 2.0 * (2.0 * (wrap(*x, middle, period) - middle) / period).atanh();
        }
        open
    }

    /// Unconstrained coordinates, and for each row the logarithm of their Jacobian determinant against the open ones.
    pub fn leave(&self, open: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let (mut points, mut log_jacobians) = (open.to_vec(), vec![0.0; open.len() / self.dimension()]);
        for (axis, &[middle, period]) in self.layout.circles.iter().enumerate().filter(|(_, circle)| circle[1] > 0.0) {
            for (point, log_jacobian) in points.chunks_mut(self.dimension()).zip(&mut log_jacobians) {
                let x = point[axis];
                *log_jacobian += period.ln() - x.abs() - 2.0 * (-x.abs()).exp().ln_1p();
                point[axis] = middle + 0.5 * period * (0.5 * x).tanh();
            }
        }
        (points, log_jacobians)
    }

    /// The sample's points that have finite coordinates, in those, and their weights.
    pub fn of_sample(&self, model: &Model, sample: &Sample) -> Result<(Vec<f64>, Vec<f64>)> {
        let open = self.enter(model, &sample.points);
        let inside = || {
            open.chunks(self.dimension()).zip(&sample.weights).filter(|(point, _)| point.iter().all(|x| x.is_finite()))
        };
        let weights: Vec<f64> = inside().map(|(_, &weight)| weight).collect();
        let lost = 1.0 - weights.iter().sum::<f64>() / sample.weights.iter().sum::<f64>();
        ensure!(
            lost < 1e-3,
            "{:.1}% of the draws lie on a bound of their prior or beyond it, where no smooth density can follow them",
            100.0 * lost
        );
        Ok((inside().flat_map(|(point, _)| point).copied().collect(), weights))
    }
}
