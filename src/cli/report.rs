//! The `report` command.

use super::arguments::Names;
use super::text::tell;
use crate::{Report, Result, RunFolder};
use std::path::Path;

pub fn run(folder: &Path, shown: &[Names]) -> Result<String> {
    let run = RunFolder::read_run(folder)?;
    let flow = RunFolder::read_flow(folder).unwrap_or_else(|error| {
        tell("warning", format!("the report leaves out the flow: {error}"));
        None
    });
    let report = Report::new(&run).show(shown.iter().flat_map(|names| &names.0));
    let file = folder.join("report.html");
    flow.iter().fold(report, Report::flow).save(&file)?;
    Ok(format!("{}\n", file.display()))
}
