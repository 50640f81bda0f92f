//! Checks that every name is defined once, before its use, and that all data is used.
//!
//! It reads the text alone, so a slip is found even where `--set` or `--fix` leaves it unevaluated.

use super::syntax::{Checked, Element, Kind, Name, Span, Statement, Subscript, Term, Tilde, suggestion};
use super::{distributions, functions};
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
            Statement::Data { names, .. } => {
                names.iter().try_for_each(|name| self.define(name, Role::Data { used: false }))
            }
            Statement::Constant { name, value } => self.term(value).and_then(|()| self.define(name, Role::Constant)),
            Statement::Named { name, value } | Statement::Derived { name, value, .. } => {
                self.term(value).and_then(|()| self.define(name, Role::Value))
            }
            Statement::Function { name, arguments, body } => {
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

    fn tilde(&mut self, tilde: &'a Tilde) -> Checked<()> {
        let Name { text, span } = &tilde.distribution;
        if !distributions::names().any(|name| name == text) {
            return Err(span.slip(format!("unknown distribution `{text}`{}", suggestion(text, distributions::names()))));
        }
        let bounds = tilde.bounds.iter().flat_map(|bounds| bounds.iter());
        tilde.arguments.iter().map(|argument| &argument.value).chain(bounds).try_for_each(|term| self.term(term))?;
        let Some((name, sizes)) = tilde.declaration() else { return self.term(&tilde.left) };
        match self.values.get(&name.text) {
            Some((Role::Data { .. } | Role::Value | Role::Series, _)) => self.term(&tilde.left),
            Some((Role::Parameter, _)) => Err(name.span.slip(format!(
                "the parameter `{}` already has a prior; a further term goes in `loglike += ...`",
                name.text
            ))),
            Some((Role::Constant, _)) | None => {
                self.subscripts(sizes).and_then(|()| self.define(&name, Role::Parameter))
            }
        }
    }

    fn subscripts(&mut self, subscripts: &'a [Subscript]) -> Checked<()> {
        subscripts.iter().try_for_each(|subscript| match subscript {
            Subscript::At(term) => self.term(term),
            Subscript::Slice(parts) => parts.iter().flatten().try_for_each(|term| self.term(term)),
        })
    }

    fn terms(&mut self, terms: &'a [Term]) -> Checked<()> {
        terms.iter().try_for_each(|term| self.term(term))
    }

    fn term(&mut self, term: &'a Term) -> Checked<()> {
        match &term.kind {
            Kind::Number(_) | Kind::Text(_) => Ok(()),
            Kind::Name(name) if self.locals.contains(&&**name) => Ok(()),
            Kind::Name(name) => {
                let Some((role, _)) = self.values.get_mut(name) else {
                    let known = self.locals.iter().copied().chain(self.values.keys().rev().map(String::as_str));
                    return Err(term.span.slip(format!("unknown name `{name}`{}", suggestion(name, known))));
                };
                if let Role::Data { used } = role {
                    *used = true;
                }
                Ok(())
            }
            Kind::List(terms) => self.terms(terms),
            Kind::Negate(inner) | Kind::Not(inner) => self.term(inner),
            Kind::Chain(first, rest) => {
                self.term(first).and_then(|()| rest.iter().try_for_each(|(_, term)| self.term(term)))
            }
            Kind::If(parts) => self.terms(&parts[..]),
            Kind::Call(Name { text, span }, arguments) => {
                let known = || self.functions.iter().copied().chain(functions::names().map(|name| -> &str { name }));
                if known().any(|name| name == text) {
                    self.terms(arguments)
                } else if distributions::names().any(|name| name == text) {
                    Err(span.slip(format!("`{text}` is a distribution, and belongs after `~`")))
                } else {
                    Err(span.slip(format!("unknown function `{text}`{}", suggestion(text, known()))))
                }
            }
            Kind::Index(base, subscripts) => self.term(base).and_then(|()| self.subscripts(subscripts)),
            Kind::Sum(counter, parts) => {
                self.terms(&parts[1..])?;
                self.locals.push(&counter.text);
                self.term(&parts[0])?;
                self.locals.pop();
                Ok(())
            }
        }
    }
}
