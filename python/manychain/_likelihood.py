"""A likelihood function as one run's sampler calls it: here, or on an executor's workers."""

from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np
from numpy.typing import NDArray

from ._function import Function
from ._layout import Floats
from ._progress import Watcher
from ._workers import Tasks

Tickets = NDArray[np.uintp]
#: Answers, by whether they have a gradient and by their point's bytes.
Answers = dict[tuple[bool, bytes], bytes]
_CHECKED = 8
#: A function that has answered so often is quick enough to ask again.
_KEPT = 1_000_000


class BlackBox:
    """Calls the function on the thread that runs the sampler."""

    def __init__(self, function: Function, watcher: Watcher) -> None:
        self.function, self.watcher = function, watcher

    def abilities(self) -> tuple[bool, bool, bool]:
        """Whether it has a gradient, is slow, and derives values."""
        return bool(self.function.gradient), not self.function.is_vectorized, self.function.transform is not None

    def open(self, wants_gradient: bool) -> Callable[[Tickets, Floats], tuple[Tickets, Floats]]:
        """A function from tickets and their points to at least one ticket and its answer."""

        def answer(rows: Floats) -> Floats:
            answers = self.function(rows, wants_gradient)
            self.watcher.count(len(rows))
            return answers.ravel()

        def call(tickets: Tickets, values: Floats) -> tuple[Tickets, Floats]:
            rows = values.reshape(len(tickets), -1)
            if self.function.is_vectorized:
                return tickets, answer(rows)
            # One point at a time keeps the progress bar moving.
            return tickets, np.concatenate([answer(row) for row in rows[:, None]])

        return call

    def derive(self, values: Floats) -> Floats:
        """The prior transform of rows that lie end to end."""
        return self.function.derive(values.reshape(-1, self.function.layout.width)).ravel()

    def close(self) -> None:
        """Ends the run's calls."""


class SpreadBlackBox(BlackBox):
    """Sends each point to a worker as soon as its chain asks, so that no chain waits for another.

    It keeps its answers. A run with the same seed asks for the same points, so it can replay one that lost a worker.
    """

    def __init__(self, function: Function, watcher: Watcher, executor: Executor, chunk: int, earlier: Answers) -> None:
        super().__init__(function, watcher)
        self._chunk, self._earlier = chunk, earlier
        self._tasks: Tasks[tuple[Tickets, Floats]] | None = Tasks(executor)
        self._answers: Answers = {}
        self._is_checked = self.has_lost_a_worker = False

    def open(self, wants_gradient: bool) -> Callable[[Tickets, Floats], tuple[Tickets, Floats]]:
        return lambda tickets, values: self._exchange(tickets, values, wants_gradient)

    def _check_earlier(self) -> None:
        """Forgets the earlier answers if the function no longer gives the latest few of them."""
        assert self._tasks is not None
        sample, self._is_checked = list(self._earlier.items())[-_CHECKED:], True
        for index, ((has_gradient, point), _) in enumerate(sample):
            row = np.frombuffer(point)[None]
            self._tasks.submit((np.array([index], dtype=np.uintp), row), self.function, row, has_gradient)
        while len(self._tasks):
            for (places, _), outcome in self._tasks.ended():
                then = np.frombuffer(sample[places[0]][1])
                # Sums may round otherwise in a batch of another size.
                is_same = not outcome.error and np.allclose(outcome.value, then, 1e-12, 1e-6, equal_nan=True)
                if not (is_same or outcome.is_lost):
                    self._earlier = {}

    def _exchange(self, tickets: Tickets, values: Floats, wants_gradient: bool) -> tuple[Tickets, Floats]:
        assert self._tasks is not None
        rows = values.reshape(len(tickets), self.function.layout.width)
        if self._earlier and not self._is_checked:
            self._check_earlier()
        known = [self._earlier.get((wants_gradient, row.tobytes())) for row in rows]
        is_new = np.array([answer is None for answer in known], dtype=bool)
        done, answers = [tickets[~is_new]], [np.frombuffer(b"".join(filter(None, known)))]
        tickets, rows = tickets[is_new], rows[is_new]
        for start in range(0, len(rows), self._chunk):
            part = slice(start, start + self._chunk)
            self._tasks.submit((tickets[part], rows[part]), self.function, rows[part], wants_gradient)

        failures = []
        for (tickets, rows), outcome in self._tasks.ended(wait=not len(done[0])):
            if outcome.error is not None:
                failures.append(outcome)
                continue
            done.append(tickets)
            answers.append(outcome.value)
            for row, answer in zip(rows, outcome.value, strict=True) if len(self._answers) < _KEPT else ():
                self._answers[wants_gradient, row.tobytes()] = answer.tobytes()
            self.watcher.count(len(rows))
        for failure in failures[:1]:
            assert failure.error is not None
            self.has_lost_a_worker = failure.is_lost
            raise failure.error
        return np.concatenate(done), np.concatenate(answers, axis=None)

    def known(self) -> Answers:
        """Every answer, of this run and of the one that it replays."""
        return self._earlier | self._answers

    def close(self) -> None:
        if self._tasks is not None:
            self._tasks.cancel()
        # The run's model outlives this, and must not hold the executor or the answers.
        self._tasks, self._earlier, self._answers = None, {}, {}
