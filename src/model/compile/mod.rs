//! Compiles a model's statements to a graph.

mod arguments;
mod call;
mod expression;
mod index;
mod law;
mod likelihood;
mod prior;
mod recurrence;
mod running;
mod solvers;
mod standard;

use super::array::{Array, Value};
use super::builder::{Inputs, Recipe};
use super::data::Column;
use super::mvnormal::Factors;
use super::syntax::{Checked, Name, Source, Span, Statement, Term, Wanted};
use super::{Form, Likelihood, Model, Parameter, Variable, observed};
use crate::graph::special::LN_SQRT_2PI;
use crate::graph::{Builder, Expr};
use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

const MAX_DERIVED_ELEMENTS: usize = 10_000_000;

#[derive(Clone, Copy)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a [Name],
    body: &'a Term,
}

/// A term of the log likelihood or a condition, and the statement that made it.
type Part<'g> = (Expr<'g>, Span);

struct Compiler<'a, 'g> {
    builder: &'g Builder,
    source: &'a Source,
    inputs: &'a Inputs,
    factors: &'a Factors,
    form: Form,
    is_smooth: bool,
    discretised: Option<Span>,
    recurrences: Vec<recurrence::Recurrence<'a, 'g>>,
    globals: HashMap<&'a str, Value<'g>>,
    functions: Vec<Function<'a>>,
    /// The local names and the number of functions that the expression in hand can see.
    locals: Vec<(&'a str, Value<'g>)>,
    visible_functions: usize,
    /// What is being compiled, for the message if the graph passes a limit.
    place: &'a Cell<Span>,
    depth: usize,
    terms_compiled: usize,

    dimension: usize,
    parameters: Vec<Parameter>,
    derived: Vec<Variable>,
    /// The priors' densities in the parameters' values and in their coordinates, and the Jacobians between them.
    priors: Vec<Expr<'g>>,
    coordinate_priors: Vec<Expr<'g>>,
    jacobians: Vec<Expr<'g>>,
    requirements: Vec<Part<'g>>,
    likelihoods: Vec<Part<'g>>,
    observed: Vec<observed::Statement>,
    warnings: Vec<String>,
}

pub(super) fn compile(recipe: &Arc<Recipe>, form: Form) -> crate::Result<Model> {
    let Recipe { source, statements, data, inputs, factors, .. } = &**recipe;
    let (builder, place) = (Builder::default(), Cell::default());
    let constant = |value| Value::Array(Array::scalar(builder.number(value)));
    let mut compiler = Compiler {
        builder: &builder,
        source,
        inputs,
        factors,
        form,
        discretised: None,
        is_smooth: true,
        recurrences: vec![],
        globals: [("pi", constant(std::f64::consts::PI)), ("inf", constant(f64::INFINITY))].into(),
        functions: vec![],
        locals: vec![],
        visible_functions: 0,
        place: &place,
        depth: 0,
        terms_compiled: 0,
        dimension: 0,
        parameters: vec![],
        derived: vec![],
        priors: vec![],
        coordinate_priors: vec![],
        jacobians: vec![],
        requirements: vec![],
        likelihoods: vec![],
        observed: vec![],
        warnings: vec![],
    };
    let outcome = builder.within_limits(|| {
        compiler.statements(statements, data)?;
        builder.allow_gradient();
        Ok(compiler.finish(recipe.clone()))
    });
    let mut model =
        outcome.unwrap_or_else(|excess| Err(place.get().slip(excess))).map_err(|slip| source.error(slip))?;
    model.graph = builder.finish();
    Ok(model)
}

impl<'a, 'g> Compiler<'a, 'g> {
    fn statements(&mut self, mut rest: &'a [Statement], data: &HashMap<String, Column>) -> Checked<()> {
        while let Some(statement) = rest.first() {
            self.place.set(statement.span());
            let coupled = recurrence::coupled(rest);
            if coupled.is_empty() { self.statement(statement, data) } else { self.recurrences(&coupled) }?;
            rest = &rest[coupled.len().max(1)..];
        }
        Ok(())
    }

    fn statement(&mut self, statement: &'a Statement, data: &HashMap<String, Column>) -> Checked<()> {
        match statement {
            Statement::Data { columns, .. } => {
                for Wanted { name, .. } in columns {
                    let column =
                        data.get(&name.text).ok_or_else(|| name.span.slip("there is no data for this name"))?;
                    let value = match column {
                        Column::Numbers { values, shape, truth } => {
                            let array = Array::new(self.builder.constant(values.clone()), shape, false);
                            Value::Array(Array { truth: *truth, has_rows: true, ..array })
                        }
                        Column::Text(text) => Value::Text(text.clone(), false),
                    };
                    self.globals.insert(&name.text, value);
                }
            }
            Statement::Constant { name, value } => {
                let mut array = self.array(value)?;
                if array.random {
                    return Err(value.span.slip("a constant cannot depend on a parameter; leave out `const`"));
                }
                if let Some(values) = self.inputs.constants.get(&name.text) {
                    let is_scalar = array.shape.is_empty() && values.len() == 1;
                    let shape =
                        if is_scalar || values.len() == array.expr.len() { array.shape } else { vec![values.len()] };
                    array = Array::new(self.builder.constant(&values[..]), &shape, false);
                }
                self.globals.insert(&name.text, Value::Array(array));
            }
            Statement::Named { name, value } => {
                let value = self.value(value)?;
                self.globals.insert(&name.text, value);
            }
            Statement::Derived { name, value, label } => {
                let array = self.array(value)?;
                if self.derived.iter().map(Variable::size).sum::<usize>() + array.expr.len() > MAX_DERIVED_ELEMENTS {
                    return Err(name.span.slip(format!(
                        "a model has at most {MAX_DERIVED_ELEMENTS} derived elements, since each draw stores them; leave out `derived`, or report a part"
                    )));
                }
                self.derived.push(Variable::new(&name.text, label.clone(), &array, true));
                self.globals.insert(&name.text, Value::Array(array));
            }
            Statement::Function { name, arguments, body } => {
                self.functions.push(Function { name: &name.text, arguments, body });
                self.visible_functions += 1;
            }
            Statement::Element(element) => self.element(element)?,
            Statement::Tilde(tilde) => {
                match tilde.declaration().filter(|(name, _)| !self.globals.contains_key(name.text.as_str())) {
                    Some((name, sizes)) => self.prior(tilde, &name, sizes)?,
                    None => self.likelihood(tilde)?,
                }
            }
            Statement::Loglike(term) => {
                let total = self.array(term)?.expr.sum();
                self.likelihoods.push((total, term.span));
            }
            Statement::Require(term) => {
                let holds = self.condition(term)?.expr.is_false().sum().is_false();
                self.requirements.push((holds, term.span));
            }
        }
        Ok(())
    }

    /// The values at an arbitrary point, to check a shape that no point changes. None if it cannot be had, or if
    /// the model as it was given has passed the check.
    fn probe(&self, expr: Expr<'g>) -> Option<Vec<f64>> {
        let point = || (0..=self.dimension).map(|i| 0.3 + 0.4 / (i + 1) as f64).collect::<Vec<_>>();
        (self.form == Form::default() && !expr.is_stepped()).then(|| expr.at(&point()))
    }

    fn total(&self, terms: impl IntoIterator<Item = Expr<'g>>) -> Expr<'g> {
        terms.into_iter().fold(self.builder.number(0.0), |total, term| total + term)
    }

    /// As [`Form::pulls_back`] says.
    fn pullback(&self) -> Expr<'g> {
        let mut end = self.dimension;
        let weighed = self.total(self.parameters.iter().map(|Parameter { variable, .. }| {
            end += variable.size();
            (self.builder.expr(variable.node) * self.builder.coordinates(end - variable.size()..end)).sum()
        }));
        weighed.gradient(end).slice(0, 1, self.dimension)
    }

    fn known_vectors(&self) -> Vec<(String, Arc<[f64]>)> {
        let known = self.globals.iter().filter_map(|(&name, value)| match value {
            Value::Array(array) if array.shape.len() == 1 && !array.random => Some((array.expr, name)),
            _ => None,
        });
        let mut known: Vec<_> = known.collect();
        known.sort_by_key(|&(expr, name)| (expr.id, name));
        known.into_iter().filter_map(|(expr, name)| Some((name.to_owned(), expr.values()?))).collect()
    }

    /// The model, but for its graph.
    fn finish(mut self, recipe: Arc<Recipe>) -> Model {
        if self.dimension == 0 {
            // With every parameter fixed or empty, samplers move in one coordinate that nothing reads.
            self.dimension = 1;
            self.coordinate_priors.push(self.builder.coordinates(0..1).square() * -0.5 - LN_SQRT_2PI);
        }
        let allowed = self.total(self.requirements.iter().map(|(holds, _)| holds.select(0.0, f64::NEG_INFINITY)));
        let value_prior = self.total(self.priors.iter().copied()) + allowed;
        let likelihood = self.total(self.likelihoods.iter().map(|part| part.0));
        let (varying, offset) = match likelihood.split_constant() {
            (_, offset) if offset <= super::EXCLUDED => (likelihood, 0.0),
            split => split,
        };
        let ids = |parts: &[Part]| parts.iter().map(|&(expr, span)| (expr.id, span)).collect();
        let (prior, prior_offset) = (self.total(self.coordinate_priors.iter().copied()) + allowed).split_constant();
        let gradient = self.form.is_unconstrained.then(|| match self.form {
            Form { pulls_back: true, .. } => self.pullback(),
            Form { only_term: Some(term), .. } => self.likelihoods[term].0.gradient(self.dimension),
            _ => (prior + varying).gradient(self.dimension),
        });
        Model {
            recipe,
            unconstrained: Default::default(),
            gradient: gradient.map(|gradient| gradient.id),
            is_smooth: self.is_smooth,
            graph: Default::default(),
            dimension: self.dimension,
            prior: prior.id,
            prior_offset,
            value_prior: value_prior.id,
            log_jacobian: self.total(self.jacobians.iter().copied()).id,
            likelihood: Likelihood { varying: varying.id, offset, terms: ids(&self.likelihoods), outside: None },
            requirements: ids(&self.requirements),
            known_vectors: self.known_vectors(),
            parameters: self.parameters,
            derived: self.derived,
            observed: self.observed,
            discretised: self.discretised,
            warnings: self.warnings,
            form: self.form,
        }
    }
}
