//! A value of the language: a graph node with a shape, and perhaps labels.

use super::data::Text;
use crate::graph::Expr;
use indexmap::IndexSet;
use std::rc::Rc;
use unicode_normalization::UnicodeNormalization;

#[derive(Clone)]
pub struct Array<'g> {
    pub expr: Expr<'g>,
    /// Empty for a scalar, `[n]` for a vector, `[rows, columns]` for a matrix.
    pub shape: Vec<usize>,
    pub labels: Option<Rc<Labels>>,
    /// Whether the text makes it depend on a parameter, even a fixed one.
    pub random: bool,
    /// Whether it holds truth values, which as an index are a mask.
    pub truth: bool,
}

/// The names of a vector's elements.
#[derive(PartialEq)]
pub struct Labels {
    pub names: IndexSet<String>,
    /// The column that gave them, if it has each once but in another order.
    reordered: Option<String>,
}

impl Labels {
    /// Orders labels by number if all are numbers, else by first appearance.
    pub fn new(column: &str, cells: &[String]) -> Self {
        let mut names: IndexSet<String> = cells.iter().cloned().collect();
        let number = |name: &String| name.parse::<f64>().ok();
        if names.iter().all(|name| number(name).is_some()) {
            names.sort_by_cached_key(|name| (number(name).map(ordered_bits), name.clone()));
        }
        let reordered = names.len() == cells.len() && !names.iter().eq(cells);
        Self { names, reordered: reordered.then(|| column.to_owned()) }
    }

    /// Two labels that may be spellings of one: `1.1` and `1.10`, or `North` and `north.`.
    pub fn synonyms(&self) -> Option<[&String; 2]> {
        let essence = |name: &String| match name.parse::<f64>() {
            Ok(number) if number.abs() < 1e15 => number.to_string(),
            _ => {
                name.trim_end_matches('.').nfkc().filter(|c| !c.is_whitespace()).flat_map(char::to_lowercase).collect()
            }
        };
        let mut seen = std::collections::HashMap::new();
        self.names.iter().find_map(|name| Some([seen.insert(essence(name), name)?, name]))
    }
}

/// An integer that sorts as the number does.
fn ordered_bits(x: f64) -> i64 {
    let bits = x.to_bits() as i64;
    bits ^ ((bits >> 63) & i64::MAX)
}

#[derive(Clone)]
pub enum Value<'g> {
    Array(Array<'g>),
    /// A column of labels, or with `true` a single one.
    Text(Text, bool),
}

impl<'g> Array<'g> {
    pub fn new(expr: Expr<'g>, shape: &[usize], random: bool) -> Self {
        Self { expr, shape: shape.to_vec(), labels: None, random, truth: false }
    }

    pub fn scalar(expr: Expr<'g>) -> Self {
        Self::new(expr, &[], false)
    }

    pub fn map(&self, function: impl FnOnce(Expr<'g>) -> Expr<'g>) -> Self {
        Self { expr: function(self.expr), truth: false, ..self.clone() }
    }

    pub fn truth(self, truth: bool) -> Self {
        Self { truth, ..self }
    }

    /// A scalar made from all the elements.
    pub fn reduce(&self, function: impl FnOnce(Expr<'g>) -> Expr<'g>) -> Self {
        Self::new(function(self.expr), &[], self.random)
    }

    pub fn describe(&self) -> String {
        describe(&self.shape)
    }

    /// Applies `function` element by element. Scalars broadcast; other shapes must be equal.
    pub fn zip(operands: &[&Self], function: impl FnOnce(&[Expr<'g>]) -> Expr<'g>) -> Result<Self, String> {
        let arrays = || operands.iter().filter(|operand| !operand.shape.is_empty());
        let model = arrays().find(|array| array.labels.is_some()).or(arrays().next()).unwrap_or(&operands[0]);
        if arrays().any(|array| array.shape != model.shape) {
            let shapes: Vec<String> = arrays().map(|array| array.describe()).collect();
            let hint = if model.labels.is_some() {
                "; pick a labelled vector's element for each row with `name[column]`"
            } else {
                ""
            };
            return Err(format!("the shapes do not match: {}{hint}", shapes.join(" and ")));
        }
        if let Some(labels) = &model.labels {
            for array in arrays() {
                match (&array.labels, &labels.reordered) {
                    (Some(other), _) if !other.names.iter().eq(&labels.names) => {
                        return Err("these vectors have different labels".into());
                    }
                    (None, Some(column)) if !array.random => {
                        return Err(format!(
                            "the labels are in numerical order and the rows are not; index with `[{column}]` to match them"
                        ));
                    }
                    _ => {}
                }
            }
        }
        let exprs: Vec<Expr> = operands.iter().map(|operand| operand.expr).collect();
        let expr = function(&exprs).repeat_to(model.shape.iter().product());
        Ok(Self { expr, random: operands.iter().any(|operand| operand.random), truth: false, ..(*model).clone() })
    }

    /// The matrix product, in which a vector is a row on the left and a column on the right.
    pub fn product(&self, right: &Self) -> Result<Self, String> {
        let (sizes, shape) = match (&self.shape[..], &right.shape[..]) {
            (&[a], &[b]) if a == b => ([1, a, 1], vec![]),
            (&[rows, a], &[b]) if a == b => ([rows, a, 1], vec![rows]),
            (&[a], &[b, columns]) if a == b => {
                return Self::new(right.expr.transpose(b, columns), &[columns, b], right.random).product(self);
            }
            (&[rows, a], &[b, columns]) if a == b => ([rows, a, columns], vec![rows, columns]),
            _ => return Err(format!("the shapes do not match: {} @ {}", self.describe(), right.describe())),
        };
        check_size(shape.iter().map(|&extent| extent as f64).product())?;
        Ok(Self::new(self.expr.product(right.expr, sizes), &shape, self.random || right.random))
    }

    /// Scalars as a vector, or vectors as the rows of a matrix.
    pub fn stack(builder: &'g crate::graph::Builder, parts: &[Self]) -> Result<Self, String> {
        let inner = parts.first().map_or(&[][..], |first| &first.shape);
        if let Some(other) = parts.iter().find(|part| part.shape != inner) {
            return Err(format!("the shapes do not match: {} and {}", describe(inner), other.describe()));
        }
        if inner.len() == 2 {
            return Err("arrays have at most two dimensions".into());
        }
        check_size(parts.iter().map(|part| part.expr.len() as f64).sum())?;
        let exprs: Vec<Expr> = parts.iter().map(|part| part.expr).collect();
        Ok(Self::new(builder.concat(&exprs), &[&[parts.len()], inner].concat(), parts.iter().any(|part| part.random))
            .truth(parts.iter().all(|part| part.truth) && !parts.is_empty()))
    }
}

/// The most elements that one array may have.
const MAX_ELEMENTS: f64 = 1e8;

pub fn check_size(elements: f64) -> Result<(), String> {
    if elements > MAX_ELEMENTS {
        Err(format!("this has {elements:e} elements, and the limit is {MAX_ELEMENTS:e}"))
    } else {
        Ok(())
    }
}

pub fn describe(shape: &[usize]) -> String {
    match shape {
        [] => "a scalar".into(),
        [len] => format!("a vector of {len}"),
        _ => format!("a {} × {} matrix", shape[0], shape[1]),
    }
}
