//! The library's errors as Python's exceptions.

use manychain::Error;
use pyo3::exceptions::{PyOSError, PyRuntimeError, PyUserWarning, PyValueError};
use pyo3::prelude::*;

pyo3::create_exception!(manychain, InputError, PyValueError, "A model, data or option that cannot be used.");

pyo3::create_exception!(manychain, SamplingWarning, PyUserWarning, "A failed check, or a result that may surprise.");

/// A likelihood's own exception comes back as it was raised.
pub fn raise(error: Error) -> PyErr {
    match error {
        Error::Likelihood(cause) => {
            cause.downcast().map_or_else(|cause| PyRuntimeError::new_err(cause.to_string()), |own| *own)
        }
        Error::Write { .. } => PyOSError::new_err(error.to_string()),
        _ if error.is_bad_input() => InputError::new_err(error.to_string()),
        _ => PyRuntimeError::new_err(error.to_string()),
    }
}
