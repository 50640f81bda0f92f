"""A row of the comparison, and the checks of its answer."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import targets
from command import written_model


@dataclass
class Row:
    case: str
    ours: float
    peer: float
    target: float | None
    check: str
    is_right: bool
    is_rate: bool = True

    def __str__(self) -> str:
        ratio = self.ours / self.peer if self.is_rate else self.peer / self.ours
        target = f"{self.target:g}×" if self.target else "none"
        target += " (missed)" if self.target and ratio < self.target else ""
        check = self.check if self.is_right else f"WRONG: {self.check}"
        return f"| {self.case} | {self.ours:.3g} | {self.peer:.3g} | {ratio:.3g}× | {target} | {check} |"


def moment_check(summary: dict[str, Any], name: str, sd: float, mean: float = 0.0) -> tuple[str, bool]:
    """Whether a parameter has the given sd and mean, within its errors."""
    found = summary["parameters"][name]
    noise = 4 * found["mcse"]
    is_right = abs(found["mean"] - mean) < noise and abs(found["sd"] - sd) < 0.03 * sd + noise
    return f"{name} = {found['mean']:.3f} ± {found['mcse']:.3f}, sd {found['sd']:.3f} of {sd:.3g}", is_right


def gauss32() -> AbstractContextManager[Path]:
    return written_model("x[32] ~ mvnormal(0, covariance)", covariance=targets.GAUSS32_COVARIANCE)
