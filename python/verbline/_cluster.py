"""The settings that lead to a cluster, and each process's client for them."""

import os
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakValueDictionary

from . import _native

# The environment that a client depends on, besides its own settings.
_VARIABLES = (
    "VERBLINE_CONF_DIR",
    "HADOOP_CONF_DIR",
    "HADOOP_TOKEN",
    "HADOOP_TOKEN_FILE_LOCATION",
    "HADOOP_USER_NAME",
    "HOME",
)

# fsspec makes a file system for each thread. These share their connections and registered memory.
_clients: WeakValueDictionary[object, _native.Client] = WeakValueDictionary()


class _ProcessClient(NamedTuple):
    process: int
    client: _native.Client


@dataclass
class Cluster:
    """The way to one cluster. It can be pickled, and connects anew in each process."""

    config: str | None
    settings: tuple[tuple[str, str], ...]
    token: str | None = field(repr=False)
    _cached: _ProcessClient | None = field(default=None, repr=False, compare=False)

    def __reduce__(self) -> tuple[object, ...]:
        return Cluster, (self.config, self.settings, self.token)

    @property
    def client(self) -> _native.Client:
        process = os.getpid()
        if self._cached is None or self._cached.process != process:
            environment = tuple(map(os.environ.get, _VARIABLES))
            key = (process, self.config, self.settings, self.token, environment)
            client = _clients.get(key) or _native.Client(self.config, self.settings, self.token)
            _clients[key] = client
            self._cached = _ProcessClient(process, client)
        return self._cached.client
