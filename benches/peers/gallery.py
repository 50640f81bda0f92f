"""Checks the gallery under default settings: its log densities against SciPy's, and its posteriors against the
values that made the data.

    python benches/peers/gallery.py [--only NAME,...] [--seed N]
"""

import argparse
import csv
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from command import ROOT, manychain
from scipy import optimize, special, stats

sys.path.append(str(ROOT / "examples" / "gallery"))
import make as make

# Chains do not cross between a period and its aliases, so a search for planets is nested sampling's job.
COMMANDS = dict.fromkeys(make.NAMES, "sample") | {"planets": "nested"}
POINTS = 10
# Only an ODE's steps come near this; other densities agree to rounding.
MAX_ERROR = 0.01


class Point(dict[str, float]):
    """One draw, by its columns' names."""

    def vector(self, name: str) -> Any:
        return np.array([value for key, value in self.items() if key.startswith(name + "[")])

    def by_label(self, name: str, labels: Any, rest: str = "") -> Any:
        return np.array([self[f"{name}[{label}{rest}]"] for label in labels])


def table(path: Path) -> dict[str, Any]:
    """Columns of numbers, or of text where any cell is not a number or all are whole."""

    def column(cells: list[str]) -> Any:
        try:
            return np.array(cells) if all(cell.isdigit() for cell in cells) else np.array(cells, dtype=float)
        except ValueError:
            return np.array(cells)

    with path.open(encoding="utf-8") as file:
        return {name: column(cells) for name, *cells in zip(*csv.reader(file), strict=True)}


def supernovae(folder: Path, p: Point) -> float:
    data = table(folder / "sn.csv")
    mean = make.distance_modulus(data["z"], data["zhel"], p["Om"], p["w0"], p["wa"]) + p["M"]
    covariance = stats.Covariance.from_cholesky(np.linalg.cholesky(np.load(folder / "cov.npy")))
    return float(stats.multivariate_normal(mean, covariance).logpdf(data["mb"]) - np.log(0.98 * 4 * 5 * 2))


def planets(folder: Path, p: Point) -> float:
    """The likelihood alone, which is what a nested run stores."""
    data, orbits = table(folder / "rv.csv"), zip(*map(p.vector, ["P", "K", "e", "w", "M0"]), strict=True)
    mean = p.by_label("gamma", data["inst"]) + sum(make.velocity(data["t"], *orbit) for orbit in orbits)
    return float(stats.norm(mean, np.hypot(data["err"], p.by_label("jit", data["inst"]))).logpdf(data["rv"]).sum())


def spectral_line(folder: Path, p: Point) -> float:
    data, template, shift = table(folder / "spec.csv"), table(folder / "template.csv"), 1 + p["z"]
    mean = np.polyval(p.vector("c")[::-1], (data["lam"] - 6600) / 100)
    mean *= np.interp(data["lam"] / shift, template["tl"], template["tf"])
    mean += p["A"] * np.exp(-(((data["lam"] - 6564.6 * shift) / p["s"]) ** 2) / 2)
    narrow, wide = (stats.norm(mean, factor * data["err"]).pdf(data["flux"]) for factor in (1, 10))
    prior = stats.norm(0, 10).logpdf(p.vector("c")).sum() + stats.beta(1, 20).logpdf(p["f"]) - np.log(0.01)
    prior += stats.loguniform(0.01, 100).logpdf(p["A"]) + stats.loguniform(0.3, 10).logpdf(p["s"])
    return float(prior + np.log((1 - p["f"]) * narrow + p["f"] * wide).sum())


def hierarchy(folder: Path, p: Point) -> float:
    data = table(folder / "obs.csv")
    noise = stats.t(p["nu"], p.by_label("a", data["group"]) + p["b"] * data["x"], p["sigma"])
    prior = stats.norm(0, [5, 2]).logpdf([p["g"], p["b"]]).sum() + stats.halfnorm.logpdf(p["tau"]) - p["sigma"]
    prior += stats.norm(p["g"], p["tau"]).logpdf(p.vector("a")).sum() + stats.gamma(2, scale=10).logpdf(p["nu"])
    return float(prior + np.where(data["limit"] == "True", noise.logcdf(data["y"]), noise.logpdf(data["y"])).sum())


def garch(folder: Path, p: Point) -> float:
    data = json.loads((folder / "returns.json").read_text())
    variances = [data["sigma1"] ** 2]
    for y in data["y"][:-1]:
        variances.append(p["a0"] + p["a1"] * (y - p["mu"]) ** 2 + p["b1"] * variances[-1])
    return float(stats.norm(p["mu"], np.sqrt(variances)).logpdf(data["y"]).sum())


def foreground(folder: Path, p: Point) -> float:
    nu, temperature = table(folder / "sky.csv").values()
    mean = (nu / 75) ** -2.5 * np.polyval(p.vector("a")[::-1], np.log(nu / 75))
    mean -= p["A"] * np.exp(-(((nu - p["nu0"]) / p["w"]) ** 2) / 2)
    prior = stats.norm([1750, 0, 0, 0, 0], 1000).logpdf(p.vector("a")).sum() - np.log(30 * 39)
    prior += stats.loguniform(1e-3, 1).logpdf(p["sigma"])
    return float(prior + stats.norm(mean, p["sigma"]).logpdf(temperature).sum())


def light_curve(folder: Path, p: Point) -> float:
    t, y, err = table(folder / "lc.csv").values()
    covariance = p["amp"] ** 2 * np.exp(-(np.subtract.outer(t, t) ** 2) / (2 * p["l"] ** 2)) + np.diag(err**2)
    prior = stats.loguniform([0.1, 1], [100, 300]).logpdf([p["amp"], p["l"]]).sum() + stats.norm(0, 10).logpdf(p["m"])
    return float(prior + stats.multivariate_normal(np.full(len(t), p["m"]), covariance).logpdf(y))


def epidemic(folder: Path, p: Point) -> float:
    days, sick = table(folder / "outbreak.csv").values()
    mean = make.infected(days, p["R0"], p["recovery"], p["first"])
    assert abs(optimize.brentq(lambda s: s - np.exp(p["R0"] * (s - 1)), 0, 1 / p["R0"]) - p["spared"]) < 1e-9
    prior = stats.lognorm(0.5, scale=[2, 0.25]).logpdf([p["R0"], p["recovery"]]).sum()
    prior += stats.loguniform(0.1, 100).logpdf(p["first"]) + stats.invgamma(2, scale=20).logpdf(p["phi"])
    return float(prior + stats.nbinom(p["phi"], p["phi"] / (p["phi"] + mean)).logpmf(sick.astype(int)).sum())


def survival(folder: Path, p: Point) -> float:
    clinics, data = table(folder / "clinics.csv"), table(folder / "patients.csv")
    levels = stats.norm(p["base"] + p["size"] * np.log(clinics["beds"].astype(float) / 100), p["spread"])
    prior = levels.logpdf(p.by_label("level", clinics["clinic"])).sum() + stats.halfnorm(0, 0.5).logpdf(p["spread"])
    prior += stats.norm([3, 0, 0]).logpdf([p["base"], p["size"], p["benefit"]]).sum()
    prior += stats.gamma(2).logpdf(p["shape"])
    scale = np.exp(p.by_label("level", data["clinic"]) + p["benefit"] * (data["arm"] == "drug"))
    times, months = stats.weibull_min(p["shape"], scale=scale), data["months"]
    return float(prior + np.where(data["status"] == "well", times.logsf(months), times.logpdf(months)).sum())


def ratings(folder: Path, p: Point) -> float:
    data, cuts, scales, r = table(folder / "tasting.csv"), p.vector("cuts"), p.vector("scales"), p["R[0,1]"]
    covariance = np.outer(scales, scales) * [[1, r], [r, 1]]
    prior = stats.norm(0, 3).logpdf(cuts).sum() + np.log(24) + np.log(0.75 * (1 - r**2))
    prior += stats.halfnorm(0, 1.5).logpdf([*scales, p["spread"]]).sum()
    prior += stats.multivariate_normal([0, 0], covariance).logpdf(p.vector("taste").reshape(-1, 2)).sum()
    prior += stats.norm(0, p["spread"]).logpdf(p.vector("quality")).sum()
    level, slope = (p.by_label("taste", data["judge"], rest) for rest in (",0", ",1"))
    liking = p.by_label("quality", data["wine"]) + level + slope * data["sugar"]
    edges, stars = np.array([-np.inf, *cuts, np.inf]), data["stars"].astype(int)
    return float(prior + np.log(special.expit(edges[stars] - liking) - special.expit(edges[stars - 1] - liking)).sum())


DENSITIES: list[Callable[[Path, Point], float]] = [
    *(supernovae, planets, spectral_line, hierarchy, garch, foreground, light_curve),
    *(epidemic, survival, ratings),
]


def check(folder: Path, density: Callable[[Path, Point], float], seed: int) -> bool:
    name = density.__name__
    truth = make.write(folder, [name], seed=seed)[name]
    summary = manychain(COMMANDS[name], folder / f"{name}.model", seed=seed, out=folder / name).summary
    # Each row has a weight, minus the log density, and the columns.
    rows = np.loadtxt(folder / name / "run.txt")
    rows = rows[np.random.default_rng(seed).choice(len(rows), POINTS, p=rows[:, 0] / rows[:, 0].sum())]
    found = summary["parameters"]
    error = max(abs(density(folder, Point(zip(found, row[2:], strict=True))) + row[1]) for row in rows)
    worst = max(abs(found[column]["mean"] - value) / found[column]["sd"] for column, value in truth.items())
    # Chance would take a normal posterior past this limit for one data set in a thousand.
    limit = stats.norm.isf(0.0005 / len(truth))
    figures = f"{summary['seconds']['total']:.1f} | {error:.0e} | {worst:.1f} ({limit:.1f})"
    print(f"| {name} | {summary['sampler']} | {figures} | {'yes' if summary['trusted'] else 'NO'} |", flush=True)
    print(*summary["warnings"], sep="\n", end="\n" * bool(summary["warnings"]), file=sys.stderr)
    return bool(error < MAX_ERROR and worst < limit and summary["trusted"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default=",".join(make.NAMES))
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    print("| Model | Sampler | Seconds | Error in the log density | Worst miss, in sds (limit) | Trusted |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        chosen = [density for density in DENSITIES if density.__name__ in arguments.only.split(",")]
        outcomes = [check(Path(folder), density, arguments.seed) for density in chosen]
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()
