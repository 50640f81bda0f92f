//! A value of the language: a graph node with a shape, and perhaps labels.

use super::data::Text;
use crate::graph::Expr;
pub use crate::graph::check_size;
use indexmap::IndexSet;
use std::rc::Rc;
use unicode_normalization::UnicodeNormalization;

#[derive(Clone)]
pub struct Array<'g> {
    pub expr: Expr<'g>,
    /// Empty for a scalar, `[n]` for a vector, `[rows, columns]` for a matrix.
    pub shape: Vec<usize>,
    /// Those of a vector's elements or of a matrix's rows, and those of its columns.
    pub labels: [Option<Rc<Labels>>; 2],
    /// Whether the text makes it depend on a parameter, even a fixed one.
    pub random: bool,
    /// Whether it holds truth values, which as an index are a mask.
    pub truth: bool,
    /// Whether its elements go with the rows of some data.
    pub has_rows: bool,
}

/// The names along one axis of an array.
#[derive(PartialEq)]
pub struct Labels {
    pub names: IndexSet<String>,
    /// The column that gave them, and the number of each of its rows' labels.
    pub column: String,
    pub of_rows: Vec<usize>,
}

impl Labels {
    /// Orders labels as `order` does if there is one, else by number if all are numbers, else by first appearance.
    pub fn new(column: &str, cells: &[String], order: &[String]) -> Self {
        let mut names: IndexSet<String> = cells.iter().collect::<IndexSet<_>>().into_iter().cloned().collect();
        let number = |name: &String| name.parse::<f64>().ok();
        if !order.is_empty() {
            let order: IndexSet<&String> = order.iter().collect();
            names.sort_by_cached_key(|name| order.get_index_of(name));
        } else if names.iter().all(|name| number(name).is_some()) {
            names.sort_by_cached_key(|name| (number(name).map(ordered_bits), name.clone()));
        }
        let of_rows = cells.iter().filter_map(|cell| names.get_index_of(cell)).collect();
        Self { names, column: column.to_owned(), of_rows }
    }

    /// Whether the column has each label once, but in another order.
    pub fn are_reordered(&self) -> bool {
        self.names.len() == self.of_rows.len() && !self.of_rows.is_sorted()
    }

    /// Whether their order is that of first appearance in a column with repeats, which no other table need share.
    fn are_incidental(&self) -> bool {
        self.names.len() < self.of_rows.len() && self.names.iter().any(|name| name.parse::<f64>().is_err())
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
        Self { expr, shape: shape.to_vec(), labels: [None, None], random, truth: false, has_rows: false }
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

    /// Where an element is, counting from 1 as a reader of the data does.
    pub fn place(&self, element: usize) -> String {
        match self.shape[..] {
            [_, columns] => format!("row {}, column {}", element / columns + 1, element % columns + 1),
            _ => format!("row {}", element + 1),
        }
    }

    /// Applies `function` element by element. A scalar stands for every element and a vector for every row of a
    /// matrix; other shapes must be equal.
    pub fn zip(operands: &[&Self], function: impl FnOnce(&[Expr<'g>]) -> Expr<'g>) -> Result<Self, String> {
        let arrays = || operands.iter().filter(|operand| !operand.shape.is_empty());
        let rank = |array: &&&Self| (array.shape.len(), array.labels.iter().flatten().count());
        let model = operands.iter().rev().max_by_key(rank).unwrap_or(&operands[0]);
        if arrays().any(|array| !model.shape.ends_with(&array.shape)) {
            let shapes: Vec<String> = arrays().map(|array| array.describe()).collect();
            let hint = if model.labels[0].is_some() {
                "; pick a labelled vector's element for each row with `name[column]`"
            } else {
                ""
            };
            return Err(format!("the shapes do not match: {}{hint}", shapes.join(" and ")));
        }
        for (axis, from_end) in (0..model.shape.len()).rev().zip(1..) {
            let along = || arrays().filter_map(|array| Some(&array.labels[array.shape.len().checked_sub(from_end)?]));
            let Some(labels) = model.labels[axis].as_ref().or(along().flatten().next()) else { continue };
            if along().flatten().any(|other| !other.names.iter().eq(&labels.names)) {
                return Err("these arrays have different labels".into());
            }
            if let Some(own) = along().flatten().find(|own| own.are_reordered() && along().any(Option::is_none)) {
                return Err(format!(
                    "the labels are in numerical order and the rows are not; index with `[{}]` to match them",
                    own.column
                ));
            }
        }
        let is_by_row = |array: &&Self| array.has_rows && array.labels[0].is_none() && array.shape == model.shape;
        if let Some(labels) = model.labels[0].as_ref().filter(|own| own.are_incidental() && arrays().any(is_by_row)) {
            return Err(format!(
                "these rows of data cannot be matched to the labels of `{}`; read the labels from their own table too, and size or index by that column",
                labels.column
            ));
        }
        let exprs: Vec<Expr> = operands.iter().map(|operand| operand.across(&model.shape)).collect();
        let expr = function(&exprs).repeat_to(model.shape.iter().product());
        let (random, has_rows) = (operands.iter().any(|own| own.random), arrays().any(|own| own.has_rows));
        Ok(Self { expr, random, has_rows, truth: false, ..(*model).clone() })
    }

    /// This as an operand beside an array whose shape ends as this one's does.
    pub fn across(&self, shape: &[usize]) -> Expr<'g> {
        if self.shape.len() == 1 && shape.len() == 2 { self.expr.cycle(shape[0] * shape[1]) } else { self.expr }
    }

    /// Column k of a matrix, or element k of a vector.
    pub fn column(&self, k: usize) -> Self {
        let (width, rest) = self.shape.split_last().unwrap_or((&1, &[]));
        Self::new(self.expr.slice(k, *width, rest.iter().product()), rest, self.random)
    }

    pub fn transposed(&self) -> Self {
        let [rows, columns] = self.shape[..] else { return self.clone() };
        let labels = [self.labels[1].clone(), self.labels[0].clone()];
        Self { expr: self.expr.transpose(rows, columns), shape: vec![columns, rows], labels, ..self.clone() }
    }

    /// The matrix product, in which a vector is a row on the left and a column on the right.
    pub fn product(&self, right: &Self) -> Result<Self, String> {
        let (sizes, shape) = match (&self.shape[..], &right.shape[..]) {
            (&[a], &[b]) if a == b => ([1, a, 1], vec![]),
            (&[rows, a], &[b]) if a == b => ([rows, a, 1], vec![rows]),
            (&[a], &[b, _]) if a == b => {
                return right.transposed().product(self);
            }
            (&[rows, a], &[b, columns]) if a == b => ([rows, a, columns], vec![rows, columns]),
            _ => return Err(format!("the shapes do not match: {} @ {}", self.describe(), right.describe())),
        };
        check_size(shape.iter().map(|&extent| extent as f64).product())?;
        let mut product = Self::new(self.expr.product(right.expr, sizes), &shape, self.random || right.random);
        let outer = self.labels[..self.shape.len() - 1].iter().chain(&right.labels[1..right.shape.len()]);
        product.labels.iter_mut().zip(outer).for_each(|(own, labels)| own.clone_from(labels));
        Ok(Self { has_rows: self.has_rows && self.shape.len() == 2, ..product })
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

pub fn describe(shape: &[usize]) -> String {
    match shape {
        [] => "a scalar".into(),
        [len] => format!("a vector of {len}"),
        _ => format!("a {} × {} matrix", shape[0], shape[1]),
    }
}
