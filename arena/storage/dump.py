"""Stored rows, with names in place of hashes, for people to take elsewhere."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from arena.core.errors import InputError
from arena.storage.battles import arenas, choose_arena
from arena.storage.database import Connection, reading
from arena.storage.human_votes import load_human_votes
from arena.storage.status import OPEN_FAILURES

# The names are those of the judge's latest run, and empty for content that was not in it. Where two
# outputs are the same file, the first name stands for both.
_NAMED = """
WITH names AS (SELECT judge, prompt, key, unnest(min({{'prompt_id': prompt_id, 'model': model,
        'sample': sample}}))
    FROM outputs WHERE present AND judge IN (SELECT unnest($judges)) GROUP BY 1, 2, 3)
SELECT x.prompt_id AS prompt, x.model AS first, y.model AS second,
    t.* EXCLUDE (judge, prompt, first, second), t.prompt AS prompt_hash, t.first AS first_hash,
    t.second AS second_hash, t.judge, x.sample AS first_sample, y.sample AS second_sample
FROM ({rows}) t
LEFT JOIN names x ON x.judge = t.judge AND x.prompt = t.prompt AND x.key = t.first
LEFT JOIN names y ON y.judge = t.judge AND y.prompt = t.prompt AND y.key = t.second
WHERE t.judge IN (SELECT unnest($judges)) ORDER BY t.created
"""
_ROWS = {"verdicts": "FROM verdicts", "failures": OPEN_FAILURES}


def dump(path: Path, table: str, judge: str | None) -> Iterator[pd.DataFrame]:
    """A judge's verdicts or open failures, in batches."""
    # Through a temporary file, so that a run is not kept waiting while the caller formats rows.
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "rows.parquet")
        with reading(path) as connection:
            judges = _judges(connection, judge, path)
            connection.execute(
                f"COPY ({_NAMED.format(rows=_ROWS[table])}) TO $copy (FORMAT parquet)",
                {"judges": judges, "copy": str(copy)},
            )
        with pq.ParquetFile(copy) as file:
            if not file.metadata.num_rows:
                yield file.read().to_pandas()
            for batch in file.iter_batches(20_000):
                yield batch.to_pandas()


def _judges(connection: Connection, judge: str | None, path: Path) -> list[str]:
    """Whose rows: a run's judge, or else those that only `audit` or `best` used."""
    with_runs = arenas(connection)
    others = connection.execute(
        """SELECT judge FROM judges WHERE judge NOT IN (SELECT judge FROM runs)
        AND ($1 IS NULL OR name = $1 OR starts_with(judge, $1))""",
        [judge],
    ).fetchall()
    if others and not any(judge in (None, a.name, a.fingerprint) for a in with_runs):
        return [fingerprint for (fingerprint,) in others]
    if not with_runs:
        whose = f" by {judge}" if judge else ""
        raise InputError(f"{path} holds no verdicts{whose}. `arena status` lists its judges.")
    return [choose_arena(with_runs, judge, path).fingerprint]


def dump_votes(path: Path, judge: str | None) -> tuple[pd.DataFrame, int]:
    """The votes on the outputs of a judge's latest run, and how many other votes there are."""
    with reading(path) as connection:
        fingerprint = choose_arena(arenas(connection), judge, path).fingerprint
        ((standing,),) = connection.execute(
            "SELECT count(DISTINCT id) - count(DISTINCT id) FILTER (undone) FROM human_votes"
        ).fetchall()
    votes = load_human_votes(path, fingerprint)
    return votes, standing - len(votes)


def contents(
    path: Path, judge: str, prompt_ids: list[str]
) -> tuple[dict[str, str], dict[tuple[str, ...], str]]:
    """These prompts by id, and their outputs by (id, model, sample). Media is shown as its path."""
    wanted = "judge = $judge AND prompt_id IN (SELECT unnest($ids::TEXT[]))"
    values = {"judge": judge, "ids": prompt_ids}
    with reading(path) as connection:
        prompts = connection.execute(
            f"SELECT prompt_id, parts FROM prompts WHERE {wanted}", values
        ).fetchall()
        outputs = connection.execute(
            f"SELECT prompt_id, model, sample, parts FROM outputs WHERE present AND {wanted}",
            values,
        ).fetchall()
        files = dict(
            connection.execute("SELECT digest, min(path) FROM files GROUP BY 1").fetchall()
        )

    def shown(parts: str) -> str:
        return "\n".join(
            part if isinstance(part, str) else files.get(part["digest"], f"[{part['kind']}]")
            for part in json.loads(parts)
        )

    return (
        {prompt: shown(parts) for prompt, parts in prompts},
        {tuple(key): shown(parts) for *key, parts in outputs},
    )
