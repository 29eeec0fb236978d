"""Text and compression on top of a file that is being written, with that file's own rules."""

import io
from typing import IO, TYPE_CHECKING, Any

from ._writer import FileWriter, WriterContext

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class CompressedWriter(WriterContext, io.BufferedIOBase):
    """Most compressors leave the file beneath them open. This one closes it."""

    def __init__(self, file: FileWriter, compressor: IO[bytes]) -> None:
        self._file = file
        self._compressor = compressor
        self.name = file.name

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer", /) -> int:
        return self._compressor.write(data)

    def tell(self) -> int:
        return self._compressor.tell()

    @property
    def closed(self) -> bool:
        return self._file.closed

    def _end_stream(self) -> None:
        if self.closed:
            return
        try:
            self._compressor.close()
        except BaseException:
            self._file.discard()
            raise

    def close(self) -> None:
        self._end_stream()
        self._file.close()

    def _close_after(self, exception: BaseException | None) -> None:
        self._end_stream()
        self._file._close_after(exception)

    def commit(self) -> None:
        self._end_stream()
        self._file.commit()

    def discard(self) -> None:
        self._end_stream()
        self._file.discard()

    def hflush(self) -> None:
        raise io.UnsupportedOperation("a compressed file can be read only once it is closed")

    hsync = hflush

    def _dealloc_warn(self, wrapper: object) -> None:
        """See `FileWriter._dealloc_warn`."""
        self.__del__()

    def __del__(self) -> None:
        self._end_stream()
        self._file.abandon()


class TextWriter(WriterContext, io.TextIOWrapper):
    """It has the methods of `FileWriter` besides a text file's."""

    def __init__(self, file: FileWriter | CompressedWriter, **options: Any) -> None:
        super().__init__(file, **options)
        self._file = file

    def _flushed_file(self) -> FileWriter | CompressedWriter:
        if not self.closed:
            self.flush()
        return self._file

    def hflush(self) -> None:
        self._flushed_file().hflush()

    def hsync(self) -> None:
        self._flushed_file().hsync()

    def commit(self) -> None:
        self._flushed_file().commit()

    def discard(self) -> None:
        self._file.discard()

    def _close_after(self, exception: BaseException | None) -> None:
        self._flushed_file()._close_after(exception)
