"""Python's loads for the comparison: python_load.py CLIENT ADDRESS MEBIBYTES. It prints JSON."""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import fsspec
from fsspec.implementations.webhdfs import WebHDFS
from hdfs_native.fsspec import HdfsFileSystem
from verbline import VerblineFileSystem

FILES = 10_000
FILE_SIZE = 100 << 10
PATHS = [f"/small/{number}" for number in range(FILES)]


def connect(client: str, address: str) -> fsspec.AbstractFileSystem:
    host, port = address.split(":")
    if client == "webhdfs":
        return WebHDFS(host, int(port), token=os.environ["TOKEN"])
    if client == "hdfs-native":
        return HdfsFileSystem(host, int(port))
    settings: dict[str, Any] = {"ipc.transport": "tcp"}
    return VerblineFileSystem(address, **settings)


def per_second(amount: int, work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return amount / (time.perf_counter() - start)


def large_read_rate(fs: fsspec.AbstractFileSystem, mebibytes: int) -> float:
    """As in `bench io`, the file has just been written."""
    piece = os.urandom(1 << 20)
    with fs.open("/large", "wb") as file:
        for _ in range(mebibytes):
            file.write(piece)

    def read() -> None:
        with fs.open("/large") as file:
            assert sum(map(len, iter(lambda: file.read(1 << 20), b""))) == mebibytes << 20

    rate = per_second(mebibytes, read)
    fs.rm("/large")
    return rate


def read_small(fs: fsspec.AbstractFileSystem) -> None:
    for start in range(0, FILES, 500):
        assert sum(map(len, fs.cat(PATHS[start : start + 500]).values())) == 500 * FILE_SIZE


def main(client: str, address: str, mebibytes: int) -> None:
    fs = connect(client, address)
    if not fs.exists(PATHS[0]):
        fs.pipe(dict.fromkeys(PATHS, os.urandom(FILE_SIZE)))
    os.sync()
    files_per_s = per_second(FILES, lambda: read_small(fs))
    large_read_rate(fs, mebibytes // 4)
    figures = {"read_mib_per_s": large_read_rate(fs, mebibytes), "files_per_s": files_per_s}
    os.sync()
    print(json.dumps(figures))


main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
