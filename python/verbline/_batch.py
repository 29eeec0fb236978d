"""Runs the files of one bulk operation side by side."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from types import TracebackType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing_extensions import Self

_THREADS = 16


class Batch:
    """The first failure is raised, and what has not begun by then never does."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_THREADS, "verbline")
        self._unfinished: deque[Future[object]] = deque()

    def add(self, work: Callable[[], object]) -> None:
        if len(self._unfinished) >= 2 * _THREADS:
            self._unfinished.popleft().result()
        self._unfinished.append(self._threads.submit(work))

    def __enter__(self) -> "Self":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        exception: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        is_interrupted = isinstance(exception, KeyboardInterrupt)
        try:
            while self._unfinished and exception is None:
                self._unfinished.popleft().result()
        except KeyboardInterrupt:
            is_interrupted = True
            raise
        finally:
            self._threads.shutdown(wait=not is_interrupted, cancel_futures=True)
