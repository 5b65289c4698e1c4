"""Which models a leaderboard shows, and under which names. The battles stay as they are."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd

from arena.core.errors import InputError
from arena.core.evidence import Evidence
from arena.core.findings import Finding
from arena.jobs.options import RatingRules, RowOptions
from arena.ranking.results import Leaderboard, unknown_model

_TABLES = ("battles", "scores", "board", "outputs", "failures", "absent")


@dataclass(frozen=True)
class ShownModels:
    """`names` has the new name of each renamed model. `chosen` are new names; none means all."""

    names: Mapping[str, str] = field(default_factory=dict)
    chosen: Sequence[str] = ()

    @classmethod
    def read(cls, options: RowOptions, evidence: Evidence) -> Self:
        if options == RowOptions():
            return cls()
        known = _models_of(evidence)
        names = dict(_old_and_new(given, known) for given in options.rename)
        after = [names.get(model, model) for model in known]
        if taken := [new for new in names.values() if after.count(new) > 1]:
            raise InputError(
                f"--rename would call two models {taken[0]!r}. Give each its own name."
            )
        chosen = []
        for given in options.models:
            # A name may hold a comma itself, as step_1,000 does.
            parts = [given] if given in (*known, *after) else given.split(",")
            chosen += [names.get(part.strip(), part.strip()) for part in parts]
        if unknown := [model for model in chosen if model not in after]:
            raise unknown_model(unknown[0], after)
        return cls(names, tuple(dict.fromkeys(chosen)))

    def anonymous(self, evidence: Evidence, anchor: str | None) -> Self:
        """For a report, which others read: it names no model that the user did not."""
        named = {*self.names, *self.chosen, anchor, (anchor or "").rpartition("=")[0]}
        others = [model for model in _models_of(evidence) if model not in named]
        hidden = {model: f"unlisted-{n}" for n, model in enumerate(others, 1)}
        return replace(self, names={**self.names, **hidden})

    def name(self, model: str) -> str:
        """Other options may name a model either way."""
        return self.names.get(model, model)

    def rules(self, rules: RatingRules) -> RatingRules:
        if rules.anchor is None or rules.anchor in self.names:
            return replace(rules, anchor=rules.anchor and self.name(rules.anchor))
        model, sign, rating = rules.anchor.rpartition("=")
        return replace(rules, anchor=self.name(model) + sign + rating)

    def table(self, table: pd.DataFrame, *columns: str) -> pd.DataFrame:
        """With the new names in these columns."""
        if not self.names:
            return table
        return table.assign(**{column: table[column].map(self.name) for column in columns})

    def evidence(self, evidence: Evidence) -> Evidence:
        """Renamed before it is rated, so that every note is written with the new names."""
        if not self.names:
            return evidence
        tables = {
            kind: self.table(table, *_model_columns(kind))
            for kind in _TABLES
            if (table := getattr(evidence, kind)) is not None
        }
        settings = dict(evidence.settings)
        if settings.get("baseline"):
            settings["baseline"] = self.name(settings["baseline"])
        return replace(
            evidence,
            **tables,
            settings=settings,
            notes=tuple(map(self.note, evidence.notes)),
            findings=tuple(map(self._finding, evidence.findings)),
            criteria={name: self.evidence(part) for name, part in evidence.criteria.items()},
        )

    def rows(self, board: Leaderboard) -> Leaderboard:
        """Without the other models' rows and findings. Ratings and ranks stay those among all."""
        chosen = self.chosen
        if not chosen:
            return board
        everyone = [*(row.model for row in board.models), *board.unrated]
        categories = {name: self.rows(part) for name, part in board.categories.items()}
        return replace(
            board,
            models=tuple(row for row in board.models if row.model in chosen),
            unrated=tuple(model for model in board.unrated if model in chosen),
            empty=tuple(model for model in board.empty if model in chosen),
            findings=tuple(each for each in board.findings if each.model in (None, *chosen)),
            method={**board.method, "not_shown": len(set(everyone) - set(chosen))},
            categories={name: part for name, part in categories.items() if part.models},
            criteria={name: self.rows(part) for name, part in board.criteria.items()},
        )

    def _finding(self, finding: Finding) -> Finding:
        if finding.model is None:
            return finding
        details = dict(finding.details)
        message = self._text(finding.message, [finding.model, details.get("model", "")])
        if "model" in details:
            details["model"] = self.name(details["model"])
        if "models" in details:
            details["models"] = list(map(self.name, details["models"]))
        return replace(finding, model=self.name(finding.model), message=message, details=details)

    def note(self, note: str) -> str:
        """A source's note lists models after a colon, or is about the one before it."""
        start, colon, rest = note.partition(": ")
        return self.name(start) + colon + self._text(rest, list(self.names))

    def _text(self, text: str, models: Sequence[str]) -> str:
        """Only each model's first mention changes, since it may be called "blank" or "2"."""
        waiting = set(filter(None, models))

        def new(found: re.Match[str]) -> str:
            is_first = found[0] in waiting
            waiting.discard(found[0])
            return self.name(found[0]) if is_first else found[0]

        names = "|".join(map(re.escape, sorted(waiting, key=len, reverse=True)))
        return re.sub(rf"(?<![^\s(])(?:{names})(?![\w-]|\.\w| of | as | outputs )", new, text)


def _model_columns(kind: str) -> tuple[str, ...]:
    return ("a", "b") if kind in ("battles", "failures") else ("model",)


def _models_of(evidence: Evidence) -> list[str]:
    models: set[str] = set()
    for kind in _TABLES:
        if (table := getattr(evidence, kind)) is not None:
            for column in _model_columns(kind):
                models.update(table[column].unique())
    return sorted(models)


def _old_and_new(given: str, known: Sequence[str]) -> tuple[str, str]:
    """Either name may hold an equals sign, as epoch=2 does."""
    old = max((model for model in known if given.startswith(f"{model}=")), key=len, default=None)
    if old is None and "=" in given:
        raise unknown_model(given.rpartition("=")[0], known)
    if old is None or not (new := given[len(old) + 1 :].strip()):
        raise InputError(f"--rename is {given!r}. Give OLD=NEW.")
    return old, new
