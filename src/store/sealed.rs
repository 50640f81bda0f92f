//! Binary files that show any damage: a signature, the format version, the content, and a CRC-32 of all those.

use crate::error::ensure;
use crate::summary::FORMAT_VERSION;
use crate::{Error, Result};
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::Path;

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

fn signature(kind: &str) -> String {
    format!("manychain {kind}\n")
}

/// `fill` must flush the buffer that it is given.
pub(super) fn write(
    out: &mut dyn Write,
    kind: &str,
    fill: impl FnOnce(BufWriter<&mut dyn Write>) -> io::Result<()>,
) -> io::Result<()> {
    let mut summing = Summing { out, sum: Default::default() };
    summing.write_all(signature(kind).as_bytes())?;
    summing.write_all(&FORMAT_VERSION.to_le_bytes())?;
    fill(BufWriter::with_capacity(1 << 18, &mut summing))?;
    summing.out.write_all(&summing.sum.finalize().to_le_bytes())
}

/// Where the content lies, if the bytes are whole. `place` names them in an error.
pub(super) fn content(bytes: &[u8], kind: &str, place: &Path) -> Result<Range<usize>> {
    let damaged =
        || Error::unreadable(place, format!("the {kind} is cut short or damaged, since its checksum does not match"));
    let (summed, sum) = bytes.split_last_chunk().ok_or_else(damaged)?;
    let (version, rest) =
        summed.strip_prefix(signature(kind).as_bytes()).and_then(<[u8]>::split_first_chunk).ok_or_else(damaged)?;
    if crc32fast::hash(summed) != u32::from_le_bytes(*sum) {
        return Err(damaged());
    }
    let version = u32::from_le_bytes(*version);
    ensure!(
        version == FORMAT_VERSION,
        "{} is in format {version}, and this manychain reads {FORMAT_VERSION}; upgrade it",
        place.display()
    );
    Ok(summed.len() - rest.len()..summed.len())
}
