//! A `manychain._likelihood.BlackBox` as the library's.

use manychain::{Abilities, BlackBox, Calls, Failure, Rows};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::intern;
use pyo3::prelude::*;

pub struct PythonBox {
    object: Py<PyAny>,
    abilities: Abilities,
}

impl PythonBox {
    pub fn new(object: Bound<PyAny>) -> PyResult<Self> {
        let (has_gradient, is_slow, derives) = object.call_method0("abilities")?.extract()?;
        Ok(Self { object: object.unbind(), abilities: Abilities { has_gradient, is_slow, derives } })
    }
}

impl BlackBox for PythonBox {
    fn open(&self, wants_gradient: bool) -> Calls<'_> {
        let mut opened = None;
        Box::new(move |Rows { tickets, numbers }| {
            let call = |py: Python| -> PyResult<Rows> {
                let calls = match &mut opened {
                    Some(calls) => calls,
                    none => none.insert(self.object.call_method1(py, intern!(py, "open"), (wants_gradient,))?),
                };
                let answers =
                    calls.bind(py).call1((PyArray1::from_vec(py, tickets), PyArray1::from_vec(py, numbers)))?;
                let (tickets, numbers): (PyReadonlyArray1<usize>, PyReadonlyArray1<f64>) = answers.extract()?;
                Ok(Rows { tickets: tickets.as_array().to_vec(), numbers: numbers.as_array().to_vec() })
            };
            Ok(Python::attach(call)?)
        })
    }

    fn abilities(&self) -> Abilities {
        self.abilities
    }

    fn derive(&self, values: Vec<f64>) -> Result<Vec<f64>, Failure> {
        let call = |py: Python| -> PyResult<Vec<f64>> {
            let derived = self.object.bind(py).call_method1("derive", (PyArray1::from_vec(py, values),))?;
            Ok(derived.extract::<PyReadonlyArray1<f64>>()?.as_array().to_vec())
        };
        Ok(Python::attach(call)?)
    }
}
