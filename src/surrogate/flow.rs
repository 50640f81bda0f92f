//! A normalising flow that stands in for a posterior.

use super::network::Network;
use super::open::Layout;
use super::{FlowFit, Open};
use crate::error::ensure;
use crate::model::EXCLUDED;
use crate::{Error, Model, Result, random};
use nalgebra::{DMatrix, DVector};
use ndarray::Array2;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::path::Path;

/// Rows that go through the network together. Each batch of draws has its own random stream.
const BATCH: usize = 512;

/// All of a flow but its model: what its file holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Fitted {
    pub format_version: u32,
    /// The parameters' elements.
    pub columns: Vec<String>,
    pub layout: Layout,
    /// The network sees open coordinates less this mean, solved against this Cholesky factor, by columns.
    pub mean: Vec<f64>,
    pub lower: Vec<f64>,
    pub network: Network,
    pub weights: Vec<f32>,
    /// The share of the network's draws that `require` allows. The others are drawn again.
    pub allowed: f64,
    pub fit: FlowFit,
}

/// A RealNVP flow over a model's parameters, which [`super::FlowTraining`] fits to a run's draws.
///
/// It lives in unconstrained coordinates, so its draws and its density keep to the prior's bounds.
#[derive(Clone, Debug)]
pub struct Flow {
    pub(super) model: Model,
    pub(super) open: Open,
    pub(super) fitted: Fitted,
}

impl Fitted {
    fn factor(&self) -> DMatrix<f64> {
        DMatrix::from_column_slice(self.mean.len(), self.mean.len(), &self.lower)
    }

    fn double_weights(&self) -> Vec<f64> {
        self.weights.iter().map(|&weight| weight.into()).collect()
    }

    /// Rows of open coordinates as the network sees them.
    pub fn whiten(&self, open: &[f64]) -> Array2<f64> {
        let (dimension, count) = (self.mean.len(), open.len() / self.mean.len());
        let mut columns =
            DMatrix::from_fn(dimension, count, |axis, row| open[row * dimension + axis] - self.mean[axis]);
        self.factor().solve_lower_triangular_mut(&mut columns);
        Array2::from_shape_fn((count, dimension), |(row, axis)| columns[(axis, row)])
    }

    fn open_log_densities(&self, open: &[f64]) -> Vec<f64> {
        let (weights, log_volume) = (self.double_weights(), self.factor().diagonal().map(f64::ln).sum());
        let batch = |open: &[f64]| self.network.log_densities(&weights, self.whiten(open)) - log_volume;
        open.par_chunks(BATCH * self.mean.len()).flat_map_iter(batch).collect()
    }

    fn open_draws(&self, batches: std::ops::Range<usize>, seed: u64) -> Vec<f64> {
        let (dimension, weights, factor) = (self.mean.len(), self.double_weights(), self.factor());
        let batch = |batch: usize| {
            let normals =
                random::normals(dimension, BATCH, &mut random::stream(seed, [random::PROPOSALS, batch as u64]));
            let mut rows = Array2::from_shape_fn((BATCH, dimension), |(row, axis)| normals[(axis, row)]);
            self.network.invert(&weights, &mut rows);
            let mut columns = &factor * DMatrix::from_iterator(dimension, BATCH, rows);
            columns.column_iter_mut().for_each(|mut column| column += DVector::from_column_slice(&self.mean));
            Vec::from(columns.data)
        };
        batches.into_par_iter().flat_map_iter(batch).collect()
    }
}

impl Flow {
    /// How well it fits the draws that it was not trained on.
    pub fn fit(&self) -> &FlowFit {
        &self.fitted.fit
    }

    /// The model whose posterior it stands for.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The reporter's rows for some batches of draws, less those that the prior excludes.
    fn allowed_draws(&self, batches: std::ops::Range<usize>, seed: u64) -> Vec<f64> {
        let (points, _) = self.open.leave(&self.fitted.open_draws(batches, seed));
        let reporter = self.open.free.reporter();
        let rows = reporter.evaluate(&points);
        rows.chunks(reporter.width()).filter(|row| row[row.len() - 1] > EXCLUDED).flatten().copied().collect()
    }

    pub(super) fn allowed_share(&self, count: usize, seed: u64) -> f64 {
        self.allowed_draws(0..count / BATCH, seed).len() as f64 / (count * (self.model.column_names().len() + 1)) as f64
    }

    /// Independent draws, a row for each, with the columns of [`Model::column_names`].
    pub fn draw(&self, count: usize, seed: u64) -> Result<Vec<Vec<f64>>> {
        ensure!(
            count as f64 * self.model.column_names().len() as f64 <= 5e8,
            "{count} draws would need over 4 GB; take them in parts, each with its own seed"
        );
        let (mut rows, mut batches, width) = (Vec::new(), 0, self.model.column_names().len() + 1);
        while rows.len() < count * width {
            let more = (count - rows.len() / width).div_ceil(BATCH).min(1024);
            rows.extend(self.allowed_draws(batches..batches + more, seed));
            batches += more;
            ensure!(
                batches < 100 || rows.len() > batches * width,
                "nearly all the flow's draws lie outside the model's prior"
            );
        }
        rows.truncate(count * width);
        self.model.derive_outside(&mut rows)?;
        Ok(rows.chunks(width).map(|row| row[..width - 1].to_vec()).collect())
    }

    /// The normalised log density of each row of the parameters' elements, which lie end to end in
    /// `values`. Outside the prior's support it is -inf.
    pub fn log_densities(&self, values: &[f64]) -> Result<Vec<f64>> {
        let Self { model, open, fitted: Fitted { allowed, .. } } = self;
        ensure!(
            values.len().is_multiple_of(model.dimension()),
            "{} values do not make rows of the model's {} parameter elements",
            values.len(),
            model.dimension()
        );
        ensure!(!values.iter().any(|value| value.is_nan()), "a point at which to take the flow's density holds NaN");
        let (given, reporter) = (model.coordinates_of(values), model.reporter());
        let points = open.enter(model, &given);
        let (unconstrained, log_slopes) = open.leave(&points);
        let (log_jacobians, reported) = (open.free.log_jacobians(&unconstrained), reporter.evaluate(&given));
        let density = |(row, density): (usize, f64)| {
            let density = density - log_slopes[row] - log_jacobians[row] - allowed.ln();
            let (own, back) = (
                &values[row * model.dimension()..][..model.dimension()],
                &reported[row * reporter.width()..][..reporter.width()],
            );
            // A row off a simplex, say, comes back from the coordinates as another.
            let is_on_support = own.iter().zip(back).all(|(own, back)| (own - back).abs() <= 1e-4 * (1.0 + own.abs()));
            if is_on_support && back[back.len() - 1] > EXCLUDED && density.is_finite() {
                density
            } else {
                f64::NEG_INFINITY
            }
        };
        Ok(self.fitted.open_log_densities(&points).into_iter().enumerate().map(density).collect())
    }

    /// The same at each row of a table or a JSON file that has a column for each parameter element.
    pub fn log_densities_in(&self, path: impl AsRef<Path>) -> Result<Vec<f64>> {
        let (path, names) = (path.as_ref(), &self.fitted.columns);
        let columns = names.iter().map(|name| crate::model::read_numbers(path, name)).collect::<Result<Vec<_>>>()?;
        let rows = columns[0].len();
        ensure!(
            columns.iter().all(|column| column.len() == rows),
            "the columns of {} differ in length",
            path.display()
        );
        self.log_densities(&(0..rows).flat_map(|row| columns.iter().map(move |column| column[row])).collect::<Vec<_>>())
    }

    /// The flow as one JSON object, without its model.
    pub fn to_json(&self) -> String {
        serde_json::to_string(&self.fitted).expect("every key is text")
    }

    /// Writes [`Self::to_json`] to a file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        std::fs::write(&path, self.to_json()).map_err(|source| Error::Write { path: path.as_ref().into(), source })
    }

    /// Reads a saved flow of this model.
    pub fn load(path: impl AsRef<Path>, model: &Model) -> Result<Self> {
        let (path, dimension) = (path.as_ref(), model.dimension);
        let fitted: Fitted = crate::summary::read_versioned(path, "flow")?;
        let Fitted { columns, layout, mean, lower, network, weights, allowed, .. } = &fitted;
        ensure!(
            *columns == model.column_names()[..model.dimension()],
            "{} is a flow over other parameters than those of {}",
            path.display(),
            model.name()
        );
        let is_whole = layout.fits(model)
            && [mean.len(), network.dimension] == [dimension; 2]
            && lower.len() == dimension * dimension
            && network.couplings.max(network.hidden) <= weights.len()
            && weights.len() == network.len()
            && *allowed > 0.0;
        ensure!(is_whole, "{} is damaged: its arrays do not fit together", path.display());
        Ok(Self { model: model.clone(), open: Open::new(model, layout.clone())?, fitted })
    }
}
