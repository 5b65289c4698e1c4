"""Second opinions on a judge's battles: people, metrics and other leaderboards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path

import pandas as pd

from arena.agreement.compare import AgreementOptions, compare_sources
from arena.agreement.estimates import Estimate
from arena.agreement.matches import shared_matches
from arena.agreement.results import Comparison, Interval
from arena.agreement.sources import RatedSource
from arena.core.errors import listed
from arena.core.evidence import Evidence
from arena.inputs.reading import Reading
from arena.inputs.tables import split_table
from arena.jobs import sources
from arena.jobs.votes import on_board
from arena.ranking.battles import NO_SAMPLES
from arena.ranking.naming import Aliases, match_models, match_prompts
from arena.storage.boards import Ranking
from arena.storage.browse import load_other_scores
from arena.suites import SUITES


@dataclass(frozen=True, eq=False)
class Reference:
    name: str
    evidence: Evidence

    def on(self, ranked: Evidence, aliases: Aliases) -> "Reference":
        """With only the votes on the outputs of `ranked`."""
        votes = on_board(replace(self.evidence, name=self.name), ranked, aliases)
        return Reference(self.name, votes)

    @property
    def sign(self) -> int:
        """What turns the evidence's scores, in which higher is better, into the file's own."""
        return -1 if self.evidence.settings.get("lower_is_better") else 1

    def scores_on(self, prompt_id: str) -> dict[tuple[str, str], float]:
        """As the file has them, by model and sample."""
        scores = self.evidence.scores
        if scores is None:
            return {}
        own = scores[scores["prompt"] == prompt_id]
        own = own if "sample" in own else own.assign(sample="")
        means = own.groupby(["model", "sample"], observed=True)["score"].mean()
        return dict((means * self.sign).items())


@dataclass(frozen=True, eq=False)
class Agreement:
    """How a reference compares with the judge. `reference` has the judge's names for things.

    accuracy: over `pairs` matches, the share in which both choose the same output.
    ties: those of the `pairs` that the judge ties, which count half.
    places: each shared model, with its rank by the judge and by the reference.
    """

    reference: Reference
    accuracy: Estimate | None = None
    pairs: int = 0
    ties: int = 0
    spearman: Estimate | None = None
    kendall: Estimate | None = None
    places: Sequence[tuple[str, float, float]] = ()
    notes: Sequence[str] = ()


def short_name(source: str) -> str:
    """Without its folders, which a shared report should not give away."""
    path, selector = split_table(source)
    return path.resolve().name + (f"#{selector}" if selector else "")


def read_references(named: Sequence[str], reading: Reading) -> tuple[Reference, ...]:
    short = {source: short_name(source) for source in named}
    clashing = len(set(short.values())) < len(short)
    return tuple(
        Reference(source if clashing else name, sources.load(source, reading=reading))
        for source, name in short.items()
    )


def stored_references(db: Path, ranking: Ranking) -> list[Reference]:
    """The scores that the database holds besides this judge's verdicts."""
    found = {
        name.removeprefix("scores:"): Evidence(name, scores=scores)
        for name, scores in load_other_scores(db, ranking).items()
    }
    for suite in SUITES:
        found |= suite.stored_scores(db, ranking)
    return [Reference(name, evidence) for name, evidence in found.items()]


def agreement(rated: RatedSource, reference: Reference, aliases: Aliases = ()) -> Agreement:
    """The figures of `arena compare`."""
    theirs = RatedSource.of(replace(reference.evidence, name=reference.name))
    found = compare_sources(rated, theirs, AgreementOptions(aliases=aliases))[0]
    places = sorted(
        ((row.model, row.rank_a, row.rank_b) for row in found.models), key=itemgetter(1)
    )
    return Agreement(
        _in_our_names(reference, rated, aliases),
        _estimate(found.pair_accuracy, found.pair_accuracy_interval, found.pairs),
        found.pairs,
        found.ties,
        _estimate(found.spearman, found.spearman_interval, found.n),
        _estimate(found.kendall, found.kendall_interval, found.n),
        places if found.n > 1 else (),
        [*reference.evidence.notes, *found.notes, *_unmatched(found)],
    )


def agreement_on_matches(rated: RatedSource, reference: Reference) -> Agreement:
    """For a few votes, which say nothing yet about the order of the models."""
    theirs = RatedSource.of(reference.evidence).opinions
    shared = shared_matches(rated.opinions, theirs) if rated.opinions and theirs else None
    if shared is None or (accuracy := shared.accuracy()) is None:
        return Agreement(reference, notes=["No vote so far picks a winner in a judged match."])
    ties = int(((shared.ours == 0) & (shared.reference != 0)).sum())
    note = "From blind votes in the viewer, on matches drawn at random."
    return Agreement(reference, accuracy, accuracy.n, ties, notes=[note])


def _estimate(value: float | None, interval: Interval | None, n: int) -> Estimate | None:
    return None if value is None or interval is None else Estimate(value, *interval, n)


def _unmatched(found: Comparison) -> list[str]:
    if not found.only_a:
        return []
    alike = [f"{name} and {others[0]}" for name, others in found.suggestions.items()]
    hint = f" These look alike, and --aliases can join them: {listed(alike, 5, '; ')}."
    return [f"Not rated there: {listed(found.only_a)}.{hint if alike else ''}"]


def _in_our_names(reference: Reference, rated: RatedSource, aliases: Aliases) -> Reference:
    """Its rows about our outputs, joined the way that the comparison joins them."""
    evidence, ours = reference.evidence, rated.battles
    scored = evidence.battles is None
    table = evidence.scores if scored else evidence.battles
    if ours is None or table is None or "prompt" not in table:
        return Reference(reference.name, Evidence(reference.name))
    columns = ["model"] if scored else ["a", "b"]
    theirs = pd.concat([table[column] for column in columns]).unique()
    models = {y: x for x, y in match_models(ours.names, theirs, aliases).items()}
    ids = table["prompt"].dropna().unique()
    prompts = {y: x for x, y in match_prompts(ours.prompts, ids).items()}
    renamed = {column: table[column].map(models) for column in columns}
    samples = [name for name in ("sample", "sample_a", "sample_b") if name in table]
    if ours.samples.equals(NO_SAMPLES):
        table = table.drop(columns=samples)
    else:
        for name in samples:
            spelt = match_prompts(ours.samples, table[name].dropna().unique())
            renamed[name] = table[name].map({y: x for x, y in spelt.items()} | {"": ""})
    table = table.assign(prompt=table["prompt"].map(prompts), **renamed)
    table = table.dropna(subset=["prompt", *renamed])
    kept = Evidence(reference.name, None if scored else table, table if scored else None)
    return Reference(reference.name, replace(kept, settings=evidence.settings))
