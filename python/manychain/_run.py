"""Finished runs: their draws, their verdicts and their files."""

import html
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from . import _convert, _native
from ._flow import Flow
from ._layout import Floats
from ._model import Model
from ._native import InputError

PathLike = str | os.PathLike[str]


class Estimate(NamedTuple):
    """A value and its standard error."""

    mean: float
    sd: float


class Draws(Mapping[str, Floats]):
    """Arrays by a variable's name, such as `b`, or by an element's, such as `b[0]`.

    Scalars and elements are read-only views of the run's own memory. An array variable is gathered when asked for.
    """

    def __init__(self, model: Model, columns: Sequence[Floats], shape: tuple[int, ...]) -> None:
        self._places, self._shape = model._columns.places, shape
        self._columns = [column.reshape(shape) for column in columns]
        self._elements = dict(zip(model.column_names, self._columns, strict=True))

    def __getitem__(self, name: str) -> Floats:
        if name in self._elements:
            return self._elements[name]
        if name not in self._places:
            raise KeyError(f"the run has no `{name}`; it has {', '.join(self._places)}")
        place, shape = self._places[name]
        elements = np.stack(self._columns[place], axis=-1) if math.prod(shape) else np.empty(0)
        return elements.reshape(self._shape + shape)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, name: object) -> bool:
        return name in self._places or name in self._elements


class Run:
    """The result of `nested` or `sample`.

    `run["m"]` gives equally weighted posterior draws, of the shape (chain, draw, ...). A nested run has one chain of
    them, resampled from its weighted `points`.
    """

    def __init__(self, native: _native.Run, model: Model | None = None) -> None:
        self._native = native
        #: The model. After `load` it lacks any likelihood function.
        self.model = model or Model._of(native.model())
        #: What the command prints with `--json`.
        self.summary: dict[str, Any] = native.summary()

    @property
    def trusted(self) -> bool:
        """Whether every check passed. If not, `warnings` says which failed, and what to change."""
        return bool(self.summary["trusted"])

    @property
    def warnings(self) -> list[str]:
        """What failed, and what may surprise."""
        return list(self.summary["warnings"])

    @property
    def seed(self) -> int:
        """The seed, also when it was chosen at random."""
        return int(self.summary["seed"])

    @property
    def log_evidence(self) -> Estimate | None:
        """ln Z, from `nested` and from the `tempering` sampler."""
        return self._estimate("log_evidence")

    @property
    def refined_log_evidence(self) -> Estimate | None:
        """ln Z by importance sampling, with `refine=True`, unless `warnings` says why it is withheld."""
        return self._estimate("refined_log_evidence")

    def _estimate(self, key: str) -> Estimate | None:
        found = self.summary[key]
        return found and Estimate(found["mean"], found["sd"])

    @property
    def parameters(self) -> dict[str, dict[str, Any]]:
        """Each element's `mean`, `sd`, quantiles, `mcse`, `ess` and `rhat`."""
        return dict(self.summary["parameters"])

    @cached_property
    def points(self) -> Draws:
        """Every point, along one axis: a nested run's in the order that they died, or chain after chain."""
        return Draws(self.model, self._native.columns(), (len(self.weights),))

    @cached_property
    def weights(self) -> Floats:
        """The posterior weight of each of `points`. They sum to 1."""
        stats = dict(self._native.stats())
        return stats["weight"] if "weight" in stats else np.full(len(stats["lp"]), 1 / len(stats["lp"]))

    @cached_property
    def stats(self) -> dict[str, Floats]:
        """For chains, each draw's `lp`, `diverging` and the like, as (chain, draw). For a nested run, each
        point's `weight`, `log_likelihood` and `birth` contour."""
        chains = self._native.chains()
        return {name: values.reshape(chains, -1) if chains else values for name, values in self._native.stats()}

    @cached_property
    def draws(self) -> Draws:
        """Equally weighted posterior draws, of the shape (chain, draw, ...)."""
        chains = self._native.chains()
        if chains:
            return Draws(self.model, self._native.columns(), (chains, len(self.weights) // chains))
        count = max(1000, round(1 / np.square(self.weights).sum()))
        return Draws(self.model, list(self._native.resample(count).reshape(count, -1).T), (1, count))

    def __getitem__(self, name: str) -> Floats:
        return self.draws[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.points)

    def __contains__(self, name: object) -> bool:
        return name in self.points

    def table(self, format: str = "text") -> str:
        """The summary as `text`, `markdown`, `latex` or `csv`."""
        return self._native.table(format)

    def __repr__(self) -> str:
        return self.table() + "".join(f"warning: {warning}\n" for warning in self.warnings)

    def _repr_html_(self) -> str:
        def tagged(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        (heading, *rows), verdict = self._native.cells()
        lines = [line for line in self.table().splitlines() if line.startswith("ln Z = ")]
        body = "".join(f"<tr>{tagged('td', row)}</tr>" for row in rows)
        table = f"<div style='max-height: 30em; overflow: auto'><table><tr>{tagged('th', heading)}{body}</table></div>"
        # The classes keep a notebook from typesetting a label's dollar signs.
        opening = "<div class='tex2jax_ignore mathjax_ignore'>"
        return opening + tagged("strong", [verdict]) + tagged("p", self.warnings + lines) + table + "</div>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._native.to_bytes(),)

    def save(self, path: PathLike, *, pointwise: bool = False, predictive: bool = False) -> None:
        """Writes a run folder, which must be new or empty. `load` and the command read it."""
        self._native.save(path, pointwise, predictive)

    def report(self, path: PathLike, *, flow: Flow | None = None) -> None:
        """Writes one self-contained HTML page of the verdict, the table and the plots."""
        self._native.report(path, flow._native if flow else None)

    def loo(self) -> dict[str, Any]:
        """Leave-one-out cross-validation of the observed `~` statements, by Pareto-smoothed importance sampling."""
        return self._native.loo()

    def flow(
        self,
        *,
        seed: int | None = None,
        couplings: int | None = None,
        hidden: int | None = None,
        steps: int | None = None,
        batch: int | None = None,
        rate: float | None = None,
        threads: int | None = None,
    ) -> Flow:
        """Fits a normalising flow to the posterior. The options are those of `manychain flow`."""
        options = {name: value for name, value in locals().items() if name != "self"}
        return Flow(_native.Flow(self._native, options))

    def to_pandas(self) -> Any:
        """A DataFrame of the equally weighted draws, with a column for each element, indexed by chain and draw."""
        return _convert.to_pandas(self.draws._elements, self.draws._shape)

    def to_arviz(self, *, pointwise: bool = False, predictive: bool = False) -> Any:
        """The groups of `run.nc`: an `InferenceData` under ArviZ 0.x, and a `DataTree` under 1.x.

        `pointwise` adds `log_likelihood`, for `arviz.loo`, and `predictive` adds `posterior_predictive`.
        """
        return _convert.to_arviz(self._native, pointwise, predictive)

    def to_anesthetic(self) -> Any:
        """anesthetic's `NestedSamples`, or its `MCMCSamples`."""
        return _convert.to_anesthetic(self._native)

    def to_getdist(self) -> Any:
        """GetDist's `MCSamples`, with the labels and the priors' bounds."""
        return _convert.to_getdist(self._native)


def _unpickle(data: bytes) -> Run:
    return Run(_native.Run.from_bytes(data))


def load(path: PathLike) -> Run:
    """Reads the folder of a finished run."""
    return Run(_native.Run.load(path))


def _as_runs(runs: Sequence[Run | PathLike]) -> list[Run]:
    if isinstance(runs, Run | str | os.PathLike):
        raise InputError("give a list of runs, or of their folders")
    return [run if isinstance(run, Run) else load(run) for run in runs]


def merge(runs: Sequence[Run | PathLike]) -> Run:
    """Pools runs of one model with different seeds. The result is not trusted if they disagree."""
    loaded = _as_runs(runs)
    return Run(_native.Run.merge([run._native for run in loaded]), loaded[0].model if loaded else None)


def compare(runs: Mapping[str, Run | PathLike] | Sequence[Run | PathLike]) -> dict[str, Any]:
    """Log Bayes factors, model probabilities and LOO, as `manychain compare --json` gives them."""
    loaded = _as_runs(list(runs.values()) if isinstance(runs, Mapping) else runs)
    if isinstance(runs, Mapping):
        names = list(runs)
    else:
        names = [f"run {number}" if isinstance(run, Run) else str(run) for number, run in enumerate(runs, 1)]
    return _native.Run.compare([(name, run._native) for name, run in zip(names, loaded, strict=True)])
