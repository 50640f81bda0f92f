//! Results as text for a terminal.

use comfy_table::{CellAlignment, Table, presets};
use indicatif::HumanCount;
use manychain::analysis::Estimate;
use manychain::summary::{Marginal, MoveDetails, RefinedEvidence, RhatKind};
use manychain::{BUILT_IN_MODELS, DeviceInfo, DeviceKind, FlowFit, Model, PriorCheck, Summary};
use std::fmt::Display;
use std::io::Write;

/// A longer table shows only the first and the last few elements of each long vector.
const MAX_ROWS: usize = 40;
const FOLDED_ENDS: usize = 4;

/// Writes to standard error, which may be closed.
pub fn tell(kind: &str, message: impl Display) {
    _ = writeln!(std::io::stderr(), "{kind}: {}", printable(&message.to_string()));
}

/// Tells a run's notes and warnings, and gives its results.
pub fn present(run: &Summary, json: bool) -> String {
    run.notes.iter().for_each(|note| tell("note", note));
    run.warnings.iter().for_each(|warning| tell("warning", warning));
    if json { run.to_json() + "\n" } else { summary(run) }
}

/// Keeps a label's control characters from steering the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

/// Columns from `numbers_from` on are aligned to the right.
fn table(rows: impl IntoIterator<Item = Vec<String>>, numbers_from: usize) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if index >= numbers_from { CellAlignment::Right } else { CellAlignment::Left });
    }
    printable(&table.trim_fmt()) + "\n"
}

/// A value with as many digits as `unit` needs to show two.
fn rounded(value: Option<f64>, unit: f64) -> String {
    let Some(value) = value else { return "-".into() };
    if !unit.is_normal() {
        return format!("{value:?}");
    }
    let (last, size) = (unit.log10().floor() - 1.0, value.abs().max(unit).log10().floor());
    if (-4.0..15.0).contains(&size) && last < 5.0 {
        format!("{value:.0$}", (-last).clamp(0.0, 17.0) as usize)
    } else {
        format!("{value:.0$e}", (size - last).clamp(0.0, 16.0) as usize)
    }
}

fn row(name: &str, marginal: &Marginal) -> Vec<String> {
    let Marginal { mean, sd, mcse, ess, ess_tail, rhat, q05, q50, q95, .. } = *marginal;
    let unit = sd.unwrap_or(0.0) / 10.0;
    let whole = |value: Option<f64>| value.map_or("-".into(), |value| format!("{value:.0}"));
    let mut cells = vec![name.to_owned()];
    cells.extend([mean, sd, q05, q50, q95].map(|value| rounded(value, unit)));
    cells.extend([rounded(mcse, mcse.unwrap_or(0.0)), whole(ess)]);
    if marginal.rhat_kind.is_some() {
        cells.extend([whole(ess_tail), rhat.map_or("-".into(), |rhat| format!("{rhat:.3}"))]);
    }
    cells
}

fn parameters(summary: &Summary) -> String {
    let mut heading = vec!["", "mean", "sd", "5%", "50%", "95%", "mcse", "ess"];
    heading.extend(
        summary
            .rhat_kind
            .iter()
            .flat_map(|kind| ["tail ess", if *kind == RhatKind::Nested { "nested rhat" } else { "rhat" }]),
    );
    let mut rows = vec![heading.into_iter().map(String::from).collect()];
    let all: Vec<_> = summary.parameters.iter().collect();
    for elements in all.chunk_by(|a, b| a.0.split('[').next() == b.0.split('[').next()) {
        let hidden = if all.len() > MAX_ROWS && elements.len() > 3 * FOLDED_ENDS {
            FOLDED_ENDS..elements.len() - FOLDED_ENDS
        } else {
            0..0
        };
        for (index, (name, marginal)) in elements.iter().enumerate() {
            if !hidden.contains(&index) {
                rows.push(row(name, marginal));
            } else if index == hidden.start {
                rows.push(vec![format!("({} more in --json)", hidden.len())]);
            }
        }
    }
    table(rows, 1)
}

pub fn summary(summary: &Summary) -> String {
    let Summary { model, sampler, device, precision, seed, slices, seconds, .. } = summary;
    let mut text = printable(&format!("{model}: {sampler} sampling on {} in {precision}, seed {seed}\n", device.name));
    if let Some(run) = &summary.nested {
        let steps = if run.steps[0] == run.steps[1] {
            run.steps[0].to_string()
        } else {
            format!("{} to {}", run.steps[0], run.steps[1])
        };
        text += &format!(
            "{} live points, {} replaced at a time by {steps} slice steps, down to ln X = {:.1}\n",
            run.live, run.delete, -run.depth
        );
    }
    if let Some(run) = &summary.mcmc {
        let unit = if summary.tempering.is_some() {
            "ladders"
        } else if summary.moves.is_some() {
            "walkers"
        } else {
            "chains"
        };
        text += &format!("{} {unit} of {} draws after {} of warm-up; ", run.chains, run.draws, run.warmup);
        text += &match (&summary.gradient, summary.acceptance) {
            (Some(tuned), _) => {
                let each = tuned.sampling_gradients as f64 / (run.chains * run.draws) as f64;
                format!(
                    "{each:.1} gradients per draw, acceptance {:.2}, divergences {}\n",
                    tuned.acceptance, tuned.divergences
                )
            }
            (None, Some(acceptance)) => format!("acceptance {acceptance:.2}\n"),
            (None, None) => {
                let [expansions, shrinks] =
                    [slices.expansions, slices.shrinks].map(|count| count as f64 / slices.slice_steps as f64);
                format!("{expansions:.2} expansions and {shrinks:.2} shrinks per slice step\n")
            }
        };
    }
    for (name, MoveDetails { share, mu, .. }) in summary.moves.iter().flatten() {
        let scale = mu.map_or(String::new(), |mu| format!(", with mu = {}", rounded(Some(mu), mu)));
        text += &format!("{name} move in {:.0}% of turns{scale}\n", 100.0 * share);
    }
    if let Some(run) = &summary.tempering {
        text += &format!(
            "{} rungs, communication barrier {:.1}, {} round trips\n",
            run.powers.len(),
            run.barrier,
            run.round_trips
        );
    }
    if let Some(run) = &summary.pathfinder {
        text +=
            &format!("{} weighted draws; paths {}, Pareto k {}\n", run.draws, run.paths, rounded(run.pareto_k, 0.1));
    }
    text += &format!("{} evaluations; {:.2} s\n\n", HumanCount(summary.evaluations), seconds.total);
    if let Some(evidence) = summary.log_evidence {
        let information =
            summary.nested.as_ref().map(|run| format!("information {:.2} nats", run.information.max(0.0)));
        text += &format!("ln Z = {evidence}    ({})\n", information.unwrap_or("by stepping stones".into()));
    }
    if let Some(RefinedEvidence { mean, sd, pareto_k, .. }) = summary.refined_log_evidence {
        text +=
            &format!("ln Z = {}    (refined by importance sampling; Pareto k {pareto_k:.2})\n", Estimate { mean, sd });
    }
    if !text.ends_with("\n\n") {
        text.push('\n');
    }
    text += &parameters(summary);
    text + verdict(summary.trusted, &summary.warnings)
}

fn verdict(is_trusted: bool, warnings: &[String]) -> &'static str {
    match (is_trusted, warnings.len()) {
        (true, 0) => "\nTrusted: every check passed.\n",
        (true, _) => "\nTrusted, but read the warnings.\n",
        (false, _) => "\nNOT TRUSTED: the warnings say why, and what to change.\n",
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
Its log density differs from the posterior's by {error}, as an sd.\n\n{}{}",
        table([heading].into_iter().chain(fit.moments.iter().take(MAX_ROWS).map(row)).chain(more), 1),
        verdict(fit.trusted, &fit.warnings)
    )
}

pub fn check(model: &Model, check: &PriorCheck) -> String {
    let describe = |variable: &manychain::Variable| {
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
        table(model.variables().map(describe), usize::MAX)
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
    table(devices.iter().enumerate().map(row), usize::MAX)
}

pub fn models() -> String {
    table(BUILT_IN_MODELS.iter().map(|model| vec![model.name.into(), model.description().into()]), usize::MAX)
}
