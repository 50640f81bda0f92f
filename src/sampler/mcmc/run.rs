//! A finished run of chains.

use super::kept::Kept;
use crate::{Model, Summary};

/// A finished run of chains.
#[derive(Clone, Debug)]
pub struct ChainRun {
    pub(crate) summary: Summary,
    pub(crate) model: Model,
    pub(crate) kept: Kept,
}

impl ChainRun {
    pub(super) fn new(model: &Model, summary: Summary, kept: Kept) -> Self {
        Self { summary, model: model.clone(), kept }
    }

    /// None unless the draws have the shape that the summary gives them.
    pub(crate) fn from_stored(summary: Summary, model: Model, kept: Kept) -> Option<Self> {
        let width = summary.parameters.len() + 1 + summary.mcmc.as_ref().map_or(0, |details| details.stats.len());
        let count = kept.chains.checked_mul(kept.length).filter(|&count| count > 0)?;
        let is_whole = kept.width() == width && kept.columns.iter().all(|column| column.len() == count);
        let is_own =
            summary.mcmc.as_ref().map_or(summary.pathfinder.is_some(), |details| details.chains == kept.chains);
        (is_whole && is_own).then_some(Self { summary, model, kept })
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
    pub fn stats(&self) -> impl Iterator<Item = (&str, &[f64])> {
        let names = self.summary.mcmc.iter().flat_map(|details| &details.stats).map(String::as_str);
        names.zip(self.kept.columns[self.summary.parameters.len() + 1..].iter().map(Vec::as_slice))
    }
}
