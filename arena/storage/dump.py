"""Stored rows, with names in place of hashes, for people to take elsewhere."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from arena.core.errors import InputError
from arena.storage.boards import boards, find_ranking, show_ranking
from arena.storage.database import reading
from arena.storage.sql import Connection
from arena.storage.status import OPEN_FAILURES

# The names are those of the ranking on show, and empty for content that is not in it. Where two
# outputs are the same file, the first name stands for both.
_NAMED = """
WITH names AS (
    SELECT prompt, key, unnest(min({{'prompt_id': prompt_id, 'model': model, 'sample': sample}}))
    FROM live GROUP BY 1, 2)
SELECT x.prompt_id AS prompt, x.model AS first, y.model AS second,
    t.* EXCLUDE (judge, prompt, first, second), t.prompt AS prompt_hash, t.first AS first_hash,
    t.second AS second_hash, t.judge, x.sample AS first_sample, y.sample AS second_sample
FROM ({rows}) t
LEFT JOIN names x ON x.prompt = t.prompt AND x.key = t.first
LEFT JOIN names y ON y.prompt = t.prompt AND y.key = t.second
WHERE t.judge IN (SELECT unnest($judges))
    AND ($all OR x.key IS NOT NULL AND (y.key IS NOT NULL OR t.second = ''))
ORDER BY t.created
"""
_ROWS = {"verdicts": "FROM verdicts", "failures": OPEN_FAILURES}


def dump(path: Path, table: str, judge: str | None, board: str | None) -> Iterator[pd.DataFrame]:
    """A judge's verdicts or open failures, in batches: all, or those on a board's outputs."""
    # Through a temporary file, so that a run is not kept waiting while the caller formats rows.
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "rows.parquet")
        with reading(path) as connection:
            judges = _show_judges(connection, path, judge, board)
            connection.execute(
                f"COPY ({_NAMED.format(rows=_ROWS[table])}) TO $copy (FORMAT parquet)",
                {"judges": judges, "all": board is None, "copy": str(copy)},
            )
        with pq.ParquetFile(copy) as file:
            if not file.metadata.num_rows:
                yield file.read().to_pandas()
            for batch in file.iter_batches(20_000):
                yield batch.to_pandas()


def _show_judges(
    connection: Connection, path: Path, judge: str | None, board: str | None
) -> list[str]:
    """Whose rows: a ranking's judge, or else those that only `audit` or `best` used."""
    named = connection.execute(
        """SELECT judge, judge IN (SELECT judge FROM runs) FROM judges
        WHERE $1 IS NULL OR name = $1 OR starts_with(judge, $1)""",
        [judge],
    ).fetchall()
    if named and board is None and not any(has_run for _, has_run in named):
        connection.execute("CREATE TEMP VIEW live AS FROM settled LIMIT 0")
        return [fingerprint for fingerprint, _ in named]
    if not boards(connection):
        whose = f" by {judge}" if judge else ""
        raise InputError(f"{path} holds no verdicts{whose}. `arena status` lists its judges.")
    ranking = find_ranking(connection, path, board, judge)
    show_ranking(connection, ranking)
    return [ranking.fingerprint]
