import json

import numpy as np
import pytest
from PIL import Image

import arena
from arena.core.errors import InputError, VerdictError
from arena.core.usage import Price, Usage
from arena.core.verdicts import Verdict
from arena.core.video import as_h264
from arena.judges.interface import BaseJudge
from tests.fakes import FakeJudge

SCORERS = """
def sharp(prompt, image):
    import numpy as np
    return float(np.abs(np.diff(np.asarray(image, float), axis=0)).max(axis=0).mean())

def soft(prompt, image):
    return -sharp(prompt, image)
"""


def tiles(seed):
    colours = np.random.default_rng(seed).integers(40, 215, (4, 4, 3), dtype=np.uint8)
    return Image.fromarray(colours).resize((64, 64), Image.NEAREST)


def write_set(folder, prompts=8, seed=0, kind="png"):
    rows = [{"id": f"p{n}", "prompt": f"<b>scene</b> {n}"} for n in range(prompts)]
    for place, model in enumerate(["one", "two"]):
        home = folder / "outputs" / model
        home.mkdir(parents=True)
        for n in range(prompts):
            path, key = home / f"p{n}.{kind}", [seed, place, n]
            if kind == "png":
                tiles(key).save(path)
            elif kind == "txt":
                path.write_text(f"This is what {model} has to say about scene {n}. " * 3)
            else:
                path.write_bytes(as_h264([tiles([*key, k]) for k in range(8)], 8, (64, 64), {}))
    (folder / "prompts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder


@pytest.fixture
def audit(tmp_path):
    write_set(tmp_path / "set")
    (tmp_path / "scorers.py").write_text(SCORERS)

    def run(judge, outputs="set", **options):
        judge = f"python:{tmp_path}/scorers.py:{judge}" if isinstance(judge, str) else judge
        db = tmp_path / "arena.duckdb"
        return arena.audit(tmp_path / outputs, planted=True, judge=judge, db=db, **options)

    return run


def caught(result):
    return {each.fault: each.caught for each in result.planted}


def kinds(findings):
    return {finding.kind for finding in findings}


def test_a_judge_that_prefers_the_worse_picture_fails_its_audit_and_earlier_boards(audit, command):
    judge, gate = ["--judge", "python:scorers.py:soft"], ["leaderboard", "--baseline", "one"]
    assert command("run", "set", *judge).returncode == 0
    assert command(*gate).returncode == 0
    done = command("audit", "set", "--planted", *judge, "--json")
    planted = {row["fault"]: row for row in json.loads(done.stdout)["planted"]}
    assert done.returncode == 3
    assert {"wrong_prompt", "blur", "caption"} <= planted.keys()
    assert (planted["blur"]["pairs"], planted["blur"]["caught"]) == (8, 0)
    done = command(*gate)
    assert done.returncode == 3
    assert "prefers plainly damaged outputs" in done.stdout


def test_no_smaller_audit_undoes_a_finding_and_a_bundle_keeps_it(audit, tmp_path):
    write_set(tmp_path / "few", prompts=2, seed=1)
    assert not audit("soft", "few").prefers_damage  # Two prompts condemn nobody.
    assert audit("soft").prefers_damage
    assert audit("soft", limit=1).prefers_damage
    assert audit("soft", "few").prefers_damage

    db = tmp_path / "arena.duckdb"
    arena.run(tmp_path / "set", judge=f"python:{tmp_path}/scorers.py:soft", db=db)
    arena.export(db, out=tmp_path / "all.zip")
    db.unlink()
    arena.import_([tmp_path / "all.zip"], db=db)
    assert audit("soft", "few").prefers_damage


def test_a_plan_is_exact_and_a_repeat_is_free(audit, tmp_path):
    judge = FakeJudge()
    plan = audit(judge, limit=2, dry_run=True)
    assert not judge.calls
    assert not (tmp_path / "arena.duckdb").exists()
    first = audit(judge, limit=2)
    assert first.calls == plan.most_calls == len(judge.calls) > 0
    again = audit(judge, limit=2)
    assert (again.calls, again.judges) == (0, first.judges)
    assert audit(judge, limit=3).calls < first.calls


class Watcher(BaseJudge):
    """Always names the first, at a tenth of a cent."""

    name, settings, price, trained_on = "watcher", {"w": 1}, Price(1, 1), ("blur",)

    def __init__(self, refuses=""):
        self.seen, self.refuses = [], refuses

    def guess(self, prompt, shown):
        return Usage(1000, 0, 0.001)

    async def compare(self, prompt, first, second):
        if prompt.id == self.refuses:
            raise VerdictError("No.")
        self.seen.append((first, second))
        return Verdict(2.0, cost=0.001)


def test_only_the_fault_tells_a_copy_and_a_position_bias_catches_half(audit):
    judge = Watcher()
    result = audit(judge)
    assert set(caught(result).values()) == {0.5}
    assert kinds(result.findings) == {"misses_damage"}
    assert [each.fault for each in result.planted if each.trained_on] == ["blur"]
    assert result.cost == pytest.approx(result.calls / 1000) == result.judges[0].cost
    looks = {
        (o.model, o.media[0].width, o.media[0].path, o.media[0].read()[:20])
        for pair in judge.seen
        for o in pair
    }
    assert len(looks) == 1


def test_failures_and_a_spent_budget_are_counted_and_are_no_ties(audit):
    stopped = audit(Watcher(), max_cost=0.05)
    assert stopped.cost <= 0.05 + 1e-9
    assert stopped.failed
    result = audit(Watcher(refuses="p0"), seed=1)
    assert result.failed
    assert {each.fault: each.pairs for each in result.planted}["noise"] == 7


def test_judges_stand_side_by_side_and_the_page_has_what_was_missed(audit, tmp_path):
    sharp = audit("sharp")
    assert {each.fault: each.sight for each in sharp.planted}["blur"] == "sees"
    result = audit("soft", out=tmp_path / "missed.html")
    assert [caught(judge)["blur"] for judge in result.judges] == [0, 1]
    page = (tmp_path / "missed.html").read_text()
    assert "Missed: blur" in page
    assert "data:image/jpeg" in page
    assert "<b>scene" not in page
    assert "necessary, not sufficient" in page


@pytest.mark.parametrize(
    ("kind", "faults"),
    [("txt", {"cut_off", "padding", "appeal"}), ("mp4", {"frozen", "shuffled", "flicker"})],
)
def test_texts_and_videos_take_their_own_faults(audit, tmp_path, kind, faults):
    write_set(tmp_path / kind, prompts=2, kind=kind)
    assert caught(audit(Watcher(), kind, out=tmp_path / "p.html")).keys() == {
        "wrong_prompt",
        *faults,
    }
    assert audit(Watcher(), kind).calls == 0


def test_a_table_of_scores_is_refused(audit, tmp_path):
    (tmp_path / "scores.csv").write_text("id,model,score\np0,one,1\np0,two,2\n")
    with pytest.raises(InputError, match="only by name"):
        arena.audit(tmp_path / "set", planted=True, judge=f"scores:{tmp_path}/scores.csv", db=None)
