"""A trainer's batch as rows, in the form that TRL or an image trainer gives it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from arena.core.content import Output, Prompt
from arena.core.convert import batch_rows, is_picture
from arena.core.errors import InputError
from arena.jobs.best.candidates import is_input_column, read_candidate, read_prompt, unstacked

_Content = TypeVar("_Content", Prompt, Output)
References = Mapping[str, Any] | str | None

# The same words with another right answer are another question.
_TRUTH_COLUMNS = ("answer", "gt_events", "video_path")
_FORMS = "Call it as reward(prompts, completions) or as reward(images, prompts, metadata)."


class Row(NamedTuple):
    """One sample of the batch, and the fixed outputs that it is set against, if any."""

    prompt: Prompt
    output: Output
    references: tuple[Output, ...] = ()

    @property
    def question(self) -> str:
        """What the rows of one group share."""
        truth = map(self.prompt.columns.get, _TRUTH_COLUMNS)
        return repr([self.prompt.digest, *truth, *(each.digest for each in self.references)])

    def portable(self) -> "Row":
        """For another process, which may see neither this one's files nor a trainer's objects."""
        plain = (str, int, float, list, dict)
        columns = {c: cell for c, cell in self.prompt.columns.items() if isinstance(cell, plain)}
        prompt = _in_memory(replace(self.prompt, columns=columns))
        return self._replace(prompt=prompt, output=_in_memory(self.output))


def images_come_first(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return all(map(is_picture, first)) and all(isinstance(each, str) for each in second)


def read_completions(
    prompts: Sequence[Any],
    completions: Sequence[Any],
    columns: Mapping[str, Any],
    references: References,
) -> list[Row]:
    """TRL's form. A policy's words are never a path, whatever they look like."""
    rows = _read(prompts, unstacked(completions, "The completions"), columns, references, False)
    # Pictures can be prompts too, as in captioning, but then each comes with a whole group.
    distinct = {row.prompt.digest for row in rows}
    if 2 * len(distinct) > len(rows) and images_come_first(prompts, completions):
        raise InputError(f"The first argument holds images and the second text. {_FORMS}")
    return rows


def read_images(
    images: Sequence[Any],
    prompts: Sequence[Any],
    metadata: Any,
    sources: Any,
    references: References,
) -> list[Row]:
    """flow_grpo's form: a dict of `metadata` for each image, and for editing its `sources`."""
    if isinstance(images, str) or not all(isinstance(prompt, str) for prompt in prompts):
        raise InputError(f"With three arguments, the second must hold the prompts' text. {_FORMS}")
    outputs = unstacked(images, "The images")
    if isinstance(metadata, Mapping):  # A dict of columns, as a DataLoader collates them.
        columns = dict(metadata)
    else:
        each = [cells if isinstance(cells, Mapping) else {} for cells in metadata or ()]
        columns = {name: [cells.get(name) for cells in each] for cells in each for name in cells}
    if sources is not None:
        columns = {
            name: cells
            for name, cells in columns.items()
            if name == references or not is_input_column(name)
        }
        columns["input_images"] = sources
    return _read(prompts, outputs, columns, references, True)


def _read(
    prompts: Sequence[Any],
    outputs: list[Any],
    columns: Mapping[str, Any],
    references: References,
    paths: bool,
) -> list[Row]:
    if isinstance(prompts, str) or len(prompts) != len(outputs):
        raise InputError(
            f"There are {len(outputs)} samples. Give a list of as many prompts, repeating each for "
            f"every sample of its group. {_FORMS}"
        )
    rows = []
    for number, cells in enumerate(batch_rows(columns, len(outputs))):
        for name in columns.keys() - cells.keys():
            if is_input_column(name) and columns[name] is not None:
                raise InputError(f"{name} must be a list of {len(outputs)}, one for each sample.")
        # A column of references may have a name that source images go by.
        shown = {
            c: cell for c, cell in cells.items() if not (c == references and is_input_column(c))
        }
        prompt = read_prompt({**shown, "prompt": prompts[number]}, f"Prompt {number}")
        output = read_candidate(outputs[number], f"Sample {number}", paths)
        rows.append(Row(prompt, output, _references(prompt, cells, references, output)))
    return rows


def _references(
    prompt: Prompt, cells: Mapping[str, Any], references: References, output: Output
) -> tuple[Output, ...]:
    if references is None:
        return ()
    in_column = isinstance(references, str)
    found = cells.get(references) if isinstance(references, str) else references.get(prompt.text)
    given = found if isinstance(found, list) else [] if found is None else [found]
    if not given:
        place = f"the column {references!r}" if in_column else "`references`"
        raise InputError(
            f"There is no reference for the prompt {prompt.text!r}. Add it to {place}."
        )
    # A str is a path where the samples are pictures, and text where they are text.
    name = f"A reference of {prompt.text!r}"
    return tuple(read_candidate(each, name, bool(output.media)) for each in given)


def _in_memory(content: _Content) -> _Content:
    parts = (p if isinstance(p, str) else replace(p, data=p.read()) for p in content.parts)
    return replace(content, parts=tuple(parts))
