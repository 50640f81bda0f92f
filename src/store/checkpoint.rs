//! The checkpoint's file: a signature, the format version, a header, the sampler's state, and a CRC-32 of all those.

use crate::archive::{Archive, misread};
use crate::error::ensure;
use crate::summary::FORMAT_VERSION;
use crate::{DeviceInfo, Error, Precision, Result};
use serde::{Deserialize, Serialize};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

pub(super) const FILE: &str = "checkpoint.bin";
const SIGNATURE: &[u8] = b"manychain checkpoint\n";

/// What a run's folder holds beside its draws, on request.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Extras {
    /// Each observed point's log likelihood at each draw, in `run.nc`.
    pub pointwise: bool,
    /// A draw of the observed data at each draw, in `run.nc`.
    pub predictive: bool,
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

struct Summing<'a> {
    out: &'a mut dyn Write,
    sum: crc32fast::Hasher,
}

impl Write for Summing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sum.update(bytes);
        self.out.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

pub(super) fn checksum(path: &Path) -> Option<u32> {
    std::fs::read(path).ok().map(|bytes| crc32fast::hash(&bytes))
}

pub(super) fn write(
    out: &mut dyn Write,
    header: &mut Header,
    rest: impl FnOnce(&mut Archive) -> io::Result<()>,
) -> io::Result<()> {
    let mut summing = Summing { out, sum: Default::default() };
    summing.write_all(SIGNATURE)?;
    summing.write_all(&FORMAT_VERSION.to_le_bytes())?;
    let mut archive = Archive::Writing(BufWriter::with_capacity(1 << 18, &mut summing));
    archive.item(header)?;
    rest(&mut archive)?;
    if let Archive::Writing(buffer) = &mut archive {
        buffer.flush()?;
    }
    drop(archive);
    summing.out.write_all(&summing.sum.finalize().to_le_bytes())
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
            path.exists(),
            "{} has no checkpoint: its run was stopped before it began, so run its command again",
            folder.display()
        );
        let bytes = std::fs::read(&path).map_err(|cause| Error::unreadable(&path, cause))?;
        let damaged =
            || Error::unreadable(&path, "the checkpoint is cut short or damaged, since its checksum does not match");
        let (summed, sum) = bytes.split_last_chunk().ok_or_else(damaged)?;
        let (version, rest) = summed.strip_prefix(SIGNATURE).and_then(<[u8]>::split_first_chunk).ok_or_else(damaged)?;
        if crc32fast::hash(summed) != u32::from_le_bytes(*sum) {
            return Err(damaged());
        }
        let version = u32::from_le_bytes(*version);
        ensure!(
            version == FORMAT_VERSION,
            "{} is in format {version}, and this manychain reads {FORMAT_VERSION}; upgrade it",
            path.display()
        );
        let (header, rest) = postcard::take_from_bytes(rest).map_err(|cause| misread(io::Error::other(cause)))?;
        Ok(Self { header, rest_start: summed.len() - rest.len(), bytes })
    }

    pub fn rest(&self) -> Archive<'_> {
        Archive::Reading(&self.bytes[self.rest_start..])
    }
}
