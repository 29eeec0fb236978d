"""Where each source of a `mv` goes.

fsspec's own `mv` copies, and then deletes whatever matches by then, the copies too.
"""

import posixpath
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath


def topmost(paths: Iterable[str]) -> list[str]:
    """Those that are not inside another."""
    given = set(paths)
    return sorted(path for path in given if given.isdisjoint(map(str, PurePosixPath(path).parents)))


def into_directory(sources: Iterable[str], directory: str, keeps_tree: bool) -> dict[str, str]:
    """With `keeps_tree`, each keeps its place below the directory that holds them all."""
    moving = topmost(source for source in sources if source != directory)
    if not moving:
        return {}
    common = posixpath.commonpath([posixpath.dirname(source) for source in moving])

    def target_of(source: str) -> str:
        rest = posixpath.relpath(source, common) if keeps_tree else posixpath.basename(source)
        return posixpath.join(directory, rest)

    moves = {source: target_of(source) for source in moving}
    for target, count in Counter(moves.values()).items():
        if count > 1 or moves.get(target, target) != target:
            raise ValueError(f"nothing was moved, since two of the files would meet at {target}")
    return moves
