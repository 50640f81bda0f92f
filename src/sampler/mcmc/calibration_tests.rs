//! Simulation-based calibration: over data sets drawn from the prior, the truth must rank evenly among a sampler's draws.

use super::method::{Method, Start};
use super::plan::{Choices, Plan};
use super::state::Phase;
use super::*;
use crate::sampler::record::Record;
use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;

const DATA_SETS: u64 = 600;
const SOURCE: &str = "data y\nmu ~ normal(0, 1)\nsigma ~ lognormal(0, 0.5)\ny ~ normal(mu, sigma)";

/// The largest z-score of the truth's mean rank in `mu`, in `sigma` and in the log density.
fn worst_z(sampler: Sampler, tamper: impl Fn(&mut Plan) + Sync) -> f64 {
    let ranks = |seed: u64| {
        let mut rng = crate::random::stream(seed, []);
        let mut normal = || rng.sample::<f64, _>(StandardNormal);
        let (mu, sigma) = (normal(), (0.5 * normal()).exp());
        let model = Model::parse(SOURCE, [("y", [(); 3].map(|()| mu + sigma * normal()))]).unwrap();
        let settings = Mcmc::new(&model).sampler(sampler).chains(8).warmup(40).draws(24).init(Init::Prior);
        let mut plan = settings.plan(&Choices::new(&model, &Device::cpu())).unwrap();
        tamper(&mut plan);
        let mut record = Record::new(Device::cpu(), Some(seed));
        let Ok(Phase::Walking(mut walk)) = Phase::new(plan, Start::Fresh, &mut record) else { unreachable!() };
        while walk.made < walk.plan.warmup + walk.plan.draws {
            walk.rows.clear();
            walk.step(&mut record).unwrap();
        }
        let run = walk.stop(&mut record).unwrap();
        let density = model.log_density(&[mu, sigma]).unwrap();
        [
            (&run.columns()[0][..], mu),
            (&run.columns()[1], sigma),
            (run.log_densities(), density.prior + density.likelihood),
        ]
        .map(|(draws, truth)| draws.iter().filter(|&&draw| draw < truth).count() as f64 / draws.len() as f64)
    };
    let ranks: Vec<[f64; 3]> = (0..DATA_SETS).into_par_iter().map(ranks).collect();
    let z = |k: usize| ranks.iter().map(|rank| rank[k] - 0.5).sum::<f64>().abs() * (12.0 / DATA_SETS as f64).sqrt();
    (0..3).map(z).fold(0.0, f64::max)
}

#[test]
fn sound_samplers_are_calibrated() {
    use Sampler::*;
    for sampler in [Block, Ensemble, Stretch, Elliptical, Metropolis, Tempering, Nuts] {
        let z = worst_z(sampler, |_| {});
        assert!(z < 4.0, "{sampler}: {z}");
    }
}

#[test]
fn a_stretch_move_that_accepts_with_the_wrong_power_is_caught() {
    for error in [-1.0, 1.0] {
        let z = worst_z(Sampler::Stretch, |plan| {
            let Some(Method::Ensemble(settings)) = &mut plan.method else { unreachable!() };
            settings.stretch_power += error;
        });
        assert!(z > 4.0, "{error}: {z}");
    }
}
