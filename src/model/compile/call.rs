//! Compiles calls of functions, and `for` among their arguments.

use super::Compiler;
use crate::graph::factor::packed;
use crate::model::array::{Array, Value};
use crate::model::functions::{self, Special};
use crate::model::syntax::{Checked, Kind, Name, Span, Term};

impl<'a, 'g> Compiler<'a, 'g> {
    /// The number of a function that the model defines.
    pub(super) fn own_function(&self, name: &str) -> Option<usize> {
        self.functions[..self.visible_functions].iter().position(|function| function.name == name)
    }

    /// The same for an argument that must name one.
    pub(super) fn named_function(&self, term: &Term, example: &str) -> Checked<usize> {
        let found = term.as_name().and_then(|name| self.own_function(name));
        found
            .ok_or_else(|| term.span.slip(format!("this must be the name of a function, defined as `{example} = ...`")))
    }

    pub(super) fn with_local<T>(&mut self, name: &'a str, value: Array<'g>, inside: impl FnOnce(&mut Self) -> T) -> T {
        self.locals.push((name, Value::Array(value)));
        let result = inside(self);
        self.locals.pop();
        result
    }

    /// Compiles each item, and one that has a `for` once for each count.
    pub(super) fn spliced<T>(
        &mut self,
        terms: &'a [Term],
        each: impl Fn(&mut Self, &'a Term) -> Checked<T>,
    ) -> Checked<Vec<T>> {
        let mut items = Vec::new();
        for term in terms {
            let Kind::Each(counter, parts) = &term.kind else {
                items.push(each(self, term)?);
                continue;
            };
            let (first, steps) = self.counts(&parts[1], &parts[2])?;
            for count in first..first + steps as i64 {
                let count = Array::scalar(self.builder.number(count as f64));
                items.push(self.with_local(&counter.text, count, |compiler| each(compiler, &parts[0]))?);
            }
        }
        Ok(items)
    }

    pub(super) fn call(&mut self, name: &Name, terms: &'a [Term], span: Span) -> Checked<Value<'g>> {
        let own = self.own_function(&name.text);
        if let (None, Some((special, _))) = (own, functions::special(&name.text)) {
            return self.special(special, terms, span).map(Value::Array);
        }
        let values = self.spliced(terms, |compiler, term| Ok((compiler.value(term)?, term.span)))?;
        if let Some(index) = own {
            return self.apply(index, values.into_iter().map(|value| value.0).collect(), span);
        }
        if let ("len", [(Value::Text(text, false), _)]) = (name.text.as_str(), &values[..]) {
            return Ok(Value::Array(Array::scalar(self.builder.number(text.cells.len() as f64))));
        }
        let mut arrays =
            values.into_iter().map(|(value, span)| self.as_array(value, span)).collect::<Checked<Vec<_>>>()?;
        if functions::takes_whole(&name.text) && matches!(terms, [Term { kind: Kind::Each(..), .. }]) {
            if arrays.iter().any(|array| !array.shape.is_empty()) {
                return Err(
                    span.slip(format!("with `for`, `{}` takes scalars; only `sum` goes element by element", name.text))
                );
            }
            arrays = vec![Array::stack(self.builder, &arrays).map_err(|message| span.slip(message))?];
        }
        functions::call(&name.text, &arrays).map(Value::Array).map_err(|message| span.slip(message))
    }

    /// Calls a function that the model defines.
    pub(super) fn apply(&mut self, index: usize, values: Vec<Value<'g>>, span: Span) -> Checked<Value<'g>> {
        let super::Function { name, arguments, body } = self.functions[index];
        if arguments.len() != values.len() {
            return Err(span.slip(format!("`{name}` takes {} arguments, not {}", arguments.len(), values.len())));
        }
        let locals = arguments.iter().map(|argument| argument.text.as_str()).zip(values).collect();
        let outer =
            (std::mem::replace(&mut self.locals, locals), std::mem::replace(&mut self.visible_functions, index));
        let result = self.value(body);
        (self.locals, self.visible_functions) = outer;
        result
    }

    /// The names' check has seen that the arguments are of the right number.
    fn special(&mut self, special: Special, terms: &'a [Term], span: Span) -> Checked<Array<'g>> {
        let four = || terms.try_into().expect("the names were checked");
        match special {
            Special::Integrate => self.integrate(four(), span),
            Special::Root => self.root(four(), span),
            Special::Ode => self.ode(four(), span),
            Special::Density => self.log_probability(&terms[0], &terms[1], None),
            Special::Tail(tail) => self.log_probability(&terms[0], &terms[1], Some(tail)),
            Special::Covariance => {
                let (triangle, size) = self.kernel_triangle(&terms[0], &terms[1])?;
                let places = (0..size).flat_map(|i| (0..size).map(move |j| packed(i.max(j), i.min(j))));
                Ok(Array::new(triangle.expr.pick(&places.collect::<Vec<_>>()), &[size; 2], triangle.random))
            }
        }
    }
}
