//! The run folder. docs/output.md describes its files.

mod netcdf;
mod stream;
mod text;

use crate::error::ensure;
use crate::summary::read_versioned;
use crate::{Block, ChainRun, Error, Flow, Model, NestedRun, Result, Summary};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

const MODEL_FILE: &str = "run.model";
const INPUTS_FILE: &str = "inputs.cbor";
const DRAWS_FILE: &str = "run.txt";
const FLOW_FILE: &str = "flow.json";
const SUMMARY_FILE: &str = "summary.json";

/// A folder that one run writes to. If it is dropped with nothing saved, it is left as it was found.
pub struct RunFolder {
    path: PathBuf,
    model: Model,
    was_created: bool,
    has_results: bool,
    draws: Option<stream::DrawFile>,
}

impl RunFolder {
    /// Claims a new or empty folder before the run starts, so that no result is overwritten or has nowhere to go.
    pub fn create(path: impl Into<PathBuf>, model: &Model) -> Result<Self> {
        let path: PathBuf = path.into();
        let refuse =
            |cause: io::Error| Error::Input(format!("cannot use {} as the run folder: {cause}", path.display()));
        ensure!(!path.as_os_str().is_empty(), "the run folder's name is empty");
        let was_created = !path.exists();
        fs::create_dir_all(&path).map_err(refuse)?;
        let is_empty = fs::read_dir(&path).map_err(refuse)?.next().is_none();
        ensure!(
            is_empty,
            "{} already holds files, and a run never overwrites any; name a new folder, or remove this one",
            path.display()
        );
        // Of two runs that start together, only one can create this file.
        let mut claim = File::create_new(path.join(MODEL_FILE)).map_err(refuse)?;
        let folder = Self { path, model: model.clone(), was_created, has_results: false, draws: None };
        claim.write_all(model.source().as_bytes()).map_err(|source| folder.failure(MODEL_FILE, source))?;
        Ok(folder)
    }

    /// Streams one step's draws to `draws.npy`.
    pub fn append(&mut self, block: Block) -> Result<()> {
        self.has_results = true;
        stream::append(&mut self.draws, &self.path.join(stream::FILE), block)
            .map_err(|source| self.failure(stream::FILE, source))
    }

    /// Writes a nested run for anesthetic and GetDist, and then its summary, which it returns.
    ///
    /// `before` is the time spent ahead of the run, which the summary counts as set-up.
    pub fn save_nested(mut self, run: &NestedRun, before: f64) -> Result<Summary> {
        let started = Instant::now();
        self.save_model(&run.variables, "nested")?;
        self.write("run_dead-birth.txt", |out| text::dead_birth(out, run))?;
        self.write(DRAWS_FILE, |out| text::getdist_nested(out, run))?;
        self.write("run.csv", |out| text::anesthetic_csv(out, run))?;
        self.save_summary(run.summary.clone(), before, started)
    }

    /// Writes chains for ArviZ and GetDist, and then their summary, as [`Self::save_nested`] does.
    pub fn save_chains(mut self, run: &ChainRun, before: f64) -> Result<Summary> {
        let started = Instant::now();
        self.save_model(&run.variables, "mcmc")?;
        self.write(DRAWS_FILE, |out| text::getdist_chains(out, run))?;
        self.write("run.nc", |out| netcdf::write(out, run))?;
        self.save_summary(run.summary.clone(), before, started)
    }

    /// Reads the summary of a finished run.
    pub fn read_summary(path: impl AsRef<Path>) -> Result<Summary> {
        let (folder, file) = (path.as_ref(), path.as_ref().join(SUMMARY_FILE));
        ensure!(folder.is_dir(), "{} is not a folder; name the one that `--out` made", folder.display());
        let unfinished =
            if folder.join(MODEL_FILE).exists() { "its run has not finished" } else { "it is not a run folder" };
        ensure!(file.exists(), "{} has no {SUMMARY_FILE}: {unfinished}", folder.display());
        read_versioned(&file, "summary")
    }

    /// Reads the model of a finished run, with its data and its overrides.
    pub fn read_model(path: impl AsRef<Path>) -> Result<Model> {
        Self::read_summary(&path)?;
        Model::read_stored(&path.as_ref().join(INPUTS_FILE))
    }

    /// Reads the columns of a finished run's draws, and a nested run's weights. Long chains are thinned.
    pub fn read_draws(path: impl AsRef<Path>) -> Result<(Vec<Vec<f64>>, Option<Vec<f64>>)> {
        let summary = Self::read_summary(&path)?;
        let (columns, weights) = text::read_getdist(&path.as_ref().join(DRAWS_FILE), summary.parameters.len())?;
        Ok((columns, summary.nested.map(|_| weights)))
    }

    /// Reads a run's flow, if one was saved.
    pub fn read_flow(path: impl AsRef<Path>) -> Result<Option<Flow>> {
        let file = path.as_ref().join(FLOW_FILE);
        file.exists().then(|| Flow::load(file, &Self::read_model(path)?)).transpose()
    }

    /// Saves a flow in a finished run's folder, in place of any earlier one.
    pub fn save_flow(path: impl Into<PathBuf>, flow: &Flow) -> Result<()> {
        let mut folder =
            Self { path: path.into(), was_created: false, has_results: true, draws: None, model: flow.model().clone() };
        folder.write(FLOW_FILE, |out| writeln!(out, "{}", flow.to_json()))
    }

    fn save_model(&mut self, variables: &[crate::Variable], sampler: &str) -> Result<()> {
        let model = self.model.clone();
        self.write(INPUTS_FILE, |out| model.write_stored(out))?;
        self.write("run.paramnames", |out| text::paramnames(out, variables))?;
        self.write("run.ranges", |out| text::ranges(out, variables))?;
        self.write("run.properties.ini", |out| writeln!(out, "sampler = {sampler}\nburn_removed = T"))
    }

    /// The summary comes last, so that a folder that has one is whole.
    fn save_summary(mut self, mut summary: Summary, before: f64, started: Instant) -> Result<Summary> {
        summary.seconds.setup += before;
        summary.seconds.total += before + started.elapsed().as_secs_f64();
        self.write(SUMMARY_FILE, |out| writeln!(out, "{}", summary.to_json()))?;
        Ok(summary)
    }

    /// A file gets its name only once it is complete.
    fn write(&mut self, name: &str, fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
        self.has_results = true;
        let partial = self.path.join(format!("{name}.partial"));
        let attempt = || {
            let mut out = BufWriter::new(File::create(&partial)?);
            fill(&mut out)?;
            out.flush()?;
            fs::rename(&partial, self.path.join(name))
        };
        attempt().map_err(|source| self.failure(name, source))
    }

    fn failure(&self, name: &str, source: io::Error) -> Error {
        Error::Write { path: self.path.join(name), source }
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        if !self.has_results && fs::remove_file(self.path.join(MODEL_FILE)).is_ok() && self.was_created {
            _ = fs::remove_dir(&self.path);
        }
    }
}
