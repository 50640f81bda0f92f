"""What the Python package costs beside the command, and how busy it keeps workers."""

import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import command
import manychain
from rows import Row, moment_check

WORKERS, SLEEP = 16, 0.02


def text_rows(device: str, _: object) -> Iterator[Row]:
    """Both times run from the model's text to its summary, and leave out the process's own start."""
    cases = [("nested", "line"), ("nested", "gaussian"), ("sample", "eight_schools"), ("sample", "funnel")]
    for name, model in cases:
        ours, theirs, is_same = [], [], True
        for seed in range(9):
            start = time.perf_counter()
            run = getattr(manychain, name)(manychain.Model(model), seed=seed, device=device)
            ours.append(time.perf_counter() - start)
            summary = command.manychain(name, model, seed=seed, device=device).summary
            theirs.append(summary["seconds"]["total"])
            is_same &= run.parameters == summary["parameters"]
        times = sorted(ours)[4], sorted(theirs)[4]
        yield Row(f"{name} {model}, s from Python and in Rust", *times, 0.91, "the same draws", is_same, is_rate=False)


def sleeping(point: dict[str, Any]) -> float:
    time.sleep(SLEEP)
    return float(-2 * (point["x"] ** 2).sum())


def worker_rows(*_: object) -> Iterator[Row]:
    """Default settings. A worker is busy only while it sleeps, so all that a task costs counts as idle."""
    model = manychain.Model("x[2] ~ uniform(-5, 5)", loglike=sleeping, vectorized=False)
    for start in manychain.nested, manychain.sample:
        with ProcessPoolExecutor(WORKERS) as pool:
            began = time.perf_counter()
            run = start(model, executor=pool, seed=1)
            busy = run.summary["evaluations"] * SLEEP / (time.perf_counter() - began)
        check = moment_check(run.summary, "x[0]", 0.5)
        yield Row(f"{start.__name__}, 20 ms a call, busy workers and all workers", busy, WORKERS, 0.8, *check)
