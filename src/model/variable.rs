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
    /// The labels of a vector's elements or of a matrix's rows, if they were sized by a column of data.
    pub element_labels: Option<Vec<String>>,
    /// The same for a matrix's columns.
    pub column_labels: Option<Vec<String>>,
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
        let [element_labels, column_labels] =
            array.labels.each_ref().map(|labels| labels.as_ref().map(|labels| labels.names.iter().cloned().collect()));
        Self {
            name: name.to_owned(),
            label,
            shape: array.shape.clone(),
            element_labels,
            column_labels,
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

    /// The labels along axis 0 or 1.
    pub fn axis_labels(&self, axis: usize) -> Option<&[String]> {
        if axis == 0 { self.element_labels.as_deref() } else { self.column_labels.as_deref() }
    }

    /// What stands in the brackets of each element's name: nothing for a scalar, else `0`, `0,1` or a label.
    pub fn subscripts(&self) -> Vec<Option<String>> {
        let along = |axis, i: usize| self.axis_labels(axis).map_or_else(|| i.to_string(), |labels| labels[i].clone());
        let subscript = |i: usize| match self.shape[..] {
            [] => None,
            [_, columns] => Some(format!("{},{}", along(0, i / columns), along(1, i % columns))),
            _ => Some(along(0, i)),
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

    /// Each element's TeX label, without dollar signs.
    pub(crate) fn element_tex(&self) -> Vec<String> {
        let given = self.label.as_deref().map(|label| label.trim_matches(['$', ' '])).filter(|label| !label.is_empty());
        let stem = given.map_or_else(|| as_tex(&self.name), str::to_owned);
        let label = |subscript: Option<String>| {
            subscript.map_or(stem.clone(), |inside| format!("{{{stem}}}_{{{}}}", as_tex(&inside)))
        };
        self.subscripts().into_iter().map(label).collect()
    }
}

/// Text that TeX shows as it is.
fn as_tex(text: &str) -> String {
    if text.chars().count() == 1 && text.chars().all(char::is_alphanumeric)
        || text.chars().all(|c| c.is_ascii_digit() || c == ',')
    {
        return text.to_owned();
    }
    let escape = |c: char| match c {
        '_' | '%' | '{' | '}' | '$' => format!("\\{c}"),
        _ if c.is_whitespace() || "\\^~#!&".contains(c) => "\\,".into(),
        _ => c.into(),
    };
    format!("\\mathrm{{{}}}", text.chars().map(escape).collect::<String>())
}
