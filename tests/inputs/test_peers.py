"""Other tools' files, and tables of pairs and verdicts."""

import base64
import json
from pathlib import Path

import pandas as pd
import pytest

from arena.core.errors import InputError
from arena.inputs import pairs
from arena.inputs.reading import Reading
from arena.inputs.tables import read_table
from arena.jobs.leaderboard import rank
from arena.jobs.sources import load

SELECTED = "scene,condition_A,condition_B,is_A_selected\ns,x,y,1\nt,x,y,1\ns,y,x,0\nt,y,x,1"


def table_of(columns=None, **cells):
    frame = pd.DataFrame({name: [cell] for name, cell in cells.items()})
    return read_table(frame, Reading.of(columns), "pairs")


def share_of(evidence, model):
    battles = evidence.battles
    return battles["share"].where(battles["a"] == model, 1 - battles["share"]).mean()


def test_votes_with_other_names(read):
    with pytest.raises(InputError, match="condition_A: x, y"):
        read(SELECTED)
    for role in ("winner", "share"):
        named = {"a": "condition_A", "b": "condition_B", role: "is_A_selected", "prompt": "scene"}
        evidence = read(SELECTED, **named)
        assert (share_of(evidence, "x"), evidence.battles["prompt"].nunique()) == (0.75, 2)


def test_scores_in_nested_records(read):
    rows = [
        {"run": {"ckpt": m, "q": "p"}, "eval": [{"judge": {"value": s}}]}
        for m, s in [("x", 1), ("y", 2)]
    ]
    scores = read(rows, model="run.ckpt", id="run.q", score="eval.0.judge.value").scores
    assert scores.values.tolist() == [["p", "x", 1], ["p", "y", 2]]
    board = read(
        [{"model": "x", "by": {"gpt": {"mean": 4}}, "n": 1, "size": 7}], "#+by.gpt.mean"
    ).board
    assert board.values.tolist() == [["x", 4]]


def test_two_games_must_agree_in_mt_bench(read):
    games = [
        "model_1 model_1",
        "model_1 model_2",
        "model_2 tie",
        "model_2 model_2",
        "error model_1",
    ]
    rows = [
        {"model_1": "x", "model_2": "y", "g1_winner": first, "g2_winner": second}
        for first, second in map(str.split, games)
    ]
    evidence = read(rows)
    assert evidence.battles["share"].tolist() == [1, 0.5, 0.5, 0]
    assert "no winner: 1" in evidence.notes[-1]
    assert read(rows, "#g2_winner").battles["share"].tolist() == [1, 0, 0.5, 0, 1]


def test_arena_hards_second_game_is_reversed(read):
    games = [("B>A", "A>>B"), ("A>B", "A>B"), ("A=B", "B>A"), ("A>B", None)]
    rows = [
        {"uid": n, "model": "ours", "baseline": "gpt", "games": [{"score": s} for s in pair]}
        for n, pair in enumerate(games)
    ]
    assert read(rows).battles[["prompt", "a", "b", "share"]].values.tolist() == [
        [str(n), "gpt", "ours", share] for n, share in enumerate([0, 0.5, 0.75])
    ]


def test_alpaca_evals_preference_runs_from_1_to_2(read):
    rows = [{"generator_1": "x", "generator_2": "y", "preference": p} for p in (1, 1.75, 0, None)]
    assert read(rows).battles["share"].tolist() == [1, 0.25, 0.5]


@pytest.mark.parametrize(
    ("name", "model", "battles", "wins"),
    [
        ("alpaca/annotations_alpaca-7b.json", "alpaca-7b", 805, 0.2646),
        ("mtbench/pair_calm2.jsonl", "cyberagent--calm2-7b-chat", 80, 0.775),
        ("arenahard/judgment_saiga_llama3_8b.jsonl", "saiga_llama3_8b", 14, 8 / 14),
    ],
)
def test_published_win_rates(data, name, model, battles, wins):
    evidence = load(data / "peers" / name)
    assert len(evidence.battles) == battles
    assert share_of(evidence, model) == pytest.approx(wins, abs=5e-5)


def test_alpaca_evals_leaderboard(data):
    path = data / "peers/alpaca/weighted_leaderboard.csv"
    assert load(path).board.round(2).values[0].tolist() == ["NullModel", 86.46]
    assert load(f"{path}#win_rate").board["model"][0] != "NullModel"


def test_pwcmp(data):
    columns = {"model_a": "condition_A", "model_b": "condition_B", "winner": "is_A_selected"}
    first, *_, last = rank(
        load(data / "peers/pwcmp/ex3_tmo_cmp_data.csv", reading=Reading(columns))
    ).models
    assert (first.model, last.model) == ("irawan05", "hateren06")
    assert (first.rating, last.rating) == pytest.approx((1206, 724), abs=1)


def no_verdict(reply):
    return None


def accuracy(benchmark, verdicts):
    """The mean over both orders, as LLMBar and JudgeBench count it."""
    opinion = pairs.read_judgements(
        read_table(verdicts, Reading(), "verdicts"), "", None, no_verdict
    )
    right = []
    for pair in pairs.read_pairs(read_table(benchmark, Reading(), "pairs"), Path()):
        assert pair.prompt and pair.a.pieces and pair.b.pieces
        votes, sign = opinion.judgements[pair.id], 1 if pair.chosen == "a" else -1
        right += [votes.forward[0].log_odds * sign > 0, votes.reverse[0].log_odds * sign < 0]
    return sum(right) / len(right)


def test_llmbar(data):
    assert accuracy(data / "peers/llmbar/dataset.json", data / "peers/llmbar/result.json") == 0.955


def test_nested_verdicts(tree):
    pair = {"question": "q", "response_A": "one", "response_B": "two", "label": "A>B"}
    games = [("A>B", "B>A")] * 3 + [("B>A", "A>B")]
    rows = [pair | {"judgments": [{"decision": word} for word in game]} for game in games]
    path = tree({"d.json": json.dumps(rows)}) / "d.json"
    assert accuracy(path, path) == 0.75
    named = read_table(
        path, Reading({"winner": "label"}), "verdicts"
    )  # People's choice, not the judge's.
    assert all(
        j.reverse for j in pairs.read_judgements(named, "", None, no_verdict).judgements.values()
    )


def test_a_stored_neither_is_no_tie():
    opinion = pairs.read_judgements(table_of(id=1, verdict="Neither."), "", None, no_verdict)
    assert opinion.judgements["1"].forward == (None,)


@pytest.mark.parametrize("side", ["jpg_", "image_"])
def test_pick_a_pic(tmp_path, png, side):
    frame = pd.DataFrame({"label_0": [1, 0, 0.5, 0.5], "has_label": [True] * 3 + [False]})
    frame = frame.assign(caption="cat", model_0="x", model_1="y")
    frame.assign(**{f"{side}0": png(8), f"{side}1": png(9)}).to_parquet(tmp_path / "p.parquet")
    found = pairs.read_pairs(
        read_table(tmp_path / "p.parquet", Reading(), "pairs", embedded="spill"), tmp_path
    )
    assert [pair.chosen for pair in found] == ["a", "b", "tie", None]
    sides = [(side.model, side.pieces[0].read_bytes()) for side in (found[0].a, found[0].b)]
    assert sides == [("x", png(8)), ("y", png(9))]


def test_pairs_with_other_names():
    columns = {"prompt": "q", "output_a": "ours", "output_b": "theirs", "winner": "pick"}
    (pair,) = pairs.read_pairs(
        table_of(columns, q="Q", ours="1", theirs="2", pick="theirs"), Path()
    )
    assert (pair.prompt, pair.a.pieces, pair.b.pieces, pair.chosen) == (("Q",), ("1",), ("2",), "b")


def test_an_answer_that_ends_like_a_file_is_text():
    table = table_of(
        prompt="Q", output_a="It is saved in results/plot.png", output_b="No", label="a"
    )
    assert pairs.read_pairs(table, Path())[0].a.pieces == ("It is saved in results/plot.png",)


def test_an_instruction_is_shown_with_its_input():
    table = table_of(instruction="Translate", input="chat", output_1="cat", output_2="dog", label=1)
    (pair,) = pairs.read_pairs(table, Path())
    assert (pair.prompt, pair.chosen) == (("Translate\n\nchat",), "a")


def test_a_pairs_pictures_are_found_as_a_manifests_are(tmp_path, png):
    inline = "data:image/png;base64," + base64.b64encode(png(8)).decode()
    table = table_of(prompt="Q", output_a="x.png; y.png", output_b=inline, label="a")
    (pair,) = pairs.read_pairs(table, tmp_path)
    assert pair.a.pieces == (tmp_path / "x.png", tmp_path / "y.png")
    assert [piece.read() for piece in pair.b.pieces] == [png(8)]
