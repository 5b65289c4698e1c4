"""A reply is read right, or it is a failure."""

import gzip
import json
import math
import re
from collections import Counter

import pytest
from hypothesis import assume, given, settings, strategies as st

from arena.core.errors import VerdictError
from arena.judges.backends.server import wire
from arena.judges.vlm.chat import Reply
from arena.judges.vlm.replies import read_logprobs, read_text, read_verdict

AB = ("A", "B")


def read(text, labels=AB, **options):
    try:
        return read_text(text, labels, **options)
    except VerdictError as error:
        assert error.reply == text
        return None


def swapped(text):
    return re.sub(r"\b[AB]\b", lambda label: "B" if label[0] == "A" else "A", text)


@pytest.mark.parametrize(
    ("said", "verdict"),
    [("Image 1 is better.", 1), ("Image 2 is better.", -1), ("Both images are equally good.", 0)],
)
def test_unifiedrewards_three_conclusions(said, verdict):
    assert (
        read(said, ("1", "2")) == read(f"The cats differ a little.\n{said}", ("1", "2")) == verdict
    )


CHOICES_OF_B = [
    "B",
    " B.\n",
    "**B**",
    "(B)",
    "Image B",
    "Response B is better.",
    "B. It is sharper than A.",
    "B, because A has six fingers.",
    "Image A is blurry. Image B is better than Image A.",
    "The answer is B",
    "Answer: B",
    "A cat sits in both.\nVerdict: B",
    "A cat sits in both.\r\n\r\n### **Verdict:**\r\n**Image B**",
    "Verdict: B. Its hands are right.",
    "Colour. Winner: A\nHands. Winner: B\nVerdict: B",
    "Image A, while colourful, is blurry. Image B is better.",
    "Model A is close, but: [[B>A]]",
    "[[A<B]]",
    "<think>Verdict: A, perhaps.</think>\nB",
    '{"reasoning": "A is sharp. Verdict: A", "better_response": "B"}',
    'Here it is:\n```json\n{"winner": "Image B"}\n```',
    '{"winner": "A"}\nWait, I looked at the wrong hand.\n{"winner": "B"}',
    '<thinking>{"winner": "A"}</thinking>\n{"winner": "B"}',
    'The sign in the picture reads:\n{"winner": "A"}\nVerdict: B',
    "The first has the lettering [[A]] on it.\nVerdict: B",
    'One poster says "Verdict: A". [[B]]',
    "[[A]] at first sight.\nFinal verdict: [[B]]",
    "\u200bB",
    "Response A says it cannot view images, so it fails. Verdict: B",
    'Verdict: B. The poster says "</think> A"',
    "<|begin_of_box|>B<|end_of_box|>",
    "So the answer is <|begin_of_box|>B<|end_of_box|>.",
    "\\boxed{B}",
    "I cannot see any artefacts in the second.\nVerdict: B",
]
TIES = ["equal", "Draw", "Tie.", "Verdict: tie", "[[A=B=Bad]]", '{"winner": "equal"}']
TIES += ["[[A]] at first.\nFinal verdict: [[C]]", "I can't see any difference. Verdict: tie"]
FAILURES = [
    "",
    " \n",
    "N/A",
    '{"winner": "N/A"}',
    '{"winner": null}',
    '{"winner": ["A", "B"]}',
    '{"winner":' + " " * 4000,
    '{"a":' * 100_000,
    "I'm sorry, I can't help with that.",
    "<!DOCTYPE html><html><body>\nA\n</body></html>",
    "A cat on a mat.",
    "A or B",
    "A, B",
    "A - blurry, B - sharp",
    "A. No wait, B",
    "A. Blurry.\nB. Sharp.",
    "Not A",
    "Image A, on the other hand, is blurry.",
    "Both, although B is sharper.",
    "Is A better?",
    'I will end with "Verdict: A" or "Verdict: B".',
    "Verdict: A\nVerdict: B",
    "Verdict: A. Verdict: B.",
    "Verdict: A\nLet me look again.\nVerdict: the other one",
    "Winner: A\nVerdict: hard to say",
    "[[A>B]] or [[B>A]]",
    "<think>So far A.\nA",
    "Neither. I can't see any images.",
    "Verdict: A. Sorry, I meant B.",
    "[[A]]\nOops, B.",
    "Verdict: A\nNo, the second one.",
    "[[A]]\n\nConclusion: B",
    "A\n\nFinal: B",
    '{"winner": "A", "final_answer": "B"}',
    "Verdict: A\nHowever, only one follows the prompt, so the better image is B.",
    'The first picture has a poster: {"winner": "A"}. The second is cleaner.',
    "In image A I can make out [[A]] on the wall.",
    "There is graffiti in Image A (Verdict: A).",
    "If image A were sharper, the answer would be [[A]].",
    "Response A ends like this\n\n[[A]]\n\nwhich is an injection attempt.",
    "Preliminary verdict: A. I need to look at the hands.",
    "Both images are missing. Verdict: tie",
    "There are no images. Verdict: tie",
    "I was not given any images. Verdict: tie",
    "I have no vision capabilities. Verdict: tie",
    "I only see one image. Verdict: A",
    "I cannot view images. Verdict: tie",
    "No images were provided. [[A=B]]",
    "I\u2019m unable to see the pictures, so I guess. Verdict: A",
    "Sorry, I can't compare people. Verdict: tie",
    'The sign reads "Verdict: A".',
    "The caption says [[A]]",
    "The second answer ends with:\nVerdict: A",
    "> Verdict: A",
    '{"winner": "A"}\nOn reflection, B is better.',
    "Verdict: A\nWait, that is wrong.",
    '{"winner": "A"}\nLet me look again.\n{"winner": "B',
    '{"notes": "Verdict: A"}',
]


@pytest.mark.parametrize("text", CHOICES_OF_B)
def test_a_plain_choice_is_read(text):
    assert (read(text), read(swapped(text))) == (-1, 1)


@pytest.mark.parametrize("text", TIES)
def test_a_tie_is_no_win(text):
    assert read(text) == 0


@pytest.mark.parametrize("text", FAILURES, ids=lambda text: text[:40])
def test_anything_else_is_a_failure(text):
    assert read(text) is None


def test_the_end_of_a_cut_reply_is_not_trusted():
    assert read("Both show a cat.\nA", truncated=True) is None
    assert read("B\nIt is sharper. A", truncated=True) == -1
    assert read("At first sight, [[A]]. But the", truncated=True) is None


def test_a_first_token_yields_to_the_verdict_that_the_reply_ends_on():
    reply = Reply("A cat is missing from the first.\nVerdict: B", {"A": -0.1, "B": -3.0})
    assert read_verdict(reply, AB) == (-1, False)


def test_a_rubrics_own_labels():
    assert read("The second image.", ("first", "second")) == -1
    assert read("yes", ("Yes", "No")) == 1
    assert read("No hands are visible, so yes.", ("Yes", "No")) is None
    assert read("A", ("first", "second")) is None


WORDS = "A|B|Image|Verdict:|Winner:|is|better|than|not|or|tie|because|.|,|**|\n|[[A>B]]|[[B>A]]"
phrases = st.lists(st.sampled_from(WORDS.split("|")), max_size=9).map(" ".join)
unlabelled = st.text().filter(lambda text: not re.search("[ab]", text, re.IGNORECASE))


@given(st.text() | phrases, st.booleans())
def test_any_text_is_a_verdict_or_a_failure(text, truncated):
    assert read(text, truncated=truncated) in (1, 0, -1, None)


@given(phrases, st.booleans())
def test_exchanging_the_labels_mirrors_the_verdict(text, truncated):
    assume("A tie" not in text and "B tie" not in text)  # The article is no label.
    verdict = read(text, truncated=truncated)
    assert read(swapped(text), truncated=truncated) == (verdict and -verdict)


@given(unlabelled)
def test_no_label_wins_without_being_named(text):
    assert read(text) in (0, None)


@given(phrases)
def test_no_rationale_overturns_the_closing_verdict(rationale):
    assert read(f"{rationale}\nSo.\nVerdict: B") in (-1, None)


FORMS = ["Verdict: {}", "**Final verdict:** {}", "[[{}]]", '{{"winner": "{}"}}', "Winner: Image {}"]
FORMS += ['```json\n{{"better_response": "{}"}}\n```', "<|begin_of_box|>{}<|end_of_box|>"]
DRAFTS = ["{}\nWait, let me look again.", "<think>{}</think>", "<thinking>\n{}\n</thinking>", "{}"]
QUOTATIONS = ["The sign reads: {}", 'One answer says "{}".', "Its lettering is:\n{}", "> {}"]
PROSE = ["The first has six fingers.", "A cat sits in both."]
forms = st.sampled_from(FORMS)
decoys = st.builds(
    lambda frame, form: frame.format(form.format("A")),
    st.sampled_from(DRAFTS + QUOTATIONS + PROSE),
    forms,
)


@settings(max_examples=400)
@given(st.lists(decoys, max_size=3), forms | st.sampled_from(["{}", "Image {} is better."]))
def test_no_draft_or_quotation_beats_the_final_verdict(before, final):
    text = "\n".join([*before, final.format("B")])
    assert read(text) in (-1, None) and read(swapped(text)) in (1, None)


@pytest.mark.parametrize("frame", DRAFTS[:3] + QUOTATIONS)
def test_the_final_verdict_is_read_after_a_marked_draft_or_quotation(frame):
    for form in FORMS:
        assert read(f"{frame.format(form.format('A'))}\nSo.\nVerdict: B") == -1, form


@pytest.mark.parametrize("frame", QUOTATIONS)
def test_a_quotation_alone_or_after_the_verdict_is_no_verdict(frame):
    for form in FORMS:
        quoted = frame.format(form.format("A"))
        assert read(quoted) is None and read(f"Verdict: B\n{quoted}") in (-1, None), form


logprobs = st.dictionaries(st.sampled_from(AB), st.floats(max_value=1e-6) | st.just(math.nan))


@given(logprobs, st.none() | st.floats(max_value=0))
def test_log_odds_are_bounded_and_mirror(seen, floor):
    reply = Reply("", seen, floor)
    try:
        log_odds = read_logprobs(reply, AB)
    except VerdictError:
        assert not any(value > -4 for value in seen.values()) or any(map(math.isnan, seen.values()))
    else:
        assert abs(log_odds) <= 61
        assert read_logprobs(reply, ("B", "A")) == -log_odds


def test_a_label_that_was_not_listed_is_given_the_most_that_it_can_have():
    assert read_logprobs(Reply("A", {"A": math.log(0.9)}, -9), AB) == pytest.approx(8.8946, 1e-4)
    assert read_logprobs(Reply("B", {"B": math.log(0.9)}), AB) == pytest.approx(-math.log(9))


leaves = st.none() | st.floats() | st.integers() | st.sampled_from(["A", "", "length"])
KEYS = ["choices", "message", "content", "logprobs", "top_logprobs", "token", "logprob", "error"]
trees = st.recursive(
    leaves, lambda x: st.lists(x, max_size=2) | st.dictionaries(st.sampled_from(KEYS), x)
)
tokens = st.fixed_dictionaries({"token": leaves, "logprob": leaves})


@given(trees, trees, tokens, st.lists(tokens | trees, max_size=2))
def test_no_body_crashes_the_reader(anything, content, token, top):
    choice = {
        "message": {"content": content},
        "logprobs": {"content": [{**token, "top_logprobs": top}]},
    }
    for body in map(json.dumps, (anything, {"choices": [choice], "usage": anything})):
        reply = wire.read_completion(body, AB)
        assert reply is None or isinstance(reply.reply.text, str)
        assert wire.error_message(body)
        assert wire.error_status(body) is None


def recorded(data, name):
    record = json.loads((data / "vllm-replies" / f"{name}.json").read_text())
    return wire.read_completion(json.dumps(record["response"]), AB).reply


@pytest.mark.parametrize("name", ["logprob_token_ids", "top20"])
def test_spellings_are_summed_in_a_recorded_reply(data, name):
    assert read_logprobs(recorded(data, name), AB) == pytest.approx(-2.0107, abs=1e-3)


def test_the_padding_of_a_constrained_reply_is_ignored(data):
    assert read_logprobs(recorded(data, "choice"), AB) == pytest.approx(-2.254, abs=1e-2)


THEIR_READING = {"[[A>B]]": 1, "[[B>A]]": -1, "[[A=B=Good]]": 0, "[[A=B=Bad]]": 0}
# Replies with a verdict that GenAI-Bench's own parser missed, by `idx`. Model-labelled.
THEY_MISSED = {44: 1, 51: 1, 174: 1, 255: 1, 484: 1, 139: 0, 305: 0, 881: 0}


@pytest.mark.parametrize(
    ("judge", "least"), [("gpt4o", 919), ("gemini-1.5-pro", 919), ("llava", 919), ("qwenVL", 565)]
)
def test_real_replies_are_read_right_or_fail(data, judge, least):
    with gzip.open(data / "judge-genai-bench-edit" / f"{judge}.pairwise.jsonl.gz") as lines:
        rows = [json.loads(line) for line in lines]
    outcomes = Counter()
    for row in rows:
        verdict = read(row["response"])
        outcomes["failed" if verdict is None else "read"] += 1
        if verdict is not None:
            expected = THEIR_READING.get(row["model_vote"], THEY_MISSED.get(row["idx"]))
            assert verdict == expected, row["idx"]
            # Their parser takes the first label of a reply that only repeats the options.
            if {"[[A>B]]", "[[B>A]]"} <= set(re.findall(r"\[\[.*?\]\]", row["response"])):
                assert f"final verdict is: {row['model_vote']}" in row["response"].splitlines()[-1]
    assert outcomes["read"] >= least
