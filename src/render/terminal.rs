//! A summary or a comparison for a terminal.

use super::cells::{aligned, grouped, printable, rounded};
use super::{evidences, rows, verdict};
use crate::analysis::Estimate;
use crate::summary::{Histogram, MergeDetails, MoveDetails};
use crate::{Compared, Comparison, Summary};

/// A longer table shows only the first and the last few elements of each long vector.
const MAX_ROWS: usize = 40;
const FOLDED_ENDS: usize = 4;
/// The histograms follow the intervals.
const HISTOGRAM_COLUMN: usize = 5;

/// What ran, the evidence, each parameter and the verdict. The warnings themselves are left to the caller.
pub fn text(summary: &Summary) -> String {
    let evidences: String = evidences(summary).map(|(own, source)| format!("ln Z = {own}    ({source})\n")).collect();
    let verdict = format!("{}\n", verdict(summary.trusted, &summary.warnings));
    paragraphs([heading(summary), evidences, parameters(summary), verdict])
}

fn paragraphs(texts: impl IntoIterator<Item = String>) -> String {
    texts.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}

fn bars(histogram: &Histogram) -> String {
    let bar = |digit: char| " ▁▂▃▄▅▆▇█".chars().nth(digit.to_digit(10)? as usize);
    histogram.heights.chars().filter_map(bar).collect()
}

fn parameters(summary: &Summary) -> String {
    let mut all = rows(summary);
    let sketches = summary.parameters.values().map(|own| own.histogram.as_ref().map(bars).unwrap_or_default());
    all.iter_mut()
        .zip([String::new()].into_iter().chain(sketches))
        .for_each(|(row, own)| row.insert(HISTOGRAM_COLUMN, own));
    let (mut shown, mut footnote) = (Vec::new(), "");
    for elements in all.chunk_by(|a, b| a[0].split('[').next() == b[0].split('[').next()) {
        if summary.parameters.len() > MAX_ROWS && elements.len() > 3 * FOLDED_ENDS {
            let more = [vec![format!("({} more)", elements.len() - 2 * FOLDED_ENDS)]];
            shown.extend([&elements[..FOLDED_ENDS], &more, &elements[elements.len() - FOLDED_ENDS..]].concat());
            footnote = "The checks cover every element, and `--json` and `summary --format csv` show them all.\n";
        } else {
            shown.extend_from_slice(elements);
        }
    }
    aligned(shown, 1) + footnote
}

/// What ran, where, and at what cost.
fn heading(summary: &Summary) -> String {
    let Summary { model, sampler, device, precision, seed, slices, seconds, .. } = summary;
    let mut text = printable(&format!("{model}: {sampler} sampling on {} in {precision}, seed {seed}\n", device.name));
    if let Some(MergeDetails { agree, p_value, runs }) = &summary.merged {
        let seeds: Vec<String> = runs.iter().map(|run| run.seed.to_string()).collect();
        let place = if runs.iter().all(|run| run.device == *device) { &device.name } else { "several devices" };
        let verdict =
            if *agree { format!("agree (p = {})", rounded(Some(*p_value), *p_value)) } else { "DISAGREE".into() };
        text =
            printable(&format!("{model}: {sampler} sampling on {place} in {precision}, seeds {}\n", seeds.join(", ")));
        text += &format!("merged from {} runs, which {verdict}\n", runs.len());
    }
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
    text += &format!("{} evaluations; {:.2} s\n", grouped(summary.evaluations), seconds.total);
    text
}

/// The evidences and the cross-validations, each with the best run first, and the verdict.
pub fn comparison(comparison: &Comparison) -> String {
    // The best run differs from itself by exactly 0.
    let shown = |estimate: Option<Estimate>| match estimate {
        Some(Estimate { mean: 0.0, sd: 0.0 }) => "0".into(),
        _ => estimate.map_or("-".into(), |estimate| estimate.to_string()),
    };
    let evidence = |run: &Compared| {
        let probability = run.probability.map_or("-".into(), |Estimate { mean, sd }| match sd < 1e-4 {
            true if mean > 0.999 => "> 0.999".into(),
            true if mean < 0.001 => "< 0.001".into(),
            _ => Estimate { mean, sd }.to_string(),
        });
        let remark = if run.refined { "(refined)" } else { "" };
        Some((
            run.log_evidence?.mean,
            vec![shown(run.log_evidence), shown(run.log_bayes_factor), probability, remark.into()],
        ))
    };
    let prediction = |run: &Compared| {
        let loo = run.loo.as_ref()?;
        let [p_loo, k] = [format!("{:.1}", loo.p_loo), format!("{:.2}", loo.largest_pareto_k)];
        Some((
            loo.elpd,
            vec![shown(Some(Estimate { mean: loo.elpd, sd: loo.se })), shown(run.elpd_difference), p_loo, k],
        ))
    };
    paragraphs([
        ranking(comparison, &["", "ln Z", "ln Bayes factor", "probability"], evidence),
        ranking(comparison, &["", "LOO elpd", "difference", "p_loo", "worst Pareto k"], prediction),
        format!("{}\n", verdict(comparison.trusted, &comparison.warnings)),
    ])
}

/// A table of the runs that have a score and cells, from the highest score down.
fn ranking(
    comparison: &Comparison,
    heading: &[&str],
    cells: impl Fn(&Compared) -> Option<(f64, Vec<String>)>,
) -> String {
    let mut rows: Vec<_> = comparison.runs.iter().filter_map(|run| Some((run.name.clone(), cells(run)?))).collect();
    if rows.is_empty() {
        return String::new();
    }
    rows.sort_by(|(_, a), (_, b)| b.0.total_cmp(&a.0));
    let rows = rows.into_iter().map(|(name, (_, cells))| [vec![name], cells].concat());
    aligned([heading.iter().map(|&cell| cell.into()).collect()].into_iter().chain(rows), 1)
}
