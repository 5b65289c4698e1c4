"""The battles of any evidence, as arrays of indices."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from arena.core.errors import InputError, listed
from arena.core.evidence import Evidence
from arena.ranking.design import Design, Floats, Ints, design_of
from arena.ranking.naming import column_key

MOST_MODELS = 3000  # The fit holds several models-by-models matrices.
MOST_CATEGORIES = 200
MOST_SCORE_BATTLES = 2_000_000
BLANK = "(blank)"  # The category of battles that have none.


@dataclass(frozen=True, eq=False)
class Battles:
    """Battles between different models.

    `a` and `b` index `names`. `prompt` indexes `prompts`, and is -1 where unknown. `present` says
    which outputs exist, prompts by models. `row` is the place in `evidence.battles`, if any.
    """

    evidence: Evidence
    names: pd.Index
    prompts: pd.Index
    present: NDArray[np.bool_] | None
    a: Ints
    b: Ints
    share: Floats
    prompt: Ints
    row: Ints | None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.share)

    @cached_property
    def design(self) -> Design:
        return design_of(self.a, self.b, self.share, n_models=len(self.names))

    @property
    def margin(self) -> Floats:
        """In log-odds; NaN where the judge only named winners."""
        column = self.own_column("margin")
        if column is None or not pd.api.types.is_float_dtype(column):
            return np.full(len(self), np.nan)
        return np.asarray(column.to_numpy(float, na_value=np.nan))

    def take(self, rows: Ints | NDArray[np.bool_]) -> "Battles":
        return replace(
            self,
            a=self.a[rows],
            b=self.b[rows],
            share=self.share[rows],
            prompt=self.prompt[rows],
            row=None if self.row is None else self.row[rows],
        )

    def match_keys(self, prompt: Ints, a: Ints, b: Ints) -> Ints:
        """One number for each match, whichever way round it is named."""
        n = len(self.names)
        return (prompt * n + np.minimum(a, b)) * n + np.maximum(a, b)

    @property
    def columns(self) -> list[str]:
        """Those to group or cluster by."""
        tables = [t for t in (self.evidence.prompts, self.evidence.battles) if t is not None]
        names = ["prompt"] * bool(len(self.prompts)) + [str(c) for t in tables for c in t.columns]
        return [name for name in dict.fromkeys(names) if name not in _NOT_FOR_GROUPING]

    @property
    def usual_cluster(self) -> str | None:
        """The column that the source itself names as its independent unit, such as a scene."""
        column = self.evidence.settings.get("cluster")
        return column if column and self.has(column) else None

    def has(self, name: str) -> bool:
        return column_key(name) in map(column_key, self.columns)

    def own_column(self, name: str) -> "pd.Series | None":
        """A column of the battles' own table."""
        frame = self.evidence.battles
        if frame is None or (found := column_named(frame, name)) is None:
            return None
        return frame[found].iloc[self.row]

    def labels(self, name: str) -> tuple[Ints, list[str]]:
        """Each battle's value in a column, as an index into the sorted values; -1 if blank."""
        table = self.evidence.prompts
        if table is not None and (found := column_named(table, name)) is not None:
            codes, values = _text_codes(table[found].reindex(self.prompts))
            return np.append(codes, -1)[self.prompt], values
        if column_key(name) == "prompt" and len(self.prompts):
            return self.prompt, list(self.prompts)
        if (column := self.own_column(name)) is None:
            raise self._no_column(name)
        return _text_codes(column)

    def split(self, name: str) -> Iterator[tuple[str, "Battles"]]:
        """The battles of each value of a column, with only those prompts' outputs present."""
        codes, values = self.labels(name)
        if len(values) > MOST_CATEGORIES:
            raise InputError(
                f"The column {name!r} has {len(values):,} values, and the limit is "
                f"{MOST_CATEGORIES}. Name a column of categories."
            )
        for code, value in [*enumerate(values), (-1, BLANK)]:
            if len(part := self.take(codes == code)):
                yield value, part._on_own_prompts()

    def _on_own_prompts(self) -> "Battles":
        if self.present is None:
            return self
        used, prompt = np.unique(self.prompt, return_inverse=True)
        return replace(self, prompts=self.prompts[used], present=self.present[used], prompt=prompt)

    def _no_column(self, name: str) -> InputError:
        offered = listed(self.columns, 30) or "none"
        return InputError(
            f"{self.evidence.name} has no column {name!r}. It has: {offered}. "
            "Add it to the prompt file, the votes or the scores."
        )


_NOT_FOR_GROUPING = {"a", "b", "share", "margin", "forward", "reverse", "label"}


def battles_of(evidence: Evidence, seed: int = 0) -> Battles:
    """The evidence's own battles, or else those that its per-output scores imply."""
    if evidence.battles is not None:
        return _from_table(evidence, evidence.battles)
    if evidence.scores is not None:
        return _from_scores(evidence, evidence.scores, seed)
    raise InputError(f"{evidence.name} holds no battles, votes or per-output scores.")


def column_named(frame: pd.DataFrame, name: str) -> str | None:
    """The column of that name, or else the one that differs only in case and punctuation."""
    if name in frame.columns:
        return name
    return next((c for c in frame.columns if column_key(c) == column_key(name)), None)


def output_grid(table: pd.DataFrame, values: Floats, prompts: pd.Index, names: pd.Index) -> Floats:
    """Prompts by models: the mean of `values` for each output in `table`, else NaN."""
    row, column = _positions(table["prompt"], prompts), _positions(table["model"], names)
    kept = (row >= 0) & (column >= 0) & np.isfinite(values)
    cell, size = (row * len(names) + column)[kept], len(prompts) * len(names)
    with np.errstate(invalid="ignore"):
        means = np.bincount(cell, values[kept], size) / np.bincount(cell, minlength=size)
    return np.asarray(means).reshape(len(prompts), len(names))


def _from_table(evidence: Evidence, frame: pd.DataFrame) -> Battles:
    outputs = evidence.outputs
    offered = {} if outputs is None else {key: [outputs[key]] for key in ("model", "prompt")}
    names, (a, b, *_) = _encode([frame["a"], frame["b"], *offered.get("model", [])])
    _check_size(evidence, names)
    if "prompt" in frame.columns:
        prompts, (prompt, *_) = _encode([frame["prompt"], *offered.get("prompt", [])])
    else:
        prompts, prompt = pd.Index([], dtype=str), np.full(len(frame), -1)
    present = None
    if outputs is not None and len(prompts):
        present = np.isfinite(output_grid(outputs, np.ones(len(outputs)), prompts, names))
    share = frame["share"].to_numpy(float)
    battles = Battles(evidence, names, prompts, present, a, b, share, prompt, np.arange(len(a)))
    if alone := np.count_nonzero(a == b):
        noun = "battle" if alone == 1 else "battles"
        note = f"Left out: {alone:,} {noun} of a model against itself."
        return replace(battles.take(a != b), notes=(note,))
    return battles


def _from_scores(evidence: Evidence, scores: pd.DataFrame, seed: int) -> Battles:
    """On each prompt every output meets every other, and the higher score wins."""
    names, prompts = _encode([scores["model"]])[0], _encode([scores["prompt"]])[0]
    _check_size(evidence, names)
    grid = output_grid(scores, scores["score"].to_numpy(float), prompts, names)
    present = np.isfinite(grid)
    counts = present.sum(axis=1)
    possible = int((counts * (counts - 1) // 2).sum())
    kept = min(1.0, MOST_SCORE_BATTLES / max(possible, 1))
    rng = np.random.default_rng(seed)
    found = [np.zeros((3, 0), dtype=np.int64)]
    for model in range(len(names) - 1):
        meets = present[:, model, None] & present[:, model + 1 :]
        prompt, later = np.nonzero(meets & (rng.random(meets.shape) < kept))
        found.append(np.stack([prompt, np.full_like(prompt, model), model + 1 + later]))
    prompt, a, b = np.concatenate(found, axis=1)
    share = 0.5 + np.sign(grid[prompt, a] - grid[prompt, b]) / 2
    note = f"Of the {possible:,} matches between scored outputs, a random {len(a):,} were used."
    notes = (note,) if kept < 1 else ()
    return Battles(evidence, names, prompts, present, a, b, share, prompt, None, notes)


def _check_size(evidence: Evidence, names: pd.Index) -> None:
    if len(names) > MOST_MODELS:
        raise InputError(
            f"{evidence.name} names {len(names):,} models, and the limit is {MOST_MODELS:,}. "
            "Check that its model columns hold models, not files or ids."
        )


def _encode(columns: list[pd.Series]) -> tuple[pd.Index, list[Ints]]:
    """The sorted values of all the columns, and each column as indices into them."""
    coded = [_factorize(column) for column in columns]
    known = pd.Index(sorted({value for _, found in coded for value in found} - {""}), dtype=object)
    return known, [np.append(known.get_indexer(found), -1)[codes] for codes, found in coded]


def _factorize(column: pd.Series) -> tuple[Ints, pd.Index]:
    """Like pandas' own, but the codes of a vote log's categories are used as they are."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, found = column.cat.codes.to_numpy(np.int64), column.cat.categories.astype(object)
        used = np.zeros(len(found) + 1, dtype=bool)
        used[codes] = True
        return codes, found.where(used[:-1], "")
    codes, found = pd.factorize(column)
    return codes, found.astype(object)


def _positions(column: pd.Series, known: pd.Index) -> Ints:
    codes, found = _factorize(column)
    return np.asarray(np.append(known.get_indexer(found), -1)[codes])


def _text_codes(column: pd.Series) -> tuple[Ints, list[str]]:
    if column.dtype == object:  # It may hold lists, which have no hash.
        column = column.map(str, na_action="ignore")
    codes, found = pd.factorize(column)
    texts = [str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in found]
    known, (places,) = _encode([pd.Series([text.strip() for text in texts], dtype=object)])
    return np.append(places, -1)[codes], list(known)
