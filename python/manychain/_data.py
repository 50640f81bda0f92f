"""Hands arrays, columns and files to a model's builder."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._native import Builder, InputError

# Beyond this, two whole numbers can be one float.
_LARGEST_EXACT = 2**53


def add_data(builder: Builder, data: Any) -> None:
    """Takes only the columns that the model asks for, so the others may hold anything."""
    is_several = isinstance(data, list | tuple) and not any(isinstance(part, int | float) for part in data)
    found: dict[str, Any] = {}
    for part in data if is_several else [data]:
        if isinstance(part, str | os.PathLike):
            builder.data_file(part)
            continue
        keys = _keys(part)
        for name, header in builder.wanted():
            key = name if name in keys and header not in keys else header
            if keys.count(key) + (name in found) > 1:
                raise InputError(f"the data has more than one column named `{key}`")
            if key in keys:
                found[name] = part[key]
    for name, given in found.items():
        _add_column(builder, name, given)


def _keys(data: Any) -> list[Any]:
    if hasattr(data, "columns"):
        return list(getattr(data, "column_names", None) or data.columns)
    if getattr(getattr(data, "dtype", None), "names", None):
        return list(data.dtype.names)
    if isinstance(data, Mapping):
        return list(data)
    raise InputError(f"`data` must be a dict of arrays, a DataFrame or a file's path, not {type(data).__name__}")


def _add_column(builder: Builder, name: str, given: Any) -> None:
    def refuse(reason: str) -> InputError:
        return InputError(f"the array `{name}` {reason}")

    if hasattr(given, "toarray"):
        raise refuse("is sparse; give its `toarray()`")
    try:
        values = np.ma.asarray(given) if not hasattr(given, "isna") else np.ma.asarray(np.asarray(given))
    except (ValueError, TypeError) as error:
        raise refuse(f"is not a regular array: {error}") from error
    missing = np.asarray(given.isna()) if hasattr(given, "isna") else np.ma.getmaskarray(values)
    cells = np.asarray(values)
    # NumPy turns a NaN among labels into text.
    if cells.dtype.kind in "OUS" and isinstance(given, list | tuple):
        cells = np.asarray(given, dtype=object)
    if cells.dtype.kind == "O" and not missing.any():
        missing = np.vectorize(lambda cell: cell is None or cell != cell, otypes=[bool])(cells)
    if missing.any():
        place = np.argwhere(np.atleast_1d(missing))[0].tolist()
        raise refuse(f"has a missing or masked value at {place}; fill it in, or drop its row from all the data")
    kind = getattr(given, "dtype", None)
    if getattr(kind, "ordered", False) or (hasattr(kind, "categories") and cells.dtype.kind == "O"):
        order = given.dtype.categories.tolist() if given.dtype.ordered else []
        builder.labels(name, [str(cell) for cell in given.tolist()], [str(label) for label in order])
        return
    if cells.dtype.kind == "O":
        cells = np.array(cells.tolist())
    if cells.dtype.kind in "iu" and cells.ndim == 1 and np.abs(cells.astype(float)).max(initial=0) > _LARGEST_EXACT:
        builder.labels(name, cells.astype(str).tolist(), [])
    elif cells.dtype.kind in "biuf":
        builder.numbers(name, np.asarray(cells, dtype=float, order="C"), cells.dtype.kind == "b")
    elif cells.dtype.kind in "UST" and cells.ndim == 1:
        builder.labels(name, [cell.decode() if isinstance(cell, bytes) else cell for cell in cells.tolist()], [])
    else:
        raise refuse(f"holds {cells.dtype} in the shape {cells.shape}; give real numbers, or one column of labels")


def flat_numbers(name: str, given: Any) -> list[float]:
    """An option's numbers, row after row."""
    try:
        return list(map(float, np.ma.filled(np.ma.asarray(given, dtype=float), np.nan).ravel()))
    except (ValueError, TypeError) as error:
        raise InputError(f"`{name}` must be a number or an array of numbers, not {given!r}") from error
