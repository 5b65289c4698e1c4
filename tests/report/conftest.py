import shutil
import threading
from contextlib import contextmanager

import pytest

from arena.inputs.reading import Reading
from arena.jobs.options import RATING
from arena.report.analysis import AnalysisPlan
from arena.report.references import read_references
from arena.viewer.server import Viewer
from tests.report.arenas import Client, quirky_arena, write_ratings


@pytest.fixture(scope="session")
def quirky_db(tmp_path_factory):
    """Shared, so only for reading."""
    return quirky_arena(tmp_path_factory.mktemp("quirky"))


@pytest.fixture
def db(quirky_db, tmp_path):
    return shutil.copy(quirky_db, tmp_path / "copy.duckdb")


@pytest.fixture(scope="session")
def ratings_file(tmp_path_factory):
    return write_ratings(tmp_path_factory.mktemp("ratings") / "people.csv")


@pytest.fixture
def serve():
    """Start real viewers on free loopback ports. Gives a client for each."""
    with viewers() as start:
        yield start


@pytest.fixture(scope="module")
def client(quirky_db, ratings_file):
    """A viewer that the tests which only read can share."""
    with viewers() as start:
        yield start(quirky_db, against=[ratings_file])


@contextmanager
def viewers():
    started = []

    def start(db, *, against=(), token=None, names=(), **asked):
        references = read_references(list(map(str, against)), Reading())
        options = AnalysisPlan(RATING.build(**asked), references)
        viewer = Viewer(db, options, port=0, token=token, names=names)
        thread = threading.Thread(target=viewer.serve, daemon=True)
        thread.start()
        started.append((viewer, thread))
        return Client(viewer.url)

    yield start
    for viewer, thread in started:
        viewer.stop()
        thread.join()
