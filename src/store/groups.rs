//! A run as ArviZ's groups of labelled arrays.

use super::Extras;
use crate::{ChainRun, Model, Result, Run};
use std::borrow::Cow;

/// Pointwise and predictive values are of thinned draws, if there would be more than this many (128 MB).
const EXTRA_VALUES: usize = 1 << 24;
/// A nested run gives one chain of this many equally weighted draws.
const NESTED_DRAWS: usize = 4000;

/// One of an array's axes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Axis<'a> {
    /// Within a group, axes of one name are the same.
    pub name: String,
    /// Its coordinates, unless it has labels.
    pub numbers: Vec<i64>,
    /// Its labels, if it was sized by a column of data.
    pub labels: Option<&'a [String]>,
}

/// One array of one of ArviZ's groups.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GroupArray<'a> {
    /// Such as `posterior` or `sample_stats`.
    pub group: &'static str,
    /// Its name in that group.
    pub name: String,
    /// Outermost first.
    pub axes: Vec<Axis<'a>>,
    /// Row after row.
    pub values: Vec<f64>,
}

impl Axis<'_> {
    fn counted(name: String, len: usize, stride: usize) -> Self {
        Self { name, numbers: (0..len as i64).step_by(stride).collect(), labels: None }
    }
}

impl<'a> GroupArray<'a> {
    fn new(group: &'static str, name: &str, leading: &[Axis<'a>], shape: &[usize], values: Vec<f64>) -> Self {
        let name = format!("{name}{}", if ["chain", "draw"].contains(&name) { "_" } else { "" });
        let own = shape.iter().enumerate().map(|(axis, &len)| Axis::counted(format!("{name}_dim_{axis}"), len, 1));
        Self { group, axes: leading.iter().cloned().chain(own).collect(), name, values }
    }

    /// Whether its values are truth values.
    pub fn is_boolean(&self) -> bool {
        self.group == "sample_stats" && self.name == "diverging"
    }
}

/// The axes of every `stride`-th of each chain's draws.
fn leading(chains: usize, length: usize, stride: usize) -> Vec<Axis<'static>> {
    vec![Axis::counted("chain".into(), chains, 1), Axis::counted("draw".into(), length, stride)]
}

/// Each draw's step size. The chains of a merged run keep their own.
fn step_sizes(run: &ChainRun) -> Option<Vec<f64>> {
    let parts = run.summary.parts().into_iter().map(|part| Some(vec![part.step_size?; part.chains? * run.draws()]));
    Some(parts.collect::<Option<Vec<_>>>()?.concat())
}

impl Run {
    /// Hands over the arrays of `run.nc` one at a time, since each is a copy.
    pub fn for_each_array(&self, extras: Extras, mut take: impl FnMut(GroupArray) -> Result<()>) -> Result<()> {
        extras.check(self.model())?;
        let (chains, columns, stats): (_, Cow<[Vec<f64>]>, Vec<_>) = match self {
            Run::Chains(run) => {
                let stats = [("lp", run.log_densities())].into_iter().chain(run.stats());
                let stats = stats.map(|(name, values)| (name, values.to_vec()));
                (
                    run.chains(),
                    run.columns().into(),
                    stats.chain(step_sizes(run).map(|own| ("step_size", own))).collect(),
                )
            }
            Run::Nested(run) => {
                let points = run.posterior_points(NESTED_DRAWS);
                let pick = |column: &[f64]| points.iter().map(|&point| column[point]).collect::<Vec<_>>();
                (
                    1,
                    run.columns().iter().map(|column| pick(column)).collect(),
                    vec![("logL", pick(run.log_likelihoods()))],
                )
            }
        };
        let (length, mut rest) = (stats[0].1.len() / chains, &columns[..]);
        let axes = leading(chains, length, 1);
        for variable in self.model().variables().filter(|variable| variable.size() > 0) {
            let own = rest.split_off(..variable.size()).unwrap_or_default();
            let values = (0..chains * length).flat_map(|draw| own.iter().map(move |column| column[draw])).collect();
            let mut array = GroupArray::new("posterior", &variable.name, &axes, &variable.shape, values);
            array.axes[2..].iter_mut().enumerate().for_each(|(axis, own)| own.labels = variable.axis_labels(axis));
            take(array)?;
        }
        for (name, values) in stats {
            take(GroupArray::new("sample_stats", name, &axes, &[], values))?;
        }
        self.observation_arrays(&columns, [chains, length], extras, take)
    }

    fn observation_arrays(
        &self,
        columns: &[Vec<f64>],
        [chains, length]: [usize; 2],
        extras: Extras,
        mut take: impl FnMut(GroupArray) -> Result<()>,
    ) -> Result<()> {
        let model = self.model();
        let points: usize = model.observations().map(|observation| observation.values.len()).sum();
        let stride = (points * chains * length).div_ceil(EXTRA_VALUES).clamp(1, length);
        // If one draw of every chain is still too much, the first chains stand for them all.
        let chains = chains.min((2 * EXTRA_VALUES / (points * length.div_ceil(stride)).max(1)).max(1));
        let rows = (0..chains).flat_map(|chain| (chain * length..(chain + 1) * length).step_by(stride));
        let parameters = &columns[..model.dimension()];
        let rows = || rows.clone().flat_map(|row| parameters.iter().map(move |column| column[row])).collect::<Vec<_>>();
        let mut groups =
            vec![("observed_data", model.observations().map(|observation| observation.values.to_vec()).collect())];
        if extras.pointwise {
            groups.push(("log_likelihood", model.pointwise_log_likelihoods(&rows())?));
        }
        if extras.predictive {
            groups.push(("posterior_predictive", model.predictive_draws(&rows(), self.summary().seed)?));
        }
        for (group, arrays) in groups {
            let axes = if group == "observed_data" { vec![] } else { leading(chains, length, stride) };
            let named = model.observations().zip(observation_names(model)).zip(arrays);
            for ((observation, name), values) in named.filter(|(_, values)| !values.is_empty()) {
                let shape = if group == "log_likelihood" { &observation.pointwise_shape } else { &observation.shape };
                take(GroupArray::new(group, &name, &axes, if shape.is_empty() { &[1] } else { shape }, values))?;
            }
        }
        Ok(())
    }
}

/// Each observed statement's left side, as a name that netCDF allows and no other has.
fn observation_names(model: &Model) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for observation in model.observations() {
        let words: Vec<&str> = observation
            .name
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty())
            .collect();
        let mut name = if words.first().is_some_and(|word| word.starts_with(char::is_alphabetic)) {
            words.join("_")
        } else {
            "observed".into()
        };
        while names.contains(&name) {
            name += &format!("_line_{}", observation.line);
        }
        names.push(name);
    }
    names
}
