//! Likelihoods outside the model's text.

use crate::support::*;
use manychain::{
    Abilities, BlackBox, Calls, Device, Error, Mcmc, Model, Nested, Rows, RunFolder, Sampler, Sampling, Settings,
};
use std::sync::{Arc, Mutex};

const PRIORS: &str = "a ~ normal(0, 1)\ns ~ exponential(1)\nu ~ uniform(0, 1)\nw[3] ~ dirichlet([1, 1, 1])";
/// The posterior means under [`Known`].
const MEANS: [(&str, f64); 4] = [("a", 1.0), ("s", 1.0), ("u", 0.75), ("w[0]", 0.5)];

/// L = exp(-(a - 2)² / 2) · s exp(-s) · u² · w₀
#[derive(Default)]
struct Known {
    /// Answers only the latest point that waits.
    is_one_by_one: bool,
    fails_at: Option<usize>,
    batches: Mutex<Vec<usize>>,
}

impl BlackBox for Known {
    fn open(&self, wants_gradient: bool) -> Calls<'_> {
        let mut waiting: Vec<(usize, Vec<f64>)> = Vec::new();
        Box::new(move |rows| {
            let mut batches = self.batches.lock().unwrap();
            batches.push(rows.tickets.len());
            if Some(batches.len()) == self.fails_at {
                return Err("it broke".into());
            }
            waiting.extend(rows.tickets.into_iter().zip(rows.numbers.chunks(6).map(Vec::from)));
            let mut answers = Rows::default();
            for (ticket, p) in waiting.split_off(if self.is_one_by_one { waiting.len() - 1 } else { 0 }) {
                assert!(p[1] > 0.0 && p[2] > 0.0 && p[2] < 1.0, "called outside the prior, at {p:?}");
                answers.tickets.push(ticket);
                answers.numbers.push(-0.5 * (p[0] - 2.0).powi(2) + p[1].ln() - p[1] + 2.0 * p[2].ln() + p[3].ln());
                if wants_gradient {
                    answers.numbers.extend([2.0 - p[0], 1.0 / p[1] - 1.0, 2.0 / p[2], 1.0 / p[3], 0.0, 0.0]);
                }
            }
            Ok(answers)
        })
    }

    fn abilities(&self) -> Abilities {
        Abilities { has_gradient: true, ..Abilities::default() }
    }
}

fn with(known: Known) -> (Model, Arc<Known>) {
    let known = Arc::new(known);
    (model(PRIORS).with_black_box(known.clone()), known)
}

#[test]
fn every_sampler_takes_a_black_box() {
    use Sampler::*;
    let (model, _) = with(Known::default());
    let all = [
        Auto, Coordinate, HitAndRun, Block, Ensemble, Stretch, Elliptical, Metropolis, Tempering, Hmc, Nuts, Chees,
        Laps, Pathfinder,
    ];
    for sampler in all {
        let settings = Mcmc::new(&model).sampler(sampler).seed(1);
        let run =
            if sampler == Tempering { settings.warmup(100).draws(200) } else { settings }.run(&Device::cpu()).unwrap();
        MEANS.iter().for_each(|(name, mean)| assert_mean(run.summary(), name, *mean));
    }
    let run = Nested::new(&model).refine(true).seed(1).run(&Device::cpu()).unwrap();
    let (refined, truth) = (run.summary().refined_log_evidence.unwrap(), -1.0 - 0.5 * 2f64.ln() - 36f64.ln());
    assert_close(run.log_evidence().mean, truth, 4.0 * run.log_evidence().sd, "ln Z");
    assert_close(refined.mean, truth, 4.0 * refined.sd, "the refined ln Z");
    assert_trusted(run.summary());
}

#[test]
fn its_gradient_is_carried_to_the_samplers_coordinates() {
    let check = manychain::PriorCheck::new(&with(Known::default()).0, 1).unwrap();
    assert!(check.gradient_error.unwrap() < 1e-6, "{check:?}");
}

#[test]
fn draws_do_not_depend_on_the_order_of_answers() {
    for sampler in [Sampler::HitAndRun, Sampler::Stretch, Sampler::Elliptical, Sampler::Nuts, Sampler::Chees] {
        let [together, apart] = [false, true].map(|is_one_by_one| {
            let (model, _) = with(Known { is_one_by_one, ..Known::default() });
            Mcmc::new(&model).sampler(sampler).chains(20).warmup(20).draws(10).seed(1).run(&Device::cpu()).unwrap()
        });
        assert_eq!(together.columns(), apart.columns(), "{sampler}");
    }
}

#[test]
fn batches_stay_full_although_candidates_leave_the_prior() {
    let (model, known) = with(Known::default());
    let run =
        Mcmc::new(&model).sampler(Sampler::Coordinate).chains(64).warmup(0).draws(100).seed(1).run(&Device::cpu());
    let batches = known.batches.lock().unwrap();
    assert!(batches.iter().filter(|&&size| size == 64).count() > batches.len() * 8 / 10);
    assert_close(batches.iter().sum::<usize>() as f64, run.unwrap().summary().evaluations as f64, 200.0, "calls");
}

#[test]
fn its_error_ends_the_run_wherever_it_comes() {
    type Attempt = fn(&Model) -> Option<Error>;
    let attempts: [Attempt; 3] = [
        |model| Nested::new(model).live(50).refine(true).seed(1).run(&Device::cpu()).err(),
        |model| Mcmc::new(model).chains(4).warmup(20).draws(10).seed(1).run(&Device::cpu()).err(),
        |model| {
            Mcmc::new(model).sampler(Sampler::Stretch).chains(12).warmup(8).draws(4).seed(1).run(&Device::cpu()).err()
        },
    ];
    for attempt in attempts {
        let (model, known) = with(Known::default());
        assert!(attempt(&model).is_none());
        let calls = known.batches.lock().unwrap().len();
        for call in (1..8).chain((8..calls).step_by(calls / 10)).chain(calls - 4..=calls) {
            let error = attempt(&with(Known { fails_at: Some(call), ..Known::default() }).0);
            assert!(
                matches!(&error, Some(Error::Likelihood(cause)) if cause.to_string() == "it broke"),
                "{call}: {error:?}"
            );
        }
    }
}

#[test]
fn chains_start_where_they_are_told() {
    let model = model("x ~ flat()\nloglike += if abs(abs(x) - 1000) < 1 then 0 else -inf");
    let settings = |starts: &[f64]| Mcmc::new(&model).starts(starts.to_vec()).warmup(0).draws(5).seed(1);
    for device in devices() {
        let run = settings(&[1000.0, -1000.0, 1000.5]).run(&device).unwrap();
        let sides: Vec<f64> = run.columns()[0].chunks(5).map(|chain| (chain[4] / 1000.0).round()).collect();
        assert_eq!(sides, [1.0, -1.0, 1.0]);
    }
    assert!(settings(&[1000.0, 0.0]).run(&Device::cpu()).unwrap_err().to_string().contains("starting point 1"));
}

#[test]
fn a_run_is_not_resumed_with_another_function() {
    let with_peak = |peak: f64| model("x ~ normal(0, 1)").with_likelihood(move |x| -0.5 * (x[0] - peak).powi(2));
    let (first, second) = (with_peak(0.0), with_peak(0.05));
    for settings in [Settings::from(Nested::new(&first).seed(1)), Mcmc::new(&first).seed(1).into()] {
        let folder = tempfile::tempdir().unwrap();
        let claimed = RunFolder::create(folder.path(), &first).unwrap();
        let mut sampling = Sampling::start(settings, &Device::cpu(), Some(claimed)).unwrap();
        sampling.step().and_then(|_| sampling.checkpoint()).unwrap();
        drop(sampling);
        let resume = |model| Sampling::resume(RunFolder::reopen(folder.path()).unwrap(), model, None, None).map(|_| ());
        assert!(resume(&second).unwrap_err().to_string().contains("has changed"));
        resume(&first).unwrap();
    }
}

#[test]
fn a_constant_that_swamps_the_likelihood_is_noticed() {
    let model = model("a ~ normal(0, 10)").with_likelihood(|a| -1e17 - 0.5 * a[0] * a[0]);
    assert!(warns(
        Mcmc::new(&model).warmup(20).draws(20).seed(1).run(&Device::cpu()).unwrap().summary(),
        "cannot hold"
    ));
}
