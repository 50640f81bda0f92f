//! Errors for models whose gradients cannot be used.

use super::{Form, Model};
use crate::error::ensure;
use crate::{Error, Result};

impl Model {
    /// Refuses a model that has no gradient.
    pub(crate) fn need_gradient(&self) -> Result<()> {
        ensure!(
            self.black_box().is_none_or(|abilities| abilities.has_gradient),
            "the likelihood function has no gradient; give it one, or use a slice sampler"
        );
        Ok(())
    }

    /// The error for an unconstrained model whose density is finite at `point` but whose gradient is not.
    pub(crate) fn bad_gradient(&self, point: &[f64], tried: usize) -> Error {
        let bad_element = |model: &Self| {
            model.graph.evaluate(model.gradient.as_slice(), point).concat().iter().position(|slope| !slope.is_finite())
        };
        if self.black_box().is_some() && bad_element(self).is_none() {
            return Error::Input(format!(
                "the gradient is not finite at any of {tried} starting points; one is from {}",
                self.blame(point, |_| false)
            ));
        }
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
