//! Reads the keys of a JSON object: numbers, lists of numbers or of text, and lists of rows.

use super::{Column, Found, Text};
use crate::error::ensure;
use crate::{Error, Result};
use serde_json::{Map, Value};

pub(super) fn read(file: &str, text: &str, wanted: &[&str]) -> Result<Found> {
    let object: Map<String, Value> = serde_json::from_str(text).map_err(|cause| {
        Error::Input(format!("{file} is not a JSON object such as {{\"x\": [1, 2]}}, with no NaN or Infinity: {cause}"))
    })?;
    let mut columns = Vec::new();
    for &name in wanted {
        if let Some(value) = object.get(name) {
            columns.push((name.to_owned(), column(&format!("{file}: `{name}`"), value)?));
        }
    }
    Ok(Found { columns, available: object.keys().cloned().collect() })
}

fn number(value: &Value, place: impl FnOnce() -> String) -> Result<f64> {
    let found = value.as_f64().or(value.as_bool().map(f64::from));
    found.ok_or_else(|| Error::Input(format!("{} is {value}, where a number is needed", place())))
}

fn column(origin: &str, value: &Value) -> Result<Column> {
    let Value::Array(items) = value else {
        return super::array(origin, vec![number(value, || origin.into())?], vec![], value.is_boolean());
    };
    if let Some(cells) = items.iter().map(|item| item.as_str()).collect::<Option<Vec<_>>>().filter(|c| !c.is_empty()) {
        let parse = |cell: &&str| {
            cell.trim()
                .parse()
                .ok()
                .filter(|x: &f64| x.is_finite())
                .ok_or_else(|| format!("{origin} has {cell:?}, which is not a number"))
        };
        let numbers = cells.iter().map(parse).collect();
        return Ok(Column::Text(Text::new(cells, numbers)));
    }
    if let Some(text) =
        items.iter().map(|item| item.as_number()?.as_i128()).collect::<Option<_>>().and_then(super::identifiers)
    {
        return Ok(text);
    }
    let mut values = Vec::new();
    let Some(Value::Array(first)) = items.first() else {
        for (i, item) in items.iter().enumerate() {
            values.push(number(item, || format!("{origin} at index [{i}]"))?);
        }
        return super::array(origin, values, vec![items.len()], items.first().is_some_and(Value::is_boolean));
    };
    for (i, item) in items.iter().enumerate() {
        let row = item.as_array().map_or(&[][..], Vec::as_slice);
        ensure!(row.len() == first.len(), "{origin}: row {i} has {} values, but row 0 has {}", row.len(), first.len());
        for (j, item) in row.iter().enumerate() {
            values.push(number(item, || format!("{origin} at index [{i}, {j}]"))?);
        }
    }
    super::array(origin, values, vec![items.len(), first.len()], false)
}
