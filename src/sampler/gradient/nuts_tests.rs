//! The NUTS machine against a plain recursive NUTS, draw for draw on the same random numbers.

use super::nuts::{Generated, Settings};
use crate::backend::Job;
use crate::backend::machine::Machine;
use crate::model::Evaluator;
use crate::sampler::plain_random::DrawStream;
use crate::{Device, Model};
use nalgebra::{DMatrix, DVector};

#[derive(Clone)]
struct State {
    position: DVector<f64>,
    momentum: DVector<f64>,
}

/// Consecutive states, in the order that they were made.
struct Span {
    first: DVector<f64>,
    last: DVector<f64>,
    sum: DVector<f64>,
}

impl Span {
    fn of(momentum: &DVector<f64>) -> Self {
        Self { first: momentum.clone(), last: momentum.clone(), sum: momentum.clone() }
    }

    /// None if it turns back.
    fn then(self, later: Self) -> Option<Self> {
        let passes = |a: &DVector<f64>, b: &DVector<f64>, sum: &DVector<f64>| a.dot(sum) > 0.0 && b.dot(sum) > 0.0;
        let sum = &self.sum + &later.sum;
        let all_pass = passes(&self.first, &later.last, &sum)
            && passes(&self.first, &later.first, &(&self.sum + &later.first))
            && passes(&self.last, &later.last, &(&self.last + &later.sum));
        all_pass.then_some(Self { first: self.first, last: later.last, sum })
    }
}

struct Draw<'a> {
    evaluator: &'a Evaluator,
    root: &'a DMatrix<f64>,
    random: DrawStream,
    start_energy: f64,
    steps: usize,
    /// The new subtree's states, with their weights.
    visited: Vec<(DVector<f64>, f64)>,
}

impl Draw<'_> {
    fn energy(&self, state: &State) -> f64 {
        0.5 * state.momentum.norm_squared() - self.evaluator.slopes(state.position.as_slice()).unwrap()[0].log_density
    }

    fn kick(&self, state: &mut State, time: f64) {
        state.momentum += self.root.transpose()
            * DVector::from(self.evaluator.slopes(state.position.as_slice()).unwrap().remove(0).gradient)
            * time;
    }

    /// Moves `end` on by 2^depth steps. None if they diverge or turn back.
    fn subtree(&mut self, end: &mut State, step: f64, depth: u32) -> Option<Span> {
        if depth > 0 {
            return self.subtree(end, step, depth - 1)?.then(self.subtree(end, step, depth - 1)?);
        }
        self.kick(end, 0.5 * step);
        end.position += self.root * &end.momentum * step;
        self.kick(end, 0.5 * step);
        self.steps += 1;
        let error = self.energy(end) - self.start_energy;
        self.visited.push((end.position.clone(), (-error).exp()));
        (error <= 1000.0).then(|| Span::of(&end.momentum))
    }

    fn run(&mut self, mut position: DVector<f64>, mut step: f64, max_depth: u32) -> DVector<f64> {
        let start = State { momentum: self.random.normals(position.len()).into(), position: position.clone() };
        self.start_energy = self.energy(&start);
        let (mut tree, mut weight, mut ends) = (Span::of(&start.momentum), 1.0, [start.clone(), start]);
        for depth in 0..max_depth {
            if self.random.uniform() < 0.5 {
                (step, tree.first, tree.last) = (-step, tree.last, tree.first);
                ends.reverse();
            }
            self.visited.clear();
            let Some(new) = self.subtree(&mut ends[0], step, depth) else { break };
            let (mut pick, mut new_weight) = (&position, 0.0);
            for (state, own) in &self.visited {
                new_weight += own;
                if self.random.uniform() < own / new_weight || new_weight == 0.0 {
                    pick = state;
                }
            }
            if self.random.uniform() < new_weight / weight {
                position = pick.clone();
            }
            weight += new_weight;
            let Some(joined) = tree.then(new) else { break };
            tree = joined;
        }
        position
    }
}

#[test]
fn the_machine_matches_recursive_nuts_draw_for_draw() {
    const CHAINS: usize = 21;
    const DRAWS: usize = 100;
    let given = Model::builder("v ~ normal(0, 2)\nz[2] ~ normal(0, exp(v / 2))").build().unwrap();
    let (model, axis) = (given.unconstrained().unwrap(), DVector::from(vec![0.6, 0.0, 0.8]));
    let root = DMatrix::from_diagonal(&vec![1.5, 1.0, 0.7].into())
        * (DMatrix::identity(3, 3) + &axis * axis.transpose() * 0.5);
    let (evaluator, width, mut seen) = (model.gradient_evaluator().unwrap(), 4 + Generated::STATS.len(), [0; 2]);
    let steps_at = 4 + super::super::stat::<Generated>("n_steps").unwrap();
    for (step_size, max_depth) in [(0.05, 10), (0.2, 3), (0.9, 10)] {
        let mut chains = crate::backend::Chains::<Generated>::new(&Device::cpu(), model, CHAINS).unwrap();
        let settings = Settings { seed_low: 7, dimension: 3, rank: 1, step_size, max_depth, ..Settings::default() };
        chains.tune(settings, &[1.5, 1.0, 0.7, 0.6, 0.0, 0.8, 1.5], 0);
        chains.set_points(&[0.5; 3 * CHAINS]).unwrap();
        let (routes, mut records) =
            ((0..CHAINS as u32).map(|chain| [chain; 2]).collect::<Vec<_>>(), vec![0.0; CHAINS * DRAWS * width]);
        let tally = chains.run(Job { routes: &routes, first_draw: 0, draws: DRAWS as u32 }, &mut records).unwrap();
        seen = [seen[0] + tally.counts[0], seen[1] + tally.counts[1]];
        for (chain, records) in (0..).zip(records.chunks(DRAWS * width)) {
            // Each draw starts from the machine's last, so that chaos does not magnify rounding.
            let mut position = DVector::repeat(3, 0.5);
            for (number, record) in (0..).zip(records.chunks(width)) {
                let mut draw = Draw {
                    evaluator: &evaluator,
                    root: &root,
                    random: DrawStream::new(7, chain, number),
                    start_energy: 0.0,
                    steps: 0,
                    visited: vec![],
                };
                let expected = draw.run(position, step_size, max_depth);
                position = DVector::from_column_slice(&record[..3]);
                assert_eq!(record[steps_at], draw.steps as f64, "step {step_size}, chain {chain}, draw {number}");
                assert!((&position - expected).norm() < 1e-6, "step {step_size}, chain {chain}, draw {number}");
            }
        }
    }
    assert!(seen.iter().all(|&count| count > 10), "divergences and saturated trees must be among the draws: {seen:?}");
}
