"""Answering one question with a transformers model, as a vLLM server would answer it."""

import re
from contextlib import suppress
from typing import Any

from arena.core.errors import ArenaError, JudgeError, VerdictError
from arena.core.images import Picture
from arena.core.usage import Usage
from arena.judges.backends.local import caches, weights
from arena.judges.backends.local.precision import VlmCheckpoint, keep_logits_exact
from arena.judges.vlm.chat import Question, Reply, spellings

# These tile every image by default, which costs twenty times as much.
_UNSPLIT = ("smolvlm", "idefics3")
GPU_BATCH = 8
_MEMORY_ADVICE = "Lower --max-side or --frames, or spread the model with --device auto."


def load(model: str | VlmCheckpoint, device: str | None) -> tuple[Any, Any]:
    """The model, ready on its device, and its processor."""
    checkpoint = VlmCheckpoint(model, device) if isinstance(model, str) else model
    name = checkpoint.name
    with weights.loading(name, device, "an image-text-to-text model") as (transformers, device):
        config = transformers.AutoConfig.from_pretrained(name, **checkpoint.options())
        if type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            raise JudgeError(
                f"{name} is a {config.model_type} model, which does not read images and text. "
                "Choose an image-text-to-text model."
            )
        options = {"do_image_splitting": False} if config.model_type in _UNSPLIT else {}
        processor = transformers.AutoProcessor.from_pretrained(
            name, **options, **checkpoint.options()
        )
        if not getattr(processor, "chat_template", None):
            raise JudgeError(f"{name} has no chat template. Choose its instruction-tuned version.")
        kind = transformers.AutoModelForImageTextToText
        loaded = weights.pretrained(kind, checkpoint, device, checkpoint.dtype)
        if device == "cpu" and checkpoint.dtype == "bfloat16":
            keep_logits_exact(loaded)
        return loaded, processor


class LocalModel:
    """A loaded model. Blocking, and for one thread at a time.

    With `reuse` off, every question is one plain pass through the whole model.
    """

    def __init__(
        self, model: str | VlmCheckpoint, device: str | None = None, *, reuse: bool = True
    ) -> None:
        self._name = model if isinstance(model, str) else model.name
        self._model, self._processor = load(model, device)
        self._tokenizer = self._processor.tokenizer
        self._prefixes = self._tiles = None
        if reuse and caches.can_cache_prefixes(self._model):
            self._prefixes = caches.PrefixCache(self._model, self._processor)
        elif reuse and self._model.config.model_type in caches.TILE_ARCHITECTURES:
            self._tiles = caches.TileCache(self._model)
        added = self._tokenizer.added_tokens_decoder.values()
        controls = [re.escape(token.content) for token in added if token.special]
        self._control = re.compile("|".join(controls) or "(?!)")
        # One question keeps a CPU busy, and a batch would read a shared prefix once for each row.
        self.batch = 1 if self._model.device.type == "cpu" else GPU_BATCH

    def close(self) -> None:
        """Give the model's memory back."""
        self._model = self._prefixes = self._tiles = None
        weights.release_memory()

    def answers(self, questions: list[Question]) -> list[Reply | ArenaError]:
        """Questions that one token answers share a pass. If it fails, each is tried alone."""
        replies: dict[int, Reply | ArenaError] = {}
        short = {
            place: each
            for place, each in enumerate(questions)
            if each.labels and each.max_tokens == 1 and not each.temperature
        }
        if len(short) > 1 and self._prefixes is not None:
            with suppress(JudgeError), weights.running(self._name, _MEMORY_ADVICE):
                found = self._answer_together(self._prefixes, list(short.values()))
                replies.update(zip(short, found, strict=True))
        for place, question in enumerate(questions):
            try:
                replies[place] = replies.get(place) or self.answer(question)
            except VerdictError as error:
                replies[place] = error
        return [replies[place] for place in range(len(questions))]

    def answer(self, question: Question) -> Reply:
        with weights.running(self._name, _MEMORY_ADVICE):
            return self._answer(question)

    def _answer_together(self, cache: caches.PrefixCache, questions: list[Question]) -> list[Reply]:
        batch = [cache.tokenise(*self._render(question)) for question in questions]
        for question, tokens in zip(questions, batch, strict=True):
            self._check_length(question, len(tokens.ids))
        rows = zip(questions, batch, cache.next_logits(batch), strict=True)
        return [
            self._reply(question, len(tokens.ids), [int(logits.argmax())], logits)
            for question, tokens, logits in rows
        ]

    def _answer(self, question: Question) -> Reply:
        text, pictures = self._render(question)
        if self._prefixes is None:
            inputs = self._plain_inputs(text, pictures)
            length = inputs["input_ids"].shape[1]
            if self._tiles is not None:
                inputs = self._tiles.encoded(inputs)
            result = self._model.generate(**inputs, **self._decoding(question, length))
        else:
            tokens = self._prefixes.tokenise(text, pictures)
            length = len(tokens.ids)
            result = self._prefixes.generate(tokens, self._decoding(question, length))
        start = 1 if self._model.config.is_encoder_decoder else length
        said = result.sequences[0, start:].tolist()
        return self._reply(question, length, said, result.logits[0][0])

    def _reply(self, question: Question, length: int, said: list[int], logits: Any) -> Reply:
        return Reply(
            text=self._tokenizer.decode(said, skip_special_tokens=True),
            logprobs=self._logprobs(logits, question.labels),
            truncated=len(said) >= question.max_tokens and said[-1] not in self._stops(),
            usage=Usage(length, len(said)),
        )

    def _render(self, question: Question) -> tuple[str, list[Picture]]:
        parts = [
            {"type": "image"} if isinstance(part, Picture) else self._text_part(part)
            for part in question.content
        ]
        messages = [{"role": "user", "content": parts}]
        if question.prefill:
            messages.append({"role": "assistant", "content": [self._text_part(question.prefill)]})
        text: str = self._processor.apply_chat_template(
            messages,
            add_generation_prompt=not question.prefill,
            continue_final_message=bool(question.prefill),
            enable_thinking=False,
        )
        return text, [part for part in question.content if isinstance(part, Picture)]

    def _text_part(self, text: str) -> dict[str, str]:
        """Text in which this model's own control tokens are broken by a zero-width space."""
        broken = self._control.sub(lambda found: f"{found[0][0]}\u200b{found[0][1:]}", text)
        return {"type": "text", "text": broken}

    def _plain_inputs(self, text: str, pictures: list[Picture]) -> Any:
        images = [[picture.decode() for picture in pictures]] if pictures else None
        # The chat template has already put in whatever token the text must begin with.
        inputs = self._processor(
            text=[text], images=images, add_special_tokens=False, return_tensors="pt"
        )
        return inputs.to(self._model.device, self._model.dtype)

    def _check_length(self, question: Question, length: int) -> None:
        limit = getattr(self._model.config.get_text_config(), "max_position_embeddings", None)
        if limit and length + question.max_tokens > limit:
            raise VerdictError(
                f"The question has {length:,} tokens and its reply up to {question.max_tokens:,}, "
                f"but {self._name} takes {limit:,} in all. Shorten the text, lower --max-side or "
                "--frames, or choose a model with a longer context."
            )

    def _decoding(self, question: Question, length: int) -> dict[str, Any]:
        """Options for `generate` that leave none of the checkpoint's own sampling in force."""
        self._check_length(question, length)
        sampling = {"temperature": question.temperature, "top_k": 0, "top_p": 1.0}
        return {
            "max_new_tokens": question.max_tokens,
            "do_sample": question.temperature > 0,
            **(sampling if question.temperature > 0 else {}),
            "num_beams": 1,
            "repetition_penalty": 1.0,
            "eos_token_id": self._stops(),
            "use_cache": True,
            "output_logits": True,
            "return_dict_in_generate": True,
        }

    def _stops(self) -> list[int]:
        configured = self._model.generation_config.eos_token_id
        stops = configured if isinstance(configured, list) else [configured]
        return [stop for stop in (*stops, self._tokenizer.eos_token_id) if stop is not None]

    def _logprobs(self, logits: Any, labels: tuple[str, ...]) -> dict[str, float] | None:
        logprobs = logits.float().log_softmax(-1).cpu()
        if logprobs.isnan().any():
            raise VerdictError(f"{self._name} computed NaN. Try --device cpu.")
        summed = {label: float(logprobs[self._ids(label)].logsumexp(0)) for label in labels}
        return summed or None

    def _ids(self, label: str) -> list[int]:
        encoded = self._tokenizer(list(spellings(label)), add_special_tokens=False)["input_ids"]
        if single := {ids[0] for ids in encoded if len(ids) == 1}:
            return sorted(single)
        raise JudgeError(
            f"The label {label!r} is more than one token for {self._name}. "
            "Give the rubric shorter labels, such as A and B."
        )
