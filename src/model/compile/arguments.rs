//! Reads a distribution's arguments into a [`Law`], and checks those that are constants.

use super::Compiler;
use super::law::{Law, outside, unbalanced};
use crate::graph::Expr;
use crate::graph::factor::{side, triangle};
use crate::model::array::{Array, Value, check_size};
use crate::model::distributions::{self, COMPOUNDS, Distribution, Domain, Univariate};
use crate::model::mvnormal::{self, Covariance};
use crate::model::syntax::{Checked, Kind, Name, Span, Term, Tilde, suggestion};
use crate::model::{Family, functions};

/// A covariance that depends on parameters is factored for every chain at every step.
const MAX_VARYING_SIZE: usize = 2000;
/// Constant probabilities may miss a sum of 1 by this much, as three of 0.333 do.
const ROUNDING: f64 = 0.002;

/// An argument of `mixture` or `hmm`.
enum Piece<'g> {
    Weights(Array<'g>, Span),
    Part(&'static Distribution, Vec<Array<'g>>),
}

/// The arguments in the order of `names`, of which those after the first `needed` may be left out.
fn slots<'a>(name: &Name, names: &[&str], needed: usize, terms: &'a [Term]) -> Checked<Vec<&'a Term>> {
    let (usage, mut given) = (format!("{}({})", name.text, names.join(", ")), vec![None; names.len()]);
    for (position, term) in terms.iter().enumerate() {
        let (slot, value) = match &term.kind {
            Kind::Keyword(Name { text, span }, value) => {
                let unknown =
                    || format!("`{usage}` has no argument `{text}`{}", suggestion(text, names.iter().copied()));
                (names.iter().position(|name| name == text).ok_or_else(|| span.slip(unknown()))?, &**value)
            }
            _ if position < names.len() => (position, term),
            _ => return Err(term.span.slip(format!("too many arguments for `{usage}`"))),
        };
        if given[slot].replace(value).is_some() {
            return Err(value.span.slip(format!("`{}` is given twice", names[slot])));
        }
    }
    match given[..needed].iter().position(Option::is_none) {
        Some(slot) => Err(name.span.slip(format!("`{usage}` is missing its `{}`", names[slot]))),
        None => Ok(given.into_iter().flatten().collect()),
    }
}

fn check_varying(varies: bool, rows: usize, span: Span) -> Checked<()> {
    if varies && rows > MAX_VARYING_SIZE {
        return Err(
            span.slip(format!("a covariance that depends on parameters may have at most {MAX_VARYING_SIZE} rows"))
        );
    }
    Ok(())
}

/// A vector of probabilities, or a matrix of such rows, each divided by its sum.
fn probabilities<'g>(array: &Array<'g>, what: &str, span: Span) -> Checked<Array<'g>> {
    let Some(&width @ 1..) = array.shape.last() else { return Err(span.slip(format!("{what} must be a vector"))) };
    let sums = array.expr.row_sums(width);
    if let Some(fault) = outside(array, Domain::Probability, |_| true).or(unbalanced(sums, ROUNDING)) {
        return Err(span.slip(format!("{what} {fault}")));
    }
    let scales = if sums.len() == 1 { sums.reciprocal() } else { sums.reciprocal().stretch(width) };
    Ok(array.map(|own| distributions::valid(own.at_least(0.0), own * scales)))
}

impl<'a, 'g> Compiler<'a, 'g> {
    /// The right side of a `~`, with its `in`.
    pub(super) fn bounded_law(&mut self, tilde: &'a Tilde) -> Checked<Law<'g>> {
        let mut law = self.law(&tilde.distribution, &tilde.arguments, tilde.span)?;
        let Some([low, high]) = tilde.bounds.as_deref() else { return Ok(law) };
        let bounds = [self.array(low)?, self.array(high)?];
        let fault = match &law.family {
            Family::Each(each) if each.is_circular() => {
                let turn = (bounds[1].expr - bounds[0].expr).number().map(|width| width / std::f64::consts::TAU);
                turn.is_none_or(|turn| (turn - 1.0).abs() > 1e-9).then_some("takes only one whole turn after `in`")
            }
            Family::Each(each) if each.has_tails() => None,
            Family::Flat => None,
            _ => Some("cannot be truncated with `in`"),
        };
        law.bounds = Some(bounds);
        fault
            .map_or(Ok(law), |fault| Err(low.span.to(high.span).slip(format!("`{}` {fault}", tilde.distribution.text))))
    }

    pub(super) fn law(&mut self, name: &Name, terms: &'a [Term], span: Span) -> Checked<Law<'g>> {
        let Some(compound) = COMPOUNDS.iter().find(|compound| compound.name == name.text) else {
            let (own, arguments) = self.part(name, terms)?;
            return Ok(Law::new(own.name, Family::Each(Univariate(vec![own])), arguments, vec![]));
        };
        let law = |family, arguments, whole| Law::new(compound.name, family, arguments, whole);
        let terms = match compound.name {
            "mixture" => return self.mixture(terms, span),
            "hmm" => return self.hidden_chain(terms, span),
            own => slots(name, compound.arguments, compound.arguments.len() - usize::from(own == "gp"), terms)?,
        };
        let mut argument =
            |slot: usize, domain| self.argument(terms[slot], compound.name, compound.arguments[slot], domain);
        Ok(match compound.name {
            "flat" => law(Family::Flat, vec![], vec![]),
            "dirichlet" => law(Family::Dirichlet, vec![argument(0, Domain::Positive)?], vec![]),
            "lkj" => match argument(0, Domain::Positive)? {
                eta if eta.shape.is_empty() => law(Family::Lkj, vec![], vec![eta]),
                _ => return Err(terms[0].span.slip("`eta` of `lkj` must be a scalar")),
            },
            "categorical" => {
                let p = probabilities(&argument(0, Domain::Real)?, "`p` of `categorical`", terms[0].span)?;
                law(Family::Categorical(p.shape[p.shape.len() - 1]), vec![], vec![p.map(Expr::log)])
            }
            "categorical_logit" => match argument(0, Domain::Real)? {
                z if matches!(z.shape[..], [.., (1..)]) => law(
                    Family::Categorical(z.shape[z.shape.len() - 1]),
                    vec![],
                    vec![z.map(|_| functions::log_softmax(&z))],
                ),
                _ => return Err(terms[0].span.slip("`z` of `categorical_logit` must be a vector or a matrix")),
            },
            "ordered_logistic" => {
                let (z, cuts) = (argument(0, Domain::Real)?, argument(1, Domain::Real)?);
                if !matches!(cuts.shape[..], [(1..)]) || cuts.expr.values().is_some_and(|cuts| !cuts.is_sorted()) {
                    return Err(terms[1]
                        .span
                        .slip("`cuts` must be a vector in ascending order, as `sorted` makes one"));
                }
                law(Family::OrderedLogistic, vec![z], vec![cuts])
            }
            own => {
                let mean = argument(0, Domain::Real)?;
                let matrix = if own == "gp" {
                    self.process(terms[1], terms[2], terms.get(3).copied())?
                } else {
                    let matrix = argument(1, Domain::Real)?;
                    self.symmetric(&matrix, span)?
                };
                check_varying(matrix.values().is_none(), side(matrix.len()), span)?;
                let covariance = Covariance::new(matrix, self.factors);
                let covariance = covariance.map_err(|fault| span.slip(format!("the covariance {fault}")))?;
                Law { covariance: Some(covariance), ..law(Family::Mvnormal, vec![mean], vec![]) }
            }
        })
    }

    fn argument(&mut self, term: &'a Term, owner: &str, role: &str, domain: Domain) -> Checked<Array<'g>> {
        let array = self.array(term)?;
        let fault = outside(&array, domain, |_| true);
        fault.map_or(Ok(array), |fault| Err(term.span.slip(format!("`{role}` of `{owner}` {fault}"))))
    }

    /// A distribution of the table, and its arguments.
    fn part(&mut self, name: &Name, terms: &'a [Term]) -> Checked<(&'static Distribution, Vec<Array<'g>>)> {
        let own = distributions::find(&name.text)
            .ok_or_else(|| name.span.slip(format!("`{}` cannot be part of another distribution", name.text)))?;
        let names: Vec<&str> = own.arguments.iter().map(|argument| argument.0).collect();
        let terms = slots(name, &names, names.len(), terms)?.into_iter().zip(own.arguments);
        let arguments = terms.map(|(term, &(role, domain))| self.argument(term, own.name, role, domain));
        Ok((own, arguments.collect::<Checked<_>>()?))
    }

    fn pieces(&mut self, terms: &'a [Term]) -> Checked<Vec<Piece<'g>>> {
        self.spliced(terms, |compiler, term| match &term.kind {
            Kind::Call(name, terms)
                if compiler.own_function(&name.text).is_none()
                    && distributions::names().any(|own| own == name.text) =>
            {
                compiler.part(name, terms).map(|(own, arguments)| Piece::Part(own, arguments))
            }
            _ => Ok(Piece::Weights(compiler.array(term)?, term.span)),
        })
    }

    fn mixture(&mut self, terms: &'a [Term], span: Span) -> Checked<Law<'g>> {
        let pieces = self.pieces(terms)?;
        let is_paired = pieces.chunks(2).all(|pair| matches!(pair, [Piece::Weights(..), Piece::Part(..)]));
        let (mut weights, mut parts) = (Vec::new(), Vec::new());
        for (position, piece) in pieces.iter().enumerate() {
            match piece {
                Piece::Part(own, arguments) => parts.push((*own, arguments)),
                Piece::Weights(weight, _) if is_paired => weights.push(weight.clone()),
                Piece::Weights(all, _) if position == 0 && all.shape.last() == Some(&(pieces.len() - 1)) => {
                    weights.extend((1..pieces.len()).map(|k| all.column(k - 1)))
                }
                Piece::Weights(..) => weights.clear(),
            }
        }
        if parts.is_empty() || weights.len() != parts.len() {
            return Err(span.slip(
                "`mixture` takes a weight before each distribution, or first one vector with a weight for each",
            ));
        }
        let is_counted = parts.iter().any(|(own, _)| own.continuous.is_none() && !own.is_atom());
        if is_counted && parts.iter().any(|(own, _)| own.continuous.is_some()) {
            return Err(span.slip("a mixture cannot have both counts and continuous distributions"));
        }
        let total = Array::zip(&Vec::from_iter(&weights), |all| self.total(all.iter().copied()));
        let total = total.map_err(|message| span.slip(message))?;
        let fault = weights.iter().find_map(|weight| outside(weight, Domain::Probability, |_| true));
        if let Some(fault) = fault.or(unbalanced(total.expr, ROUNDING)) {
            return Err(span.slip(format!("the weights of `mixture` {fault}")));
        }
        let mut arguments = Vec::new();
        for (weight, (_, own)) in weights.iter().zip(&parts) {
            let log_weight = Array::zip(&[weight, &total], |x| x[0].log() - x[1].log());
            arguments.extend((parts.len() > 1).then_some(log_weight.map_err(|message| span.slip(message))?));
            arguments.extend_from_slice(own);
        }
        Ok(Law::new("mixture", Family::Each(Univariate(parts.iter().map(|part| part.0).collect())), arguments, vec![]))
    }

    fn hidden_chain(&mut self, terms: &'a [Term], span: Span) -> Checked<Law<'g>> {
        let (mut whole, mut emissions, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
        for piece in self.pieces(terms)? {
            match piece {
                Piece::Weights(array, span) => whole.push(probabilities(&array, "the probabilities of `hmm`", span)?),
                Piece::Part(own, more) => {
                    emissions.push(own);
                    arguments.extend(more);
                }
            }
        }
        let count = emissions.len();
        if !matches!(&whole[..], [start, transition] if start.shape == [count] && transition.shape == [count; 2]) {
            return Err(span.slip(format!(
                "`hmm` with {count} distributions takes a vector of {count} to start from, and then a {count} × {count} matrix"
            )));
        }
        if emissions.iter().any(|own| own.continuous.is_some() != emissions[0].continuous.is_some()) {
            return Err(span.slip("the states of `hmm` cannot have both discrete and continuous distributions"));
        }
        let point = vec![0.3; self.dimension + 1];
        let has_zeros =
            whole.iter().any(|own| own.expr.is_stepped() || !own.expr.at(&point).iter().all(|&chance| chance > 1e-15));
        Ok(Law { has_zeros, ..Law::new("hmm", Family::Hidden(emissions), arguments, whole) })
    }

    /// A symmetric matrix, packed.
    fn symmetric(&self, matrix: &Array<'g>, span: Span) -> Checked<Expr<'g>> {
        let size = match matrix.shape[..] {
            [rows, columns] if rows == columns => rows,
            _ => return Err(span.slip(format!("the covariance must be a square matrix, but is {}", matrix.describe()))),
        };
        check_varying(matrix.expr.values().is_none(), size, span)?;
        let checked = self.probe(matrix.expr).map_or(Ok(()), |entries| mvnormal::check_symmetry(&entries, size));
        checked.map(|()| matrix.expr.pack()).map_err(|fault| span.slip(format!("the covariance {fault}")))
    }

    /// The packed covariance of a Gaussian process.
    fn process(&mut self, kernel: &'a Term, inputs: &'a Term, noise: Option<&'a Term>) -> Checked<Expr<'g>> {
        self.check_kernel_size(kernel, inputs)?;
        let (matrix, size) = self.kernel_triangle(kernel, inputs)?;
        let Some(term) = noise else { return Ok(matrix.expr) };
        let noise = self.argument(term, "gp", "noise", Domain::NonNegative)?;
        if !noise.shape.is_empty() && noise.shape != [size] {
            return Err(term.span.slip(format!("the shapes do not match: {size} inputs and {}", noise.describe())));
        }
        let variances = self.builder.concat(&[noise.expr.square().repeat_to(size), self.builder.number(0.0)]);
        Ok(matrix.expr
            + variances.pick(&triangle(size).map(|(i, j)| if i == j { i } else { size }).collect::<Vec<_>>()))
    }

    /// Tries the kernel at one pair, to refuse too many inputs before all their pairs are made.
    fn check_kernel_size(&mut self, kernel: &'a Term, inputs: &'a Term) -> Checked<()> {
        let (function, x) = (self.named_function(kernel, "k(a, b)")?, self.array(inputs)?);
        let Some((&size, each)) = x.shape.split_first().filter(|(size, _)| **size > MAX_VARYING_SIZE) else {
            return Ok(());
        };
        let width = each.iter().product();
        let pair = [0, size - 1]
            .map(|row| Value::Array(Array::new(x.expr.slice(row * width, 1, width), &[&[1], each].concat(), x.random)));
        let entry = self.apply(function, pair.into(), kernel.span);
        check_varying(matches!(entry, Ok(Value::Array(entry)) if entry.expr.depends_on_point()), size, inputs.span)
    }

    /// A kernel at each pair of inputs, packed, and the number of inputs. The rows of a matrix are inputs too.
    pub(super) fn kernel_triangle(&mut self, kernel: &'a Term, inputs: &'a Term) -> Checked<(Array<'g>, usize)> {
        let (function, x) = (self.named_function(kernel, "k(a, b)")?, self.array(inputs)?);
        let Some((&size, each)) = x.shape.split_first() else {
            return Err(inputs.span.slip("a kernel's inputs are a vector, or a matrix with a row for each"));
        };
        let (width, pairs) = (each.iter().product::<usize>(), size * (size + 1) / 2);
        check_size((size as f64).powi(2) * width as f64).map_err(|message| inputs.span.slip(message))?;
        let [a, b] = [0, 1].map(|end| {
            let places = triangle(size).flat_map(|(i, j)| [i, j][end] * width..([i, j][end] + 1) * width);
            Value::Array(Array::new(x.expr.pick(&places.collect::<Vec<_>>()), &[&[pairs], each].concat(), x.random))
        });
        let matrix = self.apply(function, vec![a.clone(), b.clone()], kernel.span)?;
        let matrix = self.as_array(matrix, kernel.span)?;
        if !matrix.shape.is_empty() && matrix.shape != [pairs] {
            return Err(kernel
                .span
                .slip("the kernel must give one number for each pair; read a matrix's columns as `a[:, 0]`"));
        }
        if let Some(ours) = self.probe(matrix.expr) {
            let first = Value::Array(Array::new(
                x.expr.slice(0, 1, width.min(x.expr.len())),
                &[&[pairs.min(1)], each].concat(),
                x.random,
            ));
            let alone = self
                .apply(function, vec![first.clone(), first], kernel.span)
                .and_then(|own| self.as_array(own, kernel.span));
            let alone = alone.ok().and_then(|own| self.probe(own.expr)).unwrap_or_default();
            if alone.iter().zip(&ours).take(1).any(|(alone, ours)| (alone - ours).abs() > 1e-9 * alone.abs()) {
                return Err(kernel.span.slip("the kernel gets all pairs at once, and this sum runs over the pairs too; for a distance between rows, write `(a - b)^2 @ [1, 1]` with a 1 for each column"));
            }
            let mirrored = self.apply(function, vec![b, a], kernel.span)?;
            let theirs = self.probe(self.as_array(mirrored, kernel.span)?.expr).unwrap_or_default();
            let scale = ours.iter().fold(0.0, |largest: f64, entry| largest.max(entry.abs()));
            if ours.iter().zip(theirs).any(|(ours, theirs)| (ours - theirs).abs() > 1e-9 * scale) {
                return Err(kernel.span.slip("the kernel is not symmetric: swapping its inputs changes it"));
            }
        }
        Ok((Array::new(matrix.expr.repeat_to(pairs), &[pairs], matrix.random), size))
    }
}
