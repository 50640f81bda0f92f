//! Nested slice sampling with batch deletion.

mod checks;
mod descent;
mod merge;
mod movers;
mod points;
mod run;
mod state;

pub(super) use merge::merge;
pub use run::NestedRun;
pub(crate) use run::Trail;
pub use state::NestedState;

use crate::archive::{Archive, exchange};
use crate::backend::Load;
use crate::error::ensure;
use crate::{Device, Model, Result};
use std::io;

/// The settings of a nested run, which gives the evidence and the posterior.
#[derive(Clone, Debug)]
#[must_use]
pub struct Nested<'a> {
    pub(super) model: &'a Model,
    live: Option<usize>,
    delete: Option<usize>,
    steps: Option<usize>,
    stop: f64,
    depth: f64,
    refines: bool,
    pub(super) seed: Option<u64>,
}

/// The settings, checked and with their defaults filled in.
#[derive(Clone, Copy)]
struct Plan {
    live: usize,
    delete: usize,
    first_steps: usize,
    adapts_steps: bool,
    stop: f64,
    depth: f64,
    refines: bool,
}

impl<'a> Nested<'a> {
    /// The default settings.
    pub fn new(model: &'a Model) -> Self {
        Self {
            model,
            live: None,
            delete: None,
            steps: None,
            stop: (-3.0f64).exp(),
            depth: 0.0,
            refines: false,
            seed: None,
        }
    }

    /// Live points: by default from 8,192 for a cheap model down to 2,048, or 1,024 and 512 for black boxes, and at least 32 for each
    /// dimension. The error of ln Z falls as the root of their number, and more of them keep smaller modes.
    pub fn live(self, points: usize) -> Self {
        Self { live: Some(points), ..self }
    }

    /// Points to delete at a time, and so to replace in parallel: by default half. Deleting fewer
    /// narrows the error by up to a sixth, and is slower.
    pub fn delete(self, points: usize) -> Self {
        Self { delete: Some(points), ..self }
    }

    /// Fixes the slice steps in each replacement. Otherwise they start at max(5, 3d) and grow when
    /// the run's checks ask for more. Too few bias ln Z, and make it scatter more than its error says.
    pub fn steps(self, steps: usize) -> Self {
        Self { steps: Some(steps), ..self }
    }

    /// Stops when the live points hold less than this share of the evidence: by default e⁻³.
    pub fn stop(self, share: f64) -> Self {
        Self { stop: share, ..self }
    }

    /// Goes on at least until the prior volume left is e^-depth. No stopping rule can see a narrow
    /// spike coming, and this is the way to reach one.
    pub fn depth(self, depth: f64) -> Self {
        Self { depth, ..self }
    }

    /// Also finds the evidence by importance sampling from a fit to the draws. That has a far smaller
    /// error, and checks the nested one.
    pub fn refine(self, refines: bool) -> Self {
        Self { refines, ..self }
    }

    /// Makes the run repeatable on one device. Without it a seed is chosen and recorded.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Runs to the end.
    pub fn run(&self, device: &Device) -> Result<NestedRun> {
        super::in_pool(|| self.start(device)?.finish())
    }

    /// Compiles the model and draws the first live points, for stepping from your own loop.
    pub fn start(&self, device: &Device) -> Result<NestedState> {
        self.model.need_likelihood()?;
        NestedState::new(self, device.for_run(self.model, || self.load())?)
    }

    pub(super) fn exchange(&mut self, archive: &mut Archive) -> io::Result<()> {
        exchange!(archive: self.live, self.delete, self.steps, self.stop, self.depth, self.refines, self.seed)
    }

    /// For a posterior that gains about three nats in each dimension.
    pub(super) fn load(&self) -> Result<Load> {
        let Plan { live, delete, first_steps, depth, .. } = self.plan()?;
        let total = 2.0 * (live * first_steps) as f64 * depth.max(5.0 + 3.0 * self.model.dimension as f64);
        Ok(Load { chains: [delete; 2], evaluations: total / delete as f64 })
    }

    fn plan(&self) -> Result<Plan> {
        let dimension = self.model.dimension;
        let live = self.live.unwrap_or_else(|| default_live(self.model));
        let (delete, first_steps) = (self.delete.unwrap_or(live / 2), self.steps.unwrap_or(5.max(3 * dimension)));
        self.model.need_proper_prior("nested sampling")?;
        ensure!(
            dimension <= super::spread::MAX_DENSE,
            "nested sampling takes at most {} dimensions, not {dimension}",
            super::spread::MAX_DENSE
        );
        ensure!(live >= 4, "`live` must be at least 4, not {live}");
        // The shallowest runs leave several dead points for each live one.
        super::check_size(live.saturating_mul(4), "live and dead points", dimension)?;
        ensure!(
            (1..=live - 2).contains(&delete),
            "`delete` must be from 1 to {} with {live} live points, not {delete}",
            live - 2
        );
        ensure!((1..=1_000_000).contains(&first_steps), "`steps` must be from 1 to 1000000, not {first_steps}");
        ensure!(self.stop > 0.0 && self.stop < 1.0, "`stop` must be a share between 0 and 1, not {:?}", self.stop);
        ensure!(
            (0.0..=1e5).contains(&self.depth),
            "`depth` is -ln X, and must be from 0 to 100000, not {:?}",
            self.depth
        );
        Ok(Plan {
            live,
            delete,
            first_steps,
            adapts_steps: self.steps.is_none(),
            stop: self.stop,
            depth: self.depth,
            refines: self.refines,
        })
    }
}

/// A mode that holds only a few live points can die out by chance, so cheap models get more of them.
fn default_live(model: &Model) -> usize {
    if let Some(abilities) = model.black_box() {
        return if abilities.is_slow { 512 } else { 1024 }.max(32 * model.dimension);
    }
    // Both the batches and the steps in each grow with the dimension.
    let affordable = 1e9 / (model.turn_work() as f64 * (model.dimension as f64).powi(2));
    (1 << affordable.log2().clamp(11.0, 13.0) as u32).max(32 * model.dimension)
}
