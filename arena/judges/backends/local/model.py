"""Answering one question with a transformers model, as a vLLM server would answer it."""

import gc
import re
from typing import Any

from arena.core.errors import ArenaError, JudgeError, VerdictError, first_line
from arena.core.images import Picture
from arena.core.usage import Usage
from arena.judges.backends.actors.thread import stop_if_cancelled
from arena.judges.backends.local import caches, weights
from arena.judges.vlm.chat import Question, Reply, spellings


class LocalModel:
    """A loaded model. Blocking, and for one thread at a time.

    With `reuse` off, every question is one plain pass through the whole model.
    """

    def __init__(self, name: str, device: str | None = None, *, reuse: bool = True) -> None:
        self._name = name
        self._model, self._processor = weights.load(name, device)
        self._tokenizer = self._processor.tokenizer
        self._prefixes = self._tiles = None
        if reuse and caches.can_cache_prefixes(self._model):
            self._prefixes = caches.PrefixCache(self._model, self._processor)
        elif reuse and self._model.config.model_type in caches.TILE_ARCHITECTURES:
            self._tiles = caches.TileCache(self._model)
        added = self._tokenizer.added_tokens_decoder.values()
        controls = [re.escape(token.content) for token in added if token.special]
        self._control = re.compile("|".join(controls) or "(?!)")
        for layer in _layers(self._model):
            layer.register_forward_pre_hook(lambda *_: stop_if_cancelled())

    def answer(self, question: Question) -> Reply:
        import torch

        try:
            with torch.inference_mode(), weights.quiet():
                return self._answer(question)
        except ArenaError:
            raise
        except torch.OutOfMemoryError:
            raise JudgeError(
                f"{self._name} ran out of memory. Lower --max-side or --frames, or spread the "
                "model over all devices with --device auto."
            ) from None
        except Exception as error:  # Each architecture refuses an input in its own way.
            raise VerdictError(f"{self._name} failed: {first_line(error)}") from error

    def close(self) -> None:
        """Give the model's memory back."""
        import torch

        self._model = self._prefixes = self._tiles = None
        gc.collect()
        torch.cuda.empty_cache()

    def _answer(self, question: Question) -> Reply:
        text = self._render(question)
        pictures = [part for part in question.content if isinstance(part, Picture)]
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
        return Reply(
            text=self._tokenizer.decode(said, skip_special_tokens=True),
            logprobs=self._logprobs(result.logits[0][0], question.labels),
            truncated=len(said) >= question.max_tokens and said[-1] not in self._stops(),
            usage=Usage(length, len(said)),
        )

    def _render(self, question: Question) -> str:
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
        return text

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

    def _decoding(self, question: Question, length: int) -> dict[str, Any]:
        """Options for `generate` that leave none of the checkpoint's own sampling in force."""
        limit = getattr(self._model.config.get_text_config(), "max_position_embeddings", None)
        if limit and length + question.max_tokens > limit:
            raise VerdictError(
                f"The question has {length:,} tokens and its reply up to {question.max_tokens:,}, "
                f"but {self._name} takes {limit:,} in all. Shorten the text, lower --max-side or "
                "--frames, or choose a model with a longer context."
            )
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
            raise VerdictError(f"{self._name} computed NaN. Try --device cpu, which uses float32.")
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


def _layers(model: Any) -> list[Any]:
    import torch

    stacks = [module for module in model.modules() if isinstance(module, torch.nn.ModuleList)]
    return [layer for stack in stacks for layer in stack]
