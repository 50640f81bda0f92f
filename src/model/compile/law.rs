//! A distribution with its arguments: the right side of a `~`, and its log density.

use crate::graph::special::xlogy;
use crate::graph::{Builder, Expr, Id};
use crate::model::array::{Array, describe};
use crate::model::distributions::{Domain, Interval, valid};
use crate::model::mvnormal::Covariance;
use crate::model::{Family, hidden};

/// Observed shares are often rounded, so they may miss a sum of 1 by this much.
const ROUNDING: f64 = 0.011;

#[derive(Clone)]
pub(super) struct Law<'g> {
    pub name: &'static str,
    pub family: Family,
    /// The arguments that go element by element with the left side.
    pub arguments: Vec<Array<'g>>,
    /// Those that do not.
    pub whole: Vec<Array<'g>>,
    pub covariance: Option<Covariance<'g>>,
    pub bounds: Option<[Array<'g>; 2]>,
    /// Whether a hidden chain has a probability of 0, or nearly, at an ordinary point.
    pub has_zeros: bool,
}

/// The log density of a value that lies in the law's interval.
pub(super) struct Terms<'g> {
    pub total: Expr<'g>,
    /// For each element, or for each vector where the law is of vectors.
    pub each: Array<'g>,
}

/// The first element of a constant that is not in `domain`, described. `is_judged` may pass over some.
pub(super) fn outside(array: &Array, domain: Domain, is_judged: impl Fn(usize) -> bool) -> Option<String> {
    let values = array.expr.values()?;
    let at = (0..values.len()).find(|&at| is_judged(at) && !domain.contains(values[at]))?;
    let place = if values.len() > 1 { format!(" in {} of the data", array.place(at)) } else { String::new() };
    Some(format!("must be {}, but is {}{place}", domain.describe(), values[at]))
}

/// Says which row of a constant does not sum to 1, within `tolerance`.
pub(super) fn unbalanced(sums: Expr, tolerance: f64) -> Option<String> {
    let sums = sums.values()?;
    let row = sums.iter().position(|sum| (sum - 1.0).abs() > tolerance)?;
    let which = if sums.len() > 1 { format!("row {} sums", row + 1) } else { "they sum".into() };
    Some(format!("must sum to 1, but {which} to {}", sums[row]))
}

impl<'g> Law<'g> {
    pub fn new(name: &'static str, family: Family, arguments: Vec<Array<'g>>, whole: Vec<Array<'g>>) -> Self {
        Self { name, family, arguments, whole, covariance: None, bounds: None, has_zeros: false }
    }

    pub fn exprs(&self) -> Vec<Expr<'g>> {
        self.arguments.iter().map(|argument| argument.expr).collect()
    }

    /// The arguments and bounds that go element by element with the left side.
    pub fn elementwise(&self) -> impl Iterator<Item = &Array<'g>> {
        self.arguments.iter().chain(self.bounds.iter().flatten())
    }

    pub fn elementwise_mut(&mut self) -> impl Iterator<Item = &mut Array<'g>> {
        self.arguments.iter_mut().chain(self.bounds.iter_mut().flatten())
    }

    /// What a draw needs: the arguments, any covariance's factor, and the two ends of the interval.
    pub fn inputs(&self, builder: &'g Builder) -> Vec<Id> {
        let Interval { low, high } = self.interval(builder);
        let arguments = self.arguments.iter().chain(&self.whole).map(|argument| argument.expr);
        arguments.chain(self.covariance.map(|own| own.lower)).chain([low, high]).map(|expr| expr.id).collect()
    }

    /// What `in` allows.
    pub fn cut(&self, builder: &'g Builder) -> Interval<'g> {
        self.bounds.as_ref().map_or(Interval::whole(builder), |[low, high]| Interval { low: low.expr, high: high.expr })
    }

    /// What `in` and the support both allow.
    pub fn interval(&self, builder: &'g Builder) -> Interval<'g> {
        match (&self.family, &self.bounds) {
            (Family::Each(each), None) => each.support(&self.exprs()),
            (Family::Each(each), Some(_)) => each.support(&self.exprs()).intersect(self.cut(builder)),
            _ => self.cut(builder),
        }
    }

    /// Checks the law against the left side's shape, and gives each argument that shape unless it is a scalar.
    pub fn fit(&mut self, left: &Array<'g>) -> Result<(), String> {
        let operands: Vec<&Array> = std::iter::once(left).chain(self.elementwise()).collect();
        let together = Array::zip(&operands, |_| left.expr.builder.number(0.0))?;
        if together.shape != left.shape {
            return Err(format!("the shapes do not match: {} and {}", left.describe(), together.describe()));
        }
        for argument in self.elementwise_mut().filter(|argument| !argument.shape.is_empty()) {
            *argument = Array::new(argument.across(&left.shape), &left.shape, argument.random);
        }
        let interval = self.interval(left.expr.builder);
        if interval.low.below(interval.high).values().is_some_and(|ordered| ordered.contains(&0.0)) {
            return Err(
                "no value is allowed: the lower bound must be below the upper one, and both must meet the support"
                    .into(),
            );
        }
        let (name, size) = (self.name, left.shape.last().copied());
        let needs = match (&self.family, &left.shape[..]) {
            (Family::Mvnormal, _) if size != self.covariance.map(|own| own.size) => {
                let size = self.covariance.map_or(0, |own| own.size);
                format!("a vector of {size}, to match its {size} × {size} covariance, or a matrix of such rows")
            }
            (Family::Dirichlet, [] | [.., 0 | 1]) => "a vector of at least 2, or a matrix of such rows".into(),
            (Family::Lkj, shape) if !matches!(shape, [rows @ (2..), columns] if rows == columns) => {
                "a square matrix with at least 2 rows".into()
            }
            (Family::Hidden(_), [] | [_, _]) => "a vector".into(),
            (Family::Categorical(_), shape) if self.whole[0].shape.len() == 2 && shape != &self.whole[0].shape[..1] => {
                format!("{}, one for each row of its argument", describe(&self.whole[0].shape[..1]))
            }
            _ => return Ok(()),
        };
        Err(format!("the shapes do not match: `{name}` describes {needs}, but the left side is {}", left.describe()))
    }

    /// The law of some of the elements.
    pub fn pick(&self, elements: &[usize]) -> Self {
        let mut law = self.clone();
        for argument in law.elementwise_mut().filter(|argument| !argument.shape.is_empty()) {
            *argument = Array::new(argument.expr.subset(elements), &[elements.len()], argument.random);
        }
        law
    }

    /// The logarithm of the mass that `in` keeps.
    pub fn log_kept(&self, builder: &'g Builder) -> Result<Expr<'g>, String> {
        let log_mass = match &self.family {
            Family::Each(each) if self.bounds.is_some() && !each.is_circular() => {
                each.log_mass(self.cut(builder), &self.exprs())
            }
            _ => builder.number(0.0),
        };
        if log_mass.values().is_some_and(|values| values.iter().any(|value| !value.is_finite())) {
            return Err(format!("`{}` has no mass between these bounds", self.name));
        }
        Ok(log_mass)
    }

    /// For a value that the law has been fitted to.
    pub fn terms(&self, value: &Array<'g>) -> Result<Terms<'g>, String> {
        let (x, arguments, builder) = (value.expr, self.exprs(), value.expr.builder);
        let (&size, rows) = value.shape.split_last().unwrap_or((&1, &[]));
        let summed = |each: Expr<'g>, shape: &[usize]| {
            let each = each.repeat_to(shape.iter().product());
            Terms { total: each.sum(), each: Array::new(each, shape, true) }
        };
        Ok(match &self.family {
            Family::Flat => summed(builder.number(0.0), &value.shape),
            Family::Each(each) => summed(each.log_density(x, &arguments) - self.log_kept(builder)?, &value.shape),
            Family::Mvnormal if size == 0 => summed(builder.number(0.0), rows),
            Family::Mvnormal => {
                let [each, total] = self.covariance.expect("it is made with one").log_density(x - arguments[0]);
                Terms { total, ..summed(each, rows) }
            }
            Family::Dirichlet => {
                if let Some(fault) =
                    outside(value, Domain::Positive, |_| true).or(unbalanced(x.row_sums(size), ROUNDING))
                {
                    return Err(format!("for `dirichlet`, the shares {fault}"));
                }
                let alpha = arguments[0].repeat_to(x.len());
                let own = xlogy(alpha - 1.0, x.log()) - valid(arguments[0].above(0.0), arguments[0].lgamma());
                summed(own.row_sums(size) + alpha.row_sums(size).lgamma(), rows)
            }
            Family::Lkj => return Err("`lkj` can only be a parameter's prior".into()),
            &Family::Categorical(width) => {
                let table = &self.whole[0];
                let step = if table.shape.len() == 2 { width } else { 0 };
                let places = self.classes(value, width)?.into_iter().enumerate().map(|(row, class)| row * step + class);
                summed(table.expr.pick(&places.collect::<Vec<_>>()), &value.shape)
            }
            Family::OrderedLogistic => {
                let classes = self.classes(value, self.whole[0].expr.len() + 1)?;
                summed(ordered_logistic(&classes, arguments[0], self.whole[0].expr), &value.shape)
            }
            Family::Hidden(_) => summed(
                hidden::log_likelihood(self.whole[0].expr, self.whole[1].expr, &self.by_state(x), self.has_zeros),
                &[],
            ),
        })
    }

    /// For a hidden Markov chain, the series' log densities in each state.
    pub fn by_state(&self, x: Expr<'g>) -> Vec<Expr<'g>> {
        let (Family::Hidden(emissions), arguments) = (&self.family, self.exprs()) else { return vec![] };
        let states = hidden::states(emissions, &arguments);
        states.map(|(own, arguments)| own.log_density_anywhere(x, arguments).repeat_to(x.len())).collect()
    }

    /// Data as indices below `count`.
    fn classes(&self, value: &Array, count: usize) -> Result<Vec<usize>, String> {
        let values = value.expr.values().ok_or_else(|| format!("`{}` describes data, not parameters", self.name))?;
        let Some(at) = values.iter().position(|&class| !Domain::Count.contains(class) || class >= count as f64) else {
            return Ok(values.iter().map(|&class| class as usize).collect());
        };
        let hint =
            if values[at] == count as f64 && !values.contains(&0.0) { "; if they start at 1, subtract 1" } else { "" };
        Err(format!(
            "for `{}`, the classes are whole numbers from 0 to {}, but {} of the data has {}{hint}",
            self.name,
            count - 1,
            value.place(at),
            values[at]
        ))
    }
}

/// The difference of two sigmoids as a product, which keeps its digits in both tails.
fn ordered_logistic<'g>(classes: &[usize], z: Expr<'g>, cuts: Expr<'g>) -> Expr<'g> {
    let (builder, count) = (z.builder, cuts.len());
    let (zero, gaps) = (builder.number(0.0), cuts.slice(1, 1, count - 1) - cuts.slice(0, 1, count - 1));
    let order = valid(gaps.below(0.0).sum().is_false(), zero);
    let log_widths = builder.concat(&[zero, (-(-gaps).expm1()).log(), zero]) + order;
    let is_not =
        |end: usize| builder.constant(classes.iter().map(|&class| f64::from(class != end)).collect::<Vec<_>>());
    let (lower, upper) = (builder.concat(&[zero, cuts]).pick(classes), builder.concat(&[cuts, zero]).pick(classes));
    log_widths.pick(classes) - (lower - z).softplus() * is_not(0) - (z - upper).softplus() * is_not(count)
}
