"""Leaderboards from any source."""

from dataclasses import replace

import pandas as pd

from arena.core.errors import InputError, listed
from arena.core.evidence import Evidence
from arena.core.options import public
from arena.inputs.reading import Reading
from arena.jobs import sources
from arena.jobs.options import LeaderboardOptions, RatingRules
from arena.jobs.shown import ShownModels
from arena.jobs.votes import human_votes, read_people
from arena.ranking.baseline import check_baseline
from arena.ranking.battles import Battles
from arena.ranking.caveats import UNFINISHED, earned_stop
from arena.ranking.indexing import battles_of
from arena.ranking.rating import RatingOptions, rate
from arena.ranking.results import Leaderboard
from arena.ranking.standings import parse_anchor, published_standings

_PLAIN = RatingRules()


@public(LeaderboardOptions, "source")
def leaderboard(options: LeaderboardOptions) -> Leaderboard:
    """Rate the models of a database, a file or a DataFrame, as `arena leaderboard` does.

    With `baseline`, the result's `gate` says whether the candidates passed.
    """
    rules = options.rating
    with rules.weighted(options.reading).shared() as reading:
        evidence = load_rated(options.source, rules, reading)
        people = None if rules.human is None else read_people(rules.human, reading)
    shown = ShownModels.read(options.rows, evidence)
    human = shown.table(human_votes(people, evidence), "a", "b") if people else None
    board = rank(shown.evidence(evidence), shown.rules(rules), human)
    if not (board.models or board.empty or evidence.scheduled):
        raise InputError(
            f"{evidence.name} has no battle between two different models, so there is nothing to "
            "rank. Votes need two models; scores need two models on one prompt."
        )
    board = _with_versus(board, [(shown.name(a), shown.name(b)) for a, b in options.head_to_head])
    if options.baseline is not None:
        baseline, candidates = shown.name(options.baseline), [*map(shown.name, options.candidate)]
        gate = check_baseline(board, baseline, candidates, options.tolerance, options.checks)
        board = replace(board, gate=gate)
    board = shown.rows(board)
    return replace(board, matrix=board.win_probabilities()) if options.matrix else board


def load_rated(source: str | pd.DataFrame, rules: RatingRules, reading: Reading) -> Evidence:
    return sources.load(
        source, board=rules.board, judge=rules.judge, ties=rules.ties, reading=reading
    )


def rank(
    evidence: Evidence, rules: RatingRules = _PLAIN, human: pd.DataFrame | None = None
) -> Leaderboard:
    """The board of evidence and of human votes (prompt, a, b, share) that are already read."""
    if rules.control and human is not None:
        raise InputError(
            "Human votes already set what the ratings mean. Use a control or human votes, not both."
        )
    options = rating_options(rules, human)
    if evidence.battles is None and evidence.scores is None and evidence.board is not None:
        if human is not None or replace(rules, human=None, seed=0) != _PLAIN:
            raise InputError(
                f"{evidence.name} is a finished leaderboard, with no battles to fit again. "
                "Show it without options, or give the votes behind it."
            )
        board = Leaderboard(published_standings(evidence.board), 0, method={"fit": "published"})
    else:
        battles = battles_of(evidence, rules.seed)
        board = _rank_battles(battles, options, rules.by, rules.anchor)
    board = _with_origin(board, evidence)
    criteria, notes = {}, list(board.notes)
    # People voted on the whole, not on a criterion.
    options = replace(options, human=None)
    for name, part in evidence.criteria.items():
        try:
            own = _rank_battles(battles_of(part), options, None, rules.anchor)
            criteria[name] = _with_origin(own, part)
        except InputError as error:
            notes.append(f"No leaderboard for {name}: {error}")
    return replace(board, criteria=criteria, notes=tuple(notes))


def rating_options(rules: RatingRules, human: pd.DataFrame | None) -> RatingOptions:
    return RatingOptions(
        cluster=rules.cluster,
        control=list(rules.control),
        bootstrap=rules.bootstrap,
        human=None if human is None else battles_of(Evidence("the human votes", battles=human)),
        missing=rules.missing,
        seed=rules.seed,
    )


def _with_versus(board: Leaderboard, pairs: list[tuple[str, str]]) -> Leaderboard:
    """A category gets those of the pairs that its battles link, and a note on the others."""
    categories = {}
    for name, part in board.categories.items():
        versus, notes = [], list(part.notes)
        for a, b in pairs:
            try:
                versus.append(part.head_to_head(a, b))
            except InputError:
                notes.append(f"No battles here link {a} with {b}.")
        categories[name] = replace(part, versus=tuple(versus), notes=tuple(notes))
    whole = tuple(board.head_to_head(a, b) for a, b in pairs)
    return replace(board, versus=whole, categories=categories)


def _with_origin(board: Leaderboard, evidence: Evidence) -> Leaderboard:
    """The board, with what only its evidence knows."""
    name, edition = evidence.edition or (None, None)
    board = replace(board, board=name, edition=edition, findings=evidence.findings)
    if evidence.unfinished:
        board = replace(board, doubts=(*board.doubts, UNFINISHED))
    return replace(
        board,
        failed=evidence.failed,
        health=evidence.health,
        settings=earned_stop(board, evidence.settings),
        notes=(*evidence.notes, *board.notes),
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
    notes = [*battles.notes, *board.notes]
    if skipped:
        notes.append(listed(skipped, 5, " "))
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
