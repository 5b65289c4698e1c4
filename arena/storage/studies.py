"""Studies and their tasks. A task names its content by digest, so no later edition changes it."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from arena.core.content import Output, Part
from arena.core.errors import InputError, MediaError, listed
from arena.core.media import Media
from arena.core.studies import ExclusionRule, Study, StudyTask
from arena.storage.artifacts import load_artifacts, save_artifacts
from arena.storage.database import exists, reading, writing
from arena.storage.files import load_file_index, located
from arena.storage.sql import Connection, now, register_rows
from arena.storage.versions import parts_from, parts_json

# Among the artifacts: planted copies, and media that lie in no file of their own.
STUDY_CONTENT = "study"
_COLUMNS = ("task", "rater", "place", "question", "prompt", "first", "second")


def save_study(
    db: Path, study: Study, tasks: Sequence[StudyTask], copies: Iterable[Output], media: set[Media]
) -> str:
    """With the planted `copies`, and such `media` as are only in memory. Returns its name.

    A plan that is made again keeps its name and its links, and becomes the latest.
    """
    kept = {copy.digest: parts_json(copy.parts).encode() for copy in copies}
    kept |= {each.digest: each.data for each in media if each.data and not each.path}
    save_artifacts(db, STUDY_CONTENT, kept)
    plan = asdict(study)
    row = [plan.pop(name) for name in ("name", "board", "edition")]
    rows = []
    for details in map(asdict, tasks):
        own = [details.pop(name) for name in _COLUMNS]
        rows.append((study.name, *own, json.dumps(details)))
    with writing(db) as connection:
        known = connection.execute(
            "UPDATE studies SET created = ? WHERE study IN (SELECT study FROM tasks WHERE task = ?)"
            " RETURNING study",
            [now(), tasks[0].task],
        ).fetchall()
        if known:
            return str(known[0][0])
        connection.execute(
            "INSERT INTO studies VALUES (?, ?, ?, ?, ?)", [*row, json.dumps(plan), now()]
        )
        register_rows(connection, "planned", f"study {' '.join(_COLUMNS)} details", rows)
        connection.execute("INSERT INTO tasks BY NAME FROM planned")
    return study.name


def studies(connection: Connection) -> list[Study]:
    """The latest first."""
    rows = connection.execute(
        "SELECT study, board, edition, plan FROM studies ORDER BY created DESC"
    ).fetchall()
    found = []
    for name, board, edition, stored in rows:
        plan = json.loads(stored)
        plan |= {key: tuple(value) for key, value in plan.items() if isinstance(value, list)}
        plan["rule"] = ExclusionRule(**plan["rule"])
        found.append(Study(name, board, edition, **plan))
    return found


def load_studies(db: Path) -> list[Study]:
    if not exists(db):
        return []
    with reading(db) as connection:
        return studies(connection)


def load_study(db: Path, name: str | None = None) -> Study:
    """By default the one that was planned last."""
    if not (found := load_studies(db)):
        raise InputError(f"{db} holds no study. Check --db, or make one with `arena study plan`.")
    for study in found:
        if name in (None, study.name):
            return study
    names = listed([study.name for study in found], 30)
    raise InputError(f"There is no study {name!r}. The studies are: {names}.")


def load_tasks(db: Path, study: Study) -> list[StudyTask]:
    """Rater by rater, in the order in which each sees them."""
    with reading(db) as connection:
        rows = connection.execute(
            f"""SELECT {", ".join(_COLUMNS)}, details FROM tasks
            WHERE study = ? ORDER BY rater, place""",
            [study.name],
        ).fetchall()
    return [StudyTask(*own, **json.loads(details)) for *own, details in rows]


def load_contents(db: Path, tasks: Sequence[StudyTask]) -> dict[str, tuple[Part, ...]]:
    """By digest, the parts of these tasks' prompts and outputs, planted copies among them."""
    digests = list({digest for task in tasks for digest in (task.prompt, task.first, task.second)})
    with reading(db) as connection:
        stored = connection.execute(
            """SELECT digest, any_value(parts) FROM (
                SELECT digest, parts FROM outputs UNION ALL SELECT prompt, parts FROM prompts
                UNION ALL SELECT key, decode(value) FROM artifacts
                WHERE maker = $2 AND key IN (SELECT unnest($1::TEXT[])))
            WHERE digest IN (SELECT unnest($1::TEXT[])) GROUP BY digest""",
            [digests, STUDY_CONTENT],
        ).fetchall()
    if len(stored) < len(digests):
        raise InputError(f"{db} lacks this study's outputs. Use the database that planned it.")
    contents = located([parts_from(parts) for _, parts in stored], load_file_index(db))
    gone = {p.digest for parts in contents for p in parts if isinstance(p, Media) and not p.path}
    kept = load_artifacts(db, STUDY_CONTENT, gone)
    if lost := gone - kept.keys():
        with reading(db) as connection:
            path = connection.execute(
                "SELECT path FROM files WHERE digest = ?", [min(lost)]
            ).fetchone()
        raise MediaError(
            f"{path[0] if path else 'A file'} of the study has moved or changed. Put it back, or "
            "give the same `arena study plan` the outputs' new place."
        )

    def whole(part: Part) -> Part:
        return part if isinstance(part, str) else replace(part, data=kept.get(part.digest))

    return {
        digest: tuple(map(whole, parts))
        for (digest, _), parts in zip(stored, contents, strict=True)
    }
