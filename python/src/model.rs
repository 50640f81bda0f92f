//! Building and inspecting models.

use crate::black_box::PythonBox;
use crate::from_json;
use crate::threads::{Threads, detached};
use manychain::{BUILT_IN_MODELS, LogDensity, ModelBuilder, PriorCheck};
use numpy::{PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use serde_json::json;
use std::path::PathBuf;
use std::sync::Arc;

#[pyclass(module = "manychain._native")]
pub struct Builder(ModelBuilder);

impl Builder {
    fn change(&mut self, change: impl FnOnce(ModelBuilder) -> ModelBuilder) {
        self.0 = change(std::mem::replace(&mut self.0, ModelBuilder::new("")));
    }
}

#[pymethods]
impl Builder {
    #[new]
    fn new(source: &str) -> Self {
        Self(ModelBuilder::new(source))
    }

    #[staticmethod]
    fn open(py: Python, path: PathBuf) -> PyResult<Self> {
        detached(py, || ModelBuilder::open(path)).map(Self)
    }

    fn wanted(&self, py: Python) -> PyResult<Vec<[String; 2]>> {
        detached(py, || self.0.wanted())
    }

    /// `values` is in C's order.
    fn numbers(&mut self, name: &str, values: PyReadonlyArrayDyn<f64>, are_truths: bool) -> PyResult<()> {
        let (shape, values) = (values.shape(), values.as_slice()?);
        self.change(|builder| match are_truths {
            true => builder.truths(name, shape, values.iter().map(|&value| value != 0.0)),
            false => builder.array(name, shape, values),
        });
        Ok(())
    }

    fn labels(&mut self, name: &str, labels: Vec<String>, order: Vec<String>) {
        self.change(|builder| builder.ordered_labels(name, labels, order));
    }

    fn data_file(&mut self, path: PathBuf) {
        self.change(|builder| builder.data_file(path));
    }

    fn set(&mut self, name: &str, values: Vec<f64>) {
        self.change(|builder| builder.set(name, &values));
    }

    fn fix(&mut self, name: &str, values: Vec<f64>) {
        self.change(|builder| builder.fix(name, &values));
    }

    fn build(&self, py: Python) -> PyResult<Model> {
        detached(py, || self.0.build()).map(Model)
    }
}

#[pyclass(frozen, module = "manychain._native")]
pub struct Model(pub manychain::Model);

#[pymethods]
impl Model {
    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        detached(py, || manychain::Model::from_bytes(bytes)).map(Self)
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    fn with_black_box(&self, black_box: Bound<PyAny>) -> PyResult<Self> {
        Ok(Self(self.0.clone().with_black_box(Arc::new(PythonBox::new(black_box)?))))
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn source(&self) -> &str {
        self.0.source()
    }

    fn column_names(&self) -> Vec<String> {
        self.0.column_names()
    }

    /// Each one's name, its shape, and whether it is derived.
    fn variables(&self) -> Vec<(&str, &[usize], bool)> {
        self.0.variables().map(|variable| (&*variable.name, &*variable.shape, variable.derived)).collect()
    }

    fn log_density(&self, py: Python, values: Vec<f64>) -> PyResult<(f64, f64)> {
        let LogDensity { prior, likelihood } =
            Threads::for_model(&self.0, None).run(py, || self.0.log_density(&values))?;
        Ok((prior, likelihood))
    }

    fn check<'py>(&self, py: Python<'py>, seed: u64) -> PyResult<Bound<'py, PyAny>> {
        from_json(py, json!(Threads::for_model(&self.0, None).run(py, || PriorCheck::new(&self.0, seed))?))
    }
}

#[pyfunction]
pub fn built_in_models() -> Vec<(&'static str, &'static str)> {
    BUILT_IN_MODELS.iter().map(|model| (model.name, model.source)).collect()
}
