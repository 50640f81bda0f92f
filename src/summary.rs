//! What a run found, and whether to believe it. It serialises to the command's `--json` output.

use crate::analysis::Estimate;
use crate::error::ensure;
use crate::{DeviceInfo, Error, Model, Result};
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::ops::AddAssign;
use std::path::Path;

/// The version of the run folder's layout, this summary included.
pub const FORMAT_VERSION: u32 = 1;

/// The results of a run, without its draws.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The layout's version.
    pub format_version: u32,
    /// The version of manychain that made the run.
    pub version: String,
    /// The model's path or built-in name.
    pub model: String,
    /// The sampler that ran. For `auto`, the one that it chose.
    pub sampler: String,
    /// The seed, also when it was chosen at random.
    pub seed: u64,
    /// The device that made the draws.
    pub device: DeviceInfo,
    /// `f32` or `f64`.
    pub precision: String,
    /// ln Z, if the sampler gives it.
    pub log_evidence: Option<Estimate>,
    /// ln Z by importance sampling, if that was asked for and can be trusted.
    pub refined_log_evidence: Option<RefinedEvidence>,
    /// The parameters' elements in the order declared, then the derived values.
    pub parameters: IndexMap<String, Marginal>,
    /// Which R̂ the parameters have, if any.
    pub rhat_kind: Option<RhatKind>,
    /// Evaluations of the density, warm-up included.
    pub evaluations: u64,
    /// Evaluations of its gradient.
    pub gradients: u64,
    /// What the slice steps did, after any warm-up.
    #[serde(flatten)]
    pub slices: SliceCounts,
    /// The settings and the checks of a nested run.
    pub nested: Option<NestedDetails>,
    /// The settings of a run of chains.
    pub mcmc: Option<McmcDetails>,
    /// The tuning and the checks of a gradient sampler.
    pub gradient: Option<GradientDetails>,
    /// The figures of a Pathfinder run.
    pub pathfinder: Option<PathfinderDetails>,
    /// The share of Metropolis or stretch proposals that were accepted, after the warm-up.
    pub acceptance: Option<f64>,
    /// An ensemble's moves, by name.
    pub moves: Option<IndexMap<String, MoveDetails>>,
    /// The ladder of a tempered run.
    pub tempering: Option<TemperingDetails>,
    /// The runs that this one was merged from.
    pub merged: Option<MergeDetails>,
    /// How often the run doubled the steps of the model's integrals, ODEs and root searches.
    pub solver_doublings: u32,
    /// Where the time went.
    pub seconds: Seconds,
    /// False if a diagnostic failed. `warnings` then says which, and what to change.
    pub trusted: bool,
    /// What failed, and what may surprise.
    pub warnings: Vec<String>,
    /// What the run chose or assumed.
    pub notes: Vec<String>,
}

/// One quantity's posterior. A figure is absent where it is not defined or not finite.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Marginal {
    /// The mean; circular for a periodic parameter.
    pub mean: Option<f64>,
    /// The standard deviation; circular for a periodic parameter.
    pub sd: Option<f64>,
    /// The scatter of `mean` that other seeds would show.
    pub mcse: Option<f64>,
    /// The effective sample size: the bulk one for chains, and (sd / mcse)² for a nested run.
    pub ess: Option<f64>,
    /// The tail effective sample size of chains.
    pub ess_tail: Option<f64>,
    /// R̂, of the kind that `rhat_kind` names.
    pub rhat: Option<f64>,
    /// The same as the run's.
    pub rhat_kind: Option<RhatKind>,
    /// The 5% quantile.
    pub q05: Option<f64>,
    /// The median.
    pub q50: Option<f64>,
    /// The 95% quantile.
    pub q95: Option<f64>,
    /// A sketch of its shape.
    pub histogram: Option<Histogram>,
    /// Its TeX label, without dollar signs, if the model gives one.
    pub label: Option<String>,
}

/// A few bars of equal width, for a glance.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Histogram {
    /// Where the first begins.
    pub low: f64,
    /// Where the last ends.
    pub high: f64,
    /// A digit for each bar: 8 for the tallest, and 0 only for one that is empty.
    pub heights: String,
}

impl Histogram {
    /// Of equally weighted draws. It reaches past their 5% and 95% quantiles by a quarter of the gap between those.
    pub(crate) fn new(draws: &[f64], [q05, q95]: [f64; 2]) -> Option<Self> {
        const BARS: usize = 12;
        let margin = if q95 > q05 { 0.25 * (q95 - q05) } else { f64::INFINITY };
        let low = draws.iter().copied().fold(f64::INFINITY, f64::min).max(q05 - margin);
        let high = draws.iter().copied().fold(f64::NEG_INFINITY, f64::max).min(q95 + margin);
        let (scale, mut counts) = (finite(BARS as f64 / (high - low)).filter(|&scale| scale > 0.0)?, [0usize; BARS]);
        for draw in draws.iter().filter(|draw| (low..=high).contains(draw)) {
            counts[(((draw - low) * scale) as usize).min(BARS - 1)] += 1;
        }
        let tallest = counts.into_iter().max().filter(|&count| count > 0)?;
        let height = |count: usize| ((8 * count + tallest / 2) / tallest).max(count.min(1)).to_string();
        Some(Self { low, high, heights: counts.map(height).concat() })
    }
}

/// Gives each column's figures their name and their label.
pub(crate) fn named(model: &Model, marginals: impl IntoIterator<Item = Marginal>) -> IndexMap<String, Marginal> {
    let labels = model.variables().flat_map(|own| match own.label {
        Some(_) => own.element_tex().into_iter().map(Some).collect(),
        None => vec![None; own.size()],
    });
    let marginals = marginals.into_iter().zip(labels).map(|(marginal, label)| Marginal { label, ..marginal });
    model.column_names().into_iter().zip(marginals).collect()
}

/// A form of R̂.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RhatKind {
    /// Rank-normalised split R̂.
    Rank,
    /// Nested R̂, for many short chains.
    Nested,
}

/// Counts over all slice steps.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SliceCounts {
    /// The steps.
    pub slice_steps: u64,
    /// The times that a bracket was stepped out or doubled.
    pub expansions: u64,
    /// The times that a bracket shrank to a rejected point.
    pub shrinks: u64,
    /// The steps that used all the expansions allowed.
    pub expansion_caps: u64,
    /// The steps that found no point, and stayed where they were.
    pub shrink_caps: u64,
}

/// The settings and the checks of a nested run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NestedDetails {
    /// Live points.
    pub live: usize,
    /// Points deleted at a time.
    pub delete: usize,
    /// The fewest and the most slice steps that a replacement took.
    pub steps: [usize; 2],
    /// Batches of deletions.
    pub batches: u64,
    /// Points in the run, the last live ones included.
    pub points: usize,
    /// -ln X at which the run stopped.
    pub depth: f64,
    /// The information gained from prior to posterior, in nats.
    pub information: f64,
    /// The z-score of the batch insertion test, which is standard normal for a sound run.
    pub insertion_z: Option<f64>,
    /// How far replacements moved, as a share of the distance between independent live points.
    pub travel: Option<f64>,
}

/// The settings of a run of chains.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct McmcDetails {
    /// Chains.
    pub chains: usize,
    /// Groups of chains that shared a starting point, if nested R̂ was used.
    pub superchains: Option<usize>,
    /// Discarded draws in each chain.
    pub warmup: usize,
    /// Draws in each chain after the warm-up.
    pub draws: usize,
    /// One draw in this many is held in memory and summarised.
    pub thin: usize,
    /// The statistics that each draw has, in the order of their columns in `draws.npy`.
    pub stats: Vec<String>,
}

/// The tuning of a gradient sampler, and its counts after the warm-up.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GradientDetails {
    /// The step size, in whitened coordinates.
    pub step_size: f64,
    /// The time of the longest trajectory, or the mean one of empirical HMC. NUTS has none.
    pub trajectory_length: Option<f64>,
    /// The acceptance rate that the step size was tuned to.
    pub target_acceptance: f64,
    /// The mean acceptance rate.
    pub acceptance: f64,
    /// The directions that the metric stretches, beyond its diagonal.
    pub metric_rank: usize,
    /// Gradients after the warm-up.
    pub sampling_gradients: u64,
    /// Draws whose energy rose by over 1,000.
    pub divergences: u64,
    /// NUTS trees that reached their greatest depth without turning.
    pub saturated_trees: u64,
}

/// The figures of a Pathfinder run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PathfinderDetails {
    /// Paths of the optimiser.
    pub paths: usize,
    /// Draws from all the paths together.
    pub draws: usize,
    /// The shape of the importance weights' tail. Above 0.7 they cannot be trusted.
    pub pareto_k: Option<f64>,
}

/// One of an ensemble's moves.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MoveDetails {
    /// How often it is chosen.
    pub share: f64,
    /// The scale of its slices, as the warm-up left it.
    pub mu: Option<f64>,
}

/// The ladder of a tempered run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TemperingDetails {
    /// Each rung's power of the likelihood, from 0 to 1.
    pub powers: Vec<f64>,
    /// How often a swap fails across each gap.
    pub rejections: Vec<f64>,
    /// Their sum, the communication barrier Λ.
    pub barrier: f64,
    /// Journeys from the prior to the posterior and back after the warm-up, in all the ladders.
    pub round_trips: u64,
}

/// The runs behind a merged one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MergeDetails {
    /// Whether their evidences and means differ by no more than their errors allow, in this merge and any earlier.
    pub agree: bool,
    /// The chance that sound runs would differ as much as those of this merge.
    pub p_value: f64,
    /// Each run as it was first made, in the order of the chains.
    pub runs: Vec<MergedPart>,
}

/// One of the runs behind a merged one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MergedPart {
    /// Its seed.
    pub seed: u64,
    /// Its device.
    pub device: DeviceInfo,
    /// `f32` or `f64`.
    pub precision: String,
    /// Its own ln Z.
    pub log_evidence: Option<Estimate>,
    /// Its own verdict.
    pub trusted: bool,
    /// The chains that it gives to the merged run.
    pub chains: Option<usize>,
    /// The superchains that those form.
    pub superchains: Option<usize>,
    /// A gradient sampler's step size.
    pub step_size: Option<f64>,
}

/// The evidence by importance sampling from a fit to a run's draws.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RefinedEvidence {
    /// ln Z.
    pub mean: f64,
    /// Its standard error.
    pub sd: f64,
    /// The shape of the importance weights' tail.
    pub pareto_k: f64,
    /// The fresh draws.
    pub draws: usize,
    /// Their effective number.
    pub ess: f64,
    /// The components of the mixture that they came from.
    pub components: usize,
}

/// Wall-clock times.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Seconds {
    /// Compiling for the device. The command adds loading the model and opening the device.
    pub setup: f64,
    /// The warm-up.
    pub warmup: f64,
    /// Sampling, without error simulation, diagnostics or files.
    pub sampling: f64,
    /// Everything.
    pub total: f64,
}

impl RefinedEvidence {
    /// ln Z and its error.
    pub fn estimate(&self) -> Estimate {
        Estimate { mean: self.mean, sd: self.sd }
    }
}

impl AddAssign for SliceCounts {
    fn add_assign(&mut self, other: Self) {
        self.slice_steps += other.slice_steps;
        self.expansions += other.expansions;
        self.shrinks += other.shrinks;
        self.expansion_caps += other.expansion_caps;
        self.shrink_caps += other.shrink_caps;
    }
}

impl AddAssign for Seconds {
    fn add_assign(&mut self, other: Self) {
        self.setup += other.setup;
        self.warmup += other.warmup;
        self.sampling += other.sampling;
        self.total += other.total;
    }
}

impl Summary {
    /// Records a failed diagnostic.
    pub(crate) fn distrust(&mut self, warning: String) {
        self.trusted = false;
        self.warnings.push(warning);
    }

    /// Marks the results of a run that was stopped.
    pub(crate) fn mark_partial(&mut self, stage: String) {
        self.trusted = false;
        self.warnings.insert(0, format!("the run has not finished, and these are its results {stage}; `manychain resume` takes up a run that has a folder"));
    }

    /// The runs that this one was merged from, or itself.
    pub(crate) fn parts(&self) -> Vec<MergedPart> {
        let alone = || MergedPart {
            seed: self.seed,
            device: self.device.clone(),
            precision: self.precision.clone(),
            log_evidence: self.log_evidence,
            trusted: self.trusted,
            chains: self.mcmc.as_ref().map(|details| details.chains),
            superchains: self.mcmc.as_ref().and_then(|details| details.superchains),
            step_size: self.gradient.as_ref().map(|details| details.step_size),
        };
        self.merged.as_ref().map_or_else(|| vec![alone()], |merged| merged.runs.clone())
    }

    /// The summary as one JSON object.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("every key is text")
    }
}

/// Reads a JSON file that has a `format_version`.
pub(crate) fn read_versioned<T: DeserializeOwned>(file: &Path, what: &str) -> Result<T> {
    let bytes = std::fs::read(file).map_err(|cause| Error::unreadable(file, cause))?;
    let damaged = |cause| Error::unreadable(file, format!("it is not a {what} that manychain wrote ({cause})"));
    let version = serde_json::from_slice::<serde_json::Value>(&bytes).map_err(damaged)?["format_version"].as_u64();
    ensure!(
        version.is_none_or(|version| version <= FORMAT_VERSION.into()),
        "{} is in a newer format than this manychain reads; upgrade it",
        file.display()
    );
    serde_json::from_slice(&bytes).map_err(damaged)
}

pub(crate) fn finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}

/// Names, in a warning, one of the `count` columns that it holds for.
pub(crate) fn one_of(name: &str, count: usize) -> String {
    if count > 1 { format!("`{name}` (and {} more)", count - 1) } else { format!("`{name}`") }
}
