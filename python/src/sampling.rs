//! Runs, with pauses for Ctrl-C and for the progress bar.

use crate::errors::InputError;
use crate::from_json;
use crate::model::Model;
use crate::options::Options;
use crate::run::Run;
use crate::threads::{Kept, Threads, detached};
use manychain::{Device, Extras, Progress, RunFolder, Sampling, Settings};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const PAUSE_EVERY: Duration = Duration::from_millis(100);

/// A device stays open, and remembers its compiled kernels.
fn open(name: String) -> manychain::Result<Device> {
    static DEVICES: Kept<String, Device> = Kept::new();
    DEVICES.get(name.clone(), || Device::named(&name)).cloned()
}

/// The GPUs, best first, and then the CPU. A GPU's place in this list is its `device`.
#[pyfunction]
pub fn devices(py: Python) -> PyResult<Bound<PyAny>> {
    from_json(py, serde_json::json!(detached(py, || Ok(Device::list()))?))
}

/// What any run takes, new or resumed. The watcher is a `manychain._progress.Watcher`.
struct Driver<'py> {
    threads: Threads,
    device: Option<String>,
    interval: Option<Duration>,
    watcher: Bound<'py, PyAny>,
}

impl<'py> Driver<'py> {
    fn new(model: &Model, options: &Options<'py>, watcher: Bound<'py, PyAny>) -> PyResult<Self> {
        let interval = options.number("checkpoint_every")?.map(|seconds| Duration::try_from_secs_f64(seconds.min(1e9)));
        Ok(Self {
            threads: Threads::for_model(&model.0, options.whole("threads")?),
            device: options.text("device")?,
            interval: interval.transpose().map_err(|_| InputError::new_err("`checkpoint_every` cannot be negative"))?,
            watcher,
        })
    }

    /// A run whose files cannot be written still comes back, with the reason.
    fn drive(&self, mut sampling: Sampling) -> PyResult<(Run, Option<String>)> {
        let py = self.watcher.py();
        self.interval.into_iter().for_each(|interval| sampling.checkpoint_every(interval));
        if let Some(note) = sampling.size_note() {
            self.watcher.call_method1("tell", (note,))?;
        }
        let advance = |sampling: &mut Sampling| {
            let started = Instant::now();
            while sampling.step()? {
                if started.elapsed() >= PAUSE_EVERY {
                    return Ok(Some(sampling.progress()));
                }
            }
            Ok(None)
        };
        while let Some(Progress { fraction, warming_up, log_evidence, .. }) =
            self.threads.run(py, || advance(&mut sampling))?
        {
            let shown = || self.watcher.call_method1("show", (fraction, warming_up, log_evidence));
            if let Err(stop) = py.check_signals().and_then(|()| shown()) {
                self.threads.run(py, || sampling.checkpoint())?;
                return Err(stop);
            }
        }
        let (run, unsaved) = self.threads.run(py, || sampling.finish(Duration::ZERO))?;
        Ok((Run(run), unsaved.map(|error| error.to_string())))
    }
}

#[pyfunction]
pub fn start<'py>(
    model: &Model,
    is_nested: bool,
    options: Bound<'py, PyDict>,
    out: Option<PathBuf>,
    watcher: Bound<'py, PyAny>,
) -> PyResult<(Run, Option<String>)> {
    let (py, options) = (options.py(), Options(options));
    let driver = Driver::new(model, &options, watcher)?;
    let settings: Settings =
        if is_nested { options.nested(&model.0)?.into() } else { options.chains(&model.0)?.into() };
    let (precision, extras) = (options.choice("precision")?.unwrap_or_default(), options.extras()?);
    options.close()?;
    if out.is_none() && (extras.pointwise || extras.predictive || driver.interval.is_some()) {
        return Err(InputError::new_err("`pointwise`, `predictive` and `checkpoint_every` need `out`"));
    }
    let name = driver.device.clone().unwrap_or("auto".into());
    if model.0.black_box().is_some() {
        driver.watcher.call_method1("expect", (driver.threads.run(py, || settings.likely_evaluations())?,))?;
    }
    driver.drive(driver.threads.run(py, || {
        let device = open(name)?.precision(precision)?;
        let folder = out.map(|path| RunFolder::create(path, &model.0)).transpose()?;
        Sampling::start(settings, &device, folder.map(|folder| folder.with(extras)))
    })?)
}

#[pyfunction]
pub fn resume<'py>(
    model: &Model,
    options: Bound<'py, PyDict>,
    path: PathBuf,
    watcher: Bound<'py, PyAny>,
) -> PyResult<(Run, Option<String>)> {
    let (py, options) = (options.py(), Options(options));
    let (driver, depth) = (Driver::new(model, &options, watcher)?, options.number("depth")?);
    options.close()?;
    let name = driver.device.clone();
    driver.drive(driver.threads.run(py, || {
        Sampling::resume(RunFolder::reopen(path)?, &model.0, name.map(open).transpose()?.as_ref(), depth)
    })?)
}

impl Options<'_> {
    fn extras(&self) -> PyResult<Extras> {
        Ok(Extras {
            pointwise: self.truth("pointwise")? == Some(true),
            predictive: self.truth("predictive")? == Some(true),
        })
    }
}
