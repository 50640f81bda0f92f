"""The functions that start and resume runs."""

import math
import operator
import warnings
from collections.abc import Mapping
from typing import Any, Unpack

from . import _job, _native
from ._data import flat_numbers
from ._model import Model
from ._native import InputError, SamplingWarning
from ._options import ChainOptions, NestedOptions, ResumeOptions, fresh_seed
from ._run import PathLike, Run, load
from ._runs import start_many


def nested(model: Model | PathLike, **options: Unpack[NestedOptions]) -> Run:
    """Finds the evidence and the posterior by nested sampling.

    Args:
        model: A model, or what `Model` takes as its source.
        live: Live points. The error of ln Z falls as the root of their number.
        delete: Points to delete and replace at a time: by default half. It is the size of a likelihood's batches.
        steps: Fixes the slice steps in each replacement, which otherwise grow when the run's checks ask.
        stop: Ends the run when the live points hold less than this share of the evidence.
        depth: Goes on at least until ln X = -depth, to reach a spike that the stopping rule cannot see.
        refine: Also finds ln Z by importance sampling: a far smaller error, and a check.
        seed: Makes the run repeatable on one device. Otherwise one is chosen, and recorded.
        device: "auto", "cpu", "gpu", or a place in `devices()`. With `runs`, a list of them to take in turn.
        precision: "auto", "f32" or "f64".
        threads: CPU threads: by default one for each core.
        executor: A `concurrent.futures.Executor` or a Dask client, for the likelihood function's calls or, with
            `runs`, for whole runs. The draws do not depend on it.
        points_per_task: The most points that one task takes to a worker: by default 1.
        runs: Makes this many independent runs, with consecutive seeds, and merges them.
        out: Saves the run in this new or empty folder, with checkpoints as it goes. With `runs`, it gets a folder
            for each, and one named `merged`.
        pointwise: Also saves each observed point's log likelihood.
        predictive: Also saves predictive draws of the observed data.
        checkpoint_every: The seconds between checkpoints.
        progress: Whether to show a bar: by default on a terminal and in a notebook.

    Raises:
        InputError: For an option or a model that cannot be used. A likelihood's own exception comes as it was
            raised, with the values that it was called with as its `parameters`.

    Warns:
        SamplingWarning: For each of the run's `warnings`.
    """
    return _announced(_start(_as_model(model), True, dict(options)))


def sample(model: Model | PathLike, **options: Unpack[ChainOptions]) -> Run:
    """Draws from the posterior with many chains.

    It takes the options of `nested` from `refine` on, and those of each sampler by the names that
    `manychain sample --help` lists, with underscores for hyphens.

    Args:
        model: A model, or what `Model` takes as its source.
        sampler: How chains move. "auto" chooses from the model, and says why in the summary's notes.
        chains: Chains, walkers, ladders or Pathfinder's paths.
        warmup: Draws that each chain discards while it is tuned.
        draws: Draws that each chain keeps. Without this and `warmup`, a run goes on until it has converged or its
            budget is spent.
        starts: Where chains start: a dict of (n, ...) arrays, or rows of the parameters' elements. By default
            there are as many chains as points.
        precondition: Where a slice sampler's scales come from: a name, or a covariance matrix.
        blocks: Lists of the parameters that the `block` sampler moves together.
        moves: An ensemble's move, or a dict from moves to their shares.
    """
    model, plain = _as_model(model), dict(options)
    if plain.get("starts") is not None:
        plain["starts"] = model._parameters.join("`starts`", plain["starts"]).ravel().tolist()
    if not isinstance(plain.get("precondition"), str | None):
        plain["precondition"] = flat_numbers("precondition", plain["precondition"])
    if isinstance(moves := plain.get("moves"), str | Mapping):
        plain["moves"] = [(moves, 1)] if isinstance(moves, str) else list(moves.items())
    return _announced(_start(model, False, plain))


def resume(
    path: PathLike, model: Model | None = None, *, depth: float | None = None, **options: Unpack[ResumeOptions]
) -> Run:
    """Takes up the run in a folder from its last checkpoint. It ends as it would have without the break.

    Args:
        path: The folder that `out` named.
        model: The model that the run began with. It is needed if the likelihood is a function.
        depth: Takes a nested run on at least until ln X = -depth, also if it had finished.
    """
    if depth is None and _native.Run.is_finished(path):
        return _announced(load(path) if model is None else _of_model(load(path), model))
    model = model or Model._of(_native.Run.read_model(path))
    plain = {"depth": depth, **options}
    return _announced(
        _job.run_here(model, lambda own, rest, watcher: _native.resume(own, rest, path, watcher), plain, path)
    )


def _of_model(run: Run, model: Model) -> Run:
    """A finished run, if the model still gives its density at its likeliest point."""
    is_nested = "lp" not in run.stats
    heights = run.stats["log_likelihood" if is_nested else "lp"].ravel()
    at = int(heights.argmax())
    if model.source == run.model.source and model.shapes == run.model.shapes:
        density = model.log_density({name: run.points[name][at] for name in model._parameters.places})
        slack = 0.5 if run.summary["precision"] == "f32" else 1e-3
        if math.isclose(density.likelihood if is_nested else sum(density), heights[at], rel_tol=1e-6, abs_tol=slack):
            return Run(run._native, model)
    raise InputError("the run has finished, and its model has changed since; `load` reads it, or start a new run")


def _as_model(model: Model | PathLike) -> Model:
    return model if isinstance(model, Model) else Model(model)


def _start(model: Model, is_nested: bool, options: dict[str, Any]) -> Run:
    for name in ("seed", "runs", "points_per_task"):
        if hasattr(options.get(name), "__index__"):
            options[name] = operator.index(options[name])
    if options.get("seed") is None:
        options["seed"] = fresh_seed()
    count = options.pop("runs", None)
    return _job.start(model, is_nested, options) if count is None else start_many(model, is_nested, count, options)


def _announced(run: Run) -> Run:
    for warning in run.warnings:
        warnings.warn(warning if run.trusted else f"the run is not trusted: {warning}", SamplingWarning, stacklevel=3)
    return run
