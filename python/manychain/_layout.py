"""Between rows of numbers and dicts of named arrays."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import InputError

Floats = NDArray[np.float64]
#: The one parameter of a model that has a prior transform.
CUBE = "unit_cube"


class Layout:
    """Where each variable's elements lie in a row."""

    def __init__(self, shapes: Iterable[tuple[str, Sequence[int]]]) -> None:
        self.places: dict[str, tuple[slice, tuple[int, ...]]] = {}
        self.width = 0
        for name, shape in shapes:
            start, self.width = self.width, self.width + math.prod(shape)
            self.places[name] = slice(start, self.width), tuple(shape)

    def split(self, rows: Floats) -> dict[str, Floats]:
        """Each variable as a contiguous array, whose first axis runs over the rows."""
        return {
            name: (rows[:, place].reshape(len(rows), *shape) if shape else rows[:, place.start]).copy()
            for name, (place, shape) in self.places.items()
        }

    def join(self, what: str, values: Any) -> Floats:
        """Rows from a dict of arrays, or from an array whose last axis runs over the elements."""
        if list(self.places) == [CUBE] and not (isinstance(values, Mapping) and CUBE in values):
            raise InputError(f'a prior transform cannot be undone, so give {what} in its cube, as {{"{CUBE}": ...}}')
        if not isinstance(values, Mapping):
            rows = np.asarray(values, dtype=float)
            if rows.ndim not in (1, 2) or rows.shape[-1] != self.width:
                raise InputError(f"{what} must be a dict, or have the shape (n, {self.width}), not {rows.shape}")
            return np.atleast_2d(rows)
        parts = []
        for name, (place, shape) in self.places.items():
            if name not in values:
                raise InputError(f"{what} has no `{name}`; it needs {', '.join(self.places)}")
            part = np.asarray(values[name], dtype=float)
            if shape not in (part.shape, part.shape[1:]):
                raise InputError(f"`{name}` in {what} must have the shape {shape} for each point, not {part.shape}")
            parts.append(part.reshape(1 if part.shape == shape else len(part), place.stop - place.start))
        counts = {len(part) for part in parts} - {1}
        if len(counts) > 1:
            raise InputError(f"the arrays in {what} are for different numbers of points: {sorted(counts)}")
        count = max(counts, default=1)
        return np.hstack([np.broadcast_to(part, (count, part.shape[1])) for part in parts])
