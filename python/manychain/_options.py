"""The keywords of `nested`, `sample` and `resume`. docs/sampling.md has their meanings and defaults."""

import os
import secrets
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Literal, TypedDict

from numpy.typing import ArrayLike

Sampler = Literal[
    "auto", "coordinate", "hit-and-run", "block", "ensemble", "stretch", "elliptical", "metropolis", "tempering",
    "hmc", "nuts", "chees", "laps", "pathfinder",
]  # fmt: skip


class ResumeOptions(TypedDict, total=False):
    """Where a run works, and how it is watched."""

    device: str | int | Sequence[str | int] | None
    threads: int | None
    executor: Executor | None
    points_per_task: int | None
    checkpoint_every: float | None
    progress: bool | None


class CommonOptions(ResumeOptions, total=False):
    """What every new run takes."""

    seed: int | None
    refine: bool
    precision: Literal["auto", "f32", "f64"]
    runs: int | None
    out: str | os.PathLike[str] | None
    pointwise: bool
    predictive: bool


class NestedOptions(CommonOptions, total=False):
    """The settings of nested sampling."""

    live: int | None
    delete: int | None
    steps: int | None
    stop: float | None
    depth: float | None


class ChainOptions(CommonOptions, total=False):
    """The settings of chains. One that the chosen sampler does not have is an error."""

    sampler: Sampler
    chains: int | None
    warmup: int | None
    draws: int | None
    init: Literal["prior", "paths", "pathfinder"] | None
    starts: Mapping[str, ArrayLike] | ArrayLike | None
    centring: Literal["auto", "written"] | None
    steps: int | None
    interval: Literal["stepping-out", "doubling"] | None
    width: float | None
    max_expansions: int | None
    precondition: Literal["none", "warmup", "pathfinder"] | ArrayLike | None
    blocks: Sequence[Sequence[str]] | None
    moves: str | Mapping[str, float] | None
    rungs: int | None
    metric: str | None
    target_acceptance: float | None
    acceptance_mean: str | None
    step_size: float | None
    max_depth: int | None
    leapfrogs: int | None
    jitter: str | None
    criterion: str | None
    empirical: bool
    adam_rate: float | None


def fresh_seed() -> int:
    """One that JSON's readers keep whole, also with a run's number added."""
    return secrets.randbits(52)
