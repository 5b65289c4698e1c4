"""`vllm:MODEL`: a vLLM server that starts at the first call and ends with its judge."""

import asyncio
import logging
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from arena.core.errors import InputError, JudgeError, printable
from arena.core.hashing import digest_bytes
from arena.core.usage import FREE
from arena.judges.backends.local.weights import Checkpoint
from arena.judges.backends.server import keeper
from arena.judges.backends.server.address import Address
from arena.judges.backends.server.client import CALLS_PER_REPLICA, ServerChat
from arena.judges.backends.server.faults import TransientError
from arena.judges.backends.server.replica import Replica
from arena.judges.spec import JudgeSpec

log = logging.getLogger(__name__)

MODEL = "Qwen/Qwen3-VL-8B-Instruct"
# Each applies unless the user gives the same flag.
_DEFAULT_FLAGS = (
    ["--max-model-len", "auto"],  # The longest context that fits, not the model's own 256K.
    ["--limit-mm-per-prompt", '{"video": 0}'],  # Videos are sent as images.
    ["--interleave-mm-strings"],  # Else some chat templates move every image to the front.
)
# Of the GPU memory that is free. vLLM's own default is nearly all of the GPU, free or not.
_MEMORY_SHARE = 0.85
_SECONDS_BETWEEN_REPORTS = 15
_LONGEST_SILENCE = 1800  # Downloads and compilation can be quiet for long.

_PRIVATE = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "VLLM_HOST_IP": "127.0.0.1"}
_OURS = ("--host", "--port", "--uds", "--served-model-name", "--model")
_SECRET = ("--api-key", "--hf-token")
# Flags of speed, memory and logging. Any other may change a verdict, so it is fingerprinted.
_NEUTRAL = re.compile(
    r"-(tp|dp|pp)|--(no-)?((tensor|data|pipeline)-parallel-.*|gpu-memory-utilization|max-num-.*"
    r"|max-model-len|limit-mm-per-prompt.*|kv-cache-memory-bytes|swap-space|cpu-offload-gb"
    r"|block-size|enforce-eager|enable-prefix-caching|enable-chunked-prefill|api-server-count"
    r"|mm-processor-cache-.*|download-dir|trust-remote-code|.*-log-.*|.*-log)"
)


class VllmChat(ServerChat):
    """An empty `model` means the default one."""

    def __init__(self, model: str, spec: JudgeSpec) -> None:
        flags = _flags(spec.vllm_args or "")
        concurrency = spec.concurrency or CALLS_PER_REPLICA * _engines(flags)
        super().__init__(model or MODEL, replace(spec, concurrency=concurrency))
        if telling := [_named(flag) for flag in flags if _changes_verdicts(flag[0])]:
            self.settings["vllm_flags"] = sorted(telling, key=lambda flag: flag[0])
        self.price = spec.price or FREE
        self._flags = flags
        self._executable = spec.vllm_executable
        self._starting: asyncio.Task[None] | None = None
        self._process: VllmProcess | None = None
        self._lock = threading.Lock()
        self._checkpoint = Checkpoint(self.model)
        self._pinned: list[list[str]] = []

    def build(self) -> dict[str, str]:
        """The server is then started on that revision, unless the user names one."""
        if any(name == "--revision" for name, *_ in self._flags):
            return {}
        if commit := self._checkpoint.commit:
            self._pinned = [["--revision", commit]]
        return self._checkpoint.facts()

    def close(self) -> None:
        with self._lock:
            super().close()
            if self._process is not None:
                self._process.stop()

    async def _ready(self) -> None:
        if self._starting is None:
            self._starting = asyncio.create_task(self._start())
        await asyncio.shield(self._starting)
        await super()._ready()
        if self._process is not None:
            self._process.check()

    async def _start(self) -> None:
        given = {name.partition(".")[0].replace("--no-", "--") for name, *_ in self._flags}
        defaults = [flag for flag in _DEFAULT_FLAGS if flag[0] not in given]
        flags = [*defaults, *self._flags]
        if "--gpu-memory-utilization" not in given:
            share = _MEMORY_SHARE * await asyncio.to_thread(_free_share_of_gpu)
            flags.insert(0, ["--gpu-memory-utilization", f"{share:.2f}"])
        port = _free_port()
        values = {name: values for name, *values in self._flags}
        key = values.get("--api-key") or os.environ.get("VLLM_API_KEY", "").split()
        command = [_find(self._executable), "serve", self.model]
        command += [word for flag in (*flags, *self._pinned) for word in flag]
        command += ["--host", "127.0.0.1", "--port", str(port)]
        with self._lock:
            if not self._release.alive:
                return
            self._process = VllmProcess(command, [*key, *values.get("--hf-token", ())])
            weakref.finalize(self, self._process.stop)
        log.info("Starting vLLM with %s on port %d.", printable(self.model), port)
        replica = self._add(Address(f"http://127.0.0.1:{port}/v1", key[:1]))
        await self._wait_until_up(replica, self._process)

    async def _wait_until_up(self, replica: Replica, process: "VllmProcess") -> None:
        began = told = time.monotonic()
        while self._release.alive:
            try:
                self._served = await replica.identify(self.model)
            except TransientError:
                process.check()
            else:
                self._retries.contacted = True
                log.info("vLLM is ready after %.0f s.", time.monotonic() - began)
                return
            now = time.monotonic()
            if now - process.last_heard > _LONGEST_SILENCE:
                raise JudgeError(f"vLLM is stuck while starting. It last said:\n{process.tail()}")
            if now - told > _SECONDS_BETWEEN_REPORTS:
                told = now
                log.info("vLLM, %.0f s: %s", now - began, process.last_line)
            await asyncio.sleep(0.25)


class VllmProcess:
    """A server that cannot outlive us. `secrets` are hidden in its output, which has its flags."""

    def __init__(self, command: Sequence[str], secrets: Sequence[str]) -> None:
        # Its environment is not activated, yet vLLM runs tools such as ninja from it.
        path = os.pathsep.join([*os.get_exec_path(), os.path.dirname(command[0])])
        self._keeper = subprocess.Popen(
            [sys.executable, "-I", keeper.__file__, str(os.getpid()), *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**_PRIVATE, **os.environ, "PATH": path, "PYTHONUNBUFFERED": "1"},
            start_new_session=True,  # Else a kill of our whole group would take the keeper too.
            encoding="utf-8",
            errors="replace",
        )
        self.last_heard = time.monotonic()
        self.last_line = "(nothing yet)"
        self._lines: deque[str] = deque(maxlen=8)
        self._errors: deque[str] = deque(maxlen=4)
        self._reader = threading.Thread(target=self._read, args=(secrets,), daemon=True)
        self._reader.start()

    def check(self) -> None:
        """Raises JudgeError if it has ended."""
        if (status := self._keeper.poll()) is not None:
            self._reader.join(1)
            raise JudgeError(f"vLLM ended with status {status}. It last said:\n{self.tail()}")

    def tail(self) -> str:
        """With the latest errors first: the cause is often far above the last traceback."""
        return "\n".join(f"  {line}" for line in dict.fromkeys([*self._errors, *self._lines]))

    def stop(self) -> None:
        self._keeper.terminate()
        self._keeper.wait()

    def _read(self, secrets: Sequence[str]) -> None:
        assert self._keeper.stdout is not None
        with self._keeper.stdout as output:
            for line in output:
                self.last_heard = time.monotonic()
                for secret in secrets:
                    line = line.replace(secret, "***")
                line = printable(re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", line).strip()[:500])
                if line and not re.search(r'Traceback \(most|File ".*", line |\^\^', line):
                    self.last_line = line
                    self._lines.append(line)
                    if re.search(r"\w(Error|Exception): ", line):
                        self._errors.append(line)


def _flags(text: str) -> list[list[str]]:
    """Each flag, in its usual spelling, with its values."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"--vllm-args cannot be split: {error}. Check its quotes.") from None
    flags: list[list[str]] = []
    for word in words:
        if re.match(r"--?[A-Za-z]", word):
            name, equals, value = word.partition("=")
            stem, dot, key = name.partition(".")
            flags.append([stem.replace("_", "-") + dot + key, *([value] if equals else [])])
        elif flags:
            flags[-1].append(word)
        else:
            raise InputError("--vllm-args must begin with a flag, such as --max-model-len 8192.")
    if ours := [name for name, *_ in flags if name in _OURS]:
        raise InputError(
            f"A vllm: judge sets {ours[0]} itself. Leave it out of --vllm-args, or start the "
            "server yourself and give its URL."
        )
    return flags


def _engines(flags: list[list[str]]) -> int:
    sizes = [flag[-1] for flag in flags if flag[0] in ("-dp", "--data-parallel-size")]
    return max(1, int(sizes[-1])) if sizes and sizes[-1].isdecimal() else 1


def _changes_verdicts(name: str) -> bool:
    return name not in _SECRET and not _NEUTRAL.fullmatch(name)


def _named(flag: list[str]) -> list[str]:
    """A file, such as a chat template, counts by its content."""
    return [
        digest_bytes(Path(word).read_bytes()) if os.path.isfile(word) else word for word in flag
    ]


def _find(executable: str | None) -> str:
    if os.name != "posix":
        raise InputError("vLLM does not run on this system. Serve it elsewhere and give its URL.")
    if executable is None:
        found = shutil.which("vllm", path=os.path.dirname(sys.executable)) or shutil.which("vllm")
    else:
        found = shutil.which(os.path.expanduser(executable))
    if found is None:
        raise InputError(
            f"{executable or 'vllm'} is not a program that can be run. Name vLLM's with "
            '--vllm-executable, or in arena\'s folder run: pip install ".[vllm]".'
        )
    return os.path.abspath(found)


def _free_share_of_gpu() -> float:
    """Of the first GPU that vLLM will use, where a trainer may run too. 1 if it is not known."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    query = ["--query-gpu=memory.free,memory.total", "--format=csv,noheader,nounits"]
    try:
        said = subprocess.check_output(["nvidia-smi", f"--id={first}", *query], timeout=30)
        free, total = map(float, said.split(b","))
    except (OSError, ValueError, subprocess.SubprocessError):
        return 1.0
    return free / total


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
