//! Whether independent runs differ by more than their own errors allow.

use super::Named;
use crate::analysis::Estimate;
use crate::analysis::moments::wrap;
use crate::sampler::refine::CONTRADICTION;
use crate::summary::one_of;
use crate::{Model, Summary};
use statrs::distribution::{ChiSquared, ContinuousCDF};

/// Sound runs with exact errors fail each of the three tests (ln Z, its refinement, the means) this often.
const LEVEL: f64 = 5e-4;
/// Estimates that share all but this much of their size differ only by rounding.
const ROUNDING: f64 = 1e-12;

/// How estimates of one quantity scatter, by Cochran's Q.
struct Scatter<'a> {
    /// Their mean, weighted by their errors.
    centre: f64,
    p_value: f64,
    /// Their variance over that which their errors imply.
    excess: f64,
    extremes: [(&'a str, Estimate); 2],
}

impl<'a> Scatter<'a> {
    /// None for fewer than two estimates.
    fn new(estimates: &[(&'a str, Estimate)]) -> Option<Self> {
        let freedom = estimates.len().checked_sub(1)? as f64;
        let (law, origin) = (ChiSquared::new(freedom).ok()?, estimates[0].1.mean);
        let error = |own: &Estimate| own.sd.hypot(ROUNDING * own.mean).max(f64::MIN_POSITIVE);
        let least = estimates.iter().map(|(_, own)| error(own)).fold(f64::INFINITY, f64::min);
        let weighted = || estimates.iter().map(|(_, own)| ((least / error(own)).powi(2), own.mean - origin));
        let centre = weighted().map(|(weight, x)| weight * x).sum::<f64>() / weighted().map(|own| own.0).sum::<f64>();
        let score = |(_, own): &&(&str, Estimate)| (own.mean - origin - centre) / error(own);
        let q = estimates.iter().map(|own| score(&own).powi(2)).sum::<f64>().min(1e12);
        let by_score = |a: &&(&str, Estimate), b: &&(&str, Estimate)| score(a).total_cmp(&score(b));
        let extremes = [*estimates.iter().min_by(by_score)?, *estimates.iter().max_by(by_score)?];
        Some(Self {
            centre: origin + centre,
            p_value: if q > 0.0 { law.sf(q) } else { 1.0 },
            excess: q / freedom,
            extremes,
        })
    }

    fn warning(&self, quantity: &str) -> String {
        let [(low_name, low), (high_name, high)] = self.extremes;
        format!(
            "the runs disagree on {quantity}, which is {low} in {low_name} and {high} in {high_name}; one may have missed a mode or mixed poorly, so use more `--live` points and `--steps`, or more `--warmup` and `--draws`"
        )
    }
}

/// Tests the runs' evidences and means, and records the verdict in the merged run's summary.
pub(super) fn judge(runs: &[Named<Summary>], model: &Model, merged: &mut Summary) {
    let scatter = |estimate: &dyn Fn(&Summary) -> Option<Estimate>| {
        Scatter::new(&runs.iter().filter_map(|&(name, own)| Some((name, estimate(own)?))).collect::<Vec<_>>())
    };
    // Each test's chance, allowing for the quantities in it, and what to say if it fails.
    let mut tests: Vec<(f64, String)> = Vec::new();
    let refined = |own: &Summary| own.refined_log_evidence.map(|refined| refined.estimate());
    for (quantity, found) in [("ln Z", scatter(&evidence)), ("the refined ln Z", scatter(&refined))] {
        tests.extend(found.map(|found| (found.p_value, found.warning(quantity))));
    }

    let (count, mut columns) = (merged.parameters.len() as f64, Vec::new());
    for ((name, marginal), period) in merged.parameters.iter_mut().zip(model.column_periods()) {
        let centre = marginal.mean;
        let mean = |own: &Summary| {
            let (mean, sd, centre) = (own.parameters[name].mean?, own.parameters[name].mcse?, centre?);
            Some(Estimate { mean: period.map_or(mean, |[_, period]| wrap(mean, centre, period)), sd })
        };
        let Some(found) = scatter(&mean) else { continue };
        let p_value = (found.p_value * count).min(1.0);
        // The runs' scatter then shows the error better than their own estimates do. Chains' R-hat has allowed for it.
        if p_value < LEVEL && merged.nested.is_some() {
            marginal.mcse = marginal.mcse.map(|mcse| mcse * found.excess.sqrt());
            marginal.ess = marginal.ess.map(|ess| ess / found.excess);
        }
        columns.push((p_value, name, found));
    }
    let failing = columns.iter().filter(|column| column.0 < LEVEL).count();
    let worst = columns.iter().max_by(|a, b| b.0.total_cmp(&a.0).then(a.2.excess.total_cmp(&b.2.excess)));
    tests.extend(worst.map(|(p, name, found)| (*p, found.warning(&format!("the mean of {}", one_of(name, failing))))));

    let least = tests.iter().map(|test| test.0).fold(1.0, f64::min);
    if let Some(details) = &mut merged.merged {
        details.agree &= least >= LEVEL;
        details.p_value = (least * tests.len().max(1) as f64).min(1.0);
    }
    tests.into_iter().filter(|test| test.0 < LEVEL).for_each(|(_, warning)| merged.distrust(warning));
    if let (Some(own), Some(Scatter { centre, p_value: LEVEL.., .. })) = (evidence(merged), scatter(&evidence))
        && (own.mean - centre).abs() > CONTRADICTION * own.sd
        && merged.nested.is_some()
    {
        merged.distrust(format!(
            "the merged ln Z is {own}, far from the runs' own {centre:.2}, so their likelihoods are not quite one function; make them on one device, with `--precision f64`"
        ));
    }
    if let (Some(own), Some(refined)) = (evidence(merged), refined(merged))
        && (own.mean - refined.mean).abs() > CONTRADICTION * own.sd.hypot(refined.sd)
    {
        merged.distrust(format!(
            "importance sampling gives ln Z = {refined}, which contradicts the merged {own}; the runs share a bias, so use more `--steps` or a greater `--depth`"
        ));
    }
}

/// Nested sampling's sum is itself good only to one part in the number of live points, as a flat likelihood shows.
fn evidence(summary: &Summary) -> Option<Estimate> {
    let coarseness = summary.nested.as_ref().map_or(0.0, |details| 1.0 / details.live as f64);
    summary.log_evidence.map(|Estimate { mean, sd }| Estimate { mean, sd: sd.hypot(coarseness) })
}
