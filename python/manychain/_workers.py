"""Tasks on a `concurrent.futures.Executor`, which does all the scheduling."""

import queue
import traceback
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ._native import InputError

Key = TypeVar("Key")


@dataclass
class Outcome:
    """What became of a task."""

    value: Any = None
    error: BaseException | None = None
    #: Whether the error is the executor's, as when a worker died, rather than the task's own.
    is_lost: bool = False


def _attempt(task: Callable[..., Any], *arguments: Any) -> Outcome:
    try:
        return Outcome(task(*arguments))
    except Exception as error:
        error.add_note("On the worker:\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip())
        return Outcome(error=error)


def as_executor(given: Any) -> Executor:
    """Takes a Dask client too."""
    executor: Executor = given.get_executor(pure=False) if hasattr(given, "get_executor") else given
    if not hasattr(executor, "submit"):
        raise InputError(f"`executor` must be a concurrent.futures.Executor, not {type(given).__name__}")
    return executor


class Tasks(Generic[Key]):
    """Tasks under way, whose outcomes come in the order that they end."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._pending: dict[Future[Outcome], Key] = {}
        self._ended: queue.SimpleQueue[Future[Outcome]] = queue.SimpleQueue()

    def __len__(self) -> int:
        return len(self._pending)

    def submit(self, key: Key, task: Callable[..., Any], *arguments: Any) -> None:
        """An executor that refuses the task has lost it."""
        try:
            future = self._executor.submit(_attempt, task, *arguments)
        except Exception as error:
            future = Future()
            future.set_exception(error)
        self._pending[future] = key
        future.add_done_callback(self._ended.put)

    def ended(self, wait: bool = True) -> list[tuple[Key, Outcome]]:
        """All that have ended; with `wait`, at least one."""
        outcomes: list[tuple[Key, Outcome]] = []
        while not self._ended.empty() or (wait and not outcomes):
            try:
                # Without a limit, Ctrl-C does not end the wait on every system.
                future = self._ended.get(timeout=0.2)
            except queue.Empty:
                continue
            try:
                outcome = future.result()
            except Exception as error:
                if "pickle" in str(error) or "local object" in str(error):
                    error.add_note("Workers get the function by pickle, so define it at the top of a module.")
                outcome = Outcome(error=error, is_lost=True)
            outcomes.append((self._pending.pop(future), outcome))
        return outcomes

    def cancel(self) -> None:
        """Withdraws the tasks that have not begun."""
        for future in self._pending:
            future.cancel()
