//! What every run keeps account of, and the checks that every run ends with.

use super::{nan, repeat, solvers};
use crate::archive::{Archive, exchange};
use crate::backend::Tally;
use crate::summary::{FORMAT_VERSION, Marginal, Seconds, SliceCounts, one_of};
use crate::{Device, Model, Result, Summary};
use std::io;
use std::time::Instant;

/// A parameter's sd must span this many steps of f64.
const MIN_STEPS: f64 = 16.0;

/// A posterior that is as narrow as rounding has been stopped by the rounding.
fn report_resolution(model: &Model, summary: &mut Summary) {
    let is_unresolved =
        |own: &Marginal| own.mean.zip(own.sd).is_some_and(|(mean, sd)| sd < MIN_STEPS * f64::EPSILON * mean.abs());
    let elements = summary.parameters.iter().zip(model.pinned_elements());
    let found: Vec<&String> =
        elements.filter(|((_, own), is_pinned)| !is_pinned && is_unresolved(own)).map(|((name, _), _)| name).collect();
    if let Some(which) = found.first().map(|first| one_of(first, found.len())) {
        summary.distrust(format!("the posterior of {which} is narrower than f64 can resolve: it may be improper, as when a model with unknown noise fits its data exactly; if not, subtract a reference value from the parameter"));
    }
}

pub(super) struct Record {
    pub seed: u64,
    pub device: Device,
    pub started: Instant,
    pub seconds: Seconds,
    pub tally: Tally,
    /// The gradients taken before the sampler in hand: by Pathfinder, or by one that was given up.
    pub earlier_gradients: u64,
    warnings: Vec<String>,
    notes: Vec<String>,
    /// Why f32 is too coarse for a run that has to stay in it.
    coarse: Option<String>,
    /// The seconds that the run took before it was last resumed.
    earlier_seconds: f64,
}

impl Record {
    pub fn new(device: Device, seed: Option<u64>) -> Self {
        let (seed, started) = (seed.unwrap_or_else(crate::random::fresh_seed), Instant::now());
        Self {
            seed,
            device,
            started,
            seconds: Seconds::default(),
            tally: Tally::default(),
            earlier_gradients: 0,
            warnings: vec![],
            notes: vec![],
            coarse: None,
            earlier_seconds: 0.0,
        }
    }

    pub fn exchange(&mut self, archive: &mut Archive) -> io::Result<()> {
        let (mut seconds, is_reading) =
            (self.earlier_seconds + self.started.elapsed().as_secs_f64(), matches!(archive, Archive::Reading(_)));
        exchange!(archive: self.seconds, self.tally, self.earlier_gradients, self.warnings, self.notes, self.coarse, seconds)?;
        if is_reading {
            self.earlier_seconds = seconds;
        }
        Ok(())
    }

    pub fn count_paths(&mut self, paths: &super::pathfinder::Paths) {
        self.tally.evaluations += paths.evaluations;
        self.earlier_gradients += paths.gradients;
    }

    /// Acts on a finding that f32 is too coarse. True if the run must start again, on the device now recorded.
    pub fn leave_f32(&mut self, reason: String) -> bool {
        if !self.device.may_change_precision() {
            self.coarse.get_or_insert(reason);
            return false;
        }
        self.warnings.push(format!("f32 is too coarse for this model ({reason}), so the run moved to f64 on the CPU"));
        self.device = Device::cpu();
        self.start_again();
        true
    }

    fn start_again(&mut self) {
        self.tally = Tally { evaluations: self.tally.evaluations, ..Tally::default() };
    }

    /// Checks the steps of a given model's solvers at posterior draws. Gives how often to double them, if the run must start again.
    pub fn check_solvers(&mut self, given: &Model, posterior: &[f64], summary: &mut Summary) -> Result<Option<u32>> {
        let points = solvers::with_cut_off(given, posterior, self.seed);
        match points.and_then(|points| given.finer(&points)) {
            Ok(Some((finer, note))) => {
                self.notes.push(note);
                self.start_again();
                return Ok(Some(finer.refinement()));
            }
            Err(error) if error.is_bad_input() => summary.distrust(error.to_string()),
            other => _ = other?,
        }
        Ok(None)
    }

    /// A summary with no results in it yet.
    pub fn summary(&self, model: &Model, sampler: &str) -> Summary {
        Summary {
            format_version: FORMAT_VERSION,
            version: env!("CARGO_PKG_VERSION").into(),
            model: model.name().into(),
            sampler: sampler.into(),
            seed: self.seed,
            device: self.device.info(),
            precision: if self.device.is_single() { "f32" } else { "f64" }.into(),
            log_evidence: None,
            refined_log_evidence: None,
            parameters: Default::default(),
            rhat_kind: None,
            evaluations: self.tally.evaluations,
            gradients: self.earlier_gradients,
            slices: SliceCounts::default(),
            nested: None,
            mcmc: None,
            gradient: None,
            pathfinder: None,
            acceptance: None,
            solver_doublings: model.refinement(),
            moves: None,
            tempering: None,
            merged: None,
            seconds: self.seconds,
            trusted: true,
            warnings: vec![],
            notes: [model.notes(), self.notes.clone()].concat(),
        }
    }

    /// Adds what holds for any sampler. `posterior` holds some draws' coordinates, or none if nothing is to be evaluated.
    pub fn close(&self, model: &Model, posterior: &[f64], summary: &mut Summary) -> Result<()> {
        summary.warnings.extend(self.warnings.iter().chain(model.warnings()).cloned());
        if let Some(reason) = &self.coarse {
            summary.distrust(format!("f32 is too coarse for this model ({reason}); use `--precision f64`"));
        }
        repeat::report(model, posterior, summary)?;
        nan::report(model, &self.tally, posterior, self.seed, summary)?;
        report_resolution(model, summary);
        let undefined: Vec<&String> =
            summary.parameters.iter().filter(|(_, marginal)| marginal.mean.is_none()).map(|(name, _)| name).collect();
        if let Some(first) = undefined.first() {
            summary.warnings.push(format!(
                "{} is NaN or infinite in some draws, so it has no mean",
                one_of(first, undefined.len())
            ));
        }
        summary.seconds.total = self.earlier_seconds + self.started.elapsed().as_secs_f64();
        Ok(())
    }
}
