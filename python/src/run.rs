//! Finished runs.

use crate::errors::InputError;
use crate::flow::Flow;
use crate::from_json;
use crate::model::Model;
use crate::threads::{Threads, detached};
use manychain::{Comparison, Extras, Heading, Report, RunFolder, render};
use numpy::ndarray::ArrayView1;
use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyList;
use serde_json::json;
use std::path::PathBuf;

type Array<'py> = Bound<'py, PyArray1<f64>>;

#[pyclass(frozen, module = "manychain._native")]
pub struct Run(pub manychain::Run);

/// A read-only array over some of a run's own numbers, which keeps the run alive.
fn view<'py>(run: &Bound<'py, Run>, part: impl FnOnce(&manychain::Run) -> &[f64]) -> Array<'py> {
    // SAFETY: the numbers belong to the run, which is frozen, so they neither move nor change while it lives.
    #[allow(unsafe_code, reason = "it is NumPy's one way to share memory")]
    let array = unsafe { PyArray1::borrow_from_array(&ArrayView1::from(part(&run.get().0)), run.clone().into_any()) };
    array.readwrite().make_nonwriteable();
    array
}

/// What each draw has beside its columns.
fn stats(run: &manychain::Run) -> Vec<(&str, &[f64])> {
    match run {
        manychain::Run::Nested(run) => {
            vec![("weight", run.weights()), ("log_likelihood", run.log_likelihoods()), ("birth", run.births())]
        }
        manychain::Run::Chains(run) => [("lp", run.log_densities())].into_iter().chain(run.stats()).collect(),
    }
}

#[pymethods]
impl Run {
    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        detached(py, || RunFolder::read_run(path)).map(Self)
    }

    #[staticmethod]
    fn is_finished(path: PathBuf) -> bool {
        RunFolder::is_finished(path)
    }

    #[staticmethod]
    fn is_resumable(path: PathBuf) -> bool {
        RunFolder::is_resumable(path)
    }

    #[staticmethod]
    fn read_model(py: Python, path: PathBuf) -> PyResult<Model> {
        detached(py, || RunFolder::read_model(path)).map(Model)
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        detached(py, || manychain::Run::from_bytes(bytes)).map(Self)
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        detached(py, || Ok(self.0.to_bytes()))
    }

    fn save(&self, py: Python, path: PathBuf, pointwise: bool, predictive: bool) -> PyResult<()> {
        detached(py, || self.0.save(path, Extras { pointwise, predictive }))
    }

    #[staticmethod]
    fn merge(py: Python, runs: Vec<Py<Self>>) -> PyResult<Self> {
        detached(py, || manychain::Run::merge(&runs.iter().map(|run| &run.get().0).collect::<Vec<_>>())).map(Self)
    }

    #[staticmethod]
    fn compare(py: Python, runs: Vec<(String, Py<Self>)>) -> PyResult<Bound<PyAny>> {
        let runs: Vec<_> = runs.iter().map(|(name, run)| (name.as_str(), &run.get().0)).collect();
        from_json(py, detached(py, || Comparison::new(&runs))?.to_json())
    }

    fn loo<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let loo = detached(py, || self.0.loo())?;
        let found = from_json(py, json!(loo))?;
        found.set_item("pointwise", PyArray1::from_vec(py, loo.pointwise))?;
        found.set_item("pareto_k", PyArray1::from_vec(py, loo.pareto_k))?;
        Ok(found)
    }

    fn report(&self, py: Python, path: PathBuf, flow: Option<&Flow>) -> PyResult<()> {
        let report = flow.map(|flow| &flow.0).into_iter().fold(Report::new(&self.0), Report::flow);
        Threads::for_model(self.0.model(), None).run(py, || report.save(path))
    }

    fn table(&self, format: &str) -> PyResult<String> {
        let write = match format {
            "text" => render::text,
            "csv" => render::csv,
            "markdown" => render::markdown,
            "latex" => render::latex,
            _ => {
                return Err(InputError::new_err(format!(
                    "the formats are text, csv, markdown and latex, not {format:?}"
                )));
            }
        };
        Ok(write(self.0.summary()))
    }

    /// The table's cells, and the verdict.
    fn cells(&self) -> (Vec<Vec<String>>, &'static str) {
        let summary = self.0.summary();
        (render::rows(summary), render::verdict(summary.trusted, &summary.warnings))
    }

    /// For each column: its name and label for anesthetic and GetDist, its bounds, and whether it is derived or periodic.
    fn headings(&self) -> Vec<(String, String, [f64; 2], bool, bool)> {
        let variables = self.0.model().variables().flat_map(|own| std::iter::repeat_n(own, own.size()));
        let headings = Heading::of_columns(self.0.model()).into_iter().zip(variables);
        headings
            .map(|(Heading { name, label, .. }, own)| (name, label, own.bounds, own.derived, own.periodic))
            .collect()
    }

    /// ArviZ's arrays: each one's group, name, axes with their coordinates, and values.
    fn arrays<'py>(&self, py: Python<'py>, pointwise: bool, predictive: bool) -> PyResult<Bound<'py, PyList>> {
        let (mut arrays, list) = (Vec::new(), PyList::empty(py));
        detached(py, || {
            self.0.for_each_array(Extras { pointwise, predictive }, |array| {
                let axes: Vec<_> = array
                    .axes
                    .iter()
                    .map(|own| (own.name.clone(), own.numbers.clone(), own.labels.map(<[_]>::to_vec)))
                    .collect();
                arrays.push((array.is_boolean(), array.group, array.name, axes, array.values));
                Ok(())
            })
        })?;
        for (is_boolean, group, name, axes, values) in arrays {
            list.append((group, name, axes, PyArray1::from_vec(py, values), is_boolean))?;
        }
        Ok(list)
    }

    fn model(&self) -> Model {
        Model(self.0.model().clone())
    }

    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        from_json(py, self.0.summary().to_json())
    }

    /// None for a nested run.
    fn chains(&self) -> Option<usize> {
        if let manychain::Run::Chains(run) = &self.0 { Some(run.chains()) } else { None }
    }

    fn columns<'py>(run: Bound<'py, Self>) -> Vec<Array<'py>> {
        (0..run.get().0.columns().len()).map(|index| view(&run, |run| &run.columns()[index])).collect()
    }

    fn stats<'py>(run: Bound<'py, Self>) -> Vec<(String, Array<'py>)> {
        let named = stats(&run.get().0).into_iter().enumerate();
        named.map(|(index, (name, _))| (name.into(), view(&run, |run| stats(run)[index].1))).collect()
    }

    /// Equally weighted draws from a nested run, row after row.
    fn resample<'py>(&self, py: Python<'py>, count: usize) -> PyResult<Array<'py>> {
        let manychain::Run::Nested(run) = &self.0 else { return Err(InputError::new_err("it is a run of chains")) };
        Ok(PyArray1::from_vec(py, detached(py, || Ok(run.posterior_draws(count).concat()))?))
    }
}
