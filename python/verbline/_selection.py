"""What a walk through a tree leaves out."""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from ._draft import SUFFIX, is_draft


def _raise_unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


@dataclass(frozen=True)
class Selection:
    """fsspec hands it from `glob` and `walk` down to each `ls`."""

    pattern: str = "/**"
    on_error: str | Callable[[OSError], None] = _raise_unless_gone
    """A directory that cannot be listed is an error, or a data set would seem to be smaller."""

    def may_have_matches_in(self, directory: str) -> bool:
        pairs = zip(PurePosixPath(directory).parts, PurePosixPath(self.pattern).parts, strict=False)
        for name, wanted in pairs:
            if "**" in wanted:
                return True
            if not fnmatchcase(name, wanted):
                return False
        return True

    def shows(self, path: str) -> bool:
        """Unfinished files are no part of the data, unless they are asked for."""
        return not is_draft(path) or self.pattern.endswith(SUFFIX)
