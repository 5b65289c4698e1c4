"""A board's editions, each with what it changed."""

from collections.abc import Sequence
from itertools import zip_longest

from arena.core.errors import listed
from arena.storage.boards import Edition


def history(editions: Sequence[Edition]) -> list[tuple[Edition, list[str]]]:
    """`editions` are one board's, the latest first."""
    return [(each, _changes(each, before)) for each, before in zip_longest(editions, editions[1:])]


def _changes(edition: Edition, before: Edition | None) -> list[str]:
    now = edition.models
    if before is None:
        return [f"Began with {listed(sorted(now))}."]
    then = before.models
    models = {
        "Added": now.keys() - then.keys(),
        "Updated": {name for name in now.keys() & then.keys() if now[name] != then[name]},
        "Dropped": then.keys() - now.keys(),
    }
    changes = [f"{verb} {listed(sorted(names))}." for verb, names in models.items() if names]
    if edition.prompts != before.prompts:
        changes.append("The prompts changed.")
    if edition.judge != before.judge:
        changes.append("The judge changed.")
    if edition.criteria != before.criteria:
        changes.append("The criteria changed.")
    return changes
