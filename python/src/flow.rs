//! Normalising flows.

use crate::from_json;
use crate::model::Model;
use crate::options::Options;
use crate::run::Run;
use crate::threads::{Threads, detached};
use manychain::RunFolder;
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use std::path::PathBuf;

#[pyclass(frozen, module = "manychain._native")]
pub struct Flow(pub manychain::Flow);

#[pymethods]
impl Flow {
    #[new]
    fn new(run: &Run, options: Bound<PyDict>) -> PyResult<Self> {
        let (py, options, run) = (options.py(), Options(options), &run.0);
        let (training, threads) =
            (options.flow(run.model())?, Threads::for_model(run.model(), options.whole("threads")?));
        options.close()?;
        threads.run(py, || training.fit(run.columns(), run.weights())).map(Self)
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf, model: &Model) -> PyResult<Self> {
        detached(py, || manychain::Flow::load(path, &model.0)).map(Self)
    }

    #[staticmethod]
    fn in_folder(py: Python, path: PathBuf) -> PyResult<Option<Self>> {
        Ok(detached(py, || RunFolder::read_flow(path))?.map(Self))
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        detached(py, || self.0.save(path))
    }

    fn model(&self) -> Model {
        Model(self.0.model().clone())
    }

    fn fit<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        from_json(py, serde_json::json!(self.0.fit()))
    }

    fn draw<'py>(&self, py: Python<'py>, count: usize, seed: u64) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let rows = Threads::for_model(self.0.model(), None).run(py, || Ok(self.0.draw(count, seed)?.concat()))?;
        Ok(PyArray1::from_vec(py, rows))
    }

    fn log_densities<'py>(&self, values: PyReadonlyArray1<'py, f64>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (py, values) = (values.py(), values.as_array().to_vec());
        Ok(PyArray1::from_vec(py, detached(py, || self.0.log_densities(&values))?))
    }
}
