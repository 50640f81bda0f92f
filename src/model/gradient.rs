//! A model in unconstrained coordinates, with its gradient.

use super::{EXCLUDED, Form, Model};
use crate::error::ensure;
use crate::graph::Program;
use crate::{Error, Result};

/// Evaluates the log posterior density of unconstrained coordinates, and its gradient, in f64.
pub(crate) struct Slopes {
    program: Program<f64>,
}

/// One point's log density, up to a constant, and its gradient.
pub(crate) struct Slope {
    /// -inf where the density or its gradient is not finite.
    pub log_density: f64,
    pub gradient: Vec<f64>,
}

impl Slopes {
    pub fn at(&self, points: &[f64]) -> Vec<Slope> {
        let slope = |row: &[f64]| {
            let is_usable = row.iter().all(|x| x.is_finite()) && row[0].min(row[1]) > EXCLUDED;
            Slope {
                log_density: if is_usable { row[0] + row[1] } else { f64::NEG_INFINITY },
                gradient: row[2..].to_vec(),
            }
        };
        self.program.evaluate(points).chunks(self.program.width()).map(slope).collect()
    }
}

impl Model {
    /// Refuses a model that has no gradient.
    pub(crate) fn need_gradient(&self) -> Result<()> {
        ensure!(
            self.likelihood.closure.is_none(),
            "a likelihood given as a Rust function has no gradient; use a slice sampler"
        );
        Ok(())
    }

    /// For an unconstrained model.
    pub(crate) fn slopes(&self) -> Slopes {
        Slopes { program: self.program(&[&self.device_outputs(), self.gradient.as_slice()].concat()) }
    }

    /// The error for an unconstrained model whose density is finite at `point` but whose gradient is not.
    pub(crate) fn bad_gradient(&self, point: &[f64], tried: usize) -> Error {
        let bad_element = |model: &Self| {
            model.graph.evaluate(model.gradient.as_slice(), point).concat().iter().position(|slope| !slope.is_finite())
        };
        let element = bad_element(self).unwrap_or(0);
        let is_guilty = |&term: &usize| {
            self.reformed(Form { only_term: Some(term), ..self.form.clone() })
                .is_ok_and(|model| bad_element(&model).is_some())
        };
        let own = self.parameters.iter().rfind(|parameter| parameter.first <= element).map(|parameter| parameter.span);
        let span = (0..self.likelihood.terms.len()).find(is_guilty).map(|term| self.likelihood.terms[term].1).or(own);
        let message = format!(
            "the gradient against `{}` is not finite at any of {tried} starting points; look for a square root, a logarithm or a power of 0, or use a slice sampler",
            self.coordinate_names().get(element).map_or("", String::as_str)
        );
        self.error(span.unwrap_or_default(), message)
    }
}
