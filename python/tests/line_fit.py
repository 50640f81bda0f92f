"""A straight line whose evidence and posterior are known."""

import json
import subprocess
import sys

import manychain
import numpy as np

PRIORS = "m ~ uniform(-5, 5)\nc ~ uniform(-5, 5)\nsigma ~ uniform(0, 10)\n"
LINE = f"data x, y\n{PRIORS}y ~ normal(m * x + c, sigma)\nderived root = -c / m\n"
X = np.linspace(-2, 2, 20)
Y = 2 * X + 1 + 0.5 * np.random.default_rng(0).normal(size=20)


def line_truth():
    """ln Z and the posterior means. The integrals over m and c are Gaussian, and their bounds are far out."""
    design, sigma = np.stack([X, np.ones(20)], axis=1), np.linspace(0.05, 10, 20_000)
    (m, c), (squares,), *_ = np.linalg.lstsq(design, Y, rcond=None)
    density = (2 * np.pi * sigma**2) ** -9 * np.exp(-squares / (2 * sigma**2)) / np.linalg.det(design.T @ design) ** 0.5
    evidence = density.sum() * (sigma[1] - sigma[0]) / 1000
    return np.log(evidence), {"m": m, "c": c, "sigma": (sigma * density).sum() / density.sum()}


LOG_EVIDENCE, MEANS = line_truth()


def line():
    return manychain.Model(LINE, data={"x": X, "y": Y})


def assert_line(run, names=None):
    for name, mean in MEANS.items():
        found = run.parameters[(names or {}).get(name, name)]
        assert abs(found["mean"] - mean) < 4 * found["mcse"], (name, found)
    if run.log_evidence:
        assert abs(run.log_evidence.mean - LOG_EVIDENCE) < 4 * run.log_evidence.sd
    assert run.trusted, run.warnings


def line_loglike(p):
    """For a batch or for one point."""
    m, c, sigma = (np.asarray(p[name])[..., None] for name in ("m", "c", "sigma"))
    return (-0.5 * ((Y - m * X - c) / sigma) ** 2 - np.log(sigma * np.sqrt(2 * np.pi))).sum(axis=-1)


def command(*arguments):
    line = [sys.executable, "-m", "manychain", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(line, check=True, capture_output=True).stdout)
