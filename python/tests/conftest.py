"""A cluster of real processes, on a loopback address of its own. `verbline` must be on the path."""

import os
import subprocess
import uuid

import fsspec
import pytest

PATIENCE = 120


class Cluster:
    def __init__(self, home):
        self.home = home
        self.host = f"127.{os.getpid() >> 8 & 255}.{os.getpid() & 255}.1"
        self.address = f"{self.host}:8020"
        self.daemons = []
        self.config = home / "verbline.toml"
        self.config.write_text(
            f"""
            "fs.defaultFS" = "hdfs://{self.address}"
            "ipc.secret.file" = "{home}/secret"
            "ipc.transport" = "tcp"
            "hadoop.log.dir" = "{home}/logs"
            "dfs.namenode.name.dir" = "{home}/name"
            "dfs.datanode.data.dir" = "{home}/data"
            "dfs.datanode.address" = "{self.host}:0"
            "dfs.heartbeat.interval" = "200ms"
            "dfs.replication" = 1
            "dfs.blocksize" = "2m"
            """
        )

    def command(self, *words):
        return ["verbline", "--config", str(self.config), *words]

    def run(self, *words):
        done = subprocess.run(self.command(*words), check=True, stdout=subprocess.PIPE, text=True)
        return done.stdout

    def start(self):
        self.run("namenode", "-format")
        for role in ["namenode", "datanode"]:
            self.daemons.append(subprocess.Popen(self.command(role)))
        self.run("dfsadmin", "-wait", "1")

    def stop(self):
        for daemon in self.daemons:
            daemon.kill()
            daemon.wait()


@pytest.fixture(scope="session", autouse=True)
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("HOME", str(cluster.home))
        environment.setenv("VERBLINE_CONF_DIR", str(cluster.home))
        for name in ["HADOOP_TOKEN", "HADOOP_TOKEN_FILE_LOCATION", "HADOOP_USER_NAME"]:
            environment.delenv(name, raising=False)
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()


@pytest.fixture
def fs():
    return fsspec.filesystem("verbline")


@pytest.fixture
def top(fs):
    """An empty directory."""
    path = f"/{uuid.uuid4().hex}"
    fs.mkdir(path)
    return path


@pytest.fixture
def url(cluster, top):
    return f"verbline://{cluster.address}{top}"
