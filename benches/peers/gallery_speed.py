"""Times the gallery through the command, at its usual size and at ten times the rows, beside NumPyro.

    python benches/peers/gallery_speed.py [--only NAME,...] [--usual] [--alone] [--posteriordb FOLDER]

Rates are the least ESS of any parameter over the seconds of the whole command. NumPyro's are over its warm-up and
sampling, without its compilation. It also times the loading of a table with a million rows.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import posteriordb
from command import Run, manychain
from gallery import COMMANDS, make
from numpyro_side import MODELS, best_rate

# A dense covariance costs the square or the cube of its rows. Ten times 1,700 would pass the limit on an array,
# and a Gaussian process of 1,000 points takes too long for a routine benchmark.
SCALES = {name: [1.0, 10.0] for name in make.NAMES} | {"supernovae": [1.0, 0.1], "light_curve": [1.0, 5.0]}
# Nested sampling's usual effort takes minutes at 200 epochs, so both sizes get the same lighter one.
OPTIONS = {"planets": {"live": 200, "steps": 48}}
# NumPyro's draws, and as many steps of warm-up. The slowest cases get fewer.
DRAWS = 1000
FEWER_DRAWS = {("light_curve", 5.0): 200}
# For each posterior, the keys whose rows are repeated, and those that count them.
ROWS = {
    "arK": (["y"], "T"),
    "diamonds": (["X", "Y"], "N"),
    "eight_schools_noncentered": (["y", "sigma"], "J"),
    "garch11": (["y"], "T"),
    "gp_regr": (["x", "y"], "N"),
    "hmm_example": (["y"], "N"),
    "kidscore_interaction": (["kid_score", "mom_hs", "mom_iq"], "N"),
    "lotka_volterra": (["ts", "y"], "N"),
    "low_dim_gauss_mix": (["y"], "N"),
    "gp_pois_regr": (["x", "k"], "N"),
}


def report(name: str, scale: float, run: Run, peer: float | None = None) -> None:
    rate = min(own["ess"] for own in run.summary["parameters"].values() if own["ess"]) / run.wall_seconds
    beside = f"{peer:.3g} | {rate / peer:.1f}" if peer else " | "
    sampler = run.summary["sampler"] + ("" if run.summary["trusted"] else ", not trusted")
    print(f"| {name} | {scale:g} | {sampler} | {run.wall_seconds:.2f} | {rate:.0f} | {beside} |", flush=True)


def time_posterior(source: Path, scratch: Path, name: str, scale: int) -> None:
    model, _, path = posteriordb.arguments_of(source, name)
    data: dict[str, Any] = json.loads(Path(str(path)).read_text())
    keys, count = ROWS[name]
    longer = data | {key: data[key] * scale for key in [*keys, count]}
    if "x" in keys:
        # Repeats at the same inputs would tell a Gaussian process that it has no noise.
        period = max(data["x"]) - min(data["x"]) + data["x"][1] - data["x"][0]
        longer["x"] = [x + period * copy for copy in range(scale) for x in data["x"]]
    (scratch / "data.json").write_text(json.dumps(longer))
    report(name, scale, manychain("sample", model, data=scratch / "data.json", seed=1))


def time_loading(folder: Path) -> float:
    """Seconds to read a million rows, compile a model of them and take one draw."""
    rng, rows = np.random.default_rng(1), 1_000_000
    sites = np.char.add("site ", rng.integers(100, size=rows).astype(str))
    columns = {"x": rng.normal(size=rows), "y": rng.normal(size=rows), "site": sites}
    make.Maker(folder, 1, rng).table("long.csv", columns)
    model = folder / "long.model"
    model.write_text('data x, y, site from "long.csv"\nm ~ normal(0, 1)\nderived u = x @ y + sum(site == "site 1")\n')
    return manychain("sample", model, chains=1, warmup=0, draws=1).wall_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default=",".join([*make.NAMES, *ROWS]))
    parser.add_argument("--usual", action="store_true", help="the usual size alone")
    parser.add_argument("--alone", action="store_true", help="without NumPyro")
    parser.add_argument("--posteriordb", type=Path, help="time these too, from a folder with reference/posteriordb")
    arguments = parser.parse_args()
    sizes = 1 if arguments.usual else 2
    print("| Model | Rows × | Sampler | Seconds | ESS/s | NumPyro's ESS/s | Ratio |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in arguments.only.split(","):
            for scale in SCALES.get(name, [])[:sizes]:
                truth = make.write(folder, [name], scale)[name]
                run = manychain(COMMANDS[name], folder / f"{name}.model", seed=1, **OPTIONS.get(name, {}))
                draws, has_peer = FEWER_DRAWS.get((name, scale), DRAWS), name in MODELS and not arguments.alone
                report(name, scale, run, best_rate(name, folder, truth, draws) if has_peer else None)
            for times in [1, 10][:sizes] if arguments.posteriordb and name in ROWS else []:
                time_posterior(arguments.posteriordb, folder, name, times)
        print(f"\nA table of a million rows loads in {time_loading(folder):.2f} s.")


if __name__ == "__main__":
    main()
