//! Pointwise log likelihoods and predictive draws, for each observed `~` statement.

use super::simulate::{self, InputRows, Inputs};
use super::{Family, Model, hidden, mvnormal};
use crate::error::ensure;
use crate::graph::special::LN_SQRT_2PI;
use crate::graph::{Id, broadcast};
use crate::numeric::invert_lower;
use crate::{Result, random};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use std::sync::Arc;

/// Rows of parameters that are worked on together. Each such batch has its own random stream.
const BATCH: usize = 64;

/// The left side of an observed `~` statement.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Observation {
    /// As it is written, such as `y` or `log(y)`. Two statements may have the same.
    pub name: String,
    /// Its line in the model, counted from 1.
    pub line: usize,
    /// Empty for a scalar, `[n]` for a vector, `[rows, columns]` for a matrix.
    pub shape: Vec<usize>,
    /// Its values, row after row. Labels are given by their numbers.
    pub values: Arc<[f64]>,
    /// The shape of its pointwise log likelihoods. A vector from `dirichlet` has one, and so has each row of a
    /// matrix from `dirichlet` or `mvnormal`. Otherwise each element has one.
    pub pointwise_shape: Vec<usize>,
}

#[derive(Clone, Debug)]
pub(super) enum Pointwise {
    Independent(Id),
    /// From the statement's own inputs.
    Gaussian,
    /// From the start, the transitions, and each state's log densities.
    Hidden(Vec<Id>),
}

#[derive(Clone, Debug)]
pub(super) struct Statement {
    pub observation: Observation,
    pub pointwise: Pointwise,
    pub family: Family,
    pub inputs: Vec<Id>,
}

/// The inverse of a covariance, from its packed factor.
fn precision(lower: &[f64]) -> DMatrix<f64> {
    let whitening = invert_lower(&mvnormal::unpack(lower));
    whitening.transpose() * whitening
}

/// The log density of each element of a normal vector, given all the others.
fn leave_one_out(values: &[f64], mean: &[f64], precision: &DMatrix<f64>) -> Vec<f64> {
    let pulls = precision * DVector::from_fn(values.len(), |i, _| values[i] - broadcast(mean, i));
    let each = pulls.zip_map(&precision.diagonal(), |pull, own| 0.5 * (own.ln() - pull * pull / own) - LN_SQRT_2PI);
    each.data.into()
}

impl Model {
    /// The observed `~` statements, in order. Terms of `loglike +=` and Rust functions are not among them.
    pub fn observations(&self) -> impl Iterator<Item = &Observation> {
        self.observed.iter().map(|statement| &statement.observation)
    }

    /// For each of [`Self::observations`], its pointwise log likelihoods at each row of `draws`, one row after
    /// another. A row of `draws` holds the parameters' elements in the order declared.
    ///
    /// Each is the log density of one point given all the others, which is what leave-one-out cross-validation
    /// needs. Where points are independent they sum to the statement's log likelihood. For one vector from
    /// `mvnormal`, `gp` or `hmm` they do not.
    pub fn pointwise_log_likelihoods(&self, draws: &[f64]) -> Result<Vec<Vec<f64>>> {
        let points = self.points_of(draws)?;
        let one = |Statement { observation, pointwise, inputs, .. }: &Statement| match pointwise {
            Pointwise::Independent(node) => self.by_row(&[*node], &points, |inputs| inputs[0].to_vec()),
            Pointwise::Hidden(nodes) => {
                self.by_row(nodes, &points, |own| hidden::leave_one_out(own[0], own[1], &own[2..]))
            }
            Pointwise::Gaussian => {
                let constant = self.graph.constant(inputs[1]).map(precision);
                self.by_row(inputs, &points, |own| match &constant {
                    Some(constant) => leave_one_out(&observation.values, own[0], constant),
                    None => leave_one_out(&observation.values, own[0], &precision(own[1])),
                })
            }
        };
        Ok(self.observed.iter().map(one).collect())
    }

    /// For each of [`Self::observations`], a new draw of its left side at each row of `draws`, one row after another.
    ///
    /// The draws keep to `in`, and are not censored. Data on the right side, such as a series' earlier values,
    /// stays as it was observed. The same seed and rows give the same draws.
    pub fn predictive_draws(&self, draws: &[f64], seed: u64) -> Result<Vec<Vec<f64>>> {
        let points = self.points_of(draws)?;
        Ok((0..self.observed.len()).map(|index| self.predict(index, &points, seed)).collect())
    }

    /// The same for one statement, at rows of coordinates.
    pub(crate) fn predict(&self, index: usize, points: &[f64], seed: u64) -> Vec<f64> {
        let Statement { observation, family, inputs, .. } = &self.observed[index];
        self.by_batch(inputs, points, |batch, rows, count| {
            let mut rng = random::stream(seed, [random::PREDICTIONS, index as u64, batch as u64]);
            simulate::draw(family, &observation.shape, rows, count, &mut rng)
        })
    }

    /// Roughly the operations in one prediction: making the statements' arguments, and reading them.
    pub(crate) fn prediction_work(&self) -> usize {
        let inputs: Vec<Id> = self.observed.iter().flat_map(|statement| statement.inputs.clone()).collect();
        self.graph.work(&inputs).0.saturating_add(inputs.iter().map(|&id| self.graph.len(id)).sum())
    }

    fn points_of(&self, draws: &[f64]) -> Result<Vec<f64>> {
        let width = self.dimension();
        ensure!(width > 0, "the model has no parameter elements, so its draws have no rows");
        ensure!(
            draws.len().is_multiple_of(width),
            "{} numbers do not make rows of {width} parameter elements",
            draws.len()
        );
        Ok(self.coordinates_of(draws))
    }

    /// Joins what `each` makes of a batch's number, its inputs and its number of rows.
    fn by_batch(
        &self,
        ids: &[Id],
        points: &[f64],
        each: impl Fn(usize, &InputRows, usize) -> Vec<f64> + Sync,
    ) -> Vec<f64> {
        let (inputs, dimension) = (Inputs::new(self, ids), self.dimension);
        let batches = points.par_chunks(BATCH * dimension).enumerate();
        batches.flat_map_iter(|(batch, points)| each(batch, &inputs.at(points), points.len() / dimension)).collect()
    }

    pub(super) fn by_row(&self, ids: &[Id], points: &[f64], each: impl Fn(&[&[f64]]) -> Vec<f64> + Sync) -> Vec<f64> {
        self.by_batch(ids, points, |_, rows, count| (0..count).flat_map(|row| each(&rows.row(row))).collect())
    }
}
