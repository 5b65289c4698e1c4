"""The manual's pages and their code blocks. docs/development.md says how to mark a block."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]

FENCE = re.compile(
    r"^(?:<!-- (?P<mark>[^\n]*) -->\n)?```(?P<language>\w*)\n(?P<text>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    mark: str
    text: str

    def lines(self):
        """Its lines, with those that end in a backslash joined to the next."""
        return [line for line in self.text.replace("\\\n", " ").splitlines() if line.strip()]


def blocks(page):
    text = page.read_text("utf-8")
    for found in FENCE.finditer(text):
        line = text.count("\n", 0, found.start()) + 1
        yield Block(f"{page.name}:{line}", found["language"], found["mark"] or "", found["text"])


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def job_pages():
    """The README, and the pages that it lists under "Jobs"."""
    section = prose(README).partition("\n## Jobs\n")[2].partition("\n## ")[0]
    return [README, *(ROOT / path for path in re.findall(r"\]\((docs/[^)#]+)\)", section))]
