//! Two distant modes, of weights 0.8 and 0.2.

use crate::plot::{Panel, histogram, normal_density};
use crate::{Result, heading, verdict};
use manychain::{Device, Mcmc, ModelBuilder, Move, Nested, Sampler, Summary};

pub fn two_modes(device: &Device) -> Result<Vec<Panel>> {
    heading(&["Dimensions", "Sampler", "Lighter mode's weight (true 0.2)", "Error of ln Z", "Evaluations", "Verdict"]);
    let panel = |dimension: f64| {
        let model = ModelBuilder::open("two_modes")?.set("D", &[dimension]).build()?;
        let mut panel = Panel::new(&format!("Two modes in {dimension} dimensions"), ["x[0]", "density"]);
        let truth = |x: f64| (x, 0.8 * normal_density(x, -4.0, 0.6) + 0.2 * normal_density(x, 4.0, 0.4));
        panel.curves.push(("truth".into(), (-70..=70).map(|i| truth(f64::from(i) / 10.0)).collect()));
        let mut add = |name: &str, summary: &Summary, draws: &[f64]| {
            let weight = draws.iter().filter(|&&x| x > 0.0).count() as f64 / draws.len() as f64;
            let error = summary
                .log_evidence
                .map(|found| format!("{:+.3} ± {:.3}", found.mean + dimension * 20f64.ln(), found.sd));
            let (millions, verdict) = (summary.evaluations as f64 / 1e6, verdict(summary.trusted));
            println!(
                "| {dimension} | {name} | {weight:.3} | {} | {millions:.1} million | {verdict} |",
                error.unwrap_or_default()
            );
            panel.curves.push((name.into(), histogram(draws, -7.0..7.0)));
        };
        let chains = |sampler| Mcmc::new(&model).sampler(sampler).seed(1);
        for (name, settings) in [
            ("nuts", chains(Sampler::Nuts).draws(1000)),
            ("global move", chains(Sampler::Ensemble).moves(vec![(Move::Global, 1.0)])),
            ("tempering", chains(Sampler::Tempering)),
        ] {
            let run = settings.run(device)?;
            add(name, run.summary(), &run.columns()[0]);
        }
        let run = Nested::new(&model).seed(1).run(device)?;
        add("nested", run.summary(), &run.posterior_draws(50_000).iter().map(|row| row[0]).collect::<Vec<_>>());
        Ok(panel)
    };
    [2.0, 10.0].into_iter().map(panel).collect()
}
