//! A run that keeps its folder up to date, and can be taken up again from it.

use super::checkpoint::{self, Checkpoint, Header};
use super::stream::{self, DrawFile};
use super::{INPUTS_FILE, RunFolder, sealed};
use crate::error::ensure;
use crate::sampler::State;
use crate::{Device, Error, Model, Precision, Progress, Result, Run, Settings, Summary};
use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

/// Checkpoints are this far apart, or this many times as far as one takes to write.
const INTERVAL: Duration = Duration::from_millis(500);
const SPARING: u32 = 40;

/// A run of either kind, stepped from your own loop, with checkpoints and files if it has a folder.
///
/// On one device, a run that is resumed from any checkpoint ends as it would have without the break.
pub struct Sampling<'a> {
    settings: Settings<'a>,
    state: State<'a>,
    keeper: Option<Keeper>,
    is_running: bool,
}

struct Keeper {
    folder: RunFolder,
    header: Header,
    draws: Option<DrawFile>,
    interval: Option<Duration>,
    due: Instant,
}

impl Keeper {
    fn new(folder: RunFolder, header: Header) -> Self {
        Self { folder, header, draws: None, interval: None, due: Instant::now() + INTERVAL }
    }

    /// A `durable` checkpoint outlasts a power cut too, and so do the files that it counts on.
    fn checkpoint(&mut self, settings: &mut Settings, state: Option<&mut State>, durable: bool) -> Result<()> {
        let started = Instant::now();
        if let Some(state) = &state {
            self.header.device = Some((state.device().info(), state.device().chosen_precision()));
        }
        let state = state.filter(|state| state.is_under_way());
        self.header.has_state = state.is_some();
        self.folder.write(checkpoint::FILE, |out| {
            checkpoint::write(out, &mut self.header, |archive| {
                settings.exchange(archive)?;
                state.map_or(Ok(()), |state| state.save(archive))
            })?;
            if durable {
                std::io::Write::flush(out)?;
                File::options().append(true).open(self.folder.path.join(INPUTS_FILE))?.sync_all()?;
                self.draws.iter().try_for_each(DrawFile::sync)?;
                out.get_ref().sync_all()?;
            }
            Ok(())
        })?;
        self.due = Instant::now() + self.interval.unwrap_or(INTERVAL.max(SPARING * started.elapsed()));
        Ok(())
    }
}

fn gigabytes(numbers: u64) -> String {
    format!("{:.1} GB", 8e-9 * numbers as f64)
}

impl<'a> Sampling<'a> {
    /// Compiles the model and starts. With a folder, the run can be resumed from the moment that this is called.
    pub fn start(settings: impl Into<Settings<'a>>, device: &Device, folder: Option<RunFolder>) -> Result<Self> {
        let mut settings = settings.into();
        settings.fix_seed();
        let device = &settings.choose(device)?;
        let mut keeper = folder.map(|folder| {
            let summed = |path: &std::path::PathBuf| {
                Some((path.clone(), sealed::checksum(path).filter(|_| path.to_str().is_some())?))
            };
            let header = Header {
                is_nested: matches!(settings, Settings::Nested(_)),
                has_state: false,
                device: Some((device.info(), device.chosen_precision())),
                extras: folder.extras,
                inputs: sealed::checksum(&folder.path.join(INPUTS_FILE)).unwrap_or(0),
                sources: settings.model().files().iter().filter_map(summed).collect(),
            };
            Keeper::new(folder, header)
        });
        if let Some(keeper) = &mut keeper {
            keeper.header.extras.check(settings.model())?;
            keeper.checkpoint(&mut settings, None, false)?;
        }
        Self { state: settings.start(device, None)?, settings, keeper, is_running: true }.with_room()
    }

    /// Takes up a run from its folder's checkpoint, by default on the device that it was on.
    ///
    /// `model` must be the one that it began with, as [`RunFolder::read_model`] gives it. With `depth`, a nested
    /// run goes on at least until ln X = -depth, also if it had finished.
    pub fn resume(folder: RunFolder, model: &'a Model, device: Option<&Device>, depth: Option<f64>) -> Result<Self> {
        model.need_likelihood()?;
        let is_finished = RunFolder::is_finished(&folder.path);
        let is_nested = !is_finished || RunFolder::read_summary(&folder.path)?.nested.is_some();
        ensure!(
            !is_finished || is_nested && depth.is_some(),
            "the run in {} has finished, and only a nested one can go on, to a greater `--depth`",
            folder.path.display()
        );
        let saved = folder.read_checkpoint(model)?;
        let (mut archive, header) = (saved.rest(), saved.header.clone());
        let mut settings = Settings::read(model, header.is_nested, &mut archive)?;
        if let Some(depth) = depth {
            let Settings::Nested(own) = settings else {
                return Err(Error::Input("`--depth` is for nested runs, and this is a run of chains".into()));
            };
            settings = own.depth(depth).into();
        }
        let (info, precision) = header.device.clone().unwrap_or((Device::cpu().info(), Precision::Auto));
        let device = device.cloned().map_or_else(|| Device::reopen(&info), Ok)?.precision(precision)?;
        let mut state = settings.start(&device, header.has_state.then_some(&mut archive))?;
        let mut keeper = Keeper::new(folder.with(header.extras), header);
        keeper.draws = DrawFile::reopen(&keeper.folder.path.join(stream::FILE), state.sizes().0[0])?;
        if depth.is_some() {
            keeper.checkpoint(&mut settings, Some(&mut state), true)?;
        }
        if is_finished {
            keeper.folder.unfinish()?;
        }
        Self { settings, state, keeper: Some(keeper), is_running: true }.with_room()
    }

    /// Refuses a run whose draws the disk cannot hold.
    fn with_room(self) -> Result<Self> {
        let ([made, planned], _) = self.state.sizes();
        if let Some((path, Ok(free))) =
            self.keeper.as_ref().map(|keeper| (&keeper.folder.path, fs4::available_space(&keeper.folder.path)))
        {
            ensure!(
                planned - made <= free / 8,
                "the draws of all the chains need {} in {}, where {} is free; use fewer `--draws` or `--chains`, or another `--out`",
                gigabytes(planned - made),
                path.display(),
                gigabytes(free / 8)
            );
        }
        Ok(self)
    }

    /// Fixes the time between checkpoints. Otherwise it is half a second, or 40 times what one takes to write.
    pub fn checkpoint_every(&mut self, interval: Duration) {
        if let Some(keeper) = &mut self.keeper {
            (keeper.interval, keeper.due) = (Some(interval), Instant::now() + interval);
        }
    }

    /// Why an automatic device became the CPU, if it did.
    pub fn device_note(&self) -> Option<&'static str> {
        self.state.device().remark
    }

    /// What becomes of the draws, if there will be too many for memory.
    pub fn size_note(&self) -> Option<String> {
        let ([_, planned], thin) = self.state.sizes();
        let rest =
            if self.keeper.is_some() { "all stream to draws.npy" } else { "`--out` would keep them all on disk" };
        (thin > 1)
            .then(|| format!("the draws will come to {}; memory keeps one in {thin}, and {rest}", gigabytes(planned)))
    }

    /// Takes one step, and writes what is due. False once the run has ended.
    pub fn step(&mut self) -> Result<bool> {
        let made_before = self.state.sizes().0[0];
        self.is_running = self.is_running && self.state.step()?;
        let Some(keeper) = self.keeper.as_mut().filter(|_| self.is_running) else { return Ok(self.is_running) };
        keeper.folder.has_results = true;
        if let Some(block) = self.state.latest() {
            let path = keeper.folder.path.join(stream::FILE);
            stream::append(&mut keeper.draws, &path, block)
                .map_err(|source| keeper.folder.failure(stream::FILE, source))?;
        }
        // Discarded draws will be overwritten, so no checkpoint may still count on them.
        if Instant::now() >= keeper.due || made_before >= self.state.sizes().0[0].max(1) {
            self.checkpoint()?;
        } else if self.state.is_at_depth() {
            keeper.checkpoint(&mut self.settings, Some(&mut self.state), false)?;
        }
        Ok(true)
    }

    /// Writes a checkpoint now, if the run has a folder and has not ended.
    pub fn checkpoint(&mut self) -> Result<()> {
        let Some(keeper) = self.keeper.as_mut().filter(|_| self.is_running) else { return Ok(()) };
        keeper.folder.has_results = true;
        keeper.checkpoint(&mut self.settings, Some(&mut self.state), true)
    }

    /// How far the run has got.
    pub fn progress(&self) -> Progress {
        self.state.progress()
    }

    /// The results so far, which are not trusted unless the run has ended. It writes nothing.
    pub fn stop(self) -> Result<Run> {
        self.state.stop()
    }

    /// Takes the remaining steps, and writes the files. If those fail, the run comes with the error.
    ///
    /// `before` is the time spent ahead of the run, which the summary counts as set-up.
    pub fn finish(mut self, before: Duration) -> Result<(Run, Option<Error>)> {
        while self.step()? {}
        let (mut run, started) = (self.state.stop()?, Instant::now());
        let mut folder = self.keeper.map(|keeper| keeper.folder);
        folder.iter_mut().for_each(|folder| folder.has_results = true);
        let saved = folder.iter().try_for_each(|folder| folder.save_draws(&run));
        let seconds = &mut run.summary_mut().seconds;
        seconds.setup += before.as_secs_f64();
        seconds.total += (before + started.elapsed()).as_secs_f64();
        let saved = saved.and_then(|()| folder.iter().try_for_each(|folder| folder.save_summary(run.summary())));
        // A nested run keeps its last checkpoint, from which it can go deeper.
        if let (Some(folder), Run::Chains(_), Ok(())) = (&folder, &run, &saved) {
            _ = std::fs::remove_file(folder.path.join(checkpoint::FILE));
        }
        Ok((run, saved.err()))
    }
}

/// The results at a folder's checkpoint. It needs no GPU, and no file outside the folder.
pub(super) fn partial_summary(folder: &Path) -> Result<Summary> {
    let (saved, model) = (Checkpoint::read(folder)?, Model::read_stored_for_summary(&folder.join(INPUTS_FILE))?);
    ensure!(
        saved.header.has_state,
        "the run in {} has not finished, and has saved no draws yet; `manychain resume` it",
        folder.display()
    );
    ensure!(
        sealed::checksum(&folder.join(INPUTS_FILE)) == Some(saved.header.inputs),
        "{INPUTS_FILE} in {} has changed since the run began",
        folder.display()
    );
    let mut archive = saved.rest();
    let run = Settings::read(&model, saved.header.is_nested, &mut archive)?
        .start(&Device::cpu(), Some(&mut archive))?
        .stop()?;
    let mut summary = run.summary().clone();
    if let Some((info, precision)) = &saved.header.device {
        let is_single = info.kind == crate::DeviceKind::Gpu || *precision == Precision::F32;
        (summary.device, summary.precision) = (info.clone(), if is_single { "f32" } else { "f64" }.into());
    }
    Ok(summary)
}
