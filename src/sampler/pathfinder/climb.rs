//! L-BFGS, uphill. Like a machine it only asks for slopes, so that many climbs can be evaluated together.

use super::gaussian::Gaussian;
use crate::model::Slope;
use nalgebra::{DMatrix, DVector};
use std::collections::VecDeque;

const ITERATIONS: usize = 1000;
/// Pairs of changes in position and in gradient that the curvature is built from.
const MEMORY: usize = 10;
const LINE_SEARCH_TRIES: usize = 60;
/// A rise in the log density that is not worth a step.
const FLAT: f64 = 1e-7;

/// A bisection for a step that meets Wolfe's conditions.
struct Search {
    direction: DVector<f64>,
    /// The slope along the direction.
    promise: f64,
    length: f64,
    too_short: f64,
    too_long: f64,
    tries: usize,
}

pub(super) struct Climb {
    point: DVector<f64>,
    height: f64,
    gradient: DVector<f64>,
    /// The changes in position, and the falls in the gradient, oldest first.
    pairs: VecDeque<[DVector<f64>; 2]>,
    /// The diagonal that the inverse Hessian starts from.
    diagonal: DVector<f64>,
    pub iterations: usize,
    /// None once the climb has ended.
    search: Option<Search>,
    /// The latest steps that promised next to nothing. One such may only show a direction not yet learnt.
    idle: usize,
}

impl Climb {
    pub fn new(start: &[f64], Slope { log_density, gradient }: Slope) -> Self {
        let (point, diagonal) = (DVector::from_column_slice(start), DVector::repeat(start.len(), 1.0));
        let mut climb = Self {
            point,
            height: log_density,
            gradient: gradient.into(),
            pairs: VecDeque::new(),
            diagonal,
            iterations: 0,
            search: None,
            idle: 0,
        };
        climb.aim();
        climb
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

    fn aim(&mut self) {
        let direction = self.newton_step();
        let promise = direction.dot(&self.gradient);
        let length = if self.pairs.is_empty() { direction.norm().recip().min(1.0) } else { 1.0 };
        let is_going = promise >= 1e-20 && self.idle < MEMORY && self.iterations < ITERATIONS;
        self.search = is_going.then_some(Search {
            direction,
            promise,
            length,
            too_short: 0.0,
            too_long: f64::INFINITY,
            tries: 0,
        });
    }

    /// The point whose slope it wants next.
    pub fn candidate(&self) -> Option<DVector<f64>> {
        self.search.as_ref().map(|search| &self.point + &search.direction * search.length)
    }

    pub fn has_ended(&self) -> bool {
        self.search.is_none()
    }

    /// Takes the candidate's slope. True if the climb has moved there, or has ended.
    pub fn advance(&mut self, Slope { log_density, gradient }: Slope) -> bool {
        let (Some(point), Some(search)) = (self.candidate(), &mut self.search) else { return true };
        let (gradient, promise) = (DVector::from(gradient), search.promise);
        if log_density < self.height + 1e-4 * search.length * promise {
            search.too_long = search.length;
        } else if gradient.dot(&search.direction) > 0.9 * promise {
            search.too_short = search.length;
        } else {
            self.remember(&point - &self.point, &self.gradient - &gradient);
            (self.point, self.height, self.gradient) = (point, log_density, gradient);
            (self.iterations, self.idle) = (self.iterations + 1, if promise > FLAT { 0 } else { self.idle + 1 });
            self.aim();
            return true;
        }
        search.length =
            if search.too_long.is_finite() { search.too_short.midpoint(search.too_long) } else { 4.0 * search.length };
        search.tries += 1;
        self.search.take_if(|search| search.tries == LINE_SEARCH_TRIES).is_some()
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
    pub fn gaussian(&self) -> Option<Gaussian> {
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
