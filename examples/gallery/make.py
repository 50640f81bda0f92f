"""Makes the gallery's synthetic data, and records the values that made it in truths.json.

    python examples/gallery/make.py [--out FOLDER] [--scale 10] [--seed N] [NAME...]

It needs NumPy and SciPy. With --out, the models are copied beside their data.
"""

import argparse
import csv
import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import integrate, optimize

HERE = Path(__file__).resolve().parent
Truth = dict[str, float]


@dataclass
class Maker:
    folder: Path
    scale: float
    rng: np.random.Generator

    def rows(self, usual: int) -> int:
        return round(usual * self.scale)

    def table(self, name: str, columns: dict[str, Any]) -> None:
        with (self.folder / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def elements(name: str, values: Any, labels: list[str] | None = None) -> Truth:
    return {f"{name}[{labels[i] if labels else i}]": float(value) for i, value in enumerate(values)}


def distance_modulus(z: Any, zhel: Any, om: float, w0: float, wa: float) -> Any:
    def inverse_rate(share: float) -> Any:
        x = share * z
        dark = (1 + x) ** (3 * (1 + w0 + wa)) * np.exp(-3 * wa * x / (1 + x))
        return z / np.sqrt(om * (1 + x) ** 3 + (1 - om) * dark)

    return 5 * np.log10((1 + zhel) * 299792.458 / 70 * integrate.quad_vec(inverse_rate, 0, 1, epsrel=1e-12)[0]) + 25


def supernovae(make: Maker) -> Truth:
    rng, count = make.rng, make.rows(1700)
    z = np.sort(np.exp(rng.uniform(np.log(0.01), np.log(2.3), count)))
    zhel = z + rng.normal(0, 5e-4, count)
    systematics = 0.004 * rng.normal(size=(count, 20)) + 0.003 * np.cos(np.outer(np.log(z), np.arange(20) / 4))
    covariance = np.diag(rng.uniform(0.1, 0.2, count) ** 2) + systematics @ systematics.T
    noise = np.linalg.cholesky(covariance) @ rng.normal(size=count)
    make.table("sn.csv", {"z": z, "zhel": zhel, "mb": distance_modulus(z, zhel, 0.3, -1, 0) - 19.3 + noise})
    np.save(make.folder / "cov.npy", covariance)
    return {"Om": 0.3, "w0": -1, "wa": 0, "M": -19.3}


def velocity(t: Any, period: float, amplitude: float, e: float, w: float, start: float) -> Any:
    mean = (start + 2 * np.pi * (t - 2458500) / period) % (2 * np.pi)
    anomaly = np.array([optimize.brentq(lambda x, m=m: x - e * np.sin(x) - m, 0, 2 * np.pi, xtol=1e-14) for m in mean])
    true = 2 * np.arctan(np.sqrt((1 + e) / (1 - e)) * np.tan(anomaly / 2))
    return amplitude * (np.cos(true + w) + e * np.cos(w))


def planets(make: Maker) -> Truth:
    rng, count, names = make.rng, make.rows(200), ["HARPS", "HIRES", "ESPRESSO"]
    t, instrument = np.sort(2458500 + rng.uniform(-600, 600, count)), rng.integers(3, size=count)
    orbits = {"P": [37.2, 290.0], "K": [11.0, 18.0], "e": [0.25, 0.4], "w": [1.0, 4.0], "M0": [2.5, 3.3]}
    offsets, jitters, err = np.array([12.0, -30.0, 4.0]), np.array([1.5, 2.5, 1.0]), rng.uniform(0.8, 2, count)
    signal = sum(velocity(t, *orbit) for orbit in zip(*orbits.values(), strict=True))
    rv = rng.normal(offsets[instrument] + signal, np.hypot(err, jitters[instrument]))
    make.table("rv.csv", {"t": t, "rv": rv, "err": err, "inst": np.array(names)[instrument]})
    truth = elements("gamma", offsets, names) | elements("jit", jitters, names)
    return truth | {key: value for name, values in orbits.items() for key, value in elements(name, values).items()}


def spectral_line(make: Maker) -> Truth:
    rng, count, c = make.rng, make.rows(500), [5.0, 0.8, -0.3]
    knots = np.geomspace(6400, 6750, 700)
    dips = zip(rng.uniform(6450, 6700, 25), rng.uniform(0.05, 0.4, 25), strict=True)
    template = np.exp(-sum(depth * np.exp(-(((knots - centre) / 4) ** 2) / 2) for centre, depth in dips))
    lam, err = np.linspace(6500, 6700, count), rng.uniform(0.15, 0.25, count)
    line = 0.8 * np.exp(-(((lam - 6564.6 * 1.004) / 2.5) ** 2) / 2)
    mean = np.polynomial.polynomial.polyval((lam - 6600) / 100, c) * np.interp(lam / 1.004, knots, template) + line
    flux = rng.normal(mean, err * np.where(rng.random(count) < 0.04, 10, 1))
    make.table("spec.csv", {"lam": lam, "flux": flux, "err": err})
    make.table("template.csv", {"tl": knots, "tf": template})
    return elements("c", c) | {"A": 0.8, "z": 0.004, "s": 2.5, "f": 0.04}


def hierarchy(make: Maker) -> Truth:
    rng, count, names = make.rng, make.rows(900), [f"site {k + 1}" for k in range(85)]
    levels, x = rng.normal(1.5, 0.4, 85), rng.normal(size=count)
    group = np.concatenate([np.arange(85), rng.choice(85, count - 85, p=rng.dirichlet(np.ones(85)))])
    y = levels[group] - 0.7 * x + 0.6 * rng.standard_t(5, count)
    make.table("obs.csv", {"y": np.maximum(y, 0.1), "x": x, "group": np.array(names)[group], "limit": y < 0.1})
    return {"g": 1.5, "tau": 0.4, "b": -0.7, "sigma": 0.6, "nu": 5} | elements("a", levels, names)


def garch(make: Maker) -> Truth:
    y, variance = [], 0.5**2
    for noise in make.rng.normal(size=make.rows(200)):
        y.append(5 + np.sqrt(variance) * noise)
        variance = 1.5 + 0.5 * (y[-1] - 5) ** 2 + 0.3 * variance
    (make.folder / "returns.json").write_text(json.dumps({"y": y, "sigma1": 0.5}))
    return {"mu": 5, "a0": 1.5, "a1": 0.5, "b1": 0.3}


def foreground(make: Maker) -> Truth:
    nu, a = np.linspace(50, 100, make.rows(128)), [1750.0, -90.0, 25.0, -8.0, 3.0]
    sky = (nu / 75) ** -2.5 * np.polynomial.polynomial.polyval(np.log(nu / 75), a)
    make.table("sky.csv", {"nu": nu, "T": make.rng.normal(sky - 0.5 * np.exp(-(((nu - 78) / 5) ** 2) / 2), 0.025)})
    return elements("a", a) | {"A": 0.5, "nu0": 78, "w": 5, "sigma": 0.025}


def light_curve(make: Maker) -> Truth:
    rng, count = make.rng, make.rows(100)
    t, err = np.sort(rng.uniform(0, 600, count)), rng.uniform(0.2, 0.5, count)
    covariance = 3.0**2 * np.exp(-(np.subtract.outer(t, t) ** 2) / (2 * 25.0**2)) + np.diag(err**2)
    make.table("lc.csv", {"t": t, "y": 4 + np.linalg.cholesky(covariance) @ rng.normal(size=count), "err": err})
    return {"amp": 3, "l": 25, "m": 4}


def infected(days: Any, r0: float, recovery: float, first: float) -> Any:
    def flow(_: float, state: Any) -> list[float]:
        new = r0 * recovery * state[0] * state[1] / 5000
        return [-new, new - recovery * state[1]]

    return integrate.solve_ivp(flow, (0, days[-1]), [5000 - first, first], "DOP853", days, rtol=1e-11, atol=1e-11).y[1]


def epidemic(make: Maker) -> Truth:
    days = np.linspace(0, 60, make.rows(60) + 1)[1:]
    sick = make.rng.negative_binomial(15, 15 / (15 + infected(days, 2.4, 0.2, 4)))
    make.table("outbreak.csv", {"Day": days, "In bed (count)": sick})
    return {"R0": 2.4, "recovery": 0.2, "first": 4, "phi": 15}


def survival(make: Maker) -> Truth:
    rng, count = make.rng, make.rows(600)
    codes, beds = rng.permutation(20) + 101, rng.integers(30, 400, 20)
    levels = rng.normal(3 + 0.3 * np.log(beds / 100), 0.35)
    clinic, treated = rng.integers(20, size=count), rng.random(count) < 0.5
    relapse, leaving = np.exp(levels[clinic] + 0.4 * treated) * rng.weibull(1.4, count), rng.uniform(6, 72, count)
    make.table("clinics.csv", {"clinic": codes, "beds": beds})
    arm, status = np.where(treated, "drug", "placebo"), np.where(relapse < leaving, "relapsed", "well")
    months = np.minimum(relapse, leaving)
    make.table("patients.csv", {"clinic": codes[clinic], "months": months, "arm": arm, "status": status})
    truth = {"base": 3, "size": 0.3, "spread": 0.35, "benefit": 0.4, "shape": 1.4}
    return truth | elements("level", levels, [str(code) for code in codes])


def ratings(make: Maker) -> Truth:
    rng, count, cuts = make.rng, make.rows(1200), np.array([-2.5, -0.8, 0.7, 2.4])
    judges, wines = [f"судья {k + 1}" for k in range(30)], [f"cuvée {k + 1}" for k in range(40)]
    taste = rng.normal(size=(30, 2)) @ np.linalg.cholesky([[1, 0.4], [0.4, 0.64]]).T
    quality, sugar = rng.normal(0, 1.2, 40), rng.normal(size=40)
    judge, wine = rng.integers(30, size=count), rng.integers(40, size=count)
    liking = quality[wine] + taste[judge, 0] + taste[judge, 1] * sugar[wine] + rng.logistic(size=count)
    names = {"judge": np.array(judges)[judge], "wine": np.array(wines)[wine]}
    make.table("tasting.csv", names | {"sugar": sugar[wine], "stars": 1 + np.searchsorted(cuts, liking)})
    truth = elements("cuts", cuts) | elements("scales", [1, 0.8]) | elements("quality", quality, wines)
    return truth | {"R[0,1]": 0.5, "spread": 1.2}


JOBS: list[Callable[[Maker], Truth]] = [
    *(supernovae, planets, spectral_line, hierarchy, garch, foreground, light_curve),
    *(epidemic, survival, ratings),
]
NAMES = [job.__name__ for job in JOBS]


def write(folder: Path, names: list[str], scale: float = 1, seed: int = 1) -> dict[str, Truth]:
    """Writes some jobs' files, and gives the values that made them."""
    folder.mkdir(parents=True, exist_ok=True)
    truths = {}
    for name in names:
        if folder.resolve() != HERE:
            shutil.copy(HERE / f"{name}.model", folder)
        index = NAMES.index(name)
        truths[name] = JOBS[index](Maker(folder, scale, np.random.default_rng([seed, index])))
    return truths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--out", type=Path, default=HERE)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"there is no job named {', '.join(sorted(unknown))}")
    truths = write(arguments.out, arguments.names or NAMES, arguments.scale, arguments.seed)
    (arguments.out / "truths.json").write_text(json.dumps(truths, indent=1, ensure_ascii=False), encoding="utf-8")


if __name__ == "__main__":
    main()
