"""The viewer's addresses, which people bookmark and link to."""

import hashlib
import re
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from tests.release.pins import check

PAGES = {
    "/": "good",
    "/categories?by=kind": "even",
    "/battles?a=good&b=poor&prompt=p1&filter=all&page=1": "scene 1",
    "/battles?q=scene+2": "scene 2",
    "/battles?q=a&in=rationales": "scene",
    "/battle?prompt=p0&a=good&b=poor": "scene 0",
    "/prompts?q=scene+3": "scene 3",
    "/prompt?id=p4": "scene 4",
    "/agreement": "s.csv",
    "/method": "Bradley",
    "/vote": 'name="voter"',
    "/state": '"revision"',
}


@contextmanager
def viewer(*options):
    """Yields a function of an address and a form, which gives the status and the text."""
    line = [sys.executable, "-m", "arena", "view", "--port", "0", *options]
    headers = {}

    def send(path, **form):
        connection = HTTPConnection(address)
        connection.request("POST" if form else "GET", path, urlencode(form) or None, headers)
        response = connection.getresponse()
        if cookie := response.headers["Set-Cookie"]:
            headers["Cookie"] = cookie.partition(";")[0]
        text = response.read().decode(errors="replace")
        connection.close()
        return response.status, text

    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = urlsplit(process.stdout.readline().strip()).netloc
            headers["Origin"] = f"http://{address}"
            yield send
        finally:
            process.terminate()


def field(page, name):
    return re.search(rf'name="{name}" value="([^"]*)"', page)[1]


def test_routes(old, command, servers, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    command(f"run set --judge {servers[0].url}")  # The files have moved.
    digest = hashlib.sha256(Path("set/outputs/good/p0.png").read_bytes()).hexdigest()[:32]
    found = {}
    with viewer("--against", "s.csv#clip") as send:
        for path, words in PAGES.items():
            found[path], text = send(path)
            assert words in text, path
        for form in ("small", "large", "original"):
            found[f"/media/DIGEST/{form}"] = send(f"/media/{digest}/{form}")[0]
        found["/static"] = send(re.search(r'/static/[^"?]+', send("/")[1])[0])[0]
        found["/vote/name"] = send("/vote/name", voter="Kim")[0]
        for choice in ("left", "right", "tie", "both_bad"):
            ballot = field(send("/vote")[1], "ballot")
            found["/ballot/ID/1/0"] = send(f"/ballot/{ballot}/1/0")[0]
            found[f"/vote/cast {choice}"] = send("/vote/cast", ballot=ballot, choice=choice)[0]
        found["/vote/undo"] = send("/vote/undo", voted=4)[0]
    assert '"human_votes": 4' in command("status --json")
    check("routes", found)
