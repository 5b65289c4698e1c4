"""The step to format 3: boards, from the runs of formats 1 and 2.

Those formats kept each judge's last outputs and prompts, and marked earlier outputs as absent. So
each judge's last run becomes an edition, and so does an earlier run whose matches show an absent
output. Editions that share an output are one board.
"""

import json
from datetime import datetime
from typing import NamedTuple

from arena.core.board_names import names_for
from arena.storage.boards import Edition, add_edition
from arena.storage.sql import Connection
from arena.storage.versions import find_versions, stage, store_versions

LOST_PROMPT = "(The text of this prompt was not kept.)"

_STATES = """
CREATE TEMP TABLE old_played AS
    SELECT DISTINCT run, old_outputs.rowid AS output FROM old_outputs JOIN (
        SELECT judge, run, prompt_id, prompt, a AS model, sample_a AS sample, a_key AS key
        FROM matches
        UNION ALL SELECT judge, run, prompt_id, prompt, b, sample_b, b_key FROM matches)
    USING (judge, prompt_id, prompt, model, sample, key);
CREATE TEMP VIEW old_sides AS
    SELECT run, old_outputs.* FROM old_played JOIN old_outputs ON output = old_outputs.rowid;
CREATE TEMP TABLE old_last AS SELECT judge, max(run) AS run FROM old_runs GROUP BY judge;
CREATE TEMP TABLE old_earlier AS
    SELECT run FROM old_sides WHERE NOT present EXCEPT SELECT run FROM old_last;
CREATE TEMP TABLE old_past AS
    SELECT past.run, side.* EXCLUDE (run)
    FROM (SELECT DISTINCT judge, run, prompt_id, prompt FROM old_sides
        SEMI JOIN old_earlier USING (run)) past
    JOIN old_sides side USING (judge, prompt_id, prompt) WHERE side.run <= past.run
    QUALIFY row_number()
        OVER (PARTITION BY past.run, prompt_id, model, sample ORDER BY side.run DESC) = 1;
CREATE TEMP VIEW old_states AS
    SELECT run, old_outputs.* FROM old_outputs JOIN old_last USING (judge) WHERE present
    UNION ALL FROM old_past;
INSERT INTO keys SELECT DISTINCT roster, prompt_id, model, sample, key
    FROM old_states JOIN old_runs USING (run) WHERE key != digest;
"""
_UNPROVEN = """
INSERT INTO findings SELECT NULL, NULL, judge, 'unproven_judge', NULL, count(*),
    'Do not rely on this ranking. The open mesh front end misses too many added limbs and fused '
    || 'bodies, and is no longer a judge.', true, '[]', '{}', max(created)
FROM verdicts WHERE judge IN (SELECT judge FROM judges WHERE name LIKE 'mesh:%') GROUP BY judge;
"""
_SHARING = """
WITH uses AS (SELECT run, hash(prompt, digest) AS content FROM old_states
    UNION ALL SELECT run, hash(prompt, digest) FROM old_sides)
SELECT DISTINCT run, earliest FROM uses
JOIN (SELECT content, min(run) AS earliest FROM uses GROUP BY content) USING (content)
"""
_STAGE = (
    """INSERT INTO staged SELECT model, prompt_id, sample, 'sound', NULL, digest
    FROM old_states WHERE run = $run""",
    """INSERT INTO described SELECT DISTINCT ON (digest) digest, parts, length, resolution, images
    FROM old_states WHERE run = $run""",
    """INSERT INTO staged_prompts SELECT old_prompts.* EXCLUDE (judge) FROM old_prompts
    WHERE judge IN (SELECT judge FROM old_last WHERE run = $run)""",
    f"""INSERT INTO staged_prompts SELECT DISTINCT ON (prompt_id) prompt_id, prompt,
        ifnull(text, '{LOST_PROMPT}'),
        ifnull(known.parts, '["{LOST_PROMPT}"]'), ifnull(columns, '{{}}')
    FROM old_states LEFT JOIN old_prompts known USING (prompt_id, prompt)
    WHERE run = $run AND prompt_id NOT IN (SELECT prompt_id FROM staged_prompts)""",
)
_MOVE_RUNS = """
INSERT INTO runs BY NAME
SELECT $board AS board, $edition AS edition, * EXCLUDE (criteria),
    (SELECT count(DISTINCT prompt_id) FROM old_outputs o JOIN old_last l USING (judge)
    WHERE l.run = old_runs.run AND present AND settled IS NULL) AS open_prompts
FROM old_runs WHERE list_contains($runs, run)
"""


class _OldRun(NamedTuple):
    number: int
    judge: str
    source: str
    criteria: str
    started: datetime
    last: bool
    is_state: bool


def make_boards(connection: Connection) -> None:
    connection.execute(_STATES + _UNPROVEN)
    rows = connection.execute(
        """SELECT run, judge, source, criteria, started, run IN (SELECT run FROM old_last),
            run IN (SELECT run FROM old_states) FROM old_runs ORDER BY run"""
    ).fetchall()
    runs = list(map(_OldRun._make, rows))
    taken: set[str] = set()
    for group in _sets(connection, runs):
        board = next(name for name in names_for(group[0].source) if name not in taken)
        taken.add(board)
        waiting: list[int] = []
        for run in group:
            waiting.append(run.number)
            if run.is_state and not _follows(run, group):
                edition = _edition_of(connection, run, board, group[0].source)
                values = {"board": board, "edition": edition.number, "runs": waiting}
                connection.execute(_MOVE_RUNS, values)
                waiting = []
    connection.execute(
        """INSERT INTO settled SELECT board, judge, prompt_id, model, sample, prompt, key, settled
        FROM old_outputs JOIN old_last USING (judge) JOIN runs USING (judge, run)
        WHERE present AND settled IS NOT NULL"""
    )


def _sets(connection: Connection, runs: list[_OldRun]) -> list[list[_OldRun]]:
    """The runs that share outputs, each group in order."""
    group = {run.number: {run.number} for run in runs}
    for sharing in connection.execute(_SHARING).fetchall():
        joined = set().union(*(group[number] for number in sharing))
        group.update(dict.fromkeys(joined, joined))
    firsts = [run for run in runs if run.number == min(group[run.number])]
    return [[run for run in runs if run.number in group[first.number]] for first in firsts]


def _follows(run: _OldRun, group: list[_OldRun]) -> bool:
    """Whether it judged a criterion for a later run, whose edition is then its own."""
    return any(
        later.is_state
        and later.last == run.last
        and 0 < later.number - run.number <= len(criteria := json.loads(later.criteria))
        and run.judge in criteria.values()
        for later in group
    )


def _edition_of(connection: Connection, run: _OldRun, board: str, origin: str) -> Edition:
    stage(connection)
    for statement in _STAGE:
        connection.execute(statement, {"run": run.number})
    names = connection.execute("SELECT DISTINCT model FROM staged").fetchall()
    models = find_versions(connection, [name for (name,) in names])
    prompts, criteria = store_versions(connection), json.loads(run.criteria)
    return add_edition(
        connection, board, origin, prompts, models, run.judge, criteria, created=run.started
    )
