//! Ways to choose the length of a Hamiltonian trajectory, after Hoffman, Radul and Sountsov (2021).

use crate::plot::Panel;
use crate::{Result, ess, heading};
use manychain::{AcceptanceMean, Centring, Criterion, Device, Jitter, Mcmc, Metric, Model, Sampler};

const LEAPFROGS: [usize; 9] = [2, 4, 8, 16, 32, 64, 128, 256, 512];

/// The least effective sample size of any column or its square, for each gradient after the warm-up.
fn one_efficiency(settings: Mcmc, device: &Device) -> Result<f64> {
    // An identity metric, and the banana as written, leave the lengths something to do.
    let run =
        settings.metric(Metric::Unit).centring(Centring::Written).chains(64).warmup(1000).draws(1000).run(device)?;
    let mut least = f64::INFINITY;
    for column in run.columns() {
        let mean = column.iter().sum::<f64>() / column.len() as f64;
        let squares: Vec<f64> = column.iter().map(|x| (x - mean).powi(2)).collect();
        least = least.min(ess(&run, column)?).min(ess(&run, &squares)?);
    }
    Ok(least / run.summary().gradient.as_ref().map_or(0, |details| details.sampling_gradients) as f64)
}

/// The median over seeds, since one chain that sticks in a tail can halve the figure.
fn efficiency(settings: Mcmc, device: &Device) -> Result<f64> {
    let mut found =
        (1..=5).map(|seed| one_efficiency(settings.clone().seed(seed), device)).collect::<Result<Vec<_>>>()?;
    found.sort_by(f64::total_cmp);
    Ok(found[2])
}

fn variants(model: &Model) -> [(&'static str, Mcmc<'_>); 9] {
    let chees = || Mcmc::new(model).sampler(Sampler::Chees);
    [
        ("ChEES", chees()),
        ("ESJD", chees().criterion(Criterion::Esjd)),
        ("empirical HMC", chees().criterion(Criterion::Esjd).empirical(true)),
        ("NUTS", Mcmc::new(model).sampler(Sampler::Nuts)),
        ("ChEES, uniform jitter", chees().jitter(Jitter::Uniform)),
        ("ChEES, no jitter", chees().jitter(Jitter::None)),
        ("ChEES, Adam rate 0.0025", chees().adam_rate(0.0025)),
        ("ChEES, Adam rate 0.25", chees().adam_rate(0.25)),
        ("ChEES, arithmetic acceptance", chees().acceptance_mean(AcceptanceMean::Arithmetic)),
    ]
}

pub fn lengths(device: &Device) -> Result<Vec<Panel>> {
    let sds: Vec<f64> = (0..30).map(|i| 30f64.powf(f64::from(i) / 29.0)).collect();
    let models = [
        ("Gaussian", Model::parse("data sds\nx[30] ~ normal(0, sds)", [("sds", sds)])?),
        ("Banana", Model::load("banana")?),
    ];
    let (mut panels, mut columns) = (Vec::new(), Vec::new());
    for (title, model) in &models {
        let fixed = |steps| efficiency(Mcmc::new(model).sampler(Sampler::Hmc).leapfrogs(steps), device);
        let grid = LEAPFROGS.into_iter().map(fixed).collect::<Result<Vec<_>>>()?;
        let mut column = variants(model)
            .into_iter()
            .map(|(name, settings)| Ok((name, efficiency(settings, device)?)))
            .collect::<Result<Vec<_>>>()?;
        let places = LEAPFROGS.map(|steps| (steps as f64).log10());
        let mut panel =
            Panel { is_logarithmic: true, ..Panel::new(title, ["longest trajectory, in steps", "ESS per gradient"]) };
        panel
            .curves
            .push(("fixed lengths".into(), places.into_iter().zip(grid.iter().map(|rate| rate.log10())).collect()));
        panel.curves.extend(
            column[..4].iter().map(|&(name, rate)| (name.into(), places.map(|place| (place, rate.log10())).into())),
        );
        column.insert(4, ("the best fixed length", grid.into_iter().fold(0.0, f64::max)));
        panels.push(panel);
        columns.push(column);
    }
    heading(&["ESS per 1,000 gradients", models[0].0, models[1].0]);
    for ((name, first), (_, second)) in columns[0].iter().zip(&columns[1]) {
        println!("| {name} | {:.1} | {:.1} |", 1000.0 * first, 1000.0 * second);
    }
    Ok(panels)
}
