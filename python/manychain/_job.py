"""One run in this process."""

import warnings
from collections.abc import Callable
from typing import Any

from . import _native
from ._likelihood import BlackBox, SpreadBlackBox
from ._model import Model
from ._native import InputError, SamplingWarning
from ._progress import Watcher
from ._run import Run
from ._workers import as_executor

#: Starts or resumes a run, and gives it with the reason if its files could not be written.
Launch = Callable[[_native.Model, dict[str, Any], Watcher], tuple[_native.Run, str | None]]


def _black_box(model: Model, options: dict[str, Any], watcher: Watcher) -> BlackBox | None:
    executor, chunk = options.pop("executor", None), options.pop("points_per_task", None)
    if executor is None:
        if chunk is not None:
            raise InputError("`points_per_task` needs an `executor`")
        return None if model._function is None else BlackBox(model._function, watcher)
    if model._function is None:
        raise InputError("a model in text has no calls to spread over an `executor`; add `runs=N` to spread whole runs")
    if not isinstance(chunk, int | None) or (chunk is not None and chunk < 1):
        raise InputError(f"`points_per_task` must be a whole number from 1 up, not {chunk!r}")
    seed, answers = model._unfinished
    earlier = answers if options.get("seed", seed) == seed else {}
    return SpreadBlackBox(model._function, watcher, as_executor(executor), chunk or 1, earlier)


def run_here(model: Model, launch: Launch, options: dict[str, Any], folder: Any) -> Run:
    """`options` has a seed, unless the run is resumed from `folder`."""
    if options.get("device") is not None:
        options["device"] = str(options["device"])
    watcher = Watcher(options.pop("progress", None))
    black_box = _black_box(model, options, watcher)
    seed = options.get("seed", model._unfinished[0])
    try:
        native, unsaved = launch(
            model._native.with_black_box(black_box) if black_box else model._native, options, watcher
        )
    except BaseException as error:
        if isinstance(black_box, SpreadBlackBox) and black_box.has_lost_a_worker and black_box.known():
            model._unfinished = seed, black_box.known()
            again = f"resume {folder}" if folder else f"run it again with seed={seed}"
            error.add_note(
                f"This model keeps the likelihood's {len(model._unfinished[1])} finished evaluations: "
                f"{again} on a working executor to go on from them."
            )
        elif folder is not None and _native.Run.is_resumable(folder):
            error.add_note(f"manychain.resume({str(folder)!r}) takes the run up from its last checkpoint.")
        raise
    finally:
        watcher.close()
        if black_box:
            black_box.close()
    model._unfinished = None, {}
    if unsaved:
        warnings.warn(f"{unsaved}; the run is in memory, and its `save` can write it elsewhere", SamplingWarning, 4)
    return Run(native, model)


def start(model: Model, is_nested: bool, options: dict[str, Any]) -> Run:
    """A new run, with options as `_native.start` takes them, and those of this module."""
    out = options.pop("out", None)
    return run_here(model, lambda own, rest, watcher: _native.start(own, is_nested, rest, out, watcher), options, out)
