"""Files that are open for reading."""

import ctypes
import errno
import io
import operator
import os
from typing import TYPE_CHECKING, Any, SupportsIndex

from . import _native
from ._batch import check_not_interrupted
from ._cluster import Cluster

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# Reads of at least this much pass the buffer by.
_BUFFER_SIZE = 16 << 10


class _RawReader(io.RawIOBase):
    """One version of a file. A forked child opens it again, and has a position of its own."""

    mode = "rb"

    def __init__(self, cluster: Cluster, path: str, details: dict[str, Any] | None) -> None:
        self.cluster = cluster
        self.name = path
        self._position = 0
        self._native_reader: _native.Reader | None = None
        # The process that has opened `_native_reader`.
        self._process = os.getpid()
        if details is None:
            self._native_reader = cluster.client.open(path)
            details = self._native_reader.info() | {"name": path}
        self.details = details

    def _open_in_this_process(self) -> _native.Reader:
        """It asks the namenode only for the first read after a fork, or after unpickling."""
        self._check_open()
        if self._native_reader is None or self._process != os.getpid():
            reader = self.cluster.client.open(self.name)
            if reader.info()["ino"] != self.details["ino"]:
                problem = f"{self.name} has been replaced since it was opened"
                raise FileNotFoundError(errno.ENOENT, problem)
            self._native_reader = reader
            self._process = os.getpid()
        return self._native_reader

    def _check_open(self) -> None:
        if self.closed:
            raise ValueError("I/O operation on closed file")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: SupportsIndex, whence: int = os.SEEK_SET, /) -> int:
        self._check_open()
        starts = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self.details["size"]}
        if whence not in starts:
            raise ValueError(f"whence value {whence} unsupported")
        position: int = starts[whence] + operator.index(offset)
        if position < 0:
            raise OSError(errno.EINVAL, "cannot seek before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        reader = self._open_in_this_process()
        with memoryview(buffer) as view:
            wanted = min(view.nbytes, self.details["size"] - self._position)
            if wanted <= 0:
                return 0
            # ctypes refuses a buffer that is read-only or has gaps, and keeps this one in place.
            start = ctypes.c_char.from_buffer(view)
            try:
                return self._fill(reader, ctypes.addressof(start), wanted)
            finally:
                del start

    def _fill(self, reader: _native.Reader, address: int, wanted: int) -> int:
        filled = 0
        while filled < wanted:
            check_not_interrupted()
            piece = reader.read_piece(self._position + filled, wanted - filled)
            if not piece:
                break
            ctypes.memmove(address + filled, piece.address, len(piece))
            filled += len(piece)
        self._position += filled
        return filled

    def readall(self) -> bytes:
        # A file that was opened again may have grown since.
        wanted = max(self.details["size"] - self._position, 0)
        rest = self._open_in_this_process().read_rest(self._position)[:wanted]
        self._position += len(rest)
        return rest

    def close(self) -> None:
        self._native_reader = None
        super().close()


class FileReader(io.BufferedReader):
    """A file as it was when it was opened: if it is being written, all that was flushed by then.

    Each byte of a large read is copied once, from where it has arrived into the caller's buffer.
    """

    def __init__(self, cluster: Cluster, path: str, details: dict[str, Any] | None = None) -> None:
        self._file = _RawReader(cluster, path, details)
        super().__init__(self._file, _BUFFER_SIZE)
        self.path = path
        self.details = self._file.details
        self.size: int = self.details["size"]

    def __reduce__(self) -> tuple[object, ...]:
        return FileReader, (self._file.cluster, self.path, self.details), {"offset": self.tell()}

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        return self.__reduce__()

    def __setstate__(self, state: dict[str, int]) -> None:
        self.seek(state["offset"])
