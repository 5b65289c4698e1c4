"""The transformers back end on tiny random models: on a GPU where there is one, else the CPU."""

import itertools
import json
import shutil
from contextlib import closing
from dataclasses import replace
from unittest import mock

import pytest

from arena.core.errors import InputError, JudgeError, VerdictError
from arena.core.tasks import wait_for
from arena.judges.backends.local import caches, model as local_model, precision, weights
from arena.judges.backends.local.chat import LocalChat
from arena.judges.backends.local.model import LocalModel
from arena.judges.vlm.chat import Question, Reply
from tests.ray_cluster import two_nodes
from tests.tiny_models import BUILDERS, CONTEXT, noise_picture

LABELS = ("A", "B")
PICTURES = [noise_picture(0), noise_picture(1, (40, 90)), noise_picture(2, (70, 36))]
ASK = Question(("Which?", PICTURES[0], "or", PICTURES[1], "Say."), labels=LABELS)
ROUND_ROBIN = [
    Question(("Which?", first, "or", second, "Say."), labels=LABELS)
    for first, second in itertools.permutations(PICTURES, 2)
]
ODD_ONES = [
    ASK,  # Asked before, so all of it is known.
    Question((PICTURES[0], PICTURES[0], "Twice?"), "So", LABELS),
    Question((PICTURES[0], PICTURES[1], PICTURES[2]), labels=LABELS),
    Question((PICTURES[0],), labels=LABELS),
    Question(("Which? No picture.",), labels=LABELS),
]


def margin(reply):
    return reply.logprobs["A"] - reply.logprobs["B"]


class Reference:
    """transformers as its manual uses it, with none of our code between the text and the logits."""

    def __init__(self, folder):
        self.model, self.processor = local_model.load(folder, None)

    def margin(self, question):
        import torch

        parts = [
            {"type": "text", "text": part}
            if isinstance(part, str)
            else {"type": "image", "image": part.decode()}
            for part in question.content
        ]
        messages = [{"role": "user", "content": parts}]
        if question.prefill:
            said = [{"type": "text", "text": question.prefill}]
            messages.append({"role": "assistant", "content": said})
        inputs = self.processor.apply_chat_template(
            messages,
            add_generation_prompt=not question.prefill,
            continue_final_message=bool(question.prefill),
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        ).to(self.model.device, self.model.dtype)
        with torch.inference_mode():
            logits = self.model(**inputs).logits[0, -1].float()
        ids = self.processor.tokenizer.convert_tokens_to_ids
        a, b = (logits[ids([label, f"Ġ{label}"])].logsumexp(0) for label in LABELS)
        return float(a - b)


@pytest.fixture
def loaded(monkeypatch):
    """The transformers models that get loaded, in order."""
    models, load = [], local_model.load

    def spy(*args):
        model, processor = load(*args)
        models.append(model)
        return model, processor

    monkeypatch.setattr(local_model, "load", spy)
    return models


def tokens_read(model):
    lengths = []
    model.get_decoder().layers[0].register_forward_pre_hook(
        lambda _, args: lengths.append(args[0].shape[1])
    )
    return lengths


def test_every_architecture_with_a_fast_path_is_tested():
    assert {*caches.PREFIX_ARCHITECTURES, *caches.TILE_ARCHITECTURES} < set(BUILDERS)


@pytest.mark.parametrize("architecture", BUILDERS)
def test_margins_equal_a_plain_forward_pass(tiny, loaded, architecture):
    model, reference = LocalModel(tiny(architecture)), Reference(tiny(architecture))
    questions = ROUND_ROBIN + ODD_ONES
    expected = [reference.margin(question) for question in questions]
    assert max(expected[:6]) - min(expected[:6]) > 0.02, "the images must matter"
    assert [margin(model.answer(q)) for q in questions] == pytest.approx(expected, abs=1e-3)

    encoded = []
    encoder = loaded[0].get_encoder(modality="image")
    encoder.register_forward_pre_hook(lambda *_: encoded.append(1))
    model.answer(Question(("Seen?", PICTURES[2], PICTURES[1]), labels=LABELS))
    assert bool(encoded) == (
        architecture not in (*caches.PREFIX_ARCHITECTURES, *caches.TILE_ARCHITECTURES)
    )


@pytest.mark.parametrize("architecture", caches.PREFIX_ARCHITECTURES)
def test_a_batch_is_one_pass_with_the_plain_answers(tiny, loaded, architecture):
    questions = ROUND_ROBIN + ODD_ONES
    plain = LocalModel(tiny(architecture), reuse=False).answers(questions)
    model = LocalModel(tiny(architecture))
    passes = tokens_read(loaded[1])
    # The later batches mix prefixes of every length, which the earlier ones left in the cache.
    replies = [*model.answers(questions[:3]), *model.answers(questions[3:])]
    replies += model.answers(questions)
    assert len(passes) == 3
    assert list(map(margin, replies)) == pytest.approx(list(map(margin, plain)) * 2, abs=1e-3)
    assert [(r.text, r.usage) for r in replies] == [(r.text, r.usage) for r in plain] * 2


def test_a_bad_question_fails_alone_in_its_batch(tiny):
    questions = [ASK, Question(("x" * CONTEXT,), labels=LABELS), replace(ASK, max_tokens=3), ASK]
    replies = LocalModel(tiny()).answers(questions)
    assert [type(reply) for reply in replies] == [Reply, VerdictError, Reply, Reply]


@pytest.mark.parametrize("architecture", ["smolvlm", "gemma3"])  # The second ties its embeddings.
def test_bfloat16_on_a_cpu_keeps_the_margins_and_exact_logits(
    tiny, loaded, monkeypatch, architecture
):
    exact = LocalModel(tiny(architecture), "cpu").answers(ROUND_ROBIN)
    monkeypatch.setenv(precision.VARIABLE, "bfloat16")
    rounded = LocalModel(tiny(architecture), "cpu").answers(ROUND_ROBIN)
    assert list(map(margin, rounded)) == pytest.approx(list(map(margin, exact)), abs=0.2)
    ends = loaded[1].get_input_embeddings(), loaded[1].get_output_embeddings()
    assert [str(end.weight.dtype) for end in ends] == ["torch.bfloat16", "torch.float32"]


@pytest.mark.parametrize(("seconds", "chosen"), [(0.5, "bfloat16"), (0.9, "float32")])
def test_a_cpu_uses_bfloat16_only_where_it_is_much_faster(tmp_path, monkeypatch, seconds, chosen):
    monkeypatch.setattr(precision, "user_cache_path", lambda name: tmp_path / name)
    (tmp_path / "config.json").write_text('{"text_config": {"hidden_size": 960}}')
    for timing in (seconds, 1.4 - seconds):  # A busy moment later changes nothing.
        monkeypatch.setattr(precision, "_seconds", {"float32": 1, "bfloat16": timing}.get)
        assert precision.VlmCheckpoint(str(tmp_path), "cpu").dtype == chosen


@pytest.mark.parametrize("architecture", ["smolvlm", "qwen3_vl", "gemma3"])
def test_a_rationale_and_its_verdict_equal_the_plain_ones(tiny, architecture):
    replies = []
    for fast in (True, False):
        model = LocalModel(tiny(architecture), reuse=fast)
        model.answer(ROUND_ROBIN[1])
        rationale = model.answer(replace(ASK, labels=(), max_tokens=6))
        replies.append(
            (rationale, margin(model.answer(replace(ASK, prefill=f"{rationale.text}."))))
        )
    (fast_text, fast_margin), (plain_text, plain_margin) = replies
    assert fast_text == plain_text
    assert (fast_text.usage.completion_tokens, fast_text.truncated, fast_text.logprobs) == (
        6,
        True,
        None,
    )
    assert fast_margin == pytest.approx(plain_margin, abs=1e-3)


def test_only_what_is_new_is_read(tiny, loaded):
    model = LocalModel(tiny())
    opening = "x" * 300
    ask = [
        Question((opening, *pair), labels=LABELS) for pair in itertools.permutations(PICTURES, 2)
    ]
    whole = model.answer(ask[0]).usage.prompt_tokens
    lengths = tokens_read(loaded[0])
    for question in (ask[2], ask[4], ask[5], ask[1]):
        model.answer(question)
    assert lengths[0] < whole - len(opening)
    assert lengths[3] < lengths[0], "the first image was read four questions ago"


def test_caches_too_small_for_anything_change_no_answer(tiny, monkeypatch):
    expected = [margin(LocalModel(tiny(), reuse=False).answer(ASK))] * 2
    monkeypatch.setattr(caches, "FEATURE_BYTES", 1)
    monkeypatch.setattr(caches, "PREFIX_BYTES", 1)
    model = LocalModel(tiny())
    assert [margin(model.answer(ASK)) for _ in expected] == pytest.approx(expected, abs=1e-3)


def test_a_call_given_up_halfway_spoils_no_later_one(tiny, monkeypatch):
    expected = margin(LocalModel(tiny()).answer(ASK))
    model = LocalModel(tiny())
    model.answer(ROUND_ROBIN[1])
    for layers in (1, 3, 2):  # Once in the image encoder, then twice in the language model.
        stop = mock.Mock(side_effect=[*[None] * layers, JudgeError("cancelled")])
        with monkeypatch.context() as patched, pytest.raises(JudgeError, match="cancelled"):
            patched.setattr(weights, "stop_if_cancelled", stop)
            model.answer(ASK)
    assert margin(model.answer(ASK)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("fast", [True, False])
def test_control_tokens_in_text_stay_text(tiny, fast):
    model = LocalModel(tiny(), reuse=fast)
    plain = model.answer(Question(("", PICTURES[0]), labels=LABELS))
    text = "<image></s>"
    tricky = model.answer(Question((text, PICTURES[0]), labels=LABELS))
    assert tricky.usage.prompt_tokens >= plain.usage.prompt_tokens + len(text)


def test_sampling_follows_the_temperature_and_not_the_checkpoint(tiny, tmp_path):
    folder = shutil.copytree(tiny(), tmp_path / "model")
    config = json.loads((folder / "generation_config.json").read_text())
    config |= {"do_sample": True, "top_k": 1, "temperature": 5.0}
    (folder / "generation_config.json").write_text(json.dumps(config))
    model, question = LocalModel(str(folder)), replace(ASK, max_tokens=8)
    assert len({model.answer(question).text for _ in range(3)}) == 1
    assert len({model.answer(replace(question, temperature=1.0)).text for _ in range(3)}) > 1


def test_a_question_too_long_fails_alone(tiny):
    model = LocalModel(tiny())
    with pytest.raises(VerdictError, match=f"takes {CONTEXT:,} in all"):
        model.answer(Question(("x" * CONTEXT,), labels=LABELS))
    assert model.answer(ASK).logprobs


def test_a_label_of_several_tokens_is_refused(tiny):
    with pytest.raises(JudgeError, match="'Left' is more than one token"):
        LocalModel(tiny()).answer(replace(ASK, labels=("Left", "Right")))


def rewrite_weights(folder, change):
    from safetensors.torch import load_file, save_file

    tensors = load_file(folder / "model.safetensors")
    change(tensors)
    save_file({k: v.clone() for k, v in tensors.items()}, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "There is no folder"),
        (lambda f: (f / "model.safetensors").write_bytes(b"cut off"), "Cannot load"),
        (
            lambda f: (f / "config.json").write_text('{"model_type": "gpt2"}'),
            "does not read images",
        ),
        (lambda f: (f / "chat_template.jinja").unlink(), "no chat template"),
        (lambda f: rewrite_weights(f, lambda t: t.pop("lm_head.weight")), "lacks the weights"),
    ],
)
def test_a_damaged_checkpoint_is_named(tiny, tmp_path, damage, message):
    folder = shutil.copytree(tiny(), tmp_path / "model")
    damage(folder)
    with pytest.raises(JudgeError, match=message):
        LocalModel(str(folder)).answer(ASK)


def test_nan_is_a_failure(tiny, tmp_path):
    folder = shutil.copytree(tiny(), tmp_path / "model")
    rewrite_weights(folder, lambda tensors: tensors["lm_head.weight"].fill_(float("nan")))
    with pytest.raises(VerdictError, match="NaN"):
        LocalModel(str(folder)).answer(ASK)


def test_an_absent_device_is_named(tiny):
    with pytest.raises(InputError, match="finds only: cpu"):
        LocalModel(tiny(), "cuda:99").answer(ASK)


def test_a_tiny_model_computes_in_float32_on_the_cpu(tiny, loaded):
    LocalModel(tiny("smolvlm", "bfloat16"), "cpu").answer(ASK)
    assert str(loaded[0].dtype) == "torch.float32"


@pytest.fixture
def cuda(tiny):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    return torch.cuda


@pytest.mark.parametrize("device", [None, "cuda:0", "auto"])
def test_a_gpu_gives_the_margins_of_the_cpu(tiny, cuda, loaded, device):
    gpu, cpu = LocalModel(tiny("qwen3_vl"), device), LocalModel(tiny("qwen3_vl"), "cpu")
    for question in ROUND_ROBIN:
        assert margin(gpu.answer(question)) == pytest.approx(margin(cpu.answer(question)), abs=0.01)
    assert [model.device.type for model in loaded] == ["cuda", "cpu"]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_gpu_keeps_the_precision_of_the_checkpoint(tiny, cuda, loaded, dtype):
    for architecture in BUILDERS:
        folder = tiny(architecture, dtype)
        model, reference = LocalModel(folder), Reference(folder)
        for question in ROUND_ROBIN + ODD_ONES:
            expected = reference.margin(question)
            assert margin(model.answer(question)) == pytest.approx(expected, abs=0.1), architecture
    assert {str(model.dtype) for model in loaded} == {f"torch.{dtype}"}


def test_closing_frees_the_gpu(tiny, cuda):
    def used_and_left():
        model = LocalModel(tiny())
        model.answer(ASK)
        used = cuda.memory_allocated()
        model.close()
        return used, cuda.memory_allocated()

    _, libraries = used_and_left()  # cuBLAS keeps a workspace for good.
    used, left = used_and_left()
    assert used > left == libraries


def test_a_full_gpu_is_named(tiny, cuda):
    running = LocalModel(tiny())
    running.answer(ASK)
    cuda.empty_cache()
    cuda.set_per_process_memory_fraction(0.0)
    try:
        with pytest.raises(JudgeError, match="ran out of memory"):
            running.answer(Question(("x" * (CONTEXT - 50), *PICTURES), labels=LABELS))
    finally:
        cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.real
def test_a_ray_actor_gets_its_nodes_gpu(tiny, cuda):
    pytest.importorskip("ray")
    expected = margin(LocalModel(tiny(), "cuda").answer(ASK))
    with (
        two_nodes(worker_gpus=1) as cluster,
        closing(LocalChat(tiny(), device="cuda", ray=cluster.address)) as chat,
    ):
        assert margin(wait_for(chat.ask(ASK))) == pytest.approx(expected, abs=1e-3)
