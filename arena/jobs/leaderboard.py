"""Leaderboards from any source."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from arena.core.errors import InputError, listed
from arena.core.evidence import Evidence
from arena.inputs.choices import Columns, shared
from arena.jobs import sources
from arena.jobs.votes import human_votes
from arena.ranking.battles import Battles
from arena.ranking.caveats import UNFINISHED, earned_stop
from arena.ranking.indexing import battles_of
from arena.ranking.rating import RatingOptions, rate
from arena.ranking.results import Leaderboard
from arena.ranking.standings import parse_anchor, published_standings

FEWEST_ROUNDS = 50


def leaderboard(
    source: str | Path | pd.DataFrame = "arena.duckdb",
    *,
    board: str | None = None,
    by: str | None = None,
    anchor: str | None = None,
    cluster: str | None = None,
    control: str | Sequence[str] = (),
    bootstrap: int | None = None,
    human: str | Path | pd.DataFrame | None = None,
    judge: str | None = None,
    ties: str = "margin",
    seed: int = 0,
    weight: str | None = None,
    missing: str = "ignore",
    columns: Columns = None,
) -> Leaderboard:
    """Rate the models in a database, a vote log, per-output scores or a published leaderboard.

    board: in a database, "NAME" or "NAME:EDITION". By default it is the board that was run last.
    by: a column; each of its values gets a leaderboard in `categories`.
    anchor: "MODEL" or "MODEL=RATING". Intervals are then those of the gap to that model.
    cluster: a column whose values are the independent units, in place of the prompts.
    control: covariates to hold equal, such as "length".
    bootstrap: the rounds of a bootstrap, seeded by `seed`, in place of the sandwich.
    human: votes on a random sample of the judged matches, or a database that holds some. The
        ratings are then estimates of what people would give.
    judge: in a database of several judges, a name or the start of a fingerprint.
    ties: "both-orders" counts a stored battle as a tie unless one model won in both orders.
    weight: a column of a vote log that says how many votes each row stands for.
    missing: "lose" counts missing outputs and failed calls as losses.
    columns: which column of a table plays which role, as in {"model_a": "left_system"}.
    """
    with shared(columns) as columns:
        evidence = sources.load(source, board=board, judge=judge, ties=ties, columns=columns)
        votes = None if human is None else human_votes(human, evidence, columns)
    ranked = rank(
        evidence,
        by=by,
        anchor=anchor,
        cluster=cluster,
        control=control,
        bootstrap=bootstrap,
        human=votes,
        seed=seed,
        weight=weight,
        missing=missing,
    )
    if not (ranked.models or ranked.empty or evidence.scheduled):
        raise InputError(
            f"{evidence.name} has no battle between two different models, so there is nothing to "
            "rank. Votes need two models; scores need two models on one prompt."
        )
    return ranked


def rank(
    evidence: Evidence,
    *,
    by: str | None = None,
    anchor: str | None = None,
    cluster: str | None = None,
    control: str | Sequence[str] = (),
    bootstrap: int | None = None,
    human: pd.DataFrame | None = None,
    seed: int = 0,
    weight: str | None = None,
    missing: str = "ignore",
) -> Leaderboard:
    """`leaderboard`, for evidence and human votes (prompt, a, b, share) that are already read."""
    control = [control] if isinstance(control, str) else list(control)
    votes = None if human is None else battles_of(Evidence("the human votes", battles=human))
    options = RatingOptions(None, cluster, control, bootstrap, votes, missing, seed)
    _check(options)
    if evidence.battles is None and evidence.scores is None and evidence.board is not None:
        if any((by, anchor, cluster, control, bootstrap, weight, votes, missing == "lose")):
            raise InputError(
                f"{evidence.name} is a finished leaderboard, with no battles to fit again. "
                "Show it without options, or give the votes behind it."
            )
        board = Leaderboard(published_standings(evidence.board), 0, method={"fit": "published"})
    else:
        board = _rank_battles(battles_of(evidence, seed, weight), options, by, anchor)
    board = _with_origin(board, evidence)
    criteria, notes = {}, list(board.notes)
    # People voted on the whole, not on a criterion.
    options = replace(options, human=None)
    for name, part in evidence.criteria.items():
        try:
            criteria[name] = _with_origin(
                _rank_battles(battles_of(part), options, None, anchor), part
            )
        except InputError as error:
            notes.append(f"No leaderboard for {name}: {error}")
    return replace(board, criteria=criteria, notes=tuple(notes))


def _with_origin(board: Leaderboard, evidence: Evidence) -> Leaderboard:
    """The board, with what only its evidence knows."""
    name, edition = evidence.edition or (None, None)
    board = replace(board, board=name, edition=edition, findings=evidence.findings)
    return replace(
        board,
        failed=evidence.failed,
        health=evidence.health,
        settings=earned_stop(board, evidence.settings),
        notes=(*evidence.notes, *board.notes),
        doubts=(*board.doubts, *[UNFINISHED] * evidence.unfinished),
    )


def _check(options: RatingOptions) -> None:
    if options.bootstrap is not None and options.bootstrap < FEWEST_ROUNDS:
        raise InputError(
            f"A bootstrap of {options.bootstrap} rounds is too rough. Give {FEWEST_ROUNDS} or more."
        )
    if options.missing not in ("ignore", "lose"):
        raise InputError(f"missing is {options.missing!r}. Use ignore or lose.")
    if options.seed < 0:
        raise InputError(f"The seed is {options.seed}. Give 0 or more.")
    if options.control and options.human is not None:
        raise InputError(
            "Human votes already set what the ratings mean. Use a control or human votes, not both."
        )


def _rank_battles(
    battles: Battles, options: RatingOptions, by: str | None, anchor: str | None
) -> Leaderboard:
    if anchor is not None:
        options = replace(options, anchor=parse_anchor(anchor, list(battles.names)))
    board = _rate(battles, options)
    categories, skipped = {}, []
    for name, part in battles.split(by) if by is not None else ():
        try:
            categories[name] = _rate(part, options)
        except InputError as error:
            skipped.append(f"No leaderboard for {by} {name}: {error}")
    notes = [*battles.notes, *board.notes, *([listed(skipped, 5, " ")] if skipped else [])]
    if board.correction and (stray := len(options.human or ()) - board.correction.votes):
        notes.append(f"Left out: {stray:,} human votes on matches that the judge did not judge.")
    if options.missing == "lose" and battles.present is None:
        notes.append("A vote log does not say which outputs are missing, so none counts as a loss.")
    method = {**board.method, "by": by}
    return replace(board, categories=categories, notes=tuple(notes), method=method)


def _rate(battles: Battles, options: RatingOptions) -> Leaderboard:
    if options.anchor is not None:
        pinned = battles.names.get_loc(options.anchor.model)
        if not battles.played[pinned]:
            raise InputError(f"The anchor {options.anchor.model} has no battles. Name another.")
    return rate(battles, options)
