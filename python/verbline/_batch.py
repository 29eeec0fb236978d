"""Runs the files of one bulk operation side by side.

`concurrent.futures` would not do: it takes no work in an `atexit` handler, and Python waits for its
threads even after Ctrl-C.
"""

import threading
from collections.abc import Callable
from types import TracebackType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing_extensions import Self

_MOST_THREADS = 16
# In seconds. A wait with no limit misses a signal that has come just before it.
_SIGNAL_CHECK = 0.05

_thread = threading.local()


def check_not_interrupted() -> None:
    """Only the main thread hears of Ctrl-C. This passes it on to the threads of its batch."""
    batch: Batch | None = getattr(_thread, "batch", None)
    if batch is not None and batch.is_interrupted:
        raise KeyboardInterrupt


class Batch:
    """The first failure is raised, and what has not begun by then never does."""

    def __init__(self) -> None:
        self.is_interrupted = False
        self._failures: list[BaseException] = []
        self._running: list[threading.Thread] = []
        self._places = threading.Semaphore(_MOST_THREADS)

    def _run(self, work: Callable[[], object]) -> None:
        _thread.batch = self
        try:
            work()
        except BaseException as failure:  # noqa: BLE001
            self._failures.append(failure)
        finally:
            self._places.release()

    def _raise_any_failure(self) -> None:
        if self._failures:
            raise self._failures[0]

    def add(self, work: Callable[[], object]) -> None:
        while not self._places.acquire(timeout=_SIGNAL_CHECK):
            pass
        self._raise_any_failure()
        thread = threading.Thread(target=self._run, args=[work], name="verbline", daemon=True)
        try:
            thread.start()
        except RuntimeError:
            # Python is shutting down, or has no more threads to give.
            self._places.release()
            work()
        else:
            self._running = [other for other in self._running if other.is_alive()]
            self._running.append(thread)

    def __enter__(self) -> "Self":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        exception: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if exception is not None and not isinstance(exception, Exception):
            self.is_interrupted = True
            return
        try:
            for thread in self._running:
                while thread.is_alive():
                    thread.join(_SIGNAL_CHECK)
        except BaseException:
            self.is_interrupted = True
            raise
        if exception is None:
            self._raise_any_failure()
