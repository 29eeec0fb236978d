"""Runs the files of one bulk operation side by side.

`concurrent.futures` would not do: it takes no work in an `atexit` handler, and Python waits for its
threads even after Ctrl-C.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator

_MOST_THREADS = 16
# In seconds. A wait with no limit misses a signal that has come just before it.
_SIGNAL_CHECK_INTERVAL = 0.05

_this_thread = threading.local()


def check_not_interrupted() -> None:
    """Only the main thread hears of Ctrl-C. This passes it on to the threads of its batch."""
    batch: Batch | None = getattr(_this_thread, "batch", None)
    if batch is not None and batch.is_interrupted:
        raise KeyboardInterrupt


class Batch:
    """Work that runs in threads. The first failure is raised, and no more is begun after it."""

    def __init__(self) -> None:
        self.is_interrupted = False
        self._failures: list[BaseException] = []
        self._running: list[threading.Thread] = []
        self._free_threads = threading.Semaphore(_MOST_THREADS)

    def _run(self, work: Callable[[], object]) -> None:
        _this_thread.batch = self
        try:
            work()
        except BaseException as failure:  # noqa: BLE001
            self._failures.append(failure)
        finally:
            self._free_threads.release()

    def _raise_any_failure(self) -> None:
        if self._failures:
            raise self._failures[0]

    def add(self, work: Callable[[], object]) -> None:
        while not self._free_threads.acquire(timeout=_SIGNAL_CHECK_INTERVAL):
            pass
        self._raise_any_failure()
        thread = threading.Thread(target=self._run, args=[work], name="verbline", daemon=True)
        try:
            thread.start()
        except RuntimeError:
            # Python is shutting down, or has no more threads to give.
            self._free_threads.release()
            work()
        else:
            self._running = [other for other in self._running if other.is_alive()]
            self._running.append(thread)

    def _join(self) -> None:
        try:
            for thread in self._running:
                while thread.is_alive():
                    thread.join(_SIGNAL_CHECK_INTERVAL)
        except BaseException:
            self.is_interrupted = True
            raise

    @classmethod
    @contextlib.contextmanager
    def running(cls) -> Iterator["Batch"]:
        """At its end this waits for the work, even after an error, but not after Ctrl-C."""
        batch = cls()
        try:
            yield batch
        except Exception:
            batch._join()
            raise
        except BaseException:
            batch.is_interrupted = True
            raise
        batch._join()
        batch._raise_any_failure()
