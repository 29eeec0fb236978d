"""Files that are open for writing.

A new file is written under a hidden name, and takes its own only once it is whole. So a write that
ends in an exception or a kill leaves what was there before.
"""

import contextlib
import errno
import io
import logging
import os
import posixpath
import secrets
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import _native

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_log = logging.getLogger("verbline")

# Anything but `bytes` is copied in pieces of this size.
_PIECE = 1 << 20
_GROUP_RIGHTS = 0o070
# These end a loop or a generator, and say nothing against the file.
_NORMAL_ENDS = (StopIteration, StopAsyncIteration, GeneratorExit)


def _find(client: _native.Client, path: str) -> dict[str, Any] | None:
    try:
        return client.info(path)
    except FileNotFoundError:
        return None


class _Draft:
    """The hidden file that is to take the name `path`."""

    def __init__(
        self, client: _native.Client, path: str, may_replace: bool, replication: int | None
    ) -> None:
        self._client = client
        self._path = path
        self._may_replace = may_replace
        self._old = _find(client, path)
        if self._old is not None:
            if self._old["type"] == "directory":
                raise IsADirectoryError(errno.EISDIR, f"{path} is a directory")
            if not may_replace:
                raise FileExistsError(errno.EEXIST, f"{path} already exists")
            client.check_writable(path)
        self._hidden = posixpath.join(posixpath.dirname(path), f".{secrets.token_hex(8)}._COPYING_")
        mode = None if self._old is None else 0o600
        with self._naming_the_target():
            self.writer = client.create(self._hidden, mode, replication)

    @contextlib.contextmanager
    def _naming_the_target(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            text = str(error.strerror).replace(self._hidden, self._path)
            raise OSError(error.errno, text) from None

    def _take_rights_of(self, old: dict[str, Any]) -> None:
        """Nobody may read the new file who could not read the old."""
        mode = old["mode"]
        if self._client.info(self._hidden)["group"] != old["group"]:
            try:
                self._client.set_owner(self._hidden, None, old["group"])
            except PermissionError:
                mode &= ~_GROUP_RIGHTS
        self._client.set_mode(self._hidden, mode)

    def publish(self) -> None:
        with self._naming_the_target():
            if self._old is not None:
                self._take_rights_of(self._old)
            move = self._client.replace if self._may_replace else self._client.rename
            move(self._hidden, self._path)

    def remove(self) -> None:
        """By name, since a rename whose answer was lost may have happened."""
        try:
            self._client.remove(self._hidden)
        except FileNotFoundError:
            pass
        except OSError as error:
            _log.warning("cannot remove the unfinished file %s: %s", self._hidden, error)


class FileWriter(io.BufferedIOBase):
    """A new file appears when it is closed, or at its first `hflush` or `hsync`.

    It does not appear if it is closed while an exception is under way, or is never closed. Once it has
    appeared, and in mode "ab", it keeps what was written.
    """

    def __init__(
        self,
        client: _native.Client,
        path: str,
        mode: str,
        autocommit: bool = True,
        replication: int | None = None,
    ) -> None:
        # For __del__, should the opening fail.
        self._writer: _native.Writer | None = None
        self._draft: _Draft | None = None
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._exception_at_opening = sys.exc_info()[1]
        self._is_broken = False
        self._position = 0
        self.path = self.name = path
        self.mode = mode
        self.autocommit = autocommit
        if mode == "ab":
            self._writer = self._open_at_end(client, replication)
        else:
            self._draft = _Draft(client, path, mode == "wb", replication)
            self._writer = self._draft.writer

    def _open_at_end(self, client: _native.Client, replication: int | None) -> _native.Writer:
        try:
            writer = client.append(self.path)
        except FileNotFoundError:
            writer = client.create(self.path, None, replication)
        self._position = client.info(self.path)["size"]
        return writer

    @contextlib.contextmanager
    def _writing(self) -> Iterator[_native.Writer]:
        """After a call that has failed or was interrupted, the file may lack some bytes."""
        if self._process != os.getpid():
            raise OSError(errno.EBADF, f"{self.path} was opened before a fork, and is the parent's")
        with self._lock:
            if self._writer is None:
                raise ValueError("I/O operation on closed file")
            try:
                yield self._writer
            except BaseException:
                self._is_broken = True
                raise

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, data: "ReadableBuffer", /) -> int:
        with memoryview(data) as given, given.cast("B") as view, self._writing() as writer:
            if isinstance(data, bytes):
                writer.write(data)
            else:
                for start in range(0, len(view), _PIECE):
                    writer.write(view[start : start + _PIECE].tobytes())
            self._position += len(view)
            return len(view)

    def hflush(self) -> None:
        """Makes the bytes so far readable. They then survive the end of any process."""
        with self._writing() as writer:
            writer.hflush()
            self._publish_if_due()

    def hsync(self) -> None:
        """As `hflush`, and they also survive a power cut."""
        with self._writing() as writer:
            writer.hsync()
            self._publish_if_due()

    def _publish_if_due(self) -> None:
        if self.autocommit:
            self._publish()

    def _publish(self) -> None:
        if self._draft is None:
            return
        if self._is_broken:
            raise OSError(errno.EIO, f"{self.path} was not written, since a write to it has failed")
        self._draft.publish()
        self._draft = None

    def _exception_under_way(self) -> BaseException | None:
        """pandas, and text and compressed files, close this one without saying why."""
        exception = sys.exc_info()[1]
        is_normal = exception is self._exception_at_opening or isinstance(exception, _NORMAL_ENDS)
        return None if is_normal else exception

    def close(self) -> None:
        exception = self._exception_under_way()
        if self._draft is None or exception is None:
            self._finish()
        elif self._writer is not None:
            self._give_up(f"it was closed during {exception!r}")

    def _finish(self) -> None:
        if self._writer is None or self._process != os.getpid():
            return
        try:
            with self._writing() as writer:
                writer.close()
                self._publish_if_due()
        except BaseException:
            self.discard()
            raise
        self._end()

    def _end(self) -> None:
        self._writer = None
        super().close()

    def _give_up(self, why: str) -> None:
        if self._process == os.getpid():
            _log.warning("%s was not written, since %s", self.path, why)
            self.discard()

    def commit(self) -> None:
        """Closes the file and has it appear, even in a transaction or while an exception is handled."""
        self._finish()
        self._publish()

    def discard(self) -> None:
        """Closes the file. If it has not appeared yet, it never will."""
        if self._process != os.getpid():
            return
        with self._lock:
            draft, self._draft = self._draft, None
            self._end()
        if draft is not None:
            draft.remove()

    def __del__(self) -> None:
        if self._draft is None:
            self._finish()
        else:
            self._give_up("it was never closed")
