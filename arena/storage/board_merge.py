"""Which board receives an imported one, and what its next edition holds.

Boards merge model by model, on the versions that each side has ever had. So old news changes
nothing, an update replaces what it updated, and no model leaves a board by an import.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain, count
from pathlib import Path

from arena.core.errors import InputError, listed
from arena.core.hashing import digest_json
from arena.storage.boards import (
    Edition,
    Ranking,
    add_edition,
    boards,
    editions,
    rankings,
    show_edition,
)
from arena.storage.runs import carry_runs, count_open_prompts
from arena.storage.sql import Connection, register_rows
from arena.storage.versions import find_versions, stage, store_versions

BOARD_TABLES = ("editions", "members", "runs", "settled", "findings")
# It starts the name of an imported board until that is received. No other name has a colon.
ARRIVING = ":"
# Every version that a board has had. Its prompts count as a model with no name. In `members`,
# edition 0 has those that it has only heard of, from an import.
HISTORY = """
SELECT board, edition, model, version FROM members
UNION SELECT board, edition, '', prompts FROM editions
"""
_PROMPTS = ""
_MATCH = "judge, prompt_id, a, b, sample_a, sample_b, prompt, a_key, b_key"

RunId = tuple[str, datetime]


@dataclass(frozen=True)
class _BoardPast:
    """A board's past. `runs` has the first edition of each, by its judge and start."""

    editions: list[Edition]
    versions: set[tuple[str, str]]
    runs: dict[RunId, int]

    @property
    def last(self) -> Edition:
        return self.editions[0]

    @property
    def judges(self) -> set[str]:
        return {judge for judge, _ in self.runs}

    def runs_behind(self, model: str) -> set[RunId]:
        """The runs with which the model's present version came to this board."""
        first = self.last
        for edition in self.editions:
            if _versions(edition).get(model) != _versions(self.last)[model]:
                break
            first = edition
        runs = [run for run, number in self.runs.items() if number == first.number]
        # An edition is made after the runs that an import brings, but before a run of its own.
        return {run for run in runs if run[1] <= first.created} or set(runs[:1])


def receive_boards(
    connection: Connection, source: Path, board: str | None
) -> Counter[tuple[str, str]]:
    """Give each arriving board its place. Counts the new matches by board and judge."""
    arriving = [each.board for each in boards(connection) if each.board.startswith(ARRIVING)]
    if board is not None and len(arriving) > 1:
        names = listed([name.removeprefix(ARRIVING) for name in arriving])
        raise InputError(
            f"{source} has several boards, and --board names one to receive: {names}. Leave it "
            "out, or bundle one of them with `arena export --board NAME --out FILE.zip`."
        )
    sides = {each.board: _side(connection, each.board) for each in boards(connection)}
    local = {name: side for name, side in sides.items() if name not in arriving}
    new: Counter[tuple[str, str]] = Counter()
    for name in reversed(arriving):
        theirs = sides[name]
        receiver = board or _receiver(theirs, local, {each.board for each in boards(connection)})
        _forget_known_matches(connection, name, receiver)
        counts = connection.execute(
            """SELECT runs.judge, count(matches.run) FROM runs LEFT JOIN matches USING (run)
            WHERE board = ? GROUP BY 1 ORDER BY max(run) DESC""",
            [name],
        ).fetchall()
        new.update({(receiver, judge): matches for judge, matches in counts})
        if receiver in local:
            _combine(connection, _side(connection, receiver), theirs, source)
        else:
            for table in BOARD_TABLES:
                connection.execute(
                    f"UPDATE {table} SET board = ? WHERE board = ?", [receiver, name]
                )
    return new


def free_name(name: str, taken: set[str]) -> str:
    numbered = (f"{name}-{number}" for number in count(2))
    return next(each for each in chain([name], numbered) if each not in taken)


def _side(connection: Connection, board: str) -> _BoardPast:
    versions = connection.execute(
        f"SELECT model, version FROM ({HISTORY}) WHERE board = ?", [board]
    ).fetchall()
    runs = connection.execute(
        "SELECT judge, started, min(edition) FROM runs WHERE board = ? GROUP BY ALL ORDER BY 2",
        [board],
    ).fetchall()
    first_editions = {(judge, started): edition for judge, started, edition in runs}
    return _BoardPast(editions(connection, board), set(versions), first_editions)


def _versions(edition: Edition) -> dict[str, str]:
    return {_PROMPTS: edition.prompts, **edition.models}


def _receiver(theirs: _BoardPast, local: dict[str, _BoardPast], taken: set[str]) -> str:
    """The board that shares a run with it, or its name and a model's outputs; or else a new one."""
    name = theirs.last.board.removeprefix(ARRIVING)
    related = [board for board, side in local.items() if side.runs.keys() & theirs.runs.keys()]
    if related:
        return name if name in related else related[0]
    for board, side in local.items():
        is_namesake = re.fullmatch(rf"{re.escape(name)}(-\d+)?", board)
        if is_namesake and any(model for model, _ in side.versions & theirs.versions):
            return board
    return free_name(name, taken)


def _forget_known_matches(connection: Connection, arriving: str, receiver: str) -> None:
    connection.execute(
        f"""DELETE FROM matches WHERE run IN (SELECT run FROM runs WHERE board = ?)
        AND ({_MATCH}) IN (SELECT ({_MATCH}) FROM matches
            WHERE run IN (SELECT run FROM runs WHERE board = ?))""",
        [arriving, receiver],
    )


def _combine(connection: Connection, ours: _BoardPast, theirs: _BoardPast, source: Path) -> None:
    last, other = ours.last, theirs.last
    news = {model: _is_news(model, ours, theirs) for model in _versions(other)}
    clashes = [f"the model {model}" for model in other.models if news[model] is None]
    if news[_PROMPTS] is None:
        clashes += _clashing_prompts(connection, last.prompts, other.prompts)
    if clashes:
        raise InputError(
            f"{source} and the board {last.board} give one name to different content: "
            f"{listed(clashes, 3)}. Nothing was imported. Keep the two apart with --board NEW, or "
            "rename a model on one side and run it again, which makes no call."
        )
    models = last.models | {
        model: version for model, version in other.models.items() if news[model]
    }
    preferred = [other, last] if news[_PROMPTS] else [last, other]
    prompts = last.prompts
    if news[_PROMPTS] is not False:
        prompts = _join_prompts(connection, *(each.prompts for each in preferred))
    _gather_keys(connection, preferred)
    judge, criteria = _judges(ours, theirs)
    edition = add_edition(connection, last.board, last.origin, prompts, models, judge, criteria)
    if edition != last:
        carry_runs(connection, last, edition)
    _move_findings(connection, last, other, edition)
    _move_runs(connection, theirs, edition)
    connection.execute(
        f"""INSERT INTO members (board, edition, model, version)
        SELECT $1, 0, model, version FROM ({HISTORY}) WHERE board = $2
        EXCEPT SELECT $1, 0, model, version FROM ({HISTORY}) WHERE board = $1""",
        [last.board, other.board],
    )
    for table in BOARD_TABLES:
        connection.execute(f"DELETE FROM {table} WHERE board = ?", [other.board])
    is_mixed = not (edition.has_content_of(other) and edition.has_content_of(last))
    for ranking in rankings(connection, edition.label):
        if ranking.edition == edition:
            count_open_prompts(connection, _with_keys(connection, ranking) if is_mixed else ranking)


def _is_news(model: str, ours: _BoardPast, theirs: _BoardPast) -> bool | None:
    """Whether their version takes the place of ours. None if neither came from the other."""
    own, other = _versions(ours.last).get(model), _versions(theirs.last)[model]
    we_had_theirs = (model, other) in ours.versions
    if own in (None, other):
        return not we_had_theirs
    they_had_ours = (model, own) in theirs.versions
    if they_had_ours != we_had_theirs:
        return they_had_ours
    # A bundle of format 2 has no history, and one side may have gone back. Then the runs tell.
    if theirs.runs and theirs.runs.keys() <= ours.runs.keys():
        return False
    if (behind := ours.runs_behind(model)) and behind <= theirs.runs.keys():
        return True
    return False if we_had_theirs else None


def _clashing_prompts(connection: Connection, one: str, other: str) -> list[str]:
    rows = connection.execute(
        """SELECT prompt_id FROM prompts WHERE version IN (?, ?)
        GROUP BY 1 HAVING count(DISTINCT prompt) > 1 ORDER BY 1""",
        [one, other],
    ).fetchall()
    return [f"the prompt {prompt}" for (prompt,) in rows]


def _join_prompts(connection: Connection, preferred: str, other: str) -> str:
    """The version that has the ids of both."""
    stage(connection)
    connection.execute(
        """INSERT INTO staged_prompts SELECT * EXCLUDE (version) FROM prompts
        WHERE version IN ($1, $2)
        QUALIFY row_number() OVER (PARTITION BY prompt_id ORDER BY version != $1) = 1""",
        [preferred, other],
    )
    find_versions(connection, [])
    return store_versions(connection)


def _judges(ours: _BoardPast, theirs: _BoardPast) -> tuple[str | None, dict[str, str]]:
    """The board keeps its judge, unless the other side had that one and has replaced it."""
    last, other = ours.last, theirs.last
    if last.judge == other.judge:
        new = {name: judge for name, judge in other.criteria.items() if judge not in ours.judges}
        return last.judge, last.criteria | new
    replaced = last.judge in theirs.judges and other.judge not in ours.judges
    chosen = other if replaced or last.judge is None else last
    return chosen.judge, chosen.criteria


def _shared_models(one: Edition, other: Edition) -> list[str]:
    return [model for model, _ in one.models.items() & other.models.items()]


def _move_findings(connection: Connection, last: Edition, other: Edition, edition: Edition) -> None:
    """Each model's findings follow its version."""
    connection.execute(
        """DELETE FROM findings
        WHERE board = ? AND edition = ? AND NOT list_contains(?::TEXT[], model)""",
        [edition.board, edition.number, _shared_models(last, edition)],
    )
    for side in (last, other):
        connection.execute(
            """INSERT INTO findings SELECT * REPLACE ($1 AS board, $2 AS edition) FROM findings f
            WHERE board = $3 AND edition = $4 AND ifnull(list_contains($5::TEXT[], model), true)
            AND NOT EXISTS (FROM findings g WHERE g.board = $1 AND g.edition = $2
                AND g.kind = f.kind AND g.judge IS NOT DISTINCT FROM f.judge
                AND g.model IS NOT DISTINCT FROM f.model)""",
            [edition.board, edition.number, side.board, side.number, _shared_models(side, edition)],
        )


def _move_runs(connection: Connection, theirs: _BoardPast, edition: Edition) -> None:
    """Their runs join our edition with the same content, as a shard's do, or else the latest."""
    board, arriving = edition.board, theirs.last.board
    connection.execute(
        """CREATE OR REPLACE TEMP TABLE known AS
        SELECT y.run AS their_run, min(x.run) AS run FROM runs x JOIN runs y USING (judge, started)
        WHERE x.board = ? AND y.board = ? GROUP BY 1""",
        [board, arriving],
    )
    # A run that was still going at an earlier import may have ended since.
    connection.execute(
        """UPDATE runs x SET stop = y.stop, notes = y.notes, finished = y.finished FROM runs y
        WHERE x.board = ? AND y.board = ? AND x.judge = y.judge AND x.started = y.started
        AND x.finished IS NULL""",
        [board, arriving],
    )
    connection.execute(
        """UPDATE matches m SET run = k.run FROM known k WHERE m.run = their_run;
        DELETE FROM runs WHERE run IN (SELECT their_run FROM known)"""
    )
    # A judge that the board takes over needs its runs on the latest edition.
    history = editions(connection, board)
    if history[1:] and history[1].judge != edition.judge == theirs.last.judge:
        history = [edition]
    for each in theirs.editions:
        home = next((own for own in history if own.has_content_of(each)), edition)
        connection.execute(
            "UPDATE runs SET board = ?, edition = ? WHERE board = ? AND edition = ?",
            [board, home.number, arriving, each.number],
        )
    # An edition's last run is then the same in any order of imports.
    connection.execute(
        """CREATE OR REPLACE TEMP TABLE numbers AS
        SELECT run AS old, row_number() OVER (ORDER BY started, edition, run) AS new FROM runs;
        UPDATE matches SET run = new FROM numbers WHERE run = old AND old != new;
        UPDATE runs SET run = new FROM numbers WHERE run = old AND old != new"""
    )
    connection.execute(
        """INSERT INTO settled SELECT * REPLACE ($1 AS board) FROM (FROM settled WHERE board = $2)
        ANTI JOIN (FROM settled WHERE board = $1)
        USING (judge, prompt_id, model, sample, prompt, key)
        WHERE list_contains($3::TEXT[], model)""",
        [board, arriving, _shared_models(theirs.last, edition)],
    )


def _gather_keys(connection: Connection, sides: list[Edition]) -> None:
    """Fill the temporary table `side_keys` with each judge's keys, the first side's first."""
    connection.execute(
        """CREATE OR REPLACE TEMP TABLE side_keys (judge TEXT, prompt_id TEXT, model TEXT,
        sample TEXT, prompt TEXT, digest TEXT, key TEXT)"""
    )
    for side in sides:
        for ranking in rankings(connection, side.label):
            show_edition(connection, ranking.edition)
            connection.execute(
                """INSERT INTO side_keys SELECT ?, prompt_id, model, sample, prompt, digest, key
                FROM expected JOIN keys USING (prompt_id, model, sample) WHERE roster = ?""",
                [ranking.fingerprint, ranking.roster],
            )


def _with_keys(connection: Connection, ranking: Ranking) -> Ranking:
    """No run has seen the outputs of both sides, so the last one gets a roster that has them."""
    show_edition(connection, ranking.edition)
    rows = connection.execute(
        """SELECT prompt_id, model, sample, arg_min(key, side_keys.rowid) FROM side_keys
        SEMI JOIN expected USING (prompt_id, model, sample, prompt, digest)
        WHERE judge = ? GROUP BY ALL ORDER BY ALL""",
        [ranking.fingerprint],
    ).fetchall()
    roster = digest_json([_versions(ranking.edition), rows])
    connection.execute("UPDATE runs SET roster = ? WHERE run = ?", [roster, ranking.run])
    if rows:
        register_rows(connection, "joined", "prompt_id model sample key", rows)
        connection.execute("INSERT INTO keys SELECT ?, * FROM joined EXCEPT FROM keys", [roster])
    return replace(ranking, roster=roster)
