//! Compiles `~` statements: priors and likelihood terms.

use super::Compiler;
use super::standard::Standard;
use crate::graph::Expr;
use crate::model::array::{Array, Labels, Value, describe};
use crate::model::coordinate::Coordinate;
use crate::model::distributions::{self, Distribution, Domain, FLAT, Interval, Warp};
use crate::model::syntax::{Checked, Name, Span, Subscript, Tilde, suggestion};
use crate::model::unconstrained::Constraint;
use crate::model::{Family, Form, Parameter, Variable, mvnormal};
use std::rc::Rc;

const MAX_DIMENSION: usize = 1_000_000;
/// Student's t with more degrees of freedom has a usable covariance.
const HEAVY_TAILED_DF: f64 = 2.5;

/// The right side of a `~`.
struct Law<'g> {
    family: Family,
    arguments: Vec<Array<'g>>,
    bounds: Option<[Array<'g>; 2]>,
}

impl<'g> Law<'g> {
    fn exprs(&self) -> Vec<Expr<'g>> {
        self.arguments.iter().map(|argument| argument.expr).collect()
    }

    /// The arguments and bounds that go element by element with the left side.
    fn elementwise(&self) -> impl Iterator<Item = &Array<'g>> {
        let count = if matches!(self.family, Family::Mvnormal) { 1 } else { self.arguments.len() };
        self.arguments[..count].iter().chain(self.bounds.iter().flatten())
    }

    fn interval(&self, like: Expr<'g>) -> Interval<'g> {
        let cut = self.bounds.as_ref().map(|[low, high]| Interval { low: low.expr, high: high.expr });
        match (self.family, cut) {
            (Family::Table(distribution), None) => distribution.support(&self.exprs()),
            (Family::Table(distribution), Some(cut)) => distribution.support(&self.exprs()).intersect(cut),
            (_, Some(cut)) => cut,
            (_, None) => {
                Interval { low: like.builder.number(f64::NEG_INFINITY), high: like.builder.number(f64::INFINITY) }
            }
        }
    }

    /// The normalised log density of all the elements of a value that lies in the interval.
    fn log_density(&self, value: &Array<'g>) -> Result<Expr<'g>, String> {
        let (x, arguments) = (value.expr, self.exprs());
        match self.family {
            Family::Flat => Ok(x.builder.number(0.0)),
            Family::Mvnormal if value.shape.len() != 1 => {
                Err(format!("`mvnormal` describes a vector, but the left side is {}", value.describe()))
            }
            Family::Mvnormal if self.arguments[1].shape != [x.len(); 2] => Err(format!(
                "the shapes do not match: {} needs {} as its covariance, not {}",
                value.describe(),
                describe(&[x.len(); 2]),
                self.arguments[1].describe()
            )),
            Family::Mvnormal => mvnormal::log_density(x - arguments[0], arguments[1]),
            Family::Table(distribution) => {
                let mut each = (distribution.log_density)(x, &arguments);
                if self.bounds.is_some() {
                    let log_mass = distribution.log_mass(self.interval(x), &arguments);
                    if log_mass.values().is_some_and(|values| values.iter().any(|value| !value.is_finite())) {
                        return Err(format!("`{}` has no mass between these bounds", distribution.name));
                    }
                    each = each - log_mass;
                }
                Ok(each.repeat_to(x.len()).sum())
            }
        }
    }
}

/// The first element of a constant that is not in `domain`, described.
fn outside(expr: Expr, domain: Domain) -> Option<String> {
    let values = expr.values()?;
    let at = values.iter().position(|&value| !domain.contains(value))?;
    let place = if values.len() > 1 { format!(" in row {} of the data", at + 1) } else { String::new() };
    Some(format!("must be {}, but is {}{place}", domain.describe(), values[at]))
}

impl<'a, 'g> Compiler<'a, 'g> {
    pub(super) fn tilde(&mut self, tilde: &'a Tilde) -> Checked<()> {
        match tilde.declaration().filter(|(name, _)| !self.globals.contains_key(name.text.as_str())) {
            Some((name, sizes)) => self.prior(tilde, &name, sizes),
            None => self.likelihood(tilde),
        }
    }

    fn law(&mut self, tilde: &'a Tilde) -> Checked<Law<'g>> {
        let name = &tilde.distribution.text;
        let (family, expected): (_, &[(&str, Domain)]) = match distributions::find(name) {
            Some(distribution) => (Family::Table(distribution), distribution.arguments),
            None if name == FLAT => (Family::Flat, &[]),
            None => (Family::Mvnormal, &[("mean", Domain::Real), ("cov", Domain::Real)]),
        };
        let names: Vec<&str> = expected.iter().map(|argument| argument.0).collect();
        let usage = format!("{name}({})", names.join(", "));
        let mut given: Vec<Option<Array>> = vec![None; expected.len()];
        for (position, argument) in tilde.arguments.iter().enumerate() {
            let span = argument.value.span;
            let slot = match &argument.keyword {
                Some(Name { text, span }) => names.iter().position(|name| name == text).ok_or_else(|| {
                    span.slip(format!("`{usage}` has no argument `{text}`{}", suggestion(text, names.iter().copied())))
                })?,
                None if position < expected.len() => position,
                None => return Err(span.slip(format!("too many arguments for `{usage}`"))),
            };
            let (array, (role, domain)) = (self.array(&argument.value)?, expected[slot]);
            if let Some(fault) = outside(array.expr, domain) {
                return Err(span.slip(format!("`{role}` of `{usage}` {fault}")));
            }
            if given[slot].replace(array).is_some() {
                return Err(span.slip(format!("`{role}` is given twice")));
            }
        }
        if let Some(slot) = given.iter().position(Option::is_none) {
            return Err(tilde.distribution.span.slip(format!("`{usage}` is missing its `{}`", names[slot])));
        }
        let bounds = match tilde.bounds.as_deref() {
            None => None,
            Some([low, high])
                if matches!(family, Family::Mvnormal | Family::Table(Distribution { continuous: None, .. })) =>
            {
                return Err(low.span.to(high.span).slip(format!("`{name}` cannot be truncated with `in`")));
            }
            Some([low, high]) => Some([self.array(low)?, self.array(high)?]),
        };
        let arguments: Vec<Array> = given.into_iter().flatten().collect();
        if let (Family::Mvnormal, [_, Array { expr, shape, .. }]) = (family, &arguments[..])
            && let [rows, columns] = shape[..]
            && rows == columns
        {
            let point: Vec<f64> = (0..self.dimension).map(|i| 0.3 + 0.4 / (i + 1) as f64).collect();
            mvnormal::check_symmetry(&expr.at(&point), rows)
                .map_err(|fault| tilde.span.slip(format!("the covariance {fault}")))?;
        }
        Ok(Law { family, arguments, bounds })
    }

    /// Checks the law against the left side's shape, and gives the interval that the left side must lie in.
    fn fit(&self, law: &Law<'g>, left: &Array<'g>, span: Span) -> Checked<Interval<'g>> {
        let operands: Vec<&Array> = std::iter::once(left).chain(law.elementwise()).collect();
        Array::zip(&operands, |_| self.builder.number(0.0)).map_err(|message| span.slip(message))?;
        let interval = law.interval(left.expr);
        if interval.low.below(interval.high).values().is_some_and(|ordered| ordered.contains(&0.0)) {
            return Err(span.slip(
                "no value is allowed: the lower bound must be below the upper one, and both must meet the support",
            ));
        }
        Ok(interval)
    }

    fn likelihood(&mut self, tilde: &'a Tilde) -> Checked<()> {
        let (mut left, law) = (self.array(&tilde.left)?, self.law(tilde)?);
        let (written, span) = (self.source.quote(tilde.left.span), tilde.left.span);
        if left.random {
            return Err(span.slip("the left side of `~` may hold only data and numbers; move the parameter to the right, or use `loglike += ...`"));
        }
        if tilde.periodic || tilde.sorted || tilde.label.is_some() || matches!(law.family, Family::Flat) {
            return Err(tilde.span.slip(format!(
                "`{written}` is observed, and `flat()`, `periodic`, `sorted` and labels are for priors"
            )));
        }
        let domain = if let Family::Table(distribution) = law.family { distribution.observed } else { Domain::Real };
        if let Some(fault) = outside(left.expr, domain) {
            return Err(span.slip(format!("for `{}`, `{written}` {fault}", tilde.distribution.text)));
        }
        if let Some(array) = law.elementwise().find(|array| left.shape.is_empty() && !array.shape.is_empty()) {
            left = Array::new(left.expr.repeat_to(array.expr.len()), &array.shape, false);
        }
        let allowed = self.fit(&law, &left, tilde.span)?.log_indicator(left.expr);
        if let Some(row) = allowed.values().and_then(|values| values.iter().position(|&value| value < 0.0)) {
            return Err(span.slip(format!("row {} of `{written}` lies outside the distribution's bounds", row + 1)));
        }
        if let Family::Table(Distribution { arguments: [(_, Domain::Count), ..], .. }) = law.family
            && let Some(row) = left
                .expr
                .above(law.arguments[0].expr)
                .values()
                .and_then(|over| over.iter().position(|&over| over != 0.0))
        {
            return Err(
                span.slip(format!("row {} of `{written}` counts more successes than there are trials", row + 1))
            );
        }
        let term = law.log_density(&left).map_err(|message| tilde.span.slip(message))?;
        self.is_smooth &= allowed.values().is_some();
        let term = allowed.sum().below(0.0).select(f64::NEG_INFINITY, term);
        self.likelihoods.push((term, tilde.span));

        let key: String = written.split_whitespace().collect();
        let data = (left.expr.len() > 1).then_some(left.expr);
        if self.observed.iter().any(|(text, earlier)| {
            *text == key || earlier.zip(data).is_some_and(|(a, b)| a.id == b.id && a.number().is_none())
        }) {
            let line = self.source.line(span);
            self.warnings
                .push(format!("line {line}: `{written}` was already observed, and is now counted in one more term"));
        }
        self.observed.push((key, data));
        Ok(())
    }

    /// A parameter's shape and labels, around a stand-in node.
    fn declared_shape(&mut self, sizes: &'a [Subscript], span: Span) -> Checked<Array<'g>> {
        let mut array = Array::new(self.builder.number(0.0), &[], true);
        for size in sizes {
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
            } else if sizes.len() == 1 {
                let labels = Labels::new(self.source.quote(term.span), &self.labels(&value, term.span)?.0);
                if let Some([a, b]) = labels.synonyms() {
                    self.warnings.push(format!(
                        "line {}: the labels `{a}` and `{b}` are kept apart; if they are one, spell them alike",
                        self.source.line(span)
                    ));
                }
                array.shape.push(labels.names.len());
                array.labels = Some(Rc::new(labels));
            } else {
                return Err(term.span.slip("only a vector can have labels; a matrix needs two counts"));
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

    fn prior(&mut self, tilde: &'a Tilde, name: &Name, sizes: &'a [Subscript]) -> Checked<()> {
        let (name, span) = (self.source.quote(name.span), tilde.span);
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

        let law = self.law(tilde)?;
        if let Some(argument) =
            law.elementwise().chain(&law.arguments).find(|argument| sizes.is_empty() && !argument.shape.is_empty())
        {
            let (what, size) = (argument.describe(), argument.shape[0]);
            return Err(span.slip(format!(
                "`{name}` is a new scalar parameter, but its distribution has {what} in it; if it is observed, declare `data {name}`, or else write `{name}[{size}]`"
            )));
        }
        let interval = self.fit(&law, &array, span)?;
        let coordinate = choose_coordinate(&law, interval).map_err(|message| span.slip(message))?;
        let ends = Interval { low: coordinate.of_value(interval.low), high: coordinate.of_value(interval.high) };
        let constraint = Constraint { ends, sorted: tilde.sorted, periodic: tilde.periodic };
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
        let mut density = law.log_density(&array).map_err(|message| span.slip(message))? + inside;
        let standard =
            Standard::of(law.family, law.exprs(), interval).filter(|_| !tilde.sorted && coordinate.warp == Warp::None);
        let score = standard.as_ref().map(|standard| standard.score(array.expr));
        if tilde.sorted {
            let alike = matches!(law.family, Family::Table(_) | Family::Flat)
                && law.elementwise().all(|argument| argument.shape.is_empty());
            if array.shape.len() != 1 || !alike {
                return Err(span.slip("`sorted` needs a vector whose elements all have the same prior"));
            }
            let pairs = if is_bounded { len.saturating_sub(1) } else { 0 };
            let disorder = u.slice(0, 1, pairs).above(u.slice(1, 1, pairs)).sum();
            density = density + disorder.select(f64::NEG_INFINITY, 0.0) + libm::lgamma(len as f64 + 1.0);
        }
        let constant_ends = interval.low.number().zip(interval.high.number());
        if tilde.periodic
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
        self.priors.push(density);
        self.coordinate_priors.push(own_density);
        self.jacobians.push(log_jacobian);

        let mut variable = Variable::new(name, tilde.label.clone(), &array, false);
        variable.periodic = tilde.periodic;
        variable.bounds =
            [interval.low.number().unwrap_or(f64::NEG_INFINITY), interval.high.number().unwrap_or(f64::INFINITY)];
        let inputs = law.exprs().into_iter().chain([interval.low, interval.high]).map(|expr| expr.id).collect();
        self.parameters.push(Parameter {
            variable,
            first: self.dimension,
            family: law.family,
            inputs,
            truncated: law.bounds.is_some(),
            sorted: tilde.sorted,
            log_slope: coordinate.log_jacobian(u).id,
            twin: twin.repeat_to(len).id,
            score,
            coordinate,
            span,
        });
        self.dimension += len;
        self.globals.insert(name, Value::Array(array));
        Ok(())
    }
}

fn choose_coordinate<'g>(law: &Law<'g>, interval: Interval<'g>) -> Result<Coordinate, String> {
    let arguments = law.exprs();
    let is_finite = |end: Expr| end.values().is_some_and(|values| values.iter().all(|value| value.is_finite()));
    let is_bounded = is_finite(interval.low) && is_finite(interval.high);
    let between = is_bounded.then(|| [(interval.low + interval.high) * 0.5, (interval.high - interval.low) * 0.5]);
    let distribution = match law.family {
        Family::Flat => return Ok(Coordinate::new(Warp::None, between)),
        Family::Mvnormal => {
            let size = law.arguments[1].shape.first().copied().unwrap_or(0);
            let is_square = law.arguments[1].shape == [size; 2] && [1, size].contains(&arguments[0].len());
            return Ok(Coordinate::new(
                Warp::None,
                is_square.then(|| [arguments[0], arguments[1].slice(0, size + 1, size).sqrt()]),
            ));
        }
        Family::Table(distribution) => distribution,
    };
    let continuous = distribution.continuous.as_ref().ok_or_else(|| {
        format!(
            "`{}` is discrete, and parameters must be continuous; if the left side is observed, declare it with `data`",
            distribution.name
        )
    })?;
    let light_tailed = distribution.name == "student_t" && arguments[0].number().is_none_or(|df| df > HEAVY_TAILED_DF);
    // A cut that moves could meet the end of the support, which a warp puts at infinity.
    let cut_moves = law.bounds.iter().flatten().any(|bound| bound.expr.values().is_none());
    let warp = if cut_moves || continuous.warp == Warp::Asinh && (light_tailed || is_bounded) {
        Warp::None
    } else {
        continuous.warp
    };
    let own = continuous.location_scale.map(|indices| indices.map(|index| arguments[index]));
    let bulk = match (own, between) {
        (Some([centre, scale]), Some([_, half])) => {
            Some([centre.max(interval.low).min(interval.high), scale.min(half)])
        }
        (own, between) => own.or(between),
    };
    Ok(Coordinate::new(warp, bulk))
}
