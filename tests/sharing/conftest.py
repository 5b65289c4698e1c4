from tests.run.conftest import db, folder, run  # noqa: F401
