//! Reads data from tables, JSON and `.npy` files.

mod json;
mod layout;
mod table;

use crate::error::ensure;
use crate::graph::MAX_ELEMENTS;
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::sync::Arc;
use unicode_normalization::UnicodeNormalization;

const MAX_FILE_BYTES: u64 = 4_000_000_000;

/// One named piece of data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Column {
    /// With `truth`, they were written as true and false.
    Numbers {
        values: Arc<[f64]>,
        shape: Vec<usize>,
        truth: bool,
    },
    Text(Text),
}

impl Column {
    pub fn is_whole(&self) -> bool {
        match self {
            Self::Numbers { values, shape, .. } => {
                shape.len() <= 2
                    && shape.iter().try_fold(1usize, |size, &len| size.checked_mul(len)) == Some(values.len())
            }
            Self::Text(Text { cells, numbers, .. }) => numbers.iter().all(|numbers| numbers.len() == cells.len()),
        }
    }
}

/// A column that is kept as it was written, to serve as labels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Text {
    pub cells: Arc<[String]>,
    /// The cells as numbers (which do not tell all the cells apart), or where the first that is not one stands.
    pub numbers: std::result::Result<Arc<[f64]>, String>,
    /// The labels in their order, if one was given.
    pub order: Arc<[String]>,
}

impl Text {
    /// Blanks around a label, and the way that its accents are encoded, make no difference.
    pub fn new(
        cells: impl IntoIterator<Item = impl AsRef<str>>,
        numbers: std::result::Result<Arc<[f64]>, String>,
    ) -> Self {
        let normal = |cell: &str| if cell.is_ascii() { cell.to_owned() } else { cell.nfc().collect() };
        Self { cells: cells.into_iter().map(|cell| normal(cell.as_ref().trim())).collect(), numbers, order: [].into() }
    }
}

/// What a file holds of the names asked for.
pub struct Found {
    pub columns: Vec<(String, Column)>,
    /// The names that the file offers, for messages.
    pub available: Vec<String>,
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let size = std::fs::metadata(path).map_or(0, |found| found.len());
    ensure!(size <= MAX_FILE_BYTES, "{} has {size} bytes, and the limit is {MAX_FILE_BYTES}", path.display());
    std::fs::read(path).map_err(|cause| Error::unreadable(path, cause))
}

/// An empty array's other axis counts too, since an index along it is listed.
fn check_shape(origin: &str, shape: &[usize]) -> Result<()> {
    let elements: f64 = shape.iter().map(|&extent| extent.max(1) as f64).product();
    ensure!(elements <= MAX_ELEMENTS, "{origin} has the shape {shape:?}, and the limit is {MAX_ELEMENTS:e} elements");
    Ok(())
}

pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read_bytes(path)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    ensure!(!text.contains('\0'), "{} is not a text file; data comes from text tables, JSON and .npy", path.display());
    Ok(text.into_owned())
}

pub fn is_npy(path: &Path) -> bool {
    has_extension(path, "npy")
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// Reads those of `wanted` that the file has. A `.npy` file has the first.
pub fn read(path: &Path, wanted: &[&str]) -> Result<Found> {
    let name = path.display().to_string();
    if is_npy(path) {
        let column = read_npy(path)?;
        Ok(Found {
            columns: wanted.first().map(|&first| (first.to_owned(), column)).into_iter().collect(),
            available: vec![],
        })
    } else if has_extension(path, "json") {
        json::read(&name, &read_text(path)?, wanted)
    } else {
        table::read(&name, &read_text(path)?, wanted)
    }
}

/// The numbers of one named array in a file.
pub fn read_numbers(path: &Path, name: &str) -> Result<Vec<f64>> {
    match read(path, &[name])?.columns.pop() {
        Some((_, Column::Numbers { values, .. })) => Ok(values.to_vec()),
        _ => Err(Error::unreadable(
            path,
            format!("it is neither a .npy file nor JSON with numbers under the key \"{name}\""),
        )),
    }
}

/// Checks an array that has no lines to point at.
pub fn array(origin: &str, values: Vec<f64>, shape: Vec<usize>, truth: bool) -> Result<Column> {
    ensure!(shape.len() <= 2, "{origin} has {} dimensions; a number, a vector or a matrix is needed", shape.len());
    check_shape(origin, &shape)?;
    ensure!(
        values.len() == shape.iter().product::<usize>(),
        "{origin} has {} values, which do not fill the shape {shape:?}",
        values.len()
    );
    if let Some(at) = values.iter().position(|value| value.is_nan()) {
        let index =
            if let [_, columns] = shape[..] { format!("{}, {}", at / columns, at % columns) } else { at.to_string() };
        return Err(Error::Input(format!("{origin} has a missing value (NaN) at index [{index}]")));
    }
    Ok(Column::Numbers { values: values.into(), shape, truth })
}

/// Whole numbers as labels, if some are too long for f64 to tell apart.
fn identifiers(numbers: Vec<i128>) -> Option<Column> {
    numbers.iter().any(|number| number.abs() > 1 << 53).then(|| {
        Column::Text(Text {
            cells: numbers.iter().map(i128::to_string).collect(),
            numbers: Ok(numbers.iter().map(|&number| number as f64).collect()),
            order: [].into(),
        })
    })
}

fn read_npy(path: &Path) -> Result<Column> {
    let unreadable = |cause| Error::unreadable(path, cause);
    let bytes = read_bytes(path)?;
    let open = || npyz::NpyFile::new(&bytes[..]).map_err(unreadable);
    let header = open()?;
    let shape: Vec<usize> = header.shape().iter().map(|&extent| extent as usize).collect();
    check_shape(&path.display().to_string(), &shape)?;
    ensure!(
        header.len() <= bytes.len() as u64,
        "{} is cut short: it cannot hold an array of shape {shape:?}",
        path.display()
    );

    let cut_short = |_| Error::unreadable(path, format!("it ends before its array of shape {shape:?} does"));
    if let (Ok(reader), [_]) = (open()?.data::<i64>(), &shape[..])
        && let Some(text) = identifiers(
            reader.collect::<std::io::Result<Vec<_>>>().map_err(cut_short)?.into_iter().map(i128::from).collect(),
        )
    {
        return Ok(text);
    }

    let mut values: Option<Vec<f64>> = None;
    macro_rules! try_types {
        ($($type:ty => $convert:expr),*) => {$(
            if let (None, Ok(reader)) = (&values, open()?.data::<$type>()) {
                values = Some(reader.map(|value| value.map($convert)).collect::<std::io::Result<_>>().map_err(cut_short)?);
            }
        )*};
    }
    try_types!(f64 => f64::from, f32 => f64::from, i64 => |x| x as f64, u64 => |x| x as f64, i32 => f64::from, u32 => f64::from,
        i16 => f64::from, u16 => f64::from, i8 => f64::from, u8 => f64::from, bool => f64::from);
    let Some(mut values) = values else {
        return Err(Error::unreadable(
            path,
            format!("its type {} is not supported; save it as float64", header.dtype().descr()),
        ));
    };
    if let (npyz::Order::Fortran, &[rows, columns]) = (header.order(), &shape[..]) {
        values = (0..values.len()).map(|i| values[i % columns * rows + i / columns]).collect();
    }
    array(&path.display().to_string(), values, shape, open()?.data::<bool>().is_ok())
}
