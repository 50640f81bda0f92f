//! Results as text: for a terminal, or as CSV, Markdown or LaTeX. What users wrote stays text in each.

mod cells;
mod markup;
mod terminal;

pub use cells::{aligned, csv_heading, csv_text, printable, rounded};
pub use markup::{csv, latex, markdown};
pub use terminal::{comparison, text};

use crate::Summary;
use crate::analysis::Estimate;
use crate::summary::{Marginal, RhatKind};

/// The table of every parameter, after a row of headings. Each value is rounded at the second digit of its sd.
pub fn rows(summary: &Summary) -> Vec<Vec<String>> {
    let mut heading = vec!["", "mean", "sd", "median", "90% interval", "mcse", "ess"];
    if let Some(kind) = summary.rhat_kind {
        heading.extend(["tail ess", if kind == RhatKind::Nested { "nested rhat" } else { "rhat" }]);
    }
    let rows = summary.parameters.iter().map(|(name, marginal)| row(name, marginal));
    [heading.into_iter().map(String::from).collect()].into_iter().chain(rows).collect()
}

fn row(name: &str, marginal: &Marginal) -> Vec<String> {
    let Marginal { mean, sd, mcse, ess, ess_tail, rhat, q05, q50, q95, .. } = *marginal;
    // A heavy tail makes the sd far wider than the quantiles, whose digits it would hide.
    let half_width = q05.zip(q95).map(|(low, high)| 0.5 * (high - low)).filter(|&width| width > 0.0);
    let spread = [sd, half_width].into_iter().flatten().reduce(f64::min).unwrap_or(0.0);
    // Nor may a quantity that spans decades seem to reach 0.
    let keeps_sign = q05.zip(q95).is_some_and(|(low, high)| low > 0.0 || high < 0.0);
    let quantile =
        |value: Option<f64>| rounded(value, value.filter(|_| keeps_sign).map_or(spread, |own| own.abs().min(spread)));
    let [median, low, high] = [q50, q05, q95].map(quantile);
    let whole = |value: Option<f64>| value.map_or("-".into(), |value| format!("{value:.0}"));
    let mut cells = vec![name.to_owned()];
    cells.extend([mean, sd].map(|value| rounded(value, sd.unwrap_or(0.0))));
    cells.extend([median, format!("[{low}, {high}]"), rounded(mcse, mcse.unwrap_or(0.0)), whole(ess)]);
    if marginal.rhat_kind.is_some() {
        cells.extend([whole(ess_tail), rhat.map_or("-".into(), |rhat| format!("{rhat:.3}"))]);
    }
    cells
}

/// Each ln Z that a run has, and where it comes from.
pub(crate) fn evidences(summary: &Summary) -> impl Iterator<Item = (Estimate, String)> {
    let information = summary.nested.as_ref().map(|run| format!("information {:.2} nats", run.information.max(0.0)));
    let own = summary.log_evidence.map(|own| (own, information.unwrap_or("by stepping stones".into())));
    let refined = summary
        .refined_log_evidence
        .map(|own| (own.estimate(), format!("refined by importance sampling; Pareto k {:.2}", own.pareto_k)));
    own.into_iter().chain(refined)
}

/// One sentence on whether to believe a result.
pub fn verdict(is_trusted: bool, warnings: &[String]) -> &'static str {
    match (is_trusted, warnings.len()) {
        (true, 0) => "Trusted: every check passed.",
        (true, _) => "Trusted, but read the warnings.",
        (false, _) => "NOT TRUSTED: the warnings say why, and what to change.",
    }
}
