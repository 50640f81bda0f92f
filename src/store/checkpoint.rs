//! The checkpoint's file: a header and the sampler's state, sealed.

use super::sealed;
use crate::archive::{Archive, misread};
use crate::error::ensure;
use crate::{DeviceInfo, Error, Model, Precision, Result};
use serde::{Deserialize, Serialize};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub(super) const FILE: &str = "checkpoint.bin";
const KIND: &str = "checkpoint";

/// What a run's folder holds beside its draws, on request.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Extras {
    /// Each observed point's log likelihood at each draw, in `run.nc`.
    pub pointwise: bool,
    /// A draw of the observed data at each draw, in `run.nc`.
    pub predictive: bool,
}

impl Extras {
    /// Refuses what the model cannot give.
    pub(super) fn check(self, model: &Model) -> Result<()> {
        ensure!(
            !self.pointwise && !self.predictive || model.observations().next().is_some() && model.dimension() > 0,
            "pointwise log likelihoods and predictive draws need a parameter and an observed `~` statement, such as `y ~ normal(mu, 1)`"
        );
        Ok(())
    }
}

/// What a run began with. Its settings follow, and then its state if it `has_state`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Header {
    pub is_nested: bool,
    pub has_state: bool,
    pub device: Option<(DeviceInfo, Precision)>,
    pub extras: Extras,
    /// Checksums of the folder's own copy of the model, and of the files that it was read from.
    pub inputs: u32,
    pub sources: Vec<(PathBuf, u32)>,
}

pub(super) fn write(
    out: &mut dyn Write,
    header: &mut Header,
    rest: impl FnOnce(&mut Archive) -> io::Result<()>,
) -> io::Result<()> {
    sealed::write(out, KIND, |out| {
        let mut archive = Archive::Writing(out);
        archive.item(header)?;
        rest(&mut archive)?;
        if let Archive::Writing(buffer) = &mut archive { buffer.flush() } else { Ok(()) }
    })
}

/// A checkpoint that has passed its checksum.
pub(super) struct Checkpoint {
    pub header: Header,
    bytes: Vec<u8>,
    rest_start: usize,
}

impl Checkpoint {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        ensure!(
            path.exists() || !folder.join(super::SUMMARY_FILE).exists(),
            "{} has no checkpoint to go on from, as a merged or a saved run has none; start a new run",
            folder.display()
        );
        ensure!(
            path.exists(),
            "{} has no checkpoint: its run was stopped before it began, so run its command again",
            folder.display()
        );
        let bytes = std::fs::read(&path).map_err(|cause| Error::unreadable(&path, cause))?;
        let content = sealed::content(&bytes, KIND, &path)?;
        let end = content.end;
        let (header, rest) =
            postcard::take_from_bytes(&bytes[content]).map_err(|cause| misread(io::Error::other(cause)))?;
        Ok(Self { header, rest_start: end - rest.len(), bytes })
    }

    pub fn rest(&self) -> Archive<'_> {
        Archive::Reading(&self.bytes[self.rest_start..])
    }
}
