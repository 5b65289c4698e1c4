"""What is wrong with outputs that can be seen without a judge. Nothing here reads a file."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.core.content import Dataset, Output, Prompt
from arena.core.findings import Finding
from arena.core.signatures import Signature, group_equal

KINDS = ("blank", "unchanged", "repeated", "identical", "frozen", "flicker")
# From this share of a model's outputs on, the fault is the model's and not a stray bad output's.
UNDERMINING_SHARE = 0.25
# Sound models give the same short answer ("B", "Paris"), so it tells only if it is all they give.
_SHORT_TEXT = 200

Counts = NDArray[np.int64]

_FAULTS = {
    "blank": "blank",
    "unchanged": "the same as the input",
    "repeated": "the same as another of its outputs",
    "frozen": "frozen, with nothing moving",
    "flicker": "flickering",
}


class _Checked(NamedTuple):
    """One output. `content` is equal for those that show the same; `fault` is its own, if any."""

    prompt: Prompt
    sample: str
    content: Hashable
    fault: str | None
    short: bool

    @property
    def made(self) -> bool:
        """Whether the model made anything. If not, it is no news that another output equals it."""
        return self.fault not in ("blank", "unchanged")

    @property
    def answer(self) -> Hashable:
        return self.prompt.id, self.content


def find_faults(
    dataset: Dataset, signatures: Mapping[str, Signature], cleared: Counts | None = None
) -> list[Finding]:
    """At most one finding for each model and kind.

    `signatures` is keyed by the media's digests. Media that it lacks are equal only byte for byte.
    `cleared` counts further outputs, models by prompts, that are known to be sound and unique.
    """
    if cleared is None:
        cleared = np.zeros((len(dataset.models), len(dataset.prompts)), np.int64)
    prompts = {prompt.id: prompt for prompt in dataset.prompts}
    # Sources come first, so that all copies of one fall into its group.
    contents = (*dataset.prompts, *(output for _, output in sorted(dataset.outputs.items())))
    digests = dict.fromkeys(media.digest for content in contents for media in content.media)
    known = [digest for digest in digests if digest in signatures and not signatures[digest].blank]
    groups = group_equal([signatures[digest] for digest in known])
    first_equal = {digest: known[group] for digest, group in zip(known, groups, strict=True)}

    filmed = _answered_by_clips(dataset)
    by_model: dict[str, list[_Checked]] = defaultdict(list)
    for (prompt_id, model, _), output in dataset.outputs.items():
        checked = _checked(prompts[prompt_id], output, signatures, first_equal)
        # Saving equal frames as GIF, WebP or PNG merges them into one, and that reads as an image.
        if prompt_id in filmed and not checked.fault and output.media and not is_clip(output):
            checked = checked._replace(fault="frozen")
        by_model[model].append(checked)

    findings = list(_identical(by_model, dataset, cleared))
    for model, outputs in by_model.items():
        others = int(cleared[dataset.models.index(model)].sum())
        for kind, fault in _FAULTS.items():
            if kind == "repeated":
                hit = _repeated(outputs, are_all=not others)
            else:
                hit = [output for output in outputs if output.fault == kind]
            if hit:
                findings.append(_finding(kind, model, hit, len(outputs) + others, fault))
    return sorted(findings, key=lambda finding: (finding.model, KINDS.index(finding.kind)))


def _answered_by_clips(dataset: Dataset) -> set[str]:
    """The ids of the prompts on which at least half the outputs are clips."""
    lead: Counter[str] = Counter()
    for (prompt_id, _, _), output in dataset.outputs.items():
        lead[prompt_id] += 1 if is_clip(output) else -1
    return {prompt_id for prompt_id, count in lead.items() if count >= 0}


def is_clip(output: Output) -> bool:
    return any(media.kind == "video" for media in output.media)


def _checked(
    prompt: Prompt,
    output: Output,
    signatures: Mapping[str, Signature],
    first_equal: Mapping[str, str],
) -> _Checked:
    text, media = " ".join(output.text.split()), output.media
    shown = tuple(first_equal.get(each.digest, each.digest) for each in media)
    seen = [signatures[each.digest] for each in media if each.digest in signatures]
    if media:
        sources = {first_equal.get(each.digest, each.digest) for each in prompt.media}
        blank, unchanged = any(each.blank for each in seen), sources.issuperset(shown)
    else:
        blank, unchanged = not text, text == " ".join(prompt.text.split())
    faults = {
        "blank": blank,
        "unchanged": unchanged,
        "frozen": any(each.frozen for each in seen),
        "flicker": any(each.flickers for each in seen),
    }
    fault = next((kind for kind, found in faults.items() if found), None)
    short = not media and len(text) < _SHORT_TEXT
    return _Checked(prompt, output.sample, (text, *shown), fault, short)


def _repeated(outputs: Sequence[_Checked], *, are_all: bool) -> list[_Checked]:
    """Equal samples of one prompt, and equal outputs for prompts that differ."""
    copies = Counter(output.content for output in outputs)
    twins = [output for output in outputs if output.made and copies[output.content] > 1]
    samples = Counter(output.answer for output in twins)
    # Two ids may hold one prompt, and then one seed rightly gives one picture.
    asked = Counter((output.content, output.prompt.digest) for output in twins)
    repeated = [
        output
        for output in twins
        if samples[output.answer] > 1
        or asked[output.content, output.prompt.digest] < copies[output.content]
    ]
    # A sound model may answer "B" to many prompts and at every seed, but not to all prompts.
    return [output for output in repeated if (are_all and len(copies) == 1) or not output.short]


def _identical(
    by_model: Mapping[str, Sequence[_Checked]], dataset: Dataset, cleared: Counts
) -> Iterator[Finding]:
    """Each model beside the one that it equals most, on the prompts that both have."""
    models = sorted(by_model)
    if len(models) < 2:
        return
    rows = [[output for output in by_model[model] if output.made] for model in models]
    equal = _shared([[o.answer for o in row] for row in rows])
    telling = _shared([[o.answer for o in row if not o.short] for row in rows])
    made = cleared[list(map(dataset.models.index, models))].astype(float)
    column = {prompt.id: place for place, prompt in enumerate(dataset.prompts)}
    for own, row in zip(made, rows, strict=True):
        np.add.at(own, [column[output.prompt.id] for output in row], 1)
    asked = (made @ (made > 0).T).astype(int)
    counts = np.where(equal == asked, equal, telling)
    for place in np.flatnonzero(counts.any(axis=1)):
        large = counts[place] >= np.maximum(1, UNDERMINING_SHARE * asked[place])
        rivals = np.where(large, counts[place], 0) if large.any() else counts[place]
        other = int(np.argmax(rivals))
        wholly = equal[place, other] == asked[place, other]
        theirs = {output.answer for output in rows[other] if wholly or not output.short}
        hit = [output for output in rows[place] if output.answer in theirs]
        yield _finding(
            "identical",
            models[place],
            hit,
            int(asked[place, other]),
            f"the same as {models[other]}'s",
            model=models[other],
            models=[models[each] for each in np.flatnonzero(large)] or [models[other]],
        )


def _shared(rows: Sequence[Sequence[Hashable]]) -> Any:
    """For each two rows, how many items of the first the second has too. The diagonal is 0."""
    from scipy.sparse import csr_array

    numbers: dict[Hashable, int] = {}
    columns = [numbers.setdefault(item, len(numbers)) for row in rows for item in row]
    places = np.repeat(np.arange(len(rows)), [len(row) for row in rows]), np.array(columns, int)
    counts = csr_array((np.ones(len(columns), int), places), shape=(len(rows), len(numbers) + 1))
    shared = (counts @ counts.sign().T).toarray()
    np.fill_diagonal(shared, 0)
    return shared


def _finding(
    kind: str, name: str, hit: Sequence[_Checked], total: int, fault: str, **details: object
) -> Finding:
    verb = "is" if len(hit) == 1 else "are"
    return Finding(
        kind,
        name,
        len(hit),
        f"{len(hit):,} of {total:,} outputs of {name} {verb} {fault}.",
        undermines=len(hit) >= UNDERMINING_SHARE * total,
        outputs=tuple(sorted((output.prompt.id, output.sample) for output in hit)),
        details={"of": total, **details},
    )
