"""The progress bar, and notice of a run that will be long."""

import sys
import time
from datetime import timedelta
from typing import Any

# A bar shows once a run has taken this many seconds.
_DELAY = 0.5
# A run is announced if it will take this many evaluations of a function, or this many seconds.
_MANY = 1_000_000
_LONG = 60.0
# Calls are timed over this many points or seconds before anything is said.
_TIMED = (256, 2.0)


class Watcher:
    """Follows one run."""

    def __init__(self, progress: bool | None) -> None:
        self._is_shown = _is_watched() if progress is None else progress
        self._bar: Any = None
        self._started = time.monotonic()
        self._next_draw = self._started + _DELAY
        self._fraction, self._stage = 0.0, ""
        self._calls, self._expected, self._announced = 0, 0.0, 0.0

    def tell(self, note: str) -> None:
        """Says something that the user should know before the run ends."""
        (self._bar.write if self._bar else print)(f"note: {note}", file=sys.stderr)

    def expect(self, calls: float) -> None:
        """Takes a guess at the evaluations of the likelihood."""
        self._expected = calls

    def count(self, calls: int) -> None:
        """Notes that the likelihood has answered for more points."""
        self._calls += calls
        now = time.monotonic()
        if self._calls > self._announced and (self._calls >= _TIMED[0] or now - self._started >= _TIMED[1]):
            self._announce(now - self._started)
        if now >= self._next_draw:
            self._draw()

    def _announce(self, elapsed: float) -> None:
        calls = self._expected if self._calls < self._expected else 2 * self._calls
        seconds = calls * elapsed / self._calls
        if calls >= _MANY or seconds >= _LONG:
            self.tell(
                f"this run may evaluate the likelihood at about {float(f'{calls:.2g}'):,.0f} points, which would take "
                f"{timedelta(seconds=round(seconds))}; fewer `live`, `chains` or `draws` shorten it, "
                "`executor` spreads it, and `out` lets it be resumed"
            )
        self._announced = calls

    def show(self, fraction: float, is_warming_up: bool, log_evidence: float | None) -> None:
        """Takes the sampler's own account of how far it is."""
        stage = "warming up" if is_warming_up else "sampling"
        self._fraction, self._stage = fraction, stage if log_evidence is None else f"ln Z so far {log_evidence:.2f}"
        if time.monotonic() >= self._next_draw:
            self._draw()

    def _draw(self) -> None:
        self._next_draw = time.monotonic() + 0.15
        if not self._is_shown:
            return
        if self._bar is None:
            from tqdm import tqdm

            layout = "{bar:30} {percentage:3.0f}% [{elapsed}<{remaining}{postfix}]"
            self._bar = tqdm(total=1.0, initial=self._fraction, bar_format=layout, leave=False)
        self._bar.n = min(self._fraction, 1.0)
        parts = [self._stage, self._calls and f"{self._calls:,} evaluations"]
        self._bar.set_postfix_str("; ".join(part for part in parts if part))

    def close(self) -> None:
        """Clears the bar."""
        if self._bar is not None:
            self._bar.close()


def _is_watched() -> bool:
    """Whether standard error is a notebook's, or a terminal."""
    return type(sys.stderr).__module__.startswith("ipykernel") or (sys.stderr is not None and sys.stderr.isatty())
