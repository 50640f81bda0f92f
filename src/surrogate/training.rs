//! Fits a flow to weighted draws, by maximum likelihood.

use super::flow::Fitted;
use super::network::Network;
use super::{Flow, FlowFit, Open, Sample};
use crate::analysis::fit_mixture;
use crate::error::ensure;
use crate::summary::FORMAT_VERSION;
use crate::{Error, Model, Result, random};
use nalgebra::DMatrix;
use ndarray::{Array1, Array2, Axis};
use rand::distr::{Distribution, weighted::WeightedIndex};
use rayon::prelude::*;
use std::time::Instant;

const MAX_DIMENSION: usize = 1024;
/// The draws are thinned to this many, or to this many numbers.
const MOST_DRAWS: [usize; 2] = [1 << 17, 1 << 23];
const FEWEST_DRAWS: usize = 100;
/// Of this many parts of the draws, one chooses the best step, and one judges the result.
const PARTS: usize = 10;
const CHOOSING_DRAWS: usize = 4096;
/// Steps between looks at the draws that choose.
const LOOK_STEPS: usize = 100;
/// A batch is cut into pieces of this size for the threads, so that their number does not change the sums.
const PIECE: usize = 128;
/// The kept weights are a running mean over about this many steps, which removes the optimiser's jitter.
const AVERAGED_STEPS: f32 = 200.0;
/// A stray draw may not make one step's gradient longer than this.
const LONGEST_GRADIENT: f32 = 10.0;
/// Draws that measure the share of the flow that `require` allows.
const SHARE_DRAWS: usize = 1 << 17;

/// The settings for fitting a [`Flow`]. It runs on the CPU.
#[derive(Clone, Debug)]
#[must_use]
pub struct FlowTraining<'a> {
    model: &'a Model,
    network: Network,
    steps: usize,
    batch: usize,
    rate: f64,
    seed: Option<u64>,
}

/// Whitened draws.
struct Part {
    points: Array2<f32>,
    weights: Array1<f64>,
}

impl<'a> FlowTraining<'a> {
    /// The default settings.
    pub fn new(model: &'a Model) -> Self {
        let network = Network { dimension: model.dimension, couplings: 4, hidden: 64 };
        Self { model, network, steps: 3000, batch: 256, rate: 1e-3, seed: None }
    }

    /// Affine couplings, which move the even and the odd coordinates in turn: by default 4.
    pub fn couplings(self, couplings: usize) -> Self {
        Self { network: Network { couplings, ..self.network }, ..self }
    }

    /// Units in each of a coupling's two hidden layers: by default 64.
    pub fn hidden(self, hidden: usize) -> Self {
        Self { network: Network { hidden, ..self.network }, ..self }
    }

    /// Steps of Adam: by default 3,000.
    pub fn steps(self, steps: usize) -> Self {
        Self { steps, ..self }
    }

    /// Draws in each step: by default 256.
    pub fn batch(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    /// Adam's rate: by default 0.001.
    pub fn rate(self, rate: f64) -> Self {
        Self { rate, ..self }
    }

    /// Makes the training repeatable. Without it a seed is chosen and recorded.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    fn check(&self) -> Result<()> {
        let Self { network: Network { dimension, couplings, hidden }, steps, batch, rate, .. } = *self;
        ensure!(dimension <= MAX_DIMENSION, "a flow takes at most {MAX_DIMENSION} dimensions, not {dimension}");
        for (name, value, most) in [
            ("couplings", couplings, 64),
            ("hidden", hidden, 1024),
            ("steps", steps, 10_000_000),
            ("batch", batch, 8192),
        ] {
            ensure!((1..=most).contains(&value), "`{name}` must be from 1 to {most}, not {value}");
        }
        ensure!(rate > 0.0 && rate <= 1.0, "`rate` must be above 0 and at most 1, not {rate:?}");
        Ok(())
    }

    /// Trains on a run's columns: with a nested run's weights, or with none for chains laid one after another.
    pub fn fit(&self, columns: &[Vec<f64>], weights: Option<&[f64]>) -> Result<Flow> {
        self.check()?;
        let (model, started, seed) = (self.model, Instant::now(), self.seed.unwrap_or_else(random::fresh_seed));
        let sample = Sample::new(model, columns, weights, MOST_DRAWS[0].min(MOST_DRAWS[1] / model.dimension), seed)?;
        let (open, count) = (Open::around(model, &sample)?, sample.weights.len());
        let fewest = FEWEST_DRAWS.max(4 * model.dimension);
        ensure!(
            count >= fewest,
            "the run has {count} distinct draws of any weight, and a flow needs {fewest}; use a longer run"
        );
        // Neighbours in a chain are alike, so whole stretches are set aside. Weighted draws are in order of likelihood.
        let part_of = |row: usize| if weights.is_some() { row % PARTS } else { row * PARTS / count };
        let [held_out, choosing, training] =
            [0..1, 1..2, 2..PARTS].map(|parts| sample.keep(|row| parts.contains(&part_of(row))));

        let (points, shares) = open.of_sample(model, &training)?;
        let gaussian =
            fit_mixture(&DMatrix::from_column_slice(model.dimension, shares.len(), &points), &shares, 1, seed)
                .ok_or_else(|| {
                    Error::Input("the draws lie in a plane, so no density fits them; use a longer run".into())
                })?;
        let fitted = Fitted {
            format_version: FORMAT_VERSION,
            columns: model.column_names()[..model.dimension()].to_vec(),
            layout: open.layout.clone(),
            mean: gaussian[0].mean.as_slice().to_vec(),
            lower: gaussian[0].lower.as_slice().to_vec(),
            network: self.network,
            weights: self.network.first_weights(&mut random::stream(seed, [random::FLOW])),
            allowed: 1.0,
            fit: FlowFit::default(),
        };
        let whiten = |(points, weights): (Vec<f64>, Vec<f64>)| Part {
            points: fitted.whiten(&points).mapv(|x| x as f32),
            weights: weights.into(),
        };
        let stride = choosing.weights.len().div_ceil(CHOOSING_DRAWS);
        let choosing = whiten(open.of_sample(model, &choosing.keep(|row| row % stride == 0))?);
        let (best_step, trained) = self.optimise(&fitted.weights, &whiten((points, shares)), &choosing, seed);

        let gaussian = Flow { model: model.clone(), open, fitted };
        let mut flows = [gaussian.clone(), gaussian];
        flows[0].fitted.weights = trained;
        for flow in flows.iter_mut().filter(|_| model.has_requirements()) {
            flow.fitted.allowed = flow.allowed_share(SHARE_DRAWS, seed);
        }
        let [mut flow, gaussian] = flows;
        let (training_draws, held_out_draws) = (training.weights.len(), held_out.weights.len());
        let mut fit =
            FlowFit { seed, steps: self.steps, best_step, training_draws, held_out_draws, ..FlowFit::default() };
        fit.judge(&flow, &gaussian, &held_out)?;
        flow.fitted.fit = FlowFit { seconds: started.elapsed().as_secs_f64(), ..fit };
        Ok(flow)
    }

    /// Adam. Gives the best step, and its weights.
    fn optimise(&self, first: &[f32], training: &Part, choosing: &Part, seed: u64) -> (usize, Vec<f32>) {
        let (network, mut rng) = (self.network, random::stream(seed, [random::FLOW, 1]));
        let choice = WeightedIndex::new(&training.weights).expect("the weights are positive");
        let score = |weights: &[f32]| {
            network.log_densities(weights, choosing.points.clone()).mapv(f64::from).dot(&choosing.weights)
        };
        let (mut weights, mut averaged, mut best) = (first.to_vec(), first.to_vec(), (score(first), 0, first.to_vec()));
        let (mut drifts, mut squares) = (vec![0.0f32; first.len()], vec![0.0f32; first.len()]);
        let mut gradients = vec![drifts.clone(); self.batch.div_ceil(PIECE)];
        // On a thread of the pool, starting parallel work is quick.
        rayon::scope(|_| {
            for step in 1..=self.steps {
                let rows: Vec<usize> = (&choice).sample_iter(&mut rng).take(self.batch).collect();
                gradients.par_iter_mut().zip(rows.par_chunks(PIECE)).for_each(|(gradient, rows)| {
                    network.gradient(&weights, training.points.select(Axis(0), rows), gradient);
                });
                let (total, rest) = gradients.split_first_mut().expect("a batch has a piece");
                rest.iter().for_each(|piece| total.iter_mut().zip(piece).for_each(|(total, part)| *total += part));
                let length = ndarray::aview1(total).dot(&ndarray::aview1(total)).sqrt() / self.batch as f32;
                if length.is_finite() {
                    let factor = (LONGEST_GRADIENT / length).min(1.0) / self.batch as f32;
                    let unbiased = (1.0 - 0.999f32.powi(step as i32)).sqrt() / (1.0 - 0.9f32.powi(step as i32));
                    let (rate, memory) =
                        (self.rate as f32 * unbiased, 1.0 / (1.0 + 0.1 * step as f32).min(AVERAGED_STEPS));
                    ndarray::azip!((&slope in &total[..], weight in &mut weights[..], mean in &mut averaged[..], drift in &mut drifts[..], square in &mut squares[..]) {
                        // The floors keep an idle unit's moments from decaying into subnormal numbers, which are slow.
                        *drift += 0.1 * (factor * slope - *drift) + 1e-20;
                        *square += 0.001 * ((factor * slope).powi(2) - *square) + 1e-30;
                        *weight -= rate * *drift / (square.sqrt() + 1e-8);
                        *mean += memory * (*weight - *mean);
                    });
                }
                if step % LOOK_STEPS == 0 || step == self.steps {
                    best = Some(score(&averaged))
                        .filter(|&score| score > best.0)
                        .map_or(best.clone(), |score| (score, step, averaged.clone()));
                }
            }
        });
        (best.1, best.2)
    }
}
