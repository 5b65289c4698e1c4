"""The options that say how to read a user's tables and folders."""

from typing import Any

from arena.core.options import PATH, TEXT, Option, OptionGroup, option, or_frame, several
from arena.inputs.reading import Reading

TABLES = OptionGroup(
    "Table options",
    {
        "columns": Option(
            "ROLE=COLUMN",
            "Name a table's column, as in prompt=prompt_en or model=meta.name. Repeatable.",
            several(TEXT),
        ),
        "query": Option("SQL", "Reshape a table first. DuckDB's SQL, over the table `source`."),
        "preset": Option("NAME|FILE", "Read a table as this tool writes it."),
    },
    Reading.of,
)


def prompts_option() -> Any:
    return option("FILE", "The prompts, if they are not beside the outputs.", or_frame(PATH))


def layout_option() -> Any:
    text = "How the files lie: a benchmark's name, or a path such as {model}/{id}/{sample}.png."
    return option("NAME|PATTERN", text)
