"""fsspec's transaction, which here commits no file that may lack some of its bytes."""

from fsspec.spec import AbstractFileSystem
from fsspec.transaction import Transaction

from ._layers import TextWriter
from ._writer import FileWriter


class CheckedTransaction(Transaction):
    """It fails, and drops all its files, if a binary file is still open at its end.

    Such a file may lie beneath a wrapper that still buffers bytes, as from `fsspec.open` or
    pyarrow, and nothing tells the file so. A text file from `fs.open` is known to be the outermost
    layer, so the transaction closes that itself.
    """

    def __init__(self, fs: AbstractFileSystem, **kwargs: object) -> None:
        super().__init__(fs, **kwargs)
        self._text_layers: dict[FileWriter, TextWriter] = {}

    def add_text_layer(self, file: FileWriter, text: TextWriter) -> None:
        self._text_layers[file] = text

    def _close_text_files(self) -> None:
        for file in self.files:
            if not file.closed and file in self._text_layers:
                # Unlike `close`, this keeps the file even in an `except` block.
                self._text_layers[file]._close_after(None)

    def _check_all_closed(self) -> None:
        for file in self.files:
            if not file.closed:
                raise ValueError(
                    f"the transaction has written nothing, since {file.path} was still open at its "
                    "end; close each file within the transaction"
                )

    def complete(self, commit: bool = True) -> None:
        if commit:
            try:
                self._close_text_files()
                self._check_all_closed()
            except BaseException:
                super().complete(commit=False)
                raise
        super().complete(commit)
