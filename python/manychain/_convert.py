"""Runs as other libraries' objects. Each library is imported only when it is asked for."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _native
from ._layout import Floats


def to_pandas(columns: Mapping[str, Floats], shape: tuple[int, ...]) -> Any:
    import pandas

    index = pandas.MultiIndex.from_product([range(size) for size in shape], names=["chain", "draw"])
    return pandas.DataFrame({name: column.ravel() for name, column in columns.items()}, index=index)


def to_arviz(run: _native.Run, pointwise: bool, predictive: bool) -> Any:
    import arviz
    import xarray

    groups: dict[str, Any] = {}
    for group, name, axes, values, is_boolean in run.arrays(pointwise, predictive):
        coordinates = [(axis, labels or numbers) for axis, numbers, labels in axes]
        values = values.reshape([len(numbers) for _, numbers, _ in axes])
        dataset = groups.setdefault(group, xarray.Dataset(attrs={"inference_library": "manychain"}))
        dataset[name] = xarray.DataArray(values != 0 if is_boolean else values, coordinates)
    return arviz.InferenceData(**groups) if arviz.__version__.startswith("0.") else xarray.DataTree.from_dict(groups)


def to_anesthetic(run: _native.Run) -> Any:
    import anesthetic

    stats, headings = dict(run.stats()), run.headings()
    table: dict[str, Any] = {
        "data": np.column_stack(run.columns()),
        "columns": [name for name, *_ in headings],
        "labels": {name: f"${label}$" for name, label, *_ in headings},
    }
    if "lp" in stats:
        # Chains record the posterior density, which anesthetic would label as the likelihood.
        return anesthetic.MCMCSamples(**table)
    return anesthetic.NestedSamples(**table, logL=stats["log_likelihood"].copy(), logL_birth=stats["birth"].copy())


def to_getdist(run: _native.Run) -> Any:
    import getdist

    stats, headings, chains = dict(run.stats()), run.headings(), run.chains()
    rows = np.column_stack(run.columns())
    ranges = {
        name: [end if math.isfinite(end) else None for end in bounds] + ["periodic"] * is_periodic
        for name, _, bounds, _, is_periodic in headings
    }
    draws: dict[str, Any] = (
        {"samples": np.split(rows, chains), "loglikes": np.split(-stats["lp"], chains), "sampler": "mcmc"}
        if chains
        else {
            "samples": rows,
            "loglikes": -stats["log_likelihood"],
            "weights": stats["weight"].copy(),
            "sampler": "nested",
        }
    )
    names = [name + "*" * is_derived for name, _, _, is_derived, _ in headings]
    return getdist.MCSamples(**draws, names=names, labels=[label for _, label, *_ in headings], ranges=ranges)
