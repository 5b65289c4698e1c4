"""What the tests of server judges share."""

import asyncio
import contextlib
import io
import time

from PIL import Image

from arena.core.content import Output, Prompt
from arena.core.errors import VerdictError
from arena.core.media_files import media_from_bytes
from arena.core.tasks import together, wait_for
from arena.judges.meter import BudgetSpentError
from arena.judges.runner import Runner, describe


def grey(level, size=(16, 16)):
    file = io.BytesIO()
    Image.new("RGB", size, (level,) * 3).save(file, "PNG")
    return media_from_bytes(file.getvalue())


PROMPT = Prompt(("A grey wall",))
BRIGHT, DARK = Output((grey(204),)), Output((grey(51),))
LOG_ODDS = 8 * 0.6 + 0.5  # What a FakeServer says of BRIGHT against DARK.


def verdict(judge, prompt=PROMPT, first=BRIGHT, second=DARK):
    return wait_for(judge.compare(prompt, first, second))


def verdicts(judge, prompts):
    """All at once. An error takes its verdict's place."""

    async def ask():
        calls = (judge.compare(prompt, BRIGHT, DARK) for prompt in prompts)
        return await asyncio.gather(*calls, return_exceptions=True)

    return wait_for(ask())


def play(judge, prompts, **options):
    """BRIGHT against DARK on so many prompts at once. The battles or None, and the runner."""

    async def battle(referee, prompt):
        with contextlib.suppress(VerdictError, BudgetSpentError):
            return await referee.battle(prompt, BRIGHT, DARK)

    async def work():
        async with Runner(describe(judge, **options)) as runner:
            referee = await runner.referee("image")
            return await together(battle(referee, prompt) for prompt in scenes(prompts)), runner

    return wait_for(work())


def scenes(count):
    return [Prompt((f"scene {number}",)) for number in range(count)]


def hang(call):
    return asyncio.sleep(3600)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
