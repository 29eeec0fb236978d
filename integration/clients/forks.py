"""A process and two forked workers read a file over RDMA: forks.py URL ORIGINAL."""

import multiprocessing
import pathlib
import sys

import fsspec

fs, path = fsspec.url_to_fs(sys.argv[1])
original = pathlib.Path(sys.argv[2]).read_bytes()
half = len(original) // 2


def read_whole() -> None:
    assert fs.transport().is_rdma
    assert fs.cat_file(path) == original


with fs.open(path) as file:
    assert file.read(half) == original[:half]
    workers = [multiprocessing.get_context("fork").Process(target=read_whole) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
        assert worker.exitcode == 0
    assert file.read() == original[half:]
assert fs.transport().is_rdma
