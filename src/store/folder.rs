//! A run folder as its one writer holds it.

use super::checkpoint::{self, Checkpoint, Extras};
use super::{FLOW_FILE, INPUTS_FILE, MODEL_FILE, SUMMARY_FILE, netcdf, sealed, stream, text, whole};
use crate::error::ensure;
use crate::{Error, Flow, Model, Result, Run, Summary};
use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

/// What a run writes before its first step.
const FIRST_FILES: [&str; 3] = [checkpoint::FILE, INPUTS_FILE, MODEL_FILE];

/// A folder that one run writes to, through [`crate::Sampling`]. No other process can write to it meanwhile.
/// If it is dropped before the run's first step, it is left as it was found.
pub struct RunFolder {
    pub(super) path: PathBuf,
    pub(super) extras: Extras,
    pub(super) has_results: bool,
    was_created: bool,
    /// False if `run.model` was there already, when it may be the user's own file.
    owns_model: bool,
    lock: File,
}

fn lock(path: &Path, may_create: bool) -> Result<File> {
    let refuse = |cause: io::Error| Error::Input(format!("cannot use {} as the run folder: {cause}", path.display()));
    let file =
        File::options().write(true).create(may_create).truncate(false).open(path.join(MODEL_FILE)).map_err(refuse)?;
    // Some network file systems have no locks. There only the check for an empty folder stands.
    let is_taken = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
    ensure!(!is_taken, "another process is writing to {}; wait for it, or stop it", path.display());
    Ok(file)
}

/// Whether a folder is empty, but for what this model's run leaves if it is killed before its first checkpoint.
fn is_unused(path: &Path, model: &Model) -> io::Result<bool> {
    let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    let is_first = |name: &str| name != checkpoint::FILE && FIRST_FILES.contains(&name.trim_end_matches(".partial"));
    let is_own =
        || fs::read(path.join(MODEL_FILE)).is_ok_and(|text| text.is_empty() || text == model.source().as_bytes());
    Ok(names.is_empty() || names.iter().all(|name| is_first(&name.to_string_lossy())) && is_own())
}

impl RunFolder {
    /// Claims a new or empty folder before the run starts, so that no result is overwritten or has nowhere to go.
    pub fn create(path: impl Into<PathBuf>, model: &Model) -> Result<Self> {
        let path: PathBuf = path.into();
        let refuse =
            |cause: io::Error| Error::Input(format!("cannot use {} as the run folder: {cause}", path.display()));
        ensure!(!path.as_os_str().is_empty(), "the run folder's name is empty");
        let (was_created, owns_model) = (!path.exists(), !path.join(MODEL_FILE).exists());
        fs::create_dir_all(&path).map_err(refuse)?;
        let check = || {
            let choice = if Self::is_resumable(&path) { "`manychain resume` it" } else { "remove this one" };
            let is_unused = is_unused(&path, model).map_err(refuse)?;
            ensure!(
                is_unused,
                "{} already holds files, and a run never overwrites any; name a new folder, or {choice}",
                path.display()
            );
            Ok(())
        };
        // Another run may have begun and ended between the first check and the lock.
        let mut file = check().and_then(|()| lock(&path, true))?;
        check()?;
        let written = file.write_all(model.source().as_bytes());
        let folder = Self { path, extras: Extras::default(), has_results: false, was_created, owns_model, lock: file };
        written.map_err(|source| folder.failure(MODEL_FILE, source))?;
        folder.write(INPUTS_FILE, |out| model.write_stored(out))?;
        Ok(folder)
    }

    /// Claims the folder of an earlier run.
    pub fn reopen(path: impl Into<PathBuf>) -> Result<Self> {
        let path: PathBuf = path.into();
        super::check_folder(&path)?;
        Ok(Self {
            lock: lock(&path, false)?,
            path,
            extras: Extras::default(),
            has_results: true,
            was_created: false,
            owns_model: false,
        })
    }

    /// Asks for pointwise log likelihoods or predictive draws.
    pub fn with(mut self, extras: Extras) -> Self {
        self.extras = extras;
        self
    }

    /// Saves a flow, in place of any earlier one.
    pub fn save_flow(&self, flow: &Flow) -> Result<()> {
        self.write(FLOW_FILE, |out| writeln!(out, "{}", flow.to_json()))
    }

    /// Reads the checkpoint, and refuses one whose model or data has changed. A file that is gone is not needed.
    pub(super) fn read_checkpoint(&self, model: &Model) -> Result<Checkpoint> {
        let found = Checkpoint::read(&self.path)?;
        let mut stored = Vec::new();
        model.write_stored(&mut stored).map_err(|source| self.failure(INPUTS_FILE, source))?;
        let is_edited = fs::read(self.path.join(MODEL_FILE)).is_ok_and(|text| text != model.source().as_bytes());
        let is_changed = |(path, sum): &&(PathBuf, u32)| sealed::checksum(path).is_some_and(|now| now != *sum);
        let changed = found.header.sources.iter().find(is_changed).map(|(path, _)| path.clone());
        let changed = changed.or(is_edited.then(|| self.path.join(MODEL_FILE)));
        if let Some(path) = changed {
            return Err(Error::Input(format!(
                "{} has changed since the run began, so the run is not of that model or data; restore the file, or start a new run",
                path.display()
            )));
        }
        ensure!(
            crc32fast::hash(&stored) == found.header.inputs,
            "the model or its data is not the one that the run in {} began with",
            self.path.display()
        );
        Ok(found)
    }

    /// Writes the file that chains stream to, for a run in memory that still holds all its draws.
    pub(super) fn save_unstreamed(&self, run: &Run) -> Result<()> {
        match run {
            Run::Chains(run) if run.summary.mcmc.as_ref().is_some_and(|details| details.thin == 1) => {
                stream::write_all(&self.path.join(stream::FILE), run)
                    .map_err(|source| self.failure(stream::FILE, source))
            }
            _ => Ok(()),
        }
    }

    /// Writes the draws for manychain itself, and the files for anesthetic, GetDist and ArviZ.
    pub(super) fn save_draws(&self, run: &Run) -> Result<()> {
        let (mut own, mut texts) = (Ok(()), Ok(()));
        // The netCDF file may call the model's functions, which must stay on this thread.
        let netcdf = rayon::in_place_scope(|scope| {
            scope.spawn(|_| own = whole::write_in(self, run));
            scope.spawn(|_| texts = self.save_texts(run));
            self.write("run.nc", |out| netcdf::write(out, run, self.extras))
        });
        own.and(texts).and(netcdf)
    }

    fn save_texts(&self, run: &Run) -> Result<()> {
        let sampler = if matches!(run, Run::Nested(_)) { "nested" } else { "mcmc" };
        self.write("run.paramnames", |out| text::paramnames(out, run.model()))?;
        self.write("run.ranges", |out| text::ranges(out, run.model()))?;
        self.write("run.properties.ini", |out| writeln!(out, "sampler = {sampler}\nburn_removed = T"))?;
        match run {
            Run::Nested(run) => {
                let dead = || self.write("run_dead-birth.txt", |out| text::dead_birth(out, run));
                let csv = || self.write("run.csv", |out| text::anesthetic_csv(out, run));
                let (dead, csv) = rayon::join(dead, csv);
                dead.and(csv)?;
                self.write("run.txt", |out| text::getdist_nested(out, run))
            }
            Run::Chains(run) => self.write("run.txt", |out| text::getdist_chains(out, run)),
        }
    }

    /// It comes last, so that a folder that has one is whole.
    pub(super) fn save_summary(&self, summary: &Summary) -> Result<()> {
        self.write(SUMMARY_FILE, |out| writeln!(out, "{}", summary.to_json()))
    }

    /// Marks a finished run as under way again. Its flow is of the old draws, and is set aside.
    pub(super) fn unfinish(&self) -> Result<()> {
        _ = fs::rename(self.path.join(FLOW_FILE), self.path.join("flow.old.json"));
        fs::remove_file(self.path.join(SUMMARY_FILE)).map_err(|source| self.failure(SUMMARY_FILE, source))
    }

    /// A file gets its name only once it is complete.
    pub(super) fn write(&self, name: &str, fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
        let partial = self.path.join(format!("{name}.partial"));
        let attempt = || {
            let mut out = BufWriter::new(File::create(&partial)?);
            fill(&mut out)?;
            out.flush()?;
            fs::rename(&partial, self.path.join(name))
        };
        attempt().inspect_err(|_| _ = fs::remove_file(&partial)).map_err(|source| self.failure(name, source))
    }

    pub(super) fn failure(&self, name: &str, source: io::Error) -> Error {
        Error::Write { path: self.path.join(name), source }
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        if !self.has_results {
            let own = FIRST_FILES.iter().filter(|&&name| name != MODEL_FILE || self.owns_model);
            own.for_each(|name| _ = fs::remove_file(self.path.join(name)));
            if self.was_created {
                _ = fs::remove_dir(&self.path);
            }
        }
        // Closing the file would not do: a process that was forked meanwhile shares the lock.
        _ = self.lock.unlock();
    }
}
