"""The fsspec file system."""

import contextlib
import dataclasses
import errno
import os
import posixpath
import shutil
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timezone
from functools import partial
from glob import has_magic
from typing import Any

from fsspec.compression import compr
from fsspec.core import get_compression
from fsspec.spec import AbstractFileSystem
from fsspec.utils import stringify_path

from . import _native
from ._batch import Batch
from ._cluster import Cluster
from ._layers import CompressedWriter, TextWriter
from ._moves import into_directory, topmost
from ._reader import FileReader
from ._reports import Checkup, Transport
from ._selection import Selection
from ._transaction import CheckedTransaction
from ._writer import FileWriter

_SCHEME = "verbline://"
# Options that fsspec, or its users, give to any file system.
_COMMON_OPTIONS = frozenset(
    {
        "asynchronous",
        "auto_mkdir",
        "listings_expiry_time",
        "loop",
        "max_paths",
        "use_listings_cache",
    }
)
_TEXT_OPTIONS = frozenset({"encoding", "errors", "newline"})
_COPY_SIZE = 4 << 20

Path = str | os.PathLike[str]


def _split_url(url: Path) -> tuple[str, str]:
    """The host and port, and the path. Nothing is decoded: `%`, `?` and `#` are plain letters."""
    text: str = stringify_path(url)
    authority = ""
    if text.startswith(_SCHEME):
        authority, _, text = text.removeprefix(_SCHEME).partition("/")
    return authority, "/" + text.strip("/")


def _as_setting(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _run_now_or_in(batch: Batch | None, work: Callable[[], object]) -> None:
    if batch is None:
        work()
    else:
        batch.add(work)


class VerblineFileSystem(AbstractFileSystem):
    """A Verbline cluster.

    Args:
        host: A namenode's host, or a nameservice. Without one, `fs.defaultFS` decides.
        port: The namenode's port.
        config: A folder or file of settings, in place of `VERBLINE_CONF_DIR` or `HADOOP_CONF_DIR`.
        token: A token's text, in place of the one that the shell would find.
        settings: Any of Verbline's keys, as in `**{"dfs.replication": 2}`.
    """

    protocol = "verbline"
    root_marker = "/"
    transaction_type = CheckedTransaction

    def __init__(
        self,
        host: str | None = None,
        port: int | None = None,
        config: Path | None = None,
        token: str | None = None,
        **settings: object,
    ) -> None:
        super().__init__()
        given = {key: _as_setting(settings[key]) for key in settings.keys() - _COMMON_OPTIONS}
        if unknown := sorted(key for key in given if "." not in key):
            raise TypeError(f"unknown storage option {unknown[0]!r}")
        if port is not None and not host:
            raise TypeError("a port needs a host")
        self._authority = (host or "") if port is None else f"{host}:{port}"
        if self._authority:
            given["fs.defaultFS"] = self._authority
        folder = None if config is None else os.fspath(config)
        self._cluster = Cluster(folder, tuple(sorted(given.items())), token)
        # fsspec's own methods must not take another cluster's URL for a path in this one.
        vars(self)["_strip_protocol"] = self._path

    @property
    def _client(self) -> _native.Client:
        return self._cluster.client

    def transport(self) -> Transport:
        """Whether the calls go over RDMA, and if not, why."""
        return Transport(*self._client.transport())

    def doctor(self) -> Checkup:
        """Checks this host's RDMA stack, and the path to the namenode, one step at a time."""
        return Checkup.from_json(self._client.doctor())

    # URLs

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(each) for each in path]
        return _split_url(path)[1]

    @staticmethod
    def _get_kwargs_from_urls(path: str) -> dict[str, str]:
        authority, _ = _split_url(path)
        return {"host": authority} if authority else {}

    def _path(self, url: Any) -> Any:
        """As `_strip_protocol`, but it refuses the URL of another cluster."""
        if isinstance(url, list):
            return [self._path(each) for each in url]
        authority, path = _split_url(url)
        if authority not in ("", self._authority) and not self._client.is_at(authority):
            raise ValueError(f"{url} is not in the cluster of this file system")
        return path

    def unstrip_protocol(self, name: str) -> str:
        return name if name.startswith(_SCHEME) else f"{_SCHEME}{self._authority}{self._path(name)}"

    # Queries

    def _complete_info(self, path: str, info: dict[str, Any]) -> dict[str, Any]:
        """Adds the full path, and asks the datanodes how much of an open file has been flushed."""
        if info["is_being_written"]:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                info["size"] = self._client.open(path).info()["size"]
        info["name"] = path
        return info

    def info(self, path: Path, **kwargs: Any) -> dict[str, Any]:
        own = self._path(path)
        return self._complete_info(own, self._client.info(own))

    def ls(
        self, path: Path, detail: bool = True, selection: Selection | None = None, **kwargs: Any
    ) -> list[Any]:
        own = self._path(path)
        if selection is not None and not selection.may_have_matches_in(own):
            return []
        try:
            found = {posixpath.join(own, info["name"]): info for info in self._client.list(own)}
        except NotADirectoryError:
            found = {own: self._client.info(own)}
        names = [name for name in found if selection is None or selection.shows(name)]
        return [self._complete_info(name, found[name]) for name in names] if detail else names

    def _fetch_type(self, path: Path) -> str | None:
        """Unlike fsspec's own methods, this takes no failure for an absence."""
        try:
            kind: str = self._client.info(self._path(path))["type"]
        except (FileNotFoundError, NotADirectoryError):
            return None
        return kind

    def exists(self, path: Path, **kwargs: Any) -> bool:
        return self._fetch_type(path) is not None

    def isdir(self, path: Path) -> bool:
        return self._fetch_type(path) == "directory"

    def isfile(self, path: Path) -> bool:
        return self._fetch_type(path) == "file"

    def walk(
        self,
        path: Path,
        maxdepth: int | None = None,
        topdown: bool = True,
        on_error: str | Callable[[OSError], None] | None = None,
        **kwargs: Any,
    ) -> Any:
        selection: Selection = kwargs.pop("selection", Selection())
        if on_error is not None:
            selection = dataclasses.replace(selection, on_error=on_error)
        walk = super().walk
        return walk(path, maxdepth, topdown, selection.on_error, selection=selection, **kwargs)

    def glob(self, path: Path, maxdepth: int | None = None, **kwargs: Any) -> Any:
        selection = Selection(self._path(path))
        return super().glob(os.fspath(path), maxdepth, selection=selection, **kwargs)

    def expand_path(
        self,
        path: Any,
        recursive: bool = False,
        maxdepth: int | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> list[str]:
        """A name that exists is no pattern, so one from a listing means just that file."""
        given = self._path([path] if isinstance(path, str | os.PathLike) else list(path))
        found = {each for each in given if has_magic(each) and self.exists(each)}
        others = [each for each in given if each not in found]
        if recursive:
            found.update(*[self.find(each, maxdepth, withdirs=True) for each in found])
        try:
            found.update(super().expand_path(others, recursive, maxdepth, *args, **kwargs))
        except FileNotFoundError:
            if not found:
                raise
        return sorted(found)

    def modified(self, path: Path) -> datetime:
        return datetime.fromtimestamp(self.info(path)["mtime"], timezone.utc)

    # Changes

    def mkdir(self, path: Path, create_parents: bool = True, **kwargs: Any) -> None:
        own = self._path(path)
        if create_parents:
            self._client.make_directories(posixpath.dirname(own))
        self._client.make_directory(own)

    def makedirs(self, path: Path, exist_ok: bool = False) -> None:
        if exist_ok:
            self._client.make_directories(self._path(path))
        else:
            self.mkdir(path)

    def rmdir(self, path: Path) -> None:
        if self.isfile(path):
            raise NotADirectoryError(errno.ENOTDIR, f"{path} is not a directory")
        self._client.remove(self._path(path))

    def rm_file(self, path: Path) -> None:
        self._client.remove(self._path(path))

    def rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None) -> None:
        """A tree goes in one step. Nothing goes to the trash."""
        if maxdepth is not None:
            super().rm(path, recursive, maxdepth)
            return
        targets = self.expand_path(path)
        remove = self._client.remove_all if recursive else self._client.remove
        with Batch.running() as batch:
            for target in topmost(targets) if recursive else targets:
                batch.add(partial(remove, target))

    def mv(
        self,
        path1: Any,
        path2: Any,
        recursive: bool = False,
        maxdepth: int | None = None,
        **kwargs: Any,
    ) -> None:
        """Each file or directory is renamed, atomically. Two lists go pair by pair, in order."""
        if maxdepth is not None:
            raise ValueError("a directory moves whole, so maxdepth is not supported")
        for source, target in self._plan_moves(path1, path2):
            if source != target:
                self._client.make_directories(posixpath.dirname(target))
                self._client.replace(source, target)

    def _plan_moves(self, given: Any, destination: Any) -> list[tuple[str, str]]:
        """The source and the target of each rename, in order."""
        source = self._path(given)
        target = self._path(destination)
        if isinstance(target, list):
            sources = source if isinstance(source, list) else self.expand_path(source)
            if len(set(target)) < len(target):
                raise ValueError("nothing was moved, since a target is given twice")
            return list(zip(sources, target, strict=True))
        if isinstance(source, list) or not self.exists(source):
            matches = self.expand_path(source)
            if matches == [source]:
                raise FileNotFoundError(errno.ENOENT, f"{source} does not exist")
            is_pattern = isinstance(source, str)
            return list(into_directory(matches, target, keeps_tree=is_pattern).items())
        if source == target:
            return []
        is_into_directory = os.fspath(destination).endswith("/") or self.isdir(target)
        if not is_into_directory:
            return [(source, target)]
        # With a slash at its end, a directory stands for its entries.
        if os.fspath(given).endswith("/") and self.isdir(source):
            entries = self.ls(source, detail=False)
            return list(into_directory(entries, target, keeps_tree=False).items())
        return [(source, posixpath.join(target, posixpath.basename(source)))]

    def chmod(self, path: Path, mode: int) -> None:
        self._client.set_mode(self._path(path), mode)

    def touch(self, path: Path, truncate: bool = True, **kwargs: Any) -> None:
        if truncate or not self.exists(path):
            self.pipe_file(path, b"")
        else:
            self._client.touch(self._path(path))

    # Reading and writing

    def open(
        self,
        path: Path,
        mode: str = "rb",
        block_size: int | None = None,
        cache_options: object = None,
        compression: str | None = None,
        **kwargs: Any,
    ) -> Any:
        if "r" in mode:
            return super().open(path, mode, block_size, cache_options, compression, **kwargs)
        compression = get_compression(os.fspath(path), compression)
        text_options = {key: kwargs.pop(key) for key in _TEXT_OPTIONS & kwargs.keys()}
        binary_mode = mode if "b" in mode else mode.replace("t", "") + "b"
        file = super().open(path, binary_mode, **kwargs)
        binary = file
        if compression is not None:
            compressors: Mapping[Any, Callable[..., Any]] = compr
            binary = CompressedWriter(file, compressors[compression](file, mode=mode[0]))
        if "b" in mode:
            return binary
        text = TextWriter(binary, **text_options)
        if self._intrans and not file.autocommit:
            self.transaction.add_text_layer(file, text)
        return text

    def _open(
        self,
        path: Path,
        mode: str = "rb",
        block_size: int | None = None,
        autocommit: bool = True,
        cache_options: object = None,
        replication: int | None = None,
        **kwargs: Any,
    ) -> FileReader | FileWriter:
        if mode == "rb":
            return FileReader(self._cluster, self._path(path))
        if mode in ("wb", "xb", "ab"):
            return FileWriter(self._client, self._path(path), mode, autocommit, replication)
        raise ValueError(f"the mode {mode!r} is not supported: a file is read, written or appended")

    def cat_file(
        self, path: Path, start: int | None = None, end: int | None = None, **kwargs: Any
    ) -> bytes:
        content: bytes = self.cat_ranges([path], [start], [end], on_error="raise")[0]
        return content

    def cat_ranges(
        self,
        paths: Sequence[Path],
        starts: Sequence[int | None] | int | None,
        ends: Sequence[int | None] | int | None,
        max_gap: int | None = None,
        on_error: str = "return",
        **kwargs: Any,
    ) -> list[Any]:
        """They are read 32 at a time."""
        if isinstance(paths, str):
            raise TypeError("paths must be a list")

        def for_each(given: Sequence[int | None] | int | None) -> Sequence[int | None]:
            return [given] * len(paths) if given is None or isinstance(given, int) else given

        requests = zip(map(self._path, paths), for_each(starts), for_each(ends), strict=True)
        results = list(self._client.read_all(list(requests)))
        for result in results:
            if isinstance(result, Exception) and on_error != "return":
                raise result
        return results

    def cat(
        self, path: Any, recursive: bool = False, on_error: str = "raise", **kwargs: Any
    ) -> Any:
        paths = self.expand_path(path, recursive=recursive)
        if not isinstance(path, list) and paths == [self._path(path)]:
            return self.cat_file(paths[0], **kwargs)
        if recursive:
            paths = [each for each in paths if not self.isdir(each)]
        policy = "raise" if on_error == "raise" else "return"
        results = self.cat_ranges(paths, kwargs.get("start"), kwargs.get("end"), on_error=policy)
        pairs = zip(paths, results, strict=True)
        return {each: got for each, got in pairs if on_error == "return" or isinstance(got, bytes)}

    def pipe_file(self, path: Path, value: bytes, mode: str = "overwrite", **kwargs: Any) -> None:
        with self.open(path, "xb" if mode == "create" else "wb", **kwargs) as file:
            file.write(value)

    def pipe(self, path: Any, value: Any = None, **kwargs: Any) -> None:
        if not isinstance(path, Mapping):
            self.pipe_file(path, value, **kwargs)
            return
        with Batch.running() as batch:
            for each, content in path.items():
                batch.add(partial(self.pipe_file, each, content, **kwargs))

    # fsspec works out the pairs of paths, and hands `batch` on to the method for each.

    def get(self, *args: Any, **kwargs: Any) -> None:
        with Batch.running() as batch:
            super().get(*args, batch=batch, **kwargs)

    def put(self, *args: Any, **kwargs: Any) -> None:
        with Batch.running() as batch:
            super().put(*args, batch=batch, **kwargs)

    def copy(
        self,
        path1: Any,
        path2: Any,
        recursive: bool = False,
        maxdepth: int | None = None,
        on_error: str | None = None,
        **kwargs: Any,
    ) -> None:
        """Unless `on_error` is given, a source that is missing is an error."""
        if on_error == "ignore":
            super().copy(path1, path2, recursive, maxdepth, on_error, **kwargs)
            return
        with Batch.running() as batch:
            super().copy(path1, path2, recursive, maxdepth, "raise", batch=batch, **kwargs)

    def get_file(self, *args: Any, batch: Batch | None = None, **kwargs: Any) -> None:
        _run_now_or_in(batch, partial(super().get_file, *args, **kwargs))

    def put_file(self, *args: Any, batch: Batch | None = None, **kwargs: Any) -> None:
        _run_now_or_in(batch, partial(super().put_file, *args, **kwargs))

    def cp_file(self, path1: Path, path2: Path, batch: Batch | None = None, **kwargs: Any) -> None:
        def copy_one() -> None:
            if self.isdir(path1):
                self.makedirs(path2, exist_ok=True)
                return
            with self.open(path1, "rb") as source, self.open(path2, "wb") as target:
                shutil.copyfileobj(source, target, _COPY_SIZE)

        _run_now_or_in(batch, copy_one)
