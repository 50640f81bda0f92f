//! The host's random streams. Each is keyed by the seed and by its purpose, never by the order of work.

use rand::SeedableRng;

pub type Rng = rand::rngs::Xoshiro256PlusPlus;

pub const PRIOR: u64 = 1;
pub const DIRECTIONS: u64 = 2;
pub const PARENTS: u64 = 3;
pub const CHECKS: u64 = 4;
pub const VOLUMES: u64 = 5;
pub const RESAMPLING: u64 = 6;
pub const PATHS: u64 = 7;
pub const LENGTHS: u64 = 8;
pub const SWAPS: u64 = 9;
pub const MIXTURE: u64 = 10;
pub const PROPOSALS: u64 = 11;
pub const FLOW: u64 = 12;
pub const SETTLING: u64 = 13;
pub const REPORT: u64 = 32;
pub const PREDICTIONS: u64 = 64;

pub fn stream<const N: usize>(seed: u64, key: [u64; N]) -> Rng {
    use rand::Rng as _;
    key.into_iter().fold(Rng::seed_from_u64(seed), |mut rng, part| Rng::seed_from_u64(rng.next_u64() ^ part))
}

/// A matrix of standard normal numbers.
pub fn normals(rows: usize, columns: usize, rng: &mut Rng) -> nalgebra::DMatrix<f64> {
    nalgebra::DMatrix::from_fn(rows, columns, |_, _| rand::RngExt::sample(rng, rand_distr::StandardNormal))
}

/// A seed for a run that was given none: short enough to type, and exact in any JSON reader.
pub fn fresh_seed() -> u64 {
    rand::random::<u32>().into()
}
