//! Draws from any distribution, given a row of its inputs: for priors and for predictions.

use super::distributions::{Univariate, draw_index, log_gamma_draw, standard_normal, unit};
use super::{Family, Model, hidden};
use crate::graph::factor::{packed, side};
use crate::graph::{Builder, Expr, Graph, Id, Program, broadcast, special};
use crate::numeric::log_sum_exp;
use crate::random::Rng;
use std::f64::consts::TAU;

/// A truncated draw is tried this often before its quantile is solved for.
const REJECTIONS: usize = 1000;

/// Evaluates some nodes at rows of coordinates. Constants are not copied for each row.
pub(super) struct Inputs<'a> {
    graph: &'a Graph,
    ids: &'a [Id],
    varying: Program<f64>,
}

/// The values of [`Inputs`] at some points.
pub(super) struct InputRows<'a> {
    inputs: &'a Inputs<'a>,
    table: Vec<f64>,
}

impl<'a> Inputs<'a> {
    pub fn new(model: &'a Model, ids: &'a [Id]) -> Self {
        let varying: Vec<Id> = ids.iter().copied().filter(|&id| model.graph.constant(id).is_none()).collect();
        Self { graph: &model.graph, ids, varying: model.program(&varying) }
    }

    pub fn at(&self, points: &[f64]) -> InputRows<'_> {
        InputRows { inputs: self, table: self.varying.evaluate(points) }
    }
}

impl InputRows<'_> {
    pub fn row(&self, row: usize) -> Vec<&[f64]> {
        let Inputs { graph, ids, varying } = self.inputs;
        let mut rest = &self.table[row * varying.width()..];
        ids.iter()
            .map(|&id| graph.constant(id).or_else(|| rest.split_off(..graph.len(id))).unwrap_or_default())
            .collect()
    }
}

/// A truncated draw that rejection did not find: its place, and its arguments followed by its bounds.
type Unfound = (usize, Vec<f64>);

/// `count` draws of an array, one after another, with NaN where the arguments are invalid. For `flat()` they are
/// the usual starting points.
pub(super) fn draw(family: &Family, shape: &[usize], rows: &InputRows, count: usize, rng: &mut Rng) -> Vec<f64> {
    let size: usize = shape.iter().product();
    let (mut values, mut unfound, mut own) = (vec![f64::NAN; count * size], Vec::new(), Vec::new());
    for (row, values) in values.chunks_mut(size.max(1)).enumerate() {
        let inputs = rows.row(row);
        let states = match (family, &inputs[..]) {
            (Family::Hidden(_), [.., start, transition, _, _]) => hidden::draw_states(rng, start, transition, size),
            (Family::Mvnormal | Family::Dirichlet, _) => {
                draw_vectors(family, &inputs, shape[shape.len() - 1], values, rng);
                continue;
            }
            _ => vec![],
        };
        for (i, value) in values.iter_mut().enumerate() {
            let mut arguments = |count: usize| {
                own.clear();
                own.extend(inputs[..count].iter().map(|input| broadcast(input, i)));
            };
            let as_value = |index: Option<usize>| index.map_or(f64::NAN, |index| index as f64);
            *value = match family {
                Family::Categorical(width) => {
                    let log_p = &inputs[0][i * width % inputs[0].len()..][..*width];
                    as_value(draw_index(rng, log_p.iter().map(|log_p| log_p.exp())))
                }
                Family::OrderedLogistic => {
                    let latent = broadcast(inputs[0], i) + (unit(rng).recip() - 1.0).ln();
                    as_value((!latent.is_nan()).then(|| inputs[1].partition_point(|&cut| cut < latent)))
                }
                Family::Hidden(emissions) => {
                    arguments(inputs.len() - 4);
                    let state = states.get(i).and_then(|&state| hidden::states(emissions, &own).nth(state));
                    state.map_or(f64::NAN, |(emission, arguments)| emission.checked_draw(rng, arguments))
                }
                _ => {
                    arguments(inputs.len());
                    draw_element(family, &own, rng).unwrap_or_else(|| {
                        unfound.push((row * size + i, own.clone()));
                        f64::NAN
                    })
                }
            };
        }
    }
    if let (Family::Each(each), false) = (family, unfound.is_empty()) {
        unfound.iter().zip(solve_quantiles(each, &unfound, rng)).for_each(|((at, _), value)| values[*at] = value);
    }
    values
}

/// Fills vectors of `size` from `mvnormal` or `dirichlet`.
fn draw_vectors(family: &Family, inputs: &[&[f64]], size: usize, values: &mut [f64], rng: &mut Rng) {
    for (row, values) in values.chunks_mut(size).enumerate() {
        let first = |i: usize| broadcast(inputs[0], row * size + i);
        if let Family::Mvnormal = family {
            let noise: Vec<f64> = (0..side(inputs[1].len())).map(|_| standard_normal(rng)).collect();
            for (i, value) in values.iter_mut().enumerate() {
                *value = first(i) + inputs[1][packed(i, 0)..][..=i].iter().zip(&noise).map(|(a, b)| a * b).sum::<f64>();
            }
        } else {
            let logarithms: Vec<f64> = (0..size).map(|i| log_gamma_draw(rng, first(i))).collect();
            let total = log_sum_exp(logarithms.iter().copied());
            values.iter_mut().zip(logarithms).for_each(|(value, own)| *value = (own - total).exp());
        }
    }
}

/// None if rejection fails. `inputs` are the arguments and then the two bounds.
fn draw_element(family: &Family, inputs: &[f64], rng: &mut Rng) -> Option<f64> {
    let (arguments, &[low, high]) = inputs.split_last_chunk()?;
    let Family::Each(each) = family else {
        let u = 4.0 * unit(rng) - 2.0;
        return Some(match (low.is_finite(), high.is_finite()) {
            _ if low >= high => f64::NAN,
            (true, true) => low + (high - low) / (1.0 + (-u).exp()),
            (true, false) => low + u.exp(),
            (false, true) => high - u.exp(),
            (false, false) => u,
        });
    };
    if each.is_circular() && low.is_finite() {
        return Some(low + (each.draw(rng, arguments) - low).rem_euclid(TAU));
    }
    if low >= high || low.is_nan() || high.is_nan() {
        return Some(f64::NAN);
    }
    (0..REJECTIONS).map(|_| each.draw(rng, arguments)).find(|value| value.is_nan() || (low..=high).contains(value))
}

/// Draws far in a tail, by bisecting the model's own distribution function over all floats.
fn solve_quantiles(each: &Univariate, unfound: &[Unfound], rng: &mut Rng) -> Vec<f64> {
    let column = |k: usize| unfound.iter().map(|(_, inputs)| inputs[k]).collect::<Vec<_>>();
    let count = unfound[0].1.len() - 2;
    let shares: Vec<f64> = unfound.iter().map(|_| unit(rng)).collect();
    let evaluate = |formula: &dyn for<'g> Fn(&'g Builder, &[Expr<'g>]) -> Expr<'g>| {
        let builder = Builder::default();
        let arguments: Vec<Expr> = (0..count).map(|k| builder.constant(column(k))).collect();
        formula(&builder, &arguments).repeat_to(unfound.len()).values().unwrap_or_default()
    };
    // The masses below and above the draw are the same mixture of those at the two bounds.
    let [below, above] = [0, 1].map(|tail| {
        evaluate(&|builder, arguments| {
            let [at_low, at_high] =
                [count, count + 1].map(|k| each.log_tails(builder.constant(column(k)), arguments, k == count)[tail]);
            let share = builder.constant(&shares[..]);
            special::logaddexp(at_low + (-share).log1p(), at_high + share.log())
        })
    });

    let (mut low, mut high) = (column(count), column(count + 1));
    for _ in 0..64 {
        let middle: Vec<f64> = low.iter().zip(&high).map(|(&low, &high)| float_between(low, high)).collect();
        let is_low = evaluate(&|builder, arguments| {
            let [below_here, above_here] = each.log_tails(builder.constant(&middle[..]), arguments, false);
            let (below, above) = (builder.constant(below.clone()), builder.constant(above.clone()));
            below.below(above).select(below_here.below(below), above_here.above(above))
        });
        for (i, &middle) in middle.iter().enumerate() {
            *(if is_low[i] != 0.0 { &mut low[i] } else { &mut high[i] }) = middle;
        }
    }
    high
}

/// The float with as many floats below it, down to `low`, as above it, up to `high`.
fn float_between(low: f64, high: f64) -> f64 {
    let order = |bits: i64| bits ^ ((bits >> 63) & i64::MAX);
    f64::from_bits(order(order(low.to_bits() as i64).midpoint(order(high.to_bits() as i64))) as u64)
}
