//! Gathers a model's text, data and overrides, and compiles them.

use super::data::{self, Column, Found, Text};
use super::syntax::{Source, Span, Statement, Wanted, suggestion};
use super::{BUILT_IN_MODELS, Model, compile, mvnormal, names};
use crate::error::ensure;
use crate::{Error, Result};
use indexmap::{IndexMap, IndexSet};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// The values that replace constants and priors.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Inputs {
    pub constants: IndexMap<String, Vec<f64>>,
    pub fixed: IndexMap<String, Vec<f64>>,
    /// How often the steps of integrals, ODEs and root searches have been doubled.
    #[serde(default)]
    pub refinement: u32,
}

/// All that compiling needs.
#[derive(Clone)]
pub(super) struct Recipe {
    pub source: Source,
    pub statements: Vec<Statement>,
    pub data: HashMap<String, Column>,
    pub inputs: Inputs,
    pub factors: mvnormal::Factors,
    pub files: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
enum Given {
    /// With their shape, and whether they are truth values.
    Numbers(Vec<f64>, Vec<usize>, bool),
    /// With their order, if they have one.
    Labels(Vec<String>, Vec<String>),
}

/// A model's text with its inputs. Mistakes in any of them are reported by [`Self::build`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ModelBuilder {
    source: Source,
    path: Option<PathBuf>,
    /// Where the paths after `from` start.
    folder: PathBuf,
    arrays: HashMap<String, Given>,
    files: Vec<PathBuf>,
    inputs: Inputs,
}

impl ModelBuilder {
    /// Starts from text. Paths in it are relative to the working directory.
    pub fn new(source: &str) -> Self {
        let source = Source { name: "model".into(), text: source.to_owned() };
        Self {
            source,
            path: None,
            folder: PathBuf::new(),
            arrays: HashMap::new(),
            files: vec![],
            inputs: Inputs::default(),
        }
    }

    /// Starts from a model file, or if there is none, from the built-in model of that name.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = path.display().to_string();
        let text = match BUILT_IN_MODELS.iter().find(|model| model.name == name) {
            Some(model) if !path.is_file() => model.source.to_owned(),
            _ => {
                ensure!(
                    path.exists(),
                    "`{name}` is neither a file nor a built-in model; `manychain models` lists those"
                );
                data::read_text(path)?
            }
        };
        Ok(Self {
            source: Source { name, text },
            path: Some(path.into()),
            folder: path.parent().unwrap_or(path).to_owned(),
            ..Self::new("")
        })
    }

    fn give(mut self, name: &str, given: Given) -> Self {
        self.arrays.insert(name.to_owned(), given);
        self
    }

    /// Gives one number for a name in a `data` statement.
    pub fn scalar(self, name: &str, value: f64) -> Self {
        self.array(name, &[], &[value])
    }

    /// Gives a vector for a name in a `data` statement.
    pub fn vector(self, name: &str, values: &[f64]) -> Self {
        self.array(name, &[values.len()], values)
    }

    /// Gives a matrix, row after row, for a name in a `data` statement.
    pub fn matrix(self, name: &str, rows: usize, columns: usize, values: &[f64]) -> Self {
        self.array(name, &[rows, columns], values)
    }

    /// Gives any of those three, by its shape.
    pub fn array(self, name: &str, shape: &[usize], values: &[f64]) -> Self {
        self.give(name, Given::Numbers(values.to_vec(), shape.to_vec(), false))
    }

    /// Gives truth values. As an index they select elements, where 0 and 1 would name them.
    pub fn truths(self, name: &str, shape: &[usize], values: impl IntoIterator<Item = bool>) -> Self {
        self.give(name, Given::Numbers(values.into_iter().map(f64::from).collect(), shape.to_vec(), true))
    }

    /// Gives a column of text labels for a name in a `data` statement.
    pub fn labels(self, name: &str, labels: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.ordered_labels(name, labels.into_iter().map(Into::into).collect(), vec![])
    }

    /// The same, with the order that a parameter's elements take in place of the usual one.
    pub fn ordered_labels(self, name: &str, labels: Vec<String>, order: Vec<String>) -> Self {
        self.give(name, Given::Labels(labels, order))
    }

    /// Adds a table, JSON or `.npy` file, for the `data` statements that have no `from`.
    pub fn data_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.files.push(path.into());
        self
    }

    /// Overrides a `const`.
    pub fn set(mut self, name: &str, values: &[f64]) -> Self {
        self.inputs.constants.insert(name.to_owned(), values.to_vec());
        self
    }

    /// Replaces a parameter's prior with one value, or with one for each element.
    pub fn fix(mut self, name: &str, values: &[f64]) -> Self {
        self.inputs.fixed.insert(name.to_owned(), values.to_vec());
        self
    }

    /// What the `data` statements ask for: each name, and the header that it takes its values from.
    pub fn wanted(&self) -> Result<Vec<[String; 2]>> {
        let statements = self.source.parse().map_err(|slip| self.source.error(slip))?;
        let columns = statements
            .into_iter()
            .flat_map(|own| if let Statement::Data { columns, .. } = own { columns } else { vec![] });
        Ok(columns.map(|Wanted { name, header }| [name.text, header]).collect())
    }

    /// Reads the data and compiles the model.
    pub fn build(&self) -> Result<Model> {
        let explain = |slip| self.source.error(slip);
        let statements = self.source.parse().map_err(explain)?;
        let declared = names::check(&statements).map_err(explain)?;
        for (overrides, known, what) in
            [(&self.inputs.constants, &declared.constants, "set"), (&self.inputs.fixed, &declared.parameters, "fix")]
        {
            for (name, values) in overrides {
                let kind = if what == "set" { "`const`" } else { "parameter" };
                let hint = match (declared.constants.contains(name), declared.parameters.contains(name)) {
                    (true, _) => "; it is a `const`, which `--set` overrides".into(),
                    (_, true) => "; it is a parameter, which `--fix` gives a value".into(),
                    _ => suggestion(name, known.iter().map(String::as_str)),
                };
                ensure!(known.contains(name), "cannot {what} `{name}`: the model has no {kind} of that name{hint}");
                ensure!(!values.iter().any(|value| value.is_nan()), "cannot {what} `{name}` to NaN");
            }
        }
        let recipe = Recipe {
            data: self.read_data(&statements)?,
            files: self.files_read(&statements),
            source: self.source.clone(),
            statements,
            inputs: self.inputs.clone(),
            factors: Default::default(),
        };
        compile::compile(&recipe.into(), Default::default())
    }

    fn files_read(&self, statements: &[Statement]) -> Vec<PathBuf> {
        let named = statements.iter().filter_map(|statement| match statement {
            Statement::Data { file, .. } => Some(self.folder.join(&file.as_ref()?.text)),
            _ => None,
        });
        let all = self.path.iter().chain(&self.files).cloned().chain(named);
        all.filter(|path| path.is_file()).filter_map(|path| std::path::absolute(path).ok()).collect()
    }

    fn read_data(&self, statements: &[Statement]) -> Result<HashMap<String, Column>> {
        let mut columns = HashMap::new();
        let mut unbound: Vec<&Wanted> = Vec::new();
        for statement in statements {
            let Statement::Data { columns: wanted, file } = statement else { continue };
            let Some(file) = file else {
                unbound.extend(wanted);
                continue;
            };
            let path = self.folder.join(&file.text);
            let at = |span: Span, message: String| self.source.error(span.slip(message));
            if let Some(Wanted { name, .. }) = wanted.iter().find(|own| self.arrays.contains_key(&own.name.text)) {
                return Err(at(
                    name.span,
                    format!("`{}` is given as an array and is also read from a file; remove one", name.text),
                ));
            }
            if data::is_npy(&path) && wanted.len() > 1 {
                return Err(at(file.span, "a `.npy` file holds one array, so it takes one name".into()));
            }
            let found =
                read(&path, &wanted.iter().collect::<Vec<_>>()).map_err(|error| at(file.span, error.to_string()))?;
            columns.extend(found.columns);
            if let Some(missing) = wanted.iter().find(|own| !columns.contains_key(&own.name.text)) {
                return Err(at(missing.name.span, lacks(&path, missing, &found.available)));
            }
        }

        for Wanted { name, header } in &unbound {
            let name = &name.text;
            let origin = format!("the array `{name}`");
            columns.extend(match self.arrays.get(name).or(self.arrays.get(header)) {
                Some(Given::Numbers(values, shape, truth)) => {
                    Some((name.to_owned(), data::array(&origin, values.clone(), shape.clone(), *truth)?))
                }
                Some(Given::Labels(cells, order)) => Some((name.to_owned(), label_column(&origin, cells, order)?)),
                None => None,
            });
        }
        let mut hint = String::from("give it with `--data FILE` or as an array, or add `from \"file.csv\"`");
        // A `.npy` file has no names, so it gets what the other files leave.
        let (arrays, tables): (Vec<_>, Vec<_>) = self.files.iter().partition(|path| data::is_npy(path));
        for path in tables.into_iter().chain(arrays) {
            let mut wanted = unbound.clone();
            ensure!(
                !wanted.is_empty(),
                "{} is not needed: the model has no `data` statement without `from`",
                path.display()
            );
            if data::is_npy(path) {
                wanted.retain(|own| !columns.contains_key(&own.name.text));
                let only = wanted.len() == 1;
                wanted.retain(|own| only || path.file_stem().is_some_and(|stem| *stem == *own.header));
                ensure!(
                    !wanted.is_empty(),
                    "cannot tell which data {} holds; name the file after it, or use `from`",
                    path.display()
                );
            }
            let found = read(path, &wanted)?;
            ensure!(!found.columns.is_empty(), "{}", lacks(path, wanted[0], &found.available));
            for (name, column) in found.columns {
                ensure!(
                    columns.insert(name.clone(), column).is_none(),
                    "`{name}` is in {} and in other data too; use `from` to choose",
                    path.display()
                );
            }
            if let Some(missing) = wanted.iter().find(|own| !columns.contains_key(&own.name.text)) {
                hint = lacks(path, missing, &found.available);
            }
        }
        match unbound.iter().map(|own| &own.name).find(|name| !columns.contains_key(&name.text)) {
            Some(name) => Err::<_, Error>(
                self.source.error(name.span.slip(format!("there is no data for `{}`: {hint}", name.text))),
            ),
            None => Ok(columns),
        }
    }
}

fn label_column(origin: &str, cells: &[String], order: &[String]) -> Result<Column> {
    let empty = cells.iter().position(|cell| cell.trim().is_empty());
    ensure!(empty.is_none(), "{origin} has an empty label at [{}]; fill it in, or drop its row", empty.unwrap_or(0));
    let numbers = cells.iter().map(|cell| cell.trim().parse().ok().filter(|x: &f64| x.is_finite()));
    let numbers = numbers.collect::<Option<_>>().ok_or(format!("{origin} holds labels, not numbers"));
    Ok(Column::Text(Text { order: Text::new(order, Err(String::new())).cells, ..Text::new(cells, numbers) }))
}

/// Reads columns by their headers, and gives them their names in the model.
fn read(path: &Path, wanted: &[&Wanted]) -> Result<Found> {
    let headers: IndexSet<&str> = wanted.iter().map(|own| own.header.as_str()).collect();
    let Found { columns, available } = data::read(path, &Vec::from_iter(headers))?;
    let named = |own: &&Wanted| {
        columns
            .iter()
            .find(|(header, _)| *header == own.header)
            .map(|(_, column)| (own.name.text.clone(), column.clone()))
    };
    Ok(Found { columns: wanted.iter().filter_map(named).collect(), available })
}

fn lacks(path: &Path, Wanted { name, header }: &Wanted, available: &[String]) -> String {
    let shown: Vec<String> =
        available.iter().take(30).map(|name| format!("{:?}", name.chars().take(40).collect::<String>())).collect();
    let has = if shown.is_empty() { "it is empty".into() } else { format!("it has {}", shown.join(", ")) };
    let longer = available.iter().find(|own| own.to_lowercase().starts_with(&header.to_lowercase()) && *own != header);
    let hint = longer
        .map_or(String::new(), |own| format!("; to take a column by its header, write `{} = {own:?}`", name.text));
    format!("{} has nothing named `{header}`; {has}{hint}", path.display())
}
