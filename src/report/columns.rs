//! Which columns a page opens with, and how it shares its bytes among them all.

use super::chains::{self, Mixing};
use super::nested::{self, Descent};
use super::packed::{Grain, Packed};
use super::rows::{DIVERGENCES, FRESH_DRAWS, POSTERIOR_DRAWS, Rows};
use crate::analysis::moments::{quantile, wrap};
use crate::error::ensure;
use crate::model::suggestion;
use crate::{Error, Result, Run};
use rayon::prelude::*;
use serde::Serialize;

pub(super) const MOST_SHOWN: usize = 10;
/// A page opens with every parameter if there are at most this many, and otherwise with this many.
const USUALLY_SHOWN: usize = 6;
/// So many columns all fit in full detail.
const ALL_DETAILED: usize = 20;
/// With fewer posterior draws than this a contour says nothing, so the last columns get none.
const FEWEST_DRAWS: usize = 320;
/// A plot's range leaves out this share of the draws at each end, and is then widened by a part of itself.
const TAIL: f64 = 0.002;
const MARGIN: f64 = 0.08;

/// The columns, those that matter most first.
pub(super) struct Ranking {
    order: Vec<usize>,
    shown: usize,
}

impl Ranking {
    pub fn new(run: &Run, names: &[String]) -> Result<Self> {
        let (summary, mut keys) = (run.summary(), Vec::new());
        let marginals = &summary.parameters;
        for variable in run.model().variables() {
            for element in 0..variable.size() {
                let is_constant = marginals[keys.len()].sd == Some(0.0);
                // Arrays take turns, so that a long one does not crowd out the others.
                keys.push((is_constant, variable.derived, variable.size() > 1, element));
            }
        }
        let mut order: Vec<usize> = (0..keys.len()).collect();
        order.sort_by_key(|&column| keys[column]);
        let varying = keys.iter().filter(|key| !key.0).count();

        let mut first = named(run, names)?;
        if first.is_empty() {
            let trouble = |&column: &usize| marginals[column].rhat.unwrap_or(0.0);
            let worst = order[..varying].iter().copied().max_by(|a, b| trouble(a).total_cmp(&trouble(b)));
            first.extend(&order[..varying.min(USUALLY_SHOWN)]);
            if let Some(worst) =
                worst.filter(|worst| !summary.trusted && trouble(worst) > 0.0 && !first.contains(worst))
            {
                first[USUALLY_SHOWN - 1] = worst;
            }
            first.sort_unstable();
        }
        order.retain(|column| !first.contains(column));
        Ok(Self { shown: first.len(), order: [first, order].concat() })
    }

    pub fn shown(&self) -> &[usize] {
        &self.order[..self.shown]
    }
}

/// The columns of some elements or whole variables.
fn named(run: &Run, names: &[String]) -> Result<Vec<usize>> {
    let (known, mut columns) = (&run.summary().parameters, indexmap::IndexSet::new());
    for name in names {
        let is_meant =
            |own: &str| own.strip_prefix(&name[..]).is_some_and(|rest| rest.is_empty() || rest.starts_with('['));
        let found: Vec<usize> =
            known.keys().enumerate().filter(|(_, own)| is_meant(own)).map(|(column, _)| column).collect();
        if found.is_empty() {
            let nearest = suggestion(name, known.keys().map(String::as_str));
            return Err(Error::Input(format!("the run has no parameter `{name}` to show{nearest}")));
        }
        columns.extend(found);
    }
    ensure!(
        columns.len() <= MOST_SHOWN,
        "a report shows at most {MOST_SHOWN} elements at once, not {}; name single ones, such as `b[0]`",
        columns.len()
    );
    Ok(columns.into_iter().collect())
}

/// How much of a column a page holds: a share of the most that it ever does.
#[derive(Clone, Copy)]
struct Detail {
    share: f64,
    grain: Grain,
}

impl Detail {
    const FULL: Self = Self { share: 1.0, grain: Grain::Fine };

    fn of(self, most: usize) -> usize {
        (self.share * most as f64) as usize
    }

    fn trace_steps(self) -> Option<usize> {
        Some(self.of(chains::STEPS)).filter(|&steps| steps >= chains::FEWEST_STEPS)
    }

    fn live_points(self) -> Option<usize> {
        Some(self.of(nested::LIVE_POINTS)).filter(|&points| points >= nested::FEWEST_LIVE_POINTS)
    }

    /// The most bytes that a column takes in the page.
    fn size(self, run: &Run, rows: &Rows) -> usize {
        let list =
            |most: usize, held: usize| if held == 0 { 0 } else { Packed::size(self.of(most).min(held), self.grain) };
        let history = match run {
            Run::Nested(_) => self.live_points().map(|points| nested::STAGES * Packed::size(points, self.grain)),
            Run::Chains(_) => self.trace_steps().map(|steps| Mixing::size(steps, self.grain)),
        };
        list(POSTERIOR_DRAWS, rows.posterior.len())
            + list(FRESH_DRAWS, rows.prior.as_ref().map_or(0, |prior| prior.rows.len()))
            + list(FRESH_DRAWS, rows.flow.as_ref().map_or(0, Vec::len))
            + list(DIVERGENCES, rows.divergent.len())
            + history.unwrap_or(0)
    }
}

#[derive(Serialize)]
pub(super) struct Column {
    posterior: Packed,
    #[serde(skip_serializing_if = "Option::is_none")]
    prior: Option<Packed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    flow: Option<Packed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    divergent: Option<Packed>,
    /// At each stage.
    #[serde(skip_serializing_if = "Option::is_none")]
    live: Option<Vec<Packed>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mixing: Option<Mixing>,
}

/// Every column, in about `room` bytes. Those that do not fit are None.
pub(super) fn all(
    run: &Run,
    rows: &Rows,
    descent: Option<&Descent>,
    ranking: &Ranking,
    room: usize,
) -> Vec<Option<Column>> {
    let width = ranking.order.len();
    let detailed = if width <= ALL_DETAILED { width } else { ranking.shown.max(USUALLY_SHOWN) };
    let room = room.saturating_sub(detailed * Detail::FULL.size(run, rows));
    let mut rest = Detail::FULL;
    while rest.size(run, rows) * (width - detailed) > room && rest.of(POSTERIOR_DRAWS) > FEWEST_DRAWS {
        rest = Detail { share: rest.share * 0.97, grain: if rest.share > 0.5 { Grain::Fine } else { Grain::Coarse } };
    }
    let mut details = vec![None; width];
    for (place, &column) in ranking.order.iter().enumerate().take(detailed + room / rest.size(run, rows)) {
        details[column] = Some(if place < detailed { Detail::FULL } else { rest });
    }

    let (model, marginals) = (run.model(), &run.summary().parameters);
    let bounds: Vec<[f64; 2]> =
        model.variables().flat_map(|variable| std::iter::repeat_n(variable.bounds, variable.size())).collect();
    let periods = model.column_periods();
    let one = |(index, detail): (usize, Option<Detail>)| {
        // As in the summary's quantiles, a circle is cut opposite the posterior's mean.
        let circle = periods[index].map(|[centre, period]| [marginals[index].mean.unwrap_or(centre), period]);
        let bounds = circle.map_or(bounds[index], |[centre, period]| [centre - 0.5 * period, centre + 0.5 * period]);
        Some(Source { run, index, bounds, circle }.column(rows, descent, detail?))
    };
    details.into_par_iter().enumerate().map(one).collect()
}

/// One of a run's columns.
struct Source<'a> {
    run: &'a Run,
    index: usize,
    bounds: [f64; 2],
    /// The centre and the period.
    circle: Option<[f64; 2]>,
}

impl Source<'_> {
    fn unrolled(&self, value: f64) -> f64 {
        self.circle.map_or(value, |[centre, period]| wrap(value, centre, period))
    }

    fn at(&self, places: &[usize], count: usize) -> Vec<f64> {
        let values = &self.run.columns()[self.index];
        places.iter().take(count).map(|&place| self.unrolled(values[place])).collect()
    }

    /// The range comes from all the draws, and the page gets the first `count`.
    fn in_view(&self, values: Vec<f64>, count: usize, grain: Grain) -> Packed {
        Packed::within(&values[..count.min(values.len())], view(&values, self.bounds), grain)
    }

    fn column(&self, rows: &Rows, descent: Option<&Descent>, detail: Detail) -> Column {
        let grain = detail.grain;
        let fresh = |rows: &[Vec<f64>]| {
            self.in_view(rows.iter().map(|row| self.unrolled(row[self.index])).collect(), detail.of(FRESH_DRAWS), grain)
        };
        let live = descent.zip(detail.live_points()).map(|(descent, count)| {
            descent.stages.iter().map(|stage| Packed::new(&self.at(&stage.points, count), grain)).collect()
        });
        let mixing = match (self.run, detail.trace_steps()) {
            // Pathfinder's draws are in no order.
            (Run::Chains(run), Some(steps)) if run.summary().pathfinder.is_none() => {
                let draws: Vec<f64> = run.columns()[self.index].iter().map(|&value| self.unrolled(value)).collect();
                Some(Mixing::new(&draws, run.chains(), steps, grain))
            }
            _ => None,
        };
        let count = detail.of(POSTERIOR_DRAWS);
        let divergent = self.at(&rows.divergent, detail.of(DIVERGENCES));
        Column {
            posterior: self.in_view(self.at(&rows.posterior, count.max(FRESH_DRAWS)), count, grain),
            prior: rows.prior.as_ref().ok().map(|prior| fresh(&prior.rows)),
            flow: rows.flow.as_deref().map(fresh),
            divergent: (!divergent.is_empty()).then(|| Packed::new(&divergent, grain)),
            live,
            mixing,
        }
    }
}

/// A range that shows nearly all the values, and stops at a bound.
pub(super) fn view(values: &[f64], bounds: [f64; 2]) -> [f64; 2] {
    let mut sorted: Vec<f64> = values.iter().copied().filter(|value| value.abs() < 1e300).collect();
    if sorted.is_empty() {
        return [0.0, 1.0];
    }
    sorted.sort_unstable_by(f64::total_cmp);
    let [low, high] = [TAIL, 1.0 - TAIL].map(|share| quantile(&sorted, share));
    if high - low <= 1e-13 * high.abs() {
        let margin = if low == 0.0 { 1.0 } else { MARGIN * low.abs() };
        return [low - margin, high + margin];
    }
    [(low - MARGIN * (high - low)).max(bounds[0]), (high + MARGIN * (high - low)).min(bounds[1])]
}
