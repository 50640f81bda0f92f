//! Nested sampling or chains, for code that treats them alike.

use super::mcmc::Kept;
use super::nested::Trail;
use super::{Block, ChainRun, Mcmc, McmcState, Nested, NestedRun, NestedState, Progress};
use crate::archive::{Archive, misread};
use crate::{Device, Model, Result, Summary};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::io;

/// The settings of either kind of run.
#[derive(Clone, Debug)]
pub enum Settings<'a> {
    /// Of nested sampling.
    Nested(Nested<'a>),
    /// Of chains.
    Chains(Box<Mcmc<'a>>),
}

/// A finished run of either kind.
#[derive(Clone, Debug)]
pub enum Run {
    /// By nested sampling.
    Nested(NestedRun),
    /// By chains.
    Chains(ChainRun),
}

/// What a finished run holds beside its model and its summary. Any change to it is a change of format.
#[derive(Serialize, Deserialize)]
pub(crate) enum Draws<'a> {
    Nested(Cow<'a, Trail>),
    Chains(Cow<'a, Kept>),
}

pub(crate) enum State<'a> {
    Nested(Box<NestedState>),
    Chains(Box<McmcState<'a>>),
}

/// Evaluates one expression, whichever kind the value is.
macro_rules! either {
    ($value:expr, $own:ident => $result:expr) => {
        match $value {
            Self::Nested($own) => $result,
            Self::Chains($own) => $result,
        }
    };
}

impl<'a> From<Nested<'a>> for Settings<'a> {
    fn from(settings: Nested<'a>) -> Self {
        Self::Nested(settings)
    }
}

impl<'a> From<Mcmc<'a>> for Settings<'a> {
    fn from(settings: Mcmc<'a>) -> Self {
        Self::Chains(settings.into())
    }
}

impl<'a> Settings<'a> {
    pub(crate) fn read(model: &'a Model, is_nested: bool, archive: &mut Archive) -> Result<Self> {
        let mut settings: Self = if is_nested { Nested::new(model).into() } else { Mcmc::new(model).into() };
        settings.exchange(archive).map_err(misread).map(|()| settings)
    }

    pub(crate) fn exchange(&mut self, archive: &mut Archive) -> io::Result<()> {
        either!(self, own => own.exchange(archive))
    }

    pub(crate) fn model(&self) -> &'a Model {
        either!(self, own => own.model)
    }

    /// A rough guess at how often the run will evaluate the model, for a warning before a slow one.
    pub fn likely_evaluations(&self) -> Result<f64> {
        either!(self, own => own.load()).map(|load| load.chains[0] as f64 * load.evaluations)
    }

    /// Chooses the seed now, so that a run that starts again has the same one.
    pub(crate) fn fix_seed(&mut self) {
        either!(self, own => own.seed.get_or_insert_with(crate::random::fresh_seed));
    }

    /// The device that the run takes.
    pub(crate) fn choose(&self, device: &Device) -> Result<Device> {
        device.for_run(self.model(), || either!(self, own => own.load()))
    }

    /// Starts afresh, or from a saved state.
    pub(crate) fn start(&self, device: &Device, saved: Option<&mut Archive>) -> Result<State<'a>> {
        let device = self.choose(device)?;
        Ok(match (self, saved) {
            (Self::Nested(own), None) => State::Nested(own.start(&device)?.into()),
            (Self::Nested(own), Some(saved)) => State::Nested(NestedState::restore(own, device, saved)?.into()),
            (Self::Chains(own), None) => State::Chains(own.start(&device)?.into()),
            (Self::Chains(own), Some(saved)) => State::Chains(McmcState::restore(own, device, saved)?.into()),
        })
    }
}

impl State<'_> {
    pub fn step(&mut self) -> Result<bool> {
        either!(self, own => own.step())
    }

    pub fn progress(&self) -> Progress {
        either!(self, own => own.progress())
    }

    pub fn device(&self) -> &Device {
        either!(self, own => own.device())
    }

    pub fn is_under_way(&self) -> bool {
        either!(self, own => own.is_under_way())
    }

    pub fn save(&mut self, archive: &mut Archive) -> io::Result<()> {
        either!(self, own => own.save(archive))
    }

    pub fn stop(self) -> Result<Run> {
        match self {
            Self::Nested(own) => own.stop().map(Run::Nested),
            Self::Chains(own) => own.stop().map(Run::Chains),
        }
    }

    pub fn latest(&self) -> Option<Block<'_>> {
        if let Self::Chains(own) = self { own.latest() } else { None }
    }

    /// As [`McmcState::sizes`].
    pub fn sizes(&self) -> ([u64; 2], usize) {
        if let Self::Chains(own) = self { own.sizes() } else { ([0; 2], 1) }
    }

    /// Whether a nested run's next step ends it.
    pub fn is_at_depth(&self) -> bool {
        matches!(self, Self::Nested(own) if own.is_at_depth())
    }
}

impl Run {
    /// The results and the verdict.
    pub fn summary(&self) -> &Summary {
        either!(self, own => &own.summary)
    }

    pub(crate) fn summary_mut(&mut self) -> &mut Summary {
        either!(self, own => &mut own.summary)
    }

    /// The model as the run ended with it.
    pub fn model(&self) -> &Model {
        either!(self, own => &own.model)
    }

    /// Every column of the draws, in the order of [`Model::column_names`]. Weigh them by [`Self::weights`].
    pub fn columns(&self) -> &[Vec<f64>] {
        either!(self, own => own.columns())
    }

    /// The weights of a nested run's points. Chains' draws all weigh the same.
    pub fn weights(&self) -> Option<&[f64]> {
        if let Self::Nested(own) = self { Some(own.weights()) } else { None }
    }

    /// The length of each column.
    pub(crate) fn rows_held(&self) -> usize {
        match self {
            Self::Nested(own) => own.weights().len(),
            Self::Chains(own) => own.chains() * own.draws(),
        }
    }

    /// How many equally weighted draws the rows are worth, were they independent.
    pub(crate) fn equal_count(&self) -> usize {
        match self {
            Self::Nested(own) => own.worth().round() as usize,
            Self::Chains(_) => self.rows_held(),
        }
    }

    /// The rows of `count` equally weighted draws: resampled and shuffled, or evenly spaced along the chains.
    pub(crate) fn equal_rows(&self, count: usize) -> Vec<usize> {
        match self {
            Self::Nested(own) => own.posterior_points(count),
            Self::Chains(_) => (0..count).map(|draw| draw * self.rows_held() / count).collect(),
        }
    }

    pub(crate) fn stored_draws(&self) -> Draws<'_> {
        match self {
            Self::Nested(own) => Draws::Nested(Cow::Borrowed(&own.trail)),
            Self::Chains(own) => Draws::Chains(Cow::Borrowed(&own.kept)),
        }
    }

    /// None unless the three are of one run.
    pub(crate) fn from_stored(summary: Summary, model: Model, draws: Draws) -> Option<Self> {
        let is_own = summary.parameters.keys().eq(&model.column_names());
        let run = match draws {
            Draws::Nested(trail) => NestedRun::from_stored(summary, model, trail.into_owned()).map(Self::Nested),
            Draws::Chains(kept) => ChainRun::from_stored(summary, model, kept.into_owned()).map(Self::Chains),
        };
        run.filter(|_| is_own)
    }
}
