"""Times manychain beside zeus, emcee, dynesty and nautilus on one machine's CPU, in float64.

    python benches/peers/python_samplers.py

Each peer gets a vectorised or a compiled likelihood. Its set-up is left out, and ours is not.
"""

import sys
import time
from collections.abc import Callable, Iterator

import dynesty
import emcee
import nautilus
import numba
import numpy as np
import targets
import zeus
from command import manychain
from compare import Row, gauss32, moment_check
from efficiency import least_ess, sample
from targets import Floats

WALKERS, SEEDS = 256, 5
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


def ensemble_rows() -> Iterator[Row]:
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
        rates = ess / run.sampling_seconds, peer_rate(peer, thin, progress=False)
        yield Row(f"{name}, {move} move, gauss32, ESS/s", *rates, target, *moment_check(run, "x[0]", 1))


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


def evidence_rows() -> Iterator[Row]:
    truth = targets.line_log_evidence()
    # Deleting half at a time, 1,440 live points have the error of 1,000 deleted singly.
    cases = [
        ("dynesty", dynesty_line(), ["--live", 1440], "log_evidence", 100),
        ("nautilus", nautilus_line, ["--live", 1440, "--refine"], "refined_log_evidence", 10),
    ]
    for name, peer, options, key, target in cases:
        start = time.perf_counter()
        peer_error = np.sqrt(np.mean([(peer(seed) - truth) ** 2 for seed in range(SEEDS)]))
        peer_seconds = (time.perf_counter() - start) / SEEDS
        runs = [manychain("nested", "line", *options, device="cpu", seed=seed) for seed in range(4 * SEEDS)]
        error = np.sqrt(np.mean([(run.summary[key]["mean"] - truth) ** 2 for run in runs]))
        claimed, seconds = (
            np.mean([run.summary[key]["sd"] for run in runs]),
            np.mean([run.wall_seconds for run in runs]),
        )
        check = (
            f"ln Z off by {error:.4f} rms (claimed {claimed:.4f}; {name} {peer_error:.4f})",
            bool(error < 1.6 * claimed),
        )
        yield Row(f"{name}, line, s for the whole command", float(seconds), peer_seconds, target, *check, is_rate=False)


def main() -> None:
    print("| Case | manychain | Peer | Ratio | Target | Our answer |\n|---|---|---|---|---|---|")
    all_right = True
    for rows in (ensemble_rows(), evidence_rows()):
        for row in rows:
            print(row, flush=True)
            all_right &= row.is_right
    sys.exit(0 if all_right else 1)


if __name__ == "__main__":
    main()
