//! Results as text for a terminal.

use super::arguments::Format;
use crate::render::{self, aligned, printable, rounded, verdict};
use crate::{BUILT_IN_MODELS, DeviceInfo, DeviceKind, FlowFit, Model, PriorCheck, Summary};
use std::fmt::Display;
use std::io::Write;

/// A flow's table shows this many columns of the draws.
const MAX_ROWS: usize = 40;

/// Writes to standard error, which may be closed.
pub fn tell(kind: &str, message: impl Display) {
    _ = writeln!(std::io::stderr(), "{kind}: {}", printable(&message.to_string()));
}

pub fn tell_all(notes: &[String], warnings: &[String]) {
    notes.iter().for_each(|note| tell("note", note));
    warnings.iter().for_each(|warning| tell("warning", warning));
}

/// Tells a run's notes and warnings, and gives its results.
pub fn present(summary: &Summary, json: bool) -> String {
    present_as(summary, if json { Format::Json } else { Format::Text })
}

pub fn present_as(summary: &Summary, format: Format) -> String {
    tell_all(&summary.notes, &summary.warnings);
    match format {
        Format::Text => render::text(summary),
        Format::Json => summary.to_json() + "\n",
        Format::Csv => render::csv(summary),
        Format::Markdown => render::markdown(summary),
        Format::Latex => render::latex(summary),
    }
}

pub fn flow(fit: &FlowFit) -> String {
    let FlowFit { seed, steps, best_step, training_draws, held_out_draws, seconds, .. } = fit;
    let density = fit.held_out_log_density.map_or("-".into(), |density| density.to_string());
    let [gain, error] = [fit.gain_over_gaussian, fit.log_ratio_sd].map(|value| rounded(value, 0.01));
    let heading = ["", "held-out mean", "flow mean", "held-out sd", "flow sd"].map(String::from).to_vec();
    let row = |(name, [own, flow]): (&String, &[[Option<f64>; 2]; 2])| {
        let cells = [own[0], flow[0], own[1], flow[1]].map(|value| rounded(value, own[1].unwrap_or(0.0) / 10.0));
        [name.clone()].into_iter().chain(cells).collect()
    };
    let more = fit.moments.len().checked_sub(MAX_ROWS + 1).map(|more| vec![format!("({} more in --json)", more + 1)]);
    format!(
        "a flow trained on {training_draws} draws, seed {seed}; the best of {steps} steps was {best_step}; {seconds:.2} s
On {held_out_draws} held-out draws its mean log density is {density}, which is {gain} above a Gaussian's.
Its log density differs from the posterior's by {error}, as an sd.\n\n{}\n{}\n",
        aligned([heading].into_iter().chain(fit.moments.iter().take(MAX_ROWS).map(row)).chain(more), 1),
        verdict(fit.trusted, &fit.warnings)
    )
}

pub fn check(model: &Model, check: &PriorCheck) -> String {
    let describe = |variable: &crate::Variable| {
        let shape: Vec<String> = variable.shape.iter().map(usize::to_string).collect();
        let shape = if shape.is_empty() { "scalar".into() } else { shape.join(" × ") };
        let [low, high] = variable.bounds;
        let bounds =
            if low.is_finite() || high.is_finite() { format!("in ({low:?}, {high:?})") } else { String::new() };
        vec![variable.name.clone(), if variable.derived { "derived" } else { "parameter" }.into(), shape, bounds]
    };
    let PriorCheck { draws, excluded, nans, log_likelihood, gradient_error, .. } = check;
    let gradient = gradient_error.map_or(String::new(), |error| {
        format!("The gradient differs from finite differences by {error:.0e}, relatively.\n")
    });
    let range = log_likelihood.map_or(String::new(), |values| {
        let [low, median, high] = values.map(|value| rounded(Some(value), value.abs() / 100.0));
        format!("ln L runs from {low} to {high}, with median {median}; ")
    });
    format!(
        "{}: the model loads; its dimension is {}\n\n{}\nAt {draws} starting points from the prior, {range}{excluded} have L = 0 and {nans} are NaN.\n{gradient}",
        model.name(),
        model.dimension(),
        aligned(model.variables().map(describe), usize::MAX)
    )
}

pub fn devices(devices: &[DeviceInfo]) -> String {
    let automatic = devices.iter().position(|device| !device.software);
    let row = |(index, device): (usize, &DeviceInfo)| {
        let choice = if device.kind == DeviceKind::Cpu { "cpu".into() } else { index.to_string() };
        let remark = if Some(index) == automatic {
            if device.kind == DeviceKind::Cpu { "the default" } else { "the default for long runs" }
        } else if device.software {
            "software, for tests"
        } else {
            ""
        };
        vec![choice, device.name.clone(), remark.into()]
    };
    aligned(devices.iter().enumerate().map(row), usize::MAX)
}

pub fn models() -> String {
    aligned(BUILT_IN_MODELS.iter().map(|model| vec![model.name.into(), model.description().into()]), usize::MAX)
}
