"""Files that are open for writing.

A write that ends in an exception or a kill leaves what was there before. Wrappers, such as pandas'
or a compressor, close a file without saying why, so `close` looks at what is going on around it.
"""

import contextlib
import errno
import inspect
import io
import logging
import os
import sys
import threading
from collections.abc import Iterator
from types import TracebackType
from typing import TYPE_CHECKING

from . import _native
from ._batch import check_not_interrupted
from ._draft import Draft

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_log = logging.getLogger("verbline")

# Anything but `bytes` is copied in pieces of this size.
_COPY_SIZE = 1 << 20


def _is_in_finalizer() -> bool:
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "__del__":
        frame = frame.f_back
    return frame is not None


class WriterContext:
    """Has a `with` block tell its file of any exception. Python's own files only call `close`."""

    def _close_after(self, exception: BaseException | None) -> None:
        """Closes the file. A new one is dropped if, and only if, there is an `exception`."""
        raise NotImplementedError

    def __exit__(
        self,
        kind: type[BaseException] | None,
        exception: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._close_after(exception)


class FileWriter(WriterContext, io.BufferedIOBase):
    """A new file appears when it is closed, or at its first `hflush` or `hsync`.

    It does not appear if it is closed while an exception is under way, or is never closed. Once it
    has appeared, and in mode "ab", it keeps what was written.
    """

    def __init__(
        self,
        client: _native.Client,
        path: str,
        mode: str,
        autocommit: bool = True,
        replication: int | None = None,
    ) -> None:
        # These are set before anything can fail, since `__del__` runs even then.
        # `None` once the file is closed.
        self._writer: _native.Writer | None = None
        # `None` once the file has appeared or is dropped, and for an append.
        self._draft: Draft | None = None
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._exception_at_opening = sys.exc_info()[1]
        self._was_opened_in_finalizer = _is_in_finalizer()
        self._is_broken = False
        self._is_dropped = False
        self._position = 0
        self.path = self.name = path
        self.mode = mode
        self.autocommit = autocommit
        if mode == "ab":
            if not autocommit:
                raise ValueError("an append cannot be part of a transaction")
            self._writer = self._open_at_end(client, replication)
        else:
            self._draft = Draft(client, path, mode == "wb", replication)
            self._writer = self._draft.writer

    def _open_at_end(self, client: _native.Client, replication: int | None) -> _native.Writer:
        try:
            writer = client.append(self.path)
        except FileNotFoundError:
            writer = client.create(self.path, None, replication)
        self._position = client.info(self.path)["size"]
        return writer

    def _is_inherited(self) -> bool:
        """Whether this process is a forked child of the one that has opened the file."""
        return self._process != os.getpid()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[_native.Writer]:
        """A call that fails or is interrupted may lose bytes, so it marks the file as broken."""
        if self._is_inherited():
            raise OSError(errno.EBADF, f"{self.path} was opened before a fork, and is the parent's")
        with self._lock:
            if self._writer is None:
                raise ValueError("I/O operation on closed file")
            try:
                check_not_interrupted()
                yield self._writer
            except BaseException:
                self._is_broken = True
                raise

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, data: "ReadableBuffer", /) -> int:
        with memoryview(data) as given, self._writing() as writer:
            if isinstance(data, bytes):
                writer.write(data)
            elif given.nbytes > 0:
                with given.cast("B") as view:
                    for start in range(0, len(view), _COPY_SIZE):
                        writer.write(view[start : start + _COPY_SIZE].tobytes())
            self._position += given.nbytes
            return given.nbytes

    def hflush(self) -> None:
        """Makes the bytes so far readable. They then survive the end of any process."""
        with self._writing() as writer:
            writer.hflush()
            self._publish_if_autocommit()

    def hsync(self) -> None:
        """As `hflush`, and they also survive a power cut."""
        with self._writing() as writer:
            writer.hsync()
            self._publish_if_autocommit()

    def _publish_if_autocommit(self) -> None:
        if self.autocommit:
            self._publish()

    def _publish(self) -> None:
        if self._draft is None:
            return
        if self._is_broken:
            raise OSError(errno.EIO, f"{self.path} was not written, since a write to it has failed")
        check_not_interrupted()
        self._draft.publish()
        self._draft = None

    def _is_open_draft(self) -> bool:
        return self._draft is not None and self._writer is not None

    def _close_after(self, exception: BaseException | None) -> None:
        if exception is not None and self._is_open_draft():
            self._discard_with_warning(f"it was closed during {exception!r}")
        self._close_and_keep()

    def close(self) -> None:
        """If an exception is under way, this drops a new file, and raises that exception again."""
        exception = sys.exc_info()[1]
        if self._is_open_draft() and not self._is_inherited():
            if _is_in_finalizer() and not self._was_opened_in_finalizer:
                self.abandon()
            elif exception is not None and exception is not self._exception_at_opening:
                self._discard_with_warning(f"it was closed during {exception!r}")
                # An `except` block looks just like a `finally`, and must not miss the loss.
                raise exception
        self._close_and_keep()

    def _close_and_keep(self) -> None:
        if self._writer is None or self._is_inherited():
            return
        try:
            with self._writing() as writer:
                writer.close()
                self._publish_if_autocommit()
        except BaseException:
            self.discard()
            raise
        self._mark_closed()

    def _mark_closed(self) -> None:
        self._writer = None
        super().close()

    def _discard_with_warning(self, why: str) -> None:
        if not self._is_inherited():
            _log.warning("%s was not written, since %s", self.path, why)
            self.discard()

    def commit(self) -> None:
        """Closes the file and has it appear, even in a transaction or in an `except` block."""
        # In a transaction, the loss of the file has been raised or logged already.
        if self._is_dropped and self.autocommit:
            raise OSError(errno.EIO, f"{self.path} was not written, and has been dropped")
        self._close_and_keep()
        self._publish()

    def discard(self) -> None:
        """Closes the file. If it has not appeared yet, it never will."""
        if self._is_inherited():
            return
        with self._lock:
            draft = self._draft
            self._draft = None
            self._is_dropped |= draft is not None
            self._mark_closed()
        if draft is not None:
            draft.remove()

    def abandon(self) -> None:
        """For a wrapper that its user has lost without closing it."""
        if self._is_open_draft():
            self._discard_with_warning("it was never closed")

    def _dealloc_warn(self, wrapper: object) -> None:
        """Python's text files call this before their finalizer closes them."""
        self.abandon()

    def __del__(self) -> None:
        if self._draft is None:
            self._close_and_keep()
        else:
            self._discard_with_warning("it was never closed")
