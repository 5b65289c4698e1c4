"""UnifiedReward, as a pairwise judge of text-to-image. It needs transformers 4.49 or later.

The model was tuned on one wording of its question, which is not copied here. Save it as
unified_reward.txt beside this file, with {prompt} in it: it is the message's text in
inference_qwen/image_generation/qwen_pair_rank_image_generation.py of CodeGoat24/UnifiedReward.

arena run OUTPUTS --judge python:unified_reward.py:compare --python ENVIRONMENT/bin/python
"""

from pathlib import Path

from transformers import AutoProcessor, Qwen2_5_VLForConditionalGeneration

NAME = "CodeGoat24/UnifiedReward-qwen-7b"
QUESTION = Path(__file__).with_suffix(".txt").read_text()
VERDICTS = {"Image 1 is better": 1, "Image 2 is better": -1, "Both images are equally good": 0}

processor = AutoProcessor.from_pretrained(NAME)
model = Qwen2_5_VLForConditionalGeneration.from_pretrained(
    NAME, torch_dtype="auto", device_map="auto"
)


def compare(prompt, first, second):
    question = {"type": "text", "text": QUESTION.replace("{prompt}", prompt)}
    messages = [{"role": "user", "content": [{"type": "image"}, {"type": "image"}, question]}]
    text = processor.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    given = processor(text=[text], images=[first, second], return_tensors="pt").to(model.device)
    tokens = model.generate(**given, max_new_tokens=512, do_sample=False)
    reply = processor.decode(tokens[0, given.input_ids.shape[1] :], skip_special_tokens=True)
    said = [verdict for words, verdict in VERDICTS.items() if words in reply]
    return said[0] if len(said) == 1 else None
