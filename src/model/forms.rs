//! One model compiled in other coordinates, and the ways between them.

use super::{Model, Parameter, Variable, compile};
use crate::Result;
use crate::graph::{Builder, Id, Program};
use std::ops::Range;

/// The coordinates that samplers move in. The default is the form that a model is given in, whose
/// prior density is 0 beyond its bounds, which suits slices.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Form {
    /// Whether bounds lie at infinity, and there is a gradient.
    pub is_unconstrained: bool,
    /// The coordinates that are standard scores under their priors, or "non-centred". Empty for none.
    pub scored: Vec<bool>,
    /// Takes the gradient of this likelihood term alone.
    pub only_term: Option<usize>,
    /// Takes the gradient of the parameters' elements, weighed by as many numbers that follow the coordinates.
    pub pulls_back: bool,
}

/// A prior with a location and a scale and no bounds, so that standard scores can be its coordinates.
#[derive(Clone, Copy, Debug)]
pub(super) struct Score {
    pub node: Id,
    pub is_gaussian: bool,
}

impl Parameter {
    pub(super) fn coordinates(&self) -> Range<usize> {
        self.first..self.first + self.sticks.map_or(self.variable.size(), |sticks| sticks.coordinates())
    }
}

impl Model {
    pub(crate) fn reformed(&self, form: Form) -> Result<Self> {
        self.recompiled(&self.recipe, form)
    }

    /// With this model's black box.
    pub(super) fn recompiled(&self, recipe: &std::sync::Arc<super::Recipe>, form: Form) -> Result<Self> {
        let mut model = compile::compile(recipe, form)?;
        model.likelihood.outside.clone_from(&self.likelihood.outside);
        Ok(model)
    }

    /// The same model in coordinates that range over all real numbers. It is compiled when first asked for.
    pub(crate) fn unconstrained(&self) -> Result<&Self> {
        if let Some(model) = self.unconstrained.get() {
            return Ok(model);
        }
        let model = self.reformed(Form { is_unconstrained: true, ..Form::default() })?;
        Ok(self.unconstrained.get_or_init(|| model.into()))
    }

    /// A given model with these coordinates as standard scores. With none, nothing is compiled twice.
    pub(crate) fn in_form(&self, is_unconstrained: bool, scored: &[bool]) -> Result<Self> {
        if scored.contains(&true) {
            self.reformed(Form { is_unconstrained, scored: scored.to_vec(), ..Form::default() })
        } else if is_unconstrained {
            self.unconstrained().cloned()
        } else {
            Ok(self.clone())
        }
    }

    /// Whether it has an integral, an ODE or a root search.
    pub(crate) fn is_discretised(&self) -> bool {
        self.discretised.is_some()
    }

    pub(crate) fn is_form_of(&self, other: &Self) -> bool {
        self.form == other.form
    }

    /// Each parameter, and its coordinates.
    pub(crate) fn parameter_coordinates(&self) -> impl Iterator<Item = (&Variable, Range<usize>)> {
        self.parameters.iter().map(|parameter| (&parameter.variable, parameter.coordinates()))
    }

    /// Which coordinates have standard normal priors once they are scored.
    pub(crate) fn gaussian_coordinates(&self) -> Vec<bool> {
        let mut found = vec![false; self.dimension];
        for parameter in &self.parameters {
            found[parameter.coordinates()].fill(parameter.score.is_some_and(|score| score.is_gaussian));
        }
        found
    }

    fn twins(&self, points: &[f64]) -> Vec<f64> {
        let twins: Vec<Id> = self.parameters.iter().map(|parameter| parameter.twin).collect();
        if self.dimension() == 0 { points.to_vec() } else { self.program(&twins).evaluate(points) }
    }

    /// Carries rows of this form's coordinates to those of the model as it was given.
    pub(crate) fn to_given(&self, points: &[f64]) -> Vec<f64> {
        if self.form == Form::default() { points.to_vec() } else { self.twins(points) }
    }

    /// Carries rows of a given model's coordinates to those of another of its forms.
    pub(crate) fn to_form_of(&self, other: &Self, points: &[f64]) -> Vec<f64> {
        let mut carried = if other.form.is_unconstrained { self.twins(points) } else { points.to_vec() };
        for parameter in &self.parameters {
            let own = parameter.coordinates();
            let scored = other.form.scored.get(own.clone()).filter(|scored| scored.contains(&true));
            let Some((scored, score)) = scored.zip(parameter.score) else { continue };
            let scores = self.program(&[score.node]).evaluate(points);
            for (point, scores) in carried.chunks_mut(self.dimension).zip(scores.chunks(own.len())) {
                (0..own.len()).filter(|&i| scored[i]).for_each(|i| point[own.start + i] = scores[i]);
            }
        }
        carried
    }

    /// A given model's coordinates, for rows of its parameters' elements, of which it has some.
    pub(crate) fn coordinates_of(&self, values: &[f64]) -> Vec<f64> {
        let (builder, mut first) = (Builder::default(), 0);
        let invert = |Parameter { variable, coordinate, sticks, .. }: &Parameter| {
            first += variable.size();
            let own = builder.coordinates(first - variable.size()..first);
            sticks.map_or_else(|| coordinate.of_value(own).repeat_to(own.len()), |sticks| sticks.invert(own)).id
        };
        let outputs: Vec<Id> = self.parameters.iter().map(invert).collect();
        Program::<f64>::new(&builder.finish(), &outputs, self.dimension()).evaluate(values)
    }

    /// The logarithm of the Jacobian determinant from coordinates to values, at each row.
    pub(crate) fn log_jacobians(&self, points: &[f64]) -> Vec<f64> {
        self.program(&[self.log_jacobian]).evaluate(points)
    }
}
