"""EditScore, for edits. Its environment needs `pip install editscore` and a GPU.

arena run OUTPUTS --judge python:edit_score.py:score --python ENVIRONMENT/bin/python
"""

from editscore import EditScore

model = EditScore(
    backbone="qwen3vl",
    model_name_or_path="Qwen/Qwen3-VL-4B-Instruct",
    lora_path="EditScore/EditScore-Qwen3-VL-4B-Instruct",
    score_range=25,
    num_pass=1,
)


def score(prompt, image, inputs):
    result = model.evaluate([*inputs, image], prompt)
    # Where it cannot read its model's reply, EditScore draws a score at random.
    if "guess_if_cannot_parse" in f"{result['SC_reasoning']} {result['PQ_reasoning']}":
        return None
    return result["overall"]
