//! A model with its data and its overrides, as bytes that stand without the files that they came from.

use super::black_box::{Abilities, Outside};
use super::builder::{Inputs, Recipe};
use super::data::Column;
use super::syntax::Source;
use super::{Model, compile, names};
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io;
use std::path::Path;

#[derive(Serialize, Deserialize)]
struct Stored {
    name: String,
    text: String,
    data: BTreeMap<String, Column>,
    inputs: Inputs,
    /// Its function cannot be stored.
    black_box: Option<Abilities>,
}

impl Model {
    pub(crate) fn write_stored(&self, out: impl io::Write) -> io::Result<()> {
        let Recipe { source, data, inputs, .. } = &*self.recipe;
        let stored = Stored {
            name: source.name.clone(),
            text: source.text.clone(),
            data: data.clone().into_iter().collect(),
            inputs: inputs.clone(),
            black_box: self.black_box(),
        };
        ciborium::into_writer(&stored, out).map_err(io::Error::other)
    }

    /// The model with its data, for [`Self::from_bytes`] in the same version of manychain. A black box is left out.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write_stored(&mut bytes).expect("memory takes any bytes");
        bytes
    }

    /// The model that [`Self::to_bytes`] was called on.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_stored_bytes(bytes, Path::new("the model's bytes"))
    }

    pub(crate) fn read_stored(path: &Path) -> Result<Self> {
        let model = Self::read_stored_for_summary(path)?;
        model.need_likelihood().map(|()| model)
    }

    /// A summary evaluates no likelihood, so it needs no black box.
    pub(crate) fn read_stored_for_summary(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|cause| Error::unreadable(path, cause))?;
        Self::from_stored_bytes(&bytes, path)
    }

    /// The same from memory. `path` names the bytes in an error.
    pub(crate) fn from_stored_bytes(bytes: &[u8], path: &Path) -> Result<Self> {
        let damaged =
            |cause: String| Error::unreadable(path, format!("it is not a model that manychain stored ({cause})"));
        let Stored { name, text, data, inputs, black_box } =
            ciborium::from_reader(bytes).map_err(|cause| damaged(cause.to_string()))?;

        if let Some((name, _)) = data.iter().find(|(_, column)| !column.is_whole()) {
            return Err(damaged(format!("`{name}` does not fit its shape")));
        }
        let source = Source { name, text };
        let statements = source.parse().map_err(|slip| source.error(slip))?;
        names::check(&statements).map_err(|slip| source.error(slip))?;
        compile::compile(
            &Recipe {
                source,
                statements,
                data: data.into_iter().collect(),
                inputs,
                factors: Default::default(),
                files: vec![],
            }
            .into(),
            Default::default(),
        )
        .map(|model| model.with_outside(black_box.map(|abilities| Outside { abilities, function: None })))
    }
}
