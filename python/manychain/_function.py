"""Calls a user's likelihood, in the form that they wrote it, and checks what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._layout import Floats, Layout
from ._native import InputError

_SCALAR_HINT = "; if it takes one point at a time, pass `vectorized=False`"


def _numbers(what: str, result: Any, shape: tuple[int, ...], hint: str = "") -> Floats:
    if type(result) is np.ndarray and result.shape == shape and result.dtype.char == "d":
        return result
    if hasattr(result, "detach"):
        result = result.detach().cpu()
    if isinstance(result, np.ma.MaskedArray):
        result = np.ma.filled(result.astype(float), np.nan)
    try:
        values = np.asarray(result)
    except (ValueError, TypeError):
        values = np.asarray(None)
    if values.dtype.kind not in "fiu":
        raise InputError(f"{what} must return real numbers, but returned {result!r:.200}")
    if values.shape != shape and not (shape == () and values.size == 1):
        raise InputError(f"{what} must return the shape {shape} here, but returned {values.shape}{hint}")
    return values.astype(float, copy=False).reshape(shape)


@dataclass(frozen=True)
class Function:
    """A likelihood as a function of rows. Workers get a copy, so it holds only what they need."""

    loglike: Callable[..., Any]
    #: True if `loglike` returns its gradient too.
    gradient: Callable[..., Any] | bool
    is_vectorized: bool
    layout: Layout
    #: Whether it takes a dict, rather than one array.
    takes_names: bool
    transform: Callable[..., Any] | None = None
    fixed: Mapping[str, Floats] = field(default_factory=dict)

    def __call__(self, rows: Floats, wants_gradient: bool) -> Floats:
        """A row for each: the log likelihood, and then its gradient if that is wanted."""
        return self._each(rows, lambda points: self._answer(self._transformed(points), wants_gradient))

    def derive(self, rows: Floats) -> Floats:
        """The prior transform of each row."""
        return self._each(rows, self._transformed)

    def _each(self, rows: Floats, call: Callable[[Floats], Floats]) -> Floats:
        return call(rows) if self.is_vectorized else np.array([call(row) for row in rows])

    def _transformed(self, points: Floats) -> Floats:
        if self.transform is None:
            return points
        return _numbers("`prior_transform`", self._ask(self.transform, points), points.shape)

    def _argument(self, points: Floats) -> Any:
        """A copy, which the function is free to change."""
        if not self.takes_names:
            return points.copy()
        named = self.layout.split(np.atleast_2d(points))
        for name, value in self.fixed.items():
            named[name] = np.repeat(value[None], len(points) if self.is_vectorized else 1, axis=0)
        return named if self.is_vectorized else {name: value[0] for name, value in named.items()}

    def _ask(self, function: Callable[..., Any], points: Floats) -> Any:
        try:
            return function(self._argument(points))
        except Exception as error:
            argument = self._argument(points)
            error.__dict__["parameters"] = argument
            which = f"a batch of {len(points)} points{_SCALAR_HINT}" if self.is_vectorized else "one point"
            with np.printoptions(threshold=12, floatmode="unique", legacy="1.25" if np.__version__ >= "2" else False):
                error.add_note(f"The function was called with {argument!r}, now the error's `parameters`: {which}.")
            raise

    def _answer(self, points: Floats, wants_gradient: bool) -> Floats:
        result, slopes, count = self._ask(self.loglike, points), None, points.shape[:-1]
        if self.gradient is True:
            if not (isinstance(result, tuple | list) and len(result) == 2):
                raise InputError("with `gradient=True`, the likelihood must return a pair: its value and its gradient")
            result, slopes = result
        values = _numbers("the likelihood", result, count, _SCALAR_HINT if self.is_vectorized else "")[..., None]
        if not wants_gradient:
            return values
        if callable(self.gradient):
            slopes = self._ask(self.gradient, points)
        if not self.takes_names:
            return np.concatenate([values, _numbers("the gradient", slopes, points.shape)], axis=-1)
        parts = [values]
        for name, (_, shape) in self.layout.places.items():
            if not (isinstance(slopes, Mapping) and name in slopes):
                raise InputError(f"the gradient must be a dict with an array for each parameter, and has no `{name}`")
            parts.append(_numbers(f"the gradient for `{name}`", slopes[name], count + shape).reshape(*count, -1))
        return np.concatenate(parts, axis=-1)
