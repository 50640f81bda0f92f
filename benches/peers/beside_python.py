"""The rows beside zeus, emcee, dynesty and nautilus, on the CPU and in float64.

Each peer gets a vectorised or a compiled likelihood. Its set-up is left out, and ours is not. Our side is the command
with a model in text, and then the Python package with the peer's own NumPy likelihood.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any

import dynesty
import emcee
import manychain as package
import nautilus
import numba
import numpy as np
import targets
import zeus
from command import manychain
from efficiency import least_ess, sample
from rows import Row, gauss32, moment_check
from targets import Floats

WALKERS, SEEDS = 256, 5
# Deleting half at a time, these live points have the error of 1,000 deleted singly.
LIVE = 1440
FACTOR = np.linalg.cholesky(targets.GAUSS32_COVARIANCE)
WHITEN = np.linalg.inv(FACTOR)


def gauss32_density(x: Floats) -> Floats:
    white = x @ WHITEN.T
    return np.asarray(-0.5 * np.einsum("ij,ij->i", white, white))


def peer_rate(sampler: zeus.EnsembleSampler | emcee.EnsembleSampler, thin: int, **quiet: bool) -> float:
    """Effective samples per second, after 100 iterations from exact draws."""
    np.random.seed(0)  # noqa: NPY002 - both peers start from NumPy's global generator
    sampler.run_mcmc(np.random.default_rng(0).standard_normal((WALKERS, 32)) @ FACTOR.T, 100, **quiet)
    walkers = sampler.get_chain()[-1].copy()
    sampler.reset()
    start = time.perf_counter()
    sampler.run_mcmc(walkers, 600, thin_by=thin, **quiet)
    seconds = time.perf_counter() - start
    return least_ess(sampler.get_chain().T) / seconds


def ensemble_rows(*_: object) -> Iterator[Row]:
    shape = WALKERS, 32, gauss32_density
    cases = [
        ("zeus", "ensemble", "differential", zeus.EnsembleSampler(*shape, vectorize=True, verbose=False), 5, 10),
        (
            "emcee",
            "stretch",
            "differential",
            emcee.EnsembleSampler(*shape, vectorize=True, moves=emcee.moves.DEMove()),
            10,
            10,
        ),
        ("emcee", "stretch", "stretch", emcee.EnsembleSampler(*shape, vectorize=True), 40, None),
    ]
    for name, sampler, move, peer, thin, target in cases:
        with gauss32() as model:
            run, ess = sample([model], sampler=sampler, moves=move, chains=WALKERS, draws=1000, device="cpu")
        theirs, case = peer_rate(peer, thin, progress=False), f"{name}, {move} move, gauss32, ESS/s"
        yield Row(case, ess / run.sampling_seconds, theirs, target, *moment_check(run.summary, "x[0]", 1))
        ways: dict[str, Any] = {
            "the same move": {"sampler": sampler, "moves": move, "chains": WALKERS},
            "our default sampler and as many chains": {"chains": WALKERS},
            "all our defaults": {},
        }
        for way, options in ways.items() if target else ():
            density = package.Model(log_density=gauss32_density, ndim=32, vectorized=True)
            fit = package.sample(density, seed=1, **options)
            rate = least_ess(np.moveaxis(fit["x"], -1, 0)) / fit.summary["seconds"]["sampling"]
            yield Row(f"from NumPy, with {way}", rate, theirs, 3, *moment_check(fit.summary, "x[0]", 1))


def line_prior(unit: Floats) -> Floats:
    return np.asarray(targets.LINE_LOW + unit * (targets.LINE_HIGH - targets.LINE_LOW))


def line_likelihoods(points: Floats) -> Floats:
    z = (targets.LINE_Y - points[:, :1] * targets.LINE_X - points[:, 1:2]) / points[:, 2:]
    return np.asarray(-0.5 * (z * z).sum(1) - z.shape[1] * np.log(np.sqrt(2 * np.pi) * points[:, 2]))


def dynesty_line() -> Callable[[int], float]:
    x, y = targets.LINE_X, targets.LINE_Y

    @numba.njit("float64(float64[:])")
    def likelihood(point: Floats) -> float:
        z = (y - point[0] * x - point[1]) / point[2]
        return float(-0.5 * np.sum(z * z) - len(x) * np.log(np.sqrt(2 * np.pi) * point[2]))

    def run(seed: int) -> float:
        sampler = dynesty.NestedSampler(likelihood, line_prior, 3, nlive=1000, rstate=np.random.default_rng(seed))
        sampler.run_nested(dlogz=np.log1p(np.exp(-3.0)), print_progress=False)
        return float(sampler.results.logz[-1])

    return run


def nautilus_line(seed: int) -> float:
    """With no networks, which is its quickest way on a cheap likelihood."""
    sampler = nautilus.Sampler(
        line_prior, line_likelihoods, n_dim=3, n_live=1000, n_networks=0, vectorized=True, seed=seed
    )
    sampler.run(discard_exploration=True)
    return float(sampler.log_z)


def with_numpy(seed: int) -> tuple[dict[str, Any], float]:
    start = time.perf_counter()
    model = package.Model(loglike=line_likelihoods, prior_transform=line_prior, ndim=3, vectorized=True)
    return package.nested(model, live=LIVE, seed=seed).summary, time.perf_counter() - start


def in_text(seed: int, *options: str) -> tuple[dict[str, Any], float]:
    run = manychain("nested", "line", *options, live=LIVE, device="cpu", seed=seed)
    return run.summary, run.wall_seconds


def evidence_rows(*_: object) -> Iterator[Row]:
    truth, peers = targets.line_log_evidence(), {}
    for name, peer in [("dynesty", dynesty_line()), ("nautilus", nautilus_line)]:
        start = time.perf_counter()
        error = np.sqrt(np.mean([(peer(seed) - truth) ** 2 for seed in range(SEEDS)]))
        peers[name] = error, (time.perf_counter() - start) / SEEDS
    cases: list[tuple[str, str, Callable[[int], tuple[dict[str, Any], float]], str, int]] = [
        ("dynesty", "for the whole command", in_text, "log_evidence", 100),
        ("dynesty", "with a NumPy likelihood", with_numpy, "log_evidence", 10),
        ("nautilus", "for the whole command", lambda seed: in_text(seed, "--refine"), "refined_log_evidence", 10),
    ]
    for name, how, ours, key, target in cases:
        runs, (peer_error, peer_seconds) = [ours(seed) for seed in range(4 * SEEDS)], peers[name]
        error = np.sqrt(np.mean([(summary[key]["mean"] - truth) ** 2 for summary, _ in runs]))
        claimed, seconds = np.mean([(summary[key]["sd"], seconds) for summary, seconds in runs], axis=0)
        check = f"ln Z off by {error:.4f} rms (claimed {claimed:.4f}; {name} {peer_error:.4f})"
        yield Row(f"{name}, line, s {how}", seconds, peer_seconds, target, check, error < 1.6 * claimed, is_rate=False)
