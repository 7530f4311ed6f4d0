"""How the files in 0.2/ were made, for test_release_0_2.py. Never make them again.

From the repository's root, with release 0.2 (commit 8538d0f) built in OLD:

    PYTHONPATH=OLD:. python -P -m tests.releases.release_0_2

The files are as the release wrote them, but with FOLDER in place of the temporary folder.
"""

import contextlib
import hashlib
import http.client
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from specdec_cli.commands._app import app
from tests.releases import release_0_1
from tests.releases.interfaces import flags_of, json_lines, keys_of, output_of, run
from tests.releases.release_0_1 import LOADING, MEASURING, PAIR, SAMPLING
from tests.server.fixed_answers import THINKING_QWEN, write_fixed_answer
from tests.support.stand_in_gpus import GB, SimulatedCuda, plug_in, stand_in_gpu
from tests.support.tiny_heads import write_pair
from tests.support.tiny_models import write_tiny_model

KEPT = Path(__file__).absolute().with_name("0.2")
ARCHITECTURES = ("sliding-window", "recurrent", "hybrid", "moe")
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 9}, "open": {"type": "boolean"}},
    "required": ["city", "open"],
    "additionalProperties": False,
}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
CALL = '{"name": "weather", "arguments": {"city": "Oslo", "open": true}}'
ASKED = [{"role": "user", "content": "Hello"}]

LINES = {
    "generate": f"{release_0_1.LINES['generate']} --kernels native --no-cpu-moe --n-cpu-moe 0 "
    "--cache --cache-size 1 --reasoning show --sampling greedy --verbatim",
    "tool call": "generate -m caller.gguf -t 1 --messages request.json",
    "bench": release_0_1.LINES["bench"],
    "verify": f"verify {PAIR} {LOADING} {SAMPLING} {MEASURING} -k 2 --runs 1",
    "tune": release_0_1.LINES["tune"],
    "pull": release_0_1.LINES["pull"],
    "profiles": "profiles",
    "models": "models",
    "doctor": f"doctor {PAIR}",
}
EVERY_PROFILE_KEY = release_0_1.EVERY_PROFILE_KEY | {
    **{"kernels": "native", "cpu_moe": False, "n_cpu_moe": 0, "cache": False, "cache_size": 0.5},
    **{"reasoning": "hide", "sampling": "model", "tools": TOOLS, "tool_choice": "none"},
    **{"parallel_tool_calls": False, "json_schema": SCHEMA, "max_tokens": 80},
}

_SHORT = "generate 'One two one two one two' -t 1 -n 64"
_LONG = "generate -f long.txt -t 1 -n 64"  # Its answer crosses the 768th token.
_SAMPLED = "--temperature 0.9 --seed 11"
_FILTERED = "--temperature 1.3 --top-k 30 --top-p 0.9 --min-p 0.02 --repeat-penalty 1.3 --seed 5"
_REJECTION = f"{_SAMPLED} --accept rejection"
_MODELS = "-m target.gguf -md draft.gguf"
SEEDED = {
    "greedy": f"{_SHORT} {_MODELS}",
    "sampled": f"{_SHORT} {_MODELS} {_SAMPLED}",
    "filtered": f"{_SHORT} {_MODELS} {_FILTERED}",
    "long prompt": f"{_LONG} {_MODELS} {_SAMPLED}",
    "quantized": f"{_SHORT} -m Q4_0.gguf {_SAMPLED}",
    "flash kernels": f"{_LONG} -m target.gguf {_SAMPLED} --kernels flash",
    "schema": f"{_SHORT} {_MODELS} {_SAMPLED} -n 200 --json-schema schema.json",
    "grammar": f"{_SHORT} {_MODELS} {_SAMPLED} --grammar words.gbnf",
    **{name: f"{_SHORT} -m {name}.gguf {_SAMPLED}" for name in ARCHITECTURES},
    "rejection, draft": f"{_SHORT} {_MODELS} {_REJECTION} -k 3 --no-lookup",
    "rejection, lookup": f"{_LONG} -m target.gguf -md lookup {_REJECTION} -k 4",
    "rejection, both": f"{_SHORT} {_MODELS} {_REJECTION} -k 4 -n 200",
    "rejection, both, long": f"{_LONG} {_MODELS} {_REJECTION} -k 7",
    "rejection, filtered": f"{_SHORT} {_MODELS} {_FILTERED} --accept rejection -k 2",
    "rejection, prediction": f"{_SHORT} {_MODELS} {_REJECTION} -k 5 --predict long.txt",
    "rejection, grammar": f"{_SHORT} {_MODELS} {_REJECTION} -k 3 --grammar words.gbnf",
    "rejection, no --draft": f"{_LONG} -m target.gguf {_REJECTION} -k 4",
    "threshold": f"{_SHORT} {_MODELS} {_SAMPLED} --accept threshold --threshold 0.1 -k 3",
}

FIRST_TURNS = {
    "session.json": f"generate Hello {PAIR} -n 12 --system Brief",
    "session-with-tools.json": "generate -m caller.gguf -t 1 --messages request.json",
}
NEXT_TURNS = {
    "session.json": f"generate Again {PAIR} -n 12 {_SAMPLED}",
    "session-with-tools.json": "generate -m caller.gguf -t 1 --messages result.json",
}
MANY_PROMPTS = f"generate {PAIR} -n 8 --prompts records.jsonl"
_RECORDS = [
    {"id": "a", "prompt": "One", "temperature": 0.8, "seed": 2},
    {"turns": ["Two", "Three"], "seed": 1},
    {"prompt": "Four", "temperature": -1},
    {"custom_id": 7, "body": {"messages": ASKED, "stop": ["e"], "seed": 1}},
]

_CHAT, _COMPLETE = "/v1/chat/completions", "/v1/completions"
_BODY = {"max_tokens": 12, "temperature": 0.8, "seed": 4, "return_tokens": True, "unknown": 1}
_STREAM = {"stream": True, "stream_options": {"include_usage": True}}
_WITH_TOOLS = {"messages": ASKED, "tools": TOOLS, "seed": 1}
REQUESTS = {
    "target.gguf": {
        "chat": (_CHAT, {"messages": ASKED, **_BODY}),
        "streamed chat": (_CHAT, {"messages": ASKED, **_BODY, **_STREAM}),
        "completion": (_COMPLETE, {"prompt": "Hello", **_BODY}),
        "streamed completion": (_COMPLETE, {"prompt": [1, 2, 3], **_BODY, **_STREAM}),
        "without /v1": ("/chat/completions", {"messages": ASKED, **_BODY}),
        "bad value": (_CHAT, {"messages": ASKED, "temperature": -1}),
        "unsupported": (_CHAT, {"messages": ASKED, "draft": "none"}),
        "too long": (_COMPLETE, {"prompt": "a" * 3000}),
        "no such route": ("/v1/nothing", {}),
        **{path: (path, None) for path in ("/health", "/props", "/v1/models", "/v1/models/target")},
    },
    "caller.gguf": {
        "tool call": (_CHAT, _WITH_TOOLS),
        "streamed tool call": (_CHAT, _WITH_TOOLS | _STREAM),
    },
}


def write_inputs(folder):
    """Returns the digests of the models, which the recorded tokens depend on."""
    release_0_1.write_inputs(folder)
    write_tiny_model(folder / "Q4_0.gguf", quant="Q4_0")
    write_tiny_model(folder / f"converted/v1/owner--tiny/{'c' * 40}/tiny-Q8_0.gguf", quant="Q8_0")
    for name in ARCHITECTURES:
        write_tiny_model(folder / f"{name}.gguf", name)
    pieces = ["Hmm.", "</think>", "<tool_call>", CALL, "</tool_call>"]
    write_fixed_answer(folder / "caller.gguf", THINKING_QWEN, pieces)
    (folder / "long.txt").write_text(" ".join(str(number**2 % 97) for number in range(254)))
    (folder / "words.gbnf").write_text('root ::= (("yes" | "no" | [a-f]+) ", "){12} "end"\n')
    (folder / "records.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in _RECORDS))
    for name, value in {
        "schema": SCHEMA,
        "request": {"messages": ASKED, "tools": TOOLS},
        "result": [{"role": "tool", "content": "Rain."}],
    }.items():
        (folder / f"{name}.json").write_text(json.dumps(value))
    models = sorted(folder.glob("*.gguf"))
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest()[:16] for path in models}


def tokens_with_head():
    Path("head").mkdir()
    target, head = write_pair(Path("head"), "eagle3", noise=2)
    return run(app, f"{_SHORT} {_REJECTION} -k 3 -m {target} -md {head}")["tokens"]


def replies_of(model):
    """The status and the JSON of each reply, from a real server. A stream is a list of events."""
    command = [sys.executable, "-m", "specdec_cli", "serve", "-m", model, "-t", "1", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            ready = (re.search(r"Serving .*:(\d+)/v1", line) for line in server.stderr)
            port = int(next(filter(None, ready))[1])
            return {name: _reply(port, *request) for name, request in REQUESTS[model].items()}
        finally:
            server.kill()


def _reply(port, path, body):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as client:
        client.request("GET" if body is None else "POST", path, body and json.dumps(body))
        response = client.getresponse()
        text = response.read().decode()
    if not text.endswith("data: [DONE]\n\n"):
        return {"status": response.status, "body": json.loads(text)}
    events = json_lines("\n".join(re.findall(r"^data: (\{.*)$", text, re.MULTILINE)))
    return {"status": response.status, "body": events}


def on_two_gpus(monkeypatch, *free):
    """Where the target goes, with so many GB free on each of two GPUs."""
    gpus = [stand_in_gpu(each * GB, 32 * GB, f"CUDA{index}") for index, each in enumerate(free)]
    plug_in(monkeypatch, *gpus)
    return run(app, "doctor -m target.gguf -t 1 --no-bit-exact")["pair"]["device"]


def on_simulated_cuda(monkeypatch, **behaviour):
    """The exact batch sizes that the target gets."""
    SimulatedCuda(monkeypatch, **behaviour)
    return run(app, "doctor -m target.gguf -t 1")["pair"]["widths"]


def _results(folder):
    results = {"models": write_inputs(folder), "flags": flags_of(app)}
    results["keys"] = {name: keys_of(run(app, line)) for name, line in LINES.items()}
    profiles = importlib.import_module("specdec_cli.config._profiles")
    profiles.save_profile("profile", EVERY_PROFILE_KEY, "Every key")
    seeded = SEEDED | {"profile": "generate Hello --profile profile"}
    results["tokens"] = {name: run(app, line)["tokens"] for name, line in seeded.items()}
    results["tokens"]["head"] = tokens_with_head()
    results["next-turns"] = {}
    for name, line in FIRST_TURNS.items():
        run(app, f"{line} --session {name}")
        Path(f"next-{name}").write_bytes(Path(name).read_bytes())
        results["next-turns"][name] = run(app, f"{NEXT_TURNS[name]} --session next-{name}")
    Path("answers.jsonl").write_text(output_of(app, MANY_PROMPTS, exit_code=1))
    results["replies"] = {model: replies_of(model) for model in REQUESTS}
    with pytest.MonkeyPatch.context() as patch:
        results["gpus"] = {"placement": on_two_gpus(patch, 20, 8)}
        results["gpus"]["widths"] = on_simulated_cuda(patch)
    return results


def record():
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        os.environ["SPECDEC_HOME"] = name
        results = _results(Path(name))
        (KEPT / "decisions").mkdir(parents=True)
        for key, values in results.items():
            entries = (f"{json.dumps(each)}: {json.dumps(values[each])}" for each in values)
            text = "{\n" + ",\n".join(entries) + "\n}\n"
            (KEPT / f"{key}.json").write_text(text.replace(name, "FOLDER"))
        patterns = ("profiles/*", "export.*", "trace.*", "session*", "answers.*", "decisions/*")
        for path in (path for pattern in patterns for path in Path().glob(pattern)):
            kept = KEPT / (path if path.parent.name == "decisions" else path.name)
            kept.write_bytes(path.read_bytes().replace(name.encode(), b"FOLDER"))


if __name__ == "__main__":
    record()
