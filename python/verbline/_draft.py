"""A new file is written under a hidden name, and takes its own only once it is whole."""

import contextlib
import errno
import logging
import posixpath
import secrets
from collections.abc import Iterator
from typing import Any

from . import _native

_log = logging.getLogger("verbline")

SUFFIX = _native.UNFINISHED_SUFFIX
_GROUP_RIGHTS = 0o070


def is_draft(path: str) -> bool:
    return path.endswith(SUFFIX) and posixpath.basename(path).startswith(".")


def _info_if_exists(client: _native.Client, path: str) -> dict[str, Any] | None:
    try:
        return client.info(path)
    except FileNotFoundError:
        return None


class Draft:
    """The hidden file that is to take the name `path`."""

    def __init__(
        self, client: _native.Client, path: str, may_replace: bool, replication: int | None
    ) -> None:
        self._client = client
        self._path = path
        self._may_replace = may_replace
        self._old = _info_if_exists(client, path)
        if self._old is not None:
            if self._old["type"] == "directory":
                raise IsADirectoryError(errno.EISDIR, f"{path} is a directory")
            if not may_replace:
                raise FileExistsError(errno.EEXIST, f"{path} already exists")
            client.check_writable(path)
            if replication is None:
                replication = self._old["replication"]
        self._hidden = posixpath.join(posixpath.dirname(path), f".{secrets.token_hex(8)}{SUFFIX}")
        # A replacement is private until it gets the old file's permissions.
        mode = None if self._old is None else 0o600
        with self._naming_the_target():
            self.writer = client.create(self._hidden, mode, replication)

    @contextlib.contextmanager
    def _naming_the_target(self) -> Iterator[None]:
        """Has errors name the path that the user knows, not the hidden one."""
        try:
            yield
        except OSError as error:
            text = str(error.strerror).replace(self._hidden, self._path)
            raise OSError(error.errno, text) from None

    def _copy_permissions_from(self, old: dict[str, Any]) -> None:
        """Nobody may read the new file who could not read the old."""
        own = self._client.info(self._hidden)
        mode = old["mode"]
        if own["group"] != old["group"]:
            try:
                self._client.set_owner(self._hidden, None, old["group"])
            except PermissionError:
                mode &= ~_GROUP_RIGHTS
        self._client.set_mode(self._hidden, mode)
        if own["owner"] != old["owner"]:
            # Only a superuser can give a file away.
            with contextlib.suppress(PermissionError):
                self._client.set_owner(self._hidden, old["owner"], None)

    def publish(self) -> None:
        """Gives the hidden file its real name, in one step."""
        with self._naming_the_target():
            if self._old is not None:
                self._copy_permissions_from(self._old)
            move = self._client.replace if self._may_replace else self._client.rename
            move(self._hidden, self._path)

    def remove(self) -> None:
        """Goes by the hidden name, so the file stays if it was renamed and the answer was lost."""
        try:
            self._client.remove(self._hidden)
        except FileNotFoundError:
            pass
        except OSError as error:
            _log.warning("cannot remove the unfinished file %s: %s", self._hidden, error)
