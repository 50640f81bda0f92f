"""Seven of the gallery's models in NumPyro, and NUTS on them with the compilation left out of the time."""

import json
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from gallery import table
from numpyro import sample
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import NUTS, init_to_value
from threadpoolctl import threadpool_limits

Model = Callable[[], None]


def flat(support: Any) -> Any:
    return dist.ImproperUniform(support, (), ())


def supernovae(folder: Path) -> Model:
    z, zhel, mb = table(folder / "sn.csv").values()
    whitening = np.linalg.inv(np.linalg.cholesky(np.load(folder / "cov.npy")))
    nodes, weights = np.polynomial.legendre.leggauss(16)
    x = np.outer(z, (nodes + 1) / 2)

    def model() -> None:
        om, w0 = sample("Om", dist.Uniform(0.01, 0.99)), sample("w0", dist.Uniform(-3, 1))
        wa, magnitude = sample("wa", dist.Uniform(-3, 2)), sample("M", dist.Uniform(-20, -18))
        dark = jnp.exp(3 * (1 + w0 + wa) * np.log1p(x) - 3 * wa * (x / (1 + x)))
        distance = (1 + zhel) * 299792.458 / 70 * z / 2 * (jax.lax.rsqrt(om * (1 + x) ** 3 + (1 - om) * dark) @ weights)
        scores = jnp.dot(whitening, mb - 5 * jnp.log10(distance) - 25 - magnitude)
        numpyro.factor("mb", jnp.where(w0 + wa < 0, -0.5 * scores @ scores, -jnp.inf))

    return model


def spectral_line(folder: Path) -> Model:
    (lam, flux, err), (knots, template) = table(folder / "spec.csv").values(), table(folder / "template.csv").values()

    def model() -> None:
        c, height = sample("c", dist.Normal(0, 10).expand([3])), sample("A", dist.LogUniform(0.01, 100))
        shift, width = 1 + sample("z", dist.Uniform(0, 0.01)), sample("s", dist.LogUniform(0.3, 10))
        f = sample("f", dist.Beta(1, 20))
        mean = jnp.polyval(c[::-1], (lam - 6600) / 100) * jnp.interp(lam / shift, knots, template)
        mean += height * jnp.exp(-(((lam - 6564.6 * shift) / width) ** 2) / 2)
        narrow, wide = (dist.Normal(mean, factor * err).log_prob(flux) for factor in (1, 10))
        numpyro.factor("flux", jnp.logaddexp(jnp.log1p(-f) + narrow, jnp.log(f) + wide).sum())

    return model


def garch(folder: Path) -> Model:
    data = json.loads((folder / "returns.json").read_text())
    y, first = np.array(data["y"]), data["sigma1"] ** 2

    def model() -> None:
        mu, a0 = sample("mu", flat(dist.constraints.real)), sample("a0", flat(dist.constraints.positive))
        a1 = sample("a1", flat(dist.constraints.unit_interval))
        b1 = sample("b1", flat(dist.constraints.interval(0, 1 - a1)))
        _, variances = jax.lax.scan(lambda v, push: (push + b1 * v, v), first, a0 + a1 * (y - mu) ** 2)
        sample("y", dist.Normal(mu, jnp.sqrt(variances)), obs=y)

    return model


def foreground(folder: Path) -> Model:
    nu, temperature = table(folder / "sky.csv").values()

    def model() -> None:
        a, depth = sample("a", dist.Normal(np.array([1750.0, 0, 0, 0, 0]), 1000)), sample("A", dist.Uniform(0, 1))
        centre, width = sample("nu0", dist.Uniform(60, 90)), sample("w", dist.Uniform(1, 40))
        sky = (nu / 75) ** -2.5 * jnp.polyval(a[::-1], np.log(nu / 75))
        mean = sky - depth * jnp.exp(-(((nu - centre) / width) ** 2) / 2)
        sample("T", dist.Normal(mean, sample("sigma", dist.LogUniform(1e-3, 1))), obs=temperature)

    return model


def light_curve(folder: Path) -> Model:
    t, y, err = table(folder / "lc.csv").values()

    def model() -> None:
        amp, length = sample("amp", dist.LogUniform(0.1, 100)), sample("l", dist.LogUniform(1, 300))
        covariance = amp**2 * jnp.exp(-(np.subtract.outer(t, t) ** 2) / (2 * length**2)) + np.diag(err**2)
        sample("y", dist.MultivariateNormal(sample("m", dist.Normal(0, 10)), covariance), obs=y)

    return model


def survival(folder: Path) -> Model:
    clinics, data = table(folder / "clinics.csv"), table(folder / "patients.csv")
    clinic = np.array([list(clinics["clinic"]).index(code) for code in data["clinic"]])

    def model() -> None:
        base, size = sample("base", dist.Normal(3, 1)), sample("size", dist.Normal(0, 1))
        expected = base + size * np.log(clinics["beds"].astype(float) / 100)
        level = sample("level", dist.Normal(expected, sample("spread", dist.HalfNormal(0.5))))
        benefit, shape = sample("benefit", dist.Normal(0, 1)), sample("shape", dist.Gamma(2, 1))
        power = shape * (np.log(data["months"]) - level[clinic] - benefit * (data["arm"] == "drug"))
        numpyro.factor("months", ((data["status"] != "well") * (jnp.log(shape) + power) - jnp.exp(power)).sum())

    return model


def ratings(folder: Path) -> Model:
    data = table(folder / "tasting.csv")
    (judges, judge), (wines, wine) = (np.unique(data[name], return_inverse=True) for name in ("judge", "wine"))

    def model() -> None:
        cuts = sample("cuts", dist.ImproperUniform(dist.constraints.ordered_vector, (), (4,)))
        numpyro.factor("cut prior", dist.Normal(0, 3).log_prob(cuts).sum())
        lower = sample("scales", dist.HalfNormal(1.5).expand([2]))[:, None] * sample("L", dist.LKJCholesky(2, 2))
        taste = sample("taste", dist.MultivariateNormal(jnp.zeros(2), scale_tril=lower).expand([len(judges)]))
        quality = sample("quality", dist.Normal(0, sample("spread", dist.HalfNormal(1.5))).expand([len(wines)]))
        liking = quality[wine] + taste[judge, 0] + taste[judge, 1] * data["sugar"]
        sample("stars", dist.OrderedLogistic(liking, cuts), obs=data["stars"].astype(int) - 1)

    return model


MODELS = {own.__name__: own for own in (supernovae, spectral_line, garch, foreground, light_curve, survival, ratings)}


def ess_per_second(name: str, folder: Path, truth: dict[str, float], draws: int, is_dense: bool) -> float:
    """The least ESS over the seconds of warm-up and sampling, for one chain to a core.

    Scalars start at their true values, and in small models vectors do too.
    """
    numpyro.enable_x64()
    starts: dict[str, Any] = {key: float(value) for key, value in truth.items() if "[" not in key}
    if len(truth) < 20:
        for vector in {key.split("[")[0] for key in truth if "[" in key}:
            starts[vector] = np.array([value for key, value in truth.items() if key.startswith(vector + "[")])
    kernel = NUTS(MODELS[name](folder), dense_mass=is_dense, init_strategy=init_to_value(values=starts))
    states = [kernel.init(jax.random.key(chain), draws, None, (), {}) for chain in range(os.cpu_count() or 1)]

    def step(state: Any, _: None) -> tuple[Any, Any]:
        state = kernel.sample(state, (), {})
        return state, state.z

    walk = jax.jit(lambda state: jax.lax.scan(step, state, length=2 * draws)[1]).lower(states[0]).compile()
    start = time.perf_counter()
    # Each chain has one core, on which LAPACK's own threads would only wait for each other.
    with threadpool_limits(1), ThreadPoolExecutor() as pool:
        chains = list(pool.map(lambda state: jax.block_until_ready(walk(state)), states))
    seconds = time.perf_counter() - start
    sizes = [effective_sample_size(np.array([chain[site][draws:] for chain in chains])) for site in chains[0]]
    return float(min(np.min(size) for size in sizes)) / seconds


def best_rate(name: str, folder: Path, truth: dict[str, float], draws: int) -> float:
    """Small models get a dense metric, and others the better of that and a diagonal one."""
    return max(ess_per_second(name, folder, truth, draws, dense) for dense in [True, False][: 1 + (len(truth) >= 20)])
