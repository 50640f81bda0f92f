"""Independent runs, here or on an executor's workers, merged into one."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ._job import start
from ._model import Model
from ._native import InputError, SamplingWarning
from ._progress import Watcher
from ._run import Run, merge
from ._workers import Outcome, Tasks, as_executor


def _outcomes(
    model: Model, is_nested: bool, jobs: list[dict[str, Any]], executor: Any
) -> Iterator[tuple[int, Outcome]]:
    if executor is None:
        for index, options in enumerate(jobs):
            yield index, Outcome(start(model, is_nested, options))
        return
    tasks: Tasks[int] = Tasks(as_executor(executor))
    try:
        for index, options in enumerate(jobs):
            tasks.submit(index, start, model, is_nested, options)
        while len(tasks):
            yield from tasks.ended()
    finally:
        tasks.cancel()


def start_many(model: Model, is_nested: bool, count: int, options: dict[str, Any]) -> Run:
    """Run i has the seed plus i. Workers need no shared disk: each run comes back whole, and is saved from here."""
    if not isinstance(count, int) or count < 1:
        raise InputError(f"`runs` must be a whole number from 1 up, not {count!r}")
    if not isinstance(options["seed"], int):
        raise InputError(f"`seed` must be a whole number from 0 up, not {options['seed']!r}")
    executor, devices, out = (options.pop(name, None) for name in ("executor", "device", "out"))
    extras = {name: options.pop(name, False) for name in ("pointwise", "predictive")}
    if count > 1 and options.get("sampler") == "pathfinder":
        raise InputError("Pathfinder's runs do not merge; give it more paths, as `chains`, in place of `runs`")
    if out is None and any(extras.values()):
        raise InputError("`pointwise` and `predictive` need `out`")
    if executor is not None and options.keys() & {"checkpoint_every", "points_per_task"}:
        raise InputError("with `runs`, a worker makes a whole run, with no `checkpoint_every` or `points_per_task`")
    if out is not None:
        out = Path(out)
        out.mkdir(parents=True, exist_ok=True)
        if any(out.glob("seed-*")):
            raise InputError(
                f"{out} already holds runs; `resume` any that has not finished, make the rest in a new folder with "
                "other seeds, and `merge` them all"
            )
        if any(out.iterdir()):
            raise InputError(f"{out} already holds files, and a run never overwrites any; name a new folder")
    devices = devices if isinstance(devices, list | tuple) and devices else [devices]
    watcher = Watcher(options.pop("progress", None))
    jobs = [
        options | {"seed": options["seed"] + index, "device": devices[index % len(devices)], "progress": False}
        for index in range(count)
    ]
    if out is not None and executor is None:
        jobs = [job | {"out": out / f"seed-{job['seed']}"} for job in jobs]
    finished: dict[int, Run] = {}
    lost: dict[int, BaseException] = {}
    try:
        for index, outcome in _outcomes(model, is_nested, jobs, executor):
            if outcome.error is None:
                finished[index] = outcome.value
                if out is not None and executor is not None:
                    finished[index].save(out / f"seed-{finished[index].seed}")
            elif outcome.is_lost:
                lost[index] = outcome.error
            else:
                raise outcome.error
            watcher.show(len(finished) / count, False, None)
        if not finished:
            raise lost[0]
        runs = [finished[index] for index in sorted(finished)]
        merged = Run((merge(runs) if len(runs) > 1 else runs[0])._native, model)
        if out is not None:
            merged.save(out / "merged", **extras)
    except BaseException as error:
        if finished:
            error.__dict__["runs"] = list(finished.values())
            error.add_note(f"{len(finished)} runs had finished. They are the error's `runs`, which `merge` takes.")
        raise
    finally:
        watcher.close()
    if lost:
        seeds = sorted(options["seed"] + index for index in lost)
        message = f"the runs with the seeds {seeds} were lost ({next(iter(lost.values()))!r}); the rest are merged"
        warnings.warn(message, SamplingWarning, stacklevel=4)
    return merged
