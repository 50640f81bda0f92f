//! Likelihoods that are functions outside the model's text.

use super::Model;
use crate::error::ensure;
use crate::{Error, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Any error from a likelihood. It ends the run, as [`Error::Likelihood`].
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Rows of numbers, each under a ticket.
#[derive(Clone, Debug, Default)]
pub struct Rows {
    /// One for each row. No two rows that await their answers have the same.
    pub tickets: Vec<usize>,
    /// Row after row.
    pub numbers: Vec<f64>,
}

/// Takes rows of the parameters' elements, in the order declared, and gives a row for each: the log likelihood,
/// and then its gradient if that is wanted.
///
/// It may answer in any order, and may keep rows back for a later call as long as it answers one. The draws do not
/// depend on that order. So a function that runs on many workers need never wait for the slowest.
pub type Calls<'a> = Box<dyn FnMut(Rows) -> std::result::Result<Rows, Failure> + 'a>;

/// What samplers must know of a [`BlackBox`].
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Abilities {
    /// Whether it can give its gradient.
    pub has_gradient: bool,
    /// Whether each row is a call of its own. Runs are then smaller by default.
    pub is_slow: bool,
    /// Whether [`BlackBox::derive`] gives the model's derived values.
    pub derives: bool,
}

/// A log likelihood that takes many points at a time. It is never asked about a point outside the prior.
pub trait BlackBox: Send + Sync {
    /// Starts a series of calls.
    fn open(&self, wants_gradient: bool) -> Calls<'_>;

    /// What it can do.
    fn abilities(&self) -> Abilities {
        Abilities::default()
    }

    /// From rows of the parameters' elements, rows of all the derived values, in place of those that the text gives.
    fn derive(&self, _values: Vec<f64>) -> std::result::Result<Vec<f64>, Failure> {
        Err("it says that it derives values, but has no `derive`".into())
    }
}

/// A function of one point, on all threads.
struct EachPoint<F>(F);

impl<F: Fn(&[f64]) -> f64 + Send + Sync> BlackBox for EachPoint<F> {
    fn open(&self, _: bool) -> Calls<'_> {
        Box::new(|Rows { tickets, numbers }| {
            let width = numbers.len() / tickets.len();
            let each = (0..tickets.len()).into_par_iter().map(|row| self.0(&numbers[row * width..][..width]));
            Ok(Rows { numbers: each.collect(), tickets })
        })
    }
}

/// A model's black box. That of a stored model has no function.
#[derive(Clone)]
pub(crate) struct Outside {
    pub abilities: Abilities,
    pub function: Option<Arc<dyn BlackBox>>,
}

impl Model {
    /// Adds a Rust function to the log likelihood, as [`Self::with_black_box`] does. It gets one point's
    /// elements in the order declared, and is called from several threads.
    pub fn with_likelihood(self, log_likelihood: impl Fn(&[f64]) -> f64 + Send + Sync + 'static) -> Self {
        self.with_black_box(Arc::new(EachPoint(log_likelihood)))
    }

    /// Adds a black box to the text's log likelihood, in place of any earlier one. Such a model runs on the CPU, in f64.
    pub fn with_black_box(self, function: Arc<dyn BlackBox>) -> Self {
        self.with_outside(Some(Outside { abilities: function.abilities(), function: Some(function) }))
    }

    pub(super) fn with_outside(mut self, outside: Option<Outside>) -> Self {
        (self.likelihood.outside, self.unconstrained) = (outside, Default::default());
        self
    }

    /// What the black box can do, if there is one.
    pub fn black_box(&self) -> Option<Abilities> {
        self.likelihood.outside.as_ref().map(|outside| outside.abilities)
    }

    pub(crate) fn lacks_its_black_box(&self) -> bool {
        self.likelihood.outside.as_ref().is_some_and(|outside| outside.function.is_none())
    }

    /// Refuses a stored model whose likelihood was a function.
    pub(crate) fn need_likelihood(&self) -> Result<()> {
        ensure!(
            !self.lacks_its_black_box(),
            "the model's likelihood was a function, which cannot be stored; build the model again in Rust or Python, and pass that"
        );
        Ok(())
    }

    /// Lets the black box replace the derived values in rows from [`Self::reporter`]. A stored one gives NaN.
    pub(crate) fn derive_outside(&self, rows: &mut [f64]) -> Result<()> {
        let Some(outside) = self.likelihood.outside.as_ref().filter(|outside| outside.abilities.derives) else {
            return Ok(());
        };
        let (given, count) = (self.dimension(), self.derived.iter().map(|variable| variable.size()).sum::<usize>());
        let (width, wanted) = (given + count + 1, rows.len() / (given + count + 1) * count);
        let derived = match &outside.function {
            Some(function) if wanted > 0 => function
                .derive(rows.chunks(width).flat_map(|row| &row[..given]).copied().collect())
                .map_err(Error::Likelihood)?,
            _ => vec![f64::NAN; wanted],
        };
        ensure!(derived.len() == wanted, "the likelihood function derived {} values, not {wanted}", derived.len());
        for (row, derived) in rows.chunks_mut(width).zip(derived.chunks(count.max(1))) {
            row[given..given + count].copy_from_slice(derived);
        }
        Ok(())
    }
}
