//! Compiles arrays that are defined element by element, each from those before it.

use super::Compiler;
use crate::graph::Expr;
use crate::model::array::{Array, Value, check_size, describe};
use crate::model::syntax::{Checked, Element, Kind, Statement, Subscript, Term};
use indexmap::IndexMap;

/// A recurrence can look this many elements back.
const MAX_LAG: usize = 64;

/// A recurrence whose formula is being compiled.
#[derive(Clone)]
pub(super) struct Recurrence<'a, 'g> {
    name: &'a str,
    counter: Expr<'g>,
    /// The latest elements, oldest first.
    history: Array<'g>,
    /// This step's element, once its formula is compiled.
    newest: Option<Array<'g>>,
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

/// How many of `run` reach to the last of which a formula reads an element that is not given by a plain number.
fn reach(formula: &Term, run: &IndexMap<&str, &Element>) -> usize {
    let read = match &formula.kind {
        Kind::Index(base, subscripts)
            if !matches!(subscripts[0], Subscript::At(Term { kind: Kind::Number(_), .. })) =>
        {
            base.as_name().and_then(|name| run.get_index_of(name))
        }
        _ => None,
    };
    formula.parts().into_iter().map(|part| reach(part, run)).fold(read.map_or(0, |own| own + 1), usize::max)
}

/// The recurrences on the first lines that must take their steps together, since each reads one below it.
pub(super) fn coupled(statements: &[Statement]) -> Vec<&Element> {
    let mut run: IndexMap<&str, &Element> = IndexMap::new();
    for statement in statements {
        match statement {
            Statement::Element(own) if own.range.is_some() && !run.contains_key(own.name.text.as_str()) => {
                run.insert(&own.name.text, own);
            }
            _ => break,
        }
    }
    let (mut count, mut seen) = (run.len().min(1), 0);
    while seen < count {
        count = count.max(reach(&run[seen].value, &run));
        seen += 1;
    }
    run.into_values().take(count).collect()
}

impl<'a, 'g> Compiler<'a, 'g> {
    /// The elements so far, if `start` is the index of the next.
    fn so_far(&mut self, name: &str, start: &'a Term) -> Checked<Option<Array<'g>>> {
        let known = if let Some(Value::Array(array)) = self.globals.get(name) { Some(array.clone()) } else { None };
        let count = known.as_ref().map_or(0, |array| array.shape[0]);
        if self.whole_number(start, "an index")? != count as i64 {
            return Err(start
                .span
                .slip(format!("elements are defined in order, and the next of `{name}` is number {count}")));
        }
        Ok(known)
    }

    /// Adds `count` elements, which `new` holds with the shape of one.
    fn append(
        &mut self,
        element: &'a Element,
        known: Option<&Array<'g>>,
        count: usize,
        new: &Array<'g>,
    ) -> Checked<()> {
        let name = &element.name.text;
        if new.shape.len() > 1 || known.is_some_and(|known| known.shape[1..] != new.shape) {
            return Err(element
                .value
                .span
                .slip(format!("the elements of `{name}` must be all scalars or all vectors of one length")));
        }
        let parts: Vec<Expr> = known.iter().map(|known| known.expr).chain([new.expr]).collect();
        let (count, random) =
            known.map_or((count, new.random), |known| (known.shape[0] + count, known.random || new.random));
        let whole = Array::new(self.builder.concat(&parts), &[&[count], &new.shape[..]].concat(), random);
        self.globals.insert(name, Value::Array(whole));
        Ok(())
    }

    /// `v[0] = ...`.
    pub(super) fn element(&mut self, element: &'a Element) -> Checked<()> {
        let (known, new) = (self.so_far(&element.name.text, &element.index)?, self.array(&element.value)?);
        self.append(element, known.as_ref(), 1, &new)
    }

    /// One or more of `v[t] = ... for t in from..to`, as one scan.
    pub(super) fn recurrences(&mut self, elements: &[&'a Element]) -> Checked<()> {
        let (mut starts, mut range) = (Vec::new(), None);
        for Element { name, index, range: own, .. } in elements {
            let (counter, [from, to]) = own.as_ref().expect("these have ranges");
            let known = self.so_far(&name.text, from)?.expect("the names were checked");
            if index.as_name() != Some(&counter.text) {
                return Err(index.span.slip(format!("the index here must be the counter, `{}`", counter.text)));
            }
            let count = known.shape[0];
            let steps = (self.whole_number(to, "the end of a range")? - count as i64).max(0) as usize;
            check_size(steps as f64 * (count.min(MAX_LAG) * known.expr.len() / count) as f64)
                .map_err(|message| to.span.slip(message))?;
            if *range.get_or_insert((count, steps)) != (count, steps) {
                return Err(from.span.to(to.span).slip("recurrences that read each other must have one range"));
            }
            starts.push(known);
        }
        let Some((count, steps @ 1..)) = range else { return Ok(()) };
        let (scan, lags) = (self.builder.scan(steps), count.min(MAX_LAG));
        let sizes: Vec<usize> = starts.iter().map(|known| known.expr.len() / count).collect();
        let offset = |own: usize| lags * sizes[..own].iter().sum::<usize>();
        let (counter, carry) = (scan.step(|step| (count + step) as f64), scan.carry(offset(sizes.len())));
        for (own, (element, known)) in elements.iter().zip(&starts).enumerate() {
            let (history, shape) =
                (carry.slice(offset(own), 1, lags * sizes[own]), [&[lags], &known.shape[1..]].concat());
            let history = Array::new(history, &shape, known.random);
            self.recurrences.push(Recurrence {
                name: &element.name.text,
                counter,
                history,
                newest: None,
                known: known.clone(),
            });
        }

        let (mut first, mut next) = (Vec::new(), Vec::new());
        for (own, (Element { name, value, range, .. }, known)) in elements.iter().zip(&starts).enumerate() {
            let counter_name = range.as_ref().map_or("", |(counter, _)| &counter.text);
            let new = self.with_local(counter_name, Array::scalar(counter), |compiler| compiler.array(value))?;
            if new.shape != known.shape[1..] {
                let (found, expected) = (new.describe(), describe(&known.shape[1..]));
                return Err(value
                    .span
                    .slip(format!("this is {found}, but each element of `{}` is {expected}", name.text)));
            }
            let size = sizes[own];
            first.push(known.expr.slice((count - lags) * size, 1, lags * size));
            next.extend([carry.slice(offset(own) + size, 1, (lags - 1) * size), new.expr]);
            self.recurrences[own].newest = Some(new);
        }
        let all = scan.all(self.builder.concat(&first), self.builder.concat(&next));
        let news: Vec<Array> = self.recurrences.drain(..).filter_map(|own| own.newest).collect();
        let random = news.iter().any(|new| new.random);
        for (own, new) in news.iter().enumerate() {
            let (size, end) = (sizes[own], offset(own + 1));
            let width = carry.len();
            let made = all.pick_by(steps * size, |i| i / size * width + end - size + i % size);
            self.append(elements[own], Some(&starts[own]), steps, &Array::new(made, &new.shape, random))?;
        }
        Ok(())
    }

    /// The element that `base[index]` names, if that is an earlier one of a recurrence in hand.
    pub(super) fn earlier_element(&mut self, base: &Term, index: &'a Term) -> Checked<Option<Array<'g>>> {
        let is_own = |name: &str| base.as_name() == Some(name) && !self.locals.iter().any(|local| local.0 == name);
        let Some(Recurrence { name, counter, history, newest, known }) =
            self.recurrences.iter().find(|recurrence| is_own(recurrence.name)).cloned()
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
        if lag == Some(0.0) && newest.is_some() {
            return Ok(newest);
        }
        let Some(lag) = lag.filter(|lag| lag.fract() == 0.0 && (1.0..=lags as f64).contains(lag)) else {
            return Err(index.span.slip(format!("`{name}` can only look back a fixed number of elements, from 1 to the {lags} that are defined before it, as in `{name}[t - 1]`")));
        };
        Ok(Some(element(&history, lags - lag as usize)))
    }
}
