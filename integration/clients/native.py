"""hdfs-native copies a tree in and out: native.py URL FROM TO."""

import pathlib
import sys

from hdfs_native import Client

client = Client(sys.argv[1])
source = pathlib.Path(sys.argv[2])
target = pathlib.Path(sys.argv[3])
for path in source.rglob("*"):
    if path.is_file():
        data = path.read_bytes()
        name = f"/native/{path.relative_to(source)}"
        with client.create(name) as writer:
            writer.write(data[:1000])
        with client.append(name) as writer:
            writer.write(data[1000:])
for status in client.list_status("/native", recursive=True):
    if not status.isdir:
        path = target / status.path.removeprefix("/native/")
        path.parent.mkdir(parents=True, exist_ok=True)
        with client.read(status.path) as reader:
            path.write_bytes(reader.read())
