//! The commands that work on finished runs.

use crate::arguments::MergeArguments;
use crate::text::present;
use manychain::{Result, Run, RunFolder};
use std::path::PathBuf;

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
