//! The named quantities that a run reports.

use super::array::Array;
use crate::graph::Id;

/// A parameter or a derived value.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Variable {
    /// Its name in the model.
    pub name: String,
    /// Its TeX label, without dollar signs, if the model gives one.
    pub label: Option<String>,
    /// Empty for a scalar, `[n]` for a vector, `[rows, columns]` for a matrix.
    pub shape: Vec<usize>,
    /// The labels of a vector's elements, if it was sized by a column.
    pub element_labels: Option<Vec<String>>,
    /// Whether it is a `derived` value rather than a parameter.
    pub derived: bool,
    /// Whether its two bounds are the same point.
    pub periodic: bool,
    /// The constant bounds of its prior, which may be infinite.
    pub bounds: [f64; 2],
    pub(crate) node: Id,
}

impl Variable {
    pub(super) fn new(name: &str, label: Option<String>, array: &Array, derived: bool) -> Self {
        Self {
            name: name.to_owned(),
            label,
            shape: array.shape.clone(),
            element_labels: array.labels.as_ref().map(|labels| labels.names.iter().cloned().collect()),
            derived,
            periodic: false,
            bounds: [f64::NEG_INFINITY, f64::INFINITY],
            node: array.expr.id,
        }
    }

    /// The number of elements.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// What stands in the brackets of each element's name: nothing for a scalar, else `0`, `0,1` or a label.
    pub fn subscripts(&self) -> Vec<Option<String>> {
        let subscript = |i: usize| match (&self.shape[..], &self.element_labels) {
            ([], _) => None,
            (_, Some(labels)) => Some(labels[i].clone()),
            ([_, columns], _) => Some(format!("{},{}", i / columns, i % columns)),
            _ => Some(i.to_string()),
        };
        (0..self.size()).map(subscript).collect()
    }

    /// Each element's name, such as `m`, `b[0]`, `b[0,1]` or `a[label]`.
    pub fn element_names(&self) -> Vec<String> {
        let name = |subscript: Option<String>| {
            subscript.map_or(self.name.clone(), |inside| format!("{}[{inside}]", self.name))
        };
        self.subscripts().into_iter().map(name).collect()
    }
}
