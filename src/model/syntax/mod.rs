//! A model's text, as tokens and then as a tree.

mod lexer;
mod parser;

use crate::Error;
use codespan_reporting::diagnostic::{Diagnostic, Label};
use codespan_reporting::files::{Files, SimpleFile};
use codespan_reporting::term;

const MAX_TEXT_BYTES: usize = 4_000_000;
/// A message shows no excerpt of more bytes, and looks for no likeness between longer names.
const MAX_EXCERPT: usize = 4000;
const MAX_COMPARED: usize = 100;

/// A range of bytes in the text.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn to(self, last: Self) -> Self {
        Self { start: self.start, end: last.end }
    }

    pub fn slip(self, message: impl Into<String>) -> Slip {
        Slip { message: message.into(), span: self }
    }
}

/// A mistake, and where it is.
#[derive(Debug)]
pub struct Slip {
    pub message: String,
    pub span: Span,
}

pub type Checked<T> = Result<T, Slip>;

/// A model's text and the name that messages give it.
#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn parse(&self) -> Checked<Vec<Statement>> {
        if self.text.len() > MAX_TEXT_BYTES {
            return Err(Span::default().slip(format!(
                "a model's text has at most {MAX_TEXT_BYTES} bytes; put long lists of numbers in a data file"
            )));
        }
        parser::parse(&lexer::tokens(&self.text)?)
    }

    pub fn line(&self, span: Span) -> usize {
        self.text[..span.start].matches('\n').count() + 1
    }

    pub fn quote(&self, span: Span) -> &str {
        &self.text[span.start..span.end]
    }

    pub fn error(&self, Slip { message, span }: Slip) -> Error {
        let file = SimpleFile::new(&self.name, &self.text);
        let column = file.location((), span.start).map_or(1, |location| location.column_number);
        let line = self.line(span);
        let first = self.text[..span.start].rfind('\n').map_or(0, |at| at + 1);
        let last = self.text[span.end..].find('\n').map_or(self.text.len(), |at| span.end + at);
        if last - first > MAX_EXCERPT {
            let start: String = self.text[span.start..].chars().take_while(|&c| c != '\n').take(60).collect();
            return Error::Model {
                message,
                line,
                column,
                excerpt: format!("  {}:{line}:{column}: {start} ...", self.name),
            };
        }
        let diagnostic = Diagnostic::error().with_label(Label::primary((), span.start..span.end));
        let drawn = term::emit_into_string(&term::Config::default(), &file, &diagnostic).unwrap_or_default();
        // The first line is the renderer's own heading.
        let excerpt = drawn.split_once('\n').map_or("", |(_, rest)| rest).trim_end().to_owned();
        Error::Model { message, line, column, excerpt }
    }
}

#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Statement {
    Data {
        columns: Vec<Wanted>,
        file: Option<Name>,
    },
    Constant {
        name: Name,
        value: Term,
    },
    Named {
        name: Name,
        value: Term,
    },
    Derived {
        name: Name,
        value: Term,
        label: Option<String>,
    },
    Function {
        name: Name,
        arguments: Vec<Name>,
        body: Term,
    },
    Element(Element),
    /// A prior if the left side is a new name, else a likelihood term.
    Tilde(Tilde),
    Loglike(Term),
    Require(Term),
}

impl Statement {
    /// A place that stands for the statement in a message.
    pub fn span(&self) -> Span {
        match self {
            Self::Data { columns, .. } => columns[0].name.span,
            Self::Constant { name, .. }
            | Self::Named { name, .. }
            | Self::Derived { name, .. }
            | Self::Function { name, .. }
            | Self::Element(Element { name, .. }) => name.span,
            Self::Tilde(tilde) => tilde.span,
            Self::Loglike(term) | Self::Require(term) => term.span,
        }
    }
}

/// A name in a `data` statement, and what its file calls it.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub name: Name,
    pub header: String,
}

/// `name[index] = value`, perhaps followed by `for counter in from..to`.
#[derive(Clone, Debug)]
pub struct Element {
    pub name: Name,
    pub index: Term,
    pub value: Term,
    pub range: Option<(Name, [Term; 2])>,
}

#[derive(Clone, Debug)]
pub struct Tilde {
    pub left: Term,
    pub distribution: Name,
    pub arguments: Vec<Term>,
    pub bounds: Option<Box<[Term; 2]>>,
    /// The conditions after `censored below if` and `censored above if`.
    pub censored: Box<[Option<Term>; 2]>,
    pub periodic: bool,
    pub sorted: bool,
    pub label: Option<String>,
    pub span: Span,
}

impl Tilde {
    /// The name and the sizes, if the left side has the form of a declaration.
    pub fn declaration(&self) -> Option<(Name, &[Subscript])> {
        let (base, sizes) = match &self.left.kind {
            Kind::Index(base, sizes) => (&**base, &sizes[..]),
            _ => (&self.left, &[][..]),
        };
        let Kind::Name(text) = &base.kind else { return None };
        Some((Name { text: text.clone(), span: base.span }, sizes))
    }
}

/// An expression.
#[derive(Clone, Debug)]
pub struct Term {
    pub kind: Kind,
    pub span: Span,
}

impl Term {
    /// The expressions directly inside this one.
    pub fn parts(&self) -> Vec<&Self> {
        match &self.kind {
            Kind::Number(_) | Kind::Text(_) | Kind::Name(_) => vec![],
            Kind::List(terms) | Kind::Call(_, terms) => terms.iter().collect(),
            Kind::Negate(inner) | Kind::Not(inner) | Kind::Keyword(_, inner) => vec![inner],
            Kind::Chain(first, rest) => std::iter::once(&**first).chain(rest.iter().map(|link| &link.1)).collect(),
            Kind::If(parts) | Kind::Sum(_, parts) | Kind::Each(_, parts) => parts.iter().collect(),
            Kind::Index(base, subscripts) => {
                std::iter::once(&**base).chain(subscripts.iter().flat_map(Subscript::parts)).collect()
            }
        }
    }

    pub fn as_name(&self) -> Option<&str> {
        if let Kind::Name(name) = &self.kind { Some(name) } else { None }
    }
}

#[derive(Clone, Debug)]
pub enum Kind {
    Number(f64),
    Text(String),
    Name(String),
    List(Vec<Term>),
    Negate(Box<Term>),
    Not(Box<Term>),
    /// Operators of one precedence, left to right. Flat, so that a long sum is not a deep tree.
    Chain(Box<Term>, Vec<(Operator, Term)>),
    If(Box<[Term; 3]>),
    Call(Name, Vec<Term>),
    Index(Box<Term>, Vec<Subscript>),
    /// `sum(body for counter in from..to)`, as `[body, from, to]`.
    Sum(Name, Box<[Term; 3]>),
    /// The same in a list or among a call's arguments, where it stands for one item for each count.
    Each(Name, Box<[Term; 3]>),
    /// An argument that is given by name.
    Keyword(Name, Box<Term>),
}

#[derive(Clone, Debug)]
pub enum Subscript {
    At(Term),
    /// `start:end:step`.
    Slice(Box<[Option<Term>; 3]>),
}

impl Subscript {
    pub fn parts(&self) -> Vec<&Term> {
        match self {
            Self::At(term) => vec![term],
            Self::Slice(parts) => parts.iter().flatten().collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Or,
    And,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Equal,
    NotEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Product,
    Power,
}

impl Operator {
    pub fn compares(self) -> bool {
        matches!(self, Self::Less | Self::LessEqual | Self::Greater | Self::GreaterEqual | Self::Equal | Self::NotEqual)
    }
}

/// "; did you mean `x`?" for the nearest known name, if there is one.
pub fn suggestion<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let distance = |name: &&str| strsim::damerau_levenshtein(&wrong.to_lowercase(), &name.to_lowercase());
    let known = known.into_iter().filter(|name| name.len().max(wrong.len()) <= MAX_COMPARED);
    known.min_by_key(distance).map_or(String::new(), |name| format!("; did you mean `{name}`?"))
}
