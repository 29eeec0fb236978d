"""Open files."""

import array
import gc
import io
import random
import subprocess
import sys

import fsspec
import numpy
import pyarrow.parquet
import pytest

DATA = random.Random(1).randbytes(5_000_001)


def test_a_reader_does_what_pythons_own_does(fs, top):
    fs.pipe(f"{top}/f", DATA)
    choose = random.Random(2)
    model = io.BytesIO(DATA)

    def read_into(file, size):
        buffer = array.array("I", bytes(size * 4))
        return file.readinto(buffer), buffer

    steps = [
        lambda file, size: file.read(size),
        lambda file, size: file.readline(),
        lambda file, size: file.seek(size),
        lambda file, size: file.seek(size, io.SEEK_CUR),
        lambda file, size: file.seek(-size, io.SEEK_END),
        lambda file, size: file.read(),
        read_into,
    ]
    with fs.open(f"{top}/f") as file:
        for _ in range(300):
            step = choose.choice(steps)
            size = choose.randrange(choose.choice([10, 100_000, 3_000_000]))
            assert step(file, size) == step(model, size)
            assert file.tell() == model.tell()
        with pytest.raises(TypeError):
            file.readinto(b"read-only")
    with pytest.raises(ValueError, match="closed file"):
        file.read(1)


def test_text_append_and_any_buffer(fs, top):
    for mode in ["a", "w", "a"]:
        with fs.open(f"{top}/new/f", mode, encoding="utf-8") as file:
            file.write("é\n")
    with fs.open(f"{top}/new/f", "ab") as file:
        assert file.tell() == 6
        assert file.write(array.array("H", [0x4141] * 1_000_000)) == 2_000_000
    with fs.open(f"{top}/new/f", "r", encoding="utf-8") as file:
        assert list(file) == ["é\n", "é\n", "A" * 2_000_000]


def test_a_new_file_appears_when_it_is_whole_or_flushed(fs, top):
    path = f"{top}/f"
    fs.pipe(path, b"old")
    fs.chmod(path, 0o640)
    with fs.open(path, "wb") as file:
        file.write(DATA)
        file.flush()
        assert fs.cat(path) == b"old"
        file.hflush()
        assert fs.size(path) == len(DATA) and fs.cat(path) == DATA
        file.write(b"more")
        file.hsync()
        assert fs.cat_file(path, -4) == b"more"
    assert [(info["name"], info["mode"]) for info in fs.ls(top)] == [(path, 0o640)]


@pytest.mark.parametrize(
    "options", [{"mode": "wb"}, {"mode": "w"}, {"mode": "wb", "compression": "gzip"}]
)
def test_an_exception_leaves_the_old_file(fs, top, options, caplog):
    fs.pipe(f"{top}/f", b"old")
    with pytest.raises(ZeroDivisionError), fs.open(f"{top}/f", **options) as file:
        file.write(DATA if "b" in options["mode"] else "text")
        raise ZeroDivisionError
    del file
    assert fs.cat(fs.ls(top, detail=False)) == {f"{top}/f": b"old"}
    assert f"{top}/f was not written" in caplog.text


def test_a_file_is_kept_if_the_exception_is_not_its_own(fs, top):
    committed = fs.open(f"{top}/committed", "wb")
    try:
        raise ZeroDivisionError
    except ZeroDivisionError:
        fs.pipe(f"{top}/report", b"")
        committed.commit()
    assert fs.ls(top, detail=False) == [f"{top}/committed", f"{top}/report"]


def test_a_kill_leaves_the_old_file(fs, top):
    fs.pipe(f"{top}/f", b"old")
    script = f"""if True:
        import fsspec, os
        with fsspec.open("verbline://{top}/f", "wb") as file:
            file.write(bytes(20_000_000))
            os.kill(os.getpid(), 9)
    """
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -9
    assert fs.cat(f"{top}/*") == {f"{top}/f": b"old"}
    assert len(fs.glob(f"{top}/*._COPYING_")) == 1


def test_a_transaction_shows_its_files_only_if_it_succeeds(fs, top):
    with pytest.raises(ZeroDivisionError), fs.transaction:
        fs.pipe(f"{top}/dropped", b"1")
        raise ZeroDivisionError
    with fs.transaction:
        fs.pipe({f"{top}/one": b"1", f"{top}/two": b"2"})
        assert not fs.exists(f"{top}/one")
    assert fs.cat(fs.ls(top, detail=False)) == {f"{top}/one": b"1", f"{top}/two": b"2"}


@pytest.mark.parametrize("compression", [None, "gzip", "zip"])
def test_a_transaction_commits_all_of_a_text_file_that_is_left_open(fs, top, compression):
    with fs.transaction:
        file = fs.open(f"{top}/f", "w", compression=compression)
        file.write("all")
    assert file.closed
    assert fs.open(f"{top}/f", compression=compression).read() == b"all"


def open_directly(fs, path, mode, compression):
    return fs.open(path, mode, compression=compression)


def open_by_url(fs, path, mode, compression):
    return fsspec.open(f"verbline://{path}", mode, compression=compression).open()


@pytest.mark.parametrize(
    ("open_file", "mode", "compression"),
    [
        (open_directly, "wb", None),
        (open_directly, "wb", "gzip"),
        (open_by_url, "wb", "gzip"),
        (open_by_url, "w", None),
        (open_by_url, "w", "gzip"),
    ],
)
def test_a_transaction_fails_whole_if_a_wrapper_may_hold_bytes(
    fs, top, open_file, mode, compression
):
    fs.pipe(f"{top}/f", b"old")
    with pytest.raises(ValueError, match=f"{top}/f was still open"), fs.transaction:
        fs.pipe(f"{top}/closed", b"")
        file = open_file(fs, f"{top}/f", mode, compression)
        file.write(b"all" if "b" in mode else "all")
    fs.pipe(f"{top}/later", b"")
    assert fs.cat(fs.ls(top, detail=False)) == {f"{top}/f": b"old", f"{top}/later": b""}


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_transaction_commits_wrapped_files_that_are_closed(fs, top, compression):
    with fs.transaction:
        with fsspec.open(f"verbline://{top}/f", "w", compression=compression) as file:
            file.write("all")
        assert not fs.exists(f"{top}/f")
    assert fs.open(f"{top}/f", compression=compression).read() == b"all"


def test_of_two_exclusive_writers_one_wins(fs, top):
    first = fs.open(f"{top}/f", "xb")
    second = fs.open(f"{top}/f", "xb")
    first.write(b"first")
    first.close()
    with pytest.raises(FileExistsError):
        second.close()
    assert fs.cat(fs.ls(top, detail=False)) == {f"{top}/f": b"first"}


def test_ranges_are_slices_and_a_failure_keeps_its_place(fs, top):
    fs.pipe(f"{top}/f", DATA)
    bounds = [None, 0, 5, 3_000_000, -7, -9_000_000, 9_000_000]
    ranges = [(start, end) for start in bounds for end in bounds]
    starts, ends = zip((0, 1), *ranges, strict=True)
    absent, *found = fs.cat_ranges([f"{top}/no"] + [f"{top}/f"] * len(ranges), starts, ends)
    assert isinstance(absent, FileNotFoundError)
    assert all(got == DATA[start:end] for got, (start, end) in zip(found, ranges, strict=True))


@pytest.mark.parametrize("compression", ["gzip", "bz2", "xz", "zip"])
def test_a_compressed_file_appears_when_it_is_closed(fs, top, compression):
    with fs.open(f"{top}/f", "w", compression=compression) as file:
        file.write("text")
    file = fs.open(f"{top}/g", "wb", compression=compression)
    file.write(b"text")
    file.close()
    for name in "fg":
        assert fs.open(f"{top}/{name}", compression=compression).read() == b"text"


def test_text_can_be_flushed_and_committed(fs, top):
    with fs.open(f"{top}/log", "w") as file:
        file.write("line")
        file.hflush()
        assert fs.cat(f"{top}/log") == b"line"
    with fs.transaction:
        unclosed = fs.open(f"{top}/deferred", "w")
        unclosed.write("all")
    assert fs.cat(f"{top}/deferred") == b"all"


def lose_text(fs, path):
    fs.open(path, "w").write("part")


def lose_compressed_text(fs, path):
    fs.open(path, "w", compression="gzip").write("part")


def lose_pythons_own_text(fs, path):
    io.TextIOWrapper(fs.open(path, "wb")).write("part")


def lose_parquet(fs, path):
    table = pyarrow.table({"count": [1]})
    pyarrow.parquet.ParquetWriter(path, table.schema, filesystem=fs).write_table(table)


def lose_a_generator(fs, path):
    def numbers():
        with fs.open(path, "wb") as file:
            for number in range(9):
                yield file.write(bytes([number]))

    next(numbers())


def run_out_of_items(fs, path):
    with pytest.raises(StopIteration), fsspec.open(f"verbline://{path}", "wb") as file:
        file.write(next(iter([])))


@pytest.mark.parametrize(
    "write_a_part",
    [
        lose_text,
        lose_compressed_text,
        lose_pythons_own_text,
        lose_parquet,
        lose_a_generator,
        run_out_of_items,
    ],
)
def test_a_write_that_is_not_seen_through_leaves_the_old_file(fs, top, write_a_part, caplog):
    fs.pipe(f"{top}/f", b"old")
    write_a_part(fs, f"{top}/f")
    gc.collect()
    assert fs.cat(fs.ls(top, detail=False)) == {f"{top}/f": b"old"}
    assert f"{top}/f was not written" in caplog.text


def test_a_close_that_drops_its_file_never_passes_for_a_success(fs, top):
    file = fs.open(f"{top}/f", "w")
    with pytest.raises(KeyError):
        try:
            raise KeyError
        except KeyError:
            file.close()
    with pytest.raises(OSError, match="dropped"):
        file.commit()
    with pytest.raises(ValueError, match="transaction"), fs.transaction:
        fs.open(f"{top}/f", "ab")
    assert fs.ls(top) == []


def test_a_replacement_keeps_the_owner_and_replication(cluster, fs, top):
    fs.pipe(f"{top}/f", b"old", replication=2)
    cluster.run("dfs", "-chown", "bob:staff", f"{top}/f")
    fs.pipe(f"{top}/f", numpy.ones((0, 3)))
    info = fs.info(f"{top}/f")
    assert [info[key] for key in ["size", "owner", "group", "replication"]] == [
        0,
        "bob",
        "staff",
        2,
    ]
