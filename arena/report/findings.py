"""Findings beside the outputs that they concern."""

from collections.abc import Sequence
from dataclasses import dataclass

from arena.core.findings import Finding
from arena.report.analysis import Analysis
from arena.report.exhibits import Show, ShownPrompt, exhibits, expected_on, shown_parts
from arena.storage.contents import Catalog

FIRST_FEW = slice(3)
_MOST_SAMPLES = 4
_LONGEST_TEXT = 1500


@dataclass(frozen=True)
class ShownFinding:
    """`examples` are some of the `prompts` that the finding concerns."""

    finding: Finding
    prompts: int
    examples: Sequence[ShownPrompt] = ()


def prompts_of(finding: Finding, catalog: Catalog) -> list[str]:
    """A finding about a judge may name the prompts of another board."""
    named = dict.fromkeys(prompt_id for prompt_id, _ in finding.outputs)
    return [prompt_id for prompt_id in named if prompt_id in catalog.prompts.index]


def shown_finding(
    analysis: Analysis, finding: Finding, catalog: Catalog, show: Show, span: slice = FIRST_FEW
) -> ShownFinding:
    prompts = prompts_of(finding, catalog) if finding.model is not None else []
    catalog.fetch(prompts[span])
    examples = [_example(analysis, finding, catalog, show, each) for each in prompts[span]]
    return ShownFinding(finding, len(prompts), examples)


def _example(
    analysis: Analysis, finding: Finding, catalog: Catalog, show: Show, prompt_id: str
) -> ShownPrompt:
    """The outputs beside what they may equal: the source, other samples, another model's."""
    prompt, expected = catalog.prompt(prompt_id), expected_on(analysis, catalog, prompt_id)
    concerned = {sample for each, sample in finding.outputs if each == prompt_id}
    keys = sorted(expected, key=lambda key: key[1] not in concerned)
    own = [key for key in keys if key[0] == finding.model]
    twin = [key for key in keys if key[0] == finding.details.get("model")]
    kept = [*own[: _MOST_SAMPLES // 2], *twin[: _MOST_SAMPLES // 2]] if twin else own
    outputs = {key: expected[key] for key in kept[:_MOST_SAMPLES]}
    shown = exhibits(analysis, prompt_id, outputs, show, _LONGEST_TEXT)
    return ShownPrompt(prompt, shown_parts(prompt.media, show), shown)
