//! Compiles `~` statements whose left side is observed, and `logpdf` and its kin.

use super::Compiler;
use super::law::{Law, Terms, outside};
use crate::graph::{Expr, broadcast};
use crate::model::array::Array;
use crate::model::distributions::{Distribution, Domain, Interval, Univariate};
use crate::model::observed::{Observation, Pointwise, Statement};
use crate::model::syntax::{Checked, Kind, Term, Tilde};
use crate::model::{Family, hidden};

/// What is known of an observed element.
#[derive(Clone, Copy, PartialEq)]
enum Known {
    Exactly,
    AtMost,
    AtLeast,
}

fn without_blanks(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|character| !character.is_whitespace())
}

/// A scalar is repeated for each element of the law's arguments.
fn widened<'g>(left: Array<'g>, law: &Law<'g>) -> Array<'g> {
    match law.elementwise().max_by_key(|array| array.shape.len()).filter(|_| left.shape.is_empty()) {
        Some(array) => Array::new(left.expr.repeat_to(array.expr.len()), &array.shape, left.random),
        None => left,
    }
}

/// Refuses data that no values of the parameters could explain.
fn check_support(law: &Law, left: &Array, known: &[Known], written: &str) -> Result<(), String> {
    let (arguments, x, builder) = (law.exprs(), left.expr, left.expr.builder);
    let parts: Vec<(&Distribution, &[Expr])> = match &law.family {
        Family::Each(each) => each.parts(&arguments).map(|(part, _, own)| (part, own)).collect(),
        Family::Hidden(emissions) => hidden::states(emissions, &arguments).collect(),
        _ => vec![],
    };
    let domain = if let [(only, _)] = parts[..] { only.observed } else { Domain::Real };
    let is_judged = |at: usize| known[at] == Known::Exactly || domain == Domain::Count;
    if let Some(fault) = outside(left, domain, is_judged).or(outside(left, Domain::Real, |_| true)) {
        return Err(format!("for `{}`, `{written}` {fault}", law.name));
    }
    // An argument or a bound that depends on parameters is NaN here, and so rules nothing out.
    let constant = |expr: Expr| expr.values().unwrap_or([f64::NAN].into());
    let values = constant(x);
    if let [(Distribution { arguments: [(_, Domain::Count), ..], .. }, own)] = parts[..]
        && let trials = constant(own[0])
        && let Some(at) = (0..known.len()).find(|&at| values[at] > broadcast(&trials, at))
    {
        return Err(format!("{} of `{written}` counts more successes than there are trials", left.place(at)));
    }
    let ends = |Interval { low, high }| [constant(low), constant(high)];
    let cut = ends(law.cut(builder));
    let supports = parts.iter().map(|&(part, own)| match part.is_atom() {
        true => (part, ends(Interval { low: own[0], high: own[0] })),
        false => (part, ends(part.support(own))),
    });
    let supports: Vec<_> = supports.collect();
    let is_ruled_out = |at: usize| {
        let x = values[at];
        supports.iter().all(|(part, support)| {
            let low = broadcast(&support[0], at).max(broadcast(&cut[0], at));
            let high = broadcast(&support[1], at).min(broadcast(&cut[1], at));
            match known[at] {
                Known::Exactly => x < low || x > high || !part.observed.contains(x),
                Known::AtMost => x < low || x == low && part.continuous.is_some(),
                Known::AtLeast => x > high || x == high && part.continuous.is_some(),
            }
        })
    };
    let fault = (0..known.len()).find(|&at| !parts.is_empty() && is_ruled_out(at));
    fault.map_or(Ok(()), |at| Err(format!("{} of `{written}` lies outside the distribution's bounds", left.place(at))))
}

/// The log density of a value anywhere, and whether it can drop to -inf as the parameters move.
fn bounded_terms<'g>(law: &Law<'g>, value: &Array<'g>) -> Result<(Terms<'g>, bool), String> {
    let Terms { total, each } = law.terms(value)?;
    let (Family::Each(own), builder) = (&law.family, value.expr.builder) else {
        return Ok((Terms { total, each }, false));
    };
    let outside = law.interval(builder).log_indicator(value.expr).below(0.0);
    let terms = Terms {
        total: outside.sum().select(f64::NEG_INFINITY, total),
        each: each.map(|each| outside.select(f64::NEG_INFINITY, each)),
    };
    Ok((terms, outside.values().is_none() || own.has_edges(value.expr, &law.exprs())))
}

/// The same, where some elements are known only to lie to one side. Each kind is worked on by itself, since
/// tails cost far more than densities.
fn censored_terms<'g>(
    law: &Law<'g>,
    own: &Univariate,
    value: &Array<'g>,
    known: &[Known],
) -> Result<(Terms<'g>, bool), String> {
    let (builder, mut has_edges) = (value.expr.builder, false);
    let (mut total, mut parts, mut places) = (builder.number(0.0), Vec::new(), vec![0; known.len()]);
    for kind in [Known::Exactly, Known::AtMost, Known::AtLeast] {
        let rows: Vec<usize> = (0..known.len()).filter(|&row| known[row] == kind).collect();
        let (law, x, before) =
            (law.pick(&rows), value.expr.pick(&rows), parts.iter().copied().map(Expr::len).sum::<usize>());
        let Interval { low, high } = law.cut(builder);
        let mass = |interval| {
            Ok::<_, String>((own.log_mass(interval, &law.exprs()) - law.log_kept(builder)?).repeat_to(rows.len()))
        };
        let each = match kind {
            _ if rows.is_empty() => continue,
            Known::Exactly => {
                let terms;
                (terms, has_edges) = bounded_terms(&law, &Array::new(x, &[rows.len()], false))?;
                terms.each.expr
            }
            Known::AtMost => mass(Interval { low, high: x.min(high) })?,
            Known::AtLeast => mass(Interval { low: x.max(low), high })?,
        };
        rows.iter().enumerate().for_each(|(i, &row)| places[row] = before + i);
        total = total + each.sum();
        parts.push(each);
    }
    Ok((Terms { total, each: Array::new(builder.concat(&parts).pick(&places), &value.shape, true) }, has_edges))
}

impl<'a, 'g> Compiler<'a, 'g> {
    pub(super) fn likelihood(&mut self, tilde: &'a Tilde) -> Checked<()> {
        let mut law = self.bounded_law(tilde)?;
        let left = widened(self.outcome(&tilde.left, &law)?, &law);
        let (written, span) = (self.source.quote(tilde.left.span), tilde.left.span);
        if left.random {
            return Err(span.slip("the left side of `~` may hold only data and numbers; move the parameter to the right, or use `loglike += ...`"));
        }
        if tilde.periodic || tilde.sorted || tilde.label.is_some() || matches!(law.family, Family::Flat) {
            return Err(tilde.span.slip(format!(
                "`{written}` is observed, and `flat()`, `periodic`, `sorted` and labels are for priors"
            )));
        }
        law.fit(&left).map_err(|message| tilde.span.slip(message))?;
        let known = self.censoring(tilde, &law, &left)?;
        check_support(&law, &left, &known, written).map_err(|message| span.slip(message))?;
        let terms = match &law.family {
            Family::Each(own) if known.iter().any(|&kind| kind != Known::Exactly) => {
                censored_terms(&law, own, &left, &known)
            }
            _ => bounded_terms(&law, &left),
        };
        let (Terms { total, each }, has_edges) = terms.map_err(|message| tilde.span.slip(message))?;
        self.is_smooth &= !has_edges;
        self.likelihoods.push((total, tilde.span));

        let values = left.expr.values().unwrap_or_default();
        let is_varied = left.expr.len() > 1 && left.expr.number().is_none();
        if self.observed.iter().map(|earlier| &earlier.observation).any(|earlier| {
            without_blanks(&earlier.name).eq(without_blanks(written))
                || is_varied && std::sync::Arc::ptr_eq(&earlier.values, &values)
        }) {
            let line = self.source.line(span);
            self.warnings
                .push(format!("line {line}: `{written}` was already observed, and is now counted in one more term"));
        }
        let (pointwise, pointwise_shape) = match law.family {
            Family::Mvnormal if left.shape.len() == 1 => (Pointwise::Gaussian, &left.shape),
            Family::Hidden(_) => {
                let inputs = law.whole.iter().map(|array| array.expr).chain(law.by_state(left.expr));
                (Pointwise::Hidden(inputs.map(|expr| expr.id).collect()), &left.shape)
            }
            _ => (Pointwise::Independent(each.expr.id), &each.shape),
        };
        let observation = Observation {
            name: written.to_owned(),
            line: self.source.line(span),
            pointwise_shape: pointwise_shape.clone(),
            shape: left.shape.clone(),
            values,
        };
        self.observed.push(Statement { observation, pointwise, inputs: law.inputs(self.builder), family: law.family });
        Ok(())
    }

    /// The left side. Where the classes of `categorical` have labels, it is given by them.
    fn outcome(&mut self, term: &'a Term, law: &Law<'g>) -> Checked<Array<'g>> {
        let table = law.whole.first().filter(|_| matches!(law.family, Family::Categorical(_)));
        let Some(labels) = table.and_then(|table| table.labels[table.shape.len() - 1].clone()) else {
            return self.array(term);
        };
        let (classes, is_single) = self.find_labels(&labels, term)?;
        let values: Vec<f64> = classes.iter().map(|&class| class as f64).collect();
        Ok(Array::new(self.builder.constant(values), &[classes.len()][usize::from(is_single)..], false))
    }

    fn censoring(&mut self, tilde: &'a Tilde, law: &Law<'g>, left: &Array<'g>) -> Checked<Vec<Known>> {
        let mut known = vec![Known::Exactly; left.expr.len()];
        for (term, kind) in tilde.censored.iter().zip([Known::AtMost, Known::AtLeast]) {
            let Some(term) = term else { continue };
            if !matches!(&law.family, Family::Each(each) if each.has_tails()) {
                return Err(term.span.slip(format!("`{}` cannot be censored", law.name)));
            }
            let condition = self.array(term)?;
            if let Some(fault) = outside(&condition, Domain::Binary, |_| true) {
                return Err(term.span.slip(format!("the condition {fault}; for a column of limits, compare with it")));
            }
            let flags = Array::zip(&[left, &condition], |both| both[1]).map_err(|message| term.span.slip(message))?;
            let Some(flags) = flags.expr.values().filter(|_| !flags.random && flags.shape == left.shape) else {
                return Err(term.span.slip("which elements are censored must be data, with one truth value for each"));
            };
            for (at, own) in known.iter_mut().enumerate().filter(|(at, _)| flags[*at] != 0.0) {
                if std::mem::replace(own, kind) != Known::Exactly {
                    return Err(term.span.slip(format!("{} is censored both below and above", left.place(at))));
                }
            }
        }
        Ok(known)
    }

    /// `logpdf(value, law)`, or with a tail its `logcdf` or `logccdf`.
    pub(super) fn log_probability(
        &mut self,
        value: &'a Term,
        call: &'a Term,
        tail: Option<usize>,
    ) -> Checked<Array<'g>> {
        let Kind::Call(name, arguments) = &call.kind else { unreachable!("the names were checked") };
        let mut law = self.law(name, arguments, call.span)?;
        let value = widened(self.outcome(value, &law)?, &law);
        law.fit(&value).map_err(|message| call.span.slip(message))?;
        let random = value.random || law.arguments.iter().chain(&law.whole).any(|argument| argument.random);
        let (x, arguments) = (value.expr, law.exprs());
        let found = match (tail, &law.family) {
            (Some(tail), Family::Each(own)) if own.has_tails() => {
                value.map(|_| own.log_tails(x, &arguments, false)[tail].repeat_to(x.len()))
            }
            (Some(_), _) => return Err(call.span.slip(format!("`{}` has no distribution function here", law.name))),
            (None, Family::Each(own)) => {
                self.is_smooth &= !own.parts(&arguments).any(|(part, _, own)| {
                    let Interval { low, high } = part.support(own);
                    low.depends_on_point() || high.depends_on_point()
                });
                let density = own
                    .only()
                    .map_or_else(|| own.log_density(x, &arguments), |only| only.log_density_anywhere(x, &arguments));
                value.map(|_| density.repeat_to(x.len()))
            }
            (None, _) => law.terms(&value).map_err(|message| call.span.slip(message))?.each,
        };
        Ok(Array { random: random || found.expr.depends_on_point(), ..found })
    }
}
