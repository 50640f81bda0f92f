//! A finished run, whole: to and from its folder, or bytes.

use super::{Extras, INPUTS_FILE, RunFolder, SUMMARY_FILE, sealed};
use crate::sampler::Draws;
use crate::{Error, Model, Result, Run, Summary, archive};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub(super) const FILE: &str = "run.bin";
/// What the seal calls the folder's file, and the bytes that hold the model and the summary too.
const IN_FOLDER: &str = "record of draws";
const ALONE: &str = "run";

fn write(out: &mut dyn Write, kind: &str, head: impl Serialize, run: &Run) -> io::Result<()> {
    sealed::write(out, kind, |mut out| {
        archive::put(&mut out, &(head, run.stored_draws()))?;
        out.flush()
    })
}

fn read<Head: DeserializeOwned>(bytes: &[u8], kind: &str, place: &Path) -> Result<(Head, Draws<'static>)> {
    postcard::from_bytes(&bytes[sealed::content(bytes, kind, place)?]).map_err(|cause| misfit(place, cause))
}

fn misfit(place: &Path, cause: impl std::fmt::Display) -> Error {
    Error::unreadable(place, format!("it does not fit this version of manychain ({cause})"))
}

fn assemble(summary: Summary, model: Model, draws: Draws) -> Result<Option<Run>> {
    let model = model.at_refinement(summary.solver_doublings)?;
    Ok(Run::from_stored(summary, model, draws))
}

/// The file's head ties it to the folder's model and summary.
pub(super) fn write_in(folder: &RunFolder, run: &Run) -> Result<()> {
    let head = (sealed::checksum(&folder.path.join(INPUTS_FILE)), run.summary().seed);
    folder.write(FILE, |out| write(out, IN_FOLDER, head, run))
}

impl RunFolder {
    /// Reads a finished run as it was in memory. A likelihood that was a function is not stored.
    pub fn read_run(path: impl AsRef<Path>) -> Result<Run> {
        let folder = path.as_ref();
        let (summary, inputs, file) = (Self::finished_summary(folder)?, folder.join(INPUTS_FILE), folder.join(FILE));
        let bytes = std::fs::read(&file).map_err(|cause| Error::unreadable(&file, cause))?;
        let ((sum, seed), draws): ((Option<u32>, u64), _) = read(&bytes, IN_FOLDER, &file)?;
        drop(bytes);
        let model = Model::read_stored_for_summary(&inputs)?;
        let foreign =
            |name: &str| Error::unreadable(&folder.join(name), format!("it is not of the run that {FILE} holds"));
        if sum != sealed::checksum(&inputs) {
            return Err(foreign(INPUTS_FILE));
        }
        let is_own = seed == summary.seed;
        assemble(summary, model, draws)?.filter(|_| is_own).ok_or_else(|| foreign(SUMMARY_FILE))
    }
}

impl Run {
    /// The run with its model and data, for [`Self::from_bytes`] in the same version of manychain.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (mut model, mut summary, mut bytes) = (Vec::new(), Vec::new(), Vec::new());
        self.model()
            .write_stored(&mut model)
            .and_then(|()| ciborium::into_writer(self.summary(), &mut summary).map_err(io::Error::other))
            .and_then(|()| write(&mut bytes, ALONE, (model, summary), self))
            .expect("memory takes any bytes");
        bytes
    }

    /// The run that [`Self::to_bytes`] was called on. A likelihood that was a function is not stored.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let place = Path::new("the run's bytes");
        let ((model, summary), draws): ((Vec<u8>, Vec<u8>), _) = read(bytes, ALONE, place)?;
        let summary = ciborium::from_reader(&summary[..]).map_err(|cause| misfit(place, cause))?;
        assemble(summary, Model::from_stored_bytes(&model, place)?, draws)?
            .ok_or_else(|| misfit(place, "the draws are not of the model"))
    }

    /// Writes a whole run folder, which must be new or empty.
    pub fn save(&self, path: impl Into<PathBuf>, extras: Extras) -> Result<()> {
        extras.check(self.model())?;
        let mut folder = RunFolder::create(path, self.model())?.with(extras);
        folder.has_results = true;
        folder.save_unstreamed(self)?;
        folder.save_draws(self)?;
        folder.save_summary(self.summary())
    }
}
