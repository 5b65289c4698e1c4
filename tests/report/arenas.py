"""Small real databases with something of everything, and a client for a viewer on loopback."""

import http.client
import json
import random
import shutil
import time
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import lxml.html
import pytest
from click.testing import CliRunner
from PIL import Image

import arena
from arena.cli import app
from arena.core.verdicts import Verdict
from arena.judges.interface import BaseJudge
from tests.fakes import FakeJudge, write_outputs

MODELS = ("good", "fair", "poor")
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
ODD_MODEL = '<b>m&m\'s "1" #2?+%20 é'


class Quirky(FakeJudge):
    """Right, but for one upset, one match decided by position, and one failed call."""

    def __init__(self):
        def fails(prompt, first, second):
            return (prompt.id, first.model, second.model) == ("p3", "poor", "fair")

        super().__init__("quirky", fails=fails)

    async def compare(self, prompt, first, second):
        await super().compare(prompt, first, second)
        log_odds = MODELS.index(second.model) - MODELS.index(first.model) + 0.5
        reply = f"{first.model} was on top in {prompt.id}."
        match = prompt.id, *sorted((first.model, second.model))
        if match == ("p1", "good", "poor"):
            log_odds, reply = 1 - log_odds, f"A Lighthouse, 100% of it. {reply}"
        elif match == ("p2", "fair", "good"):
            log_odds += 3
        return Verdict(log_odds, True, reply, 100, 10)


class Echo(BaseJudge):
    """Prefers the longer output, and answers in markup."""

    name = f"echo {MARKUP}"

    def __init__(self):
        self.settings = {"rubric": MARKUP}

    async def compare(self, prompt, first, second):
        return Verdict(0.1 + (len(first.text) - len(second.text)) / 10, True, MARKUP)


def judged(folder, judge, **options):
    db = folder.parent / "arena.duckdb"
    arena.run(folder, judge=judge, db=db, **{"schedule": "round-robin", **options})
    return db


def quirky_arena(home, prompts=6):
    """With 6 prompts: 17 battles and one failed match."""
    return judged(write_outputs(home / "set", MODELS, prompts), Quirky())


def faulty_arena(home):
    """The board `team`, on which every model but `step-300` has a finding.

    step-100 has two black pictures and lacks p5, step-200 equals base, and nightly has only empty
    files.
    """
    folder = write_outputs(home / "set", ("step-300", "base", "step-100", "nightly"))
    outputs, rng = folder / "outputs", random.Random(0)
    for path in sorted(outputs.glob("*/*.png")):
        noise = Image.frombytes("RGB", (32, 32), rng.randbytes(3 * 32 * 32))
        Image.blend(Image.open(path), noise, 0.4).save(path)
    shutil.copytree(outputs / "base", outputs / "step-200")
    for name in ("p1.png", "p2.png"):
        Image.new("RGB", (32, 32)).save(outputs / "step-100" / name)
    (outputs / "step-100" / "p5.png").unlink()
    for path in (outputs / "nightly").iterdir():
        path.write_bytes(b"")
    return judged(folder, FakeJudge(), board="team")


def write_ratings(path, prompts=6):
    """Scores in the true order, but for p4, where fair is ahead of good. Names are capitalised."""
    rows = [
        f"p{n},{model.title()},{9 if (n, model) == (4, 'fair') else 3 - place}\n"
        for n in range(prompts)
        for place, model in enumerate(MODELS)
    ]
    path.write_text("id,model,score\n" + "".join(rows))
    return path


def write_prompts(folder, rows):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "prompts.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def markup_arena(home):
    """Prompts, columns, names, outputs and replies that would all be markup if they were let."""
    folder = home / "set"
    rows = [{"id": f"p{n}", "prompt": f"{MARKUP} {n}", "kind": f"<i>{n % 2}"} for n in range(4)]
    write_prompts(folder, rows)
    for model, text in ((ODD_MODEL, MARKUP), ("plain", "short")):
        (folder / "outputs" / model).mkdir(parents=True)
        for row in rows:
            (folder / "outputs" / model / f"{row['id']}.txt").write_text(text)
    return judged(folder, Echo())


def video_arena(home):
    """One prompt with a source image, and an MP4, a WebM and a GIF of half their length."""
    av = pytest.importorskip("av")
    folder = home / "set"
    write_prompts(folder, [{"id": "p0", "prompt": "fade in", "input_images": ["source.png"]}])
    Image.new("RGB", (40, 30), "teal").save(folder / "source.png")
    frames = [Image.new("RGB", (64, 48), (20 * n,) * 3) for n in range(10)]
    for model, codec in (("mp4", "libx264"), ("webm", "libvpx-vp9"), ("gif", None)):
        path = folder / "outputs" / f"as-{model}" / f"p0.{model}"
        path.parent.mkdir(parents=True)
        if codec is None:
            frames[0].save(path, save_all=True, append_images=frames[1:5], duration=100)
            continue
        with av.open(str(path), "w") as container:
            container.metadata["title"] = f"made by as-{model}"
            stream = container.add_stream(codec, rate=10)
            stream.width, stream.height = frames[0].size
            for frame in frames:
                container.mux(stream.encode(av.VideoFrame.from_image(frame)))
            container.mux(stream.encode())
    return judged(folder, Echo())


def edit_arena(home, sources=1, prompt="paint it " * 9):
    """Source images and two edits of them, one with a transparent half."""
    folder, names = home / "set", [f"source{n}.png" for n in range(sources)]
    write_prompts(folder, [{"id": "p0", "prompt": prompt, "input_images": names}])
    for number, name in enumerate(names):
        Image.new("RGB", (300, 300), (0, 128, 128 + number)).save(folder / name)
    for model, colour in (("solid", (220, 220, 0, 255)), ("clear", (0, 0, 0, 0))):
        (folder / "outputs" / model).mkdir(parents=True)
        Image.new("RGBA", (300, 300), colour).save(folder / "outputs" / model / "p0.png")
    return judged(folder, FakeJudge())


def text_arena(home, qualities, judge=None, **options):
    """`qualities` maps (prompt number, model, sample) to the number that its output holds."""
    rows = [
        {"id": f"p{n}", "prompt": f"scene {n}", "kind": "abcd"[n % 4], "model": model}
        | ({"sample": sample} if sample else {})
        | {"output": f"{quality:.4f}"}
        for (n, model, sample), quality in qualities.items()
    ]
    home.mkdir(exist_ok=True)
    (home / "set.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return judged(home / "set.jsonl", judge or FakeJudge(), **options)


def mesh_arena(home):
    """Real body meshes, measured. The judge prefers fused to sound, and the mesh does not."""
    from tests.mpie.posed import write_scenes

    class Fooled(BaseJudge):
        name = "fooled"

        def __init__(self):
            self.settings = {}

        async def compare(self, prompt, first, second):
            return Verdict(2.0 if first.model == "fused" else -2.0)

    folder = write_scenes(home / "set")
    db = judged(folder, Fooled())
    given = ["mesh", folder, "--bodies", folder / "outputs", "--db", db]
    assert CliRunner().invoke(app, list(map(str, given)), catch_exceptions=False).exit_code == 0
    return db


def eventually(check, seconds=90):
    """The viewer reads a changed database in the background."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.1)
    return found


def words(element):
    return " ".join(" ".join(element.itertext()).split())


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def tree(self):
        return lxml.html.fromstring(self.body.decode())

    @property
    def text(self):
        return words(self.tree.find(".//main"))


class Client:
    """Keeps cookies, and follows no redirect. `home` is where it votes."""

    def __init__(self, url, home="/vote"):
        self.home = home
        self.url, self.address, self.cookies = url, urlsplit(url).netloc, {}

    def send(self, path, form=None, **headers):
        sent = {"Cookie": "; ".join(f"{name}={value}" for name, value in self.cookies.items())}
        if form is not None:
            sent["Origin"] = f"http://{self.address}"
        sent = {name: value for name, value in (sent | headers).items() if value is not None}
        connection = http.client.HTTPConnection(self.address)
        try:
            body = None if form is None else urlencode(form)
            connection.request("GET" if form is None else "POST", path, body, sent)
            response = connection.getresponse()
            answer = Answer(response.status, response.headers, response.read())
        finally:
            connection.close()
        if cookie := answer.headers["Set-Cookie"]:
            name, _, value = cookie.partition(";")[0].partition("=")
            self.cookies[name] = value
        return answer

    def get(self, path, **query):
        answer = self.send(f"{path}?{urlencode(query)}" if query else path)
        assert answer.status == 200, answer.body[-800:]
        return answer

    def battles(self, **query):
        return self.battles_at(f"/battles?{urlencode(query)}")

    def battles_at(self, address):
        """The prompt and the two models of each card, from left to right."""
        return [
            (words(card.find(".//h2")), *map(words, card.xpath(".//figcaption/b")))
            for card in self.get(address).tree.iter("article")
        ]

    def sign_in(self, name):
        assert self.send("/vote/name", {"voter": name}).status == 303
        return self

    def ballot(self):
        """The hidden fields of the open ballot's form, if there is one."""
        fields = self.get(self.home).tree.xpath("//form[contains(@class, 'choices')]/input")
        return {field.name: field.value for field in fields}

    def vote(self, choice, ballot=None):
        """Gives the address that the viewer sends the voter on to."""
        answer = self.send(f"{self.home}/cast", {**(ballot or self.ballot()), "choice": choice})
        assert answer.status == 303, answer.body[-800:]
        return answer.headers["Location"]

    def tally(self):
        return words(self.get(self.home).tree.find(".//nav"))
