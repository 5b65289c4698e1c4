import pytest

from arena.core.media_files import FileIndex
from arena.suites import SUITES


@pytest.mark.parametrize("suite", SUITES, ids=lambda suite: type(suite).__name__)
def test_a_suite_leaves_plain_files_alone(suite, tmp_path):
    table, db = tmp_path / "prompts.jsonl", tmp_path / "a.duckdb"
    table.write_text('{"id": 7, "prompt": "a cat"}')
    for path in (tmp_path, table):
        assert suite.read_outputs(path, None, FileIndex()) is None
        assert suite.read_prompts(path, FileIndex(), ()) is None
        assert suite.read_source(path, None, None) is None
        assert suite.selectors(path, None) == []
        assert suite.read_pairs(path) is None
    assert suite.read_verdicts(table, lambda word: None) is None
    assert suite.import_folder(tmp_path, db, None, None) is None
