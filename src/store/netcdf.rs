//! The netCDF-4 file that ArviZ reads.

use super::Extras;
use crate::{ChainRun, Model, Run, Summary};
use netcdf_writer::{DimensionId, NcAttrValue, NcFileBuilder, NcWriteFormat, NcWriteOptions};
use std::io::{self, Write};

/// Pointwise and predictive values are of thinned draws, if there would be more than this many (128 MB).
const EXTRA_VALUES: usize = 1 << 24;
/// A nested run gives one chain of this many equally weighted draws.
const NESTED_DRAWS: usize = 4000;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Columns, each chain after chain.
struct Draws<'a> {
    model: &'a Model,
    chains: usize,
    columns: &'a [Vec<f64>],
    stats: Vec<(&'a str, &'a [f64])>,
    summary: &'a Summary,
}

pub(super) fn write(out: &mut impl Write, run: &Run, extras: Extras) -> io::Result<()> {
    let (model, summary) = (run.model(), run.summary());
    let written = match run {
        Run::Chains(run) => {
            let step_sizes = step_sizes(run);
            let own =
                [("lp", run.log_densities())].into_iter().chain(step_sizes.as_deref().map(|own| ("step_size", own)));
            let stats = own.chain(run.stats()).collect();
            let draws = Draws { model, summary, chains: run.chains(), columns: run.columns(), stats };
            write_draws(out, &draws, run.draws(), extras)
        }
        Run::Nested(run) => {
            let points = run.posterior_points(NESTED_DRAWS);
            let pick = |column: &[f64]| points.iter().map(|&point| column[point]).collect::<Vec<_>>();
            let columns: Vec<Vec<f64>> = run.columns().iter().map(|column| pick(column)).collect();
            let levels = pick(run.log_likelihoods());
            let draws = Draws { model, summary, chains: 1, columns: &columns, stats: vec![("logL", &levels)] };
            write_draws(out, &draws, NESTED_DRAWS, extras)
        }
    };
    written.map_err(io::Error::other)
}

/// Each draw's step size. The chains of a merged run keep their own.
fn step_sizes(run: &ChainRun) -> Option<Vec<f64>> {
    let parts = run.summary.parts().into_iter().map(|part| Some(vec![part.step_size?; part.chains? * run.draws()]));
    Some(parts.collect::<Option<Vec<_>>>()?.concat())
}

/// A dimension whose coordinates are `labels`, or count from 0.
fn dimension(file: &mut NcFileBuilder, path: &str, len: usize, labels: Option<&[String]>) -> Result<DimensionId> {
    let dimension = file.add_dimension_path(path, len as u64)?;
    if let Some(labels) = labels {
        let coordinate = file.add_string_variable_path(path, &[dimension])?;
        file.write_string_variable(coordinate, labels)?;
    } else {
        let coordinate = file.add_variable_path::<i64>(path, &[dimension])?;
        file.write_variable(coordinate, &(0..len as i64).collect::<Vec<_>>())?;
    }
    Ok(dimension)
}

/// The dimensions of a group that holds every `stride`-th of each chain's draws.
fn group(
    file: &mut NcFileBuilder,
    name: &str,
    chains: usize,
    length: usize,
    stride: usize,
) -> Result<Vec<DimensionId>> {
    let (chain, path) = (dimension(file, &format!("{name}/chain"), chains, None)?, format!("{name}/draw"));
    let numbers: Vec<i64> = (0..length as i64).step_by(stride).collect();
    let draw = file.add_dimension_path(&path, numbers.len() as u64)?;
    let coordinate = file.add_variable_path::<i64>(&path, &[draw])?;
    file.write_variable(coordinate, &numbers)?;
    Ok(vec![chain, draw])
}

/// An array's place, which is its group and its name, and its own axes.
struct Array<'a> {
    place: [&'a str; 2],
    axes: Vec<(usize, Option<&'a [String]>)>,
}

impl Array<'_> {
    fn write(&self, file: &mut NcFileBuilder, leading: &[DimensionId], values: &[f64]) -> Result<()> {
        let ([group, name], mut axes) = (self.place, leading.to_vec());
        let path = format!("{group}/{name}{}", if ["chain", "draw"].contains(&name) { "_" } else { "" });
        for (axis, &(len, labels)) in self.axes.iter().enumerate() {
            axes.push(dimension(file, &format!("{path}_dim_{axis}"), len, labels)?);
        }
        let stored = file.add_variable_path::<f64>(path, &axes)?;
        Ok(file.write_variable(stored, values)?)
    }
}

fn write_draws(out: &mut impl Write, draws: &Draws, length: usize, extras: Extras) -> Result<()> {
    let (mut file, mut columns) = (NcFileBuilder::new(), draws.columns);
    let leading = group(&mut file, "posterior", draws.chains, length, 1)?;
    for variable in draws.model.variables().filter(|variable| variable.size() > 0) {
        let own = columns.split_off(..variable.size()).unwrap_or_default();
        let values: Vec<f64> =
            (0..draws.chains * length).flat_map(|draw| own.iter().map(move |column| column[draw])).collect();
        let axes = variable.shape.iter().enumerate().map(|(axis, &len)| (len, variable.axis_labels(axis))).collect();
        Array { place: ["posterior", &variable.name], axes }.write(&mut file, &leading, &values)?;
    }
    let Summary { version, sampler, .. } = draws.summary;
    for (name, text) in
        [("inference_library", "manychain"), ("inference_library_version", version), ("sampler", sampler)]
    {
        file.add_group_attribute("posterior", name, NcAttrValue::Chars(text.into()))?;
    }
    let leading = group(&mut file, "sample_stats", draws.chains, length, 1)?;
    for &(name, values) in &draws.stats {
        if name == "diverging" {
            let stored = file.add_variable_path::<i8>("sample_stats/diverging", &leading)?;
            file.add_variable_attribute(stored, "dtype", NcAttrValue::Chars("bool".into()))?;
            file.write_variable(stored, &values.iter().map(|&value| value as i8).collect::<Vec<_>>())?;
        } else {
            Array { place: ["sample_stats", name], axes: vec![] }.write(&mut file, &leading, values)?;
        }
    }
    add_observations(&mut file, draws, length, extras)?;
    file.write(out, NcWriteOptions { format: NcWriteFormat::Nc4 })?;
    Ok(())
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

fn add_observations(file: &mut NcFileBuilder, draws: &Draws, length: usize, extras: Extras) -> Result<()> {
    let Draws { model, chains, columns, summary, .. } = *draws;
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
        groups.push(("posterior_predictive", model.predictive_draws(&rows(), summary.seed)?));
    }
    for (name, arrays) in groups {
        let leading = if name == "observed_data" { vec![] } else { group(file, name, chains, length, stride)? };
        for ((observation, own), values) in
            model.observations().zip(observation_names(model)).zip(arrays).filter(|(_, values)| !values.is_empty())
        {
            let shape = if name == "log_likelihood" { &observation.pointwise_shape } else { &observation.shape };
            let shape = if shape.is_empty() { &vec![1] } else { shape };
            Array { place: [name, &own], axes: shape.iter().map(|&len| (len, None)).collect() }
                .write(file, &leading, &values)?;
        }
    }
    Ok(())
}
