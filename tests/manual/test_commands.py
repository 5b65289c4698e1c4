"""Each job page's commands run as pasted, in order, and print what the page shows."""

import os
import re
import shlex
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.fake_server import FakeServer
from tests.manual.pages import Block, blocks, job_pages
from tests.manual.sample import answer_study, write_sample

ADDRESS = re.compile(r"http://127\.0\.0\.1:(\d+)/v1")


class Reader:
    """Follows a page, with a fake server in place of each judge's address."""

    def __init__(self, command, capsys, stack):
        self.command, self.capsys, self.stack = command, capsys, stack
        self.servers = {}
        self.variables = {"__name__": "manual"}
        self.printed = ""

    def follow(self, block):
        if block.mark.startswith("file: "):
            Path(block.mark.removeprefix("file: ")).write_text(self.redirected(block.text))
        elif block.language == "sh":
            self.printed = "".join(self.shell(line, block.place) for line in block.lines())
        elif block.language == "python":
            exec(compile(self.redirected(block.text), block.place, "exec"), self.variables)
            self.printed = self.capsys.readouterr().out
        elif block.language == "text":
            printed = " ".join(self.printed.split())
            absent = [line for line in block.lines() if " ".join(line.split()) not in printed]
            assert not absent, f"{block.place} shows {absent}, but the output is:\n{self.printed}"

    def shell(self, line, place):
        program, *arguments = shlex.split(self.redirected(line), comments=True)
        assert program == "arena", f"{place}: only arena is run. Mark the block as not run."
        stated = re.search(r"#.*exits with (\d+)", line)
        if arguments[:2] == ["study", "import"]:
            answer_study(Path.cwd())
        done = self.command(*arguments)
        output = done.stderr + done.stdout
        assert done.returncode == (int(stated[1]) if stated else 0), f"{place}: {line}\n{output}"
        return output

    def redirected(self, text):
        assert "://" not in ADDRESS.sub("", text), f"A test may not reach the address in: {text}"
        return ADDRESS.sub(self.stand_in, text)

    def stand_in(self, address):
        port = address[1]
        if port not in self.servers:
            model = "my-vlm" if port == "8000" else f"vlm-{port}"
            self.servers[port] = self.stack.enter_context(FakeServer(model, keep=False))
        return self.servers[port].url


@pytest.fixture
def reader(command, capsys, tmp_path, monkeypatch, request):
    for name in [name for name in os.environ if name.endswith("_API_KEY")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("COLUMNS", "100")
    # A real model takes a second a picture, and its blocks show no output.
    write_sample(tmp_path, 8 if request.node.get_closest_marker("real") else 24)
    with ExitStack() as stack:
        yield Reader(command, capsys, stack)


def runs_anywhere(block):
    return block.mark != "real" and not block.mark.startswith("not run: ")


@pytest.mark.parametrize("page", job_pages(), ids=lambda page: page.stem)
def test_a_job_page_runs_as_pasted(page, reader):
    for block in filter(runs_anywhere, blocks(page)):
        reader.follow(block)


@pytest.mark.real
@pytest.mark.parametrize(
    "page",
    [page for page in job_pages() if any(block.mark == "real" for block in blocks(page))],
    ids=lambda page: page.stem,
)
def test_the_blocks_that_need_a_real_model_run(page, reader):
    for block in blocks(page):
        if block.mark == "real":
            reader.follow(block)


def test_a_wrong_exit_code_or_output_fails(reader):
    with pytest.raises(AssertionError, match=r"absent\.csv"):
        reader.follow(Block("page", "sh", "", "arena leaderboard absent.csv"))
    reader.follow(Block("page", "sh", "", "arena leaderboard absent.csv  # exits with 2"))
    with pytest.raises(AssertionError, match="but the output is"):
        reader.follow(Block("page", "text", "", "Words that were never printed"))
