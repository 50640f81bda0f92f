//! A sampler's state machine, as `build/` generates it from WGSL. shaders/machine/chain.wgsl has the contract.

use crate::simd::{Lanes, Mask, Real, Reals, Words};
use fearless_simd::Simd;

/// The type of a machine's private variable.
#[derive(Clone, Copy, PartialEq)]
pub enum Variable {
    Real,
    Word,
    Truth,
    /// This many Vectors in a row.
    Vectors(usize),
}

/// What a machine reads on the CPU: the twins of its bindings, and of `N`.
pub struct Env<'a, R, S, Settings> {
    pub lanes: Lanes<R, S>,
    pub settings: &'a Settings,
    pub table: &'a [R],
    pub dimension: u32,
}

impl<R: Copy, S: Copy, Settings> Clone for Env<'_, R, S, Settings> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R: Copy, S: Copy, Settings> Copy for Env<'_, R, S, Settings> {}

/// The variables that a machine shares with its driver.
pub struct Chain<'a, R: Real, S: Simd> {
    pub chain: &'a mut Words<R, S>,
    pub draws: &'a mut Words<R, S>,
    pub position: &'a mut [Reals<R, S>],
    pub candidate: &'a [Reals<R, S>],
    /// Empty for a machine that uses none.
    pub gradient: &'a mut [Reals<R, S>],
}

pub trait Machine: Send + Sync + 'static {
    /// The WGSL.
    const SOURCE: &'static str;
    const VARIABLES: &'static [(&'static str, Variable)];
    /// The variables named `count_*`, without that prefix.
    const COUNTS: &'static [&'static str];

    /// The variables named `stat_*`, without that prefix.
    const STATS: &'static [&'static str];
    const USES_GRADIENT: bool;

    type Settings: Copy + Default + Send + Sync + serde::Serialize + serde::de::DeserializeOwned;
    type Counts;
    /// The private variables of one SIMD vector of chains.
    type State<R: Real, S: Simd>;

    fn settings_words(settings: &Self::Settings) -> Vec<u32>;
    fn name_counts(totals: &[u64]) -> Self::Counts;
    fn new_state<R: Real, S: Simd>(lanes: Lanes<R, S>, dimension: usize) -> Self::State<R, S>;
    fn chain<R: Real, S: Simd>(state: &mut Self::State<R, S>) -> Chain<'_, R, S>;
    /// The log likelihood, and then the statistics.
    fn reported<R: Real, S: Simd>(state: &Self::State<R, S>) -> impl AsRef<[Reals<R, S>]>;
    fn counts<R: Real, S: Simd>(state: &Self::State<R, S>) -> Vec<Words<R, S>>;
    fn restart<R: Real, S: Simd>(state: &mut Self::State<R, S>, env: Env<R, S, Self::Settings>, mask: Mask<R, S>);
    fn advance<R: Real, S: Simd>(
        state: &mut Self::State<R, S>,
        env: Env<R, S, Self::Settings>,
        mask: Mask<R, S>,
        prior: Reals<R, S>,
        likelihood: Reals<R, S>,
    );
}

/// The numbers in one draw's record: the coordinates, the log likelihood and the statistics.
pub fn record_width<M: Machine>(dimension: usize) -> usize {
    dimension + 1 + M::STATS.len()
}

/// Declares a module that holds the machine of that name in build/main.rs. Machines that share a WGSL
/// file of settings can share their Rust type.
macro_rules! generated {
    ($name:ident) => {
        generated!($name, include!(concat!(env!("OUT_DIR"), "/", stringify!($name), "_settings.rs")););
    };
    ($name:ident, $settings:item) => {
        #[allow(warnings, clippy::all, reason = "generated code")]
        mod $name {
            use crate::backend::machine::{Chain, Env, Machine, Variable};
            use crate::simd::{Lanes, Mask, Real, Reals, Words};
            use fearless_simd::{Simd, prelude::*};
            $settings
            include!(concat!(env!("OUT_DIR"), "/", stringify!($name), ".rs"));
        }
    };
}
pub(crate) use generated;
