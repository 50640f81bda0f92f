//! Chooses which hierarchical parameters to sample as standard scores, or "non-centred".
//!
//! Where the prior outweighs the data, a parameter's width follows its prior's scale, which makes a
//! funnel, and its score does not. Where the data outweigh the prior it is the other way round. The
//! score's posterior variance tells which: about 1 in the first case, and near 0 in the second.

use super::{Family, Model, Parameter};
use statrs::statistics::Statistics;

/// A score's variance must pass this by the margin before the choice changes.
const EVEN: f64 = 0.5;
const MARGIN: f64 = 0.15;

impl Model {
    fn hierarchical(&self) -> impl Iterator<Item = &Parameter> {
        let varies = |parameter: &Parameter| parameter.inputs.iter().any(|&input| self.graph.constant(input).is_none());
        self.parameters.iter().filter(move |own| own.score.is_some() && !own.coordinates().is_empty() && varies(own))
    }

    /// Marks every coordinate whose prior has a location or a scale that depends on parameters. Empty if none has.
    pub(crate) fn all_scores(&self) -> Vec<bool> {
        let mut scored = Vec::new();
        for parameter in self.hierarchical() {
            scored.resize(self.dimension, false);
            scored[parameter.coordinates()].fill(true);
        }
        scored
    }

    /// Revises such marks in the light of posterior draws, which are rows of this given model's coordinates.
    pub(crate) fn revised_scores(&self, scored: &[bool], points: &[f64]) -> Vec<bool> {
        let mut revised = scored.to_vec();
        for parameter in self.hierarchical() {
            let own = &mut revised[parameter.coordinates()];
            let scores = self.program(parameter.score.map(|score| score.node).as_slice()).evaluate(points);
            let finite =
                |element: usize| scores.iter().skip(element).step_by(own.len()).filter(|score| score.is_finite());
            let mut variances: Vec<f64> = (0..own.len()).map(|element| finite(element).variance()).collect();
            if matches!(parameter.family, Family::Mvnormal) {
                variances = vec![variances.iter().mean(); own.len()];
            }
            for (is_scored, variance) in
                own.iter_mut().zip(variances).filter(|(_, variance)| (variance - EVEN).abs() > MARGIN)
            {
                *is_scored = variance > EVEN;
            }
        }
        revised
    }
}
