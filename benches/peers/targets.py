"""The benchmark targets' data and true answers, for both sides."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import integrate, special, stats

Floats = NDArray[np.float64]

# The data and the priors of the built-in model `line`.
LINE_X = np.linspace(-1.0, 1.0, 10)
LINE_Y = np.array([-1.62, 0.31, -0.48, 1.47, -0.29, 1.05, 2.71, 1.24, 3.38, 2.66])
LINE_LOW = np.array([-5.0, -5.0, 0.0])
LINE_HIGH = np.array([5.0, 5.0, 10.0])

GAUSS32_COVARIANCE: Floats = 0.9 ** np.abs(np.subtract.outer(np.arange(32), np.arange(32)))
GAUSS16_LOG_EVIDENCE = float(16 * stats.norm.logpdf(1.0, scale=np.sqrt(1.01)))
CREDIT_LOG_EVIDENCE = -529.176  # by importance sampling, to within 0.002

# A latent Gaussian process at 64 points, with a length scale of 0.2.
GP_TIMES, GP_NOISE = np.linspace(0.0, 1.0, 64), 0.3
GP_OBSERVED: Floats = np.sin(2 * np.pi * GP_TIMES) + GP_NOISE * np.cos(37.0 * np.arange(64) ** 2)
GP_PRIOR: Floats = np.exp(-0.5 * (np.subtract.outer(GP_TIMES, GP_TIMES) / 0.2) ** 2) + 1e-4 * np.eye(64)


def gp_posterior() -> tuple[Floats, Floats]:
    """The mean and the covariance."""
    covariance = np.asarray(np.linalg.inv(np.linalg.inv(GP_PRIOR) + np.eye(64) / GP_NOISE**2), dtype=np.float64)
    return covariance @ GP_OBSERVED / GP_NOISE**2, covariance


def line_log_evidence() -> float:
    """The slope and the intercept in closed form, and the noise by quadrature."""
    count, spread = len(LINE_X), LINE_X @ LINE_X
    best = np.array([LINE_X @ LINE_Y / spread, LINE_Y.mean()])
    squares = np.sum((LINE_Y - best[0] * LINE_X - best[1]) ** 2)

    def marginal(sigma: float) -> float:
        sd = sigma / np.sqrt(np.array([spread, count]))
        mass = special.ndtr((LINE_HIGH[:2] - best) / sd) - special.ndtr((LINE_LOW[:2] - best) / sd)
        peak = np.exp(-0.5 * squares / sigma**2) / (2 * np.pi * sigma**2) ** (count / 2)
        return float(peak * np.prod(np.sqrt(2 * np.pi) * sd * mass))

    evidence, _ = integrate.quad(marginal, LINE_LOW[2], LINE_HIGH[2], epsabs=0.0, epsrel=1e-10)
    return float(np.log(evidence / np.prod(LINE_HIGH - LINE_LOW)))


def credit_design(table: Path) -> Floats:
    """Standardised features and an intercept, each row times its label's sign."""
    rows = np.loadtxt(table, delimiter=",", skiprows=1)
    features, labels = rows[:, :-1], rows[:, -1:]
    design = np.column_stack([(features - features.mean(0)) / features.std(0), np.ones(len(rows))])
    return np.asarray(design * (2.0 * labels - 1.0))
