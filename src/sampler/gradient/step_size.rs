//! One step size for all chains, by dual averaging (Hoffman and Gelman 2014) on their pooled acceptance.

use serde::{Deserialize, Serialize};

/// Stan's constants, but for a weaker pull: a mean over chains is too steady to need its wide swings.
const SHRINKAGE: f64 = 0.15;
const DELAY: f64 = 10.0;
const FORGETTING: f64 = 0.75;
/// The harmonic mean is taken in groups of this many chains, or among thousands one would always zero it.
const HARMONIC_GROUP: usize = 128;
/// A chain whose acceptance falls below this takes smaller steps of its own for a while.
const STALLED: f64 = 0.01;

/// How the chains' acceptance rates are pooled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum AcceptanceMean {
    /// The harmonic mean, which keeps the step small enough for the worst-placed chain.
    Harmonic,
    /// The arithmetic mean, which can leave some chains stuck.
    Arithmetic,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StepSize {
    pub target: f64,
    pooling: AcceptanceMean,
    centre: f64,
    log_step: f64,
    log_average: f64,
    shortfall: f64,
    updates: f64,
    /// Each chain's share of the step. Early on, a chain may start somewhere far steeper than the rest.
    pub slowdowns: Vec<f64>,
}

impl StepSize {
    pub fn new(step: f64, target: f64, pooling: AcceptanceMean) -> Self {
        let log_step = step.ln();
        Self {
            target,
            pooling,
            centre: log_step,
            log_step,
            log_average: log_step,
            shortfall: 0.0,
            updates: 0.0,
            slowdowns: vec![],
        }
    }

    pub fn current(&self) -> f64 {
        self.log_step.exp()
    }

    pub fn averaged(&self) -> f64 {
        self.log_average.exp()
    }

    /// Forgets the acceptance so far, and goes on from `step`.
    pub fn restart(&mut self, step: f64) {
        *self = Self {
            slowdowns: std::mem::take(&mut self.slowdowns),
            ..Self::new(step.clamp(1e-30, 1e30), self.target, self.pooling)
        };
    }

    /// Takes each chain's mean acceptance since the last update.
    pub fn update(&mut self, acceptances: &[f64]) {
        // A chain that diverged, or that has been slowed, says only that the step is too long.
        let counted: Vec<f64> = acceptances
            .iter()
            .enumerate()
            .map(|(chain, &rate)| if self.slowdowns.get(chain).is_some_and(|&share| share < 1.0) { 0.0 } else { rate })
            .collect();
        let pool = |group: &[f64]| match self.pooling {
            AcceptanceMean::Arithmetic => group.iter().sum::<f64>(),
            AcceptanceMean::Harmonic => {
                let moving = || group.iter().filter(|&&rate| rate > 0.0);
                (moving().count() as f64).powi(2) / moving().map(|rate| rate.recip()).sum::<f64>().max(1.0)
            }
        };
        let pooled = counted.chunks(HARMONIC_GROUP).map(pool).sum::<f64>() / counted.len() as f64;
        self.updates += 1.0;
        self.shortfall += (self.target - pooled - self.shortfall) / (self.updates + DELAY);
        self.log_step = (self.centre - self.shortfall * self.updates.sqrt() / SHRINKAGE).clamp(-69.0, 69.0);
        self.log_average += (self.log_step - self.log_average) * self.updates.powf(-FORGETTING);
        self.slow_the_stalled(acceptances);
    }

    pub fn slow_the_stalled(&mut self, acceptances: &[f64]) {
        if 2 * acceptances.iter().filter(|&&rate| rate < STALLED).count() > acceptances.len() {
            // Most have stalled, so the shared step is at fault, perhaps by many powers of ten.
            return self.restart(self.current() / 2.0);
        }
        for (share, &rate) in self.slowdowns.iter_mut().zip(acceptances) {
            *share = (*share
                * if rate < STALLED {
                    0.2
                } else if rate > 0.5 {
                    4.0
                } else {
                    1.0
                })
            .clamp(1e-30, 1.0);
        }
    }
}
