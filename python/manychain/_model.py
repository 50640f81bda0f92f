"""Models."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._data import add_data, flat_numbers
from ._function import Function
from ._layout import CUBE, Layout
from ._likelihood import Answers, BlackBox
from ._native import Builder, InputError
from ._progress import Watcher


class LogDensity(NamedTuple):
    """The two parts of a log posterior density, each with its constants."""

    prior: float
    likelihood: float


class Model:
    """Priors and a likelihood, compiled once for any number of runs.

    There are four ways to give one::

        Model(source, data={"x": x, "y": y})                # all in text; it runs on any device
        Model(priors, loglike=f)                            # f: a dict of (n, ...) arrays in, (n,) out
        Model(loglike=f, prior_transform=t, ndim=3)         # as in dynesty
        Model(log_density=f, ndim=3)                        # as in emcee; pass `starts` to `sample`

    Args:
        source: The model's text, a model file's path, or the name of a built-in model.
        data: What the `data` statements ask for: a dict of arrays, a DataFrame, a file's path, or a list of those.
        set: New values for `const` statements.
        fix: Values that replace parameters' priors. `loglike` gets them beside the parameters.
        loglike: A function to add to the log likelihood. It is never called outside the prior.
        gradient: A function that takes what the likelihood takes and returns its gradient in the same form, or
            True if the likelihood returns both as a pair.
        vectorized: Whether the functions take many points at a time, along a first axis. By default they do with
            `source`, and otherwise do not.
        prior_transform: A function from the unit cube to the parameters, in place of priors in text.
        log_density: The log posterior density up to a constant, in place of priors and a likelihood.
        ndim: The number of parameters, for `prior_transform` and `log_density`. They are the vector `x`.
        names: A name for each of those parameters, in place of `x`.

    Raises:
        InputError: For a slip in the text or the data. It names the line.
    """

    _function: Function | None
    _parameters: Layout

    def __init__(
        self,
        source: str | os.PathLike[str] | None = None,
        data: Any = None,
        *,
        set: Mapping[str, ArrayLike] | None = None,
        fix: Mapping[str, ArrayLike] | None = None,
        loglike: Callable[..., Any] | None = None,
        gradient: Callable[..., Any] | bool | None = None,
        vectorized: bool | None = None,
        prior_transform: Callable[..., Any] | None = None,
        log_density: Callable[..., Any] | None = None,
        ndim: int | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        functions = {"loglike": loglike, "prior_transform": prior_transform, "log_density": log_density}
        for name, function in (functions | {"gradient": None if isinstance(gradient, bool) else gradient}).items():
            if function is not None and not callable(function):
                raise InputError(f"`{name}` must be a function, not {type(function).__name__}")
        given = [name for name, function in functions.items() if function is not None]
        takes_names = source is not None
        if source is None:
            if given not in (["loglike", "prior_transform"], ["log_density"]):
                raise InputError("a model needs `source`, or `loglike` with `prior_transform`, or `log_density` alone")
            if prior_transform is not None and gradient:
                raise InputError("a `gradient` cannot pass through `prior_transform`; write the priors as text")
            if fix:
                raise InputError("`fix` is for priors in text; put the value in the function, and lower `ndim`")
            source = _plain_source(ndim, names, prior_transform is not None)
        elif given not in ([], ["loglike"]) or ndim is not None or names is not None:
            raise InputError("`prior_transform`, `log_density`, `ndim` and `names` are for a model without `source`")
        elif not given and (gradient or vectorized is not None):
            raise InputError("`gradient` and `vectorized` are for `loglike`; a model in text has its own gradient")

        # The text of any model has a call or a second line in it.
        is_text = isinstance(source, str) and re.search(r"[(\n]", source) and not os.path.isfile(source)
        builder = Builder(str(source)) if is_text else Builder.open(source)
        if data is not None:
            add_data(builder, data)
        for name, values in (set or {}).items():
            builder.set(name, flat_numbers(name, values))
        declared = {name: shape for name, shape, _ in builder.build().variables()} if fix and loglike else {}
        numbers = {name: flat_numbers(name, values) for name, values in (fix or {}).items()}
        for name, flat in numbers.items():
            builder.fix(name, flat)
        self._adopt(builder.build(), None)
        if (function := log_density or loglike) is not None:
            fixed = {name: np.resize(flat, declared[name]) for name, flat in numbers.items()}
            is_vectorized = takes_names if vectorized is None else vectorized
            self._function = Function(
                function, gradient or False, is_vectorized, self._parameters, takes_names, prior_transform, fixed
            )

    def _adopt(self, native: _native.Model, function: Function | None) -> None:
        self._native = native
        self._function = function
        #: The seed of a run that lost a worker, and the answers that it had got.
        self._unfinished: tuple[int | None, Answers] = None, {}
        variables = native.variables()
        self._columns = Layout((name, shape) for name, shape, _ in variables)
        self._parameters = Layout((name, shape) for name, shape, is_derived in variables if not is_derived)

    @classmethod
    def _of(cls, native: _native.Model | bytes, function: Function | None = None) -> Self:
        model = cls.__new__(cls)
        model._adopt(_native.Model.from_bytes(native) if isinstance(native, bytes) else native, function)
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._native.to_bytes(), self._function)

    def _whole(self) -> _native.Model:
        """With its function, for a few calls."""
        if self._function is None:
            return self._native
        return self._native.with_black_box(BlackBox(self._function, Watcher(progress=False)))

    @property
    def source(self) -> str:
        """The model's text."""
        return self._native.source()

    @property
    def dimension(self) -> int:
        """The number of parameter elements."""
        return self._parameters.width

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each parameter, in the order declared, and then of each derived value."""
        return {name: shape for name, (_, shape) in self._columns.places.items()}

    @property
    def column_names(self) -> list[str]:
        """The name of each of their elements, such as `m`, `b[0]` or `a[label]`."""
        return self._native.column_names()

    def log_density(self, point: Mapping[str, ArrayLike] | ArrayLike) -> LogDensity:
        """The log prior and the log likelihood at one point: a dict, or the elements in the order declared."""
        return LogDensity(*self._whole().log_density(self._parameters.join("the point", point).ravel().tolist()))

    def check(self, seed: int = 0) -> dict[str, Any]:
        """Tries the likelihood at 1,000 draws from the prior, and its gradient against finite differences."""
        return self._whole().check(seed)

    def __repr__(self) -> str:
        shapes = [name + (str(list(shape)) if shape else "") for name, shape in self.shapes.items()]
        return f"<manychain.Model {self._native.name()!r}: {', '.join(shapes)}>"


def _plain_source(ndim: int | None, names: Sequence[str] | None, is_transformed: bool) -> str:
    count = len(names) if ndim is None and names is not None else ndim
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"give the number of parameters as `ndim`, from 1 up, or their `names`; `ndim` is {ndim!r}")
    if names is not None and (len(names) != count or not all(str(name).isidentifier() for name in names)):
        raise InputError(f"`names` must be {count} names of letters, digits and underscores, not {names!r}")
    if not is_transformed:
        return "".join(f"{name} ~ flat()\n" for name in names or [f"x[{count}]"])
    places = [(name, f"[{index}]") for index, name in enumerate(names)] if names else [("x", "")]
    derived = "".join(f"derived {name} = {CUBE}{index}\n" for name, index in places)
    return f"{CUBE}[{count}] ~ uniform(0, 1)\n# The prior transform replaces these values.\n{derived}"


def models() -> dict[str, str]:
    """The text of each built-in model, by the name that `Model` takes."""
    return dict(_native.built_in_models())
