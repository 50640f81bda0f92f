//! Keyword arguments as the library's settings.

use crate::errors::InputError;
use clap::ValueEnum;
use manychain::{FlowTraining, Mcmc, Model, Nested, Precondition};
use pyo3::conversion::FromPyObjectOwned;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

/// The keywords that have yet to be read. None stands for the default.
pub struct Options<'py>(pub Bound<'py, PyDict>);

fn choice<T: ValueEnum>(name: &str, text: &str) -> PyResult<T> {
    T::from_str(&text.replace('_', "-"), true).map_err(|_| {
        let values = T::value_variants().iter().filter_map(T::to_possible_value);
        let names: Vec<String> = values.map(|value| value.get_name().into()).collect();
        InputError::new_err(format!("`{name}` must be one of {}, not {text:?}", names.join(", ")))
    })
}

impl<'py> Options<'py> {
    fn take<T: FromPyObjectOwned<'py>>(&self, name: &str, what: &str) -> PyResult<Option<T>> {
        let value = self.0.call_method1("pop", (name, self.0.py().None()))?;
        value.extract().map_err(|_| InputError::new_err(format!("`{name}` must be {what}, not {value:?}")))
    }

    pub fn whole<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Option<T>> {
        self.take(name, "a whole number from 0 up")
    }

    pub fn number(&self, name: &str) -> PyResult<Option<f64>> {
        self.take(name, "a number")
    }

    pub fn truth(&self, name: &str) -> PyResult<Option<bool>> {
        self.take(name, "True or False")
    }

    pub fn text(&self, name: &str) -> PyResult<Option<String>> {
        self.take(name, "a string")
    }

    pub fn choice<T: ValueEnum>(&self, name: &str) -> PyResult<Option<T>> {
        self.text(name)?.map(|text| choice(name, &text)).transpose()
    }

    fn numbers(&self, name: &str) -> PyResult<Option<Vec<f64>>> {
        self.take(name, "an array of numbers")
    }

    fn groups(&self, name: &str) -> PyResult<Option<Vec<Vec<String>>>> {
        self.take(name, r#"lists of names, such as [["m", "c"], ["sigma"]]"#)
    }

    fn shares<T: ValueEnum>(&self, name: &str) -> PyResult<Option<Vec<(T, f64)>>> {
        let shares: Option<Vec<(String, f64)>> = self.take(name, "a name, or a dict from names to shares")?;
        let one = |(text, share): (String, f64)| Ok((choice(name, &text)?, share));
        shares.map(|shares| shares.into_iter().map(one).collect()).transpose()
    }

    fn scales(&self, name: &str) -> PyResult<Option<Precondition>> {
        match self.0.get_item(name)?.is_some_and(|value| value.is_instance_of::<PyString>()) {
            true => match self.text(name)?.as_deref() {
                Some("none") => Ok(Some(Precondition::None)),
                Some("warmup") => Ok(Some(Precondition::Warmup)),
                Some("pathfinder") => Ok(Some(Precondition::Pathfinder)),
                _ => Err(InputError::new_err(format!("`{name}` must be none, warmup, pathfinder or a covariance"))),
            },
            false => Ok(self.numbers(name)?.map(Precondition::Covariance)),
        }
    }

    /// Refuses what is left.
    pub fn close(&self) -> PyResult<()> {
        self.0.keys().iter().try_for_each(|name| Err(PyTypeError::new_err(format!("there is no option `{name}` here"))))
    }
}

/// Passes each option that was given to the settings' method of the same name.
macro_rules! apply {
    ($settings:expr, $options:ident: $($kind:ident [$($name:ident),*]),*) => {{
        let mut settings = $settings;
        $($(if let Some(value) = $options.$kind(stringify!($name))? {
            settings = settings.$name(value);
        })*)*
        Ok(settings)
    }};
}

impl Options<'_> {
    pub fn nested<'a>(&self, model: &'a Model) -> PyResult<Nested<'a>> {
        apply!(Nested::new(model), self: whole [live, delete, steps, seed], number [stop, depth], truth [refine])
    }

    pub fn chains<'a>(&self, model: &'a Model) -> PyResult<Mcmc<'a>> {
        apply!(Mcmc::new(model), self:
            whole [chains, warmup, draws, seed, steps, max_expansions, rungs, max_depth, leapfrogs],
            number [width, target_acceptance, step_size, adam_rate],
            truth [refine, empirical],
            choice [sampler, init, centring, interval, metric, acceptance_mean, jitter, criterion],
            numbers [starts], groups [blocks], shares [moves], scales [precondition])
    }

    pub fn flow<'a>(&self, model: &'a Model) -> PyResult<FlowTraining<'a>> {
        apply!(FlowTraining::new(model), self: whole [couplings, hidden, steps, batch, seed], number [rate])
    }
}
