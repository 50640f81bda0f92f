//! Exact, independent draws from a model's prior.

use super::distributions::{Continuous, Warp, log_gamma_draw, standard_normal, unit};
use super::simulate::{self, Inputs};
use super::{Family, Model, Parameter};
use crate::Result;
use crate::error::ensure;
use crate::graph::{Builder, Program, broadcast, has_room};
use crate::random::{self, Rng};
use rayon::prelude::*;

/// Each batch has its own random stream, so that draws do not depend on the number of threads.
const BATCH: usize = 1024;
/// `require` must keep one draw in this many.
const RAREST: usize = 20_000;
/// The most points that an evaluation holds side by side in f64.
const LANES: usize = 8;

struct Drawer<'a> {
    model: &'a Model,
    /// Each parameter's.
    inputs: Vec<Inputs<'a>>,
    requirements: Program<f64>,
}

impl Model {
    /// `count` rows of coordinates. A `flat()` prior gives the usual starting points instead.
    pub(crate) fn draw_prior(&self, count: usize, seed: u64, stream: u64) -> Result<Vec<f64>> {
        self.check_memory(count)?;
        let drawer = Drawer::new(self);
        let mut points = vec![0.0; count * self.dimension];
        let batches = points.par_chunks_mut(BATCH * self.dimension).enumerate();
        batches.try_for_each(|(batch, points)| {
            drawer.fill(points, &mut random::stream(seed, [random::PRIOR, stream, batch as u64]))
        })?;
        Ok(points)
    }

    /// Every use of a model starts with prior draws, so this is where one that cannot fit is refused.
    fn check_memory(&self, draws: usize) -> Result<()> {
        let (points, outputs) = ((draws + draws.min(BATCH)).saturating_mul(self.dimension), self.device_outputs());
        ensure!(
            has_room(points),
            "there is not enough memory for {draws} prior draws of {} parameter elements",
            self.dimension
        );
        let fits = |held: usize| has_room(held.saturating_mul(LANES).saturating_add(points));
        // An evaluation holds no more numbers than it makes, and those are quicker to count.
        if !fits(self.graph.work(&outputs).0) {
            let held = self.program(&outputs).rows();
            ensure!(
                fits(held),
                "there is not enough memory to evaluate the model, whose arrays hold {held} numbers for each point"
            );
        }
        Ok(())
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
        Self {
            model,
            inputs: model.parameters.iter().map(|parameter| Inputs::new(model, &parameter.inputs)).collect(),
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
            self.draw_parameter(parameter, inputs, &mut points, rng);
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
        let name = &parameter.variable.name;
        if !matches!(parameter.family, Family::Flat | Family::Each(_)) {
            let needs = match parameter.family {
                Family::Mvnormal => "its covariance is always positive definite, or add a little to the diagonal",
                _ => "its argument is always positive",
            };
            let message = format!("cannot draw `{name}` from its prior; restrict the earlier priors so that {needs}");
            return Err(model.error(parameter.span, message));
        }
        let inputs = model.graph.evaluate(&parameter.inputs, point);
        let shown: Vec<String> =
            inputs.iter().map(|input| input.get(at - parameter.first).unwrap_or(&input[0]).to_string()).collect();
        let (arguments, bounds) = shown.split_at(shown.len() - 2);
        let cut = if parameter.truncated { format!(" in ({})", bounds.join(", ")) } else { String::new() };
        let message = format!(
            "cannot draw `{name}` from its prior, whose arguments can be ({}){cut}; restrict the earlier priors so that it is always valid",
            arguments.join(", ")
        );
        Err(model.error(parameter.span, message))
    }

    /// Fills one parameter's coordinates in every row, with NaN where its arguments are invalid.
    fn draw_parameter(&self, parameter: &Parameter, inputs: &Inputs, points: &mut [f64], rng: &mut Rng) {
        let (dimension, size, rows) = (self.model.dimension, parameter.coordinates().len(), inputs.at(points));
        if parameter.sticks.is_some() {
            for (row, point) in points.chunks_mut(dimension).enumerate() {
                let shapes = rows.row(row);
                for (i, u) in point[parameter.coordinates()].iter_mut().enumerate() {
                    *u = log_gamma_draw(rng, broadcast(shapes[0], i)) - log_gamma_draw(rng, broadcast(shapes[1], i));
                }
            }
            return;
        }
        let values = simulate::draw(&parameter.family, &parameter.variable.shape, &rows, points.len() / dimension, rng);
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
            if let Family::Each(each) = &parameter.family
                && let Some(Continuous { power_edges: true, warp, .. }) = each.continuous()
            {
                let powers = rows.row(row);
                for (i, u) in own.iter_mut().enumerate() {
                    *u = past_edge(*u, *warp, [0, 1].map(|k| broadcast(powers[k], i)), rng);
                }
            }
            if parameter.sorted {
                own.sort_by(f64::total_cmp);
            }
        }
    }
}

/// Redraws a coordinate whose value f64 could not tell from 0, 1 or infinity, as half of `gamma(0.001, 0.001)` is.
fn past_edge(u: f64, warp: Warp, powers: [f64; 2], rng: &mut Rng) -> f64 {
    const EDGES: [f64; 2] = [-700.0, 30.0];
    match u {
        _ if u < EDGES[0] => EDGES[0] + unit(rng).ln() / powers[0],
        _ if u > -EDGES[0] && warp == Warp::Log => -EDGES[0] - unit(rng).ln() / powers[0],
        _ if u > EDGES[1] && warp == Warp::Logit => EDGES[1] - unit(rng).ln() / powers[1],
        _ => u,
    }
}
