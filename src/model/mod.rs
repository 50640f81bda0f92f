//! Models: from text and data to a graph, with prior draws and reported values.

mod array;
mod black_box;
mod builder;
mod builtin;
mod centre;
mod centring;
mod compile;
mod coordinate;
mod data;
mod distributions;
mod draw;
mod evaluator;
mod forms;
mod functions;
mod gradient;
mod hidden;
mod mvnormal;
mod names;
mod observed;
mod refine;
mod sameness;
mod simulate;
mod sticks;
mod stored;
mod syntax;
mod unconstrained;
mod variable;

pub use black_box::{Abilities, BlackBox, Calls, Failure, Rows};
pub use builder::ModelBuilder;
pub use builtin::{BUILT_IN_MODELS, BuiltIn};
pub(crate) use data::read_numbers;
pub(crate) use evaluator::{Evaluator, Inquiry, Slope};
use forms::Form;
pub(crate) use mvnormal::factor;
pub use observed::Observation;
pub(crate) use syntax::suggestion;
pub use variable::Variable;

use crate::error::ensure;
use crate::graph::{Builder, Graph, Id, Program};
use crate::{Error, Result};
use builder::Recipe;
use coordinate::Coordinate;
use distributions::{Distribution, Univariate};

use std::path::Path;
use std::sync::{Arc, OnceLock};
use sticks::Sticks;
use syntax::Span;

/// A log likelihood this low or lower counts as L = 0, and is stored as this value.
pub const EXCLUDED: f64 = -1e29;

/// What a point costs a black box, and a slow one, as if in operations. It sizes runs, so it cannot be measured: the
/// draws would then depend on the clock.
const BLACK_BOX_WORK: [usize; 2] = [100_000, 2_000_000];

/// Priors and a likelihood, compiled once for every sampler and device.
#[derive(Clone)]
pub struct Model {
    recipe: Arc<Recipe>,
    form: Form,
    unconstrained: OnceLock<Box<Model>>,
    pub(crate) graph: Graph,
    /// The number of coordinates that samplers move in.
    pub(crate) dimension: usize,
    /// The log prior density of the coordinates, less `prior_offset`.
    pub(crate) prior: Id,
    pub(crate) prior_offset: f64,
    /// The normalised log prior density of the parameters' values.
    value_prior: Id,
    log_jacobian: Id,
    pub(crate) likelihood: Likelihood,
    /// The gradient of the log prior and the log likelihood together, if the coordinates are unconstrained.
    pub(crate) gradient: Option<Id>,
    /// False if the density may jump, as at a condition on a parameter.
    pub(crate) is_smooth: bool,
    requirements: Vec<(Id, Span)>,
    parameters: Vec<Parameter>,
    derived: Vec<Variable>,
    observed: Vec<observed::Statement>,
    /// The named vectors that depend on no parameter, in the order that they were made.
    pub(crate) known_vectors: Vec<(String, Arc<[f64]>)>,
    /// The first integral, ODE or root search.
    discretised: Option<Span>,
    warnings: Vec<String>,
}

/// The log likelihood is `varying + offset` plus any black box's. Devices never see the offset.
#[derive(Clone)]
pub(crate) struct Likelihood {
    pub varying: Id,
    pub offset: f64,
    outside: Option<black_box::Outside>,
    terms: Vec<(Id, Span)>,
}

#[derive(Clone, Debug)]
enum Family {
    Flat,
    /// Of each element by itself.
    Each(Univariate),
    Mvnormal,
    Dirichlet,
    Lkj,
    /// With this many classes.
    Categorical(usize),
    OrderedLogistic,
    /// A hidden Markov chain, with each state's distribution.
    Hidden(Vec<&'static Distribution>),
}

#[derive(Clone, Debug)]
struct Parameter {
    variable: Variable,
    /// Its first coordinate.
    first: usize,
    family: Family,
    /// How coordinates make its elements, where they do not go one to one.
    sticks: Option<Sticks>,
    /// What a draw needs: the distribution's arguments and the two bounds, or the sticks' shapes.
    inputs: Vec<Id>,
    truncated: bool,
    sorted: bool,
    coordinate: Coordinate,
    /// The logarithm of each element's slope against its coordinate, or 0 for sticks.
    log_slope: Id,
    /// In the model as it was given, its unconstrained coordinates. In any other form, its given ones.
    twin: Id,
    score: Option<forms::Score>,
    span: Span,
}

/// The two parts of a log posterior density.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogDensity {
    /// The normalised log prior density. `require` adds nothing to it where it holds.
    pub prior: f64,
    /// The log likelihood, with its constants.
    pub likelihood: f64,
}

impl LogDensity {
    /// Whether the posterior density is positive and finite.
    pub fn is_possible(&self) -> bool {
        [self.prior, self.likelihood].iter().all(|&part| part > EXCLUDED && part.is_finite())
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("Model")
            .field("name", &self.recipe.source.name)
            .field("columns", &self.column_names())
            .finish()
    }
}

impl Model {
    /// Compiles a model's text, with vectors for its `data` statements.
    pub fn parse<'a, V: AsRef<[f64]>>(source: &str, data: impl IntoIterator<Item = (&'a str, V)>) -> Result<Self> {
        data.into_iter()
            .fold(Self::builder(source), |builder, (name, values)| builder.vector(name, values.as_ref()))
            .build()
    }

    /// Loads a model file, or the built-in model of that name.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        ModelBuilder::open(path)?.build()
    }

    /// Starts a model from its text, to which data, constants and fixed values can be added.
    pub fn builder(source: &str) -> ModelBuilder {
        ModelBuilder::new(source)
    }

    /// The path or the built-in name that the model was loaded by.
    pub fn name(&self) -> &str {
        &self.recipe.source.name
    }

    /// The files that the model and its data were read from.
    pub(crate) fn files(&self) -> &[std::path::PathBuf] {
        &self.recipe.files
    }

    /// The model's text.
    pub fn source(&self) -> &str {
        &self.recipe.source.text
    }

    /// What replaced constants and priors: `set` or `fix`, the name, and the values.
    pub(crate) fn overrides(&self) -> impl Iterator<Item = (&'static str, &str, &[f64])> {
        let kinds = [("set", &self.recipe.inputs.constants), ("fix", &self.recipe.inputs.fixed)];
        kinds.into_iter().flat_map(|(kind, all)| all.iter().map(move |(name, values)| (kind, &name[..], &values[..])))
    }

    /// The number of parameter elements.
    pub fn dimension(&self) -> usize {
        self.parameters.iter().map(|parameter| parameter.variable.size()).sum()
    }

    /// The parameters in the order declared, then the derived values.
    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.parameters.iter().map(|parameter| &parameter.variable).chain(&self.derived)
    }

    /// The name of each element of each variable: the columns of a run's draws.
    pub fn column_names(&self) -> Vec<String> {
        self.variables().flat_map(Variable::element_names).collect()
    }

    /// The centre and the period of each column that is periodic.
    pub(crate) fn column_periods(&self) -> Vec<Option<[f64; 2]>> {
        let period = |&Variable { periodic, bounds: [low, high], .. }: &Variable| {
            periodic.then_some([low.midpoint(high), high - low])
        };
        self.variables().flat_map(|variable| std::iter::repeat_n(period(variable), variable.size())).collect()
    }

    /// What is legal in the model but may surprise its reader.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// What a reader of the results should know about the model.
    pub fn notes(&self) -> Vec<String> {
        let notes = [
            (!self.has_likelihood()).then_some("the model has no likelihood, so the draws are of its prior"),
            self.has_requirements()
                .then_some("`require` restricts the prior, which is renormalised; it adds nothing to ln Z"),
        ];
        notes.into_iter().flatten().map(String::from).collect()
    }

    /// Evaluates the model in plain f64 at the parameters' elements, in the order declared.
    pub fn log_density(&self, values: &[f64]) -> Result<LogDensity> {
        ensure!(
            values.len() == self.dimension(),
            "the model has {} parameter elements, not {}",
            self.dimension(),
            values.len()
        );
        let point = if values.is_empty() { vec![0.0] } else { self.coordinates_of(values) };
        self.need_likelihood()?;
        let results = self.graph.evaluate(&[self.value_prior, self.likelihood.varying], &point);
        let prior = if results[0][0].is_nan() || !self.is_on_sticks(values, &point) {
            f64::NEG_INFINITY
        } else {
            results[0][0]
        };
        let likelihood = match self.black_box() {
            Some(_) if prior.is_finite() => self.evaluator().densities(&point)?[0].likelihood,
            _ => results[1][0],
        };
        Ok(LogDensity { prior, likelihood: likelihood + self.likelihood.offset })
    }

    /// Whether each simplex and correlation matrix among `values` is one, and so comes back from its coordinates.
    fn is_on_sticks(&self, mut values: &[f64], point: &[f64]) -> bool {
        self.parameters.iter().all(|Parameter { variable, sticks, .. }| {
            let own = values.split_off(..variable.size()).unwrap_or_default();
            sticks.is_none()
                || self.graph.evaluate(&[variable.node], point)[0].iter().zip(own).all(|(a, b)| (a - b).abs() < 1e-6)
        })
    }

    /// For each parameter element, whether it is the same in every draw, as a correlation matrix's diagonal is.
    pub(crate) fn pinned_elements(&self) -> Vec<bool> {
        let each = |&Parameter { ref variable, sticks, .. }: &Parameter| {
            (0..variable.size()).map(move |element| sticks.is_some_and(|sticks| sticks.is_pinned(element)))
        };
        self.parameters.iter().flat_map(each).collect()
    }

    /// For each coordinate, the name of the element that it settles.
    pub(crate) fn coordinate_names(&self) -> Vec<String> {
        let each = |Parameter { variable, sticks, .. }: &Parameter| match (variable.element_names(), sticks) {
            (names, None) => names,
            (names, Some(sticks)) => sticks.elements().into_iter().map(|element| names[element].clone()).collect(),
        };
        self.parameters.iter().flat_map(each).collect()
    }

    /// What a device computes: the log prior and the log likelihood.
    pub(crate) fn device_outputs(&self) -> Vec<Id> {
        vec![self.prior, self.likelihood.varying]
    }

    /// Roughly the operations in one evaluation and a sampler's use of it.
    pub(crate) fn turn_work(&self) -> usize {
        let outside = self.black_box().map_or(0, |abilities| BLACK_BOX_WORK[usize::from(abilities.is_slow)]);
        self.graph
            .work(&[&self.device_outputs(), self.gradient.as_slice()].concat())
            .0
            .saturating_add(10 * self.dimension + 100 + outside)
    }

    /// The most prior draws to try in search of points where the likelihood is not 0.
    pub(crate) fn prior_draw_limit(&self) -> usize {
        let fewest = if self.black_box().is_some() { 1 << 14 } else { 64 };
        ((1u64 << 33) / self.turn_work() as u64).clamp(fewest, 1 << 20) as usize
    }

    fn program(&self, outputs: &[Id]) -> Program<f64> {
        Program::new(&self.graph, outputs, self.dimension)
    }

    /// From coordinates to the columns, and then the log prior density of the parameters' values.
    pub(crate) fn reporter(&self) -> Program<f64> {
        self.program(&self.variables().map(|variable| variable.node).chain([self.value_prior]).collect::<Vec<_>>())
    }

    /// For each coordinate, its element's slope against it. A simplex or a correlation matrix has 1.
    pub(crate) fn value_slopes(&self, point: &[f64]) -> Vec<f64> {
        let roots: Vec<Id> = self.parameters.iter().map(|parameter| parameter.log_slope).collect();
        self.graph.evaluate(&roots, point).into_iter().flatten().map(f64::exp).collect()
    }

    pub(crate) fn has_likelihood(&self) -> bool {
        !self.likelihood.terms.is_empty() || self.black_box().is_some()
    }

    /// The centre and the period of each coordinate; the period is 0 unless it is periodic.
    pub(crate) fn periods(&self) -> Vec<[f64; 2]> {
        let (builder, mut periods) = (Builder::default(), vec![[0.0; 2]; self.dimension]);
        for Parameter { variable, first, coordinate, .. } in
            self.parameters.iter().filter(|parameter| parameter.variable.periodic)
        {
            for i in 0..variable.size() {
                let [low, high] = variable
                    .bounds
                    .map(|end| coordinate.element(i).of_value(builder.number(end)).number().unwrap_or(end));
                periods[first + i] = [0.5 * (low + high), high - low];
            }
        }
        periods
    }

    /// Says which line gives a likelihood that passes `test` at a point, and what the point is.
    pub(crate) fn blame(&self, point: &[f64], test: impl Fn(f64) -> bool) -> String {
        const SHOWN: usize = 8;
        let roots: Vec<Id> = self.likelihood.terms.iter().map(|term| term.0).collect();
        let guilty = self.graph.evaluate(&roots, point).iter().position(|value| test(value[0]));
        let place = match guilty.map(|term| self.likelihood.terms[term].1) {
            Some(span) => format!(
                "line {} (`{}`)",
                self.recipe.source.line(span),
                self.recipe.source.quote(span).lines().next().unwrap_or_default()
            ),
            None if self.black_box().is_some() => "the likelihood function".into(),
            None => "the likelihood as the device rounds it".into(),
        };
        let (names, values) = (self.column_names(), self.reporter().evaluate(point));
        let shown: Vec<String> = names
            .iter()
            .zip(values)
            .take(self.dimension().min(SHOWN))
            .map(|(name, x)| format!("{name} = {x:?}"))
            .collect();
        format!("{place} at {}{}", shown.join(", "), if self.dimension() > SHOWN { ", ..." } else { "" })
    }

    /// The error for a likelihood that was 0 or NaN at every prior draw, of which `point` is one.
    pub(crate) fn nothing_allowed(&self, tried: usize, point: &[f64]) -> Error {
        let example = self.blame(point, |value| !(value > EXCLUDED && value.is_finite()));
        Error::Input(format!(
            "the likelihood is 0 or NaN at all {tried} prior draws tried; one is excluded by {example}"
        ))
    }

    /// Whether the prior of an array depends on other parameters.
    pub(crate) fn is_hierarchical(&self) -> bool {
        let varies = |&input: &Id| self.graph.constant(input).is_none();
        self.parameters.iter().any(|parameter| parameter.variable.size() > 1 && parameter.inputs.iter().any(varies))
    }

    pub(crate) fn has_requirements(&self) -> bool {
        !self.requirements.is_empty()
    }

    pub(crate) fn has_flat_prior(&self) -> bool {
        self.parameters.iter().any(|parameter| matches!(parameter.family, Family::Flat))
    }

    /// Refuses a model with a `flat()` prior.
    pub(crate) fn need_proper_prior(&self, sampler: &str) -> Result<()> {
        match self.parameters.iter().find(|parameter| matches!(parameter.family, Family::Flat)) {
            Some(flat) => Err(self.error(flat.span, format!("{sampler} draws from the prior, and `flat()` is improper; give `{}` a proper prior, such as `uniform`", flat.variable.name))),
            None => Ok(()),
        }
    }

    fn error(&self, span: Span, message: String) -> Error {
        self.recipe.source.error(span.slip(message))
    }
}

#[cfg(test)]
mod gradient_tests;
#[cfg(test)]
mod reference;
#[cfg(test)]
mod tests;
