//! Exact, independent draws from a model's prior.

use super::distributions::{Continuous, Distribution, Warp, standard_normal, unit};
use super::{Family, Model, Parameter, mvnormal};
use crate::Result;
use crate::graph::{Builder, Expr, Id, Program, broadcast, special};
use crate::random::{self, Rng};
use rayon::prelude::*;

/// Each batch has its own random stream, so that draws do not depend on the number of threads.
const BATCH: usize = 1024;
/// A truncated draw is tried this often before its quantile is solved for.
const REJECTIONS: usize = 1000;
/// `require` must keep one draw in this many.
const RAREST: usize = 20_000;

struct Drawer<'a> {
    model: &'a Model,
    /// For each parameter, the program for its inputs, unless they are constants.
    inputs: Vec<Option<Program<f64>>>,
    requirements: Program<f64>,
}

/// A truncated draw that rejection did not find: its place, and its arguments followed by its bounds.
type Unfound = (usize, Vec<f64>);

impl Model {
    /// `count` rows of coordinates. A `flat()` prior gives the usual starting points instead.
    pub(crate) fn draw_prior(&self, count: usize, seed: u64, stream: u64) -> Result<Vec<f64>> {
        let drawer = Drawer::new(self);
        let mut points = vec![0.0; count * self.dimension];
        let batches = points.par_chunks_mut(BATCH * self.dimension).enumerate();
        batches.try_for_each(|(batch, points)| {
            drawer.fill(points, &mut random::stream(seed, [random::PRIOR, stream, batch as u64]))
        })?;
        Ok(points)
    }

    /// The share of the unrestricted prior that meets every `require`, and the draws that this is estimated from.
    pub(crate) fn required_share(&self, seed: u64) -> Option<(f64, usize)> {
        let (drawer, conditions) = (Drawer::new(self), self.requirements.len());
        let batches = (1 << 24) / BATCH / self.dimension.clamp(16, 256);
        let kept = |batch: usize| {
            let points = drawer.unrestricted(BATCH, &mut random::stream(seed, [random::CHECKS, batch as u64]));
            drawer.requirements.evaluate(&points).chunks(conditions).filter(|holds| !holds.contains(&0.0)).count()
        };
        let tried = batches * BATCH;
        (conditions > 0).then(|| ((0..batches).into_par_iter().map(kept).sum::<usize>() as f64 / tried as f64, tried))
    }
}

impl<'a> Drawer<'a> {
    fn new(model: &'a Model) -> Self {
        let varies = |ids: &[Id]| ids.iter().any(|&id| model.graph.constant(id).is_none());
        let program = |parameter: &Parameter| varies(&parameter.inputs).then(|| model.program(&parameter.inputs));
        Self {
            model,
            inputs: model.parameters.iter().map(program).collect(),
            requirements: model
                .program(&model.requirements.iter().map(|requirement| requirement.0).collect::<Vec<_>>()),
        }
    }

    fn unrestricted(&self, count: usize, rng: &mut Rng) -> Vec<f64> {
        let mut points = vec![0.0; count * self.model.dimension];
        if self.model.dimension() == 0 {
            points.fill_with(|| standard_normal(rng));
        }
        for (parameter, inputs) in self.model.parameters.iter().zip(&self.inputs) {
            self.draw_parameter(parameter, inputs.as_ref(), &mut points, rng);
        }
        points
    }

    /// Draws whole points, and keeps those that meet every `require`.
    fn fill(&self, points: &mut [f64], rng: &mut Rng) -> Result<()> {
        let (model, dimension) = (self.model, self.model.dimension);
        let wanted = points.len() / dimension;
        let (mut kept, mut tried) = (0, 0);
        let mut failures = vec![0; model.requirements.len()];
        while kept < wanted {
            let count = if tried == 0 { wanted } else { BATCH };
            let fresh = self.unrestricted(count, rng);
            let holds = self.requirements.evaluate(&fresh);
            for (row, point) in fresh.chunks(dimension).enumerate() {
                if let Some(failed) = (0..failures.len()).find(|k| holds[row * failures.len() + k] == 0.0) {
                    failures[failed] += 1;
                } else if kept < wanted {
                    self.check(point)?;
                    points[kept * dimension..][..dimension].copy_from_slice(point);
                    kept += 1;
                }
            }
            tried += count;
            if tried > RAREST * (kept + 20) {
                let strictest = (0..failures.len()).max_by_key(|&k| failures[k]).unwrap_or(0);
                let message = format!(
                    "only {kept} of {tried} prior draws meet this condition; narrow the priors, or use `in` or `sorted`"
                );
                return Err(model.error(model.requirements[strictest].1, message));
            }
        }
        Ok(())
    }

    /// Refuses a prior that earlier parameters can make meaningless.
    fn check(&self, point: &[f64]) -> Result<()> {
        let Some(at) = point.iter().position(|x| !x.is_finite()) else { return Ok(()) };
        let model = self.model;
        let parameter =
            model.parameters.iter().rfind(|parameter| parameter.first <= at).unwrap_or(&model.parameters[0]);
        let inputs = model.graph.evaluate(&parameter.inputs, point);
        let shown: Vec<String> =
            inputs.iter().map(|input| input.get(at - parameter.first).unwrap_or(&input[0]).to_string()).collect();
        let (arguments, bounds) = shown.split_at(shown.len() - 2);
        let cut = if parameter.truncated { format!(" in ({})", bounds.join(", ")) } else { String::new() };
        let message = format!(
            "cannot draw `{}` from its prior, whose arguments can be ({}){cut}; restrict the earlier priors so that it is always valid",
            parameter.variable.name,
            arguments.join(", ")
        );
        Err(model.error(parameter.span, message))
    }

    /// Fills one parameter's coordinates in every row, with NaN where its arguments are invalid.
    fn draw_parameter(&self, parameter: &Parameter, program: Option<&Program<f64>>, points: &mut [f64], rng: &mut Rng) {
        let (graph, dimension, size) = (&self.model.graph, self.model.dimension, parameter.variable.size());
        if size == 0 {
            return;
        }
        let (table, width) = match program {
            Some(program) => (program.evaluate(points), program.width()),
            None => {
                (parameter.inputs.iter().flat_map(|&id| graph.constant(id).unwrap_or_default()).copied().collect(), 0)
            }
        };
        let mut values = vec![0.0; points.len() / dimension * size];
        let (mut unfound, mut factor, mut own) = (Vec::new(), None, Vec::new());
        let mut inputs: Vec<&[f64]> = Vec::new();
        for (row, values) in values.chunks_mut(size).enumerate() {
            let mut rest = &table[row * width..];
            inputs.clear();
            inputs.extend(parameter.inputs.iter().map(|&id| rest.split_off(..graph.len(id)).unwrap_or_default()));
            if let Family::Mvnormal = parameter.family {
                if program.is_some() || row == 0 {
                    factor = mvnormal::factor(inputs[1], size).ok();
                }
                let noise = nalgebra::DVector::from_fn(size, |_, _| standard_normal(rng));
                let deviation = factor.as_ref().map_or(noise.map(|_| f64::NAN), |lower| lower * &noise);
                values.iter_mut().enumerate().for_each(|(i, value)| *value = broadcast(inputs[0], i) + deviation[i]);
                continue;
            }
            for (i, value) in values.iter_mut().enumerate() {
                own.clear();
                own.extend(inputs.iter().map(|input| broadcast(input, i)));
                *value = draw_element(parameter.family, &own, rng).unwrap_or_else(|| {
                    unfound.push((row * size + i, own.clone()));
                    f64::NAN
                });
            }
        }
        if let (Family::Table(distribution), false) = (parameter.family, unfound.is_empty()) {
            unfound
                .iter()
                .zip(solve_quantiles(distribution, &unfound, rng))
                .for_each(|((at, _), value)| values[*at] = value);
        }
        // A draw that rounds to an end of its support would have an infinite coordinate.
        let (lowest, highest) = match parameter.coordinate.warp {
            Warp::Log => (f64::MIN_POSITIVE, f64::MAX),
            Warp::Logit => (f64::MIN_POSITIVE, 1f64.next_down()),
            Warp::None | Warp::Asinh => (f64::MIN, f64::MAX),
        };
        for i in 0..size {
            let builder = Builder::default();
            let column: Vec<f64> =
                values.iter().skip(i).step_by(size).map(|value| value.clamp(lowest, highest)).collect();
            let coordinates =
                parameter.coordinate.element(i).of_value(builder.constant(column)).values().unwrap_or_default();
            points.chunks_mut(dimension).zip(coordinates.iter()).for_each(|(point, &u)| point[parameter.first + i] = u);
        }
        for (row, point) in points.chunks_mut(dimension).enumerate() {
            let own = &mut point[parameter.first..][..size];
            if let Family::Table(Distribution {
                continuous: Some(Continuous { power_edges: true, warp, .. }), ..
            }) = parameter.family
            {
                let (first, second) = table[row * width..].split_at(graph.len(parameter.inputs[0]));
                let powers = [first, &second[..graph.len(parameter.inputs[1])]];
                own.iter_mut()
                    .enumerate()
                    .for_each(|(i, u)| *u = past_edge(*u, *warp, powers.map(|power| broadcast(power, i)), rng));
            }
            if parameter.sorted {
                own.sort_by(f64::total_cmp);
            }
        }
    }
}

/// Redraws a coordinate whose value f64 could not tell from 0 or 1, as half of `gamma(0.001, 0.001)` is.
fn past_edge(u: f64, warp: Warp, powers: [f64; 2], rng: &mut Rng) -> f64 {
    const EDGES: [f64; 2] = [-700.0, 30.0];
    match u {
        _ if u < EDGES[0] => EDGES[0] + unit(rng).ln() / powers[0],
        _ if u > EDGES[1] && warp == Warp::Logit => EDGES[1] - unit(rng).ln() / powers[1],
        _ => u,
    }
}

/// None if rejection fails. `inputs` are the arguments and then the two bounds.
fn draw_element(family: Family, inputs: &[f64], rng: &mut Rng) -> Option<f64> {
    let (arguments, &[low, high]) = inputs.split_last_chunk()?;
    let Family::Table(distribution) = family else {
        let u = 4.0 * unit(rng) - 2.0;
        return Some(match (low.is_finite(), high.is_finite()) {
            _ if low >= high => f64::NAN,
            (true, true) => low + (high - low) / (1.0 + (-u).exp()),
            (true, false) => low + u.exp(),
            (false, true) => high - u.exp(),
            (false, false) => u,
        });
    };
    let is_valid =
        low < high && arguments.iter().zip(distribution.arguments).all(|(&value, (_, domain))| domain.contains(value));
    let Some(continuous) = distribution.continuous.as_ref().filter(|_| is_valid) else { return Some(f64::NAN) };
    (0..REJECTIONS).map(|_| (continuous.draw)(rng, arguments)).find(|value| (low..=high).contains(value))
}

/// Draws far in a tail, by bisecting the model's own distribution function over all floats.
fn solve_quantiles(distribution: &Distribution, unfound: &[Unfound], rng: &mut Rng) -> Vec<f64> {
    let column = |k: usize| unfound.iter().map(|(_, inputs)| inputs[k]).collect::<Vec<_>>();
    let count = distribution.arguments.len();
    let shares: Vec<f64> = unfound.iter().map(|_| unit(rng)).collect();
    let evaluate = |formula: &dyn for<'g> Fn(&'g Builder, &[Expr<'g>]) -> Expr<'g>| {
        let builder = Builder::default();
        let arguments: Vec<Expr> = (0..count).map(|k| builder.constant(column(k))).collect();
        formula(&builder, &arguments).values().unwrap_or_default()
    };
    // The masses below and above the draw are the same mixture of those at the two bounds.
    let [below, above] = [0, 1].map(|tail| {
        evaluate(&|builder, arguments| {
            let [at_low, at_high] =
                [count, count + 1].map(|k| distribution.log_tails(builder.constant(column(k)), arguments)[tail]);
            let share = builder.constant(&shares[..]);
            special::logaddexp(at_low + (-share).log1p(), at_high + share.log())
        })
    });

    let (mut low, mut high) = (column(count), column(count + 1));
    for _ in 0..64 {
        let middle: Vec<f64> = low.iter().zip(&high).map(|(&low, &high)| float_between(low, high)).collect();
        let is_low = evaluate(&|builder, arguments| {
            let [below_here, above_here] = distribution.log_tails(builder.constant(&middle[..]), arguments);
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
