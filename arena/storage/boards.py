"""Boards, their editions, and the rankings that judges have made of those."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from operator import itemgetter
from pathlib import Path
from typing import Any

from arena.core.errors import InputError, listed
from arena.storage.sql import Connection, now

# Grouping in SQL would take several times as long to plan as all of this takes to run.
_EDITIONS = """
SELECT board, edition, origin, prompts, judge, criteria, created, model, version, folder
FROM editions JOIN members USING (board, edition)
"""
_LAST_RUNS = """
SELECT edition, run, roster, judge, name, pointwise, source, votes, ifnull(notes, []),
    ifnull(open_prompts, 0), judges.settings, runs.settings, ifnull(stop, 'null')
FROM runs JOIN judges USING (judge) WHERE board = ? AND edition <= ?
QUALIFY row_number() OVER (PARTITION BY judge ORDER BY edition DESC, run DESC) = 1
ORDER BY edition DESC, run DESC
"""
# A view takes no parameters, so the edition and the run on show are variables.
_EDITION_VIEWS = """
CREATE OR REPLACE TEMP VIEW live_prompts AS
    SELECT * EXCLUDE (version) FROM prompts WHERE version = getvariable('prompts');
CREATE OR REPLACE TEMP VIEW expected AS
    SELECT model, outputs.* EXCLUDE (version) FROM members JOIN outputs USING (version)
    SEMI JOIN live_prompts USING (prompt_id, prompt)
    WHERE board = getvariable('board') AND edition = getvariable('edition');
"""
_OUTPUT = "hash(prompt_id, model, sample, prompt, key)"  # A tenth of the memory of the texts.
_RANKING_VIEWS = f"""
CREATE OR REPLACE TEMP VIEW keyed AS
    SELECT expected.*, if(state = 'sound', ifnull(key, digest), NULL) AS key FROM expected
    LEFT JOIN (FROM keys WHERE roster = getvariable('roster')) USING (prompt_id, model, sample);
CREATE OR REPLACE TEMP VIEW live AS FROM keyed WHERE key != '';
CREATE OR REPLACE TEMP VIEW played AS
    FROM matches WHERE judge = getvariable('judge') AND run IN (SELECT run FROM runs
        WHERE board = getvariable('board') AND edition <= getvariable('edition')
        AND json_exists(settings, 'same_seed') = getvariable('same_seed'));
CREATE OR REPLACE TEMP VIEW standing AS
    FROM played
    WHERE hash(prompt_id, a, sample_a, prompt, a_key) IN (SELECT {_OUTPUT} FROM live)
    AND hash(prompt_id, b, sample_b, prompt, b_key) IN (SELECT {_OUTPUT} FROM live);
"""


@dataclass(frozen=True)
class Edition:
    """One state of a board. `schema.py` describes the fields; `models` has each one's version."""

    board: str
    number: int
    origin: str
    prompts: str
    models: dict[str, str]
    judge: str | None
    criteria: dict[str, str]
    created: datetime = field(compare=False)
    folders: dict[str, str] = field(default_factory=dict, compare=False)

    @property
    def label(self) -> str:
        """What `--board` takes."""
        return f"{self.board}:{self.number}"

    def has_content_of(self, other: "Edition") -> bool:
        """Whether the prompts and outputs are the same, whoever judged them."""
        return (self.prompts, self.models) == (other.prompts, other.models)


@dataclass(frozen=True)
class Ranking:
    """A judge and its last run on an edition. `stop` is why that ended, if it has."""

    edition: Edition
    run: int
    roster: str
    fingerprint: str
    name: str
    pointwise: bool
    source: str
    votes: int
    notes: list[str]
    open_prompts: int
    judge_settings: dict[str, Any]
    settings: dict[str, Any]
    stop: dict[str, Any] | None

    @property
    def criteria(self) -> dict[str, str]:
        """By name, the fingerprints of the rubrics and criteria that judged beside it."""
        return self.edition.criteria if self.fingerprint == self.edition.judge else {}

    @property
    def label(self) -> str:
        return f"{self.name} ({self.fingerprint[:8]})"

    @property
    def rubric(self) -> str:
        """The rubric that the judge's name gives, as in "MODEL (image, pairwise)"; else empty."""
        found = re.search(r" \(([^()]+), \w+\)$", self.name)
        return found[1] if found else ""


def editions(connection: Connection, board: str | None = None) -> list[Edition]:
    """A board's editions, or every board's. The board that was run last and its latest lead."""
    found: dict[tuple[str, int], Edition] = {}
    touched = dict(connection.execute("SELECT board, max(started) FROM runs GROUP BY 1").fetchall())
    rows = sorted(connection.execute(_EDITIONS).fetchall(), key=itemgetter(0, 1, 7))
    for name, number, origin, prompts, judge, criteria, created, model, version, folder in rows:
        if (name, number) not in found:
            found[name, number] = Edition(
                name, number, origin, prompts, {}, judge, json.loads(criteria), created
            )
            touched[name] = max(created, touched.get(name, created))
        found[name, number].models[model] = version
        if folder:
            found[name, number].folders[model] = folder
    own = [edition for edition in found.values() if board in (None, edition.board)]
    own.sort(key=lambda edition: (edition.board, -edition.number))
    return sorted(own, key=lambda edition: touched[edition.board], reverse=True)


def boards(connection: Connection) -> list[Edition]:
    """Each board's latest edition, that of the board that was run last first."""
    return _latest(editions(connection))


def _latest(known: list[Edition]) -> list[Edition]:
    latest: dict[str, Edition] = {}
    for edition in known:
        latest.setdefault(edition.board, edition)
    return list(latest.values())


def find_edition(connection: Connection, board: str | None = None) -> Edition | None:
    """The edition that `NAME[:EDITION]` names. By default the latest, or None if there is none."""
    return _named(editions(connection), board)


def _named(known: list[Edition], board: str | None) -> Edition | None:
    for edition in known:
        if board in (None, edition.board, edition.label):
            return edition
    if not known:
        return None
    names = [f"{each.board} (1 to {each.number})" for each in _latest(known)]
    raise InputError(f"There is no board {board!r}. The boards and editions are: {listed(names)}.")


def add_edition(
    connection: Connection,
    board: str,
    origin: str,
    prompts: str,
    models: Mapping[str, str],
    judge: str | None,
    criteria: Mapping[str, str],
    *,
    folders: Mapping[str, str] | None = None,
    created: datetime | None = None,
) -> Edition:
    """The board's next edition, or its latest if that has the same content and judges."""
    last = next(iter(editions(connection, board)), None)
    created = created or now()
    edition = Edition(board, 1, origin, prompts, dict(models), judge, dict(criteria), created)
    if last and replace(edition, number=last.number, origin=last.origin) == last:
        connection.execute(
            "UPDATE editions SET origin = ? WHERE board = ? AND edition = ?",
            [origin, board, last.number],
        )
        return replace(last, origin=origin)
    places = {**(last.folders if last else {}), **(folders or {})}
    edition = replace(edition, number=last.number + 1 if last else 1, folders=places)
    connection.execute(
        "INSERT INTO editions VALUES (?, ?, ?, ?, ?, ?, ?)",
        [board, edition.number, origin, prompts, judge, json.dumps(edition.criteria), created],
    )
    connection.execute(
        "INSERT INTO members SELECT ?, ?, unnest(?), unnest(?), unnest(?::TEXT[])",
        [board, edition.number, list(models), list(models.values()), list(map(places.get, models))],
    )
    return edition


def rankings(connection: Connection, board: str | None = None) -> list[Ranking]:
    """Each judge's last ranking of a board up to `NAME[:EDITION]`. That edition's judge leads."""
    return _rankings(connection, editions(connection), board)


def _rankings(connection: Connection, known: list[Edition], board: str | None) -> list[Ranking]:
    if (edition := _named(known, board)) is None:
        return []
    history = {each.number: each for each in known if each.board == edition.board}
    found = []
    for number, *row in connection.execute(_LAST_RUNS, [edition.board, edition.number]).fetchall():
        *plain, judge_settings, settings, stop = row
        parsed = map(json.loads, (judge_settings, settings, stop))
        found.append(Ranking(history[number], *plain, *parsed))
    return sorted(found, key=lambda ranking: ranking.fingerprint != edition.judge)


def _choose_ranking(found: list[Ranking], judge: str | None, path: Path) -> Ranking:
    """The one with this judge's name, model, rubric or start of a fingerprint; else the first."""
    if not found:
        raise InputError(f"{path} holds no run yet. Make one with `arena run`.")
    if judge is None:
        return found[0]
    criteria = {ranking.criteria.get(judge) for ranking in found}
    leading = [each for each in found if each.fingerprint == each.edition.judge]
    for fits in (
        [each for each in found if judge in (each.fingerprint, each.name)],
        [each for each in found if judge == each.rubric or each.fingerprint in criteria],
        [each for each in leading if each.name.startswith(f"{judge} (")],
        [each for each in found if each.fingerprint.startswith(judge)],
    ):
        if len({each.fingerprint for each in fits}) == 1:
            return fits[0]
        if len(current := [each for each in fits if each.edition == found[0].edition]) == 1:
            return current[0]
    labels = list(dict.fromkeys(each.label for each in found))
    raise InputError(
        f"{judge!r} does not name exactly one judge in {path}. Give one of these names, or the "
        f"code after it: {listed(labels)}."
    )


def find_ranking(
    connection: Connection, path: Path, board: str | None, judge: str | None
) -> Ranking:
    """With no board, that of the board which this judge, or any, was run on last."""
    known = editions(connection)
    if board is None:
        found = [
            each for last in _latest(known) for each in _rankings(connection, known, last.label)
        ]
        return _choose_ranking(found, judge, path)
    found, wanted = _rankings(connection, known, board), _named(known, board)
    if (wanted and board == wanted.label) or judge is None:
        found = [each for each in found if each.edition == wanted]
    if wanted and not found:
        raise InputError(f"No judge has ranked {board}. Run: arena run --board {wanted.board}")
    return _choose_ranking(found, judge, path)


def show_edition(connection: Connection, edition: Edition) -> None:
    """Make the views `live_prompts`, and `expected`: every model's outputs, in any state."""
    _set(connection, board=edition.board, edition=edition.number, prompts=edition.prompts)
    connection.execute(_EDITION_VIEWS)


def show_ranking(connection: Connection, ranking: Ranking) -> None:
    """Make those of `show_edition`, and four more.

    keyed: `expected`, with the judge's `key` of each sound output, empty if it cannot score it.
    live: those that it can.
    played: the judge's matches on this board, up to this edition. Those of equal seeds and those of
        random samples estimate different things, so only the last run's kind counts.
    standing: those of them that are among the live outputs.
    """
    show_edition(connection, ranking.edition)
    _set(connection, judge=ranking.fingerprint, roster=ranking.roster)
    _set(connection, same_seed="same_seed" in ranking.settings)
    connection.execute(_RANKING_VIEWS)


def _set(connection: Connection, **variables: object) -> None:
    for name, value in variables.items():
        connection.execute(f"SET VARIABLE {name} = ?", [value])
