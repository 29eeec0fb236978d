"""Forks, pickles, threads and signals."""

import gc
import multiprocessing
import os
import pickle
import random
import signal
import socket
import subprocess
import sys
import threading
import time

import fsspec
import pytest
from conftest import PATIENCE

DATA = random.Random(1).randbytes(3_000_000)


def in_a_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(PATIENCE)
    child.kill()
    assert child.exitcode == 0


def test_a_forked_child_works_and_harms_nothing_of_its_parents(fs, top):
    fs.pipe(f"{top}/f", DATA)
    files = {"reader": fs.open(f"{top}/f"), "writer": fs.open(f"{top}/parents", "wb")}
    assert files["reader"].read(100_000) == DATA[:100_000]
    files["writer"].write(DATA)

    def child():
        assert files["reader"].read() == DATA[100_000:]
        with pytest.raises(OSError, match="before a fork"):
            files["writer"].write(b"x")
        files["writer"].close()
        files.clear()
        gc.collect()
        fs.pipe(f"{top}/childs", DATA)

    for _ in range(3):
        in_a_child(child)
    assert files["reader"].read() == DATA[100_000:]
    files["writer"].close()
    assert fs.cat(f"{top}/parents") == fs.cat(f"{top}/childs") == DATA


def test_a_file_system_and_a_reader_can_be_pickled(fs, top):
    fs.pipe(f"{top}/f", DATA)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(fs.cat_file, [f"{top}/f"]) == DATA
    with fs.open(f"{top}/f") as file:
        file.read(7)
        pickled = pickle.dumps(file)
    assert pickle.loads(pickled).read() == DATA[7:]
    fs.pipe(f"{top}/f", b"another")
    with pytest.raises(FileNotFoundError, match="replaced"):
        pickle.loads(pickled).read(1)


def test_other_threads_run_while_it_waits_and_ctrl_c_ends_the_wait(cluster):
    with socket.create_server((cluster.host, 0)) as silent:
        silent.settimeout(PATIENCE)
        accepted = []

        def interrupt():
            accepted.append(silent.accept()[0])
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt).start()
        options = {"ipc.limits.handshake-time": "1h", "port": silent.getsockname()[1]}
        with pytest.raises(KeyboardInterrupt):
            fsspec.filesystem("verbline", host=cluster.host, **options).exists("/")
        accepted[0].close()


def test_ctrl_c_ends_a_put_and_leaves_the_old_file(fs, top, tmp_path):
    fs.pipe(f"{top}/f", b"old")
    (tmp_path / "f").write_bytes(DATA)
    is_interrupted = threading.Event()

    class Interrupter(fsspec.Callback):
        def branched(self, *paths, **options):
            return self

        def relative_update(self, inc=1):
            if threading.current_thread() is not threading.main_thread():
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                is_interrupted.wait(PATIENCE)

    with pytest.raises(KeyboardInterrupt):
        fs.put(str(tmp_path / "f"), f"{top}/f", callback=Interrupter())
    is_interrupted.set()
    deadline = time.monotonic() + PATIENCE
    while len(fs.ls(top)) > 1:
        assert time.monotonic() < deadline
    assert fs.cat(fs.ls(top, detail=False)) == {f"{top}/f": b"old"}


def test_a_batch_works_while_python_exits(fs, top):
    script = f"""if True:
        import atexit, fsspec
        atexit.register(fsspec.filesystem("verbline").pipe, {{"{top}/f": b"last words"}})
    """
    subprocess.run([sys.executable, "-c", script], check=True)
    assert fs.cat(f"{top}/f") == b"last words"
