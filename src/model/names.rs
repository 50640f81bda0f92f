//! Checks that every name is defined once, before its use, and that all data is used.
//!
//! It reads the text alone, so a slip is found even where `--set` or `--fix` leaves it unevaluated.

use super::distributions;
use super::functions::{self, Special};
use super::syntax::{Checked, Element, Kind, Name, Span, Statement, Subscript, Term, Tilde, suggestion};
use indexmap::{IndexMap, IndexSet};

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Data {
        used: bool,
    },
    Constant,
    Parameter,
    Value,
    /// An array that is defined element by element.
    Series,
}

struct Scope<'a> {
    values: IndexMap<String, (Role, Span)>,
    functions: IndexSet<&'a str>,
    locals: Vec<&'a str>,
}

/// The names that `--set` and `--fix` may override.
pub(super) struct Declared {
    pub constants: Vec<String>,
    pub parameters: Vec<String>,
}

const MAX_ARGUMENTS: usize = 1000;
const MAX_NAMES: usize = 10_000;
const BUILT_IN: [&str; 2] = ["pi", "inf"];

pub(super) fn check(statements: &[Statement]) -> Checked<Declared> {
    let values = BUILT_IN.map(|name| (name.to_owned(), (Role::Constant, Span::default()))).into();
    let mut scope = Scope { values, functions: IndexSet::new(), locals: Vec::new() };
    for statement in statements {
        scope.statement(statement)?;
    }
    if let Some((name, (_, span))) = scope.values.iter().find(|(_, (role, _))| *role == Role::Data { used: false }) {
        return Err(span.slip(format!("the data `{name}` is never used; is a likelihood line missing or misspelt?")));
    }
    let named = |wanted: Role| {
        let own = scope.values.iter().skip(BUILT_IN.len());
        own.filter(|(_, (role, _))| *role == wanted).map(|(name, _)| name.clone()).collect::<Vec<_>>()
    };
    let declared = Declared { constants: named(Role::Constant), parameters: named(Role::Parameter) };
    if declared.parameters.is_empty() {
        return Err(
            Span::default().slip("the model has no parameters; declare one with a prior, as in `m ~ normal(0, 1)`")
        );
    }
    Ok(declared)
}

impl<'a> Scope<'a> {
    fn define(&mut self, name: &Name, role: Role) -> Checked<()> {
        if self.values.len() == BUILT_IN.len() + MAX_NAMES {
            return Err(name
                .span
                .slip(format!("a model has at most {MAX_NAMES} names; read many columns as one matrix")));
        }
        let what = match self.values.insert(name.text.clone(), (role, name.span)) {
            None => return Ok(()),
            Some((Role::Data { .. }, _)) => "data",
            Some((Role::Constant, _)) => "a constant",
            Some((Role::Parameter, _)) => "a parameter",
            Some((Role::Value | Role::Series, _)) => "a value",
        };
        Err(name.span.slip(format!("`{}` is already the name of {what}", name.text)))
    }

    fn statement(&mut self, statement: &'a Statement) -> Checked<()> {
        match statement {
            Statement::Data { columns, .. } => {
                columns.iter().try_for_each(|column| self.define(&column.name, Role::Data { used: false }))
            }
            Statement::Constant { name, value } => self.term(value).and_then(|()| self.define(name, Role::Constant)),
            Statement::Named { name, value } | Statement::Derived { name, value, .. } => {
                self.term(value).and_then(|()| self.define(name, Role::Value))
            }
            Statement::Function { name, arguments, body } => {
                if let Some(extra) = arguments.get(MAX_ARGUMENTS) {
                    return Err(extra
                        .span
                        .slip(format!("a function has at most {MAX_ARGUMENTS} arguments; pass a vector")));
                }
                for argument in arguments {
                    if self.locals.contains(&&*argument.text) {
                        return Err(argument.span.slip(format!("there are two arguments named `{}`", argument.text)));
                    }
                    self.locals.push(&argument.text);
                }
                self.term(body)?;
                self.locals.clear();
                let is_new = self.functions.insert(&name.text);
                is_new
                    .then_some(())
                    .ok_or_else(|| name.span.slip(format!("the function `{}` is already defined", name.text)))
            }
            Statement::Element(Element { name, index, value, range }) => {
                if let Some((counter, ends)) = range {
                    self.terms(ends)?;
                    self.locals.push(&counter.text);
                }
                let is_begun = matches!(self.values.get(&name.text), Some((Role::Series, _)));
                if range.is_some() && !is_begun {
                    return Err(name.span.slip(format!("define `{}[0]` first, to start the recurrence", name.text)));
                }
                self.term(index).and_then(|()| self.term(value))?;
                self.locals.clear();
                if is_begun { Ok(()) } else { self.define(name, Role::Series) }
            }
            Statement::Tilde(tilde) => self.tilde(tilde),
            Statement::Loglike(term) | Statement::Require(term) => self.term(term),
        }
    }

    /// A distribution's arguments, among which there may be further distributions, or a kernel.
    fn law(&mut self, Name { text, span }: &Name, arguments: &'a [Term]) -> Checked<()> {
        if !distributions::names().any(|name| name == text) {
            return Err(span.slip(format!("unknown distribution `{text}`{}", suggestion(text, distributions::names()))));
        }
        let check = match text.as_str() {
            "mixture" | "hmm" => Self::component,
            "gp" => Self::term_or_function,
            _ => Self::term,
        };
        arguments.iter().try_for_each(|argument| match &argument.kind {
            Kind::Keyword(_, value) => check(self, value),
            _ => check(self, argument),
        })
    }

    fn is_function(&self, name: &str) -> bool {
        self.functions.contains(name) || functions::names().any(|own| own == name)
    }

    /// A distribution or a value.
    fn component(&mut self, term: &'a Term) -> Checked<()> {
        match &term.kind {
            Kind::Call(name, arguments) if !self.is_function(&name.text) => self.law(name, arguments),
            Kind::Each(counter, parts) => {
                self.terms(&parts[1..]).and_then(|()| self.bound(&counter.text, &parts[0], Self::component))
            }
            _ => self.term(term),
        }
    }

    fn term_or_function(&mut self, term: &'a Term) -> Checked<()> {
        if term.as_name().is_some_and(|name| self.functions.contains(name)) {
            // The name may be that of data too, and only the compiler knows which is meant.
            _ = self.term(term);
            return Ok(());
        }
        if let Some(name) =
            term.as_name().filter(|name| !self.values.contains_key(*name) && !self.locals.contains(name))
        {
            let known = self.functions.iter().copied().chain(self.values.keys().map(String::as_str));
            return Err(term.span.slip(format!("unknown name `{name}`{}", suggestion(name, known))));
        }
        self.term(term)
    }

    /// Checks a term that has one more local name.
    fn bound(&mut self, name: &'a str, term: &'a Term, check: fn(&mut Self, &'a Term) -> Checked<()>) -> Checked<()> {
        self.locals.push(name);
        check(self, term)?;
        self.locals.pop();
        Ok(())
    }

    fn call(&mut self, Name { text, span }: &Name, arguments: &'a [Term]) -> Checked<()> {
        if !self.is_function(text) {
            if distributions::names().any(|name| name == text) {
                return Err(span.slip(format!("`{text}` is a distribution, and belongs after `~` or in `logpdf`")));
            }
            let known = self.functions.iter().copied().chain(functions::names().map(|name| -> &str { name }));
            return Err(span.slip(format!("unknown function `{text}`{}", suggestion(text, known))));
        }
        let Some((special, usage)) = functions::special(text).filter(|_| !self.functions.contains(text.as_str()))
        else {
            return self.terms(arguments);
        };
        match (special, arguments) {
            (Special::Integrate | Special::Root, [body, Term { kind: Kind::Name(variable), .. }, low, high]) => {
                self.term(low).and_then(|()| self.term(high)).and_then(|()| self.bound(variable, body, Self::term))
            }
            (Special::Ode, [function, _, _, _]) | (Special::Covariance, [function, _]) => {
                self.term_or_function(function).and_then(|()| self.terms(&arguments[1..]))
            }
            (Special::Density | Special::Tail(_), [value, Term { kind: Kind::Call(name, arguments), .. }]) => {
                self.term(value).and_then(|()| self.law(name, arguments))
            }
            _ => Err(span.slip(format!("`{text}` is written `{text}({usage})`"))),
        }
    }

    fn tilde(&mut self, tilde: &'a Tilde) -> Checked<()> {
        self.law(&tilde.distribution, &tilde.arguments)?;
        let bounds = tilde.bounds.iter().flat_map(|bounds| bounds.iter());
        bounds.chain(tilde.censored.iter().flatten()).try_for_each(|term| self.term(term))?;
        let Some((name, sizes)) = tilde.declaration() else { return self.term(&tilde.left) };
        match self.values.get(&name.text) {
            Some((Role::Data { .. } | Role::Value | Role::Series, _)) => self.term(&tilde.left),
            Some((Role::Parameter, _)) => Err(name.span.slip(format!(
                "the parameter `{}` already has a prior; a further term goes in `loglike += ...`",
                name.text
            ))),
            Some((Role::Constant, _)) | None => {
                sizes.iter().flat_map(Subscript::parts).try_for_each(|size| self.term(size))?;
                self.define(&name, Role::Parameter)
            }
        }
    }

    fn terms(&mut self, terms: &'a [Term]) -> Checked<()> {
        terms.iter().try_for_each(|term| self.term(term))
    }

    fn term(&mut self, term: &'a Term) -> Checked<()> {
        match &term.kind {
            Kind::Name(name) if self.locals.contains(&&**name) => Ok(()),
            Kind::Name(name) => {
                let Some((role, _)) = self.values.get_mut(name) else {
                    if self.functions.contains(name.as_str()) {
                        return Err(term.span.slip(format!("`{name}` is a function, and needs its arguments here")));
                    }
                    let known = self.locals.iter().copied().chain(self.values.keys().rev().map(String::as_str));
                    return Err(term.span.slip(format!("unknown name `{name}`{}", suggestion(name, known))));
                };
                if let Role::Data { used } = role {
                    *used = true;
                }
                Ok(())
            }
            Kind::Call(name, arguments) => self.call(name, arguments),
            Kind::Sum(counter, parts) | Kind::Each(counter, parts) => {
                self.terms(&parts[1..]).and_then(|()| self.bound(&counter.text, &parts[0], Self::term))
            }
            _ => term.parts().into_iter().try_for_each(|part| self.term(part)),
        }
    }
}
