"""BlackJAX on the benchmark targets, in float32, with each timed loop compiled whole and no draws stored."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import optax
import targets
from blackjax.adaptation.base import get_filter_adapt_info_fn
from blackjax.mcmc.dynamic_hmc import halton_sequence
from blackjax.mcmc.slice import direction_proposal, doubling, stepping_out
from jax import Array, lax, random

LogDensity = Callable[[Array], Array]

# How long a timed run of chains should last.
SECONDS = 1.0


def single(values: Any) -> Array:
    return jnp.asarray(values, jnp.float32)


def unit_normal(x: Array) -> Array:
    return -0.5 * jnp.sum(x**2)


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    result = jax.block_until_ready(function(*arguments))
    return result, time.perf_counter() - start


def transitions_per_second(sampler: Any, starts: Any) -> float:
    @jax.jit
    def advance(state: Any, count: Array) -> Any:
        def body(i: Array, state: Any) -> Any:
            keys = random.split(random.fold_in(random.key(0), i), len(starts))
            return jax.vmap(sampler.step)(keys, state)[0]

        return lax.fori_loop(0, count, body, state)

    state = advance(jax.vmap(sampler.init)(single(starts)), np.int32(2))
    state, trial = timed(advance, jax.block_until_ready(state), np.int32(20))
    count = max(10, int(20 * SECONDS / trial))
    return len(starts) * count / min(timed(advance, state, np.int32(count))[1] for _ in range(2))


def funnel(chains: int, interval: str) -> float:
    """Coordinate sweeps per second."""

    def log_density(x: Array) -> Array:
        return -(x[0] ** 2) / 18 - 5 * x[0] + jnp.exp(-x[0]) * unit_normal(x[1:])

    starts = np.random.default_rng(1).standard_normal((chains, 11))
    starts[:, 0] *= 3
    starts[:, 1:] *= np.exp(starts[:, :1] / 2)
    bracket = doubling if interval == "doubling" else stepping_out
    return transitions_per_second(blackjax.coordinate_slice(log_density, interval=bracket), starts)


def gauss32(chains: int) -> float:
    """Hit-and-run steps per second, at the better of two widths."""
    factor = np.linalg.cholesky(targets.GAUSS32_COVARIANCE)
    whiten = single(np.linalg.inv(factor))
    starts = np.random.default_rng(1).standard_normal((chains, 32)) @ factor.T
    options = {"proposal_generator": direction_proposal(single(factor)), "interval": stepping_out}
    samplers = [blackjax.slice_sampling(lambda x: unit_normal(whiten @ x), width=w, **options) for w in (1.0, 6.0)]
    return max(transitions_per_second(sampler, starts) for sampler in samplers)


def elliptical_gp(chains: int) -> float:
    """Elliptical slice steps per second, from exact draws."""
    observed, (mean, covariance) = single(targets.GP_OBSERVED), targets.gp_posterior()
    sampler = blackjax.elliptical_slice(
        lambda f: unit_normal((f - observed) / targets.GP_NOISE), mean=jnp.zeros(64), cov=single(targets.GP_PRIOR)
    )
    return transitions_per_second(sampler, np.random.default_rng(1).multivariate_normal(mean, covariance, chains))


def ensemble_gauss32(walkers: int) -> float:
    """NumPyro's ensemble slice steps per second."""
    from numpyro.infer import ESS

    factor = np.linalg.cholesky(targets.GAUSS32_COVARIANCE)
    whiten = single(np.linalg.inv(factor))
    kernel = ESS(potential_fn=lambda x: -unit_normal(whiten @ x), randomize_split=False)
    starts = single(np.random.default_rng(1).standard_normal((walkers, 32)) @ factor.T)
    advance = jax.jit(lambda state: lax.fori_loop(0, 200, lambda _, state: kernel.sample(state, (), {}), state))
    state = jax.block_until_ready(advance(kernel.init(random.split(random.key(0), walkers), 0, starts)))
    return walkers * 200 / min(timed(advance, state)[1] for _ in range(2))


def nested_target(name: str, data: Path) -> tuple[LogDensity, LogDensity, Callable[[Array, int], Array]]:
    """The log prior, the log likelihood, and draws from the prior."""
    if name == "gauss16":
        constant = -8 * np.log(2 * np.pi * 0.01)
        return unit_normal, lambda x: unit_normal((x - 1) / 0.1) + constant, lambda k, n: random.normal(k, (n, 16))
    if name == "credit":
        design = single(targets.credit_design(data / "german_credit.csv"))
        return unit_normal, lambda w: jax.nn.log_sigmoid(design @ w).sum(), lambda k, n: random.normal(k, (n, 25))
    x, y, low, high = map(single, (targets.LINE_X, targets.LINE_Y, targets.LINE_LOW, targets.LINE_HIGH))
    return (
        lambda p: jnp.where(jnp.all((p > low) & (p < high)), 0.0, -jnp.inf),
        lambda p: unit_normal(y - p[0] * x - p[1]) / p[2] ** 2 - 0.5 * x.size * jnp.log(2 * jnp.pi * p[2] ** 2),
        lambda key, n: random.uniform(key, (n, 3), minval=low + 1e-6, maxval=high - 1e-6),
    )


def nested(name: str, live: int, steps: int, seeds: int, data: Path) -> tuple[float, float, list[float]]:
    """The median seconds of a whole run, the seconds of the first with its compiling, and each seed's ln Z."""
    log_prior, log_likelihood, draw = nested_target(name, data)
    sampler = blackjax.nss(log_prior, log_likelihood, num_inner_steps=steps, num_delete=live // 2)

    @jax.jit
    def run(key: Array) -> Array:
        def step(carry: Any) -> Any:
            return carry[0] + 1, sampler.step(random.fold_in(key, carry[0]), carry[1])[0]

        def unfinished(carry: Any) -> Any:
            return (carry[0] < 1000) & ~(carry[1].integrator.logZ_live - carry[1].integrator.logZ < -3)

        _, state = lax.while_loop(unfinished, step, (1, sampler.init(draw(random.fold_in(key, 0), live))))
        return jnp.logaddexp(state.integrator.logZ, state.integrator.logZ_live)

    _, cold = timed(run, random.key(0))
    runs = [timed(run, random.key(seed)) for seed in range(seeds)]
    return float(np.median([seconds for _, seconds in runs])), cold, [float(value) for value, _ in runs]


def gradient_target(name: str, data: Path) -> tuple[LogDensity, int]:
    """A log posterior density in unconstrained coordinates, and their number."""
    if name == "credit":
        log_prior, log_likelihood, _ = nested_target(name, data)
        return lambda w: log_prior(w) + log_likelihood(w), 25
    if name == "irt":
        # The table is three-quarters full, so a masked dense sum is JAX's quickest form.
        student, question, correct = np.loadtxt(data / "irt.csv", delimiter=",", skiprows=1, dtype=int).T
        asked, right = np.zeros((2, 400, 100), np.float32)
        np.add.at(asked, (student, question), 1)
        np.add.at(right, (student, question), correct)

        def item_response(x: Array) -> Array:
            logit = (x[0] + x[1:401])[:, None] - x[401:]
            return jnp.sum(right * logit - asked * jax.nn.softplus(logit)) + unit_normal(x.at[0].add(-0.75))

        return item_response, 501
    effect, error = single([28, 8, -3, 7, -1, 1, 18, 12]), single([15, 10, 16, 11, 9, 11, 10, 18])

    def schools(x: Array) -> Array:
        prior = unit_normal(x[0] / 5) - jnp.log1p(jnp.exp(2 * x[1]) / 25) + x[1] + unit_normal(x[2:])
        return prior + unit_normal((effect - x[0] - jnp.exp(x[1]) * x[2:]) / error)

    return schools, 10


def gradients_per_second(step: Callable[[Array, Array, Any], tuple[Any, Array]], state: Any) -> float:
    """`step` moves all the chains, and counts the gradients that they used."""

    @jax.jit
    def advance(state: Any, count: Array) -> Any:
        def body(i: Array, carry: Any) -> Any:
            keys = random.split(random.fold_in(random.key(count), i), len(carry[0].position))
            state, gradients = step(keys, i, carry[0])
            return state, carry[1] + gradients

        return lax.fori_loop(0, count, body, (state, jnp.float32(0)))

    state, _ = jax.block_until_ready(advance(state, np.int32(19)))
    (state, _), trial = timed(advance, state, np.int32(20))
    runs = [timed(advance, state, np.int32(max(10, 20 * SECONDS / trial))) for _ in range(2)]
    return max(float(result[1]) / seconds for result, seconds in runs)


def gradient_sampler(sampler: str, name: str, chains: int, data: Path) -> float:
    """Gradients per second after the warm-up, with a diagonal metric."""
    log_density, dimension = gradient_target(name, data)
    quiet = get_filter_adapt_info_fn()
    if sampler == "nuts":
        warmup = blackjax.window_adaptation(blackjax.nuts, log_density, adaptation_info_fn=quiet)
        (last, tuned), _ = warmup.run(random.key(1), jnp.zeros(dimension), 500)
        nuts = blackjax.nuts(log_density, **tuned)

        def nuts_step(keys: Array, _: Array, state: Any) -> tuple[Any, Array]:
            state, info = jax.vmap(nuts.step)(keys, state)
            return state, info.num_integration_steps.sum()

        return gradients_per_second(nuts_step, jax.vmap(nuts.init)(jnp.tile(last.position, (chains, 1))))

    # Its estimator of the metric visits chains one by one, so few warm up and are then copied.
    few = min(chains, 32)
    warmup = blackjax.chees_adaptation(log_density, few, adaptation_info_fn=quiet, mass_matrix_estimation="diagonal")
    starts = single(0.1 * np.random.default_rng(1).standard_normal((few, dimension)))
    (last, tuned), _ = warmup.run(random.key(1), starts, 0.02, optax.adam(0.025, b1=0.0, b2=0.95), 300)

    def chees_step(keys: Array, i: Array, state: Any) -> tuple[Any, Array]:
        steps = jnp.ceil(halton_sequence(i, 20) * tuned["integration_steps_params"][0]).astype(jnp.int32)
        hmc = blackjax.hmc(log_density, tuned["step_size"], tuned["inverse_mass_matrix"], steps)
        return jax.vmap(hmc.step)(keys, state)[0], steps * chains

    positions = jnp.repeat(last.position, chains // few, axis=0)
    return gradients_per_second(chees_step, jax.vmap(lambda x: blackjax.hmc.init(x, log_density))(positions))
