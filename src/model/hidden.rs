//! Hidden Markov chains, with their states summed out.

use super::distributions::{Distribution, draw_index};
use crate::graph::Expr;
use crate::graph::special::LOWEST;
use crate::random::Rng;
use nalgebra::{DMatrix, DVector};

/// Each state's distribution, with its own arguments.
pub fn states<'a, T>(
    emissions: &'a [&'static Distribution],
    mut arguments: &'a [T],
) -> impl Iterator<Item = (&'static Distribution, &'a [T])> {
    emissions.iter().map(move |&own| (own, arguments.split_off(..own.arguments.len()).unwrap_or_default()))
}

/// The forward algorithm. `log_densities` has each state's for the whole series.
pub fn log_likelihood<'g>(start: Expr<'g>, transition: Expr<'g>, log_densities: &[Expr<'g>]) -> Expr<'g> {
    let (builder, count, steps) = (start.builder, start.len(), log_densities[0].len());
    if steps == 0 {
        return builder.number(0.0);
    }
    let largest = log_densities.iter().fold(builder.number(LOWEST), |largest, &own| largest.max(own)).held();
    let densities = builder.concat(&log_densities.iter().map(|&own| (own - largest).exp()).collect::<Vec<_>>());
    let scan = builder.scan(steps);
    let joint = scan.carry(count) * densities.stepped_slice(scan.step(|step| step as f64), steps, count);
    // The scale cancels in the end, so the gradient need not follow it.
    let scale = joint.sum().held();
    let next = transition.transpose(count, count).product(joint * scale.reciprocal(), [count, count, 1]);
    let all = scan.all(start, builder.concat(&[next, scale]));
    let last = all.slice((steps - 1) * (count + 1), 1, count);
    (all.slice(count, count + 1, steps).held().log() + largest).sum() + last.sum().log()
}

/// The log density of each element of a series, given all the others.
pub fn leave_one_out(start: &[f64], transition: &[f64], log_densities: &[&[f64]]) -> Vec<f64> {
    let (count, steps) = (start.len(), log_densities[0].len());
    let transition = DMatrix::from_row_slice(count, count, transition);
    let at = |step: usize| {
        let own = DVector::from_fn(count, |state, _| log_densities[state][step]);
        (own.map(|value| (value - own.max()).exp()), own.max())
    };
    let mut before = vec![DVector::from_column_slice(start)];
    for step in 1..steps {
        let next = transition.tr_mul(&before[step - 1].component_mul(&at(step - 1).0));
        before.push(&next / next.sum());
    }
    let (mut after, mut found) = (DVector::repeat(count, 1.0), vec![0.0; steps]);
    for step in (0..steps).rev() {
        let ((densities, largest), weights) = (at(step), before[step].component_mul(&after));
        found[step] = largest + (weights.dot(&densities) / weights.sum()).ln();
        after = &transition * after.component_mul(&densities);
        after /= after.sum();
    }
    found
}

/// The states of a new chain. It ends early if the probabilities are NaN.
pub fn draw_states(rng: &mut Rng, start: &[f64], transition: &[f64], steps: usize) -> Vec<usize> {
    let (first, count) = (draw_index(rng, start.iter().copied()), start.len());
    let next = |&state: &usize| draw_index(rng, transition[state * count..][..count].iter().copied());
    std::iter::successors(first, next).take(steps).collect()
}
