//! Hidden Markov chains, with their states summed out.

use super::distributions::{Distribution, draw_index};
use crate::graph::Expr;
use crate::graph::special::{LOWEST, logsumexp};
use crate::numeric::log_sum_exp;
use crate::random::Rng;

/// Stands for the logarithm of 0, which would make NaN of the differences.
const NEVER: f64 = -1e30;

/// Each state's distribution, with its own arguments.
pub fn states<'a, T>(
    emissions: &'a [&'static Distribution],
    mut arguments: &'a [T],
) -> impl Iterator<Item = (&'static Distribution, &'a [T])> {
    emissions.iter().map(move |&own| (own, arguments.split_off(..own.arguments.len()).unwrap_or_default()))
}

/// The forward algorithm. `log_densities` has each state's for the whole series.
///
/// Where every state can follow every other, each step refills them all, and plain probabilities do. With a
/// zero among them, a state that underflows might never come back.
pub fn log_likelihood<'g>(
    start: Expr<'g>,
    transition: Expr<'g>,
    log_densities: &[Expr<'g>],
    has_zeros: bool,
) -> Expr<'g> {
    let (builder, count, steps) = (start.builder, start.len(), log_densities[0].len());

    if steps == 0 {
        return builder.number(0.0);
    }
    if has_zeros {
        return in_logarithms(start, transition, log_densities);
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

fn in_logarithms<'g>(start: Expr<'g>, transition: Expr<'g>, log_densities: &[Expr<'g>]) -> Expr<'g> {
    let (builder, count, steps) = (start.builder, start.len(), log_densities[0].len());
    let [start, transition] = [start, transition].map(|own| own.at_most(0.0).select(NEVER, own.log()));
    let densities =
        builder.concat(&log_densities.iter().map(|&own| own.below(NEVER).select(NEVER, own)).collect::<Vec<_>>());
    let scan = builder.scan(steps);
    let joint = scan.carry(count) + densities.stepped_slice(scan.step(|step| step as f64), steps, count);
    let scale = joint.largest().held();
    let next = (0..count).map(|state| logsumexp(joint - scale + transition.slice(state, count, count)));
    let all = scan.all(start, builder.concat(&next.chain([scale]).collect::<Vec<_>>()));
    all.slice(count, count + 1, steps).held().sum() + logsumexp(all.slice((steps - 1) * (count + 1), 1, count))
}

/// The log density of each element of a series, given all the others.
pub fn leave_one_out(start: &[f64], transition: &[f64], log_densities: &[&[f64]]) -> Vec<f64> {
    let (count, steps) = (start.len(), log_densities[0].len());
    let over_states = |term: &dyn Fn(usize) -> f64| log_sum_exp((0..count).map(term));
    let moves: Vec<f64> = transition.iter().map(|probability| probability.ln()).collect();
    let mut before = vec![start.iter().map(|probability| probability.ln()).collect::<Vec<_>>()];
    for step in 1..steps {
        let arrive = |to: usize| {
            over_states(&|from| before[step - 1][from] + log_densities[from][step - 1] + moves[from * count + to])
        };
        before.push((0..count).map(arrive).collect());
    }
    let (mut after, mut found) = (vec![0.0; count], vec![0.0; steps]);
    for step in (0..steps).rev() {
        let others = |state: usize| before[step][state] + after[state];
        found[step] = over_states(&|state| others(state) + log_densities[state][step]) - over_states(&others);
        let leave = |from: usize| over_states(&|to| moves[from * count + to] + log_densities[to][step] + after[to]);
        after = (0..count).map(leave).collect();
    }
    found
}

/// The states of a new chain. It ends early if the probabilities are NaN.
pub fn draw_states(rng: &mut Rng, start: &[f64], transition: &[f64], steps: usize) -> Vec<usize> {
    let (first, count) = (draw_index(rng, start.iter().copied()), start.len());
    let next = |&state: &usize| draw_index(rng, transition[state * count..][..count].iter().copied());
    std::iter::successors(first, next).take(steps).collect()
}
