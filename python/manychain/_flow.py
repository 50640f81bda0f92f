"""Normalising flows."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from . import _native
from ._layout import Floats
from ._model import Model
from ._native import InputError, SamplingWarning
from ._options import fresh_seed


class Flow:
    """A density fitted to a run's posterior, from `Run.flow`. It needs no likelihood."""

    def __init__(self, native: _native.Flow) -> None:
        self._native, self._model = native, Model._of(native.model())
        #: How well it fits draws that it was not trained on, as `manychain flow --json` gives it.
        self.fit: dict[str, Any] = native.fit()
        for warning in self.fit["warnings"]:
            warnings.warn(warning, SamplingWarning, stacklevel=3)

    @classmethod
    def load(cls, path: str | os.PathLike[str], model: Model | None = None) -> "Flow":
        """Reads a file that `save` wrote, given its model, or the flow that `manychain flow` left in a run folder."""
        native = _native.Flow.in_folder(path) if model is None else _native.Flow.load(path, model._whole())
        if native is None:
            raise InputError(f"{path} is not a run folder with a flow; for a flow's own file, give its model too")
        return cls(native)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the flow as JSON."""
        self._native.save(path)

    def draw(self, count: int, *, seed: int | None = None) -> dict[str, Floats]:
        """Independent draws of each parameter and derived value, of the shape (count, ...)."""
        rows = self._native.draw(count, fresh_seed() if seed is None else seed)
        return self._model._columns.split(rows.reshape(count, self._model._columns.width))

    def log_density(self, points: Mapping[str, ArrayLike] | ArrayLike) -> Floats:
        """The normalised log density of each point: from a dict of (n, ...) arrays, or from rows of elements."""
        return self._native.log_densities(self._model._parameters.join("the points", points).ravel())
