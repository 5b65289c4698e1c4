"""The battles of any evidence, as arrays of indices."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from arena.core.errors import InputError, listed
from arena.core.evidence import Evidence
from arena.ranking.cells import clusters_by, column_named, items_of, positions, text_codes
from arena.ranking.design import Design, Floats, Ints, design_of
from arena.ranking.naming import column_key

MOST_CATEGORIES = 200
BLANK = "(blank)"  # The category of battles that have none.
NO_SAMPLES = pd.Index([""], dtype=object)

_NOT_FOR_GROUPING = {"a", "b", "share", "margin", "forward", "reverse", "label"}
_PER_BATTLE = ("prompt", "a", "b", "sample_a", "sample_b", "share", "weight", "row")


@dataclass(frozen=True, eq=False)
class Battles:
    """Battles between different models.

    `a` and `b` index `names`, and `sample_a` and `sample_b` index `samples`. `prompt` indexes
    `prompts`, and is -1 where unknown. `present` says who has an output, prompts by models. `row`
    is the place in `evidence.battles`, if any. `weight` is the user's own, if any.
    """

    evidence: Evidence
    names: pd.Index
    prompts: pd.Index
    samples: pd.Index
    present: NDArray[np.bool_] | None
    prompt: Ints
    a: Ints
    b: Ints
    sample_a: Ints
    sample_b: Ints
    share: Floats
    row: Ints | None = None
    weight: Floats | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.share)

    @cached_property
    def design(self) -> Design:
        """The battles as they were played, with weights whose mean is 1 over `repeats`."""
        weight = self.weight
        if self.sampled:
            weight = self._even_weights() * (1.0 if weight is None else weight)
        scaled = (1.0 if weight is None else weight / weight.mean()) / self.repeats
        return design_of(self.a, self.b, self.share, n_models=len(self.names), weight=scaled)

    @cached_property
    def repeats(self) -> float:
        """The mean number of ids that a judged prompt has.

        Weights are divided by it, or copies would outweigh the prior and the sandwich's guard.
        """
        if self.evidence.contents is None:
            return 1.0
        judged = np.flatnonzero(np.bincount(self.prompt + 1)[1:])
        return len(judged) / len(np.unique(self._contents[judged])) if len(judged) else 1.0

    @cached_property
    def played(self) -> Ints:
        """Each model's number of battles."""
        n = len(self.names)
        return np.bincount(self.a, minlength=n) + np.bincount(self.b, minlength=n)

    @property
    def margin(self) -> Floats:
        """In log-odds; NaN where the judge only named winners."""
        column = self.own_column("margin")
        if column is None or not pd.api.types.is_float_dtype(column):
            return np.full(len(self), np.nan)
        return np.asarray(column.to_numpy(float, na_value=np.nan))

    def take(self, rows: Ints | NDArray[np.bool_]) -> "Battles":
        columns = {name: getattr(self, name) for name in _PER_BATTLE}
        return replace(self, **{k: v[rows] for k, v in columns.items() if v is not None})

    # Outputs and samples.

    @property
    def outputs(self) -> tuple[Ints, Ints]:
        """A number for the output of `a` in each battle, and one for that of `b`."""
        return (
            self.output_keys(self.prompt, self.a, self.sample_a),
            self.output_keys(self.prompt, self.b, self.sample_b),
        )

    def output_keys(self, prompt: Ints, model: Ints, sample: Ints) -> Ints:
        """One number for each output; -1 where an index is -1."""
        keys = (prompt * len(self.names) + model) * len(self.samples) + sample
        return np.where((prompt >= 0) & (model >= 0) & (sample >= 0), keys, -1)

    def output_parts(self, keys: Ints) -> tuple[Ints, Ints, Ints]:
        """The prompt, model and sample of `output_keys`."""
        cell, sample = np.divmod(np.maximum(keys, 0), len(self.samples))
        return cell // len(self.names), cell % len(self.names), sample

    def keys_in(self, table: pd.DataFrame, model: str = "model", sample: str = "sample") -> Ints:
        """The `output_keys` of the rows of a table."""
        samples = np.zeros(len(table), dtype=np.int64)
        if sample in table.columns and not self.samples.equals(NO_SAMPLES):
            samples = positions(table[sample], self.samples)
        prompt = positions(table["prompt"], self.prompts)
        return self.output_keys(prompt, positions(table[model], self.names), samples)

    def by_output(self, table: pd.DataFrame, values: Floats) -> pd.Series:
        """The mean of `values` for each output in `table`, indexed by `output_keys`."""
        keys = self.keys_in(table)
        kept = (keys >= 0) & np.isfinite(values)
        return pd.Series(values[kept]).groupby(keys[kept]).mean()

    @cached_property
    def sampled(self) -> bool:
        """Whether some model battled with several samples on one prompt."""
        if len(self.samples) == 1:
            return False
        outputs = pd.unique(np.concatenate(self.outputs))
        return len(pd.unique(outputs // len(self.samples))) < len(outputs)

    def without_samples(self) -> "Battles":
        """As if a model's samples on a prompt were one output. The weights stay."""
        none = np.zeros(len(self), dtype=np.int64)
        weight = self.design.weight
        return replace(self, samples=NO_SAMPLES, sample_a=none, sample_b=none, weight=weight)

    def _even_weights(self) -> Floats:
        """Weights under which a prompt, and each pair on it, counts the same for any samples."""
        n, prompts = len(self.names), len(self.prompts)
        pair = np.minimum(self.a, self.b) * n + np.maximum(self.a, self.b)
        cell, cells = pd.factorize(self.prompt * n * n + pair)
        weight: Floats = 1 / np.bincount(cell) / np.bincount(cells // (n * n))[cells // (n * n)]
        if self.present is not None:  # As in a round robin, a prompt counts once for each pair.
            judged = np.zeros((prompts, n), dtype=bool)
            judged[self.prompt, self.a] = judged[self.prompt, self.b] = True
            models = judged.sum(axis=1)[cells // (n * n)]
            weight *= models * (models - 1)
        return np.asarray(weight[cell])

    # Columns, categories and clusters.

    @property
    def columns(self) -> list[str]:
        """Those to group or cluster by."""
        names = ["prompt"] if len(self.prompts) else []
        for table in (self.evidence.prompts, self.evidence.battles):
            if table is not None:
                names += map(str, table.columns)
        skipped = {*_NOT_FOR_GROUPING, "sample_a", "sample_b"}
        return [name for name in dict.fromkeys(names) if name not in skipped]

    @property
    def usual_cluster(self) -> str | None:
        """The column that the source itself names as its independent unit, such as a scene."""
        column = self.evidence.settings.get("cluster")
        return column if column and self.has(column) else None

    @cached_property
    def rater(self) -> Ints | None:
        """A number for the person behind each vote, if any is named. A blank is a new person."""
        column = self.own_column("rater")
        if column is None and (column := self.own_column("voter")) is None:
            return None
        codes, names = text_codes(column)
        return np.where(codes >= 0, codes, len(names) + np.cumsum(codes < 0)) if names else None

    def has(self, name: str) -> bool:
        return column_key(name) in map(column_key, self.columns)

    def own_column(self, name: str) -> "pd.Series | None":
        """A column of the battles' own table."""
        frame = self.evidence.battles
        if frame is None or (found := column_named(frame, name)) is None:
            return None
        return frame[found].iloc[self.row]

    def labels(self, name: str) -> tuple[Ints, Ints, list[str]]:
        """A column's value for each battle and for each prompt, as indices into the sorted values.

        The index is -1 for a blank, and for a prompt whose battles have different values.
        """
        table = self.evidence.prompts
        if table is not None and (found := column_named(table, name)) is not None:
            of_prompt, values = text_codes(table[found].reindex(self.prompts))
            return np.append(of_prompt, -1)[self.prompt], of_prompt, values
        if column_key(name) == "prompt" and len(self.prompts):
            return self.prompt, np.arange(len(self.prompts)), list(self.prompts)
        if (column := self.own_column(name)) is None:
            raise InputError(
                f"{self.evidence.name} has no column {name!r}. It has: "
                f"{listed(self.columns, 30) or 'none'}. "
                "Add it to the prompt file, the votes or the scores."
            )
        codes, values = text_codes(column)
        of_prompt = np.full(len(self.prompts) + 1, -1)  # The last is for unknown prompts.
        of_prompt[self.prompt] = codes
        of_prompt[self.prompt[of_prompt[self.prompt] != codes]] = -1
        return codes, of_prompt[:-1], values

    def clusters(self, column: str | None = None) -> tuple[Ints | None, Ints]:
        """The cluster of each battle, None if all stand alone, and that of each prompt.

        It is the value in `column`, or else the prompt's content.
        """
        of_prompt = self._contents
        cluster = np.append(of_prompt, -1)[self.prompt]
        if column is not None and not (column_key(column) == "prompt" and len(self.prompts)):
            codes, prompt_codes, values = self.labels(column)
            cluster = clusters_by(column, codes, values, cluster)
            of_prompt = clusters_by(column, prompt_codes, values, of_prompt)
        alone = cluster < 0
        if alone.all():
            return None, of_prompt
        if alone.any():
            cluster[alone] = max(cluster.max(), of_prompt.max(initial=0)) + np.cumsum(alone)[alone]
        return cluster, of_prompt

    @cached_property
    def _contents(self) -> Ints:
        """A number for each prompt, equal where ids repeat one text and its inputs."""
        own = np.arange(len(self.prompts))
        if self.evidence.contents is None:
            return own
        codes, _ = pd.factorize(self.evidence.contents.reindex(self.prompts))
        return np.asarray(pd.factorize(np.where(codes >= 0, codes, -1 - own))[0])

    def groups(self, name: str) -> Iterator[tuple[str, NDArray[np.bool_], NDArray[np.bool_]]]:
        """Each group of a column, with its battles and prompts. A list is in each of its items."""
        codes, of_prompt, values = self.labels(name)
        members = defaultdict(list)
        for code, value in enumerate(values):
            for group in items_of(value):
                members[group].append(code)
        if len(members) > MOST_CATEGORIES:
            raise InputError(
                f"The column {name!r} has {len(members):,} values, and the limit is "
                f"{MOST_CATEGORIES}. Name a column of categories."
            )
        for group, own in sorted(members.items()):
            yield group, np.isin(codes, own), np.isin(of_prompt, own)
        grouped = [code for own in members.values() for code in own]
        yield BLANK, ~np.isin(codes, grouped), np.zeros(len(of_prompt), dtype=bool)

    def split(self, name: str) -> Iterator[tuple[str, "Battles"]]:
        """The battles of each group of a column, with only that group's prompts."""
        for value, battles, kept in self.groups(name):
            if not len(part := self.take(battles)):
                continue
            if self.present is not None:
                # `kept` also has prompts with no battle, where all outputs but one are missing.
                kept[part.prompt] = True
                prompt = (np.cumsum(kept) - 1)[part.prompt]
                part = replace(
                    part, prompts=self.prompts[kept], present=self.present[kept], prompt=prompt
                )
            yield value, part
