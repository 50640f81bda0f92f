//! Builds the tree from the tokens, by recursive descent.

use super::lexer::Token;
use super::{Checked, Element, Kind, Name, Operator, Slip, Span, Statement, Subscript, Term, Tilde, Wanted};

/// Brackets, calls and conditions may nest this deep.
const MAX_NESTING: usize = 64;
const MAX_STATEMENTS: usize = 10_000;
const KEYWORDS: [&str; 8] = ["if", "then", "else", "and", "or", "not", "for", "in"];

/// The binary operators, loosest first. `not` binds between `and` and the comparisons.
const LEVELS: [&[(&str, Operator)]; 5] = [
    &[("or", Operator::Or)],
    &[("and", Operator::And)],
    &[
        ("<", Operator::Less),
        ("<=", Operator::LessEqual),
        (">", Operator::Greater),
        (">=", Operator::GreaterEqual),
        ("==", Operator::Equal),
        ("!=", Operator::NotEqual),
    ],
    &[("+", Operator::Add), ("-", Operator::Subtract)],
    &[("*", Operator::Multiply), ("/", Operator::Divide), ("@", Operator::Product)],
];
const COMPARISONS: usize = 2;

struct Parser<'a> {
    tokens: &'a [(Token<'a>, Span)],
    at: usize,
    nesting: usize,
}

pub(super) fn parse(tokens: &[(Token, Span)]) -> Checked<Vec<Statement>> {
    let mut parser = Parser { tokens, at: 0, nesting: 0 };
    let mut statements = Vec::new();
    while parser.at < tokens.len() {
        if parser.peek(0) != Token::End {
            if statements.len() == MAX_STATEMENTS {
                return Err(parser
                    .here()
                    .slip(format!("a model has at most {MAX_STATEMENTS} statements; use vectors, or `for`")));
            }
            statements.push(parser.statement()?);
        }
        if parser.peek(0) != Token::End {
            return Err(parser.expected("the end of the statement"));
        }
        parser.at += 1;
    }
    Ok(statements)
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> Token<'a> {
        self.tokens.get(self.at + ahead).map_or(Token::End, |token| token.0)
    }

    fn here(&self) -> Span {
        self.tokens[self.at].1
    }

    /// From `start` to the last token taken.
    fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.at - 1].1)
    }

    fn sees(&self, text: &str) -> bool {
        matches!(self.peek(0), Token::Symbol(found) | Token::Word(found) if found == text)
    }

    fn take(&mut self, text: &str) -> bool {
        let found = self.sees(text);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str) -> Checked<()> {
        if self.take(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    fn expected(&self, what: &str) -> Slip {
        let found = match self.peek(0) {
            Token::Number(_) => "a number".into(),
            Token::Text(_) => "quoted text".into(),
            Token::Word(text) | Token::Symbol(text) => format!("`{text}`"),
            Token::End => "the end of the line (a statement continues only while a bracket is open)".into(),
        };
        self.here().slip(format!("expected {what}, but found {found}"))
    }

    fn name(&mut self) -> Checked<Name> {
        match self.peek(0) {
            Token::Word(text) if !KEYWORDS.contains(&text) => {
                self.at += 1;
                Ok(Name { text: text.into(), span: self.tokens[self.at - 1].1 })
            }
            _ => Err(self.expected("a name")),
        }
    }

    fn quoted(&mut self) -> Option<Name> {
        let Token::Text(text) = self.peek(0) else { return None };
        self.at += 1;
        Some(Name { text: text.into(), span: self.tokens[self.at - 1].1 })
    }

    /// Items between commas, up to and including `close`.
    fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(close) {
            items.push(item(self)?);
            if !self.take(",") && !self.sees(close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    fn statement(&mut self) -> Checked<Statement> {
        match (self.peek(0), self.peek(1)) {
            (Token::Word("data"), Token::Word(_)) => {
                self.at += 1;
                let mut columns = vec![self.wanted()?];
                while self.take(",") {
                    columns.push(self.wanted()?);
                }
                let file = self
                    .take("from")
                    .then(|| self.quoted().ok_or_else(|| self.expected("a file's name in double quotes")));
                Ok(Statement::Data { columns, file: file.transpose()? })
            }
            (Token::Word("data"), Token::Text(_)) => {
                self.at += 1;
                Err(self.unnamed_column())
            }
            (Token::Word(keyword @ ("const" | "derived")), Token::Word(_)) => {
                self.at += 1;
                let name = self.name()?;
                self.expect("=")?;
                let value = self.expression()?;
                Ok(match keyword {
                    "const" => Statement::Constant { name, value },
                    _ => Statement::Derived { name, value, label: self.quoted().map(|label| label.text) },
                })
            }
            (Token::Word("loglike"), Token::Symbol("=" | "~")) => {
                Err(self.here().slip("add to the log likelihood with `loglike += ...`"))
            }
            (Token::Word("loglike"), Token::Symbol("+=")) => {
                self.at += 2;
                Ok(Statement::Loglike(self.expression()?))
            }
            (Token::Word("require"), _) => {
                self.at += 1;
                Ok(Statement::Require(self.expression()?))
            }
            _ => {
                let left = self.expression()?;
                if self.take("~") {
                    return self.tilde(left);
                }
                if self.sees("+=") {
                    return Err(left.span.slip("only `loglike` can be added to"));
                }
                if !self.take("=") {
                    return Err(self.expected("`~` or `=`"));
                }
                self.definition(left)
            }
        }
    }

    /// `name`, or `name = "header"`.
    fn wanted(&mut self) -> Checked<Wanted> {
        if matches!(self.peek(0), Token::Text(_)) {
            return Err(self.unnamed_column());
        }
        let name = self.name()?;
        let header = match self.take("=") {
            true => self.quoted().ok_or_else(|| self.expected("the column's header in double quotes"))?.text,
            false => name.text.clone(),
        };
        Ok(Wanted { name, header })
    }

    fn unnamed_column(&self) -> Slip {
        self.here().slip("a quoted header needs a name to go by, as in `data flux = \"Flux (mJy)\"`")
    }

    fn definition(&mut self, left: Term) -> Checked<Statement> {
        let as_name = |term: Term| match term.kind {
            Kind::Name(text) => Ok(Name { text, span: term.span }),
            _ => Err(term.span.slip("expected a plain name here, as in `u = ...` or `f(a, b) = ...`")),
        };
        Ok(match left.kind {
            Kind::Call(name, arguments) => {
                let arguments = arguments.into_iter().map(as_name).collect::<Checked<_>>()?;
                Statement::Function { name, arguments, body: self.expression()? }
            }
            Kind::Index(base, mut subscripts) => match (subscripts.pop(), subscripts.is_empty()) {
                (Some(Subscript::At(index)), true) => Statement::Element(Element {
                    name: as_name(*base)?,
                    index,
                    value: self.expression()?,
                    range: self.range()?,
                }),
                _ => return Err(left.span.slip("an element is defined by one index, as in `v[0] = ...`")),
            },
            _ => Statement::Named { name: as_name(left)?, value: self.expression()? },
        })
    }

    fn tilde(&mut self, left: Term) -> Checked<Statement> {
        let distribution = self.name().map_err(|_| self.expected("a distribution, such as `normal(0, 1)`"))?;
        self.expect("(")?;
        let arguments = self.list(")", Self::argument)?;
        let mut bounds = None;
        if self.take("in") {
            self.expect("(")?;
            let low = self.expression()?;
            self.expect(",")?;
            bounds = Some(Box::new([low, self.expression()?]));
            self.expect(")")?;
        }
        let mut censored = Box::new([None, None]);
        while self.take("censored") {
            let side =
                ["below", "above"].iter().position(|side| self.sees(side)).filter(|&side| censored[side].is_none());
            let side = side.ok_or_else(|| self.expected("`below` or `above`, each at most once"))?;
            self.at += 1;
            self.expect("if")?;
            censored[side] = Some(self.expression()?);
        }
        let periodic = self.take("periodic");
        let sorted = !periodic && self.take("sorted");
        let label = self.quoted().map(|label| label.text);
        if self.peek(0) != Token::End {
            return Err(self.expected(
                "at most `in (lo, hi)`, `censored`, `periodic` or `sorted`, and a quoted label, in that order",
            ));
        }
        Ok(Statement::Tilde(Tilde {
            span: self.since(left.span),
            left,
            distribution,
            arguments,
            bounds,
            censored,
            periodic,
            sorted,
            label,
        }))
    }

    fn expression(&mut self) -> Checked<Term> {
        self.nested(|parser| parser.level(0))
    }

    fn nested(&mut self, inner: impl FnOnce(&mut Self) -> Checked<Term>) -> Checked<Term> {
        self.deepen()?;
        let term = inner(self)?;
        self.nesting -= 1;
        Ok(term)
    }

    fn deepen(&mut self) -> Checked<()> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(self
                .here()
                .slip(format!("this is nested more than {MAX_NESTING} deep; name some of its parts")));
        }
        Ok(())
    }

    fn level(&mut self, level: usize) -> Checked<Term> {
        let start = self.here();
        if level == COMPARISONS && self.take("not") {
            let kind = Kind::Not(Box::new(self.nested(|parser| parser.level(level))?));
            return Ok(Term { kind, span: self.since(start) });
        }
        let Some(operators) = LEVELS.get(level) else { return self.signed() };
        let first = self.level(level + 1)?;
        let mut rest = Vec::new();
        while let Some(&(_, operator)) = operators.iter().find(|(text, _)| self.sees(text)) {
            self.at += 1;
            rest.push((operator, self.level(level + 1)?));
        }
        Ok(if rest.is_empty() {
            first
        } else {
            Term { kind: Kind::Chain(Box::new(first), rest), span: self.since(start) }
        })
    }

    fn signed(&mut self) -> Checked<Term> {
        let start = self.here();
        let kind = if self.take("-") {
            Kind::Negate(Box::new(self.nested(Self::signed)?))
        } else if self.take("+") {
            return self.nested(Self::signed);
        } else {
            let base = self.indexed()?;
            if !self.take("^") {
                return Ok(base);
            }
            Kind::Chain(Box::new(base), vec![(Operator::Power, self.nested(Self::signed)?)])
        };
        Ok(Term { kind, span: self.since(start) })
    }

    fn indexed(&mut self) -> Checked<Term> {
        let (start, nesting) = (self.here(), self.nesting);
        let mut term = self.primary()?;
        while self.take("[") {
            self.deepen()?;
            let subscripts = self.list("]", Self::subscript)?;
            if subscripts.is_empty() {
                return Err(self.since(start).slip("the brackets hold no size or index"));
            }
            term = Term { kind: Kind::Index(Box::new(term), subscripts), span: self.since(start) };
        }
        self.nesting = nesting;
        Ok(term)
    }

    fn subscript(&mut self) -> Checked<Subscript> {
        let part = |parser: &mut Self| {
            (![":", ",", "]"].iter().any(|stop| parser.sees(stop))).then(|| parser.expression()).transpose()
        };
        let start = part(self)?;
        if !self.take(":") {
            return start.map(Subscript::At).ok_or_else(|| self.expected("an index"));
        }
        let end = part(self)?;
        let step = if self.take(":") { part(self)? } else { None };
        Ok(Subscript::Slice(Box::new([start, end, step])))
    }

    fn primary(&mut self) -> Checked<Term> {
        let start = self.here();
        let kind = if let Token::Number(value) = self.peek(0) {
            self.at += 1;
            Kind::Number(value)
        } else if let Some(text) = self.quoted() {
            Kind::Text(text.text)
        } else if self.take("(") {
            let inner = self.expression()?;
            self.expect(")")?;
            inner.kind
        } else if self.take("[") {
            Kind::List(self.list("]", Self::item)?)
        } else if self.take("if") {
            let condition = self.expression()?;
            self.expect("then")?;
            let yes = self.expression()?;
            self.expect("else")?;
            Kind::If(Box::new([condition, yes, self.expression()?]))
        } else {
            let name = self.name().map_err(|_| self.expected("a value"))?;
            if self.take("(") { self.call(name)? } else { Kind::Name(name.text) }
        };
        Ok(Term { kind, span: self.since(start) })
    }

    /// `for counter in from..to`, if that comes next.
    fn range(&mut self) -> Checked<Option<(Name, [Term; 2])>> {
        if !self.take("for") {
            return Ok(None);
        }
        let counter = self.name()?;
        self.expect("in")?;
        let from = self.expression()?;
        self.expect("..")?;
        Ok(Some((counter, [from, self.expression()?])))
    }

    /// An expression, which `for` may repeat.
    fn item(&mut self) -> Checked<Term> {
        let body = self.expression()?;
        let Some((counter, [from, to])) = self.range()? else { return Ok(body) };
        Ok(Term { span: self.since(body.span), kind: Kind::Each(counter, Box::new([body, from, to])) })
    }

    fn argument(&mut self) -> Checked<Term> {
        if self.peek(1) != Token::Symbol("=") {
            return self.item();
        }
        let keyword = self.name()?;
        self.at += 1;
        let value = self.expression()?;
        Ok(Term { span: self.since(keyword.span), kind: Kind::Keyword(keyword, value.into()) })
    }

    fn call(&mut self, name: Name) -> Checked<Kind> {
        let arguments = self.list(")", Self::argument)?;
        Ok(match &arguments[..] {
            [Term { kind: Kind::Each(counter, parts), .. }] if name.text == "sum" => {
                Kind::Sum(counter.clone(), parts.clone())
            }
            _ => Kind::Call(name, arguments),
        })
    }
}
