"""Times every stage of every sampler, on models that no default was tuned to, from tiny to huge.

    python benches/peers/sweep.py [--device cpu|gpu] [--only TEXT]

Set-up, warm-up and sampling are the library's own times, as a Rust caller gets them. Each model's data is simulated, so
z is how many posterior sds its first parameter's true value lies from the mean.
"""

import argparse
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, get_args

import command
import manychain
import numpy as np
from manychain._options import Sampler

T = TypeVar("T")
#: A model's name, its text, its data, and its first parameter's true value.
Problem = tuple[str, str, dict[str, Any], float]


def decay(rows: int) -> Problem:
    rng, t = np.random.default_rng(rows), np.linspace(0, 5, rows)
    source = "rate ~ lognormal(0, 1)\nlevel ~ normal(3, 3)\ny ~ normal(level * exp(-rate * t), 0.3)"
    return f"decay, {rows:,} rows", source, {"t": t, "y": rng.normal(4 * np.exp(-0.7 * t), 0.3)}, 0.7


def robust(rows: int, width: int) -> Problem:
    rng = np.random.default_rng(rows + width)
    design = rng.normal(size=(rows, width)) + 0.5 * rng.normal(size=(rows, 1))
    y = design @ rng.normal(size=width) + 0.8 * rng.standard_t(4, rows)
    source = f"scale ~ halfnormal(2)\nw[{width}] ~ normal(0, 1)\ny ~ student_t(4, X @ w, scale)"
    return f"robust, {rows:,} rows", source, {"X": design, "y": y}, 0.8


def counts(groups: int) -> Problem:
    rng, g = np.random.default_rng(groups), np.repeat(np.arange(groups), 4)
    n = rng.poisson(np.exp(rng.normal(1, 0.5, groups)[g]))
    source = "tau ~ halfnormal(1)\nmu ~ normal(0, 2)\na[g] ~ normal(mu, tau)\nn ~ poisson_log(a[g])"
    return f"counts, {4 * groups:,} rows", source, {"g": g, "n": n}, 0.5


def cases() -> Iterator[tuple[Problem, str, dict[str, Any]]]:
    for sampler in get_args(Sampler):
        yield robust(200, 9), "sample", {"sampler": sampler}
    for problem in decay(10), decay(1000), decay(100_000), robust(200, 9), counts(28):
        yield problem, "nested", {}
    for problem in decay(10), decay(1000), decay(100_000), robust(2000, 99), counts(28), counts(248), counts(2498):
        yield problem, "sample", {}
    yield decay(1_000_000), "sample", {"chains": 8, "warmup": 50, "draws": 100}
    for chains in 4, 256, 65_536:
        yield counts(28), "sample", {"chains": chains} | ({"draws": 20} if chains > 1000 else {})
    for live in 100, 10_000, 1_000_000:
        yield decay(10), "nested", {"live": live}


def timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def in_seconds(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.3f}" if value < 0.1 else f"{value:.2g}"


def measure(problem: Problem, name: str, options: dict[str, Any], folder: Path) -> list[str]:
    _, source, data, truth = problem
    for key, values in data.items():
        np.save(folder / f"{key}.npy", values)
    path, out = folder / "sweep.model", folder / "run"
    path.write_text("".join(f'data {key} from "{key}.npy"\n' for key in data) + source)
    model, load = timed(lambda: manychain.Model(f"data {', '.join(data)}\n{source}", data))
    run, in_python = timed(lambda: getattr(manychain, name)(model, seed=1, **options))
    _, files = timed(lambda: run.save(out))
    _, report = timed(lambda: subprocess.run([command.BINARY, "report", out], check=True, capture_output=True))
    _, flow = timed(lambda: run.flow(seed=1)) if model.dimension <= 100 else (None, np.nan)
    whole, own = command.manychain(name, path, seed=1, **options), run.summary["seconds"]
    stages = [own["setup"], own["warmup"], own["sampling"]]
    times = [load, *stages, own["total"] - sum(stages), files, report, flow, load + in_python, whole.wall_seconds]
    first = next(iter(run.parameters.values()))
    least = min(found["ess"] for found in run.parameters.values())
    kinds = {"nested": "live", "pathfinder": "paths", "mcmc": "chains"}
    size = next(f"{run.summary[kind][key]:,} {key}" for kind, key in kinds.items() if run.summary.get(kind))
    return [
        str(model.dimension), f"{run.summary['sampler']}, {size}", *(in_seconds(value) for value in times),
        f"{least:.0f}", f"{(truth - first['mean']) / first['sd']:.1f}", "yes" if run.trusted else "no",
    ]  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", default="", help="the cases whose model, command or options hold this text")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", manychain.SamplingWarning)
    heads = "Model,d,Sampler,Load,Set-up,Warm-up,Sampling,Checks,Files,Report,Flow,Python,Command,ESS,z,Trusted"
    print(f"| {heads.replace(',', ' | ')} |\n{'|---' * (heads.count(',') + 1)}|")
    for problem, name, options in cases():
        if arguments.only in f"{problem[0]} {name} {options}":
            with tempfile.TemporaryDirectory() as folder:
                cells = measure(problem, name, options | {"device": arguments.device}, Path(folder))
            print(f"| {problem[0]} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
