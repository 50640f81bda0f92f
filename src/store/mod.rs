//! The run folder, and runs that write to it as they go. docs/output.md describes its files.

mod checkpoint;
mod export;
mod folder;
mod groups;
mod netcdf;
mod sampling;
mod sealed;
mod stream;
mod text;
mod whole;

pub use checkpoint::Extras;
pub use export::CsvRows;
pub use folder::RunFolder;
pub use groups::{Axis, GroupArray};
pub use sampling::Sampling;
pub use text::Heading;

use crate::error::ensure;
use crate::summary::read_versioned;
use crate::{Flow, Model, Result, Summary};
use std::path::Path;

const MODEL_FILE: &str = "run.model";
const INPUTS_FILE: &str = "inputs.cbor";
const FLOW_FILE: &str = "flow.json";
const SUMMARY_FILE: &str = "summary.json";

fn check_folder(folder: &Path) -> Result<()> {
    ensure!(folder.is_dir(), "{} is not a folder; name the one that `--out` made", folder.display());
    let has = |name| folder.join(name).exists();
    let inner = || {
        std::fs::read_dir(folder)
            .ok()?
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.join(MODEL_FILE).exists())
            .min()
    };
    ensure!(
        has(MODEL_FILE) || has(SUMMARY_FILE),
        "{} has no {SUMMARY_FILE} or {MODEL_FILE}: it is not a run folder{}",
        folder.display(),
        inner().map_or(String::new(), |inner| format!(", but {} is", inner.display()))
    );
    Ok(())
}

/// These only read, so they work while another process writes.
impl RunFolder {
    /// Whether the folder holds a whole run.
    pub fn is_finished(path: impl AsRef<Path>) -> bool {
        path.as_ref().join(SUMMARY_FILE).exists()
    }

    /// Whether the folder holds a run that was broken off.
    pub fn is_resumable(path: impl AsRef<Path>) -> bool {
        path.as_ref().join(checkpoint::FILE).exists() && !Self::is_finished(path)
    }

    /// Reads a run's summary. That of an unfinished run comes from its checkpoint, and is not trusted.
    pub fn read_summary(path: impl AsRef<Path>) -> Result<Summary> {
        let folder = path.as_ref();
        check_folder(folder)?;
        match Self::is_finished(folder) {
            true => read_versioned(&folder.join(SUMMARY_FILE), "summary"),
            false => sampling::partial_summary(folder),
        }
    }

    /// Reads the model as the run was given it, with its data and its overrides.
    pub fn read_model(path: impl AsRef<Path>) -> Result<Model> {
        let folder = path.as_ref();
        check_folder(folder)?;
        if !folder.join(INPUTS_FILE).exists() && !Self::is_finished(folder) {
            checkpoint::Checkpoint::read(folder)?;
        }
        Model::read_stored(&folder.join(INPUTS_FILE))
    }

    fn finished_summary(folder: &Path) -> Result<Summary> {
        check_folder(folder)?;
        ensure!(Self::is_finished(folder), "the run in {} has not finished; `manychain resume` it", folder.display());
        Self::read_summary(folder)
    }

    /// Reads the model as a finished run ended with it, which may have made its solvers' steps finer.
    pub fn read_final_model(path: impl AsRef<Path>) -> Result<Model> {
        let doublings = Self::finished_summary(path.as_ref())?.solver_doublings;
        Self::read_model(path)?.at_refinement(doublings)
    }

    /// Reads a run's flow, if one was saved.
    pub fn read_flow(path: impl AsRef<Path>) -> Result<Option<Flow>> {
        let file = path.as_ref().join(FLOW_FILE);
        file.exists().then(|| Flow::load(file, &Self::read_final_model(path)?)).transpose()
    }
}
