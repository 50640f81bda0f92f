//! The draws that a page shows. Each list is in random order, so any start of it is a fair sample.

use crate::analysis::resample;
use crate::{Flow, Model, Result, Run, random};
use rand::seq::{SliceRandom, index};

pub(super) const POSTERIOR_DRAWS: usize = 16_000;
/// Of the prior, and of a flow.
pub(super) const FRESH_DRAWS: usize = 4000;
pub(super) const DIVERGENCES: usize = 500;
/// A wide or a slow model gets fewer fresh draws, so that they hold this many numbers and take this many operations.
const FRESH_VALUES: usize = 1 << 22;
pub(super) const WORK: usize = 1 << 31;
const FEWEST_FRESH_DRAWS: usize = 500;

/// What a random choice is for. Each has its own stream.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Posterior,
    Divergences,
    Live,
    Data,
}

/// At most `count` different numbers below `total`, in random order.
pub(super) fn choose(total: usize, count: usize, seed: u64, purpose: Purpose) -> Vec<usize> {
    index::sample(&mut random::stream(seed, [random::REPORT, purpose as u64]), total, count.min(total)).into_vec()
}

pub(super) struct Prior {
    /// Rows of coordinates.
    pub points: Vec<f64>,
    /// The same rows, of the model's columns.
    pub rows: Vec<Vec<f64>>,
}

pub(super) struct Rows {
    /// Equally weighted, as places in the run's columns.
    pub posterior: Vec<usize>,
    pub divergent: Vec<usize>,
    /// Or why there is none.
    pub prior: std::result::Result<Prior, String>,
    pub flow: Option<Vec<Vec<f64>>>,
}

impl Rows {
    pub fn new(run: &Run, flow: Option<&Flow>) -> Result<Self> {
        let (model, seed) = (run.model(), run.summary().seed);
        let (work, _) = model.graph.work(&model.variables().map(|variable| variable.node).collect::<Vec<_>>());
        let fresh = (FRESH_VALUES / run.columns().len().max(1)).min(WORK / work);
        let fresh = fresh.clamp(FEWEST_FRESH_DRAWS, FRESH_DRAWS);
        let (posterior, divergent) = match run {
            Run::Nested(run) => (equally_weighted(run.weights(), seed), vec![]),
            Run::Chains(run) => {
                let flags = run.stats().find(|(name, _)| *name == "diverging").map_or(&[][..], |(_, flags)| flags);
                let all: Vec<usize> = (0..flags.len()).filter(|&draw| flags[draw] != 0.0).collect();
                let chosen = choose(all.len(), DIVERGENCES, seed, Purpose::Divergences).into_iter().map(|k| all[k]);
                (choose(run.chains() * run.draws(), POSTERIOR_DRAWS, seed, Purpose::Posterior), chosen.collect())
            }
        };
        let flow = flow.map(|flow| flow.draw(fresh, seed)).transpose()?;
        Ok(Self { posterior, divergent, prior: prior(model, fresh, seed), flow })
    }
}

/// No more draws than the weights are worth, since repeated points would show as lumps.
fn equally_weighted(weights: &[f64], seed: u64) -> Vec<usize> {
    let worth = weights.iter().map(|weight| weight * weight).sum::<f64>().recip();
    let mut points = resample(weights, (worth as usize).clamp(1, POSTERIOR_DRAWS), seed);
    points.shuffle(&mut random::stream(seed, [random::REPORT, Purpose::Posterior as u64]));
    points
}

fn prior(model: &Model, count: usize, seed: u64) -> std::result::Result<Prior, String> {
    if model.has_flat_prior() {
        return Err("`flat()` is improper".into());
    }
    if model.lacks_its_black_box() && model.black_box().is_some_and(|abilities| abilities.derives) {
        return Err("its prior transform was a function, which cannot be stored".into());
    }
    let points = model.draw_prior(count, seed, random::REPORT).map_err(|error| error.to_string())?;
    let reporter = model.reporter();
    let mut rows = reporter.evaluate(&points);
    model.derive_outside(&mut rows).map_err(|error| error.to_string())?;
    let rows = rows.chunks(reporter.width()).map(<[f64]>::to_vec).collect();
    Ok(Prior { points, rows })
}
