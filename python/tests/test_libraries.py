"""The libraries that people have, with awkward names."""

import duckdb
import fsspec
import pandas
import polars
import pyarrow
import pyarrow.dataset
import pytest

NAME = "año 2026/東京 #1 50%.parquet"
COLUMNS = {"city": ["Zürich", "São Paulo", "東京"] * 100_000, "count": list(range(300_000))}


def test_pandas(url, fs, top):
    frame = pandas.DataFrame(COLUMNS)
    frame.to_parquet(f"{url}/{NAME}")
    assert pandas.read_parquet(f"{url}/{NAME}").equals(frame)
    frame.to_csv(f"{url}/ü.csv.gz", index=False)
    assert pandas.read_csv(f"{url}/ü.csv.gz").equals(frame)
    assert fs.find(top) == [f"{top}/{NAME}", f"{top}/ü.csv.gz"]


def test_a_to_csv_that_fails_leaves_the_old_file(url, fs, top):
    class Unprintable:
        def __str__(self):
            raise RuntimeError("no text")

    fs.pipe(f"{top}/a.csv", b"old")
    frame = pandas.DataFrame({"value": [*range(200_000), Unprintable()]})
    with pytest.raises(RuntimeError, match="no text"):
        frame.to_csv(f"{url}/a.csv")
    assert fs.cat(fs.ls(top, detail=False)) == {f"{top}/a.csv": b"old"}


def test_pyarrow_datasets(fs, top):
    table = pyarrow.table(COLUMNS)
    place = {"filesystem": fs, "format": "parquet"}
    pyarrow.dataset.write_dataset(
        table, f"{top}/año 2026", partitioning=["city"], partitioning_flavor="hive", **place
    )
    found = pyarrow.dataset.dataset(f"{top}/año 2026", partitioning="hive", **place).to_table()
    assert len(fs.ls(f"{top}/año 2026")) == 3
    assert found.sort_by("count").select(table.column_names).to_pydict() == COLUMNS


def test_polars(url):
    frame = polars.DataFrame(COLUMNS)
    with fsspec.open(f"{url}/{NAME}", "wb") as file:
        frame.write_parquet(file)
    with fsspec.open(f"{url}/{NAME}") as file:
        assert polars.read_parquet(file).equals(frame)


def test_duckdb(url, fs):
    database = duckdb.connect()
    # Its threads seek and read in one Python file with no lock, which breaks any file system.
    database.execute("set threads = 1; set async_threads = 0")
    database.register_filesystem(fs)
    database.register("source", pyarrow.table(COLUMNS))
    for _ in range(2):
        database.execute(f"copy source to '{url}/{NAME}'")
    found = database.sql(f"from '{url}/*/*.parquet' order by count").fetchall()
    assert found == list(zip(*COLUMNS.values(), strict=True))
