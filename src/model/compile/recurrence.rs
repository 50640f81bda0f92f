//! Compiles arrays that are defined element by element, each from those before it.

use super::Compiler;
use crate::graph::Expr;
use crate::model::array::{Array, Value, check_size, describe};
use crate::model::syntax::{Checked, Element, Kind, Term};

/// A recurrence can look this many elements back.
const MAX_LAG: usize = 64;

/// The recurrence whose formula is being compiled.
#[derive(Clone)]
pub(super) struct Recurrence<'a, 'g> {
    name: &'a str,
    counter: Expr<'g>,
    /// The latest elements, oldest first.
    history: Array<'g>,
    /// The elements that were defined before it.
    known: Array<'g>,
}

impl Recurrence<'_, '_> {
    /// The fault in using `name` whole, if it is this recurrence's own.
    pub(super) fn objection(&self, name: &str) -> Option<String> {
        (name == self.name).then(|| {
            format!("`{name}` is still being defined, so only single earlier elements can be used here, such as `{name}[0]` or `{name}[t - 1]`")
        })
    }
}

impl<'a, 'g> Compiler<'a, 'g> {
    pub(super) fn element(&mut self, Element { name, index, value, range }: &'a Element) -> Checked<()> {
        let known = match self.globals.get(name.text.as_str()) {
            Some(Value::Array(array)) => Some(array.clone()),
            _ => None,
        };
        let count = known.as_ref().map_or(0, |array| array.shape[0]);
        let start = range.as_ref().map_or(index, |(_, [from, _])| from);
        if self.whole_number(start, "an index")? != count as i64 {
            return Err(start
                .span
                .slip(format!("elements are defined in order, and the next of `{}` is number {count}", name.text)));
        }
        let (added, each) = match (range, &known) {
            (None, _) | (_, None) => (1, self.array(value)?),

            (Some((counter, _)), _) if !matches!(&index.kind, Kind::Name(text) if *text == counter.text) => {
                return Err(index.span.slip(format!("the index here must be the counter, `{}`", counter.text)));
            }
            (Some((counter, [_, to])), Some(known)) => {
                let steps = (self.whole_number(to, "the end of a range")? - count as i64).max(0) as usize;
                check_size(steps as f64 * known.expr.len().min(MAX_LAG * known.expr.len() / count) as f64)
                    .map_err(|message| to.span.slip(message))?;
                if steps == 0 {
                    return Ok(());
                }
                (steps, self.recur(&name.text, &counter.text, known, steps, value)?)
            }
        };
        if each.shape.len() > 1 || known.as_ref().is_some_and(|known| known.shape[1..] != each.shape) {
            return Err(value
                .span
                .slip(format!("the elements of `{}` must be all scalars or all vectors of one length", name.text)));
        }
        let parts: Vec<Expr> = known.iter().map(|known| known.expr).chain([each.expr]).collect();
        let random = each.random || known.is_some_and(|known| known.random);
        let whole = Array::new(self.builder.concat(&parts), &[&[count + added], &each.shape[..]].concat(), random);
        self.globals.insert(&name.text, Value::Array(whole));
        Ok(())
    }

    /// All the new elements, with the shape of one.
    fn recur(
        &mut self,
        name: &'a str,
        counter_name: &'a str,
        known: &Array<'g>,
        steps: usize,
        formula: &'a Term,
    ) -> Checked<Array<'g>> {
        let (count, shape) = (known.shape[0], &known.shape[1..]);
        let (lags, size) = (count.min(MAX_LAG), shape.iter().product::<usize>());
        let scan = self.builder.scan(steps);
        let (counter, history) = (scan.step(|step| (count + step) as f64), scan.carry(lags * size));
        self.recurrence = Some(Recurrence {
            name,
            counter,
            history: Array::new(history, &[&[lags], shape].concat(), known.random),
            known: known.clone(),
        });
        self.locals.push((counter_name, Value::Array(Array::scalar(counter))));
        let each = self.array(formula)?;
        (self.recurrence, _) = (None, self.locals.pop());
        if each.shape != shape {
            return Err(formula.span.slip(format!(
                "this is {}, but each element of `{name}` is {}",
                each.describe(),
                describe(shape)
            )));
        }
        let next = self.builder.concat(&[history.slice(size, 1, (lags - 1) * size), each.expr]);
        let all = scan.all(known.expr.slice((count - lags) * size, 1, lags * size), next);
        let newest: Vec<usize> = (0..steps * size).map(|i| (i / size * lags + lags - 1) * size + i % size).collect();
        Ok(each.map(|_| all.pick(&newest)))
    }

    /// The element that `base[index]` names, if that is an earlier one of the recurrence in hand.
    pub(super) fn earlier_element(&mut self, base: &Term, index: &'a Term) -> Checked<Option<Array<'g>>> {
        let is_own = |name: &str| {
            matches!(&base.kind, Kind::Name(text) if text == name) && !self.locals.iter().any(|local| local.0 == name)
        };
        let Some(Recurrence { name, counter, history, known }) =
            self.recurrence.clone().filter(|recurrence| is_own(recurrence.name))
        else {
            return Ok(None);
        };
        let (index_value, lags) = (self.array(index)?.expr, history.shape[0]);
        let size = history.expr.len() / lags;
        let element =
            |of: &Array<'g>, at: usize| Array::new(of.expr.slice(at * size, 1, size), &of.shape[1..], of.random);
        if let Some(at) =
            index_value.number().filter(|at| at.fract() == 0.0 && (0.0..known.shape[0] as f64).contains(at))
        {
            return Ok(Some(element(&known, at as usize)));
        }
        let lag = (counter - index_value)
            .step_values()
            .filter(|lags| lags.iter().all(|&lag| lag == lags[0]))
            .map(|lags| lags[0]);
        let Some(lag) = lag.filter(|lag| lag.fract() == 0.0 && (1.0..=lags as f64).contains(lag)) else {
            return Err(index.span.slip(format!("`{name}` can only look back a fixed number of elements, from 1 to the {lags} that are defined before it, as in `{name}[t - 1]`")));
        };
        Ok(Some(element(&history, lags - lag as usize)))
    }
}
