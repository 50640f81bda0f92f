//! Chooses which hierarchical parameters to sample as standard scores, or "non-centred".
//!
//! Where the prior outweighs the data, a parameter's width follows its prior's scale, which makes a
//! funnel, and its score does not. Where the data outweigh the prior it is the other way round. An
//! element's *strength*, its prior's variance over its posterior's, tells which.

use super::{Family, Model, Parameter};
use crate::numeric::robust;

/// An element changes its form only if its strength is outside this range, in which both do about as well.
const EVEN: [f64; 2] = [1.6, 2.8];
/// With less strength than this in all, the data do not rule out a scale near 0. Only scores reach that
/// neck, and one centred element closes it.
const NECK_STRENGTH: f64 = 60.0;

fn has_neck(strengths: &[f64]) -> bool {
    strengths.iter().map(|strength| strength - 1.0).sum::<f64>() < NECK_STRENGTH
}

impl Model {
    fn hierarchical(&self) -> impl Iterator<Item = &Parameter> {
        let varies = |parameter: &Parameter| parameter.inputs.iter().any(|&input| self.graph.constant(input).is_none());
        self.parameters.iter().filter(move |own| own.score.is_some() && !own.coordinates().is_empty() && varies(own))
    }

    fn marks(&self, is_scored: impl Fn(&Parameter) -> bool) -> Vec<bool> {
        let mut scored = Vec::new();
        for parameter in self.hierarchical() {
            scored.resize(self.dimension, false);
            scored[parameter.coordinates()].fill(is_scored(parameter));
        }
        scored
    }

    /// Marks every coordinate whose prior has a location or a scale that depends on parameters. Empty if none has.
    pub(crate) fn all_scores(&self) -> Vec<bool> {
        self.marks(|_| true)
    }

    /// The marks that chains start with. Weak data show themselves to centred chains, even to stuck ones, while
    /// strong data can trap scores for good. A process is too ill-conditioned to start centred.
    pub(crate) fn first_scores(&self) -> Vec<bool> {
        self.marks(|parameter| matches!(parameter.family, Family::Mvnormal) && parameter.variable.shape.len() == 1)
    }

    /// The scale of each element's prior at each point. A score is linear in its element, with the slope 1 / scale.
    fn scales(&self, parameter: &Parameter, points: &[f64]) -> Vec<f64> {
        let program = self.program(parameter.score.map(|score| score.node).as_slice());
        let [low, high] = [0.0, 1.0].map(|value| {
            let mut moved = points.to_vec();
            moved.chunks_mut(self.dimension).for_each(|point| point[parameter.coordinates()].fill(value));
            program.evaluate(&moved)
        });
        low.iter().zip(high).map(|(low, high)| 1.0 / (high - low)).collect()
    }

    fn strengths(&self, parameter: &Parameter, points: &[f64]) -> Vec<f64> {
        let own = parameter.coordinates();
        let column = |rows: &[f64], width: usize, at: usize| robust(rows.iter().skip(at).step_by(width).copied());
        if matches!(parameter.family, Family::Mvnormal) {
            let scores = self.program(parameter.score.map(|score| score.node).as_slice()).evaluate(points);
            let variance = (0..own.len()).map(|i| column(&scores, own.len(), i)[1]).sum::<f64>() / own.len() as f64;
            return vec![1.0 / variance; own.len()];
        }
        let scales = self.scales(parameter, points);
        (0..own.len())
            .map(|i| column(&scales, own.len(), i)[0].powi(2) / column(points, self.dimension, own.start + i)[1])
            .collect()
    }

    /// Moves the chains that are caught in a neck which the data rule out, each to where another chain is.
    /// With many centred elements they would never leave it. False if there are none.
    pub(crate) fn free_from_necks(&self, positions: &mut [f64], draws: &[f64]) -> bool {
        let mut is_caught = vec![false; positions.len() / self.dimension];
        for parameter in self.hierarchical().filter(|own| !matches!(own.family, Family::Mvnormal)) {
            let heights = |points: &[f64]| {
                let mean_log =
                    |scales: &[f64]| scales.iter().map(|scale| scale.ln()).sum::<f64>() / scales.len() as f64;
                self.scales(parameter, points).chunks(parameter.coordinates().len()).map(mean_log).collect::<Vec<_>>()
            };
            if !has_neck(&self.strengths(parameter, draws)) {
                let [median, variance] = robust(heights(draws).into_iter());
                let floor = median - (6.0 * variance.sqrt()).max(1.0);
                is_caught
                    .iter_mut()
                    .zip(heights(positions))
                    .for_each(|(is_caught, height)| *is_caught |= height < floor);
            }
        }
        let (caught, free): (Vec<usize>, Vec<usize>) = (0..is_caught.len()).partition(|&chain| is_caught[chain]);
        let moves = caught.into_iter().zip(free.iter().cycle());
        moves
            .map(|(to, from)| {
                positions.copy_within(from * self.dimension..(from + 1) * self.dimension, to * self.dimension)
            })
            .count()
            > 0
    }

    /// Revises the marks in the light of posterior draws, which are rows of this given model's coordinates.
    pub(crate) fn revised_scores(&self, scored: &[bool], points: &[f64]) -> Vec<bool> {
        let mut revised = scored.to_vec();
        for parameter in self.hierarchical() {
            let (own, strengths) = (&mut revised[parameter.coordinates()], self.strengths(parameter, points));
            let has_neck = has_neck(&strengths);
            let wanted = |(&is_scored, &strength): (&bool, &f64)| has_neck || strength < EVEN[usize::from(is_scored)];
            let wanted: Vec<bool> = own.iter().zip(&strengths).map(wanted).collect();
            // A change costs a new warm-up, which a few elements are not worth.
            if has_neck || 5 * own.iter().zip(&wanted).filter(|(now, wanted)| now != wanted).count() >= own.len() {
                own.copy_from_slice(&wanted);
            }
        }
        revised
    }
}
