//! `manychain._native`: the library, in terms that Python can call. python/manychain/_native.pyi has its types.

mod black_box;
mod errors;
mod flow;
mod model;
mod options;
mod run;
mod sampling;
mod threads;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pyo3::pyfunction]
    fn command(py: pyo3::Python, arguments: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| manychain::cli::run(arguments))
    }

    #[pymodule_export]
    use crate::errors::{InputError, SamplingWarning};
    #[pymodule_export]
    use crate::flow::Flow;
    #[pymodule_export]
    use crate::model::{Builder, Model, built_in_models};
    #[pymodule_export]
    use crate::run::Run;
    #[pymodule_export]
    use crate::sampling::{devices, resume, start};
    #[pymodule_export]
    #[allow(non_upper_case_globals, reason = "Python's name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}

/// Results that have many small fields cross as JSON.
fn from_json<'py>(py: Python<'py>, value: impl ToString) -> PyResult<Bound<'py, PyAny>> {
    py.import("json")?.call_method1("loads", (value.to_string(),))
}
