"""The boards of a database file, which need not exist yet."""

from pathlib import Path

from arena.storage.boards import Edition, Ranking, boards, editions, find_ranking, rankings
from arena.storage.database import exists, reading


def load_boards(path: Path) -> list[Edition]:
    if not exists(path):
        return []
    with reading(path) as connection:
        return boards(connection)


def load_editions(path: Path, board: str | None = None) -> list[Edition]:
    if not exists(path):
        return []
    with reading(path) as connection:
        return editions(connection, board)


def load_rankings(path: Path, board: str | None = None) -> list[Ranking]:
    if not exists(path):
        return []
    with reading(path) as connection:
        return rankings(connection, board)


def load_ranking(path: Path, board: str | None = None, judge: str | None = None) -> Ranking:
    with reading(path) as connection:
        return find_ranking(connection, path, board, judge)
