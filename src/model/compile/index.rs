//! Compiles indices, slices and labels. Every index is checked here, when the model loads.

use super::Compiler;
use crate::graph::Expr;
use crate::model::array::{Array, Labels, Value, check_size};
use crate::model::data::Text;
use crate::model::syntax::{Checked, Kind, Span, Subscript, Term, suggestion};

/// What a subscript takes from one axis.
enum Choice<'g> {
    One(usize),
    /// From a vector of indices. Two of these go in pairs, as in NumPy.
    Listed(Vec<usize>),
    Range {
        start: usize,
        stride: isize,
        len: usize,
    },
    /// One index at each step of a `for` sum.
    Stepped(Expr<'g>),
}

impl Choice<'_> {
    fn indices(&self) -> Vec<usize> {
        match *self {
            Self::One(index) => vec![index],
            Self::Listed(ref indices) => indices.clone(),
            Self::Range { start, stride, len } => {
                (0..len).map(|i| start.wrapping_add_signed(i as isize * stride)).collect()
            }
            Self::Stepped(_) => vec![0],
        }
    }

    fn extent(&self) -> Option<usize> {
        match *self {
            Self::One(_) | Self::Stepped(_) => None,
            Self::Listed(ref indices) => Some(indices.len()),
            Self::Range { len, .. } => Some(len),
        }
    }
}

impl<'a, 'g> Compiler<'a, 'g> {
    /// A value as labels, and whether it is a single one.
    pub(super) fn labels(&self, value: &Value, span: Span) -> Checked<(Vec<String>, bool)> {
        match value {
            Value::Text(text, is_single) => Ok((text.cells.to_vec(), *is_single)),
            Value::Array(array) => match array.expr.values().filter(|_| array.shape.len() < 2) {
                Some(values) => {
                    Ok((values.iter().map(|value| (value + 0.0).to_string()).collect(), array.shape.is_empty()))
                }
                None => Err(span.slip("labels must be a column of data")),
            },
        }
    }

    pub(super) fn index(&mut self, base: &'a Term, subscripts: &'a [Subscript], span: Span) -> Checked<Value<'g>> {
        let earlier = if let Subscript::At(index) = &subscripts[0] { self.earlier_element(base, index)? } else { None };
        let subscripts = &subscripts[usize::from(earlier.is_some())..];
        let array = match earlier.map_or_else(|| self.value(base), |element| Ok(Value::Array(element)))? {
            Value::Array(array) if subscripts.is_empty() => return Ok(Value::Array(array)),
            Value::Array(array) => array,
            Value::Text(text, is_single) => {
                let ([subscript], false) = (subscripts, is_single) else {
                    return Err(span.slip("a column of labels takes one index"));
                };
                let choice = self.choice(subscript, text.cells.len())?;
                if matches!(choice, Choice::Stepped(_)) {
                    return Err(span.slip("labels need a constant index"));
                }
                let rows = choice.indices();
                let numbers = text.numbers.map(|numbers| rows.iter().map(|&row| numbers[row]).collect());
                let cells = rows.iter().map(|&row| text.cells[row].clone()).collect();
                return Ok(Value::Text(Text { cells, numbers, order: text.order }, choice.extent().is_none()));
            }
        };
        if subscripts.len() > array.shape.len() {
            return Err(span.slip(format!(
                "too many indices: `{}` is {}",
                self.source.quote(base.span),
                array.describe()
            )));
        }
        let (mut choices, mut kept) = (Vec::new(), Vec::new());
        for (axis, &extent) in array.shape.iter().enumerate() {
            let subscript = subscripts.get(axis).filter(|subscript| !subscript.parts().is_empty());
            let choice = match (subscript, &array.labels[axis]) {
                (Some(Subscript::At(term)), Some(labels)) => match self.find_labels(labels, term)? {
                    (indices, true) => Choice::One(indices[0]),
                    (indices, false) => Choice::Listed(indices),
                },
                (Some(_), Some(_)) => {
                    return Err(span.slip("this array has labels, so it is indexed by label and cannot be sliced"));
                }
                (Some(subscript), None) => self.choice(subscript, extent)?,
                (None, _) => Choice::Range { start: 0, stride: 1, len: extent },
            };
            kept.extend(choice.extent().map(|_| array.labels[axis].clone().filter(|_| subscript.is_none())));
            choices.push(choice);
        }
        let (expr, shape) = match &choices[..] {
            [only] => choose(array.expr, &Choice::One(0), only, array.shape[0]),
            [rows, columns] => choose(array.expr, rows, columns, array.shape[1]),
            _ => unreachable!("an array that takes an index has one or two axes"),
        }
        .map_err(|message| span.slip(message))?;
        let labels = [0, 1].map(|axis| kept.get(axis).cloned().flatten());
        Ok(Value::Array(Array { expr, shape, labels, ..array }))
    }

    /// The number of each label in a term, and whether it is a single one.
    pub(super) fn find_labels(&mut self, labels: &Labels, term: &'a Term) -> Checked<(Vec<usize>, bool)> {
        let value = self.value(term)?;
        let (wanted, is_single) = self.labels(&value, term.span)?;
        let find = |(row, label): (usize, &String)| {
            let as_number = || labels.names.get_index_of(&label.parse::<f64>().ok()?.to_string());
            labels.names.get_index_of(label).or_else(as_number).ok_or_else(|| {
                let place = if is_single { String::new() } else { format!(" in row {} of the data", row + 1) };
                term.span.slip(format!(
                    "unknown label `{label}`{place}{}",
                    suggestion(label, labels.names.iter().map(String::as_str))
                ))
            })
        };
        Ok((wanted.iter().enumerate().map(find).collect::<Checked<_>>()?, is_single))
    }

    fn choice(&mut self, subscript: &'a Subscript, extent: usize) -> Checked<Choice<'g>> {
        let term = match subscript {
            Subscript::At(term) => term,
            Subscript::Slice(parts) => return self.range(parts, extent),
        };
        let mut array = self.array(term)?;
        // Only an index written with a minus counts from the end: `x[k - 1]` at k = 0 is a slip.
        if matches!(&term.kind, Kind::Negate(inner) if matches!(inner.kind, Kind::Number(n) if n > 0.0 && n <= extent as f64))
        {
            array = array.map(|index| index + extent as f64);
        }
        let values = array.expr.values().or(array.expr.step_values()).filter(|_| array.shape.len() < 2);
        let values = values.ok_or_else(|| {
            term.span.slip("an index must be a number or a vector that does not depend on parameters")
        })?;
        if let (true, &[len]) = (array.truth, &array.shape[..]) {
            if len != extent {
                return Err(term.span.slip(format!("this mask has {len} elements, and the array {extent}; to use it as indices 0 and 1, write `1 * (...)`")));
            }
            return Ok(Choice::Listed((0..len).filter(|&i| values[i] != 0.0).collect()));
        }
        if let Some(row) =
            values.iter().position(|&index| index.fract() != 0.0 || index < 0.0 || index >= extent as f64)
        {
            let place = if array.shape.is_empty() { String::new() } else { format!(" (row {} of the data)", row + 1) };
            let allowed = if extent == 0 {
                "the array is empty".into()
            } else if values[row] == extent as f64 && !array.shape.is_empty() && !values.contains(&0.0) {
                format!("indices run from 0 to {}; subtract 1, or size the parameter by this column", extent - 1)
            } else {
                format!("indices are whole numbers from 0 to {}", extent - 1)
            };
            let hint = if self.recurrences.is_empty() {
                ""
            } else {
                "; recurrences that read each other go on consecutive lines"
            };
            return Err(term.span.slip(format!("the index {}{place} is out of range: {allowed}{hint}", values[row])));
        }
        Ok(match array.shape[..] {
            _ if array.expr.values().is_none() => Choice::Stepped(array.expr),
            [] => Choice::One(values[0] as usize),
            _ => Choice::Listed(values.iter().map(|&index| index as usize).collect()),
        })
    }

    fn range(&mut self, [start, end, step]: &'a [Option<Term>; 3], extent: usize) -> Checked<Choice<'g>> {
        let stride = step.as_ref().map_or(Ok(1), |term| self.whole_number(term, "a slice's step"))?;
        if let (0, Some(term)) = (stride, step) {
            return Err(term.span.slip("a slice's step cannot be 0"));
        }
        let extent = extent as i64;
        let (first, past) = if stride > 0 { (0, extent) } else { (extent - 1, -1) };
        let mut bound = |term: &'a Option<Term>, default: i64| {
            let Some(term) = term else { return Ok(default) };
            let value = self.whole_number(term, "a slice's end")?;
            Ok((if value < 0 { value + extent } else { value }).clamp(first.min(past), first.max(past)))
        };
        let (start, end) = (bound(start, first)?, bound(end, past)?);
        let len = (((end - start) * stride.signum()).max(0) as usize).div_ceil(stride.unsigned_abs() as usize);
        Ok(Choice::Range { start: start.max(0) as usize, stride: stride as isize, len })
    }
}

/// The chosen elements of a matrix with `width` columns, and their shape.
fn choose<'g>(
    matrix: Expr<'g>,
    rows: &Choice<'g>,
    columns: &Choice<'g>,
    width: usize,
) -> Result<(Expr<'g>, Vec<usize>), String> {
    let (row_indices, column_indices) = (rows.indices(), columns.indices());
    let mut shape: Vec<usize> = [rows, columns].into_iter().filter_map(Choice::extent).collect();
    let indices: Vec<usize> = if let (Choice::Listed(_), Choice::Listed(_)) = (rows, columns) {
        if shape.pop() != shape.first().copied() {
            return Err("two vectors of indices must have one length".into());
        }
        row_indices.iter().zip(&column_indices).map(|(row, column)| row * width + column).collect()
    } else {
        check_size(row_indices.len() as f64 * column_indices.len() as f64)?;
        row_indices.iter().flat_map(|row| column_indices.iter().map(move |column| row * width + column)).collect()
    };

    let steps = [(rows, width), (columns, 1)].into_iter().filter_map(|(choice, stride)| match choice {
        Choice::Stepped(index) => Some(*index * stride as f64),
        _ => None,
    });
    let (Some(offset), Some(&first)) = (steps.reduce(|a, b| a + b), indices.first()) else {
        return Ok((matrix.pick(&indices), shape));
    };
    let (start, stride) = (offset + first as f64, indices.get(1).map_or(1, |second| second.saturating_sub(first)));
    if start.step_values().is_none() || !indices.windows(2).all(|pair| pair[1] == pair[0] + stride) {
        return Err("these indices must be constants".into());
    }
    Ok((matrix.stepped_slice(start, stride, indices.len()), shape))
}
