//! Compiles `~` statements that declare a parameter.

use super::Compiler;
use super::law::Law;
use super::standard::Standard;
use crate::graph::Expr;
use crate::model::array::{Array, Labels, Value};
use crate::model::coordinate::Coordinate;
use crate::model::distributions::{Interval, Warp};
use crate::model::sticks::Sticks;
use crate::model::syntax::{Checked, Name, Span, Subscript, Tilde};
use crate::model::unconstrained::Constraint;
use crate::model::{Family, Form, Parameter, Variable};
use std::f64::consts::PI;
use std::rc::Rc;

const MAX_DIMENSION: usize = 1_000_000;
/// A correlation matrix, and each of several simplexes, has at most this many columns.
const MAX_STICKS: usize = 1000;
/// Student's t with more degrees of freedom has a usable covariance.
const HEAVY_TAILED_DF: f64 = 2.5;

impl<'a, 'g> Compiler<'a, 'g> {
    /// A parameter's shape and labels, around a stand-in node.
    fn declared_shape(&mut self, sizes: &'a [Subscript], span: Span) -> Checked<Array<'g>> {
        let mut array = Array::new(self.builder.number(0.0), &[], true);
        for (axis, size) in sizes.iter().enumerate().take(2) {
            let Subscript::At(term) = size else {
                return Err(span.slip("a parameter's size is a number or a column of labels, not a slice"));
            };
            let value = self.value(term)?;
            if matches!(&value, Value::Array(array) if array.shape.is_empty()) {
                let size = self.whole_number(term, "a size")?;
                array.shape.push(
                    usize::try_from(size)
                        .map_err(|_| term.span.slip(format!("a size cannot be negative, but this is {size}")))?,
                );
            } else {
                let order = if let Value::Text(text, _) = &value { &text.order[..] } else { &[] };
                let labels = Labels::new(self.source.quote(term.span), &self.labels(&value, term.span)?.0, order);
                if let Some([a, b]) = labels.synonyms() {
                    self.warnings.push(format!(
                        "line {}: the labels `{a}` and `{b}` are kept apart; if they are one, spell them alike",
                        self.source.line(span)
                    ));
                }
                if labels.names.contains("NA") {
                    self.warnings.push(format!(
                        "line {}: `NA` is taken as a label of `{}`; if it marks a missing value, fill it in or remove its rows",
                        self.source.line(span), labels.column
                    ));
                }
                array.shape.push(labels.names.len());
                array.labels[axis] = Some(Rc::new(labels));
            }
        }
        if sizes.len() > 2
            || array.shape.iter().map(|&size| size.max(1) as f64).product::<f64>() + self.dimension as f64
                > MAX_DIMENSION as f64
        {
            return Err(span.slip(format!(
                "a parameter has at most two axes, and a model at most {MAX_DIMENSION} parameter elements"
            )));
        }
        Ok(array)
    }

    /// Takes an argument that has a value for each row of the labels' column as one for each label.
    fn by_label(&self, argument: &mut Array<'g>, parameter: &Array<'g>) -> Result<(), String> {
        let Some(labels) = parameter.labels[0].as_ref().filter(|labels| {
            argument.labels[0].is_none()
                && argument.shape.len() == parameter.shape.len()
                && argument.shape[0] == labels.of_rows.len()
        }) else {
            return Ok(());
        };
        let (width, mut firsts) = (argument.shape[1..].iter().product::<usize>(), vec![0; labels.names.len()]);
        labels.of_rows.iter().enumerate().rev().for_each(|(row, &label)| firsts[label] = row);
        let values = self.probe(argument.expr).unwrap_or_default();
        let first_row = |at: usize| firsts[labels.of_rows[at / width]];
        if let Some(at) =
            (0..values.len()).find(|&at| (values[at] - values[first_row(at) * width + at % width]).abs() > 0.0)
        {
            return Err(format!(
                "rows {} and {} both have the label `{}` in `{}`, but this prior differs between them",
                first_row(at) + 1,
                at / width + 1,
                labels.names[labels.of_rows[at / width]],
                labels.column
            ));
        }
        argument.expr =
            argument.expr.pick(&firsts.iter().flat_map(|row| row * width..(row + 1) * width).collect::<Vec<_>>());
        (argument.shape[0], argument.labels[0]) = (firsts.len(), Some(labels.clone()));
        Ok(())
    }

    /// The law of a parameter with this shape.
    fn prior_law(&mut self, tilde: &'a Tilde, name: &str, array: &Array<'g>) -> Checked<Law<'g>> {
        let (mut law, span) = (self.bounded_law(tilde)?, tilde.span);
        let is_continuous = match &law.family {
            Family::Each(each) => each.0.iter().all(|part| part.continuous.is_some()),
            Family::Flat | Family::Mvnormal | Family::Dirichlet | Family::Lkj => true,
            Family::Categorical(_) | Family::OrderedLogistic | Family::Hidden(_) => false,
        };
        if let Some(argument) = law.elementwise().find(|argument| array.shape.is_empty() && !argument.shape.is_empty())
        {
            let (what, size) = (argument.describe(), argument.shape[0]);
            return Err(span.slip(format!(
                "`{name}` is a new scalar parameter, but its distribution has {what} in it; if it is observed, declare `data {name}`, or else write `{name}[{size}]`"
            )));
        }
        if !is_continuous || tilde.censored.iter().any(Option::is_some) {
            let why = match is_continuous {
                true => "only observations can be censored".into(),
                false => format!("`{}` is discrete, and parameters must be continuous", law.name),
            };
            return Err(span.slip(format!("{why}; if the left side is observed, declare it with `data`")));
        }
        if let (Some(_), [_], Some(labels)) = (law.covariance, &array.shape[..], &array.labels[0])
            && labels.are_reordered()
        {
            return Err(span.slip(format!(
                "the labels are in numerical order and the covariance's rows are not; sort the table by `{}`",
                labels.column
            )));
        }
        if matches!(&law.family, Family::Each(each) if each.is_circular()) {
            law.bounds.get_or_insert([-PI, PI].map(|end| Array::scalar(self.builder.number(end))));
        }
        let aligned = law.elementwise_mut().try_for_each(|argument| self.by_label(argument, array));
        aligned.and_then(|()| law.fit(array)).map_err(|message| span.slip(message))?;
        Ok(law)
    }

    pub(super) fn prior(&mut self, tilde: &'a Tilde, name: &Name, sizes: &'a [Subscript]) -> Checked<()> {
        let name = self.source.quote(name.span);
        let mut array = self.declared_shape(sizes, tilde.left.span)?;
        let len: usize = array.shape.iter().product();
        if let Some(values) = self.inputs.fixed.get(name) {
            if values.len() != 1 && values.len() != len {
                return Err(tilde.left.span.slip(format!(
                    "`{name}` is {}, but is fixed to {} values",
                    array.describe(),
                    values.len()
                )));
            }
            array.expr = self.builder.constant(&values[..]).repeat_to(len);
            self.globals.insert(name, Value::Array(array));
            return Ok(());
        }

        array.expr = array.expr.repeat_to(len);
        let law = self.prior_law(tilde, name, &array)?;
        let parameter = match law.family {
            Family::Dirichlet | Family::Lkj => self.stick_parameter(tilde, name, law, &mut array)?,
            _ => self.plain_parameter(tilde, name, law, &mut array)?,
        };
        self.dimension = parameter.coordinates().end;
        self.parameters.push(parameter);
        self.globals.insert(name, Value::Array(array));
        Ok(())
    }

    fn add_prior(&mut self, of_values: Expr<'g>, of_coordinates: Expr<'g>, log_jacobian: Expr<'g>) {
        self.priors.push(of_values);
        self.coordinate_priors.push(of_coordinates);
        self.jacobians.push(log_jacobian);
    }

    /// A simplex or a correlation matrix, whose coordinates are the same in every form. It fills in `array`.
    fn stick_parameter(
        &mut self,
        tilde: &Tilde,
        name: &str,
        law: Law<'g>,
        array: &mut Array<'g>,
    ) -> Checked<Parameter> {
        let (size, is_simplex) = (array.shape[array.shape.len() - 1], matches!(law.family, Family::Dirichlet));
        if tilde.sorted || tilde.periodic {
            return Err(tilde.span.slip(format!("`{}` cannot be `sorted` or `periodic`", law.name)));
        }
        if array.expr.len() > size && size > MAX_STICKS {
            return Err(tilde.span.slip(format!("a matrix from `{}` has at most {MAX_STICKS} columns", law.name)));
        }
        let (sticks, argument) = match is_simplex {
            true => (Sticks::Simplexes { rows: array.expr.len() / size, size }, &law.arguments[0]),
            false => (Sticks::Correlations { size }, &law.whole[0]),
        };
        let (u, shapes) = (
            self.builder.coordinates(self.dimension..self.dimension + sticks.coordinates()),
            sticks.shapes(argument.expr),
        );
        let (density, (value, log_jacobian)) = (Sticks::log_density(u, shapes), sticks.place(u));
        array.expr = value;
        self.add_prior(density - log_jacobian, density, log_jacobian);
        let bounds = [if is_simplex { 0.0 } else { -1.0 }, 1.0];
        Ok(Parameter {
            variable: Variable { bounds, ..Variable::new(name, tilde.label.clone(), array, false) },
            first: self.dimension,
            family: law.family,
            sticks: Some(sticks),
            inputs: shapes.map(|shape| shape.id).into(),
            truncated: false,
            sorted: false,
            log_slope: self.builder.number(0.0).repeat_to(u.len()).id,
            twin: u.id,
            score: None,
            coordinate: Coordinate::new(Warp::None, None),
            span: tilde.span,
        })
    }

    /// A parameter with a coordinate for each element. It fills in `array`.
    fn plain_parameter(
        &mut self,
        tilde: &Tilde,
        name: &str,
        law: Law<'g>,
        array: &mut Array<'g>,
    ) -> Checked<Parameter> {
        let (len, span, interval) = (array.expr.len(), tilde.span, law.interval(self.builder));
        let periodic =
            tilde.periodic || !tilde.sorted && matches!(&law.family, Family::Each(each) if each.is_circular());
        let coordinate = choose_coordinate(&law, interval, len);
        let ends = Interval { low: coordinate.of_value(interval.low), high: coordinate.of_value(interval.high) };
        let constraint = Constraint { ends, sorted: tilde.sorted, periodic };
        let own = self.builder.coordinates(self.dimension..self.dimension + len);
        let is_bounded = !self.form.is_unconstrained;
        let (u, mut twin, inside, log_jacobian) = if is_bounded {
            (own, constraint.invert(own), ends.log_indicator(own).sum(), self.builder.number(0.0))
        } else {
            let (u, log_jacobian) = constraint.apply(own);
            (u, u, self.builder.number(0.0), log_jacobian)
        };
        let mut log_jacobian = log_jacobian + coordinate.log_jacobian(u).sum();
        array.expr = coordinate.value(u);
        let mut density = law.terms(array).map_err(|message| span.slip(message))?.total + inside;
        if let Family::Each(each) = &law.family {
            let arguments = law.exprs();
            let ends = |own: Interval| [own.low.id, own.high.id];
            self.is_smooth &=
                each.parts(&arguments).all(|(part, _, own)| ends(part.support(own)) == ends(each.support(&arguments)));
        }
        let standard = Standard::of(&law, interval).filter(|_| !tilde.sorted && coordinate.warp == Warp::None);
        let score = standard.as_ref().map(|standard| standard.score(array.expr));
        if tilde.sorted {
            let alike = matches!(law.family, Family::Each(_) | Family::Flat)
                && law.elementwise().all(|argument| argument.shape.is_empty());
            if array.shape.len() != 1 || !alike {
                return Err(span.slip("`sorted` needs a vector whose elements all have the same prior"));
            }
            let pairs = if is_bounded { len.saturating_sub(1) } else { 0 };
            let disorder = u.slice(0, 1, pairs).above(u.slice(1, 1, pairs)).sum();
            density = density + disorder.select(f64::NEG_INFINITY, 0.0) + libm::lgamma(len as f64 + 1.0);
        }
        let constant_ends = interval.low.number().zip(interval.high.number());
        if periodic
            && (coordinate.warp != Warp::None || !constant_ends.is_some_and(|(low, high)| (high - low).is_finite()))
        {
            return Err(span.slip(
                "`periodic` needs a prior on one fixed, finite interval for all elements, such as `uniform(0, 2*pi)`",
            ));
        }
        if matches!(law.family, Family::Flat) {
            // An improper posterior drifts for ever; this stops it short of overflow.
            density = density + u.abs().below(1e30).select(0.0, f64::NEG_INFINITY).sum();
        }
        let mut own_density = density + log_jacobian;
        if self.form != Form::default() {
            twin = u;
        }
        let scored = self.form.scored.get(self.dimension..self.dimension + len).filter(|scored| scored.contains(&true));
        if let Some((standard, scored)) = standard.zip(scored) {
            (array.expr, own_density, log_jacobian) = standard.place(own, scored);
            (density, twin) = (own_density - log_jacobian, coordinate.of_value(array.expr));
        }
        self.add_prior(density, own_density, log_jacobian);

        let mut variable = Variable::new(name, tilde.label.clone(), array, false);
        variable.periodic = periodic;
        variable.bounds =
            [interval.low.number().unwrap_or(f64::NEG_INFINITY), interval.high.number().unwrap_or(f64::INFINITY)];
        Ok(Parameter {
            variable,
            first: self.dimension,
            inputs: law.inputs(self.builder),
            truncated: law.bounds.is_some(),
            family: law.family,
            sticks: None,
            sorted: tilde.sorted,
            log_slope: coordinate.log_jacobian(u).id,
            twin: twin.repeat_to(len).id,
            score,
            coordinate,
            span,
        })
    }
}

fn choose_coordinate<'g>(law: &Law<'g>, interval: Interval<'g>, len: usize) -> Coordinate {
    let arguments = law.exprs();
    let is_finite = |end: Expr| end.values().is_some_and(|values| values.iter().all(|value| value.is_finite()));
    let is_bounded = is_finite(interval.low) && is_finite(interval.high);
    let between = is_bounded.then(|| [(interval.low + interval.high) * 0.5, (interval.high - interval.low) * 0.5]);
    let each = match (&law.family, law.covariance) {
        (Family::Each(each), _) => each,
        (_, Some(covariance)) => {
            return Coordinate::new(Warp::None, Some([arguments[0], covariance.variances().sqrt().cycle(len)]));
        }
        _ => return Coordinate::new(Warp::None, between),
    };
    let is_student = each.only().is_some_and(|only| only.name == "student_t");
    let light_tailed = is_student && arguments[0].number().is_none_or(|df| df > HEAVY_TAILED_DF);
    // A cut that moves could meet the end of the support, which a warp puts at infinity.
    let cut_moves = law.bounds.iter().flatten().any(|bound| bound.expr.values().is_none());
    let mut warps = each.0.iter().filter_map(|part| Some(part.continuous.as_ref()?.warp));
    let warp = match warps.next().filter(|&first| !cut_moves && warps.all(|own| own == first)) {
        Some(Warp::Asinh) if light_tailed || is_bounded => Warp::None,
        shared => shared.unwrap_or(Warp::None),
    };
    let own = each.continuous().and_then(|own| own.location_scale).map(|indices| indices.map(|index| arguments[index]));
    let bulk = match (own, between) {
        (Some([centre, scale]), Some([_, half])) => {
            Some([centre.max(interval.low).min(interval.high), scale.min(half)])
        }
        (own, between) => own.or(between),
    };
    Coordinate::new(warp, bulk)
}
