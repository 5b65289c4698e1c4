"""`vllm:MODEL`, with a stand-in for the program. test_vllm.py starts the real one."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import arena
from tests.fakes import write_outputs
from tests.judges.serving import LOG_ODDS, until, verdict

ROOT = Path(__file__).parents[2]
SERVE = f'cd "{ROOT}" && exec "{sys.executable}" -m tests.fake_server "$@"'


@pytest.fixture
def program(tmp_path):
    """It notes its arguments, and the ids of itself and of a worker that ignores SIGTERM."""

    def write(body=SERVE):
        path = tmp_path / "vllm"
        path.write_text(
            f'#!/bin/sh\necho "$@" > "{tmp_path}/arguments"\n'
            f"(trap '' TERM; exec sleep 600) &\necho $$ $! > \"{tmp_path}/pids\"\n{body}\n"
        )
        path.chmod(0o755)
        return path

    return write


def all_ended(tmp_path):
    def ended(pid):
        try:
            return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(ended, (tmp_path / "pids").read_text().split()))


def test_it_starts_at_the_first_call_and_ends_with_its_judge(program, tmp_path):
    flags = "--api-key sesame-open --max_model_len=4096"
    with arena.load_judge("vllm", vllm_executable=program(), vllm_args=flags) as judge:
        assert not (tmp_path / "pids").exists()
        assert verdict(judge).log_odds == pytest.approx(LOG_ODDS)
        assert not all_ended(tmp_path)
    until(lambda: all_ended(tmp_path))
    arguments = (tmp_path / "arguments").read_text()
    assert arguments.startswith("serve Qwen/Qwen3-VL-8B-Instruct ")
    assert "auto" not in arguments and "--interleave-mm-strings" in arguments
    assert "--max-model-len 4096 --host 127.0.0.1 --port" in arguments
    with pytest.raises(arena.JudgeError, match="closed"):
        verdict(judge)


@pytest.mark.parametrize(
    ("memory", "flags", "share"),
    [
        ("80000, 80000", None, "0.85"),
        ("32000, 80000", None, "0.34"),
        ("[N/A], [N/A]", None, "0.85"),
        ("80000, 80000", "--gpu_memory_utilization 0.2", "0.2"),
    ],
)
def test_it_leaves_room_on_the_gpu(program, tmp_path, monkeypatch, memory, flags, share):
    (tmp_path / "nvidia-smi").write_text(f'#!/bin/sh\necho "{memory}"')
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    options = {"vllm_executable": program("exit 1"), "vllm_args": flags}
    with arena.load_judge("vllm:m", **options) as judge, pytest.raises(arena.JudgeError):
        verdict(judge)
    arguments = (tmp_path / "arguments").read_text()
    assert re.findall(r"--gpu-memory-utilization (\S+)", arguments) == [share]


def test_a_failed_start_shows_the_cause_without_the_key(program, tmp_path):
    body = 'echo "ValueError: No GPU was found." >&2; seq 50; echo "args: $*"; exit 7'
    options = {"vllm_executable": program(body), "vllm_args": "--hf-token hf_secret"}
    with arena.load_judge("vllm:m", **options) as judge, pytest.raises(arena.JudgeError) as raised:
        verdict(judge)
    assert "status 7" in str(raised.value) and "No GPU was found" in str(raised.value)
    assert "--hf-token ***" in str(raised.value)
    until(lambda: all_ended(tmp_path))


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_it_does_not_outlive_an_interrupted_or_killed_run(program, tmp_path, blow):
    folder, pids = write_outputs(tmp_path / "set", prompts=1), tmp_path / "pids"
    command = [sys.executable, "-m", "arena", "run", folder, "--judge", "vllm:m"]
    command += ["--vllm-executable", program("exec sleep 600")]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as run:
        until(lambda: run.poll() is not None or (pids.exists() and pids.read_text()), 120)
        run.send_signal(blow)
        assert b"Traceback" not in run.communicate()[1]
    until(lambda: all_ended(tmp_path))


def test_only_flags_that_can_change_a_verdict_are_fingerprinted(tmp_path):
    def fingerprint(flags):
        with arena.load_judge("vllm:m", vllm_args=flags) as judge:
            return judge.fingerprint

    assert fingerprint("-tp 2 --api-key k --gpu-memory-utilization=0.5") == fingerprint(None)
    assert fingerprint("--quantization fp8") != fingerprint(None)
    template = tmp_path / "chat.jinja"
    template.write_text("one")
    before = fingerprint(f"--chat-template {template}")
    template.write_text("two")
    assert fingerprint(f"--chat-template {template}") != before


def test_each_data_parallel_engine_gets_its_share_of_calls():
    with arena.load_judge("vllm") as one, arena.load_judge("vllm", vllm_args="-dp 4") as four:
        assert four.concurrency == 4 * one.concurrency


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vllm_args": "--host example"}, "sets --host itself"),
        ({"vllm_args": "--dtype 'half"}, "Check its quotes"),
        ({"vllm_args": "half"}, "must begin with a flag"),
        ({"vllm_executable": "no-such-vllm"}, "no-such-vllm is not a program"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(arena.InputError, match=message), arena.load_judge("vllm", **options) as j:
        verdict(j)
