"""A Verbline cluster as an fsspec file system, at verbline://host:port/path, over RDMA."""

from ._filesystem import VerblineFileSystem
from ._native import __version__
from ._reader import FileReader
from ._reports import Check, Checkup, Transport
from ._writer import FileWriter

__all__ = [
    "Check",
    "Checkup",
    "FileReader",
    "FileWriter",
    "Transport",
    "VerblineFileSystem",
    "__version__",
]
