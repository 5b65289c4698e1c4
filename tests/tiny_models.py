"""Real architectures with a few thousand random weights, saved as checkpoints. No downloads."""

import numpy as np
from PIL import Image

from arena.core.images import encode

CONTEXT = 2048
ENCODER_TOKENS = 64
SPECIAL = {
    "image_token": "<image>",
    "video_token": "<video>",
    "vision_start_token": "<vision_start>",
    "vision_end_token": "<vision_end>",
    "fake_image_token": "<fake_token_around_image>",
    "global_image_token": "<global-img>",
    "end_of_utterance_token": "<end_of_utterance>",
    "boi_token": "<start_of_image>",
    "eoi_token": "<end_of_image>",
    "start_image_token": "<start_of_image>",
    "end_image_token": "<end_of_image>",
    "context_image_token": "<image>",
}
WORDS = ("Yes", "No", "first", "second")
TEMPLATE = (
    "{% for message in messages %}<s>{{ message.role }}: {% for part in message.content %}"
    "{{ 'IMAGE' if part.type == 'image' else part.text }}{% endfor %}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant:{% endif %}"
)
VISION = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2}
VIT = {**VISION, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}


def noise(seed, size=(48, 40)):
    pixels = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), dtype=np.uint8)
    return Image.fromarray(pixels).resize(size)


def noise_picture(seed, size=(48, 40)):
    return encode(noise(seed, size), 512)


def write_rubric(folder):
    """Short, and with labels that a tiny model gives enough weight to count as a verdict."""
    path = folder / "tiny.toml"
    path.write_text(
        '[pairwise]\ntemplate = "{prompt}{first}{second}?"\n'
        '[reasoned]\ntemplate = "{prompt}{first}{second}?"\nmax_tokens = 3\nconclusion = "So"\n'
        '[pointwise]\ntemplate = "{prompt}{output}?"\nlabels = ["A", "B"]\n'
    )
    return path


def save_tiny_model(architecture, folder, dtype="float32", seed=0):
    import torch
    import transformers

    tokenizer = _tokenizer(transformers)
    text = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "head_dim": 16,
        "max_position_embeddings": CONTEXT,
        "pad_token_id": tokenizer.pad_token_id,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }
    config, processor = BUILDERS[architecture](transformers, architecture, tokenizer, text)
    torch.manual_seed(seed)
    model = transformers.AutoModelForImageTextToText.from_config(config)
    for weight in model.parameters():
        if weight.ndim > 1:
            # Large enough for a wrong image or position to move the answer.
            torch.nn.init.normal_(weight, std=0.2)
    _favour_labels(model, tokenizer)
    model.to(getattr(torch, dtype)).save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def save_tiny_encoder(architecture, folder):
    """A dual encoder, `clip` or `siglip`, that reads ENCODER_TOKENS bytes of text."""
    import torch
    import transformers

    tokenizer = _tokenizer(transformers)
    tokenizer.pad_token = "!"  # The lowest token, so that padding never moves where CLIP pools.
    text = {
        **VISION,
        "num_attention_heads": 2,
        "vocab_size": len(tokenizer),
        "max_position_embeddings": ENCODER_TOKENS,
        **{f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("pad", "bos")},
        "eos_token_id": 2,  # This tokenizer adds no end, so CLIP pools at the highest token.
    }
    vision = VIT | {"num_hidden_layers": 8}
    config = transformers.AutoConfig.for_model(architecture, text_config=text, vision_config=vision)
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    if architecture == "clip":
        images = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
        transformers.CLIPProcessor(images, tokenizer).save_pretrained(folder)
    else:
        images = transformers.SiglipImageProcessor(size={"height": 32, "width": 32})
        transformers.SiglipProcessor(images, tokenizer).save_pretrained(folder)
    return str(folder)


def _favour_labels(model, tokenizer):
    """With opposite weights for a label's two spellings, one is always likely enough to count."""
    head = model.get_output_embeddings().weight
    labels = [tokenizer.convert_tokens_to_ids([label, f"Ġ{label}"]) for label in "AB"]
    strong = [3 * head.data[bare] for bare, _ in labels]
    if head is not model.get_input_embeddings().weight:
        head.data *= 0.25
    for (bare, spaced), row in zip(labels, strong, strict=True):
        head.data[bare], head.data[spaced] = row, -row


def _tokenizer(transformers):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    merges = [("Ġ", "A"), ("Ġ", "B")]
    vocabulary = [*alphabet, *map("".join, merges), *WORDS]
    model = models.BPE({token: i for i, token in enumerate(vocabulary)}, merges, ignore_merges=True)
    backend = Tokenizer(model)
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<s>",
        eos_token="</s>",
        pad_token="<pad>",
        extra_special_tokens=SPECIAL,
    )


def _template(image):
    return TEMPLATE.replace("IMAGE", image)


def _idefics(transformers, architecture, tokenizer, text):
    config = transformers.AutoConfig.for_model(
        architecture,
        text_config={**text, "model_type": "llama"},
        vision_config=VIT,
        image_token_id=tokenizer.image_token_id,
        pad_token_id=tokenizer.pad_token_id,
        scale_factor=2,
    )
    sizes = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 32}}
    shared = {"tokenizer": tokenizer, "image_seq_len": 4, "chat_template": _template("<image>")}
    if architecture == "idefics3":
        images = transformers.Idefics3ImageProcessor(**sizes)
        return config, transformers.Idefics3Processor(images, **shared)
    images, videos = (
        transformers.SmolVLMImageProcessor(**sizes),
        transformers.SmolVLMVideoProcessor(),
    )
    return config, transformers.SmolVLMProcessor(images, video_processor=videos, **shared)


def _llava(transformers, architecture, tokenizer, text):
    config = transformers.LlavaConfig(
        text_config={**text, "model_type": "llama"},
        vision_config={**VIT, "model_type": "clip_vision_model"},
        image_token_index=tokenizer.image_token_id,
    )
    return config, transformers.LlavaProcessor(
        transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32),
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=_template("<image>"),
    )


def _qwen(transformers, architecture, tokenizer, text):
    widths = {"hidden_size": 16, "intermediate_size": 32, "out_hidden_size": 32}
    vision, processor = {
        "qwen2_vl": ({"embed_dim": 16, "hidden_size": 32}, "Qwen2VLProcessor"),
        "qwen2_5_vl": ({**widths, "fullatt_block_indexes": [1]}, "Qwen2_5_VLProcessor"),
        "qwen3_vl": ({**widths, "deepstack_visual_indexes": [0, 1]}, "Qwen3VLProcessor"),
        "qwen3_vl_moe": ({**widths, "deepstack_visual_indexes": [0, 1]}, "Qwen3VLProcessor"),
    }[architecture]
    if architecture.endswith("moe"):
        text = {**text, "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    names = ("image", "video", "vision_start", "vision_end")
    config = transformers.AutoConfig.for_model(
        architecture,
        text_config={**text, "rope_parameters": rope},
        vision_config={**vision, "depth": 2, "num_heads": 2, "patch_size": 8},
        **{f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in names},
    )
    size = {"shortest_edge": 32 * 32, "longest_edge": 96 * 96}
    return config, getattr(transformers, processor)(
        transformers.Qwen2VLImageProcessor(patch_size=8, size=size),
        tokenizer,
        transformers.Qwen2VLVideoProcessor(),
        chat_template=_template("<vision_start><image><vision_end>"),
    )


def _gemma(transformers, architecture, tokenizer, text):
    config = transformers.Gemma3Config(
        text_config=text,
        vision_config=VIT,
        mm_tokens_per_image=4,
        image_token_index=tokenizer.image_token_id,
        boi_token_index=tokenizer.boi_token_id,
        eoi_token_index=tokenizer.eoi_token_id,
    )
    return config, transformers.Gemma3Processor(
        transformers.Gemma3ImageProcessor(size={"height": 32, "width": 32}),
        tokenizer,
        image_seq_length=4,
        chat_template=_template("<start_of_image>"),
    )


def _internvl(transformers, architecture, tokenizer, text):
    config = transformers.InternVLConfig(
        text_config={**text, "model_type": "qwen2"},
        vision_config=VIT,
        image_token_id=tokenizer.image_token_id,
        image_seq_length=4,
    )
    return config, transformers.InternVLProcessor(
        transformers.GotOcr2ImageProcessor(size={"height": 32, "width": 32}, max_patches=4),
        tokenizer,
        transformers.InternVLVideoProcessor(),
        image_seq_length=4,
        chat_template=_template("<image>"),
    )


def _llava_next(transformers, architecture, tokenizer, text):
    grids = {"image_grid_pinpoints": [[32, 64], [64, 32]]}
    config = transformers.LlavaNextConfig(
        text_config={**text, "model_type": "llama"},
        vision_config={**VIT, "model_type": "clip_vision_model"},
        image_token_index=tokenizer.image_token_id,
        **grids,
    )
    return config, transformers.LlavaNextProcessor(
        transformers.LlavaNextImageProcessor(size={"shortest_edge": 32}, crop_size=32, **grids),
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=_template("<image>"),
    )


BUILDERS = {
    "gemma3": _gemma,
    "idefics3": _idefics,
    "internvl": _internvl,
    "llava": _llava,
    "llava_next": _llava_next,
    "qwen2_5_vl": _qwen,
    "qwen2_vl": _qwen,
    "qwen3_vl": _qwen,
    "qwen3_vl_moe": _qwen,
    "smolvlm": _idefics,
}
