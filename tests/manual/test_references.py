"""Whatever a page refers to exists: files, headings and flags."""

import re

import pytest

from arena.cli import app
from tests.manual.pages import PAGES, README, ROOT, blocks, job_pages, prose

# arena's flags have no underscore, so GenArena's, which do, are not taken for them.
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*(?![\w-])")
QUOTED = re.compile(r"\"[^\"]*\"|'[^']*'")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page).lower(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}


def flags_by_command(command, name="arena"):
    flags = {name: {"--help"}}
    for parameter in command.params:
        flags[name].update(parameter.opts, parameter.secondary_opts)
    for word, inner in getattr(command, "commands", {}).items():
        flags |= flags_by_command(inner, f"{name} {word}")
    return flags


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    broken = []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        file = page.parent / target if target else page
        if not file.exists() or (anchor and anchor not in anchors(file)):
            broken.append(f"{target}#{anchor}")
    assert broken == []


def test_pages_that_the_code_names_exist():
    for file in ROOT.glob("arena/**/*.py"):
        for page in re.findall(r"docs/[\w-]+\.md", file.read_text("utf-8")):
            assert (ROOT / page).exists(), (file, page)


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(README)] == []
    assert ROOT / "docs/rank.md" in job_pages()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_flags_exist(page):
    """A flag that stands alone is one of arena's. Another program's follows that program's name."""
    flags = flags_by_command(app)
    snippets = re.findall(r"`([^`]+)`", prose(page))
    for block in blocks(page):
        if block.language == "sh":
            snippets += block.lines()

    unknown = []
    for snippet in snippets:
        commands = [name for name in flags if f"{snippet} ".startswith(f"{name} ")]
        if commands:
            known = flags[max(commands, key=len)]
        elif snippet.startswith("--"):
            known = set().union(*flags.values())
        else:
            continue
        if set(FLAG.findall(QUOTED.sub("", snippet).partition(" #")[0])) - known:
            unknown.append(snippet)
    assert unknown == []
