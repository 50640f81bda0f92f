//! Where slices do well, and what their directions and brackets change.

use crate::plot::{Panel, histogram, normal_density};
use crate::{Result, ess, heading, verdict};
use manychain::{Centring, Device, Interval, Mcmc, Model, Precondition, Sampler};

/// With no preconditioning, and for hit-and-run one step to a draw.
fn plain(model: &Model, sampler: Sampler) -> Mcmc<'_> {
    let settings =
        Mcmc::new(model).sampler(sampler).precondition(Precondition::None).interval(Interval::Doubling).seed(1);
    if sampler == Sampler::HitAndRun { settings.steps(1) } else { settings }
}

pub fn funnel(device: &Device) -> Result<Vec<Panel>> {
    let model = Model::load("funnel")?;
    let cases = [
        ("coordinate", "0.077", plain(&model, Sampler::Coordinate)),
        ("hit-and-run", "0.033", plain(&model, Sampler::HitAndRun)),
        ("nuts", "0.000", Mcmc::new(&model).sampler(Sampler::Nuts).centring(Centring::Written).seed(1)),
        ("nuts, non-centred by default", "", Mcmc::new(&model).sampler(Sampler::Nuts).seed(1)),
    ];
    let mut panel = Panel::new("Neal's funnel in 11 dimensions", ["v", "density"]);
    panel.curves.push((
        "truth".into(),
        (-100..=100).map(|i| f64::from(i) / 10.0).map(|v| (v, normal_density(v, 0.0, 3.0))).collect(),
    ));
    heading(&["Sampler", "Mass below -4 (true 0.091)", "Published", "ESS of v", "Verdict"]);
    for (name, published, settings) in cases {
        let run = settings.chains(64).warmup(750).draws(750).run(device)?;
        let v = &run.columns()[0];
        let mass = v.iter().filter(|&&v| v < -4.0).count() as f64 / v.len() as f64;
        println!("| {name} | {mass:.3} | {published} | {:.0} | {} |", ess(&run, v)?, verdict(run.summary().trusted));
        panel.curves.push((name.into(), histogram(v, -10.0..10.0)));
    }
    Ok(vec![panel])
}

pub fn ridge(device: &Device) -> Result<Vec<Panel>> {
    let model = Model::load("ridge")?;
    let whitened = plain(&model, Sampler::HitAndRun).precondition(Precondition::Pathfinder);
    let cases = [
        ("coordinate", 57, plain(&model, Sampler::Coordinate)),
        ("hit-and-run", 124, plain(&model, Sampler::HitAndRun)),
        ("hit-and-run after Pathfinder", 1087, whitened),
    ];
    let mut panel = Panel::new("A ridge with correlation 0.98", ["lag", "autocorrelation along the ridge"]);
    heading(&["Sampler", "Slow-axis ESS of 3,000 draws", "Published"]);
    for (name, published, settings) in cases {
        let run = settings.chains(64).warmup(500).draws(3000).run(device)?;
        let slow: Vec<f64> = run.columns()[0].iter().zip(&run.columns()[1]).map(|(a, b)| a + b).collect();
        println!("| {name} | {:.0} | {published} |", ess(&run, &slow)? / 64.0);
        let covariance = |lag: usize| {
            slow.chunks(3000).flat_map(|chain| chain[..2900].iter().zip(&chain[lag..])).map(|(a, b)| a * b).sum::<f64>()
        };
        panel.curves.push((name.into(), (0..80).map(|lag| (lag as f64, covariance(lag) / covariance(0))).collect()));
    }
    Ok(vec![panel])
}

pub fn brackets(device: &Device) -> Result<Vec<Panel>> {
    let model = Model::builder("x ~ normal(0, 10)").build()?;
    let widths = [0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 1000.0];
    let axes = ["first bracket's width", "expansions and shrinks per effective draw"];
    let mut panel = Panel { is_logarithmic: true, ..Panel::new("A normal with an sd of 10", axes) };
    heading(&["Bracket", "Cost at width 20", "Published", "Cost at width 0.5", "Published"]);
    for (name, interval, published) in
        [("doubling", Interval::Doubling, [5.4, 10.7]), ("stepping out", Interval::SteppingOut, [3.2, 213.0])]
    {
        let cost = |width: f64| -> Result<f64> {
            let settings = plain(&model, Sampler::Coordinate).interval(interval).width(width).max_expansions(60);
            let run = settings.chains(64).warmup(100).draws(4000).run(device)?;
            // The published shrinks include each step's accepted point.
            let counts = run.summary().slices;
            Ok((counts.expansions + counts.shrinks + counts.slice_steps) as f64 / ess(&run, &run.columns()[0])?)
        };
        println!("| {name} | {:.1} | {} | {:.1} | {} |", cost(20.0)?, published[0], cost(0.5)?, published[1]);
        let curve = widths.into_iter().map(|width: f64| Ok((width.log10(), cost(width)?.log10())));
        panel.curves.push((name.into(), curve.collect::<Result<_>>()?));
    }
    Ok(vec![panel])
}
