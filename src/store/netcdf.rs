//! The netCDF-4 file that ArviZ reads.

use crate::ChainRun;
use netcdf_writer::{DimensionId, NcAttrValue, NcFileBuilder, NcWriteFormat, NcWriteOptions};
use std::io::{self, Write};

pub(super) fn write(out: &mut impl Write, run: &ChainRun) -> io::Result<()> {
    let options = NcWriteOptions { format: NcWriteFormat::Nc4 };
    build(run).and_then(|file| file.write(out, options)).map(drop).map_err(io::Error::other)
}

/// A dimension whose coordinates are `labels`, or count from 0.
fn dimension(
    file: &mut NcFileBuilder,
    path: &str,
    len: usize,
    labels: Option<&[String]>,
) -> netcdf_writer::Result<DimensionId> {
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

fn group(file: &mut NcFileBuilder, name: &str, run: &ChainRun) -> netcdf_writer::Result<Vec<DimensionId>> {
    [("chain", run.chains()), ("draw", run.draws())]
        .iter()
        .map(|&(axis, len)| dimension(file, &format!("{name}/{axis}"), len, None))
        .collect()
}

fn build(run: &ChainRun) -> netcdf_writer::Result<NcFileBuilder> {
    let mut file = NcFileBuilder::new();
    let axes = group(&mut file, "posterior", run)?;
    let mut columns = run.columns();
    for variable in run.variables.iter().filter(|variable| variable.size() > 0) {
        let clashes = ["chain", "draw"].contains(&variable.name.as_str());
        let path = format!("posterior/{}{}", variable.name, if clashes { "_" } else { "" });
        let mut axes = axes.clone();
        for (axis, &len) in variable.shape.iter().enumerate() {
            axes.push(dimension(&mut file, &format!("{path}_dim_{axis}"), len, variable.axis_labels(axis))?);
        }
        let own = columns.split_off(..variable.size()).unwrap_or_default();
        let values: Vec<f64> =
            (0..run.chains() * run.draws()).flat_map(|draw| own.iter().map(move |column| column[draw])).collect();
        let stored = file.add_variable_path::<f64>(path, &axes)?;
        file.write_variable(stored, &values)?;
    }
    let axes = group(&mut file, "sample_stats", run)?;
    let step_sizes = run.summary.gradient.as_ref().map(|details| vec![details.step_size; run.log_densities().len()]);
    let own =
        [("lp", run.log_densities())].into_iter().chain(step_sizes.as_deref().map(|values| ("step_size", values)));
    for (name, values) in own.chain(run.stats()) {
        let path = format!("sample_stats/{name}");
        if name == "diverging" {
            let stored = file.add_variable_path::<i8>(path, &axes)?;
            file.add_variable_attribute(stored, "dtype", NcAttrValue::Chars("bool".into()))?;
            file.write_variable(stored, &values.iter().map(|&value| value as i8).collect::<Vec<_>>())?;
        } else {
            let stored = file.add_variable_path::<f64>(path, &axes)?;
            file.write_variable(stored, values)?;
        }
    }
    Ok(file)
}
