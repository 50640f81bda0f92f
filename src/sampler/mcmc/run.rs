//! A finished run of chains.

use super::kept::Kept;
use crate::{Model, Summary};

/// A finished run of chains.
#[derive(Clone, Debug)]
pub struct ChainRun {
    pub(crate) summary: Summary,
    pub(crate) model: Model,
    stats: &'static [&'static str],
    kept: Kept,
}

impl ChainRun {
    pub(super) fn new(model: &Model, summary: Summary, stats: &'static [&'static str], kept: Kept) -> Self {
        Self { summary, model: model.clone(), stats, kept }
    }

    /// The results and the verdict.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The number of chains.
    pub fn chains(&self) -> usize {
        self.kept.chains
    }

    /// The draws of each chain that are held here. Past 128 MB they are thinned, as the summary says.
    pub fn draws(&self) -> usize {
        self.kept.length
    }

    /// One column's draws, chain after chain, by a name such as `m` or `b[0]`.
    pub fn column(&self, name: &str) -> Option<&[f64]> {
        Some(&self.kept.columns[self.summary.parameters.get_index_of(name)?])
    }

    /// Every column, in the order of [`Model::column_names`].
    pub fn columns(&self) -> &[Vec<f64>] {
        &self.kept.columns[..self.summary.parameters.len()]
    }

    /// The log prior plus the log likelihood of each draw, chain after chain.
    pub fn log_densities(&self) -> &[f64] {
        &self.kept.columns[self.summary.parameters.len()]
    }

    /// The sampler's statistics of each draw, chain after chain, by ArviZ's names: `diverging`, `energy`, ...
    pub fn stats(&self) -> impl Iterator<Item = (&'static str, &[f64])> {
        self.stats.iter().copied().zip(self.kept.columns[self.summary.parameters.len() + 1..].iter().map(Vec::as_slice))
    }
}
