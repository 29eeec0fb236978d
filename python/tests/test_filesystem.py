"""Settings, errors and whole-tree operations."""

import contextlib
import logging

import fsspec
import pytest


def test_a_url_names_a_host_a_nameservice_or_nothing(cluster, fs, top):
    fs.pipe(f"{top}/f", b"1")
    group = {
        "dfs.nameservices": "site",
        "dfs.ha.namenodes.site": "one",
        "dfs.namenode.rpc-address.site.one": cluster.address,
    }
    for authority, options in [
        (cluster.address, {}),
        (cluster.host, {}),
        ("", {}),
        ("site", group),
    ]:
        with fsspec.open(f"verbline://{authority}{top}/f", **options) as file:
            assert file.read() == b"1"
    with pytest.raises(ValueError, match="not in the cluster"):
        fs.rm(f"verbline://{cluster.host}:1{top}/f")


def test_options_override_settings_and_mistakes_are_named(top, caplog):
    fs = fsspec.filesystem("verbline", **{"dfs.blocksize": "4m", "dfs.replicaton": 2})
    fs.touch(f"{top}/f")
    assert fs.info(f"{top}/f")["block_size"] == 4 << 20
    assert caplog.record_tuples[0][:2] == ("verbline", logging.WARNING)
    assert "did you mean dfs.replication" in caplog.text
    with pytest.raises(ValueError, match="dfs.blocksize"):
        fsspec.filesystem("verbline", **{"dfs.blocksize": "large"}).ls("/")
    with pytest.raises(TypeError, match="tokne"):
        fsspec.filesystem("verbline", tokne="x")


def test_a_token_decides_the_user(cluster, fs, top):
    fs.pipe({f"{top}/open/a": b"", f"{top}/private/b": b""})
    fs.chmod(f"{top}/open", 0o777)
    fs.chmod(f"{top}/private", 0o700)
    options = {"token": cluster.run("token", "bob"), "ipc.secret.file": "/absent"}
    bobs = fsspec.filesystem("verbline", **options)
    bobs.touch(f"{top}/open/own")
    assert fs.info(f"{top}/open/own")["owner"] == "bob"
    for refused in [
        lambda: bobs.cat(f"{top}/private/b"),
        lambda: bobs.exists(f"{top}/private/b"),
        lambda: bobs.find(top),
        lambda: bobs.pipe(f"{top}/open/a", b"over"),
    ]:
        with pytest.raises(PermissionError, match="user=bob"):
            refused()


def test_errors_are_pythons_own(cluster, fs, top):
    fs.pipe(f"{top}/f", b"")
    for error, text, call in [
        (FileNotFoundError, "/no does not exist", lambda: fs.open(f"{top}/no")),
        (FileNotFoundError, "/no does not exist", lambda: fs.rm(f"{top}/no")),
        (FileExistsError, "/f already exists", lambda: fs.open(f"{top}/f", "xb")),
        (FileExistsError, "already exists", lambda: fs.mkdir(top)),
        (IsADirectoryError, "is a directory", lambda: fs.open(top)),
        (IsADirectoryError, "is a directory", lambda: fs.open(top, "wb")),
        (NotADirectoryError, "/f is a file", lambda: fs.open(f"{top}/f/below", "wb")),
        (OSError, "is not empty", lambda: fs.rm(top)),
        (ValueError, "r\\+b", lambda: fs.open(f"{top}/f", "r+b")),
    ]:
        with pytest.raises(error, match=text):
            call()
    away = fsspec.filesystem("verbline", host=cluster.host, port=1, **{"dfs.client.retry.time": 0})
    with pytest.raises(TimeoutError, match="nothing listens"):
        away.exists("/")
    assert not away.doctor().works


def test_it_says_which_transport_it_has_and_why():
    fs = fsspec.filesystem("verbline", **{"ipc.transport": "auto", "ipc.rdma.gid-index": 255})
    transport = fs.transport()
    assert not transport.is_rdma and transport.description.startswith("tcp")
    assert transport.description != fsspec.filesystem("verbline").transport().description
    checkup = fs.doctor()
    assert checkup.works and "library" in [check.step for check in checkup.checks]


def test_a_move_is_a_rename(fs, top):
    fs.pipe({f"{top}/tree/a": b"a", f"{top}/old": b"old"})
    inode = fs.info(f"{top}/tree/a")["ino"]
    fs.mv(f"{top}/tree", f"{top}/new/tree", recursive=True)
    fs.mv(f"{top}/new/tree/a", f"{top}/old")
    fs.mv(f"{top}/old", f"{top}/new")
    assert {name: info["ino"] for name, info in fs.find(top, detail=True).items()} == {
        f"{top}/new/old": inode
    }
    fs.rm([f"{top}/new", f"{top}/new/old"], recursive=True)
    assert fs.ls(top) == []


@pytest.mark.parametrize(
    ("source", "target", "moved"),
    [
        (
            "d/*",
            "d/archive/",
            {"d/a": "d/archive/a", "d/b": "d/archive/b", "d/s/a": "d/archive/s/a"},
        ),
        ("d/**/a", "e", {"d/a": "e/a", "d/s/a": "e/s/a"}),
        ("d/[ab]", "d/", {}),
        ("d/", "e/", {"d/a": "e/a", "d/b": "e/b", "d/s/a": "e/s/a"}),
        (["d/s"], ["e"], {"d/s/a": "e/a"}),
        (["d/b", "d/a"], ["d/c", "d/b"], {"d/b": "d/c", "d/a": "d/b"}),
        (["d/b", "d/s/a"], "e", {"d/b": "e/b", "d/s/a": "e/a"}),
        (["d/a", "d/s/a"], "e", None),
        ("d/**/a", "d/s", None),
    ],
)
def test_a_move_of_many_loses_nothing(fs, top, source, target, moved):
    def inside(names):
        return f"{top}/{names}" if isinstance(names, str) else list(map(inside, names))

    names = ["d/a", "d/b", "d/s/a"]
    fs.pipe({inside(name): name.encode() for name in names})
    with pytest.raises(ValueError, match="meet") if moved is None else contextlib.nullcontext():
        fs.mv(inside(source), inside(target), recursive=True)
    expected = {inside((moved or {}).get(name, name)): name.encode() for name in names}
    assert fs.cat(fs.find(top)) == expected


def test_a_name_that_exists_is_no_pattern(fs, top):
    fs.pipe({f"{top}/a[1]": b"literal", f"{top}/a1": b"match"})
    assert fs.cat(f"{top}/a[1]") == b"literal"
    fs.rm(f"{top}/a[1]")
    assert fs.ls(top, detail=False) == [f"{top}/a1"]


def test_a_glob_lists_no_directory_that_cannot_match(cluster, fs, top):
    fs.pipe({f"{top}/2026/a": b"", f"{top}/private/a": b""})
    fs.chmod(f"{top}/private", 0o700)
    bobs = fsspec.filesystem("verbline", token=cluster.run("token", "bob"))
    assert bobs.glob(f"{top}/20*/a") == bobs.find(top, on_error="omit") == [f"{top}/2026/a"]
    with pytest.raises(PermissionError):
        bobs.glob(f"{top}/*/a")
