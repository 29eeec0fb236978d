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
        self._own: tuple[int, _native.Reader] | None = None
        if details is None:
            self._own = os.getpid(), cluster.client.open(path)
            details = self._own[1].info() | {"name": path}
        self.details = details

    @property
    def _reader(self) -> _native.Reader:
        self._check_open()
        if self._own is None or self._own[0] != os.getpid():
            reader = self.cluster.client.open(self.name)
            if reader.info()["ino"] != self.details["ino"]:
                problem = f"{self.name} has been replaced since it was opened"
                raise FileNotFoundError(errno.ENOENT, problem)
            self._own = os.getpid(), reader
        return self._own[1]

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
        reader = self._reader
        with memoryview(buffer) as view:
            wanted = min(view.nbytes, self.details["size"] - self._position)
            if wanted <= 0:
                return 0
            # It refuses a buffer that is read-only or has gaps, and keeps this one in place.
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
        rest = self._reader.read_rest(self._position)[
            : max(self.details["size"] - self._position, 0)
        ]
        self._position += len(rest)
        return rest

    def close(self) -> None:
        self._own = None
        super().close()


class FileReader(io.BufferedReader):
    """A file as it was when it was opened. Of one that is being written, that is all it had flushed.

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
