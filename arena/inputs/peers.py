"""Other tools' files, as published. Each is a row of data: the `--columns` that reads it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from arena.inputs.choices import choose, has_column
from arena.inputs.columns import chosen, texts
from arena.inputs.outcomes import is_set


@dataclass(frozen=True)
class Peer:
    """A file is a peer's if it has all of `columns` and `marks`.

    optional: further roles, for the files that have them.
    words: what the tool's own verdicts mean. Empty is a failed call.
    only_if: a column that is false in the rows that have no verdict.
    by_contestant: the reversed game's verdict names a contestant, not a screen position.
    must_agree: a win needs both games, and anything else is a tie. Otherwise they are averaged.
    opponent: the name of model a, where the file has no column for it.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    marks: tuple[str, ...] = ()
    optional: Mapping[str, str] = field(default_factory=dict)
    words: Mapping[str, str] = field(default_factory=dict)
    only_if: str = ""
    by_contestant: bool = False
    must_agree: bool = False
    opponent: str = ""
    note: str = ""


_ALPACA_EVAL = Peer(
    {"model_a": "generator_1", "model_b": "generator_2", "winner": "preference"},
    words={"0": "tie", "0.0": "tie", "-1": "", "-1.0": ""},
)
_PICK_A_PIC = Peer(
    {"share": "label_0"},
    optional={"output_a": "jpg_0", "output_b": "jpg_1"},
    words={"-1": "", "-1.0": ""},
    only_if="has_label",
)
RANKINGS = (
    _ALPACA_EVAL,
    _PICK_A_PIC,
    Peer({"score": "length_controlled_winrate"}, marks=("win_rate",)),  # AlpacaEval's boards.
    Peer({"score": "win_rate"}, marks=("n_wins_base",)),
    Peer(  # MT-Bench's pairwise judgments.
        {"model_a": "model_1", "model_b": "model_2", "winner": "g1_winner", "reverse": "g2_winner"},
        words={"error": ""},
        by_contestant=True,
        must_agree=True,
        note="As in MT-Bench, a win needs both games; if they differ, the match is a tie.",
    ),
    Peer(  # Arena-Hard's judgments. The first game shows the baseline first.
        {"model_b": "model", "winner": "games.0.score", "reverse": "games.1.score"},
        optional={"model_a": "baseline", "id": "uid"},
        opponent="baseline",
        note="A match's two games are averaged. Arena-Hard's own scripts count >> three times.",
    ),
)
PAIRS = (_ALPACA_EVAL, _PICK_A_PIC)
VERDICTS = (
    Peer(  # LLMBar.
        {"forward": "results.-1.swap = False.winner", "reverse": "results.-1.swap = True.winner"},
        words={"1": "a", "2": "b"},
        by_contestant=True,
    ),
    Peer(  # JudgeBench.
        {"forward": "judgments.0.decision"}, optional={"reverse": "judgments.1.decision"}
    ),
)


def recognised(table: pd.DataFrame, peers: Sequence[Peer]) -> tuple[pd.DataFrame, Peer]:
    """The table with its peer's columns chosen, and that peer. The user's choices come first."""
    for peer in peers:
        if all(has_column(table, path) for path in (*peer.marks, *peer.columns.values())):
            break
    else:
        return table, Peer()
    roles = {**peer.columns, **{r: c for r, c in peer.optional.items() if has_column(table, c)}}
    verdict = ("forward",) if "forward" in roles else ("winner", "share")
    if any(chosen(table, role) not in (None, roles.get(role)) for role in verdict):
        # The user reads other verdicts, or one game alone.
        roles = {role: path for role, path in roles.items() if role not in (*verdict, "reverse")}
        peer = Peer(words=peer.words, opponent=peer.opponent)
    if peer.opponent and "model_a" not in roles and not chosen(table, "model_a"):
        table, roles["model_a"] = table.assign(baseline=peer.opponent), "baseline"
    table = choose(table, {role: path for role, path in roles.items() if not chosen(table, role)})
    for role in (*verdict, "reverse") if peer.words else ():
        if column := chosen(table, role):
            table[column] = [peer.words.get(word, word) for word in texts(table, column)]
            if peer.only_if in table:
                table[column] = table[column].where(is_set(table, peer.only_if), "")
    return table, peer
