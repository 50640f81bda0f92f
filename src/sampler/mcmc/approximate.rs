//! Pathfinder as a sampler of its own.

use super::kept::Kept;
use super::plan::Plan;
use super::{ChainRun, starts};
use crate::analysis::{MAX_PARETO_K, resample, resample_rows};
use crate::sampler::pathfinder::Paths;
use crate::sampler::record::Record;
use crate::sampler::weighted::Weighted;
use crate::sampler::{nan, refine};
use crate::summary::{PathfinderDetails, finite};
use crate::{Device, Result, random};
use rand::seq::SliceRandom;
use std::sync::Arc;

const CHECKED_DRAWS: usize = 128;

/// The run has one chain, of draws resampled by weight.
pub(super) fn run(plan: &Plan, record: &mut Record) -> Result<ChainRun> {
    let (model, seed) = (&*plan.model, record.seed);
    let device = std::mem::replace(&mut record.device, Device::cpu());
    let starts = starts::from_prior(&plan.given, model, plan.chains, seed)?;
    let paths = Paths::new(model, &starts, plan.draws, seed)?;
    let (points, smoothed) = paths.pooled()?;
    record.seconds.sampling = record.started.elapsed().as_secs_f64();
    record.count_paths(&paths);

    let (reporter, weights) = (model.reporter(), &smoothed.weights);
    let (width, mut rows) = (reporter.width(), reporter.evaluate(&points));
    model.derive_outside(&mut rows)?;
    let densities = model.evaluator().densities(&points)?;
    nan::count(&points, &densities, &mut record.tally);
    rows.chunks_mut(width)
        .zip(densities)
        .for_each(|(row, density)| row[width - 1] += density.likelihood + model.likelihood.offset);
    let columns: Vec<Vec<f64>> =
        (0..width - 1).map(|k| rows.iter().skip(k).step_by(width).copied().collect()).collect();
    let mut summary = record.summary(model, "pathfinder");
    summary.parameters = Weighted::new(weights, None, seed).marginals(model, &columns);
    summary.pathfinder =
        Some(PathfinderDetails { paths: plan.chains, draws: weights.len(), pareto_k: finite(smoothed.pareto_k) });
    if smoothed.pareto_k > MAX_PARETO_K {
        summary.distrust(format!(
            "Pareto k is {:.2}, above {MAX_PARETO_K}: Pathfinder's Gaussians fit too poorly to be corrected; use another sampler, perhaps with `--init pathfinder`",
            smoothed.pareto_k
        ));
    } else if smoothed.pareto_k > 0.5 {
        summary.warnings.push("Pareto k is above 0.5, so the tails may be too light and `mcse` too small".into());
    }

    let posterior = resample_rows(&points, weights, CHECKED_DRAWS, seed);
    if let Some(refinement) = record.check_solvers(&plan.given, &model.to_given(&posterior), &mut summary)? {
        let [given, model] = [&plan.given, &plan.model].map(|model| model.at_refinement(refinement).map(Arc::new));
        record.device = device;
        return run(&Plan { given: given?, model: model?, ..plan.clone() }, record);
    }
    if plan.refines {
        refine::add_to(&mut summary, &plan.given, &columns, Some(weights), &device)?;
    }
    let mut chosen = resample(weights, weights.len(), seed);
    chosen.shuffle(&mut random::stream(seed, [random::RESAMPLING, 1]));
    let mut kept = Kept::new(1, chosen.len(), width);
    kept.add(&chosen.iter().flat_map(|&row| &rows[row * width..][..width]).copied().collect::<Vec<_>>(), 0);
    record.close(model, &posterior, &mut summary)?;
    Ok(ChainRun::new(&plan.given, summary, kept))
}
