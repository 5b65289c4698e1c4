"""Fine-tune a VLM judge on your own people's choices with LoRA, then audit it.

    pip install trl peft
    arena train OUTPUTS --human votes.csv --dataset pairs --rubric small-image
    python examples/lora_judge.py pairs --rubric small-image

Give both commands the same rubric: the model is trained on the words in which it will be asked.
"""

import argparse
from pathlib import Path

from datasets import load_dataset
from peft import LoraConfig
from transformers import AutoModelForImageTextToText, AutoProcessor
from trl import SFTConfig, SFTTrainer

import arena

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pairs", type=Path, help="the folder that `arena train --dataset` wrote")
parser.add_argument("--rubric", required=True)
parser.add_argument("--model", default="HuggingFaceTB/SmolVLM2-500M-Video-Instruct")
parser.add_argument("--out", default="tuned-judge")
parser.add_argument("--steps", type=int, default=500)
args = parser.parse_args()

model = AutoModelForImageTextToText.from_pretrained(args.model)
# arena shows SmolVLM each image whole. Other models ignore this option.
processor = AutoProcessor.from_pretrained(args.model, do_image_splitting=False)
trainer = SFTTrainer(
    model,
    SFTConfig(
        output_dir=args.out,
        max_steps=args.steps,
        learning_rate=1e-4,
        per_device_train_batch_size=4,
        max_length=None,  # Cutting a sequence would cut its images.
        bf16=False,
        save_strategy="no",
    ),
    train_dataset=load_dataset(str(args.pairs / "train"), split="train"),
    processing_class=processor,
    peft_config=LoraConfig(r=16, target_modules=["q_proj", "v_proj"]),
)
trainer.train()
trainer.model.merge_and_unload().save_pretrained(args.out)
processor.save_pretrained(args.out)

for name in (args.model, args.out):
    audit = arena.audit(args.pairs / "held-out.json", judge=f"local:{name}", rubric=args.rubric)
    found = audit.judges[0].overall.accuracy.pair_accuracy
    print(f"{name}: {found.value:.1%} of held-out pairs ({found.low:.1%} to {found.high:.1%})")
