"""Every request here goes to a viewer of the test's own, on loopback."""

import signal
import subprocess
import sys
from urllib.parse import parse_qs, urlsplit

import pytest

from arena.core.errors import InputError
from arena.report.analysis import AnalysisPlan
from arena.storage.human_votes import load_human_votes
from arena.viewer.access import access_for
from arena.viewer.server import Viewer
from tests.report.arenas import Client


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "::1"])
def test_loopback_needs_no_token(host):
    assert access_for(host, [], None).token is None


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.7", "workstation"])
def test_any_other_address_gets_a_fresh_token_even_if_the_given_one_is_blank(host):
    tokens = {access_for(host, [], given).token for given in (None, "")}
    assert len(tokens) == 2 and all(len(token) >= 32 for token in tokens)


def test_only_our_own_host_names_are_answered(client):
    assert client.url.startswith("http://127.0.0.1:")
    for host in ("localhost:9000", "LOCALHOST", "[::1]:80"):
        assert client.send("/state", Host=host).status == 200
    for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test:80", "192.0.2.7", ""):
        for path in ("/", "/state", "/static/base.css"):
            assert client.send(path, Host=host).status == 400, host


def test_only_our_own_pages_can_vote(serve, db):
    client = serve(db).sign_in("Ada")
    form = client.ballot() | {"choice": "left"}
    for origin in (None, "null", "http://other.test", "http://127.0.0.1:1"):
        assert client.send("/vote/cast", form, Origin=origin).status == 403
    assert client.send("/", Origin="http://other.test").status == 403
    assert client.send(f"/vote/cast?ballot={form['ballot']}&choice=left").status == 405
    assert load_human_votes(db).empty


def test_every_answer_forbids_framing_and_foreign_content(client):
    for path in ("/", "/nowhere", "/static/page.js"):
        headers = client.send(path).headers
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
        assert headers["X-Content-Type-Options"] == "nosniff"


def test_with_a_host_name_nothing_is_served_without_the_token(serve, quirky_db):
    client = serve(quirky_db, names=["Arena.test"])
    (token,) = parse_qs(urlsplit(client.url).query)["token"]
    for path in ("/", "/state", "/static/base.css", "/media/0/small", "/?token=", "/?token=%C3%A9"):
        assert client.send(path).status == 401
    assert client.send("/vote/name", {"voter": "Ada"}).status == 401
    assert client.send("/", Authorization=f"Bearer {token}").status == 200
    entry = client.send(f"/battles?token={token}&a=good")
    assert (entry.status, entry.headers["Location"]) == (303, "/battles?a=good")
    assert "HttpOnly" in entry.headers["Set-Cookie"]
    assert client.send("/", Host="arena.test").status == 200
    assert client.send("/", Host="other.test").status == 400


def test_a_taken_port_and_a_wrong_setting_are_errors_at_the_start(serve, quirky_db, ratings_file):
    port = urlsplit(serve(quirky_db).url).port
    with pytest.raises(InputError, match="another --port"):
        Viewer(quirky_db, AnalysisPlan(), port=port)
    with pytest.raises(InputError, match="no column 'size'"):
        serve(quirky_db, by="size")
    with pytest.raises(InputError, match="arena report"):
        serve(ratings_file)


@pytest.mark.real
def test_the_command_prints_its_address_and_a_vote_outlives_a_kill(db):
    command = [sys.executable, "-m", "arena", "view", db, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            Client(viewer.stdout.readline().strip()).sign_in("Ada").vote("tie")
        finally:
            viewer.send_signal(signal.SIGKILL)
    assert load_human_votes(db)[["voter", "label"]].to_numpy().tolist() == [["Ada", "tie"]]
