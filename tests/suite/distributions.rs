//! Densities against SciPy's, and both ways of drawing from each prior against its quantile.

use crate::support::*;
use manychain::{Device, Mcmc, Nested};

/// A prior, a value, the log density there, and the 30% quantile.
const PRIORS: &[(&str, f64, f64, f64)] = &[
    ("normal(1, 2)", 0.3, -1.6733357137646179, -0.04880102541608178),
    ("lognormal(0.5, 0.4)", 1.2, -0.5003430871176493, 1.3367479949701828),
    ("halfnormal(3)", 1.0, -1.3799591968683926, 1.1559613992227031),
    ("uniform(-1, 4)", 2.0, -1.6094379124341003, 0.5),
    ("loguniform(0.01, 100)", 3.0, -3.3189390950359563, 0.15848931924611143),
    ("exponential(2)", 0.7, -0.7068528194400546, 0.17833747196936622),
    ("gamma(0.5, 3)", 0.2, 0.18166015762640497, 0.024745310305424227),
    ("beta(0.5, 2)", 0.3, -0.042370614227545234, 0.04111948288047874),
    ("cauchy(1, 2)", -4.0, -3.818878535275929, -0.453085056010722),
    ("halfcauchy(5)", 7.0, -3.1462098860595242, 2.547627247472144),
    ("student_t(1.5, 1, 2)", 4.0, -2.91516088023453, -0.30359096520471396),
    ("student_t(7, 1, 2)", 4.0, -2.7625349410074036, -0.09821931589457078),
    ("laplace(1, 2)", -2.0, -2.886294361119891, -0.021651247531981443),
    ("normal(1, 2) in (-1, 2)", 0.07, -1.0906025812117544, 0.05619065354413544),
    ("normal(1, 2) in (21, inf)", 21.08, 1.218399436747866, 21.070520079197582),
    ("normal(1, 2) in (-inf, -15)", -15.28, 0.2715514461499353, -15.293874246364101),
    ("lognormal(0.5, 0.4) in (2, 3)", 2.2, 0.3458742526757046, 2.1858718408988995),
    ("halfnormal(3) in (-1, 2)", 0.57, -0.6392862757704121, 0.5616317680286449),
    ("uniform(-1, 4) in (0, 9)", 1.21, -1.3862943611198906, 1.2000000000000002),
    ("loguniform(0.01, 100) in (1, 10)", 2.01, -1.53216716731894, 1.9952623149688793),
    ("exponential(2) in (8, inf)", 8.19, 0.3131471805599464, 8.178337471969366),
    ("gamma(0.5, 3) in (0.1, 1)", 0.18, 1.1517205874533736, 0.1708612570359591),
    ("gamma(0.5, 3) in (5, 6)", 5.12, 0.8044283759066246, 5.1090401020585645),
    ("beta(0.5, 2) in (0.1, 0.9)", 0.21, 0.877583763594336, 0.19535071814517574),
    ("cauchy(1, 2) in (0, inf)", 1.31, -1.427110652273415, 1.295493534134901),
    ("halfcauchy(5) in (1, 10)", 2.55, -1.7460470240537131, 2.541852143805867),
    ("student_t(7, 1, 2) in (-30, -20)", -23.56, -2.2659741439202516, -23.56688059786198),
    ("student_t(1.5, 1, 2) in (0, inf)", 1.23, -1.3648248333320354, 1.2249988382515984),
    ("laplace(1, 2) in (0, 3)", 0.83, -0.8034151389397903, 0.8206048647423573),
    ("inverse_gamma(3, 2)", 0.7, -0.04414872026803659, 0.5531634821501716),
    ("inverse_gamma(3, 2) in (1, 4)", 1.7, -0.7380677833305029, 1.209310409353851),
    ("weibull(1.5, 2)", 0.7, -1.0196559271096064, 1.0058774298314366),
    ("weibull(1.5, 2) in (9, inf)", 9.2, 0.15538675413162953, 9.222810860320118),
    ("logistic(1, 2)", 4.0, -2.5959737365254503, -0.6945957207744072),
    ("logistic(1, 2) in (-3, 0)", -1.0, -0.9661831014478577, -1.814043291575637),
    ("gumbel(1, 2)", 4.0, -2.4162773407083753, 0.6287464822752689),
    ("gumbel(1, 2) in (-3, 0)", -1.0, -0.7594888712600067, -1.0912832010939515),
    ("von_mises(-0.5, 2)", 1.0, -2.5203962045568957, -0.897552386063756),
    ("von_mises(-0.5, 2) in (0, 2*pi)", 5.0, -1.2445310593097818, 4.221877251945767),
    ("mixture(0.3, normal(-1, 0.5), 0.7, gamma(2, 1))", 0.2, -2.055263999410449, 0.11029009986493502),
    ("mixture([0.3, 0.7], normal(-1, 0.5), gamma(2, 1)) in (-1, 2)", -0.2, -2.140242299125907, 0.270298553585423),
];

/// A likelihood term, and its value at x = 0.3.
const TERMS: &[(&str, f64)] = &[
    ("[1, 0] ~ bernoulli(x)", -1.5606477482646683),
    ("[1, 0] ~ bernoulli_logit(x)", -1.408710488937054),
    ("[1, 0] ~ bernoulli_probit(x)", -1.4435129797573318),
    ("[0, 4] ~ binomial(10, x)", -5.175582789605994),
    ("[0, 4] ~ poisson(x)", -8.593945047651692),
    ("[0, 4] ~ poisson_log(x)", -4.6777714454999515),
    ("[1, 2] ~ mvnormal([x, 0], [[2, 0.5], [0.5, 1]])", -4.1433992460913425),
    ("[1, 2, 3] ~ mvnormal(1, [[2, x, 0], [x, 1, x], [0, x, 3]])", -4.626327176105802),
    ("2 ~ gamma(10 * x, 2) in (1, 4)", -0.8163140114421907),
    ("0.5 ~ beta(2, 10 * x) in (0.2, 0.6)", 0.8517522107365842),
    ("1 ~ normal(sd=2, mean=x) in (0, inf)", -1.0928342931752482),
    ("loglike += log_ndtr(-200 * x / 3)", -203.9171553710973),
    ("loglike += erf(x) + lgamma(x) + tanh(-x) + tan(x)", 1.4424483914352355),
    ("loglike += log10(x) + hypot(x, 2) + atan2(x, -1) + sigmoid(x) + softplus(x)", 5.778429716727443),
    ("loglike += logaddexp(x, -inf) + logsumexp([x, 1000, 1000]) + log1p(x) + expm1(x)", 1001.6053702526033),
    ("[0, 4, 4] ~ negative_binomial(10 * x, 2)", -6.365473556504655),
    ("[0, 40] ~ negative_binomial_log(3, 1000 * x)", -29.30348987580681),
    ("[0, 4] ~ negative_binomial(3, 1e18 * x)", -4.783604675675507),
    ("[0, 4] ~ binomial_logit(10, x)", -10.539997358653073),
    ("[0, 4] ~ beta_binomial([10, 4], x, 2)", -4.6504164893747655),
    ("[0.1, 6] ~ von_mises(x, [300, 60] * x)", -2.920510521781258),
    ("[1, 4] ~ poisson(10 * x) in (1, inf)", -3.5828540251219936),
    ("[2, 4] ~ binomial(9, x) in (2, 5)", -2.583881416577602),
    (
        "[2, 4, 7] ~ negative_binomial(10 * x, 2) censored below if [1, 0, 0] censored above if [0, 0, 1]",
        -5.151962387360026,
    ),
    ("[5, 1] ~ poisson(10 * x) censored above if [1, 0]", -3.590211121952766),
    ("[1, 2, 3] ~ normal(x, 2) in (0, 4) censored below if [1, 0, 0] censored above if [0, 0, 1]", -4.557801407793279),
    ("[-40, -2.2, -1, 0.3, 2.8] ~ student_t([3, 1000, 0.5, 7, 40], x, 1) censored below if 1", -18.072141526975177),
    ("[0, 3] ~ mixture(x, exactly(0), 1 - x, poisson(2))", -2.9985342611862826),
    ("[0, 3] ~ mixture(x, exactly(0), 1 - x, exponential(2))", -6.867500567704723),
    ("1 ~ mixture([x, 0.5, 0.5 - x], normal(k, 1) for k in 0..3)", -1.1380087295845114),
    ("[2, 0, 0] ~ categorical([x, 0.5, 0.5 - x])", -4.017383521085972),
    ("[2, 0] ~ categorical_logit([[x, 0, 1], [2, x, -1]])", -0.8319947784285331),
    ("[0, 1, 2, 3] ~ ordered_logistic(x, [-1, 0.5, 2])", -5.718831623052608),
    ("[[0.2, 0.3, 0.5], [0.6, 0.1, 0.3]] ~ dirichlet([x, 1, 4])", -2.7030182692764706),
    ("[[1, 2], [0, 1]] ~ mvnormal([x, 0], [[2, x], [x, 1]])", -6.919716013620684),
    ("[[1, 2], [0, 1], [3, 1]] ~ mvnormal(1, [[2, x], [x, 1]])", -8.316746795300135),
    ("[[1, 2], [0, 1], [3, 1]] ~ mvnormal(x, [[2, 0.3], [0.3, 1]])", -10.11988815655668),
    ("k(a, b) = exp(-(a - b)^2 / x)\n[1, 2, 3] ~ gp(1, k, [0, 0.5, 0.7], noise=[x, 1, 2])", -4.404493989526435),
    ("k(a, b) = exp(-(a - b)^2 @ [x, 1])\n[1, 2] ~ gp(0, k, [[0, 1], [2, 0.5]])", -3.9586900029468746),
    ("[0.1, 2, 1.5] ~ hmm([0.4, 0.6], [[x, 1 - x], [0.2, 0.8]], normal(0, 1), gamma(2, x))", -6.614881368036003),
    ("loglike += logpdf(x, gamma(2, 3)) + logcdf(2, poisson(10 * x)) + logccdf(x, weibull(2, 3))", -0.7766820634934454),
    ("loglike += asin(x) + 2 * acos(x) + atan(x) + sinh(x) + cosh(x) + asinh(-x) + logit(x)", 3.33524469367764),
];

#[test]
fn priors_and_likelihoods_have_scipys_densities() {
    for &(prior, x, expected, _) in PRIORS {
        let density = model(&format!("x ~ {prior}\n{x} ~ {prior}")).log_density(&[x]).unwrap();
        assert_close(density.prior, expected, 1e-9, prior);
        assert_close(density.likelihood, expected, 1e-9, prior);
    }
    for &(term, expected) in TERMS {
        assert_close(
            model(&format!("x ~ uniform(0, 1)\n{term}")).log_density(&[0.3]).unwrap().likelihood,
            expected,
            1e-9,
            term,
        );
    }
}

#[test]
fn prior_draws_have_the_right_quantile() {
    for &(prior, _, _, quantile) in PRIORS {
        let run = Nested::new(&model(&format!("x ~ {prior}"))).live(2000).seed(1).run(&Device::cpu()).unwrap();
        let share = run.prior_draws().iter().filter(|row| row[0] < quantile).count() as f64 / 2000.0;
        assert_close(share, 0.3, 4.0 * (0.21f64 / 2000.0).sqrt(), prior);
    }
}

#[test]
fn chains_on_each_prior_have_the_right_quantile() {
    for some in PRIORS.chunks(10) {
        let line = |(i, (prior, _, _, quantile)): (usize, &(&str, f64, f64, f64))| {
            format!("x{i} ~ {prior}\nderived low{i} = x{i} < {quantile}\n")
        };
        let model = model(&some.iter().enumerate().map(line).collect::<String>());
        for device in devices() {
            let fit = Mcmc::new(&model).warmup(50).draws(300).seed(1).run(&device).unwrap();
            (0..some.len()).for_each(|i| assert_mean(fit.summary(), &format!("low{i}"), 0.3));
        }
    }
}

#[test]
fn truncation_renormalises_given_earlier_parameters() {
    // Without the renormalisation, `m` would be pulled upward.
    let model = model("m ~ normal(0, 1)\nx ~ normal(m, 1) in (0, inf)\na ~ uniform(1, 5)\ng ~ gamma(a, 1) in (0, 1)");
    for device in devices() {
        let fit = Mcmc::new(&model).warmup(50).draws(200).seed(1).run(&device).unwrap();
        assert_mean(fit.summary(), "m", 0.0);
        assert_mean(fit.summary(), "a", 3.0);
    }
}
