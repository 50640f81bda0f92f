//! Splits a model's text into tokens.

use super::{Checked, Span};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Number(f64),
    Word(&'a str),
    Text(&'a str),
    Symbol(&'static str),
    /// The end of a statement.
    End,
}

/// Longer symbols come first.
const SYMBOLS: [&str; 22] = [
    "+=", "<=", ">=", "==", "!=", "..", "~", "=", "<", ">", "+", "-", "*", "/", "^", "@", "(", ")", "[", "]", ",", ":",
];

pub(super) fn tokens(text: &str) -> Checked<Vec<(Token<'_>, Span)>> {
    let mut tokens = Vec::new();
    let mut open_brackets: Vec<Span> = Vec::new();
    let mut start = 0;
    while let Some(first) = text[start..].chars().next() {
        let rest = &text[start..];
        let span = |len: usize| Span { start, end: start + len };
        let until = |stop: fn(char) -> bool| rest.find(stop).unwrap_or(rest.len());
        let (token, len) = match first {
            '\n' | '\r' if open_brackets.is_empty() => (Some(Token::End), 1),
            '#' => (None, until(|c| c == '\n' || c == '\r')),
            _ if first.is_whitespace() => (None, first.len_utf8()),
            '"' => match rest[1..].find(['"', '\n']).filter(|&end| rest[1 + end..].starts_with('"')) {
                Some(end) => (Some(Token::Text(&rest[1..1 + end])), end + 2),
                None => return Err(span(1).slip("this quote is never closed")),
            },
            _ if first.is_alphabetic() || first == '_' => {
                let len = until(|c| !c.is_alphanumeric() && c != '_' || "¹²³".contains(c));
                (Some(Token::Word(&rest[..len])), len)
            }
            _ if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) => {
                let len = number_len(rest);
                let number = rest[..len].parse().map_err(|_| span(len).slip("this is not a number"))?;
                (Some(Token::Number(number)), len)
            }
            _ if rest.starts_with("**") => return Err(span(2).slip("a power is written `^`, as in `x^2`")),
            _ => match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
                Some(symbol) => (Some(Token::Symbol(symbol)), symbol.len()),
                None => return Err(span(first.len_utf8()).slip(unexpected(first))),
            },
        };
        match token {
            Some(Token::Symbol("(" | "[")) => open_brackets.push(span(1)),
            Some(Token::Symbol(")" | "]")) => _ = open_brackets.pop(),
            _ => {}
        }
        tokens.extend(token.map(|token| (token, span(len))));
        start += len;
    }
    if let Some(bracket) = open_brackets.first() {
        return Err(bracket.slip("this bracket is never closed"));
    }
    tokens.push((Token::End, Span { start, end: start }));
    Ok(tokens)
}

fn number_len(text: &str) -> usize {
    let digits = |from: usize| from + text[from..].bytes().take_while(u8::is_ascii_digit).count();
    let mut end = digits(0);
    if text[end..].starts_with('.') && !text[end..].starts_with("..") {
        end = digits(end + 1);
    }
    if text[end..].starts_with(['e', 'E']) {
        let exponent = end + 1 + usize::from(text[end + 1..].starts_with(['+', '-']));
        if digits(exponent) > exponent {
            end = digits(exponent);
        }
    }
    end
}

fn unexpected(character: char) -> String {
    let hint = match character {
        '\u{2212}' | '\u{2013}' => "; type a plain `-`",
        '\'' | '\u{201c}' | '\u{201d}' => "; text goes in plain double quotes",
        ';' => "; statements end with the line",
        '&' | '|' | '!' => "; write `and`, `or` or `not`",
        '\u{fffd}' => "; save the model as UTF-8",
        _ => "",
    };
    format!("unexpected character {character:?}{hint}")
}
