//! Streams every draw to one NumPy file, of shape (draw, chain, column).

use crate::{Block, ChainRun, Error, Result};
use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

pub(super) const FILE: &str = "draws.npy";
/// The header has a fixed length, so that it can be rewritten as the file grows.
const HEADER_LEN: usize = 128;

pub(super) struct DrawFile(BufWriter<File>);

impl DrawFile {
    /// Takes up the file after its first `numbers`. Any draws beyond those will be made again.
    pub fn reopen(path: &Path, numbers: u64) -> Result<Option<Self>> {
        if numbers == 0 {
            return Ok(None);
        }
        let file = File::options().write(true).open(path).map_err(|cause| Error::unreadable(path, cause))?;
        match file.metadata().is_ok_and(|metadata| metadata.len() >= HEADER_LEN as u64 + 8 * numbers) {
            true => Ok(Some(Self(BufWriter::with_capacity(1 << 16, file)))),
            false => Err(Error::unreadable(path, "it is cut short, and lacks draws that the checkpoint counts on")),
        }
    }

    pub fn sync(&self) -> io::Result<()> {
        self.0.get_ref().sync_data()
    }
}

/// After each block the file is a whole array, so a run that is killed keeps what it had made.
pub(super) fn append(open: &mut Option<DrawFile>, path: &Path, block: Block) -> io::Result<()> {
    let DrawFile(file) = match open.take().filter(|_| block.first_draw > 0) {
        Some(file) => open.insert(file),
        None if block.first_draw == 0 => open.insert(DrawFile(BufWriter::with_capacity(1 << 16, File::create(path)?))),
        None => return Err(io::Error::other("the earlier draws were not appended")),
    };
    let Block { first_draw, chains, width, rows, .. } = block;
    let count = rows.len() / (chains * width);
    file.seek(SeekFrom::Start((HEADER_LEN + 8 * first_draw * chains * width) as u64))?;
    for (draw, chain) in (0..count).flat_map(|draw| (0..chains).map(move |chain| (draw, chain))) {
        file.write_all(bytemuck::cast_slice(&rows[(chain * count + draw) * width..][..width]))?;
    }
    let order = if cfg!(target_endian = "little") { '<' } else { '>' };
    let description = format!(
        "{{'descr': '{order}f8', 'fortran_order': False, 'shape': ({}, {chains}, {width}), }}",
        first_draw + count
    );
    file.rewind()?;
    file.write_all(b"\x93NUMPY\x01\x00")?;
    file.write_all(&(HEADER_LEN as u16 - 10).to_le_bytes())?;
    writeln!(file, "{description:<0$}", HEADER_LEN - 11)?;
    file.flush()
}

/// The whole file, from a run's draws in memory.
pub(super) fn write_all(path: &Path, run: &ChainRun) -> io::Result<()> {
    const BLOCK_VALUES: usize = 1 << 18;
    let (columns, chains, length, mut file) = (&run.kept.columns, run.chains(), run.draws(), None);
    let count = BLOCK_VALUES.div_ceil(chains * columns.len());
    (0..length).step_by(count).try_for_each(|first_draw| {
        let own = |chain: usize| chain * length + first_draw..chain * length + length.min(first_draw + count);
        let rows: Vec<f64> =
            (0..chains).flat_map(own).flat_map(|row| columns.iter().map(move |column| column[row])).collect();
        append(&mut file, path, Block { first_draw, chains, width: columns.len(), rows: &rows })
    })
}
