//! Nested runs merge by sorting their points together, and counting the live ones again.

use super::{NestedRun, Trail};
use crate::analysis::{Evidence, live_counts};
use crate::model::EXCLUDED;
use crate::summary::{NestedDetails, finite};
use crate::{Model, Result, Summary};
use rayon::prelude::*;

/// Devices may put one plateau this far apart, relatively, in f64 and in f32.
const ROUNDING: [f64; 2] = [1e-11, 1e-5];

pub(crate) fn merge(runs: &[&NestedRun], model: &Model, mut summary: Summary) -> Result<NestedRun> {
    let single = if summary.precision == "f32" { ROUNDING[1] } else { 0.0 };
    let tolerance =
        |level: f64| ROUNDING[0] * (1.0 + level.abs()) + single * (1.0 + (level - model.likelihood.offset).abs());
    let (mut levels, mut births, mut ancestors, mut plateaus) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let details: Vec<&NestedDetails> = runs.iter().filter_map(|run| run.summary.nested.as_ref()).collect();
    let mut live = 0;
    for (run, details) in runs.iter().zip(&details) {
        let moves = align_plateaus(run.log_likelihoods(), &mut plateaus, tolerance);
        let moved =
            |&level: &f64| moves.binary_search_by(|[from, _]| from.total_cmp(&level)).map_or(level, |at| moves[at][1]);
        levels.extend(run.log_likelihoods().iter().map(moved));
        births.extend(run.births().iter().map(moved));
        ancestors.extend(run.trail.ancestors.iter().map(|ancestor| ancestor + live as u32));
        live += details.live;
    }
    births.iter_mut().zip(&levels).for_each(|(birth, level)| *birth = birth.min(level.next_down()));

    let mut order: Vec<usize> = (0..levels.len()).collect();
    order.par_sort_by(|&a, &b| levels[a].total_cmp(&levels[b]));
    let sorted = |values: &[f64]| order.iter().map(|&point| values[point]).collect::<Vec<_>>();
    let column = |k: usize| sorted(&runs.iter().map(|run| &run.columns()[k][..]).collect::<Vec<_>>().concat());
    let (log_likelihoods, births) = (sorted(&levels), sorted(&births));
    let live_counts = live_counts(&log_likelihoods, &births);
    let trail = Trail {
        columns: (0..summary.parameters.len()).into_par_iter().map(column).collect(),
        ancestors: order.iter().map(|&point| ancestors[point]).collect(),
        evidence: Evidence::new(&log_likelihoods, &live_counts, summary.seed)?,
        log_likelihoods,
        births,
        live_counts,
    };
    trail.describe(model, live, &mut summary);

    // Independent standard normal scores combine into one.
    let scores = || details.iter().filter_map(|own| Some((own.insertion_z?, own.points as f64)));
    let insertion_z = scores().map(|(z, points)| z * points.sqrt()).sum::<f64>()
        / scores().map(|(_, points)| points).sum::<f64>().sqrt();
    summary.nested = Some(NestedDetails {
        live,
        delete: details.iter().map(|own| own.delete).sum(),
        steps: details
            .iter()
            .fold([usize::MAX, 0], |[fewest, most], own| [fewest.min(own.steps[0]), most.max(own.steps[1])]),
        batches: details.iter().map(|own| own.batches).sum(),
        points: order.len(),
        depth: details.iter().map(|own| own.depth).fold(0.0, f64::max),
        information: trail.evidence.information,
        insertion_z: finite(insertion_z),
        travel: details.iter().filter_map(|own| own.travel).reduce(f64::min),
    });
    Ok(NestedRun { summary, model: model.clone(), trail })
}

/// Pairs each plateau among a run's rising `levels` with the `known` one that it is but for rounding, and adds the
/// others to those. A plateau that two runs put at different levels would shrink the volume in two steps, by too little.
fn align_plateaus(levels: &[f64], known: &mut Vec<f64>, tolerance: impl Fn(f64) -> f64) -> Vec<[f64; 2]> {
    let (mut moves, mut new, mut end, mut below) = (Vec::new(), Vec::new(), 0, f64::NEG_INFINITY);
    for tied in levels.chunk_by(|a, b| a == b) {
        end += tied.len();
        let (mut level, above) = (tied[0], levels.get(end).copied().unwrap_or(f64::INFINITY));
        if tied.len() > 1 && level > EXCLUDED {
            let (at, gap) = (known.partition_point(|&other| other < level), |other: f64| (other - level).abs());
            let nearest =
                known[at.saturating_sub(1)..].iter().take(2).copied().min_by(|&a, &b| gap(a).total_cmp(&gap(b)));
            // The run's own order must stand.
            match nearest.filter(|&other| gap(other) <= tolerance(level) && below < other && other < above) {
                Some(other) => moves.push([std::mem::replace(&mut level, other), other]),
                None => new.push(level),
            }
        }
        below = level;
    }
    known.extend(new);
    known.sort_by(f64::total_cmp);
    moves
}
