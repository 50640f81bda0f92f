//! The library's one error type.

use std::path::PathBuf;

/// A result whose error is manychain's.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a model could not be loaded or run. Each message names the cause and the place.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A slip in a model's text.
    #[error("{message}\n{excerpt}")]
    Model {
        /// What is wrong.
        message: String,
        /// The line, counted from 1.
        line: usize,
        /// The column, counted from 1.
        column: usize,
        /// The file's name and the line's text, with the place underlined.
        excerpt: String,
    },
    /// A data file, a setting or a run folder that cannot be used.
    #[error("{0}")]
    Input(String),
    /// A GPU that failed.
    #[error("the GPU failed: {0}")]
    Gpu(String),
    /// The error that a likelihood function gave.
    #[error("the likelihood function failed: {0}")]
    Likelihood(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// A run that was told to stop.
    #[error("{0}")]
    Stopped(String),
    /// A result that could not be written.
    #[error("cannot write {path}: {source}")]
    Write {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        source: std::io::Error,
    },
}

impl Error {
    /// Whether the fault lies in what the user gave, rather than in the machine.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::Model { .. } | Self::Input(_))
    }

    pub(crate) fn unreadable(path: &std::path::Path, cause: impl std::fmt::Display) -> Self {
        Self::Input(format!("cannot read {}: {cause}", path.display()))
    }
}

/// Returns [`Error::Input`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Input(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;
