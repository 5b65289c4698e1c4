"""Findings, kept with the edition or the judge that they are about."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path

from arena.core.findings import Finding
from arena.storage.boards import Edition
from arena.storage.database import writing
from arena.storage.sql import Connection, now

_SCOPE = "(board, edition, judge) IS NOT DISTINCT FROM ($1::TEXT, $2::INTEGER, $3::TEXT)"


def save_findings(
    path: Path,
    findings: Sequence[Finding],
    *,
    edition: Edition | None = None,
    judge: str | None = None,
    kinds: Collection[str] = (),
) -> None:
    """Store them in place of earlier ones of their kinds, or of `kinds`, in the same scope.

    With no judge they are about an edition's outputs, and with no edition about a judge anywhere.
    """
    with writing(path) as connection:
        replaced = {*kinds, *(finding.kind for finding in findings)}
        store_findings(connection, findings, edition, judge, replaced)


def store_findings(
    connection: Connection,
    findings: Sequence[Finding],
    edition: Edition | None,
    judge: str | None = None,
    replaced: Collection[str] | None = None,
) -> None:
    """Store them in place of the scope's findings of the kinds `replaced`, or of all."""
    scope = [edition and edition.board, edition and edition.number, judge]
    connection.execute(
        f"DELETE FROM findings WHERE {_SCOPE} AND ($4 OR list_contains($5::TEXT[], kind))",
        [*scope, replaced is None, list(replaced or ())],
    )
    for each in findings:
        plain = each.kind, each.model, each.count, each.message, each.undermines
        connection.execute(
            "INSERT INTO findings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [*scope, *plain, json.dumps(each.outputs), json.dumps(dict(each.details)), now()],
        )


def findings_of(connection: Connection, edition: Edition, judge: str | None) -> list[Finding]:
    """Those about the edition's outputs and about this judge. The edition must be on show."""
    rows = connection.execute(
        """SELECT kind, model, count, message, undermines, outputs, details FROM findings
        WHERE (board IS NULL OR board = ? AND edition = ?) AND (judge IS NULL OR judge = ?)
        ORDER BY model NULLS FIRST, kind, message""",
        [edition.board, edition.number, judge],
    ).fetchall()
    found = _damaged(connection)
    for kind, model, count, message, undermines, outputs, details in rows:
        named = tuple(map(tuple, json.loads(outputs)))
        found.append(Finding(kind, model, count, message, undermines, named, json.loads(details)))
    return found


def _damaged(connection: Connection) -> list[Finding]:
    """They undermine nothing here, since the ranking bounds what damaged outputs could change."""
    rows = connection.execute(
        """SELECT model, count(*),
            list((prompt_id, sample) ORDER BY prompt_id, sample) FILTER (state = 'damaged')
        FROM expected WHERE model IN (SELECT model FROM members SEMI JOIN
            (FROM outputs WHERE state = 'damaged') USING (version))
        GROUP BY model HAVING bool_or(state = 'damaged') ORDER BY model"""
    ).fetchall()
    found = []
    for model, expected, outputs in rows:
        message = f"{model} has empty or unreadable files: {len(outputs):,} of {expected:,}."
        found.append(Finding("damaged", model, len(outputs), message, outputs=tuple(outputs)))
    return found
