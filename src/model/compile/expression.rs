//! Compiles expressions.

use super::Compiler;
use crate::graph::{Expr, Scan, special};
use crate::model::array::{Array, Value, check_size};
use crate::model::data::Text;
use crate::model::syntax::{Checked, Kind, Name, Operator, Span, Term};

/// A `for` with this many terms or more becomes a loop, so that code does not grow with the data.
const UNROLLED_TERMS: usize = 17;

// Limits that keep compiling quick, whatever the text.
const MAX_DEPTH: usize = 200;
const MAX_TERMS: usize = 2_000_000;

impl<'a, 'g> Compiler<'a, 'g> {
    pub(super) fn array(&mut self, term: &'a Term) -> Checked<Array<'g>> {
        let value = self.value(term)?;
        self.as_array(value, term.span)
    }

    pub(super) fn as_array(&self, value: Value<'g>, span: Span) -> Checked<Array<'g>> {
        match value {
            Value::Array(array) => Ok(array),
            Value::Text(Text { numbers: Ok(numbers), cells, .. }, is_single) => {
                Ok(Array::new(self.builder.constant(numbers), &[cells.len()][usize::from(is_single)..], false))
            }
            Value::Text(Text { numbers: Err(cause), .. }, _) => Err(span.slip(cause)),
        }
    }

    /// A truth value: anything but 0 is true.
    pub(super) fn condition(&mut self, term: &'a Term) -> Checked<Array<'g>> {
        let array = self.array(term)?;
        Ok(if array.truth { array } else { array.map(|x| x.is_false().is_false()).truth(true) })
    }

    /// A whole number that is known when the model loads.
    pub(super) fn whole_number(&mut self, term: &'a Term, what: &str) -> Checked<i64> {
        let array = self.array(term)?;
        match array.expr.number().filter(|_| array.shape.is_empty()) {
            Some(value) if value.fract() == 0.0 && value.abs() < 1e15 => Ok(value as i64),
            Some(value) => Err(term.span.slip(format!("{what} must be a whole number, but this is {value}"))),
            None if array.expr.step_values().is_some() => {
                Err(term.span.slip(format!("{what} cannot depend on a counter")))
            }
            None => Err(term.span.slip(format!("{what} must be one number that does not depend on parameters"))),
        }
    }

    pub(super) fn value(&mut self, term: &'a Term) -> Checked<Value<'g>> {
        self.terms_compiled += 1;
        if self.terms_compiled > MAX_TERMS {
            return Err(term.span.slip(format!("the model is too large: it has more than {MAX_TERMS} terms once its functions and sums are written out; use vectors in place of nested sums")));
        }
        if self.depth == MAX_DEPTH {
            return Err(term
                .span
                .slip(format!("expressions and function calls are nested more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let outer = self.place.replace(term.span);
        let value = self.unguarded_value(term);
        self.place.set(outer);
        self.depth -= 1;
        if let Ok(Value::Array(array)) = &value {
            let jumps = array.truth || matches!(&term.kind, Kind::Call(name, _) if name.text == "floor");
            self.is_smooth &= !(jumps && array.random && array.expr.values().is_none());
        }
        value
    }

    fn unguarded_value(&mut self, term: &'a Term) -> Checked<Value<'g>> {
        let here = |message: String| term.span.slip(message);
        Ok(Value::Array(match &term.kind {
            Kind::Number(value) => Array::scalar(self.builder.number(*value)),
            Kind::Text(text) => {
                let numbers = Err("text cannot be used as a number".into());
                return Ok(Value::Text(Text::new([text], numbers), true));
            }
            Kind::Name(name) => {
                let local = self.locals.iter().rev().find(|(local, _)| local == name).map(|(_, value)| value);
                if let Some(fault) =
                    self.recurrences.iter().filter(|_| local.is_none()).find_map(|own| own.objection(name))
                {
                    return Err(here(fault));
                }
                let found = local.or(self.globals.get(name.as_str())).cloned();
                return found.ok_or_else(|| here(format!("`{name}` is a function, and needs its arguments here")));
            }
            Kind::List(terms) => self.list(terms, term.span)?,
            Kind::Negate(inner) => self.array(inner)?.map(|x| -x),
            Kind::Not(inner) => self.array(inner)?.map(Expr::is_false).truth(true),
            Kind::Chain(first, rest) if rest[0].0.compares() => self.comparisons(first, rest)?,
            Kind::Chain(first, rest) => self.chain(first, rest)?,
            Kind::If(parts) => {
                let [condition, yes, no] = &**parts;
                let condition = self.array(condition)?;
                // The branch not taken may not even make sense, as `P[0]` does not when P is empty.
                if let Some(known) = condition.expr.number().filter(|_| condition.shape.is_empty()) {
                    return self.value(if known != 0.0 { yes } else { no });
                }
                Array::zip(&[&condition, &self.array(yes)?, &self.array(no)?], |x| x[0].select(x[1], x[2]))
                    .map_err(here)?
            }
            Kind::Call(name, arguments) => return self.call(name, arguments, term.span),
            Kind::Index(base, subscripts) => return self.index(base, subscripts, term.span),
            Kind::Sum(counter, parts) => self.sum(counter, parts)?,
            Kind::Each(counter, _) => {
                return Err(counter.span.slip("`for` cannot stand here; put it in brackets, as `[... for k in 0..N]`"));
            }
            Kind::Keyword(name, _) => return Err(name.span.slip("arguments here go in order, without names")),
        }))
    }

    fn chain(&mut self, first: &'a Term, rest: &'a [(Operator, Term)]) -> Checked<Array<'g>> {
        let operand = if matches!(rest[0].0, Operator::And | Operator::Or) { Self::condition } else { Self::array };
        let mut left = operand(self, first)?;
        for (operator, term) in rest {
            left = apply(*operator, &left, &operand(self, term)?)
                .map_err(|message| first.span.to(term.span).slip(message))?;
        }
        Ok(left)
    }

    /// `a < b < c` means `a < b and b < c`.
    fn comparisons(&mut self, first: &'a Term, rest: &'a [(Operator, Term)]) -> Checked<Array<'g>> {
        let (mut left, mut left_span) = (self.value(first)?, first.span);
        let mut all: Option<Array> = None;
        for (operator, term) in rest {
            let right = self.value(term)?;
            let outcome = match (&left, &right, operator) {
                (Value::Text(column, is_single), Value::Text(one, true), Operator::Equal | Operator::NotEqual)
                | (Value::Text(one, true), Value::Text(column, is_single), Operator::Equal | Operator::NotEqual) => {
                    if !is_single && !column.cells.contains(&one.cells[0]) {
                        return Err(left_span.to(term.span).slip(format!("no row has the label {:?}", one.cells[0])));
                    }
                    let same: Vec<f64> = column
                        .cells
                        .iter()
                        .map(|cell| f64::from((*cell == one.cells[0]) == (*operator == Operator::Equal)))
                        .collect();
                    Ok(Array::new(self.builder.constant(same), &[column.cells.len()][usize::from(*is_single)..], false)
                        .truth(true))
                }
                _ => apply(*operator, &self.as_array(left, left_span)?, &self.as_array(right.clone(), term.span)?),
            };
            let joined =
                outcome.and_then(|outcome| all.map_or(Ok(outcome.clone()), |all| apply(Operator::And, &all, &outcome)));
            all = Some(joined.map_err(|message| first.span.to(term.span).slip(message))?);
            (left, left_span) = (right, term.span);
        }
        Ok(all.expect("a chain has at least one operator"))
    }

    /// The first count of a `for`, and how many there are.
    pub(super) fn counts(&mut self, from: &'a Term, to: &'a Term) -> Checked<(i64, usize)> {
        let first = self.whole_number(from, "the start of a range")?;
        let steps = (self.whole_number(to, "the end of a range")? - first).max(0) as usize;
        check_size(steps as f64).map_err(|message| from.span.to(to.span).slip(message))?;
        Ok((first, steps))
    }

    /// A long `for` as the body of a scan, with its number of steps. None if it is short, or needs its counter as a
    /// constant, for a slice or an inner range.
    fn looped(
        &mut self,
        counter: &'a Name,
        [body, from, to]: &'a [Term; 3],
    ) -> Checked<Option<(Scan<'g>, usize, Array<'g>)>> {
        let (first, steps @ UNROLLED_TERMS..) = self.counts(from, to)? else { return Ok(None) };
        let scan = self.builder.scan(steps);
        let count = Array::scalar(scan.step(|step| (first + step as i64) as f64));
        let each = self.with_local(&counter.text, count, |compiler| compiler.array(body));
        Ok(each.ok().map(|each| (scan, steps, each)))
    }

    fn list(&mut self, terms: &'a [Term], span: Span) -> Checked<Array<'g>> {
        if let [Term { kind: Kind::Each(counter, parts), .. }] = terms
            && let Some((scan, steps, each)) = self.looped(counter, parts)?
            && matches!(each.shape[..], [] | [(1..)])
        {
            check_size(steps as f64 * each.expr.len() as f64).map_err(|message| span.slip(message))?;
            let all = scan.all(self.builder.number(0.0), each.expr);
            return Ok(Array::new(all, &[&[steps], &each.shape[..]].concat(), each.random).truth(each.truth));
        }
        Array::stack(self.builder, &self.spliced(terms, Self::array)?).map_err(|message| span.slip(message))
    }

    fn sum(&mut self, counter: &'a Name, parts: &'a [Term; 3]) -> Checked<Array<'g>> {
        if let Some((scan, _, each)) = self.looped(counter, parts)? {
            return Ok(each.map(|each| scan.last(each.builder.number(0.0), scan.carry(each.len()) + each)));
        }
        let [body, from, to] = parts;
        let ((first, steps), mut total) = (self.counts(from, to)?, Array::scalar(self.builder.number(0.0)));
        for count in first..first + steps as i64 {
            let count = Array::scalar(self.builder.number(count as f64));
            let each = self.with_local(&counter.text, count, |compiler| compiler.array(body))?;
            total = apply(Operator::Add, &total, &each).map_err(|message| body.span.slip(message))?;
        }
        Ok(total)
    }
}

fn apply<'g>(operator: Operator, left: &Array<'g>, right: &Array<'g>) -> Result<Array<'g>, String> {
    if operator == Operator::Product {
        return left.product(right);
    }
    let result = Array::zip(&[left, right], |operands| {
        let (a, b) = (operands[0], operands[1]);
        match operator {
            Operator::Or => a.or(b),
            Operator::And => a.and(b),
            Operator::Less => a.below(b),
            Operator::LessEqual => a.at_most(b),
            Operator::Greater => a.above(b),
            Operator::GreaterEqual => a.at_least(b),
            Operator::Equal => a.equals(b),
            Operator::NotEqual => a.equals(b).is_false(),
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::Multiply | Operator::Product => a * b,
            Operator::Divide => a / b,
            Operator::Power => special::pow(a, b),
        }
    })?;
    Ok(result.truth(operator.compares() || matches!(operator, Operator::And | Operator::Or)))
}
