//! The commands that work on finished runs.

use super::arguments::{ExportArguments, MergeArguments};
use super::text::{present, tell, tell_all};
use crate::{Comparison, CsvRows, Error, Result, Run, RunFolder, render};
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

/// Reads runs, and hands them to `work` under their folders' names.
fn with_runs<T>(paths: &[PathBuf], work: impl FnOnce(&[(&str, &Run)]) -> Result<T>) -> Result<T> {
    let names: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
    let runs = paths.iter().map(RunFolder::read_run).collect::<Result<Vec<_>>>()?;
    work(&names.iter().map(String::as_str).zip(&runs).collect::<Vec<_>>())
}

pub fn merge(arguments: &MergeArguments) -> Result<String> {
    let merged = with_runs(&arguments.runs, Run::merge_named)?;
    merged.save(&arguments.out, arguments.extras.into())?;
    Ok(present(merged.summary(), arguments.json))
}

pub fn compare(paths: &[PathBuf], json: bool) -> Result<String> {
    let comparison = with_runs(paths, Comparison::new)?;
    tell_all(&comparison.notes, &comparison.warnings);
    Ok(if json { comparison.to_json() + "\n" } else { render::comparison(&comparison) })
}

pub fn export(arguments: &ExportArguments) -> Result<()> {
    let &ExportArguments { ref out, draws, weighted, extras, .. } = arguments;
    let rows = if weighted { CsvRows::Weighted } else { draws.map_or(CsvRows::Equal, CsvRows::Count) };
    let is_netcdf = out.as_ref().and_then(|path| path.extension()).is_some_and(|end| end.eq_ignore_ascii_case("nc"));
    if is_netcdf && rows != CsvRows::Equal {
        return Err(Error::Input("`--draws` and `--weighted` are for CSV, and `--out` names a netCDF file".into()));
    }
    if !is_netcdf && (extras.pointwise || extras.predictive) {
        return Err(Error::Input(
            "`--pointwise` and `--predictive` are for netCDF; end the name in `--out` with .nc".into(),
        ));
    }
    let run = RunFolder::read_run(&arguments.run)?;
    let write = |out: &mut dyn Write| match is_netcdf {
        true => run.write_netcdf(out, extras.into()),
        false => run.write_csv(out, rows).map(|count| describe_rows(&run, rows, count)),
    };
    match out {
        Some(path) => write_new(path, write)?,
        None => match write(&mut io::stdout().lock()) {
            // A reader that closed the pipe has all that it wanted.
            Err(Error::Write { source, .. }) if source.kind() == ErrorKind::BrokenPipe => {}
            other => other?,
        },
    }
    if !run.summary().trusted {
        tell("warning", "the run is not trusted; `manychain summary` says why");
    }
    Ok(())
}

fn describe_rows(run: &Run, rows: CsvRows, count: usize) {
    let thin = run.summary().mcmc.as_ref().map_or(1, |details| details.thin);
    let note = match (run, rows) {
        (_, CsvRows::Weighted) => format!("these {count} points mean nothing without the weights in the first column"),
        (Run::Nested(_), _) => {
            format!("these {count} draws are resampled to equal weight; `--weighted` gives every point with its weight")
        }
        _ if thin > 1 => format!("the run held one draw in {thin}; the draws.npy that `sample` wrote has them all"),
        _ => return,
    };
    tell("note", note);
}

/// Overwrites nothing, and leaves no part of a file behind.
fn write_new(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let file = File::create_new(path).map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => Error::Input(format!("{} already exists; name a new file", path.display())),
        _ => Error::Input(format!("cannot create {}: {cause}", path.display())),
    })?;
    let written = write(&mut BufWriter::new(file));
    written.inspect_err(|_| _ = fs::remove_file(path))
}
