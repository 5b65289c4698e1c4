"""The names that people give to columns, the likeliest first, as `key` spells them."""

from arena.ranking.naming import column_key

key = column_key


def _keys(names: str) -> tuple[str, ...]:
    return tuple(key(name) for name in names.split())


# The columns that we name ourselves: a map's keys and values, and a bare list's items.
KEY, VALUE, ITEM = "key", "value", "(item)"
EVERY = "*"  # `--columns model=*` says that each column of numbers is a model.

PROMPT_ID = _keys("prompt_id question_id sample_id sample_index prompt_index item_id example_id")
ROW_ID = _keys("id index idx uid key")
PROMPT_TEXT = _keys(
    "prompt instruction prompt_text edit_instruction editing_instruction edit_prompt prompts "
    "caption question query"
)
INPUTS = _keys(
    "input_images input_image source_images source_image src_image src_img source_img "
    "input_image_path source_image_path input_video input_videos ref_images ref_image "
    "reference_images input_img input_path source_path src_path source_video original_image "
    "input_file_name source_file_name input_image_file_name source_image_file_name"
)
SAMPLE = _keys("sample seed sample_no sample_idx random_seed")
MODEL = _keys("model model_name models model_id system generator method")
FILE = _keys(
    "file path output_file output_path file_path filename output_image image_path image "
    "video_path video files"
)
RESPONSE = _keys("output response output_text completion generation generated_text")

SIDES = tuple(
    _keys(pair)
    for pair in (
        "model_a model_b", "a b", "left_model right_model", "model_left model_right", "left right",
        "model_1 model_2", "model_a_name model_b_name", "system_a system_b", "system_1 system_2",
        "model_0 model_1", "player_a player_b", "player_1 player_2", "first second",
        "model_x model_y",
    )
)  # fmt: skip
WINNER = _keys(
    "winner final_winner label vote vote_type choice preference preferred outcome result verdict"
)
SHARE = _keys("share label_0")
DECIDED = tuple(
    _keys(pair)
    for pair in (
        "winner loser", "winner_model loser_model", "winning_model losing_model",
        "chosen_model rejected_model",
    )
)  # fmt: skip

SCORE = _keys(
    "score rating elo arena_score arena_elo arena_elo_rating arena_elo_rating_anony elo_rating "
    "elo_score mean mos overall average value"
)
RANK = _keys("rank ranking position place rank_ub #")
LOW = _keys("low lower ci_lower ci_low rating_q025 rating_lower lower_bound")
HIGH = _keys("high upper ci_upper ci_high rating_q975 rating_upper upper_bound")
INTERVAL = _keys("ci 95_ci ci_95 confidence_interval")

METRIC = _keys("metric metric_name measure dimension criterion criteria aspect axis variable")
_PEOPLE = "rater annotator worker voter judge observer participant user subject reviewer evaluator"
RATER = _keys(_PEOPLE) + tuple(f"{name}id" for name in _keys(_PEOPLE))

# What `--columns ROLE=COLUMN` can name, with the names that each column has otherwise.
ROLES = {
    "id": PROMPT_ID + ROW_ID,
    "prompt": PROMPT_TEXT,
    "inputs": INPUTS,
    "model": MODEL,
    "sample": SAMPLE,
    "file": FILE,
    "output": RESPONSE,
    "score": SCORE,
    "metric": METRIC,
    "model_a": tuple(a for a, _ in SIDES),
    "model_b": tuple(b for _, b in SIDES),
    "winner": WINNER + tuple(won for won, _ in DECIDED),
    "loser": tuple(lost for _, lost in DECIDED),
    "share": SHARE,
    "wins_a": _keys("wins_a"),
    "wins_b": _keys("wins_b"),
    "weight": _keys("weight count"),
    "swapped": _keys("swapped"),
    "rater": RATER,
    "sample_a": _keys("sample_a seed_a left_sample left_seed sample_1 seed_1"),
    "sample_b": _keys("sample_b seed_b right_sample right_seed sample_2 seed_2"),
    "output_a": _keys("output_a response_a image_a file_a output_1"),
    "output_b": _keys("output_b response_b image_b file_b output_2"),
    "forward": _keys("forward judgement judgment"),
    "reverse": _keys("reverse"),
}

_KNOWN = frozenset(
    PROMPT_ID + ROW_ID + PROMPT_TEXT + INPUTS + MODEL + FILE + RESPONSE + WINNER + SCORE
).union(RANK, LOW, HIGH, INTERVAL, *SIDES, *DECIDED, _keys("name text share category win_rate"))


def role_called(name: str) -> str | None:
    """A role goes by its own name, or by any that its column usually has."""
    spelled = {"text": "prompt", "input": "inputs", "source": "inputs", "verdict": "forward"}
    spelled |= {key(role): role for role in ROLES}
    usual = (role for role, names in ROLES.items() if key(name) in names)
    return spelled.get(key(name)) or next(usual, None)


def is_known(name: object) -> bool:
    """Whether some reader looks for a column of this name, which marks its row as a header."""
    return isinstance(name, str) and len(name) < 40 and key(name) in _KNOWN


def is_seed(name: object) -> bool:
    """A seed names a sample only where a model has several for a prompt. Else it is a setting."""
    return "seed" in key(name)
