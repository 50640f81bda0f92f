//! Models against each other: by their evidences, and by how well they predict data that was left out.

mod loo;

use crate::analysis::{Estimate, Loo, error_of_sum};
use crate::error::ensure;
use crate::numeric::log_sum_exp;
use crate::{Model, Observation, Result, Run};
use serde::Serialize;

/// Runs of different models on the same data. It serialises to the output of `compare --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// In the order given.
    pub runs: Vec<Compared>,
    /// False if a run is not trusted, the runs are of different data, or a cross-validation is unreliable.
    pub trusted: bool,
    /// What failed, and what may surprise.
    pub warnings: Vec<String>,
    /// Why a figure is missing.
    pub notes: Vec<String>,
}

/// One run of a [`Comparison`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Compared {
    /// The name that it was given.
    pub name: String,
    /// Its model's path or built-in name.
    pub model: String,
    /// The run's own verdict.
    pub trusted: bool,
    /// The refined ln Z if there is one, and otherwise the sampler's.
    pub log_evidence: Option<Estimate>,
    /// Whether that is the refined one.
    pub refined: bool,
    /// Its ln Z less the highest.
    pub log_bayes_factor: Option<Estimate>,
    /// Its posterior probability among the runs that have an evidence, if they were equally likely beforehand.
    pub probability: Option<Estimate>,
    /// Its leave-one-out cross-validation.
    pub loo: Option<Loo>,
    /// Its elpd less the highest, with the standard error over data sets. Absent unless all predict the same points.
    pub elpd_difference: Option<Estimate>,
}

impl Comparison {
    /// Compares runs, each with a name. One run alone gets its evidence and its cross-validation.
    pub fn new(runs: &[(&str, &Run)]) -> Result<Self> {
        ensure!(!runs.is_empty(), "there are no runs to compare");
        let mut comparison = Self { runs: vec![], trusted: true, warnings: vec![], notes: vec![] };
        for (index, &(name, run)) in runs.iter().enumerate() {
            comparison.add(name, run);
            for &(earlier, other) in &runs[..index] {
                comparison.check_pair([earlier, name], [other.model(), run.model()]);
            }
        }
        comparison.weigh_evidences();
        comparison.subtract_elpds(runs);
        Ok(comparison)
    }

    /// The comparison as one JSON object.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("every key is text")
    }

    fn warn(&mut self, is_trusted: bool, warning: String) {
        self.trusted &= is_trusted;
        self.warnings.push(warning);
    }

    fn add(&mut self, name: &str, run: &Run) {
        let summary = run.summary();
        if !summary.trusted {
            self.warn(false, format!("{name} is not trusted, so neither are its figures here; its summary says why"));
        }
        let refined = summary.refined_log_evidence.map(|refined| refined.estimate());
        let log_evidence = refined.or(summary.log_evidence);
        if log_evidence.is_none() {
            self.notes.push(format!("{name} has no evidence; `nested`, `--sampler tempering` and `--refine` give one"));
        }
        let loo = run.loo().inspect_err(|cause| self.notes.push(format!("{name} has no elpd: {cause}"))).ok();
        if let Some(loo) = &loo {
            self.trusted &= loo.unreliable_points == 0;
            self.warnings.extend(loo::warnings(run.model(), loo).iter().map(|warning| format!("{name}: {warning}")));
        }
        self.runs.push(Compared {
            name: name.into(),
            model: summary.model.clone(),
            trusted: summary.trusted,
            log_evidence,
            refined: refined.is_some(),
            log_bayes_factor: None,
            probability: None,
            loo,
            elpd_difference: None,
        });
    }

    /// An evidence is the density of the left sides as they are written, so it compares only with one of the same.
    fn check_pair(&mut self, [a, b]: [&str; 2], models: [&Model; 2]) {
        let sides = models.map(left_sides);
        let [names, other_names] = sides.each_ref().map(|sides| {
            let names: Vec<String> = sides.iter().map(|(own, _)| format!("`{}`", own.name)).collect();
            if names.is_empty() { "none".into() } else { names.join(", ") }
        });
        let is_all_observed = !models.iter().any(|model| model.has_unobserved_terms());
        let are_named_alike = names.replace(' ', "") == other_names.replace(' ', "");
        if !sides[0].iter().map(|(own, _)| &own.values).eq(sides[1].iter().map(|(own, _)| &own.values)) {
            let what = match are_named_alike {
                true => format!("the data in the left sides ({names}) differ between {a} and {b}"),
                false => format!("the left sides differ between {a} ({names}) and {b} ({other_names})"),
            };
            let why = "figures compare only for the same data in the same form, as no Jacobian is added";
            self.warn(false, format!("{what}; {why}"));
        } else if let Some(data) = models[0].differing_data(models[1]) {
            self.warn(is_all_observed, format!("the data `{data}` differ between {a} and {b}"));
        } else if !are_named_alike {
            self.warn(
                true,
                format!("the left sides differ between {a} ({names}) and {b} ({other_names}), though in name only"),
            );
        } else if models[0].difference(models[1]).is_none() && !models[0].has_function() {
            self.warn(
                true,
                format!(
                    "{a} and {b} are of one model, which so counts twice; leave one out, or `merge` runs of one kind"
                ),
            );
        } else if !is_all_observed {
            self.notes.push(format!("{a} or {b} has a likelihood beyond `~` statements, which is taken to be of the same data and to keep its constants"));
        }
    }

    fn weigh_evidences(&mut self) {
        let (mut runs, evidences): (Vec<&mut Compared>, Vec<Estimate>) =
            self.runs.iter_mut().filter_map(|run| run.log_evidence.map(|evidence| (run, evidence))).unzip();
        let Some(best) = highest(evidences.iter().map(|own| own.mean)).filter(|_| runs.len() > 1) else { return };
        let total = log_sum_exp(evidences.iter().map(|own| own.mean));
        let shares: Vec<f64> = evidences.iter().map(|own| (own.mean - total).exp()).collect();
        for (index, (run, own)) in runs.iter_mut().zip(&evidences).enumerate() {
            let sd = if index == best { 0.0 } else { own.sd.hypot(evidences[best].sd) };
            run.log_bayes_factor = Some(Estimate { mean: own.mean - evidences[best].mean, sd });
            // To first order: the slope of ln p_i against ln Z_k is 1 - p_i for k = i, and otherwise -p_k.
            let pulls = (0..shares.len()).map(|k| (f64::from(k == index) - shares[k]) * evidences[k].sd);
            run.probability = Some(Estimate { mean: shares[index], sd: shares[index] * pulls.fold(0.0, f64::hypot) });
        }
    }

    fn subtract_elpds(&mut self, runs: &[(&str, &Run)]) {
        let (mut compared, mut terms, mut layouts) = (Vec::new(), Vec::new(), Vec::new());
        for (own, (_, run)) in self.runs.iter_mut().zip(runs) {
            let (Some(loo), sides) = (&own.loo, left_sides(run.model())) else { continue };
            terms
                .push(sides.iter().flat_map(|(_, points)| &loo.pointwise[points.clone()]).copied().collect::<Vec<_>>());
            layouts.push(sides.iter().map(|(side, points)| (&side.values, points.len())).collect::<Vec<_>>());
            compared.push(own);
        }
        if layouts.iter().any(|layout| *layout != layouts[0]) {
            return self
                .notes
                .push("the runs do not predict the same points, so their elpds are not subtracted".into());
        }
        let Some(best) = highest(terms.iter().map(|own| own.iter().sum())).filter(|_| terms.len() > 1) else { return };
        for (run, own) in compared.into_iter().zip(&terms) {
            let gaps: Vec<f64> = own.iter().zip(&terms[best]).map(|(own, best)| own - best).collect();
            run.elpd_difference = Some(Estimate { mean: gaps.iter().sum(), sd: error_of_sum(&gaps) });
        }
    }
}

fn highest(values: impl Iterator<Item = f64>) -> Option<usize> {
    values.enumerate().min_by(|a, b| b.1.total_cmp(&a.1)).map(|(index, _)| index)
}

/// Each left side with its place among the points, in an order that does not depend on that of the statements.
fn left_sides(model: &Model) -> Vec<(&Observation, std::ops::Range<usize>)> {
    let mut end = 0;
    let place = |own| {
        let start = end;
        end += loo::point_count(own);
        (own, start..end)
    };
    let mut sides: Vec<_> = model.observations().map(place).collect();
    sides.sort_by(|(a, _), (b, _)| a.values.iter().map(|x| x.to_bits()).cmp(b.values.iter().map(|x| x.to_bits())));
    sides
}
